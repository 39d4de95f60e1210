"""Which boxes of a track another tool needs, if it draws straight lines between them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from napari_activeloc.boxes import Box, edges_of, sizes_of

_LEAST_TOLERANCE = 1.0
_TOLERANCE = 0.02
"""How far a line may pass from an edge: in pixels, or as a share of the box's size if that is more."""


def keyframes(boxes: Mapping[int, Box]) -> set[int]:
    """Of boxes by time: those that someone drew, the ends, the changes, and the bends (Douglas-Peucker)."""
    times = np.array(sorted(boxes))
    ordered = [boxes[time] for time in times.tolist()]
    is_key = np.array([box.origin not in ("predicted", "accepted") for box in ordered])
    states = [(box.origin, box.occluded, box.unsure, box.z_extent) for box in ordered]
    changes = np.array([one != other for one, other in pairwise(states)], bool) | (np.diff(times) > 1)
    is_key |= np.r_[True, changes] | np.r_[changes, True]

    edges = edges_of(ordered)
    tolerances = np.maximum(_TOLERANCE * np.tile(sizes_of(edges), 2), _LEAST_TOLERANCE)
    stretches = list(pairwise(np.flatnonzero(is_key).tolist()))
    while stretches:
        first, last = stretches.pop()
        if last - first > 1:
            line = np.linspace(edges[first], edges[last], last - first, endpoint=False)
            misses = (np.abs(edges[first:last] - line) / tolerances[first:last]).max(1)
            if misses.max() > 1:
                bend = first + int(misses.argmax())
                is_key[bend] = True
                stretches += [(first, bend), (bend, last)]
    return set(times[is_key].tolist())
