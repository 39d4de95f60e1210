"""A grid of crops, filled in the background."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_activeloc.boxes import Edges
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images.crops import Crop, as_picture, crop
from napari_activeloc.measure.tracks import FrameBox
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.ui.conventions import PROPOSED
from napari_activeloc.ui.widgets.parts import NO_FOCUS, pixmap, tooltip

SIDE = 80
COLUMNS = 4

Crops = dict[tuple[int, Edges], Crop]
"""By frame and place."""


class Gallery(QListWidget):
    """One page of boxes as small pictures. A click gives the picture's place on the page."""

    left_clicked = Signal(int)
    right_clicked = Signal(int)

    def __init__(self, controller: ProjectController, rows: int) -> None:
        super().__init__()
        self._project = controller.project
        self._runner = controller.tasks.runner()
        self.page_size = rows * COLUMNS
        self._crops: Crops = {}
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.setFocusPolicy(NO_FOCUS)
        self.setIconSize(QSize(SIDE, SIDE))
        self.setGridSize(QSize(SIDE + 6, SIDE + self.fontMetrics().height() + 8))
        self.setStyleSheet("QListWidget::item { padding: 0; margin: 0 }")
        self.setFixedHeight(rows * self.gridSize().height() + 8)

    def show_boxes(self, entries: Sequence[FrameBox], captions: Sequence[str]) -> None:
        self._runner.run(partial(self._cut_crops, entries), partial(self._fill, entries, captions))

    def mousePressEvent(self, event: Any) -> None:
        place = self.indexAt(event.position().toPoint()).row()
        if place < 0 or self._runner.busy:  # the pictures are about to change
            return
        if event.button() == Qt.MouseButton.RightButton:
            self.right_clicked.emit(place)
        else:
            self.left_clicked.emit(place)

    def mouseDoubleClickEvent(self, event: Any) -> None:
        """The second click of two must not fall on the picture that has just taken the first one's place."""

    def _cut_crops(self, entries: Sequence[FrameBox], progress: Progress) -> Crops:
        """Those of the page before are used again."""
        wanted = {(frame, box.edges): box for frame, box in entries}
        crops = {key: self._crops[key] for key in wanted if key in self._crops}
        for frame in sorted({frame for frame, _ in wanted.keys() - crops.keys()}):
            progress(0)
            with suppress(UnreadableImageError):
                picture = as_picture(self._project.image(frame))
                crops |= {key: crop(picture, box, SIDE) for key, box in wanted.items() if key[0] == frame}
        return crops

    def _fill(self, entries: Sequence[FrameBox], captions: Sequence[str], crops: Crops) -> None:
        self._crops = crops
        colours = {each.name: each.colour for each in self._project.classes}
        self.clear()
        for (frame, box), caption in zip(entries, captions, strict=True):
            item = QListWidgetItem(caption)
            if found := crops.get((frame, box.edges)):
                is_users = box.origin not in (None, "predicted")
                colour = colours.get(box.label, PROPOSED) if is_users else PROPOSED
                item.setIcon(QIcon(pixmap(found.outlined(colour))))
            score = f", score {box.score:.2f}" if box.score else ""
            item.setToolTip(tooltip(f"{box.label} in {self._project.name(frame)}{score}"))
            self.addItem(item)
