"""Which part of the frame is on the canvas, and whether objects can be made out there."""

from __future__ import annotations

import math
from typing import NamedTuple

from napari_activeloc.boxes import Edges, as_edges
from napari_activeloc.core.regions import common_regions, covered_share
from napari_activeloc.learning.region_grid import fits_a_screen, region_size

_LEGIBLE_SCREEN_PIXELS = 7
"""A smaller object cannot be judged. A guess."""
_MOST_OBJECTS_ACROSS = 128
_MOST_PIXELS = 20_000_000
"""Of a large frame, a view of more would take too long to search and to draw. Guesses."""
_FITTED = 1.15
"""A frame or region that fills the canvas up to this factor counts as legible, however small the canvas."""
_MOST_REGIONS_ALONG = 4
"""On a canvas of another shape than the region's. A guess."""
_WHOLE_SHARE = 0.98
"""Of a frame, so that a sliver beyond the canvas's edge does not count as hidden. A guess."""


class Viewport(NamedTuple):
    """The canvas, in the frame's pixels."""

    canvas: Edges = (-1e9, -1e9, 1e9, 1e9)
    """It may reach beyond the frame."""
    magnification: float = math.inf
    """Screen pixels for each of the frame's."""

    def visible(self, size: tuple[int, int]) -> Edges | None:
        """The part of a frame of this (width, height) that is on the canvas, if any."""
        whole = (0, 0, *size)
        if fits_a_screen(size, 0) and covered_share(whole, as_edges(self.canvas)) >= _WHOLE_SHARE:
            return whole
        return next(iter(common_regions([whole], [self.canvas])), None)

    def is_legible(self, size: tuple[int, int], object_side: float) -> bool:
        """Whether the objects in view are large enough, and few enough, to be checked."""
        visible = self.visible(size)
        if visible is None:
            return False
        is_small = fits_a_screen(size, object_side)
        width, height = size if is_small else region_size(object_side)
        x_min, y_min, x_max, y_max = self.canvas
        smaller, larger = sorted([(x_max - x_min) / width, (y_max - y_min) / height])
        if smaller <= _FITTED and (is_small or larger <= _MOST_REGIONS_ALONG):
            return True
        pixels = (visible[2] - visible[0]) * (visible[3] - visible[1])
        is_bounded = is_small or pixels <= min(_MOST_PIXELS, (_MOST_OBJECTS_ACROSS * object_side) ** 2)
        return is_bounded and object_side * self.magnification >= _LEGIBLE_SCREEN_PIXELS
