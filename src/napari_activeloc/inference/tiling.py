"""Large frames, cut into overlapping tiles for learning and detection."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, pairwise, product
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import (
    SAME_OBJECT,
    Detections,
    Edges,
    as_edges,
    centres,
    intersection,
    sizes_of,
    suppress,
)
from napari_activeloc.core.regions import Window, centred_in
from napari_activeloc.detectors.base import Detector, Lesson

ReadWindow = Callable[[Window], np.ndarray]

TILE = 2560
"""Frames up to this side go whole, and so do larger ones whose objects are large too.

Others are cut to half of it. Smaller tiles answer sooner for the part in view, but spend more on margins.
"""
EMPTY_TILES = 4
"""How many tiles without a mark are learned from: the others would say the same."""
_CONFIDENCE_SIDE = 2048


class Tile(NamedTuple):
    """One part of an image."""

    core: Window
    """The part that it answers for. Cores cover the frame and do not overlap."""
    window: Window
    """The core and a margin in which any object centred in the core is seen whole."""

    def owns(self, points: np.ndarray, slack: float = 0) -> np.ndarray:
        core = np.array(self.core)
        return ((points >= core[:2] - slack) & (points < core[2:] + slack)).all(1)


@dataclass(frozen=True)
class Tiling:
    """How one model cuts up its images. All sizes and places are in the prepared image's pixels."""

    largest: float
    """The longest side among the objects learned."""

    def tiles(self, size: tuple[int, int], region: Edges | None = None) -> list[Tile]:
        """Of an image of this (width, height): all, or those that may find an object in the region."""
        fits_whole = max(size) <= max(TILE, 8 * self.largest)
        side = max(size) if fits_whole else max(TILE / 2, 8 * self.largest)
        x_min, y_min, x_max, y_max = region or (0, 0, *size)
        columns = _spans(size[0], side, x_min - self.slack, x_max + self.slack)
        rows = _spans(size[1], side, y_min - self.slack, y_max + self.slack)
        return [
            self.tile_around((left, top, right, bottom), size)
            for (top, bottom), (left, right) in product(rows, columns)
        ]

    def tile_around(self, core: Window, size: tuple[int, int]) -> Tile:
        margin = round(1.5 * self.largest) + 32
        left, top, right, bottom = core
        window = (
            max(left - margin, 0),
            max(top - margin, 0),
            min(right + margin, size[0]),
            min(bottom + margin, size[1]),
        )
        return Tile(core, window)

    def detect_tile(self, detector: Detector, read: ReadWindow, tile: Tile) -> Detections:
        found = detector.detect(read(tile.window)).shifted(*tile.window[:2])
        return found.take(tile.owns(centres(found.edges), self.slack))

    def boxes_at(
        self, detector: Detector, read: ReadWindow, size: tuple[int, int], x: float, y: float
    ) -> Detections:
        for tile in self.tiles(size, (x, y, x + 1, y + 1)):
            if tile.owns(np.array([[x, y]]))[0]:
                left, top = tile.window[:2]
                return detector.boxes_at(read(tile.window), x - left, y - top).shifted(left, top)
        return Detections.none()

    def confidence(
        self, detector: Detector, read: ReadWindow, size: tuple[int, int], region: Edges | None = None
    ) -> np.ndarray:
        """It spans the region, or else the image."""
        tiles = self.tiles(size, region)
        if len(tiles) == 1 and region is None:
            return detector.confidence(read(tiles[0].window))
        left, top, right, bottom = region or (0, 0, *size)
        step = max(right - left, bottom - top) / _CONFIDENCE_SIDE
        step = min(max(step, 1), right - left, bottom - top)
        xs = np.arange(left + step / 2, right, step)
        ys = np.arange(top + step / 2, bottom, step)
        whole = np.zeros((len(ys), len(xs)), np.float32)
        for tile in tiles:
            part = detector.confidence(read(tile.window))
            x_min, y_min, x_max, y_max = tile.window
            rows = np.flatnonzero((ys >= tile.core[1]) & (ys < tile.core[3]))
            columns = np.flatnonzero((xs >= tile.core[0]) & (xs < tile.core[2]))
            part_rows = ((ys[rows] - y_min) / (y_max - y_min) * part.shape[0]).astype(int)
            part_columns = ((xs[columns] - x_min) / (x_max - x_min) * part.shape[1]).astype(int)
            whole[np.ix_(rows, columns)] = part[np.ix_(part_rows, part_columns)]
        return whole

    def lessons(self, lesson: Lesson, read: ReadWindow, size: tuple[int, int]) -> list[Lesson]:
        """The lesson itself if its image is one tile. Otherwise one for each tile worth teaching."""
        tiles = self.tiles(size)
        if len(tiles) == 1:
            return [lesson]
        marks = centres(np.vstack([lesson.objects, lesson.rejected])).clip(0, np.array(size) - 1)
        cores = np.array([tile.core for tile in tiles])
        # Tiles go row by row, so a mark's row and column tell its tile.
        lefts = np.unique(cores[:, 0])
        rows = np.searchsorted(np.unique(cores[:, 1]), marks[:, 1], "right") - 1
        columns = np.searchsorted(lefts, marks[:, 0], "right") - 1
        is_marked = np.isin(np.arange(len(tiles)), rows * len(lefts) + columns)
        chosen = list(compress(tiles, is_marked))
        if lesson.complete:
            empty = list(compress(tiles, ~is_marked))
            chosen += empty[len(empty) // 2 :][:EMPTY_TILES]
        return [_lesson_of_tile(lesson, read, size, tile) for tile in chosen]

    @property
    def slack(self) -> float:
        """Two tiles may each place a centre just over their seam.

        Both keep it, and `join_tiles` drops one copy.
        """
        return self.largest / 4 + 1


def join_tiles(cores: Sequence[Edges], parts: Sequence[Detections]) -> Detections:
    """The candidates of several tiles, best first. An object that two of them found at their seam is one."""
    found = Detections.concatenate(parts)
    if len(parts) < 2:
        return found
    own_cores = np.repeat(as_edges(cores), [len(part) for part in parts], axis=0)
    points = centres(found.edges)
    margins = np.minimum(points - own_cores[:, :2], own_cores[:, 2:] - points).min(1)
    overshoot = -margins.min(initial=0)
    at_seam = np.flatnonzero(margins <= overshoot + sizes_of(found.edges).max(1) / 2)
    stays = np.ones(len(found), bool)
    stays[at_seam] = False
    stays[at_seam[suppress(found.bounds[at_seam], found.scores[at_seam], SAME_OBJECT)]] = True
    return found.take(stays).best_first()


def _spans(length: int, side: float, low: float, high: float) -> list[tuple[int, int]]:
    """Of the equal parts of one side of an image, those that reach into `low` to `high`."""
    seams = np.linspace(0, length, int(np.ceil(length / side)) + 1).astype(int).tolist()
    return [(start, end) for start, end in pairwise(seams) if start < high and end > low]


def _lesson_of_tile(lesson: Lesson, read: ReadWindow, size: tuple[int, int], tile: Tile) -> Lesson:
    core = np.array([tile.core])
    offset = np.tile(tile.window[:2], 2)
    owned = centred_in(lesson.objects, core, size)
    # Objects in the margin are another tile's to teach, and must not pass for background here.
    unsure = np.vstack([lesson.unsure, lesson.objects[~owned]])
    return replace(
        lesson,
        key=f"{lesson.key} {list(tile.core)}",
        image=partial(read, tile.window),
        objects=lesson.objects[owned] - offset,
        unsure=unsure[intersection(unsure, np.array([tile.window]))[:, 0] > 0] - offset,
        rejected=lesson.rejected[centred_in(lesson.rejected, core, size)] - offset,
    )
