"""What all pages of the dock have in common."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLayout, QScrollArea, QWidget

from napari_activeloc.core.progress import Progress
from napari_activeloc.project.places import results_place
from napari_activeloc.session.next_step import NextStep, PageName
from napari_activeloc.session.review import Review
from napari_activeloc.session.scheduler import TaskGroup
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.file_dialogs import file_to_save
from napari_activeloc.ui.widgets.parts import NO_FOCUS, column, holder

STEPS = ("Open", "Teach", "Finish")

_CALM_S = 0.2
"""Changes that come closer together are shown in one refresh."""


class Page(QScrollArea):
    """A scrolling column of widgets. It brings itself up to date only while it is in view."""

    step = STEPS[0]
    title = ""

    def __init__(self, tasks: TaskGroup) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        self.setFocusPolicy(NO_FOCUS)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._refresh_timer = tasks.timer(self._refresh_if_visible, _CALM_S)

    @property
    def guidance(self) -> tuple[str, NextStep | None]:
        """The dock's bold line and main button, unless a review gives them."""
        return "", None

    def lay_out(self, *items: QWidget | QLayout, growing: QWidget | None = None) -> None:
        """One of the items may take all the room that is left."""
        layout = column(*items)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.addStretch()
        if growing is not None:
            layout.setStretchFactor(growing, 1)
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
    """One page of an open project."""

    name: PageName
    review: Review | None = None
    """It becomes the active one when this page comes into view."""

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view.controller.tasks)
        self._view = view
        self._controller = view.controller
        self._project = view.controller.project
        self._state = view.controller.state

    def step_to(self, title: str, name: PageName) -> NextStep:
        return NextStep(title, lambda: self._controller.page_requested.emit(name))

    def save_file(self, title: str, ending: str, write: Callable[[Path, Progress], object]) -> None:
        """Ask for a file's name, and write it in the background."""
        path = file_to_save(self, title, results_place(self._project.path, self._project.frames.root), ending)
        if path is not None:
            self._controller.commands.start(
                "Saving",
                lambda progress: write(path, progress),
                lambda _: self._controller.messages.info(f"Saved {path}."),
            )
