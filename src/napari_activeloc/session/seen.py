"""Whether the user can have seen what a key press would confirm."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from psygnal import Signal

from napari_activeloc.boxes import Box, Edges, as_edges, bounds_of, edges_of, intersection, match
from napari_activeloc.core.regions import common_regions, covered_share

GLANCE_S = 0.6
"""A key that is pressed sooner was not an answer to the picture. Longer would hold up a quick user. A guess:
about twice the time that it takes to react to a light."""
_SHOWN_SHARE = 0.98
"""Of an area, so that a sliver beyond the canvas's edge does not count as hidden. A guess."""


class SeenTracker:
    """Keeps what is on screen, and since when nothing in it has been new to the user."""

    drawn = Signal()
    """The view has shown a part of the frame, with every box."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._on_screen: Edges | None = None
        """The part of the frame that was last drawn."""
        self._steady: Edges | None = None
        """The part that has been on screen since `_shown_at`."""
        self._changed = as_edges([])
        """Proposals that have come or gone since they were last drawn."""
        self._shown_at = -np.inf

    @property
    def is_shown(self) -> bool:
        """Whether the view has drawn the latest proposals, however briefly."""
        return self._on_screen is not None and not len(self._changed)

    @property
    def is_seen(self) -> bool:
        return self.is_shown and self._clock() - self._shown_at >= GLANCE_S

    def has_shown(self, region: Edges) -> bool:
        return self.is_shown and _mostly_within(region, self._on_screen)

    def note_frame(self) -> None:
        self._on_screen = None
        self._steady = None

    def note_proposals(self, before: Sequence[Box], after: Sequence[Box]) -> None:
        """Those that came or went are new. One that has only shifted a little is not."""
        changed = edges_of(_without_match(after, before) + _without_match(before, after))
        self._changed = np.vstack([self._changed, changed])

    def note_on_screen(self, visible: Edges) -> None:
        """The view calls this whenever it shows this part of the frame, with every box drawn."""
        if not _mostly_within(visible, self._steady) or intersection(self._changed, as_edges(visible)).any():
            self._shown_at = self._clock()
            self._steady = visible
        elif self._steady is not None:
            self._steady = next(iter(common_regions([visible], [self._steady])))
        self._on_screen = visible
        self._changed = as_edges([])
        self.drawn.emit()


def _mostly_within(region: Edges, other: Edges | None) -> bool:
    return other is not None and covered_share(region, as_edges(other)) >= _SHOWN_SHARE


def _without_match(boxes: Sequence[Box], others: Sequence[Box]) -> list[Box]:
    rows = match(bounds_of(boxes), bounds_of(others))
    return [box for box, row in zip(boxes, rows, strict=True) if row < 0 or others[row].label != box.label]
