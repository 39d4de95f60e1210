"""Choosing the class of new boxes, and adding, renaming, restyling and merging classes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog, QInputDialog, QMenu, QWidget

from napari_activeloc.project.classes import KEYS
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.ui.widgets.parts import Choice, button, row


class ClassBar(QWidget):
    """The list of classes, and a menu that changes the chosen one."""

    def __init__(self, controller: ProjectController) -> None:
        super().__init__()
        self._commands = controller.commands
        self._state = controller.state
        self._classes = controller.project.classes
        self._listed: list[Any] = []
        self.choice = Choice(
            {},
            self._state.choose_class,
            "The class of new boxes. C, pressed over a box, gives it this class.",
        )
        self._menu_button = button("Classes…", self._show_menu)
        self._menu = QMenu(self)
        self._menu.addAction("Add a class…", self._add)
        self._menu.addAction("Rename…", self._rename)
        self._menu.addAction("Colour…", self._recolour)
        self._menu.addAction("Key…", self._rekey)
        self._menu.addAction("Merge into…", self._merge)
        layout = row(self.choice, self._menu_button)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self._state.boxes_changed.connect(self._refresh)
        self._refresh()

    def _show_menu(self) -> None:
        self._menu.popup(self._menu_button.mapToGlobal(self._menu_button.rect().bottomLeft()))

    def _refresh(self) -> None:
        classes = list(self._classes)
        if classes != self._listed:
            self._listed = classes
            keys = {each.name: f"  (key {each.key})" for each in classes if each.key and len(classes) > 1}
            self.choice.offer({each.name: each.name + keys.get(each.name, "") for each in classes})
            for place, each in enumerate(classes):
                swatch = QPixmap(12, 12)
                swatch.fill(QColor(each.colour))
                self.choice.setItemIcon(place, QIcon(swatch))
        self.choice.choose(self._state.label)

    def _edit_and_choose(self, change: Callable[[], object], label: str) -> None:
        if self._commands.edit(change):
            self._state.choose_class(label)

    def _add(self) -> None:
        question = "Its name. Frames checked so far will be asked for again."
        name, is_given = QInputDialog.getText(self, "Add a class", question)
        name = name.strip()
        if is_given:
            self._edit_and_choose(lambda: self._classes.add(name), name)

    def _rename(self) -> None:
        label = self._state.label
        name, is_given = QInputDialog.getText(self, "Rename the class", "Its new name", text=label)
        name = name.strip()
        if is_given and name != label:
            self._edit_and_choose(lambda: self._classes.rename(label, name), name)

    def _recolour(self) -> None:
        label = self._state.label
        colour = QColorDialog.getColor(QColor(self._classes[label].colour), self)
        if colour.isValid():
            self._commands.edit(lambda: self._classes.restyle(label, colour=colour.name()))

    def _rekey(self) -> None:
        key, is_given = QInputDialog.getItem(self, "The class's key", "Key", KEYS, editable=False)
        if is_given:
            self._commands.edit(lambda: self._classes.restyle(self._state.label, key=key))

    def _merge(self) -> None:
        label = self._state.label
        others = [name for name in self._classes.names if name != label]
        into, is_given = QInputDialog.getItem(
            self, "Merge the class", "Its boxes go to", others, editable=False
        )
        if is_given and others:
            self._edit_and_choose(lambda: self._classes.merge(label, into), into)
