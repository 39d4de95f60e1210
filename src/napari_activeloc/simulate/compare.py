"""Cross-validating the installed detectors on a project's checked frames."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from napari_activeloc.boxes import Box, bounds_of
from napari_activeloc.core.costs import STUDY
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent, step_of
from napari_activeloc.detectors import detector_class, detector_names
from napari_activeloc.images import reopen_frames
from napari_activeloc.learning.query import evenly
from napari_activeloc.measure.evaluation import Corrections, Truth
from napari_activeloc.project import Project
from napari_activeloc.settings import Settings
from napari_activeloc.store.database import Database
from napari_activeloc.store.project_store import ProjectStore

_FOLDS = 3
_MOST_FRAMES = 24
"""More folds and frames give a steadier figure, and take longer. Guesses."""


class Comparison(NamedTuple):
    """How one detector did, or why it could not be tried."""

    detector: str
    work_left: float | None = None
    """The time to correct its proposals, as a share of drawing every box."""
    learn_s: float | None = None
    detect_s: float | None = None
    """Both for one frame."""
    problem: str | None = None


def compare_detectors(project: Project, progress: Progress = silent) -> list[Comparison]:
    """Each checked frame is proposed by a model that has not seen it. The project is left as it is."""
    frames = evenly(project.checked_frames(), _MOST_FRAMES)
    if sum(bool(project.boxes(frame)) for frame in frames) < _FOLDS:
        raise ActiveLocError(f"Check at least {_FOLDS} frames with objects first: the comparison needs them.")
    names = detector_names()
    comparisons = []
    for done, name in enumerate(names):
        try:
            comparisons.append(_cross_validate(project, name, frames, step_of(progress, done, len(names))))
        except ActiveLocError as error:
            comparisons.append(Comparison(name, problem=str(error)))
    return comparisons


def _cross_validate(project: Project, detector: str, frames: list[int], progress: Progress) -> Comparison:
    if reason := detector_class(detector).unavailable():
        raise ActiveLocError(reason)
    detector_class(detector).warm_up()
    corrections = []
    learn_s = 0.0
    detect_s = 0.0
    for fold in range(_FOLDS):
        stage = step_of(progress, fold, _FOLDS)
        # Neighbouring frames look alike, so each fold is one stretch.
        held_out = frames[fold * len(frames) // _FOLDS : (fold + 1) * len(frames) // _FOLDS]
        with _empty_copy(project, detector) as copy:
            found = {frame: copy.frames.find(project.frames.key(frame)) for frame in frames}
            numbers = {frame: number for frame, number in found.items() if number is not None}
            for frame, number in numbers.items():
                if frame not in held_out:
                    copy.commit(number, project.boxes(frame))
            started = time.perf_counter()
            copy.learn(stage)
            status = copy.detector_status()
            if any(used != (detector,) for used in status.proposing.values()):  # the forest stands in
                raise ActiveLocError(status.notice)
            learned = time.perf_counter()
            for frame, number in numbers.items():
                if frame in held_out:
                    proposals = copy.propose(number, progress=portion(stage, 1, 1))
                    corrections += _corrections(proposals, project.boxes(frame), project.classes.names)
            learn_s += learned - started
            detect_s += time.perf_counter() - learned
    work_left = Corrections.total(corrections).work_left(STUDY.delete_s, STUDY.draw_s)
    return Comparison(detector, work_left, learn_s / (_FOLDS - 1) / len(frames), detect_s / len(frames))


def _corrections(proposals: list[Box], truth: list[Box], labels: list[str]) -> list[Corrections]:
    return [
        Corrections.of(bounds_of(box for box in proposals if box.label == label), Truth.of(truth, label))
        for label in labels
    ]


@contextmanager
def _empty_copy(project: Project, detector: str) -> Iterator[Project]:
    """A scratch project on the same frames, taken as unrelated pictures.

    They are reopened from their description, since opening the files anew might join them otherwise.
    """
    settings = Settings().changed(
        **project.settings.model_dump(include={"seed", "channels", "threshold"}),
        detector=detector,
        parameters=project.settings.parameters.get(detector, {}),
    )
    source_spec = project.frames.source_spec(project.path.parent)
    source_spec["layout"] = source_spec["layout"] | {"ordered": False}
    array = project.images.source if project.frames.root is None else None
    with ExitStack() as resources:
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        frames = resources.enter_context(reopen_frames(source_spec, project.path.parent, array))
        database = Database.create(folder / "copy.activeloc", {"settings": settings.model_dump(mode="json")})
        resources.callback(database.close)
        store = ProjectStore(database, frames)
        copy = resources.enter_context(Project(store, array))
        with store.history.amending():
            copy.classes.ensure(project.classes.names)
        yield copy
