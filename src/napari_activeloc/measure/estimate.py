"""The estimators of all classes over one state of a project, and the index that follows from them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.scan import Outcome
from napari_activeloc.inference.proposals import ClassPairs
from napari_activeloc.measure import intervals
from napari_activeloc.measure.appearance import UNFAMILIAR
from napari_activeloc.measure.audit_estimator import AuditEstimator, draw_order
from napari_activeloc.measure.audit_plan import AuditPlan
from napari_activeloc.measure.error_prior import ErrorPrior
from napari_activeloc.measure.estimator import ClassEstimator, HeldOutEstimator
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.tally import CHECKED, OUTDATED, PREDICTED, Tally, rows_by
from napari_activeloc.measure.wells import Well

_NO_STRATUM = -1
_MOST_STRAYS = 10
"""An audit lapses once the user has checked more units beside its order than this, and than in it. The
model has then learned so much that its present predictions serve better than the audit's. A guess."""
_LOOK_AHEAD = 5
"""A unit this far past the checked ones in the order is no stray: the user has passed over a few."""


class HeldOut(NamedTuple):
    """How one class's models did on frames that they had not learned from."""

    outcomes: Sequence[Outcome]
    """Oldest first."""
    strata: Sequence[int | None]
    """Of the last ones. The others came with a borrowed model."""

    def prior(self, checked_counts: np.ndarray, stratum: int | None) -> ErrorPrior:
        """For one stratum, whose own frames count most, or for all."""
        strata = [None] * len(self.outcomes) + list(self.strata)
        is_own = [each is not None and stratum in (None, each) for each in strata[len(self.strata) :]]
        outcomes = [each for _, each in sorted(zip(is_own, self.outcomes, strict=True), key=itemgetter(0))]
        return ErrorPrior.fit(outcomes, sum(is_own), bool(len(checked_counts))).knowing(checked_counts)


class Index(NamedTuple):
    """The ratio of two sets of classes, such as mitotic over mitotic and interphase."""

    part: list[str]
    whole: list[str]

    def of(self, totals: Mapping[str, float]) -> float | None:
        whole = sum(totals[label] for label in self.whole)
        return sum(totals[label] for label in self.part) / whole if whole else None

    def each_object_once(self, overlapping: ClassPairs) -> Index:
        """Where mitotic cells are boxed as cells too, "all" is the cells alone."""
        others = [label for label in self.whole if label not in self.part]
        nested = {label for label in self.part if any((label, other) in overlapping for other in others)}
        return Index(self.part, [label for label in self.whole if label not in nested])


@dataclass(frozen=True)
class Estimate:
    """Every number that the project gives comes from here. `rows` are rows of the tally's units."""

    tally: Tally
    wells: list[Well]
    """Of each unit."""
    estimators: Mapping[str, ClassEstimator]
    index: Index | None
    is_share: bool
    """Whether each object of the index's part is in its whole."""
    is_readable: np.ndarray
    order: np.ndarray | None = None
    """The rows in the audit's order. None without an audit."""
    compared: frozenset[int] = frozenset()
    """The strata that are compared with one another."""

    @cached_property
    def all_rows(self) -> np.ndarray:
        return np.flatnonzero(self.is_readable | (self.tally.status == CHECKED).all(1))

    @cached_property
    def rows_of_frames(self) -> dict[int, np.ndarray]:
        return rows_by([unit.frame for unit in self.tally.units])

    @property
    def audited(self) -> int:
        first = next(iter(self.estimators.values()))
        return len(first.audited) if isinstance(first, AuditEstimator) else 0

    def is_counted(self, label: str, rows: np.ndarray) -> np.ndarray:
        return self.tally.status[rows, self.tally.labels.index(label)] >= OUTDATED

    def total(self, labels: Sequence[str], rows: np.ndarray) -> Interval:
        """It has no upper limit while any of the units is neither checked nor predicted."""
        totals = [self._class_total(label, rows) for label in labels]
        value = sum(each.value for each in totals)
        below = math.hypot(*(each.below for each in totals))
        return Interval(value, value - below, value + math.hypot(*(each.above for each in totals)))

    def index_of(self, rows: np.ndarray) -> Interval | None:
        """None without an index, or while its whole is less than one object."""
        if self.index is None:
            return None
        part = self.total(self.index.part, rows)
        whole = self.total(self.index.whole, rows)
        if whole.value < 1:
            return None
        if set(self.index.part) <= set(self.index.whole):
            rest = [label for label in self.index.whole if label not in self.index.part]
            return intervals.share(part, self.total(rest, rows))
        return intervals.ratio(part, whole).clipped(1 if self.is_share else math.inf)

    def after_auditing(self, rows: np.ndarray) -> Estimate:
        """A forecast. See `AuditEstimator.after_auditing`."""
        estimators = {
            label: each.after_auditing(rows) if isinstance(each, AuditEstimator) else each
            for label, each in self.estimators.items()
        }
        return replace(self, estimators=estimators, tally=_as_predicted(self.tally, self.all_rows))

    def _class_total(self, label: str, rows: np.ndarray) -> Interval:
        estimator = self.estimators[label]
        is_counted = self.is_counted(label, rows)
        total = estimator.total(rows[is_counted])
        if is_counted.all():
            return total
        drafted = float(estimator.known[rows[~is_counted]].sum())
        return Interval(total.value + drafted, total.value - total.below + drafted, math.inf)


def before_audit(
    tally: Tally, strata: np.ndarray, records: Sequence[HeldOut], novelty: np.ndarray
) -> dict[str, ClassEstimator]:
    """From the stored predictions. `strata` and `novelty` are of each unit, and `records` of each class."""
    estimators: dict[str, ClassEstimator] = {}
    for column, (label, record) in enumerate(zip(tally.labels, records, strict=True)):
        status = tally.status[:, column]
        known = tally.known[:, column]
        is_checked = status == CHECKED
        prior = record.prior(known[is_checked], None)
        own_priors = {
            stratum: record.prior(known[is_checked], stratum)
            for stratum in np.unique(strata[is_checked]).tolist()
        }
        unchecked_prior = record.prior(known[is_checked], _NO_STRATUM)
        predicted = tally.shown[:, column]
        doubt = tally.doubt[:, column]
        estimators[label] = HeldOutEstimator(
            label,
            known,
            is_checked,
            predicted,
            prior.scales(predicted, doubt, np.where(status >= OUTDATED, novelty, 1)),
            strata,
            novelty >= UNFAMILIAR,
            prior,
            doubt,
            novelty,
            dict.fromkeys(np.unique(strata).tolist(), unchecked_prior) | own_priors,
        )
    return estimators


def planned_audit(estimate: Estimate, object_side: float | None, rng: np.random.Generator) -> AuditPlan:
    """An order for all readable units that are still to be checked."""
    estimators = list(estimate.estimators.values())
    order, weights = draw_order(estimators, estimate.compared, rng)
    weights = weights[estimate.is_readable[order]]
    order = order[estimate.is_readable[order]]
    return AuditPlan(
        [estimate.tally.units[row] for row in order.tolist()],
        np.column_stack([each.predicted[order] for each in estimators]),
        np.column_stack([each.scales[order] for each in estimators]),
        weights,
        estimators[0].is_unfamiliar[order],
        [each.prior for each in estimators],
        object_side,
        bool((estimate.tally.status[order] >= PREDICTED).all()),
    )


def under_audit(
    tally: Tally, strata: np.ndarray, plan: AuditPlan, is_readable: np.ndarray
) -> tuple[Tally, dict[str, ClassEstimator], np.ndarray] | None:
    """With the audit's predictions, and its order as rows. None if the audit no longer holds."""
    row_of = {unit: row for row, unit in enumerate(tally.units)}
    kept = [place for place, unit in enumerate(plan.units) if unit in row_of]
    order = np.array([row_of[plan.units[place]] for place in kept], int)
    is_checked = (tally.status == CHECKED).all(1)
    if np.setdiff1d(np.flatnonzero(is_readable & ~is_checked), order).size:
        return None
    audited = order[np.logical_and.accumulate(is_checked[order])]
    strays = is_checked[order[is_checked[order].sum() + _LOOK_AHEAD :]].sum()
    if strays > max(_MOST_STRAYS, len(audited)):
        return None

    def at_rows(planned: np.ndarray, otherwise: float) -> np.ndarray:
        values = np.full(len(tally.units), otherwise, planned.dtype)
        values[order] = planned[kept]
        return values

    estimators: dict[str, ClassEstimator] = {
        label: AuditEstimator(
            label,
            tally.known[:, column],
            tally.status[:, column] == CHECKED,
            at_rows(plan.predicted[:, column], 0),
            at_rows(plan.scales[:, column], 1),
            strata,
            at_rows(plan.is_unfamiliar, False),
            plan.priors[column],
            at_rows(plan.weights, 0),
            audited,
        )
        for column, label in enumerate(tally.labels)
    }
    if plan.has_predictions or len(audited):
        tally = _as_predicted(tally, order)
    return tally, estimators, order


def _as_predicted(tally: Tally, rows: np.ndarray) -> Tally:
    status = tally.status.copy()
    status[rows] = status[rows].clip(min=PREDICTED)
    return replace(tally, status=status)
