"""The Hough forest as the loop sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from scipy import ndimage

from napari_activeloc.boxes import Detections, as_edges
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.detectors.base import Detector, DetectorSettings, Lesson
from napari_activeloc.detectors.hough.clicks import around
from napari_activeloc.detectors.hough.learning import taught
from napari_activeloc.detectors.hough.model import Model
from napari_activeloc.detectors.hough.scene import as_pixels
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.storage import from_arrays, to_arrays
from napari_activeloc.detectors.hough.voting import blurred, hough_space

_WEAKEST = 0.002


class HoughForest(Detector):
    title = "Hough forest"
    suits = "Learns from a few boxes and answers at once. Best for cells, and for video from a fixed camera."
    Settings = HoughSettings

    def __init__(self, settings: DetectorSettings, seed: int) -> None:
        self._settings = HoughSettings.model_validate(settings.model_dump())
        self._seed = seed
        self._model: Model | None = None

    @classmethod
    def warm_up(cls) -> None:
        image = np.zeros((24, 32, 1), np.uint8)
        image[8:16, 8:16] = 255
        none = as_edges([])
        lesson = Lesson("", lambda: image, as_edges([6, 6, 18, 18]), none, none, complete=True)
        cls(HoughSettings(), 0).learn([lesson], [], silent).detect(image)

    def learn(self, lessons: Sequence[Lesson], earlier: Sequence[Lesson], progress: Progress) -> Self:
        learned = type(self)(self._settings, self._seed)
        learned._model = taught(self._model, lessons, self._settings, self._seed, progress)
        return learned

    def detect(self, image: np.ndarray) -> Detections:
        if self._model is None:
            return Detections.none()
        image = as_pixels(image)
        found = self._model.find(image, self._model.grids(image))
        return Detections(found.edges, found.scores).take(found.scores > _WEAKEST)

    def boxes_at(self, image: np.ndarray, x: float, y: float) -> Detections:
        if self._model is None or not (0 <= x <= image.shape[1] and 0 <= y <= image.shape[0]):
            return Detections.none()
        return around(self._model, as_pixels(image), np.array([x, y], float))

    def confidence(self, image: np.ndarray) -> np.ndarray:
        """The Hough votes, at the resolution of the typical object's scale."""
        if self._model is None:
            return np.zeros((1, 1), np.float32)
        grids = self._model.grids(as_pixels(image))
        step = next(iter(grids))
        shape = np.maximum(np.round(np.divide(image.shape[:2], step)), 1).astype(int)
        strongest = np.zeros(shape, np.float32)
        for cell, grid in grids.items():
            votes = blurred(hough_space(self._model.forest, grid, self._settings.patch_fraction))
            zoom = image.shape[:2] / shape / cell
            votes = ndimage.affine_transform(votes, zoom, zoom / 2, tuple(shape), order=1, mode="nearest")
            np.maximum(strongest, votes, out=strongest)
        return 1 - np.exp(-strongest)

    def state(self, shareable: bool = False) -> dict[str, np.ndarray]:
        return to_arrays(self._model, shareable) if self._model else {"blank": np.ones(1, bool)}

    @classmethod
    def restore(cls, settings: DetectorSettings, seed: int, state: Mapping[str, np.ndarray]) -> Self:
        restored = cls(settings, seed)
        if "blank" not in state:
            restored._model = from_arrays(state, restored._settings)
        return restored
