"""The dock: the three steps, a line that says what to do next, the button that does it, and the pages."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import napari
import pint
from napari.layers import Image
from qtpy.QtCore import QEvent, QSize, Qt, QTimer
from qtpy.QtWidgets import QApplication, QProgressBar, QSizePolicy, QStackedWidget, QWidget
from superqt import QElidingLabel

from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors import detector_class
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.dock import DockController
from napari_activeloc.session.jobs import has_page, leads_results
from napari_activeloc.session.next_step import NextStep, PageName
from napari_activeloc.session.wording import duration
from napari_activeloc.settings import Job
from napari_activeloc.ui.conventions import WRONG
from napari_activeloc.ui.gl_context import guard_layer_removal
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.qt_scheduler import QtSchedulerHost
from napari_activeloc.ui.shapes_sync import compile_drawing_code, plain_triangulation
from napari_activeloc.ui.widgets.annotate import AnnotatePage
from napari_activeloc.ui.widgets.contrast import ContrastButton
from napari_activeloc.ui.widgets.counts import CountsPage
from napari_activeloc.ui.widgets.events import EventsPage
from napari_activeloc.ui.widgets.exchange import ImportDialog
from napari_activeloc.ui.widgets.export import ExportPage
from napari_activeloc.ui.widgets.images import ImagesPage
from napari_activeloc.ui.widgets.measure import MeasurePage
from napari_activeloc.ui.widgets.page import Page, ProjectPage
from napari_activeloc.ui.widgets.parts import (
    Lines,
    button,
    checkbox,
    column,
    holder,
    paragraph,
    row,
    show_value,
    tooltip,
    with_properties,
)
from napari_activeloc.ui.widgets.room import SidePanels
from napari_activeloc.ui.widgets.search import SearchPage
from napari_activeloc.ui.widgets.settings import SettingsPage
from napari_activeloc.ui.widgets.start import StartPage
from napari_activeloc.ui.widgets.steps import StepPages
from napari_activeloc.ui.widgets.tracks import TracksPage

_WIDTH = 385
_STATUS_EVERY_MS = 100
_INFO_MS = 8000
_PROBLEM_MS = 32000
_MAIN_BUTTON_STYLE = """
    QPushButton { font-weight: bold; padding: 7px; color: white; background: #0072b2 }
    QPushButton:hover { background: #1a85c2 }
    QPushButton:disabled { background: #60808080 }
"""


class Panel(QWidget):
    """The plugin's widget, and the view of the `DockController`."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        # The proxy that plugins get would wrap every layer and array that passes through it.
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        guard_layer_removal(self._viewer)
        scheduler = QtSchedulerHost().scheduler
        self.dock = DockController(scheduler)
        self._borrowed_settings = ExitStack()
        self._borrowed_settings.enter_context(plain_triangulation())
        self.view: ProjectView | None = None
        self._pages: dict[PageName, ProjectPage] = {}
        self._job: Job | None = None
        self._returns_to_images = False
        self._next_step: NextStep | None = None
        self._side_panels = SidePanels(self)
        self._build_widgets()
        self._fading = with_properties(QTimer, parent=self, singleShot=True)
        self._fading.timeout.connect(lambda: self._show_message("", False))
        self._ticking = QTimer(self)
        self._ticking.timeout.connect(self._show_status)
        self._ticking.start(_STATUS_EVERY_MS)
        self.dock.messages.posted.connect(self._show_message)
        self.dock.started.connect(self._on_started)
        self.dock.stopping.connect(self._on_stopping)
        self.dock.closed.connect(self._show_start_page)
        if application := QApplication.instance():
            application.aboutToQuit.connect(self.shut_down)
        self.destroyed.connect(lambda: self._on_destroyed())
        self._show_start_page()
        # The first layer loads the table of units, which two threads must not do at once.
        pint.get_application_registry().Unit("pixel")
        self.compiling = self.dock.tasks.runner()
        self.compiling.run(_compile_kernels)

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH + 10, 640)

    def event(self, event: Any) -> bool:
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:  # the dock was closed
            self.shut_down()
        return super().event(event)

    def import_file(self, path: Path) -> None:
        if self.view is not None:
            ImportDialog(self, self.view, path).open()

    def shut_down(self) -> None:
        if self._ticking.isActive():
            self._ticking.stop()
            self._side_panels.set_visible(True)
            self.dock.shut_down()
            self.start_page.stop()
            self._borrowed_settings.close()

    def _on_destroyed(self) -> None:
        """The widgets are gone, so nothing may be shown any more."""
        for signal in (self.dock.stopping, self.dock.closed, self.dock.messages.posted):
            signal.disconnect()
        self.dock.shut_down()
        self._borrowed_settings.close()

    def _build_widgets(self) -> None:
        self.hint = Lines(3)
        self.hint.setStyleSheet("font-weight: bold")
        self.start_page = StartPage(self._viewer, self.dock)
        self.main_button = button("", self._take_next_step)
        self.main_button.setStyleSheet(_MAIN_BUTTON_STYLE)
        self.steps = StepPages()
        self.steps.page_changed.connect(self._on_page)
        self.message = Lines(2, may_grow=True)
        self.tool_notice = paragraph()
        self.back_to_drawing = button("Back to drawing", self._restore_drawing)
        tool_row = row(self.tool_notice, self.back_to_drawing)
        tool_row.setStretch(0, 1)
        self._tool_row = holder(tool_row)
        self._bar = with_properties(QProgressBar, maximum=100)
        self._task_row = holder(row(self._bar, button("Cancel", self.dock.cancel)))
        self.saved_in = with_properties(QElidingLabel, textFormat=Qt.TextFormat.PlainText)
        self.saved_in.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.saved_in.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.close_button = button("Close", self.dock.close_project, "Your work is already saved.")
        self.layer_panels = checkbox("Layers", self._side_panels.set_visible, "Show napari's list of layers.")
        self.contrast = ContrastButton(lambda: self.view.adapter.layers if self.view else [])
        keys = button("Keys", self._show_keys, "All keys and clicks. Key: F1")
        self._footer = holder(row(self.contrast, self.layer_panels, keys, self.close_button))
        # A task's bar takes the place of the project's path, so that nothing moves when one starts.
        self._status = QStackedWidget()
        self._status.addWidget(self.saved_in)
        self._status.addWidget(self._task_row)
        self._status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._status.setFixedHeight(self._status.fontMetrics().height() + 5)
        self._task_row.setStyleSheet("QPushButton, QProgressBar { padding: 0 6px; min-height: 0 }")
        guidance = column(self.steps.step_bar, self.hint, self.main_button)
        notices = column(self.message, self._status)
        notices.setSpacing(0)
        layout = column(guidance, self.steps, self._tool_row, notices, self._footer)
        layout.setStretchFactor(self.steps, 1)
        # Otherwise napari adds a stretch below, which is larger for each dock that it has opened.
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        layout.setContentsMargins(4, 0, 4, 0)
        self.setLayout(layout)
        self.setMinimumWidth(_WIDTH)

    def _build_pages(self, view: ProjectView) -> list[ProjectPage]:
        """In the order of their tabs."""
        self.images = ImagesPage(view, self._change_images)
        self.settings = SettingsPage(view)
        self.annotate = AnnotatePage(view)
        self.search = SearchPage(view)
        self.counts = CountsPage(view)
        self.measure = MeasurePage(view)
        self.export = ExportPage(view)
        pages = [self.images, self.settings, self.annotate, self.search, self.counts, self.measure]
        frames = view.controller.project.frames
        if frames.grid_shape.time > 1:
            self.tracks = TracksPage(view)
            self.events = EventsPage(view)
            pages += [self.tracks, self.events]
        return [*pages, self.export]

    def _show_start_page(self) -> None:
        self.dock.opener.forget()
        self.start_page.setEnabled(True)
        self.steps.set_pages([self.start_page], self.start_page)
        self._footer.hide()
        self.saved_in.setText("")
        self._side_panels.set_visible(True)
        self._show_status()

    def _on_started(self, controller: ProjectController, layers: list[Image]) -> None:
        project = controller.project
        self._side_panels.hide_if_cramped()
        self.layer_panels.setChecked(not self._side_panels.are_hidden)
        self.view = ProjectView(self._viewer, controller, layers, self._on_image_removed)
        pages = self._build_pages(self.view)
        self._pages = {page.name: page for page in pages}
        review_page = next(page for page in pages if page.review is controller.review)
        if "events" in self._pages and project.event_pages.is_begun():
            review_page = self.events
        self._list_pages(self.images if self._returns_to_images else review_page)
        controller.events.settings.connect(self._follow_job)
        self._returns_to_images = False
        controller.page_requested.connect(self._show_page)
        self.saved_in.setText(f"Saved in {project.path}")
        self.saved_in.setToolTip(tooltip(str(project.path)))
        self._footer.show()
        controller.review_changed.connect(self._follow_review)
        for signal in (controller.state.boxes_changed, *(review.changed for review in controller.reviews)):
            signal.connect(self._show_status)
        if project.frames.root is None and not any(each.source.path or each.source.sample for each in layers):
            controller.messages.info(
                "This image is only in memory. The page Images can save it beside the project."
            )

    def _on_stopping(self) -> None:
        view = self.view
        pages = self._pages.values()
        self.view = None
        self._pages = {}
        if view is not None:
            view.close()
        # The project may only be changing its images.
        self.start_page.setEnabled(False)
        self.steps.set_pages([self.start_page], self.start_page)
        for page in pages:
            page.deleteLater()

    def _on_image_removed(self) -> None:
        self.dock.close_project()
        self.dock.messages.info("The project was closed, because its image was removed. Your work is saved.")

    def _change_images(self, change: Callable[[], object]) -> None:
        if self.view is not None:
            self._returns_to_images = True
            self.dock.change_images(change, self.view.adapter.layers)

    def _show_page(self, name: PageName) -> None:
        if self._pages[name] in self.steps.pages:
            self.steps.show_page(self._pages[name])
        else:
            self._list_pages(self._pages[name])

    def _list_pages(self, shown: Page) -> None:
        """Those of the job, and the one that is asked for."""
        assert self.view is not None
        self._job = self.view.controller.project.settings.job
        pages = [page for page in self._pages.values() if page is shown or has_page(self._job, page.name)]
        self.steps.set_pages(sorted(pages, key=lambda page: not leads_results(self._job, page.name)), shown)

    def _follow_job(self) -> None:
        if self.view is not None and self.view.controller.project.settings.job != self._job:
            self._list_pages(self.steps.current)

    def _on_page(self) -> None:
        page = self.steps.current
        if self.view is not None and isinstance(page, ProjectPage):
            self.view.controller.show_review(page.review)
            if page.review is None and page.step == self.export.step:
                self.view.controller.show_counted_boxes()
            self._show_status()

    def _follow_review(self) -> None:
        """The page of a review that is no longer active gives way to that of the new one."""
        current = self.steps.current
        if self.view is not None and isinstance(current, ProjectPage) and current.review is not None:
            review = self.view.controller.review
            self.steps.show_page(next(page for page in self._pages.values() if page.review is review))

    def _take_next_step(self) -> None:
        """The one that the button names."""
        if self.view is not None:
            self.view.gestures.flush()
        if self._next_step is not None:
            self._next_step.take()
        self._show_status()

    def _show_keys(self) -> None:
        if self.view is not None:
            self.view.keys.show_help()

    def _restore_drawing(self) -> None:
        if self.view is not None:
            self.view.gestures.restore_drawing()

    def _show_message(self, words: str, is_problem: bool) -> None:
        self.message.setText(words)
        self.message.setStyleSheet(f"border-left: 3px solid {WRONG}; padding-left: 4px" if is_problem else "")
        if words:
            self._fading.start(_PROBLEM_MS if is_problem else _INFO_MS)

    def _guidance(self) -> tuple[str, NextStep | None]:
        controller = self.dock.controller
        if controller is None:
            return self.start_page.guidance if self.dock.project is None else ("", None)
        if self.view is None:
            return "", None
        if controller.commands.runner.status is not None and self.steps.current.step == self.export.step:
            return "This takes a moment. You can look around meanwhile.", None
        return (controller.hint, controller.next_step) if controller.hint else self.steps.current.guidance

    def _show_status(self) -> None:
        hint, self._next_step = self._guidance()
        self.hint.setText(hint)
        status = self.dock.task_status
        waiting = f"{status.title}…" if status else "Please wait…"
        self.main_button.setText(self._next_step.title if self._next_step else waiting)
        self.main_button.setEnabled(self._next_step is not None)
        obstacle = self.view.gestures.obstacle if self.view else ""
        self.tool_notice.setText(obstacle)
        self._tool_row.setVisible(bool(obstacle))
        self._status.setCurrentWidget(self.saved_in if status is None else self._task_row)
        if status is not None:
            left = "" if status.seconds_left is None else f", about {duration(status.seconds_left)} left"
            self._bar.setFormat(f"{status.title}: %p%{left}")
            show_value(self._bar, round(100 * status.fraction))


def _compile_kernels(progress: Progress) -> None:
    """While the user is still choosing images."""
    compile_drawing_code()
    progress(0.5)
    detector_class("hough").warm_up()
