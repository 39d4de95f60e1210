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

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors import detector_class
from napari_activeloc.project import Project
from napari_activeloc.ui import mirror
from napari_activeloc.ui.desk import Desk
from napari_activeloc.ui.lane import Lane
from napari_activeloc.ui.timers import delayed
from napari_activeloc.ui.widgets.annotate import AnnotatePage
from napari_activeloc.ui.widgets.ask import AskPage
from napari_activeloc.ui.widgets.counts import CountsPage
from napari_activeloc.ui.widgets.events import EventsPage
from napari_activeloc.ui.widgets.exchange import ImportDialog
from napari_activeloc.ui.widgets.parts import (
    NO_FOCUS,
    button,
    column,
    holder,
    made,
    row,
    show_value,
    text,
    tip,
)
from napari_activeloc.ui.widgets.review import ReviewPage
from napari_activeloc.ui.widgets.settings import SettingsPage
from napari_activeloc.ui.widgets.start import StartPage

_WIDTH = 385
_MESSAGE_MS = 8000


class Panel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        # The proxy that plugins get would wrap every layer and array that passes through it.
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.desk: Desk | None = None
        self._project: Project | None = None
        self._background, self._compiling = Lane(), Lane()
        self.hint, self.message = text(bold=True), text()
        self.hint.setFixedHeight(3 * self.hint.fontMetrics().lineSpacing() + 10)
        self.hint.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.start_page, self.tabs = StartPage(self._viewer), made(QTabWidget, focusPolicy=NO_FOCUS)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 3px 5px; min-width: 0 }")
        self.tabs.tabBarClicked.connect(self._on_tab)
        self.bar, self.cancel = made(QProgressBar, maximum=100), button("Cancel", self._cancel)
        self._file = made(QElidingLabel, textFormat=Qt.TextFormat.PlainText)
        self._file.setElideMode(Qt.TextElideMode.ElideMiddle)
        self._footer = holder(
            row(self._file, button("Close", self.close_project, "Your work is already saved."))
        )
        self._file.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self._busy = holder(row(self.bar, self.cancel))
        self.setLayout(
            layout := column(self.hint, self.start_page, self.tabs, self.message, self._busy, self._footer)
        )
        layout.setContentsMargins(4, 2, 4, 4)
        self.setMinimumWidth(_WIDTH)
        self._fading, self._ticking = delayed(self, self.message.hide), QTimer(self)
        self._ticking.timeout.connect(self._show_status)
        self._ticking.start(100)
        self.start_page.opened.connect(self._on_opened)
        self.start_page.said.connect(self.say)
        self._background.failed.connect(lambda message: self.say(message, True))
        if application := QApplication.instance():
            application.aboutToQuit.connect(self.shut_down)
        self.destroyed.connect(lambda: self._release())
        self.message.hide()
        self._show_start()
        # The first layer loads the table of units, which two threads must not do at once.
        pint.get_application_registry().Unit("pixel")
        self._compiling.run(lambda _: (mirror.warm_up(), detector_class("hough").warm_up()))

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH + 10, 640)

    def event(self, event: Any) -> bool:
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:  # the dock was closed
            self.shut_down()
        return super().event(event)

    def say(self, message: str, is_problem: bool = False) -> None:
        self.message.setText(message)
        self.message.setStyleSheet("border-left: 3px solid #d55e00; padding-left: 4px" if is_problem else "")
        self.message.setVisible(bool(message))
        self._fading.start(_MESSAGE_MS * (4 if is_problem else 1))

    def import_file(self, path: Path) -> None:
        if self.desk:
            ImportDialog(self, self.desk.session, path).open()

    def close_project(self) -> None:
        self._clear_desk()
        try:
            self._release()
        except ActiveLocError as error:
            self.say(str(error), True)
        self._show_start()

    def shut_down(self) -> None:
        if self._ticking.isActive():
            self._ticking.stop()
            self.close_project()
            self.start_page.stop()
            for lane in (self._background, self._compiling):
                lane.close()

    def _release(self) -> None:
        """It touches no widget, since those may be gone."""
        project, self._project = self._project, None
        for lane in self.desk.session.lanes if self.desk else []:
            lane.close()
        if project is not None:
            project.close()

    def _clear_desk(self) -> None:
        if self.desk:
            self.desk.stop()
            self.desk = None
        while page := self.tabs.widget(0):
            self.tabs.removeTab(0)
            page.hide()
            page.deleteLater()

    def _show_start(self) -> None:
        self.start_page.forget()
        self.start_page.show()
        self.tabs.hide()
        self._footer.hide()
        self._show_status()

    def _on_opened(self, project: Project, layers: list[Image]) -> None:
        if self.desk:
            self.close_project()
        self._project = project
        self.say("")
        self._set_up(project, layers)
        if lost := project.images.lost():
            self.say(
                f"{len(lost)} annotated image(s) are missing or changed. Their boxes are kept: see Settings.",
                True,
            )
        elif project.frames.root is None and not any(
            layer.source.path or layer.source.sample for layer in layers
        ):
            self.say("This image is only in memory. Settings can save it beside the project.")

    def _set_up(self, project: Project, layers: list[Image]) -> None:
        self.start_page.hide()
        self.desk = desk = Desk(self._viewer, project, layers, self.close_project)
        self.annotate, self.ask, self.review = AnnotatePage(desk), AskPage(desk), ReviewPage(desk.session)
        self.counts, self.events, self.settings = (
            CountsPage(desk),
            EventsPage(desk),
            SettingsPage(desk, self._reopen),
        )
        pages = {"Annotate": self.annotate, "Yes/No": self.ask, "Review": self.review}
        for title, page in (
            pages | {"Counts": self.counts, "Events": self.events, "Settings": self.settings}
        ).items():
            self.tabs.addTab(page, title)
        self._frame_query = "costliest"
        self.tabs.setCurrentWidget(self.ask if project.settings.query == "uncertain" else self.annotate)
        self._file.setText(f"Saved in {project.path}")
        self._file.setToolTip(tip(str(project.path)))
        self.tabs.show()
        self._footer.show()
        desk.session.said.connect(self.say)
        for signal in (desk.frames.updated, desk.questions.updated, desk.session.redraw):
            signal.connect(self._show_status)
        desk.begin()

    def _on_tab(self, place: int) -> None:
        """The first two pages are the two ways of being asked."""
        if self.desk and (page := self.tabs.widget(place)) in (self.annotate, self.ask):
            query = self.desk.project.settings.query
            if page is self.ask and query != "uncertain":
                self._frame_query = query
                self.desk.session.configure(query="uncertain")
            elif page is self.annotate and query == "uncertain":
                self.desk.session.configure(query=self._frame_query)

    def _reopen(self, change: Callable[[Progress], object]) -> None:
        """Frames may get other numbers, so nothing else may run meanwhile."""
        if (desk := self.desk) is None:
            return
        self._clear_desk()

        def work(progress: Progress) -> str:
            for lane in desk.session.lanes:
                lane.join()
            try:
                change(lambda fraction: None)
            except ActiveLocError as error:
                return str(error)
            return ""

        def done(problem: str) -> None:
            if self._project is desk.project:
                self._set_up(desk.project, desk.stage.layers)
                self.tabs.setCurrentWidget(self.settings)
                self.say(problem, True)

        self._background.run(work, done, "Reading the images")

    def _cancellable(self) -> Lane:
        return self.desk.session.tasks if self.desk else self.start_page.lane

    def _cancel(self) -> None:
        self._cancellable().cancel()
        if self.desk and not self.desk.session.tasks.busy:
            self.desk.frames.learning.cancel()
            self.desk.questions.learning.cancel()

    def _show_status(self) -> None:
        self.hint.setText(self.desk.hint if self.desk else "" if self._project else self.start_page.hint)
        lanes = [self._cancellable(), self._background, *(self.desk.session.lanes if self.desk else [])]
        title, fraction = next(filter(None, (lane.status for lane in lanes)), ("", 0))
        self._busy.setVisible(bool(title))
        self.bar.setFormat(f"{title}: %p%")
        show_value(self.bar, round(100 * fraction))
