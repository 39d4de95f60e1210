"""Small pieces that the pages share. None takes the keyboard from the canvas unless it needs it."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from PIL import Image
from qtpy.QtCore import QObject, QSize, Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

Widget = TypeVar("Widget", bound=QObject)

NO_FOCUS = Qt.FocusPolicy.NoFocus
_ANY_HEIGHT = 2**24 - 1
"""Qt's largest."""


def with_properties(kind: type[Widget], **properties: Any) -> Widget:
    """Qt takes properties as keywords, though its type stubs do not say so."""
    return kind(**properties)


def tooltip(text: str) -> str:
    """Tooltips are rich text, which wraps. Names in them must stay text."""
    return f"<p>{html.escape(text)}</p>" if text else ""


def paragraph(words: str = "", bold: bool = False) -> QLabel:
    label = QLabel(words)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    label.setStyleSheet("font-weight: bold" if bold else "")
    return label


class Lines(QLabel):
    """Words that change, in room for so many lines. What is around them then stays where it is."""

    def __init__(self, count: int, may_grow: bool = False) -> None:
        super().__init__()
        self._count = count
        self._may_grow = may_grow
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._fit_font()

    def changeEvent(self, event: Any) -> None:
        super().changeEvent(event)
        self._fit_font()  # napari's style sheet brings another font

    def _fit_font(self) -> None:
        # Measured on laid-out text, whose lines can be a pixel higher than the font's rounded spacing.
        height = self.fontMetrics().size(0, "\n".join("x" * self._count)).height() + 2
        self.setMinimumHeight(height)
        self.setMaximumHeight(_ANY_HEIGHT if self._may_grow else height)


def button(title: str, action: Callable[[], object], explanation: str = "") -> QPushButton:
    widget = QPushButton(title)
    widget.setFocusPolicy(NO_FOCUS)
    widget.setToolTip(tooltip(explanation))
    widget.clicked.connect(lambda: action())
    return widget


def checkbox(title: str, action: Callable[[bool], object], explanation: str = "") -> QCheckBox:
    """`action` follows the user's clicks only."""
    widget = QCheckBox(title)
    widget.setFocusPolicy(NO_FOCUS)
    widget.setToolTip(tooltip(explanation))
    widget.clicked.connect(lambda: action(widget.isChecked()))
    return widget


class Choice(QComboBox):
    """Titles stand for values. `action` follows the user's choices only."""

    def __init__(
        self, options: Mapping[Any, str], action: Callable[[Any], object], explanation: str = ""
    ) -> None:
        super().__init__()
        self.setFocusPolicy(NO_FOCUS)
        self.setToolTip(tooltip(explanation))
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
            value = self.value
            self._options = dict(options)
            self.clear()
            self.addItems(list(options.values()))
            self.choose(value)

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # scrolling the page must not change a setting


def _filled(layout: Any, items: Sequence[QWidget | QLayout]) -> Any:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for item in items:
        if isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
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
    """A layout as a widget, which can be hidden."""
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

    def let_grow(is_open: bool) -> None:
        """superqt keeps the height that it had on opening, which would squash a fold inside it."""
        if is_open:
            box.content().setMaximumHeight(_ANY_HEIGHT)

    box.toggled.connect(let_grow)
    return box


def show_value(bar: QProgressBar, value: int) -> None:
    """Qt would repaint the whole window on the spot, canvas included."""
    if value != bar.value():
        bar.setUpdatesEnabled(False)
        bar.setValue(value)
        bar.setUpdatesEnabled(True)


class Table(QTableWidget):
    """Rows of text that can be selected, but not edited. It is at least `height` high."""

    def __init__(self, height: int) -> None:
        super().__init__()
        self.setFocusPolicy(NO_FOCUS)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setMinimumHeight(height)
        side = self.verticalHeader()
        top = self.horizontalHeader()
        if side is not None and top is not None:
            side.hide()
            side.setDefaultSectionSize(self.fontMetrics().height() + 6)
            top.setStretchLastSection(True)
            top.setResizeContentsPrecision(20)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def selected_rows(self) -> list[int]:
        return sorted({index.row() for index in self.selectedIndexes()})

    def fill(self, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.clearSelection()
        self.setColumnCount(len(titles))
        self.setHorizontalHeaderLabels(titles)
        self.setRowCount(len(rows))
        for y, cells in enumerate(rows):
            for x, cell in enumerate(cells):
                self.setItem(y, x, QTableWidgetItem(cell))
        self.resizeColumnsToContents()


def pixmap(picture: Image.Image) -> QPixmap:
    pixels = picture.convert("RGB").tobytes()
    return QPixmap.fromImage(
        QImage(pixels, *picture.size, 3 * picture.width, QImage.Format.Format_RGB888).copy()
    )
