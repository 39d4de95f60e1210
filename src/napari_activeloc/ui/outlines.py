"""Boxes drawn as thin lines in a Vectors layer, which takes thousands where a Shapes layer takes hundreds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from napari.layers import Vectors
from napari.utils.colormaps.standardize_color import transform_color

from napari_activeloc.boxes import edges_of
from napari_activeloc.session.box_styles import StyledBox
from napari_activeloc.ui.conventions import CLEAR, to_napari

_CORNERS = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])
"""Clockwise, as places in a box's edges."""
_SHADOW = "#00000070"
_MOST_SHADOWED = 300
_SMALLEST_SHADOWED = 24
"""A dark line around a box shows it on any colour. Around more boxes, or smaller, it hides too much."""
_DASH = 0.27
"""A doubtful box is drawn only this share of each side from its corners."""


class Outlines:
    """Lines of a fixed width on screen, which leave the pixels inside a box as they are."""

    def __init__(self, layer: Vectors, screen_width: float) -> None:
        self.layer = layer
        self.shown: Sequence[StyledBox] = []
        self._screen_width = screen_width
        self._width = 0.0
        layer._max_vectors_thumbnail = 16  # or its thumbnail would take half the time of each change
        self._clear()

    def show(self, boxes: Sequence[StyledBox], magnification: float) -> None:
        width = self._screen_width / magnification
        if width != self._width:
            self.layer.edge_width = width
        elif boxes == self.shown:
            return
        self._width = width
        self.shown = boxes
        if not boxes:
            self._clear()
            return
        rings = _rings(boxes, magnification)
        vectors, ring_of_line = _lines(rings, width)
        self.layer.data = vectors
        names, name_of_ring = np.unique([styled.colour for styled, _ in rings], return_inverse=True)
        self.layer.edge_color = transform_color(names.tolist())[name_of_ring[ring_of_line]]

    def _clear(self) -> None:
        """One invisible line stays, since napari 0.10 cannot draw an empty 2D layer in its 3D view."""
        self.layer.data = np.array([[[0.0, 0.0], [0.0, 0.01]]])
        self.layer.edge_color = CLEAR


def _rings(boxes: Sequence[StyledBox], magnification: float) -> list[tuple[StyledBox, int]]:
    """Each outline to draw, and how many line widths outside its box it lies. The last is on top."""
    rings = []
    if len(boxes) <= _MOST_SHADOWED:
        large = [styled for styled in boxes if styled.box.width * magnification >= _SMALLEST_SHADOWED]
        rings += [(styled._replace(colour=_SHADOW), 1 + styled.is_singled_out) for styled in large]
    rings += [(styled, 1) for styled in boxes if styled.is_singled_out]
    return rings + [(styled, 0) for styled in boxes]


def _lines(rings: Sequence[tuple[StyledBox, int]], width: float) -> tuple[np.ndarray, np.ndarray]:
    """napari's (line, start or direction, (y, x)), and the ring of each line."""
    distances = width * np.array([distance + 0.5 for _, distance in rings])
    edges = edges_of(styled.box for styled, _ in rings) + np.outer(distances, [-1, -1, 1, 1])
    corners = to_napari(edges[:, _CORNERS])
    forward = np.roll(corners, -1, axis=1) - corners
    backward = np.roll(corners, 1, axis=1) - corners

    is_dashed = np.array([styled.is_doubtful for styled, _ in rings], bool)
    forward[is_dashed] *= _DASH
    starts = np.vstack([corners, corners[is_dashed]])
    directions = np.vstack([forward, _DASH * backward[is_dashed]])
    vectors = np.stack([starts, directions], axis=2).reshape(-1, 2, 2)
    return vectors, np.r_[: len(rings), np.flatnonzero(is_dashed)].repeat(len(_CORNERS))
