"""Work that waits for a quiet moment on the GUI thread."""

from __future__ import annotations

from collections.abc import Callable

from qtpy.QtCore import QObject, QTimer


def delayed(owner: QObject, action: Callable[[], object], ms: int = 0) -> QTimer:
    """Once started, it acts once. Starting it again meanwhile puts that off."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.setInterval(ms)
    timer.timeout.connect(action)
    return timer
