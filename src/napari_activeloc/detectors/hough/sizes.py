"""The sizes of the user's objects, and the scales at which to look for them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, sizes_of
from napari_activeloc.detectors.common.sources import unknown_sources

OBJECT_CELLS = 11
"""Cells across an object, at the scale that suits it. More see finer detail, and time grows as the square."""
SCALE_REACH = 0.75
"""Octaves by which an object may be larger or smaller than that, and still be learned at a scale."""
_FINEST_CELL = 0.9
"""In pixels. Finer cells would only interpolate."""
_LONGEST_SIDE = 1.7
"""An object's longer side spans at most so many times OBJECT_CELLS, which keeps its votes within reach."""
_KEPT_SIZES = 1024
_OFF_SCALE = 0.6
"""Octaves from the typical size at which an object calls for a scale of its own."""
_SHARE_FOR_FINER = 0.03
_SHARE_FOR_COARSER = 0.003
"""The shares of the objects that must call for a scale. A finer one takes four times as long to search."""
_DISTINCT_SCALES = 0.4
"""Octaves that two scales must lie apart."""
_UNIFORM_SPREAD = 0.03
"""Sizes whose logs spread less than this count as one size."""


def fitting_cell(sizes: np.ndarray) -> np.ndarray:
    """The cell, in pixels, that suits each (width, height). Long thin objects go by their length."""
    extent = np.maximum(np.sqrt(sizes.prod(1)), sizes.max(1) / _LONGEST_SIDE)
    return np.maximum(extent / OBJECT_CELLS, _FINEST_CELL)


@dataclass(frozen=True)
class ObjectSizes:
    """A random sample of the sizes of the objects learned so far."""

    sample: np.ndarray
    """(n, 2) as (width, height)."""
    sources: np.ndarray

    @classmethod
    def none(cls) -> ObjectSizes:
        return cls(np.empty((0, 2)), unknown_sources(0))

    def with_boxes(self, edges: np.ndarray, sources: np.ndarray, rng: np.random.Generator) -> ObjectSizes:
        sizes = np.vstack([self.sample, sizes_of(edges)])
        kept = rng.permutation(len(sizes))[:_KEPT_SIZES]
        return ObjectSizes(sizes[kept], np.concatenate([self.sources, sources])[kept])

    def without(self, sources: np.ndarray) -> ObjectSizes:
        kept = ~np.isin(self.sources, sources)
        return ObjectSizes(self.sample[kept], self.sources[kept])

    def typical_side(self) -> float:
        return float(np.median(np.sqrt(self.sample.prod(1))))

    def snap_to_uniform_size(self, edges: np.ndarray) -> np.ndarray:
        """Where the user's boxes are all of one size, as around points, these get that size too."""
        logs = np.log(self.sample)
        typical = np.median(logs, 0)
        # A box or two are always of one size, so a small sample is taken to spread more than it shows.
        spread = np.percentile(np.abs(logs - typical), 70) + 0.04 / len(logs)
        pull = 1 / (1 + (spread / _UNIFORM_SPREAD) ** 4)
        return boxes_around(centres(edges), sizes_of(edges) ** (1 - pull) * np.exp(typical * pull))

    def cell_sizes(self) -> list[float]:
        """Cell sizes an octave apart: the typical object's first, then any that enough objects need."""
        octaves = np.log2(fitting_cell(self.sample))
        typical = np.median(octaves)
        away = octaves - typical
        steps, counts = np.unique(np.round(away[np.abs(away) > _OFF_SCALE]), return_counts=True)
        needed = steps[counts >= np.where(steps > 0, _SHARE_FOR_COARSER, _SHARE_FOR_FINER) * len(octaves)]
        cells = [float(2**typical)]
        for step in sorted(needed, key=abs):
            cell = max(float(2 ** (typical + step)), _FINEST_CELL)
            if np.abs(np.log2(np.divide(cells, cell))).min() > _DISTINCT_SCALES:
                cells.append(cell)
        return cells
