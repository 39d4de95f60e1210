"""Small pictures of boxes and their surroundings, and the descriptors that the second stage reads.

Within a crop, coordinates are counted in widths and heights of its box, from the box's centre.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, sizes_of
from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.hough.cells import BLOCK, DIRECTIONS, block_length, fill_cells, resample
from napari_activeloc.detectors.hough.turns import block_orders, turned_edges

_BOX_PIXELS = 24
SIDE, TIGHT_SIDE = 60, 40
"""Of a crop, in pixels: with room to move its box about, and just enough to describe it where it is."""
OWN_BOX = np.array([-0.5, -0.5, 0.5, 0.5])
_WINDOWS = (1.45, 0.7)
"""A descriptor shows the box with its surroundings, then its middle in finer detail. In box widths."""
_GEOMETRY = 7


class Crops(NamedTuple):
    pixels: np.ndarray
    """uint8 (n, SIDE, SIDE, channel)"""
    sizes: np.ndarray
    """Each box's (width, height) in the image's pixels."""
    borders: np.ndarray
    """The edges of the whole image."""


def descriptor_length(channels: int) -> int:
    return len(_WINDOWS) * (block_length(channels) + 1 + channels) + _GEOMETRY


def relative_to(edges: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """`edges` in the coordinates of `boxes`."""
    low, high = boxes[..., :2], boxes[..., 2:]
    return (edges - np.tile((low + high) / 2, 2)) / np.tile(high - low, 2)


def placed_in(relative: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The inverse of `relative_to`."""
    return relative * np.tile(sizes_of(boxes), 2) + np.tile(centres(boxes), 2)


@kernel
def _cut(image: np.ndarray, regions: np.ndarray, pixels: np.ndarray) -> None:
    side = pixels.shape[1]
    samples = np.empty((image.shape[2], side, side), np.float32)
    for crop in range(len(regions)):
        resample(image, regions[crop], samples)
        for channel in range(len(samples)):
            for y in range(side):
                for x in range(side):
                    pixels[crop, y, x, channel] = np.uint8(samples[channel, y, x] + np.float32(0.5))


def cut(image: np.ndarray, edges: np.ndarray, side: int = SIDE) -> Crops:
    pixels = np.empty((len(edges), side, side, image.shape[2]), np.uint8)
    _cut(image, boxes_around(centres(edges), side / _BOX_PIXELS * sizes_of(edges)), pixels)
    return Crops(pixels, sizes_of(edges), relative_to(np.array([0, 0, *image.shape[1::-1]]), edges))


@kernel
def spin(pixels: np.ndarray, angles: np.ndarray) -> None:
    """Rotate each crop in place about its middle, from +x toward +y. Its border is repeated."""
    middle, last = np.float32((SIDE - 1) / 2), np.float32(SIDE - 1.001)
    for crop in np.flatnonzero(angles):
        old, cos, sin = (
            pixels[crop].copy(),
            np.float32(np.cos(angles[crop])),
            np.float32(np.sin(angles[crop])),
        )
        for y in range(SIDE):
            for x in range(SIDE):
                right, down = np.float32(x) - middle, np.float32(y) - middle
                from_x = min(max(middle + cos * right + sin * down, np.float32(0)), last)
                from_y = min(max(middle + cos * down - sin * right, np.float32(0)), last)
                left, top = np.uint32(from_x), np.uint32(from_y)
                across, below = from_x - np.float32(left), from_y - np.float32(top)
                for channel in range(old.shape[2]):
                    a, b = np.float32(old[top, left, channel]), np.float32(old[top, left + 1, channel])
                    c, d = (
                        np.float32(old[top + 1, left, channel]),
                        np.float32(old[top + 1, left + 1, channel]),
                    )
                    upper, lower = a + across * (b - a), c + across * (d - c)
                    pixels[crop, y, x, channel] = np.uint8(upper + below * (lower - upper) + np.float32(0.5))


@kernel
def _normalise(cells: np.ndarray, gain: float, summary: np.ndarray) -> None:
    """Take contrast and mean colour out of a flat block, and put them in `summary`."""
    area = BLOCK * BLOCK
    strengths, colours = cells[: DIRECTIONS * area], cells[DIRECTIONS * area :]
    contrast = np.float32(0)
    for i in range(len(strengths)):
        contrast += strengths[i]
    contrast = np.float32(contrast / area + 1 / gain)
    for i in range(len(strengths)):
        strengths[i] = np.float32(1.5) * np.sqrt(strengths[i] / contrast) - np.float32(0.4)
    summary[0] = np.log(contrast * gain) - 2.5
    for channel in range(len(summary) - 1):
        plane, mean = colours[channel * area : (channel + 1) * area], np.float32(0)
        for i in range(area):
            mean += plane[i] / np.float32(area)
        for i in range(area):
            plane[i] = (plane[i] - mean) / (np.float32(3) * contrast)
        summary[1 + channel] = mean * gain / 64 - 1.5


@kernel
def _describe(pixels: np.ndarray, which: np.ndarray, regions: np.ndarray, orders: np.ndarray,
              turns: np.ndarray, gains: np.ndarray, view: int, out: np.ndarray) -> None:  # fmt: skip
    channels, length = pixels.shape[3], orders.shape[1]
    cells = np.empty((DIRECTIONS + channels, BLOCK, BLOCK), np.float32)
    flat = cells.reshape(length)
    for row in range(len(which)):
        fill_cells(pixels[which[row]], regions[row], cells)
        part = out[row, view * (length + 1 + channels) :]
        _normalise(flat, gains[row], part[length : length + 1 + channels])
        order = orders[turns[row]]
        for i in range(length):
            part[i] = flat[order[i]]


def describe(
    crops: Crops,
    which: np.ndarray,
    windows: np.ndarray,
    turns: np.ndarray,
    unit: float | np.ndarray,
    gains: np.ndarray | None = None,
) -> np.ndarray:
    """float32 descriptors of `windows` in the crops `which`, turned, and brightened by `gains`.

    They end with the window's size in units of `unit` pixels, and how near it is to each image border.
    """
    side, channels = crops.pixels.shape[2:]
    out = np.empty((len(which), descriptor_length(channels)), np.float32)
    gains = np.ones(len(which)) if gains is None else gains
    for view, span in enumerate(_WINDOWS):
        regions = boxes_around(centres(windows), span * sizes_of(windows)) * _BOX_PIXELS + side / 2
        _describe(crops.pixels, which, regions, block_orders(channels), turns, gains, view, out)
    shape = boxes_around(np.zeros(2), crops.sizes[which] * sizes_of(windows))
    width, height = np.log(sizes_of(turned_edges(shape, turns)).T / unit).clip(-3, 3)
    gaps = np.abs(turned_edges(relative_to(crops.borders[which], windows), turns)) - 0.5
    out[:, -_GEOMETRY:-4] = 2 * np.column_stack([width, height, width - height])
    out[:, -4:] = 2 * (1 - 4 * gaps).clip(0, 1)
    return out
