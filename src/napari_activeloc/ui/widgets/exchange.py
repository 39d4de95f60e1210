"""The dialogs for importing and exporting boxes."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Labels, Points, Shapes
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QLayout, QLineEdit, QMessageBox, QSpinBox, QWidget

from napari_activeloc import formats
from napari_activeloc.project.places import results_place
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.exchange import BoxImport, ExchangeReport, LayerReader, export_boxes
from napari_activeloc.session.wording import counted
from napari_activeloc.ui.conventions import ROLE
from napari_activeloc.ui.layer_marks import reader_of_layer
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.file_dialogs import file_to_open, file_to_save, folder_to_open
from napari_activeloc.ui.widgets.parts import (
    Choice,
    button,
    checkbox,
    column,
    form,
    holder,
    paragraph,
    row,
    tooltip,
    with_properties,
)

_TREATMENTS = {
    "partial": "Some of the objects: I will check the frames",
    "complete": "All the objects: the frames are done",
    "predictions": "Another model's predictions, to review",
}
_UNITS = ("pixels", "µm", "nm", "mm")
_PICTURE_FORMATS = {"auto": "JPEG and PNG as they are, others as PNG", "png": "PNG", "jpeg": "JPEG"}
_COCO_KINDS = {False: "one file", True: "a training set, with pictures"}
_LARGEST_POINT = 10_000
_DIALOG_WIDTH = 420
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
            QSpinBox, minimum=0, maximum=_LARGEST_POINT, suffix=" px", specialValueText="there are no points"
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
            self._import(path)

    def import_layer(self) -> None:
        frames = self._controller.project.frames
        sliders = self._adapter.viewer.dims.point
        label = self._controller.state.label
        self._import(reader_of_layer(self.layer.value, self._adapter.image, frames, label, sliders))

    def _source_buttons(self) -> QLayout:
        layers = [
            layer
            for layer in self._adapter.viewer.layers
            if isinstance(layer, Shapes | Points | Labels) and ROLE not in layer.metadata
        ]
        self.layer = Choice({layer: layer.name for layer in layers}, lambda _: None)
        from_layer = button("From this layer", self.import_layer, "A Shapes, Points or Labels layer.")
        from_layer.setEnabled(bool(layers))
        from_file = button("From a file…", lambda: self.import_file(file_to_open(self, "Import boxes")))
        from_folder = button("From a folder…", lambda: self.import_file(folder_to_open(self, "Import boxes")))
        return column(row(from_file, from_folder), row(self.layer, from_layer))

    def _import(self, source: Path | LayerReader) -> None:
        parent = self.parentWidget()

        def ask(box_import: BoxImport, question: formats.OptionNeededError) -> None:
            OptionDialog(parent, box_import, question).open()

        box_import = BoxImport(self._controller, source, self.treat_as.value, ask, partial(_report, parent))
        box_import.run(point_size=self.point_size.value() or None)
        self.accept()


class OptionDialog(QDialog):
    """Asks for the one thing that a file does not say, and imports it again."""

    def __init__(
        self, parent: QWidget | None, box_import: BoxImport, question: formats.OptionNeededError
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import boxes")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.field: Any
        if question.option == "unit":
            title = "Unit"
            self.field = Choice({unit: unit for unit in _UNITS}, lambda _: None)
            answer = self.field.currentText
        elif question.option == "point_size":
            title = "Box size for points"
            self.field = with_properties(QSpinBox, minimum=1, maximum=_LARGEST_POINT, value=20, suffix=" px")
            answer = self.field.value
        else:
            title = "Encoding"
            self.field = with_properties(QLineEdit, placeholderText="such as windows-1252")
            answer = self.field.text
        self.accepted.connect(lambda: box_import.run(**{question.option: answer()}))
        self.go_on = button("Import", self.accept)
        self.go_on.setDefault(True)
        _lay_out(self, paragraph(str(question)), form({title: self.field}), self.go_on)


class ExportDialog(QDialog):
    """Asks for a format and a place, and exports in the background."""

    def __init__(self, parent: QWidget, controller: ProjectController) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export boxes")
        self._controller = controller
        self._project = controller.project
        self._note = paragraph()
        titles = {name: each.title for name, each in formats.FORMATS.items() if each.writable}
        self.format = Choice(titles, lambda _: self._show_options())
        if self._project.settings.job == "training":
            self.format.choose("cvat" if self._project.frames.grid_shape.time > 1 else "yolo")
        self.as_training_set = Choice(_COCO_KINDS, lambda _: self._show_options())
        self._kind_row = holder(form({"Write": self.as_training_set}))
        defaults = formats.TrainingOptions()
        percent = round(100 * defaults.validation)
        self.validation = with_properties(QSpinBox, maximum=90, value=percent, suffix=" %")
        self.validation.setToolTip(tooltip("The share of the frames that a trainer is tested on."))
        self.step = with_properties(QSpinBox, minimum=1, maximum=100_000, value=defaults.step)
        self.step.setToolTip(tooltip("With 5, every fifth frame of a movie is taken."))
        self.pictures = Choice(_PICTURE_FORMATS, lambda _: None)
        self.training_options = holder(
            form({"For validation": self.validation, "Frame step": self.step, "Pictures": self.pictures})
        )
        self.predictions = checkbox(
            "Add the detector's boxes for unchecked frames, marked as predicted", lambda _: None
        )
        self.outlines = checkbox("Outlines in place of boxes", lambda _: None)
        self.save = button("Export…", self._choose_place)
        options = (self._kind_row, self.training_options, self._note, self.outlines, self.predictions)
        _lay_out(self, form({"Format": self.format}), *options, self.save)
        self._show_options()

    def export(self, path: Path) -> None:
        options = {}
        if self._is_training_set:
            options = {
                "validation": self.validation.value() / 100,
                "step": self.step.value(),
                "pictures": self.pictures.value,
            }
        options["outlines"] = self._format.outlines and self.outlines.isChecked()
        show = partial(_report, self.parentWidget())
        export_boxes(self._controller, path, self.format.value, self.predictions.isChecked(), show, **options)
        self.accept()

    @property
    def _format(self) -> formats.Format:
        return formats.FORMATS[self.format.value]

    @property
    def _is_training_set(self) -> bool:
        return self._format.pictures and (self._format.folder or self.as_training_set.value)

    def _show_options(self) -> None:
        self._kind_row.setVisible(self._format.pictures and not self._format.folder)
        self.outlines.setVisible(self._format.outlines and self._format.name not in ("labels", "ctc"))
        self.training_options.setVisible(self._is_training_set)
        checked = f"{len(self._project.checked_frames())} of {counted(len(self._project), 'frame')}"
        if self._format.training:
            self._note.setText(f"Only what you have checked is exported: {checked}.")
        else:
            self._note.setText(f"Only your own boxes are exported. You have checked {checked}.")
        self.adjustSize()

    def _choose_place(self) -> None:
        name = self.format.value
        place = results_place(self._project.path, self._project.frames.root)
        if self._is_training_set or formats.wants_folder(name, self._project.frames):
            path = file_to_save(self, "Name the new folder", place, f"-{name}")
        else:
            path = file_to_save(self, "Export boxes", place, self._format.suffix)
        if path is not None:
            self.export(path)


def _lay_out(dialog: QDialog, *items: QWidget | QLayout) -> None:
    layout = column(*items)
    layout.setContentsMargins(10, 10, 10, 10)
    dialog.setLayout(layout)
    dialog.setMinimumWidth(_DIALOG_WIDTH)


def _report(parent: QWidget | None, report: ExchangeReport) -> None:
    """Only if there is more to say than the summary, which the dock shows."""
    sentences = list(report.notes)
    if report.left_out:
        count = counted(len(report.left_out), "frame or mark was", "frames or marks were")
        sentences.append(f"{count} left out: see the details.")
    if sentences:
        text = "\n\n".join([report.summary, *sentences])
        box = QMessageBox(QMessageBox.Icon.Information, "ActiveLoc", text, parent=parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setDetailedText("\n".join(report.left_out[:_MOST_LINES]))
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.show()
