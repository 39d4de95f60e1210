"""The feature pyramid: HOG cells of an image at many scales.

A scale is an integer that names a cell size, the same in every image. A level is an index into one pyramid.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import kernel, parallel_map
from napari_activeloc.detectors.lsvm import hog

SCALES_PER_OCTAVE = 8
"""More fit objects closer, and cost time in proportion. The paper has 5 in training and 10 in testing."""
_CELL = 8
"""Pixels in a root's cell at scale 0. Larger cells come from a shrunken image, smaller from this one."""


def cell_size(scale: float | np.ndarray) -> np.ndarray:
    """The side of a coarse cell, in the image's pixels."""
    return _CELL * np.exp2(np.divide(scale, SCALES_PER_OCTAVE))


def scale_of(cell: float | np.ndarray) -> np.ndarray:
    """The inverse of `cell_size`, not rounded."""
    return SCALES_PER_OCTAVE * np.log2(np.divide(cell, _CELL))


class HogPyramid(NamedTuple):
    """Each level has a coarse grid for roots, and a fine one with twice the resolution for parts.

    Levels lie end to end in two arrays, so that one call of a kernel can reach them all.
    """

    coarse: np.ndarray
    """(cells, depth) int8"""
    fine: np.ndarray
    """(4 × cells, depth) int8"""
    grids: np.ndarray
    """(levels, 3): the first coarse cell, and the numbers of rows and columns."""
    scales: np.ndarray
    """(levels,)"""
    corners: np.ndarray
    """(levels, 2): x and y of each grid's top left corner, in pixels."""

    @property
    def nbytes(self) -> int:
        return self.coarse.nbytes + self.fine.nbytes

    def level(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The coarse and the fine (y, x, depth) features."""
        start, rows, columns = self.grids[index]
        end = start + rows * columns
        coarse = self.coarse[start:end].reshape(rows, columns, -1)
        fine = self.fine[4 * start : 4 * end].reshape(2 * rows, 2 * columns, -1)
        return coarse, fine


def build_pyramid(image: np.ndarray, scales: Sequence[int], origin: tuple[int, int] = (0, 0)) -> HogPyramid:
    """The features of a uint8 (y, x, channel) image whose top left pixel is at `origin` (x, y)."""
    height, width, channels = image.shape
    cell_sizes = cell_size(np.array(scales))
    shapes = np.maximum(np.round([height, width] / cell_sizes[:, None]), 1).astype(np.int64)
    cell_counts = shapes.prod(1)
    ends = np.cumsum(cell_counts)
    grid_sizes = shapes[:, ::-1] * cell_sizes[:, None]
    pyramid = HogPyramid(
        coarse=np.empty((ends[-1], hog.BRIGHTNESS + channels), np.int8),
        fine=np.empty((4 * ends[-1], hog.BRIGHTNESS + channels), np.int8),
        grids=np.column_stack([ends - cell_counts, shapes]),
        scales=np.array(scales),
        corners=origin + ([width, height] - grid_sizes) / 2,
    )
    octaves = [image.transpose(2, 0, 1).copy()]
    while len(octaves) <= max(scales) // SCALES_PER_OCTAVE:
        octaves.append(_shrink(octaves[-1], *_reduced_shape(height, width, 2 ** len(octaves))))
    full_size_gradients = hog.gradients(octaves[0]) if min(scales) <= 0 else None

    def fill(level: int) -> None:
        if full_size_gradients and scales[level] <= 0:
            pixels = octaves[0]
            gradients = full_size_gradients
        else:
            octave = octaves[scales[level] // SCALES_PER_OCTAVE]
            pixels = _shrink(octave, *_reduced_shape(height, width, cell_sizes[level] / _CELL))
            gradients = hog.gradients(pixels)
        coarse, fine = pyramid.level(level)
        fine_height = cell_sizes[level] / 2 * pixels.shape[1] / height
        fine_width = cell_sizes[level] / 2 * pixels.shape[2] / width
        histograms = hog.histograms(*gradients, fine.shape[0], fine.shape[1], fine_height, fine_width)
        hog.write_features(histograms, fine)
        hog.write_features(hog.pool_histograms(histograms), coarse)
        hog.write_brightness(pixels, fine_height, fine_width, fine, coarse)

    parallel_map(fill, range(len(scales)))
    return pyramid


def _reduced_shape(height: int, width: int, factor: float) -> tuple[int, int]:
    return max(round(height / factor), 1), max(round(width / factor), 1)


@kernel
def _taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    """(new, 3) old pixels under each new one, and the share of it that they cover."""
    pixels = np.empty((new, 3), np.uint32)
    shares = np.empty((new, 3), np.float32)
    for index in range(new):
        start = index * old / new
        end = (index + 1) * old / new
        for tap in range(3):
            pixel = int(start) + tap
            pixels[index, tap] = min(pixel, old - 1)
            shares[index, tap] = max(min(end, pixel + 1) - max(start, pixel), 0)
        total = shares[index, 0] + shares[index, 1] + shares[index, 2]
        for tap in range(3):
            shares[index, tap] /= total
    return pixels, shares


@kernel
def _shrink(planes: np.ndarray, height: int, width: int) -> np.ndarray:
    """Area averages of (channel, y, x) planes, for factors up to 2."""
    ys, y_shares = _taps(planes.shape[1], height)
    xs, x_shares = _taps(planes.shape[2], width)
    out = np.empty((len(planes), height, width), np.uint8)
    line = np.empty(planes.shape[2], np.float32)
    for channel in range(len(planes)):
        for y in range(height):
            line[:] = 0.5  # so that truncation rounds
            for tap in range(3):
                row = planes[channel, ys[y, tap]]
                share = y_shares[y, tap]
                for x in range(len(line)):
                    line[x] += share * np.float32(row[x])
            for x in range(width):
                value = x_shares[x, 0] * line[xs[x, 0]] + x_shares[x, 1] * line[xs[x, 1]]
                out[channel, y, x] = np.int32(value + x_shares[x, 2] * line[xs[x, 2]])
    return out
