"""Whether the user can have seen what a key press would confirm."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from napari_activeloc.boxes import Box, Edges, as_edges, edges_of, match
from napari_activeloc.core.regions import covered_share

GLANCE_S = 0.6
"""A key that is pressed sooner was not an answer to the picture. Longer would hold up a quick user. A guess:
about twice the time that it takes to react to a light."""
_SHOWN_SHARE = 0.98
"""Of an area, so that a sliver beyond the canvas's edge does not count as hidden. A guess."""


class SeenTracker:
    """Keeps the part of the frame that is new to the user, until it has been on screen for a glance."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._new_area: Edges | None = None
        """What has not been on screen since it changed."""
        self._shown_at = -np.inf

    @property
    def is_shown(self) -> bool:
        """Whether all that is new has been on screen, however briefly."""
        return self._new_area is None

    @property
    def is_seen(self) -> bool:
        return self.is_shown and self._clock() - self._shown_at >= GLANCE_S

    def note_frame(self, width: int, height: int) -> None:
        self._new_area = (0, 0, width, height)

    def note_proposals(self, before: Sequence[Box], after: Sequence[Box]) -> None:
        """Those that came or went are new. One that has only shifted a little is not."""
        changed = edges_of(_without_match(after, before) + _without_match(before, after))
        if len(changed):
            if self._new_area is not None:
                changed = np.vstack([changed, self._new_area])
            x_min, y_min = changed[:, :2].min(0).tolist()
            x_max, y_max = changed[:, 2:].max(0).tolist()
            self._new_area = (x_min, y_min, x_max, y_max)

    def note_on_screen(self, visible: Edges) -> None:
        """The view calls this whenever it shows this part of the frame, with every box drawn."""
        if self._new_area is not None and covered_share(self._new_area, as_edges(visible)) >= _SHOWN_SHARE:
            self._new_area = None
            self._shown_at = self._clock()


def _without_match(boxes: Sequence[Box], others: Sequence[Box]) -> list[Box]:
    rows = match(edges_of(boxes), edges_of(others))
    return [box for box, row in zip(boxes, rows, strict=True) if row < 0 or others[row].label != box.label]
