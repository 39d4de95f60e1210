"""In an ordered sequence, the frames around one frame are evidence about it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from napari_activeloc.boxes import Detections


def with_neighbours(
    frame: int,
    sequence: range,
    detections: Callable[[int], Detections],
    checked_boxes: Callable[[int], np.ndarray | None],
) -> Detections:
    """The frame's candidates. `checked_boxes` gives the user's boxes in a checked frame, else None."""
    return detections(frame)
