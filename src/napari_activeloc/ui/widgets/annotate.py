"""The page for checking frames: classes, progress, and what helps to see the boxes."""

from __future__ import annotations

from qtpy.QtWidgets import QProgressBar

from napari_activeloc.session.box_styles import PROPOSED
from napari_activeloc.session.wording import describe_outlook
from napari_activeloc.ui.conventions import RIGHT
from napari_activeloc.ui.overlays import CONFIDENCE
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.charts import FrameChart, ScoreChart, Series
from napari_activeloc.ui.widgets.classes import ClassList
from napari_activeloc.ui.widgets.comparison import DetectorComparison
from napari_activeloc.ui.widgets.detector_status import DetectorStatusLine
from napari_activeloc.ui.widgets.overview import RegionPanel, area_button
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import (
    button,
    checkbox,
    folded,
    holder,
    paragraph,
    row,
    show_value,
)
from napari_activeloc.ui.widgets.stack_bar import StackBar

_THRESHOLD_EVERY_S = 0.12
"""While the threshold is dragged, proposals follow it this often."""


class AnnotatePage(ProjectPage):
    """The page of the frame review."""

    step = "Teach"
    name = "frames"
    title = "Frames"

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        controller = view.controller
        editor = controller.editor
        self._frames = controller.frame_review
        self.review = self._frames
        self._confidence_runner = controller.tasks.runner()
        self._dragged_threshold = 0.5
        self._follow_drag = controller.tasks.timer(
            lambda: self._set_threshold(self._dragged_threshold), _THRESHOLD_EVERY_S
        )

        self._where = paragraph()
        self.confirm = button(
            "Confirm and go on (Enter)",
            self._frames.confirm,
            "Every box in view is right, and no object is missing.",
        )
        self.classes = ClassList(controller)
        self.reject_all = button(
            "Reject all (X)",
            editor.reject_all,
            "None of the proposals is right. To reject those in an area, drag with the right button.",
        )
        self.progress = QProgressBar()
        self.progress.setFormat("%v of %m frames checked")
        self.detector_status = DetectorStatusLine(controller)
        self.time_left = paragraph()
        self.comparison = DetectorComparison(controller)
        search = button("Search through crops", lambda: controller.show_crops("likeliest"))
        self.remedies = holder(row(search, button("Compare detectors", self.comparison.start)))
        self.costs = FrameChart(
            "Time to correct each frame",
            " s",
            "Bars: the time to correct each frame looked at so far. Dots: checked frames. Click to go there.",
        )
        self.costs.picked.connect(self._state.go_to)
        self.scores = ScoreChart()
        self.scores.dragged.connect(self._on_dragged)
        self.automatic = checkbox(
            "Automatic threshold",
            self._on_automatic,
            "Set the threshold so that correcting takes the least time.",
        )
        self.confidence = checkbox(
            "Confidence map",
            lambda _: self._show_confidence(),
            "A layer that glows where the detector expects objects.",
        )
        self.dots = checkbox(
            "Show as dots", self._state.show_dots, "A dot in place of each box, for counting."
        )
        self.areas = area_button(view)
        self.stack_bar = StackBar(controller)
        self.regions = RegionPanel(controller)
        self.detect = button(
            "Detect in the remaining frames",
            self._detect,
            "Its boxes are marked as predicted, and can be counted and exported.",
        )
        self.more = folded(
            "More",
            row(self.dots, self.confidence),
            self.costs,
            self.scores,
            self.automatic,
        )
        self.lay_out(
            self.confirm,
            self._where,
            self.classes,
            self.stack_bar,
            row(
                button("Undo", editor.undo, "Ctrl+Z"),
                button("Redo", editor.redo, "Ctrl+Shift+Z"),
                self.reject_all,
            ),
            self.regions,
            self.progress,
            self.time_left,
            self.detector_status,
            self.remedies,
            self.comparison,
            row(self.detect, self.areas),
            self.more,
        )
        for signal in (self._frames.changed, self._frames.learned, self._state.boxes_changed):
            signal.connect(self.refresh)
        for signal in (self._state.frame_changed, self._state.window_changed, self._frames.learned):
            signal.connect(self._show_confidence)

    def refresh(self) -> None:
        state = self._state
        outlook = self._frames.outlook
        checked = self._frames.checked
        boxes = f"{len(state.boxes)} of yours, {len(state.proposals)} proposed"
        if state.is_large:
            boxes = "" if state.is_zoomed_out else f"{boxes} around here"
        self._where.setText("" if state.frame is None else f"{self._describe_frame(state.frame)}\n{boxes}")
        # While the main button leads elsewhere, this one keeps the way open for the mouse.
        is_advised = self._controller.guide.advice(self._frames) is not None
        self.confirm.setVisible(is_advised and len(checked) < len(self._project))
        self.detect.setText("Detect everywhere" if state.is_large else "Detect in the remaining frames")
        for widget in (self.progress, self.costs):
            widget.setHidden(state.is_large and len(self._project) == 1)
        self.reject_all.setEnabled(bool(state.proposals))
        self.progress.setRange(0, len(self._project))
        show_value(self.progress, len(checked))
        has_work_left = len(checked) < len(self._project)
        self.time_left.setText(describe_outlook(outlook) if has_work_left else "")
        self.remedies.setVisible(has_work_left and outlook is not None and outlook.trend == "stuck")

        seconds = outlook.frame_seconds if outlook else {}
        to_check = {frame: value for frame, value in seconds.items() if frame not in checked}
        series = [
            Series(to_check, PROPOSED, as_bars=True),
            Series(dict.fromkeys(checked, 0), RIGHT, as_bars=False),
        ]
        self.costs.plot(len(self._project), series, state.frame)
        self.scores.plot(self._frames.calibrations.get(state.label))
        own_thresholds = self._project.settings.own_thresholds
        by_hand = [each.name for each in self._project.classes if each.id in own_thresholds]
        self.automatic.setChecked(state.label not in by_hand)
        for control in (self.automatic, self.confidence, self.detect):
            control.setEnabled(bool(self._frames.calibrations))

    def _detect(self) -> None:
        """A slide's densest area is found on this page, so it stays in view."""
        if self._state.is_large:
            self._controller.predict()
        else:
            self._controller.guide.finish()

    def _describe_frame(self, frame: int) -> str:
        place = f"Frame {frame}"  # from 0, as on napari's slider and in every table
        has_own_name = self._project.frames.shape is None and not self._project.settings.hide_names
        return f"{place}: {self._project.name(frame)}" if has_own_name else place

    def _on_dragged(self, threshold: float) -> None:
        self._dragged_threshold = threshold
        if not self._follow_drag.is_active:
            self._follow_drag.start()

    def _on_automatic(self, automatic: bool) -> None:
        calibration = self._frames.calibrations.get(self._state.label)
        self._set_threshold(None if automatic or calibration is None else calibration.threshold)

    def _set_threshold(self, threshold: float | None) -> None:
        self._controller.commands.edit(lambda: self._project.set_threshold(threshold, self._state.label))

    def _show_confidence(self) -> None:
        frame = self._state.frame
        label = self._state.label
        window = self._state.window
        region = window or (0, 0, *self._state.frame_size)
        overlays = self._view.overlays
        is_wanted = self.confidence.isChecked() and not self._state.is_zoomed_out
        if not is_wanted or frame is None or label not in self._frames.calibrations:
            self._confidence_runner.cancel()
            overlays.remove(CONFIDENCE)
            return
        self._confidence_runner.run(
            lambda progress: self._project.confidence(
                frame, label, wait=False, progress=progress, region=window
            ),
            lambda values: overlays.show_map(CONFIDENCE, values, region),
        )
