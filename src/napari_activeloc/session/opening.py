"""Choosing images, and starting or resuming their project."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from psygnal import Signal

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images import Frames, Layout, open_frames, reopen_frames
from napari_activeloc.project import Project
from napari_activeloc.project.places import SUFFIX, default_path, unused_path
from napari_activeloc.session.closing import wait_until_closed
from napari_activeloc.session.messages import Messages
from napari_activeloc.session.scheduler import TaskGroup
from napari_activeloc.settings import Settings
from napari_activeloc.store.database import Database, is_database


class ChosenImages(NamedTuple):
    """What the user chose to annotate."""

    images: Any
    """As `Project` takes them."""
    layers: list[Any]
    """The view's layers that already show them."""
    frames: Frames
    default_project: Path


ImageFinder = Callable[[Layout, Progress], ChosenImages]


def images_of_files(
    images: Path | list[Path], layout: Layout, progress: Progress, layers: list[Any] | None = None
) -> ChosenImages:
    with open_frames(images, layout, progress) as frames:
        assert frames.root is not None
        return ChosenImages(images, layers or [], frames, default_path(frames.root))


class ProjectOpener:
    """The choices on the first page, up to an open project."""

    changed = Signal()
    """The images, their layout or the project's file."""
    opened = Signal(Project, list)
    """A project, and the layers that show its images."""

    def __init__(self, tasks: TaskGroup, messages: Messages, prepare_view: Callable[[], object]) -> None:
        """`prepare_view` is slow work that the view needs done before it shows a project."""
        self.runner = tasks.runner()
        self.chosen: ChosenImages | None = None
        self.settings = Settings()
        self.is_opening_project = False
        self._messages = messages
        self._prepare_view = prepare_view
        self._finder: ImageFinder | None = None
        self._layout = Layout()
        self._new_path: Path | None = None
        """The file that the user has named for a new project of these images."""
        self._awaiting_images: Path | None = None
        """A project whose images the user has to point out."""
        self.runner.failed.connect(self._on_stopped)

    @property
    def has_choice(self) -> bool:
        return self._finder is not None or self.is_opening_project

    @property
    def path(self) -> Path | None:
        """The project that Start would open or create."""
        return (
            self._new_path or self._awaiting_images or (self.chosen and self.chosen.default_project) or None
        )

    @property
    def hint(self) -> str:
        if self.chosen is None or self.path is None:
            return "Open your images here, or drag them into napari."
        return "Press Start to go on where you left off." if self.path.exists() else "Press Start."

    def forget(self) -> None:
        self.chosen = None
        self._finder = None
        self._new_path = None
        self.changed.emit()

    def cancel(self) -> None:
        self.runner.cancel()
        self._on_stopped()

    def open(self, path: Path) -> None:
        """Images, or a project."""
        if is_database(path) or path.suffix == SUFFIX:
            self._open_project(partial(_open_unless_images_are_missing, path), path, [])
        else:
            self.choose(partial(images_of_files, path))

    def choose(self, finder: ImageFinder) -> None:
        self.forget()
        self._finder = finder
        self.settings = self.settings.changed(channels=None)
        self._find_images(Layout())

    def change_layout(self, **changes: Any) -> None:
        self._find_images(self._layout.model_copy(update=changes))

    def change_settings(self, **changes: Any) -> None:
        try:
            self.settings = self.settings.changed(**changes)
        except ActiveLocError as error:
            self._messages.problem(str(error))

    def use_new_file(self, path: Path) -> None:
        self._awaiting_images = None
        self._new_path = unused_path(path)  # a project is never overwritten
        self.changed.emit()

    def start(self, class_names: str = "") -> None:
        """The names are separated by commas or semicolons."""
        chosen = self.chosen
        path = self.path
        if chosen is None or path is None or self.runner.busy:
            return
        names = [name.strip() for name in class_names.replace(";", ",").split(",") if name.strip()]
        settings = self.settings.model_dump()
        settings["parameters"] = self.settings.parameters.get(self.settings.detectors[0], {})
        layout = self._layout
        ordered = chosen.frames.layout.ordered

        def open_or_create(progress: Progress) -> Project:
            if path.exists():
                return _open(path, chosen.images, progress)
            return Project.create(
                path,
                chosen.images,
                ordered=ordered,
                layout=layout,
                classes=names,
                progress=progress,
                **settings,
            )

        self._open_project(open_or_create, path, chosen.layers)

    def _on_stopped(self) -> None:
        self.is_opening_project = False

    def _find_images(self, layout: Layout) -> None:
        finder = self._finder
        assert finder is not None

        def find(progress: Progress) -> ChosenImages:
            chosen = finder(layout, progress)
            with chosen.frames:
                _ = chosen.frames.channel_names  # read from the files here, and remembered
            return chosen

        def done(chosen: ChosenImages) -> None:
            self._layout = layout
            self.chosen = chosen
            self.changed.emit()

        self.is_opening_project = False
        self.runner.run(find, done, "Opening")

    def _open_project(
        self, open_it: Callable[[Progress], Project | ActiveLocError], path: Path, layers: list[Any]
    ) -> None:
        def work(progress: Progress) -> Project | ActiveLocError:
            self._prepare_view()
            wait_until_closed(path)
            return open_it(progress)

        def done(result: Project | ActiveLocError) -> None:
            self.is_opening_project = False
            if isinstance(result, Project):
                self._awaiting_images = None
                self.opened.emit(result, layers)
            else:
                self._awaiting_images = path
                self._new_path = None
                self._messages.problem(f"{result} Choose them here, then press Start.")
                self.changed.emit()

        self.is_opening_project = True
        self.runner.run(work, done, "Opening", discard=_close_if_project)


def _close_if_project(result: Project | ActiveLocError) -> None:
    if isinstance(result, Project):
        result.close()


def _open(path: Path, images: Any, progress: Progress) -> Project:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the dock itself names lost images
        return Project.open(path, images, progress=progress)


def _open_unless_images_are_missing(path: Path, progress: Progress) -> Project | ActiveLocError:
    """If the file is sound and only its images cannot be opened, the reason is returned."""
    try:
        return _open(path, None, progress)
    except ActiveLocError:
        with closing(Database(path, read_only=True)) as database:
            source_spec = database.setting("images")
        try:
            reopen_frames(source_spec, path.parent, None, progress).close()
        except ActiveLocError as error:
            return error
        raise
