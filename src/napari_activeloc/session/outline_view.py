"""The outlines of the objects in view, and the user's corrections to them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_activeloc.boxes import Box
from napari_activeloc.core.masks import Mask

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController


class OutlineView:
    """It works only while outlines are shown. They come from the latest outliner, which learns meanwhile."""

    changed = Signal()

    def __init__(self, controller: ProjectController) -> None:
        self._controller = controller
        self._objects = controller.project.objects
        self._state = controller.state
        self._frame: int | None = None
        self._masks: dict[int, Mask] = {}
        self._asked: object = None
        self._outlining = controller.tasks.runner()
        self._learning = controller.tasks.runner()
        self._state.boxes_changed.connect(self._follow)
        self._state.frame_changed.connect(self._follow)
        controller.events.work.connect(self._renew, max_args=0)

    @property
    def shown(self) -> list[tuple[Box, Mask]]:
        """Each box with its flat outline in the plane in view."""
        state = self._state
        if not state.shows_outlines or state.frame != self._frame or state.is_zoomed_out:
            return []
        boxes = [box for box in state.shown(state.boxes + state.proposals) if box.id in self._masks]
        flat = [(box, self._masks[box.id or 0].in_plane(self._plane)) for box in boxes]
        return [(box, mask) for box, mask in flat if mask is not None]

    def mend(self, outlines: Mapping[Box, Mask]) -> None:
        """These flat ones take the place of those that are shown, as one step of undo."""
        frame = self._frame
        assert frame is not None
        masks = {
            box: self._masks[box.id or 0].with_plane(self._plane, flat) for box, flat in outlines.items()
        }

        def store() -> None:
            with self._controller.project.grouped("mend an outline"):
                for box, mask in masks.items():
                    self._objects.set_outline(frame, box, mask)

        if masks and self._controller.commands.edit(store):
            self._masks |= {box.id or 0: mask for box, mask in masks.items()}
        self.changed.emit()

    @property
    def _plane(self) -> int | None:
        stack = self._state.stack
        return None if stack.is_projected else stack.plane

    def _follow(self) -> None:
        state = self._state
        asked = (
            state.shows_outlines,
            state.frame,
            state.window,
            state.is_zoomed_out,
            state.boxes + state.proposals,
        )
        if asked != self._asked:
            self._asked = asked
            self._renew()
        self.changed.emit()

    def _renew(self) -> None:
        if self._state.shows_outlines:
            self._outline()
            self._learning.run(
                self._objects.learn_outlines, lambda _: self._outline(), "Learning your outlines"
            )

    def _outline(self) -> None:
        frame, window = self._state.frame, self._state.window

        def take(masks: dict[int, Mask]) -> None:
            self._frame, self._masks = frame, masks
            self.changed.emit()

        if frame is not None and not self._state.is_zoomed_out:
            self._outlining.run(
                lambda progress: self._objects.outlines(frame, window, wait=False, progress=progress),
                take,
                "Outlining",
            )
