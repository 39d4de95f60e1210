"""Logistic regression on crops' features, through their principal components."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_activeloc.core.compute import single_threaded_blas
from napari_activeloc.detectors.common.logistic import fit_logistic

_COMPONENTS = 160
_PROJECTION_ROWS = 2000
_SPREAD = 0.11
"""The prior, in log odds for each standard deviation of a feature. From 0.08 to 0.15 it did about as well."""
_INTERCEPT_SPREAD = 3.0
OBJECT_WEIGHT = 2.0
"""Of an object among the examples, beside a look-alike."""


@dataclass(frozen=True)
class Projection:
    """Standardises features and keeps their principal components."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, column_weights: np.ndarray) -> Projection:
        """By subspace iteration (Halko, Martinsson and Tropp, SIAM Review 2011) on a sample of the rows."""
        sample = features[:: len(features) // _PROJECTION_ROWS + 1].astype(np.float32)
        mean = sample.mean(0)
        scale = (column_weights / (sample.std(0) + 1e-3)).astype(np.float32)
        sample = (sample - mean) * scale
        basis = np.random.default_rng(0).standard_normal((len(mean), _COMPONENTS), np.float32)
        with single_threaded_blas:
            for _ in range(2):
                basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
        return cls(mean, scale[:, None] * basis)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        with single_threaded_blas:
            return (features - self.mean) @ self.matrix

    def on_features(self, coefficients: np.ndarray) -> np.ndarray:
        """The coefficients of `fit_objects`, for features that are not projected."""
        with single_threaded_blas:
            slopes = self.matrix @ coefficients[:-1]
            return np.r_[slopes, coefficients[-1] - self.mean @ slopes]


def fit_objects(
    vectors: np.ndarray, is_object: np.ndarray, weights: np.ndarray, offsets: np.ndarray | float = 0
) -> np.ndarray:
    """Coefficients for projected features, with the intercept last. `offsets` are log odds known before."""
    inputs = np.column_stack([vectors, np.ones(len(vectors))])
    spread = np.r_[np.full(vectors.shape[1], _SPREAD), _INTERCEPT_SPREAD]
    weights = weights * np.where(is_object, OBJECT_WEIGHT, 1)
    return fit_logistic(inputs, is_object, weights, np.zeros(len(spread)), spread, offsets)


def log_odds_under(coefficients: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.einsum("nf,f", rows, coefficients[:-1]) + coefficients[-1]
