"""Which frames to teach next, given what a model has been taught and what the user has marked since.

A model is the result of its steps, in order. Work that only adds to what was taught becomes new steps.
Work that contradicts it sends the model back to before the step that taught it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from napari_activeloc.boxes import as_edges, overlaps_any
from napari_activeloc.core.work import FrameWork
from napari_activeloc.inference.calibration import HeldOutScores
from napari_activeloc.learning.query import evenly

Edges = tuple[float, float, float, float]

ONE_BY_ONE = 32
"""More waiting frames than this are taught together."""
HELD_OUT = 16
"""The most frames of one step on which the model is tried before it learns from them."""
STEPS_BACK = 2
"""How far a large model goes back. Beyond that, fitting afresh is quicker than retracing its steps."""


class Marks(NamedTuple):
    """What the user has said about one class in one frame."""

    revision: int
    objects: tuple[Edges, ...]
    unsure: tuple[Edges, ...]
    rejected: tuple[Edges, ...]
    complete: bool

    @classmethod
    def of(cls, work: FrameWork, label: str, revision: int) -> Marks:
        objects = sorted(box.edges for box in work.boxes if box.label == label and not box.unsure)
        unsure = sorted(box.edges for box in work.boxes if box.label == label and box.unsure)
        rejected = sorted(box.edges for box in work.rejected if box.label == label)
        # A box drawn where another was rejected overrules the rejection.
        overruled = overlaps_any(as_edges(rejected), as_edges(objects + unsure))
        standing = tuple(edges for edges, gone in zip(rejected, overruled, strict=True) if not gone)
        return cls(revision, tuple(objects), tuple(unsure), standing, label in work.checked)

    @property
    def teaches(self) -> bool:
        return bool(self.complete or self.objects or self.rejected)

    def extends(self, taught: Marks) -> bool:
        """Whether all that `taught` said is still true."""
        if self.revision == taught.revision:
            return True
        if taught.complete:
            return self.complete and (self.objects, self.unsure) == (taught.objects, taught.unsure)
        return {*taught.objects} <= {*self.objects} and {*taught.rejected} <= {*self.rejected}

    def adds_to(self, taught: Marks) -> bool:
        if self.revision == taught.revision or taught.complete:
            return False
        return self.complete or (self.objects, self.rejected) != (taught.objects, taught.rejected)


Batch = dict[int, Marks]
"""By frame id."""


class Step(NamedTuple):
    id: int
    batch: Batch
    trials: list[HeldOutScores]


def taught_by(steps: Sequence[Step]) -> Batch:
    return {frame: marks for step in steps for frame, marks in step.batch.items()}


def plan(steps: Sequence[Step], marks: Mapping[int, Marks], batched: bool) -> tuple[int, list[Batch]]:
    """How many of the steps stand, and what to teach after them. `marks` are in the order of their edits."""
    standing = next((n for n, step in enumerate(steps) if _is_contradicted(step, marks)), len(steps))
    # The frame in hand is taught anew after each correction, on top of the same model.
    if standing and is_draft(last := steps[standing - 1]):
        standing -= any(marks[frame].adds_to(said) for frame, said in last.batch.items())
    waiting = _waiting(taught_by(steps[:standing]), marks)
    far_back = len(steps) - standing > STEPS_BACK and (batched or len(marks) > ONE_BY_ONE)
    if far_back or len(waiting) > max(ONE_BY_ONE, len(marks) / 2) or (batched and not standing):
        return 0, afresh(marks)
    if not waiting or batched or len(waiting) > ONE_BY_ONE:
        return standing, [waiting] if waiting else []
    return standing, [{frame: said} for frame, said in waiting.items()]


def afresh(marks: Mapping[int, Marks]) -> list[Batch]:
    """A full fit, then a few frames kept back from it so that its scores can be judged."""
    complete = [frame for frame, said in marks.items() if said.complete and said.objects]
    held_out = {frame: marks[frame] for frame in evenly(complete, min(HELD_OUT, len(complete) // 4))}
    fitted = {frame: said for frame, said in marks.items() if frame not in held_out}
    return [batch for batch in (fitted, held_out) if batch]


def is_draft(step: Step) -> bool:
    return len(step.batch) == 1 and not any(said.complete for said in step.batch.values())


def _is_contradicted(step: Step, marks: Mapping[int, Marks]) -> bool:
    return not all(frame in marks and marks[frame].extends(said) for frame, said in step.batch.items())


def _waiting(taught: Batch, marks: Mapping[int, Marks]) -> Batch:
    return {
        frame: said for frame, said in marks.items() if frame not in taught or said.adds_to(taught[frame])
    }
