"""The counts under an audit, which fixes the predictions and draws units at random with known weights.

Each draw gives an unbiased estimate of its stratum's total: the units drawn before it, plus the predictions
of the others, plus its own error divided by its chance (Raj 1956). The predictions are first scaled by how
the earlier draws came out, which lowers the variance and adds no bias. The draws' estimates are averaged
with the weights of Farquhar, Gal and Rainforth (ICLR 2021), so that the error vanishes with the last unit.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_activeloc.measure.counting_error import CountingError, Variance
from napari_activeloc.measure.error_prior import PRIOR_UNITS
from napari_activeloc.measure.estimator import ClassEstimator
from napari_activeloc.measure.intervals import RULE_OF_THREE

FEWEST_OWN = 3
"""Strata with fewer audited units than this are corrected together, and are not tested."""
_PRIOR_OBJECTS = 3
"""So many objects are taken to have been predicted rightly, before the first draw."""
_MOST_HIDDEN = 0.2
"""The share of a count that an audit allows for errors which sit in a few units, before it has seen any."""
_HIDDEN_OBJECTS = 1.4
"""How many objects such a unit may hide, for each in a usual one."""
_EVEN_SHARE = 0.3
"""Of the audit's draws, so that errors are also met where the detector has no doubt."""


class _Correction(NamedTuple):
    """What the draws show of the unchecked units of one stratum, or of the strata that are pooled."""

    total: float
    deviations: np.ndarray
    """Of the draws. Their squares add up to the total's variance. Empty with fewer than two."""
    floor: float
    """A further standard deviation, since a few draws that agree prove little."""
    noise: float
    """The standard deviation of one unit's error, for each of its scale."""


@dataclass(frozen=True)
class AuditEstimator(ClassEstimator):
    """See the module's docstring."""

    weights: np.ndarray
    """By which the units were drawn."""
    audited: np.ndarray
    """Rows of the checked units that were drawn at random, in order."""
    expected_noise: float | None = None
    """For a forecast, in which the errors to come are not known."""

    @cached_property
    def values(self) -> np.ndarray:
        """Wrong objects are taken from the proposals evenly. Missed ones go where errors are expected."""
        proposed = np.maximum(self.predicted - self.known, 0)
        totals = np.array([each.total for each in self._corrections])
        unmarked = np.maximum(totals - self._sums(self.known), 0)
        kept = np.minimum(unmarked / np.maximum(self._sums(proposed), 1e-9), 1)
        added = np.maximum(unmarked - self._sums(proposed), 0) / np.maximum(self._scale_sums, 1e-9)
        estimated = proposed * kept[self._groups] + self.scales * added[self._groups]
        return self.known + estimated * ~self.is_checked

    def shared_error(self, rows: np.ndarray) -> CountingError:
        loadings: dict = {}
        for group, share in self._shares(rows[~self.is_checked[rows]]).items():
            correction = self._corrections[group]
            loadings[self.label, group] = np.array([share * correction.floor])
            if len(correction.deviations):  # all classes are counted in the same draws
                loadings[group] = share * correction.deviations
        return CountingError(loadings)

    def is_verified(self, stratum: int) -> bool:
        return bool(self.draws[stratum] >= FEWEST_OWN or not self.left[stratum])

    @cached_property
    def draws(self) -> np.ndarray:
        """By stratum, the number of audited units."""
        return np.bincount(self.strata[self.audited], minlength=self.strata.max() + 1)

    @cached_property
    def left(self) -> np.ndarray:
        """By stratum, the number of units that may still be drawn."""
        return np.bincount(self.strata, ~self.is_checked & (self.weights > 0))

    def after_auditing(self, rows: np.ndarray) -> AuditEstimator:
        """A forecast: as it would be if these units were audited too, and came out as expected."""
        if not len(rows):
            return self
        is_checked = self.is_checked.copy()
        is_checked[rows] = True
        draws = np.bincount(self._groups[self.audited], minlength=len(self._corrections))
        spreads = [
            each.noise**2 - self._floor_noise(n) ** 2
            for each, n in zip(self._corrections, draws, strict=True)
        ]
        seen = np.average(spreads, weights=draws) if len(self.audited) > 1 else self.prior.noise**2
        return replace(
            self,
            known=np.where(is_checked, self.values, self.known),
            is_checked=is_checked,
            predicted=self.values,
            audited=np.concatenate([self.audited, rows]),
            expected_noise=math.sqrt(max(seen, 0)),
        )

    def _margins(self, unchecked: np.ndarray) -> tuple[float, float]:
        squares = np.bincount(self._groups[unchecked], self.scales[unchecked] ** 2)
        own = sum(
            self._corrections[group].noise ** 2 * squares[group] * (1 - share)
            for group, share in self._shares(unchecked).items()
        )
        half = Variance.sum([self.shared_error(unchecked).variance, Variance(max(own, 0))]).half_width
        hidden = self._hidden_share * float(self.values[unchecked].sum())
        # False finds cannot exceed what was found, but missed objects can.
        return math.hypot(half, hidden), math.hypot(half, hidden * self._hidden_weight)

    @cached_property
    def _groups(self) -> np.ndarray:
        """Of each unit. The pooled strata are group 0."""
        is_own = self.draws >= FEWEST_OWN
        return (is_own.cumsum() * is_own)[self.strata]

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """By group, over the units that may still be drawn."""
        return np.bincount(self._groups, values * (~self.is_checked & (self.weights > 0)))

    @cached_property
    def _scale_sums(self) -> np.ndarray:
        return self._sums(self.scales)

    def _shares(self, unchecked: np.ndarray) -> dict[int, float]:
        """By group, how much of its correction falls on these units."""
        scales = np.bincount(self._groups[unchecked], self.scales[unchecked] * (self.weights[unchecked] > 0))
        return {group: scales[group] / self._scale_sums[group] for group in np.flatnonzero(scales).tolist()}

    @cached_property
    def _corrections(self) -> list[_Correction]:
        columns = np.ones(len(self.scales)), self.predicted, self.weights, self.scales, self.scales**2
        left = np.column_stack([self._sums(each) for each in columns])
        return [
            self._correction(self.audited[self._groups[self.audited] == n], *each)
            for n, each in enumerate(left)
        ]

    def _correction(
        self, drawn: np.ndarray, units: float, predicted: float, weight: float, scale: float, squares: float
    ) -> _Correction:
        """All but `drawn` are sums over the group's units that are left."""
        n = len(drawn)
        if n < 2 or not units:
            errors = np.abs(self.known - self.predicted)[drawn] / self.scales[drawn]
            noise = max(self.prior.noise, errors.max(initial=0))
            floor = noise * math.sqrt((max(self.prior.bias, 1) * scale) ** 2 + squares)
            return _Correction(predicted, np.empty(0), floor, noise)

        def with_later(values: np.ndarray, of_the_rest: float) -> np.ndarray:
            return of_the_rest + values[drawn][::-1].cumsum()[::-1]

        found = self.known[drawn]
        expected = self.predicted[drawn]
        ratios = (found.cumsum() - found + _PRIOR_OBJECTS) / (expected.cumsum() - expected + _PRIOR_OBJECTS)
        chances = self.weights[drawn] / with_later(self.weights, weight)
        totals = ratios * with_later(self.predicted, predicted) + (found - ratios * expected) / chances
        totals -= with_later(self.known, 0)
        left = units + n - np.arange(n)
        shares = 1 / (left * (left - 1))
        shares /= shares.sum()
        total = float(shares @ totals)
        sizes = with_later(self.scales, scale)
        leverage = float(np.linalg.norm(shares * sizes))
        spread = (totals - total) / sizes / math.sqrt(n - 1)
        if self.expected_noise is not None:
            spread = np.full(n, self.expected_noise / math.sqrt(n))
        floor = self._floor_noise(n)
        return _Correction(
            total, leverage * spread, leverage * floor, math.hypot(floor, np.linalg.norm(spread))
        )

    def _floor_noise(self, draws: int) -> float:
        return self.prior.noise * math.sqrt(PRIOR_UNITS / (PRIOR_UNITS + draws))

    @cached_property
    def _hidden_share(self) -> float:
        """So many of the unchecked units, or of their objects, may be wrong with none of them yet drawn."""
        if not len(self.audited):
            return _MOST_HIDDEN
        objects = np.maximum(self.predicted, self.values)
        of_objects = _undrawn_share(objects[self.audited].sum(), objects[~self.is_checked].sum())
        return max(min(_undrawn_share(len(self.audited), (~self.is_checked).sum()), _MOST_HIDDEN), of_objects)

    @cached_property
    def _hidden_weight(self) -> float:
        """The objects that such a unit may hide, for each in an unchecked one. Those are often emptier."""
        unchecked = self.values[~self.is_checked].mean()
        return _HIDDEN_OBJECTS * float(np.clip(self.values.mean() / max(unchecked, 1e-9), 1, 2))


def _undrawn_share(drawn: float, left: float) -> float:
    """The rule of three, without replacement."""
    return min(RULE_OF_THREE / math.log1p(drawn / left) / left, 1) if drawn and left else 1


def draw_order(
    estimators: Sequence[ClassEstimator], compared: Collection[int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the units that are unchecked for any class, in the order to audit them in, and their weights.

    Within a stratum they are drawn without replacement, mostly in proportion to what they add to the
    uncertainty of the classes' totals (Efraimidis and Spirakis 2006). Strata take turns by their weights,
    and the `compared` ones equally often.
    """
    rows = np.flatnonzero(~np.all([each.is_checked for each in estimators], axis=0))
    if not len(rows):
        return rows, np.empty(0)
    weights = sum(each.scales[rows] * each.prior.noise / (each.values.sum() + 1) for each in estimators)
    weights = (1 - _EVEN_SHARE) * weights / np.mean(weights) + _EVEN_SHARE
    strata = estimators[0].strata[rows]
    sums = np.bincount(strata, weights)
    is_compared = np.isin(strata, list(compared))
    if is_compared.any():
        weights[is_compared] *= sums[np.unique(strata[is_compared])].mean() / sums[strata[is_compared]]
    keys = rng.exponential(size=len(rows)) / weights
    turns = np.empty(len(rows))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        members = members[np.argsort(keys[members])]
        turns[members] = (np.arange(len(members)) + rng.random()) / weights[members].sum()
    order = np.argsort(turns, kind="stable")
    return rows[order], weights[order]
