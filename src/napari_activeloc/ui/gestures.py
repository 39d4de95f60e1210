"""Mouse clicks and keys in the canvas."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QTimer

from napari_activeloc.boxes import Box
from napari_activeloc.ui.box_layers import BoxLayers
from napari_activeloc.ui.frame_loop import FrameLoop
from napari_activeloc.ui.question_loop import QuestionLoop
from napari_activeloc.ui.session import Session

_LEFT, _RIGHT = 1, 2
_CLICK_PIXELS = 4
_CLICKING_MODES = ("add_rectangle", "pan_zoom")


class Gestures:
    def __init__(
        self, session: Session, layers: BoxLayers, frames: FrameLoop, questions: QuestionLoop
    ) -> None:
        self._session, self._layers, self._frames, self._questions = session, layers, frames, questions
        self._viewer = viewer = session.stage.viewer
        self._bound: list[tuple[Any, dict]] = []
        self._clicks: list[tuple[int | None, int, Any]] = []
        self._class_keys: dict[str, str] | None = None
        # Clicking twice asks for the next best box, and must not zoom.
        self._double_clicks = list(viewer.mouse_double_click_callbacks)
        viewer.mouse_double_click_callbacks[:] = [self._on_double_click]
        viewer.mouse_drag_callbacks.append(self._on_press)
        viewer.mouse_move_callbacks.append(self._on_move)
        self._bind_keys()
        session.changed.connect(self._bind_keys)

    def close(self) -> None:
        self._viewer.mouse_double_click_callbacks[:] = self._double_clicks
        self._viewer.mouse_drag_callbacks.remove(self._on_press)
        self._viewer.mouse_move_callbacks.remove(self._on_move)
        self._unbind_keys()

    def _on_move(self, viewer: Any, event: Any) -> None:
        self._session.stopwatch.tick(time.monotonic())

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        start, button, position = np.array(event.pos), event.button, event.position
        farthest = 0.0
        yield
        while event.type == "mouse_move":
            farthest = max(farthest, float(np.hypot(*(event.pos - start))))
            yield
        if max(farthest, np.hypot(*(event.pos - start))) <= _CLICK_PIXELS and not event.modifiers:
            # Later, when napari has finished with the speck that a click draws.
            self._clicks.append((self._session.frame, button, position))
            QTimer.singleShot(0, self._take_clicks)

    def _take_clicks(self) -> None:
        while self._clicks:
            frame, button, position = self._clicks.pop(0)
            if frame == self._session.frame:
                self._click(button, position)

    def _on_double_click(self, viewer: Any, event: Any) -> None:
        if event.button == _RIGHT or self._session.has_offers:
            self._click(event.button, event.position)

    def _click(self, button: int, position: Any) -> None:
        active = self._viewer.layers.selection.active
        ours = active in (self._layers.boxes, self._layers.proposals)
        if self._session.frame is None or (not ours and active is not None and active.mode != "pan_zoom"):
            return
        self._layers.settle()
        x, y = self._session.stage.pixel_at(position)
        if button == _RIGHT:
            self._session.reject_at(x, y)
        elif button == _LEFT and (not ours or active.mode in _CLICKING_MODES):
            self._session.click_at(x, y)
        elif button == _LEFT and active is self._layers.boxes and active.mode == "select":
            box = self._session.box_at(x, y)
            if box is not None and box not in self._session.boxes:
                self._session.apply([(box, box)])

    def _meant(self) -> list[Box]:
        """The selected boxes or else the one under the pointer."""
        self._layers.settle()
        if selected := self._layers.selected():
            return selected
        if not self._viewer.mouse_over_canvas:
            return []
        box = self._session.box_at(*self._session.stage.pixel_at(self._viewer.cursor.position))
        return [box] if box else []

    def _class_key(self, label: str) -> None:
        if boxes := self._meant():
            self._session.relabel(boxes, label=label)
        else:
            self._session.choose_class(label)

    def _maybe(self) -> None:
        if self._questions.active:
            self._questions.answer("maybe")
        elif boxes := self._meant():
            self._session.relabel(boxes, unsure=not boxes[0].unsure)

    def _enter(self) -> None:
        self._take_clicks()
        if self._questions.active:
            self._questions.come_back()
        else:
            self._frames.confirm()

    def _bind_keys(self) -> None:
        """On our layers too, since the active layer's keys beat the viewer's."""
        kinds = list(self._session.project.classes)
        class_keys = {kind.key: kind.name for kind in kinds if kind.key and len(kinds) > 1}
        if class_keys == self._class_keys:
            return
        self._unbind_keys()
        self._class_keys = class_keys
        actions: dict[str, Callable[[], None]] = {
            "Enter": self._enter,
            "M": self._maybe,
            "Y": partial(self._questions.answer, "yes"),
            "N": partial(self._questions.answer, "no"),
            "0": partial(self._questions.answer, "nothing"),
            "Control-Z": self._session.undo,
            "Control-Shift-Z": self._session.redo,
            "Control-Y": self._session.redo,
        }
        actions |= {key: partial(self._class_key, label) for key, label in class_keys.items()}
        for owner in (self._viewer, self._layers.boxes, self._layers.proposals, *self._session.stage.layers):
            self._bound.append((owner, dict(owner.keymap)))
            for key, action in actions.items():
                owner.bind_key(key, _once_a_press(action), overwrite=True)

    def _unbind_keys(self) -> None:
        for owner, keymap in self._bound:
            owner.keymap.clear()
            owner.keymap.update(keymap)
        self._bound = []


def _once_a_press(action: Callable[[], None]) -> Callable[[Any], Iterator[None]]:
    """napari does not repeat a generator while its key is held."""

    def binding(owner: Any) -> Iterator[None]:
        action()
        yield

    return binding
