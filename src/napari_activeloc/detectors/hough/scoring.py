"""From the evidence for each box to the probability that it is right.

A logistic regression is fitted to how boxes fared on checked frames before those were learned, so scores keep
their meaning as the model grows. It also learns how much objects may overlap.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import areas, overlapping_pairs, suppress

FEATURE_COUNT = 5
CONSTANT, LOG_ODDS, LOG_VOTES, OVERLAP, COVERAGE = range(FEATURE_COUNT)
"""A box's features: 1, the verifier's and the forest's opinions, and two measures of how a better box
overlaps it (by IoU, and by the share of the smaller of the two)."""
IS_RIGHT, WEIGHT = range(FEATURE_COUNT, FEATURE_COUNT + 2)
"""The columns that follow the features in a record."""

_DUPLICATE_OVERLAP = 0.55
"""A box that overlaps a better one by more than this is dropped. Below it, the regression decides."""
_RECORD_DECAY = 0.92
"""How much of its weight a frame's record keeps with each frame that follows. Less follows the model's
growth more closely, with more noise."""
_LIGHTEST_RECORD = 0.01
_MOST_RECORDS = 8000
_LEAST_RECORDED = 0.003
"""Wrong boxes with a lower probability are many, and would barely move the fit."""
_VOTE_FLOOR = 0.15
"""A peak needs this share of the votes that the weakest objects have had. Higher is quicker."""
_OBJECTS_FOR_VOTE_FLOOR = 10
_PRIOR_WITH_VERIFIER = np.array([[-0.5, 0.8, 0.5, -3.0, -2.0], [1.0, 0.25, 0.5, 2.0, 1.5]])
_PRIOR_WITHOUT_VERIFIER = np.array([[1.0, 0.0, 2.5, -5.0, -3.0], [3.0, 1.0, 1.0, 3.0, 2.0]])
"""The coefficients' means, which serve until there are records, and their standard deviations."""
_NEWTON_STEPS = 30


def suppress_and_featurise(
    edges: np.ndarray, log_odds: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are left after suppressing duplicates, and their (n, FEATURE_COUNT) features."""
    kept = suppress(edges, log_odds + np.log(votes), _DUPLICATE_OVERLAP)
    edges = edges[kept]
    features = np.zeros((len(kept), FEATURE_COUNT))
    features[:, CONSTANT] = 1
    features[:, LOG_ODDS] = log_odds[kept]
    features[:, LOG_VOTES] = np.log(votes[kept])

    pairs = overlapping_pairs(edges, edges, 0)
    better, worse, overlap = (column[pairs[0] < pairs[1]] for column in pairs)
    better_area = areas(edges[better])
    worse_area = areas(edges[worse])
    shared_area = overlap / (1 + overlap) * (better_area + worse_area)
    coverage = shared_area / np.minimum(better_area, worse_area)
    # A better box counts against this one only as far as it is likely to be an object itself.
    belief = expit(features[better, LOG_ODDS] + 1)
    np.maximum.at(features[:, OVERLAP], worse, belief * (overlap / _DUPLICATE_OVERLAP) ** 2)
    np.maximum.at(features[:, COVERAGE], worse, belief * coverage**2)
    return kept, features


@dataclass(frozen=True)
class BoxScorer:
    """The logistic regression, held as the records that it is fitted to."""

    has_verifier: bool
    records: np.ndarray
    """Rows of a box's features, whether it was right, and a weight."""

    @classmethod
    def blank(cls, has_verifier: bool) -> BoxScorer:
        return cls(has_verifier, np.empty((0, FEATURE_COUNT + 2)))

    def with_frame(self, features: np.ndarray, is_right: np.ndarray) -> BoxScorer:
        """After the boxes, best first, of one more frame that the model had not learned from."""
        older = self.records.copy()
        older[:, WEIGHT] *= _RECORD_DECAY
        older = older[older[:, WEIGHT] > _LIGHTEST_RECORD]
        newer = np.column_stack([features, is_right, np.ones(len(is_right))])
        newer = newer[is_right | (self.probabilities(features) > _LEAST_RECORDED)][: _MOST_RECORDS // 4]
        return replace(self, records=np.vstack([older, newer])[-_MOST_RECORDS:])

    def probabilities(self, features: np.ndarray, penalty: float = 0) -> np.ndarray:
        """`penalty` is in log odds."""
        return expit((features * self.coefficients).sum(1) - penalty).clip(1e-6, 1 - 1e-6)

    @cached_property
    def fewest_votes(self) -> float:
        """A peak far weaker than almost any object has been is not worth verifying."""
        votes = np.exp(self.records[self.records[:, IS_RIGHT] > 0, LOG_VOTES])
        if len(votes) < _OBJECTS_FOR_VOTE_FLOOR:
            return 0.0
        return _VOTE_FLOOR * float(np.percentile(votes, 5))

    @cached_property
    def coefficients(self) -> np.ndarray:
        """The posterior's mode, by Newton's method with steps kept short enough not to overshoot."""
        prior, spread = _PRIOR_WITH_VERIFIER if self.has_verifier else _PRIOR_WITHOUT_VERIFIER
        features = self.records[:, :FEATURE_COUNT]
        is_right = self.records[:, IS_RIGHT]
        weights = self.records[:, WEIGHT]
        fit = prior
        # einsum does without BLAS, whose sums depend on its threads.
        for _ in range(_NEWTON_STEPS):
            predicted = expit(np.einsum("ni,i", features, fit))
            gradient = (
                np.einsum("ni,n", features, weights * (predicted - is_right)) + (fit - prior) / spread**2
            )
            variances = weights * predicted * (1 - predicted)
            hessian = np.einsum("ni,nj", features, features * variances[:, None]) + np.diag(spread**-2)
            step = np.linalg.solve(hessian, gradient)
            fit = fit - step / max(1, np.abs(step / spread).max())
            if np.abs(step).max() < 1e-3:
                break
        return fit
