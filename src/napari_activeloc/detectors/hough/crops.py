"""Small pictures of boxes and their surroundings, and the descriptors that the second stage reads.

Within a crop, coordinates are counted in widths and heights of its box, from the box's centre.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, sizes_of
from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.common.cell_hog import (
    block_length,
)
from napari_activeloc.detectors.common.crops import cut_crops, window_blocks
from napari_activeloc.detectors.common.dihedral import transform_edges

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


def cut(image: np.ndarray, edges: np.ndarray, side: int = SIDE) -> Crops:
    borders = relative_to(np.array([0, 0, *image.shape[1::-1]]), edges)
    return Crops(cut_crops(image, edges, side), sizes_of(edges), borders)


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
    channels = crops.pixels.shape[3]
    out = np.empty((len(which), descriptor_length(channels)), np.float32)
    gains = np.ones(len(which)) if gains is None else gains
    views = [boxes_around(centres(windows), span * sizes_of(windows)) for span in _WINDOWS]
    out[:, :-_GEOMETRY] = np.hstack(
        [window_blocks(crops.pixels, which, view, turns, gains) for view in views]
    )
    shape = boxes_around(np.zeros(2), crops.sizes[which] * sizes_of(windows))
    width, height = np.log(sizes_of(transform_edges(shape, turns)).T / unit).clip(-3, 3)
    gaps = np.abs(transform_edges(relative_to(crops.borders[which], windows), turns)) - 0.5
    out[:, -_GEOMETRY:-4] = 2 * np.column_stack([width, height, width - height])
    out[:, -4:] = 2 * (1 - 4 * gaps).clip(0, 1)
    return out
