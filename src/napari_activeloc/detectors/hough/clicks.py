"""The boxes that a click could mean, even where the forest found nothing."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import Detections, boxes_around, centres, inside, sizes_of
from napari_activeloc.detectors.common.clicks import best_offers, click_likelihood
from napari_activeloc.detectors.hough.model import HoughModel

_CLICK_SPREAD = 0.1
"""How far from the centre a click is, in the object's widths and heights."""
_TRUST_IN_EDGES = 0.75
_PULL_TO_CLICK = 0.3
"""The detector missed this object, so its edges are followed only in part, and drawn back to the click."""
_SIZE_PRIOR_WEIGHT = 0.3
"""The power of how common a box's size is, in its score."""
_SIZE_BANDWIDTH = 0.25
"""In natural logarithms: sizes this near count as alike."""
_SIZES_COMPARED = 300
_UNVERIFIED_SEED_SCORE = 0.01
_LAST_RESORT_SCORE = 1e-13
_SEEN_SIZES = 24
_LADDER_SIZES = 16
_LADDER_SHAPES = ([1, 1], [1.25, 0.8], [0.8, 1.25], [1.6, 0.62], [0.62, 1.6])
"""More sizes and shapes fit odd objects better, and each is one more box to verify."""


def boxes_for_click(model: HoughModel, image: np.ndarray, point: np.ndarray) -> Detections:
    """Boxes of many sizes are laid on `point`, refined by the verifier, and ranked."""
    seeds = _seed_boxes(model.sizes.sample, image, point)
    if model.verifier is None:
        peaks = model.find(image, model.cell_grids(image))
        offered = predicted = np.vstack([peaks.edges, seeds])
        probabilities = np.r_[peaks.scores, np.full(len(seeds), _UNVERIFIED_SEED_SCORE)]
    else:
        predicted, log_odds = model.verifier.refine(image, seeds, passes=1)
        probabilities = expit(log_odds)
        offered = seeds + _TRUST_IN_EDGES * (predicted - seeds)
        offered += _PULL_TO_CLICK * np.tile(point - centres(offered), 2)
        offered = inside(model.sizes.snap_to_uniform_size(offered), image)
    size_prior = _size_density(sizes_of(predicted), model.sizes.sample) ** _SIZE_PRIOR_WEIGHT
    scores = probabilities * click_likelihood(predicted, point, _CLICK_SPREAD) * size_prior
    ranked = Detections(offered, scores.clip(10 * _LAST_RESORT_SCORE, 1 - 1e-6))
    # Refined boxes may all have left the point, but the seeds contain it.
    last_resort = Detections(seeds, np.full(len(seeds), _LAST_RESORT_SCORE))
    return best_offers(Detections.concatenate([ranked, last_resort]), point)


def _size_density(sizes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """How common each (width, height) is among those seen: a Gaussian kernel estimate, never quite 0."""
    squared_distances = np.square(np.log(sizes)[:, None] - np.log(seen[:_SIZES_COMPARED])).sum(2)
    return np.exp(-squared_distances / (2 * _SIZE_BANDWIDTH**2)).mean(1) + 1e-3


def _seed_boxes(seen: np.ndarray, image: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Boxes on `point` of the sizes seen so far and beyond, and the same as if cut by the border."""
    by_area = seen[np.argsort(seen.prod(1), kind="stable")]
    usual = by_area[np.linspace(0, len(seen) - 1, _SEEN_SIZES).astype(int)]
    wider = usual[::3] * [1.3, 0.7]
    taller = usual[::3] * [0.7, 1.3]
    sides = np.sqrt(usual.prod(1))
    ladder = np.geomspace(0.7 * sides[0], 1.2 * sides[-1], _LADDER_SIZES)[:, None]
    sizes = np.vstack([usual, wider, taller, *(ladder * shape for shape in _LADDER_SHAPES)])
    room = 2 * np.minimum(point, image.shape[1::-1] - point)
    seeds = boxes_around(point, np.vstack([sizes, np.minimum(sizes, room)]))
    return np.unique(inside(seeds, image), axis=0)
