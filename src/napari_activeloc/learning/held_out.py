"""Trying a model on a frame before it learns from it, and comparing that with the user's latest marks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from napari_activeloc.boxes import Detections, as_bounds
from napari_activeloc.crops.scorer import worth_keeping
from napari_activeloc.inference.calibration import OLDEST, HeldOutScores, ages, score_answers, score_frame
from napari_activeloc.inference.model import Ensemble, Model
from napari_activeloc.inference.neighbours import CheckedFrames
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.learning.marks import Marks, MarksByPart, Part
from napari_activeloc.learning.plan import Step, Trial

_MOST_TILES = 64
"""A larger part is not worth scanning for a trial. Nor is a draft of more than one tile."""


def run_trial(
    predictor: Predictor, model: Model, frame: int, marks: Marks, checked: CheckedFrames
) -> Trial | None:
    if len(predictor.cores(model, frame, marks.region)) > (_MOST_TILES if marks.complete else 1):
        return None
    found = worth_keeping(predictor.find_in(Ensemble.of(model), frame, marks.region, checked))
    rows = np.column_stack([found.bounds.round(1), found.scores.round(5)])
    return Trial(marks.part, tuple(map(tuple, rows.tolist())))


def first_trials(steps: Sequence[Step]) -> dict[Part, Trial]:
    """Of each part, oldest first. By any later trial, the model had seen the part."""
    trials: dict[Part, Trial] = {}
    for step in steps:
        for trial in step.trials:
            trials.setdefault(trial.part, trial)
    return trials


def held_out_candidates(steps: Sequence[Step], marks: MarksByPart) -> dict[Part, Detections]:
    """Of the parts that are recent enough to say something about today's model, oldest first."""
    # In the draft in hand, the user rejects what is wrong but leaves what is right unmarked.
    ends_in_hand = steps and len(steps[-1].marks) == 1 and not steps[-1].marks[0].complete
    trials = first_trials(steps[:-1] if ends_in_hand else steps)
    parts = [part for part, trial in trials.items() if trial.is_held_out and part in marks]
    recent = ages([marks[part].complete for part in parts]) < OLDEST
    return {
        part: trials[part].detections() for part, is_recent in zip(parts, recent, strict=True) if is_recent
    }


def held_out_scores(
    candidates: Mapping[Part, Detections], marks: MarksByPart, inherited: Sequence[HeldOutScores] = ()
) -> tuple[HeldOutScores, ...]:
    """`inherited` are those that a borrowed model came with."""
    scores = [*inherited, *(_score_marks(found, marks[part]) for part, found in candidates.items())]
    age = ages([each.complete for each in scores])
    return tuple(each for each, frames in zip(scores, age, strict=True) if frames < OLDEST)


def _score_marks(found: Detections, marks: Marks) -> HeldOutScores:
    found = found.take(marks.area.holds(found.edges))
    if marks.complete:
        return score_frame(found, as_bounds(marks.objects), as_bounds(marks.unsure))
    return score_answers(found, as_bounds(marks.objects), as_bounds(marks.rejected))
