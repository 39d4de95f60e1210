"""Carrying out what the user asks for: quick edits at once, and long tasks in the background."""

from __future__ import annotations

from collections.abc import Callable

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.session.messages import Messages
from napari_activeloc.session.scheduler import Result, TaskGroup


class Commands:
    """Every write to the project goes through here, so that none makes the main thread wait."""

    def __init__(self, tasks: TaskGroup, messages: Messages) -> None:
        self.runner = tasks.runner()
        self._messages = messages
        self._task_writes = False

    def edit(self, change: Callable[[], object]) -> bool:
        """Make a quick change to the project. If it is refused, the user is told why, and this is False."""
        if self.runner.busy and self._task_writes:
            self._messages.problem(
                "That was not saved, because a task is writing. Wait for it, or cancel it."
            )
            return False
        try:
            change()
        except ActiveLocError as error:
            self._messages.problem(str(error))
            return False
        return True

    def start(
        self,
        title: str,
        work: Callable[[Progress], Result],
        done: Callable[[Result], object] | None = None,
        *,
        writes: bool = False,
    ) -> None:
        """One long task at a time. If it `writes` in one long transaction, edits are refused meanwhile."""
        if self.runner.busy:
            self._messages.problem("Another task is still running. Wait for it, or cancel it.")
            return
        self._task_writes = writes
        self.runner.run(work, done, title)
