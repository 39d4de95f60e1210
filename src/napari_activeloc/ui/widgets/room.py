"""Making room for the picture on a small screen."""

from __future__ import annotations

from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget

_PICTURE_SHARE = 0.6
"""Of the window's width."""


class SidePanels(QObject):
    """napari's panels on the left. They come back before its window closes, since it remembers its layout."""

    def __init__(self, dock: QWidget) -> None:
        super().__init__(dock)
        self._dock = dock
        self._hidden: list[QDockWidget] = []

    @property
    def are_hidden(self) -> bool:
        return bool(self._hidden)

    def hide_if_cramped(self) -> None:
        window = self._dock.window()
        picture = window.centralWidget() if isinstance(window, QMainWindow) else None
        if window is not None and picture is not None and picture.width() < _PICTURE_SHARE * window.width():
            self.set_visible(False)

    def set_visible(self, is_visible: bool) -> None:
        window = self._dock.window()
        if is_visible:
            for panel in self._hidden:
                panel.show()
            self._hidden = []
        elif isinstance(window, QMainWindow):
            for panel in window.findChildren(QDockWidget):
                is_on_left = window.dockWidgetArea(panel) == Qt.DockWidgetArea.LeftDockWidgetArea
                if is_on_left and panel.isVisible() and not panel.isAncestorOf(self._dock):
                    self._hidden.append(panel)
                    panel.hide()
            window.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Close:
            self.set_visible(True)
        return False
