"""A simulated user, who corrects proposals from known boxes (Yao et al. 2012, §5)."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, bounds_of, match
from napari_activeloc.core.costs import EQUAL, STUDY
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.learning.query import evenly
from napari_activeloc.measure.evaluation import Corrections, Truth
from napari_activeloc.project import Project
from napari_activeloc.simulate.scoring import evaluate


class Stage(NamedTuple):
    """If training stopped here. Work is a share of the time to draw every box by hand."""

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
    with (
        tempfile.TemporaryDirectory() as folder,
        Project.create(Path(folder) / "scratch.activeloc", images, **options) as project,
    ):
        yield project


def correct(project: Project, frame: int, truth: Sequence[Box]) -> Corrections:
    """Keep each proposal that overlaps a true box by more than half, draw the rest, and confirm."""
    proposed, boxes, needed = project.propose(frame), [box for box in truth if box.unsure], []
    for label in project.classes.names:
        shown, objects = (
            [b for b in some if b.label == label and not b.unsure] for some in (proposed, truth)
        )
        partners = match(bounds_of(objects), bounds_of(shown)).tolist()
        boxes += [box if row < 0 else shown[row] for box, row in zip(objects, partners, strict=True)]
        needed.append(Corrections.of(bounds_of(shown), Truth.of(truth, label)))
    project.commit(frame, boxes)
    return Corrections.total(needed)


def simulate(
    project: Project,
    truth: Mapping[int, Sequence[Box]],
    stops: Sequence[int],
    rest: int = 50,
    progress: Progress = silent,
) -> list[Stage]:
    """Check the frames that the project asks for, and measure after each number of them in `stops`.

    Only frames in `truth` take part. `rest` evenly spread ones stand for all that were not checked.
    """
    delete_s, draw_s, _ = EQUAL if project.settings.cost == "equal" else STUDY
    unknown = [frame for frame in range(len(project)) if frame not in truth]
    objects = {frame: sum(not box.unsure for box in boxes) for frame, boxes in sorted(truth.items())}
    left, spent_s, stages = dict(objects), 0.0, []
    stops = sorted({min(stop, len(truth) - 1) for stop in stops})
    for n, stop in enumerate(stops):
        while len(objects) - len(left) < stop and (frame := project.next_frame(unknown)) is not None:
            progress(n / len(stops))
            spent_s += correct(project, frame, truth[frame]).seconds(delete_s, draw_s)
            del left[frame]
        if not project.has_model():
            continue
        sample = {frame: truth[frame] for frame in evenly(list(left), rest)}
        scores, _ = evaluate(
            project.models(),
            project.frames,
            sample,
            portion(progress, n / len(stops), (n + 1) / len(stops)),
            project.checked_work(),
        )
        in_sample = max(sum(objects[frame] for frame in sample), 1)
        unlearned = in_sample - sum(score.corrections.objects for score in scores.values())
        needed = Corrections.total(
            [*(score.corrections for score in scores.values()), Corrections(0, unlearned, unlearned)]
        )
        least = (
            np.sum([s.curve.least_work(delete_s, draw_s) * s.curve.objects for s in scores.values()])
            + unlearned
        )
        rest_left = needed.work_left(delete_s, draw_s)
        real_s = rest_left * draw_s * sum(left.values())
        predicted_s = (project.outlook().correction_s or 0) * len(left) / (len(left) + len(unknown))
        whole = (spent_s + real_s) / (draw_s * max(sum(objects.values()), 1))
        stages.append(
            Stage(len(objects) - len(left), whole, rest_left, float(least / in_sample), predicted_s, real_s)
        )
    return stages
