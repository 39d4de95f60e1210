"""Straight paths through the detections of a few neighbouring frames.

Each pair of strong detections suggests a constant velocity. A path's support is the sum, over frames, of the
best score times overlap on it. Paths are taken greedily, the best supported first.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from napari_activeloc.boxes import Detections, centres, sizes_of
from napari_activeloc.core.compute import kernel
from napari_activeloc.core.overlap import box_iou

_ANCHOR = 0.3
"""A path runs through two detections that score at least this."""
_FASTEST = 0.5
"""In widths or heights a frame."""
_ON_PATH = 0.45
"""The overlap with where the path expects it, from which a detection is on it."""
_NEAREST = 96
"""Detections tried around each anchor. More would follow faster objects in a crowd, and take longer."""


@kernel
def _follow(
    times: np.ndarray,
    edges: np.ndarray,
    scores: np.ndarray,
    start: int,
    velocity_x: float,
    velocity_y: float,
    on_path: np.ndarray,
) -> float:
    """Mark in `on_path` each frame's best detection on one path, and return their total support."""
    expected = np.empty(4)
    total = 0.0
    frame_best = 0.0
    frame_best_row = 0
    time = times[0]
    for row in range(len(times)):
        if times[row] != time:
            total += frame_best
            frame_best = 0.0
            time = times[row]
        on_path[row] = False
        for edge in range(4):
            velocity = velocity_y if edge % 2 else velocity_x
            expected[edge] = edges[start, edge] + (time - times[start]) * velocity
        overlap = box_iou(expected, edges[row])
        if overlap > _ON_PATH and overlap * scores[row] > frame_best:
            if frame_best > 0:
                on_path[frame_best_row] = False
            frame_best = overlap * scores[row]
            frame_best_row = row
            on_path[row] = True
    return total + frame_best


@kernel
def _best_path(
    times: np.ndarray, edges: np.ndarray, scores: np.ndarray, start: int, members: np.ndarray
) -> float:
    """The support of the best path through the row `start`, whose rows it marks in `members`."""
    best = _follow(times, edges, scores, start, 0.0, 0.0, members)
    on_path = np.zeros(len(times), np.bool_)
    box = edges[start]
    for other in range(len(times)):
        elapsed = times[other] - times[start]
        if elapsed == 0 or scores[other] < _ANCHOR:
            continue
        goal = edges[other]
        velocity_x = (goal[0] + goal[2] - box[0] - box[2]) / (2 * elapsed)
        velocity_y = (goal[1] + goal[3] - box[1] - box[3]) / (2 * elapsed)
        if max(abs(velocity_x) / (box[2] - box[0]), abs(velocity_y) / (box[3] - box[1])) < _FASTEST:
            support = _follow(times, edges, scores, start, velocity_x, velocity_y, on_path)
            if support > best:
                best = support
                for row in range(len(times)):
                    members[row] = on_path[row]
    return best


def straight_paths(seen: Detections) -> Iterator[np.ndarray]:
    """The rows on each path, best supported first. `seen` is in order of time. No row is on two paths."""
    times = seen.times
    assert times is not None
    anchors = np.flatnonzero(seen.scores >= _ANCHOR)
    if not len(anchors):
        return
    places = centres(seen.edges) / np.median(sizes_of(seen.edges[anchors]), 0)
    _, nearby = KDTree(places).query(places[anchors], range(1, min(_NEAREST, len(places)) + 1))
    free = np.ones(len(seen), bool)

    def queue_entry(number: int) -> tuple[float, int, np.ndarray]:
        anchor = anchors[number]
        rows = np.union1d(nearby[number][free[nearby[number]]], anchor)
        members = np.zeros(len(rows), bool)
        start = int(np.searchsorted(rows, anchor))
        support = _best_path(times[rows], seen.edges[rows], seen.scores[rows], start, members)
        return -support, number, rows[members]

    queue = sorted(map(queue_entry, range(len(anchors))), key=lambda entry: entry[:2])
    while queue:
        _, number, members = heapq.heappop(queue)
        if free[members].all():
            free[members] = False
            yield members
        elif free[anchors[number]]:
            heapq.heappush(queue, queue_entry(number))
