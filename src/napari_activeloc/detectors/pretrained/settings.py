"""The detector's advanced parameters."""

from pathlib import Path
from typing import Self

from pydantic import Field

from napari_activeloc.detectors.base import DetectorSettings
from napari_activeloc.detectors.pretrained.download import CONVNEXT_ATTO


class PretrainedSettings(DetectorSettings):
    """Which backbone the network starts from, and how long it trains."""

    backbone: str = Field(
        default=CONVNEXT_ATTO,
        min_length=1,
        max_length=1000,
        title="Backbone",
        description="A ConvNeXt, ResNet or DINOv2: a Hugging Face name, or a folder with model.safetensors.",
    )
    effort: float = Field(
        default=1.0,
        ge=0.05,
        le=10,
        title="Training effort",
        description="More is slower, and a little more accurate.",
    )

    def without_paths(self) -> Self:
        folder = Path(self.backbone).expanduser()
        return self.model_copy(update={"backbone": folder.name}) if folder.is_dir() else self
