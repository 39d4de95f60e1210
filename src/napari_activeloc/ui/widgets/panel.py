"""The dock: a line that says what to do next, the pages, and the progress of background work."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import pint
from napari.layers import Image
from qtpy.QtCore import QEvent, QSize, Qt, QTimer
from qtpy.QtWidgets import QApplication, QProgressBar, QSizePolicy, QTabWidget, QWidget
from superqt import QElidingLabel

from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors import detector_class
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.dock import DockController
from napari_activeloc.ui.conventions import WRONG
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.qt_scheduler import QtSchedulerHost
from napari_activeloc.ui.shapes_sync import compile_drawing_code
from napari_activeloc.ui.widgets.annotate import AnnotatePage
from napari_activeloc.ui.widgets.counts import CountsPage
from napari_activeloc.ui.widgets.exchange import ImportDialog
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import (
    NO_FOCUS,
    button,
    column,
    holder,
    paragraph,
    row,
    show_value,
    tooltip,
    with_properties,
)
from napari_activeloc.ui.widgets.search import SearchPage
from napari_activeloc.ui.widgets.settings import SettingsPage
from napari_activeloc.ui.widgets.start import StartPage
from napari_activeloc.ui.widgets.tracks import TracksPage

_WIDTH = 385
_STATUS_EVERY_MS = 100
_INFO_MS = 8000
_PROBLEM_MS = 32000


class Panel(QWidget):
    """The plugin's widget, and the view of the `DockController`."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        # The proxy that plugins get would wrap every layer and array that passes through it.
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        scheduler = QtSchedulerHost().scheduler
        self.dock = DockController(scheduler, compile_drawing_code)
        self.view: ProjectView | None = None
        self._pages: list[ProjectPage] = []
        self._returns_to_settings = False
        self._build_widgets()
        self._fading = with_properties(QTimer, parent=self, singleShot=True)
        self._fading.timeout.connect(self.message.hide)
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
            self.dock.shut_down()
            self.start_page.stop()

    def _on_destroyed(self) -> None:
        """The widgets are gone, so nothing may be shown any more."""
        for signal in (self.dock.stopping, self.dock.closed, self.dock.messages.posted):
            signal.disconnect()
        self.dock.shut_down()

    def _build_widgets(self) -> None:
        self.hint = paragraph(bold=True)
        self.hint.setFixedHeight(3 * self.hint.fontMetrics().lineSpacing() + 10)
        self.hint.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.start_page = StartPage(self._viewer, self.dock)
        self.tabs = with_properties(QTabWidget, focusPolicy=NO_FOCUS)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 3px 5px; min-width: 0 }")
        self.tabs.currentChanged.connect(self._on_tab)
        self.message = paragraph()
        self.message.hide()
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
        self._footer = holder(row(self.saved_in, self.close_button))
        layout = column(
            self.hint, self.start_page, self.tabs, self._tool_row, self.message, self._task_row, self._footer
        )
        layout.setContentsMargins(4, 2, 4, 4)
        self.setLayout(layout)
        self.setMinimumWidth(_WIDTH)

    def _build_pages(self, view: ProjectView) -> list[ProjectPage]:
        """In the order of their tabs."""
        self.annotate = AnnotatePage(view)
        self.search = SearchPage(view)
        self.counts = CountsPage(view)
        self.tracks = TracksPage(view)
        self.settings = SettingsPage(view, self._change_images)
        return [self.annotate, self.search, self.counts, self.tracks, self.settings]

    def _show_start_page(self) -> None:
        self.dock.opener.forget()
        self.start_page.show()
        self.tabs.hide()
        self._footer.hide()
        self._show_status()

    def _on_started(self, controller: ProjectController, layers: list[Image]) -> None:
        project = controller.project
        self.start_page.hide()
        self.view = ProjectView(self._viewer, controller, layers, self._on_image_removed)
        pages = self._build_pages(self.view)
        for page in pages:
            self.tabs.addTab(page, page.title)
        review_page = next(page for page in pages if page.review is controller.review)
        self.tabs.setCurrentWidget(self.settings if self._returns_to_settings else review_page)
        self._returns_to_settings = False
        self._pages = pages
        self._on_tab()
        self.saved_in.setText(f"Saved in {project.path}")
        self.saved_in.setToolTip(tooltip(str(project.path)))
        self.tabs.show()
        self._footer.show()
        controller.review_changed.connect(self._follow_review)
        for signal in (controller.state.boxes_changed, *(review.changed for review in controller.reviews)):
            signal.connect(self._show_status)
        if project.frames.root is None and not any(each.source.path or each.source.sample for each in layers):
            controller.messages.info("This image is only in memory. Settings can save it beside the project.")

    def _on_stopping(self) -> None:
        view = self.view
        pages = self._pages
        self.view = None
        self._pages = []
        if view is not None:
            view.close()
        self.tabs.clear()
        for page in pages:
            page.hide()
            page.deleteLater()

    def _on_image_removed(self) -> None:
        self.dock.close_project()
        self.dock.messages.info("The project was closed, because its image was removed. Your work is saved.")

    def _change_images(self, change: Callable[[], object]) -> None:
        if self.view is not None:
            self._returns_to_settings = True
            self.dock.change_images(change, self.view.adapter.layers)

    def _current_page(self) -> ProjectPage | None:
        return self._pages[self.tabs.currentIndex()] if self._pages else None

    def _on_tab(self) -> None:
        page = self._current_page()
        if self.view is not None and page is not None:
            self.view.controller.show_review(page.review)
            self._show_status()

    def _follow_review(self) -> None:
        """The page of a review that is no longer active gives way to that of the new one."""
        current = self._current_page()
        if self.view is not None and current is not None and current.review is not None:
            review = self.view.controller.review
            self.tabs.setCurrentWidget(next(page for page in self._pages if page.review is review))

    def _restore_drawing(self) -> None:
        if self.view is not None:
            self.view.gestures.restore_drawing()

    def _show_message(self, words: str, is_problem: bool) -> None:
        self.message.setText(words)
        self.message.setStyleSheet(f"border-left: 3px solid {WRONG}; padding-left: 4px" if is_problem else "")
        self.message.setVisible(bool(words))
        self._fading.start(_PROBLEM_MS if is_problem else _INFO_MS)

    def _show_status(self) -> None:
        page = self._current_page()
        self.hint.setText(self.dock.hint or (page.hint if page else ""))
        obstacle = self.view.gestures.obstacle if self.view else ""
        self.tool_notice.setText(obstacle)
        self._tool_row.setVisible(bool(obstacle))
        status = self.dock.task_status
        self._task_row.setVisible(status is not None)
        if status is not None:
            self._bar.setFormat(f"{status.title}: %p%")
            show_value(self._bar, round(100 * status.fraction))


def _compile_kernels(progress: Progress) -> None:
    """While the user is still choosing images."""
    compile_drawing_code()
    progress(0.5)
    detector_class("hough").warm_up()
