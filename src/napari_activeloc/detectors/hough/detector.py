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
from napari_activeloc.detectors.hough.augmentation import rotate_examples
from napari_activeloc.detectors.hough.clicks import boxes_for_click
from napari_activeloc.detectors.hough.examples import CropExamples
from napari_activeloc.detectors.hough.model import HoughModel
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.storage import from_arrays, to_arrays
from napari_activeloc.detectors.hough.training import train
from napari_activeloc.detectors.hough.upgrades import upgrade
from napari_activeloc.detectors.hough.voting import blur_votes, hough_space

_LOWEST_SCORE = 0.002
"""Weaker boxes are not returned: they are many, and no threshold goes so low."""


class HoughForest(DetectorShell[HoughSettings, HoughModel]):
    """A forest's votes propose boxes, and a small network rescores and tightens them."""

    title = "Hough forest"
    suits = "Learns from a few boxes and answers at once. Best for cells, and for video from a fixed camera."
    Settings = HoughSettings
    state_version = 3

    @classmethod
    def warm_up(cls) -> None:
        cls._run_on_toy_image(side=8)
        # One object is too few for rotated copies, which would then be compiled at the user's third box.
        rotate_examples(CropExamples.none(1), rows=np.empty(0, int), angles=np.empty(0))

    def _train(
        self,
        model: HoughModel | None,
        lessons: Sequence[Lesson],
        earlier: Sequence[Lesson],
        progress: Progress,
    ) -> HoughModel | None:
        return train(model, lessons, earlier, self._settings, self._seed, progress)

    def _detect(self, model: HoughModel, image: np.ndarray) -> Detections:
        found = self.weak_candidates(image)
        return found.take(found.scores > _LOWEST_SCORE)

    def weak_candidates(self, image: np.ndarray) -> Detections:
        if self._model is None:
            return Detections.none()
        image = as_pixels(image)
        found = self._model.find(image, self._model.cell_grids(image))
        return Detections(found.edges, found.scores)

    def _boxes_at(self, model: HoughModel, image: np.ndarray, point: np.ndarray) -> Detections:
        return boxes_for_click(model, as_pixels(image), point)

    def _confidence(self, model: HoughModel, image: np.ndarray) -> np.ndarray:
        """The Hough votes, at the resolution of the typical object's scale."""
        grids = model.cell_grids(as_pixels(image))
        typical_cell = next(iter(grids))
        shape = np.maximum(np.round(np.divide(image.shape[:2], typical_cell)), 1).astype(int)
        strongest = np.zeros(shape, np.float32)
        for cell, grid in grids.items():
            votes = blur_votes(hough_space(model.forest, grid, self._settings.patch_fraction))
            zoom = image.shape[:2] / shape / cell
            votes = ndimage.affine_transform(votes, zoom, zoom / 2, tuple(shape), order=1, mode="nearest")
            np.maximum(strongest, votes, out=strongest)
        return 1 - np.exp(-strongest)

    def _to_arrays(self, model: HoughModel, shareable: bool) -> dict[str, np.ndarray]:
        return to_arrays(model, shareable)

    def _from_arrays(self, state: State) -> HoughModel:
        return from_arrays(state, self._settings)

    @classmethod
    def upgrade_state(cls, state: State, version: int) -> State:
        return upgrade(state, version) if version in (1, 2) else super().upgrade_state(state, version)
