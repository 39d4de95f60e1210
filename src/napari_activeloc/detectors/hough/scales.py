"""The sizes of the user's objects, and the scales at which to look for them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, sizes_of

OBJECT_CELLS = 11
"""An object is about this many cells across at the scale that suits it."""
REACH = 0.75
"""Octaves by which an object may be larger or smaller than that, and still be learned at a scale."""
_FINEST_CELL = 0.9
_KEPT_SIZES = 1024
_RARE = 0.03
_ONE_SIZE = 0.03


def fitting_cell(sizes: np.ndarray) -> np.ndarray:
    """The cell, in pixels, that suits each (width, height). Long thin objects go by their length."""
    extent = np.maximum(np.sqrt(sizes.prod(1)), sizes.max(1) / 1.7)
    return np.maximum(extent / OBJECT_CELLS, _FINEST_CELL)


@dataclass(frozen=True)
class Scales:
    sizes: np.ndarray
    """A random sample of the objects' (width, height)."""

    def including(self, edges: np.ndarray, rng: np.random.Generator) -> Scales:
        return replace(self, sizes=rng.permutation(np.vstack([self.sizes, sizes_of(edges)]))[:_KEPT_SIZES])

    def evened(self, edges: np.ndarray) -> np.ndarray:
        """Where the user's boxes are all of one size, as around points, these get that size too."""
        logs = np.log(self.sizes)
        typical = np.median(logs, 0)
        spread = np.percentile(np.abs(logs - typical), 70) + 0.04 / len(logs)
        pull = 1 / (1 + (spread / _ONE_SIZE) ** 4)
        return boxes_around(centres(edges), sizes_of(edges) ** (1 - pull) * np.exp(typical * pull))

    def cells(self) -> list[float]:
        """Cell sizes an octave apart: the typical object's first, then any that enough objects need."""
        octaves = np.log2(fitting_cell(self.sizes))
        typical = np.median(octaves)
        away = octaves - typical
        steps, counts = np.unique(np.round(away[np.abs(away) > 0.6]), return_counts=True)
        # A coarser scale costs little, and a finer one four times as much.
        needed = steps[counts >= np.where(steps > 0, _RARE / 10, _RARE) * len(octaves)]
        cells = [float(2**typical)]
        for step in sorted(needed, key=abs):
            cell = max(float(2 ** (typical + step)), _FINEST_CELL)
            if np.abs(np.log2(np.divide(cells, cell))).min() > 0.4:
                cells.append(cell)
        return cells
