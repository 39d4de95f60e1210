"""Reviewing events, such as divisions, by the page or one at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from psygnal import Signal

from napari_activeloc.boxes import Box
from napari_activeloc.measure.event_pages import WIDE_MARGIN
from napari_activeloc.measure.event_rates import is_division
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.tracks import Event, Lineage
from napari_activeloc.measure.wording import shown
from napari_activeloc.session.event_gallery import EventGallery
from napari_activeloc.session.filmstrip import shots_of_event
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.session.sequence_review import SequenceReview
from napari_activeloc.session.wording import counted
from napari_activeloc.tracking.view import TrackView

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

ORDERS: dict[str, Callable[[Event], Any]] = {
    "event": lambda event: event.first_frame,
    "start": lambda event: (event.start_s or 0, event.first_frame),
    "duration": lambda event: (event.duration_s or 0, event.frames),
    "status": lambda event: event.status,
    "notes": lambda event: (event.daughters_seen, event.cut_off),
}
"""By the title of its column, what the list can be sorted on."""


class EventReview(SequenceReview):
    """The events of one class. Accepting or rejecting one goes on to the next unreviewed one."""

    listed = Signal()
    plot_requested = Signal()

    def __init__(self, controller: ProjectController) -> None:
        super().__init__(controller)
        self.lineage: Lineage | None = None
        self.events: list[Event] = []
        self.total = Interval(0)
        self._may_miss_many = False
        self.current: Event | None = None
        self._label: str | None = None
        self._order = "event"
        self._is_reversed = False
        self._goes_on_from: int | None = None
        """The row after which to look for the next event, once the list is renewed."""
        self._listing = controller.tasks.runner()
        self.gallery = EventGallery(controller)
        self.gallery.changed.connect(self.changed.emit)
        self.shows_pages = True
        """Otherwise the list."""
        self._is_from_before_detection = False

    @property
    def label(self) -> str:
        """As chosen. Until then, the class that the index counts, or else the first that divides."""
        names = self._project.classes.names
        index = self._project.counts.index
        wanted = [self._label, *(index.part if index else []), *filter(self._tracks.divides, names), *names]
        return next(name for name in wanted if name is not None and name in names)

    @property
    def row(self) -> int:
        """That of the current event, or -1."""
        return next((row for row, event in enumerate(self.events) if event is self.current), -1)

    @property
    def keys(self) -> Mapping[str, Callable[[], object]]:
        return {
            "Enter": self.confirm_page,
            "Y": self.accept,
            "N": self.reject,
            "[": self.move_start,
            "]": self.move_end,
            "G": self.go_on,
        }

    def is_marked(self, box: Box) -> bool:
        return self.current is not None and (self._state.frame, box) in self.current.sightings

    @property
    def caption(self) -> str:
        return self.current.id if self.current else ""

    def stop(self) -> None:
        self._listing.cancel()
        super().stop()

    def renew(self) -> None:
        super().renew()
        if self.is_active:
            self._listing.run(partial(self._tracks.lineage, True, wait=False), self._take_lineage, "Linking")

    @property
    def is_on_page(self) -> bool:
        return (
            self.shows_pages
            and self.gallery.is_due
            and not self._needs_detection
            and not self._is_from_before_detection
        )

    def show_pages(self, shows_pages: bool) -> None:
        self.shows_pages = shows_pages
        self.changed.emit()

    def confirm_page(self) -> None:
        if self.is_on_page:
            self.gallery.confirm()

    def choose_class(self, label: str) -> None:
        self._label = label
        self._list()

    def sort_by(self, column: str) -> None:
        """Again for the reverse order."""
        self._is_reversed = column == self._order and not self._is_reversed
        self._order = column
        self._list()

    def show(self, event: Event) -> None:
        self._set_current(event)
        self._state.go_to(*event.sightings[0])

    def go_on(self) -> None:
        self.shows_pages = False
        self._go_on_from(self.row + 1)

    def accept(self) -> None:
        self._edit(self._tracks.accept_event, goes_on=True)

    def reject(self) -> None:
        self._edit(self._tracks.reject_event, goes_on=True)

    def move_start(self) -> None:
        self._edit(lambda event: self._tracks.move_event(event, self._state.frame or 0, event.last_frame))

    def move_end(self) -> None:
        self._edit(lambda event: self._tracks.move_event(event, event.first_frame, self._state.frame or 0))

    def split(self) -> None:
        self._edit(lambda event: self._tracks.split(event, self._state.frame or 0))

    def unlink(self) -> None:
        self._edit(self._tracks.unlink)

    def _own_guidance(self) -> tuple[str, NextStep | None]:
        if self._is_from_before_detection:
            return "The boxes are being linked into events.", None
        if self.is_on_page and any(event.status == "outdated" for event in self.events):
            hint = "The detector has learned more since it found these events."
            return hint, NextStep("Detect again", self._controller.predict)
        if self.is_on_page and self._may_miss_many:
            hint = "Many may still be missed. Check more frames, or click the wrong rows and press Enter."
            go_to_frames = partial(self._controller.page_requested.emit, "frames")
            return hint, NextStep("Check more frames", go_to_frames)
        if self.is_on_page:
            page = self.gallery.page
            which = "These are the most doubtful."
            if page.is_random:
                which = f"Drawn at random, with {counted(page.pages_left, 'page')} to go."
            event = "division" if is_division(self.label) else f"{self.label} event"
            hint = f"{which} Click each row that shows no {event}. Then press Enter."
            return hint, NextStep("Confirm this page (Enter)", self.confirm_page)
        if self.shows_pages and self.lineage is not None and any(event.is_predicted for event in self.events):
            hint = f"There are about {shown(self.total, 0)} events. The sample stands for the rest."
            if self.total.above > WIDE_MARGIN * self.total.value:
                hint = f"There are about {shown(self.total, 0)} events. To narrow that, check more frames."
            return hint, NextStep("Save the plot…", self.plot_requested.emit)
        if self.current is not None and self.current.is_predicted:
            hint = "Press Y to accept this event or N to reject it. [ and ] move its start and end."
            return hint, NextStep("Accept this event (Y)", self.accept)
        if self.lineage is None or any(event.is_predicted for event in self.events):
            return "Look over the events that the detector found.", NextStep("Next event (G)", self.go_on)
        return "Every event has been reviewed.", NextStep("Save the plot…", self.plot_requested.emit)

    def _edit(self, change: Callable[[Event], object], goes_on: bool = False) -> None:
        event = self.current
        if self._listing.busy or self._cutting.busy:
            self._controller.messages.info("The event was not there yet. Look at it, and try again.")
        elif event is None:
            self._controller.messages.problem("Click an event first.")
        else:
            row = self.row
            if self._controller.commands.edit(lambda: change(event)) and goes_on:
                self._goes_on_from = row

    def _go_on_from(self, row: int) -> None:
        waiting = [event for event in self.events[row:] + self.events[:row] if event.is_predicted]
        if waiting:
            self.show(waiting[0])
        else:
            self._controller.messages.info("Every event has been reviewed.")

    def _on_loaded(self, loaded: tuple[TrackView, bool]) -> None:
        self._is_from_before_detection |= self._needs_detection and self._listing.busy
        super()._on_loaded(loaded)

    def _take_lineage(self, lineage: Lineage) -> None:
        self._is_from_before_detection = False
        self.lineage = lineage
        self._list()
        if self._goes_on_from is not None:
            self._go_on_from(self._goes_on_from)
            self._goes_on_from = None

    def _list(self) -> None:
        label = self.label
        events = [event for event in (self.lineage.events if self.lineage else []) if event.label == label]
        self.events = sorted(events, key=ORDERS[self._order], reverse=self._is_reversed)
        # The current event is the one that still has some of its boxes.
        known = {(frame, box.edges) for frame, box in (self.current.sightings if self.current else [])}
        same = (each for each in events if any((frame, box.edges) in known for frame, box in each.sightings))
        self._set_current(next(same, None))
        self.total = self._project.event_pages.total(events)
        self._may_miss_many = self._project.event_pages.may_miss_many(events)
        self.gallery.follow(events)
        self.listed.emit()

    def _set_current(self, event: Event | None) -> None:
        self.current = event
        self._show_stills(shots_of_event(self._project, event) if event else [])
        self._state.boxes_changed.emit()
        self.changed.emit()
