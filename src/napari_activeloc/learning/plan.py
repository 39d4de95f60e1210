"""The training plan: what to teach next, given a model's steps so far and what the user has marked since.

A model is the result of its steps, in order. New work becomes new steps, and so does a correction of old
work. Steps are taken back where the user has just undone them, or where a slip would otherwise linger.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Detections, as_bounds, match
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
_LARGE_CORRECTION = 0.25
"""The share of a frame's boxes from which a correction is worth teaching all frames again."""
_DRAFTS_WORTH_A_STEP = 10


class Trial(NamedTuple):
    """A model's candidates in one part of a frame, from just before it learned from that part."""

    part: Part
    candidates: tuple[tuple[float, ...], ...]
    """The bounds and score of each."""
    is_held_out: bool = True
    """False if they are from just after. They then serve only as look-alikes for the scorer."""
    kind: int = 0
    """Which class they are of, where the model has several."""

    def detections(self) -> Detections:
        table = np.array(self.candidates) if self.candidates else np.empty((0, 5))
        return Detections.of_bounds(table[:, :-1], table[:, -1])


class Step(NamedTuple):
    """One call of a detector's `learn`."""

    tag: str
    """Names this step and all before it."""
    marks: list[Marks]
    trials: list[Trial]


class TrainingPlan(NamedTuple):
    """How many of the steps so far stand, and the marks to teach in each new one."""

    standing: int
    batches: list[list[Marks]]


def marks_of_steps(steps: Sequence[Step]) -> MarksByPart:
    latest = {marks.part: marks for step in steps for marks in step.marks}
    return {part: marks for part, marks in latest.items() if marks.teaches}


def has_checked_objects(marks: MarksByPart) -> bool:
    return any(each.complete and each.objects for each in marks.values())


def without_waiting_drafts(
    taught: MarksByPart, marks: MarksByPart, in_hand: int | None, batch: int
) -> MarksByPart:
    """The marks that are worth teaching, to a model that has learned from whole frames.

    A few corrections would swing such a model more than they improve it. So additions to drafts wait until
    they make a `batch` and add half to its objects, and those of the frame in hand wait until the user leaves
    it.
    """
    added = {}
    for part, each in marks.items():
        old = taught.get(part) or Marks(each.frame_id, area=each.area)
        if not each.complete and each.extends(old):
            added[part] = len(each.objects) + len(each.rejected) - len(old.objects) - len(old.rejected)
    elsewhere = sum(count for (frame_id, _), count in added.items() if frame_id != in_hand)
    are_due = elsewhere >= max(batch, sum(len(each.objects) for each in taught.values()) / 2)
    waiting = {part for part in added if part[0] == in_hand or not are_due}
    return {
        part: taught[part] if part in waiting else each
        for part, each in marks.items()
        if part in taught or part not in waiting
    }


def plan_training(steps: Sequence[Step], marks: MarksByPart, batched: bool, patient: bool) -> TrainingPlan:
    """`batched` is for a detector whose steps are slow. A `patient` one also waits until drafts add up."""
    standing = _standing_steps(steps, marks, batched or patient)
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
    # Drafts cannot be held out, so starting afresh for them would lose what the checked frames have shown.
    weighty = [each for each in additions if each.complete] if has_checked_objects(taught) else additions
    mostly_new = len(weighty) > max(ONE_BY_ONE, len(marks) / 2)
    if mostly_new or is_overturned(taught, marks) or (batched and not standing):
        return plan_afresh(marks)
    if batched or len(additions) > ONE_BY_ONE:
        batches = [corrections + additions]
    else:
        batches = [corrections, *_one_by_one(additions)]
    return TrainingPlan(standing, [batch for batch in batches if batch])


def plan_trials(steps: Sequence[Step], marks: MarksByPart) -> TrainingPlan:
    """For a model that never learns, whose steps only record the work and how it did there."""
    standing = len(steps) - (
        ends_provisionally(steps) and steps[-1].marks[0] != marks.get(steps[-1].marks[0].part)
    )
    taught = marks_of_steps(steps[:standing])
    gone = [Marks(old.frame_id, region=old.region) for part, old in taught.items() if part not in marks]
    changed = gone + [each for part, each in marks.items() if each != taught.get(part)]
    return TrainingPlan(standing, [changed] if changed else [])


def steps_of_kind(steps: Sequence[Step], kind: int) -> list[Step]:
    """As they would be if the model had only that class."""
    return [
        Step(
            step.tag,
            [each.of_kind(kind) for each in step.marks],
            [each for each in step.trials if each.kind == kind],
        )
        for step in steps
    ]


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


def _standing_steps(steps: Sequence[Step], marks: MarksByPart, is_slow: bool) -> int:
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
    # Taking a slip back leaves no trace of it. A correction on top only outweighs it.
    is_undo = not any(each.complete for each in corrections)
    changed = max(_changed_share(taught[each.part], each) for each in corrections)
    is_large = changed > _LARGE_CORRECTION
    may_restart = not is_slow and len(taught) <= (ONE_BY_ONE if is_large else _SHORT_HISTORY)
    may_step_back = is_undo or (len(taught) <= ONE_BY_ONE and (is_large if is_slow else changed > 0))
    corrected = {each.part for each in corrections}
    earlier = next(
        n
        for n, step in enumerate(steps)
        if any(each.part in corrected and not _still_holds(each, marks) for each in step.marks)
    )
    is_recent = sum(len(step.marks) for step in steps[earlier:standing]) <= STEPS_BACK
    return earlier if may_restart or (may_step_back and is_recent) else standing


def _still_holds(taught: Marks, marks: MarksByPart) -> bool:
    return not corrections_of({taught.part: taught}, marks)


def _changed_share(taught: Marks, now: Marks) -> float:
    """Of the objects, those that came or went. A box that was only adjusted is the same object."""
    kept = int((match(as_bounds(taught.objects), as_bounds(now.objects)) >= 0).sum())
    most = max(len(taught.objects), len(now.objects))
    return 1 - kept / most if most else 0


def _one_by_one(additions: Sequence[Marks]) -> list[list[Marks]]:
    """Each checked part is a step, so that the next is held out. Drafts say little, and go together."""
    batches = []
    for complete, run in groupby(additions, lambda each: each.complete):
        members = list(run)
        batches += [[each] for each in members] if complete else [members]
    return batches
