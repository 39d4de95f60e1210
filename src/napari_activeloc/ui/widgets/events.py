"""The page of events, such as divisions."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure
from qtpy.QtWidgets import QSizePolicy, QStackedWidget

from napari_activeloc.core.progress import Progress
from napari_activeloc.measure.cell_cycles import cell_cycles
from napari_activeloc.measure.events import Event, time_unit
from napari_activeloc.measure.wording import shown
from napari_activeloc.report import plots
from napari_activeloc.report.event_plot import event_plot, lineage_plot
from napari_activeloc.session.event_review import ORDERS
from napari_activeloc.session.filmstrip import as_strip, cut_stills, shots_of_event
from napari_activeloc.session.wording import counted
from napari_activeloc.ui.overlays import TRACKS
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.event_rows import EventRows
from napari_activeloc.ui.widgets.filmstrip import Filmstrip
from napari_activeloc.ui.widgets.outdated import OutdatedNotice
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import (
    Choice,
    Lines,
    Table,
    button,
    checkbox,
    column,
    folded,
    holder,
    row,
)
from napari_activeloc.ui.widgets.preview import PreviewDialog

_SELECT_KEY = "Cmd" if sys.platform == "darwin" else "Ctrl"
_FIGURE_SIDE = 256
_MOST_ROWS = 2000
"""A longer table would take long to fill. The saved file has all rows."""


class EventsPage(ProjectPage):
    """One class's events: pages of rows to review, or a table with the filmstrip of the current one."""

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
        self.headline = Lines(2)
        self.table = Table(130)
        self.table.cellClicked.connect(self._on_click)
        if header := self.table.horizontalHeader():
            header.sectionClicked.connect(lambda index: review.sort_by(list(ORDERS)[index]))
        self.filmstrip = Filmstrip(review, view.controller.state)
        self.split = button(
            "Split", review.split, "The event ends before this frame, and another starts here."
        )
        self.join = button(
            "Join", self._join, f"Select two events with {_SELECT_KEY} held. The later continues the earlier."
        )
        self.unlink = button(
            "Take apart", review.unlink, "Each box of the event becomes an event of its own."
        )
        self.save_plot = button("Save plot…", self._save_plot, "Events over time, and their durations.")
        self.rows = EventRows(review)
        self.as_list = checkbox("List all", lambda on: review.show_pages(not on))
        self.save_more = folded(
            "Save a figure",
            row(
                button("Filmstrip…", self._save_filmstrip, "Of the current event."),
                button("Lineage…", self._save_lineage, "A tree of each family, where all cells are tracked."),
            ),
        )
        self._list = holder(
            column(
                self.table,
                self.filmstrip,
                row(
                    button("Accept", review.accept, "Its boxes become yours. Key: Y"),
                    button(
                        "Reject", review.reject, "It is no such event, and the detector learns that. Key: N"
                    ),
                    button("Start here", review.move_start, "It starts in the frame in view. Key: ["),
                    button("End here", review.move_end, "It ends in the frame in view. Key: ]"),
                ),
                row(button("Save events…", self._save_table), self.save_plot, self.show_tracks),
                self.save_more,
                folded("Split or join events", row(self.split, self.join, self.unlink)),
                self.outdated,
            )
        )
        self._views = QStackedWidget()
        self._views.addWidget(self._list)
        self._views.addWidget(self.rows)
        self.lay_out(
            row(self.shown_class, self.divides, self.as_list),
            self.headline,
            self._views,
            growing=self._views,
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
        total = f" In truth about {shown(review.total, 0)}." if review.total.low is not None else ""
        self.headline.setText(f"{counted(len(review.events), 'event')}, {waiting} not reviewed.{total}")
        self.table.fill(list(ORDERS), [_cells(event) for event in review.events[:_MOST_ROWS]])
        self._follow_current()
        self._show_paths()
        self.outdated.refresh()

    def _follow_current(self) -> None:
        shown_view = self.rows if self._review.is_on_page else self._list
        for each in (self.rows, self._list):  # the hidden one must not make the page scroll
            policy = QSizePolicy.Policy.Expanding if each is shown_view else QSizePolicy.Policy.Ignored
            each.setSizePolicy(policy, policy)
        self._views.setCurrentWidget(shown_view)
        self.as_list.setChecked(not self._review.shows_pages)
        current = self._review.row
        if current >= 0 and current not in self.table.selected_rows():
            self.table.selectRow(current)

    def _on_click(self, row: int, _: int) -> None:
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
            self._controller.messages.problem(f"Select two rows first, with {_SELECT_KEY} held.")

    def _save_table(self) -> None:
        label = self._review.label
        self.save_file(
            "Save events",
            "-events.csv",
            lambda path, progress: self._tracks.export_events(path, label, progress, wait=False),
        )

    def _save_filmstrip(self) -> None:
        event = self._review.current
        if event is None:
            self._controller.messages.problem("Click an event first.")
            return

        def draw(progress: Progress) -> Figure:
            shots = [shot._replace(boxes=[]) for shot in shots_of_event(self._project, event)]
            return plots.picture(as_strip(cut_stills(self._project, shots, progress, _FIGURE_SIDE)))

        self._offer_figure(f"-{event.id}.png", draw)

    def _save_lineage(self) -> None:
        def draw(progress: Progress) -> Figure:
            branches = self._tracks.lineage(True, progress, wait=False, daughters=False).branches()
            return lineage_plot(branches, cell_cycles(branches, self._project.frames))

        self._offer_figure("-lineage.png", draw)

    def _save_plot(self) -> None:
        events = self._review.events
        total = self._review.total
        self._offer_figure("-events.png", lambda _: event_plot(events, total))

    def _offer_figure(self, ending: str, draw: Callable[[Progress], Figure]) -> None:
        def write(path: Path, progress: Progress) -> None:
            plots.save(draw(progress), path)

        self.preview = PreviewDialog(
            self,
            self._controller.tasks,
            lambda _, progress: plots.as_image(draw(progress)),
            lambda _: self.save_file("Save the figure", ending, write),
        )
        self.preview.open()


def _cells(event: Event) -> list[str]:
    start = f"frame {event.first_frame}"
    if event.start_s is not None:
        unit, seconds = time_unit(event.start_s or 2)
        start = f"{event.start_s / seconds:.4g} {unit}"
    notes = ["daughters"] * event.daughters_seen + ["cut off"] * event.cut_off
    return [
        event.id,
        start,
        event.duration,
        "not reviewed" if event.is_predicted else "yours",
        ", ".join(notes),
    ]
