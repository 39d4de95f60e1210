"""The colour of each track. It is chosen when the track is first seen, and stays until it meets its like."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence

import numpy as np

from napari_activeloc.boxes import Box, centres, edges_of

_HUES = (0.0, 0.33, 0.58, 0.83, 0.48, 0.07, 0.72, 0.22, 0.92)
"""They are handed out in this order, in which each is far from the last. Yellow marks the selection."""
_NEIGHBOURS = 3
"""A track that comes as near as these to one of its own colour gets another."""
_MOST_COMPARED = 60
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
        tracks = [(sequence, box.track) for box in boxes]
        places = centres(edges_of(boxes))
        for row, track in enumerate(tracks):
            if track in self._colours and len(tracks) > _MOST_COMPARED:
                continue
            by_distance = np.argsort(((places - places[row]) ** 2).sum(1))[: len(PALETTE)]
            neighbours = [tracks[each] for each in by_distance.tolist() if each != row]
            taken = [self._colours.get(each) for each in neighbours]
            if track not in self._colours or self._colours[track] in taken[:_NEIGHBOURS]:
                colour = min(self._by_age, key=taken.__contains__)
                self._by_age.remove(colour)
                self._by_age.append(colour)
                self._colours[track] = colour
