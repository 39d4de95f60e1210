"""Keeps one detector's model of one class in step with the user's work."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import as_bounds
from napari_activeloc.core.errors import Cancelled, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.detectors import detector_class
from napari_activeloc.inference.calibration import HeldOutScores
from napari_activeloc.inference.model import Model
from napari_activeloc.inference.neighbours import CheckedFrames
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.learning.checkpoint import Checkpoint
from napari_activeloc.learning.held_out import first_trials, held_out_candidates, held_out_scores, run_trial
from napari_activeloc.learning.lessons import StepFitter
from napari_activeloc.learning.marks import Marks, MarksByPart
from napari_activeloc.learning.plan import (
    HELD_OUT,
    STEPS_BACK,
    Step,
    TrainingPlan,
    Trial,
    ends_provisionally,
    marks_of_steps,
    plan_afresh,
    plan_training,
    plan_trials,
    steps_of_kind,
)
from napari_activeloc.learning.query import evenly
from napari_activeloc.learning.scorer_lessons import MOST_IMAGES, objects_are_rare
from napari_activeloc.store.project_store import ProjectStore

logger = logging.getLogger(__name__)

SAVE_AFTER_S = 60
"""Learning that a crash may cost. It is repeated from the stored steps, with the same result."""
_POLL_S = 0.05

DueMarks = Callable[[MarksByPart], MarksByPart]
"""From the marks that a model has been taught, to all that it should have been."""


class Trained(NamedTuple):
    """A finished model with the steps that made it. There is no model before the first object."""

    model: Model | None
    steps: Sequence[Step]
    tag: str


class Trainer:
    """One detector's training on one class. Only `catch_up`, `stay` and `close` wait for its lock.

    Nothing is written to the project file under that lock, so a thread in a group of edits may wait for it.
    """

    def __init__(
        self,
        store: ProjectStore,
        predictor: Predictor,
        class_id: int,
        detector_name: str,
        start: Model | None,
        is_second: bool,
    ) -> None:
        """A second detector is the slow one beside a first."""
        self._store = store
        self._predictor = predictor
        self.detector_name = detector_name
        self.learns = detector_class(detector_name).learns
        self._is_second = is_second
        self._start = start
        self._fitter = StepFitter(store, predictor, detector_name)
        self._checkpoint = Checkpoint(store, class_id, detector_name, start)
        self._lock = threading.Lock()
        self._stopped = False
        self.steps = self._checkpoint.load_steps()
        self._models: dict[str, Model | None] = {}
        """The last few by tag, so that undo and changes to the frame in hand need no rebuild."""
        self._unsaved_s = 0.0
        self.latest: Trained | None = None
        """The last finished model."""

    def tag_after(self, steps: Sequence[Step]) -> str:
        return steps[-1].tag if steps else self._checkpoint.name

    def is_current(self, steps: Sequence[Step], due: DueMarks) -> bool:
        """Whether these steps are all that the work asks for."""
        return self._plan(steps, due, afresh=False) == (len(steps), [])

    def held_out(self, steps: Sequence[Step]) -> tuple[HeldOutScores, ...]:
        """How the models before these steps did, by the latest marks. Of several classes, on kind 0."""
        steps = steps_of_kind(steps, 0) if self._is_second else steps
        marks = marks_of_steps(steps)
        inherited = self._start.held_out if self._start else ()
        return held_out_scores(held_out_candidates(steps, marks), marks, inherited)

    def stay(self, progress: Progress) -> Trained:
        """The model of the steps so far, without a further one."""
        with self._locked(progress):
            return self._follow(TrainingPlan(len(self.steps), []), progress, None)

    def catch_up(
        self,
        due: DueMarks,
        progress: Progress,
        afresh: bool = False,
        on_step: Callable[[Trained], None] | None = None,
    ) -> Trained:
        """Learn all that is due. `on_step` gets the model after each new step."""

        def unless_stopped(fraction: float) -> None:
            if self._stopped:
                raise Cancelled
            progress(fraction)

        before = self.latest
        with self._locked(unless_stopped):
            while True:  # it starts again whenever a frame turns out to be unreadable
                known_unreadable = len(self._store.unreadable)
                try:
                    latest = self._follow(self._plan(self.steps, due, afresh), unless_stopped, on_step)
                    break
                except UnreadableImageError:
                    if len(self._store.unreadable) == known_unreadable:
                        raise
        if latest is not before:
            self.save(with_model=self._unsaved_s > SAVE_AFTER_S)
        return latest

    def stop(self) -> None:
        """Cancel learning in other threads, for good."""
        self._stopped = True

    def close(self) -> None:
        self.stop()
        with self._lock:
            pass
        self.save(with_model=True)

    def save(self, with_model: bool) -> None:
        """So as not to wait, it does nothing while an edit is written. The next call makes up for it."""
        if self._store.database.is_writing:
            return
        steps = self.steps
        self._checkpoint.save_steps(steps)
        # The model from before the frame in hand, since that frame's step is soon replaced.
        lasting = steps[:-1] if ends_provisionally(steps) else steps
        if with_model and lasting and (model := self._models.get(lasting[-1].tag)):
            self._checkpoint.save_model(model)
            self._unsaved_s = 0

    @contextmanager
    def _locked(self, progress: Progress) -> Iterator[None]:
        while not self._lock.acquire(timeout=_POLL_S):
            progress(0)  # so that waiting can be cancelled
        try:
            yield
        finally:
            self._lock.release()

    def _plan(self, steps: Sequence[Step], due: DueMarks, afresh: bool) -> TrainingPlan:
        """What an image taught before it went missing stays taught."""
        taught = marks_of_steps(steps)
        marks = {}
        for part, now in due(taught).items():
            if self._store.readable_frame(now.frame_id) is not None:
                marks[part] = now
            elif part in taught:
                marks[part] = taught[part]
        if not self.learns:
            return plan_trials(steps, marks)
        if afresh:
            return plan_afresh(marks)
        batched = detector_class(self.detector_name).learns_in_batches
        return plan_training(steps, marks, batched, patient=self._is_second)

    def _follow(
        self, plan: TrainingPlan, progress: Progress, on_step: Callable[[Trained], None] | None
    ) -> Trained:
        steps = self.steps[: plan.standing]
        if not plan.batches and self.latest is not None and self.latest.tag == self.tag_after(steps):
            self.steps = steps
            return self.latest
        model = self._model_after(
            steps, bool(plan.batches), portion(progress, 0, 0.2) if plan.batches else progress
        )
        shares = np.cumsum([0, *map(len, plan.batches)])
        bounds = (0.2 + 0.8 * shares / max(shares[-1], 1)).tolist()
        for n, batch in enumerate(plan.batches):
            stage = portion(progress, bounds[n], bounds[n + 1])
            trials = self._trials(model, steps, _to_hold_out(steps, batch, self.learns), stage)
            steps = [*steps, Step(self._checkpoint.next_tag(steps, batch), batch, trials)]
            model = self._fit_last_step(model, steps, stage)
            for trial in self._trials(model, steps, self._to_look_at(steps), portion(stage, 1, 1)):
                trials.append(trial._replace(is_held_out=False))
            self.steps = steps
            if on_step is not None:
                on_step(self._trained(model, steps))
        self.steps = steps
        self.latest = self._trained(model, steps)
        return self.latest

    def _trained(self, model: Model | None, steps: Sequence[Step]) -> Trained:
        return Trained(model and replace(model, held_out=self.held_out(steps)), steps, self.tag_after(steps))

    def _model_after(self, steps: Sequence[Step], will_learn: bool, progress: Progress) -> Model | None:
        """From memory or the file if it is there. Otherwise the steps are repeated."""
        if steps and self.learns and not self._models and (saved := self._checkpoint.load_model()):
            if saved.can_learn:
                self._models = {saved.model.tag: saved.model}
            elif not will_learn and saved.model.tag == steps[-1].tag:
                return saved.model
        done = max((n for n, step in enumerate(steps, 1) if step.tag in self._models), default=0)
        model = self._models[steps[done - 1].tag] if done else self._start
        for n in range(done, len(steps)):
            model = self._fit_last_step(model, steps[: n + 1], step_of(progress, n, len(steps)))
        return model

    def _to_look_at(self, steps: Sequence[Step]) -> list[Marks]:
        """The last step's parts that had no trial, where the scorer may need their look-alikes."""
        if (
            self._is_second
            or not self.learns
            or not objects_are_rare(self._store, marks_of_steps(steps), unknown=True)
        ):
            return []
        tried = first_trials(steps)
        return evenly(
            [each for each in steps[-1].marks if each.teaches and each.part not in tried], MOST_IMAGES
        )

    def _trials(
        self, model: Model | None, steps: Sequence[Step], parts: Sequence[Marks], progress: Progress
    ) -> list[Trial]:
        if model is None or not parts:
            return []
        trials = []
        for joint in parts:
            frame = self._store.readable_frame(joint.frame_id)
            for kind, marks in joint.by_kind.items():
                progress(0)
                if frame is not None and (of_kind := model.for_kind(kind)):
                    checked = checked_frames(self._store, marks_of_steps(steps), kind)
                    with suppress(UnreadableImageError):
                        trial = run_trial(self._predictor, of_kind, frame, marks, checked)
                        trials += [trial._replace(kind=kind)] if trial else []
        return trials

    def _fit_last_step(self, model: Model | None, steps: Sequence[Step], progress: Progress) -> Model | None:
        if not self.learns:
            return model
        started = time.monotonic()
        model = self._fitter.fit(model, marks_of_steps(steps[:-1]), steps[-1].marks, progress)
        seconds = time.monotonic() - started
        self._unsaved_s += seconds
        logger.debug("%s: step %d took %.2f s", self._checkpoint.name, len(steps), seconds)
        model = model and replace(model, tag=steps[-1].tag)
        kept = {step.tag for step in steps[-STEPS_BACK - 1 :]}
        self._models = {tag: old for tag, old in self._models.items() if tag in kept} | {steps[-1].tag: model}
        return model


def checked_frames(store: ProjectStore, marks: MarksByPart, kind: int = 0) -> CheckedFrames:
    """What proposals in a sequence draw on, besides the model."""

    def objects_in(frame: int) -> np.ndarray | None:
        frame_id = store.frame_index.id(frame)
        whole = None if frame_id is None else marks.get((frame_id, None))
        whole = whole and whole.of_kind(kind)
        return as_bounds(whole.objects)[:, :4] if whole and whole.complete else None

    return objects_in


def _to_hold_out(steps: Sequence[Step], batch: Sequence[Marks], learns: bool) -> list[Marks]:
    taught = marks_of_steps(steps) if learns else {}
    tried = first_trials(steps)
    unseen = [each for each in batch if each.part not in tried and each.part not in taught]
    answered = [each for each in unseen if not each.complete and each.answered]
    return evenly(answered, HELD_OUT) + evenly([each for each in unseen if each.complete], HELD_OUT)
