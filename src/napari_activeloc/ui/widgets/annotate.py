"""The page for checking frames: confirming, progress, the two charts, and what to do with the rest."""

from __future__ import annotations

from qtpy.QtWidgets import QProgressBar

from napari_activeloc.core.progress import Progress
from napari_activeloc.ui.box_layers import PROPOSED
from napari_activeloc.ui.desk import Desk
from napari_activeloc.ui.overlays import CONFIDENCE
from napari_activeloc.ui.timers import delayed
from napari_activeloc.ui.widgets.charts import OBJECTS, FrameChart, ScoreChart
from napari_activeloc.ui.widgets.classes import ClassBar
from napari_activeloc.ui.widgets.exchange import ExportDialog, ImportDialog
from napari_activeloc.ui.widgets.parts import Page, button, check, row, show_value, text


def spoken(seconds: float) -> str:
    if seconds < 90:
        return f"{5 * round(seconds / 5) or 5} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


class AnnotatePage(Page):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk, self._session, self._loop, self._project = desk, desk.session, desk.frames, desk.project
        self._maps = desk.session.lane()
        self.confirm = button(
            "Confirm and go on (Enter)",
            desk.frames.confirm,
            "Every box in view is right, and no object is missing.",
        )
        self.confirm.setStyleSheet("font-weight: bold; padding: 6px")
        self.progress, self.time_left, self._where = QProgressBar(), text(), text()
        self.costs = FrameChart(
            "Predicted work by frame",
            " s",
            "Bars: the time to correct each frame looked at so far. Dots: checked frames. Click to go there.",
        )
        self.costs.picked.connect(desk.session.go_to)
        self.scores = ScoreChart()
        self.scores.dragged.connect(self._on_dragged)
        self._dragged = 0.5
        self._drag_due = delayed(self, lambda: self._set_threshold(self._dragged), 120)
        self.automatic = check(
            "Automatic threshold",
            self._on_automatic,
            "Set the threshold so that correcting takes the least time.",
        )
        self.confidence = check(
            "Confidence map",
            lambda _: self._show_confidence(),
            "A layer that glows where the detector expects objects.",
        )
        self.detect = button(
            "Detect in the remaining frames",
            self._predict,
            "Its boxes are marked as predicted, and can be counted and exported.",
        )
        self.lay_out(
            self._where,
            ClassBar(desk.session),
            self.confirm,
            row(
                button("Undo", desk.session.undo, "Ctrl+Z"), button("Redo", desk.session.redo, "Ctrl+Shift+Z")
            ),
            self.progress,
            self.time_left,
            self.costs,
            self.scores,
            row(self.automatic, self.confidence),
            self.detect,
            row(
                button(
                    "Import…",
                    lambda: ImportDialog(self, desk.session).open(),
                    "Boxes or points from a file or a layer.",
                ),
                button(
                    "Export…",
                    lambda: ExportDialog(self, desk.session).open(),
                    "For Excel, Fiji, QuPath or a trainer.",
                ),
            ),
        )
        for signal in (desk.frames.updated, desk.frames.learned, desk.session.redraw):
            signal.connect(self.refresh)
        for signal in (desk.session.moved, desk.frames.learned):
            signal.connect(self._show_confidence)

    def refresh(self) -> None:
        frame, checked, outlook = self._session.frame, self._loop.checked, self._loop.outlook
        boxes, proposals = len(self._session.boxes), len(self._session.proposals or [])
        self._where.setText(
            "" if frame is None else f"{self._project.name(frame)}\n{boxes} of yours, {proposals} proposed"
        )
        self.progress.setRange(0, len(self._project))
        show_value(self.progress, len(checked))
        self.progress.setFormat("%v of %m frames checked")
        words = ""
        if outlook and outlook.seconds_left:
            words = f"About {spoken(outlook.seconds_left)} to check the rest."
            if not outlook.still_improving:
                words += (
                    " More training has stopped paying: you can let the detector do the remaining frames."
                )
        self.time_left.setText(words)
        seconds = {
            f: value for f, value in (outlook.frame_seconds if outlook else {}).items() if f not in checked
        }
        self.costs.plot(
            len(self._project),
            [(seconds, PROPOSED, True), (dict.fromkeys(checked, 0), OBJECTS, False)],
            frame,
        )
        self.scores.plot(self._loop.judges.get(self._session.label))
        self.automatic.setChecked(
            self._project.classes[self._session.label].id not in self._project.settings.own_thresholds
        )
        for widget in (self.automatic, self.confidence, self.detect):
            widget.setEnabled(bool(self._loop.judges))

    def _on_dragged(self, threshold: float) -> None:
        self._dragged = threshold
        if not self._drag_due.isActive():
            self._drag_due.start()

    def _on_automatic(self, automatic: bool) -> None:
        judge = self._loop.judges.get(self._session.label)
        self._set_threshold(None if automatic or judge is None else judge.threshold)

    def _set_threshold(self, threshold: float | None) -> None:
        with self._session.attempt():
            self._project.set_threshold(threshold, self._session.label)
        self._session.refresh()

    def _show_confidence(self) -> None:
        frame, label, overlays = self._session.frame, self._session.label, self._desk.overlays
        if not self.confidence.isChecked() or frame is None or label not in self._loop.judges:
            self._maps.cancel()
            overlays.remove(CONFIDENCE)
            return

        def compute(progress: Progress) -> tuple:
            return self._project.confidence(frame, label, False, progress), *self._project.frames.info(frame)[
                :2
            ]

        self._maps.run(compute, lambda result: overlays.show_confidence(*result))

    def _predict(self) -> None:
        def done(_: None) -> None:
            unreadable = [cause for _, cause in self._project.images.unreadable()]
            words = "Done. See the boxes in Review, count them in Counts, or export them."
            self._session.said.emit(
                f"{len(unreadable)} image(s) were left out. {unreadable[0]}" if unreadable else words,
                bool(unreadable),
            )
            self._session.changed.emit()

        self._session.task("Detecting", self._project.predict, done)
