"""Choosing images, and starting or resuming their project."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from psygnal import Signal

from napari_activeloc.core.errors import ActiveLocError, MissingImagesError, UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images import (
    Frames,
    Layout,
    describe,
    describe_missing_channels,
    describe_passed_over,
    open_frames,
    thumbnail,
)
from napari_activeloc.images.look import Look, look_of, looks_like_a_movie
from napari_activeloc.inference.predictor import is_slide
from napari_activeloc.project import Project
from napari_activeloc.project.places import SUFFIX, default_path, unused_path
from napari_activeloc.project.setup import count_alike
from napari_activeloc.project.starters import describe_starter, suggested_starter
from napari_activeloc.session.closing import wait_until_closed
from napari_activeloc.session.jobs import guess_job
from napari_activeloc.session.messages import Messages
from napari_activeloc.session.scheduler import TaskGroup
from napari_activeloc.settings import Job, Settings
from napari_activeloc.store.database import is_database

_PICTURE_SIDE = 450
"""A few times what is shown, so that scaling it down averages the noise."""


class ChosenImages(NamedTuple):
    """What the user chose to annotate."""

    images: Any
    """As `Project` takes them."""
    layers: list[Any]
    """The view's layers that already show them."""
    frames: Frames
    layout: Layout
    """What was asked for, or stated by the layers. That of the frames also holds what was guessed."""
    default_project: Path


class Preview(NamedTuple):
    """What the first page shows of the chosen images."""

    picture: Image.Image | None
    understood: str
    remarks: str
    """On files that are missing, unreadable or passed over."""
    look: Look = "other"
    is_slide: bool = False
    may_be_movie: bool = False


ImageFinder = Callable[[Layout, Progress], ChosenImages]


def images_of_files(
    images: Path | list[Path], layout: Layout, progress: Progress, layers: list[Any] | None = None
) -> ChosenImages:
    with open_frames(images, layout, progress) as frames:
        assert frames.root is not None
        return ChosenImages(images, layers or [], frames, layout, default_path(frames.root))


class ProjectOpener:
    """The choices on the first page, up to an open project."""

    changed = Signal()
    """The images, their layout or the project's file."""
    opened = Signal(Project, list)
    """A project, and the layers that show its images."""

    def __init__(self, tasks: TaskGroup, messages: Messages) -> None:
        self.runner = tasks.runner()
        self.chosen: ChosenImages | None = None
        self.preview = Preview(None, "", "")
        self.model: Path | str | None = None
        """A model file, another project or a starter's name, that a new project starts from."""
        self.job: Job | None = None
        self._is_ordered_for_job = False
        self.takes_conditions = True
        self.takes_areas = True
        """Of the project that a new one starts from."""
        self._earlier_layout: Layout | None = None
        """That of the last experiment, until its scale has been offered."""
        self._offers_calibration = False
        self.settings = Settings()
        self.is_opening_project = False
        self._messages = messages
        self._finder: ImageFinder | None = None
        self._corrections: dict[str, Any] = {}
        """The fields of `Layout` that the user has set."""
        self._working_corrections = self._corrections
        self._waiting_class_names: str | None = None
        """Set if Start was pressed while the images were still being opened."""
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
        if self.path.exists():
            return "Press Start to go on where you left off."
        if self._offers_calibration:
            return "The last experiment's scale is filled in. Check that it still holds, and press Start."
        if self.preview.may_be_movie:
            return (
                "These look like frames of one movie. If so, tick “The images are a time series”. Then Start."
            )
        if self.chosen.frames.uses_playback_time:
            return "If this video is a time-lapse, type the real time between its frames. Then press Start."
        return "Check that your images were understood, and press Start."

    @property
    def starts_from_project(self) -> bool:
        return isinstance(self.model, Path) and self.model.suffix == SUFFIX

    def job_for(self, class_names: str) -> Job:
        """The one that is chosen or, failing that, the one that the images and the names suggest."""
        is_movie = self.chosen is not None and self.chosen.frames.grid_shape.time > 1
        return self.job or guess_job(
            self.preview.look, self.preview.is_slide, is_movie, _names_in(class_names)
        )

    def choose_job(self, job: Job) -> None:
        """Divisions can only be followed through time."""
        self.job = job
        frames = self.chosen and self.chosen.frames
        if job == "divisions" and frames and frames.shape is None and frames.grid_shape.time == 1:
            self._is_ordered_for_job = True
            self.change_layout(ordered=True)
        elif job != "divisions" and self._is_ordered_for_job:
            self._is_ordered_for_job = False
            self.change_layout(ordered=None)

    def starter_for(self, class_names: str) -> str | None:
        """The one that is chosen or, failing that, the one that the images and the names suggest."""
        return (
            self.model
            if isinstance(self.model, str)
            else suggested_starter(self.preview.look, _names_in(class_names))
        )

    def about_starter(self, class_names: str) -> str:
        starter = self.starter_for(class_names)
        if starter is None or self.chosen is None or isinstance(self.model, Path):
            return ""
        if self.model is None:
            return "A ready-made model may know these objects already. Choose it under Start from."
        return describe_starter(starter, _names_in(class_names), self.chosen.frames, self.settings)

    def forget(self) -> None:
        self._earlier_layout = None
        self._offers_calibration = False
        self.chosen = None
        self.job = None
        self._is_ordered_for_job = False
        self._finder = None
        self._new_path = None
        self._waiting_class_names = None
        self._working_corrections = {}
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

    def open_like(self, images: Path, model: Path, layout: Layout) -> None:
        """A further experiment, with the model and the choices of the last one."""
        self.model = model
        self.choose(partial(images_of_files, images))
        self._earlier_layout = layout

    def choose(self, finder: ImageFinder) -> None:
        self.forget()
        self._finder = finder
        self.settings = self.settings.changed(channels=None)
        self._find_images({})

    def change_layout(self, **changes: Any) -> None:
        kept = dict(self._corrections)
        if "axes" in changes or "names" in changes:  # there may be no planes any more
            kept.pop("z", None)
        self._find_images(kept | changes)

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
        """The names are separated by commas or semicolons. A correction that is under way is waited for."""
        if self.runner.busy:
            self._waiting_class_names = None if self.is_opening_project else class_names
            return
        chosen = self.chosen
        path = self.path
        if chosen is None or path is None:
            return
        names = _names_in(class_names)
        settings = self.settings.model_dump()
        settings["job"] = self.job_for(class_names)
        settings["parameters"] = self.settings.parameters.get(self.settings.detectors[0], {})
        model = self.model
        takes = (self.takes_conditions, self.takes_areas) if self.starts_from_project else None

        def open_or_create(progress: Progress) -> Project:
            if path.exists():
                return _open(path, chosen.images, progress)
            if isinstance(model, Path):
                wait_until_closed(model)
            try:
                project = Project.create(
                    path,
                    chosen.images,
                    layout=chosen.layout,
                    classes=names,
                    start_from=model,
                    progress=progress,
                    **settings,
                )
            except MissingImagesError as error:
                raise ActiveLocError(
                    f"The project whose model you chose cannot be opened. {error.cause} "
                    "Open it with its images, and save its model under Export."
                ) from error
            if model is not None and takes is not None:
                with ExitStack() as unless_ready, Project.open(model, read_only=True) as earlier:
                    count_alike(unless_ready.enter_context(project), earlier, *takes)
                    unless_ready.pop_all()
            return project

        self._open_project(open_or_create, path, chosen.layers)

    def _on_stopped(self) -> None:
        """The choices go back to the last ones that worked."""
        self.is_opening_project = False
        self._waiting_class_names = None
        self._corrections = self._working_corrections
        self.changed.emit()

    def _find_images(self, corrections: dict[str, Any]) -> None:
        finder = self._finder
        assert finder is not None

        def find(progress: Progress) -> tuple[ChosenImages, Preview]:
            chosen = _find_whole_stacks(finder, Layout.model_validate(corrections), progress)
            return chosen, _preview_of(chosen.frames)

        def done(result: tuple[ChosenImages, Preview]) -> None:
            self.chosen, self.preview = result
            self._working_corrections = corrections
            if offered := self._choices_of_earlier(self.chosen.frames):
                self._find_images(corrections | offered)
                return
            class_names = self._waiting_class_names
            self._waiting_class_names = None
            self.changed.emit()
            if class_names is not None:
                self.start(class_names)

        self.is_opening_project = False
        self._corrections = corrections
        self.runner.run(find, done, "Opening")

    def _choices_of_earlier(self, frames: Frames) -> dict[str, Any]:
        """Once: the last experiment's scale where these files state none, and its way with z stacks."""
        earlier = self._earlier_layout
        self._earlier_layout = None
        if earlier is None:
            return {}
        needed = {
            "pixel_um": True,
            "interval_s": frames.grid_shape.time > 1,
            "z_step_um": frames.grid_shape.z > 1,
        }
        choices = {
            name: getattr(earlier, name)
            for name, is_needed in needed.items()
            if is_needed and getattr(earlier, name) and not getattr(frames.layout, name)
        }
        self._offers_calibration = bool(choices)
        return choices | ({"z": earlier.z} if frames.grid_shape.z > 1 else {})

    def _open_project(
        self, open_it: Callable[[Progress], Project | str], path: Path, layers: list[Any]
    ) -> None:
        def work(progress: Progress) -> Project | str:
            wait_until_closed(path)
            return open_it(progress)

        def done(result: Project | str) -> None:
            self.is_opening_project = False
            if isinstance(result, Project):
                self._awaiting_images = None
                self.model = None
                self.opened.emit(result, layers)
            else:
                self._awaiting_images = path
                self._new_path = None
                self._messages.problem(f"{result} Choose the images here, then press Start.")
                self.changed.emit()

        self.is_opening_project = True
        self.runner.run(work, done, "Opening", discard=_close_if_project)


def _names_in(text: str) -> list[str]:
    return [name.strip() for name in text.replace(";", ",").split(",") if name.strip()]


def _find_whole_stacks(finder: ImageFinder, layout: Layout, progress: Progress) -> ChosenImages:
    """A z stack is one frame, unless the user says otherwise: by planes, an object counts many times."""
    chosen = finder(layout, progress)
    if chosen.frames.grid_shape.z == 1 or "z" in layout.model_fields_set:
        return chosen
    whole = finder(layout.model_copy(update={"z": "volume"}), progress)
    # An array's project is named after its frames, and one that was begun on planes is still to be resumed.
    return (
        whole._replace(default_project=chosen.default_project) if chosen.default_project.exists() else whole
    )


def _preview_of(frames: Frames) -> Preview:
    with frames:
        try:
            picture = thumbnail(frames, 0, _PICTURE_SIDE)
            unreadable = ""
            has_slide = is_slide(frames, 0)
        except UnreadableImageError as error:
            picture = None
            has_slide = False
            unreadable = str(error)
        remarks = [
            unreadable,
            describe_missing_channels(frames.missing_channels),
            describe_passed_over(frames.passed_over),
        ]
        look = look_of(frames)
        may_be_movie = not has_slide and looks_like_a_movie(frames)
        words = "\n".join(filter(None, remarks))
        return Preview(picture, describe(frames, look), words, look, has_slide, may_be_movie)


def _close_if_project(result: Project | str) -> None:
    if isinstance(result, Project):
        result.close()


def _open(path: Path, images: Any, progress: Progress) -> Project:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the dock itself names lost images
        return Project.open(path, images, progress=progress)


def _open_unless_images_are_missing(path: Path, progress: Progress) -> Project | str:
    """If the file is sound and only its images cannot be opened, the reason is returned."""
    try:
        return _open(path, None, progress)
    except MissingImagesError as error:
        return error.cause
    except UnreadableImageError as error:
        return str(error)
