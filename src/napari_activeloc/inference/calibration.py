"""From a detector's score to the probability that a candidate is an object.

Everything is fitted on held-out scores: those that frames got before the detector learned from them. Later
scores would be too confident.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammainc, gammaln, logit

from napari_activeloc.boxes import Detections, log_odds, match, overlaps_any
from napari_activeloc.detectors.common.logistic import fit_logistic

WEAK = 0.05
"""The many candidates below this score would swamp the fit of the wrong ones, and are left out."""
OLDEST = 40
"""In frames. Older scores weigh too little to be worth keeping."""
_ANSWERS_PER_FRAME = 10
"""A detector changes about as much with this many answered drafts as with one checked frame. A guess."""
_PRIOR = np.array([1.0, 0.0])
_PRIOR_SPREAD = np.array([0.2, 1.5])
"""Of the slope and the offset. With little evidence, a score is taken for a probability already."""
_RAISING_SPREAD = np.array([0.1, 0.15])
"""Where the evidence would raise the probabilities. It comes from younger models, which scored objects lower
than today's does, and too low a threshold floods an odd image with boxes."""
_MISTAKES_PER_FRAME = 30
"""The mistakes of one frame share their cause, be it a young model or an odd image. However many there are,
they weigh no more than this."""

# Imagined candidates that give a sensible fit from the first frame, and when scores are few or all equal.
_PRIOR_OBJECTS = np.array([0.35, 0.6, 0.8, 0.9, 0.97])
_PRIOR_WRONG = np.array([0.06, 0.1, 0.15, 0.25, 0.5])


class HeldOutScores(NamedTuple):
    """How the candidates in one frame or region compared with the user's boxes."""

    objects: list[float]
    """Scores of the candidates that were objects."""
    wrong: list[float]
    missed: int
    """Objects with no candidate, or only a weak one."""
    complete: bool = True
    """False for a draft, where only the candidates that the user answered are known."""


def score_frame(found: Detections, objects: np.ndarray, unsure: np.ndarray) -> HeldOutScores:
    """Candidates against all the objects of a checked frame or region."""
    found = found.take(found.scores >= WEAK)
    right = match(found.bounds, objects) >= 0
    wrong = ~right & ~overlaps_any(found.bounds, unsure)
    missed = len(objects) - int(right.sum())
    return HeldOutScores(found.scores[right].tolist(), found.scores[wrong].tolist(), missed)


def score_answers(found: Detections, objects: np.ndarray, rejected: np.ndarray) -> HeldOutScores:
    """Candidates against the accepted and rejected boxes of a draft."""
    found = found.take(found.scores >= WEAK)
    right = match(found.bounds, objects) >= 0
    wrong = ~right & (match(found.bounds, rejected) >= 0)
    return HeldOutScores(found.scores[right].tolist(), found.scores[wrong].tolist(), 0, complete=False)


def ages(are_complete: Sequence[bool]) -> np.ndarray:
    """How many frames' worth of learning has come after each of these checked frames and drafts."""
    durations = np.where(are_complete, 1, 1 / _ANSWERS_PER_FRAME)
    return durations.sum() - durations.cumsum()


def recency(held_out: Sequence[HeldOutScores]) -> np.ndarray:
    """How like today's model each frame's was, from 0 to 1. A model changes most with its first frames."""
    return recency_by_age(ages([each.complete for each in held_out]))


def recency_by_age(age: np.ndarray) -> np.ndarray:
    frames = age.max(initial=0) + 1
    return ((frames - age) / (frames + 1)) ** 2


def frame_weights(held_out: Sequence[HeldOutScores]) -> np.ndarray:
    mistakes = np.array([sum(each.wrong) + len(each.objects) - sum(each.objects) for each in held_out])
    return recency(held_out) * _MISTAKES_PER_FRAME / (_MISTAKES_PER_FRAME + mistakes)


def _pool(
    scores: Sequence[list[float]], by_frame: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scores of all frames after those of the prior, and the weight of each."""
    weights = np.repeat(by_frame, [len(frame) for frame in scores])
    return np.concatenate([prior, *scores]), np.concatenate([np.ones(len(prior)), weights])


def unbounded(scores: np.ndarray) -> np.ndarray:
    """Scores in (0, 1) spread over the positive numbers, where a Gamma distribution lives."""
    return -np.log1p(-np.clip(scores, 1e-6, 1 - 1e-6))


class Gamma(NamedTuple):
    """A Gamma distribution."""

    shape: float
    scale: float

    @classmethod
    def by_moments(cls, values: np.ndarray, weights: np.ndarray) -> Gamma:
        mean = np.average(values, weights=weights)
        variance = np.average((values - mean) ** 2, weights=weights)
        return cls(float(mean**2 / variance), float(variance / mean))

    def log_density(self, values: np.ndarray) -> np.ndarray:
        scaled = values / self.scale
        return (self.shape - 1) * np.log(scaled) - scaled - gammaln(self.shape) - np.log(self.scale)

    def cdf(self, values: np.ndarray) -> np.ndarray:
        return gammainc(self.shape, values / self.scale)


class GammaScores(NamedTuple):
    """Yao et al. 2012, Eq. 5 and 6: one Gamma distribution for objects, and one for wrong candidates."""

    objects: Gamma
    wrong: Gamma
    object_share: float

    @classmethod
    def fit(cls, held_out: Sequence[HeldOutScores]) -> GammaScores:
        weights = frame_weights(held_out)
        objects, object_weights = _pool([each.objects for each in held_out], weights, _PRIOR_OBJECTS)
        wrong, wrong_weights = _pool([each.wrong for each in held_out], weights, _PRIOR_WRONG)
        return cls(
            Gamma.by_moments(unbounded(objects), object_weights),
            Gamma.by_moments(unbounded(wrong), wrong_weights),
            float(object_weights.sum() / (object_weights.sum() + wrong_weights.sum())),
        )

    def probability(self, scores: np.ndarray) -> np.ndarray:
        """Eq. 11."""
        values = unbounded(scores)
        likelihood_ratio = self.objects.log_density(values) - self.wrong.log_density(values)
        return expit(likelihood_ratio + logit(self.object_share))


class LogisticScores(NamedTuple):
    """Platt scaling of the score's log odds, which makes no assumption on how scores spread."""

    slope: float
    offset: float

    @classmethod
    def fit(cls, held_out: Sequence[HeldOutScores]) -> LogisticScores:
        by_frame = frame_weights(held_out)
        objects, object_weights = _pool([each.objects for each in held_out], by_frame, np.empty(0))
        wrong, wrong_weights = _pool([each.wrong for each in held_out], by_frame, np.empty(0))
        odds = log_odds(np.concatenate([objects, wrong]))
        inputs = np.column_stack([odds, np.ones(len(odds))])
        is_object = np.arange(len(odds)) < len(objects)
        weights = np.concatenate([object_weights, wrong_weights])
        slope, offset = fit_logistic(inputs, is_object, weights, _PRIOR, _PRIOR_SPREAD).tolist()
        if offset > 0:
            slope, offset = fit_logistic(inputs, is_object, weights, _PRIOR, _RAISING_SPREAD).tolist()
        return cls(max(slope, _PRIOR_SPREAD[0]), offset)

    def probability(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.slope * log_odds(scores) + self.offset)
