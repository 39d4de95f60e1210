"""Platt scaling: a logistic regression that turns a few-shot model's scores into probabilities.

It is fitted on held-out detections, and stays near a cautious guess while those are few. The scores that come
in are in standard deviations of the background's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from napari_activeloc.boxes import Detections, match, overlaps_any
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.lsvm.mixture import LOG_ODDS_PER_MARGIN

_EVEN_ODDS_SHARE = 0.7
"""The guess: a box is as likely right as wrong at this share of the training objects' score.

New objects score less than those that the filter is made of. Lower proposes more. Set by hand."""
_MIN_TRAINING_SCORE = 6.0
"""Clutter in photographs scores 4 to 5, so the guess for even odds goes no lower than that."""
_LOG_SLOPE_SPREAD = 0.4
_OFFSET_SPREAD = 0.7
"""How far held-out scores are expected to move the guess, the offset in margins. Both are guesses."""
_MAX_DRAFT_WEIGHT = 0.8
"""Of a right detection in a draft. Windows that were asked about are right more often than others that score
the same, since an earlier model liked them too. Lower proposes less. Set by hand on VOC's horses."""
_EXTRA_CANDIDATES = 5
"""In each image, beyond one for each object. The many weaker ones say nothing about a threshold."""


class LabelledScores(NamedTuple):
    """The scores of one image's best detections, as far as the user's work tells right from wrong."""

    right: np.ndarray
    wrong: np.ndarray
    complete: bool

    @classmethod
    def of(cls, found: Detections, lesson: LoadedLesson) -> LabelledScores:
        found = found.take(slice(len(lesson.objects) + _EXTRA_CANDIDATES))
        right = match(found.edges, lesson.objects) >= 0
        if lesson.complete:
            wrong = ~overlaps_any(found.edges, lesson.unsure)
        else:
            wrong = overlaps_any(found.edges, lesson.rejected)
        return cls(found.scores[right], found.scores[wrong & ~right], lesson.complete)


def platt_scaling(held_out: Sequence[LabelledScores], training_score: float) -> tuple[float, float]:
    """The slope and offset that turn scores into margins. The guess puts `training_score` at +1."""
    training_score = max(training_score, _MIN_TRAINING_SCORE)
    even_odds = _EVEN_ODDS_SHARE * training_score
    slope = 1 / (training_score - even_odds)
    scores, labels, weights = _weighted_examples(held_out).T
    guessed_margins = slope * (scores - even_odds)

    def loss(change: np.ndarray) -> float:
        log_gain, shift = change
        log_odds = LOG_ODDS_PER_MARGIN * (np.exp(log_gain) * guessed_margins + shift)
        prior = ((log_gain / _LOG_SLOPE_SPREAD) ** 2 + (shift / _OFFSET_SPREAD) ** 2) / 2
        return float((weights * np.logaddexp(0, -labels * log_odds)).sum() + prior)

    log_gain, shift = minimize(loss, np.zeros(2)).x
    slope *= np.exp(log_gain)
    return float(slope), float(shift - slope * even_odds)


def _weighted_examples(held_out: Sequence[LabelledScores]) -> np.ndarray:
    """(n, 3): score, label (±1) and weight."""
    # Drafts may hold drawn boxes and no rejection, from which every detection would seem right.
    drafts = [image for image in held_out if not image.complete]
    right_in_drafts = sum(len(image.right) for image in drafts)
    wrong_in_drafts = sum(len(image.wrong) for image in drafts)
    draft_weight = min(_MAX_DRAFT_WEIGHT, wrong_in_drafts / max(right_in_drafts, 1))
    rows = []
    for image in held_out:
        rows += [(score, 1, 1 if image.complete else draft_weight) for score in image.right]
        rows += [(score, -1, 1) for score in image.wrong]
    return np.array(rows, float).reshape(-1, 3)
