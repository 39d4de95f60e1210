"""An image with its cells at each scale, and what the user said about it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_activeloc.boxes import as_edges, boxes_around, clipped, inside, sizes_of
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.hough.cells import cell_grid


def as_pixels(image: np.ndarray) -> np.ndarray:
    """The one array type that the kernels are compiled for."""
    return np.require(image, np.uint8, ["C_CONTIGUOUS", "WRITEABLE"])


def _visible(edges: np.ndarray, image: np.ndarray) -> np.ndarray:
    edges = clipped(as_edges(edges), image.shape[1], image.shape[0])
    return inside(edges[(sizes_of(edges) > 0).all(1)], image)


def grids_of(image: np.ndarray, cells: list[float]) -> dict[float, np.ndarray]:
    return {cell: cell_grid(image, cell) for cell in cells}


@dataclass(frozen=True)
class Scene:
    """A lesson with its pixels read and its boxes cut to the image."""

    image: np.ndarray
    objects: np.ndarray
    unsure: np.ndarray
    rejected: np.ndarray
    complete: bool

    @classmethod
    def of(cls, lesson: Lesson) -> Scene:
        image = as_pixels(lesson.image())
        boxes = (_visible(edges, image) for edges in (lesson.objects, lesson.unsure, lesson.rejected))
        objects, unsure, rejected = boxes
        return cls(image, objects, unsure, rejected, lesson.complete)

    def random_windows(self, sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Boxes anywhere in the image, of sizes drawn from `sizes`."""
        centres = rng.random((count, 2)) * self.image.shape[1::-1]
        return inside(boxes_around(centres, rng.choice(sizes, count)), self.image)
