"""The regions of a frame that are still to be checked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import shapely

from napari_activeloc.boxes import Edges, as_edges, centres
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import NOWHERE, whole_pixels
from napari_activeloc.core.working_area import part_within, reaching_into
from napari_activeloc.inference.glass import detail_share
from napari_activeloc.inference.preparation import FramePixels, Preparation
from napari_activeloc.learning.region_grid import UNKNOWN_OBJECT_SIDE, grid_cells
from napari_activeloc.store.project_store import ProjectStore

_FILLED = 0.05
"""A region with less detail than this is mostly glass, and is offered after others. A guess."""
_STEPS_ACROSS_OBJECT = 2
_PROBES = 12
_PROBES_WITH_PYRAMID = 1000
"""How many regions of glass are passed over in one search. Without a pyramid each must be read in full."""


def object_side(store: ProjectStore) -> float:
    """The usual side of the latest boxes, of the class with the smallest."""
    sizes = store.annotations.latest_sizes().values()
    return min((float(np.median(np.sqrt(each.prod(1)))) for each in sizes), default=UNKNOWN_OBJECT_SIDE)


class OpenRegions:
    """One frame's grid of regions, without what is checked, skipped or outside the working area."""

    def __init__(self, store: ProjectStore, pixels: FramePixels, frame: int, skip: Sequence[Edges]) -> None:
        self._pixels = pixels
        self._has_pyramid = len(store.frames.downsamples(frame)) > 1
        self._object_side = object_side(store)
        work = store.work(frame, NOWHERE)
        self.done = as_edges([*work.regions_checked_for(store.class_names().values()), *skip])
        self._left = work.area.outside(self.done, store.whole_frame(frame))
        cells = grid_cells(pixels.size, self._object_side)
        self.is_whole = len(cells) == 1
        """Whether the frame is small enough to be one region."""
        self.cells = cells[reaching_into(cells, self._left)]
        """(n, 4), row by row."""

    def region_of(self, cell: np.ndarray) -> Edges:
        """The cell, cut down to what is open in it. A small frame stays whole."""
        x_min, y_min, x_max, y_max = (
            cell if self.is_whole else shapely.bounds(part_within(self._left, tuple(cell)))
        )
        return whole_pixels((x_min, y_min, x_max, y_max))

    def following(self, last: Edges | None) -> np.ndarray:
        """The cells row by row from this region, or from the one checked last, and then round."""
        if last is None and not len(self.done):
            return self.cells
        x, y = centres(self.done[-1:] if last is None else as_edges(last))[0]
        is_earlier = (self.cells[:, 3] <= y) | ((self.cells[:, 1] <= y) & (self.cells[:, 2] <= x))
        return np.roll(self.cells, -is_earlier.sum(), axis=0)

    def with_specimen(self, cells: np.ndarray, count: int, progress: Progress) -> list[np.ndarray]:
        """The first few of these cells that are not glass. If the search finds none, the best that it saw."""
        found = []
        passed_over: list[tuple[float, np.ndarray]] = []
        for cell, share in self.probed(cells, progress):
            if share >= _FILLED:
                found.append(cell)
            else:
                passed_over.append((share, cell))
            if len(found) == count or len(passed_over) == self.most_probes:
                break
        return found or [cell for _, cell in sorted(passed_over, key=lambda each: -each[0])[:count]]

    @property
    def most_probes(self) -> int:
        return _PROBES_WITH_PYRAMID if self._has_pyramid else _PROBES

    def probed(self, cells: Iterable[np.ndarray], progress: Progress) -> Iterator[tuple[np.ndarray, float]]:
        """Each cell with the share of it that shows anything."""
        step = self._object_side / _STEPS_ACROSS_OBJECT
        for cell in cells:
            progress(0)
            window = whole_pixels(self.region_of(cell))
            yield cell, detail_share(self._pixels, self._preparation, window, step, self._has_pyramid)

    @cached_property
    def _preparation(self) -> Preparation:
        return replace(self._pixels.first_preparation(self.cells), zoom=1.0)
