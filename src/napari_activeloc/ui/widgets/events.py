"""The page of events, such as divisions."""

from __future__ import annotations

from napari_activeloc.measure.events import Event, time_unit
from napari_activeloc.report import plots
from napari_activeloc.report.event_plot import event_plot
from napari_activeloc.session.event_review import ORDERS
from napari_activeloc.session.wording import counted, frame_number
from napari_activeloc.ui.overlays import TRACKS
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.filmstrip import Filmstrip
from napari_activeloc.ui.widgets.outdated import OutdatedNotice
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import Choice, Table, button, checkbox, folded, paragraph, row

_MOST_ROWS = 2000
"""A longer table would take long to fill. The saved file has all rows."""


class EventsPage(ProjectPage):
    """A table of one class's events, and the filmstrip of the current one."""

    step = "Finish"
    name = "events"
    title = "Events"

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        self._tracks = self._project.tracks
        review = self._review = view.controller.event_review
        self.review = review
        self.outdated = OutdatedNotice(view.controller)
        self.shown_class = Choice({}, review.choose_class)
        self.divides = checkbox(
            "Can divide", self._set_divides, "Two daughters then count with their mother."
        )
        self.show_tracks = checkbox("Show paths", lambda _: self._show_paths())
        self.headline = paragraph()
        self.table = Table(130)
        self.table.cellClicked.connect(self._on_click)
        if header := self.table.horizontalHeader():
            header.sectionClicked.connect(lambda index: review.sort_by(list(ORDERS)[index]))
        self.filmstrip = Filmstrip(review, view.controller.state)
        self.split = button(
            "Split", review.split, "The event ends before this frame, and another starts here."
        )
        self.join = button(
            "Join", self._join, "Select two events with Ctrl held. The later continues the earlier."
        )
        self.unlink = button(
            "Take apart", review.unlink, "Each box of the event becomes an event of its own."
        )
        self.save_plot = button("Save plot…", self._save_plot, "Events over time, and their durations.")
        self.lay_out(
            self.outdated,
            row(self.shown_class, self.divides, self.show_tracks),
            self.headline,
            self.table,
            self.filmstrip,
            row(
                button("Accept", review.accept, "Its boxes become yours. Key: Y"),
                button("Reject", review.reject, "It is no such event, and the detector learns that. Key: N"),
                button("Start here", review.move_start, "It starts in the frame in view. Key: ["),
                button("End here", review.move_end, "It ends in the frame in view. Key: ]"),
            ),
            row(button("Save events…", self._save_table), self.save_plot),
            folded("Split or join events", row(self.split, self.join, self.unlink)),
            growing=self.table,
        )
        review.plot_requested.connect(self._save_plot)
        view.controller.results_changed.connect(self.refresh_soon)
        review.listed.connect(self._fill)
        review.changed.connect(self._follow_current)

    def refresh(self) -> None:
        self.outdated.refresh()

    def _fill(self) -> None:
        review = self._review
        self.shown_class.offer({name: name for name in self._controller.project.classes.names})
        self.shown_class.choose(review.label)
        self.divides.setChecked(self._tracks.divides(review.label))
        waiting = sum(event.is_predicted for event in review.events)
        self.headline.setText(f"{counted(len(review.events), 'event')}, {waiting} still to review.")
        self.table.fill(list(ORDERS), [_cells(event) for event in review.events[:_MOST_ROWS]])
        self._follow_current()
        self._show_paths()

    def _follow_current(self) -> None:
        current = self._review.row
        if current >= 0 and current not in self.table.selected_rows():
            self.table.selectRow(current)

    def _on_click(self, row: int, column: int) -> None:
        if self.table.selected_rows() == [row]:
            self._review.show(self._review.events[row])

    def _show_paths(self) -> None:
        if self.show_tracks.isChecked() and self._review.lineage is not None:
            self._view.overlays.show_tracks(self._review.lineage)
        else:
            self._view.overlays.remove(TRACKS)

    def _set_divides(self, divides: bool) -> None:
        self._controller.commands.edit(lambda: self._tracks.set_divides(self._review.label, divides))

    def _join(self) -> None:
        selected = [self._review.events[row] for row in self.table.selected_rows()]
        if len(selected) == 2:
            self._controller.commands.edit(lambda: self._tracks.join(*selected))
        else:
            self._controller.messages.problem("Select two rows first, with Ctrl held.")

    def _save_table(self) -> None:
        label = self._review.label
        self.save_file(
            "Save events",
            "-events.csv",
            lambda path, progress: self._tracks.export_events(path, label, progress, wait=False),
        )

    def _save_plot(self) -> None:
        events = self._review.events
        self.save_file("Save plot", "-events.png", lambda path, _: plots.save(event_plot(events), path))


def _cells(event: Event) -> list[str]:
    start = f"frame {frame_number(event.first_frame)}"
    if event.start_s is not None:
        unit, seconds = time_unit(event.start_s or 2)
        start = f"{event.start_s / seconds:.4g} {unit}"
    notes = ["daughters"] * event.daughters_seen + ["cut off"] * event.cut_off
    return [event.id, start, event.duration, event.status, ", ".join(notes)]
