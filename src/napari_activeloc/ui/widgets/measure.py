"""The page of measurements: sizes and intensities, linked to the image."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from qtpy.QtWidgets import QInputDialog

from napari_activeloc.session.measuring import Measuring
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.session.wording import counted
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import Choice, button, checkbox, form, paragraph, row
from napari_activeloc.ui.widgets.scatter import ScatterChart


class MeasurePage(ProjectPage):
    """A view of `Measuring`."""

    step = "Finish"
    name = "measure"
    title = "Measure"

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        self.measuring = Measuring(view.controller)
        self._gated: Sequence[int] = []
        self.label = Choice({}, self._choose_class)
        self.across = Choice({}, lambda _: self._show())
        self.up = Choice({}, lambda _: self._show())
        self.chart = ScatterChart()
        self.chart.picked.connect(self.measuring.look_at)
        self.chart.gated.connect(self._on_gate)
        self.summary = paragraph()
        self.compare = checkbox(
            "",
            lambda on: self.measuring.compare(self.across.value, on),
            "It joins the counts, their tests and the report.",
        )
        self.gate = button("", self._make_class)
        self.outlines = button(
            "Outlines or boxes (O)", lambda: self._state.show_outlines(not self._state.shows_outlines)
        )
        self.mend = button(
            "Mend an outline", view.outline_layer.take_brush, "The other outlines learn from it."
        )
        self.lay_out(
            form({"Class": self.label, "Across": self.across, "Up": self.up}),
            self.chart,
            self.summary,
            self.gate,
            self.compare,
            row(self.outlines, self.mend),
        )
        view.controller.results_changed.connect(self.refresh_soon)
        self.measuring.changed.connect(self._show)
        self._show()

    @property
    def guidance(self) -> tuple[str, NextStep]:
        write = self._controller.detecting_first(partial(self._project.objects.export, measure=True))
        save = partial(self.save_file, "Save the measurements", "-measurements.csv", write)
        return "Click the plot to see an object, or drag to gate some.", NextStep(
            "Save the measurements…", save
        )

    def refresh(self) -> None:
        self.measuring.refresh()

    def _choose_class(self, label: str) -> None:
        self._state.choose_class(label)
        self._show()

    def _show(self) -> None:
        measuring = self.measuring
        columns = {each: each for each in measuring.columns}
        self.label.offer({name: name for name in self._project.classes.names})
        self.label.choose(self._state.label)
        self.across.offer(columns)
        self.up.offer({None: "number of objects", **columns})
        self._on_gate([])
        column = self.across.value
        self.compare.setVisible(column is not None)
        if column is None:
            self.summary.setText("Measuring…")
            return
        values = measuring.values(column)
        ups = None if self.up.value is None else measuring.values(self.up.value)
        self.chart.plot(values, ups, self._project.classes[self._state.label].colour)
        whole = values[np.isfinite(values)]
        words = (
            f"{counted(len(whole), 'object')}, with a mean of {whole.mean():.4g}."
            if len(whole)
            else "No objects yet."
        )
        cut = len(values) - len(whole)
        self.summary.setText(f"{words} {cut} more touch the border or cannot be measured." if cut else words)
        self.compare.setText(f"Compare {column} between conditions")
        self.compare.setChecked(measuring.is_compared(column))

    def _on_gate(self, rows: Sequence[int]) -> None:
        self._gated = rows
        self.gate.setText(f"Make a class of these {len(rows)}…")
        self.gate.setVisible(len(rows) > 0)

    def _make_class(self) -> None:
        name, is_given = QInputDialog.getText(self, "Make a class", "Its name, such as “positive”")
        if is_given:
            self.measuring.gate(self._gated, name.strip())
