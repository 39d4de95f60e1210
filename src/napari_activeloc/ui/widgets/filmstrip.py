"""The filmstrip of the track or event under review."""

from __future__ import annotations

from typing import Any

from qtpy.QtCore import QRect, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QWidget

from napari_activeloc.session.filmstrip import LENGTH, SIDE
from napari_activeloc.session.sequence_review import SequenceReview
from napari_activeloc.session.state import AnnotationState
from napari_activeloc.ui.widgets.parts import pixmap, tooltip

_COLUMNS = LENGTH // 2
_PITCH = SIDE + 2


class Filmstrip(QWidget):
    """Crops in two rows, each with its frame's number. A click goes to that frame."""

    def __init__(self, review: SequenceReview, state: AnnotationState) -> None:
        super().__init__()
        self._review = review
        self._state = state
        self._pictures: list[tuple[int, QPixmap]] = []
        self.setToolTip(tooltip("Click a picture to go to its frame."))
        self.setFixedHeight(2 * _PITCH)
        review.stills_changed.connect(self._take_stills)
        state.frame_changed.connect(self._follow_frame)

    def place(self, index: int) -> QRect:
        row, column = divmod(index, _COLUMNS)
        return QRect(column * _PITCH, row * _PITCH, SIDE, SIDE)

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            for index, (frame, picture) in enumerate(self._pictures):
                place = self.place(index)
                painter.drawPixmap(place, picture)
                label = painter.boundingRect(place, Qt.AlignmentFlag.AlignBottom, f" {frame} ")
                painter.fillRect(label, QColor(0, 0, 0, 150))
                painter.setPen(QPen(QColor("white"), 2))
                painter.drawText(label, 0, f" {frame} ")
                if frame == self._state.frame:
                    painter.drawRect(place.adjusted(1, 1, -1, -1))

    def mousePressEvent(self, event: Any) -> None:
        for index, (frame, _) in enumerate(self._pictures):
            if self.place(index).contains(event.position().toPoint()):
                self._state.frame_requested.emit(frame)

    def _take_stills(self) -> None:
        self._pictures = [(still.frame, pixmap(still.picture)) for still in self._review.stills]
        self.update()

    def _follow_frame(self) -> None:
        self.update()
