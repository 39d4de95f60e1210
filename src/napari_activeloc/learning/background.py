"""Slow learning in a thread of its own, which gives way to whatever the user is waiting for."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from napari_activeloc.core.compute import BACKGROUND_THREAD
from napari_activeloc.core.errors import Cancelled

logger = logging.getLogger(__name__)

_LOWEST_PRIORITY = 19
"""So that drawing the window comes first too."""


class BackgroundLearning:
    """Runs one job whenever it is woken. It does nothing until it is started."""

    def __init__(self, job: Callable[[], None]) -> None:
        """The job calls `give_way` often."""
        self._job = job
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._is_due = False
        self._stopped = False
        self._foreground_calls = 0

    @property
    def is_started(self) -> bool:
        return self._thread is not None

    def start(self) -> None:
        with self._changed:
            if self._thread is None and not self._stopped:
                self._thread = threading.Thread(target=self._run, name=BACKGROUND_THREAD, daemon=True)
                self._thread.start()
                atexit.register(self.stop)  # a thread that is cut off inside torch aborts the process
        self.wake()

    def wake(self) -> None:
        with self._changed:
            self._is_due = True
            self._changed.notify_all()

    def stop(self) -> None:
        """For good. It returns once the job has ended."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join()
            atexit.unregister(self.stop)

    @contextmanager
    def foreground(self) -> Iterator[None]:
        """The job pauses meanwhile. So the code inside must never wait for it."""
        with self._changed:
            self._foreground_calls += 1
        try:
            yield
        finally:
            with self._changed:
                self._foreground_calls -= 1
                self._changed.notify_all()

    def give_way(self, fraction: float) -> None:
        """A progress callback that pauses while there is work in the foreground."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopped or not self._foreground_calls)
        if self._stopped:
            raise Cancelled

    def _run(self) -> None:
        if sys.platform == "linux":  # only there is a priority one thread's, and passed on to its pool
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _LOWEST_PRIORITY)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopped or self._is_due)
                self._is_due = False
            if self._stopped:
                return
            try:
                self._job()
            except Cancelled:
                logger.debug("Learning in the background was cancelled")
            except Exception:
                logger.exception("Learning in the background failed")
