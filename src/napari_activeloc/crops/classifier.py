"""Telling several classes apart by their crops: multinomial logistic regression on projected features."""

from __future__ import annotations

import numpy as np
from scipy.special import log_softmax, softmax

from napari_activeloc.core.compute import single_threaded_blas

_SPREAD = 0.25
_INTERCEPT_SPREAD = 3.0
"""The priors, in log odds. The first is for each standard deviation of a feature."""


def fit_classes(
    vectors: np.ndarray, classes: np.ndarray, count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """(feature + 1, count) coefficients, with the intercepts last. `classes` are numbers from 0."""
    from scipy import optimize

    inputs = np.column_stack([vectors, np.ones(len(vectors))])
    spreads = np.r_[np.full(vectors.shape[1], _SPREAD), _INTERCEPT_SPREAD]
    weights = np.ones(len(classes)) if weights is None else weights
    wanted = np.eye(count)[classes] * weights[:, None]
    # Scaling each coefficient by its curvature lets the search end in a few dozen steps.
    scales = (weights @ inputs**2 / count / 4 + spreads**-2) ** -0.5
    scaled = inputs * scales
    penalties = (scales / spreads)[:, None] ** 2

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(-1, count)
        logs = log_softmax(scaled @ coefficients, 1)
        gradient = scaled.T @ (np.exp(logs) * weights[:, None] - wanted) + penalties * coefficients
        return (penalties * coefficients**2).sum() / 2 - (wanted * logs).sum(), gradient.ravel()

    with single_threaded_blas:
        fit = optimize.minimize(
            loss, np.zeros(len(spreads) * count), jac=True, method="L-BFGS-B", options={"maxiter": 100}
        )
    return fit.x.reshape(-1, count) * scales[:, None]


def class_probabilities(coefficients: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    with single_threaded_blas:
        return softmax(vectors @ coefficients[:-1] + coefficients[-1], 1)
