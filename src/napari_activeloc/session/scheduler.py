"""Background tasks and timers. Results reach the main thread only while they are still wanted."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from psygnal import Signal

from napari_activeloc.core.errors import ActiveLocError, Cancelled
from napari_activeloc.core.progress import Progress

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
Action = Callable[[], object]

_FORECAST_AFTER_S = 4
_FORECAST_FROM = 0.15
"""Before so much time has passed, and this share of a task is done, the time left would be a wild guess."""
_PROGRESS_AFTER_S = 0.7
"""A shorter task shows no progress bar, which would only flicker. A guess."""


class Scheduler:
    """The main thread's queue of things to do. The host program calls `run_due` whenever it is woken."""

    crashed = Signal(Exception)
    """An error that no user can be blamed for."""

    def __init__(self, wake: Action = lambda: None, clock: Callable[[], float] = time.monotonic) -> None:
        """`wake` is called from any thread."""
        self.clock = clock
        self.wake = wake
        self.groups: list[TaskGroup] = []
        self._queue: deque[Action] = deque()

    @property
    def is_idle(self) -> bool:
        """Whether nothing is running, queued or timed."""
        is_working = any(runner.busy for group in self.groups for runner in group.runners)
        return not (is_working or self._queue or self._active_timers())

    def post(self, action: Action) -> None:
        """From any thread: do this in the main thread, soon."""
        self._queue.append(action)
        self.wake()

    def run_due(self) -> float | None:
        """Returns the seconds until it must be called again, or None if nothing is timed."""
        # What these actions add waits for the next call, so that the host can draw in between.
        for _ in range(len(self._queue)):
            if self._queue:  # an action that opens a dialog runs this method again
                self._guarded(self._queue.popleft())
        now = self.clock()
        for timer in [timer for timer in self._active_timers() if timer.due_at <= now]:
            if timer in self._active_timers():  # an earlier action may have stopped it
                self._guarded(timer.fire_if_due)
        waits = [max(timer.due_at - self.clock(), 0) for timer in self._active_timers()]
        return 0 if self._queue else min(waits, default=None)

    def _active_timers(self) -> list[Timer]:
        return [timer for group in self.groups for timer in group.timers if timer.is_active]

    def _guarded(self, action: Action) -> None:
        try:
            action()
        except Exception as error:
            logger.exception("An action of the window failed")
            self.crashed.emit(error)


class TaskGroup:
    """Runners and timers that end together, such as all those of one open project."""

    failed = Signal(str)
    """Any of its tasks failed, with a message for the user."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.runners: list[LatestTaskRunner] = []
        self.timers: list[Timer] = []
        self.is_closed = False
        scheduler.groups.append(self)

    def runner(self) -> LatestTaskRunner:
        runner = LatestTaskRunner(self)
        self.runners.append(runner)
        return runner

    def timer(self, action: Action, delay_s: float = 0) -> Timer:
        timer = Timer(self.scheduler, action, delay_s)
        self.timers.append(timer)
        return timer

    def post(self, action: Action) -> None:
        """From any thread: do this in the main thread, unless the group is closed by then."""
        if not self.is_closed:
            self.scheduler.post(lambda: self.is_closed or action())

    def close(self) -> None:
        """Cancel everything. Tasks stop at their next report of progress."""
        if not self.is_closed:
            self.is_closed = True
            self.scheduler.groups.remove(self)
            for runner in self.runners:
                runner.cancel()

    def join(self) -> None:
        """After closing, from another thread: wait until the tasks have stopped."""
        for runner in self.runners:
            runner.join()


class Timer:
    """Once started, it acts once. Starting it again meanwhile puts that off."""

    def __init__(self, scheduler: Scheduler, action: Action, delay_s: float) -> None:
        self._scheduler = scheduler
        self._action = action
        self._delay_s = delay_s
        self.is_active = False
        self.due_at = 0.0

    def start(self, delay_s: float | None = None) -> None:
        self.is_active = True
        self.due_at = self._scheduler.clock() + (self._delay_s if delay_s is None else delay_s)
        self._scheduler.wake()

    def stop(self) -> None:
        self.is_active = False

    def fire_if_due(self) -> None:
        if self.is_active and self.due_at <= self._scheduler.clock():
            self.is_active = False
            self._action()


class TaskStatus(NamedTuple):
    """What a progress bar shows."""

    title: str
    fraction: float
    seconds_left: float | None = None


@dataclass(eq=False)
class _Task:
    """One piece of background work, and what to do with its result."""

    work: Callable[[Progress], Any]
    done: Callable[[Any], object] | None
    discard: Callable[[Any], object] | None
    title: str
    requested_at: float
    fraction: float = 0.0
    cancelled: bool = False

    def report(self, fraction: float) -> None:
        if self.cancelled or not threading.main_thread().is_alive():
            raise Cancelled
        self.fraction = fraction


class LatestTaskRunner:
    """One task at a time. A new one cancels the one before, and starts when that has stopped."""

    failed = Signal(str)

    def __init__(self, group: TaskGroup) -> None:
        self._group = group
        self._running: _Task | None = None
        self._waiting: _Task | None = None
        self._thread: threading.Thread | None = None

    @property
    def busy(self) -> bool:
        return self._running is not None

    @property
    def status(self) -> TaskStatus | None:
        """Of a task that has a title and is not over in a moment."""
        task = self._waiting or self._running
        if task is None or task.cancelled or not task.title:
            return None
        elapsed = self._group.scheduler.clock() - task.requested_at
        can_tell = elapsed > _FORECAST_AFTER_S and task.fraction > _FORECAST_FROM
        seconds_left = elapsed * (1 / task.fraction - 1) if can_tell else None
        return TaskStatus(task.title, task.fraction, seconds_left) if elapsed > _PROGRESS_AFTER_S else None

    def run(
        self,
        work: Callable[[Progress], Result],
        done: Callable[[Result], object] | None = None,
        title: str = "",
        discard: Callable[[Result], object] | None = None,
    ) -> None:
        """`work` runs in a thread of its own, and then `done` in the main thread, unless it was cancelled.

        `discard` then gets a result that must not just be dropped, such as an open file.
        """
        self.cancel()
        if not self._group.is_closed:
            self._waiting = _Task(work, done, discard, title, self._group.scheduler.clock())
            self._start_waiting()

    def cancel(self) -> None:
        self._waiting = None
        if self._running is not None:
            self._running.cancelled = True

    def join(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def _start_waiting(self) -> None:
        if self._running is None and self._waiting is not None:
            self._running = self._waiting
            self._waiting = None
            # Not a daemon: a thread that is cut off inside a compiler or a kernel aborts the process.
            self._thread = threading.Thread(target=self._work, args=[self._running], name="activeloc-task")
            self._thread.start()

    def _work(self, task: _Task) -> None:
        result = None
        problem = None
        try:
            task.report(0)
            result = task.work(task.report)
        except Exception as error:
            problem = error
        self._group.scheduler.post(lambda: self._deliver(task, result, problem))

    def _deliver(self, task: _Task, result: Any, problem: Exception | None) -> None:
        self._running = None
        self._start_waiting()
        if task.cancelled and problem is None and task.discard is not None:
            task.discard(result)
        if task.cancelled or isinstance(problem, Cancelled):
            return
        if isinstance(problem, ActiveLocError):
            self._fail(str(problem))
        elif problem is not None:
            self._fail(f"Something went wrong, but your work is saved: {problem!r}")
            raise problem
        elif task.done is not None:
            task.done(result)

    def _fail(self, message: str) -> None:
        self.failed.emit(message)
        self._group.failed.emit(message)
