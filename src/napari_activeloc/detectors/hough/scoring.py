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
from napari_activeloc.detectors.common.logistic import fit_logistic

FEATURE_COUNT = 7
CONSTANT, LOG_ODDS, LOG_VOTES, OVERLAP, COVERAGE, TEXTURE, RELATIVE_VOTES = range(FEATURE_COUNT)
"""A box's features: 1, the verifier's and the forest's opinions, and two measures of how a better box
overlaps it (by IoU, and by the share of the smaller of the two). The last two are 0 unless it was reranked:
the reranker's log odds, and its log votes less those of the image's look-alikes."""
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
# The coefficients' means, which serve until there are records, and their standard deviations.
_PRIOR_FOREST_ALONE = np.array([[1.0, 0.0, 2.5, -5.0, -3.0], [3.0, 1.0, 1.0, 3.0, 2.0]])
_PRIOR_VERIFIED = np.array([[-0.5, 0.8, 0.5, -3.0, -2.0], [1.0, 0.25, 0.5, 2.0, 1.5]])
_PRIOR_RERANKED = np.array([[-2.0, 0.5, 0.0, -3.0, -2.0, 0.85, 2.0], [0.7, 0.15, 0.3, 2.0, 1.5, 0.15, 0.4]])
"""Measured on four H&E slides. It is narrow, since rare objects give few records to fit to."""
_MISTAKES_PER_OBJECT = 0.7
"""Below this the verifier suffices. Lower calls on the reranker more often, which takes time."""
_ASSUMED_MISTAKES = 8
"""So that a few lucky frames don't dismiss the reranker."""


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
    """The regression, held as the records that it is fitted to. Reranked boxes have a fit of their own."""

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
        """For the boxes of one image. `penalty` is in log odds."""
        coefficients = self._reranked_coefficients if features[:, TEXTURE].any() else self._coefficients
        log_odds = (features[:, : len(coefficients)] * coefficients).sum(1)
        return expit(log_odds - penalty).clip(1e-6, 1 - 1e-6)

    @cached_property
    def fewest_votes(self) -> float:
        """A peak far weaker than almost any object has been is not worth verifying."""
        votes = np.exp(self.records[self.records[:, IS_RIGHT] > 0, LOG_VOTES])
        if len(votes) < _OBJECTS_FOR_VOTE_FLOOR:
            return 0.0
        return _VOTE_FLOOR * float(np.percentile(votes, 5))

    @cached_property
    def verifier_suffices(self) -> bool:
        """Whether the verifier by itself has been right about most of the objects on record."""
        is_right = self.records[:, IS_RIGHT] > 0
        is_mistake = is_right != (self.records[:, LOG_ODDS] > 0)
        mistakes = self.records[is_mistake, WEIGHT].sum() + _ASSUMED_MISTAKES
        return bool(mistakes < _MISTAKES_PER_OBJECT * self.records[is_right, WEIGHT].sum())

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return _fit(self.records, _PRIOR_VERIFIED if self.has_verifier else _PRIOR_FOREST_ALONE)

    @cached_property
    def _reranked_coefficients(self) -> np.ndarray:
        return _fit(self.records[self.records[:, TEXTURE] != 0], _PRIOR_RERANKED)


def _fit(records: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The coefficients of as many features as the prior covers."""
    means, spreads = prior
    return fit_logistic(records[:, : len(means)], records[:, IS_RIGHT], records[:, WEIGHT], means, spreads)
