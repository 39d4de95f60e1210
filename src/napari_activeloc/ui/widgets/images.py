"""The page of an open project's images: how they are read, where they are, and boxes from elsewhere."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from napari_activeloc.images import describe_missing_channels, describe_passed_over
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.exchange import ImportDialog
from napari_activeloc.ui.widgets.file_dialogs import file_to_open, folder_to_open
from napari_activeloc.ui.widgets.layout_form import LayoutForm
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import button, column, holder, paragraph, row

_PROBLEMS_LISTED = 5


class ImagesPage(ProjectPage):
    """Changing how the images are read stops all other work, and starts it afresh."""

    name = "images"
    title = "Images"

    def __init__(self, view: ProjectView, change_images: Callable[[Callable[[], object]], None]) -> None:
        """`change_images` stops the work, runs a change in the background, and starts again."""
        super().__init__(view)
        controller = view.controller
        project = self._project
        self._change_images = change_images
        frames = project.frames
        remarks = [
            describe_missing_channels(frames.missing_channels),
            describe_passed_over(frames.passed_over),
        ]
        self.form = LayoutForm(self._change_layout, lambda chosen: controller.configure(channels=chosen))
        self.form.show_frames(project.frames, project.settings.channels)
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
            *map(paragraph, filter(None, remarks)),
            self.form,
            self.save_pixels,
            self._relinking,
            button("Import boxes…", lambda: ImportDialog(self, view).open(), "From a file or a layer."),
        )
        self.save_pixels.setVisible(project.frames.root is None)
        controller.events.settings.connect(self.refresh_soon)

    @property
    def guidance(self) -> tuple[str, NextStep]:
        hint = "Correct how your images are read, or import boxes that you already have."
        return hint, self.step_to("Go on teaching", "frames")

    def refresh(self) -> None:
        images = self._project.images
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
