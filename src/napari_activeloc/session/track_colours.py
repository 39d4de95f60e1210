"""The colour of each track. It is chosen when the track is first seen, and then stays."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence

import numpy as np

from napari_activeloc.boxes import Box, centres, edges_of

_HUES = (0.0, 0.33, 0.58, 0.13, 0.83, 0.48, 0.07, 0.72, 0.22, 0.92)
"""They are handed out in this order, in which each is far from the last."""
PALETTE = tuple(
    "#" + "".join(f"{round(255 * part):02x}" for part in colorsys.hsv_to_rgb(hue, 0.7, 1)) for hue in _HUES
)


class TrackColours:
    """A new track takes the colour that has been unused for longest, unless one of its neighbours has it."""

    def __init__(self) -> None:
        self._colours: dict[tuple[range, int | None], str] = {}
        self._by_age = list(PALETTE)

    def of(self, sequence: range, track: int | None) -> str | None:
        """#rrggbb, or None until the track has been seen."""
        return self._colours.get((sequence, track))

    def note(self, sequence: range, boxes: Sequence[Box]) -> None:
        """These are all the boxes of one frame."""
        boxes = [box for box in boxes if box.track is not None]
        new = [row for row, box in enumerate(boxes) if self.of(sequence, box.track) is None]
        places = centres(edges_of(boxes)) if new else np.empty((0, 2))
        for row in new:
            nearest = np.argsort(((places - places[row]) ** 2).sum(1))[: len(PALETTE)]
            taken = {self.of(sequence, boxes[each].track) for each in nearest.tolist()}
            colour = min(self._by_age, key=taken.__contains__)
            self._by_age.remove(colour)
            self._by_age.append(colour)
            self._colours[sequence, boxes[row].track] = colour
