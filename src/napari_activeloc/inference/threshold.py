"""Threshold models: which candidates are worth showing (Yao et al. 2012, §3.2.1)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from napari_activeloc.core.costs import Costs, expected_cost
from napari_activeloc.inference.calibration import (
    WEAK,
    GammaScores,
    HeldOutScores,
    LogisticScores,
    doubt,
    missed_rate,
    strength,
)
from napari_activeloc.settings import ThresholdModel

_CHOICES = expit(np.linspace(logit(WEAK), logit(0.999), 1000))
_RECENT = 5


@dataclass(frozen=True)
class ScoreCalibration:
    """What one class's trials say about its scores, under one threshold model and one cost model."""

    trials: Sequence[HeldOutScores]
    scores: GammaScores | LogisticScores
    threshold: float
    costs: Costs

    @classmethod
    def fit(
        cls, trials: Sequence[HeldOutScores], model: ThresholdModel, costs: Costs, fixed: float
    ) -> ScoreCalibration:
        if model == "gamma":
            gamma = GammaScores.fit(trials)
            return cls(trials, gamma, gamma_threshold(gamma, costs), costs)
        logistic = LogisticScores.fit(trials)
        return cls(
            trials, logistic, fixed if model == "fixed" else logistic_threshold(logistic, costs), costs
        )

    def chances(self, scores: np.ndarray) -> np.ndarray:
        """Of being an object. Weak candidates get none: objects among them count as missed."""
        return np.where(scores >= WEAK, self.scores.chance(scores), 0)

    def missed(self, chances: np.ndarray) -> float:
        """How many objects with no candidate a frame with these candidates is expected to hold."""
        return self._missed_rate * doubt(chances)

    @cached_property
    def _missed_rate(self) -> float:
        return missed_rate(self.trials, self.chances)

    def correction_s(self, scores: np.ndarray) -> float:
        """The predicted time to correct a frame with these candidates, without the time to look at it."""
        chances = self.chances(scores)
        missed = self.missed(chances)
        return expected_cost(scores, chances, self.threshold, self.costs) + self.costs.draw_s * missed

    def still_improving(self) -> bool:
        """False once the last few frames needed about as much correction per object as those before."""
        if len(self.trials) < 2 * _RECENT:
            return True
        return self._work(self.trials[-_RECENT:]) < 0.9 * self._work(self.trials[-2 * _RECENT : -_RECENT])

    def _work(self, trials: Sequence[HeldOutScores]) -> float:
        wrong = sum(score >= self.threshold for t in trials for score in t.wrong)
        missed = sum(t.missed + sum(score < self.threshold for score in t.objects) for t in trials)
        objects = sum(t.missed + len(t.objects) for t in trials)
        return (self.costs.delete_s * wrong + self.costs.draw_s * missed) / max(objects, 1)


def gamma_threshold(scores: GammaScores, costs: Costs) -> float:
    """Eq. 7 to 9. Trying a fine grid costs nothing, and cannot stop in a local minimum."""
    values = strength(_CHOICES)
    false_positives = (1 - scores.object_share) * (1 - scores.wrong.below(values))
    false_negatives = scores.object_share * scores.objects.below(values)
    return float(_CHOICES[np.argmin(costs.delete_s * false_positives + costs.draw_s * false_negatives)])


def logistic_threshold(scores: LogisticScores, costs: Costs) -> float:
    """The score at which showing a candidate and hiding it cost the same."""
    return float(np.clip(expit((logit(costs.break_even) - scores.offset) / scores.slope), WEAK, _CHOICES[-1]))
