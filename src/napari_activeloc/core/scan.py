"""What a model found in one frame."""

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Detections


class Scan(NamedTuple):
    """One class's candidates in one frame."""

    model: str
    threshold: float
    missed: float
    """Objects with no candidate, for each object with one."""
    predicted: bool
    """Whether the user asked for predictions here. Otherwise it only feeds the pool of questions."""
    found: Detections
    chances: np.ndarray
    """For each candidate, the probability that it is an object."""
