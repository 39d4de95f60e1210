"""The page of counts: the answer, the audit that makes it exact enough, and saving it."""

from __future__ import annotations

from pathlib import Path

from qtpy.QtWidgets import QSpinBox

from napari_activeloc.core.progress import Progress
from napari_activeloc.measure.results import Results
from napari_activeloc.project.places import unused_path
from napari_activeloc.session.counting import Counting
from napari_activeloc.session.wording import counted
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.charts import FrameChart, Series
from napari_activeloc.ui.widgets.conditions import ConditionsDialog
from napari_activeloc.ui.widgets.file_dialogs import folder_to_open
from napari_activeloc.ui.widgets.outdated import OutdatedNotice
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import (
    NO_FOCUS,
    Choice,
    Table,
    button,
    checkbox,
    folded,
    form,
    main_button,
    paragraph,
    row,
    with_properties,
)

_BORDERS = {"all": "all count", "two-sides": "only left and top"}
_GROUPINGS = {"conditions": "By condition", "wells": "By well", "frames": "By frame"}


class CountsPage(ProjectPage):
    """A view of `Counting`."""

    title = "Counts"
    hint = "Say how exact the counts must be, and check frames until they are. Then save the results."

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        controller = view.controller
        self._counts = self._project.counts
        self.counting = Counting(controller)
        self._frames_of_rows: list[int] = []
        self.conditions = ConditionsDialog(self, controller)

        self.headline = paragraph()
        self.outdated = OutdatedNotice(controller)
        self.count_rest = button("Count the other frames", controller.predict)
        self.unfamiliar = button(
            "",
            self.counting.go_to_unfamiliar,
            "They look unlike any frame that you checked. Go to the next one.",
        )
        self.within = with_properties(
            QSpinBox, minimum=1, maximum=100, value=10, prefix="±", suffix="%", focusPolicy=NO_FOCUS
        )
        self.within.valueChanged.connect(lambda percent: self.counting.set_within(percent / 100))
        self.audit = main_button("", self.counting.toggle_audit)
        self.audit_text = paragraph()
        self.rows = Choice(_GROUPINGS, lambda _: self._show())
        self.edit_conditions = button("Conditions…", self._edit_conditions, "Name the wells and the control.")
        self.table = Table(130)
        self.table.cellClicked.connect(self._go_to_row)
        self.chart = FrameChart(
            "Objects by frame", "", "Bars are checked frames, and dots are estimates. Click to go there."
        )
        self.chart.picked.connect(self._state.go_to)
        self.save_report = button("Save report…", self._save_report, "One page: answer, figures and methods.")
        self.save_results = button(
            "Save tables…", self._save_results, "A folder with tables for Excel or Prism, and the figures."
        )
        self.save_overlay = button(
            "Save a picture or movie…", self._save_overlay, "With the boxes drawn on: a .png, or an .mp4."
        )
        self.count_others = button(
            "Count another experiment…", self._count_others, "Apply what was learned here to other images."
        )
        self._discard = button(
            "Discard the audit", self.counting.discard_audit, "Counts then follow the latest model again."
        )
        self._part = Choice({}, self._set_index)
        self._whole = Choice({}, self._set_index)
        self._border = Choice(
            _BORDERS,
            lambda value: controller.configure(border=value),
            "Leaving out two sides avoids counting too many per area.",
        )
        draw_regions = button(
            "Draw regions",
            view.overlays.draw_regions,
            "Count only objects whose centres are inside the shapes.",
        )
        self._blind = checkbox(
            "Hide file and condition names",
            lambda on: controller.configure(hide_names=on),
            "For scoring blind.",
        )
        self.lay_out(
            self.headline,
            self.outdated,
            self.count_rest,
            self.unfamiliar,
            form({"How exact do you need it?": self.within}),
            self.audit,
            self.audit_text,
            row(self.rows, self.edit_conditions),
            self.table,
            row(self.save_report, self.save_results),
            folded(
                "What is counted",
                form({"Index: class": self._part, "out of": self._whole, "On the border": self._border}),
                draw_regions,
                self._blind,
            ),
            folded("More", self.chart, self.save_overlay, self.count_others, self._discard),
        )
        controller.results_changed.connect(self.refresh_soon)
        self.counting.changed.connect(self._show)
        self._show()

    def refresh(self) -> None:
        self.counting.refresh()
        self._show_index()
        self._border.choose(self._project.settings.border)
        self._blind.setChecked(self._project.settings.hide_names)

    def _show(self) -> None:
        counting = self.counting
        results = counting.results
        statuses = {each.status for each in results.table} if results else set()
        unfamiliar = results.unfamiliar_frames if results else []
        self.headline.setText(counting.headline)
        if "outdated" in statuses:
            self.outdated.refresh()
        else:
            self.outdated.hide()
        self.count_rest.setVisible("outdated" not in statuses and bool(statuses & {"unseen", "draft"}))
        self.unfamiliar.setText(f"Look at {counted(len(unfamiliar), 'unusual frame')}")
        self.unfamiliar.setVisible(bool(unfamiliar))
        self.audit.setText(counting.audit_action)
        self.audit.setVisible(not counting.is_finished)
        self.audit_text.setText(counting.audit_status)
        self._discard.setEnabled(counting.has_audit)
        titles, rows, self._frames_of_rows = counting.table(self.rows.value)
        self.table.fill(titles, rows)
        if results is not None:
            self._plot(results)

    def _plot(self, results: Results) -> None:
        series = []
        for each in self._project.classes:
            for status in ("checked", "predicted"):
                rows = (row for row in results.table if (row.label, row.status) == (each.name, status))
                counts = {row.frame: row.count or 0 for row in rows}
                series.append(Series(counts, each.colour, as_bars=status == "checked"))
        self.chart.plot(len(self._project), series, self._state.frame)

    def _show_index(self) -> None:
        names = self._project.classes.names
        index = self._counts.index
        single: dict[tuple[str, ...], str] = {(name,): name for name in names}
        parts = dict(single)
        if len(names) > 2:
            for name in names:
                parts[tuple(other for other in names if other != name)] = f"all but {name}"
        if index:
            parts[tuple(index.part)] = " + ".join(index.part)
        self._part.offer(parts)
        self._whole.offer({tuple(names): "all classes", **(single if len(names) > 1 else {})})
        if index:
            self._part.choose(tuple(index.part))
            self._whole.choose(tuple(index.whole))

    def _go_to_row(self, row: int, column: int) -> None:
        if self._frames_of_rows:
            self._state.go_to(self._frames_of_rows[row])

    def _set_index(self, _: object) -> None:
        self._controller.commands.edit(lambda: self._counts.set_index(self._part.value, self._whole.value))

    def _edit_conditions(self) -> None:
        self.conditions.refresh()
        self.conditions.open()

    # The report's package is imported only when needed, since matplotlib is slow to import.

    def _save_report(self) -> None:
        def write(path: Path, progress: Progress) -> None:
            from napari_activeloc.report import write_report

            write_report(self._project, path, progress)

        self.save_file("Save the report", "-report.html", self.counting.counting_all(write))

    def _save_results(self) -> None:
        def write(folder: Path, progress: Progress) -> None:
            from napari_activeloc.report import save_results

            save_results(self._project, folder, progress)

        self.save_file("A new folder for the results", "-results", self.counting.counting_all(write))

    def _save_overlay(self) -> None:
        frame = self._state.frame or 0

        def write(path: Path, progress: Progress) -> None:
            from napari_activeloc.report import save_overlay

            save_overlay(self._project, path, frame, progress)

        ending = "-overlay.mp4" if len(self._project.frames.sequence(frame)) > 1 else "-overlay.png"
        self.save_file("Save a picture or movie", ending, self.counting.counting_all(write))

    def _count_others(self) -> None:
        images = folder_to_open(self, "The folder of the other experiment's images")
        if images is not None:
            self.counting.count_other_images(images, unused_path(images.with_name(f"{images.name}-results")))
