"""Logistic regression with a Gaussian prior."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from napari_activeloc.core.compute import single_threaded_blas

_MOST_STEPS = 30


def fit_logistic(
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
    spread: np.ndarray,
    offsets: np.ndarray | float = 0,
) -> np.ndarray:
    """The posterior's mode, for (n, feature) rows and a prior with these means and standard deviations.

    `offsets` are added to the rows' log odds. The mode is found by Newton's method, with steps kept short
    enough not to overshoot.
    """
    fit = prior
    with single_threaded_blas:
        for _ in range(_MOST_STEPS):
            predicted = expit(features @ fit + offsets)
            gradient = (weights * (predicted - targets)) @ features + (fit - prior) / spread**2
            scaled = features * np.sqrt(weights * predicted * (1 - predicted))[:, None]
            hessian = scaled.T @ scaled + np.diag(spread**-2)
            step = np.linalg.solve(hessian, gradient)
            length = np.abs(step / spread).max()
            fit = fit - step / max(1, length)
            if length < 1e-3:
                break
    return fit
