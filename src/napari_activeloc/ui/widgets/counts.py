"""The page of counts, the index, the audit and the report."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from qtpy.QtWidgets import QSpinBox

from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.measure.audit import AuditResult
from napari_activeloc.measure.counts import Count, Summary, by_frame, totals_of
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.charts import FrameChart, Series
from napari_activeloc.ui.widgets.file_dialogs import file_to_open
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
    paragraph,
    row,
    with_properties,
)

_MOST_ROWS = 1000
"""A longer table would take long to fill. The saved file has all rows."""
_BORDERS = {"all": "all count", "two-sides": "only left and top"}


class _CountResults(NamedTuple):
    """All that the page shows."""

    frames: dict[int, dict[str, Count]]
    """Those with a count."""
    summaries: list[Summary]
    audit: AuditResult | None
    uncounted: int


class CountsPage(ProjectPage):
    """Counts by frame and by condition, from the user's boxes and the stored predictions."""

    title = "Counts"
    hint = "Detect in the rest to count every frame. A random audit then tells how exact the totals are."

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        controller = view.controller
        self._counts = self._project.counts
        self._frame_review = controller.frame_review
        self._runner = controller.tasks.runner()
        self._frames_of_rows: list[int] = []
        self._has_audit = False

        self.headline = paragraph()
        self.outdated = OutdatedNotice(controller)
        self.chart = FrameChart(
            "Objects by frame", "", "Bars are checked frames, and dots are estimates. Click to go there."
        )
        self.chart.picked.connect(self._state.go_to)
        self.rows = Choice({"frames": "By frame", "conditions": "By condition"}, lambda _: self.refresh())
        self.table = Table(150)
        self.table.cellClicked.connect(self._go_to_row)
        self.audit = button(
            "Start a random audit",
            self._toggle_audit,
            "You check a few frames drawn at random. That gives the totals a 95% interval.",
        )
        self.within = with_properties(
            QSpinBox, minimum=1, maximum=100, value=10, prefix="to ±", suffix="%", focusPolicy=NO_FOCUS
        )
        self.within.valueChanged.connect(self.refresh_soon)
        self.audit_text = paragraph()
        save_counts = button("Save counts…", partial(self._save, "-counts.csv", self._counts.export))
        self.save_report = button(
            "Save report…",
            partial(self._save, "-report.html", self._write_report),
            "One page with counts, plots, examples and methods.",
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
        conditions = button(
            "Conditions…",
            self._read_conditions,
            "A table with the columns well and condition. Without one, folders are used.",
        )
        self._blind = checkbox(
            "Hide file and condition names",
            lambda on: controller.configure(hide_names=on),
            "For scoring blind.",
        )
        self.lay_out(
            self.headline,
            self.outdated,
            self.chart,
            row(self.rows, button("Detect in the rest", controller.predict)),
            self.table,
            row(self.audit, self.within),
            self.audit_text,
            row(save_counts, self.save_report),
            folded(
                "What is counted",
                form({"Index: class": self._part, "out of": self._whole, "On the border": self._border}),
                row(draw_regions, conditions),
                self._blind,
            ),
        )
        controller.results_changed.connect(self.refresh_soon)

    def refresh(self) -> None:
        self._runner.run(partial(self._compute, self.within.value() / 100), self._show)
        self.outdated.refresh()
        self._show_index()
        self._border.choose(self._project.settings.border)
        self._blind.setChecked(self._project.settings.hide_names)

    def _compute(self, within: float, progress: Progress) -> _CountResults:
        table = self._counts.table(progress, wait=False)
        frames = by_frame(table)
        counted = {
            frame: entries
            for frame, entries in frames.items()
            if any(entry.count is not None for entry in entries.values())
        }
        uncounted = sum(totals_of(entries) is None for entries in frames.values())
        audit = self._project.audit.result(within, table)
        return _CountResults(counted, self._counts.summary(table), audit, uncounted)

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

    def _show(self, results: _CountResults) -> None:
        series = []
        lines = []
        for each in self._project.classes:
            entries = [row[each.name] for row in results.frames.values() if each.name in row]
            checked = _counts_by_frame(entries, "checked")
            predicted = _counts_by_frame(entries, "predicted", "outdated")
            series += [
                Series(checked, each.colour, as_bars=True),
                Series(predicted, each.colour, as_bars=False),
            ]
            rest = (
                f", ≈{sum(predicted.values()):.0f} in {len(predicted)} predicted" if predicted else " frames"
            )
            lines.append(f"{each.name}: {sum(checked.values())} in {len(checked)} checked{rest}")
        if results.uncounted:
            lines.append(f"{results.uncounted} frames are not counted yet.")
        self.headline.setText("\n".join(lines))
        self.chart.plot(len(self._project), series, self._state.frame)
        if self.rows.value == "frames":
            self._fill_frames(results)
        else:
            self._fill_conditions(results)
        self._show_audit(results.audit)

    def _fill_frames(self, results: _CountResults) -> None:
        index = self._counts.index
        names = self._project.classes.names
        shown = dict(islice(results.frames.items(), _MOST_ROWS))
        has_area = any(entry.per_mm2 is not None for entries in shown.values() for entry in entries.values())
        titles = ["frame", *names]
        if index:
            titles.append("index")
        if has_area:
            titles += [f"{name} /mm²" for name in names]
        rows = []
        for frame, entries in shown.items():
            cells = [str(frame), *(_number(entry.count) for entry in entries.values())]
            if index:
                totals = totals_of(entries)
                cells.append(_number(index.of(totals) if totals else None, ".3f"))
            if has_area:
                cells += [_number(entry.per_mm2) for entry in entries.values()]
            statuses = dict.fromkeys(entry.status for entry in entries.values())
            rows.append([*cells, ", ".join(statuses)])
        self._frames_of_rows = list(shown)
        self.table.fill([*titles, "status"], rows)

    def _fill_conditions(self, results: _CountResults) -> None:
        has_index = bool(self._counts.index)
        titles = ["condition", "wells", "index"] if has_index else ["condition", "wells"]
        titles += [f"{name} per frame" for name in self._project.classes.names]
        rows = []
        for summary in results.summaries[:_MOST_ROWS]:
            cells = [summary.condition, str(summary.wells)]
            if has_index:
                cells.append(format(summary.index, ".3f") if summary.index else "")
            rows.append(cells + [format(mean, ".1f") for mean in summary.per_frame.values()])
        self._frames_of_rows = []
        self.table.fill(titles, rows)

    def _go_to_row(self, row: int, column: int) -> None:
        if self._frames_of_rows:
            self._state.go_to(self._frames_of_rows[row])

    def _show_audit(self, audit: AuditResult | None) -> None:
        self._has_audit = audit is not None
        if audit is None:
            if self._frame_review.is_auditing:  # its start was undone
                self._frame_review.set_auditing(False)
            self.audit.setText("Start a random audit")
            self.audit_text.clear()
            return
        self.audit.setText("Pause the audit" if self._frame_review.is_auditing else "Go on with the audit")
        lines = [f"All frames, from {audit.audited} audited (95% intervals):"]
        lines += [f"{label}: {total:.0f}" for label, total in audit.totals.items()]
        if audit.index:
            lines.append(f"index: {audit.index:.3f}")
        if audit.frames_needed:
            lines.append(f"Check about {audit.frames_needed} more frames to reach ±{self.within.value()}%.")
        else:
            lines.append(f"That is within ±{self.within.value()}%.")
        self.audit_text.setText("\n".join(lines))

    def _toggle_audit(self) -> None:
        def prepare(progress: Progress) -> None:
            self._controller.predict_if_possible(portion(progress, 0, 0.9))
            self._project.audit.start(progress=portion(progress, 0.9, 1))

        def toggle(_: object = None) -> None:
            self._controller.activate(self._frame_review)
            self._frame_review.set_auditing(not self._frame_review.is_auditing)
            self.refresh()

        if self._has_audit:
            toggle()
        else:
            self._controller.commands.start("Preparing the audit", prepare, toggle)

    def _write_report(self, path: Path, progress: Progress) -> None:
        from napari_activeloc.report import write_report  # matplotlib is slow to import

        write_report(self._project, path, progress)

    def _save(self, ending: str, write: Callable[[Path, Progress], None]) -> None:
        def predict_and_write(path: Path, progress: Progress) -> None:
            self._controller.predict_if_possible(portion(progress, 0, 0.9))
            write(path, portion(progress, 0.9, 1))

        self.save_file("Save", ending, predict_and_write)

    def _set_index(self, _: object) -> None:
        self._controller.commands.edit(lambda: self._counts.set_index(self._part.value, self._whole.value))

    def _read_conditions(self) -> None:
        def done(unused: list[str]) -> None:
            self.rows.choose("conditions")
            if unused:
                self._controller.messages.problem(
                    f"No image belongs to these wells: {', '.join(unused[:20])}."
                )

        if path := file_to_open(self, "A table of wells and conditions", "Tables (*.csv *.tsv *.txt)"):
            self._controller.commands.start(
                "Reading the table", lambda _: self._counts.wells.read_conditions(path), done
            )


def _counts_by_frame(entries: list[Count], *statuses: str) -> dict[int, float]:
    return {entry.frame: entry.count or 0 for entry in entries if entry.status in statuses}


def _number(value: float | None, spec: str = ".1f") -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, int) else format(value, spec)
