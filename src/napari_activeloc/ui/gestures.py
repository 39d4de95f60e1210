"""Mouse clicks and drags in the canvas."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from napari_activeloc.session.controller import ProjectController
from napari_activeloc.ui.box_layers import BoxLayers
from napari_activeloc.ui.viewer_adapter import ViewerAdapter

_LEFT = 1
_RIGHT = 2
_CLICK_PIXELS = 4
"""A pointer that moves farther on screen is dragging."""
_CLICKING_MODES = ("add_rectangle", "pan_zoom")


class _Gesture(NamedTuple):
    """From press to release, in the frame's pixels."""

    frame: int | None
    button: int
    start: tuple[float, float]
    end: tuple[float, float] | None
    """None for a click."""


class Gestures:
    """Passes clicks and dragged rectangles to the session. napari's other tools reach it as shapes."""

    def __init__(self, controller: ProjectController, adapter: ViewerAdapter, layers: BoxLayers) -> None:
        self._controller = controller
        self._state = controller.state
        self._adapter = adapter
        self._layers = layers
        self._viewer = adapter.viewer
        self._pending: deque[_Gesture] = deque()
        # Clicking twice asks for the next best box, and must not zoom.
        self._naparis_double_clicks = list(self._viewer.mouse_double_click_callbacks)
        self._viewer.mouse_double_click_callbacks[:] = [self._on_double_click]
        self._viewer.mouse_drag_callbacks.append(self._on_press)
        self._viewer.mouse_move_callbacks.append(self._on_move)

    @property
    def obstacle(self) -> str:
        """Why clicks do not add boxes, if so."""
        active = self._viewer.layers.selection.active
        if self._clicks_add_boxes():
            return ""
        if active is not self._layers.boxes:
            return f"The mouse now works on the layer “{active.name}”."
        if active.mode == "select":
            return "Clicks now select boxes, to move or resize them."
        return "Another of napari's tools is chosen, so clicks add no boxes."

    def restore_drawing(self) -> None:
        self._viewer.layers.selection.active = self._layers.boxes
        self._layers.boxes.mode = "add_rectangle"

    def close(self) -> None:
        self._viewer.mouse_double_click_callbacks[:] = self._naparis_double_clicks
        self._viewer.mouse_drag_callbacks.remove(self._on_press)
        self._viewer.mouse_move_callbacks.remove(self._on_move)

    def flush(self) -> None:
        """Carry out all that the user has done so far."""
        self._layers.end_ignoring()
        while self._pending:
            gesture = self._pending.popleft()
            if gesture.frame == self._state.frame:
                self._carry_out(gesture)

    def _clicks_add_boxes(self) -> bool:
        active = self._viewer.layers.selection.active
        if active is self._layers.boxes:
            return active.mode in _CLICKING_MODES
        return active is None or active.mode == "pan_zoom"

    def _on_move(self, viewer: Any, event: Any) -> None:
        self._state.note_activity()
        self._controller.side_views.point_at(*self._adapter.pixel_at(event.position))

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        button = event.button
        pressed_at = np.array(event.pos)
        start = self._adapter.pixel_at(event.position)
        active = self._viewer.layers.selection.active
        # napari's rectangle only shows the drag. On a busy machine it ends short of the release.
        is_on_boxes = active is self._layers.boxes and active.mode != "pan_zoom"
        spans_area = (
            is_on_boxes and active.mode == "add_rectangle" and (button == _RIGHT or not event.modifiers)
        )
        if spans_area or (is_on_boxes and button == _RIGHT):
            self._layers.ignore_gesture()
        farthest = 0.0
        while event.type != "mouse_release":
            yield
            farthest = max(farthest, float(np.hypot(*(event.pos - pressed_at))))
        if farthest <= _CLICK_PIXELS:
            if button == _RIGHT or not event.modifiers:  # on a Mac, Ctrl and a click are a right click
                self._pending.append(_Gesture(self._state.frame, button, start, None))
        elif spans_area:
            end = self._adapter.pixel_at(event.position)
            self._pending.append(_Gesture(self._state.frame, button, start, end))
        self._controller.tasks.post(self.flush)  # when napari has finished with the shape that it draws

    def _on_double_click(self, viewer: Any, event: Any) -> None:
        if event.button == _RIGHT or self._controller.clicks.has_alternatives:
            self._pending.append(
                _Gesture(self._state.frame, event.button, self._adapter.pixel_at(event.position), None)
            )
            self.flush()

    def _carry_out(self, gesture: _Gesture) -> None:
        active = self._viewer.layers.selection.active
        clicks = self._controller.clicks
        if gesture.end is not None:
            x_min, x_max = sorted([gesture.start[0], gesture.end[0]])
            y_min, y_max = sorted([gesture.start[1], gesture.end[1]])
            if gesture.button == _RIGHT:
                self._controller.editor.reject_within((x_min, y_min, x_max, y_max))
            elif gesture.button == _LEFT:
                self._layers.add_drawn((x_min, y_min, x_max, y_max))
        elif gesture.button == _RIGHT and (active is self._layers.boxes or self._clicks_add_boxes()):
            clicks.right_click(*gesture.start)
        elif gesture.button == _LEFT and self._clicks_add_boxes():
            clicks.left_click(*gesture.start)
        elif gesture.button == _LEFT and active is self._layers.boxes and active.mode == "select":
            self._select_box(*gesture.start)

    def _select_box(self, x: float, y: float) -> None:
        """For the boxes that are no shapes, and that napari cannot select. A proposal becomes the user's."""
        box = self._state.box_at(x, y)
        if box is not None and box not in self._state.boxes:
            box = self._controller.editor.keep(box)
        elif self._layers.selected():
            return
        if box is not None:
            self._layers.select(box)
