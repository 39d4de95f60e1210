"""The part of a `Detector` that is the same whatever its model."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Generic, Self, TypeVar, cast

import numpy as np

from napari_activeloc.boxes import Detections, as_edges
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.detectors.base import Detector, DetectorSettings, Lesson
from napari_activeloc.detectors.common.stored import State

SettingsT = TypeVar("SettingsT", bound=DetectorSettings)
ModelT = TypeVar("ModelT")

_UNTRAINED = "blank"
"""The only array in the state of a detector that has no model yet."""


class DetectorShell(Detector, Generic[SettingsT, ModelT]):
    """A detector that holds its settings, its seed and one immutable model, which is None until trained.

    It answers for the untrained case itself. A subclass writes the six abstract methods below.
    """

    def __init__(self, settings: DetectorSettings, seed: int) -> None:
        self._settings = cast(SettingsT, self.Settings.model_validate(settings.model_dump()))
        self._seed = seed
        self._model: ModelT | None = None

    @abstractmethod
    def _train(
        self, model: ModelT | None, lessons: Sequence[Lesson], earlier: Sequence[Lesson], progress: Progress
    ) -> ModelT | None:
        """A new model, or None while there is no object to learn from."""

    @abstractmethod
    def _detect(self, model: ModelT, image: np.ndarray) -> Detections: ...

    @abstractmethod
    def _boxes_at(self, model: ModelT, image: np.ndarray, point: np.ndarray) -> Detections:
        """`point` is (x, y), and lies on the image."""

    @abstractmethod
    def _confidence(self, model: ModelT, image: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _to_arrays(self, model: ModelT, shareable: bool) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def _from_arrays(self, state: State) -> ModelT: ...

    def learn(self, lessons: Sequence[Lesson], earlier: Sequence[Lesson], progress: Progress) -> Self:
        learned = type(self)(self._settings, self._seed)
        learned._model = self._train(self._model, lessons, earlier, progress)
        return learned

    def detect(self, image: np.ndarray) -> Detections:
        if self._model is None:
            return Detections.none()
        return self._detect(self._model, image)

    def boxes_at(self, image: np.ndarray, x: float, y: float) -> Detections:
        on_image = 0 <= x <= image.shape[1] and 0 <= y <= image.shape[0]
        if self._model is None or not on_image:
            return Detections.none()
        return self._boxes_at(self._model, image, np.array([x, y], float))

    def confidence(self, image: np.ndarray) -> np.ndarray:
        if self._model is None:
            return np.zeros((1, 1), np.float32)
        return self._confidence(self._model, image).astype(np.float32, copy=False)

    def state(self, shareable: bool = False) -> dict[str, np.ndarray]:
        if self._model is None:
            return {_UNTRAINED: np.ones(1, bool)}
        return self._to_arrays(self._model, shareable)

    @classmethod
    def restore(cls, settings: DetectorSettings, seed: int, state: State) -> Self:
        restored = cls(settings, seed)
        if _UNTRAINED not in state:
            restored._model = restored._from_arrays(state)
        return restored

    @classmethod
    def _run_on_toy_image(cls, side: int) -> None:
        """For `warm_up`: compile the kernels by learning and finding a square of `side` pixels."""
        image = np.zeros((3 * side, 4 * side, 1), np.uint8)
        image[side : 2 * side, side : 2 * side] = 255
        square = as_edges([0.75, 0.75, 2.25, 2.25]) * side
        lesson = Lesson("", lambda: image, square, as_edges([]), as_edges([]), complete=True)
        cls(cls.Settings(), 0).learn([lesson], [], silent).detect(image)
