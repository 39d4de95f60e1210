"""The page of events, such as divisions, with tracks and corrections to their links."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from napari_activeloc.measure.tracks import Event, Lineage
from napari_activeloc.session.wording import counted
from napari_activeloc.ui.overlays import TRACKS
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.outdated import OutdatedNotice
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import Choice, Table, button, checkbox, paragraph, row

_MOST_ROWS = 2000
"""A longer table would take long to fill. The saved file has all rows."""


class EventsPage(ProjectPage):
    """A table of one class's events."""

    title = "Events"
    hint = "Click an event to see it. Split or join those that were linked wrongly."

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        self._tracks = self._project.tracks
        self._runner = view.controller.tasks.runner()
        self._events: list[Event] = []
        self.shown_class = Choice({}, lambda _: self.refresh())
        self.show_tracks = checkbox("Show tracks", lambda _: self.refresh())
        self.headline = paragraph()
        self.outdated = OutdatedNotice(view.controller)
        self.table = Table(260)
        self.table.cellClicked.connect(self._go_to_row)
        self.split = button(
            "Split",
            partial(self._correct, 1, self._split),
            "The selected event ends before the frame in view, and another starts there.",
        )
        self.join = button(
            "Join",
            partial(self._correct, 2, self._tracks.join),
            "Select two events with Ctrl held. The later one continues the earlier.",
        )
        self.unlink = button(
            "Delete links",
            partial(self._correct, 1, self._tracks.unlink),
            "Each box of the selected event stands alone. To remove a box, right-click it.",
        )
        self.lay_out(
            row(self.shown_class, self.show_tracks),
            self.headline,
            self.outdated,
            self.table,
            row(self.split, self.join, self.unlink),
            button("Save events…", self._save),
        )
        view.controller.results_changed.connect(self.refresh_soon)

    def refresh(self) -> None:
        index = self._project.counts.index
        is_first_time = self.shown_class.value is None
        self.shown_class.offer({name: name for name in self._project.classes.names})
        if is_first_time and index:
            self.shown_class.choose(index.part[0])
        self._runner.run(lambda progress: self._tracks.lineage(progress=progress, wait=False), self._show)
        self.outdated.refresh()

    def _show(self, lineage: Lineage) -> None:
        self._events = [event for event in lineage.events if event.label == self.shown_class.value]
        self.headline.setText(self._headline())
        rows = [_cells(event) for event in self._events[:_MOST_ROWS]]
        self.table.fill(["first", "last", "duration", "x, y", "status"], rows)
        if self.show_tracks.isChecked():
            self._view.overlays.show_tracks(lineage)
        else:
            self._view.overlays.remove(TRACKS)

    def _headline(self) -> str:
        project = self._project
        if len(project.frames.sequence(self._state.frame or 0)) == 1:
            return "Nothing is linked. If these images are a time series, say so in Settings."
        words = (
            f"{len(self._events)} events. Each object counts once, and two daughters count with their mother."
        )
        unseen = len(project) - len({*project.checked_frames(), *project.predicted_frames()})
        if unseen:
            words += f" {unseen} frames have no boxes yet: first detect in the remaining frames."
        return words

    def _go_to_row(self, row: int, column: int) -> None:
        self._state.go_to(*self._events[row].sightings[0])

    def _correct(self, needed: int, change: Callable[..., None]) -> None:
        """Pass this many selected events to the change."""
        selected = [self._events[row] for row in self.table.selected_rows()]
        if len(selected) == needed:
            self._controller.commands.edit(lambda: change(*selected))
        elif needed == 1:
            self._controller.messages.problem("Select one row first.")
        else:
            self._controller.messages.problem("Select two rows first, with Ctrl held.")

    def _split(self, event: Event) -> None:
        self._tracks.split(event, self._state.frame or 0)

    def _save(self) -> None:
        label = self.shown_class.value
        self.save_file(
            "Save events",
            "-events.csv",
            lambda path, progress: self._tracks.export_events(path, label, progress),
        )


def _cells(event: Event) -> list[str]:
    duration = counted(event.frames, "frame") if event.duration_s is None else f"{event.duration_s:g} s"
    return [
        str(event.first_frame),
        str(event.last_frame),
        duration,
        f"{event.x:.0f}, {event.y:.0f}",
        event.status,
    ]
