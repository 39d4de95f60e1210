"""The page of settings, and of what can be done with the model and the images."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from napari_activeloc.detectors import detector_class
from napari_activeloc.detectors.lsvm import LatentSVM
from napari_activeloc.images import describe_missing_channels, describe_passed_over
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.comparison import DetectorComparison
from napari_activeloc.ui.widgets.file_dialogs import MODEL_FILES, file_to_open, folder_to_open
from napari_activeloc.ui.widgets.layout_form import LayoutForm
from napari_activeloc.ui.widgets.method_form import MethodForm
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.part_model import PartModelTools
from napari_activeloc.ui.widgets.parts import button, column, holder, paragraph, row

_PROBLEMS_LISTED = 5


class SettingsPage(ProjectPage):
    """The method, the model and the images of the open project."""

    title = "Settings"
    hint = "A change here takes effect at once, and loses none of your work."

    def __init__(self, view: ProjectView, change_images: Callable[[Callable[[], object]], None]) -> None:
        """`change_images` stops the work, runs a change in the background, and starts again."""
        super().__init__(view)
        controller = view.controller
        project = self._project
        self._change_images = change_images
        self.method = MethodForm(controller.configure, lambda: project.settings)
        self.comparison = DetectorComparison(controller)
        self.compare = button(
            "Compare detectors on my data",
            self.comparison.start,
            "Each is tested on checked frames that it has not learned from.",
        )
        self.part_model = PartModelTools(view)
        start_from = button(
            "Start from a model…", self._start_from, "Begin from another project, or from a saved model."
        )
        save_model = button(
            "Save the model…",
            partial(self.save_file, "Save the model", "-model.safetensors", project.export_model),
            "For sharing. It holds no pixels or file names.",
        )
        frames = project.frames
        remarks = [
            describe_missing_channels(frames.missing_channels),
            describe_passed_over(frames.passed_over),
        ]
        self.images = LayoutForm(self._change_layout, lambda chosen: controller.configure(channels=chosen))
        self.images.show_frames(project.frames, project.settings.channels)
        self.save_pixels = button(
            "Save the image beside the project",
            partial(change_images, project.images.save_pixels),
            "The project then opens on its own.",
        )
        self._problems = paragraph()
        accept_changes = button(
            "Accept changes",
            partial(change_images, partial(project.images.relink, accept_changed=True)),
            "Keep the boxes on images that were edited or saved anew.",
        )
        self._relinking = holder(
            column(self._problems, row(button("Find them…", self._relink), accept_changes))
        )
        self.lay_out(
            self.method,
            self.compare,
            self.comparison,
            self.part_model,
            row(start_from, save_model),
            button(
                "Learn afresh from everything",
                partial(controller.replace_models, "Learning", project.retrain),
            ),
            paragraph("Images", bold=True),
            *map(paragraph, filter(None, remarks)),
            self.images,
            self.save_pixels,
            self._relinking,
        )
        self.save_pixels.setVisible(project.frames.root is None)
        controller.events.settings.connect(self.refresh_soon)

    def refresh(self) -> None:
        images = self._project.images
        self.method.refresh()
        self.part_model.setVisible(issubclass(detector_class(self._project.settings.detectors[0]), LatentSVM))
        problems = [f"{name} is {cause}." for name, cause in images.lost()]
        problems += [cause for _, cause in images.unreadable()]
        lines = problems[:_PROBLEMS_LISTED]
        if len(problems) > len(lines):
            lines.append(f"…and {len(problems) - len(lines)} more.")
        self._problems.setText("\n".join(lines))
        self._relinking.setVisible(bool(problems))

    def _change_layout(self, **changes: Any) -> None:
        self._change_images(partial(self._project.images.set_layout, **changes))

    def _relink(self) -> None:
        ask = file_to_open if self._project.frames.shape else folder_to_open
        if place := ask(self, "Where are the images now?"):
            self._change_images(partial(self._project.images.relink, place))

    def _start_from(self) -> None:
        if path := file_to_open(self, "Start from a model", MODEL_FILES):
            self._controller.replace_models("Loading the model", partial(self._project.start_from, path))
