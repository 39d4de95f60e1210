"""Comparing the detectors on the user's data, and switching to the best."""

from __future__ import annotations

import math
from functools import partial

from qtpy.QtWidgets import QWidget

from napari_activeloc.detectors import detector_class, detector_names
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.simulate import Comparison, compare_detectors
from napari_activeloc.ui.widgets.parts import Table, button, column


class DetectorComparison(QWidget):
    """A table of the detectors, best first. It is hidden until there is a result."""

    def __init__(self, controller: ProjectController) -> None:
        super().__init__()
        self._controller = controller
        self._results: list[Comparison] = []
        self.table = Table(110)
        self.switch = button("Switch to the selected detector", self._switch)
        self.setLayout(column(self.table, self.switch))
        self.hide()

    def start(self) -> None:
        project = self._controller.project
        notices = [
            detector_class(name).download_notice(project.settings.detector_settings(name))
            for name in detector_names()
            if not detector_class(name).unavailable()
        ]
        self._controller.messages.info(" ".join(filter(None, notices)))
        self._controller.commands.start("Comparing", partial(compare_detectors, project), self._show)

    def _show(self, results: list[Comparison]) -> None:
        self._results = sorted(
            results, key=lambda each: math.inf if each.work_left is None else each.work_left
        )
        self.table.fill(["detector", "work left", "to learn", "to detect"], list(map(_cells, self._results)))
        self.table.selectRow(0)
        self.show()

    def _switch(self) -> None:
        if rows := self.table.selected_rows():
            self._controller.configure(detector=self._results[rows[0]].detector)


def _cells(result: Comparison) -> list[str]:
    if result.problem:
        return [result.detector, "", "", result.problem]
    return [result.detector, f"{result.work_left:.0%}", f"{result.learn_s:.1f} s", f"{result.detect_s:.2f} s"]
