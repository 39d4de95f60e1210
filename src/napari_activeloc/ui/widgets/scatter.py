"""A scatter plot of objects, or their histogram, in which a click picks one and a drag gates several."""

from __future__ import annotations

from typing import Any

import numpy as np
from qtpy.QtCore import QRectF, Signal
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF

from napari_activeloc.session.box_styles import ASKED
from napari_activeloc.ui.widgets.charts import _Chart

_MOST_DOTS = 5000
_BINS = 40
_CLICK = 0.015
"""A drag over less than this share of the plot is a click."""


class ScatterChart(_Chart):
    """Its signals give rows of what was plotted."""

    picked = Signal(int)
    gated = Signal(object)

    def __init__(self) -> None:
        super().__init__("Click a dot to see its object. Drag over several to gate them.")
        self.setFixedHeight(240)
        self._places = np.empty((0, 2))
        self._is_histogram = False
        self._colour = "white"
        self._words = "", ""
        self._gate: np.ndarray | None = None

    def plot(self, xs: np.ndarray, ys: np.ndarray | None, colour: str) -> None:
        """Without `ys`, a histogram."""
        values = np.column_stack([xs, xs if ys is None else ys])
        finite = values[np.isfinite(values).all(1)]
        low, high = (finite.min(0), finite.max(0)) if len(finite) else (np.zeros(2), np.ones(2))
        self._places = 0.02 + 0.96 * (values - low) / np.maximum(high - low, 1e-12)
        self._is_histogram = ys is None
        self._colour = colour
        across, up = (f"{start:.4g} to {end:.4g}" for start, end in zip(low, high, strict=True))
        self._words = "" if ys is None else f"up: {up}", f"across: {across}"
        self._gate = None
        self.update()

    def mousePressEvent(self, event: Any) -> None:
        self._gate = np.array([self._place(event)] * 2)

    def mouseMoveEvent(self, event: Any) -> None:
        if self._gate is not None:
            self._gate[1] = self._place(event)
            self.update()

    def mouseReleaseEvent(self, event: Any) -> None:
        if self._gate is None or not np.isfinite(self._places).all(1).any():
            return
        self._gate[1] = self._place(event)
        axes = slice(1 if self._is_histogram else 2)
        places, gate = self._places[:, axes], self._gate[:, axes]
        if np.ptp(gate, axis=0).max() < _CLICK:
            self._gate = None
            self.gated.emit(np.empty(0, int))
            self.picked.emit(int(np.nanargmin(np.linalg.norm(places - gate[0], axis=1))))
        else:
            self.gated.emit(np.flatnonzero(((places >= gate.min(0)) & (places <= gate.max(0))).all(1)))
        self.update()

    def _place(self, event: Any) -> tuple[float, float]:
        area = self._area()
        return self._across(event), float(
            np.clip((area.bottom() - event.position().y()) / area.height(), 0, 1)
        )

    def _draw(self, painter: QPainter) -> tuple[str, str]:
        places = self._places[np.isfinite(self._places).all(1)]
        if self._is_histogram:
            counts, edges = np.histogram(places[:, 0], _BINS, (0, 1))
            for left, count in zip(edges, counts / max(counts.max(), 1), strict=False):
                painter.fillRect(
                    QRectF(self._point(left, count), self._point(left + 0.9 / _BINS, 0)), QColor(self._colour)
                )
        else:
            painter.setPen(QPen(QColor(self._colour), 3))
            painter.drawPoints(
                QPolygonF([self._point(*each) for each in places[:: len(places) // _MOST_DOTS + 1]])
            )
        if self._gate is not None:
            (left, bottom), (right, top) = self._gate
            bottom, top = (0, 1) if self._is_histogram else (bottom, top)
            painter.setPen(QPen(QColor(ASKED), 1.5))
            painter.drawRect(QRectF(self._point(left, top), self._point(right, bottom)).normalized())
        return self._words
