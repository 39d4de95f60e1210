"""A sequence's tracks against time."""

from __future__ import annotations

from typing import Any

import numpy as np
from qtpy.QtCore import QRectF, QSize, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QScrollArea, QWidget

from napari_activeloc.session.state import AnnotationState
from napari_activeloc.session.track_review import TrackReview
from napari_activeloc.tracking.view import Track
from napari_activeloc.ui.conventions import WRONG
from napari_activeloc.ui.widgets.parts import NO_FOCUS, tooltip

ROW_HEIGHT = 14
_TO_THE_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_HEIGHT = 100
_NUMBER_WIDTH = 52


class TimelineView(QScrollArea):
    """One row for each track. A click selects the track and goes to that frame."""

    def __init__(self, review: TrackReview, state: AnnotationState) -> None:
        super().__init__()
        self._review = review
        self._selected: int | None = None
        self.rows = _Rows(review, state)
        self.setWidget(self.rows)
        self.setWidgetResizable(True)
        self.setFocusPolicy(NO_FOCUS)
        self.setMinimumHeight(_HEIGHT)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        review.changed.connect(self._refresh)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def _refresh(self) -> None:
        tracks = self.rows.tracks
        self.rows.setMinimumHeight(ROW_HEIGHT * len(tracks))
        if self._selected != self._review.selected:
            self._selected = self._review.selected
            for row in (row for row, track in enumerate(tracks) if track.number == self._selected):
                self.ensureVisible(0, row * ROW_HEIGHT, 0, 2 * ROW_HEIGHT)
        self.rows.update()


class _Rows(QWidget):
    """Paints only the rows that are in view, and at most one mark for each pixel across."""

    def __init__(self, review: TrackReview, state: AnnotationState) -> None:
        super().__init__()
        self._review = review
        self._state = state
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setToolTip(
            tooltip(
                "Each bar is a track. White marks are your boxes, and an orange line is a doubtful stretch."
            )
        )

    @property
    def tracks(self) -> list[Track]:
        return self._review.view.tracks if self._review.view else []

    @property
    def _sequence(self) -> range:
        return self._review.view.sequence if self._review.view else range(1)

    @property
    def _span(self) -> int:
        """The width that is left for the bars."""
        return max(self.width() - _NUMBER_WIDTH, 1)

    def x_of(self, time: float) -> float:
        return _NUMBER_WIDTH + time * self._span / len(self._sequence)

    def paintEvent(self, event: Any) -> None:
        review = self._review
        first = event.rect().top() // ROW_HEIGHT
        with QPainter(self) as painter:
            painter.fillRect(event.rect(), QColor(128, 128, 128, 36))
            if review.watched is not None:
                watched = np.arange(review.watched[0], review.watched[1] + 1, self._sequence.step)
                self._paint_frames(painter, watched, 0, self.height(), QColor(128, 128, 128, 70))
            for row, track in enumerate(self.tracks[first : event.rect().bottom() // ROW_HEIGHT + 1], first):
                top = row * ROW_HEIGHT
                if track.number in (review.selected, review.partner):
                    shade = QColor(255, 255, 255, 90 if track.number == review.selected else 40)
                    painter.fillRect(QRectF(0, top, self.width(), ROW_HEIGHT), shade)
                self._paint_frames(painter, track.frames, top + 2, 7, QColor(review.colour_of(track)))
                self._paint_frames(painter, track.keyframes, top + 2, 4, QColor("white"))
                self._paint_frames(painter, track.doubtful, top + 10, 3, QColor(WRONG))
                label = QRectF(0, top, _NUMBER_WIDTH - 4, ROW_HEIGHT)
                painter.drawText(label, _TO_THE_RIGHT, str(track.number))
            if self._state.frame is not None and self._state.frame in self._sequence:
                now = self.x_of(self._sequence.index(self._state.frame) + 0.5)
                painter.fillRect(QRectF(now, 0, 1, self.height()), self.palette().windowText())

    def mousePressEvent(self, event: Any) -> None:
        row = int(event.position().y()) // ROW_HEIGHT
        if row < len(self.tracks):
            self._review.select_in(self._frame_at(event.position().x()), self.tracks[row].number)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        if self._review.view is not None and event.position().x() >= _NUMBER_WIDTH:
            self._state.frame_requested.emit(self._frame_at(event.position().x()))

    def _frame_at(self, x: float) -> int:
        time = int((x - _NUMBER_WIDTH) * len(self._sequence) / self._span)
        return self._sequence[min(max(time, 0), len(self._sequence) - 1)]

    def _paint_frames(
        self, painter: QPainter, frames: np.ndarray, top: int, height: int, colour: QColor
    ) -> None:
        sequence = self._sequence
        cells = min(len(sequence), self._span)
        marked = np.zeros(cells + 2, np.int8)
        marked[1 + (frames - sequence.start) // sequence.step * cells // len(sequence)] = 1
        bounds = _NUMBER_WIDTH + np.flatnonzero(np.diff(marked)).reshape(-1, 2) * self._span / cells
        for left, right in bounds.tolist():
            painter.fillRect(QRectF(left, top, right - left, height), colour)
