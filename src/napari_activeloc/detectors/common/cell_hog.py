"""A quick variant of the histogram of oriented gradients (HOG; Dalal and Triggs, CVPR 2005), with colour.

1. A region is resampled, so that a cell is 3×3 samples at any scale.
2. Each sample takes the gradient of the channel where that is strongest.
3. The gradient is shared between the two nearest of eight signed directions.
4. Each cell holds the mean of each direction, then the mean of each channel.

Unlike the paper's, these cells are not interpolated between neighbours, and `crops` normalises a whole block
at once. Arrays of cells are (feature, y, x). A block is 8×8 cells, flattened in that order.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from napari_activeloc.core.compute import kernel, parallel_map
from napari_activeloc.detectors.common.dihedral import FLIP, MIRROR, TRANSFORM_COUNT, TRANSPOSE

CELL = 3
"""Samples along a cell's side."""
BLOCK = 8
"""Cells along a block's side."""
MARGIN = BLOCK // 2
"""Cells that `cell_grid` adds on each side of an image."""
DIRECTIONS = 8
_STRIP_ROWS = 40
"""Rows of cells in one piece of parallel work."""
_MOST_TAPS = 6
"""Source pixels in a sample, along each axis. Fewer are quicker for large objects, and alias more."""
_BYTE_GAIN = 13
"""The root of the strongest gradient, 255√2, times this fits in a byte."""
_ZERO = np.float32(0)


def block_length(channels: int) -> int:
    return (DIRECTIONS + channels) * BLOCK * BLOCK


@cache
def block_orders(channels: int) -> np.ndarray:
    """(8, block length): `block[orders[transform]]` is the block that the transformed image would give."""
    angles = np.arange(DIRECTIONS)
    colours = np.arange(DIRECTIONS, DIRECTIONS + channels)

    def reflected(axis: int) -> np.ndarray:
        """The features' order after a reflection in the line that lies `axis` × 45° from +x."""
        return np.r_[(2 * axis - angles) % DIRECTIONS, colours]

    orders = []
    for transform in range(TRANSFORM_COUNT):
        order = np.arange(block_length(channels)).reshape(-1, BLOCK, BLOCK)
        if transform & MIRROR:
            order = order[reflected(2), :, ::-1]
        if transform & FLIP:
            order = order[reflected(0), ::-1]
        if transform & TRANSPOSE:
            order = order[reflected(1)].swapaxes(1, 2)
        orders.append(order.ravel())
    return np.array(orders, np.uint32)


def strips(rows: int) -> list[tuple[int, int]]:
    """(top, bottom) of an even number of equal runs of rows, unless there are too few to share out."""
    count = 1 if rows < _STRIP_ROWS // 2 else 2 * -(-rows // (2 * _STRIP_ROWS))
    return [(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def cell_grid(image: np.ndarray, cell: float) -> np.ndarray:
    """uint8 (feature, y, x) cells of `cell` pixels, with half a block of margin all round.

    The block that starts at (y, x) is therefore centred on the pixel position (y * cell, x * cell).
    """
    rows = int(image.shape[0] / cell) + 1 + BLOCK
    columns = int(image.shape[1] / cell) + 1 + BLOCK
    grid = np.empty((DIRECTIONS + image.shape[2], rows, columns), np.uint8)

    def fill(strip: tuple[int, int]) -> None:
        top, bottom = strip
        cells = np.empty((len(grid), bottom - top, columns), np.float32)
        region = (np.array([0, top, columns, bottom], float) - MARGIN) * cell
        fill_cells(image, region, cells)
        gradients = cells[:DIRECTIONS]
        np.sqrt(gradients, out=gradients)
        gradients *= _BYTE_GAIN
        grid[:, top:bottom] = cells

    parallel_map(fill, strips(rows))
    return grid


@kernel
def fill_cells(image: np.ndarray, region: np.ndarray, out: np.ndarray) -> None:
    """Fill float32 (feature, y, x) `out` with the cells that span a region of the image."""
    # Gradients need one more sample on each side.
    height = CELL * out.shape[1] + 2
    width = CELL * out.shape[2] + 2
    pad_x = (region[2] - region[0]) / (width - 2)
    pad_y = (region[3] - region[1]) / (height - 2)
    padded = np.empty(4)
    padded[0] = region[0] - pad_x
    padded[1] = region[1] - pad_y
    padded[2] = region[2] + pad_x
    padded[3] = region[3] + pad_y
    samples = np.empty((image.shape[2], height, width), np.float32)
    resample(image, padded, samples)
    shares = _bin_directions(_gradients(samples))
    for direction in range(DIRECTIONS):
        _pool_cells(shares[direction], width, out[direction])
    for channel in range(len(samples)):
        plane = samples[channel].reshape(height * width)
        _pool_cells(plane[width + 1 :], width, out[DIRECTIONS + channel])


@kernel
def resample(image: np.ndarray, region: np.ndarray, out: np.ndarray) -> None:
    """Fill float32 (channel, y, x) `out` with a region of a uint8 image, whose border is repeated."""
    channels, height, width = out.shape
    rows, row_weights = _filter_taps(region[1], (region[3] - region[1]) / height, height, image.shape[0])
    columns, column_weights = _filter_taps(region[0], (region[2] - region[0]) / width, width, image.shape[1])
    left = int(columns[0, 0]) * channels
    right = (int(columns[-1, -1]) + 1) * channels
    pixels = image.reshape(image.shape[0], image.shape[1] * channels)
    # Blending down and writing the result on its side lets both passes run along memory.
    blended = np.empty(right - left, np.float32)
    sideways = np.empty((right - left, height), np.float32)
    for y in range(height):
        for i in range(right - left):
            blended[i] = 0
        for tap in range(len(rows)):
            line = pixels[rows[tap, y], left:right]
            weight = row_weights[tap, y]
            for i in range(right - left):
                blended[i] += weight * np.float32(line[i])
        for i in range(right - left):
            sideways[i, y] = blended[i]
    column = np.empty(height, np.float32)
    for channel in range(channels):
        for x in range(width):
            for y in range(height):
                column[y] = 0
            for tap in range(len(columns)):
                source = np.uint32(columns[tap, x] * channels + channel - left)
                weight = column_weights[tap, x]
                for y in range(height):
                    column[y] += weight * sideways[source, y]
            for y in range(height):
                out[channel, y, x] = column[y]


@kernel
def _filter_taps(start: float, step: float, count: int, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """(tap, sample) source pixels and weights of a triangle filter, for `count` samples `step` apart."""
    taps = min(max(2, int(1.5 * step + 0.5)), _MOST_TAPS)
    gap = max(1, int(1.5 * step / taps + 0.5))
    pixels = np.empty((taps, count), np.uint32)
    weights = np.empty((taps, count), np.float32)
    for sample in range(count):
        centre = start + (sample + 0.5) * step - 0.5
        first = int(np.floor(centre - gap * (taps - 1) / 2 + 0.5))
        total = 0.0
        for tap in range(taps):
            pixel = first + tap * gap
            pixels[tap, sample] = min(max(pixel, 0), limit - 1)
            weights[tap, sample] = max(gap * taps / 2 - abs(pixel - centre), 1e-6)
            total += weights[tap, sample]
        for tap in range(taps):
            weights[tap, sample] /= total
    return pixels, weights


@kernel
def _gradients(samples: np.ndarray) -> np.ndarray:
    """(2, y * x) gradient of the channel where it is strongest, at the sample below and right of each."""
    channels, height, width = samples.shape
    count = (height - 2) * width - 2
    gradient = np.zeros((2, count + 2), np.float32)
    along_x = gradient[0]
    along_y = gradient[1]
    for channel in range(channels):
        plane = samples[channel].reshape(height * width)
        up = plane[1:]
        left = plane[width:]
        right = plane[width + 2 :]
        down = plane[2 * width + 1 :]
        for i in range(count):
            dx = right[i] - left[i]
            dy = down[i] - up[i]
            old_x = along_x[i]
            old_y = along_y[i]
            stronger = dx * dx + dy * dy > old_x * old_x + old_y * old_y
            along_x[i] = dx if stronger else old_x
            along_y[i] = dy if stronger else old_y
    return gradient


@kernel
def _bin_directions(gradient: np.ndarray) -> np.ndarray:
    """Each gradient shared between its two nearest directions; direction k points k × 45° from +x to +y."""
    along_x = gradient[0]
    along_y = gradient[1]
    shares = np.empty((DIRECTIONS, len(along_x)), np.float32)
    for direction in range(DIRECTIONS):
        cos = np.float32(np.cos(direction * np.pi / 4))
        sin = np.float32(np.sin(direction * np.pi / 4))
        share = shares[direction]
        for i in range(len(share)):
            ahead = cos * along_x[i] + sin * along_y[i]
            aside = cos * along_y[i] - sin * along_x[i]
            share[i] = max(ahead - abs(aside), _ZERO)
    return shares


@kernel
def _pool_cells(plane: np.ndarray, width: int, out: np.ndarray) -> None:
    """Means of 3×3 samples of a flattened plane."""
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            total = _ZERO
            for down in range(CELL):
                for across in range(CELL):
                    total += plane[np.uint32((CELL * y + down) * width + CELL * x + across)]
            out[y, x] = total * np.float32(1 / CELL**2)
