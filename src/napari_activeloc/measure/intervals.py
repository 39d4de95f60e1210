"""Values with 95% intervals, and the arithmetic on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, stdtrit

RULE_OF_THREE = -math.log(0.05)
"""What was never met in n tries may still happen about 3 times in n."""
_CLASS_CORRELATION = -0.5
"""Between the errors of two classes, as one is taken for the other. A guess: nearer -1 widens an index."""


class Interval(NamedTuple):
    """A value and its 95% bounds. It has none only where there are no repeats to give them."""

    value: float
    low: float | None = None
    high: float | None = None

    def __format__(self, spec: str) -> str:
        if self.low is None:
            return f"{self.value:{spec}}"
        if self.high == math.inf:
            return f"{self.value:{spec}} ({self.low:{spec}} or more)"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    @property
    def below(self) -> float:
        """From the lower bound to the value."""
        return 0.0 if self.low is None else self.value - self.low

    @property
    def above(self) -> float:
        return 0.0 if self.high is None else self.high - self.value

    @property
    def is_exact(self) -> bool:
        return not (self.below or self.above)

    def is_within(self, share: float) -> bool:
        """Whether the value is within this share of the lower bound, and the upper bound of the value.

        An audit that stopped as soon as its margins were a share of the value would favour high values.
        """
        return self.below <= share * (self.value - self.below) and self.above <= share * self.value

    def scaled(self, factor: float) -> Interval:
        return Interval(*(None if each is None else each * factor for each in self))  # type: ignore[arg-type]

    def clipped(self, highest: float) -> Interval:
        return Interval(*(None if each is None else min(each, highest) for each in self))  # type: ignore[arg-type]


def student_quantile(degrees_of_freedom: float) -> float:
    return float(stdtrit(degrees_of_freedom, 0.975))


def across(values: Sequence[float] | np.ndarray) -> Interval:
    """Student's interval for the mean of repeats. One repeat gives none."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Interval(mean)
    half = float(student_quantile(len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return Interval(mean, max(mean - half, 0), mean + half)


def poisson(count: int) -> Interval:
    """Garwood's exact interval for the expected number of events."""
    low = float(gammaincinv(count, 0.025)) if count else 0.0
    return Interval(count, low, float(gammaincinv(count + 1, 0.975)))


def ratio(above: Interval, below: Interval) -> Interval:
    """Of two counts that are not both 0, from their own bounds (MOVER: Donner and Zou 2012)."""
    if not below.value:
        return Interval(math.inf, _lowest_ratio(above, below), math.inf)
    inverse = _lowest_ratio(below, above)
    value = above.value / below.value
    if above.is_exact and below.is_exact:
        return Interval(value, value, value)
    highest = 1 / inverse if inverse else math.inf
    return Interval(value, min(_lowest_ratio(above, below), value), max(highest, value))


def share(part: Interval, rest: Interval) -> Interval:
    """part / (part + rest), which stays between 0 and 1."""
    odds = ratio(part, rest)
    return Interval(*(1.0 if each == math.inf else (each or 0) / (1 + (each or 0)) for each in odds))


def _lowest_ratio(above: Interval, below: Interval) -> float:
    """The smallest r for which `above - r * below` may be 0: a root of a quadratic in r."""
    constant = above.value**2 - above.below**2
    if constant <= 0 or below.above == math.inf:
        return 0.0
    linear = above.value * below.value - _CLASS_CORRELATION * above.below * below.above
    square = below.value**2 - below.above**2
    divisor = linear + math.sqrt(max(linear**2 - square * constant, 0))
    return constant / divisor if divisor else math.inf
