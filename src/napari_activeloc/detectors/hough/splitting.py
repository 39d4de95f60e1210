"""How a tree's leaves split as patches arrive (Yao et al., §3.1)."""

from __future__ import annotations

import numpy as np

from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.common.cell_hog import BLOCK
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.tree import CHILD, FIRST, LOG_WIDTH, SECOND, THRESHOLD, Tree

_MOST_TESTED = 384
"""A test is chosen on at most this many of a node's patches. More choose a little better, and slower."""
_LEAST_GAIN = 1e-3
_ALWAYS_REGRESS = 0.95
_MAY_REGRESS = 0.3
"""Shares of object patches. From the first a split sorts votes and not classes; from the second, half do."""
_SAME_FEATURE = 0.75
"""The share of tests that compare two cells of one feature. The others let a tree see colour."""
_PAIR_POOL = 4096
"""Random pairs are drawn once for a tree, and each node tries a run of them."""
_PATCH_BITS = 24
_SHUFFLE_BITS = 20


def grow_tree(
    tree: Tree,
    leaves: np.ndarray,
    patches: np.ndarray,
    votes: np.ndarray,
    settings: HoughSettings,
    rng: np.random.Generator,
) -> tuple[Tree, np.ndarray]:
    """The tree after the patches beyond `len(leaves)`, and the leaf that keeps each patch, or -1.

    Only leaves that receive a new patch are touched. Each splits until it is too deep, has too few patches or
    gains nothing, and then keeps a random subset of its patches.
    """
    size = len(tree.tests)
    arrivals = tree.leaves_of(patches[len(leaves) :])
    arrived = tree.count_arrivals(arrivals, votes[len(leaves) :])
    leaves = np.concatenate([leaves, arrivals])
    is_touched = np.bincount(arrivals, minlength=size + 1) > 0  # the spare last entry answers for -1
    order = _sort_by_leaf(leaves, np.flatnonzero(is_touched[leaves]), rng)

    spare_nodes = Tree.blank(2 * (len(order) // settings.min_patches_per_child), settings.votes_per_leaf)
    tree = Tree(*map(np.concatenate, zip(tree, spare_nodes, strict=True)))
    tree.counts[:size] += arrived
    touched = np.flatnonzero(is_touched)
    starts, ends = np.searchsorted(leaves[order], [touched, touched + 1])
    stack = np.zeros((len(touched) + settings.max_depth + 2, 3), np.int64)
    stack[: len(touched)] = np.column_stack([touched, starts, ends])
    pairs = _random_pairs(_PAIR_POOL + settings.tests_per_node, patches.shape[1], rng)
    first_pairs = rng.integers(_PAIR_POOL, size=len(tree.tests))
    size = _split_leaves(
        tree, size, stack, len(touched), patches, votes, order, leaves, pairs, first_pairs,
        settings.tests_per_node, settings.min_patches_per_child, settings.max_depth,
    )  # fmt: skip

    order = _sort_by_leaf(leaves, order, rng)
    limit = settings.patches_per_leaf
    # In this order, a patch is surplus if the one `limit` places before it is in the same leaf.
    is_surplus = leaves[order[limit:]] == leaves[order[:-limit]]
    leaves[order[limit:][is_surplus]] = -1
    return Tree(*(part[:size].copy() for part in tree)), leaves


def _random_pairs(count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 2) places in a patch of `length` features."""
    area = BLOCK * BLOCK
    features = rng.integers(length // area, size=(count, 2))
    features[:, 1] = np.where(rng.random(count) < _SAME_FEATURE, features[:, 0], features[:, 1])
    return (features * area + rng.integers(area, size=(count, 2))).astype(np.uint32)


def _sort_by_leaf(leaves: np.ndarray, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The chosen patches sorted by leaf, and shuffled within each."""
    # Sorting one packed integer is several times quicker than `lexsort`.
    keys = leaves[chosen].astype(np.int64) << _SHUFFLE_BITS
    keys |= rng.integers(1 << _SHUFFLE_BITS, size=len(chosen))
    keys = keys << _PATCH_BITS | chosen
    return (np.sort(keys) % (1 << _PATCH_BITS)).astype(np.uint32)


@kernel
def _split_leaves(tree: Tree, size: int, stack: np.ndarray, waiting: int, patches: np.ndarray,
                  votes: np.ndarray, order: np.ndarray, leaves: np.ndarray, pairs: np.ndarray,
                  first_pairs: np.ndarray, tries: int, fewest: int, max_depth: int) -> int:  # fmt: skip
    """Split the `waiting` rows (leaf, start, end in `order`) of `stack`, and return the new node count."""
    while waiting:
        waiting -= 1
        node = stack[waiting, 0]
        start = stack[waiting, 1]
        end = stack[waiting, 2]
        members = order[start:end]
        test = tree.tests[node]
        middle = 0
        if tree.depths[node] < max_depth and len(members) >= 2 * fewest:
            tried = pairs[first_pairs[node] : first_pairs[node] + tries]
            prefer_regression = first_pairs[node] % 2 == 1  # a coin toss
            if _choose_test(patches, votes, members, tried, prefer_regression, fewest, test):
                middle = _partition(patches, members, test)
        if min(middle, len(members) - middle) < fewest:
            _refresh_votes(tree.votes[node], votes, members)
            for patch in members:
                leaves[patch] = node
            continue
        test[CHILD] = size
        _divide_counts(tree.counts, node, size, votes, members, middle)
        for child_start, child_end in ((start, start + middle), (start + middle, end)):
            tree.depths[size] = tree.depths[node] + 1
            stack[waiting, 0] = size
            stack[waiting, 1] = child_start
            stack[waiting, 2] = child_end
            waiting += 1
            size += 1
    return size


@kernel
def _choose_test(patches: np.ndarray, votes: np.ndarray, members: np.ndarray, pairs: np.ndarray,
                 prefer_regression: bool, fewest: int, test: np.ndarray) -> bool:  # fmt: skip
    """Write the best of `pairs` into `test`. False if none has a positive gain."""
    tested = members[:_MOST_TESTED]
    targets, totals = _split_targets(votes, tested)
    if totals[0] == 0:
        return False
    object_share = totals[0] / len(tested)
    regress = object_share > _ALWAYS_REGRESS or (prefer_regression and object_share > _MAY_REGRESS)
    fewest_tested = fewest * len(tested) / len(members)
    differences = np.empty(len(tested), np.float32)
    best = _LEAST_GAIN
    for attempt in range(len(pairs)):
        first = pairs[attempt, 0]
        second = pairs[attempt, 1]
        for i, patch in enumerate(tested):
            differences[i] = np.int32(patches[patch, first]) - np.int32(patches[patch, second])
        for pick in range(2):  # members are shuffled, so any one's value is a random threshold
            threshold = differences[(2 * attempt + pick) % len(tested)]
            gain = _gain(differences, threshold, targets, totals, regress, fewest_tested)
            if gain > best:
                best = gain
                test[FIRST] = first
                test[SECOND] = second
                test[THRESHOLD] = threshold
    return best > _LEAST_GAIN


@kernel
def _split_targets(votes: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(5, member): whether each is an object, then its centred vote. And (objects, the node's entropy)."""
    targets = np.zeros((5, len(members)), np.float32)
    totals = np.zeros(2)
    for i, patch in enumerate(members):
        targets[0, i] = votes[patch, LOG_WIDTH] > 0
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
def _gain(differences: np.ndarray, threshold: float, targets: np.ndarray, totals: np.ndarray,
          regress: bool, fewest: float) -> float:  # fmt: skip
    """Eq. 1 for one test, up to a factor: the fall in the votes' variance, or else in the class entropy."""
    count = objects = dx = dy = width = height = np.float32(0)
    for i in range(len(differences)):
        passes = np.float32(differences[i] > threshold)
        count += passes
        objects += passes * targets[0, i]
        dx += passes * targets[1, i]
        dy += passes * targets[2, i]
        width += passes * targets[3, i]
        height += passes * targets[4, i]
    others = len(differences) - count
    other_objects = totals[0] - objects
    if min(count, others) < fewest:
        return 0.0
    if not regress:
        return totals[1] - entropy(objects, count) - entropy(other_objects, others)
    if min(objects, other_objects) < 1:
        return 0.0
    return (dx * dx + dy * dy + width * width + height * height) * (1 / objects + 1 / other_objects)


@kernel
def entropy(objects: float | np.float32, total: float | np.float32) -> float:
    """Eq. 2, times the number of patches."""
    share = min(max(objects / total, 1e-9), 1 - 1e-9)
    return -total * (share * np.log(share) + (1 - share) * np.log(1 - share))


@kernel
def _partition(patches: np.ndarray, members: np.ndarray, test: np.ndarray) -> int:
    """Put the first child's patches first, keeping their order, and count them."""
    seconds = np.empty(len(members), np.uint32)
    first_count = second_count = 0
    for patch in members:
        if np.int32(patches[patch, test[FIRST]]) - np.int32(patches[patch, test[SECOND]]) > test[THRESHOLD]:
            seconds[second_count] = patch
            second_count += 1
        else:
            members[first_count] = patch
            first_count += 1
    for i in range(second_count):
        members[first_count + i] = seconds[i]
    return first_count


@kernel
def _divide_counts(counts: np.ndarray, node: int, child: int, votes: np.ndarray, members: np.ndarray,
                   middle: int) -> None:  # fmt: skip
    """Divide all that a node has seen between its children as its kept patches divide."""
    for is_object in range(2):
        in_first = total = 0
        for i, patch in enumerate(members):
            if (votes[patch, LOG_WIDTH] > 0) == is_object:
                total += 1
                in_first += i < middle
        share = in_first / total if total else middle / len(members)
        counts[child, is_object] = counts[node, is_object] * share
        counts[child + 1, is_object] = counts[node, is_object] * (1 - share)


@kernel
def _refresh_votes(leaf_votes: np.ndarray, votes: np.ndarray, members: np.ndarray) -> None:
    """Take votes from the kept patches. Older votes stay where there are too few to replace them."""
    filled = 0
    for patch in members:
        if votes[patch, LOG_WIDTH] > 0 and filled < len(leaf_votes):
            for part in range(4):
                leaf_votes[filled, part] = votes[patch, part]
            filled += 1
