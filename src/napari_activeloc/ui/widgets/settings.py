"""The page of settings, and of what can be done with the model and the images."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors import detector_class, detector_names
from napari_activeloc.detectors.lsvm import LatentSVM
from napari_activeloc.inference.preparation import FramePixels, Preparation
from napari_activeloc.simulate import Comparison, compare_detectors
from napari_activeloc.ui.desk import Desk
from napari_activeloc.ui.widgets.layout_form import LayoutForm
from napari_activeloc.ui.widgets.method_form import MethodForm
from napari_activeloc.ui.widgets.parts import (
    Page,
    Table,
    button,
    column,
    file_to_open,
    file_to_save,
    folder_to_open,
    holder,
    made,
    pixmap,
    row,
    text,
)

MODEL_FILES = "ActiveLoc models and projects (*.safetensors *.activeloc)"


class SettingsPage(Page):
    def __init__(self, desk: Desk, reopen: Callable[[Callable[[Progress], object]], None]) -> None:
        """`reopen` stops the work, runs a change to the images in the background, and starts again."""
        super().__init__()
        self._desk, self._session, self._project = desk, desk.session, desk.project
        project, images = desk.project, desk.project.images
        self.method = MethodForm(desk.session.configure)
        self.images = LayoutForm(
            lambda **changes: reopen(lambda _: images.set_layout(**changes)),
            lambda chosen: desk.session.configure(channels=chosen),
        )
        self.images.show_frames(project.frames, project.frames.channel_names, project.settings.channels)
        self.comparison, self._compared = Table(110), list[Comparison]()
        self.switch = button("Switch to the selected detector", self._switch)
        self._results = holder(column(self.comparison, self.switch))
        self._results.hide()
        self.filters = made(QLabel, alignment=Qt.AlignmentFlag.AlignCenter)
        self._part_model = holder(
            column(
                row(
                    button(
                        "Show the filters",
                        self._show_filters,
                        "The edges that each shape and its parts look for.",
                    ),
                    button(
                        "Show a box's parts",
                        self._show_parts,
                        "Of the selected box, or else the first proposal.",
                    ),
                ),
                self.filters,
            )
        )
        self._problems = text()

        def relink(choose: Callable[..., Any]) -> None:
            if place := choose(self, "Where are the images now?"):
                reopen(lambda _: images.relink(place))

        self._mending = holder(
            column(
                self._problems,
                row(
                    button(
                        "Find them…", lambda: relink(file_to_open if project.frames.shape else folder_to_open)
                    ),
                    button(
                        "Accept changes",
                        lambda: reopen(lambda _: images.relink(accept_changed=True)),
                        "Keep the boxes on images that were edited or saved anew.",
                    ),
                ),
            )
        )
        self.save_pixels = button(
            "Save the image beside the project",
            lambda: reopen(lambda progress: images.save_pixels(progress=progress)),
            "The project then opens on its own.",
        )
        self.compare = button(
            "Compare detectors on my data",
            self._compare,
            "Each is tested on checked frames that it has not learned from.",
        )
        self.lay_out(
            self.method,
            self.compare,
            self._results,
            self._part_model,
            row(
                button(
                    "Start from a model…",
                    self._start_from,
                    "Begin from another project, or from a saved model.",
                ),
                button(
                    "Save the model…", self._export_model, "For sharing. It holds no pixels or file names."
                ),
            ),
            button(
                "Learn afresh from everything",
                lambda: self._session.task("Learning", project.retrain, lambda _: self._session.refresh()),
            ),
            text("Images", bold=True),
            self.images,
            self.save_pixels,
            self._mending,
        )
        self.save_pixels.setVisible(project.frames.root is None)
        desk.session.outdated.connect(self.refresh)

    def refresh(self) -> None:
        settings, lost = self._project.settings, self._project.images.lost()
        self.method.show_settings(settings)
        self._part_model.setVisible(issubclass(detector_class(settings.detectors[0]), LatentSVM))
        problems = [f"{name} is {cause}." for name, cause in lost] + [
            cause for _, cause in self._project.images.unreadable()
        ]
        self._problems.setText(
            "\n".join([*problems[:5], *[f"…and {len(problems) - 5} more."] * (len(problems) > 5)])
        )
        self._mending.setVisible(bool(problems))

    def _compare(self) -> None:
        kinds = {name: detector_class(name) for name in detector_names()}
        settings = self._project.settings
        notices = [
            k.download_notice(k.Settings(**settings.parameters.get(n, {})))
            for n, k in kinds.items()
            if not k.unavailable()
        ]
        self._session.said.emit(" ".join(filter(None, notices)), False)
        self._session.task(
            "Comparing", lambda progress: compare_detectors(self._project, progress), self._show_comparison
        )

    def _show_comparison(self, results: list[Comparison]) -> None:
        self._compared = sorted(
            results, key=lambda result: np.inf if result.work_left is None else result.work_left
        )
        cells = [
            [
                r.detector,
                *(
                    ["", "", r.problem]
                    if r.problem
                    else [f"{r.work_left:.0%}", f"{r.learn_s:.1f} s", f"{r.detect_s:.2f} s"]
                ),
            ]
            for r in self._compared
        ]
        self.comparison.fill(["detector", "work left", "to learn", "to detect"], cells)
        self.comparison.selectRow(0)
        self._results.show()

    def _switch(self) -> None:
        for place in {index.row() for index in self.comparison.selectedIndexes()[:1]}:
            self._session.configure(detector=self._compared[place].detector)

    def _start_from(self) -> None:
        if path := file_to_open(self, "Start from a model", MODEL_FILES):
            self._session.task(
                "Loading the model",
                lambda progress: self._project.start_from(path, progress),
                lambda _: self._session.refresh(),
            )

    def _export_model(self) -> None:
        if path := file_to_save(self, "Save the model", self._project.path, "-model.safetensors"):
            self._session.task(
                "Saving",
                lambda progress: self._project.export_model(path, progress),
                lambda _: self._session.said.emit(f"Saved {path}.", False),
            )

    def _part_detector(self, label: str, progress: Progress) -> tuple[LatentSVM, Preparation]:
        ensemble = self._project.models(False, progress).models.get(label)
        model = None if ensemble is None else ensemble.leader
        if model is None or not isinstance(model.detector, LatentSVM):
            raise ActiveLocError(f"There is no part model of {label!r} yet.")
        return model.detector, model.preparation

    def _show_filters(self) -> None:
        def show(picture: np.ndarray) -> None:
            self.filters.setPixmap(
                pixmap(Image.fromarray(picture)).scaledToWidth(
                    self.width() - 40, Qt.TransformationMode.SmoothTransformation
                )
            )

        label = self._session.label
        self._session.task(
            "Drawing", lambda progress: self._part_detector(label, progress)[0].filter_picture(), show
        )

    def _show_parts(self) -> None:
        frame, boxes = (
            self._session.frame,
            self._desk.layers.selected() + (self._session.proposals or []) + self._session.boxes,
        )
        if frame is None or not boxes:
            self._session.said.emit("Go to a frame with a box first.", True)
            return

        def find(progress: Progress) -> np.ndarray:
            detector, preparation = self._part_detector(boxes[0].label, progress)
            pixels = FramePixels.of_array(self._project.image(frame), self._project.settings.channels)
            parts = detector.parts_of(
                pixels.prepared(preparation, (0, 0, *pixels.prepared_size(preparation))),
                np.array(boxes[0].edges),
            )
            if not len(parts):
                raise ActiveLocError("The model has no parts yet. They come with more examples.")
            return parts

        self._session.task(
            "Placing the parts",
            find,
            lambda parts: self._desk.overlays.show_parts(parts) if frame == self._session.frame else None,
        )
