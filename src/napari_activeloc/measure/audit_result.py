"""What an audit has shown, and how much of it is left."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.measure.estimate import Estimate
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.tally import CHECKED

USUAL_PRECISION = 0.1
FEWEST_AUDITED = 5


@dataclass(frozen=True)
class AuditResult:
    """Totals over all frames. In a large frame, what is counted here as a frame is a region."""

    audited: int
    totals: dict[str, Interval]
    index: Interval | None
    frames_needed: int
    """About how many more, for the index or else every total to be within the wanted share, and for
    each condition that is compared to have frames of its own."""


def audit_result(estimate: Estimate, within: float) -> AuditResult | None:
    """None without an audit."""
    if not isinstance(within, int | float) or not 0 <= within < np.inf:
        raise ActiveLocError(
            f"How exact the result must be is a share, such as 0.1 for ±10%, not {within!r}."
        )
    if estimate.order is None:
        return None
    totals = {label: estimate.total([label], estimate.all_rows) for label in estimate.tally.labels}
    index = estimate.index_of(estimate.all_rows)
    return AuditResult(estimate.audited, totals, index, units_needed(estimate, within))


def units_needed(estimate: Estimate, within: float) -> int:
    """How many more units of the audit's order must be checked, if they come out as expected."""
    assert estimate.order is not None
    coming = estimate.order[estimate.audited :]
    is_open = (estimate.tally.status[coming] != CHECKED).any(1)

    def is_enough(count: int) -> bool:
        return _is_exact_enough(estimate.after_auditing(coming[:count]), within)

    fewest = _fewest_to_come(estimate, estimate.order)
    count = fewest if is_enough(fewest) else bisect_left(range(len(coming)), True, fewest, key=is_enough)
    return int(is_open[:count].sum())


def _fewest_to_come(estimate: Estimate, order: np.ndarray) -> int:
    """Until the whole, and each stratum that is compared, has had its fewest draws."""
    strata = next(iter(estimate.estimators.values())).strata[order]
    runs = [np.arange(len(order)), *(np.flatnonzero(strata == each) for each in estimate.compared)]
    last = max((int(places[:FEWEST_AUDITED][-1]) for places in runs if len(places)), default=-1)
    return max(last + 1 - estimate.audited, 0)


def _is_exact_enough(estimate: Estimate, within: float) -> bool:
    """Zero is never within any share of itself, so what was never found is not waited for."""
    rows = estimate.all_rows
    totals = {label: estimate.total([label], rows) for label in estimate.tally.labels}
    found = {label for label, total in totals.items() if total.value >= 1}
    index = estimate.index_of(rows)
    if (
        estimate.index
        and index
        and found.intersection(estimate.index.part)
        and found - {*estimate.index.part}
    ):
        return index.is_within(within)
    return all(totals[label].is_within(within) for label in found)
