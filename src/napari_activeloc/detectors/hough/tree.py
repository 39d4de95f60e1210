"""One Hough tree, and how its leaves split as patches arrive (Yao et al., §3.1).

A patch is a flat block of cells. Its vote is int8 (dx, dy, log width, log height): where its
object's centre lies and how large the object is, in the units below. Background has width 0.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.common.cell_hog import BLOCK
from napari_activeloc.detectors.hough.settings import HoughSettings

STEPS_PER_CELL = 4
STEPS_PER_LOG = 24
FIRST, SECOND, THRESHOLD, CHILD = range(4)
_JUDGES = 384
"""A test is chosen on at most this many of a node's patches."""


class Tree(NamedTuple):
    tests: np.ndarray
    """int32 (node, 4). A patch goes to CHILD, or to the node after it if FIRST - SECOND > THRESHOLD.
    A leaf's CHILD is 0."""
    depths: np.ndarray
    counts: np.ndarray
    """float32 (node, 2): the background and object patches that ever arrived."""
    votes: np.ndarray
    """int8 (node, vote, 4). Unused rows come last, and have width 0."""

    @classmethod
    def blank(cls, nodes: int, votes: int) -> Tree:
        return cls(
            np.zeros((nodes, 4), np.int32),
            np.zeros(nodes, np.int32),
            np.zeros((nodes, 2), np.float32),
            np.zeros((nodes, votes, 4), np.int8),
        )

    def chances(self) -> np.ndarray:
        """p(object | leaf), as if both classes had been sampled equally."""
        shares = self.counts / np.maximum(self.counts[self.tests[:, CHILD] == 0].sum(0), 1)
        return shares[:, 1] / np.maximum(shares.sum(1), np.float32(1e-12))


@kernel
def route(tests: np.ndarray, cells: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The leaf of each patch, whose features are `cells[start + offsets]`.

    A batch descends one level at a time, so that the processor overlaps the patches' memory reads.
    """
    nodes, moving = np.zeros(len(starts), np.uint32), np.empty(256, np.uint32)
    for batch in range(0, len(starts) if tests[0, CHILD] else 0, len(moving)):
        count = min(len(moving), len(starts) - batch)
        for i in range(count):
            moving[i] = batch + i
        while count:
            still = 0
            for i in range(count):
                patch = moving[i]
                node, start = nodes[patch], starts[patch]
                first = np.int32(cells[start + offsets[np.uint32(tests[node, FIRST])]])
                second = np.int32(cells[start + offsets[np.uint32(tests[node, SECOND])]])
                node = np.uint32(tests[node, CHILD] + (first - second > tests[node, THRESHOLD]))
                nodes[patch], moving[np.uint32(still)] = node, patch
                still += tests[node, CHILD] != 0
            count = still
    return nodes


@kernel
def entropy(objects: float | np.float32, total: float | np.float32) -> float:
    """Eq. 2, times the number of patches."""
    share = min(max(objects / total, 1e-9), 1 - 1e-9)
    return -total * (share * np.log(share) + (1 - share) * np.log(1 - share))


@kernel
def _gain(differences: np.ndarray, threshold: float, targets: np.ndarray, totals: np.ndarray,
          regress: bool, least: float) -> float:  # fmt: skip
    """Eq. 1 for one test, up to a factor. Target rows are: is an object, then its centred vote."""
    count = objects = dx = dy = width = height = np.float32(0)
    for i in range(len(differences)):
        goes = np.float32(differences[i] > threshold)
        count += goes
        objects += goes * targets[0, i]
        dx += goes * targets[1, i]
        dy += goes * targets[2, i]
        width += goes * targets[3, i]
        height += goes * targets[4, i]
    others, other_objects = len(differences) - count, totals[0] - objects
    if min(count, others) < least:
        return 0.0
    if not regress:
        return totals[1] - entropy(objects, count) - entropy(other_objects, others)
    if min(objects, other_objects) < 1:
        return 0.0
    return (dx * dx + dy * dy + width * width + height * height) * (1 / objects + 1 / other_objects)


@kernel
def _targets(votes: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that `_gain` sums, and the number of objects with the node's entropy."""
    targets, totals = np.zeros((5, len(members)), np.float32), np.zeros(2)
    for i, patch in enumerate(members):
        targets[0, i] = votes[patch, 2] > 0
        totals[0] += targets[0, i]
    totals[1] = entropy(totals[0], len(members))
    for part in range(4):
        mean = 0.0
        for patch in members:
            mean += votes[patch, part] / max(totals[0], 1)
        for i, patch in enumerate(members):
            targets[1 + part, i] = targets[0, i] * (votes[patch, part] - mean)
    return targets, totals


@kernel
def _choose_test(patches: np.ndarray, votes: np.ndarray, members: np.ndarray, pairs: np.ndarray,
                 prefer_regression: bool, least: int, test: np.ndarray) -> bool:  # fmt: skip
    """Write the best of `pairs` into `test`. False if none has a positive gain."""
    judges = members[:_JUDGES]
    targets, totals = _targets(votes, judges)
    if totals[0] == 0:
        return False
    share = totals[0] / len(judges)
    regress = share > 0.95 or (prefer_regression and share > 0.3)
    differences, best = np.empty(len(judges), np.float32), 1e-3
    for attempt in range(len(pairs)):
        first, second = pairs[attempt, 0], pairs[attempt, 1]
        for i, patch in enumerate(judges):
            differences[i] = np.int32(patches[patch, first]) - np.int32(patches[patch, second])
        for pick in range(2):  # members are shuffled, so any one's value is a random threshold
            threshold = differences[(2 * attempt + pick) % len(judges)]
            gain = _gain(differences, threshold, targets, totals, regress, least * len(judges) / len(members))
            if gain > best:
                best, test[FIRST], test[SECOND], test[THRESHOLD] = gain, first, second, threshold
    return best > 1e-3


@kernel
def _partition(patches: np.ndarray, members: np.ndarray, test: np.ndarray) -> int:
    """Put the first child's patches first, keeping their order, and count them."""
    others, first, second = np.empty(len(members), np.uint32), 0, 0
    for patch in members:
        if np.int32(patches[patch, test[FIRST]]) - np.int32(patches[patch, test[SECOND]]) > test[THRESHOLD]:
            others[second] = patch
            second += 1
        else:
            members[first] = patch
            first += 1
    for i in range(second):
        members[first + i] = others[i]
    return first


@kernel
def _share_counts(counts: np.ndarray, node: int, child: int, votes: np.ndarray, members: np.ndarray,
                  middle: int) -> None:  # fmt: skip
    """Divide all that a node has seen between its children as its kept patches divide."""
    for kind in range(2):
        first = total = 0
        for i, patch in enumerate(members):
            if (votes[patch, 2] > 0) == kind:
                total += 1
                first += i < middle
        share = first / total if total else middle / len(members)
        counts[child, kind] = counts[node, kind] * share
        counts[child + 1, kind] = counts[node, kind] * (1 - share)


@kernel
def _refresh_votes(leaf_votes: np.ndarray, votes: np.ndarray, members: np.ndarray) -> None:
    """Take votes from the kept patches. Older votes stay where there are too few to replace them."""
    filled = 0
    for patch in members:
        if votes[patch, 2] > 0 and filled < len(leaf_votes):
            for part in range(4):
                leaf_votes[filled, part] = votes[patch, part]
            filled += 1


@kernel
def _split_leaves(tree: Tree, size: int, pending: np.ndarray, waiting: int, patches: np.ndarray,
                  votes: np.ndarray, order: np.ndarray, leaves: np.ndarray, pairs: np.ndarray,
                  draws: np.ndarray, tries: int, least: int, max_depth: int) -> int:  # fmt: skip
    """Split the `waiting` rows (leaf, start, end in `order`) of `pending` until a stopping rule holds."""
    while waiting:
        waiting -= 1
        node, start, end = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
        members, test, middle = order[start:end], tree.tests[node], 0
        if tree.depths[node] < max_depth and len(members) >= 2 * least:
            tried = pairs[draws[node] : draws[node] + tries]
            if _choose_test(patches, votes, members, tried, draws[node] % 2 == 1, least, test):
                middle = _partition(patches, members, test)
        if min(middle, len(members) - middle) < least:
            _refresh_votes(tree.votes[node], votes, members)
            for patch in members:
                leaves[patch] = node
            continue
        test[CHILD] = size
        _share_counts(tree.counts, node, size, votes, members, middle)
        for first, last in ((start, start + middle), (start + middle, end)):
            tree.depths[size] = tree.depths[node] + 1
            pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = size, first, last
            waiting, size = waiting + 1, size + 1
    return size


def _random_pairs(count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """Two cells of one feature; now and then of two features, which lets a tree see colour."""
    area = BLOCK * BLOCK
    features = rng.integers(length // area, size=(count, 2))
    features[:, 1] = np.where(rng.random(count) < 0.75, features[:, 0], features[:, 1])
    return (features * area + rng.integers(area, size=(count, 2))).astype(np.uint32)


def _by_leaf(leaves: np.ndarray, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The chosen patches sorted by leaf, and shuffled within each."""
    keys = leaves[chosen].astype(np.int64) << 44 | rng.integers(1 << 20, size=len(chosen)) << 24 | chosen
    return (np.sort(keys) & (1 << 24) - 1).astype(np.uint32)


def grown(
    tree: Tree,
    leaves: np.ndarray,
    patches: np.ndarray,
    votes: np.ndarray,
    settings: HoughSettings,
    rng: np.random.Generator,
) -> tuple[Tree, np.ndarray]:
    """The tree after the patches beyond `len(leaves)`, and the leaf that keeps each patch, or -1.

    Only leaves that receive a new patch are touched.
    """
    size, length, least = len(tree.tests), patches.shape[1], settings.min_patches_per_child
    starts = np.arange(len(leaves), len(patches), dtype=np.uint32) * np.uint32(length)
    arrivals = route(tree.tests, patches.ravel(), starts, np.arange(length, dtype=np.uint32)).astype(np.int32)
    is_object = votes[len(leaves) :, 2] > 0
    leaves = np.concatenate([leaves, arrivals])
    touched = np.bincount(arrivals, minlength=size + 1) > 0  # the spare last entry answers for -1
    order = _by_leaf(leaves, np.flatnonzero(touched[leaves]), rng)

    spare = Tree.blank(2 * (len(order) // least), settings.votes_per_leaf)
    tree = Tree(*map(np.concatenate, zip(tree, spare, strict=True)))
    tree.counts[:size] += np.bincount(2 * arrivals + is_object, minlength=2 * size).reshape(-1, 2)
    nodes = np.flatnonzero(touched)
    pending = np.zeros((len(nodes) + settings.max_depth + 2, 3), np.int64)
    bounds = np.searchsorted(leaves[order], [nodes, nodes + 1])
    pending[: len(nodes)] = np.column_stack([nodes, *bounds])
    pairs = _random_pairs(4096 + settings.tests_per_node, length, rng)
    draws = rng.integers(4096, size=len(tree.tests))
    size = _split_leaves(
        tree, size, pending, len(nodes), patches, votes, order, leaves, pairs, draws,
        settings.tests_per_node, least, settings.max_depth,
    )  # fmt: skip

    order = _by_leaf(leaves, order, rng)
    limit = settings.patches_per_leaf
    leaves[order[limit:][leaves[order[limit:]] == leaves[order[:-limit]]]] = -1
    return Tree(*(part[:size].copy() for part in tree)), leaves
