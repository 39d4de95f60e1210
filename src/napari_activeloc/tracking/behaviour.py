"""Learning from the user's boxes how far motion can be trusted.

The motion is the one under which each keyframe is best predicted from those before it, so a box never judges
a prediction that it took part in. How long objects last is read from the checked frames.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import areas, centres
from napari_activeloc.tracking.association import Association
from napari_activeloc.tracking.kalman import Motion
from napari_activeloc.tracking.sightings import NOTHING, Timeline

_FACTORS = 4.0 ** np.arange(-4, 4)
"""The multiples of each default variance that are tried."""
_PRIOR = 0.15
"""Log odds lost for each squared log of a factor, so that a few boxes do not lead far from the defaults."""
_MOST_BOXES = 300
"""That the motion is fitted to. More would make each edit slower."""
_TELLING = 5.0
"""The mean gain from which links between unnumbered boxes are more than chance. Measured on pedestrians."""
_CAUTION = 4.0
"""The fit finds the usual change of course. With the rare sharp turns, the variance is this much more."""
_HAZARDS = np.geomspace(1e-3, 3, 36)
_LASTING = 0.08
"""The highest hazard at which motion vouches for a box. Mitoses, which last a frame or two, are above."""
_ERRATIC = 0.1
"""Objects whose steps have more variance than this cannot be told from unrelated ones."""
_ENOUGH_FOLLOWERS = 30
_BETTER_THAN_CHANCE = 1.5
"""Given so many boxes just after a checked frame, their links must gain this many times what chance does."""
_GOLDEN_SECTION = 0.618
_NO_LINKS = 100.0
"""A hazard that no fit outweighs."""
_MOST_DENSITY = 0.05
"""In a crowd, or a tiny image, near boxes would otherwise count for nothing."""


class Behaviour(NamedTuple):
    """What the user's boxes show of a sequence's objects."""

    motion: Motion
    lasting: np.ndarray
    """By class, whether objects stay long enough, and move evenly enough, for motion to be evidence."""


def fit_behaviour(keyframes: np.ndarray, timeline: Timeline) -> Behaviour:
    """`keyframes` are the sightings in the checked frames."""
    if not len(keyframes):
        return Behaviour(Motion(), np.zeros(timeline.classes, bool))
    times = np.unique(keyframes["time"])
    covered = areas(keyframes["edges"]).sum() / (len(times) * timeline.size[0] * timeline.size[1])
    motion = Motion(density=float(np.clip(covered, 1e-3, _MOST_DENSITY)))
    is_telling = False
    if len(times) > 1:
        last = max(times[:3][-1], keyframes["time"][:_MOST_BOXES][-1])
        sample = keyframes[keyframes["time"] <= last]
        fitted, gain = _fit_motion(Association(sample, timeline), motion)
        followers = sample[sample["time"] > times[0]]
        is_telling = gain > _TELLING * (followers["numbered"] == 0).sum() or followers["numbered"].all()
        motion = fitted if is_telling else motion
        if _are_unrelated(sample, timeline, fitted):
            return Behaviour(motion._replace(hazard=_NO_LINKS), np.zeros(timeline.classes, bool))
    previous, _ = Association(keyframes, timeline).link(motion)

    gaps, continued, kinds, kept_kind = _survival(keyframes, previous, timeline)
    if len(gaps):
        # Detections in adjacent frames must still link, however brief the objects seem.
        motion = motion._replace(hazard=min(_hazard(gaps, continued), 0.3))
    hazards = [_hazard(gaps[kinds == kind], kept_kind[kinds == kind]) for kind in range(timeline.classes)]
    # Between frames that lie far apart, some boxes always link by chance.
    is_even = is_telling and motion.wandering + motion.turning < _ERRATIC
    return Behaviour(motion, (np.array(hazards) <= _LASTING) & is_even)


def _fit_motion(association: Association, default: Motion) -> tuple[Motion, float]:
    """By coordinate ascent on a grid. Returns the total gain of its links too."""
    motion = default
    for name in ("speed", "turning", "wandering", "growth", "speed", "turning"):
        trials = [motion._replace(**{name: getattr(default, name) * factor}) for factor in _FACTORS.tolist()]
        gains = np.array([association.link(trial)[1] for trial in trials])
        motion = trials[int(np.argmax(gains - _PRIOR * np.log(_FACTORS) ** 2))]
    widened = motion._replace(turning=_CAUTION * motion.turning, wandering=_CAUTION * motion.wandering)
    return widened, association.link(motion)[1]


def _are_unrelated(keyframes: np.ndarray, timeline: Timeline, motion: Motion) -> bool:
    """Whether adjacent frames link hardly better than when each is moved sideways by another amount."""
    times = keyframes["time"]
    is_follower = np.isin(times - 1, times)
    if is_follower.sum() < _ENOUGH_FOLLOWERS or keyframes["numbered"].any():
        return False
    adjacent = keyframes[is_follower | np.isin(times + 1, times)]
    width = timeline.size[0]
    moved = adjacent.copy()
    x = centres(moved["edges"])[:, 0]
    steps = (x + moved["time"] * _GOLDEN_SECTION * width) % width - x
    moved["edges"][:, ::2] += steps[:, None]
    moved = moved[np.lexsort((x + steps, moved["time"]))]
    real, by_chance = (Association(each, timeline).link(motion)[1] for each in (adjacent, moved))
    return real <= _BETTER_THAN_CHANCE * by_chance


def _survival(
    keyframes: np.ndarray, previous: np.ndarray, timeline: Timeline
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each box with a checked frame after it: the gap, whether its track goes on, its class, and whether
    the track goes on in that class."""
    following = np.full(len(keyframes), NOTHING)
    following[previous[previous != NOTHING]] = np.flatnonzero(previous != NOTHING)
    after = np.searchsorted(timeline.checked, keyframes["time"], "right")
    rows = np.flatnonzero(after < len(timeline.checked))
    next_checked = timeline.checked[after[rows]]
    successors = keyframes[following[rows]]
    continued = (following[rows] != NOTHING) & (successors["time"] <= next_checked)
    gaps = np.where(continued, successors["time"], next_checked) - keyframes["time"][rows]
    kinds = keyframes["kind"][rows]
    return gaps, continued, kinds, continued & (successors["kind"] == kinds)


def _hazard(gaps: np.ndarray, continued: np.ndarray) -> float:
    """The likeliest rate of ending. One ending is added, so that a few lucky links earn no trust."""
    if not continued.any():
        return float(_HAZARDS[-1])
    lengths, endings = np.unique(np.r_[gaps[~continued], 1], return_counts=True)
    ending = np.log(-np.expm1(-np.outer(_HAZARDS, lengths))) @ endings
    return float(_HAZARDS[np.argmax(ending - _HAZARDS * gaps[continued].sum())])
