"""Which boxes count: regions, image borders and z planes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from skimage.measure import points_in_poly

from napari_activeloc.boxes import match

_TOUCHING = 1.0
_SAME_CELL = 0.3
"""Boxes in neighbouring z planes that overlap by more than this show one cell."""
_AREA_SAMPLES = 500


class Weighted(NamedTuple):
    """Boxes of one class. The user's weigh 1, and a candidate weighs the objects that it stands for."""

    edges: np.ndarray
    weights: np.ndarray


def once_each(planes: Sequence[Weighted]) -> Weighted:
    """One box for each cell in a z stack: its surest. A cell may skip one plane."""
    edges, weights = (part.copy() for part in planes[0])
    latest, seen = edges.copy(), np.zeros(len(edges), int)
    for z, plane in enumerate(planes[1:], 1):
        recent = np.flatnonzero(seen >= z - 2)
        partner = match(plane.edges, latest[recent], _SAME_CELL)
        known, cells = partner >= 0, recent[partner[partner >= 0]]
        latest[cells], seen[cells] = plane.edges[known], z
        surer = plane.weights[known] > weights[cells]
        edges[cells[surer]], weights[cells[surer]] = plane.edges[known][surer], plane.weights[known][surer]
        edges, latest = (np.vstack([old, plane.edges[~known]]) for old in (edges, latest))
        weights, seen = np.r_[weights, plane.weights[~known]], np.r_[seen, np.full((~known).sum(), z)]
    return Weighted(edges, weights)


def clear_of_two_sides(edges: np.ndarray, width: int, height: int) -> np.ndarray:
    return (edges[:, 2] < width - _TOUCHING) & (edges[:, 3] < height - _TOUCHING)


def within(points: np.ndarray, outlines: Sequence[np.ndarray]) -> np.ndarray:
    """A point on an outline is inside on the left and top only, so regions that touch never share one."""
    found = np.zeros(len(points), bool)
    for outline in outlines:
        found |= points_in_poly(points + np.array([1e-4, 1.3e-4]), outline)
    return found


def area_within(outlines: Sequence[np.ndarray], width: int, height: int) -> float:
    """In pixels, of the part that is on the image. Overlaps count once."""
    corners = np.vstack(outlines).clip(0, [width, height])
    low, size = corners.min(0), np.ptp(corners, axis=0)
    grid = (np.indices((_AREA_SAMPLES, _AREA_SAMPLES)).reshape(2, -1).T + 0.5) / _AREA_SAMPLES
    return float(within(low + grid * size, outlines).mean() * size.prod())
