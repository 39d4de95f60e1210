"""What held-out frames say about how far one class's counts may be off."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.scan import Outcome
from napari_activeloc.measure.intervals import RULE_OF_THREE, poisson, student_quantile

# Larger values of all these give wider intervals and longer audits. They were set by the coverage that
# benchmarks/intervals.py measures on public sets, unless they are called guesses.
_SCALE_FLOOR = 0.3
"""In objects. Even a unit without a candidate may hold one."""
_SCALE_PER_OBJECT = 0.05
_SCALE_PER_UNFAMILIAR_OBJECT = 0.5
_USUAL_NOISE = 0.45
"""The noise that an audit expects, until it has seen some."""
_FRAME_SPREAD = 0.3
_MISTAKE_SPREAD = 0.6
"""In logs, how far one held-out frame may mislead about the others: this much, and this share of its
mistakes. With these, 19 of 20 totals held on seven public sets, after 2 to 16 frames."""
_OVERLOOKED_POWER = 3
"""The higher, the worse a detector must be before its low counts are distrusted."""
PRIOR_UNITS = 3
"""How many audited units the held-out frames are worth for the noise."""


def error_scale(predicted: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """In objects. Mistakes in one frame go together, so it grows with the doubt and not only its root."""
    return _SCALE_FLOOR + np.sqrt(doubt) + doubt / 2 + _SCALE_PER_OBJECT * predicted


class ErrorPrior(NamedTuple):
    """What held-out frames say about one class's errors, in units of `error_scale`."""

    noise: float = _USUAL_NOISE
    """The standard deviation from one unit to the next."""
    bias: float = 1.5
    """The standard deviation of what all units share, in units of the noise."""
    frames: float = 0.0
    """How many held-out frames it rests on, in effect."""
    usual_count: float = 0.0
    """Of objects in one unit."""
    highest_usual_count: float = 0.0
    """Its upper bound, going by the checked units alone."""
    overlooked: float = 0.0
    """The share of the held-out objects that were not proposed."""
    below: float = math.inf
    above: float = math.inf
    """In logs, how far the true number of objects may be from the number proposed."""

    @classmethod
    def fit(cls, held_out: Sequence[Outcome], own: int, has_checked: bool) -> ErrorPrior:
        """The last `own` outcomes are of the images in question. `has_checked` says if any of those is."""
        outcomes = np.reshape(held_out, (-1, 3))
        if not len(outcomes):
            spread = _FRAME_SPREAD + 2 * _MISTAKE_SPREAD if has_checked else math.inf
            return cls(below=spread, above=spread)
        # Later frames met a model more like today's.
        weights = np.arange(1, len(outcomes) + 1) ** 2.0
        frames = float(weights.sum() ** 2 / (weights @ weights))
        if own < len(outcomes):  # the frames of other experiments or conditions are worth one of these
            frames = min(frames, own + 1)
        right, wrong, missed = (frames * weights @ outcomes / weights.sum()).tolist()
        bias = math.log((right + missed + 1) / (right + wrong + 1))
        mistakes = (wrong + missed + 1) / (2 * right + wrong + missed + 2)
        spread = (_FRAME_SPREAD + _MISTAKE_SPREAD * mistakes) / math.sqrt(frames)
        return cls(
            bias=math.sqrt(1.5 / frames + 0.1),
            frames=frames,
            usual_count=(right + missed) / frames,
            overlooked=missed / (right + missed) if right + missed else 1,
            below=spread - min(bias, 0),
            above=spread + max(bias, 0),
        )

    def knowing(self, counts: np.ndarray) -> ErrorPrior:
        """With the counts of the checked units. A class that none of them holds follows the rule of three."""
        if not len(counts):
            return self
        highest = poisson(round(counts.sum())).scaled(1 / len(counts)).high or 0
        known = self._replace(usual_count=float(counts.mean()), highest_usual_count=highest)
        if counts.any() or self.frames:
            return known
        bound_per_unit = student_quantile(PRIOR_UNITS + len(counts)) * self.noise * _SCALE_FLOOR
        return known._replace(
            overlooked=1, bias=RULE_OF_THREE / len(counts) / bound_per_unit, frames=len(counts)
        )

    def unseen(self, predicted: np.ndarray) -> np.ndarray:
        """Objects that each unit may hide. A detector that sees next to nothing has no doubt either."""
        return self.overlooked**_OVERLOOKED_POWER * np.maximum(self.highest_usual_count - predicted, 0)

    def unknown(self, predicted: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """Of units whose novelty goes from 0 to 1. An unfamiliar one may hold about as much as any other."""
        return _SCALE_PER_UNFAMILIAR_OBJECT * novelty * np.maximum(predicted, self.usual_count)

    def scales(self, predicted: np.ndarray, doubt: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        return (
            error_scale(predicted, doubt)
            + self.unseen(predicted)
            + self.unknown(predicted, novelty) / self.noise
        )
