"""A few words on what the detectors are doing."""

from __future__ import annotations

from qtpy.QtWidgets import QWidget

from napari_activeloc.learning.model_manager import DetectorStatus
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.wording import describe_detector
from napari_activeloc.ui.widgets.parts import column, paragraph


class DetectorStatusLine(QWidget):
    """Which detector proposes, whether the network is training or downloading, and what would help."""

    def __init__(self, controller: ProjectController) -> None:
        super().__init__()
        self._controller = controller
        self._runner = controller.tasks.runner()
        self._status = DetectorStatus({}, False, None)
        self.words = paragraph()
        self.setLayout(column(self.words))
        for signal in (controller.events.models, controller.events.settings, controller.frame_review.learned):
            signal.connect(self._ask_for_status)
        controller.state.boxes_changed.connect(self._show)
        self._ask_for_status()

    def _ask_for_status(self) -> None:
        """In the background, since it may look for packages and downloaded files."""
        self._runner.run(lambda _: self._controller.project.detector_status(), self._on_status)

    def _on_status(self, status: DetectorStatus) -> None:
        self._status = status
        self._show()

    def _show(self) -> None:
        self.words.setText(describe_detector(self._status, self._controller.state.label))
