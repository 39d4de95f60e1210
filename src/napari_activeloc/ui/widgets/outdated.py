"""Saying that stored predictions are out of date."""

from __future__ import annotations

from collections.abc import Callable

from qtpy.QtWidgets import QWidget

from napari_activeloc.core.progress import Progress
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.wording import counted
from napari_activeloc.ui.widgets.parts import Lines, button, row


class OutdatedNotice(QWidget):
    """For pages that show predictions as they are stored. It keeps its room while it is hidden."""

    def __init__(self, controller: ProjectController, is_frozen: Callable[[], bool] = lambda: False) -> None:
        """`is_frozen` tells whether the page is meant to keep earlier predictions."""
        super().__init__()
        self._is_frozen = is_frozen
        self._project = controller.project
        self._runner = controller.tasks.runner()
        self.words = Lines(2)
        self.renew = button("Renew", controller.predict, "Detect again, with what has been learned since.")
        layout = row(self.words, self.renew)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        policy = self.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.setSizePolicy(policy)
        self.hide()
        controller.events.models.connect(self._follow_models)

    def _follow_models(self) -> None:
        if (page := self.parentWidget()) is not None and page.isVisible():
            self.refresh()

    def refresh(self) -> None:
        self._runner.run(self._reason, self._show)

    def _reason(self, _: Progress) -> str:
        if self._is_frozen():
            return ""
        if frames := self._project.outdated_frames():
            return f"The predictions in {counted(len(frames), 'frame')} are out of date."
        return (
            "The detector has improved since it made these predictions."
            if self._project.has_better_model()
            else ""
        )

    def _show(self, reason: str) -> None:
        self.words.setText(reason)
        self.setVisible(bool(reason))
