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
    """One class in one frame."""

    objects: np.ndarray
    unsure: np.ndarray

    @classmethod
    def of(cls, boxes: Sequence[Box], label: str) -> Truth:
        own = [box for box in boxes if box.label == label]
        return cls(bounds_of(b for b in own if not b.unsure), bounds_of(b for b in own if b.unsure))


class Corrections(NamedTuple):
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
    """Every candidate of many frames, best first."""

    scores: np.ndarray
    right: np.ndarray
    objects: int

    @classmethod
    def of(cls, frames: Sequence[tuple[Detections, Truth]]) -> Curve:
        """As in PASCAL VOC: an object goes to its best-scoring box, and boxes on unsure ones are left out."""
        scores, right = [], []
        for found, truth in frames:
            found, taken = found.best_first(), set()
            rows, columns, overlaps = overlapping_pairs(found.bounds, stack_bounds(truth), SAME_OBJECT - 1e-9)
            order = np.argsort(overlaps, kind="stable")
            nearest = dict(zip(rows[order].tolist(), columns[order].tolist(), strict=True))
            for row, score in enumerate(found.scores.tolist()):
                if (column := nearest.get(row, -1)) < len(truth.objects):
                    scores.append(score)
                    right.append(column >= 0 and column not in taken)
                    taken.add(column)
        order = np.argsort(-np.array(scores), kind="stable")
        return cls(
            np.array(scores)[order], np.array(right, bool)[order], sum(len(t.objects) for _, t in frames)
        )

    @property
    def recall(self) -> np.ndarray:
        return np.cumsum(self.right) / max(self.objects, 1)

    @property
    def precision(self) -> np.ndarray:
        return np.cumsum(self.right) / np.arange(1, len(self.right) + 1)

    @property
    def average_precision(self) -> float:
        """VOC2007's mean over eleven levels of recall."""
        precision, recall = self.precision, self.recall
        return float(np.mean([precision[recall >= tenth / 10].max(initial=0) for tenth in range(11)]))

    def least_work(self, delete_s: float, draw_s: float) -> float:
        """The work left at the threshold that is best in hindsight."""
        saved = np.cumsum(np.where(self.right, draw_s, -delete_s)).max(initial=0)
        return (draw_s * self.objects - saved) / (draw_s * max(self.objects, 1))
