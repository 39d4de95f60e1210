"""The page from which boxes, pictures and the model leave the project."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from PIL import Image

from napari_activeloc.core.progress import Progress
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.exchange import ExportDialog
from napari_activeloc.ui.widgets.file_dialogs import folder_to_open
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import button, paragraph
from napari_activeloc.ui.widgets.preview import PreviewDialog


class ExportPage(ProjectPage):
    """Its main button exports the boxes."""

    step = "Finish"
    name = "export"
    title = "Export"

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        self.save_overlay = button("Save a picture or movie…", self._save_overlay)
        save_objects = self._controller.detecting_first(self._project.objects.export)
        self.save_objects = button(
            "Save the table of objects…",
            partial(self.save_file, "Save the table of objects", "-objects.csv", save_objects),
        )
        self.count_others = button("Count another experiment…", self._count_others)
        save_model = partial(
            self.save_file, "Save the model", "-model.safetensors", self._project.export_model
        )
        self.save_model = button("Save the model…", save_model)
        self.lay_out(
            paragraph("For a spreadsheet, with a row for each object that is counted:"),
            self.save_objects,
            paragraph("For a talk, with the boxes drawn on:"),
            self.save_overlay,
            paragraph("To apply what was learned here to other images:"),
            self.count_others,
            paragraph("To share what was learned, without pixels or file names:"),
            self.save_model,
        )

    @property
    def guidance(self) -> tuple[str, NextStep]:
        hint = "Save the boxes for Excel, Fiji, QuPath or CVAT, or as a set to train another model on."
        return hint, NextStep("Export the boxes…", lambda: ExportDialog(self, self._controller).open())

    def _save_overlay(self) -> None:
        from napari_activeloc.report.overlay import (  # matplotlib is slow to import
            EXTRAS,
            overlay,
            save_overlay,
        )

        frame = self._state.frame or 0
        ending = "-overlay.mp4" if len(self._project.frames.sequence(frame)) > 1 else "-overlay.png"

        def draw(extras: list[str], progress: Progress) -> Image.Image:
            return overlay(self._project, frame, progress, extras)

        def save(extras: list[str]) -> None:
            def write(path: Path, progress: Progress) -> None:
                save_overlay(self._project, path, frame, progress, extras)

            self.save_file("Save a picture or movie", ending, self._controller.detecting_first(write))

        self.preview = PreviewDialog(self, self._controller.tasks, draw, save, EXTRAS)
        self.preview.open()

    def _count_others(self) -> None:
        images = folder_to_open(self, "The folder of the other experiment's images")
        if images is not None:
            self._controller.next_experiment_requested.emit(images)
