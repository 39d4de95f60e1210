"""The page of counts: the answer, the audit that makes it exact enough, and saving it."""

from __future__ import annotations

from pathlib import Path

from qtpy.QtWidgets import QSpinBox

from napari_activeloc.core.progress import Progress
from napari_activeloc.measure.results import Results
from napari_activeloc.session.counting import Counting
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.session.wording import counted
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.charts import FrameChart, Series
from napari_activeloc.ui.widgets.conditions import ConditionsDialog
from napari_activeloc.ui.widgets.file_dialogs import PROJECT_FILES, files_to_open
from napari_activeloc.ui.widgets.outdated import OutdatedNotice
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import (
    NO_FOCUS,
    Choice,
    Table,
    button,
    checkbox,
    column,
    folded,
    form,
    holder,
    paragraph,
    row,
    with_properties,
)

_BORDERS = {"all": "all count", "two-sides": "only left and top"}
_GROUPINGS = {"conditions": "By condition", "wells": "By well", "frames": "By frame"}


class CountsPage(ProjectPage):
    """A view of `Counting`."""

    step = "Finish"
    name = "counts"
    title = "Counts"

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        controller = view.controller
        self._counts = self._project.counts
        self.counting = Counting(controller)
        self._frames_of_rows: list[int] = []
        self._has_chosen_rows = False
        self.conditions = ConditionsDialog(self, controller)

        self.headline = paragraph()
        self.outdated = OutdatedNotice(controller, self._keeps_predictions)
        self.unfamiliar = button(
            "",
            self.counting.go_to_unfamiliar,
            "They look unlike any frame that you checked. Go to the next one.",
        )
        self.within = with_properties(
            QSpinBox, minimum=1, maximum=100, value=10, prefix="±", suffix="%", focusPolicy=NO_FOCUS
        )
        self.within.valueChanged.connect(lambda percent: self.counting.set_within(percent / 100))
        self.pause = button("Pause the checking", self.counting.toggle_audit)
        self.audit_text = paragraph()
        self._exactness = holder(column(form({"How exact do you need it?": self.within}), self.audit_text))
        self.rows = Choice(_GROUPINGS, self._choose_rows)
        self.edit_conditions = button(
            "Conditions…", self._edit_conditions, "Name the conditions, the control and the repeats."
        )
        self.table = Table(130)
        self.table.cellClicked.connect(self._go_to_row)
        self.chart = FrameChart(
            "Objects by frame", "", "Bars are checked frames, and dots are the detector's. Click to go there."
        )
        self.chart.picked.connect(self._state.go_to)
        self.save_report = button("Save report…", self._save_report, "One page: answer, figures and methods.")
        self.save_results = button(
            "Save the results…", self._save_results, "A folder with the report, the tables and the figures."
        )
        self.join = button(
            "Join with other experiments…", self._join, "One comparison, with each experiment as a repeat."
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
        self._blind = checkbox(
            "Hide file and condition names",
            lambda on: controller.configure(hide_names=on),
            "For scoring blind.",
        )
        self.lay_out(
            self.headline,
            self.outdated,
            self.unfamiliar,
            self._exactness,
            self.pause,
            row(self.rows, self.edit_conditions),
            self.table,
            row(self.save_report, self.save_results),
            self.join,
            folded(
                "What is counted",
                form({"Index: class": self._part, "out of": self._whole, "On the border": self._border}),
                self._blind,
            ),
            folded("More", self.chart, self._discard),
            growing=self.table,
        )
        controller.results_changed.connect(self.refresh_soon)
        self.counting.changed.connect(self._show)
        self._show()

    @property
    def guidance(self) -> tuple[str, NextStep | None]:
        counting = self.counting
        match counting.stage:
            case "counting":
                return "Counting…", None
            case "teaching":
                return "Teach the detector on a few frames first.", self.step_to("Go to the frames", "frames")
            case "detection":
                hint = "Let the detector count the frames that you have not checked."
                if counting.is_outdated:
                    hint = "The detector has learned more since it counted the other frames."
                return hint, NextStep("Count the other frames", self._controller.predict)
            case "conditions":
                hint = "Say which images got which treatment, and which are the control."
                return hint, NextStep("Name the conditions…", self._edit_conditions)
            case "audit":
                hint = "Say how exact the counts must be, and check frames until they are."
                if counting.awaits_checking:
                    hint = (
                        "A treatment may mislead the detector. Check frames of each condition to get a test."
                    )
                title = "Go on checking" if counting.has_audit else "Check until they are that exact"
                return hint, NextStep(title, counting.toggle_audit)
            case "saving":
                return "The counts are ready.", NextStep("Save the results…", self._save_results)

    def refresh(self) -> None:
        self.counting.refresh()
        self._show_index()
        self.outdated.refresh()
        self._border.choose(self._project.settings.border)
        self._blind.setChecked(self._project.settings.hide_names)

    def _show(self) -> None:
        counting = self.counting
        results = counting.results
        unfamiliar = results.unfamiliar_frames if results else []
        self.headline.setText(counting.headline)
        self.unfamiliar.setText(f"Look at {counted(len(unfamiliar), 'unusual frame')}")
        self.unfamiliar.setVisible(bool(unfamiliar))
        self.pause.setVisible(self._controller.frame_review.is_auditing)
        self.audit_text.setText(counting.audit_status)
        self._exactness.setVisible(counting.stage != "saving" or counting.is_finished)
        self.join.setVisible(bool(results and results.contrasts))
        self._discard.setEnabled(counting.has_audit)
        if results is not None:
            self.rows.offer(_GROUPINGS | {"wells": f"By {results.design.sample_word}"})
            if not self._has_chosen_rows:  # one condition would be a single row
                self.rows.choose(
                    "wells" if len(results.conditions) == 1 < len(results.wells) else "conditions"
                )
        titles, rows, self._frames_of_rows = counting.table(self.rows.value)
        self.table.fill(titles, rows)
        if results is not None:
            self._plot(results)

    def _keeps_predictions(self) -> bool:
        return self._project.audit.result() is not None

    def _choose_rows(self, _: object) -> None:
        self._has_chosen_rows = True
        self._show()

    def _plot(self, results: Results) -> None:
        series = []
        for each in self._project.classes:
            rows = [row for row in results.table if row.label == each.name and row.count is not None]
            for is_checked in (True, False):
                counts = {row.frame: row.objects for row in rows if (row.status == "checked") == is_checked}
                series.append(Series(counts, each.colour, as_bars=is_checked))
        self.chart.plot(len(self._project), series, self._state.frame)

    def _show_index(self) -> None:
        names = self._project.classes.names
        index = self._counts.index
        single: dict[tuple[str, ...], str] = {(name,): name for name in names}
        parts: dict[tuple[str, ...], str] = {(): "none", **single}
        if len(names) > 2:
            for name in names:
                parts[tuple(other for other in names if other != name)] = f"all but {name}"
        if index:
            parts[tuple(index.part)] = " + ".join(index.part)
        self._part.offer(parts)
        self._whole.offer({tuple(names): "all classes", **(single if len(names) > 1 else {})})
        self._part.choose(tuple(index.part if index else ()))
        self._whole.setEnabled(index is not None)
        if index:
            self._whole.choose(tuple(index.whole))

    def _go_to_row(self, row: int, column: int) -> None:
        if self._frames_of_rows:
            self._state.go_to(self._frames_of_rows[row])

    def _set_index(self, _: object) -> None:
        part = self._part.value
        self._controller.commands.edit(
            lambda: self._counts.set_index(part, self._whole.value if part else ())
        )

    def _edit_conditions(self) -> None:
        self.counting.has_offered_conditions = True
        self.conditions.refresh()
        self.conditions.open()

    # The report's package is imported only when needed, since matplotlib is slow to import.

    def _save_report(self) -> None:
        def write(path: Path, progress: Progress) -> None:
            from napari_activeloc.report import write_report

            write_report(self._project, path, progress)

        self.save_file("Save the report", "-report.html", self._controller.detecting_first(write))

    def _save_results(self) -> None:
        def write(folder: Path, progress: Progress) -> None:
            from napari_activeloc.report import save_results

            save_results(self._project, folder, progress)

        self.save_file("A new folder for the results", "-results", self._controller.detecting_first(write))

    def _join(self) -> None:
        others = files_to_open(self, "The projects of the other experiments", PROJECT_FILES)

        def write(folder: Path, progress: Progress) -> None:
            from napari_activeloc.report import join_experiments

            paths = [path for path in others if path != self._project.path]
            join_experiments([self._project, *paths], folder, None, progress)

        if others:
            self.save_file("A new folder for the results", "-joined", self._controller.detecting_first(write))
