"""A lesson with its pixels read."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_activeloc.boxes import as_edges, boxes_around, clipped, inside, sizes_of
from napari_activeloc.detectors.base import Lesson

RARE_COVER = 0.015
"""Objects are rare when they cover less of an image than this. Its best boxes are then mostly look-alikes."""


def as_pixels(image: np.ndarray) -> np.ndarray:
    """The one array type that the kernels are compiled for."""
    return np.require(image, np.uint8, ["C_CONTIGUOUS", "WRITEABLE"])


def visible_boxes(edges: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The boxes cut to the image, without those that lie wholly outside it."""
    edges = clipped(as_edges(edges), image.shape[1], image.shape[0])
    return inside(edges[(sizes_of(edges) > 0).all(1)], image)


@dataclass(frozen=True)
class LoadedLesson:
    """A `Lesson` with its pixels read and its boxes cut to the image."""

    key: str
    image: np.ndarray
    objects: np.ndarray
    unsure: np.ndarray
    rejected: np.ndarray
    complete: bool

    @classmethod
    def load(cls, lesson: Lesson) -> LoadedLesson:
        image = as_pixels(lesson.image())
        return cls(
            lesson.key,
            image,
            objects=visible_boxes(lesson.objects, image),
            unsure=visible_boxes(lesson.unsure, image),
            rejected=visible_boxes(lesson.rejected, image),
            complete=lesson.complete,
        )

    def random_windows(self, sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Boxes anywhere in the image, of sizes drawn from `sizes`."""
        centres = rng.random((count, 2)) * self.image.shape[1::-1]
        return inside(boxes_around(centres, rng.choice(sizes, count)), self.image)
