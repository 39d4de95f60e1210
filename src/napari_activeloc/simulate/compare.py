"""Cross-validating the installed detectors on a project's checked frames."""

from __future__ import annotations

import time
from typing import NamedTuple

from napari_activeloc.boxes import bounds_of
from napari_activeloc.core.costs import STUDY
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.detectors import detector_class, detector_names
from napari_activeloc.learning.query import evenly
from napari_activeloc.measure.evaluation import Corrections, Truth
from napari_activeloc.project import Project
from napari_activeloc.simulate.user import scratch_project

_FOLDS = 3
_MOST_FRAMES = 24


class Comparison(NamedTuple):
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
    names, results = detector_names(), []
    for n, name in enumerate(names):
        try:
            if reason := detector_class(name).unavailable():
                raise ActiveLocError(reason)
            results.append(
                _cross_validated(
                    project, name, frames, portion(progress, n / len(names), (n + 1) / len(names))
                )
            )
        except ActiveLocError as error:
            results.append(Comparison(name, problem=str(error)))
    return results


def _cross_validated(project: Project, detector: str, frames: list[int], progress: Progress) -> Comparison:
    needed, learn_s, detect_s, labels = [], 0.0, 0.0, project.classes.names
    settings = project.settings.model_dump(include={"seed", "channels", "threshold"})
    settings |= {"detector": detector, "parameters": project.settings.parameters.get(detector, {})}
    detector_class(detector).warm_up()
    for fold in range(_FOLDS):
        # Neighbouring frames look alike, so each fold is one stretch.
        held_out = frames[fold * len(frames) // _FOLDS : (fold + 1) * len(frames) // _FOLDS]
        with scratch_project(
            project.images.source, layout=project.frames.layout, ordered=False, classes=labels, **settings
        ) as trial:
            numbers = {frame: trial.frames.find(project.frames.key(frame)) for frame in frames}
            here = {frame: number for frame, number in numbers.items() if number is not None}
            for frame in (frame for frame in here if frame not in held_out):
                trial.commit(here[frame], project.boxes(frame))
            started = time.perf_counter()
            trial.learn(portion(progress, fold / _FOLDS, (fold + 1) / _FOLDS))
            learned = time.perf_counter()
            for frame in (frame for frame in here if frame in held_out):
                shown = trial.propose(here[frame], progress=lambda _: progress((fold + 1) / _FOLDS))  # noqa: B023
                for label in labels:
                    own = bounds_of(box for box in shown if box.label == label)
                    needed.append(Corrections.of(own, Truth.of(project.boxes(frame), label)))
            learn_s, detect_s = learn_s + learned - started, detect_s + time.perf_counter() - learned
    work_left = Corrections.total(needed).work_left(STUDY.delete_s, STUDY.draw_s)
    return Comparison(detector, work_left, learn_s / (_FOLDS - 1) / len(frames), detect_s / len(frames))
