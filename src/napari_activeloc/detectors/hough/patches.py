"""Sampling the patches that the forest learns from."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_activeloc.boxes import centres, sizes_of
from napari_activeloc.detectors.common.cell_hog import BLOCK, DIRECTIONS, block_orders
from napari_activeloc.detectors.common.dihedral import transform_edges
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.hough.scales import REACH, fitting_cell
from napari_activeloc.detectors.hough.tree import STEPS_PER_CELL, STEPS_PER_LOG
from napari_activeloc.detectors.hough.voting import LONGEST_VOTE

_PER_OBJECT = 250
_CORE = 0.8
"""Object patches are centred in this much of a box's width and height; its corners are background."""


def sample_patches(
    scene: LoadedLesson,
    grids: dict[float, np.ndarray],
    background: np.ndarray,
    mistakes: np.ndarray,
    missed: np.ndarray,
    turns: np.ndarray,
    budget: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `budget` patches of objects and as many of background, with their votes.

    Half of the background comes from `mistakes`, and `missed` objects get more than their share.
    """
    cells = np.array(list(grids))
    count = min(budget, _PER_OBJECT * len(scene.objects))
    weights = 1.0 + 2 * missed
    owners = (
        scene.objects[rng.choice(len(weights), count, p=weights / weights.sum())] if count else scene.objects
    )
    others = max(count, budget // 4)
    wrong = _drawn(mistakes, min(others // 2, _PER_OBJECT // 4 * len(mistakes)), rng)
    empty = _drawn(background, others - len(wrong), rng)
    boxes = np.vstack([owners, wrong, empty])
    points = centres(boxes) + (rng.random((len(boxes), 2)) - 0.5) * _CORE * sizes_of(boxes)
    misfit = np.abs(np.log2(fitting_cell(sizes_of(boxes))[:, None] / cells))
    levels = (misfit + rng.uniform(0, 2 * REACH - 1, misfit.shape)).argmin(1)
    is_object = np.arange(len(boxes)) < count
    # A mistake on an object that is learned at another scale is true background at this one.
    usable = is_object | ~_on_object(scene, points, cells[levels])

    patches, votes = [], []
    for level, (cell, grid) in enumerate(grids.items()):
        here = usable & (levels == level)
        x, y = np.round(points[here] / cell).astype(int).T
        blocks = sliding_window_view(grid, (BLOCK, BLOCK), (1, 2)).transpose(1, 2, 0, 3, 4)
        turn = rng.choice(turns, len(x))
        patches.append(_turned(blocks[y, x].reshape(len(x), len(grid) * BLOCK * BLOCK), turn))
        relative = transform_edges(boxes[here] / cell - np.column_stack([x, y, x, y]), turn)
        votes.append(_votes(relative) * is_object[here, None])
    return np.vstack(patches), np.vstack(votes)


def _drawn(boxes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(boxes, count) if len(boxes) else boxes


def _on_object(scene: LoadedLesson, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    covered = np.zeros(len(points), bool)
    known = np.vstack([scene.objects, scene.unsure])
    x, y = points.T[..., None]
    for start in range(0, len(known), 256):
        boxes = known[start : start + 256]
        within = (x >= boxes[:, 0]) & (y >= boxes[:, 1]) & (x <= boxes[:, 2]) & (y <= boxes[:, 3])
        point, box = np.nonzero(within)
        covered[point[np.abs(np.log2(fitting_cell(sizes_of(boxes))[box] / cells[point])) < 1.3]] = True
    return covered


def _turned(patches: np.ndarray, turns: np.ndarray) -> np.ndarray:
    orders = block_orders(patches.shape[1] // BLOCK**2 - DIRECTIONS)
    for turn in np.unique(turns[turns > 0]):
        patches[turns == turn] = patches[turns == turn].take(orders[turn], axis=1)
    return patches


def _votes(relative: np.ndarray) -> np.ndarray:
    """The votes for boxes that are given in cells from each patch's centre."""
    offsets = centres(relative).clip(-LONGEST_VOTE, LONGEST_VOTE) * STEPS_PER_CELL
    sizes = ((np.log(sizes_of(relative)) + 1) * STEPS_PER_LOG).clip(1, 127)
    return np.round(np.hstack([offsets, sizes])).astype(np.int8)
