"""From the answers so far to each candidate's probability of being an object."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, stats
from scipy.special import expit, logit

from napari_activeloc.core.compute import parallel_map, single_threaded_blas
from napari_activeloc.detectors.common.logistic import fit_logistic


class Status(IntEnum):
    """What the user's work says about a candidate."""

    OPEN = 0
    OBJECT = 1
    REJECTED = 2
    BACKGROUND = 3
    """It lies in a checked frame or region, away from every box."""
    SETTLED = 4
    """There is nothing to ask and nothing to learn, as for a second box on a known object."""


ANSWERED = (Status.OBJECT, Status.REJECTED)

# The next four were measured on H&E tissue. Half or twice as much did about as well.
_KERNEL_SHARPNESS = 0.35
_RIDGE = 0.5
_OBJECT_WEIGHT = 2.0
_ASSUMED_WEIGHT = 0.2
"""Of an open candidate that is taken for background, as most are."""
_ASSUMED = 200
_MOST_EXAMPLES = {Status.OBJECT: 400, Status.REJECTED: 500, Status.BACKGROUND: 200}
"""The time of a fit grows with the cube of their sum."""
_ROWS_AT_ONCE = 2000
_USUAL_WEIGHT = 3
"""The collection's mean counts as so many of a frame's own candidates, which steadies one that has few."""

_PRIOR = np.array([-3.0, 7.0, 0.3, 0.0])
_PRIOR_SPREAD = np.array([2.0, 3.0, 0.15, 0.3])
"""For a constant, the regression's score, the detector's log odds, and whether the frame has another object.

The last tells objects that come in clusters from those that come one to a frame. The values are guesses.
"""
_COVERED_PENALTY = 4.0
"""In log odds, for a candidate that lies wholly in one of the user's boxes or around one. A guess."""

_FALL_PRIOR = np.array([0.0, -2.4])
_FALL_SPREAD = np.array([3.0, 0.3])
"""For a constant, and the power of the rank. Measured on H&E tissue. A lower power gives a longer tail."""
_STEEP_FALL_SPREAD = np.array([3.0, 2.5])
"""Answers that fall off more steeply, as with distinct objects, are believed more readily. A guess."""
_LEVEL_START = 0.25
"""The curve is nearly level over the first ranks, up to this share of the answers."""
_CURVE_ERROR = 0.4
"""In logs: how far off the sum may be because the curve has another shape. A guess."""
_DRAWS = 200


class Evidence(NamedTuple):
    """What is known of each candidate, as columns."""

    vectors: np.ndarray
    scores: np.ndarray
    """The detector's. NaN for a box that the user drew."""
    status: np.ndarray
    has_company: np.ndarray
    """Whether another object is known in its frame."""
    covered: np.ndarray
    """The largest share of it that lies in a box of the user's, or of such a box that lies in it."""


def relative_to_frame(vectors: np.ndarray, frames: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    """Each row less the mean of its frame's candidates, which takes out stain, focus and kind of tissue."""
    _, frame_of_row = np.unique(frames, return_inverse=True)
    shape = frame_of_row.max(initial=0) + 1, len(frames)
    membership = sparse.csr_array(
        (is_candidate, (frame_of_row, np.arange(len(frames)))), shape, vectors.dtype
    )
    means = membership @ vectors / (membership.sum(1)[:, None] + _USUAL_WEIGHT)
    return vectors - means[frame_of_row]


def log_odds_of(evidence: Evidence) -> np.ndarray:
    """Good for ordering, but too high for the many weak candidates, which are unlike any answered one.

    An answered candidate enters the logistic regression with the score that the others give it.
    """
    is_candidate = np.isfinite(evidence.scores)
    detector = logit(np.nan_to_num(evidence.scores, nan=0.5).clip(1e-6, 0.99))
    if is_candidate.any():
        detector -= np.median(detector[is_candidate])
    regressed = kernel_ridge_scores(evidence.vectors, evidence.status)
    inputs = np.column_stack([np.ones(len(detector)), regressed, detector, evidence.has_company])

    answered = is_candidate & np.isin(evidence.status, ANSWERED)
    is_object = evidence.status[answered] == Status.OBJECT
    coefficients = fit_logistic(inputs[answered], is_object, np.ones(len(is_object)), _PRIOR, _PRIOR_SPREAD)
    penalties = _COVERED_PENALTY * evidence.covered * (evidence.status == Status.OPEN)
    return np.einsum("ni,i", inputs, coefficients) - penalties


def plausible_hidden(answered: np.ndarray, is_object: np.ndarray, still_open: np.ndarray) -> np.ndarray:
    """Many draws of the number of objects among the open candidates, given their and the answered log odds.

    The odds of being an object are taken to fall as a power of the rank. That curve is fitted to the answers
    and added up over the rest. The draws come from Laplace's approximation.
    """
    count = len(answered)
    ranks = stats.rankdata(-np.concatenate([answered, still_open]))
    inputs = np.column_stack([np.ones(len(ranks)), np.log(ranks / count + _LEVEL_START)])
    known = inputs[:count]
    spread = _STEEP_FALL_SPREAD
    coefficients = fit_logistic(known, is_object, np.ones(count), _FALL_PRIOR, spread)
    if coefficients[1] > _FALL_PRIOR[1]:
        spread = _FALL_SPREAD
        coefficients = fit_logistic(known, is_object, np.ones(count), _FALL_PRIOR, spread)
    fitted = expit(np.einsum("ni,i", known, coefficients))
    precision = np.einsum("ni,n,nj", known, fitted * (1 - fitted), known) + np.diag(spread**-2)
    rng = np.random.default_rng(0)
    draws = rng.multivariate_normal(coefficients, np.linalg.inv(precision), _DRAWS)
    totals = expit(np.einsum("ni,di->dn", inputs[count:], draws)).sum(1)
    return np.minimum(totals * rng.lognormal(0, _CURVE_ERROR, _DRAWS), len(still_open))


def kernel_ridge_scores(vectors: np.ndarray, status: np.ndarray) -> np.ndarray:
    """About 1 for rows like the objects and 0 for others, under a Gaussian kernel.

    A row that is itself an example gets its leave-one-out score (Rasmussen and Williams 2006, Eq. 5.12).
    """
    rng = np.random.default_rng(0)
    limits = _MOST_EXAMPLES | {Status.OPEN: _ASSUMED}
    rows = np.concatenate([rng.permutation(np.flatnonzero(status == kind))[:n] for kind, n in limits.items()])
    if not len(rows):
        return np.zeros(len(vectors))
    targets = (status[rows] == Status.OBJECT).astype(float)
    weights = np.where(status[rows] == Status.OPEN, _ASSUMED_WEIGHT, 1 + (_OBJECT_WEIGHT - 1) * targets)
    examples = vectors[rows]
    with single_threaded_blas:
        inverse = linalg.inv(gaussian_kernel(examples, examples) + np.diag(_RIDGE / weights))
        duals = inverse @ targets

    def score(start: int) -> np.ndarray:
        return gaussian_kernel(vectors[start : start + _ROWS_AT_ONCE], examples) @ duals.astype(np.float32)

    scores = np.concatenate(parallel_map(score, range(0, len(vectors), _ROWS_AT_ONCE)))
    scores[rows] = targets - duals / np.diag(inverse)
    return scores


def gaussian_kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The likeness of each pair of rows, from 0 to 1."""
    distances = np.square(first).sum(1)[:, None] + np.square(second).sum(1) - 2 * first @ second.T
    return np.exp(-_KERNEL_SHARPNESS * distances.clip(0))
