"""What all pages of the dock have in common."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLayout, QScrollArea, QWidget

from napari_activeloc.core.progress import Progress
from napari_activeloc.session.review import Review
from napari_activeloc.session.scheduler import TaskGroup
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.file_dialogs import file_to_save
from napari_activeloc.ui.widgets.parts import NO_FOCUS, column, holder

_CALM_S = 0.2
"""Changes that come closer together are shown in one refresh."""


class Page(QScrollArea):
    """A scrolling column of widgets. It brings itself up to date only while it is in view."""

    def __init__(self, tasks: TaskGroup) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        self.setFocusPolicy(NO_FOCUS)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._refresh_timer = tasks.timer(self._refresh_if_visible, _CALM_S)

    def lay_out(self, *items: QWidget | QLayout) -> None:
        layout = column(*items)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.addStretch()
        self.setWidget(holder(layout))

    def refresh(self) -> None:
        """For pages to fill in."""

    def refresh_soon(self) -> None:
        self._refresh_timer.start()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._refresh_timer.start(0)

    def _refresh_if_visible(self) -> None:
        if self.isVisible():
            self.refresh()


class ProjectPage(Page):
    """One tab of an open project."""

    title = ""
    hint = ""
    """The dock's bold line on a page that has no review."""
    review: Review | None = None
    """It becomes the active one when this page comes into view."""

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view.controller.tasks)
        self._view = view
        self._controller = view.controller
        self._project = view.controller.project
        self._state = view.controller.state

    def save_file(self, title: str, ending: str, write: Callable[[Path, Progress], object]) -> None:
        """Ask for a file's name, and write it in the background."""
        path = file_to_save(self, title, self._project.path, ending)
        if path is not None:
            self._controller.commands.start(
                "Saving",
                lambda progress: write(path, progress),
                lambda _: self._controller.messages.info(f"Saved {path}."),
            )
