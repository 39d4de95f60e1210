"""Small charts, drawn with Qt alone so that they cost the window no time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_activeloc.inference.calibration import WEAK
from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.ui.widgets.parts import tip

OBJECTS, WRONG = "#56b4e9", "#d55e00"
_TEXT = 16
_BINS = 20

Series = tuple[Mapping[int, float], str, bool]
"""Values by frame, their colour, and whether they are drawn as bars or as dots."""


class _Chart(QWidget):
    def __init__(self, explanation: str) -> None:
        super().__init__()
        self.setFixedHeight(84)
        self.setToolTip(tip(explanation))
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def _area(self) -> QRectF:
        return QRectF(3, _TEXT + 2, self.width() - 6, self.height() - _TEXT - 6)

    def _at(self, across: float, up: float) -> QPointF:
        area = self._area()
        return QPointF(area.left() + across * area.width(), area.bottom() - up * area.height())

    def _across(self, event: Any) -> float:
        return float(np.clip((event.position().x() - self._area().left()) / self._area().width(), 0, 1))

    def _ink(self) -> QColor:
        return self.palette().color(self.foregroundRole())

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self._area(), QColor(128, 128, 128, 36))
            left, right = self._draw(painter)
            painter.setPen(self._ink())
            for words, side in ((left, Qt.AlignmentFlag.AlignLeft), (right, Qt.AlignmentFlag.AlignRight)):
                painter.drawText(QRectF(3, 0, self.width() - 6, _TEXT + 2), side, words)

    def _draw(self, painter: QPainter) -> tuple[str, str]:
        """Returns the words above its two corners."""
        raise NotImplementedError


class FrameChart(_Chart):
    """Values for each frame. A click asks for that frame."""

    picked = Signal(int)

    def __init__(self, title: str, unit: str, explanation: str) -> None:
        super().__init__(explanation)
        self._title, self._unit = title, unit
        self._frames, self._current, self._top = 1, -1, 0.0
        self._series: list[Series] = []

    def plot(self, frames: int, series: Sequence[Series], current: int | None) -> None:
        self._frames, self._current = frames, -1 if current is None else current
        self._top = max((value for values, _, _ in series for value in values.values()), default=0)
        self._series = [(_thinned(values, frames), colour, bars) for values, colour, bars in series]
        self._series.sort(key=lambda one: -max(one[0].values(), default=0))  # tall bars go behind
        self.update()

    def mousePressEvent(self, event: Any) -> None:
        """Among many frames, a bar within a few pixels is what was meant."""
        frame = min(int(self._across(event) * self._frames), self._frames - 1)
        barred = [number for values, _, bars in self._series if bars for number in values]
        nearest = min(barred, key=lambda number: abs(number - frame), default=frame)
        self.picked.emit(nearest if abs(nearest - frame) <= 3 * self._frames / self.width() else frame)

    def _draw(self, painter: QPainter) -> tuple[str, str]:
        width = min(max(0.7 * self._area().width() / self._frames, 1.5), 12)
        for values, colour, bars in self._series:
            cap = Qt.PenCapStyle.FlatCap if bars else Qt.PenCapStyle.RoundCap
            painter.setPen(QPen(QColor(colour), width if bars else 4, Qt.PenStyle.SolidLine, cap))
            for frame, value in values.items():
                across, up = (frame + 0.5) / self._frames, value / (self._top or 1)
                if bars:
                    painter.drawLine(self._at(across, 0), self._at(across, max(up, 0.02)))
                else:
                    painter.drawPoint(self._at(across, up))
        if self._current >= 0:
            painter.setPen(QPen(self._ink(), 1, Qt.PenStyle.DotLine))
            across = (self._current + 0.5) / self._frames
            painter.drawLine(self._at(across, 0), self._at(across, 1))
        return self._title, f"up to {self._top:.3g}{self._unit}" if self._top else ""


def _thinned(values: Mapping[int, float], frames: int) -> dict[int, float]:
    """The largest value in each of a few hundred stretches."""
    by_stretch = {400 * frame // frames: frame for frame in sorted(values, key=values.__getitem__)}
    return {frame: values[frame] for frame in by_stretch.values()}


class ScoreChart(_Chart):
    """The scores of objects and of wrong candidates, and a threshold that can be dragged (Yao, Fig. 3)."""

    dragged = Signal(float)

    def __init__(self) -> None:
        super().__init__(
            "The scores that real objects (blue) and wrong boxes (red) got before you corrected them. "
            "Boxes to the right of the line are proposed. Drag it to see more or fewer."
        )
        self._judge: ScoreCalibration | None = None
        self._held: float | None = None

    def plot(self, judge: ScoreCalibration | None) -> None:
        self._judge = judge
        self.update()

    def mousePressEvent(self, event: Any) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        if self._judge:
            self._held = float(np.clip(self._across(event), WEAK / 5, 0.999))
            self.dragged.emit(self._held)
            self.update()

    def mouseReleaseEvent(self, event: Any) -> None:
        if self._judge and self._held is not None:
            self._judge, self._held = replace(self._judge, threshold=self._held), None

    def _draw(self, painter: QPainter) -> tuple[str, str]:
        if self._judge is None:
            return "Scores", ""
        trials = self._judge.held_out
        groups = [s for trial in trials for s in trial.objects], [s for trial in trials for s in trial.wrong]
        # The square root keeps the few doubtful scores visible beside the many sure ones.
        heights = np.sqrt([np.histogram(scores, _BINS, (0, 1))[0] for scores in groups])
        for bins, colour in zip(heights / max(heights.max(), 1), (OBJECTS, WRONG), strict=True):
            steps = [
                self._at((n + side) / _BINS, up) for n, up in enumerate(bins.tolist()) for side in (0, 1)
            ]
            painter.setPen(QColor(colour))
            painter.setBrush(QColor("#60" + colour[1:]))
            painter.drawPolygon(QPolygonF([self._at(0, 0), *steps, self._at(1, 0)]))
        threshold = self._judge.threshold if self._held is None else self._held
        painter.setPen(QPen(self._ink(), 2))
        painter.drawLine(self._at(threshold, 0), self._at(threshold, 1))
        return "Scores: wrong (red), right (blue)", f"threshold {threshold:.2f}"
