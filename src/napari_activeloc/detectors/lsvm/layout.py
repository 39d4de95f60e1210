"""The geometry of one component, and the order of the numbers in its weights and examples.

A row holds the head (bias and two scale features), the root's cells, each part's cells, and each
part's four deformation features. A root alone uses the start of the same row.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_activeloc.detectors.lsvm import hog
from napari_activeloc.detectors.lsvm.matching import cut_windows
from napari_activeloc.detectors.lsvm.pyramid import STEPS_PER_OCTAVE, Pyramid, cell_size
from napari_activeloc.detectors.lsvm.svm import Penalty

HEAD = 3
CONTEXT = 1
"""Cells that a root sees on every side of its box."""
PART = 6
"""A part's side, in fine cells."""
LEAST_STIFFNESS = 0.01

_STIFFNESS = 0.05
_FREEDOM_OF_BIAS, _FREEDOM_OF_SCALE, _FREEDOM_OF_SHIFTS = 9.0, 4.0, 0.01


class Filters(NamedTuple):
    """Views into a row. Those of a root alone have no parts."""

    head: np.ndarray
    root: np.ndarray
    parts: np.ndarray
    costs: np.ndarray
    """(part, 4) for dy², dx², dy and dx."""


@dataclass(frozen=True)
class Layout:
    box: tuple[int, int]
    """The object's rows and columns, in coarse cells."""
    depth: int
    usual_step: int
    """The pyramid step of a typical object, from which the scale features count."""
    anchors: np.ndarray
    """(part, 2): y and x of each part at rest, in fine cells from the root's corner."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.box[0] + 2 * CONTEXT, self.box[1] + 2 * CONTEXT

    @property
    def root_size(self) -> int:
        return HEAD + self.shape[0] * self.shape[1] * self.depth

    @property
    def size(self) -> int:
        return self.root_size + len(self.anchors) * (PART * PART * self.depth + 4)

    def filters(self, row: np.ndarray) -> Filters:
        count = len(self.anchors) if len(row) > self.root_size else 0
        end = len(row) - 4 * count
        return Filters(
            row[:HEAD],
            row[HEAD : self.root_size].reshape(*self.shape, self.depth),
            row[self.root_size : end].reshape(count, PART, PART, self.depth),
            row[end:].reshape(count, 4),
        )

    def prior(self) -> np.ndarray:
        """The weights before any example: all is background, and parts are held by springs."""
        weights = np.zeros(self.size, np.float32)
        weights[0] = -1
        self.filters(weights).costs[:, :2] = _STIFFNESS
        return weights

    def penalty(self, size: int) -> Penalty:
        return Penalty(self._penalty.freedom[:size], self._penalty.floor[:size])

    @cached_property
    def _penalty(self) -> Penalty:
        freedom = np.full(self.size, hog.UNIT**-2, np.float32)
        freedom[:HEAD] = _FREEDOM_OF_BIAS, *2 * [_FREEDOM_OF_SCALE / STEPS_PER_OCTAVE**2]
        self.filters(freedom).costs[:] = _FREEDOM_OF_SHIFTS
        floor = np.full(self.size, -1e30, np.float32)
        self.filters(floor).costs[:, :2] = LEAST_STIFFNESS
        return Penalty(freedom, floor)

    @cached_property
    def _mirror_order(self) -> np.ndarray:
        order, features = np.arange(self.size), hog.mirror_order(self.depth)
        filters = self.filters(order)
        filters.root[:] = filters.root[:, ::-1, features]
        filters.parts[:] = filters.parts[:, :, ::-1, features]
        return order

    def mirror(self, rows: np.ndarray) -> np.ndarray:
        """Weights or examples, as they would be with left and right swapped."""
        flipped = rows.take(self._mirror_order[: rows.shape[-1]], axis=-1)
        if rows.shape[-1] > self.root_size:
            flipped[..., self.size - 4 * len(self.anchors) + 3 :: 4] *= -1
        return flipped

    def anchors_of(self, mirrored: bool) -> np.ndarray:
        return self.anchors * [1, -1] + [0, 2 * self.shape[1] - PART] if mirrored else self.anchors

    def heads(self, pyramid: Pyramid) -> np.ndarray:
        """(level, 3): one, and how many steps smaller and larger than usual the level's objects are."""
        offset = (pyramid.steps - self.usual_step).clip(-3 * STEPS_PER_OCTAVE, 3 * STEPS_PER_OCTAVE)
        return np.column_stack([np.ones_like(offset), np.maximum(-offset, 0), np.maximum(offset, 0)])

    def edges(self, pyramid: Pyramid, places: np.ndarray) -> np.ndarray:
        """The boxes of the roots at `places`."""
        cell, corner = cell_size(pyramid.steps)[places[:, :1]], pyramid.corners[places[:, 0]]
        start = corner + (places[:, :0:-1] + CONTEXT) * cell
        return np.hstack([start, start + cell * self.box[::-1]])

    def part_places(self, places: np.ndarray, shifts: np.ndarray, mirrored: bool) -> np.ndarray:
        """(n × part, 3) level, y and x in fine cells."""
        corners = 2 * places[:, None, 1:] + self.anchors_of(mirrored) + shifts
        return np.column_stack([np.repeat(places[:, 0], len(self.anchors)), corners.reshape(-1, 2)])

    def rows(
        self, pyramid: Pyramid, places: np.ndarray, mirrored: bool, shifts: np.ndarray | None = None
    ) -> np.ndarray:
        """The examples at `places`, turned to face the way the weights do. No `shifts`, no parts."""
        columns = [
            self.heads(pyramid)[places[:, 0]].astype(np.int8),
            cut_windows(pyramid.coarse, pyramid.grids, 1, places, *self.shape),
        ]
        if shifts is not None and shifts.size:
            parts = self.part_places(places, shifts, mirrored)
            columns.append(
                cut_windows(pyramid.fine, pyramid.grids, 2, parts, PART, PART).reshape(len(places), -1)
            )
            columns.append(-np.concatenate([shifts**2, shifts], 2).reshape(len(places), -1).astype(np.int8))
        rows = np.hstack(columns)
        return self.mirror(rows) if mirrored else rows
