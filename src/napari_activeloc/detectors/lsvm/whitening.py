"""Whitening HOG windows by the statistics of the user's own images.

Neighbouring cells are strongly correlated, because edges run on. Once that is taken out, the mean of a few
objects is a good filter. The statistics are stationary: the covariance of two cells depends only on the
offset between them, so a few images are enough to estimate it for a window of any shape.

Reference: Hariharan, Malik and Ramanan, "Discriminative decorrelation for clustering and classification",
ECCV 2012.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg

from napari_activeloc.detectors.lsvm import hog
from napari_activeloc.detectors.lsvm.pyramid import HogPyramid

_RIDGE = 0.01
"""Added to every variance, in the paper's units. On VOC's horses, 0.003 and 0.03 measured about the same."""
_MAX_DIMENSIONS = 20
"""The principal components kept of each cell. HOG features are redundant, and time grows with the cube."""
_TILE_SIDE = 32
_MAX_TILES = 96
"""More tiles of cells give steadier statistics, and cost time in proportion. A guess."""
_MIN_SPREAD = 0.1
"""Of a filter's response, as a share of its whitened length. It matters only where images are blank."""


class CellStatistics(NamedTuple):
    """The mean and the spatial autocovariance of HOG cells, alike for an image and its mirror image."""

    mean: np.ndarray
    """(depth,)"""
    basis: np.ndarray
    """(depth, k) principal components of one cell."""
    autocovariance: np.ndarray
    """(dy, dx, k, k) between a cell and the one at an offset. Negative offsets count from the end."""

    @classmethod
    def measure(cls, pyramids: Sequence[HogPyramid], max_side: int) -> CellStatistics:
        """For windows of up to `max_side` cells."""
        tiles = _sample_tiles(pyramids)
        mirror_order = hog.mirror_order(tiles[0].shape[2])
        tiles += [tile[:, ::-1, mirror_order] for tile in tiles]
        cells = np.vstack([tile.reshape(-1, tile.shape[2]) for tile in tiles])
        mean = cells.mean(0)
        cells -= mean
        _, eigenvectors = np.linalg.eigh(cells.T @ cells)
        basis = eigenvectors[:, -_MAX_DIMENSIONS:]

        # The autocovariance is the transform of the cross spectrum. Padding keeps it from wrapping around.
        side = scipy.fft.next_fast_len(_TILE_SIDE + max_side, real=True)
        padded = np.zeros((side, side, len(tiles), basis.shape[1]), np.float32)
        for index, tile in enumerate(tiles):
            padded[: tile.shape[0], : tile.shape[1], index] = (tile - mean) @ basis
        spectra = scipy.fft.rfft2(padded, axes=(0, 1))
        cross_spectrum = spectra.conj().swapaxes(2, 3) @ spectra
        autocovariance = scipy.fft.irfft2(cross_spectrum, (side, side), axes=(0, 1)) / len(cells)
        return cls(mean, basis, autocovariance)


def _sample_tiles(pyramids: Sequence[HogPyramid]) -> list[np.ndarray]:
    """(y, x, depth) pieces of the levels, in the paper's units. Larger pieces are likelier to be taken."""
    tiles = []
    for pyramid in pyramids:
        for level in range(len(pyramid.scales)):
            cells, _ = pyramid.level(level)
            for strip in np.array_split(cells, -(-cells.shape[0] // _TILE_SIDE)):
                tiles += np.array_split(strip, -(-cells.shape[1] // _TILE_SIDE), axis=1)
    sizes = np.array([tile.size for tile in tiles])
    count = min(_MAX_TILES, len(tiles))
    chosen = np.random.default_rng(0).choice(len(tiles), count, replace=False, p=sizes / sizes.sum())
    return [tiles[index] / np.float32(hog.UNIT) for index in chosen]


class WindowWhitener:
    """Maps windows of one shape to a space where the background has mean 0 and no correlations."""

    def __init__(self, statistics: CellStatistics, shape: tuple[int, int]) -> None:
        self._statistics = statistics
        self._shape = shape
        ys, xs = np.indices(shape).reshape(2, -1)
        blocks = statistics.autocovariance[ys - ys[:, None], xs - xs[:, None]]
        size = len(ys) * statistics.basis.shape[1]
        covariance = blocks.swapaxes(1, 2).reshape(size, size)
        covariance[np.diag_indices(size)] += _RIDGE
        self._factor = scipy.linalg.cholesky(covariance, lower=True, check_finite=False)

    def whiten(self, windows: np.ndarray) -> np.ndarray:
        """(n, size) from (n, y, x, depth) int8 cells."""
        centred = windows / np.float32(hog.UNIT) - self._statistics.mean
        reduced = (centred @ self._statistics.basis).reshape(len(windows), len(self._factor))
        return scipy.linalg.solve_triangular(self._factor, reduced.T, lower=True, check_finite=False).T

    def to_filter(self, direction: np.ndarray) -> tuple[np.ndarray, float, float]:
        """A (y, x, depth) filter on int8 cells and its bias, which score as `direction` does after whitening.

        Also returns the standard deviation of that score over the background.
        """
        direction = direction.astype(np.float32)
        reduced = scipy.linalg.solve_triangular(
            self._factor, direction, trans="T", lower=True, check_finite=False
        )
        weights = reduced.reshape(*self._shape, -1) @ self._statistics.basis.T
        bias = -float((weights @ self._statistics.mean).sum())
        squared_length = float(direction @ direction)
        variance = squared_length - _RIDGE * float(reduced @ reduced)
        return weights / hog.UNIT, bias, max(variance, _MIN_SPREAD**2 * squared_length, 1e-12) ** 0.5
