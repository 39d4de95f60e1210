"""Threshold models: which candidates are worth showing (Yao et al. 2012, §3.2.1)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from napari_activeloc.boxes import Detections
from napari_activeloc.core.costs import Costs, expected_cost
from napari_activeloc.core.scan import Outcome, Scan
from napari_activeloc.inference.calibration import (
    WEAK,
    GammaScores,
    HeldOutScores,
    LogisticScores,
    recency,
    unbounded,
)
from napari_activeloc.settings import ThresholdModel

Trend = Literal["improving", "good", "stuck"]
"""Whether more training still pays. If it does not, the detector is either good or stuck."""

_THRESHOLDS = expit(np.linspace(logit(WEAK), logit(0.999), 1000))
_RECENT = 5
"""In frames. Fewer would call a plateau after one unlucky frame."""
_GOOD_WORK_LEFT = 0.35
"""A detector that leaves more of the work than this is not called good. A guess."""
_LITTLE_WORK_LEFT = 0.05
_ENOUGH_OBJECTS = 20
"""With so little left on so many recent objects, further training cannot pay even if it still helps."""


@dataclass(frozen=True)
class ScoreCalibration:
    """What one class's held-out frames say about its scores, under one threshold model and one cost model."""

    held_out: Sequence[HeldOutScores]
    mapping: GammaScores | LogisticScores
    threshold: float
    costs: Costs

    @classmethod
    def fit(
        cls, held_out: Sequence[HeldOutScores], model: ThresholdModel, costs: Costs, fixed: float
    ) -> ScoreCalibration:
        if model == "gamma":
            gamma = GammaScores.fit(held_out)
            return cls(held_out, gamma, gamma_threshold(gamma, costs), costs)
        logistic = LogisticScores.fit(held_out)
        threshold = fixed if model == "fixed" else logistic_threshold(logistic, costs)
        return cls(held_out, logistic, threshold, costs)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Of being an object."""
        return self.mapping.probability(np.maximum(scores, WEAK)) * np.minimum(scores / WEAK, 1)

    def calibrate(self, found: Detections) -> Scan:
        """Candidates, best first, with their probabilities."""
        return Scan(replace(found, probabilities=self.probabilities(found.scores)), self.threshold)

    def correction_s(self, scan: Scan) -> float:
        """The predicted time to correct a frame with these candidates, without the time to look at it."""
        scan = scan.take(scan.found.scores >= WEAK)
        candidates_s = expected_cost(scan.found.scores, scan.probabilities, scan.threshold, self.costs)
        return candidates_s + self.costs.draw_s * self._missed_share * float(scan.probabilities.sum())

    @property
    def outcomes(self) -> list[Outcome]:
        """Of the held-out frames that were checked in full, oldest first."""
        return [
            Outcome(
                len(each.objects) + each.missed - self._drawn(each), self._deleted(each), self._drawn(each)
            )
            for each in self.held_out
            if each.complete
        ]

    @property
    def work_left(self) -> float | None:
        """On recent held-out frames, as a share of drawing every box. None while they hold no object."""
        if not any(each.objects or each.missed for each in self.held_out):
            return None
        return self._work_left(self.held_out, recency(self.held_out))

    @property
    def trend(self) -> Trend:
        """A plateau is where the last few frames needed about as much correction as those before."""
        checked = [each for each in self.held_out if each.complete]
        if len(checked) < _RECENT:
            return "improving"
        now = self._work_left(checked[-_RECENT:], np.ones(_RECENT))
        if (
            now <= _LITTLE_WORK_LEFT
            and sum(len(each.objects) for each in checked[-_RECENT:]) >= _ENOUGH_OBJECTS
        ):
            return "good"
        if len(checked) < 2 * _RECENT:
            return "improving"
        before = self._work_left(checked[-2 * _RECENT : -_RECENT], np.ones(_RECENT))
        if now < 0.9 * before:
            return "improving"
        return "good" if now <= _GOOD_WORK_LEFT and (self.work_left or 0) <= _GOOD_WORK_LEFT else "stuck"

    def mistakes(self, frame: HeldOutScores) -> int:
        """Wrong proposals plus missed objects, at this threshold."""
        return self._deleted(frame) + self._drawn(frame)

    def _deleted(self, frame: HeldOutScores) -> int:
        return sum(score >= self.threshold for score in frame.wrong)

    def _drawn(self, frame: HeldOutScores) -> int:
        return frame.missed + sum(score < self.threshold for score in frame.objects)

    @cached_property
    def _missed_share(self) -> float:
        """The objects that had no candidate, for each that had one."""
        weights = recency(self.held_out)
        found = weights @ [len(each.objects) for each in self.held_out]
        return float(weights @ [each.missed for each in self.held_out] / (found + 1))

    def _work_left(self, held_out: Sequence[HeldOutScores], weights: np.ndarray) -> float:
        deleted = [self._deleted(each) for each in held_out]
        drawn = [self._drawn(each) for each in held_out]
        objects = [each.missed + len(each.objects) for each in held_out]
        seconds = self.costs.delete_s * (weights @ deleted) + self.costs.draw_s * (weights @ drawn)
        return float(seconds / (self.costs.draw_s * (weights @ objects or 1)))


def gamma_threshold(scores: GammaScores, costs: Costs) -> float:
    """Eq. 7 to 9. Trying a fine grid costs nothing, and cannot stop in a local minimum."""
    values = unbounded(_THRESHOLDS)
    false_positives = (1 - scores.object_share) * (1 - scores.wrong.cdf(values))
    false_negatives = scores.object_share * scores.objects.cdf(values)
    return float(_THRESHOLDS[np.argmin(costs.delete_s * false_positives + costs.draw_s * false_negatives)])


def logistic_threshold(scores: LogisticScores, costs: Costs) -> float:
    """The score at which showing a candidate and hiding it cost the same."""
    break_even = expit((logit(costs.break_even) - scores.offset) / scores.slope)
    return float(np.clip(break_even, WEAK, _THRESHOLDS[-1]))
