"""The Hough forest as a `Detector`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_activeloc.boxes import Detections
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.lessons import as_pixels
from napari_activeloc.detectors.common.shell import DetectorShell
from napari_activeloc.detectors.common.stored import State
from napari_activeloc.detectors.hough.clicks import around
from napari_activeloc.detectors.hough.learning import taught
from napari_activeloc.detectors.hough.model import Model
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.storage import from_arrays, to_arrays
from napari_activeloc.detectors.hough.voting import blurred, hough_space

_LOWEST_SCORE = 0.002


class HoughForest(DetectorShell[HoughSettings, Model]):
    """A forest's votes propose boxes, and a small network rescores and tightens them."""

    title = "Hough forest"
    suits = "Learns from a few boxes and answers at once. Best for cells, and for video from a fixed camera."
    Settings = HoughSettings

    @classmethod
    def warm_up(cls) -> None:
        cls._run_on_toy_image(side=8)

    def _train(
        self, model: Model | None, lessons: Sequence[Lesson], earlier: Sequence[Lesson], progress: Progress
    ) -> Model | None:
        return taught(model, lessons, self._settings, self._seed, progress)

    def _detect(self, model: Model, image: np.ndarray) -> Detections:
        image = as_pixels(image)
        found = model.find(image, model.grids(image))
        return Detections(found.edges, found.scores).take(found.scores > _LOWEST_SCORE)

    def _boxes_at(self, model: Model, image: np.ndarray, point: np.ndarray) -> Detections:
        return around(model, as_pixels(image), point)

    def _confidence(self, model: Model, image: np.ndarray) -> np.ndarray:
        """The Hough votes, at the resolution of the typical object's scale."""
        grids = model.grids(as_pixels(image))
        step = next(iter(grids))
        shape = np.maximum(np.round(np.divide(image.shape[:2], step)), 1).astype(int)
        strongest = np.zeros(shape, np.float32)
        for cell, grid in grids.items():
            votes = blurred(hough_space(model.forest, grid, self._settings.patch_fraction))
            zoom = image.shape[:2] / shape / cell
            votes = ndimage.affine_transform(votes, zoom, zoom / 2, tuple(shape), order=1, mode="nearest")
            np.maximum(strongest, votes, out=strongest)
        return 1 - np.exp(-strongest)

    def _to_arrays(self, model: Model, shareable: bool) -> dict[str, np.ndarray]:
        return to_arrays(model, shareable)

    def _from_arrays(self, state: State) -> Model:
        return from_arrays(state, self._settings)
