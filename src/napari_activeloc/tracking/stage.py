"""Jumps of the stage that the boxes show, where the images have not been compared or do not tell.

A jump shows as one shift that brings most of a frame's boxes onto the next frame's, where hardly any lie on
one as they are.
"""

from __future__ import annotations

import numpy as np

from napari_activeloc.boxes import centres, sizes_of
from napari_activeloc.core.compute import inner_kernel, kernel

_SAMPLE = 16
"""Boxes of the earlier frame that are tried."""
_FEWEST = 5
_AGREEING = 0.6
"""So many boxes, and this share of those tried, must agree on a shift."""
_NEAR = 0.35
"""In object sizes."""


def stage_offsets(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(length, 2): how far the field of view's content has moved by each time.

    `rows` are in order of time. `known` are the offsets that the images gave, which these include.
    """
    length = len(known)
    jumps = np.zeros((length, 2))
    starts = np.searchsorted(rows["time"], np.arange(length + 1))
    reaches = _NEAR * np.sqrt(sizes_of(rows["edges"]).prod(1))
    _find_jumps(np.ascontiguousarray(centres(rows["edges"]) - known[rows["time"]]), reaches, starts, jumps)
    return known + jumps.cumsum(0)


@kernel
def _find_jumps(places: np.ndarray, reaches: np.ndarray, starts: np.ndarray, jumps: np.ndarray) -> None:
    rest = np.zeros(2)
    for time in range(1, len(jumps)):
        first, middle, end = starts[time - 1], starts[time], starts[time + 1]
        if min(middle - first, end - middle) < _FEWEST:
            continue
        step = (middle - first + _SAMPLE - 1) // _SAMPLE
        needed = max(_AGREEING * ((middle - first + step - 1) // step), _FEWEST)
        at_rest = _agreeing(places, reaches, first, middle, end, step, 0.0, 0.0, rest)
        if at_rest >= needed:
            continue
        best = max(needed, 2.0 * at_rest) - 1e-6
        # Boxes from the middle of the field are the likeliest to be in both frames.
        for quarter in range(1, 4):
            anchor = first + (middle - first) * quarter // 4
            for row in range(middle, end):
                x = places[row, 0] - places[anchor, 0]
                y = places[row, 1] - places[anchor, 1]
                agreeing = _agreeing(places, reaches, first, middle, end, step, x, y, rest)
                if agreeing > best:
                    best = agreeing
                    jumps[time, 0] = x + rest[0] / agreeing
                    jumps[time, 1] = y + rest[1] / agreeing


@inner_kernel
def _agreeing(
    places: np.ndarray,
    reaches: np.ndarray,
    first: int,
    middle: int,
    end: int,
    step: int,
    x: float,
    y: float,
    rest: np.ndarray,
) -> int:
    """How many sampled boxes this shift brings near a later one.

    `rest` gets the sum of what is left between them.
    """
    count = 0
    rest[0] = rest[1] = 0.0
    for earlier in range(first, middle, step):
        for later in range(middle, end):
            across = places[later, 0] - places[earlier, 0] - x
            down = places[later, 1] - places[earlier, 1] - y
            if across**2 + down**2 < reaches[earlier] ** 2:
                count += 1
                rest[0] += across
                rest[1] += down
                break
    return count
