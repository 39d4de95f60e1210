"""A small picture of the whole frame, with what is checked and what is in view."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import shapely
from PIL import Image
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QDoubleSpinBox, QMenu, QWidget

from napari_activeloc.boxes import Edges, as_edges
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import padded
from napari_activeloc.images import Frames
from napari_activeloc.images.crops import as_picture
from napari_activeloc.images.intensity import is_photograph
from napari_activeloc.images.sampling import sample_plane
from napari_activeloc.measure.hotspots import DEFAULT_AREA_MM2
from napari_activeloc.session.box_styles import ASKED
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.hotspot_check import describe_hotspot
from napari_activeloc.session.wording import counted
from napari_activeloc.store.area_table import Scope
from napari_activeloc.ui.conventions import CHECKED
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.parts import button, column, holder, paragraph, pixmap, row, tooltip

_SIDE = 120
_SMALLEST_MARK = 4
"""In screen pixels, so that a screenful of a slide can still be seen."""


class Overview(QWidget):
    """A click goes to that place."""

    def __init__(self, controller: ProjectController) -> None:
        super().__init__()
        self._controller = controller
        self._state = controller.state
        self._runner = controller.tasks.runner()
        self._picture = QPixmap()
        self._frame: int | None = None
        """The one whose picture was asked for."""
        self.setToolTip(
            tooltip("Green parts are checked, and the black frame is in view. Click to go there.")
        )

    def refresh(self) -> None:
        frame = self._state.frame
        width, height = self._state.frame_size
        self.setFixedSize(max(round(width * self._scale), 1), max(round(height * self._scale), 1))
        if frame != self._frame and frame is not None:
            self._frame = frame
            self._picture = QPixmap()
            self._runner.run(partial(_thumbnail, self._controller.project.frames, frame), self._show_picture)
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor("grey"))
        painter.drawPixmap(self.rect(), self._picture)
        for region in self._state.checked_regions:
            painter.fillRect(self._rectangle(region), QColor(f"#c0{CHECKED[1:]}"))
        hotspot = self._controller.hotspot_check.hotspot
        visible = self._state.visible
        outlines = [
            (visible, "white", 3),
            (visible, "black", 1),
            (hotspot.region if hotspot else None, ASKED, 2),
        ]
        for outlined, colour, width in outlines:
            if outlined is not None:
                painter.setPen(QPen(QColor(colour), width))
                painter.drawRect(self._rectangle(outlined))
        painter.end()

    def mousePressEvent(self, event: Any) -> None:
        if self._state.frame is not None and event.button() == Qt.MouseButton.LeftButton:
            x = event.position().x() / self._scale
            y = event.position().y() / self._scale
            self._state.go_to(self._state.frame, region=self._state.screenful_around(x, y))

    @property
    def _scale(self) -> float:
        return _SIDE / max(self._state.frame_size)

    def _rectangle(self, region: Edges) -> QRectF:
        shorter = min(region[2] - region[0], region[3] - region[1])
        grown = padded(region, max(_SMALLEST_MARK / self._scale - shorter, 0) / 2)
        x_min, y_min, x_max, y_max = (edge * self._scale for edge in grown)
        return QRectF(x_min, y_min, x_max - x_min, y_max - y_min)

    def _show_picture(self, picture: Image.Image) -> None:
        self._picture = pixmap(picture)
        self.update()


class RegionPanel(QWidget):
    """The overview, how much is checked, and the densest area. For large or partly checked frames."""

    def __init__(self, controller: ProjectController) -> None:
        super().__init__()
        self._controller = controller
        self._state = controller.state
        self.overview = Overview(controller)
        self.summary = paragraph()
        self.area_mm2 = QDoubleSpinBox()
        self.area_mm2.setRange(0.01, 1000)
        self.area_mm2.setValue(DEFAULT_AREA_MM2)
        self.area_mm2.setSuffix(" mm²")
        self.find_hotspot = button(
            "Find the densest",
            lambda: controller.hotspot_check.find(self.area_mm2.value()),
            "Scan the slide, and outline the tissue of this area that holds the most objects.",
        )
        self._hotspot_row = holder(row(self.find_hotspot, self.area_mm2))
        self.setLayout(row(self.overview, column(self.summary, self._hotspot_row)))
        for signal in (
            self._state.boxes_changed,
            self._state.viewport_changed,
            controller.hotspot_check.changed,
        ):
            signal.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        state = self._state
        is_wanted = state.frame is not None and (state.is_large or bool(state.checked_regions))
        self.setHidden(not is_wanted)
        if state.frame is None or not is_wanted:
            return
        self.overview.refresh()
        words = "No part is checked yet."
        if state.checked_regions:
            whole = (0, 0, *state.frame_size)
            area = self._controller.project.areas.working(state.frame)
            left = shapely.area(area.outside(as_edges(state.checked_regions), whole))
            share = 1 - left / (shapely.area(area.within(whole)) or 1)
            words = (
                f"{counted(len(state.checked_regions), 'part')} checked: {100 * share:.3g}% of this frame."
            )
        elif state.frame in self._controller.frame_review.checked:
            words = "All of this frame is checked."
        hotspot = self._controller.hotspot_check.hotspot
        self.summary.setText(f"{words}\n{describe_hotspot(hotspot)}" if hotspot else words)
        self._hotspot_row.setHidden(not state.is_large)


def area_button(view: ProjectView) -> QWidget:
    """A menu of the areas that can be drawn in this project."""
    controller = view.controller
    frames = controller.project.frames
    scopes: dict[Scope, str] = {"frame": "in this frame"}
    if len(frames.sequence(0)) > 1:
        scopes["sequence"] = "in this whole sequence"
    if len(frames.sequence(0)) < len(frames):
        scopes["all"] = "in every image"
    widget = button("Areas", lambda: None, "Draw where to look, or where not to. Counts and exports follow.")
    menu = QMenu(widget)
    for ignore, verb in ((False, "Draw an area to work in"), (True, "Draw an area to ignore")):
        for scope, where in scopes.items():
            title = f"{verb}, {where}" if len(scopes) > 1 else verb
            menu.addAction(title, partial(view.regions.draw_area, ignore, scope))
    menu.addSeparator()
    menu.addAction("Remove the areas shown", controller.editor.remove_areas)
    widget.setMenu(menu)
    return widget


def _thumbnail(frames: Frames, frame: int, progress: Progress) -> Image.Image:
    info = frames.info(frame)
    downsample = max(info.width / _SIDE, info.height / _SIDE, 1)
    rows = np.arange(max(int(info.height / downsample), 1))
    columns = np.arange(max(int(info.width / downsample), 1))
    pixels = sample_plane(frames, frame, [info.depth // 2], rows, columns, downsample)
    return Image.fromarray(pixels) if is_photograph(pixels) else as_picture(pixels)
