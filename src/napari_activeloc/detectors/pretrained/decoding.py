"""From a score and a box in every cell to detections, by box voting (Gidaris and Komodakis, ICCV 2015)."""

from __future__ import annotations

import numpy as np

from napari_activeloc.boxes import Detections, boxes_around, centres, inside, sizes_of
from napari_activeloc.core.compute import kernel
from napari_activeloc.core.overlap import box_iou
from napari_activeloc.detectors.common.clicks import best_offers, click_likelihood
from napari_activeloc.detectors.pretrained.scanning import CellMaps

_WEAKEST = 0.04
"""Cells that score less neither lead nor vote. It stands for a probability of about 0.004."""
_RELATED = 0.3
_DUPLICATE = 0.5
_ALIKE = 0.6
"""Overlaps (IoU) with a leader from which a box counts toward agreement, is suppressed, is averaged in."""
_FINAL_DUPLICATE = 0.45
"""Lower leaves fewer second boxes on irregular cells, and loses more objects that hide one another."""
_SHRINKAGE = 0.99
"""Where outlines are vague an IoU loss prefers a box that is a little too large, which the user keeps and the
network learns. At 1, boxes of pedestrians grew by 8% in 16 frames. At 0.98, those of blood cells shrank."""
_CLICK_SPREAD = 0.2
_EVEN_ODDS = 0.4
_SHARPNESS = 2.0
"""The score that stands for a probability of a half, and the power to which odds are raised. Set by hand."""


def decode(maps: CellMaps, cell: float, image: np.ndarray) -> Detections:
    """`cell` is a cell's side in pixels. Not only peaks lead, since objects that overlap may share one."""
    voted = _vote(
        maps.scores, inside(maps.edges.reshape(-1, 4), image).reshape(maps.edges.shape), cell, _WEAKEST
    )
    scores = voted[:, 4] * np.sqrt(voted[:, 5])
    edges = boxes_around(centres(voted[:, :4]), _SHRINKAGE * sizes_of(voted[:, :4]))
    return Detections(inside(edges, image), _probabilities(scores)).suppressed(_FINAL_DUPLICATE)


def boxes_at(maps: CellMaps, image: np.ndarray, point: np.ndarray, typical_side: float) -> Detections:
    """The boxes that a click could mean. A square of `typical_side` pixels is the last resort."""
    square = boxes_around(point[None], np.full((1, 2), typical_side))
    edges = inside(np.vstack([maps.edges.reshape(-1, 4), square]), image)
    scores = np.r_[maps.scores.ravel(), 1e-4] * click_likelihood(edges, point, _CLICK_SPREAD)
    return best_offers(Detections(edges, _probabilities(scores)), point)


def _probabilities(scores: np.ndarray) -> np.ndarray:
    """The focal loss pulls scores toward the middle. This spreads them out again."""
    odds = (scores / (1 - scores).clip(1e-6) * (1 - _EVEN_ODDS) / _EVEN_ODDS) ** _SHARPNESS
    return (odds / (1 + odds)).clip(1e-30, 1 - 1e-9)


@kernel
def _vote(scores: np.ndarray, edges: np.ndarray, cell: float, weakest: float) -> np.ndarray:
    """Greedy suppression, in which each leading cell's box is averaged with the like boxes around it.

    Rows are the averaged edges, the leader's score, and the mean overlap of the related boxes with its own.
    """
    height, width = scores.shape
    flat = scores.ravel()
    candidates = np.nonzero(flat > weakest)[0]
    candidates = candidates[np.argsort(-flat[candidates], kind="mergesort")]
    suppressed = np.zeros(scores.shape, np.bool_)
    rows = np.zeros((len(candidates), 6))
    count = 0
    for candidate in candidates:
        y, x = divmod(candidate, width)
        if suppressed[y, x]:
            continue
        box = edges[y, x]
        reach_x = int(0.4 * (box[2] - box[0]) / cell) + 1
        reach_y = int(0.4 * (box[3] - box[1]) / cell) + 1
        related = 0.0
        agreement = 0.0
        alike = 0.0
        for other_y in range(max(y - reach_y, 0), min(y + reach_y + 1, height)):
            for other_x in range(max(x - reach_x, 0), min(x + reach_x + 1, width)):
                if scores[other_y, other_x] <= weakest:
                    continue
                other = edges[other_y, other_x]
                overlap = box_iou(box, other)
                weight = scores[other_y, other_x] ** 2
                if overlap > _RELATED:
                    related += weight
                    agreement += weight * overlap
                if overlap > _DUPLICATE:
                    suppressed[other_y, other_x] = True
                if overlap > _ALIKE:
                    alike += weight
                    for edge in range(4):
                        rows[count, edge] += weight * other[edge]
        rows[count, :4] /= alike
        rows[count, 4] = scores[y, x]
        rows[count, 5] = agreement / related
        count += 1
    return rows[:count]
