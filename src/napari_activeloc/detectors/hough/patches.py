"""Sampling the patches that the forest learns from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_activeloc.boxes import centres, sizes_of
from napari_activeloc.detectors.common.cell_hog import BLOCK, block_orders
from napari_activeloc.detectors.common.dihedral import IDENTITY, transform_edges
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.common.sources import source_of
from napari_activeloc.detectors.hough.sizes import SCALE_REACH, fitting_cell
from napari_activeloc.detectors.hough.tree import encode_votes

_PER_OBJECT = 250
_PER_MISTAKE = 62
"""Patches from one box, at most. More would mostly repeat one another."""
_MISSED_WEIGHT = 3.0
"""An object that the model missed gives so many times the patches of one that it found."""
_CORE = 0.8
"""Patches are centred in this much of a box's width and height, since its corners are background."""
_OTHER_SCALE = 1.3
"""Octaves from an object's own scale, from which a patch on it counts as background."""
_BOXES_AT_ONCE = 256


class Patches(NamedTuple):
    """Training patches, one row for each."""

    blocks: np.ndarray
    """uint8 (n, block length)"""
    votes: np.ndarray
    """int8 (n, 4), as `tree` describes them."""
    sources: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Patches]) -> Patches:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def sample_patches(
    lesson: LoadedLesson,
    grids: dict[float, np.ndarray],
    background: np.ndarray,
    mistakes: np.ndarray,
    is_missed: np.ndarray,
    transforms: np.ndarray,
    budget: int,
    rng: np.random.Generator,
) -> Patches:
    """Up to `budget` patches of objects and as many of background, each under a random transform.

    Half of the background comes from the boxes `mistakes`, and the rest from the boxes `background`.
    """
    object_count = min(budget, _PER_OBJECT * len(lesson.objects))
    objects = lesson.objects
    if object_count:
        weights = np.where(is_missed, _MISSED_WEIGHT, 1)
        objects = objects[rng.choice(len(weights), object_count, p=weights / weights.sum())]
    negative_count = max(object_count, budget // 4)
    hard = _draw(mistakes, min(negative_count // 2, _PER_MISTAKE * len(mistakes)), rng)
    easy = _draw(background, negative_count - len(hard), rng)
    boxes = np.vstack([objects, hard, easy])
    is_object = np.arange(len(boxes)) < object_count

    points = centres(boxes) + (rng.random((len(boxes), 2)) - 0.5) * _CORE * sizes_of(boxes)
    cells = np.array(list(grids))
    misfit = np.abs(np.log2(fitting_cell(sizes_of(boxes))[:, None] / cells))
    # The noise lets a box that lies between two scales be learned at both.
    levels = (misfit + rng.uniform(0, 2 * SCALE_REACH - 1, misfit.shape)).argmin(1)
    is_usable = is_object | ~_on_marked_box(lesson, points, cells[levels])

    orders = block_orders(lesson.image.shape[2])
    parts = []
    for level, (cell, grid) in enumerate(grids.items()):
        here = is_usable & (levels == level)
        x, y = np.round(points[here] / cell).astype(int).T
        all_blocks = sliding_window_view(grid, (BLOCK, BLOCK), (1, 2)).transpose(1, 2, 0, 3, 4)
        blocks = all_blocks[y, x].reshape(len(x), orders.shape[1])
        chosen = rng.choice(transforms, len(x))
        for transform in np.unique(chosen[chosen != IDENTITY]):
            blocks[chosen == transform] = blocks[chosen == transform].take(orders[transform], axis=1)
        relative = transform_edges(boxes[here] / cell - np.column_stack([x, y, x, y]), chosen)
        votes = encode_votes(relative) * is_object[here, None]
        parts.append(Patches(blocks, votes, np.full(len(x), source_of(lesson.key), np.int64)))
    return Patches.concatenate(parts)


def _draw(boxes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(boxes, count) if len(boxes) else boxes


def _on_marked_box(lesson: LoadedLesson, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Which points lie on an object or an unsure box whose scale is near that of the point's cell."""
    is_covered = np.zeros(len(points), bool)
    marked = np.vstack([lesson.objects, lesson.unsure])
    x, y = points.T[..., None]
    for start in range(0, len(marked), _BOXES_AT_ONCE):
        boxes = marked[start : start + _BOXES_AT_ONCE]
        within = (x >= boxes[:, 0]) & (y >= boxes[:, 1]) & (x <= boxes[:, 2]) & (y <= boxes[:, 3])
        point, box = np.nonzero(within)
        octaves = np.abs(np.log2(fitting_cell(sizes_of(boxes))[box] / cells[point]))
        is_covered[point[octaves < _OTHER_SCALE]] = True
    return is_covered
