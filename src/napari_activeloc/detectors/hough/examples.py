"""The crops of objects and of mistakes that the second stage remembers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, iou, sizes_of
from napari_activeloc.detectors.common.crops import CROP_SIDE
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.common.sources import source_of, unknown_sources
from napari_activeloc.detectors.hough.descriptors import BoxCrops, to_relative

NEIGHBOURS = 4
"""Marked boxes kept with each crop, since a shifted window may come to fit another of them."""
_NEIGHBOURHOOD = 1.5
"""In box sides."""
_MEMORY_BYTES = 54_000_000
"""5,000 colour crops. More are forgotten later, and make the project file larger and slower to save."""
_NO_BOX = np.array([90.0, 90, 91, 91])
"""Stands for a missing neighbour: no window reaches so far."""


class CropExamples(NamedTuple):
    """Training crops, one row for each. The first three columns are those of `BoxCrops`."""

    pixels: np.ndarray
    sizes: np.ndarray
    borders: np.ndarray
    truth: np.ndarray
    """(n, NEIGHBOURS, 4): the marked boxes that overlap each crop's own box most."""
    unsure: np.ndarray
    """(n, NEIGHBOURS): which of those are unsure."""
    is_object: np.ndarray
    sources: np.ndarray

    @classmethod
    def none(cls, channels: int) -> CropExamples:
        return cls(
            pixels=np.empty((0, CROP_SIDE, CROP_SIDE, channels), np.uint8),
            sizes=np.empty((0, 2)),
            borders=np.empty((0, 4)),
            truth=np.empty((0, NEIGHBOURS, 4)),
            unsure=np.empty((0, NEIGHBOURS), bool),
            is_object=np.empty(0, bool),
            sources=unknown_sources(0),
        )

    @classmethod
    def cut(cls, lesson: LoadedLesson, edges: np.ndarray, is_object: bool) -> CropExamples:
        count = len(edges)
        marked = np.vstack([lesson.objects, lesson.unsure])
        surroundings = boxes_around(centres(edges), _NEIGHBOURHOOD * sizes_of(edges))
        nearest = np.argsort(-iou(surroundings, marked), axis=1, kind="stable")[:, :NEIGHBOURS]
        truth = np.tile(_NO_BOX, (count, NEIGHBOURS, 1))
        truth[:, : nearest.shape[1]] = to_relative(marked[nearest], edges[:, None])
        unsure = np.zeros((count, NEIGHBOURS), bool)
        unsure[:, : nearest.shape[1]] = nearest >= len(lesson.objects)
        sources = np.full(count, source_of(lesson.key), np.int64)
        return cls(*BoxCrops.cut(lesson.image, edges), truth, unsure, np.full(count, is_object), sources)

    @property
    def crops(self) -> BoxCrops:
        return BoxCrops(self.pixels, self.sizes, self.borders)

    def take(self, rows: np.ndarray) -> CropExamples:
        """A copy."""
        return CropExamples(*(column[rows] for column in self))

    def without(self, sources: np.ndarray) -> CropExamples:
        is_dropped = np.isin(self.sources, sources)
        return self.take(~is_dropped) if is_dropped.any() else self

    def class_sizes(self) -> np.ndarray:
        """For each example, how many there are of its class: objects, or background."""
        classes = self.is_object.astype(int)
        return np.bincount(classes, minlength=2)[classes]

    def followed_by(self, newer: list[CropExamples], rng: np.random.Generator) -> CropExamples:
        """When memory is full, random old examples of the commoner class make room."""
        added = sum(len(examples.pixels) for examples in newer)
        room = max(_MEMORY_BYTES // np.prod(self.pixels.shape[1:]) - added, added)
        # The smallest of these keys are a sample without replacement, weighted by 1 / class size.
        keys = rng.exponential(size=len(self.pixels)) * self.class_sizes()
        kept = np.sort(np.argsort(keys, kind="stable")[:room])
        old = self if len(kept) == len(keys) else self.take(kept)
        return CropExamples(*map(np.concatenate, zip(old, *newer, strict=True)))
