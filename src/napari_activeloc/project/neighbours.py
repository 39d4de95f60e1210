"""In an ordered sequence, the frames around one frame are evidence about it.

Detections are followed along straight paths. A path steadies its box, raises or lowers its score, and
stands in for it where the object was hidden. All of that fades out where objects do not last.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from napari_activeloc.analysis.paths import Seen, paths
from napari_activeloc.boxes import Detections, boxes_around, centres, overlaps_any, sizes_of

_STEPS = (2, 5, 9)
"""The frames looked at, on each side. The very next ones would only repeat the detector's mistakes."""
_FAINT = 0.03
_SURE = 0.5
_FLEETING, _LASTING = 0.7, 0.9
"""Shares of the sure detections that are seen again at the first step."""
_UNSEEN = -2.0
"""The log odds of a place with no detection."""
_WEIGHT, _NEUTRAL = 3.5, 0.3
_SMOOTHING = 5.0


def with_neighbours(
    frame: int,
    sequence: range,
    detections: Callable[[int], Detections],
    checked_boxes: Callable[[int], np.ndarray | None],
) -> Detections:
    """The frame's candidates. `checked_boxes` gives the user's boxes in a checked frame, else None."""
    own, place = detections(frame), sequence.index(frame)

    def evidence(times: list[int]) -> dict[int, Detections]:
        found = {}
        for time in (time for time in times if 0 <= place + time < len(sequence)):
            boxes = checked_boxes(sequence[place + time]) if time else None
            each = (
                detections(sequence[place + time])
                if boxes is None
                else Detections(boxes, np.ones(len(boxes)))
            )
            found[time] = each.take(each.scores > _FAINT)
        return found

    if len(sequence) <= 2 * _STEPS[0] or not (trust := _trust(evidence([-_STEPS[0], 0, _STEPS[0]]))):
        return own
    adjacent = [
        t
        for t in (-1, 1)
        if 0 <= place + t < len(sequence) and checked_boxes(sequence[place + t]) is not None
    ]
    found = evidence(sorted([0, *adjacent, *_STEPS, *np.negative(_STEPS).tolist()]))
    times = np.repeat(list(found), [len(each.scores) for each in found.values()])
    seen = Seen(times, *map(np.concatenate, zip(*found.values(), strict=True)))
    edges, odds = list(own.edges), list(logit(own.scores) - trust * 2 * _WEIGHT * _NEUTRAL)
    first_own = int((times < 0).sum())
    for members in paths(seen):
        path = Seen(*(part[members] for part in seen))
        support = trust * _WEIGHT * (_support(path, np.array(list(found))) - 2 * _NEUTRAL)
        if 0 in path.times:
            row = int(members[path.times == 0][0]) - first_own
            edges[row] = edges[row] + trust * (_box_now(path) - edges[row])
            odds[row] = max(logit(own.scores[row]), _UNSEEN) + support
        elif path.times[0] < 0 < path.times[-1]:
            edges.append(_box_now(path))
            odds.append(_UNSEEN + support)
    return Detections(np.reshape(edges, (-1, 4)), expit(odds).clip(1e-9, 1 - 1e-9)).best_first()


def _trust(found: dict[int, Detections]) -> float:
    """From 0 where objects come and go between frames, to 1 where they last."""
    again = []
    for time, each in found.items():
        for other in (found[near] for near in (time - _STEPS[0], time + _STEPS[0]) if near in found):
            again += overlaps_any(each.edges[each.scores > _SURE], other.edges, 0.15).tolist()
    return float(np.clip((np.mean(again or [0]) - _FLEETING) / (_LASTING - _FLEETING), 0, 1))


def _support(path: Seen, times: np.ndarray) -> float:
    """The path's mean score before now plus that after. At an end of the sequence, one side counts twice."""
    sides = [
        path.scores[path.times * side > 0].sum() / (times * side > 0).sum()
        for side in (-1, 1)
        if (times * side > 0).any()
    ]
    return 2 * float(np.mean(sides))


def _box_now(path: Seen) -> np.ndarray:
    """A weighted line through the centres, and the mean size."""
    weights = path.scores * np.exp(-0.5 * (path.times / _SMOOTHING) ** 2)
    middle, places = np.average(path.times, weights=weights), centres(path.edges)
    centre, lag = np.average(places, 0, weights), path.times - middle
    speed = (weights * lag) @ (places - centre) / (weights @ lag**2 + 1e-3)
    return boxes_around(centre - middle * speed, np.average(sizes_of(path.edges), 0, path.scores))
