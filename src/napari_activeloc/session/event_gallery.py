"""A page of events, each as a row of crops. The user unticks the wrong ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_activeloc.core.progress import Progress, step_of
from napari_activeloc.measure.event_pages import EventPage
from napari_activeloc.measure.events import Event
from napari_activeloc.session.filmstrip import Still, cut_stills, shots_of_event
from napari_activeloc.session.seen import GLANCE_S

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

ROWS = 6
COLUMNS = 6


class EventGallery:
    """A page stays as it is until it is confirmed, or one of its events has changed."""

    changed = Signal()

    def __init__(self, controller: ProjectController) -> None:
        self._controller = controller
        self._project = controller.project
        self._clock = controller.tasks.scheduler.clock
        self._cutting = controller.tasks.runner()
        self._shown_at: float | None = None
        self._answered: tuple[EventPage, list[list[Still]], set[str]] | None = None
        self.page = EventPage([], False)
        self.rows: list[list[Still]] = []
        self.wrong: set[str] = set()

    @property
    def is_due(self) -> bool:
        return bool(self.page.events) or self._cutting.busy

    def follow(self, events: Sequence[Event]) -> None:
        waiting = {event.id: event.sightings for event in events if event.is_predicted}

        def is_waiting(page: EventPage) -> bool:
            return bool(page.events) and all(waiting.get(each.id) == each.sightings for each in page.events)

        if self._answered is not None and is_waiting(self._answered[0]):  # it was undone
            page, rows, wrong = self._answered
            self._answered = None
            self._cutting.cancel()
            self._take((page, rows))
            self.wrong = wrong
        elif not is_waiting(self.page):
            self._take((EventPage([], False), []))
            self._cutting.run(partial(self._cut, events), self._take)

    def note_shown(self) -> None:
        """The view calls this whenever it has drawn the whole page."""
        if self._shown_at is None and self.rows:
            self._shown_at = self._clock()

    def toggle(self, row: int) -> None:
        self.wrong ^= {event.id for event in self.page.events[row : row + 1]}
        self.changed.emit()

    def confirm(self) -> None:
        if self._shown_at is None or self._clock() - self._shown_at < GLANCE_S:
            self._controller.messages.info("Not confirmed. Look at the whole page, then press Enter.")
            return
        seen = [{still.frame for still in row} for row in self.rows]
        if self._controller.commands.edit(
            partial(self._project.event_pages.answer, self.page, self.wrong, seen)
        ):
            self._answered = self.page, self.rows, self.wrong
            self._shown_at = None

    def _cut(self, events: Sequence[Event], progress: Progress) -> tuple[EventPage, list[list[Still]]]:
        page = self._project.event_pages.next(events, ROWS)
        shots = [shots_of_event(self._project, event, COLUMNS) for event in page.events]
        return page, [
            cut_stills(self._project, each, step_of(progress, n, ROWS)) for n, each in enumerate(shots)
        ]

    def _take(self, cut: tuple[EventPage, list[list[Still]]]) -> None:
        self.page, self.rows = cut
        self.wrong = set()
        self._shown_at = None
        self.changed.emit()
