"""What the second stage reads of a window: two HOG blocks, its size, and how near the border it is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, sizes_of
from napari_activeloc.detectors.common.cell_hog import block_length
from napari_activeloc.detectors.common.crops import CONTEXT_SPAN, CROP_SIDE, cut_crops, window_blocks
from napari_activeloc.detectors.common.dihedral import transform_edges

_BLOCK_SPANS = (CONTEXT_SPAN, 0.7)
"""In window sides: the window with its surroundings, then its middle in finer detail."""
_GEOMETRY_LENGTH = 7
_BORDER_REACH = 0.25
"""In window sides. A border further away than this does not show in the descriptor."""


class BoxCrops(NamedTuple):
    """Crops of boxes, with what their pixels don't tell. Coordinates are those of `common.crops`."""

    pixels: np.ndarray
    """uint8 (n, side, side, channel)"""
    sizes: np.ndarray
    """Each box's (width, height) in the image's pixels."""
    borders: np.ndarray
    """The edges of the whole image."""

    @classmethod
    def cut(cls, image: np.ndarray, edges: np.ndarray, side: int = CROP_SIDE) -> BoxCrops:
        borders = to_relative(np.array([0, 0, *image.shape[1::-1]]), edges)
        return cls(cut_crops(image, edges, side), sizes_of(edges), borders)


def to_relative(edges: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """`edges` in widths and heights of `boxes`, from their centres."""
    low = boxes[..., :2]
    high = boxes[..., 2:]
    return (edges - np.tile((low + high) / 2, 2)) / np.tile(high - low, 2)


def from_relative(relative: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The inverse of `to_relative`."""
    return relative * np.tile(sizes_of(boxes), 2) + np.tile(centres(boxes), 2)


def descriptor_length(channels: int) -> int:
    return len(_BLOCK_SPANS) * (block_length(channels) + 1 + channels) + _GEOMETRY_LENGTH


def describe(
    crops: BoxCrops,
    rows: np.ndarray,
    windows: np.ndarray,
    transforms: np.ndarray,
    size_unit: float | np.ndarray,
    gains: np.ndarray,
) -> np.ndarray:
    """float32 (n, descriptor length) of `windows` in the crops `rows`, transformed and brightened by `gains`.

    Sizes are counted in `size_unit` pixels. The factors bring each value to a spread near 1.
    """
    parts = []
    for span in _BLOCK_SPANS:
        spanned = boxes_around(centres(windows), span * sizes_of(windows))
        parts.append(window_blocks(crops.pixels, rows, spanned, transforms, gains))
    in_pixels = boxes_around(np.zeros(2), crops.sizes[rows] * sizes_of(windows))
    sizes = sizes_of(transform_edges(in_pixels, transforms))
    log_width, log_height = np.log(sizes.T / size_unit).clip(-3, 3)
    parts.append(2 * np.column_stack([log_width, log_height, log_width - log_height]))
    borders = transform_edges(to_relative(crops.borders[rows], windows), transforms)
    gaps = np.abs(borders) - 0.5
    parts.append(2 * (1 - gaps / _BORDER_REACH).clip(0, 1))
    return np.hstack(parts, dtype=np.float32)
