"""The detector's advanced parameters."""

from pathlib import Path
from typing import Self

from pydantic import Field

from napari_activeloc.detectors.base import DetectorSettings


class PretrainedSettings(DetectorSettings):
    backbone: str = Field(
        default="timm/resnet18.a1_in1k",
        min_length=1,
        max_length=1000,
        title="Backbone",
        description="A ResNet or DINOv2: its Hugging Face name, or a folder with model.safetensors.",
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
