"""A linear SVM with its cache of examples, solved by dual coordinate descent (Hsieh et al., ICML 2008).

It minimises  Σ (w - prior)² / (2 variance) + Σ cost × max(0, margin - label × w·x),  with w ≥ floor.
So w = max(floor, prior + variance × Σ alpha × label × x), and each solve starts from the last alphas.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import kernel

_MERGED = 0
"""The lesson id and tag of an example that stands for many."""
_FEWEST_MERGED = 8
"""An average of fewer windows would still show their pixels, and a shared model must not. A guess."""
_UNLIMITED_SHARE = 1e6
_EASY_SLACK = 0.1
"""An example that is this far beyond its margin is unlikely to matter again. A guess."""
_TOLERANCE = 0.03
"""How far from the optimum a margin may stay. Smaller costs epochs. A guess."""
_MAX_EPOCHS = 200
_EPOCHS_PER_FULL_PASS = 8
"""Shrinking skips the easy examples, but checks them all this often."""


class ExampleCache(NamedTuple):
    """An SVM's examples as columns, one row for each (section 4.3)."""

    features: np.ndarray
    """(n, size) int8"""
    labels: np.ndarray
    """+1 or -1"""
    shares: np.ndarray
    """The part of its label's cost that each bears."""
    margins: np.ndarray
    alphas: np.ndarray
    """The dual variables. Support vectors have alpha > 0."""
    lesson_ids: np.ndarray
    tags: np.ndarray
    """The id of the user's box, or a checksum of a mined negative's features."""

    @classmethod
    def of(
        cls, features: np.ndarray, label: int, lesson_id: int, tags: np.ndarray | int, share: float = 1.0
    ) -> ExampleCache:
        count = len(features)
        return cls(
            features,
            labels=np.full(count, label, float),
            shares=np.full(count, share, float),
            margins=np.ones(count),
            alphas=np.zeros(count),
            lesson_ids=np.full(count, lesson_id, np.int64),
            tags=np.full(count, tags, np.int64),
        )

    @classmethod
    def empty(cls, size: int) -> ExampleCache:
        return cls.of(np.empty((0, size), np.int8), 1, _MERGED, _MERGED)

    @classmethod
    def concatenate(cls, caches: Sequence[ExampleCache]) -> ExampleCache:
        return cls(*(np.concatenate(column) for column in zip(*caches, strict=True)))

    def take(self, which: np.ndarray) -> ExampleCache:
        return ExampleCache(*(column[which] for column in self))

    def dual_sum(self, mask: np.ndarray) -> np.ndarray:
        """Σ alpha × label × x over the examples of `mask`."""
        return _weighted_sum(self.features, self.alphas * self.labels * mask)


class Regulariser(NamedTuple):
    """For each weight, how freely it may leave the prior, and its lower bound."""

    variance: np.ndarray
    floor: np.ndarray


@dataclass(frozen=True)
class LinearSvm:
    """Weights, and what it takes to go on training them."""

    weights: np.ndarray
    prior: np.ndarray
    """What the weights would be with no examples."""
    examples: ExampleCache

    @classmethod
    def without_examples(cls, weights: np.ndarray) -> LinearSvm:
        """One that has these weights, and stays near them when it is trained."""
        return cls(weights, weights, ExampleCache.empty(len(weights)))

    def weights_without(self, tag: int, regulariser: Regulariser) -> np.ndarray:
        """The weights less one box's own part in them, which would hold it where it was last put."""
        own = self.examples.dual_sum(self.examples.tags == tag)
        return np.maximum(self.weights - regulariser.variance * own, regulariser.floor)

    def solve(
        self,
        examples: ExampleCache,
        regulariser: Regulariser,
        costs: tuple[float, float],
        tolerance: float = _TOLERANCE,
    ) -> LinearSvm:
        """The optimum for `examples`, given the costs of a positive and of a negative."""
        limits = examples.shares * np.where(examples.labels > 0, *costs)
        alphas = np.minimum(examples.alphas, limits)
        dual_sum = _weighted_sum(examples.features, alphas * examples.labels)
        unbounded = self.prior + regulariser.variance * dual_sum
        weights = _descend(
            examples.features,
            examples.labels,
            examples.margins,
            limits,
            alphas,
            unbounded,
            regulariser.variance,
            regulariser.floor,
            tolerance,
        )
        return LinearSvm(weights, self.prior, examples._replace(alphas=alphas))

    def shrink_cache(self, max_bytes: int, regulariser: Regulariser) -> LinearSvm:
        """The same weights with fewer examples. The easiest leave first, then the oldest negatives.

        Support vectors that leave keep their effect, as part of the prior. The negatives among them are
        also merged into one, which stops later positives from raising the background's scores.
        """
        examples = self.examples
        stays = self._worth_keeping(max_bytes // len(self.weights))
        if stays.all():
            return self
        kept = examples.take(stays)
        into_prior = examples.dual_sum(~stays)
        merging = ~stays & (examples.labels < 0) & (examples.alphas > 0)
        if merging.sum() >= _FEWEST_MERGED or (examples.tags[merging] == _MERGED).any():
            merged = self._merge_negatives(merging)
            kept = ExampleCache.concatenate([kept, merged])
            into_prior = into_prior - merged.dual_sum(np.ones(1, bool))
        return LinearSvm(self.weights, self.prior + regulariser.variance * into_prior, kept)

    def _worth_keeping(self, max_count: int) -> np.ndarray:
        examples = self.examples
        is_support = examples.alphas > 0
        slack = examples.labels * products(examples.features, self.weights) - examples.margins
        age = np.linspace(1, 0, len(slack)) + (examples.labels < 0) / 2
        # Ages are below 2, so support vectors come before all others.
        order = np.argsort(np.where(is_support, age - 2, slack), kind="stable")
        fits = np.zeros(len(order), bool)
        fits[order[:max_count]] = True
        return fits & (is_support | (slack < _EASY_SLACK))

    def _merge_negatives(self, mask: np.ndarray) -> ExampleCache:
        """Their weighted mean as one example, which lies on its margin and may never score higher."""
        alpha = self.examples.alphas[mask].sum(keepdims=True)
        mean = np.round(self.examples.dual_sum(mask) / -alpha).astype(np.int8)[None]
        merged = ExampleCache.of(mean, -1, _MERGED, _MERGED, _UNLIMITED_SHARE)
        return merged._replace(alphas=alpha, margins=-products(mean, self.weights))


@kernel
def _product(vector: np.ndarray, weights: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(vector)):
        total += np.float32(vector[index]) * weights[index]
    return total


@kernel
def products(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`features @ weights` for int8 features, without converting them first."""
    out = np.empty(len(features))
    for index in range(len(features)):
        out[index] = _product(features[index], weights)
    return out


@kernel
def _weighted_sum(features: np.ndarray, factors: np.ndarray) -> np.ndarray:
    total = np.zeros(features.shape[1], np.float32)
    for example in range(len(features)):
        factor = np.float32(factors[example])
        if factor != 0:
            for index in range(len(total)):
                total[index] += factor * np.float32(features[example, index])
    return total


@kernel
def _curvature(vector: np.ndarray, variance: np.ndarray) -> np.float32:
    """The dual objective's second derivative along one example's alpha."""
    total = np.float32(1e-12)
    for index in range(len(vector)):
        total += np.float32(vector[index]) * np.float32(vector[index]) * variance[index]
    return total


@kernel
def _update_weights(
    vector: np.ndarray,
    step: np.float32,
    variance: np.ndarray,
    floor: np.ndarray,
    unbounded: np.ndarray,
    weights: np.ndarray,
) -> None:
    for index in range(len(vector)):
        unbounded[index] += step * variance[index] * np.float32(vector[index])
        weights[index] = max(unbounded[index], floor[index])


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
    features: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
    limits: np.ndarray,
    alphas: np.ndarray,
    unbounded: np.ndarray,
    variance: np.ndarray,
    floor: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Improve `alphas` until no margin is off by `tolerance`. `unbounded` is the weights before the floor."""
    weights = np.maximum(unbounded, floor)
    order = np.arange(len(features))
    curvatures = np.zeros(len(features))
    skipped = np.zeros(len(features), np.bool_)
    for epoch in range(_MAX_EPOCHS):
        _shuffle(order, epoch)
        worst = 0.0
        is_full_pass = not skipped.any()
        for index in order:
            if skipped[index]:
                continue
            violation = margins[index] - labels[index] * _product(features[index], weights)
            if (violation <= 0 and alphas[index] <= 0) or (violation >= 0 and alphas[index] >= limits[index]):
                skipped[index] = epoch > 1 and abs(violation) > _EASY_SLACK
                continue
            if curvatures[index] == 0:
                curvatures[index] = _curvature(features[index], variance)
            alpha = min(max(alphas[index] + violation / curvatures[index], 0.0), limits[index])
            step = np.float32((alpha - alphas[index]) * labels[index])
            _update_weights(features[index], step, variance, floor, unbounded, weights)
            alphas[index] = alpha
            worst = max(worst, abs(violation))
        if worst < tolerance and is_full_pass:
            break
        if worst < tolerance or (epoch + 1) % _EPOCHS_PER_FULL_PASS == 0:
            skipped[:] = False
    return weights
