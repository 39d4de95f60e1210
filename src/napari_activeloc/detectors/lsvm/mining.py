"""Negative examples from the background of a lesson's image."""

from __future__ import annotations

import zlib

import numpy as np

from napari_activeloc.boxes import areas, clipped, intersection, overlaps_any
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.lsvm.marks import number_of
from napari_activeloc.detectors.lsvm.model import Model, Windows, best, rescored, root_peaks
from napari_activeloc.detectors.lsvm.pyramid import Pyramid, build_pyramid, cell_size
from napari_activeloc.detectors.lsvm.svm import Examples

_MOST_OVERLAP = 0.3
"""A window that overlaps no object by more than this is background."""
_HARD = -1.02
_TRIED_WITH_PARTS = 100
_MOST_KEPT = 40
_AT_RANDOM = 100
_TILE_CELLS = 160
"""Larger images are mined a tile at a time, so that a scan's cost has a bound."""
_UNIT_CELLS = 6000
"""Cells in the finest level of one unit of work: about a 500×375 photograph."""

Found = list[tuple[int, Examples]]
"""Examples with their components. The length of the rows tells the stage."""


def work_of(model: Model, image_size: tuple[int, int]) -> float:
    """Roughly what one scan costs."""
    cells = np.minimum(np.divide(image_size, cell_size(model.steps[0])), _TILE_CELLS).prod()
    return max(float(cells) / _UNIT_CELLS, 0.6)


class Background:
    """A tile of one lesson's image, at every other scale."""

    def __init__(self, model: Model, lesson: Lesson, cache: FeatureCache[Pyramid], visit: int) -> None:
        image = lesson.image()
        self._model, self._lesson = model, lesson
        self._number = number_of(lesson.key.encode(errors="replace"))
        self._random = np.random.default_rng([self._number, visit])
        self._size = image.shape[1], image.shape[0]
        self._objects = clipped(lesson.objects, *self._size)
        self._marked = np.vstack([self._objects, clipped(lesson.unsure, *self._size)])
        rows, columns = self._tile(visit)
        tile, origin, steps = image[rows, columns], (columns.start, rows.start), model.steps[visit % 2 :: 2]
        self._pyramid = cache.get(tile, (steps, origin), lambda: build_pyramid(tile, steps, origin))
        self._work = max(work_of(model, (tile.shape[1], tile.shape[0])), 1)

    def _tile(self, visit: int) -> tuple[slice, slice]:
        size = np.array(self._size)
        counts = np.ceil(size / (_TILE_CELLS * cell_size(self._model.steps[0]))).astype(int)
        order = np.random.default_rng(self._number).permutation(counts.prod())
        at = np.array(np.unravel_index(order[visit % len(order)], counts))
        (left, top), (right, bottom) = (size * at // counts).tolist(), (size * (at + 1) // counts).tolist()
        return slice(top, bottom), slice(left, right)

    def _clear(self, edges: np.ndarray) -> np.ndarray:
        return ~overlaps_any(clipped(edges, *self._size), self._marked, _MOST_OVERLAP)

    def _surely_negative(self, edges: np.ndarray) -> np.ndarray:
        """In a draft, only a badly framed view of a marked object is known not to be another object."""
        negative = self._clear(edges)
        if not self._lesson.complete:
            negative &= (intersection(edges, self._objects) > 0.7 * areas(edges)[:, None]).any(1)
        return negative

    def _examples(self, groups: list[Windows], share: float = 1.0) -> Found:
        found = []
        for group in groups:
            if len(group.places):
                rows = group.rows(self._model.components[group.component].layout, self._pyramid)
                tags = np.array([zlib.crc32(row.data) + 1 for row in rows])
                found.append((group.component, Examples.of(rows, -1, self._number, tags, share)))
        return found

    def at_random(self) -> Found:
        """Windows to start from. In a draft they are only presumed to be background, and count for less."""
        groups, grids = [], self._pyramid.grids
        for index, component in enumerate(self._model.components):
            levels = self._random.integers(len(grids), size=round(_AT_RANDOM * self._work))
            corners = self._random.integers(grids[levels, 1:]) - np.array(component.layout.shape) // 2
            places = np.column_stack([levels, corners])
            places = places[self._clear(component.layout.edges(self._pyramid, places))]
            groups.append(Windows.of_roots(index, False, places, np.zeros(len(places))))
        return self._examples(groups, 1.0 if self._lesson.complete else 0.3)

    def hard(self) -> Found:
        """The negatives that each stage scores highest."""
        model, pyramid = self._model, self._pyramid
        most, tried = round(_MOST_KEPT * self._work), round(_TRIED_WITH_PARTS * self._work)
        peaks = best(root_peaks(model, pyramid), 3 * tried + 30 * len(self._marked))
        edges = [model.components[group.component].layout.edges(pyramid, group.places) for group in peaks]
        peaks = [group.take(self._surely_negative(some)) for group, some in zip(peaks, edges, strict=True)]
        found = self._examples(best(peaks, most, _HARD))
        if len(model.components[0].stages) > 1:
            with_parts = rescored(model, pyramid, best(peaks, tried), self._surely_negative)
            found += self._examples(best(with_parts, most, _HARD))
        return found
