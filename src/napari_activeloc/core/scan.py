"""What a model found in one frame, and the key that tells whether that still holds."""

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Detections


class Scan(NamedTuple):
    """One class's calibrated candidates in one frame, best first."""

    found: Detections
    """With probabilities."""
    threshold: float
    """The lowest score that is proposed."""
    missed: float
    """Objects with no candidate, for each object with one."""

    @property
    def probabilities(self) -> np.ndarray:
        assert self.found.probabilities is not None
        return self.found.probabilities

    def take(self, which: np.ndarray | slice) -> "Scan":
        return self._replace(found=self.found.take(which))


class ScanKey(NamedTuple):
    """Names all that a stored scan was made from. A scan is current only while the whole key matches."""

    setup: str
    """The detector with its version and settings, the layout, and the frame's place in its sequence."""
    model: str
    """The learning steps, which stand for the user's work."""
    calibration: str
    """The threshold model and the costs. A change here alone needs no new detection."""

    def same_detections(self, other: "ScanKey") -> bool:
        return (self.setup, self.model) == (other.setup, other.model)
