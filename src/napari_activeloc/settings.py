"""A project's settings."""

from __future__ import annotations

import hashlib
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.detectors import STARTERS, DetectorSettings, detector_class, detector_names
from napari_activeloc.detectors.pretrained.download import DETR, SAM

Validated = TypeVar("Validated", bound=BaseModel)
Score = Annotated[float, Field(ge=0, le=1)]
ThresholdModel = Literal["logistic", "gamma", "fixed"]
QueryMode = Literal["costliest", "uncertain", "spaced", "in-order", "random"]
Job = Literal["counting", "slides", "divisions", "training"]
Border = Literal["all", "two-sides"]
"""Whether all objects on the image's border count, or only those that avoid its right and bottom sides."""

AUTO = "auto"
FOREST = "hough"
NETWORK = "pretrained"
AUTO_DETECTORS = (FOREST, NETWORK)
"""The forest, which answers at once, and the network, which learns for as long as it may help."""
MODEL_SETTINGS = ("detector", "parameters", "seed", "channels")
"""Those on which a model depends."""


class Settings(BaseModel):
    """The user's choices of method. They are stored in the project, and are no part of undo."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    detector: str = AUTO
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
    everyday_model: str = Field(default=DETR, min_length=1, max_length=1000)
    """What the starter `everyday` is: a DETR with a ResNet, by its name on the hub or its folder."""
    segmenter: str = Field(default=SAM, max_length=1000)
    """The SAM 2 that answers clicks in photographs, by its name on the hub or its folder. Empty for none."""
    job: Job | None = None
    """What the window is used for. With None it shows all its pages."""
    find_tissue: bool = True
    """Whether the glass of a stained slide is left out of densities and hotspots."""
    hide_names: bool = False
    """Whether file and condition names are kept from view, for blind scoring."""
    channels: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] | None = None
    """The channels that teach the detector. None is all of them."""
    parameters: dict[str, dict[str, Any]] = {}
    """Advanced parameters, by detector, so that switching loses none."""
    own_thresholds: dict[int, Score] = {}
    """Set by hand, by class id."""

    @property
    def detectors(self) -> tuple[str, ...]:
        """Those that the choice of `detector` stands for. The first is the one that always learns."""
        return detectors_of(self.detector)

    def detector_settings(self, detector: str | None = None) -> DetectorSettings:
        """The advanced parameters of this detector, or of the first."""
        detector = detector or self.detectors[0]
        return validate(detector_class(detector).Settings, self.parameters.get(detector, {}))

    def model_key(self, detector: str) -> str:
        """Names all the settings on which this detector's models depend."""
        about = f"{self.detector_settings(detector).model_dump_json()} {self.seed} {self.channels}"
        return f"{detector} {hashlib.sha256(about.encode()).hexdigest()[:12]}"

    def changed(self, **changes: Any) -> Settings:
        """Here `parameters` are those of the chosen detector alone. Those of `auto` are the forest's."""
        detector = changes.get("detector", self.detector)
        if "parameters" in changes:
            changes["parameters"] = self.parameters | {detectors_of(detector)[0]: changes["parameters"]}
        elif detector != self.detector:
            changes.setdefault("own_thresholds", {})  # they were set on another detector's scores
        if detector in STARTERS:
            raise ActiveLocError(
                f"{detector} is a model to start from, and no detector. Give it as start_from."
            )
        settings = validate(Settings, self.model_dump() | changes)
        if changes.keys() & {"detector", "parameters"}:
            settings.detector_settings()
            if reason := detector_class(settings.detectors[0]).unavailable():
                raise ActiveLocError(reason)
        return settings


def detector_choices() -> list[str]:
    """All that the setting `detector` can be."""
    return [AUTO, *detector_names()]


def detectors_of(choice: str) -> tuple[str, ...]:
    return AUTO_DETECTORS if choice == AUTO else (choice,)


def validate(schema: type[Validated], values: Any) -> Validated:
    """Settings from plain values, with pydantic's complaints in a user's words."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, each['loc']))} = {each['input']!r:.60}: {each['msg']}"
            for each in error.errors()[:5]
        ]
        raise ActiveLocError(f"Bad setting. {'; '.join(problems)}.") from error
