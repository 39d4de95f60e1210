"""The geometry of one component, and the order of the numbers in its weights and feature vectors.

A vector holds the bias terms, the root's cells, each part's cells, and each part's four deformation
features (section 3.1). A root alone uses the start of the same vector.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_activeloc.detectors.lsvm import hog
from napari_activeloc.detectors.lsvm.matching import cut_windows
from napari_activeloc.detectors.lsvm.pyramid import SCALES_PER_OCTAVE, HogPyramid, cell_size
from napari_activeloc.detectors.lsvm.svm import Regulariser

BIAS_TERMS = 3
"""A constant, and how many scales smaller and larger than usual the object is."""
CONTEXT = 1
"""Cells that a root sees on every side of its box. They hold the outline's outer half."""
PART_SIDE = 6
"""In fine cells, as in the authors' code."""
MIN_DEFORMATION = 0.01
"""The authors' lower bound on quadratic deformation costs, which keeps the distance transform convex."""

_PRIOR_DEFORMATION = 0.05
"""The quadratic cost of a new part. Higher holds it nearer to its anchor. A guess."""
_MAX_SCALE_OFFSET = 3 * SCALES_PER_OCTAVE

# How freely other weights may leave the prior, where a HOG weight has 1. These are guesses.
_BIAS_VARIANCE = 9.0
_SCALE_VARIANCE = 4.0
"""For an octave."""
_DEFORMATION_VARIANCE = 0.01


class FilterViews(NamedTuple):
    """Views into a vector of weights or features. Those of a root alone have no parts."""

    bias: np.ndarray
    root: np.ndarray
    """(y, x, depth)"""
    parts: np.ndarray
    """(part, y, x, depth)"""
    deformation: np.ndarray
    """(part, 4) for dy², dx², dy and dx."""


@dataclass(frozen=True)
class ComponentGeometry:
    """The size of a component's root filter, and where its parts are anchored."""

    box: tuple[int, int]
    """The object's rows and columns, in coarse cells."""
    depth: int
    """Features in a cell."""
    usual_scale: int
    """The scale of a typical object, from which the bias terms count."""
    anchors: np.ndarray
    """(part, 2): y and x of each part at rest, in fine cells from the root's corner."""

    @property
    def root_shape(self) -> tuple[int, int]:
        return self.box[0] + 2 * CONTEXT, self.box[1] + 2 * CONTEXT

    @property
    def root_size(self) -> int:
        """The length of a vector without parts."""
        return BIAS_TERMS + self.root_shape[0] * self.root_shape[1] * self.depth

    @property
    def size(self) -> int:
        """The length of a vector with parts."""
        return self.root_size + len(self.anchors) * (PART_SIDE * PART_SIDE * self.depth + 4)

    def filters(self, vector: np.ndarray) -> FilterViews:
        part_count = len(self.anchors) if len(vector) > self.root_size else 0
        parts_end = len(vector) - 4 * part_count
        return FilterViews(
            vector[:BIAS_TERMS],
            vector[BIAS_TERMS : self.root_size].reshape(*self.root_shape, self.depth),
            vector[self.root_size : parts_end].reshape(part_count, PART_SIDE, PART_SIDE, self.depth),
            vector[parts_end:].reshape(part_count, 4),
        )

    def prior(self) -> np.ndarray:
        """The weights before any example: all is background, and parts stay near their anchors."""
        weights = np.zeros(self.size, np.float32)
        weights[0] = -1
        self.filters(weights).deformation[:, :2] = _PRIOR_DEFORMATION
        return weights

    def regulariser(self, size: int) -> Regulariser:
        """For vectors of `size`, with parts or without."""
        return Regulariser(self._regulariser.variance[:size], self._regulariser.floor[:size])

    @cached_property
    def _regulariser(self) -> Regulariser:
        variance = np.full(self.size, hog.UNIT**-2, np.float32)
        variance[0] = _BIAS_VARIANCE
        variance[1:BIAS_TERMS] = _SCALE_VARIANCE / SCALES_PER_OCTAVE**2
        self.filters(variance).deformation[:] = _DEFORMATION_VARIANCE
        floor = np.full(self.size, -1e30, np.float32)
        self.filters(floor).deformation[:, :2] = MIN_DEFORMATION
        return Regulariser(variance, floor)

    @cached_property
    def _mirror_order(self) -> np.ndarray:
        order = np.arange(self.size)
        within_cell = hog.mirror_order(self.depth)
        filters = self.filters(order)
        filters.root[:] = filters.root[:, ::-1, within_cell]
        filters.parts[:] = filters.parts[:, :, ::-1, within_cell]
        return order

    def mirror(self, vectors: np.ndarray) -> np.ndarray:
        """Weights or features, as they would be with left and right swapped."""
        size = vectors.shape[-1]
        flipped = vectors.take(self._mirror_order[:size], axis=-1)
        if size > self.root_size:
            first_dx = size - 4 * len(self.anchors) + 3
            flipped[..., first_dx::4] *= -1
        return flipped

    def anchors_for(self, mirrored: bool) -> np.ndarray:
        if not mirrored:
            return self.anchors
        return self.anchors * [1, -1] + [0, 2 * self.root_shape[1] - PART_SIDE]

    def bias_features(self, pyramid: HogPyramid) -> np.ndarray:
        """(level, 3): see `BIAS_TERMS`."""
        offset = (pyramid.scales - self.usual_scale).clip(-_MAX_SCALE_OFFSET, _MAX_SCALE_OFFSET)
        return np.column_stack([np.ones_like(offset), np.maximum(-offset, 0), np.maximum(offset, 0)])

    def windows(self, pyramid: HogPyramid, positions: np.ndarray) -> np.ndarray:
        """(n, 4) edges of the roots at `positions`, without their context."""
        levels = positions[:, 0]
        cell = cell_size(pyramid.scales)[levels, None]
        start = pyramid.corners[levels] + (positions[:, [2, 1]] + CONTEXT) * cell
        return np.hstack([start, start + cell * self.box[::-1]])

    def part_positions(self, positions: np.ndarray, displacements: np.ndarray, mirrored: bool) -> np.ndarray:
        """(n × part, 3) level, y and x in fine cells."""
        corners = 2 * positions[:, None, 1:] + self.anchors_for(mirrored) + displacements
        levels = np.repeat(positions[:, 0], len(self.anchors))
        return np.column_stack([levels, corners.reshape(-1, 2)])

    def features(
        self,
        pyramid: HogPyramid,
        positions: np.ndarray,
        mirrored: bool,
        displacements: np.ndarray | None = None,
    ) -> np.ndarray:
        """(n, size) int8 vectors at `positions`, facing as the weights do. No `displacements`, no parts."""
        count = len(positions)
        blocks = [
            self.bias_features(pyramid)[positions[:, 0]].astype(np.int8),
            cut_windows(pyramid.coarse, pyramid.grids, 1, positions, *self.root_shape),
        ]
        if displacements is not None and displacements.size:
            part_positions = self.part_positions(positions, displacements, mirrored)
            parts = cut_windows(pyramid.fine, pyramid.grids, 2, part_positions, PART_SIDE, PART_SIDE)
            deformation = np.concatenate([displacements**2, displacements], 2).astype(np.int8)
            blocks += [parts.reshape(count, -1), -deformation.reshape(count, -1)]
        features = np.hstack(blocks)
        return self.mirror(features) if mirrored else features
