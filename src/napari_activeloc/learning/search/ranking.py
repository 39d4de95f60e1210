"""From the answers so far to an order of the candidates."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from napari_activeloc.boxes import log_odds
from napari_activeloc.crops.linear import fit_objects, log_odds_under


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

_ASSUMED_WEIGHT = 0.2
"""Of an open candidate that is taken for background, as most are."""
_MOST_EXAMPLES = {Status.OBJECT: 400, Status.REJECTED: 1000, Status.BACKGROUND: 200, Status.OPEN: 200}
_USUAL_WEIGHT = 3
"""The collection's mean counts as so many of a frame's own candidates, which steadies one that has few."""
_DETECTOR_WEIGHT = 0.25
"""Of its log odds. It is less than in proposals, since the search's detector has seen few objects."""
_COVERED_PENALTY = 4.0
"""In log odds, for a candidate that lies wholly in one of the user's boxes or around one. A guess."""


class Evidence(NamedTuple):
    """What is known of each candidate, as columns."""

    vectors: np.ndarray
    scores: np.ndarray
    """The detector's. NaN for a box that the user drew."""
    status: np.ndarray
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
    """Good for ordering, but too high for the many weak candidates, which are unlike any answered one."""
    status = evidence.status
    rng = np.random.default_rng(0)
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(status == kind))[:n] for kind, n in _MOST_EXAMPLES.items()]
    )
    weights = np.where(status[rows] == Status.OPEN, _ASSUMED_WEIGHT, 1)
    coefficients = fit_objects(evidence.vectors[rows], status[rows] == Status.OBJECT, weights)
    by_detector = log_odds(np.nan_to_num(evidence.scores, nan=0.5).clip(max=0.99))
    penalties = _COVERED_PENALTY * evidence.covered * (status == Status.OPEN)
    return log_odds_under(coefficients, evidence.vectors) + _DETECTOR_WEIGHT * by_detector - penalties
