"""Choosing the class of new boxes, and adding, renaming, restyling and merging classes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog, QInputDialog, QListWidget, QListWidgetItem, QMenu, QWidget

from napari_activeloc.project.classes import KEYS
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.store.annotations import ObjectClass
from napari_activeloc.ui.widgets.parts import NO_FOCUS, button, row, tooltip, with_properties

_MOST_ROWS = 5


class ClassList(QWidget):
    """The classes, each with a switch that shows its boxes, and a menu that changes the chosen one."""

    def __init__(self, controller: ProjectController) -> None:
        super().__init__()
        self._controller = controller
        self._commands = controller.commands
        self._state = controller.state
        self._classes = controller.project.classes
        self._listed: tuple[Any, ...] = ()
        self.rows = with_properties(QListWidget, focusPolicy=NO_FOCUS, uniformItemSizes=True)
        self.rows.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.rows.setToolTip(tooltip("Click the class of your next boxes. Untick one to hide its boxes."))
        self.rows.itemClicked.connect(self._on_click)
        self._menu_button = button("Classes…", self._show_menu)
        self._menu = QMenu(self)
        self._menu.addAction("Add a class…", self._add)
        self._menu.addAction("Rename…", self._rename)
        self._menu.addAction("Colour…", self._recolour)
        self._menu.addAction("Key…", self._rekey)
        self._menu.addAction("Split this class…", self._split)
        self._menu.addAction("Merge into…", self._merge)
        self._menu.addAction("Overlap with…", self._set_nesting)
        layout = row(self.rows, self._menu_button)
        layout.setAlignment(self._menu_button, Qt.AlignmentFlag.AlignTop)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self._state.boxes_changed.connect(self._refresh)
        self._refresh()

    def _show_menu(self) -> None:
        self._menu.popup(self._menu_button.mapToGlobal(self._menu_button.rect().bottomLeft()))

    def _refresh(self) -> None:
        classes = list(self._classes)
        listed = classes, self._state.hidden_classes
        if self._state.label not in self._classes.names:  # the state has yet to follow a change
            return
        if listed != self._listed:
            self._listed = listed
            self._fill(classes)
        self.rows.setCurrentRow(self._classes.names.index(self._state.label))

    def _fill(self, classes: list[ObjectClass]) -> None:
        while self.rows.count() > len(classes):
            self.rows.takeItem(0)
        while self.rows.count() < len(classes):
            self.rows.addItem("")
        for place, each in enumerate(classes):
            item = self.rows.item(place)
            assert item is not None
            item.setText(f"{each.name}  (key {each.key})" if each.key and len(classes) > 1 else each.name)
            swatch = QPixmap(12, 12)
            swatch.fill(QColor(each.colour))
            item.setIcon(QIcon(swatch))
            is_hidden = each.name in self._state.hidden_classes
            item.setCheckState(Qt.CheckState.Unchecked if is_hidden else Qt.CheckState.Checked)
        height = max(self.rows.sizeHintForRow(0), self.fontMetrics().height() + 4)
        self.setFixedHeight(min(len(classes), _MOST_ROWS) * height + 6)

    def _on_click(self, item: QListWidgetItem) -> None:
        name = self._classes.names[self.rows.row(item)]
        hidden = self._state.hidden_classes
        if (item.checkState() == Qt.CheckState.Unchecked) == (name in hidden):
            self._state.choose_class(name)
        else:
            self._state.hide_classes(hidden ^ {name})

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

    def _set_nesting(self) -> None:
        label = self._state.label
        choices = {}
        for other in (name for name in self._classes.names if name != label):
            nest = not self._classes.nest(label, other)
            choices[f"{'can be' if nest else 'is never'} boxed as “{other}” too"] = other, nest
        choice, is_given = QInputDialog.getItem(
            self, "Overlap", f"An object of “{label}”", choices, editable=False
        )
        if is_given and choices:
            self._commands.edit(lambda: self._classes.set_nesting(label, *choices[choice]))

    def _split(self) -> None:
        question = "The new classes, with commas between them, such as: prophase, metaphase, anaphase"
        text, is_given = QInputDialog.getText(self, "Split this class", question)
        if is_given:
            self._controller.split_class(
                [name.strip() for name in text.replace(";", ",").split(",") if name.strip()]
            )

    def _merge(self) -> None:
        label = self._state.label
        others = [name for name in self._classes.names if name != label]
        into, is_given = QInputDialog.getItem(
            self, "Merge the class", "Its boxes go to", others, editable=False
        )
        if is_given and others:
            self._edit_and_choose(lambda: self._classes.merge(label, into), into)
