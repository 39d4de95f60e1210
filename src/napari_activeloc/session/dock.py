"""The life of the dock: no project, then one at a time."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from psygnal import Signal

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images import describe_missing_channels
from napari_activeloc.project import Project
from napari_activeloc.project.places import unused_path
from napari_activeloc.session.closing import close_in_background
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.messages import Messages
from napari_activeloc.session.opening import ProjectOpener
from napari_activeloc.session.recent import RecentProjects
from napari_activeloc.session.scheduler import Scheduler, TaskGroup, TaskStatus
from napari_activeloc.session.wording import counted

logger = logging.getLogger(__name__)


class DockController:
    """Opens and closes projects, and gives each a `ProjectController`."""

    started = Signal(ProjectController, list)
    """Views are to be made for this controller, on these layers. Its work begins after that."""
    stopping = Signal()
    """The views of the controller are to go."""
    closed = Signal()

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.messages = Messages()
        self.tasks = TaskGroup(scheduler)
        self.tasks.failed.connect(self.messages.problem)
        self.opener = ProjectOpener(self.tasks, self.messages)
        self.opener.opened.connect(self._on_opened)
        self.recent = RecentProjects(self.tasks)
        self.project: Project | None = None
        self.controller: ProjectController | None = None
        """None also while the open project's images are being changed."""
        self._changing_images = self.tasks.runner()

    @property
    def hint(self) -> str:
        if self.controller is not None:
            return self.controller.hint
        return self.opener.hint if self.project is None else ""

    @property
    def task_status(self) -> TaskStatus | None:
        """Of the task that matters most to the user."""
        runners = self.tasks.runners + (self.controller.tasks.runners if self.controller else [])
        return next((runner.status for runner in runners if runner.status), None)

    def cancel(self) -> None:
        if self.controller is None or self.opener.runner.busy:
            self.opener.cancel()
        else:
            self.controller.cancel()

    def change_images(self, change: Callable[[], object], layers: list[Any]) -> None:
        """Frames may get other numbers, so all other work stops meanwhile, and starts afresh."""
        controller = self.controller
        if controller is None:
            return
        self._stop()

        def work(progress: Progress) -> ActiveLocError | None:
            controller.tasks.join()
            try:
                change()
            except ActiveLocError as error:
                return error
            return None

        def done(problem: ActiveLocError | None) -> None:
            self._start(controller.project, layers)
            if problem is not None:
                self.messages.problem(str(problem))

        self._changing_images.run(work, done, "Reading the images")

    def close_project(self) -> None:
        self._stop()
        self._changing_images.cancel()
        project = self.project
        self.project = None
        if project is not None:
            close_in_background(project, lambda words: self.tasks.post(lambda: self.messages.problem(words)))
            self.closed.emit()

    def shut_down(self) -> None:
        self.close_project()
        self.tasks.close()

    def _on_opened(self, project: Project, layers: list[Any]) -> None:
        self.close_project()
        logger.info("Opened %s", project.path)
        self.project = project
        self.recent.add(project.path)
        self.messages.clear()
        self._start(project, layers)
        if lost := project.images.lost():
            images = counted(len(lost), "annotated image is", "annotated images are")
            self.messages.problem(f"{images} missing or changed. The boxes are kept: see Images.")
        elif missing := project.frames.missing_channels:
            self.messages.problem(describe_missing_channels(missing))

    def _start(self, project: Project, layers: list[Any]) -> None:
        self.controller = ProjectController(project, self.scheduler, self.messages)
        self.controller.next_experiment_requested.connect(self._open_next_experiment)
        self.started.emit(self.controller, layers)
        self.controller.begin()

    def _open_next_experiment(self, images: Path) -> None:
        project = self.project
        assert project is not None
        assert self.controller is not None
        layout = project.frames.layout

        def model_file(progress: Progress) -> Path:
            """A project whose images are only in memory cannot be opened again for its model."""
            project.models(wait=False, progress=progress)
            if project.frames.root is not None:
                return project.path
            path = unused_path(project.path.with_name(f"{project.path.stem}-model.safetensors"))
            project.export_model(path, progress)
            return path

        def offer(model: Path) -> None:
            self.close_project()
            self.opener.open_like(images, model, layout)

        self.controller.commands.start("Preparing the next experiment", model_file, offer)

    def _stop(self) -> None:
        controller = self.controller
        if controller is not None:
            self.controller = None
            controller.close()
            self.stopping.emit()
