"""HOG features of an image at many scales."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import kernel, parallel_map
from napari_activeloc.detectors.lsvm import hog

STEPS_PER_OCTAVE = 8
_CELL = 8
"""Pixels in a root's cell at step 0. Larger cells come from a shrunken image, smaller from this one."""


def cell_size(step: float | np.ndarray) -> np.ndarray:
    return _CELL * np.exp2(np.divide(step, STEPS_PER_OCTAVE))


def step_of(cell: float | np.ndarray) -> np.ndarray:
    return STEPS_PER_OCTAVE * np.log2(np.divide(cell, _CELL))


class Pyramid(NamedTuple):
    """Each level has a coarse grid for roots, and one with twice the resolution for parts.

    Levels lie end to end in two arrays, so that one call of a kernel can reach them all.
    """

    coarse: np.ndarray
    """(cells, depth) int8"""
    fine: np.ndarray
    grids: np.ndarray
    """(levels, 3): the first coarse cell, and the numbers of rows and columns."""
    steps: np.ndarray
    corners: np.ndarray
    """(levels, 2): x and y of each grid's top left corner, in pixels."""

    @property
    def nbytes(self) -> int:
        return self.coarse.nbytes + self.fine.nbytes

    def level(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The coarse and the fine (y, x, depth) features."""
        start, rows, columns = self.grids[index]
        end = start + rows * columns
        return (
            self.coarse[start:end].reshape(rows, columns, -1),
            self.fine[4 * start : 4 * end].reshape(2 * rows, 2 * columns, -1),
        )


def build_pyramid(image: np.ndarray, steps: Sequence[int], origin: tuple[int, int] = (0, 0)) -> Pyramid:
    """The levels `steps` of a uint8 (y, x, channel) image whose top left pixel is at `origin` (x, y)."""
    height, width, channels = image.shape
    cells = cell_size(np.array(steps))
    shapes = np.maximum(np.round([height, width] / cells[:, None]), 1).astype(np.int64)
    ends = np.cumsum(shapes.prod(1))
    pyramid = Pyramid(
        coarse=np.empty((ends[-1], hog.BRIGHTNESS + channels), np.int8),
        fine=np.empty((4 * ends[-1], hog.BRIGHTNESS + channels), np.int8),
        grids=np.column_stack([ends - shapes.prod(1), shapes]),
        steps=np.array(steps),
        corners=origin + ([width, height] - shapes[:, ::-1] * cells[:, None]) / 2,
    )
    octaves = [image.transpose(2, 0, 1).copy()]
    while len(octaves) <= max(steps) // STEPS_PER_OCTAVE:
        octaves.append(_shrunk(octaves[-1], *_reduced(height, width, 2 ** len(octaves))))
    unshrunk = hog.gradients(octaves[0]) if min(steps) <= 0 else None

    def fill(index: int) -> None:
        if unshrunk and steps[index] <= 0:
            pixels, gradients = octaves[0], unshrunk
        else:
            source = octaves[steps[index] // STEPS_PER_OCTAVE]
            pixels = _shrunk(source, *_reduced(height, width, cells[index] / _CELL))
            gradients = hog.gradients(pixels)
        coarse, fine = pyramid.level(index)
        fine_cell = cells[index] / 2 * pixels.shape[1] / height, cells[index] / 2 * pixels.shape[2] / width
        histograms = hog.histograms(*gradients, len(fine), fine.shape[1], *fine_cell)
        hog.write_features(histograms, fine)
        hog.write_features(hog.halved(histograms), coarse)
        hog.write_brightness(pixels, *fine_cell, fine, coarse)

    parallel_map(fill, range(len(steps)))
    return pyramid


def _reduced(height: int, width: int, factor: float) -> tuple[int, int]:
    return max(round(height / factor), 1), max(round(width / factor), 1)


@kernel
def _taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    """(new, 3) old pixels under each new one, and the share of it that they cover."""
    pixels, shares = np.empty((new, 3), np.uint32), np.empty((new, 3), np.float32)
    for at in range(new):
        start, end = at * old / new, (at + 1) * old / new
        for tap in range(3):
            pixel = int(start) + tap
            pixels[at, tap] = min(pixel, old - 1)
            shares[at, tap] = max(min(end, pixel + 1) - max(start, pixel), 0)
        total = shares[at, 0] + shares[at, 1] + shares[at, 2]
        for tap in range(3):
            shares[at, tap] /= total
    return pixels, shares


@kernel
def _shrunk(planes: np.ndarray, height: int, width: int) -> np.ndarray:
    """Area averages of (channel, y, x) planes, for factors up to 2."""
    ys, down = _taps(planes.shape[1], height)
    xs, across = _taps(planes.shape[2], width)
    out, line = np.empty((len(planes), height, width), np.uint8), np.empty(planes.shape[2], np.float32)
    for channel in range(len(planes)):
        for y in range(height):
            line[:] = 0.5
            for tap in range(3):
                row, share = planes[channel, ys[y, tap]], down[y, tap]
                for x in range(len(line)):
                    line[x] += share * np.float32(row[x])
            for x in range(width):
                value = across[x, 0] * line[xs[x, 0]] + across[x, 1] * line[xs[x, 1]]
                out[channel, y, x] = np.int32(value + across[x, 2] * line[xs[x, 2]])
    return out
