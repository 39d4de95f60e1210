"""Straight paths through the detections of a few neighbouring frames."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_activeloc.boxes import centres, sizes_of
from napari_activeloc.core.compute import kernel

_ANCHOR = 0.3
"""A path runs through two detections that score at least this."""
_FASTEST = 0.5
"""In widths or heights a frame."""
_ON_PATH = 0.45
_NEAREST = 96


class Seen(NamedTuple):
    """Detections in order of time, which counts from the frame in question."""

    times: np.ndarray
    edges: np.ndarray
    scores: np.ndarray


@kernel
def _overlap(box: np.ndarray, other: np.ndarray) -> float:
    width = max(min(box[2], other[2]) - max(box[0], other[0]), 0)
    both = width * max(min(box[3], other[3]) - max(box[1], other[1]), 0)
    areas = (box[2] - box[0]) * (box[3] - box[1]) + (other[2] - other[0]) * (other[3] - other[1])
    return both / (areas - both)


@kernel
def _follow(
    seen: Seen, near: np.ndarray, start: int, speed_x: float, speed_y: float, taken: np.ndarray
) -> float:
    """Mark in `taken` each frame's best detection on one path, and return their total support."""
    expected, total, best, best_at, time = np.empty(4), 0.0, 0.0, 0, seen.times[near[0]]
    for at, other in enumerate(near):
        if seen.times[other] != time:
            total, best, time = total + best, 0.0, seen.times[other]
        elapsed, taken[at] = time - seen.times[start], False
        for edge in range(4):
            expected[edge] = seen.edges[start, edge] + elapsed * (speed_y if edge % 2 else speed_x)
        overlap = _overlap(expected, seen.edges[other])
        if overlap > _ON_PATH and overlap * seen.scores[other] > best:
            taken[best_at] &= best == 0
            best, best_at, taken[at] = overlap * seen.scores[other], at, True
    return total + best


@kernel
def _best_path(seen: Seen, near: np.ndarray, start: int, members: np.ndarray) -> float:
    """The support of the best path through `start` and one of `near`, whose members it marks."""
    best, taken, box = (
        _follow(seen, near, start, 0.0, 0.0, members),
        np.zeros(len(near), np.bool_),
        seen.edges[start],
    )
    for other in near:
        elapsed, goal = seen.times[other] - seen.times[start], seen.edges[other]
        if elapsed == 0 or seen.scores[other] < _ANCHOR:
            continue
        speed_x = (goal[0] + goal[2] - box[0] - box[2]) / (2 * elapsed)
        speed_y = (goal[1] + goal[3] - box[1] - box[3]) / (2 * elapsed)
        if max(abs(speed_x) / (box[2] - box[0]), abs(speed_y) / (box[3] - box[1])) < _FASTEST:
            support = _follow(seen, near, start, speed_x, speed_y, taken)
            if support > best:
                best = support
                for at in range(len(near)):
                    members[at] = taken[at]
    return best


def paths(seen: Seen) -> Iterator[np.ndarray]:
    """The rows on each path, best supported first. No row is on two."""
    anchors, free = np.flatnonzero(seen.scores >= _ANCHOR), np.ones(len(seen.times), bool)
    if not len(anchors):
        return
    places = centres(seen.edges) / np.median(sizes_of(seen.edges[anchors]), 0)
    _, nearby = KDTree(places).query(places[anchors], range(1, min(_NEAREST, len(places)) + 1))
    nearby.sort(1)

    def best(row: int) -> tuple[float, int, np.ndarray]:
        near = nearby[row][free[nearby[row]]]
        near = near if anchors[row] in near else np.sort(np.r_[near, anchors[row]])
        members = np.zeros(len(near), bool)
        return -_best_path(seen, near, anchors[row], members), row, near[members]

    queue = sorted(map(best, range(len(anchors))), key=lambda entry: entry[:2])
    while queue:
        _, row, members = heapq.heappop(queue)
        if free[members].all():
            free[members] = False
            yield members
        elif free[anchors[row]]:
            heapq.heappush(queue, best(row))
