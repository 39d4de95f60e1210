"""The error of counting, in a form that can be carried through means, shares and differences."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from napari_activeloc.measure.intervals import student_quantile


class Variance(NamedTuple):
    """An estimate of a variance, with its degrees of freedom."""

    value: float
    freedom: float = math.inf

    @classmethod
    def sum(cls, parts: Iterable[Variance]) -> Variance:
        """Of independent parts, after Welch and Satterthwaite."""
        parts = list(parts)
        value = sum(part.value for part in parts)
        if not 0 < value < math.inf:
            return cls(value)
        spread = sum((part.value / value) ** 2 / part.freedom for part in parts)
        return cls(value, 1 / spread if spread else math.inf)

    @property
    def half_width(self) -> float:
        """Of Student's 95% interval."""
        return student_quantile(self.freedom) * math.sqrt(self.value)


@dataclass(frozen=True)
class CountingError:
    """A weighted sum of independent sources of error. Two counts that share a source are off together."""

    loadings: Mapping[Hashable, np.ndarray] = field(default_factory=dict)
    """By source. The squares add up to its variance. One number is a standard deviation that is taken as
    known, and several are the deviations of a random sample."""

    @classmethod
    def weighted_sum(cls, terms: Iterable[tuple[float, CountingError]]) -> CountingError:
        loadings: dict[Hashable, np.ndarray] = {}
        for weight, error in terms:
            for source, loading in error.loadings.items() if weight else ():
                with np.errstate(invalid="ignore"):  # two errors without bounds do not cancel
                    total = loadings.get(source, 0) + weight * loading
                loadings[source] = np.where(np.isnan(total), math.inf, total)
        return cls(loadings)

    def scaled(self, factor: float) -> CountingError:
        return self.weighted_sum([(factor, self)])

    def apart(self, name: Hashable) -> CountingError:
        """The same, but independent of all that do not bear this name."""
        return CountingError({(name, source): loading for source, loading in self.loadings.items()})

    @property
    def variance(self) -> Variance:
        return Variance.sum(
            Variance(float(each @ each), len(each) - 1 or math.inf) for each in self.loadings.values()
        )
