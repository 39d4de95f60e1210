"""The training plan: what to teach next, given a model's steps so far and what the user has marked since.

A model is the result of its steps, in order. New work becomes new steps, and so does a correction of old
work. Steps are taken back only where that is as quick, or where the user has just undone them.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Detections
from napari_activeloc.inference.calibration import HeldOutScores
from napari_activeloc.learning.marks import Marks, MarksByPart, Part
from napari_activeloc.learning.query import evenly

ONE_BY_ONE = 32
"""More waiting frames than this are taught together."""
HELD_OUT = 16
"""The most frames of one step on which the model is tried before it learns from them."""
STEPS_BACK = 2
"""How many steps an undo takes back. The models from before them are still in memory."""
_SHORT_HISTORY = 4
"""With so few frames, one mistake weighs much, and teaching them all again takes little."""
_MOST_CORRECTED = 0.25
"""When a larger share of the frames is corrected at once, as by merging classes, the model starts afresh."""
_DRAFTS_WORTH_A_STEP = 10


class HeldOutFrame(NamedTuple):
    """How a model fared in one part of a frame, just before it learned from it."""

    scores: HeldOutScores
    part: Part | None = None
    candidates: tuple[tuple[float, ...], ...] = ()
    """Bounds and score of each, so that two detectors can be tried together afterwards."""

    def detections(self) -> Detections:
        table = np.array(self.candidates) if self.candidates else np.empty((0, 5))
        return Detections.of_bounds(table[:, :-1], table[:, -1])


class Step(NamedTuple):
    """One call of a detector's `learn`."""

    tag: str
    """Names this step and all before it."""
    marks: list[Marks]
    held_out: list[HeldOutFrame]


class TrainingPlan(NamedTuple):
    """How many of the steps so far stand, and the marks to teach in each new one."""

    standing: int
    batches: list[list[Marks]]


def marks_of_steps(steps: Sequence[Step]) -> MarksByPart:
    latest = {marks.part: marks for step in steps for marks in step.marks}
    return {part: marks for part, marks in latest.items() if marks.teaches}


def plan_training(steps: Sequence[Step], marks: MarksByPart, batched: bool, patient: bool) -> TrainingPlan:
    """`batched` is for a detector whose steps are slow. A `patient` one also waits until drafts add up."""
    standing = _standing_steps(steps, marks, batched)
    taught = marks_of_steps(steps[:standing])
    corrections = corrections_of(taught, marks)
    corrected = {each.part for each in corrections}
    additions = [
        each
        for part, each in marks.items()
        if part not in corrected and (part not in taught or each.adds_to(taught[part]))
    ]
    only_drafts = not corrections and not any(each.complete for each in additions)
    if patient and only_drafts and len(additions) < _DRAFTS_WORTH_A_STEP:
        return TrainingPlan(standing, [])
    mostly_new = len(additions) > max(ONE_BY_ONE, len(marks) / 2)
    if mostly_new or is_overturned(taught, marks) or (batched and not standing):
        return plan_afresh(marks)
    if batched or len(additions) > ONE_BY_ONE:
        batches = [corrections + additions]
    else:
        batches = [corrections, *_one_by_one(additions)]
    return TrainingPlan(standing, [batch for batch in batches if batch])


def plan_afresh(marks: MarksByPart) -> TrainingPlan:
    """A full fit, then a few frames kept back from it so that its scores can be calibrated."""
    complete = [each for each in marks.values() if each.complete and each.objects]
    held_out = evenly(complete, min(HELD_OUT, len(complete) // 4))
    held_out_parts = {each.part for each in held_out}
    fitted = [each for part, each in marks.items() if part not in held_out_parts]
    return TrainingPlan(0, [batch for batch in (fitted, held_out) if batch])


def corrections_of(taught: MarksByPart, marks: MarksByPart) -> list[Marks]:
    """Today's marks for each part in which something that was taught is no longer true. They may be empty."""
    now = [marks.get(part) or Marks(old.frame_id, region=old.region) for part, old in taught.items()]
    return [each for each in now if not each.extends(taught[each.part])]


def is_overturned(taught: MarksByPart, marks: MarksByPart) -> bool:
    """Whether so much has changed that a model of `taught` is of no use."""
    corrections = len(corrections_of(taught, marks))
    if corrections and not any(each.objects for each in marks.values()):
        return True
    return corrections > max(STEPS_BACK, _MOST_CORRECTED * len(taught))


def ends_provisionally(steps: Sequence[Step]) -> bool:
    """Whether the last step is of the frame in hand, a draft or a correction, and will soon change."""
    if not steps or len(steps[-1].marks) != 1:
        return False
    (marks,) = steps[-1].marks
    before = marks_of_steps(steps[:-1]).get(marks.part)
    return not marks.complete or (before is not None and before.complete)


def _standing_steps(steps: Sequence[Step], marks: MarksByPart, batched: bool) -> int:
    standing = len(steps)
    # The frame in hand is taught anew after each change, on top of the same model.
    if ends_provisionally(steps):
        (last,) = steps[-1].marks
        now = marks.get(last.part) or Marks(last.frame_id, region=last.region)
        if not now.extends(last) or now.adds_to(last):
            standing -= 1
    taught = marks_of_steps(steps[:standing])
    corrections = corrections_of(taught, marks)
    if not corrections:
        return standing
    is_short = len(taught) <= _SHORT_HISTORY and not batched
    is_undo = not any(each.complete for each in corrections)
    if is_short or is_undo:
        for earlier in reversed(range(0 if is_short else max(standing - STEPS_BACK, 0), standing)):
            taken_back = sum(len(step.marks) for step in steps[earlier:standing])
            if (is_short or taken_back <= STEPS_BACK) and not corrections_of(
                marks_of_steps(steps[:earlier]), marks
            ):
                return earlier
    return standing


def _one_by_one(additions: Sequence[Marks]) -> list[list[Marks]]:
    """Each checked part is a step, so that the next is held out. Drafts say little, and go together."""
    batches = []
    for complete, run in groupby(additions, lambda each: each.complete):
        members = list(run)
        batches += [[each] for each in members] if complete else [members]
    return batches
