"""The test between a treatment's repeats and its control's, on numbers alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from napari_activeloc.measure.counting_error import CountingError, Variance
from napari_activeloc.measure.intervals import Interval

Method = Literal["welch", "paired", "blocks"]
FEWEST_REPEATS = 2
_RATIO_STEPS = 40
"""Of the search for each bound of a ratio, which halves its range each time."""


class Arm(NamedTuple):
    """The repeats of one condition."""

    values: np.ndarray
    batches: np.ndarray
    """Numbers from 0. Both arms have every batch, and paired repeats are each a batch."""
    errors: list[CountingError]

    @classmethod
    def exact(cls, values: np.ndarray, batches: np.ndarray | None = None) -> Arm:
        return cls(
            values,
            np.zeros(len(values), int) if batches is None else batches,
            [CountingError()] * len(values),
        )


class Test(NamedTuple):
    """The outcome of comparing two arms."""

    means: tuple[float, float]
    """Of the treatment and of the control, with equal weights for their batches."""
    difference: Interval
    ratio: Interval | None
    method: Method
    p_value: float | None = None
    note: str = ""

    def untested(self, note: str) -> Test:
        ratio = self.ratio and Interval(self.ratio.value)
        return self._replace(difference=Interval(self.difference.value), ratio=ratio, p_value=None, note=note)


def compare_arms(treated: Arm, control: Arm) -> Test:
    """Welch's t test in one batch. In several, least squares with an effect for each, which for pairs is the
    paired t test. The error of counting adds to the variance. The ratio's interval is Fieller's.
    """
    from scipy import stats

    sizes = np.bincount(treated.batches), np.bincount(control.batches)
    shares = sizes[0] * sizes[1] / (sizes[0] + sizes[1])
    weights = [
        (shares / shares.sum() / size)[arm.batches]
        for arm, size in zip((treated, control), sizes, strict=True)
    ]
    means = float(weights[0] @ treated.values), float(weights[1] @ control.values)
    errors = [
        CountingError.weighted_sum(zip(each, arm.errors, strict=True))
        for each, arm in zip(weights, (treated, control), strict=True)
    ]
    method: Method = "welch" if len(shares) == 1 else "paired" if np.max(sizes) == 1 else "blocks"
    difference = means[0] - means[1]
    ratio = means[0] / means[1] if means[1] else None
    test = Test(means, Interval(difference), None if ratio is None else Interval(ratio), method)
    if min(len(treated.values), len(control.values)) < FEWEST_REPEATS:
        return test.untested(f"too few repeats for a test, which needs {FEWEST_REPEATS} on each side")
    between = _welch(treated, control) if method == "welch" else _within_batches(treated, control)

    def variance(ratio: float) -> Variance:
        """Of the treatment's mean minus `ratio` times the control's."""
        counting = CountingError.weighted_sum([(1, errors[0]), (-ratio, errors[1])])
        return Variance.sum([between(ratio), counting.variance])

    def allows(ratio: float) -> bool:
        return abs(means[0] - ratio * means[1]) <= variance(ratio).half_width

    of_difference = variance(1)
    if math.sqrt(of_difference.value) <= 1e-9 * max(treated.values.max(), control.values.max()):
        return test.untested("the repeats do not vary, so there is nothing to test against")
    half = of_difference.half_width
    return test._replace(
        difference=Interval(difference, difference - half, difference + half),
        ratio=None
        if ratio is None
        else Interval(ratio, _bound(allows, ratio, 0), _bound(allows, ratio, math.inf)),
        p_value=float(
            2 * stats.t.sf(abs(difference) / math.sqrt(of_difference.value), of_difference.freedom)
        ),
    )


def with_exact_bounds(test: Test, exposures: tuple[float, float]) -> Test:
    """Repeats that all count nothing agree, yet the few objects on the other side limit what they prove.

    The result is then no firmer than the exact test of two Poisson counts (Przyborowski and Wilenski 1940).
    """
    from scipy import stats

    if test.p_value is None or all(test.means) or not any(test.means):
        return test
    empty = test.means.index(0)
    found = max(round(test.means[1 - empty] * exposures[1 - empty]), 1)
    exact = stats.binomtest(0, found, exposures[empty] / sum(exposures))
    share = exact.proportion_ci().high
    highest = share / (1 - share) * exposures[1 - empty] / exposures[empty]
    margin = highest * test.means[1 - empty]
    value = test.difference.value
    low = value - max(test.difference.below, margin * empty)
    high = value + max(test.difference.above, margin * (1 - empty))
    return test._replace(
        difference=Interval(value, low, high),
        ratio=test.ratio and Interval(0, 0, max(test.ratio.above, highest)),
        p_value=max(test.p_value, float(exact.pvalue)),
    )


def _welch(treated: Arm, control: Arm) -> Callable[[float], Variance]:
    ours, theirs = (
        Variance(arm.values.var(ddof=1) / len(arm.values), len(arm.values) - 1) for arm in (treated, control)
    )
    return lambda ratio: Variance.sum([ours, theirs._replace(value=ratio**2 * theirs.value)])


def _within_batches(treated: Arm, control: Arm) -> Callable[[float], Variance]:
    """Residuals are linear in the values, so two fits serve every ratio."""
    from statsmodels.regression.linear_model import OLS

    batches = np.concatenate([treated.batches, control.batches])
    is_treated = np.arange(len(batches)) < len(treated.values)
    values = np.concatenate([treated.values, control.values])
    design = np.column_stack([is_treated, np.eye(batches.max() + 1)[batches]])
    ours, theirs = (OLS(values * each, design).fit() for each in (is_treated, ~is_treated))
    per_square = ours.normalized_cov_params[0, 0] / ours.df_resid
    return lambda ratio: Variance(
        float(per_square * np.sum((ours.resid + ratio * theirs.resid) ** 2)), ours.df_resid
    )


def _bound(allows: Callable[[float], bool], ratio: float, end: float) -> float:
    """The allowed ratio that is furthest toward `end`. The search is over angles, which are finite."""
    inside = math.atan(ratio)
    outside = math.atan(end)
    if allows(math.tan(outside)):
        return end
    for _ in range(_RATIO_STEPS):
        middle = (inside + outside) / 2
        if allows(math.tan(middle)):
            inside = middle
        else:
            outside = middle
    return math.tan(inside)
