"""One component's root filter by linear discriminant analysis (LDA), which needs few examples.

Every box is warped to the root's shape, so each component learns from all objects. After whitening, the
filter is the objects' mean. It is then moved as little as it takes for the wrong boxes to score low.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg
from scipy.optimize import nnls

from napari_activeloc.boxes import sizes_of
from napari_activeloc.detectors.common.cell_hog import resample
from napari_activeloc.detectors.lsvm import hog
from napari_activeloc.detectors.lsvm.geometry import CONTEXT, ComponentGeometry
from napari_activeloc.detectors.lsvm.initialisation import FINEST_SCALE, OBJECTS_FOR_SIDES, choose_sides
from napari_activeloc.detectors.lsvm.pyramid import build_pyramid, cell_size, scale_of
from napari_activeloc.detectors.lsvm.whitening import WindowWhitener

_ASPECT_SPREAD = 0.4
"""An object counts for less as its log of width over height departs this far from the root's.

On VOC's horses this measured 0.04 more AP than equal weights."""
_MIN_OBJECT_WEIGHT = 0.05
_WRONG_LEVEL = 0.5
"""A wrong box should score no more than this share of the objects' mean score.

On one set of answers about VOC's horses, 0.4 measured 0.02 more AP than no correction at all."""
_WRONG_RIDGE = 0.3
"""Higher lets wrong boxes stay above that level, and keeps the filter near the objects' mean. A guess."""


def warp(geometry: ComponentGeometry, image: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(n, y, x, depth) int8 cells of boxes stretched to the root's shape, with its context."""
    rows, columns = geometry.root_shape
    windows = np.empty((len(edges), rows, columns, geometry.depth), np.int8)
    for window, box, size in zip(windows, edges, sizes_of(edges), strict=True):
        cell = size / geometry.box[::-1]
        # As in a pyramid, large objects are shrunk, but small ones are not enlarged.
        scale = int(np.round(scale_of(np.sqrt(cell.prod()))).clip(FINEST_SCALE, 0))
        # One more cell all round gives the outer ones their neighbours for normalisation.
        margin = (CONTEXT + 1) * cell
        height, width = np.round(np.array([rows + 2, columns + 2]) * cell_size(scale)).astype(int)
        planes = np.empty((image.shape[2], height, width), np.float32)
        resample(image, np.concatenate([box[:2] - margin, box[2:] + margin]), planes)
        pixels = planes.round().astype(np.uint8).transpose(1, 2, 0)
        cells, _ = build_pyramid(pixels, [scale]).level(0)
        window[:] = cells[1:-1, 1:-1]
        xs = box[0] + (np.arange(columns) - CONTEXT + 0.5) * cell[0]
        ys = box[1] + (np.arange(rows) - CONTEXT + 0.5) * cell[1]
        window[(ys < 0) | (ys > image.shape[0])] = 0
        window[:, (xs < 0) | (xs > image.shape[1])] = 0
    return windows


class RootDiscriminant:
    """One component's whitened examples, from any subset of which it can make a root filter."""

    def __init__(
        self, geometry: ComponentGeometry, whitener: WindowWhitener, objects: np.ndarray, sizes: np.ndarray
    ) -> None:
        """`objects` come from `warp`, and had these (n, 2) widths and heights."""
        self._geometry = geometry
        self._whitener = whitener
        rows, columns = geometry.box
        aspect_gaps = np.log(sizes[:, 0] / sizes[:, 1] * rows / columns)
        self._object_weights = np.exp(-((aspect_gaps / _ASPECT_SPREAD) ** 2) / 2) + _MIN_OBJECT_WEIGHT
        self._objects = self._face_one_way(objects)
        self._wrong = np.empty((0, self._objects.shape[1]), np.float32)

    def set_wrong(self, windows: np.ndarray) -> None:
        """Take the `warp` of boxes that are no objects, each facing the way in which it is more like one."""
        plain, mirrored = self._whiten_both_ways(windows)
        mean = self._object_weights @ self._objects
        self._wrong = np.where((mirrored @ mean > plain @ mean)[:, None], mirrored, plain)

    def fit(self, objects: np.ndarray, wrong: np.ndarray, cost: float) -> np.ndarray:
        """A root's weights from the examples in two masks. The background scores 0 ± 1 with them.

        A higher `cost` gives the wrong boxes more say.
        """
        mean = np.average(self._objects[objects], axis=0, weights=self._object_weights[objects])
        direction = mean - _correction(mean, self._wrong[wrong], _WRONG_RIDGE / cost)
        root, bias, spread = self._whitener.to_filter(direction)
        weights = np.zeros(self._geometry.root_size, np.float32)
        filters = self._geometry.filters(weights)
        filters.root[:] = root / spread
        filters.bias[0] = bias / spread
        return weights

    def _whiten_both_ways(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mirrored = windows[:, :, ::-1, hog.mirror_order(self._geometry.depth)]
        return self._whitener.whiten(windows), self._whitener.whiten(mirrored)

    def _face_one_way(self, windows: np.ndarray) -> np.ndarray:
        plain, mirrored = self._whiten_both_ways(windows)
        if len(windows) < OBJECTS_FOR_SIDES:
            return (plain + mirrored) / 2
        asymmetry = plain - mirrored
        asymmetry /= np.linalg.norm(asymmetry, axis=1, keepdims=True) + 1e-9
        return np.where(choose_sides(asymmetry)[:, None], mirrored, plain)


def _correction(mean: np.ndarray, wrong: np.ndarray, ridge: float) -> np.ndarray:
    """The shortest vector to take from the filter `mean` that brings the (n, size) wrong boxes down.

    It is at right angles to `mean`, so the objects keep their mean score. This is an SVM with a squared hinge
    loss, whose dual is a non-negative least squares problem.
    """
    object_score = mean @ mean + 1e-9
    scores = wrong @ mean
    too_high = scores > _WRONG_LEVEL * object_score
    if not too_high.any():
        return np.zeros_like(mean)
    across = wrong[too_high] - np.outer(scores[too_high] / object_score, mean)
    gram = across @ across.T
    gram[np.diag_indices(len(gram))] += ridge * gram.diagonal().mean() + 1e-3 * object_score
    factor = scipy.linalg.cholesky(gram)
    excess = scores[too_high] - _WRONG_LEVEL * object_score
    alphas, _ = nnls(factor, scipy.linalg.solve_triangular(factor, excess, trans="T"))
    return alphas @ across
