"""The one estimator behind every count: for a frame, a well, a condition or the whole collection.

The collection is cut into units: frames, or regions of a large frame. A checked unit is known. In any other,
one class's true count is

    predicted + scale * (shared effects + noise),

where the scale grows with the detector's doubt there and with how unlike the checked frames it looks. The
effects are shared by all units, by those of one condition, by the unfamiliar ones, and by those of like
scale. This is a Bayesian linear model with an unknown variance, so intervals are Student's, and they hold
whenever the user chooses to stop.

Before an audit the estimate is the number of objects shown, and its interval comes from how far that was off
in held-out frames. An audit fixes the predictions,
draws units in proportion to their scales, and updates the effects from their errors. The mean of those
scaled errors is the estimator of DISCount with the predictions as control variates (Perez, Maji and Sheldon,
AAAI 2024). Unlike in active measurement (arXiv 2507.01372), later learning does not enter it, so nothing is
scanned again while the audit runs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_activeloc.measure.intervals import RULE_OF_THREE, Interval, poisson, student_quantile
from napari_activeloc.store.scan_store import HeldOutRecord

# Larger values of all these give wider intervals and longer audits. They were set by the coverage that
# benchmarks/intervals.py measures on public sets, unless they are called guesses.
_SCALE_FLOOR = 0.3
"""In objects. Even a unit without a candidate may hold one."""
_SCALE_PER_OBJECT = 0.05
_SCALE_PER_UNFAMILIAR_OBJECT = 0.5
_USUAL_NOISE = 0.45
"""The noise that an audit expects, until it has seen some."""
_FRAME_SPREAD = 0.3
_MISTAKE_SPREAD = 0.6
"""In logs, how far one held-out frame may mislead about the others: this much, and this share of its
mistakes. With these, 19 of 20 totals held on seven public sets, after 2 to 16 frames."""
_OVERLOOKED_POWER = 3
"""The higher, the worse a detector must be before its low counts are distrusted."""
_PRIOR_UNITS = 3
"""How many audited units the held-out frames are worth for the noise."""
_CONDITION_VARIANCE = 0.3
_UNFAMILIAR_VARIANCE = 1.0
_SCALE_VARIANCE = 0.1
"""Of the effects, in units of the noise's variance. Guesses."""
_MOST_HIDDEN = 0.2
"""The share of a count that an audit allows for errors which sit in a few units, before it has seen any."""
_HIDDEN_OBJECTS = 1.4
"""How many objects such a unit may hide, for each in a usual one."""
_EVEN_SHARE = 0.3
"""Of the audit's draws, so that errors are also met where the detector has no doubt."""


def error_scale(predicted: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """In objects. Mistakes in one frame go together, so it grows with the doubt and not only its root."""
    return _SCALE_FLOOR + np.sqrt(doubt) + doubt / 2 + _SCALE_PER_OBJECT * predicted


class ErrorPrior(NamedTuple):
    """What held-out frames say about one class's errors, in units of `error_scale`."""

    noise: float = _USUAL_NOISE
    """The standard deviation from one unit to the next."""
    bias: float = 1.5
    """The standard deviation of what all units share, in units of the noise."""
    frames: float = 0.0
    """How many held-out frames it rests on, in effect."""
    usual_count: float = 0.0
    """Of objects in one unit."""
    highest_usual_count: float = 0.0
    """Its upper bound, going by the checked units alone."""
    overlooked: float = 0.0
    """The share of the held-out objects that were not proposed."""
    below: float = math.inf
    above: float = math.inf
    """In logs, how far the true number of objects may be from the number proposed."""

    @classmethod
    def fit(cls, record: HeldOutRecord | None, has_checked: bool) -> ErrorPrior:
        """`has_checked` says whether the user has checked any frame or region of this project."""
        outcomes = np.reshape(record.outcomes if record else [], (-1, 3))
        if not len(outcomes):
            spread = _FRAME_SPREAD + 2 * _MISTAKE_SPREAD if has_checked else math.inf
            return cls(below=spread, above=spread)
        # Later frames met a model more like today's.
        weights = np.arange(1, len(outcomes) + 1) ** 2.0
        frames = float(weights.sum() ** 2 / (weights @ weights))
        if record and record.own < len(outcomes):  # another experiment's frames are worth one of ours
            frames = min(frames, record.own + 1)
        right, wrong, missed = (frames * weights @ outcomes / weights.sum()).tolist()
        bias = math.log((right + missed + 1) / (right + wrong + 1))
        mistakes = (wrong + missed + 1) / (2 * right + wrong + missed + 2)
        spread = (_FRAME_SPREAD + _MISTAKE_SPREAD * mistakes) / math.sqrt(frames)
        return cls(
            bias=math.sqrt(1.5 / frames + 0.1),
            frames=frames,
            usual_count=(right + missed) / frames,
            overlooked=missed / (right + missed) if right + missed else 1,
            below=spread - min(bias, 0),
            above=spread + max(bias, 0),
        )

    def knowing(self, counts: np.ndarray) -> ErrorPrior:
        """With the counts of the checked units. A class that none of them holds follows the rule of three."""
        if not len(counts):
            return self
        highest = poisson(round(counts.sum())).scaled(1 / len(counts)).high or 0
        known = self._replace(usual_count=float(counts.mean()), highest_usual_count=highest)
        if counts.any() or self.frames:
            return known
        bound_per_unit = student_quantile(_PRIOR_UNITS + len(counts)) * self.noise * _SCALE_FLOOR
        return known._replace(
            overlooked=1, bias=RULE_OF_THREE / len(counts) / bound_per_unit, frames=len(counts)
        )

    def unseen(self, predicted: np.ndarray) -> np.ndarray:
        """Objects that each unit may hide. A detector that sees next to nothing has no doubt either."""
        return self.overlooked**_OVERLOOKED_POWER * np.maximum(self.highest_usual_count - predicted, 0)

    def unknown(self, predicted: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """Of units whose novelty goes from 0 to 1. An unfamiliar one may hold about as much as any other."""
        return _SCALE_PER_UNFAMILIAR_OBJECT * novelty * np.maximum(predicted, self.usual_count)

    def scales(self, predicted: np.ndarray, doubt: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        return (
            error_scale(predicted, doubt)
            + self.unseen(predicted)
            + self.unknown(predicted, novelty) / self.noise
        )


@dataclass(frozen=True)
class ClassEstimator:
    """One class's counts. All arrays have one entry for each unit."""

    known: np.ndarray
    """The user's boxes. In a checked unit that is the count."""
    is_checked: np.ndarray
    predicted: np.ndarray
    """With the user's boxes. Under an audit, as at its start."""
    scales: np.ndarray
    conditions: np.ndarray
    """Numbers from 0."""
    is_unfamiliar: np.ndarray
    prior: ErrorPrior
    audited: np.ndarray | None = None
    """Rows of the checked units that were drawn at random. None without an audit."""
    doubt: np.ndarray | None = None
    novelty: np.ndarray | None = None
    """These two give the intervals without an audit."""
    fixed_noise: float | None = None
    """For a forecast, in which the errors to come are not known."""

    @cached_property
    def values(self) -> np.ndarray:
        """The best estimate of each unit. Every total is a sum of these."""
        corrected = self.predicted + self.scales * self._at_units(self._effects)
        return np.where(self.is_checked, self.known, np.maximum(corrected, self.known))

    def total(self, rows: np.ndarray | None = None) -> Interval:
        """Of these units, or of all."""
        rows = np.arange(len(self.known)) if rows is None else rows
        value = float(self.values[rows].sum())
        unchecked = rows[~self.is_checked[rows]]
        if not len(unchecked):
            return Interval(value, value, value)
        if self.audited is None:
            return self._unaudited_total(value, float(self.known[rows].sum()), unchecked)
        scales = self.scales[unchecked]
        variance = scales @ scales + self._shared_variance(unchecked, scales)
        half = self._quantile * self.noise * math.sqrt(variance)
        estimated = float(self.values[unchecked].sum())
        # False finds cannot exceed what was found, but missed objects can.
        below = math.hypot(half, self._hidden_share * estimated)
        above = math.hypot(half, self._hidden_share * estimated * self._hidden_weight)
        return Interval(value, max(value - below, float(self.known[rows].sum())), value + above)

    def _unaudited_total(self, value: float, known: float, unchecked: np.ndarray) -> Interval:
        assert self.doubt is not None
        assert self.novelty is not None
        prior = self.prior
        if prior.above == math.inf:
            return Interval(value, known, math.inf)
        shown = self.predicted[unchecked]
        proposed = value - known
        doubt = self.doubt[unchecked]
        # The first is by chance in each unit, and the others are shared.
        errors = [
            float(np.linalg.norm(1 + 2 * np.sqrt(doubt) + doubt)),
            2 * prior.unknown(shown, self.novelty[unchecked]).sum(),
        ]
        # A detector that has never been tried may see nothing of what the checked units suggest.
        at_stake = proposed if prior.frames else max(proposed, prior.usual_count * len(unchecked) / 2)
        below = math.hypot(*errors, proposed * -math.expm1(-prior.below))
        above = math.hypot(*errors, at_stake * math.expm1(prior.above), prior.unseen(shown).sum())
        return Interval(value, max(value - below, known), value + above)

    def relative_bias(self, rows: np.ndarray, other_rows: np.ndarray) -> float:
        """The standard deviation of how differently two groups of units are miscounted, as a share."""
        parts = []
        weights = []
        for group, sign in ((rows, 1), (other_rows, -1)):
            unchecked = group[~self.is_checked[group]]
            parts.append(unchecked)
            weights.append(sign * self.scales[unchecked] / max(self.values[group].sum(), 1))
        return self.noise * math.sqrt(self._shared_variance(np.concatenate(parts), np.concatenate(weights)))

    def after_auditing(self, rows: np.ndarray) -> ClassEstimator:
        """A forecast: as it would be if these units were audited too, and came out as expected."""
        is_checked = self.is_checked.copy()
        is_checked[rows] = True
        known = self.known.copy()
        known[rows] = self.values[rows]
        audited = np.concatenate([self._sample, rows])
        return replace(self, known=known, is_checked=is_checked, audited=audited, fixed_noise=self.noise)

    @cached_property
    def noise(self) -> float:
        """The standard deviation of the scaled errors around the effects."""
        if self.fixed_noise is not None:
            return self.fixed_noise
        unexplained = self._errors @ (self._errors - self._at_units(self._effects)[self._sample])
        variance = _PRIOR_UNITS * self.prior.noise**2 + unexplained
        return math.sqrt(variance / (_PRIOR_UNITS + len(self._sample)))

    @property
    def _sample(self) -> np.ndarray:
        return np.empty(0, int) if self.audited is None else self.audited

    @cached_property
    def _quantile(self) -> float:
        return student_quantile(_PRIOR_UNITS + len(self._sample))

    @cached_property
    def _hidden_share(self) -> float:
        """So many of the unchecked units may be wholly wrong, and still none of them have been drawn."""
        if not len(self._sample):
            return _MOST_HIDDEN
        left = int((~self.is_checked).sum())
        return min(RULE_OF_THREE / math.log1p(len(self._sample) / left) / left, _MOST_HIDDEN)

    @cached_property
    def _hidden_weight(self) -> float:
        """What a spoiled unit may hide, in counts of an unchecked one. Those are often the emptier ones."""
        unchecked = self.values[~self.is_checked].mean()
        return _HIDDEN_OBJECTS * float(np.clip(self.values.mean() / max(unchecked, 1e-9), 1, 2))

    @cached_property
    def _errors(self) -> np.ndarray:
        return ((self.known - self.predicted) / self.scales)[self._sample]

    @cached_property
    def _features(self) -> np.ndarray:
        """(unit, 3) for the effects that come before those of the conditions."""
        in_play = ~self.is_checked
        in_play[self._sample] = True
        logs = np.log(self.scales)
        centre = np.average(logs[in_play], weights=self.scales[in_play]) if in_play.any() else 0
        return np.column_stack([np.ones(len(logs)), self.is_unfamiliar, logs - centre])

    @cached_property
    def _covariance(self) -> np.ndarray:
        """Of the effects, in units of the noise's variance. An audit does not trust the prior's bias."""
        bias = self.prior.bias if self.audited is None else max(self.prior.bias, 1.0)
        of_conditions = [_CONDITION_VARIANCE] * self._condition_count
        variances = np.array([bias**2, _UNFAMILIAR_VARIANCE, _SCALE_VARIANCE, *of_conditions])
        if not len(self._sample):
            return np.diag(variances)
        return np.linalg.inv(np.diag(1 / variances) + self._design.T @ self._design)

    @cached_property
    def _condition_count(self) -> int:
        """A lone condition needs no effect of its own."""
        highest = int(self.conditions.max(initial=0))
        return highest + 1 if highest else 0

    @cached_property
    def _design(self) -> np.ndarray:
        """(audited unit, effect)"""
        in_condition = self.conditions[self._sample, None] == np.arange(self._condition_count)
        return np.hstack([self._features[self._sample], in_condition])

    @cached_property
    def _effects(self) -> np.ndarray:
        return self._covariance @ (self._design.T @ self._errors)

    def _at_units(self, effects: np.ndarray) -> np.ndarray:
        common, by_condition = np.split(effects, [self._features.shape[1]])
        return self._features @ common + (by_condition[self.conditions] if len(by_condition) else 0)

    def _shared_variance(self, rows: np.ndarray, weights: np.ndarray) -> float:
        """Of a weighted sum of these units' effects."""
        by_condition = np.bincount(self.conditions[rows], weights, self._condition_count)
        loadings = np.concatenate([weights @ self._features[rows], by_condition[: self._condition_count]])
        used = np.flatnonzero(loadings)
        return max(float(loadings[used] @ self._covariance[np.ix_(used, used)] @ loadings[used]), 0.0)


def draw_order(estimators: Sequence[ClassEstimator], rng: np.random.Generator) -> np.ndarray:
    """Rows of the units that are unchecked for any class, in the order in which to audit them.

    Within a condition they are drawn without replacement, mostly in proportion to what they add to the
    uncertainty of the classes' totals (Efraimidis and Spirakis 2006). Conditions take turns by their weights.
    """
    rows = np.flatnonzero(~np.all([each.is_checked for each in estimators], axis=0))
    if not len(rows):
        return rows
    weights = sum(each.scales[rows] * each.prior.noise / (each.values.sum() + 1) for each in estimators)
    weights = (1 - _EVEN_SHARE) * weights + _EVEN_SHARE * np.mean(weights)
    keys = rng.exponential(size=len(rows)) / weights
    conditions = estimators[0].conditions[rows]
    turns = np.empty(len(rows))
    for condition in np.unique(conditions):
        members = np.flatnonzero(conditions == condition)
        members = members[np.argsort(keys[members])]
        turns[members] = (np.arange(len(members)) + rng.random()) / weights[members].sum()
    return rows[np.argsort(turns, kind="stable")]
