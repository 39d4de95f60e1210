"""What a project asks of a detector. A detector finds one class of object.

Images arrive as uint8 (y, x, channel), already normalised, and always with the same number of
channels. They may be of any size, down to one pixel; huge frames arrive tile by tile.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from napari_activeloc.boxes import Detections
from napari_activeloc.core.progress import Progress


@dataclass(frozen=True)
class Lesson:
    """All that the user has said about one image. Boxes are (n, 4) edges, and may cross the border."""

    key: str
    """Names the image. A later lesson with the same key replaces this one.

    Mostly it repeats this one's boxes and adds to them. After a correction it may move or drop some, or all:
    a detector then lets go of the examples that it kept under this key, as far as one update can.
    """
    image: Callable[[], np.ndarray]
    """Reads the pixels. Keep the lesson, not the pixels."""
    objects: np.ndarray
    unsure: np.ndarray
    """Neither objects nor background."""
    rejected: np.ndarray
    """Windows that are not an object, though they may cover part of one."""
    complete: bool
    """Whether every object is boxed. Only then is the rest of the image known to be background."""
    kind: int = 0
    """Which class it is about. It is 0 except for a `ManyClassDetector`."""


class DetectorSettings(BaseModel):
    """A detector's advanced parameters. Give each field a title, a description and bounds for the window."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def without_paths(self) -> Self:
        """As they go into a model file for others."""
        return self


class Detector(ABC):
    """A model that never changes once made: `learn` returns a new one, and any thread may use either.

    The same settings, seed and lessons must give the same model, with any number of threads, and
    whether or not it went through `state` and `restore` on the way.
    """

    title: ClassVar[str]
    suits: ClassVar[str]
    """A sentence that helps a user to choose."""
    Settings: ClassVar[type[DetectorSettings]] = DetectorSettings
    learns_in_batches: ClassVar[bool] = False
    """Whether an update is slow enough that waiting frames should be taught together, not one by one."""
    learns: ClassVar[bool] = True
    """False for a ready-made model, whose `learn` is never called."""
    state_version: ClassVar[int] = 1
    """Stored beside `state`. Raise it when the arrays change, and convert older ones in `upgrade_state`."""
    decision_boundary: ClassVar[float | None] = None
    """The score at which it is least sure, if it has one of its own. Otherwise that is the threshold."""

    @abstractmethod
    def __init__(self, settings: DetectorSettings, seed: int) -> None:
        """A model that knows nothing yet."""

    @classmethod
    def unavailable(cls) -> str | None:
        """Why it cannot run here and what to install, or None."""
        return None

    @classmethod
    def download_notice(cls, settings: DetectorSettings) -> str | None:
        """What the first `learn` will download, with its size, or None."""
        return None

    @classmethod  # noqa: B027
    def warm_up(cls) -> None:
        """Compile kernels ahead of the first lesson. The window calls this in the background."""

    @abstractmethod
    def learn(self, lessons: Sequence[Lesson], earlier: Sequence[Lesson], progress: Progress) -> Self:
        """This model after `lessons`. It has already had `earlier`, none of which shares a key with them.

        The first call holds at least one object. It may hold hundreds of lessons: that is a full fit.
        """

    @abstractmethod
    def detect(self, image: np.ndarray) -> Detections:
        """Candidates after suppression, inside the image, best first, weak ones included.

        Scores lie in (0, 1), and are as near as may be to the chance that the box is right.
        """

    def weak_candidates(self, image: np.ndarray) -> Detections:
        """As `detect`, with any that are too weak for it. A search through crops starts from these."""
        return self.detect(image)

    @abstractmethod
    def boxes_at(self, image: np.ndarray, x: float, y: float) -> Detections:
        """A few different boxes that contain the point, best first, even where nothing was detected."""

    @abstractmethod
    def confidence(self, image: np.ndarray) -> np.ndarray:
        """A float32 map in [0, 1] of where object centres are. It spans the image, at any resolution."""

    @abstractmethod
    def state(self, shareable: bool = False) -> dict[str, np.ndarray]:
        """The model as arrays of numbers.

        A shareable state holds nothing from which pixels could be rebuilt. Once restored, it detects
        exactly as this model does and can go on learning, from other images and with no `earlier`.
        """

    @classmethod
    def upgrade_state(cls, state: Mapping[str, np.ndarray], version: int) -> Mapping[str, np.ndarray]:
        """A state of an older `state_version`, as `restore` takes it now."""
        raise ValueError(f"{cls.title} cannot read a state of version {version}.")

    @classmethod
    @abstractmethod
    def restore(cls, settings: DetectorSettings, seed: int, state: Mapping[str, np.ndarray]) -> Self:
        """The model that gave `state`. Files can be damaged: check every shape and index that a kernel
        will trust, and raise ValueError or KeyError."""


class ManyClassDetector(Detector):
    """One model for several classes, which go by their lessons' `kind`. It detects one of them at a time.

    It learns from, and stores, all classes, whichever it detects.
    """

    kind: int = 0

    @abstractmethod
    def for_kind(self, kind: int) -> Self | None:
        """The same model, detecting that class. None if it has learned no object of it."""

    @abstractmethod
    def with_kinds(self, new_by_old: Mapping[int, int]) -> Self:
        """With only these classes, under other numbers."""

    @abstractmethod
    def shares_model_with(self, other: Detector) -> bool: ...
