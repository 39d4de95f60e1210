"""The part of a frame that the user's areas leave to work in. An object is in it if its centre is."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image, ImageDraw

from napari_activeloc.boxes import Edges, centres

Outline = tuple[tuple[float, float], ...]
"""The (x, y) corners of a polygon."""

_EVERYWHERE = (-1e9, -1e9, 1e9, 1e9)
_NUDGE = np.array([1e-4, 1.3e-4])
"""Puts a point on an outline inside on the left and top only, so that areas which touch never share it."""
_NEGLIGIBLE = 1e-3
"""In pixels. An area this small is a rounding error."""
_GRID_LINES = 24
_MOST_RECTANGLES = 12
"""More lines and rectangles follow a slanted outline more closely, with ever thinner strips. Guesses."""


class WorkingArea(NamedTuple):
    """What lies in an area to work in, or anywhere if there is none, and in no ignored area."""

    included: tuple[Outline, ...] = ()
    ignored: tuple[Outline, ...] = ()

    @property
    def is_limited(self) -> bool:
        return bool(self.included or self.ignored)

    def holds(self, edges: np.ndarray) -> np.ndarray:
        """Which of the (n, 4) boxes belong to it."""
        if not self.is_limited:
            return np.ones(len(edges), bool)
        x, y = (centres(edges) + _NUDGE).T
        return shapely.contains_xy(_geometry(self), x, y)

    def within(self, window: Edges) -> shapely.Geometry:
        """Its part of a window. The result's `area` is in pixels."""
        return part_within(_geometry(self), window)

    def outside(self, regions: np.ndarray, window: Edges) -> shapely.Geometry:
        """Its part of a window that lies in none of the (n, 4) regions."""
        return shapely.difference(self.within(window), shapely.union_all(shapely.box(*regions.T)))

    def fills(self, window: Edges) -> bool:
        return not self.is_limited or bool(shapely.covers(_geometry(self), shapely.box(*window)))

    def mask(self, window: Edges, size: tuple[int, int]) -> np.ndarray:
        """A boolean (y, x) picture of a window, of this (width, height)."""
        picture = Image.new("1", size, not self.included)
        scale = np.divide(size, np.subtract(window[2:], window[:2]))
        for outlines, value in ((self.included, 1), (self.ignored, 0)):
            for outline in outlines:
                corners = (np.array(outline) - window[:2]) * scale - 0.5
                ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), fill=value)
        return np.asarray(picture)


EVERYWHERE = WorkingArea()


def polygon_of(outline: Outline) -> shapely.Geometry:
    """An outline that crosses itself, as a hand-drawn one often does, stands for all its loops."""
    return shapely.make_valid(shapely.Polygon(outline), method="structure", keep_collapsed=False)


def part_within(shape: shapely.Geometry, window: Edges) -> shapely.Geometry:
    """Without the lines along which the two only touch."""
    return shapely.intersection(shape, shapely.box(*window)).buffer(0)


def has_area(shape: shapely.Geometry) -> bool:
    return bool(shapely.area(shape) > _NEGLIGIBLE)


def reaching_into(windows: np.ndarray, shape: shapely.Geometry) -> np.ndarray:
    """Which of the (n, 4) windows share more than a side with the shape."""
    shapely.prepare(shape)
    shrunk = windows + _NEGLIGIBLE * np.array([1, 1, -1, -1])
    return shapely.intersects(shape, shapely.box(*shrunk.T))


@lru_cache(64)
def rectangles_within(shape: shapely.Geometry) -> tuple[Edges, ...]:
    """Rectangles that do not overlap and fill most of a shape, largest first.

    Lines through the corners, or even ones if there are many corners, cut the shape's bounds into cells. The
    largest block of cells that lies inside the shape is taken, and so on. A few upright sides come out exact.
    """
    if not has_area(shape):
        return ()
    xs, ys = map(_grid_lines, shapely.get_coordinates(shape).T, [_is_upright(shape)] * 2)
    cells = shapely.box(xs[:-1], ys[:-1, None], xs[1:], ys[1:, None])
    is_free = shapely.covers(shape, cells)
    # Axes: top, bottom, left, right.
    block_areas = np.multiply.outer((ys - ys[:, None]).clip(0), (xs - xs[:, None]).clip(0))
    rectangles: list[Edges] = []
    while is_free.any() and len(rectangles) < _MOST_RECTANGLES:
        taken = np.pad(~is_free, ((1, 0), (1, 0))).cumsum(0).cumsum(1)
        in_rows = taken - taken[:, None]
        in_blocks = in_rows[:, :, None, :] - in_rows[:, :, :, None]
        best = np.where(in_blocks == 0, block_areas, 0).argmax()
        top, bottom, left, right = np.unravel_index(best, block_areas.shape)
        is_free[top:bottom, left:right] = False
        rectangles.append((float(xs[left]), float(ys[top]), float(xs[right]), float(ys[bottom])))
    return tuple(rectangles)


def _is_upright(shape: shapely.Geometry) -> bool:
    """Whether all its sides run along the axes."""
    rings = shapely.get_rings(shapely.get_parts(shape))
    return all((np.diff(shapely.get_coordinates(ring), axis=0) == 0).any(1).all() for ring in rings)


def _grid_lines(corners: np.ndarray, is_upright: bool) -> np.ndarray:
    lines = np.unique(corners)
    if is_upright and len(lines) <= _GRID_LINES:
        return lines
    return np.linspace(lines[0], lines[-1], _GRID_LINES)


def _geometry(area: WorkingArea) -> shapely.Geometry:
    """Made anew for each use, since a shape that shapely has prepared must not be shared between threads."""
    included = shapely.union_all([polygon_of(outline) for outline in area.included])
    ignored = shapely.union_all([polygon_of(outline) for outline in area.ignored])
    return shapely.difference(included if area.included else shapely.box(*_EVERYWHERE), ignored)
