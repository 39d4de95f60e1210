"""Rectangular regions of a frame. An object belongs to the region that holds its centre."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import compress, pairwise

import numpy as np

from napari_activeloc.boxes import Box, Edges, areas, as_edges, centres, edges_of, intersection, sizes_of
from napari_activeloc.core.errors import ActiveLocError

Window = tuple[int, int, int, int]
"""A region in whole pixels."""

NOWHERE: Edges = (-1.0, -1.0, -1.0, -1.0)
"""A region that holds no box."""
_BAND_PIXELS = 50_000_000


def clipped_region(region: Iterable[float], width: int, height: int) -> Edges:
    """A region that a user gave, cut to the frame."""
    try:
        x_min, y_min, x_max, y_max = map(float, region)
    except (TypeError, ValueError):
        raise ActiveLocError(f"A region is (x_min, y_min, x_max, y_max), not {region!r:.80}.") from None
    clipped = (max(x_min, 0.0), max(y_min, 0.0), min(x_max, float(width)), min(y_max, float(height)))
    if not (clipped[0] < clipped[2] and clipped[1] < clipped[3]):
        raise ActiveLocError(
            f"The region {(x_min, y_min, x_max, y_max)} holds no part of the {width}×{height} frame."
        )
    return clipped


def whole_pixels(region: Edges) -> Window:
    """The smallest window of pixels that holds the region."""
    return math.floor(region[0]), math.floor(region[1]), math.ceil(region[2]), math.ceil(region[3])


def surroundings(edges: np.ndarray) -> Edges:
    """A region that holds the centre of any box which could mark the same object as one of these."""
    if not len(edges):
        return NOWHERE
    reach = 2 * sizes_of(edges).max()
    x_min, y_min = (edges[:, :2].min(0) - reach).tolist()
    x_max, y_max = (edges[:, 2:].max(0) + reach).tolist()
    return x_min, y_min, x_max, y_max


def padded(region: Edges, margin: float) -> Edges:
    return region[0] - margin, region[1] - margin, region[2] + margin, region[3] + margin


def bands_of(size: tuple[int, int]) -> list[Edges]:
    """Strips across a frame of this (width, height), whose boxes are few enough to be read at once."""
    width, height = size
    seams = np.linspace(0, height, math.ceil(width * height / _BAND_PIXELS) + 1).tolist()
    return [(0, top, width, bottom) for top, bottom in pairwise(seams)]


def open_at_borders(region: Edges, size: tuple[int, int]) -> Edges:
    """A region without end where it meets the frame's border, since a box may be centred beyond that."""
    x_min, y_min, x_max, y_max = region
    return (
        x_min if x_min > 0 else -math.inf,
        y_min if y_min > 0 else -math.inf,
        x_max if x_max < size[0] else math.inf,
        y_max if y_max < size[1] else math.inf,
    )


def centred_in(edges: np.ndarray, regions: np.ndarray, size: tuple[int, int] | None = None) -> np.ndarray:
    """Which boxes belong to any of the (n, 4) regions.

    A region has its left and top sides but not the others, so two that touch never share a box. With the
    frame's (width, height), a box whose centre is beyond the border belongs to the region at that border.
    """
    points = centres(edges)
    if size is not None:
        points = points.clip(0, np.nextafter(np.array(size, float), 0))
    found = np.zeros(len(points), bool)
    for region in regions:
        found |= ((points >= region[:2]) & (points < region[2:])).all(1)
    return found


def boxes_centred_in(boxes: Sequence[Box], region: Edges | None, size: tuple[int, int]) -> list[Box]:
    """Those that belong to the region of a frame of this (width, height), or all."""
    if region is None:
        return list(boxes)
    return list(compress(boxes, centred_in(edges_of(boxes), as_edges(region), size)))


def covered_share(window: Edges, regions: np.ndarray) -> float:
    """How much of the window lies in the regions, from 0 to 1. Overlaps count once."""
    bounds = np.array([window], float)
    regions = regions[intersection(regions, bounds)[:, 0] > 0]
    regions = regions.clip(np.tile(bounds[0, :2], 2), np.tile(bounds[0, 2:], 2))
    # All sides together cut the window into cells, each of which is wholly in a region or outside it.
    xs = np.unique(regions[:, [0, 2]])
    ys = np.unique(regions[:, [1, 3]])
    cell_areas = np.outer(np.diff(ys), np.diff(xs))
    covered = np.zeros(cell_areas.shape, bool)
    for x_min, y_min, x_max, y_max in regions:
        covered[slice(*np.searchsorted(ys, [y_min, y_max])), slice(*np.searchsorted(xs, [x_min, x_max]))] = (
            True
        )
    return float(cell_areas[covered].sum() / areas(bounds)[0])


def covers(window: Edges, regions: np.ndarray) -> bool:
    return covered_share(window, regions) > 1 - 1e-12


def common_regions(first: Iterable[Edges], second: Sequence[Edges]) -> list[Edges]:
    """What lies in one of the first regions and in one of the second."""
    overlaps = (
        (max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])) for a in first for b in second
    )
    return [each for each in overlaps if each[0] < each[2] and each[1] < each[3]]
