"""Which part of a z stack the canvas shows: one plane, or the projection of all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from psygnal import Signal

from napari_activeloc.boxes import Box, bounds_of, overlaps_any, planes_spanned

_LOOKED_THROUGH = 0.8
"""The share of a stack that the slider must have passed. Its ends are mostly empty. A guess."""


class StackView:
    """The plane in view, the box whose ends can be corrected, and how much of the stack has been shown."""

    changed = Signal()
    plane_requested = Signal(int)
    """The view is to move its z slider to this plane."""

    def __init__(self) -> None:
        self.planes: int | None = None
        """How many the frame has. None unless it is a z stack."""
        self.is_projected = True
        self.chosen: Box | None = None
        """The user's box that was last marked, changed or clicked."""
        self._slider = 0
        self._shown_planes: set[int] = set()
        self._shown_proposals: set[Box] = set()

    @property
    def plane(self) -> int | None:
        """None on the projection, and in a frame that is no stack."""
        if self.planes is None or self.is_projected:
            return None
        return min(self._slider, self.planes - 1)

    def shown(self, boxes: Sequence[Box]) -> list[Box]:
        return [box for box in boxes if box.spans(self.plane)]

    def set_stack(self, planes: int | None) -> None:
        """Another frame has come into view."""
        self.planes = planes
        self.chosen = None
        self._shown_planes = set()
        self._shown_proposals = set()

    def set_slider(self, plane: int) -> None:
        """The view reports where its z slider is. Whoever moves it wants to see planes."""
        if plane != self._slider:
            self._slider = plane
            self.is_projected = False
            self.changed.emit()

    def note_slider(self, plane: int) -> None:
        """The same, when the user has not moved it."""
        self._slider = plane

    def project(self, is_projected: bool) -> None:
        if is_projected != self.is_projected:
            self.is_projected = is_projected
            self.changed.emit()
            if not is_projected and self.chosen is not None:
                self.reveal(self.chosen)

    def go_to_plane(self, plane: int) -> None:
        self._slider = plane
        self.is_projected = False
        self.plane_requested.emit(plane)
        self.changed.emit()

    def reveal(self, box: Box) -> None:
        """Go to the box's middle plane, unless it is in view."""
        if box.z_extent is not None and not box.spans(self.plane):
            planes = planes_spanned(*box.z_extent)
            self.go_to_plane(max(planes[len(planes) // 2], 0))

    def choose(self, box: Box | None) -> None:
        if self.planes is not None and box != self.chosen:
            self.chosen = box
            self.changed.emit()

    def note_drawn(self, proposals: Sequence[Box]) -> None:
        """The view has drawn those of the proposals that it shows."""
        if self.planes is not None:
            self._shown_planes.update(range(self.planes) if self.plane is None else [self.plane])
            self._shown_proposals.update(self.shown(proposals))

    def has_shown(self, proposals: Sequence[Box]) -> bool:
        """Whether the user has had the whole stack and all these proposals on screen, at some time."""
        if self.planes is None:
            return True
        passed = max(self._shown_planes, default=-1) - min(self._shown_planes, default=0) + 1
        were_shown = overlaps_any(bounds_of(proposals), bounds_of(self._shown_proposals))
        return passed >= _LOOKED_THROUGH * self.planes and bool(were_shown.all())


def with_planes(box: Box, first: int | None = None, last: int | None = None) -> Box:
    """The box with one end or both in another plane. An end that passes the other takes it along."""
    planes = planes_spanned(*box.z_extent) if box.z_extent else range(1)
    if first is None:
        first = planes[0] if last is None else min(planes[0], last)
    if last is None:
        last = max(planes[-1], first)
    return replace(box, z_min=first, z_max=last + 1)
