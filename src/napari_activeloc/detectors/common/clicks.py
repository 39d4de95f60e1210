"""Ranking the boxes that a click could mean. People click near an object's centre."""

from __future__ import annotations

import numpy as np

from napari_activeloc.boxes import Detections, centres, holding, sizes_of

_MOST_OFFERS = 6
"""More boxes than this are slower to step through than drawing one. A guess."""
_DISTINCT = 0.6
"""Two boxes that overlap by more than this (IoU) are one choice to the user. A guess."""
_MOST_COMPARED = 200
"""Only the best so many go through suppression, which bounds its time."""


def click_likelihood(edges: np.ndarray, point: np.ndarray, spread: float) -> np.ndarray:
    """For each box, how likely a click meant for it is to fall on `point`: a Gaussian, 1 at its centre.

    `spread` is the standard deviation, in the box's widths and heights. A detector whose boxes are placed
    coarsely needs a wider one.
    """
    squared_distances = np.square((centres(edges) - point) / sizes_of(edges) / spread).sum(1)
    return np.exp(-squared_distances / 2)


def best_offers(candidates: Detections, point: np.ndarray) -> Detections:
    """What `boxes_at` returns: a few distinct candidates that contain `point`, best first."""
    containing = candidates.take(holding(candidates.edges, point))
    best = containing.best_first().take(slice(_MOST_COMPARED))
    return best.suppressed(_DISTINCT).take(slice(_MOST_OFFERS))
