"""Crops side by side, with their marks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from qtpy.QtCore import QRect, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QWidget

from napari_activeloc.images.crops import Crop
from napari_activeloc.project.questions import Answer
from napari_activeloc.session.box_styles import ASKED, UNSURE
from napari_activeloc.ui.conventions import RIGHT
from napari_activeloc.ui.widgets.parts import pixmap

_MARKS = {"yes": ("✓", RIGHT), "maybe": ("?", UNSURE)}
_BADGE = 22


class GalleryItem(NamedTuple):
    """One picture of a gallery."""

    crop: Crop
    caption: str = ""
    answer: Answer = "no"


class Gallery(QWidget):
    """A grid of square pictures that never scrolls. A click gives the picture's place in it."""

    left_clicked = Signal(int)
    right_clicked = Signal(int)
    drawn_whole = Signal()
    """It was painted with no part out of view."""

    def __init__(self) -> None:
        super().__init__()
        self._items: Sequence[GalleryItem] = []
        self._pixmaps: list[QPixmap] = []
        self._current: int | None = None
        self._columns = 1
        self._side = 1

    def arrange(self, columns: int, rows: int, side: int) -> None:
        self._columns = columns
        self._side = side
        self.setFixedHeight(rows * side)
        self.update()

    def show_items(self, items: Sequence[GalleryItem], current: int | None) -> None:
        if [id(each.crop) for each in items] != [id(each.crop) for each in self._items]:
            self._pixmaps = [pixmap(each.crop.picture) for each in items]
        self._items = items
        self._current = current
        self.update()

    def cell(self, place: int) -> QRect:
        row, column = divmod(place, self._columns)
        left = (self.width() - self._columns * self._side) // 2
        return QRect(left + column * self._side, row * self._side, self._side, self._side).adjusted(
            2, 2, -2, -2
        )

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for place in range(len(self._items)):
                self._draw(painter, place)
        visible = self.visibleRegion().boundingRect()
        if self._items and all(visible.contains(self.cell(place)) for place in range(len(self._items))):
            self.drawn_whole.emit()

    def mousePressEvent(self, event: Any) -> None:
        signal = self.right_clicked if event.button() == Qt.MouseButton.RightButton else self.left_clicked
        for place in range(len(self._items)):
            if self.cell(place).contains(event.position().toPoint()):
                signal.emit(place)

    def _draw(self, painter: QPainter, place: int) -> None:
        crop, caption, answer = self._items[place]
        cell = self.cell(place)
        painter.drawPixmap(cell, self._pixmaps[place])
        x_min, y_min, x_max, y_max = (edge * cell.width() / crop.picture.width for edge in crop.edges)
        painter.setPen(QColor(ASKED))
        painter.drawRect(QRectF(cell.left() + x_min, cell.top() + y_min, x_max - x_min, y_max - y_min))
        if caption:
            metrics = self.fontMetrics()
            strip = cell.adjusted(0, cell.height() - metrics.height(), 0, 0)
            painter.fillRect(strip, QColor(0, 0, 0, 170))
            painter.setPen(QColor("white"))
            words = metrics.elidedText(caption, Qt.TextElideMode.ElideRight, cell.width())
            painter.drawText(strip, Qt.AlignmentFlag.AlignCenter, words)
        if answer in _MARKS:
            sign, colour = _MARKS[answer]
            painter.setPen(QPen(QColor(colour), 4))
            painter.drawRect(cell.adjusted(2, 2, -2, -2))
            badge = QRect(cell.left(), cell.top(), _BADGE, _BADGE)
            painter.fillRect(badge, QColor(colour))
            painter.setPen(QColor("black"))
            painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, sign)
        if place == self._current:
            painter.setPen(QPen(self.palette().color(self.foregroundRole()), 2))
            painter.drawRect(cell.adjusted(-1, -1, 1, 1))
