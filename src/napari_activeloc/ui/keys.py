"""Keys in the canvas."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QInputDialog,
    QLineEdit,
    QPlainTextEdit,
    QTextEdit,
    QWidget,
)

from napari_activeloc.boxes import Box
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.editing import BoxEditor
from napari_activeloc.ui.box_layers import BoxLayers
from napari_activeloc.ui.gestures import Gestures
from napari_activeloc.ui.viewer_adapter import ViewerAdapter
from napari_activeloc.ui.widgets.key_help import HELP_KEY, KeyHelp

_TEXT_FIELDS = (QLineEdit, QAbstractSpinBox, QTextEdit, QPlainTextEdit)
_OTHER_KEYS = {"[": [","], "]": ["."]}
"""On many keyboards the brackets need AltGr or Option, and napari then takes them for other keys."""


class KeyBindings:
    """Passes keys to the active review, or else edits boxes with them."""

    def __init__(
        self, controller: ProjectController, adapter: ViewerAdapter, layers: BoxLayers, gestures: Gestures
    ) -> None:
        self._controller = controller
        self._viewer = adapter.viewer
        self._adapter = adapter
        self._layers = layers
        self._gestures = gestures
        self._original_keymaps: list[tuple[Any, dict]] = []
        self._help: KeyHelp | None = None
        self._just_left_field = controller.tasks.timer(lambda: None)
        """Active until the event in which a text field lost the focus is over."""
        self._application = cast(QApplication, QApplication.instance())
        self._focus_connection = self._application.focusChanged.connect(self._on_focus)
        self._bind()
        controller.events.classes.connect(self._bind)

    def close(self) -> None:
        self._application.focusChanged.disconnect(self._focus_connection)
        self._unbind()

    def _editing_keys(self) -> dict[str, Callable[[], object]]:
        editor = self._controller.editor
        keys: dict[str, Callable[[], object]] = {
            "X": editor.reject_all,
            "M": lambda: editor.toggle_unsure(self._meant_boxes()),
            "C": lambda: editor.relabel(self._meant_boxes(), self._controller.state.label),
            "O": lambda: self._controller.state.show_outlines(not self._controller.state.shows_outlines),
            **history_keys(editor),
            HELP_KEY: self.show_help,
        }
        if self._controller.project.frames.layout.z == "volume":
            stack = self._controller.state.stack
            keys["Q"] = lambda: stack.project(not stack.is_projected)
            keys["["] = lambda: editor.set_ends(first=stack.plane)
            keys["]"] = lambda: editor.set_ends(last=stack.plane)
        if self._controller.project.frames.grid_shape.time > 1:
            keys["T"] = self._ask_number
            keys["U"] = lambda: editor.toggle_occluded(self._meant_boxes())
        classes = list(self._controller.project.classes)
        if len(classes) > 1:
            keys |= {each.key: partial(self._choose_class, each.name) for each in classes if each.key}
        return keys

    def _bind(self) -> None:
        """On our layers too, since the active layer's keys beat the viewer's."""
        self._unbind()
        review_keys = {key: None for review in self._controller.reviews for key in review.keys}
        actions = review_keys | self._editing_keys()
        for owner in (self._viewer, *self._layers.all, *self._adapter.layers):
            self._original_keymaps.append((owner, dict(owner.keymap)))
            for key, action in actions.items():
                for name in (key, *_OTHER_KEYS.get(key, ())):
                    owner.bind_key(name, _once_a_press(partial(self._press, key, action)), overwrite=True)
            owner.bind_key("V", self._hide_while_held, overwrite=True)

    def _unbind(self) -> None:
        for owner, keymap in self._original_keymaps:
            owner.keymap.clear()
            owner.keymap.update(keymap)
        self._original_keymaps = []

    def _hide_while_held(self, owner: Any) -> Iterator[None]:
        self._layers.set_visible(False)
        yield
        self._layers.set_visible(True)

    def show_help(self) -> None:
        # Without an active window the sheet has no parent, and only this reference keeps it.
        self._help = KeyHelp(QApplication.activeWindow())
        self._help.show()

    def _on_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if isinstance(old, _TEXT_FIELDS):
            self._just_left_field.start()

    def _press(self, key: str, editing_action: Callable[[], object] | None) -> None:
        # Qt passes on the Enter that ends an entry, such as the number beside the slider.
        if self._just_left_field.is_active or isinstance(QApplication.focusWidget(), _TEXT_FIELDS):
            return
        self._gestures.flush()
        if not self._controller.press(key) and editing_action is not None:
            editing_action()

    def _selected_boxes(self) -> list[Box]:
        active = self._viewer.layers.selection.active
        return self._layers.selected() if active is self._layers.boxes else []

    def _meant_boxes(self) -> list[Box]:
        """The selected boxes or else the one under the pointer."""
        if selected := self._selected_boxes():
            return selected
        if not self._viewer.mouse_over_canvas:
            return []
        box = self._controller.state.box_at(*self._adapter.pixel_at(self._viewer.cursor.position))
        return [box] if box else []

    def _ask_number(self) -> None:
        """Of the box that is meant, or else of the one that was drawn last."""
        for box in (self._meant_boxes() or self._controller.state.boxes[-1:])[:1]:
            parent = QApplication.activeWindow()
            number, is_given = QInputDialog.getInt(
                parent, "Which object?", "This is number", box.track or 1, 0
            )
            if is_given:
                self._controller.editor.set_number(box, number)

    def _choose_class(self, label: str) -> None:
        """A box that merely lies under the pointer keeps its class."""
        self._controller.editor.relabel(self._selected_boxes(), label)
        self._controller.state.choose_class(label)


def history_keys(editor: BoxEditor) -> dict[str, Callable[[], object]]:
    """napari calls a Mac's Command key Meta."""
    actions = {"Z": editor.undo, "Shift-Z": editor.redo, "Y": editor.redo}
    return {
        f"{modifier}-{key}": action for modifier in ("Control", "Meta") for key, action in actions.items()
    }


def _once_a_press(action: Callable[[], None]) -> Callable[[Any], Iterator[None]]:
    """napari does not repeat a generator while its key is held."""

    def binding(owner: Any) -> Iterator[None]:
        action()
        yield

    return binding
