"""The first page: choosing images, and starting or resuming their project."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QLineEdit, QSizePolicy

from napari_activeloc.detectors import detector_class
from napari_activeloc.project.places import SUFFIX
from napari_activeloc.session import jobs
from napari_activeloc.session.dock import DockController
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.session.opening import ChosenImages
from napari_activeloc.settings import Job
from napari_activeloc.ui import sources
from napari_activeloc.ui.connections import Connections
from napari_activeloc.ui.conventions import ROLE
from napari_activeloc.ui.widgets.file_dialogs import MODEL_FILES, file_to_open, file_to_save, folder_to_open
from napari_activeloc.ui.widgets.layout_form import LayoutForm
from napari_activeloc.ui.widgets.method_form import MethodForm
from napari_activeloc.ui.widgets.page import Page
from napari_activeloc.ui.widgets.parts import (
    Choice,
    button,
    checkbox,
    column,
    folded,
    form,
    holder,
    paragraph,
    pixmap,
    row,
    tooltip,
    with_properties,
)

_PICTURE_SIZE = (150, 110)
_RECENT_SHOWN = 5
_ANOTHER_MODEL = "another"


class StartPage(Page):
    """The view of the `ProjectOpener`. It offers the newest image layer unless the user chooses otherwise."""

    def __init__(self, viewer: Viewer, dock: DockController) -> None:
        super().__init__(dock.tasks)
        self._viewer = viewer
        self._opener = dock.opener
        self._recent = dock.recent
        self._starts_at_once = False
        self.layer = Choice({}, self._choose_layer, "An image layer that is open in napari.")
        self._layer_row = holder(form({"Image layer": self.layer}))
        self._folder_button = button("Open a folder…", self._open_folder)
        open_file = button(
            "Open a file…",
            lambda: self.open(file_to_open(self, "A stack, a video or a project")),
            "A TIFF stack, a video, or a saved project.",
        )
        self._recent_list = column()
        self.recent = holder(column(paragraph("Recent projects", bold=True), self._recent_list))
        self.picture = QLabel()
        self._name = paragraph(bold=True)
        self.understood = paragraph()
        self.remarks = paragraph()
        about = column(self._name, self.understood)
        about.setAlignment(Qt.AlignmentFlag.AlignTop)
        heading = row(self.picture, about)
        heading.setStretch(1, 1)
        self.images = LayoutForm(
            self._opener.change_layout, lambda chosen: self._opener.change_settings(channels=chosen)
        )
        self.classes = with_properties(QLineEdit)
        self.classes.setToolTip(
            tooltip("What you will box. Separate several kinds with commas. You can add more later.")
        )
        self.model = Choice(
            {}, self._choose_model, "A model that you taught before proposes from the first frame on."
        )
        self.classes.textChanged.connect(lambda: self._show_models())
        self.job = Choice(jobs.TITLES, self._choose_job)
        self.about_starter = paragraph()
        self.takes_conditions = checkbox(
            "Use its conditions for the same wells",
            partial(setattr, self._opener, "takes_conditions"),
            "You can see and change them on the page Counts.",
        )
        self.takes_areas = checkbox("Use its areas", partial(setattr, self._opener, "takes_areas"))
        self.method = MethodForm(self._opener.change_settings, lambda: self._opener.settings)
        self._method_fold = folded("Detector and method", self.method)
        self._for_new_project = holder(
            column(
                form({"I want to": self.job, "Kinds of object": self.classes}),
                self.images,
                form({"Start from": self.model}),
                self.about_starter,
                self.takes_conditions,
                self.takes_areas,
                self._method_fold,
            )
        )
        self.saved_in = paragraph()
        self.other_file = button("Start a new project in another file…", self._choose_file)
        self._for_chosen_images = holder(
            column(heading, self.remarks, self._for_new_project, self.saved_in, self.other_file)
        )
        self.lay_out(
            self._layer_row,
            row(self._folder_button, open_file),
            self._for_chosen_images,
            self.recent,
        )
        self._for_chosen_images.hide()
        self._opener.changed.connect(self._show_choice)
        dock.closed.connect(self._list_layers)  # so that the last project's image is no later choice
        dock.closed.connect(lambda: self.classes.clear())
        self._recent.changed.connect(self._show_recent)
        self._show_recent()
        self._connections = Connections()
        self._connections.add(self._on_layers, viewer.layers.events.inserted, viewer.layers.events.removed)

    @property
    def guidance(self) -> tuple[str, NextStep | None]:
        if self._opener.has_choice:
            return self._opener.hint, NextStep("Start", self._start)
        return self._opener.hint, NextStep("Open a folder of images…", self._open_folder)

    def stop(self) -> None:
        self._connections.close()

    def refresh(self) -> None:
        known = self.layer.values
        layers = self._list_layers()
        new = [layer for layer in layers if layer not in known]
        chosen = self._opener.chosen
        is_gone = chosen is not None and any(layer not in layers for layer in chosen.layers)
        if (new or is_gone or not self._opener.has_choice) and not self._opener.is_opening_project:
            candidates = new or layers
            self._choose_layer(candidates[-1] if candidates else None)

    def start_when_ready(self, classes: str) -> None:
        self.classes.setText(classes)
        self._starts_at_once = True

    def open(self, path: Path | None) -> None:
        """Images, or a project."""
        if path is not None:
            self._list_layers()  # so that none of those already open counts as a later choice
            self._opener.open(path)

    def _open_folder(self) -> None:
        self.open(folder_to_open(self, "A folder of images"))

    def _list_layers(self) -> list[Image]:
        layers = [
            layer for layer in self._viewer.layers if isinstance(layer, Image) and ROLE not in layer.metadata
        ]
        self.layer.offer({layer: layer.name for layer in layers})
        self._layer_row.setVisible(bool(layers))
        return layers

    def _on_layers(self, event: Any) -> None:
        self.refresh_soon()

    def _choose_layer(self, layer: Image | None) -> None:
        if layer is None:
            self._opener.forget()
            return
        self.layer.choose(layer)
        self._opener.choose(partial(sources.images_of_layers, sources.channels_of(layer, self.layer.values)))

    def _start(self) -> None:
        if self.images.apply_typing():
            self._opener.start(self.classes.text())

    def _show_recent(self) -> None:
        while (item := self._recent_list.takeAt(0)) and (old := item.widget()):
            old.hide()
            old.deleteLater()
        for path in self._recent.paths[:_RECENT_SHOWN]:
            entry = button(_title_of(path).replace("&", "&&"), partial(self.open, path), str(path))
            # A long name must not widen the dock.
            entry.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            entry.setStyleSheet("text-align: left")
            self._recent_list.addWidget(entry)
        self.recent.setVisible(bool(self._recent.paths))
        self._show_models()

    def _show_models(self) -> None:
        job = self._opener.job_for(self.classes.text())
        self.job.choose(job)
        self.classes.setPlaceholderText(f"for example: {jobs.EXAMPLE_CLASSES[job]}")
        model = self._opener.model
        paths = [*self._recent.paths, *([model] if isinstance(model, Path) else [])]
        titles = {path: f"the model of {_title_of(path)}" for path in paths}
        starter = self._opener.starter_for(self.classes.text())
        starters = {starter: f"ready-made: {detector_class(starter).title.lower()}"} if starter else {}
        self.about_starter.setText(self._opener.about_starter(self.classes.text()))
        self.about_starter.setVisible(bool(self.about_starter.text()))
        self.model.offer(
            {None: "nothing: I will teach it", **starters, **titles, _ANOTHER_MODEL: "another model…"}
        )
        self.model.choose(model)
        self.takes_conditions.setChecked(self._opener.takes_conditions)
        self.takes_areas.setChecked(self._opener.takes_areas)
        for offer in (self.takes_conditions, self.takes_areas):
            offer.setVisible(self._opener.starts_from_project)
        self._method_fold.setVisible(not isinstance(model, Path))  # a model brings its own

    def _choose_job(self, job: Job) -> None:
        self._opener.choose_job(job)
        self._show_models()

    def _choose_model(self, model: Any) -> None:
        if model == _ANOTHER_MODEL:
            model = file_to_open(self, "Start from a model", MODEL_FILES) or self._opener.model
        self._opener.model = model
        self._show_models()

    def _show_preview(self, chosen: ChosenImages) -> None:
        picture, understood, remarks, *_ = self._opener.preview
        root = chosen.frames.root
        self._name.setText(_breakable(root.name if root else chosen.layers[0].name))
        self.understood.setText(understood)
        self.remarks.setText(remarks)
        self.remarks.setVisible(bool(remarks))
        self.picture.setVisible(picture is not None)
        if picture is not None:
            fitting = (Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation)
            self.picture.setPixmap(pixmap(picture).scaled(*_PICTURE_SIZE, *fitting))

    def _show_choice(self) -> None:
        chosen = self._opener.chosen
        path = self._opener.path
        self._for_chosen_images.setVisible(chosen is not None)
        self._folder_button.setVisible(chosen is not None)  # until then, the main button does the same
        if chosen is None or path is None:
            self.images.clear_typing()
            return
        self._show_preview(chosen)
        self._show_models()
        self.images.show_frames(chosen.frames, self._opener.settings.channels)
        self._for_new_project.setVisible(not path.exists())
        self.understood.setVisible(not path.exists())  # a project has its own reading of the images
        verb = "is" if path.exists() else "will be"
        self.saved_in.setText(f"Your work {verb} saved as you go, in:\n{_breakable(str(path))}")
        if self._starts_at_once:
            self._starts_at_once = False
            self._start()

    def _choose_file(self) -> None:
        if path := file_to_save(self, "A new project file", self._opener.path or Path(), SUFFIX):
            self._opener.use_new_file(path)


def _title_of(path: Path) -> str:
    """With its folder, since many experiments call their images alike."""
    return f"{path.stem} (in {path.parent.name})"


def _breakable(words: str) -> str:
    """With room for a line break after every few characters."""
    return "\u200b".join(words[at : at + 12] for at in range(0, len(words), 12))
