"""The three steps of a job, each with its pages."""

from __future__ import annotations

from collections.abc import Sequence

from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QStackedWidget, QTabBar, QWidget

from napari_activeloc.ui.widgets.page import STEPS, Page
from napari_activeloc.ui.widgets.parts import NO_FOCUS, column, with_properties


class StepPages(QWidget):
    """Shows one page. Its bar of steps lies apart from it, above the dock's hint."""

    page_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.pages: list[Page] = []
        self._last_of_step: dict[str, Page] = {}
        self.step_bar = with_properties(QTabBar, focusPolicy=NO_FOCUS, drawBase=False)
        self.step_bar.setStyleSheet("QTabBar::tab { font-weight: bold; padding: 5px }")
        for number, step in enumerate(STEPS, 1):
            self.step_bar.addTab(f"{number}  {step}")
        self.page_bar = with_properties(QTabBar, focusPolicy=NO_FOCUS, expanding=False, drawBase=False)
        self.page_bar.setStyleSheet("QTabBar::tab { padding: 2px 10px; min-width: 0 }")
        self._stack = QStackedWidget()
        self.setLayout(column(self.page_bar, self._stack))
        self.step_bar.currentChanged.connect(lambda place: self.show_page(self._last_of_step[STEPS[place]]))
        self.page_bar.currentChanged.connect(lambda place: self.show_page(self.siblings(self.current)[place]))

    @property
    def current(self) -> Page:
        page = self._stack.currentWidget()
        assert isinstance(page, Page)
        return page

    def siblings(self, page: Page) -> list[Page]:
        """The pages of the same step."""
        return [each for each in self.pages if each.step == page.step]

    def set_pages(self, pages: Sequence[Page], shown: Page) -> None:
        """In place of those before. A step without a page cannot be chosen."""
        for page in self.pages:
            self._stack.removeWidget(page)
        self.pages = list(pages)
        self._last_of_step = {page.step: page for page in reversed(pages)}
        for page in dict.fromkeys([shown, *pages]):  # the first one comes into view
            self._stack.addWidget(page)
        with QSignalBlocker(self.step_bar):
            for place, step in enumerate(STEPS):
                self.step_bar.setTabEnabled(place, step in self._last_of_step)
        self.show_page(shown)

    def show_page(self, page: Page) -> None:
        siblings = self.siblings(page)
        titles = [each.title for each in siblings]
        with QSignalBlocker(self.step_bar), QSignalBlocker(self.page_bar):
            self.step_bar.setCurrentIndex(STEPS.index(page.step))
            if titles != [self.page_bar.tabText(place) for place in range(self.page_bar.count())]:
                while self.page_bar.count():
                    self.page_bar.removeTab(0)
                for title in titles:
                    self.page_bar.addTab(title)
            self.page_bar.setCurrentIndex(siblings.index(page))
        self.page_bar.setVisible(len(siblings) > 1)
        self._last_of_step[page.step] = page
        self._stack.setCurrentWidget(page)
        self.page_changed.emit()
