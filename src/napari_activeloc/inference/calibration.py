"""From a detector's score to the chance that a candidate is an object.

Everything is fitted on trials: scores that frames got before the detector learned from them. Later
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
"""In frames. Scores drift as a detector grows, so old trials count for less."""
_SURE_DOUBT = 0.02

# Imagined candidates that give a sensible fit from the first frame, and when scores are few or all equal.
_PRIOR_OBJECTS = np.array([0.35, 0.6, 0.8, 0.9, 0.97])
_PRIOR_WRONG = np.array([0.06, 0.1, 0.15, 0.25, 0.5])


class HeldOutScores(NamedTuple):
    """How the candidates in one frame compared with the user's boxes."""

    objects: list[float]
    """Scores of the candidates that were objects."""
    wrong: list[float]
    missed: int
    """Objects with no candidate, or only a weak one."""


def trial(found: Detections, objects: np.ndarray, unsure: np.ndarray) -> HeldOutScores:
    found = found.take(found.scores >= WEAK)
    right = match(found.edges, objects) >= 0
    wrong = ~right & ~overlaps_any(found.edges, unsure)
    return HeldOutScores(
        found.scores[right].tolist(), found.scores[wrong].tolist(), len(objects) - int(right.sum())
    )


def recency(trials: Sequence[HeldOutScores]) -> np.ndarray:
    return 0.5 ** (np.arange(len(trials))[::-1] / HALF_LIFE)


def _pooled(
    scores: Sequence[list[float]], weights: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    each = np.repeat(weights, [len(frame) for frame in scores])
    return np.concatenate([prior, *scores]), np.concatenate([np.ones(len(prior)), each])


def _inside(scores: np.ndarray) -> np.ndarray:
    return np.clip(scores, 1e-6, 1 - 1e-6)


def strength(scores: np.ndarray) -> np.ndarray:
    """Scores in (0, 1) spread over the positive numbers, where a Gamma distribution lives."""
    return -np.log1p(-_inside(scores))


class Gamma(NamedTuple):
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

    def below(self, values: np.ndarray) -> np.ndarray:
        return gammainc(self.shape, values / self.scale)


class GammaScores(NamedTuple):
    """Yao et al. 2012, Eq. 5 and 6: one Gamma distribution for objects, and one for wrong candidates."""

    objects: Gamma
    wrong: Gamma
    object_share: float

    @classmethod
    def fit(cls, trials: Sequence[HeldOutScores]) -> GammaScores:
        objects, object_weights = _pooled([t.objects for t in trials], recency(trials), _PRIOR_OBJECTS)
        wrong, wrong_weights = _pooled([t.wrong for t in trials], recency(trials), _PRIOR_WRONG)
        return cls(
            Gamma.by_moments(strength(objects), object_weights),
            Gamma.by_moments(strength(wrong), wrong_weights),
            float(object_weights.sum() / (object_weights.sum() + wrong_weights.sum())),
        )

    def chance(self, scores: np.ndarray) -> np.ndarray:
        """Eq. 11."""
        values = strength(scores)
        return expit(
            self.objects.log_density(values) - self.wrong.log_density(values) + logit(self.object_share)
        )


class LogisticScores(NamedTuple):
    """The chance as a logistic function of the score's log odds, with no assumption on how scores spread."""

    slope: float
    offset: float

    @classmethod
    def fit(cls, trials: Sequence[HeldOutScores]) -> LogisticScores:
        from scipy.optimize import minimize

        objects, object_weights = _pooled([t.objects for t in trials], recency(trials), np.empty(0))
        wrong, wrong_weights = _pooled([t.wrong for t in trials], recency(trials), np.empty(0))
        odds = logit(_inside(np.concatenate([objects, wrong])))
        sign = np.repeat([1, -1], [len(objects), len(wrong)])
        weights = np.concatenate([object_weights, wrong_weights])

        def loss(fit: np.ndarray) -> float:
            trust_in_scores = 2 * (fit[0] - 1) ** 2 + fit[1] ** 2
            return weights @ np.logaddexp(0, -sign * (fit[0] * odds + fit[1])) + trust_in_scores

        return cls(*minimize(loss, [1.0, 0.0], bounds=[(0.2, None), (None, None)]).x.tolist())

    def chance(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.slope * logit(_inside(scores)) + self.offset)


def doubt(chances: np.ndarray) -> float:
    """How hard a frame is. Objects with no candidate at all are commoner where candidates are doubtful."""
    return float(chances @ (1 + _SURE_DOUBT - chances))


def missed_rate(trials: Sequence[HeldOutScores], chance: Callable[[np.ndarray], np.ndarray]) -> float:
    """Objects with no candidate, for each unit of doubt. Per object would overrate it after hard frames."""
    weights = recency(trials) ** 1.5  # misses fall faster than scores drift
    doubts = [doubt(chance(np.array(trial.objects + trial.wrong))) for trial in trials]
    return float(weights @ [trial.missed for trial in trials] / (0.5 + weights @ doubts))
