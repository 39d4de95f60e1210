"""What the models found in one part of a frame, and the key that tells whether that still holds."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Detections, Edges


class ScanUnit(NamedTuple):
    """What is scanned and stored in one go: one class in a frame or, if that is large, in one tile of it."""

    frame: int
    label: str
    core: Edges
    """The part of the frame that it answers for."""


class Scan(NamedTuple):
    """One class's scored candidates, best first."""

    found: Detections
    """With probabilities."""
    threshold: float
    """The lowest score that is shown."""

    @property
    def probabilities(self) -> np.ndarray:
        assert self.found.probabilities is not None
        return self.found.probabilities

    @property
    def is_shown(self) -> np.ndarray:
        return self.found.scores >= self.threshold

    def take(self, which: np.ndarray | slice) -> Scan:
        return self._replace(found=self.found.take(which))


def digest(*parts: object) -> str:
    """A short name for values whose `repr` tells all about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class ScanKey(NamedTuple):
    """Names all that a stored scan was made from."""

    settings: str
    """The detector's settings, the layout, the threshold model and the costs."""
    lessons: str
    """The user's work, as far as the models learn from it."""
    finder: str
    """What gave the candidates. While it stands, they only need scoring again."""


class Outcome(NamedTuple):
    """How the proposals of one held-out frame compared with the user's boxes."""

    right: int
    wrong: int
    missed: int
