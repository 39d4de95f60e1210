"""Running the session's scheduler in Qt's event loop."""

from __future__ import annotations

import math
from contextlib import suppress

from napari.utils.notifications import notification_manager
from qtpy.QtCore import QObject, Qt, QTimer, Signal

from napari_activeloc.session.scheduler import Scheduler


class QtSchedulerHost(QObject):
    """It has no parent, so it outlives the dock for as long as a task may still report to it."""

    _woken = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.scheduler = Scheduler(self._wake)
        self.scheduler.crashed.connect(_report_error)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._run_due)
        self._woken.connect(self._run_soon)

    def _wake(self) -> None:
        with suppress(RuntimeError):  # Qt is gone, because Python is exiting
            self._woken.emit()

    def _run_soon(self) -> None:
        self._timer.start(0)

    def _run_due(self) -> None:
        wait_s = self.scheduler.run_due()
        if wait_s is not None:
            self._timer.start(math.ceil(1000 * wait_s))


def _report_error(error: Exception) -> None:
    """An exception that leaves a Qt slot would abort a script that has installed no hook for it."""
    notification_manager.receive_error(type(error), error, error.__traceback__)
