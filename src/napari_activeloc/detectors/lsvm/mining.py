"""Negative examples from the background of a lesson's image: random ones, and hard ones (section 4.3)."""

from __future__ import annotations

import zlib
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import areas, clipped, intersection, overlaps_any
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.lsvm.hypotheses import Hypotheses, rescore_with_parts, root_peaks, top_scoring
from napari_activeloc.detectors.lsvm.latent import lesson_id
from napari_activeloc.detectors.lsvm.mixture import PartMixture
from napari_activeloc.detectors.lsvm.pyramid import HogPyramid, build_pyramid, cell_size
from napari_activeloc.detectors.lsvm.svm import ExampleCache

MAX_BACKGROUND_OVERLAP = 0.3
"""A window that overlaps no object by more than this is background. Higher asks for tight boxes. A guess."""
_WITHIN_OBJECT = 0.7
"""A window with this much of its area on a marked object cannot be another object. A guess."""
_HARD_SCORE = -1.02
"""Just outside the margin: a negative that scores less would teach nothing."""

# For each unit of work. More teach more from one scan, and cost time and memory. These are guesses.
_RANDOM_NEGATIVES = 100
_HARD_NEGATIVES = 40
_ROOTS_GIVEN_PARTS = 100

_PEAKS_PER_OBJECT = 30
"""About how many of the best peaks lie on one marked object, and so are no negatives."""
_TILE_CELLS = 160
"""Larger images are mined a tile at a time, so that a scan's cost has a bound."""
_CELLS_PER_UNIT_OF_WORK = 6000
"""In the finest level: about a 500×375 photograph."""
_MIN_WORK = 0.6
"""Reading an image and placing parts take this long, however few its cells."""


class MinedNegatives(NamedTuple):
    """Examples for one component. The length of their features tells the stage."""

    component: int
    examples: ExampleCache


def scan_work(model: PartMixture, image_size: tuple[int, int]) -> float:
    """Roughly what one scan of an image of this width and height costs."""
    cells = np.minimum(np.divide(image_size, cell_size(model.scales[0])), _TILE_CELLS).prod()
    return max(float(cells) / _CELLS_PER_UNIT_OF_WORK, _MIN_WORK)


class NegativeMiner:
    """Finds negatives in one tile of a lesson's image, at every other scale. `visit` picks both."""

    def __init__(
        self, model: PartMixture, lesson: Lesson, cache: FeatureCache[HogPyramid], visit: int
    ) -> None:
        image = lesson.image()
        self._model = model
        self._complete = lesson.complete
        self._lesson_id = lesson_id(lesson)
        self._random = np.random.default_rng([self._lesson_id, visit])
        self._image_size = image.shape[1], image.shape[0]
        self._objects = clipped(lesson.objects, *self._image_size)
        self._marked = np.vstack([self._objects, clipped(lesson.unsure, *self._image_size)])
        rows, columns = self._choose_tile(visit)
        tile = image[rows, columns]
        origin = columns.start, rows.start
        scales = model.scales[visit % 2 :: 2]
        self._pyramid = cache.get(tile, (scales, origin), lambda: build_pyramid(tile, scales, origin))
        self._work = max(scan_work(model, (tile.shape[1], tile.shape[0])), 1)

    def random_negatives(self) -> list[MinedNegatives]:
        """Windows to start from. The lesson must be complete."""
        grids = self._pyramid.grids
        groups = []
        for index, geometry in enumerate(self._model.geometries):
            levels = self._random.integers(len(grids), size=round(_RANDOM_NEGATIVES * self._work))
            corners = self._random.integers(grids[levels, 1:]) - np.array(geometry.root_shape) // 2
            positions = np.column_stack([levels, corners])
            unmarked = self._is_unmarked(geometry.windows(self._pyramid, positions))
            groups.append(Hypotheses.of_roots(index, False, positions[unmarked]))
        return self._as_examples(groups)

    def hard_negatives(self) -> list[MinedNegatives]:
        """The negatives that each stage scores highest."""
        model = self._model
        pyramid = self._pyramid
        kept = round(_HARD_NEGATIVES * self._work)
        given_parts = round(_ROOTS_GIVEN_PARTS * self._work)
        considered = 3 * given_parts + _PEAKS_PER_OBJECT * len(self._marked)
        peaks = top_scoring(root_peaks(model, pyramid), considered)
        peaks = [group.take(self._is_negative(group.windows(model, pyramid))) for group in peaks]
        found = self._as_examples(top_scoring(peaks, kept, _HARD_SCORE))
        if model.has_parts:
            rescored = rescore_with_parts(model, pyramid, top_scoring(peaks, given_parts), self._is_negative)
            found += self._as_examples(top_scoring(rescored, kept, _HARD_SCORE))
        return found

    def _choose_tile(self, visit: int) -> tuple[slice, slice]:
        """Rows and columns. Successive visits go through all the tiles, in an order of the lesson's own."""
        size = np.array(self._image_size)
        counts = np.ceil(size / (_TILE_CELLS * cell_size(self._model.scales[0]))).astype(int)
        order = np.random.default_rng(self._lesson_id).permutation(counts.prod())
        tile = np.array(np.unravel_index(order[visit % len(order)], counts))
        left, top = (size * tile // counts).tolist()
        right, bottom = (size * (tile + 1) // counts).tolist()
        return slice(top, bottom), slice(left, right)

    def _is_unmarked(self, windows: np.ndarray) -> np.ndarray:
        return ~overlaps_any(clipped(windows, *self._image_size), self._marked, MAX_BACKGROUND_OVERLAP)

    def _is_negative(self, windows: np.ndarray) -> np.ndarray:
        """In a draft, only a badly framed view of a marked object is known not to be another object."""
        negative = self._is_unmarked(windows)
        if not self._complete:
            on_object = intersection(windows, self._objects) > _WITHIN_OBJECT * areas(windows)[:, None]
            negative &= on_object.any(1)
        return negative

    def _as_examples(self, groups: list[Hypotheses]) -> list[MinedNegatives]:
        found = []
        for group in groups:
            if len(group.positions):
                features = group.features(self._model, self._pyramid)
                checksums = np.array([zlib.crc32(vector.data) + 1 for vector in features])
                examples = ExampleCache.of(features, -1, self._lesson_id, checksums)
                found.append(MinedNegatives(group.component, examples))
        return found
