"""Where the filled-in tracks are least sure."""

from __future__ import annotations

from itertools import count

import numpy as np

from napari_activeloc.boxes import areas
from napari_activeloc.tracking.filling import Filled
from napari_activeloc.tracking.sightings import is_users

_DOUBTFUL = 0.15
_MOST_SHOWN = 0.2
"""From this doubt on a box is pointed out, but no more than this share of all. Guesses."""
_TOUCHING = 0.25
"""Two boxes that overlap by more than this may have been taken for each other."""
_CROSSING = 0.15
"""The doubt that this adds to each. A guess."""
_UNKNOWN = 0.02
"""The doubt about any unchecked frame: it may hold an object that no track knows of. A guess."""


def worth_showing(doubts: np.ndarray) -> np.ndarray:
    """After few frames nearly every box is in some doubt, and marking them all would point to nothing."""
    least = np.quantile(doubts, 1 - _MOST_SHOWN) if len(doubts) else 0
    return doubts >= max(_DOUBTFUL, least)


def crossing_doubts(rows: np.ndarray) -> np.ndarray:
    """For each row, the doubt that comes of its lying on another box."""
    order = np.lexsort((rows["edges"][:, 0], rows["time"]))
    times = rows["time"][order]
    edges = rows["edges"][order]
    crossing = np.zeros(len(rows), bool)
    # Each box is compared with the next in its frame, then the next but one, for as long as they reach it.
    ones = np.arange(len(rows))
    for step in count(1):
        ones = ones[ones + step < len(rows)]
        ones = ones[(times[ones + step] == times[ones]) & (edges[ones + step, 0] < edges[ones, 2])]
        if not len(ones):
            break
        one = edges[ones]
        other = edges[ones + step]
        common = (np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])).clip(0).prod(1)
        touching = ones[common > _TOUCHING * (areas(one) + areas(other) - common)]
        crossing[order[np.r_[touching, touching + step]]] = True
    return _CROSSING * (crossing & ~is_users(rows))


def most_doubtful(
    filled: Filled, crossings: np.ndarray, waiting: np.ndarray, done: np.ndarray
) -> tuple[float, int]:
    """The doubt of the worst stretch between the times that are done, and the waiting time to check in it.

    That is the middle of the stretch's doubt, or else the far end if nothing bounds it there.
    """
    doubts = filled.frame_doubts + _UNKNOWN
    doubts += np.bincount(filled.rows["time"], crossings, len(doubts))
    doubts[done] = 0
    stretches = np.searchsorted(done, np.arange(len(doubts)))
    totals = np.bincount(stretches, doubts)
    open_stretches = np.unique(stretches[waiting])
    worst = open_stretches[totals[open_stretches].argmax()]
    choices = waiting[stretches[waiting] == worst]
    if worst in (0, len(done)):
        return float(totals[worst]), int(choices[0 if worst == 0 else -1])
    so_far = np.cumsum(doubts * (stretches == worst))
    middle = np.searchsorted(so_far, so_far[-1] / 2)
    return float(totals[worst]), int(choices[np.abs(choices - middle).argmin()])
