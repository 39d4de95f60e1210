"""Which pictures of a training set validate.

A validation picture must show what training has not seen, and neighbours in time look nearly the same.
So validation takes whole sequences where their sizes allow. Otherwise it takes blocks of frames or tiles,
and their neighbours on both sides are used for neither. Blocks are chosen in two stages: first one for each
class, the rarest first, and then the last ones of the collection until the share is reached. No block is
taken if training would be left without a class.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from napari_activeloc.formats.common.exporter import ExportFrame
from napari_activeloc.formats.common.marks import is_predicted

Subset = Literal["train", "val", "gap"]

# The gap, in frames, is a share of the exported stretch of the sequence, within bounds. A wider one makes
# validation more honest, and costs training frames. All three are guesses.
_GAP_SHARE = 0.05
_LEAST_GAP = 5
_MOST_GAP = 100
_BLOCKS_IN_VALIDATION = 4
"""More, and so smaller, blocks meet the share more closely, and lose more frames to gaps. A guess."""
_SHARE_TOLERANCE = 2
"""Whole sequences are preferred while their size is within this factor of the share asked for."""


class _Block(NamedTuple):
    """Pictures that validate together or not at all, as indices of the exported ones."""

    members: list[int]
    neighbours: list[int]
    """Those that must then not train, the members included."""
    classes: frozenset[str]


def split_for_validation(items: Sequence[ExportFrame], share: float) -> tuple[list[Subset], list[str]]:
    """The subset of each picture, and sentences that tell the user the outcome."""
    splitter = _Splitter(items)
    subsets = splitter.split(share)
    sizes = Counter(subsets)
    if not sizes["val"]:
        reason = "too few checked frames lie apart from the others. Check more, and export again"
        return subsets, [f"There is no validation set: {reason}."] if share else []
    notes = [f"{sizes['train']} pictures are for training, and {sizes['val']} for validation."]
    if sizes["gap"]:
        notes.append(f"{sizes['gap']} lie too close to the validation pictures, and are used for neither.")
    lacking = splitter.classes_in(subsets, "train") - splitter.classes_in(subsets, "val")
    if lacking:
        names = ", ".join(sorted(lacking))
        notes.append(f"Validation holds no {names}: too few checked frames have one to spare any.")
    return subsets, notes


class _Splitter:
    """Cuts the pictures into blocks, and chooses among them."""

    def __init__(self, items: Sequence[ExportFrame]) -> None:
        self._items = items
        self._classes = [frozenset(box.label for box in item.boxes if not box.unsure) for item in items]
        self._is_checked = [
            item.status == "checked" and not any(map(is_predicted, item.boxes)) for item in items
        ]
        groups = defaultdict(list)
        for index, item in enumerate(items):
            groups[item.field].append(index)
        self._groups = list(groups.values())

    def split(self, share: float) -> list[Subset]:
        if not share:
            return ["train"] * len(self._items)
        wanted = max(share * sum(self._is_checked), 1)
        by_sequence = self._choose([self._block(group, group) for group in self._groups], wanted)
        block_size = max(int(wanted / _BLOCKS_IN_VALIDATION), 1)
        blocks = [block for group in self._groups for block in self._cut(group, block_size)]
        by_block = self._choose(blocks, wanted)
        fits = wanted / _SHARE_TOLERANCE <= by_sequence.count("val") <= wanted * _SHARE_TOLERANCE
        holds_classes = self.classes_in(by_sequence, "val") >= self.classes_in(by_block, "val")
        return by_sequence if (fits and holds_classes) or "val" not in by_block else by_block

    def classes_in(self, subsets: list[Subset], subset: Subset) -> set[str]:
        pairs = zip(self._classes, subsets, strict=True)
        return {name for classes, its_subset in pairs if its_subset == subset for name in classes}

    def _block(self, pictures: list[int], neighbours: list[int]) -> _Block:
        members = [index for index in pictures if self._is_checked[index]]
        return _Block(members, neighbours, frozenset().union(*(self._classes[index] for index in members)))

    def _cut(self, group: list[int], size: int) -> list[_Block]:
        """Runs of checked pictures. Their neighbours are near in time, and overlap or touch them."""
        if len(group) == 1:
            return [self._block(group, group)]
        times = np.array([self._items[index].time for index in group])
        edges = np.array([self._items[index].extent for index in group])
        gap = np.clip(_GAP_SHARE * np.ptp(times), _LEAST_GAP, _MOST_GAP)
        checked = [row for row, index in enumerate(group) if self._is_checked[index]]
        blocks = []
        for start in range(0, len(checked), size):
            rows = checked[start : start + size]
            is_near = (times >= times[rows].min() - gap) & (times <= times[rows].max() + gap)
            is_near &= (edges[:, :2] <= edges[rows, 2:].max(0)).all(1)
            is_near &= (edges[:, 2:] >= edges[rows, :2].min(0)).all(1)
            neighbours = [group[row] for row in np.flatnonzero(is_near)]
            blocks.append(self._block([group[row] for row in rows], neighbours))
        return blocks

    def _choose(self, blocks: list[_Block], wanted: float) -> list[Subset]:
        subsets: list[Subset] = ["train"] * len(self._items)
        in_training = Counter(name for classes in self._classes for name in classes)
        training_size = len(subsets)
        validation_size = 0
        validated: set[str] = set()

        def take(block: _Block) -> bool:
            nonlocal training_size, validation_size
            leaving = [index for index in block.neighbours if subsets[index] == "train"]
            lost = Counter(name for index in leaving for name in self._classes[index])
            if len(leaving) == training_size or any(lost[name] == in_training[name] for name in lost):
                return False
            for index in leaving:
                subsets[index] = "gap"
            for index in block.members:
                subsets[index] = "val"
            in_training.subtract(lost)
            validated.update(block.classes)
            training_size -= len(leaving)
            validation_size += len(block.members)
            return True

        last_first = [block for block in reversed(blocks) if block.members]
        for name in sorted(in_training, key=lambda name: (in_training[name], name)):
            for block in last_first:
                if name in validated or (name in block.classes and take(block)):
                    break
        for block in last_first:
            comes_closer = validation_size + len(block.members) / 2 <= wanted or not validation_size
            if comes_closer and subsets[block.members[0]] != "val":
                take(block)
        return subsets
