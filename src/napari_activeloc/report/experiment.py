"""Applying a model to a new experiment, as a project of its own that can be audited later."""

from __future__ import annotations

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.images import Layout
from napari_activeloc.project import Project
from napari_activeloc.project.setup import THRESHOLD_SETTINGS, count_alike
from napari_activeloc.store.database import is_database

PathLike = str | os.PathLike[str]
PROJECT_NAME = "experiment.activeloc"


def open_experiment(
    source: PathLike | Project,
    images: PathLike,
    folder: PathLike,
    layout: Layout | None = None,
    progress: Progress = silent,
) -> Project:
    """The project in a folder of results. It is made at first, and reopened so that a stopped run resumes.

    It starts from the model of `source`, which is a model file or a project, and counts as that project does.
    Images are cut into frames as the model's were, except for the fields that `layout` sets.
    """
    with ExitStack() as resources:
        if not isinstance(source, Project) and is_database(Path(source).expanduser()):
            source = resources.enter_context(Project.open(source, read_only=True))
        if isinstance(source, Project):
            model = Path(resources.enter_context(tempfile.TemporaryDirectory())) / "model.safetensors"
            source.export_model(model, progress)
        else:
            model = Path(source)
        path = Path(folder).expanduser() / PROJECT_NAME
        with ExitStack() as unless_ready:
            if path.exists():
                project = unless_ready.enter_context(Project.open(path))
                _require_same_images(project, Path(images).expanduser())
                project.start_from(model)
            else:
                overrides = layout.model_dump(exclude_unset=True) if layout else {}
                theirs = Project.read_models(model)
                layout = theirs.layout.model_copy(update=overrides)
                project = unless_ready.enter_context(_create(path, images, layout, model))
                if isinstance(source, Project):
                    count_alike(project, source)
                else:
                    project.configure(**theirs.settings.model_dump(include=THRESHOLD_SETTINGS))
            unless_ready.pop_all()
    return project


def _create(path: Path, images: PathLike, layout: Layout, model: Path) -> Project:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ActiveLocError(f"Cannot make the folder {path.parent}: {error.strerror}.") from error
    return Project.create(path, images, layout=layout, start_from=model)


def _require_same_images(project: Project, images: Path) -> None:
    root = project.frames.root
    if root is None or root.resolve() != images.resolve():
        raise ActiveLocError(
            f"{project.path.parent} holds the results of other images. Choose another folder."
        )
