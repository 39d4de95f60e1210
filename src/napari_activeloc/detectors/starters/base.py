"""What the starters have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from napari_activeloc.boxes import Detections, centres
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.base import Detector, Lesson
from napari_activeloc.detectors.common.clicks import best_offers, click_likelihood
from napari_activeloc.detectors.pretrained import Pretrained

_CLICK_SPREAD = 0.3
_MAP_CELL = 8


class Starter(Detector):
    """A network that was trained elsewhere. The calibration, the scorer and a second detector adapt it."""

    learns = False
    is_strong: ClassVar[bool]
    """Whether a few frames of the user's cannot be expected to do better. It then proposes alone."""

    @classmethod
    def unavailable(cls) -> str | None:
        return Pretrained.unavailable()

    def learn(self, lessons: Sequence[Lesson], earlier: Sequence[Lesson], progress: Progress) -> Self:
        return self

    def boxes_at(self, image: np.ndarray, x: float, y: float) -> Detections:
        found = self.weak_candidates(image)
        point = np.array([x, y])
        scores = found.scores * click_likelihood(found.edges, point, _CLICK_SPREAD)
        return best_offers(Detections(found.edges, scores.clip(1e-9)), point)

    def confidence(self, image: np.ndarray) -> np.ndarray:
        from scipy import ndimage

        found = self.detect(image)
        scores = np.zeros(-(-np.array(image.shape[:2]) // _MAP_CELL), np.float32)
        xs, ys = (centres(found.edges) // _MAP_CELL).astype(int).clip(0, np.array(scores.shape[::-1]) - 1).T
        np.maximum.at(scores, (ys, xs), found.scores)
        return ndimage.maximum_filter(scores, 3)
