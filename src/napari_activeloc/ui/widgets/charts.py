"""Small charts, drawn with Qt alone so that they cost the window no time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.ui.conventions import RIGHT, WRONG
from napari_activeloc.ui.widgets.parts import tooltip

_TEXT_HEIGHT = 16
_BINS = 20
_MOST_MARKS = 400
"""About one for each pixel across a chart."""
_THRESHOLD_RANGE = (0.01, 0.999)


class Series(NamedTuple):
    """Values by frame, drawn as bars or as dots."""

    values: Mapping[int, float]
    colour: str
    as_bars: bool

    @property
    def top(self) -> float:
        return max(self.values.values(), default=0)


class _Chart(QWidget):
    """A strip with a line of text above it. Places in it run from 0 to 1, across and up."""

    def __init__(self, explanation: str) -> None:
        super().__init__()
        self.setFixedHeight(76)
        self.setToolTip(tooltip(explanation))
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self._area(), QColor(128, 128, 128, 36))
            left, right = self._draw(painter)
            painter.setPen(self._text_colour())
            line = QRectF(3, 0, self.width() - 6, _TEXT_HEIGHT + 2)
            painter.drawText(line, Qt.AlignmentFlag.AlignLeft, left)
            painter.drawText(line, Qt.AlignmentFlag.AlignRight, right)

    def _draw(self, painter: QPainter) -> tuple[str, str]:
        """Returns the words above its two corners."""
        raise NotImplementedError

    def _area(self) -> QRectF:
        return QRectF(3, _TEXT_HEIGHT + 2, self.width() - 6, self.height() - _TEXT_HEIGHT - 6)

    def _point(self, across: float, up: float) -> QPointF:
        area = self._area()
        return QPointF(area.left() + across * area.width(), area.bottom() - up * area.height())

    def _across(self, event: Any) -> float:
        area = self._area()
        return float(np.clip((event.position().x() - area.left()) / area.width(), 0, 1))

    def _text_colour(self) -> QColor:
        return self.palette().color(self.foregroundRole())


class FrameChart(_Chart):
    """Values for each frame. A click asks for that frame."""

    picked = Signal(int)

    def __init__(self, title: str, unit: str, explanation: str) -> None:
        super().__init__(explanation)
        self._title = title
        self._unit = unit
        self._frame_count = 1
        self._current: int | None = None
        self._series: list[Series] = []

    def plot(self, frame_count: int, series: Sequence[Series], current: int | None) -> None:
        self._frame_count = frame_count
        self._current = current
        thinned = [each._replace(values=_thinned(each.values, frame_count)) for each in series]
        self._series = sorted(thinned, key=lambda each: -each.top)  # tall bars go behind
        self.update()

    def mousePressEvent(self, event: Any) -> None:
        """Among many frames, a bar within a few pixels is what was meant."""
        clicked = min(int(self._across(event) * self._frame_count), self._frame_count - 1)
        with_bars = [frame for each in self._series if each.as_bars for frame in each.values]
        nearest = min(with_bars, key=lambda frame: abs(frame - clicked), default=clicked)
        is_close = abs(nearest - clicked) <= 3 * self._frame_count / self.width()
        self.picked.emit(nearest if is_close else clicked)

    def _draw(self, painter: QPainter) -> tuple[str, str]:
        top = max((each.top for each in self._series), default=0)
        bar_width = float(np.clip(0.7 * self._area().width() / self._frame_count, 1.5, 12))
        for values, colour, as_bars in self._series:
            cap = Qt.PenCapStyle.FlatCap if as_bars else Qt.PenCapStyle.RoundCap
            painter.setPen(QPen(QColor(colour), bar_width if as_bars else 4, Qt.PenStyle.SolidLine, cap))
            for frame, value in values.items():
                across = (frame + 0.5) / self._frame_count
                up = value / (top or 1)
                if as_bars:
                    painter.drawLine(self._point(across, 0), self._point(across, max(up, 0.02)))
                else:
                    painter.drawPoint(self._point(across, up))
        if self._current is not None:
            painter.setPen(QPen(self._text_colour(), 1, Qt.PenStyle.DotLine))
            across = (self._current + 0.5) / self._frame_count
            painter.drawLine(self._point(across, 0), self._point(across, 1))
        scale = f"{top:.2g}" if top < 10 else f"{top:,.0f}"
        return self._title, f"up to {scale}{self._unit}" if top else ""


def _thinned(values: Mapping[int, float], frame_count: int) -> dict[int, float]:
    """The largest value in each stretch of frames."""
    ascending = sorted(values, key=values.__getitem__)
    by_stretch = {_MOST_MARKS * frame // frame_count: frame for frame in ascending}
    return {frame: values[frame] for frame in by_stretch.values()}


class ScoreChart(_Chart):
    """The scores of objects and of wrong candidates, and a threshold that can be dragged (Yao, Fig. 3)."""

    dragged = Signal(float)

    def __init__(self) -> None:
        super().__init__(
            "The scores that real objects (blue) and wrong boxes (red) got before you corrected them. "
            "Boxes to the right of the line are proposed. Drag it to see more or fewer."
        )
        self._calibration: ScoreCalibration | None = None
        self._dragged_to: float | None = None

    def plot(self, calibration: ScoreCalibration | None) -> None:
        self._calibration = calibration
        self.update()

    def mousePressEvent(self, event: Any) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        if self._calibration is not None:
            self._dragged_to = float(np.clip(self._across(event), *_THRESHOLD_RANGE))
            self.dragged.emit(self._dragged_to)
            self.update()

    def mouseReleaseEvent(self, event: Any) -> None:
        if self._calibration is not None and self._dragged_to is not None:
            self._calibration = replace(self._calibration, threshold=self._dragged_to)
            self._dragged_to = None

    def _draw(self, painter: QPainter) -> tuple[str, str]:
        if self._calibration is None:
            return "Scores", ""
        held_out = self._calibration.held_out
        of_objects = [score for frame in held_out for score in frame.objects]
        of_wrong = [score for frame in held_out for score in frame.wrong]
        # The square root keeps the few doubtful scores visible beside the many sure ones.
        heights = np.sqrt([np.histogram(scores, _BINS, (0, 1))[0] for scores in (of_objects, of_wrong)])
        for bins, colour in zip(heights / max(heights.max(), 1), (RIGHT, WRONG), strict=True):
            steps = [
                self._point((n + side) / _BINS, up) for n, up in enumerate(bins.tolist()) for side in (0, 1)
            ]
            fill = QColor(colour)
            fill.setAlpha(96)
            painter.setPen(QColor(colour))
            painter.setBrush(fill)
            painter.drawPolygon(QPolygonF([self._point(0, 0), *steps, self._point(1, 0)]))
        threshold = self._calibration.threshold if self._dragged_to is None else self._dragged_to
        painter.setPen(QPen(self._text_colour(), 2))
        painter.drawLine(self._point(threshold, 0), self._point(threshold, 1))
        return "Scores: wrong (red), right (blue)", f"threshold {threshold:.2f}"
