"""Scored boxes against the truth: average precision, and the work of correcting them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import (
    SAME_OBJECT,
    Box,
    Detections,
    bounds_of,
    match,
    overlapping_pairs,
    overlaps_any,
    stack_bounds,
)


class Truth(NamedTuple):
    """The bounds of one class's true boxes in one frame."""

    objects: np.ndarray
    unsure: np.ndarray

    @classmethod
    def of(cls, boxes: Sequence[Box], label: str) -> Truth:
        own = [box for box in boxes if box.label == label]
        return cls(bounds_of(b for b in own if not b.unsure), bounds_of(b for b in own if b.unsure))


class Corrections(NamedTuple):
    """The boxes that a user must delete and draw, to get from proposals to the true objects."""

    deleted: int
    drawn: int
    objects: int

    @classmethod
    def of(cls, shown: np.ndarray, truth: Truth) -> Corrections:
        """A box on an unsure object costs nothing."""
        kept = match(shown, truth.objects) >= 0
        wrong = ~kept & ~overlaps_any(shown, truth.unsure)
        return cls(int(wrong.sum()), len(truth.objects) - int(kept.sum()), len(truth.objects))

    @classmethod
    def total(cls, parts: Sequence[Corrections]) -> Corrections:
        return cls(*np.reshape(parts, (-1, 3)).sum(0).astype(int).tolist())

    def seconds(self, delete_s: float, draw_s: float) -> float:
        return delete_s * self.deleted + draw_s * self.drawn

    def work_left(self, delete_s: float, draw_s: float) -> float:
        """As a share of drawing every box by hand."""
        return self.seconds(delete_s, draw_s) / (draw_s * max(self.objects, 1))


class Curve(NamedTuple):
    """A precision-recall curve: every candidate of many frames, best first."""

    scores: np.ndarray
    right: np.ndarray
    objects: int

    @classmethod
    def of(cls, frames: Sequence[tuple[Detections, Truth]]) -> Curve:
        """As in PASCAL VOC: an object goes to its best-scoring box, and boxes on unsure ones are left out."""
        scores = []
        right = []
        for candidates, truth in frames:
            found = candidates.best_first()
            taken = set()
            for score, nearest in zip(found.scores.tolist(), _nearest_truth(found, truth), strict=True):
                if nearest < len(truth.objects):
                    scores.append(score)
                    right.append(nearest >= 0 and nearest not in taken)
                    taken.add(nearest)
        order = np.argsort(-np.array(scores), kind="stable")
        objects = sum(len(truth.objects) for _, truth in frames)
        return cls(np.array(scores)[order], np.array(right, bool)[order], objects)

    @property
    def recall(self) -> np.ndarray:
        return np.cumsum(self.right) / max(self.objects, 1)

    @property
    def precision(self) -> np.ndarray:
        return np.cumsum(self.right) / np.arange(1, len(self.right) + 1)

    @property
    def average_precision(self) -> float:
        """VOC2007's mean over eleven levels of recall."""
        precision = self.precision
        recall = self.recall
        return float(np.mean([precision[recall >= tenth / 10].max(initial=0) for tenth in range(11)]))

    def least_work(self, delete_s: float, draw_s: float) -> float:
        """The work left at the threshold that is best in hindsight."""
        saved = np.cumsum(np.where(self.right, draw_s, -delete_s)).max(initial=0)
        return (draw_s * self.objects - saved) / (draw_s * max(self.objects, 1))


def _nearest_truth(found: Detections, truth: Truth) -> list[int]:
    """For each candidate, the row that it overlaps most among the objects and then the unsure, or -1."""
    rows, columns, overlaps = overlapping_pairs(found.bounds, stack_bounds(truth), SAME_OBJECT - 1e-9)
    order = np.argsort(overlaps, kind="stable")
    nearest = dict(zip(rows[order].tolist(), columns[order].tolist(), strict=True))
    return [nearest.get(row, -1) for row in range(len(found))]
