"""Each condition against the control, with wells or whole plates as the repeats."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from napari_activeloc.measure.estimate import Estimate
from napari_activeloc.measure.intervals import Interval, student_quantile
from napari_activeloc.measure.summary import WellResult, by_condition, pooled_rows

Repeats = Literal["wells", "plates"]
FEWEST_REPEATS = 2
_RATIO_STEPS = 40
"""Of the search for each bound of a ratio, which halves its range each time."""


@dataclass(frozen=True)
class Contrast:
    """One value of one condition against the control's. Without a test, `note` says why."""

    condition: str
    control: str
    title: str
    repeats: int
    control_repeats: int
    difference: Interval
    ratio: Interval | None
    """None if the control's mean is 0."""
    p_value: float | None = None
    adjusted_p_value: float | None = None
    """Benjamini and Hochberg's, over all conditions that are compared in this value."""
    note: str = ""


class Samples(NamedTuple):
    """A condition's repeats and the control's."""

    treated: np.ndarray
    control: np.ndarray
    is_paired: bool = False
    relative_bias: float = 0.0
    """The standard deviation of how differently the two are miscounted, as a share."""

    def gap(self, ratio: float) -> tuple[float, float, float]:
        """The mean of treated - ratio * control, its standard error, and Welch's degrees of freedom."""
        scaled = ratio * self.control
        groups = [self.treated - scaled] if self.is_paired else [self.treated, scaled]
        variances = np.array([group.var(ddof=1) / len(group) for group in groups])
        freedoms = np.array([len(group) - 1 for group in groups])
        miscounted = self.relative_bias**2 * self.treated.mean() * scaled.mean()
        variance = variances.sum() + miscounted
        freedom = variance**2 / (variances**2 / freedoms).sum() if variances.any() else math.inf
        return float(self.treated.mean() - scaled.mean()), math.sqrt(variance), float(freedom)

    def allows(self, ratio: float) -> bool:
        gap, error, freedom = self.gap(ratio)
        return abs(gap) <= student_quantile(freedom) * error


class Test(NamedTuple):
    """The outcome of comparing two samples."""

    difference: Interval
    ratio: Interval | None
    p_value: float | None = None
    note: str = ""


def compare_samples(samples: Samples) -> Test:
    """Welch's t test, or the paired one. The ratio's interval is Fieller's: all that the test allows."""
    from scipy import stats

    difference = float(samples.treated.mean() - samples.control.mean())
    ratio = float(samples.treated.mean() / samples.control.mean()) if samples.control.any() else None
    untested = Test(Interval(difference), None if ratio is None else Interval(ratio))
    if min(len(samples.treated), len(samples.control)) < FEWEST_REPEATS:
        return untested._replace(
            note=f"too few repeats for a test, which needs {FEWEST_REPEATS} on each side"
        )
    _, error, freedom = samples.gap(1)
    if error <= 1e-9 * max(samples.treated.max(), samples.control.max()):
        return untested._replace(note="the repeats do not vary, so there is nothing to test against")
    half = student_quantile(freedom) * error
    return Test(
        Interval(difference, difference - half, difference + half),
        None
        if ratio is None
        else Interval(ratio, _bound(samples, ratio, 0), _bound(samples, ratio, math.inf)),
        float(2 * stats.t.sf(abs(difference) / error, freedom)),
    )


def compare_conditions(
    estimate: Estimate, wells: Sequence[WellResult], control: str, plates: Mapping[str, str] | None
) -> list[Contrast]:
    """With `plates`, which gives each well's, a repeat is a plate that holds both conditions."""
    conditions = by_condition(wells)
    control_wells = conditions.pop(control, [])
    contrasts = []
    for title in dict.fromkeys(title for well in control_wells for title in well.values):
        of_title = []
        for condition, members in sorted(conditions.items()):
            samples = _samples(members, control_wells, title, plates)
            if len(samples.treated) and len(samples.control):
                bias = _relative_bias(estimate, members, control_wells, title)
                difference, ratio, p_value, note = compare_samples(samples._replace(relative_bias=bias))
                sizes = len(samples.treated), len(samples.control)
                of_title.append(
                    Contrast(condition, control, title, *sizes, difference, ratio, p_value, None, note)
                )
        contrasts += _adjusted(of_title)
    return contrasts


def _bound(samples: Samples, ratio: float, end: float) -> float:
    """The allowed ratio that is furthest toward `end`. The search is over angles, which are finite."""
    inside = math.atan(ratio)
    outside = math.atan(end)
    if samples.allows(math.tan(outside)):
        return end
    for _ in range(_RATIO_STEPS):
        middle = (inside + outside) / 2
        if samples.allows(math.tan(middle)):
            inside = middle
        else:
            outside = middle
    return math.tan(inside)


def _samples(
    treated: Sequence[WellResult], control: Sequence[WellResult], title: str, plates: Mapping[str, str] | None
) -> Samples:
    def by_repeat(wells: Sequence[WellResult]) -> dict[str, float]:
        values = defaultdict(list)
        for well in wells:
            if title in well.values:
                repeat = well.well if plates is None else plates.get(well.well, "")
                values[repeat].append(well.values[title].value)
        return {repeat: float(np.mean(each)) for repeat, each in values.items()}

    ours = by_repeat(treated)
    theirs = by_repeat(control)
    if plates is None:
        return Samples(np.array(list(ours.values())), np.array(list(theirs.values())))
    common = [plate for plate in ours if plate in theirs]
    return Samples(
        np.array([ours[each] for each in common]), np.array([theirs[each] for each in common]), True
    )


def _relative_bias(
    estimate: Estimate, treated: Sequence[WellResult], control: Sequence[WellResult], title: str
) -> float:
    ours = pooled_rows(treated, title)
    theirs = pooled_rows(control, title)
    if ours is None or theirs is None:
        return 0.0
    return max(estimate.estimators[label].relative_bias(ours.rows, theirs.rows) for label in ours.labels)


def _adjusted(contrasts: list[Contrast]) -> list[Contrast]:
    from scipy import stats

    adjusted = iter(
        stats.false_discovery_control([each.p_value for each in contrasts if each.p_value is not None])
    )
    return [
        each if each.p_value is None else replace(each, adjusted_p_value=float(next(adjusted)))
        for each in contrasts
    ]
