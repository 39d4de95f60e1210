"""The features of both stages: a region is resampled, then summed into cells of 3×3 samples.

A cell holds the gradient's strength in eight directions, then each channel's brightness. The
forest's patches and the second stage's windows are both blocks of 8×8 cells.
"""

from __future__ import annotations

import numpy as np

from napari_activeloc.core.compute import kernel, parallel_map

CELL = 3
BLOCK = 8
DIRECTIONS = 8
STRIP = 40
"""Rows of cells in one piece of parallel work."""
_MOST_TAPS = 6
_ZERO = np.float32(0)


def block_length(channels: int) -> int:
    return (DIRECTIONS + channels) * BLOCK * BLOCK


def strips(rows: int) -> list[tuple[int, int]]:
    """An even number of equal runs of rows, unless there are too few to share out."""
    count = 1 if rows < STRIP // 2 else 2 * -(-rows // (2 * STRIP))
    return [(rows * i // count, rows * (i + 1) // count) for i in range(count)]


@kernel
def _taps(start: float, step: float, count: int, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Source pixels and weights of a triangle filter, for `count` samples that are `step` apart."""
    taps = min(max(2, int(1.5 * step + 0.5)), _MOST_TAPS)
    gap = max(1, int(1.5 * step / taps + 0.5))
    pixels, weights = np.empty((taps, count), np.uint32), np.empty((taps, count), np.float32)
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
def resample(image: np.ndarray, region: np.ndarray, out: np.ndarray) -> None:
    """Fill float32 (channel, y, x) `out` with a region of a uint8 image, whose border is repeated."""
    channels, height, width = out.shape
    rows, row_weights = _taps(region[1], (region[3] - region[1]) / height, height, image.shape[0])
    columns, column_weights = _taps(region[0], (region[2] - region[0]) / width, width, image.shape[1])
    left, right = int(columns[0, 0]) * channels, (int(columns[-1, -1]) + 1) * channels
    pixels = image.reshape(image.shape[0], image.shape[1] * channels)
    # Blending down and writing the result on its side lets both passes run along memory.
    blended, sideways = np.empty(right - left, np.float32), np.empty((right - left, height), np.float32)
    for y in range(height):
        for i in range(right - left):
            blended[i] = 0
        for tap in range(len(rows)):
            line, weight = pixels[rows[tap, y], left:right], row_weights[tap, y]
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
def _gradients(samples: np.ndarray) -> np.ndarray:
    """(2, y * x) gradient of the channel where it is strongest, at the sample below and right of each."""
    channels, height, width = samples.shape
    count = (height - 2) * width - 2
    gradient = np.zeros((2, count + 2), np.float32)
    along_x, along_y = gradient[0], gradient[1]
    for channel in range(channels):
        plane = samples[channel].reshape(height * width)
        up, left, right, down = plane[1:], plane[width:], plane[width + 2 :], plane[2 * width + 1 :]
        for i in range(count):
            dx, dy, old_x, old_y = right[i] - left[i], down[i] - up[i], along_x[i], along_y[i]
            stronger = dx * dx + dy * dy > old_x * old_x + old_y * old_y
            along_x[i], along_y[i] = (dx if stronger else old_x), (dy if stronger else old_y)
    return gradient


@kernel
def _directions(gradient: np.ndarray) -> np.ndarray:
    """Each gradient shared between its two nearest directions; direction k points k × 45° from +x to +y."""
    along_x, along_y = gradient[0], gradient[1]
    shares = np.empty((DIRECTIONS, len(along_x)), np.float32)
    for direction in range(DIRECTIONS):
        cos, sin = np.float32(np.cos(direction * np.pi / 4)), np.float32(np.sin(direction * np.pi / 4))
        share = shares[direction]
        for i in range(len(share)):
            ahead, aside = cos * along_x[i] + sin * along_y[i], cos * along_y[i] - sin * along_x[i]
            share[i] = max(ahead - abs(aside), _ZERO)
    return shares


@kernel
def _pool(plane: np.ndarray, width: int, out: np.ndarray) -> None:
    """Means of 3×3 samples of a flattened plane."""
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            total = _ZERO
            for down in range(CELL):
                for across in range(CELL):
                    total += plane[np.uint32((CELL * y + down) * width + CELL * x + across)]
            out[y, x] = total * np.float32(1 / CELL**2)


@kernel
def fill_cells(image: np.ndarray, region: np.ndarray, out: np.ndarray) -> None:
    """Fill float32 (feature, y, x) `out` with the cells that span a region of the image."""
    height, width = CELL * out.shape[1] + 2, CELL * out.shape[2] + 2
    pad_x, pad_y = (region[2] - region[0]) / (width - 2), (region[3] - region[1]) / (height - 2)
    padded = np.empty(4)
    padded[0], padded[1] = region[0] - pad_x, region[1] - pad_y
    padded[2], padded[3] = region[2] + pad_x, region[3] + pad_y
    samples = np.empty((image.shape[2], height, width), np.float32)
    resample(image, padded, samples)
    shares = _directions(_gradients(samples))
    for direction in range(DIRECTIONS):
        _pool(shares[direction], width, out[direction])
    for channel in range(len(samples)):
        _pool(samples[channel].reshape(height * width)[width + 1 :], width, out[DIRECTIONS + channel])


def cell_grid(image: np.ndarray, cell: float) -> np.ndarray:
    """uint8 (feature, y, x) cells of `cell` pixels, with half a block of margin all round.

    The block that starts at (y, x) is therefore centred on the pixel position (y * cell, x * cell).
    """
    rows, columns = (int(side / cell) + 1 + BLOCK for side in image.shape[:2])
    grid = np.empty((DIRECTIONS + image.shape[2], rows, columns), np.uint8)

    def fill(strip: tuple[int, int]) -> None:
        top, bottom = strip
        cells = np.empty((len(grid), bottom - top, columns), np.float32)
        fill_cells(image, (np.array([0, top, columns, bottom]) - BLOCK / 2) * cell, cells)
        strengths = cells[:DIRECTIONS]
        np.sqrt(strengths, out=strengths)
        strengths *= 13  # the strongest gradient, 255√2, then fits in a byte
        grid[:, top:bottom] = cells

    parallel_map(fill, strips(rows))
    return grid
