"""The rows of a page of events."""

from __future__ import annotations

from typing import Any

from qtpy.QtCore import QRect, Qt
from qtpy.QtGui import QColor, QPainter, QRegion
from qtpy.QtWidgets import QWidget

from napari_activeloc.session.event_gallery import ROWS
from napari_activeloc.session.event_review import EventReview
from napari_activeloc.ui.conventions import RIGHT, WRONG
from napari_activeloc.ui.widgets.parts import pixmap, tooltip

_MARK_WIDTH = 16
_LEAST_SIDE = 36


class EventRows(QWidget):
    """Time runs from left to right. A click unticks a row, and a right click shows it in the image."""

    def __init__(self, review: EventReview) -> None:
        super().__init__()
        self._review = review
        self._gallery = review.gallery
        self.setMinimumHeight(ROWS * _LEAST_SIDE)
        self.setToolTip(tooltip("Click a row that shows no such event. Right-click to see it in the image."))
        self._gallery.changed.connect(self._repaint)

    @property
    def _columns(self) -> int:
        return max([1, *map(len, self._gallery.rows)])

    def place(self, row: int, column: int) -> QRect:
        """Rows keep their places from page to page. Short ones get larger pictures."""
        pitch = self.height() // ROWS
        side = min((self.width() - _MARK_WIDTH) // self._columns, pitch - 2)
        return QRect(_MARK_WIDTH + column * side, row * pitch, side - 1, side - 1)

    def paintEvent(self, event: Any) -> None:
        gallery = self._gallery
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for row, (each, stills) in enumerate(zip(gallery.page.events, gallery.rows, strict=True)):
                is_wrong = each.id in gallery.wrong
                first = self.place(row, 0)
                mark = QRect(0, first.top(), _MARK_WIDTH - 2, first.height())
                painter.setOpacity(1)
                painter.fillRect(mark, QColor(WRONG if is_wrong else RIGHT))
                painter.drawText(mark, Qt.AlignmentFlag.AlignCenter, "×" if is_wrong else "✓")
                painter.setOpacity(0.35 if is_wrong else 1)
                for column, still in enumerate(stills):
                    painter.drawPixmap(self.place(row, column), pixmap(still.picture))
        pictures = self.place(0, 0).united(self.place(ROWS - 1, max(self._columns - 2, 0)))
        if QRegion(pictures).subtracted(self.visibleRegion()).isEmpty():
            gallery.note_shown()

    def mousePressEvent(self, event: Any) -> None:
        row = int(event.position().y()) // self.place(1, 0).top()
        if event.button() == Qt.MouseButton.LeftButton:
            self._gallery.toggle(row)
        elif row < len(self._gallery.page.events):
            self._review.show(self._gallery.page.events[row])

    def _repaint(self) -> None:
        self.update()
