"""The best boxes around a point. People click near an object's centre."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import Detections, boxes_around, centres, inside, sizes_of
from napari_activeloc.detectors.common.clicks import best_offers, click_likelihood
from napari_activeloc.detectors.hough.model import Model

_AIM = 0.1
"""How far from the centre a click is, in the object's widths and heights."""
_MOVE, _RECENTRE = 0.75, 0.3
"""The detector missed this object, so its idea of the edges is followed only in part."""
_USUAL_SIZE = 0.3
"""The weight of how common a box's size is."""


def around(model: Model, image: np.ndarray, point: np.ndarray) -> Detections:
    """Different boxes that hold `point`, best first."""
    seeds = _seeds(model.scales.sizes, image, point)
    if model.verifier is None:
        peaks = model.find(image, model.grids(image))
        moved, chances = np.vstack([peaks.edges, seeds]), np.r_[peaks.scores, np.full(len(seeds), 0.01)]
        edges = moved
    else:
        moved, odds = model.verifier.refine(image, seeds, looks=1)
        edges, chances = seeds + _MOVE * (moved - seeds), expit(odds)
        edges = inside(model.scales.evened(edges + _RECENTRE * np.tile(point - centres(edges), 2)), image)
    unlike = np.square(np.log(sizes_of(moved))[:, None] - np.log(model.scales.sizes[:300])).sum(2)
    usual = np.exp(-unlike / (2 * 0.25**2)).mean(1) + 1e-3
    scores = (chances * click_likelihood(moved, point, _AIM) * usual**_USUAL_SIZE).clip(1e-12, 1 - 1e-6)
    found = Detections(np.vstack([edges, seeds]), np.r_[scores, np.full(len(seeds), 1e-13)])
    return best_offers(found, point)


def _seeds(known: np.ndarray, image: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Boxes of the sizes seen so far and beyond, and the same as if cut by the border."""
    usual = known[np.argsort(known.prod(1), kind="stable")][np.linspace(0, len(known) - 1, 24).astype(int)]
    sides = np.sqrt(usual.prod(1))
    ladder = np.geomspace(0.7 * sides[0], 1.2 * sides[-1], 16)[:, None]
    stretched = [ladder * shape for shape in ([1, 1], [1.25, 0.8], [0.8, 1.25], [1.6, 0.62], [0.62, 1.6])]
    sizes = np.vstack([usual, usual[::3] * [1.3, 0.7], usual[::3] * [0.7, 1.3], *stretched])
    room = 2 * np.minimum(point, image.shape[1::-1] - point)
    return np.unique(inside(boxes_around(point, np.vstack([sizes, np.minimum(sizes, room)])), image), axis=0)
