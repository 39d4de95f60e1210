"""The page of events, such as divisions, with tracks and corrections to their links."""

from __future__ import annotations

from collections.abc import Callable

from napari_activeloc.measure.tracks import Event, Lineage
from napari_activeloc.ui.desk import Desk
from napari_activeloc.ui.overlays import TRACKS
from napari_activeloc.ui.widgets.parts import Choice, Page, Table, button, check, file_to_save, row, text

_MOST_ROWS = 2000


class EventsPage(Page):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk, self._session, self._project, self._tracks = (
            desk,
            desk.session,
            desk.project,
            desk.project.tracks,
        )
        self._lane = desk.session.lane()
        self._events: list[Event] = []
        self.shown_class, self.headline, self.table = Choice({}, lambda _: self.refresh()), text(), Table(260)
        self.table.cellClicked.connect(self._go_to)
        self.show_tracks = check("Show tracks", lambda _: self.refresh())
        self.split = button(
            "Split",
            self._split,
            "The selected event ends before the frame in view, and another starts there.",
        )
        self.join = button(
            "Join", self._join, "Select two events with Ctrl held. The later one continues the earlier."
        )
        self.unlink = button(
            "Delete links",
            self._unlink,
            "Each box of the selected event stands alone. To remove a box, right-click it.",
        )
        self.lay_out(
            row(self.shown_class, self.show_tracks),
            self.headline,
            self.table,
            row(self.split, self.join, self.unlink),
            button("Save events…", self._save),
        )
        desk.session.changed.connect(self.refresh_soon)

    def refresh(self) -> None:
        index, is_new = self._project.counts.index, self.shown_class.value is None
        self.shown_class.offer({name: name for name in self._project.classes.names})
        if is_new and index:
            self.shown_class.choose(index.part[0])
        self._lane.run(lambda progress: self._tracks.lineage(True, progress), self._show)

    def _show(self, lineage: Lineage) -> None:
        self._events = [event for event in lineage.events if event.label == self.shown_class.value]
        words = (
            f"{len(self._events)} events. Each object counts once, and two daughters count with their mother."
        )
        if len(self._project.frames.sequence(self._session.frame or 0)) == 1:
            words = "Nothing is linked. If these images are a time series, say so in Settings."
        elif unseen := len(self._project) - len(
            {*self._project.checked_frames(), *self._project.predicted_frames()}
        ):
            words += f" {unseen} frames have no boxes yet: first detect in the remaining frames."
        self.headline.setText(words)
        cells = [
            [
                str(e.first_frame),
                str(e.last_frame),
                f"{e.frames} frame{'s' * (e.frames > 1)}" if e.duration_s is None else f"{e.duration_s:g} s",
                f"{e.x:.0f}, {e.y:.0f}",
                e.status,
            ]
            for e in self._events[:_MOST_ROWS]
        ]
        self.table.fill(["first", "last", "duration", "x, y", "status"], cells)
        if self.show_tracks.isChecked():
            self._desk.overlays.show_tracks(lineage)
        else:
            self._desk.overlays.remove(TRACKS)

    def _go_to(self, place: int, _: int) -> None:
        self._session.go_to(*self._events[place].sightings[0])

    def _correct(self, needed: int, edit: Callable[..., None]) -> None:
        chosen = [
            self._events[place] for place in sorted({index.row() for index in self.table.selectedIndexes()})
        ]
        if len(chosen) != needed:
            self._session.said.emit(
                "Select one row first." if needed == 1 else "Select two rows first, with Ctrl held.", True
            )
            return
        with self._session.attempt():
            edit(*chosen)
            self._session.changed.emit()

    def _split(self) -> None:
        self._correct(1, lambda event: self._tracks.split(event, self._session.frame or 0))

    def _join(self) -> None:
        self._correct(2, self._tracks.join)

    def _unlink(self) -> None:
        self._correct(1, self._tracks.unlink)

    def _save(self) -> None:
        label = self.shown_class.value
        if path := file_to_save(self, "Save events", self._project.path, "-events.csv"):
            self._session.task(
                "Saving",
                lambda progress: self._tracks.export_events(path, label, progress),
                lambda _: self._session.said.emit(f"Saved {path}.", False),
            )
