"""Where each plane of a z stack is a frame, one object has a box in several."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_activeloc.boxes import SAME_PLACE, match


def link_planes(edges: Sequence[np.ndarray], are_checked: Sequence[bool]) -> np.ndarray:
    """For the boxes of all planes in order, numbers that are equal for one object. They are of one class.

    The detector may miss an object in one plane. Where the user has checked that plane, the object has ended.
    """
    starts = np.cumsum([0, *map(len, edges)])
    everything = np.vstack(edges)
    objects = np.arange(len(everything))
    latest = np.empty(0, int)  # the last row of each object that may go on
    for z, is_checked in enumerate(are_checked):
        rows = np.arange(starts[z], starts[z + 1])
        partners = match(everything[rows], everything[latest], SAME_PLACE)
        objects[rows[partners >= 0]] = objects[latest[partners[partners >= 0]]]
        missed = np.delete(latest, partners[partners >= 0])
        waiting = missed[missed >= starts[z - 1]] if z and not is_checked else missed[:0]
        latest = np.concatenate([rows, waiting])
    return objects
