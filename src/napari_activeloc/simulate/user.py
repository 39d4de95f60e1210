"""A simulated user, who corrects proposals from known boxes (Yao et al. 2012, §5)."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from napari_activeloc.boxes import Box, bounds_of, match
from napari_activeloc.core.costs import EQUAL, STUDY, Costs
from napari_activeloc.core.progress import Progress, silent, step_of
from napari_activeloc.learning.query import evenly
from napari_activeloc.measure.evaluation import Corrections, Truth
from napari_activeloc.project import Project
from napari_activeloc.simulate.scoring import evaluate


class LearningPoint(NamedTuple):
    """One point of a learning curve. Work is a share of the time to draw every box by hand."""

    frames: int
    work_left: float
    """On the frames learned from and on the rest."""
    rest_work_left: float
    best_rest_work_left: float
    """With the threshold that is best in hindsight."""
    predicted_s: float
    """To correct the rest, as the project predicts it."""
    real_s: float


@contextmanager
def scratch_project(images: Any, **options: Any) -> Iterator[Project]:
    """A project whose file is deleted afterwards."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Project.create(Path(folder) / "scratch.activeloc", images, **options) as project,
    ):
        yield project


def correct(project: Project, frame: int, truth: Sequence[Box]) -> Corrections:
    """Keep each proposal that overlaps a true box by more than half, draw the rest, and confirm."""
    proposals = project.propose(frame)
    boxes = [box for box in truth if box.unsure]
    corrections = []
    for label in project.classes.names:
        shown = [box for box in proposals if box.label == label and not box.unsure]
        objects = [box for box in truth if box.label == label and not box.unsure]
        partners = match(bounds_of(objects), bounds_of(shown)).tolist()
        boxes += [box if row < 0 else shown[row] for box, row in zip(objects, partners, strict=True)]
        corrections.append(Corrections.of(bounds_of(shown), Truth.of(truth, label)))
    project.commit(frame, boxes)
    return Corrections.total(corrections)


def simulate(
    project: Project,
    truth: Mapping[int, Sequence[Box]],
    stops: Sequence[int],
    rest: int = 50,
    progress: Progress = silent,
) -> list[LearningPoint]:
    """Check the frames that the project asks for, and measure after each number of them in `stops`.

    Only frames in `truth` take part. `rest` evenly spread ones stand for all that were not checked.
    """
    costs = EQUAL if project.settings.cost == "equal" else STUDY
    unlabelled = [frame for frame in range(len(project)) if frame not in truth]
    unchecked = dict(sorted(truth.items()))
    stops = sorted({min(stop, len(truth) - 1) for stop in stops})
    spent_s = 0.0
    points = []
    for done, stop in enumerate(stops):
        stage = step_of(progress, done, len(stops))
        while len(truth) - len(unchecked) < stop:
            stage(0)
            frame = project.next_frame(unlabelled)
            if frame is None:
                break
            spent_s += correct(project, frame, unchecked.pop(frame)).seconds(costs.delete_s, costs.draw_s)
        if not project.has_model():
            continue
        sample = {frame: truth[frame] for frame in evenly(list(unchecked), rest)}
        rest_work_left, best_rest_work_left = _work_left(project, sample, costs, stage)
        real_s = rest_work_left * costs.draw_s * _count_objects(unchecked)
        labelled_share = len(unchecked) / (len(unchecked) + len(unlabelled))
        points.append(
            LearningPoint(
                frames=len(truth) - len(unchecked),
                work_left=(spent_s + real_s) / (costs.draw_s * max(_count_objects(truth), 1)),
                rest_work_left=rest_work_left,
                best_rest_work_left=best_rest_work_left,
                predicted_s=(project.outlook().correction_s or 0) * labelled_share,
                real_s=real_s,
            )
        )
    return points


def _count_objects(truth: Mapping[int, Sequence[Box]]) -> int:
    return sum(not box.unsure for boxes in truth.values() for box in boxes)


def _work_left(
    project: Project, truth: Mapping[int, Sequence[Box]], costs: Costs, progress: Progress
) -> tuple[float, float]:
    """At the models' own thresholds, and at those that are best in hindsight."""
    by_class, _ = evaluate(project.models(), project.frames, truth, progress, project.checked_work())
    objects = max(_count_objects(truth), 1)
    without_model = objects - sum(each.corrections.objects for each in by_class.values())
    corrections = [each.corrections for each in by_class.values()]
    total = Corrections.total([*corrections, Corrections(0, without_model, without_model)])
    curves = [each.curve for each in by_class.values()]
    least = sum(curve.least_work(costs.delete_s, costs.draw_s) * curve.objects for curve in curves)
    return total.work_left(costs.delete_s, costs.draw_s), float(least + without_model) / objects
