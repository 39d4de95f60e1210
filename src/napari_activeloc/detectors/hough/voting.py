"""Patches vote for object centres at each scale, and the peaks become candidate boxes."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_activeloc.boxes import Detections, boxes_around
from napari_activeloc.core.compute import kernel, parallel_map
from napari_activeloc.detectors.common.cell_hog import BLOCK, strips
from napari_activeloc.detectors.hough.forest import Forest
from napari_activeloc.detectors.hough.tree import STEPS_PER_CELL, STEPS_PER_LOG, route

LONGEST_VOTE = 20
"""In cells."""
_VOTING_CHANCE = 0.4
_HOPELESS_CHANCE = 0.15
_WEAKEST_PEAK = 0.02
_BLUR = np.array([1, 4, 6, 4, 1], np.float32) / 16


def block_offsets(grid: np.ndarray) -> np.ndarray:
    """Where a block's cells lie in the flattened grid, counted from its first."""
    feature, y, x = np.ogrid[: len(grid), :BLOCK, :BLOCK]
    return ((feature * grid.shape[1] + y) * grid.shape[2] + x).astype(np.uint32).ravel()


@kernel
def _cast(chances: np.ndarray, votes: np.ndarray, leaves: np.ndarray, starts: np.ndarray,
          sums: np.ndarray, hopeless: float, top: int, stride: int, space: np.ndarray) -> int:  # fmt: skip
    """Add one tree's votes to `space`. Patches still worth asking move to the front, and are counted."""
    alive = 0
    for i, leaf in enumerate(leaves):
        start, chance = starts[i], chances[leaf]
        starts[alive], sums[alive] = start, sums[i] + chance
        alive += sums[alive] >= hopeless
        if chance < _VOTING_CHANCE:
            continue
        count = votes.shape[1]
        while count and votes[leaf, count - 1, 2] == 0:
            count -= 1
        row, column = start // stride - top + LONGEST_VOTE, start % stride + LONGEST_VOTE
        for vote in range(count):
            x = np.uint32(column + (votes[leaf, vote, 0] + STEPS_PER_CELL // 2) // STEPS_PER_CELL)
            y = np.uint32(row + (votes[leaf, vote, 1] + STEPS_PER_CELL // 2) // STEPS_PER_CELL)
            weight = chance / np.float32(count)
            space[y, x, 0] += weight
            space[y, x, 1] += weight * np.float32(votes[leaf, vote, 2])
            space[y, x, 2] += weight * np.float32(votes[leaf, vote, 3])
    return alive


def hough_space(forest: Forest, grid: np.ndarray, fraction: float) -> np.ndarray:
    """float32 (y, x, 3): the votes per tree for each centre, then those weighted by log width and height."""
    rows, stride = grid.shape[1] - BLOCK + 1, grid.shape[2]
    columns, offsets, margin = stride - BLOCK + 1, block_offsets(grid), LONGEST_VOTE
    chances = forest.chances

    def vote(strip: tuple[int, int]) -> np.ndarray:
        top, bottom = strip
        y, x = np.arange(top, bottom, dtype=np.uint32)[:, None], np.arange(columns, dtype=np.uint32)
        starts = (y * np.uint32(stride) + x).ravel()
        if fraction < 1:  # irrational steps spread the chosen patches evenly
            starts = starts[((0.7548776662 * x + 0.5698402910 * y) % 1 < fraction).ravel()]
        sums = np.zeros(len(starts), np.float32)
        space = np.zeros((bottom - top + 2 * margin, columns + 2 * margin, 3), np.float32)
        for asked, tree in enumerate(forest.trees):
            leaves = route(tree.tests, grid.ravel(), starts, offsets)
            hopeless = _HOPELESS_CHANCE * asked
            starts = starts[
                : _cast(chances[asked], tree.votes, leaves, starts, sums, hopeless, top, stride, space)
            ]
        return space[:, margin:-margin] / np.float32(len(forest.trees) * fraction)

    total = np.zeros((rows + 2 * margin, columns, 3), np.float32)
    for (top, bottom), space in zip(strips(rows), parallel_map(vote, strips(rows)), strict=True):
        total[top : bottom + 2 * margin] += space
    return total[margin:-margin]


def blurred(space: np.ndarray) -> np.ndarray:
    """The votes for each centre, shared with its neighbours."""
    down = ndimage.correlate1d(space[..., 0], _BLUR, axis=0, mode="constant")
    return ndimage.correlate1d(down, _BLUR, axis=1, mode="constant")


@kernel
def _peaks(strength: np.ndarray, space: np.ndarray) -> np.ndarray:
    """Rows of (strength, x, y, log width, log height), each averaged over the votes around a maximum."""
    rows, columns = strength.shape
    found, count = np.zeros((((rows + 1) // 2) * ((columns + 1) // 2), 5)), 0
    for y in range(rows):
        for x in range(columns):
            if strength[y, x] < _WEAKEST_PEAK or not _is_peak(strength, y, x):
                continue
            total = 1e-9
            for near_y in range(max(y - 1, 0), min(y + 2, rows)):
                for near_x in range(max(x - 1, 0), min(x + 2, columns)):
                    weight = space[near_y, near_x, 0]
                    total += weight
                    found[count, 1] += weight * near_x
                    found[count, 2] += weight * near_y
                    found[count, 3] += space[near_y, near_x, 1]
                    found[count, 4] += space[near_y, near_x, 2]
            for part in range(1, 5):
                found[count, part] /= total
            found[count, 0] = strength[y, x]
            count += total > 1e-9
    return found[:count]


@kernel
def _is_peak(strength: np.ndarray, y: int, x: int) -> bool:
    """Of equal neighbours only the first counts, so that no two peaks touch."""
    for near_y in range(max(y - 1, 0), min(y + 2, strength.shape[0])):
        for near_x in range(max(x - 1, 0), min(x + 2, strength.shape[1])):
            earlier = near_y < y or (near_y == y and near_x < x)
            if strength[near_y, near_x] > strength[y, x] or (
                earlier and strength[near_y, near_x] == strength[y, x]
            ):
                return False
    return True


def peaks(space: np.ndarray, cell: float) -> Detections:
    """Boxes in pixels, scored by their votes."""
    found = _peaks(blurred(space), space)
    sizes = np.exp(found[:, 3:] / STEPS_PER_LOG - 1) * cell
    return Detections(boxes_around(found[:, 1:3] * cell, sizes), found[:, 0])
