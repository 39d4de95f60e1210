"""One Hough tree, and how patches descend it.

A patch is a flat block of cells. Its vote is int8 (dx, dy, log width, log height): where its object's centre
lies and how large the object is, in the units below. A background patch votes all zeros.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import centres, sizes_of
from napari_activeloc.core.compute import kernel

STEPS_PER_CELL = 4
"""The unit of a vote's dx and dy."""
STEPS_PER_LOG = 24
"""The unit of a vote's log width and height: about 4%."""
LONGEST_VOTE = 20
"""In cells."""
DX, DY, LOG_WIDTH, LOG_HEIGHT = range(4)
"""The columns of a vote."""
FIRST, SECOND, THRESHOLD, CHILD = range(4)
"""The columns of a test."""
_ROUTED_AT_ONCE = 256


class Tree(NamedTuple):
    """A binary tree as arrays, with one row for each node. The root is node 0."""

    tests: np.ndarray
    """int32 (node, 4). A patch goes to CHILD, or to the node after it if its features FIRST - SECOND exceed
    THRESHOLD. A leaf's CHILD is 0."""
    depths: np.ndarray
    counts: np.ndarray
    """float32 (node, 2): the background and object patches that ever arrived."""
    votes: np.ndarray
    """int8 (node, vote, 4). Unused rows come last, and are zero."""

    @classmethod
    def blank(cls, nodes: int, votes: int) -> Tree:
        return cls(
            np.zeros((nodes, 4), np.int32),
            np.zeros(nodes, np.int32),
            np.zeros((nodes, 2), np.float32),
            np.zeros((nodes, votes, 4), np.int8),
        )

    def object_probabilities(self) -> np.ndarray:
        """p(object | leaf), as if both classes had been sampled equally."""
        totals = self.counts[self.tests[:, CHILD] == 0].sum(0)
        shares = self.counts / np.maximum(totals, 1)
        return shares[:, 1] / np.maximum(shares.sum(1), np.float32(1e-12))

    def leaves_of(self, patches: np.ndarray) -> np.ndarray:
        """The int32 leaf that each of the (n, length) patches reaches."""
        length = patches.shape[1]
        starts = np.arange(len(patches), dtype=np.uint32) * np.uint32(length)
        return route(self.tests, patches.ravel(), starts, np.arange(length, dtype=np.uint32)).astype(np.int32)

    def count_arrivals(self, leaves: np.ndarray, votes: np.ndarray) -> np.ndarray:
        """(node, 2): what patches with these leaves and votes add to `counts`."""
        is_object = votes[:, LOG_WIDTH] > 0
        return np.bincount(2 * leaves + is_object, minlength=self.counts.size).reshape(-1, 2)

    def without(self, patches: np.ndarray, votes: np.ndarray) -> Tree:
        """With these patches no longer counted. The splits that they caused stay."""
        counts = self.counts - self.count_arrivals(self.leaves_of(patches), votes)
        return self._replace(counts=counts.clip(0).astype(np.float32))


def encode_votes(boxes: np.ndarray) -> np.ndarray:
    """The votes for boxes that are given in cells from each patch's centre."""
    offsets = centres(boxes).clip(-LONGEST_VOTE, LONGEST_VOTE) * STEPS_PER_CELL
    log_sizes = ((np.log(sizes_of(boxes)) + 1) * STEPS_PER_LOG).clip(1, 127)
    return np.round(np.hstack([offsets, log_sizes])).astype(np.int8)


def decode_sizes(log_sizes: np.ndarray) -> np.ndarray:
    """Widths and heights in cells, from those columns of votes."""
    return np.exp(log_sizes / STEPS_PER_LOG - 1)


@kernel
def route(tests: np.ndarray, cells: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The leaf of each patch, whose features are `cells[start + offsets]`.

    A batch descends one level at a time, so that the processor overlaps the patches' memory reads. Indices
    are unsigned, which spares numba's check for negative ones.
    """
    nodes = np.zeros(len(starts), np.uint32)
    if tests[0, CHILD] == 0:
        return nodes
    descending = np.empty(_ROUTED_AT_ONCE, np.uint32)
    for batch in range(0, len(starts), _ROUTED_AT_ONCE):
        count = min(_ROUTED_AT_ONCE, len(starts) - batch)
        for i in range(count):
            descending[i] = batch + i
        while count:
            remaining = 0
            for i in range(count):
                patch = descending[i]
                node = nodes[patch]
                start = starts[patch]
                first = np.int32(cells[start + offsets[np.uint32(tests[node, FIRST])]])
                second = np.int32(cells[start + offsets[np.uint32(tests[node, SECOND])]])
                node = np.uint32(tests[node, CHILD] + (first - second > tests[node, THRESHOLD]))
                nodes[patch] = node
                descending[np.uint32(remaining)] = patch
                remaining += tests[node, CHILD] != 0
            count = remaining
    return nodes
