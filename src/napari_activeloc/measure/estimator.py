"""One class's counts in units, which are frames or the regions of a large frame. A checked unit is known.

Without an audit, any other unit counts the objects that it shows, and the interval comes from how far that
was off in held-out frames. `audit_estimator` has the estimates under an audit.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from napari_activeloc.measure.counting_error import CountingError
from napari_activeloc.measure.error_prior import ErrorPrior
from napari_activeloc.measure.intervals import Interval, student_quantile


@dataclass(frozen=True)
class ClassEstimator(ABC):
    """What both estimators know. All arrays have one entry for each unit."""

    label: str
    known: np.ndarray
    """The user's boxes. In a checked unit that is the count."""
    is_checked: np.ndarray
    predicted: np.ndarray
    """With the user's boxes. Under an audit, as at its start."""
    scales: np.ndarray
    """How large an error to expect."""
    strata: np.ndarray
    """Numbers from 0. What is learned about the errors in one stratum does not hold in another."""
    is_unfamiliar: np.ndarray
    prior: ErrorPrior
    guessed: np.ndarray | None = field(default=None, kw_only=True)
    """How far the count may be off because objects that await a class have a guessed one."""

    @property
    @abstractmethod
    def values(self) -> np.ndarray:
        """The best estimate of each unit. Every total is a sum of these."""

    def total(self, rows: np.ndarray | None = None) -> Interval:
        """Of these units, or of all."""
        rows = np.arange(len(self.known)) if rows is None else rows
        value = float(self.values[rows].sum())
        unchecked = rows[~self.is_checked[rows]]
        below, above = self._margins(unchecked) if len(unchecked) else (0, 0)
        below = min(below, value - float(self.known[rows].sum()))
        guessed = self._guessed(rows)
        return Interval(value, max(value - math.hypot(below, guessed), 0), value + math.hypot(above, guessed))

    def error(self, rows: np.ndarray) -> CountingError:
        """That part of the error of their total which they share with the rest of their strata."""
        shared = self.shared_error(rows)
        if not (guessed := self._guessed(rows)):
            return shared
        source = self.label, "guessed", int(self.strata[rows[0]])
        return CountingError({**shared.loadings, source: np.array([guessed / student_quantile(math.inf)])})

    def _guessed(self, rows: np.ndarray) -> float:
        return 0 if self.guessed is None else float(self.guessed[rows].sum())

    @abstractmethod
    def shared_error(self, rows: np.ndarray) -> CountingError:
        """The detector's part of `error`."""

    @abstractmethod
    def is_verified(self, stratum: int) -> bool:
        """Whether enough of its own units have been checked to say how far its counts are off."""

    @abstractmethod
    def _margins(self, unchecked: np.ndarray) -> tuple[float, float]:
        """How far their true total may lie below the estimate, and above it."""


@dataclass(frozen=True)
class HeldOutEstimator(ClassEstimator):
    """The counts before any audit."""

    doubt: np.ndarray
    novelty: np.ndarray
    own_priors: Mapping[int, ErrorPrior]
    """By stratum, from its own held-out frames."""

    @cached_property
    def values(self) -> np.ndarray:
        return np.where(self.is_checked, self.known, self.predicted)

    def shared_error(self, rows: np.ndarray) -> CountingError:
        unchecked = rows[~self.is_checked[rows]]
        loadings: dict = {}
        for stratum in np.unique(self.strata[unchecked]).tolist():
            scale = self.scales[unchecked[self.strata[unchecked] == stratum]].sum()
            loadings[self.label, stratum] = np.array([scale * self._errors_per_scale[stratum]])
        return CountingError(loadings)

    def is_verified(self, stratum: int) -> bool:
        return stratum in self._checked_strata

    def _margins(self, unchecked: np.ndarray) -> tuple[float, float]:
        return self._margins_under(self.prior, unchecked)

    @cached_property
    def _checked_strata(self) -> set[int]:
        return set(self.strata[self.is_checked].tolist())

    @cached_property
    def _errors_per_scale(self) -> dict[int, float]:
        errors = {}
        for stratum, prior in self.own_priors.items():
            if len(rows := np.flatnonzero((self.strata == stratum) & ~self.is_checked)):
                deviation = max(self._margins_under(prior, rows)) / student_quantile(math.inf)
                errors[stratum] = deviation / self.scales[rows].sum()
        return errors

    def _margins_under(self, prior: ErrorPrior, unchecked: np.ndarray) -> tuple[float, float]:
        if prior.above == math.inf:
            return math.inf, math.inf
        shown = self.predicted[unchecked]
        proposed = float((shown - self.known[unchecked]).sum())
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
        return below, above
