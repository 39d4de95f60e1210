"""The part model's advanced parameters."""

from pydantic import Field

from napari_activeloc.detectors.base import DetectorSettings

MAX_COMPONENTS = 6
MAX_PARTS = 12


class LatentSVMSettings(DetectorSettings):
    """Upper limits on the model's size, which it reaches as examples allow, and a factor on the SVM's C."""

    components: int = Field(
        default=3,
        ge=1,
        le=MAX_COMPONENTS,
        title="Most shapes",
        description="How many outlines (tall, wide and so on) it may learn.",
    )
    parts: int = Field(
        default=8,
        ge=0,
        le=MAX_PARTS,
        title="Most parts",
        description="Movable parts for each shape. They come with enough boxes. With 0, shapes are rigid.",
    )
    cost: float = Field(
        default=1.0,
        ge=0.01,
        le=100,
        title="Fit",
        description="Higher follows the examples more closely; lower is smoother.",
    )
