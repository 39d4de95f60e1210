"""Adapting the starter for mitoses to the user's answers on slides, by the features that its scan has kept.

A slide has tens of thousands of candidates, too many to describe again. This scorer only adds a linear term
to the starter's log odds, so a page of answers rescores them all at once.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import Detections, centres, log_odds
from napari_activeloc.crops.embedder import Picture, windows_around
from napari_activeloc.crops.linear import log_odds_under
from napari_activeloc.detectors.common.logistic import fit_logistic
from napari_activeloc.detectors.starters import mitoses

_SPREAD = 0.12
_INTERCEPT_SPREAD = 1.5
"""The priors, in log odds. The features have about unit variance."""
_BY_RANK = 1.0
"""What the starter usually adds to the network's log odds, for a spot that is dark enough to be asked about.
"""


@dataclass(frozen=True, eq=False)
class FigureScorer:
    """A logistic regression on `Detections.features`. Nothing in it shows an image."""

    coefficients: np.ndarray
    """With the intercept last."""

    @classmethod
    def fit(cls, features: np.ndarray, is_object: np.ndarray) -> FigureScorer:
        mean = features[:, :-1].mean(0)
        inputs = np.column_stack([features[:, :-1] - mean, np.ones(len(features))])
        spreads = np.r_[np.full(len(mean), _SPREAD), _INTERCEPT_SPREAD]
        offsets = features[:, -1] + _BY_RANK
        *slopes, intercept = fit_logistic(
            inputs, is_object, np.ones(len(inputs)), 0 * spreads, spreads, offsets
        )
        return cls(np.r_[slopes, 0, intercept - mean @ slopes])

    def rescored(self, found: Detections, picture: Picture) -> Detections:
        features = describe_figures(picture, found.edges) if found.features is None else found.features
        scores = expit(log_odds(found.scores) + log_odds_under(self.coefficients, features.astype(float)))
        return replace(
            found, scores=scores.clip(1e-9, 1 - 1e-9), finder_scores=found.scores, features=features
        ).best_first()


def describe_figures(picture: Picture, edges: np.ndarray) -> np.ndarray:
    features = np.zeros((len(edges), mitoses.FEATURES), np.float16)
    for rows, window in windows_around(picture.size, edges * picture.zoom):
        features[rows] = mitoses.describe(
            picture.read(window), centres(edges[rows]) * picture.zoom - window[:2]
        )
    return features
