"""A grid of crops, filled in the background."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images.crops import Crop, as_picture, crop
from napari_activeloc.ui.box_layers import PROPOSED
from napari_activeloc.ui.session import Session
from napari_activeloc.ui.widgets.parts import NO_FOCUS, pixmap, tip

SIDE = 80
COLUMNS = 4


class Gallery(QListWidget):
    left_clicked = Signal(int)
    right_clicked = Signal(int)

    def __init__(self, session: Session, rows: int) -> None:
        super().__init__()
        self._project, self._lane = session.project, session.lane()
        self.size_of_page = rows * COLUMNS
        self._crops: dict[tuple[int, tuple], Crop] = {}
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.setFocusPolicy(NO_FOCUS)
        self.setIconSize(QSize(SIDE, SIDE))
        self.setGridSize(QSize(SIDE + 6, SIDE + self.fontMetrics().height() + 8))
        self.setStyleSheet("QListWidget::item { padding: 0; margin: 0 }")
        self.setFixedHeight(rows * self.gridSize().height() + 8)

    def show_boxes(self, entries: Sequence[tuple[int, Box]], captions: Sequence[str]) -> None:
        self._lane.run(
            lambda progress: self._cut(entries, progress), lambda crops: self._fill(entries, captions, crops)
        )

    @property
    def busy(self) -> bool:
        return self._lane.busy

    def mousePressEvent(self, event: Any) -> None:
        if (place := self.indexAt(event.position().toPoint()).row()) >= 0 and not self.busy:
            (self.right_clicked if event.button() == Qt.MouseButton.RightButton else self.left_clicked).emit(
                place
            )

    def mouseDoubleClickEvent(self, event: Any) -> None:
        """The second click of two must not fall on the picture that has just taken the first one's place."""

    def _cut(self, entries: Sequence[tuple[int, Box]], progress: Progress) -> dict[tuple[int, tuple], Crop]:
        crops = {
            key: self._crops[key] for frame, box in entries if (key := (frame, box.edges)) in self._crops
        }
        for frame in sorted({frame for frame, box in entries if (frame, box.edges) not in crops}):
            progress(0)
            with suppress(UnreadableImageError):
                picture = as_picture(self._project.image(frame))
                crops |= {(frame, box.edges): crop(picture, box, SIDE) for at, box in entries if at == frame}
        return crops

    def _fill(self, entries: Sequence[tuple[int, Box]], captions: Sequence[str], crops: dict) -> None:
        self._crops, colours = crops, {kind.name: kind.colour for kind in self._project.classes}
        self.clear()
        for (frame, box), caption in zip(entries, captions, strict=True):
            item = QListWidgetItem(caption)
            if found := crops.get((frame, box.edges)):
                is_own = box.origin not in (None, "predicted")
                item.setIcon(
                    QIcon(pixmap(found.outlined(colours.get(box.label, PROPOSED) if is_own else PROPOSED)))
                )
            item.setToolTip(
                tip(
                    f"{box.label} in {self._project.name(frame)}"
                    + (f", score {box.score:.2f}" if box.score else "")
                )
            )
            self.addItem(item)
