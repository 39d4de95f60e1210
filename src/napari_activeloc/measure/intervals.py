"""95% intervals: across wells, and for a total or a ratio from a random audit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

FEWEST_AUDITED = 5
_UNSEEN_ERROR = 0.5
"""One imagined frame is off by this variance for each object, so a lucky sample is not taken at its word."""


class Interval(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None

    def __format__(self, spec: str) -> str:
        around = "" if self.low is None else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{around}"


def across(values: Sequence[float]) -> Interval:
    """Student's interval for the mean of repeats. One repeat gives none."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Interval(mean)
    half = float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return Interval(mean, max(mean - half, 0), mean + half)


@dataclass(frozen=True)
class Sample:
    """Counts by frame and class. The first rows of `predicted` were drawn at random, then `counted`.

    The estimate is the predictions' total plus their mean error in the sample, which is unbiased however
    wrong they are (the difference estimator).
    """

    known: np.ndarray
    """(class,) totals of the frames that were checked before the draw."""
    predicted: np.ndarray
    counted: np.ndarray

    def total(self, classes: np.ndarray) -> Interval:
        """`classes` is a mask of those to add up."""
        value, certain = float(self._totals() @ classes), float((self.known + self.counted.sum(0)) @ classes)
        if (half := self._half_width(classes, len(self.counted))) is None:
            return Interval(value)
        return Interval(value, max(value - half, certain), value + half)

    def ratio(self, part: np.ndarray, whole: np.ndarray) -> Interval | None:
        """By linearisation. None while the whole is 0."""
        if not (below := float(self._totals() @ whole)):
            return None
        value = float(self._totals() @ part) / below
        if (half := self._half_width((part - value * whole) / below, len(self.counted))) is None:
            return Interval(value)
        return Interval(
            value, max(value - half, 0), min(value + half, 1 if (whole >= part).all() else np.inf)
        )

    def frames_needed(self, share: float, part: np.ndarray, whole: np.ndarray | None = None) -> int:
        """How many more frames bring the interval of a total, or a ratio, within ±`share` of its value."""
        done, frames, totals = len(self.counted), len(self.predicted), self._totals()
        if done < min(FEWEST_AUDITED, frames):
            return min(FEWEST_AUDITED, frames) - done
        mix = part if whole is None else part - whole * (totals @ part) / max(totals @ whole, 1e-9)
        enough = (
            n for n in range(done, frames) if (self._half_width(mix, n) or 0) <= share * (totals @ part)
        )
        return next(enough, frames) - done

    def _errors(self) -> np.ndarray:
        return self.counted - self.predicted[: len(self.counted)]

    def _totals(self) -> np.ndarray:
        rest = self.predicted[len(self.counted) :]
        correction = len(rest) * self._errors().mean(0) if len(self.counted) else 0
        return self.known + self.counted.sum(0) + np.maximum(rest.sum(0) + correction, 0)

    def _half_width(self, mix: np.ndarray, size: int) -> float | None:
        """For a weighted sum of the classes' totals, if the sample had this size."""
        done, frames = len(self.counted), len(self.predicted)
        if done == frames:
            return 0.0
        if done < FEWEST_AUDITED:
            return None
        errors = self._errors() @ mix
        unseen = _UNSEEN_ERROR * (self.counted.mean(0) + 1) @ mix**2
        variance = (np.square(errors - errors.mean()).sum() + unseen) / (done - 1)
        return float(stdtrit(size - 1, 0.975) * frames * np.sqrt(variance / size * (1 - size / frames)))
