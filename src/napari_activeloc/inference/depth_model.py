"""What a model knows about its objects along z: how to slice a stack for them, and how they look in it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from napari_activeloc.boxes import areas, depths

Length = Annotated[float, Field(gt=0, le=1e7)]

_SLABS_PER_OBJECT = 5.5
"""More slabs tell close objects apart better, but each is one more image to detect in."""
_SAMPLES_KEPT = 200
_LARGEST_RESCALE = 8
"""Steps between planes that differ more are taken for a wrong unit in a file, and are ignored."""
_PRIOR_SLOPES = np.array([0.4, 0.5])
"""Of a box's log depth on the logs of its measured depth and its width, until its user's boxes say more."""
_PRIOR_WEIGHT = 0.3
"""About that of five boxes whose sizes differ by a quarter. Both are guesses."""
_PRIOR_SPREAD = 0.7
"""Of the log signals in one stack. A guess."""
_PRIOR_BOXES = 10
"""How many boxes that guess is worth."""
_LEAST_SPREAD = 0.5
_MOST_FAINTNESS = 7.0
"""In log odds, so that what a detector is certain of can still be found among the weak candidates."""
_DARKEST = 0.01
"""As a share of the stack's range. Lower contrasts are noise."""
_SURE_POWER = 6
"""Candidates count toward a stack's usual signal by their scores to this power."""


class Measured(NamedTuple):
    """What a stack shows under some boxes, each of which was seen in one plane."""

    z_extents: np.ndarray
    """(n, 2) in fractions of planes."""
    contrasts: np.ndarray
    """(n,) in that plane, as shares of the stack's range."""
    strengths: np.ndarray
    """(n,) how much of the object shows in that plane: 1 at its middle."""


class DepthSample(NamedTuple):
    """One of the user's boxes, beside what was measured under it."""

    depth: Length
    measured_depth: Length
    width: Length
    """The root of its area, in the prepared image's pixels."""
    shift: Annotated[float, Field(ge=-1e7, le=1e7)]
    """From the measured middle to its own."""
    signal: Annotated[float, Field(ge=-100, le=100)]
    """The log of its area times its contrast."""
    excess: Annotated[float, Field(ge=-200, le=200)]
    """Of that signal over those of the other boxes at its depth."""

    def stretched(self, factor: float) -> DepthSample:
        return self._replace(
            depth=self.depth * factor, measured_depth=self.measured_depth * factor, shift=self.shift * factor
        )


@dataclass(frozen=True)
class DepthModel:
    """Depths are in planes that lie `z_step_um` apart. Only `samples` changes after the first lesson."""

    slab: Annotated[int, Field(ge=1, le=100_000)] = 1
    """How many planes lie between the images that the detector sees."""
    z_step_um: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    samples: tuple[DepthSample, ...] = ()

    @classmethod
    def for_objects(cls, objects: np.ndarray, z_step_um: float | None) -> DepthModel:
        return cls(max(1, round(float(np.median(depths(objects))) / _SLABS_PER_OBJECT)), z_step_um)

    def at_step(self, z_step_um: float | None) -> DepthModel:
        """For a stack whose planes lie this far apart."""
        factor = self._stretch(z_step_um)
        if factor == 1:
            return self
        samples = tuple(sample.stretched(factor) for sample in self.samples)
        return DepthModel(max(1, round(self.slab * factor)), z_step_um, samples)

    def with_samples(self, marked: np.ndarray, measured: Measured, z_step_um: float | None) -> DepthModel:
        """After seeing the user's (n, 6) bounds in one stack, and what was measured under them."""
        lengths = np.column_stack([depths(marked), np.diff(measured.z_extents), np.sqrt(areas(marked))])
        shifts = (marked[:, 4:] - measured.z_extents).mean(1).clip(-1e6, 1e6)
        signals = _signals(marked, measured.contrasts)
        excess = signals - _usual_signals(marked, signals, np.ones(len(marked)), float(np.median(signals)))
        rows = np.column_stack([lengths.clip(0.1, 1e6), shifts, signals, excess]).round(3).tolist()
        new = [DepthSample(*row).stretched(1 / self._stretch(z_step_um)) for row in rows]
        return replace(self, samples=(*self.samples, *new)[-_SAMPLES_KEPT:])

    def slabs(self, planes: int) -> list[range]:
        """Runs of planes that cover a stack. They overlap a little, which averages more noise away."""
        seams = np.linspace(0, planes, max(1, round(planes / self.slab)) + 1).round().astype(int).tolist()
        return [self._widened(start, stop, planes) for start, stop in pairwise(seams)]

    def slab_around(self, plane: int, planes: int) -> range:
        start = plane - self.slab // 2
        return self._widened(start, start + self.slab, planes)

    def as_marked(self, edges: np.ndarray, measured: np.ndarray, planes: int) -> np.ndarray:
        """The (n, 2) extents measured under these boxes, as the user would mark them: whole planes.

        The log of the user's depth is regressed on those of the measured depth and of the width. Where
        objects touch or are dim, the width says more about their depth than the image does.
        """
        middles = measured.mean(1)
        lengths = np.diff(measured)[:, 0].clip(0.1)
        if self.samples:
            samples = np.array(self.samples)
            logs = np.log(samples[:, :3])
            typical = np.median(logs, 0)
            # Cut, so that a few objects in a clump do not decide the slopes.
            spread = (logs - typical).clip(-0.5, 0.5)
            causes = spread[:, 1:]
            slopes = np.linalg.solve(
                causes.T @ causes + _PRIOR_WEIGHT * np.eye(2),
                causes.T @ spread[:, 0] + _PRIOR_WEIGHT * _PRIOR_SLOPES,
            )
            own = np.log(np.column_stack([lengths, np.sqrt(areas(edges))])) - typical[1:]
            lengths = np.exp(typical[0] + own @ slopes.clip(0, 1))
            middles = middles + np.median(samples[:, 3])
        low = np.round(middles - lengths / 2).clip(0, planes - 1)
        return np.column_stack([low, np.round(middles + lengths / 2).clip(low + 1, planes)])

    def faintness(self, bounds: np.ndarray, contrasts: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The log odds that one stack's candidates lose for being fainter than the user's objects ever are.

        Detectors forgive size and contrast, so in a slab they take specks and haze for objects. Light fades
        with depth, so each candidate is compared with the likely ones at its own.
        """
        if not self.samples:
            return np.zeros(len(bounds))
        typical = float(np.median([sample.signal for sample in self.samples]))
        excess = np.array([sample.excess for sample in self.samples])
        variance = (excess @ excess + _PRIOR_BOXES * _PRIOR_SPREAD**2) / (len(excess) + _PRIOR_BOXES)
        signals = _signals(bounds, contrasts)
        lack = (_usual_signals(bounds, signals, scores**_SURE_POWER, typical) - signals).clip(0)
        return np.minimum(lack**2 / (2 * max(variance, _LEAST_SPREAD**2)), _MOST_FAINTNESS)

    def _widened(self, start: int, stop: int, planes: int) -> range:
        overlap = self.slab // 3
        return range(max(start - overlap, 0), min(stop + overlap, planes))

    def _stretch(self, z_step_um: float | None) -> float:
        ratio = self.z_step_um / z_step_um if self.z_step_um and z_step_um else 1
        return ratio if 1 / _LARGEST_RESCALE <= ratio <= _LARGEST_RESCALE else 1


def _signals(bounds: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    return np.log(areas(bounds) * (contrasts + _DARKEST)).clip(-100, 100)


def _usual_signals(
    bounds: np.ndarray, signals: np.ndarray, weights: np.ndarray, typical: float
) -> np.ndarray:
    """At each box's depth, by a weighted line along z. Few boxes leave it level, and near `typical`."""
    middles = bounds[:, 4:].mean(1)
    places = (middles - np.average(middles, weights=weights + 1e-9)) / np.median(depths(bounds))
    terms = np.column_stack([np.ones(len(bounds)), places])
    weighted = terms.T * weights
    prior_weight = 0.4
    line = np.linalg.solve(weighted @ terms + prior_weight * np.eye(2), weighted @ (signals - typical))
    return typical + terms @ line
