"""The part model's advanced parameters."""

from pydantic import Field

from napari_activeloc.detectors.base import DetectorSettings


class LatentSVMSettings(DetectorSettings):
    components: int = Field(
        default=3,
        ge=1,
        le=6,
        title="Most shapes",
        description="How many outlines (tall, wide and so on) it may learn.",
    )
    parts: int = Field(
        default=8,
        ge=0,
        le=12,
        title="Most parts",
        description="Movable parts for each shape. With 0, shapes are rigid.",
    )
    cost: float = Field(
        default=1.0,
        ge=0.01,
        le=100,
        title="Fit",
        description="Higher follows the examples more closely; lower is smoother.",
    )
