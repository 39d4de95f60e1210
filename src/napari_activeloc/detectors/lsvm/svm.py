"""A linear SVM with its cache of examples, solved by dual coordinate descent (Hsieh et al., ICML 2008).

It minimises  Σ (w - prior)² / (2 freedom) + Σ cost × max(0, margin - label × w·row),  with w ≥ floor.
So w = max(floor, prior + freedom × Σ alpha × label × row), and each solve starts from the last alphas.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import kernel

NOBODY = 0
"""The lesson and tag of an example that stands for many."""
_FEWEST_MERGED = 8
_MAX_EPOCHS = 200


class Examples(NamedTuple):
    rows: np.ndarray
    """(n, size) int8"""
    labels: np.ndarray
    """+1 or -1"""
    shares: np.ndarray
    """The part of its label's cost that each bears."""
    margins: np.ndarray
    alphas: np.ndarray
    lessons: np.ndarray
    tags: np.ndarray
    """A positive's object, or a checksum of a negative's row."""

    @classmethod
    def of(
        cls, rows: np.ndarray, label: int, lesson: int, tags: np.ndarray | int, share: float = 1.0
    ) -> Examples:
        ones, whole = np.ones(len(rows)), np.ones(len(rows), np.int64)
        return cls(rows, label * ones, share * ones, ones, 0 * ones, lesson * whole, tags * whole)

    @classmethod
    def none(cls, size: int) -> Examples:
        return cls.of(np.empty((0, size), np.int8), 1, NOBODY, NOBODY)

    @classmethod
    def joined(cls, groups: Sequence[Examples]) -> Examples:
        return cls(*map(np.concatenate, zip(*groups, strict=True)))

    def take(self, which: np.ndarray) -> Examples:
        return Examples(*(column[which] for column in self))

    def total(self, which: np.ndarray) -> np.ndarray:
        """Σ alpha × label × row over the examples of the mask `which`."""
        return _weighted_sum(self.rows, self.alphas * self.labels * which)


class Penalty(NamedTuple):
    freedom: np.ndarray
    floor: np.ndarray


@dataclass(frozen=True)
class Svm:
    weights: np.ndarray
    prior: np.ndarray
    examples: Examples

    def without(self, tag: int, penalty: Penalty) -> np.ndarray:
        """The weights less one object's own pull on them, which would hold it where it was last put."""
        own = self.examples.total(self.examples.tags == tag)
        return np.maximum(self.weights - penalty.freedom * own, penalty.floor)

    def forgetting(self, lessons: Sequence[int]) -> Svm:
        """Without those lessons' negatives. The weights follow at the next solve."""
        examples = self.examples
        return replace(
            self, examples=examples.take((examples.labels > 0) | ~np.isin(examples.lessons, lessons))
        )

    def solved(
        self, examples: Examples, penalty: Penalty, costs: tuple[float, float], tolerance: float = 0.03
    ) -> Svm:
        """The optimum for `examples`, given the costs of a positive and of a negative."""
        limits = examples.shares * np.where(examples.labels > 0, *costs)
        alphas = np.minimum(examples.alphas, limits)
        free = self.prior + penalty.freedom * _weighted_sum(examples.rows, alphas * examples.labels)
        weights = _descend(
            examples.rows, examples.labels, examples.margins, limits, alphas, free, *penalty, tolerance
        )
        return Svm(weights, self.prior, examples._replace(alphas=alphas))

    def trimmed(self, max_bytes: int, penalty: Penalty) -> Svm:
        """The same weights with fewer examples. The easiest leave first, then the oldest negatives.

        Support vectors that leave keep their pull, as part of the prior. The negatives among them are
        also merged into one, which stops later positives from raising the background's scores.
        """
        examples = self.examples
        slack = examples.labels * products(examples.rows, self.weights) - examples.margins
        age = np.linspace(1, 0, len(slack)) + (examples.labels < 0) / 2
        order = np.argsort(np.where(examples.alphas > 0, age - 2, slack), kind="stable")
        stays = np.zeros(len(order), bool)
        stays[order[: max_bytes // len(self.weights)]] = True
        stays &= (examples.alphas > 0) | (slack < 0.1)
        if stays.all():
            return self
        kept, pull = examples.take(stays), examples.total(~stays)
        merging = ~stays & (examples.labels < 0) & (examples.alphas > 0)
        if merging.sum() >= _FEWEST_MERGED or (examples.tags[merging] == NOBODY).any():
            alpha = examples.alphas[merging].sum(keepdims=True)
            row = np.round(examples.total(merging) / -alpha).astype(np.int8)[None]
            merged = Examples.of(row, -1, NOBODY, NOBODY, share=1e6)
            merged = merged._replace(alphas=alpha, margins=-products(row, self.weights))
            kept, pull = Examples.joined([kept, merged]), pull - merged.total(np.ones(1, bool))
        return Svm(self.weights, self.prior + penalty.freedom * pull, kept)


@kernel
def _product(row: np.ndarray, weights: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(row)):
        total += np.float32(row[index]) * weights[index]
    return total


@kernel
def products(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.empty(len(rows))
    for index in range(len(rows)):
        out[index] = _product(rows[index], weights)
    return out


@kernel
def _weighted_sum(rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    total = np.zeros(rows.shape[1], np.float32)
    for row in range(len(rows)):
        factor = np.float32(factors[row])
        if factor != 0:
            for index in range(len(total)):
                total[index] += factor * np.float32(rows[row, index])
    return total


@kernel
def _curvature(row: np.ndarray, freedom: np.ndarray) -> np.float32:
    total = np.float32(1e-12)
    for index in range(len(row)):
        total += np.float32(row[index]) * np.float32(row[index]) * freedom[index]
    return total


@kernel
def _move(
    row: np.ndarray,
    step: np.float32,
    freedom: np.ndarray,
    floor: np.ndarray,
    free: np.ndarray,
    weights: np.ndarray,
) -> None:
    for index in range(len(row)):
        free[index] += step * freedom[index] * np.float32(row[index])
        weights[index] = max(free[index], floor[index])


@kernel
def _shuffle(order: np.ndarray, epoch: int) -> None:
    """A fixed shuffle for each epoch, from a linear congruential generator."""
    state = epoch
    for last in range(len(order) - 1, 0, -1):
        state = (state * 1103515245 + 12345) % 2**31
        other = (state >> 8) % (last + 1)
        order[last], order[other] = order[other], order[last]


@kernel
def _descend(
    rows: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
    limits: np.ndarray,
    alphas: np.ndarray,
    free: np.ndarray,
    freedom: np.ndarray,
    floor: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Improve `alphas` until no margin is off by `tolerance`. `free` is the weights before the floor."""
    weights, order, curvatures = np.maximum(free, floor), np.arange(len(rows)), np.zeros(len(rows))
    settled = np.zeros(len(rows), np.bool_)
    for epoch in range(_MAX_EPOCHS):
        _shuffle(order, epoch)
        worst, whole = 0.0, not settled.any()
        for at in order:
            if settled[at]:
                continue
            lack = margins[at] - labels[at] * _product(rows[at], weights)
            if (lack <= 0 and alphas[at] <= 0) or (lack >= 0 and alphas[at] >= limits[at]):
                settled[at] = epoch > 1 and abs(lack) > 0.1
                continue
            curvatures[at] = curvatures[at] or _curvature(rows[at], freedom)
            alpha = min(max(alphas[at] + lack / curvatures[at], 0.0), limits[at])
            _move(rows[at], np.float32((alpha - alphas[at]) * labels[at]), freedom, floor, free, weights)
            alphas[at], worst = alpha, max(worst, abs(lack))
        if worst < tolerance and whole:
            break
        if worst < tolerance or epoch % 8 == 7:
            settled[:] = False
    return weights
