"""Background work in napari's thread workers. Only results that are still wanted reach the GUI thread."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from napari.qt.threading import FunctionWorker
from qtpy.QtCore import QObject, QThreadPool, Signal

from napari_activeloc.core.errors import ActiveLocError, Cancelled
from napari_activeloc.core.progress import Progress

Result = TypeVar("Result")

_MOMENT_S = 0.7
_THREADS = 16
"""Qt's pool has one for each core, and a quick job must not queue behind two long ones."""


@dataclass(eq=False)
class _Job:
    work: Callable[[Progress], Any]
    done: Callable[[Any], object] | None
    title: str
    asked: float = field(default_factory=time.monotonic)
    fraction: float = 0.0
    cancelled: bool = False

    def report(self, fraction: float) -> None:
        if self.cancelled:
            raise Cancelled
        self.fraction = fraction


class Lane(QObject):
    """One job at a time. A new one cancels the one before, and starts when that has stopped."""

    failed = Signal(str)
    _finished = Signal(object, object, object)

    def __init__(self) -> None:
        super().__init__()
        self._running: _Job | None = None
        self._waiting: _Job | None = None
        self._stopped, self._closed = threading.Event(), False
        self._stopped.set()
        self._finished.connect(self._deliver)
        if pool := QThreadPool.globalInstance():
            pool.setMaxThreadCount(max(pool.maxThreadCount(), _THREADS))

    @property
    def busy(self) -> bool:
        return self._running is not None

    @property
    def status(self) -> tuple[str, float] | None:
        """The title and the fraction done, for a job that has a title and is not over in a moment."""
        job = self._waiting or self._running
        if job and job.title and not job.cancelled and time.monotonic() - job.asked > _MOMENT_S:
            return job.title, job.fraction
        return None

    def run(
        self,
        work: Callable[[Progress], Result],
        done: Callable[[Result], object] | None = None,
        title: str = "",
    ) -> None:
        self.cancel()
        self._waiting = None if self._closed else _Job(work, done, title)
        self._start()

    def cancel(self) -> None:
        self._waiting = None
        if self._running:
            self._running.cancelled = True

    def close(self) -> None:
        self._closed = True
        self.cancel()

    def join(self) -> None:
        self._stopped.wait()

    def _start(self) -> None:
        if self._running is None and self._waiting is not None:
            self._running, self._waiting = self._waiting, None
            self._stopped.clear()
            self._worker = FunctionWorker(self._work, self._running)
            self._worker.start()

    def _work(self, job: _Job) -> None:
        result, problem = None, None
        try:
            job.report(0)
            result = job.work(job.report)
        except Exception as error:
            problem = error
        self._stopped.set()
        if not self._closed:
            self._finished.emit(job, result, problem)

    def _deliver(self, job: _Job, result: Any, problem: Exception | None) -> None:
        self._running = None
        self._start()
        if job.cancelled or isinstance(problem, Cancelled):
            return
        if isinstance(problem, ActiveLocError):
            self.failed.emit(str(problem))
        elif problem is not None:
            self.failed.emit(f"Something went wrong, but your work is saved: {problem!r}")
            raise problem
        elif job.done:
            job.done(result)
