"""In an ordered sequence, the frames around one frame are evidence about it.

Detections are followed along straight paths. A path steadies its box, raises or lowers its score, and
stands in for it where the object was hidden. All of that fades out where objects do not last.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from napari_activeloc.boxes import Detections, boxes_around, centres, overlaps_any, sizes_of
from napari_activeloc.inference.paths import Seen, paths

_STEPS = (2, 5, 9)
"""The frames looked at, on each side. The very next ones would only repeat the detector's mistakes."""
_FAINT = 0.03
_SURE = 0.5
_SAME_PLACE, _MOVED = 0.4, 0.15
"""Overlaps of an object with itself in a nearby frame."""
_BRIEF, _TRUSTED = (0.4, 0.6), (0.7, 0.9)
"""Shares of objects that last, over which doubt fades out, and then paths fade in."""
_PASSED_OVER = 3.0
"""In log odds, like the next three."""
_CLEARED = 0.15
_UNSEEN = -2.0
"""The log odds of a place with no detection."""
_WEIGHT, _NEUTRAL = 3.5, 0.3
_SMOOTHING = 5.0
_STILL, _TEMPTING = 0.7, 0.25
"""The overlap of a fixture with itself, and the score from which it may be proposed."""


class Checked(NamedTuple):
    """What the user has checked."""

    boxes: Callable[[int], np.ndarray | None]
    """Those of a frame, or None if it is not checked."""
    latest: Sequence[int]
    """The last few frames."""


NOTHING_CHECKED = Checked(lambda _: None, ())


def with_neighbours(
    frame: int,
    sequence: range,
    detections: Callable[[list[int]], list[Detections]],
    work: Checked,
) -> Detections:
    """The frame's candidates."""
    place = sequence.index(frame)
    times = [time for step in (1, *_STEPS) for time in (-step, step) if 0 <= place + time < len(sequence)]
    checked = {time: boxes for time in times if (boxes := work.boxes(sequence[place + time])) is not None}

    def detected(wanted: list[int]) -> dict[int, Detections]:
        found = detections([sequence[place + time] for time in sorted(wanted)])
        return dict(zip(sorted(wanted), found, strict=True))

    near = detected(
        [0, *(time for time in times if abs(time) == _STEPS[0] or (abs(time) == 1 and time in checked))]
    )
    if len(sequence) <= 2 * _STEPS[0]:
        return near[0]
    lasting = _lasting(near)
    own = _doubted(near, checked, float(np.interp(lasting, _BRIEF, [_PASSED_OVER, 0])))
    if trust := float(np.interp(lasting, _TRUSTED, [0, 1])):
        found = near | detected([time for time in times if abs(time) > _STEPS[0] and time not in checked])
        found |= {time: Detections(boxes, np.ones(len(boxes))) for time, boxes in checked.items()}
        own = _along_paths(own, dict(sorted(found.items())), trust)
        latest = {other: work.boxes(other) for other in work.latest if other in sequence and other != frame}
        own = _fixtures_doubted(own, near, latest, detections)
    return own.best_first()


def _doubted(near: dict[int, Detections], checked: dict[int, np.ndarray], doubt: float) -> Detections:
    """Debris stays put: what the user passed over in a frame nearby is probably no object here either."""
    own, passed_over = near[0], np.zeros(len(near[0].scores), bool)
    for time in near.keys() & checked.keys():
        there = overlaps_any(own.edges, near[time].edges[near[time].scores > _FAINT], _SAME_PLACE)
        passed_over |= there & ~overlaps_any(own.edges, checked[time], _MOVED)
    if not doubt or near.keys().isdisjoint(checked):
        return own
    return Detections(own.edges, expit(logit(own.scores) + doubt * np.where(passed_over, -1, _CLEARED)))


def _fixtures_doubted(
    own: Detections,
    near: dict[int, Detections],
    latest: dict[int, np.ndarray | None],
    detections: Callable[[list[int]], list[Detections]],
) -> Detections:
    """A post that the detector cannot unlearn would be proposed in every frame, however often rejected."""
    still = (own.scores > _TEMPTING / 2) & (own.scores < expit(_PASSED_OVER))
    for found in near.values():
        still &= overlaps_any(own.edges, found.edges[found.scores > _TEMPTING / 2], _STILL)
    if not still.any():  # which spares the scans
        return own
    passed_over = np.zeros(len(still), bool)
    for found, boxes in zip(detections(list(latest)), latest.values(), strict=True):
        if boxes is not None:
            mistakes = (found.scores > _TEMPTING) & ~overlaps_any(found.edges, boxes, _SAME_PLACE)
            passed_over |= overlaps_any(own.edges, found.edges[mistakes], _STILL)
    return Detections(
        own.edges, np.where(still & passed_over, expit(logit(own.scores) - _PASSED_OVER), own.scores)
    )


def _along_paths(own: Detections, found: dict[int, Detections], trust: float) -> Detections:
    """`found[0]` holds the same rows as `own`, best first."""
    found = {time: each.take(each.scores > _FAINT) for time, each in found.items()}
    times = np.repeat(list(found), [len(each.scores) for each in found.values()])
    joined = Detections.concatenate(list(found.values()))
    seen = Seen(times, joined.edges, joined.scores)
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
    return Detections(np.reshape(edges, (-1, 4)), expit(odds).clip(1e-9, 1 - 1e-9))


def _lasting(near: dict[int, Detections]) -> float:
    """The share of sure detections that are seen again one step later or earlier."""
    again = []
    for time in near.keys() & {-_STEPS[0], _STEPS[0]}:
        for one, other in ((near[0], near[time]), (near[time], near[0])):
            again += overlaps_any(
                one.edges[one.scores > _SURE], other.edges[other.scores > _FAINT], _MOVED
            ).tolist()
    return float(np.mean(again or [0]))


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
