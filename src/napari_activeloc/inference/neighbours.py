"""In an ordered sequence, the frames around one frame are evidence about it.

Detections are followed along straight paths. A path steadies its box, raises or lowers its score, and
stands in for it where the object was hidden. All of that fades out where objects do not last. Times count
from the frame in question. The constants were tuned on a video of pedestrians and a time-lapse of mitoses.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from napari_activeloc.boxes import Detections, boxes_around, centres, overlaps_any, sizes_of
from napari_activeloc.inference.paths import straight_paths

DetectFrames = Callable[[list[int]], list[Detections]]

_STEPS = (2, 5, 9)
"""The frames looked at, on each side. The very next ones would only repeat the detector's mistakes."""

# Scores.
_FAINT = 0.03
_SURE = 0.5

# Overlaps of an object with itself in a nearby frame.
_MOVED = 0.15
_SAME_PLACE = 0.4

# Shares of objects that last, over which doubt about debris fades out, and then paths fade in.
_BRIEF = (0.4, 0.6)
_TRUSTED = (0.7, 0.9)

# Log odds.
_PASSED_OVER = 3.0
"""Lost by a candidate that the user has passed over in a frame nearby."""
_UNSEEN = -2.0
"""Of a place with no detection."""
_SUPPORT_WEIGHT = 3.5
"""Gained for each unit of a path's support above `_NEUTRAL_SUPPORT`."""

_NEUTRAL_SUPPORT = 0.6
_CLEARED_SHARE = 0.15
"""What a candidate gains by not being debris, as a share of what debris loses."""
_SMOOTHING_FRAMES = 5.0


CheckedFrames = Callable[[int], np.ndarray | None]
"""The edges of one class's objects in a frame, or None unless the user has checked it."""


def nothing_checked(frame: int) -> None:
    """The `CheckedFrames` of new images."""


def with_neighbours(frame: int, sequence: range, detect: DetectFrames, work: CheckedFrames) -> Detections:
    """The frame's candidates, best first."""
    place = sequence.index(frame)
    times = [time for step in (1, *_STEPS) for time in (-step, step) if 0 <= place + time < len(sequence)]
    checked = {time: boxes for time in times if (boxes := work(sequence[place + time])) is not None}

    def detect_at(wanted: list[int]) -> dict[int, Detections]:
        wanted = sorted(wanted)
        return dict(zip(wanted, detect([sequence[place + time] for time in wanted]), strict=True))

    near_times = [time for time in times if abs(time) == _STEPS[0] or (abs(time) == 1 and time in checked)]
    near = detect_at([0, *near_times])
    if len(sequence) <= 2 * _STEPS[0]:
        return near[0]
    lasting = _lasting_share(near)
    own = _doubt_debris(near, checked, float(np.interp(lasting, _BRIEF, [_PASSED_OVER, 0])))
    trust = float(np.interp(lasting, _TRUSTED, [0, 1]))
    if trust:
        found = near | detect_at([time for time in times if abs(time) > _STEPS[0] and time not in checked])
        found |= {time: Detections.certain(boxes) for time, boxes in checked.items()}
        own = _follow_paths(own, dict(sorted(found.items())), trust)
    return own.best_first()


def _doubt_debris(near: dict[int, Detections], checked: dict[int, np.ndarray], doubt: float) -> Detections:
    """Debris stays put: what the user passed over in a frame nearby is probably no object here either."""
    own = near[0]
    if not doubt or near.keys().isdisjoint(checked):
        return own
    passed_over = np.zeros(len(own), bool)
    for time in near.keys() & checked.keys():
        was_there = overlaps_any(own.edges, _above(near[time], _FAINT), _SAME_PLACE)
        passed_over |= was_there & ~overlaps_any(own.edges, checked[time], _MOVED)
    return Detections(own.edges, expit(logit(own.scores) + doubt * np.where(passed_over, -1, _CLEARED_SHARE)))


def _follow_paths(own: Detections, found: dict[int, Detections], trust: float) -> Detections:
    """`found[0]` holds the same rows as `own`, best first."""
    parts = [replace(each, times=np.full(len(each), time)) for time, each in found.items()]
    seen = Detections.concatenate(parts)
    seen = seen.take(seen.scores > _FAINT)
    assert seen.times is not None
    first_own = int((seen.times < 0).sum())
    weight = trust * _SUPPORT_WEIGHT
    edges = list(own.edges)
    odds = list(logit(own.scores) - weight * _NEUTRAL_SUPPORT)
    for members in straight_paths(seen):
        path = seen.take(members)
        times = seen.times[members]
        gain = weight * (_support(path.scores, times, np.array(list(found))) - _NEUTRAL_SUPPORT)
        if 0 in times:
            row = int(members[times == 0][0]) - first_own
            edges[row] = edges[row] + trust * (_box_now(path, times) - edges[row])
            odds[row] = max(logit(own.scores[row]), _UNSEEN) + gain
        elif times[0] < 0 < times[-1]:
            edges.append(_box_now(path, times))
            odds.append(_UNSEEN + gain)
    return Detections(np.reshape(edges, (-1, 4)), expit(odds).clip(1e-9, 1 - 1e-9))


def _lasting_share(near: dict[int, Detections]) -> float:
    """The share of sure detections that are seen again one step later or earlier."""
    seen_again = []
    for time in near.keys() & {-_STEPS[0], _STEPS[0]}:
        for one, other in ((near[0], near[time]), (near[time], near[0])):
            seen_again += overlaps_any(_above(one, _SURE), _above(other, _FAINT), _MOVED).tolist()
    return float(np.mean(seen_again or [0]))


def _support(scores: np.ndarray, times: np.ndarray, looked_at: np.ndarray) -> float:
    """A path's mean score before now plus that after. At an end of the sequence, one side counts twice."""
    means = []
    for side in (-1, 1):
        if frames := (looked_at * side > 0).sum():
            means.append(scores[times * side > 0].sum() / frames)
    return 2 * float(np.mean(means))


def _box_now(path: Detections, times: np.ndarray) -> np.ndarray:
    """A weighted line through the centres, and the mean size."""
    weights = path.scores * np.exp(-0.5 * (times / _SMOOTHING_FRAMES) ** 2)
    places = centres(path.edges)
    mean_time = np.average(times, weights=weights)
    mean_place = np.average(places, 0, weights)
    lags = times - mean_time
    velocity = (weights * lags) @ (places - mean_place) / (weights @ lags**2 + 1e-3)
    return boxes_around(mean_place - mean_time * velocity, np.average(sizes_of(path.edges), 0, path.scores))


def _above(found: Detections, score: float) -> np.ndarray:
    """The edges of the detections that score higher."""
    return found.edges[found.scores > score]
