"""The dialogs for importing and exporting boxes."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Points, Shapes
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QMessageBox, QSpinBox, QWidget

from napari_activeloc import formats
from napari_activeloc.boxes import DEFAULT_LABEL
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.ui.mirror import ROLE
from napari_activeloc.ui.session import Session
from napari_activeloc.ui.widgets.parts import (
    Choice,
    button,
    check,
    column,
    file_to_open,
    file_to_save,
    folder_to_open,
    form,
    made,
    row,
    text,
)

_TREATMENTS = {
    "partial": "Some of the objects: I will check the frames",
    "complete": "All the objects: the frames are done",
    "predictions": "Another model's predictions, to review",
}


def _list_left_out(parent: QWidget | None, summary: str, lines: list[str]) -> None:
    if lines:
        box = QMessageBox(QMessageBox.Icon.Information, "Left out", summary, parent=parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setDetailedText("\n".join(lines[:5000]))
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.show()


class ImportDialog(QDialog):
    def __init__(self, parent: QWidget, session: Session, path: Path | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import boxes")
        self._session = session
        self.treat_as = Choice(_TREATMENTS, lambda _: None)
        self.treat_as.setMinimumContentsLength(34)
        self.point_size = made(
            QSpinBox, minimum=0, maximum=10_000, suffix=" px", specialValueText="there are no points"
        )
        layers = [
            layer
            for layer in session.stage.viewer.layers
            if isinstance(layer, Shapes | Points) and ROLE not in layer.metadata
        ]
        self._layers = Choice({layer: layer.name for layer in layers}, lambda _: None)
        from_layer = button("From this layer", self.import_layer)
        from_layer.setEnabled(bool(layers))
        sources = [
            row(
                button("From a file…", lambda: self.import_file(file_to_open(self, "Import boxes"))),
                button("From a folder…", lambda: self.import_file(folder_to_open(self, "Import boxes"))),
            ),
            row(self._layers, from_layer),
        ]
        if path is not None:
            sources = [row(text(path.name), button("Import", lambda: self.import_file(path)))]
            self._layers.deleteLater()
        self.setLayout(
            layout := column(
                form({"The marks are": self.treat_as, "Box size for points": self.point_size}), *sources
            )
        )
        layout.setContentsMargins(10, 10, 10, 10)

    def import_file(self, path: Path | None) -> None:
        if path is not None:
            self._import(lambda: path)

    def import_layer(self) -> None:
        layer, stage, label = self._layers.value, self._session.stage, self._session.label
        frames, size = self._session.project.frames, self.point_size.value() or None
        labels = next(
            (list(layer.features[name]) for name in ("label", "class") if name in layer.features), None
        )

        def placed(vertex: np.ndarray) -> list[float]:
            """The frame's number, then y and x in the image's pixels."""
            world = [*stage.viewer.dims.point[: -layer.ndim], *layer.data_to_world(vertex)]
            frame = stage.frame_at(world)
            return [-1 if frame is None else frame, *stage.image.world_to_data(world)[-2:]]

        if isinstance(layer, Points):
            points = [placed(point) for point in layer.data]
            self._import(lambda: formats.from_points(points, frames, size, labels, label))
        else:
            shapes, kinds = [list(map(placed, shape)) for shape in layer.data], layer.shape_type
            self._import(lambda: formats.from_shapes(shapes, frames, kinds, labels, label))

    def _import(self, source: Callable[[], Any]) -> None:
        session, parent = self._session, self.parentWidget()
        treat_as, size = self.treat_as.value, self.point_size.value() or None
        named = session.label if session.label != DEFAULT_LABEL else None

        def done(found: formats.Imported) -> None:
            session.refresh()
            summary = f"Imported {sum(map(len, found.boxes.values()))} boxes in {len(found.boxes)} frames."
            session.said.emit(summary, False)
            lines = [f"No image matches {name}" for name in found.unmatched] + found.skipped
            _list_left_out(parent, f"{summary} {len(lines)} name(s) or mark(s) were left out.", lines)

        session.task(
            "Importing",
            lambda progress: session.project.import_boxes(
                source(), treat_as, point_size=size, label=named, progress=progress
            ),
            done,
        )
        self.accept()


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export boxes")
        self._session, self._project = session, session.project
        self._note = text()
        self.format = Choice(
            {name: f.title for name, f in formats.FORMATS.items() if f.writable}, self._explain
        )
        self.predictions = check(
            "Add the detector's boxes for unchecked frames, marked as predicted", lambda _: None
        )
        self.save = button("Export…", self._choose_place)
        self.setLayout(
            layout := column(form({"Format": self.format}), self._note, self.predictions, self.save)
        )
        layout.setContentsMargins(10, 10, 10, 10)
        self._explain(self.format.value)

    def _explain(self, name: str) -> None:
        training = formats.FORMATS[name].training
        self._note.setText(
            "Only finished frames are exported." if training else "Your boxes are exported from all frames."
        )

    def _choose_place(self) -> None:
        name = self.format.value
        as_folder = formats.wants_folder(name, self._project.frames)
        ending = f"-{name}" if as_folder else formats.FORMATS[name].suffix
        if path := file_to_save(
            self, "Name the new folder" if as_folder else "Export boxes", self._project.path, ending
        ):
            self.export(path)

    def export(self, path: Path) -> None:
        name, predictions, parent = self.format.value, self.predictions.isChecked(), self.parentWidget()

        def work(progress: Progress) -> formats.Exported:
            if predictions and self._project.has_model(portion(progress, 0, 0)):
                self._project.predict(portion(progress, 0, 0.8))
            return self._project.export(path, name, predictions, portion(progress, 0.8 * predictions, 1))

        def done(result: formats.Exported) -> None:
            summary = f"Exported {result.boxes} boxes in {result.frames} frames to {result.path}."
            self._session.said.emit(summary, False)
            lines = [f"{frame}: {cause}" for frame, cause in result.left_out.items()]
            _list_left_out(
                parent, f"{summary} {len(lines)} unfinished or unreadable frame(s) were left out.", lines
            )

        self._session.task("Exporting", work, done)
        self.accept()
