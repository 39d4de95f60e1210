"""napari 0.10 shows parts of a Vectors layer's controls before they have a parent, so small windows flash."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QApplication, QWidget

_OFF_SCREEN = Qt.WidgetAttribute.WA_DontShowOnScreen


class _WindowFilter(QObject):
    """Keeps each window that is shown off the screen."""

    def __init__(self) -> None:
        super().__init__()
        self.windows: list[QWidget] = []

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Show and isinstance(watched, QWidget) and watched.isWindow():
            watched.setAttribute(_OFF_SCREEN)
            self.windows.append(watched)
        return False


@contextmanager
def no_stray_windows() -> Iterator[None]:
    application = QApplication.instance()
    assert application is not None
    window_filter = _WindowFilter()
    application.installEventFilter(window_filter)
    try:
        yield
    finally:
        application.removeEventFilter(window_filter)
        for window in window_filter.windows:
            window.setAttribute(_OFF_SCREEN, False)
