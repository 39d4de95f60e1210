"""The page of the detector and its settings."""

from __future__ import annotations

from functools import partial

from napari_activeloc.detectors import detector_class
from napari_activeloc.detectors.lsvm import LatentSVM
from napari_activeloc.session import jobs
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.comparison import DetectorComparison
from napari_activeloc.ui.widgets.file_dialogs import MODEL_FILES, file_to_open
from napari_activeloc.ui.widgets.method_form import MethodForm
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.part_model import PartModelTools
from napari_activeloc.ui.widgets.parts import Choice, button, form, row


class SettingsPage(ProjectPage):
    """The method and the model of the open project."""

    name = "settings"
    title = "Settings"

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        controller = view.controller
        project = self._project
        self.method = MethodForm(controller.configure, lambda: project.settings)
        self.job = Choice({**jobs.TITLES, None: "see all pages"}, lambda job: controller.configure(job=job))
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
        learn_afresh = button(
            "Learn afresh",
            partial(controller.replace_models, "Learning", project.retrain),
            "Train from nothing, on all your work.",
        )
        self.lay_out(
            form({"I want to": self.job}),
            self.method,
            self.compare,
            self.comparison,
            self.part_model,
            row(start_from, learn_afresh),
        )
        controller.events.settings.connect(self.refresh_soon)

    @property
    def guidance(self) -> tuple[str, NextStep]:
        hint = "The defaults suit most images. A change takes effect at once, and loses none of your work."
        return hint, self.step_to("Go on teaching", "frames")

    def refresh(self) -> None:
        self.job.choose(self._project.settings.job)
        self.method.refresh()
        self.part_model.setVisible(issubclass(detector_class(self._project.settings.detectors[0]), LatentSVM))

    def _start_from(self) -> None:
        if path := file_to_open(self, "Start from a model", MODEL_FILES):
            self._controller.replace_models("Loading the model", partial(self._project.start_from, path))
