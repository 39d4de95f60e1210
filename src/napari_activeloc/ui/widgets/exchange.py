"""The dialogs for importing and exporting boxes."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from napari.layers import Points, Shapes
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QLayout, QMessageBox, QSpinBox, QWidget

from napari_activeloc import formats
from napari_activeloc.boxes import DEFAULT_LABEL
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.ui.conventions import ROLE
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.file_dialogs import file_to_open, file_to_save, folder_to_open
from napari_activeloc.ui.widgets.parts import (
    Choice,
    button,
    checkbox,
    column,
    form,
    paragraph,
    row,
    with_properties,
)

_TREATMENTS = {
    "partial": "Some of the objects: I will check the frames",
    "complete": "All the objects: the frames are done",
    "predictions": "Another model's predictions, to review",
}
_MOST_LINES = 5000


class ImportDialog(QDialog):
    """Asks what the marks in a file or a layer mean, and imports them in the background."""

    def __init__(self, parent: QWidget, view: ProjectView, path: Path | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import boxes")
        self._controller = view.controller
        self._adapter = view.adapter
        self.treat_as = Choice(_TREATMENTS, lambda _: None)
        self.treat_as.setMinimumContentsLength(34)
        self.point_size = with_properties(
            QSpinBox, minimum=0, maximum=10_000, suffix=" px", specialValueText="there are no points"
        )
        if path is None:
            sources = self._source_buttons()
        else:
            sources = row(paragraph(path.name), button("Import", lambda: self.import_file(path)))
        _lay_out(
            self, form({"The marks are": self.treat_as, "Box size for points": self.point_size}), sources
        )

    def import_file(self, path: Path | None) -> None:
        if path is not None:
            self._import(lambda: path)

    def import_layer(self) -> None:
        layer = self._layers.value
        adapter = self._adapter
        label = self._controller.state.label
        frames = self._controller.project.frames
        size = self.point_size.value() or None
        label_column = next((name for name in ("label", "class") if name in layer.features), None)
        labels = None if label_column is None else list(layer.features[label_column])

        def in_frames(vertex: np.ndarray) -> list[float]:
            """The frame's number, then y and x in the image's pixels."""
            world = [*adapter.viewer.dims.point[: -layer.ndim], *layer.data_to_world(vertex)]
            frame = adapter.frame_at(world)
            return [-1 if frame is None else frame, *adapter.image.world_to_data(world)[-2:]]

        if isinstance(layer, Points):
            points = [in_frames(point) for point in layer.data]
            self._import(lambda: formats.from_points(points, frames, size, labels, label))
        else:
            shapes = [list(map(in_frames, shape)) for shape in layer.data]
            kinds = layer.shape_type
            self._import(lambda: formats.from_shapes(shapes, frames, kinds, labels, label))

    def _source_buttons(self) -> QLayout:
        layers = [
            layer
            for layer in self._adapter.viewer.layers
            if isinstance(layer, Shapes | Points) and ROLE not in layer.metadata
        ]
        self._layers = Choice({layer: layer.name for layer in layers}, lambda _: None)
        from_layer = button("From this layer", self.import_layer)
        from_layer.setEnabled(bool(layers))
        from_file = button("From a file…", lambda: self.import_file(file_to_open(self, "Import boxes")))
        from_folder = button("From a folder…", lambda: self.import_file(folder_to_open(self, "Import boxes")))
        return column(row(from_file, from_folder), row(self._layers, from_layer))

    def _import(self, source: Callable[[], Path | formats.Imported]) -> None:
        controller = self._controller
        parent = self.parentWidget()
        treat_as = self.treat_as.value
        size = self.point_size.value() or None
        label = controller.state.label if controller.state.label != DEFAULT_LABEL else None

        def work(progress: Progress) -> formats.Imported:
            return controller.project.import_boxes(
                source(), treat_as, point_size=size, label=label, progress=progress
            )

        def done(found: formats.Imported) -> None:
            summary = f"Imported {sum(map(len, found.boxes.values()))} boxes in {len(found.boxes)} frames."
            advice = "" if treat_as == "predictions" else " Search can list the likeliest mistakes in them."
            controller.messages.info(summary + advice)
            lines = [f"No image matches {name}" for name in found.unmatched] + found.skipped
            _list_left_out(parent, f"{summary} {len(lines)} name(s) or mark(s) were left out.", lines)

        controller.commands.start("Importing", work, done, writes=True)
        self.accept()


class ExportDialog(QDialog):
    """Asks for a format and a place, and exports in the background."""

    def __init__(self, parent: QWidget, controller: ProjectController) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export boxes")
        self._controller = controller
        self._project = controller.project
        self._note = paragraph()
        titles = {name: each.title for name, each in formats.FORMATS.items() if each.writable}
        self.format = Choice(titles, self._explain)
        self.predictions = checkbox(
            "Add the detector's boxes for unchecked frames, marked as predicted", lambda _: None
        )
        self.save = button("Export…", self._choose_place)
        _lay_out(self, form({"Format": self.format}), self._note, self.predictions, self.save)
        self._explain(self.format.value)

    def export(self, path: Path) -> None:
        name = self.format.value
        with_predictions = self.predictions.isChecked()
        parent = self.parentWidget()

        def work(progress: Progress) -> formats.Exported:
            if with_predictions:
                self._controller.predict_if_possible(portion(progress, 0, 0.8))
                progress = portion(progress, 0.8, 1)
            return self._project.export(path, name, with_predictions, progress)

        def done(result: formats.Exported) -> None:
            summary = f"Exported {result.boxes} boxes in {result.frames} frames to {result.path}."
            self._controller.messages.info(summary)
            lines = [f"{frame}: {cause}" for frame, cause in result.left_out.items()]
            _list_left_out(
                parent, f"{summary} {len(lines)} unfinished or unreadable frame(s) were left out.", lines
            )

        self._controller.commands.start("Exporting", work, done)
        self.accept()

    def _explain(self, name: str) -> None:
        if formats.FORMATS[name].training:
            self._note.setText("Only finished frames are exported.")
        else:
            self._note.setText("Your boxes are exported from all frames.")

    def _choose_place(self) -> None:
        name = self.format.value
        if formats.wants_folder(name, self._project.frames):
            path = file_to_save(self, "Name the new folder", self._project.path, f"-{name}")
        else:
            path = file_to_save(self, "Export boxes", self._project.path, formats.FORMATS[name].suffix)
        if path is not None:
            self.export(path)


def _lay_out(dialog: QDialog, *items: QWidget | QLayout) -> None:
    layout = column(*items)
    layout.setContentsMargins(10, 10, 10, 10)
    dialog.setLayout(layout)


def _list_left_out(parent: QWidget | None, summary: str, lines: list[str]) -> None:
    if lines:
        box = QMessageBox(QMessageBox.Icon.Information, "Left out", summary, parent=parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setDetailedText("\n".join(lines[:_MOST_LINES]))
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.show()
