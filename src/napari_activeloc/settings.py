"""A project's settings."""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.detectors import DetectorSettings, detector_class

Checked = TypeVar("Checked", bound=BaseModel)
Score = Annotated[float, Field(ge=0, le=1)]
ThresholdModel = Literal["logistic", "gamma", "fixed"]
QueryMode = Literal["costliest", "uncertain", "spaced", "in-order", "random"]
Border = Literal["all", "two-sides"]
"""Whether all objects on the image's border count, or only those that avoid its right and bottom sides."""

MODEL_SETTINGS = ("detector", "parameters", "seed", "channels")
"""Those on which a model depends."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    detector: str = "hough"
    threshold: ThresholdModel = "logistic"
    query: QueryMode = "costliest"
    cost: Literal["study", "equal", "measured"] = "study"
    seed: int = Field(default=0, ge=0, lt=2**32)
    fixed_threshold: Score = Field(
        default=0.5, title="Fixed threshold", description="The lowest score that is shown."
    )
    pool: int = Field(
        default=10, ge=1, le=1000, title="Frames compared", description="To find the hardest next frame."
    )
    batch: int = Field(
        default=10, ge=1, le=1000, title="Answers per update", description="Before the detector learns."
    )
    border: Border = "all"
    hide_names: bool = False
    """Whether file and condition names are kept from view, for blind scoring."""
    channels: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] | None = None
    """The channels that teach the detector. None is all of them."""
    parameters: dict[str, dict[str, Any]] = {}
    """Advanced parameters, by detector, so that switching loses none."""
    own_thresholds: dict[int, Score] = {}
    """Set by hand, by class id."""

    def detector_settings(self) -> DetectorSettings:
        return checked(detector_class(self.detector).Settings, self.parameters.get(self.detector, {}))

    def changed(self, **changes: Any) -> Settings:
        """Here `parameters` are those of the chosen detector alone."""
        if "parameters" in changes:
            changes["parameters"] = self.parameters | {
                changes.get("detector", self.detector): changes["parameters"]
            }
        elif changes.get("detector", self.detector) != self.detector:
            changes.setdefault("own_thresholds", {})  # they were set on another detector's scores
        settings = checked(Settings, self.model_dump() | changes)
        if changes.keys() & {"detector", "parameters"}:
            settings.detector_settings()
            if reason := detector_class(settings.detector).unavailable():
                raise ActiveLocError(reason)
        return settings


def checked(kind: type[Checked], values: Any) -> Checked:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, e['loc']))} = {e['input']!r:.60}: {e['msg']}" for e in error.errors()[:5]
        ]
        raise ActiveLocError(f"Bad setting. {'; '.join(problems)}.") from error
