"""Small pieces that the pages share. None takes the keyboard from the canvas unless it needs it."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_activeloc.project.places import unused_path
from napari_activeloc.ui.timers import delayed

Widget = TypeVar("Widget", bound=QWidget)

NO_FOCUS = Qt.FocusPolicy.NoFocus


def made(kind: type[Widget], **properties: Any) -> Widget:
    """Qt takes properties as keywords, though its type stubs do not say so."""
    return kind(**properties)


def tip(text: str) -> str:
    """Tooltips are rich text, which wraps. Names in them must stay text."""
    return f"<p>{html.escape(text)}</p>" if text else ""


def text(words: str = "", bold: bool = False) -> QLabel:
    label = QLabel(words)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    label.setStyleSheet("font-weight: bold" if bold else "")
    return label


def button(title: str, action: Callable[[], object], explanation: str = "") -> QPushButton:
    widget = QPushButton(title)
    widget.setFocusPolicy(NO_FOCUS)
    widget.setToolTip(tip(explanation))
    widget.clicked.connect(lambda: action())
    return widget


def check(title: str, action: Callable[[bool], object], explanation: str = "") -> QCheckBox:
    """`action` follows the user's clicks only."""
    widget = QCheckBox(title)
    widget.setFocusPolicy(NO_FOCUS)
    widget.setToolTip(tip(explanation))
    widget.clicked.connect(lambda: action(widget.isChecked()))
    return widget


class Choice(QComboBox):
    """Titles stand for values. `action` follows the user's choices only."""

    def __init__(
        self, options: Mapping[Any, str], action: Callable[[Any], object], explanation: str = ""
    ) -> None:
        super().__init__()
        self.setFocusPolicy(NO_FOCUS)
        self.setToolTip(tip(explanation))
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(6)
        self._options: dict[Any, str] = {}
        self.offer(options)
        self.activated.connect(lambda: action(self.value))

    @property
    def value(self) -> Any:
        return list(self._options)[self.currentIndex()] if self._options else None

    @property
    def values(self) -> list[Any]:
        return list(self._options)

    def choose(self, value: Any) -> None:
        if value in self._options:
            self.setCurrentIndex(list(self._options).index(value))

    def offer(self, options: Mapping[Any, str]) -> None:
        if list(options.items()) != list(self._options.items()):
            value, self._options = self.value, dict(options)
            self.clear()
            self.addItems(list(options.values()))
            self.choose(value)

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # scrolling the page must not change a setting


def _filled(layout: Any, items: Sequence[QWidget | QLayout]) -> Any:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for item in items:
        (layout.addLayout if isinstance(item, QLayout) else layout.addWidget)(item)
    return layout


def row(*items: QWidget | QLayout) -> QHBoxLayout:
    return _filled(QHBoxLayout(), items)


def column(*items: QWidget | QLayout) -> QVBoxLayout:
    return _filled(QVBoxLayout(), items)


def form(fields: Mapping[str, QWidget | QLayout]) -> QFormLayout:
    layout = _filled(QFormLayout(), [])
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for title, field in fields.items():
        layout.addRow(title, field)
    return layout


def holder(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def folded(title: str, *items: QWidget | QLayout) -> QCollapsible:
    box = QCollapsible(title)
    box.setDuration(0)
    box.toggleButton().setFocusPolicy(NO_FOCUS)
    for layout in (box.layout(), box.content().layout()):
        if layout is not None:
            layout.setContentsMargins(0, 0, 0, 0)
    box.addWidget(holder(column(*items)))
    return box


def show_value(bar: QProgressBar, value: int) -> None:
    """Qt would repaint the whole window on the spot, canvas included."""
    if value != bar.value():
        bar.setUpdatesEnabled(False)
        bar.setValue(value)
        bar.setUpdatesEnabled(True)


class Table(QTableWidget):
    def __init__(self, height: int) -> None:
        super().__init__()
        self.setFocusPolicy(NO_FOCUS)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setFixedHeight(height)
        side, top = self.verticalHeader(), self.horizontalHeader()
        if side is not None and top is not None:
            side.hide()
            side.setDefaultSectionSize(self.fontMetrics().height() + 6)
            top.setStretchLastSection(True)
            top.setResizeContentsPrecision(20)

    def fill(self, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.clearSelection()
        self.setColumnCount(len(titles))
        self.setHorizontalHeaderLabels(titles)
        self.setRowCount(len(rows))
        for y, cells in enumerate(rows):
            for x, cell in enumerate(cells):
                self.setItem(y, x, QTableWidgetItem(cell))
        self.resizeColumnsToContents()


class Page(QScrollArea):
    """One tab. It brings itself up to date only while it is in view."""

    _CALM_MS = 200

    def __init__(self) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        self.setFocusPolicy(NO_FOCUS)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._due = delayed(self, lambda: self.refresh() if self.isVisible() else None)

    def lay_out(self, *items: QWidget | QLayout) -> None:
        layout = column(*items)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.addStretch()
        self.setWidget(holder(layout))

    def refresh(self) -> None:
        """For pages to fill in."""

    def refresh_soon(self) -> None:
        self._due.start(self._CALM_MS)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._due.start(0)


def pixmap(picture: Image.Image) -> QPixmap:
    pixels = picture.convert("RGB").tobytes()
    return QPixmap.fromImage(
        QImage(pixels, *picture.size, 3 * picture.width, QImage.Format.Format_RGB888).copy()
    )


def file_to_open(parent: QWidget, title: str, kinds: str = "") -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, "", kinds)
    return Path(name) if name else None


def folder_to_open(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def file_to_save(parent: QWidget, title: str, project: Path, ending: str) -> Path | None:
    """A free name beside the project is suggested."""
    suggested = project.with_name(project.stem + ending)
    name, _ = QFileDialog.getSaveFileName(parent, title, str(unused_path(suggested)))
    if not name or Path(name).suffix or "." not in ending:
        return Path(name) if name else None
    return unused_path(Path(name + suggested.suffix))  # the dialog has not asked about this name
