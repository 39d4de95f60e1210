"""From the evidence for each box to the chance that it is right.

A logistic regression is fitted to how boxes fared on checked frames before those were learned, so
scores keep their meaning as the model grows. It also learns how much objects may overlap.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import areas, overlapping_pairs, suppress

CLUES = 5
"""A constant, the network's log odds, log votes, and two measures of overlap with a better box."""
_DUPLICATE = 0.55
_MEMORY = 0.92
"""How much of its weight a frame's record keeps with each frame that follows."""
_MOST_RECORDS = 8000
_WEAKER = 0.15
_PRIORS = {
    True: (np.array([-0.5, 0.8, 0.5, -3.0, -2.0]), np.array([1.0, 0.25, 0.5, 2.0, 1.5])),
    False: (np.array([1.0, 0.0, 2.5, -5.0, -3.0]), np.array([3.0, 1.0, 1.0, 3.0, 2.0])),
}
"""The coefficients' means and spreads, with and without a second stage."""


def weigh_up(edges: np.ndarray, odds: np.ndarray, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are left after suppressing duplicates, and their (n, CLUES) clues."""
    rank = odds + np.log(votes)
    kept = suppress(edges, rank, _DUPLICATE)
    edges, clues = edges[kept], np.zeros((len(kept), CLUES))
    clues[:, 0], clues[:, 1], clues[:, 2] = 1, odds[kept], np.log(votes[kept])
    better, worse, overlap = overlapping_pairs(edges, edges, 0)
    better, worse, overlap = (part[better < worse] for part in (better, worse, overlap))
    first, second = areas(edges[better]), areas(edges[worse])
    covered = overlap / (1 + overlap) * (first + second) / np.minimum(first, second)
    belief = expit(odds[kept][better] + 1)
    np.maximum.at(clues[:, 3], worse, belief * (overlap / _DUPLICATE) ** 2)
    np.maximum.at(clues[:, 4], worse, belief * covered**2)
    return kept, clues


@dataclass(frozen=True)
class Scorer:
    second_stage: bool
    records: np.ndarray
    """Rows of clues, whether the box was right, and a weight."""

    @classmethod
    def blank(cls, second_stage: bool) -> Scorer:
        return cls(second_stage, np.empty((0, CLUES + 2)))

    def including(self, clues: np.ndarray, right: np.ndarray) -> Scorer:
        telling = np.flatnonzero(right | (self.chances(clues) > 0.003))[: _MOST_RECORDS // 4]
        older = self.records * np.r_[np.ones(CLUES + 1), _MEMORY]
        newer = np.column_stack([clues, right, np.ones(len(right))])[telling]
        return Scorer(self.second_stage, np.vstack([older[older[:, -1] > 0.01], newer])[-_MOST_RECORDS:])

    @cached_property
    def fewest_votes(self) -> float:
        """A peak far weaker than almost any object has been is not worth a look."""
        votes = np.exp(self.records[self.records[:, -2] > 0, 2])
        return _WEAKER * float(np.percentile(votes, 5)) if len(votes) >= 10 else 0.0

    @cached_property
    def coefficients(self) -> np.ndarray:
        """Newton's method, with steps kept short enough not to overshoot."""
        prior, spread = _PRIORS[self.second_stage]
        clues, right, weights = self.records[:, :CLUES], self.records[:, -2], self.records[:, -1]
        fit = prior
        for _ in range(30):
            chances = expit(np.einsum("ni,i", clues, fit))
            slope = np.einsum("ni,n", clues, weights * (chances - right)) + (fit - prior) / spread**2
            curve = np.einsum("ni,nj", clues, clues * (weights * chances * (1 - chances))[:, None])
            step = np.linalg.solve(curve + np.diag(spread**-2), slope)
            fit = fit - step / max(1, np.abs(step / spread).max())
            if np.abs(step).max() < 1e-3:
                break
        return fit

    def chances(self, clues: np.ndarray, doubt: float = 0) -> np.ndarray:
        return expit((clues * self.coefficients).sum(1) - doubt).clip(1e-6, 1 - 1e-6)
