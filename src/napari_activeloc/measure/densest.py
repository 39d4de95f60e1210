"""The window that holds the most points."""

from __future__ import annotations

import numpy as np
import shapely
from PIL import Image, ImageDraw

from napari_activeloc.boxes import Edges
from napari_activeloc.core.compute import kernel

_CELLS_ACROSS = 40
"""Of the smallest window, when its place is looked for on a grid."""
_MOST_CELLS = 1500
_SIZE_STEP = 1.02


def densest_window(points: np.ndarray, weights: np.ndarray, shape: shapely.Geometry, area: float) -> Edges:
    """The square whose part within `shape` has this area and the greatest weight of (n, 2) points.

    On a narrow piece the square grows until it holds enough. The shape's own area must be larger.
    """
    bounds = np.array(shape.bounds)
    cell = max(np.sqrt(area) / _CELLS_ACROSS, (bounds[2:] - bounds[:2]).max() / _MOST_CELLS)
    columns, rows = np.ceil((bounds[2:] - bounds[:2]) / cell).astype(int)
    cover = _coverage(shape, bounds[:2], cell, (columns, rows))
    mass = np.zeros((rows, columns))
    xs, ys = ((points - bounds[:2]) // cell).astype(int).clip(0, [columns - 1, rows - 1]).T
    np.add.at(mass, (ys, xs), weights)
    cover_sums, mass_sums = (np.pad(each.cumsum(0).cumsum(1), ((1, 0), (1, 0))) for each in (cover, mass))

    ys, xs = np.nonzero(cover)
    wanted = min(area / cell**2, cover.sum())
    halves = np.zeros(len(xs), int)

    def held(table: np.ndarray) -> np.ndarray:
        left, right = ((xs + side).clip(0, columns) for side in (-halves, halves + 1))
        top, bottom = ((ys + side).clip(0, rows) for side in (-halves, halves + 1))
        return table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]

    for bit in reversed(
        range(int(max(rows, columns)).bit_length())
    ):  # the largest half side that is too small
        halves += 1 << bit
        halves -= (held(cover_sums) >= wanted - 1e-6) << bit
    halves += 1
    # Of two places that are as dense, the more compact is the better.
    density = held(mass_sums) / held(cover_sums) / _SIZE_STEP ** np.log2(halves)
    best = np.argmax(density)
    return _holding(shape, bounds[:2] + (np.array([xs[best], ys[best]]) + 0.5) * cell, area)


def _coverage(shape: shapely.Geometry, corner: np.ndarray, cell: float, size: tuple[int, int]) -> np.ndarray:
    """(y, x) shares of each cell."""
    fine = 4
    picture = Image.new("L", (size[0] * fine, size[1] * fine))
    draw = ImageDraw.Draw(picture)
    for part in sorted(shapely.get_parts(shape), key=lambda part: -shapely.Polygon(part.exterior).area):
        for ring, level in ((part.exterior, 255), *((hole, 0) for hole in part.interiors)):
            draw.polygon(((np.array(ring.coords) - corner) / cell * fine - 0.5).ravel().tolist(), level)
    return np.asarray(picture.reduce(fine)) / 255


def _holding(shape: shapely.Geometry, centre: np.ndarray, area: float) -> Edges:
    from scipy.optimize import brentq

    def square(half: float) -> Edges:
        return tuple(np.r_[centre - half, centre + half].tolist())

    farthest = np.abs(np.reshape(shape.bounds, (2, 2)) - centre).max()
    return square(
        brentq(
            lambda half: shapely.clip_by_rect(shape, *square(half)).area - area, 1e-3, farthest + 1, xtol=0.01
        )
    )


def densest_corner(points: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The top left corner of the rectangle of this (width, height) that holds the most (n, 2) points.

    The best rectangle can be moved until points lie on its left and top sides. So the left side sweeps over
    the points, while a segment tree keeps the count for each possible top (Nandy and Bhattacharya 1995).
    The result is exact, in n log n steps. It is then centred on the points that it holds.
    """
    if not len(points):
        return np.zeros(2)
    points = points[np.argsort(points[:, 0], kind="stable")]
    tops = np.unique(points[:, 1])
    first_tops = np.searchsorted(tops + sides[1], points[:, 1], "right")
    last_tops = np.searchsorted(tops, points[:, 1])
    ends = np.searchsorted(points[:, 0], points[:, 0] + sides[0])
    left, top = _sweep(ends, first_tops, last_tops, 1 << len(tops).bit_length())
    corner = np.array([points[left, 0], tops[top]])
    held = points[((points >= corner) & (points < corner + sides)).all(1)]
    return (held.min(0) + held.max(0) - sides) / 2


@kernel
def _sweep(ends: np.ndarray, first_tops: np.ndarray, last_tops: np.ndarray, leaves: int) -> tuple[int, int]:
    """Rows of the best left point and the best top. Points from `left` to `ends[left]` are in the tree."""
    # A leaf holds the change in count from the top before. A node holds their sum, and the highest prefix.
    sums = np.zeros(2 * leaves, np.int64)
    highest = np.zeros(2 * leaves, np.int64)
    best_count = 0
    best_left = 0
    best_top = 0
    entered = 0
    for left in range(len(ends)):
        while entered < ends[left]:
            _change(sums, highest, leaves + first_tops[entered], 1)
            _change(sums, highest, leaves + last_tops[entered] + 1, -1)
            entered += 1
        if highest[1] > best_count:
            best_count = highest[1]
            best_left = left
            node = 1
            while node < leaves:
                node = 2 * node if highest[2 * node] == highest[node] else 2 * node + 1
            best_top = node - leaves
        _change(sums, highest, leaves + first_tops[left], -1)
        _change(sums, highest, leaves + last_tops[left] + 1, 1)
    return best_left, best_top


@kernel
def _change(sums: np.ndarray, highest: np.ndarray, node: int, amount: int) -> None:
    sums[node] += amount
    highest[node] = sums[node]
    while node > 1:
        node //= 2
        sums[node] = sums[2 * node] + sums[2 * node + 1]
        highest[node] = max(highest[2 * node], sums[2 * node] + highest[2 * node + 1])
