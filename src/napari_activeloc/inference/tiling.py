"""Huge frames, cut into overlapping tiles for learning and detection."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import SAME_OBJECT, Detections, centres, intersection
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.base import Detector, Lesson

TILE = 2560
"""Frames up to this side go whole, and so do larger ones whose objects are large too."""
EMPTY_TILES = 2
"""How many tiles without a mark are learned from: the others would say the same."""
_CONFIDENCE_SIDE = 2048


class Tile(NamedTuple):
    core: np.ndarray
    """The edges of the part that it answers for. Cores cover the frame and do not overlap."""
    window: np.ndarray
    """The core and a margin in which any object centred in the core is seen whole."""

    @property
    def offset(self) -> np.ndarray:
        return np.tile(self.window[:2], 2)

    def crop(self, image: np.ndarray) -> np.ndarray:
        x_min, y_min, x_max, y_max = self.window
        return np.ascontiguousarray(image[y_min:y_max, x_min:x_max])

    def owns(self, points: np.ndarray, slack: float = 0) -> np.ndarray:
        return ((points >= self.core[:2] - slack) & (points < self.core[2:] + slack)).all(1)

    def shows(self, edges: np.ndarray) -> np.ndarray:
        return intersection(edges, self.window[None])[:, 0] > 0


@dataclass(frozen=True)
class Tiling:
    largest: float
    """The longest side among the objects learned."""

    def tiles(self, width: int, height: int) -> list[Tile]:
        side, margin = max(TILE, 8 * self.largest), round(1.5 * self.largest) + 32
        columns, rows = (np.linspace(0, n, int(np.ceil(n / side)) + 1).astype(int) for n in (width, height))
        cores = [
            np.array([x0, y0, x1, y1]) for (y0, y1), (x0, x1) in product(pairwise(rows), pairwise(columns))
        ]
        grown = np.array([-margin, -margin, margin, margin])
        return [Tile(core, (core + grown).clip(0, [width, height] * 2)) for core in cores]

    def detect(self, detector: Detector, image: np.ndarray, progress: Progress) -> Detections:
        tiles, parts = self._tiles_of(image), []
        if len(tiles) == 1:
            return detector.detect(image)
        for done, tile in enumerate(tiles):
            progress(done / len(tiles))
            found = detector.detect(tile.crop(image)).shifted(*tile.window[:2])
            # Two tiles may each place a centre just over their seam. Both keep it; one copy is suppressed.
            parts.append(found.take(tile.owns(centres(found.edges), slack=self.largest / 4)))
        return Detections.concatenate(parts).suppressed(SAME_OBJECT)

    def boxes_at(self, detector: Detector, image: np.ndarray, x: float, y: float) -> Detections:
        for tile in self._tiles_of(image):
            if tile.owns(np.array([[x, y]]))[0]:
                left, top = tile.window[:2]
                return detector.boxes_at(tile.crop(image), x - left, y - top).shifted(left, top)
        return Detections.none()

    def confidence(self, detector: Detector, image: np.ndarray) -> np.ndarray:
        tiles = self._tiles_of(image)
        if len(tiles) == 1:
            return detector.confidence(image)
        step = max(image.shape) / _CONFIDENCE_SIDE
        ys, xs = (np.arange(step / 2, length, step) for length in image.shape[:2])
        whole = np.zeros((len(ys), len(xs)), np.float32)
        for tile in tiles:
            part = detector.confidence(tile.crop(image))
            x_min, y_min, x_max, y_max = tile.window
            rows = np.flatnonzero((ys >= tile.core[1]) & (ys < tile.core[3]))
            columns = np.flatnonzero((xs >= tile.core[0]) & (xs < tile.core[2]))
            part_rows = ((ys[rows] - y_min) / (y_max - y_min) * part.shape[0]).astype(int)
            part_columns = ((xs[columns] - x_min) / (x_max - x_min) * part.shape[1]).astype(int)
            whole[np.ix_(rows, columns)] = part[np.ix_(part_rows, part_columns)]
        return whole

    def lessons(self, lesson: Lesson, width: int, height: int) -> list[Lesson]:
        tiles = self.tiles(width, height)
        if len(tiles) == 1:
            return [lesson]
        parts = [_part_of(lesson, tile, width, height) for tile in tiles]
        marked = [part for part in parts if len(part.objects) or len(part.rejected)]
        empty = [part for part in parts if part.complete and not len(part.objects) and not len(part.rejected)]
        return marked + empty[len(empty) // 2 :][:EMPTY_TILES]

    def _tiles_of(self, image: np.ndarray) -> list[Tile]:
        return self.tiles(image.shape[1], image.shape[0])


def _part_of(lesson: Lesson, tile: Tile, width: int, height: int) -> Lesson:
    def owned(edges: np.ndarray) -> np.ndarray:
        return tile.owns(centres(edges).clip(0, [width - 1, height - 1]))

    # Objects in the margin are another tile's to teach, and must not pass for background here.
    unsure = np.vstack([lesson.unsure, lesson.objects[~owned(lesson.objects)]])
    return replace(
        lesson,
        key=f"{lesson.key} {tile.window.tolist()}",
        image=partial(_cropped, lesson.image, tile),
        objects=lesson.objects[owned(lesson.objects)] - tile.offset,
        unsure=unsure[tile.shows(unsure)] - tile.offset,
        rejected=lesson.rejected[owned(lesson.rejected)] - tile.offset,
    )


def _cropped(image: Callable[[], np.ndarray], tile: Tile) -> np.ndarray:
    return tile.crop(image())
