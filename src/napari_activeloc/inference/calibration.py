"""From a detector's score to the probability that a candidate is an object.

Everything is fitted on held-out scores: those that frames got before the detector learned from them. Later
scores would be too confident.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammainc, gammaln, logit

from napari_activeloc.boxes import Detections, match, overlaps_any

WEAK = 0.05
"""The many candidates below this score would swamp the fit of the wrong ones, and are left out."""
HALF_LIFE = 4
"""In frames. Scores drift as a detector grows, so old ones count for less."""
OLDEST = 40
"""In frames. Older scores weigh too little to be worth keeping."""
_ANSWERS_PER_FRAME = 10
"""A detector changes about as much with this many answered drafts as with one checked frame. A guess."""
_FLOOD = 4
"""A frame is a flood when its wrong candidates that score over a half outnumber its objects by this."""
_MOST_TRUST = 12
"""For thresholds, the greatest weight of the prior that a score is a probability already. Over seven runs of
16 frames on H&E tissue, a weight of 1 left 0.04 more work."""
_SLOPE_TRUST = 2
"""For probabilities, the weight of the prior that the slope is 1."""
_LEAST_DOUBT = 0.02
"""Even a frame of certain candidates may hide an object."""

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


def ages(held_out: Sequence[HeldOutScores]) -> np.ndarray:
    """How many frames' worth of learning has come after each."""
    durations = np.array([1 if each.complete else 1 / _ANSWERS_PER_FRAME for each in held_out])
    return durations.sum() - durations.cumsum()


def recency(held_out: Sequence[HeldOutScores]) -> np.ndarray:
    return 0.5 ** (ages(held_out) / HALF_LIFE)


def frame_weights(held_out: Sequence[HeldOutScores]) -> np.ndarray:
    """Recency, lowered for a flood.

    The mistakes of one frame share their cause, be it a young model or an odd image. Counted one by one,
    those of a single flood would silence the detector for many frames.
    """
    surprises = np.array([sum(score > 0.5 for score in each.wrong) for each in held_out])
    allowed = np.array([_FLOOD + len(each.objects) + each.missed for each in held_out])
    return recency(held_out) * allowed / np.maximum(surprises, allowed)


def _pool(
    scores: Sequence[list[float]], by_frame: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scores of all frames after those of the prior, and the weight of each."""
    weights = np.repeat(by_frame, [len(frame) for frame in scores])
    return np.concatenate([prior, *scores]), np.concatenate([np.ones(len(prior)), weights])


def _checked_frames(held_out: Sequence[HeldOutScores]) -> int:
    """At least 1."""
    return max(1, sum(each.complete for each in held_out))


def log_odds(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, 1e-6, 1 - 1e-6))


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
        """For probabilities. Counts are their sums, so the prior on the offset fades: it would bias them."""
        return cls._fit(held_out, _SLOPE_TRUST, 1 / np.sqrt(_checked_frames(held_out)))

    @classmethod
    def fit_steady(cls, held_out: Sequence[HeldOutScores]) -> LogisticScores:
        """For thresholds, which must not swing with each rare object. A mature detector is trusted more."""
        trust = min(_checked_frames(held_out), _MOST_TRUST)
        return cls._fit(held_out, trust, trust)

    @classmethod
    def _fit(
        cls, held_out: Sequence[HeldOutScores], slope_trust: float, offset_trust: float
    ) -> LogisticScores:
        from scipy.optimize import minimize

        by_frame = frame_weights(held_out)
        objects, object_weights = _pool([each.objects for each in held_out], by_frame, np.empty(0))
        wrong, wrong_weights = _pool([each.wrong for each in held_out], by_frame, np.empty(0))
        odds = log_odds(np.concatenate([objects, wrong]))
        sign = np.repeat([1, -1], [len(objects), len(wrong)])
        weights = np.concatenate([object_weights, wrong_weights])

        def loss(parameters: np.ndarray) -> float:
            slope, offset = parameters
            pull_toward_own_scores = slope_trust * (slope - 1) ** 2 + offset_trust * offset**2
            return weights @ np.logaddexp(0, -sign * (slope * odds + offset)) + pull_toward_own_scores

        return cls(*minimize(loss, [1.0, 0.0], bounds=[(0.2, None), (None, None)]).x.tolist())

    def probability(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.slope * log_odds(scores) + self.offset)


def doubt(probabilities: np.ndarray) -> float:
    """How hard a frame is. Objects with no candidate at all are commoner where candidates are doubtful."""
    return float(probabilities @ (1 + _LEAST_DOUBT - probabilities))


def missed_rate(held_out: Sequence[HeldOutScores], probability: Callable[[np.ndarray], np.ndarray]) -> float:
    """Objects with no candidate, for each unit of doubt. Per object would overrate it after hard frames."""
    checked = [each for each in held_out if each.complete]
    weights = recency(checked) ** 1.5  # misses fall faster than scores drift
    doubts = [doubt(probability(np.array(each.objects + each.wrong))) for each in checked]
    return float(weights @ [each.missed for each in checked] / (0.5 + weights @ doubts))
