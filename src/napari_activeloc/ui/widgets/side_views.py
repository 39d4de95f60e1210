"""The two side views of a z stack."""

from __future__ import annotations

from typing import Any

from qtpy.QtCore import QLineF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QWidget

from napari_activeloc.session.side_views import Cut, SideViews
from napari_activeloc.ui.widgets.parts import pixmap, tooltip

_HEIGHT = 130
_GAP = 4
_TITLES = (" x and z", " y and z")
_GUIDE = QColor(255, 255, 255, 110)


class SideViewPictures(QWidget):
    """They follow the pointer on the image. A click goes to that plane."""

    def __init__(self, views: SideViews) -> None:
        super().__init__()
        self._views = views
        self.setFixedHeight(_HEIGHT)
        self.setToolTip(tooltip("The stack from the side, through the pointer. Click to go to a plane."))
        views.changed.connect(self._repaint)

    def paintEvent(self, event: Any) -> None:
        width = (self.width() - _GAP) / 2
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for cut in self._views.cuts:
                place = QRectF(cut.axis * (width + _GAP), 0, width, _HEIGHT)
                painter.setClipRect(place)
                painter.save()
                painter.translate(place.topLeft())
                painter.scale(width / cut.picture.width, _HEIGHT / cut.picture.height)
                self._paint_cut(painter, cut)
                painter.restore()
                painter.setPen(QColor("white"))
                painter.drawText(place, Qt.AlignmentFlag.AlignTop, _TITLES[cut.axis])

    def mousePressEvent(self, event: Any) -> None:
        if self._views.cuts:
            self._views.go_to_plane(int(event.position().y() / _HEIGHT * self._views.cuts[0].picture.height))

    def _paint_cut(self, painter: QPainter, cut: Cut) -> None:
        """In the picture's pixels. A pen of no width stays one screen pixel wide."""
        painter.drawPixmap(0, 0, pixmap(cut.picture))
        painter.setPen(QPen(_GUIDE, 0, Qt.PenStyle.DotLine))
        pointer = self._views.point[cut.axis] - cut.start
        painter.drawLine(QLineF(pointer, 0, pointer, cut.picture.height))
        if (plane := self._views.plane) is not None:
            painter.drawLine(QLineF(0, plane + 0.5, cut.picture.width, plane + 0.5))
        for (left, top, right, bottom), colour in self._views.marks(cut):
            painter.setPen(QPen(QColor(colour), 0))
            painter.drawRect(QRectF(left, top, right - left, bottom - top))

    def _repaint(self) -> None:
        self.update()
