"""Choosing the class of new boxes, and adding, renaming, restyling and merging classes."""

from __future__ import annotations

from collections.abc import Callable

from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog, QInputDialog, QMenu, QWidget

from napari_activeloc.project.classes import KEYS
from napari_activeloc.ui.session import Session
from napari_activeloc.ui.widgets.parts import Choice, button, row


class ClassBar(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._classes = session, session.project.classes
        self._kinds: list = []
        self.choice = Choice(
            {},
            session.choose_class,
            "The class of new boxes. Its key, pressed over a box, gives that box the class.",
        )
        menu_button = button(
            "Classes…", lambda: self._menu.popup(menu_button.mapToGlobal(menu_button.rect().bottomLeft()))
        )
        self._menu = QMenu(self)
        actions = {
            "Add a class…": self.add,
            "Rename…": self._rename,
            "Colour…": self._recolour,
            "Key…": self._rekey,
            "Merge into…": self._merge,
        }
        for title, action in actions.items():
            self._menu.addAction(title, action)
        self.setLayout(layout := row(self.choice, menu_button))
        layout.setStretch(0, 1)
        session.redraw.connect(self._refresh)
        self._refresh()

    def add(self) -> None:
        name, given = QInputDialog.getText(
            self, "Add a class", "Its name. Frames checked so far will be asked for again."
        )
        if given:
            self._change(lambda: self._classes.add(name.strip()), name.strip())

    def _refresh(self) -> None:
        if (kinds := list(self._classes)) != self._kinds:
            self._kinds = kinds
            self.choice.offer(
                {k.name: k.name + (f"  (key {k.key})" if k.key and len(kinds) > 1 else "") for k in kinds}
            )
            for place, kind in enumerate(kinds):
                (swatch := QPixmap(12, 12)).fill(QColor(kind.colour))
                self.choice.setItemIcon(place, QIcon(swatch))
        self.choice.choose(self._session.label)

    def _change(self, edit: Callable[[], None], chosen: str | None = None) -> None:
        with self._session.attempt():
            edit()
            self._session.label = chosen or self._session.label
            self._session.refresh()

    def _rename(self) -> None:
        label = self._session.label
        name, given = QInputDialog.getText(self, "Rename the class", "Its new name", text=label)
        if given and name.strip() != label:
            self._change(lambda: self._classes.rename(label, name.strip()), name.strip())

    def _recolour(self) -> None:
        label = self._session.label
        if (colour := QColorDialog.getColor(QColor(self._classes[label].colour), self)).isValid():
            self._change(lambda: self._classes.restyle(label, colour=colour.name()))

    def _rekey(self) -> None:
        key, given = QInputDialog.getItem(self, "The class's key", "Key", KEYS, editable=False)
        if given:
            self._change(lambda: self._classes.restyle(self._session.label, key=key))

    def _merge(self) -> None:
        label = self._session.label
        others = [name for name in self._classes.names if name != label]
        into, given = QInputDialog.getItem(self, "Merge the class", "Its boxes go to", others, editable=False)
        if given and others:
            self._change(lambda: self._classes.merge(label, into), into)
