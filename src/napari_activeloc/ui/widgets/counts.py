"""The page of counts, the index, the audit and the report."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from qtpy.QtWidgets import QSpinBox

from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.measure.audit import AuditResult
from napari_activeloc.measure.counts import Count, Summary, by_frame, totals_of
from napari_activeloc.ui.desk import Desk
from napari_activeloc.ui.widgets.charts import FrameChart, Series
from napari_activeloc.ui.widgets.parts import (
    NO_FOCUS,
    Choice,
    Page,
    Table,
    button,
    check,
    file_to_open,
    file_to_save,
    folded,
    form,
    made,
    row,
    text,
)

_MOST_ROWS = 1000
_BORDERS = {"all": "all count", "two-sides": "only left and top"}


class _Results(NamedTuple):
    frames: dict[int, dict[str, Count]]
    """Those with a count."""
    summaries: list[Summary]
    audit: AuditResult | None
    uncounted: int


class CountsPage(Page):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk, self._session, self._project, self._counts = (
            desk,
            desk.session,
            desk.project,
            desk.project.counts,
        )
        self._lane = desk.session.lane()
        self._row_frames: list[int] = []
        self._has_audit = False
        self.headline, self.audit_text, self.table = text(), text(), Table(150)
        self.table.cellClicked.connect(
            lambda y, _: self._session.go_to(self._row_frames[y]) if self._row_frames else None
        )
        self.chart = FrameChart(
            "Objects by frame", "", "Bars are checked frames, and dots are estimates. Click to go there."
        )
        self.chart.picked.connect(desk.session.go_to)
        self.rows = Choice({"frames": "By frame", "conditions": "By condition"}, lambda _: self.refresh())
        self._detect = button(
            "Detect in the rest", lambda: self._after_predicting("Detecting", lambda _: None)
        )
        self.audit = button(
            "Start a random audit",
            self._toggle_audit,
            "You check a few frames drawn at random. That gives the totals a 95% interval.",
        )
        self.within = made(
            QSpinBox, minimum=1, maximum=100, value=10, prefix="to ±", suffix="%", focusPolicy=NO_FOCUS
        )
        self.within.valueChanged.connect(self.refresh_soon)
        self._part, self._whole = Choice({}, self._set_index), Choice({}, self._set_index)
        self._border = Choice(
            _BORDERS,
            lambda value: desk.session.configure(border=value),
            "Leaving out two sides avoids counting too many per area.",
        )
        self._blind = check(
            "Hide file and condition names",
            lambda on: desk.session.configure(hide_names=on),
            "For scoring blind.",
        )
        self.lay_out(
            self.headline,
            self.chart,
            row(self.rows, self._detect),
            self.table,
            row(self.audit, self.within),
            self.audit_text,
            row(
                button("Save counts…", lambda: self._save("-counts.csv", self._counts.export)),
                button(
                    "Save report…",
                    lambda: self._save("-report.html", self._write_report),
                    "One page with counts, plots, examples and methods.",
                ),
            ),
            folded(
                "What is counted",
                form({"Index: class": self._part, "out of": self._whole, "On the border": self._border}),
                row(
                    button(
                        "Draw regions",
                        desk.overlays.draw_regions,
                        "Count only objects whose centres are inside the shapes.",
                    ),
                    button(
                        "Conditions…",
                        self._read_conditions,
                        "A table with the columns well and condition. Without one, folders are used.",
                    ),
                ),
                self._blind,
            ),
        )
        desk.session.changed.connect(self.refresh_soon)

    def refresh(self) -> None:
        within = self.within.value() / 100

        def compute(progress: Progress) -> _Results:
            table = self._counts.table(progress)
            frames = by_frame(table)
            counted = {
                frame: row for frame, row in frames.items() if any(e.count is not None for e in row.values())
            }
            uncounted = sum(totals_of(row) is None for row in frames.values())
            return _Results(
                counted, self._counts.summary(table), self._project.audit.result(within, table), uncounted
            )

        self._lane.run(compute, self._show)
        names, index = self._project.classes.names, self._counts.index
        part = tuple(index.part) if index else ()
        self._part.offer(
            {(name,): name for name in names}
            | {tuple(n for n in names if n != name): f"all but {name}" for name in names if len(names) > 2}
            | ({part: " + ".join(part)} if part else {})
        )
        self._whole.offer({tuple(names): "all classes"} | {(name,): name for name in names if len(names) > 1})
        if index:
            self._part.choose(part)
            self._whole.choose(tuple(index.whole))
        self._border.choose(self._project.settings.border)
        self._blind.setChecked(self._project.settings.hide_names)

    def _show(self, results: _Results) -> None:
        series: list[Series] = []
        lines = []
        for kind in self._project.classes:
            entries = [row[kind.name] for row in results.frames.values() if kind.name in row]
            checked, predicted = (
                {e.frame: e.count or 0 for e in entries if e.status == s} for s in ("checked", "predicted")
            )
            series += [(checked, kind.colour, True), (predicted, kind.colour, False)]
            estimate = f", ≈{sum(predicted.values()):.0f} in {len(predicted)} predicted" if predicted else ""
            lines.append(
                f"{kind.name}: {sum(checked.values())} in {len(checked)} checked{estimate or ' frames'}"
            )
        if results.uncounted:
            lines.append(f"{results.uncounted} frames are not counted yet.")
        self.headline.setText("\n".join(lines))
        self.chart.plot(len(self._project), series, self._session.frame)
        (self._fill_frames if self.rows.value == "frames" else self._fill_conditions)(results)
        self._show_audit(results.audit)

    def _fill_frames(self, results: _Results) -> None:
        index, rows = self._counts.index, list(results.frames.values())[:_MOST_ROWS]
        self._row_frames, cells = list(results.frames), []
        has_area = any(entry.per_mm2 is not None for row in rows for entry in row.values())
        for frame, entries in zip(self._row_frames, rows, strict=False):
            totals = totals_of(entries)
            ratio = index.of(totals) if index and totals else None
            cells.append([str(frame), *(_number(entry.count) for entry in entries.values())])
            cells[-1] += [_number(ratio, ".3f")] * bool(index) + [
                _number(e.per_mm2) for e in entries.values() if has_area
            ]
            cells[-1].append(", ".join(dict.fromkeys(entry.status for entry in entries.values())))
        names = self._project.classes.names
        self.table.fill(
            ["frame", *names, *["index"] * bool(index), *(f"{n} /mm²" for n in names if has_area), "status"],
            cells,
        )

    def _fill_conditions(self, results: _Results) -> None:
        self._row_frames, has_index = [], bool(self._counts.index)
        cells = [
            [
                s.condition,
                str(s.wells),
                *[format(s.index, ".3f") if s.index else ""] * has_index,
                *(format(mean, ".1f") for mean in s.per_frame.values()),
            ]
            for s in results.summaries[:_MOST_ROWS]
        ]
        self.table.fill(
            [
                "condition",
                "wells",
                *["index"] * has_index,
                *(f"{n} per frame" for n in self._project.classes.names),
            ],
            cells,
        )

    def _show_audit(self, audit: AuditResult | None) -> None:
        self._desk.frames.auditing &= audit is not None
        self.audit.setText(
            "Pause the audit"
            if self._desk.frames.auditing
            else "Go on with the audit"
            if audit
            else "Start a random audit"
        )
        self._has_audit = audit is not None
        if audit is None:
            self.audit_text.clear()
            return
        lines = [f"All frames, from {audit.audited} audited (95% intervals):"]
        lines += [f"{label}: {total:.0f}" for label, total in audit.totals.items()]
        lines += [f"index: {audit.index:.3f}"] if audit.index else []
        more = (
            f"Check about {audit.frames_needed} more frames to reach"
            if audit.frames_needed
            else "That is within"
        )
        self.audit_text.setText("\n".join([*lines, f"{more} ±{self.within.value()}%."]))

    def _toggle_audit(self) -> None:
        def begin(_: object = None) -> None:
            if self._desk.questions.active:
                self._session.configure(query="costliest")
            self._desk.frames.audit(not self._desk.frames.auditing)
            self.refresh()

        if self._has_audit:
            begin()
        else:
            self._after_predicting(
                "Preparing the audit", lambda progress: self._project.audit.start(progress=progress), begin
            )

    def _after_predicting(
        self, title: str, work: Callable[[Progress], object], done: Callable[[], object] = lambda: None
    ) -> None:
        """As `activeloc count` does, so that both give the same numbers."""

        def both(progress: Progress) -> None:
            if self._project.has_model(portion(progress, 0, 0)):
                self._project.predict(portion(progress, 0, 0.9))
            work(portion(progress, 0.9, 1))

        self._session.task(title, both, lambda _: (self._session.changed.emit(), done()))

    def _write_report(self, path: Path, progress: Progress) -> None:
        from napari_activeloc.report import write_report  # matplotlib is slow to import

        write_report(self._project, path, progress)

    def _save(self, ending: str, write: Callable[[Path, Progress], None]) -> None:
        if path := file_to_save(self, "Save", self._project.path, ending):
            self._after_predicting(
                "Saving",
                lambda progress: write(path, progress),
                lambda: self._session.said.emit(f"Saved {path}.", False),
            )

    def _set_index(self, _: object) -> None:
        with self._session.attempt():
            self._counts.set_index(self._part.value, self._whole.value)
            self._session.changed.emit()

    def _read_conditions(self) -> None:
        def done(unused: list[str]) -> None:
            self.rows.choose("conditions")
            self._session.changed.emit()
            if unused:
                self._session.said.emit(f"No image belongs to these wells: {', '.join(unused[:20])}.", True)

        if path := file_to_open(self, "A table of wells and conditions", "Tables (*.csv *.tsv *.txt)"):
            self._session.task("Reading the table", lambda _: self._counts.wells.read_conditions(path), done)


def _number(value: float | None, spec: str = ".1f") -> str:
    return "" if value is None else str(value) if isinstance(value, int) else format(value, spec)
