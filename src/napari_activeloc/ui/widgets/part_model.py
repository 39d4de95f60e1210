"""Looking inside the part model: its filters, and where a box's parts lie."""

from __future__ import annotations

import numpy as np
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QWidget

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.lsvm import LatentSVM
from napari_activeloc.inference.preparation import FramePixels, Preparation
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.parts import button, column, pixmap, row, with_properties


class PartModelTools(QWidget):
    """Two buttons, and the picture of the filters."""

    def __init__(self, view: ProjectView) -> None:
        super().__init__()
        self._view = view
        self._controller = view.controller
        self._project = view.controller.project
        self.filters = with_properties(QLabel, alignment=Qt.AlignmentFlag.AlignCenter)
        self.show_filters = button(
            "Show the filters", self._show_filters, "The edges that each shape and its parts look for."
        )
        show_parts = button(
            "Show a box's parts", self._show_parts, "Of the selected box, or else the first proposal."
        )
        self.setLayout(column(row(self.show_filters, show_parts), self.filters))

    def _part_detector(self, label: str, progress: Progress) -> tuple[LatentSVM, Preparation]:
        ensemble = self._project.models(wait=False, progress=progress).models.get(label)
        model = None if ensemble is None else ensemble.leader
        if model is None or not isinstance(model.detector, LatentSVM):
            raise ActiveLocError(f"There is no part model of {label!r} yet.")
        return model.detector, model.preparation

    def _show_filters(self) -> None:
        label = self._controller.state.label

        def draw(progress: Progress) -> np.ndarray:
            detector, _ = self._part_detector(label, progress)
            return detector.filter_picture()

        def done(picture: np.ndarray) -> None:
            smooth = Qt.TransformationMode.SmoothTransformation
            self.filters.setPixmap(pixmap(Image.fromarray(picture)).scaledToWidth(self.width() - 30, smooth))

        self._controller.commands.start("Drawing", draw, done)

    def _show_parts(self) -> None:
        state = self._controller.state
        frame = state.frame
        boxes = self._view.layers.selected() + state.proposals + state.boxes
        if frame is None or not boxes:
            self._controller.messages.problem("Go to a frame with a box first.")
            return

        def find(progress: Progress) -> np.ndarray:
            detector, preparation = self._part_detector(boxes[0].label, progress)
            pixels = FramePixels.of_frame(self._project.frames, frame, self._project.settings.channels)
            whole = (0, 0, *pixels.prepared_size(preparation))
            parts = detector.parts_of(pixels.prepared(preparation, whole), np.array(boxes[0].edges))
            if not len(parts):
                raise ActiveLocError("The model has no parts yet. They come with more examples.")
            return parts

        def done(parts: np.ndarray) -> None:
            if frame == state.frame:
                self._view.overlays.show_parts(parts)

        self._controller.commands.start("Placing the parts", find, done)
