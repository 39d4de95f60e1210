"""Where the filled-in tracks are least sure."""

from __future__ import annotations

import numpy as np

from napari_activeloc.boxes import overlapping_pairs
from napari_activeloc.tracking.filling import Filled
from napari_activeloc.tracking.sightings import is_users

DOUBTFUL = 0.15
"""From this doubt on, a box is worth pointing out to the user. A guess."""
_TOUCHING = 0.25
"""Two boxes that overlap by more than this may have been taken for each other."""
_CROSSING = 0.15
"""The doubt that this adds to each. A guess."""
_UNKNOWN = 0.02
"""The doubt about any unchecked frame: it may hold an object that no track knows of. A guess."""


def crossing_doubts(rows: np.ndarray) -> np.ndarray:
    """For each row, the doubt that comes of its lying on another box."""
    # With the frames set one below another, boxes of different frames cannot overlap.
    height = np.ptp(rows["edges"][:, 1::2]) + 1 if len(rows) else 0
    edges = rows["edges"] + np.outer(rows["time"], [0, height, 0, height])
    one, other, _ = overlapping_pairs(edges, edges, _TOUCHING)
    crossing = np.bincount(one[one != other], minlength=len(rows)) > 0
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
