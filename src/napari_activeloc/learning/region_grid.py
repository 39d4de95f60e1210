"""Cutting a large frame into regions of about a screenful, and the orders in which to offer them."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from napari_activeloc.boxes import as_edges, centres

# These are guesses, for a canvas of about 1,000 × 700 pixels.
UNKNOWN_OBJECT_SIDE = 32.0
_OBJECTS_ACROSS = 32
_FEWEST_OBJECTS_ACROSS = 12
"""A region is 32 objects wide, but not much wider than the canvas unless it would hold fewer than 12."""
_CANVAS_WIDTH = 1024
_NARROWEST = 512
_CAMERA_SIDE = 2560
_MOST_OBJECTS_ACROSS = 96
"""A frame up to a camera's size is taken whole while its objects are still about 7 pixels on the canvas."""


def region_size(object_side: float) -> tuple[int, int]:
    """(width, height). The width is a power of two, so that it hardly ever changes as boxes are added."""
    widest = max(_CANVAS_WIDTH, _FEWEST_OBJECTS_ACROSS * object_side)
    width = 2 ** round(np.log2(np.clip(_OBJECTS_ACROSS * object_side, _NARROWEST, widest)))
    return width, 3 * width // 4


def fits_a_screen(size: tuple[float, float], object_side: float) -> bool:
    """Whether objects can be seen while so much of a frame is on the canvas."""
    longest = max(size)
    if longest <= max(_CANVAS_WIDTH, 2 * region_size(object_side)[0]):
        return True
    return longest <= min(_CAMERA_SIDE, _MOST_OBJECTS_ACROSS * object_side)


def grid_cells(size: tuple[int, int], object_side: float) -> np.ndarray:
    """(n, 4) regions that cover a frame of this (width, height), row by row."""
    if fits_a_screen(size, object_side):
        return as_edges([0, 0, *size])
    columns, rows = map(_spans, size, region_size(object_side))
    return as_edges([(left, top, right, bottom) for top, bottom in rows for left, right in columns])


def spread_out(cells: np.ndarray, done: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Rows of `cells`, from the farthest from all that is done. Borders count too, as they show little."""
    points = centres(cells)
    room = 2 * np.minimum(points, size - points).min(1)
    if len(done):
        room = np.minimum(room, KDTree(centres(done)).query(points)[0])
    return np.argsort(-room, kind="stable")


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    """A remainder of less than a third of a side goes to the last span."""
    return list(pairwise([*range(0, max(length - side // 3, 1), side), length]))
