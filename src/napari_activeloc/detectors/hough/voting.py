"""Patches vote for object centres at one scale, and the peaks become candidate boxes."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_activeloc.boxes import Detections, boxes_around
from napari_activeloc.core.compute import kernel, parallel_map
from napari_activeloc.detectors.common.cell_hog import BLOCK, strips
from napari_activeloc.detectors.hough.forest import Forest
from napari_activeloc.detectors.hough.tree import (
    DX,
    DY,
    LOG_HEIGHT,
    LOG_WIDTH,
    LONGEST_VOTE,
    STEPS_PER_CELL,
    decode_sizes,
    route,
)

_LEAST_TO_VOTE = 0.4
"""A leaf with a lower object probability casts no votes. Lower finds fainter objects, and more clutter."""
_LEAST_TO_GO_ON = 0.15
"""A patch whose mean probability so far is lower skips the remaining trees. Higher is quicker."""
_WEAKEST_PEAK = 0.02
_BLUR = np.array([1, 4, 6, 4, 1], np.float32) / 16
_R2_STEPS = (0.7548776662, 0.5698402910)
"""The R2 low-discrepancy sequence, which spreads any share of the patches evenly."""


def hough_space(forest: Forest, grid: np.ndarray, patch_fraction: float) -> np.ndarray:
    """float32 (y, x, 3): the votes per tree for each centre, then those weighted by log width and height.

    `grid` is a `cell_grid`. The centre (y, x) lies on the pixel position (y * cell, x * cell).
    """
    stride = grid.shape[2]
    rows = grid.shape[1] - BLOCK + 1
    columns = stride - BLOCK + 1
    offsets = _block_offsets(grid)
    margin = LONGEST_VOTE
    probabilities = forest.object_probabilities

    def vote(strip: tuple[int, int]) -> np.ndarray:
        top, bottom = strip
        y = np.arange(top, bottom, dtype=np.uint32)[:, None]
        x = np.arange(columns, dtype=np.uint32)
        starts = (y * np.uint32(stride) + x).ravel()
        if patch_fraction < 1:
            is_chosen = (_R2_STEPS[0] * x + _R2_STEPS[1] * y) % 1 < patch_fraction
            starts = starts[is_chosen.ravel()]
        sums = np.zeros(len(starts), np.float32)
        space = np.zeros((bottom - top + 2 * margin, columns + 2 * margin, 3), np.float32)
        for n, tree in enumerate(forest.trees):
            leaves = route(tree.tests, grid.ravel(), starts, offsets)
            least = _LEAST_TO_GO_ON * n
            left = _cast_votes(probabilities[n], tree.votes, leaves, starts, sums, least, top, stride, space)
            starts = starts[:left]
        return space[:, margin:-margin] / np.float32(len(forest.trees) * patch_fraction)

    total = np.zeros((rows + 2 * margin, columns, 3), np.float32)
    for (top, bottom), space in zip(strips(rows), parallel_map(vote, strips(rows)), strict=True):
        total[top : bottom + 2 * margin] += space
    return total[margin:-margin]


def blur_votes(space: np.ndarray) -> np.ndarray:
    """(y, x): the votes for each centre, shared with its neighbours."""
    down = ndimage.correlate1d(space[..., 0], _BLUR, axis=0, mode="constant")
    return ndimage.correlate1d(down, _BLUR, axis=1, mode="constant")


def peak_boxes(space: np.ndarray, cell: float) -> Detections:
    """Boxes in pixels, scored by their votes."""
    peaks = _find_peaks(blur_votes(space), space)
    return Detections(boxes_around(peaks[:, 1:3] * cell, decode_sizes(peaks[:, 3:]) * cell), peaks[:, 0])


def _block_offsets(grid: np.ndarray) -> np.ndarray:
    """Where a block's cells lie in the flattened grid, counted from its first."""
    feature, y, x = np.ogrid[: len(grid), :BLOCK, :BLOCK]
    return ((feature * grid.shape[1] + y) * grid.shape[2] + x).astype(np.uint32).ravel()


@kernel
def _cast_votes(probabilities: np.ndarray, votes: np.ndarray, leaves: np.ndarray, starts: np.ndarray,
                sums: np.ndarray, least: float, top: int, stride: int, space: np.ndarray) -> int:  # fmt: skip
    """Add one tree's votes to `space`, and its probabilities to the patches' `sums`.

    Patches whose sum reaches `least` move to the front of `starts` and `sums`, and their number is returned.
    """
    remaining = 0
    for i, leaf in enumerate(leaves):
        start = starts[i]
        probability = probabilities[leaf]
        starts[remaining] = start
        sums[remaining] = sums[i] + probability
        remaining += sums[remaining] >= least
        if probability < _LEAST_TO_VOTE:
            continue
        count = votes.shape[1]
        while count and votes[leaf, count - 1, LOG_WIDTH] == 0:
            count -= 1
        row = start // stride - top + LONGEST_VOTE
        column = start % stride + LONGEST_VOTE
        for vote in range(count):
            x = np.uint32(column + (votes[leaf, vote, DX] + STEPS_PER_CELL // 2) // STEPS_PER_CELL)
            y = np.uint32(row + (votes[leaf, vote, DY] + STEPS_PER_CELL // 2) // STEPS_PER_CELL)
            weight = probability / np.float32(count)
            space[y, x, 0] += weight
            space[y, x, 1] += weight * np.float32(votes[leaf, vote, LOG_WIDTH])
            space[y, x, 2] += weight * np.float32(votes[leaf, vote, LOG_HEIGHT])
    return remaining


@kernel
def _find_peaks(strength: np.ndarray, space: np.ndarray) -> np.ndarray:
    """Rows of (strength, x, y, log width, log height), each averaged over the votes around a maximum."""
    rows, columns = strength.shape
    peaks = np.zeros((((rows + 1) // 2) * ((columns + 1) // 2), 5))  # no two peaks touch
    count = 0
    for y in range(rows):
        for x in range(columns):
            if strength[y, x] < _WEAKEST_PEAK or not _is_peak(strength, y, x):
                continue
            total = 1e-9
            for near_y in range(max(y - 1, 0), min(y + 2, rows)):
                for near_x in range(max(x - 1, 0), min(x + 2, columns)):
                    weight = space[near_y, near_x, 0]
                    total += weight
                    peaks[count, 1] += weight * near_x
                    peaks[count, 2] += weight * near_y
                    peaks[count, 3] += space[near_y, near_x, 1]
                    peaks[count, 4] += space[near_y, near_x, 2]
            for part in range(1, 5):
                peaks[count, part] /= total
            peaks[count, 0] = strength[y, x]
            count += total > 1e-9
    return peaks[:count]


@kernel
def _is_peak(strength: np.ndarray, y: int, x: int) -> bool:
    """Of equal neighbours only the first counts, so that no two peaks touch."""
    for near_y in range(max(y - 1, 0), min(y + 2, strength.shape[0])):
        for near_x in range(max(x - 1, 0), min(x + 2, strength.shape[1])):
            near = strength[near_y, near_x]
            is_earlier = near_y < y or (near_y == y and near_x < x)
            if near > strength[y, x] or (is_earlier and near == strength[y, x]):
                return False
    return True
