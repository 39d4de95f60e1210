"""From the evidence for each box to its score.

The formula is fixed. Fitted to each project's held-out frames it did no better after 16 frames, and far worse
after two, since those frames had met a much weaker model.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import areas, overlapping_pairs, suppress

FEATURE_COUNT = 5
CONSTANT, LOG_ODDS, LOG_VOTES, OVERLAP, COVERAGE = range(FEATURE_COUNT)
"""A box's features: 1, the verifier's and the forest's opinions, and two measures of how a better box
overlaps it (by IoU, and by the share of the smaller of the two)."""

_DUPLICATE_OVERLAP = 0.55
"""A box that overlaps a better one by more than this is dropped. Below it, the box only loses score."""
_FOREST_ALONE = np.array([1.0, 0.0, 2.5, -5.0, -3.0])
_VERIFIED = np.array([-1.2, 0.8, 1.5, -1.5, -2.5])
"""The features' coefficients. These were the best for seven public sets together, after 2 to 16 frames."""


def usual_coefficients(has_verifier: bool) -> np.ndarray:
    return _VERIFIED if has_verifier else _FOREST_ALONE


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
