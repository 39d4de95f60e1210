"""Keeps one detector's model of one class in step with the user's work."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.errors import Cancelled, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.detectors import detector_class
from napari_activeloc.inference.model import Model
from napari_activeloc.inference.neighbours import CheckedFrames
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.learning.checkpoint import Checkpoint
from napari_activeloc.learning.held_out import hold_out, recent_scores, settled_steps
from napari_activeloc.learning.lessons import StepFitter
from napari_activeloc.learning.marks import Marks, MarksByPart, WorkReader, WorkSummary
from napari_activeloc.learning.plan import (
    HELD_OUT,
    STEPS_BACK,
    HeldOutFrame,
    Step,
    TrainingPlan,
    ends_provisionally,
    is_overturned,
    marks_of_steps,
    plan_afresh,
    plan_training,
)
from napari_activeloc.learning.query import evenly
from napari_activeloc.store.project_store import ProjectStore

logger = logging.getLogger(__name__)

SAVE_AFTER_S = 60
"""Learning that a crash may cost. It is repeated from the stored steps, with the same result."""
_LATEST_CHECKED = 3
_POLL_S = 0.05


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
        work: WorkReader,
        class_id: int,
        detector_name: str,
        start: Model | None,
    ) -> None:
        self._store = store
        self._predictor = predictor
        self._work = work
        self._class_id = class_id
        self.detector_name = detector_name
        self._is_second = detector_name in store.settings.detectors[1:]
        self._start = start
        self._fitter = StepFitter(store, predictor, detector_name)
        self._checkpoint = Checkpoint(store, class_id, detector_name, start)
        self._lock = threading.Lock()
        self._stopped = False
        self._steps = self._checkpoint.load_steps()
        self._models: dict[str, Model | None] = {}
        """The last few by tag, so that undo and changes to the frame in hand need no rebuild."""
        self._planned: tuple[int, list[Step], bool] | None = None
        self._unsaved_s = 0.0
        self._finished_revision: int | None = None
        self.latest: Trained | None = None
        """The last finished model."""

    @property
    def tag(self) -> str:
        """Of the model after the steps so far, whether or not it is in memory."""
        return self._steps[-1].tag if self._steps else self._checkpoint.name

    @property
    def has_learned(self) -> bool:
        return bool(self._steps)

    def has_examples(self, summary: WorkSummary) -> bool:
        """Whether catching up would give a model."""
        return self._start is not None or any(each.objects for each in self._marks(summary).values())

    def is_current(self, summary: WorkSummary) -> bool:
        """Whether the steps so far are all that this work asks for."""
        steps = self._steps
        planned = self._planned
        if planned is None or planned[0] != summary.revision or planned[1] is not steps:
            is_current = self._plan(steps, summary) == (len(steps), [])
            planned = self._planned = summary.revision, steps, is_current
        return planned[2]

    def usable(self, summary: WorkSummary) -> Trained | None:
        """The latest model, unless the work has overturned it."""
        latest = self.latest
        return (
            None
            if latest is None or is_overturned(marks_of_steps(latest.steps), self._marks(summary))
            else latest
        )

    def is_overturned(self, summary: WorkSummary) -> bool:
        """Whether the work has changed so much that the steps so far are of no use."""
        return is_overturned(marks_of_steps(self._steps), self._marks(summary))

    def stay(self, progress: Progress) -> None:
        """Let `latest` be the model of the steps so far, and take no further one."""
        with self._locked(progress):
            if self.latest is None or self.latest.tag != self.tag:
                self._finished_revision = None
                self.latest = self._follow(TrainingPlan(len(self._steps), []), progress)

    def catch_up(self, progress: Progress, afresh: bool = False) -> Trained:
        """Learn all the work so far."""

        def unless_stopped(fraction: float) -> None:
            if self._stopped:
                raise Cancelled
            progress(fraction)

        before = self.latest
        with self._locked(unless_stopped):
            latest = self._train_on_readable_frames(unless_stopped, afresh)
        if latest is not before:
            self.save(with_model=self._unsaved_s > SAVE_AFTER_S)
            self._store.database.after_commit(self._store.events.models.emit)
        return latest

    def checked_frames(self) -> CheckedFrames:
        """What proposals in a sequence draw on, besides the model."""
        whole = (
            each for step in reversed(self._steps) for each in step.marks if each.complete and not each.region
        )
        frames = [self._store.readable_frame(each.frame_id) for each in islice(whole, _LATEST_CHECKED)]
        return CheckedFrames(self._checked_boxes, [frame for frame in frames if frame is not None])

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
        steps = self._steps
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

    def _train_on_readable_frames(self, progress: Progress, afresh: bool) -> Trained:
        """It starts again whenever a frame turns out to be unreadable, and then passes over that frame."""
        while True:
            summary = self._work.summary(progress)
            if self.latest is not None and self._finished_revision == summary.revision and not afresh:
                return self.latest
            known_unreadable = len(self._store.unreadable)
            self._finished_revision = None
            plan = plan_afresh(self._marks(summary)) if afresh else self._plan(self._steps, summary)
            try:
                self.latest = self._follow(plan, progress)
            except UnreadableImageError:
                if len(self._store.unreadable) == known_unreadable:
                    raise
            else:
                self._finished_revision = summary.revision
                return self.latest

    def _plan(self, steps: Sequence[Step], summary: WorkSummary) -> TrainingPlan:
        batched = detector_class(self.detector_name).learns_in_batches
        return plan_training(steps, self._marks(summary), batched, patient=self._is_second)

    def _marks(self, summary: WorkSummary) -> MarksByPart:
        """What an image taught before it went missing stays taught."""
        taught = marks_of_steps(self._steps)
        marks = {}
        for part, now in summary.marks.get(self._class_id, {}).items():
            if self._store.readable_frame(now.frame_id) is not None:
                marks[part] = now
            elif part in taught:
                marks[part] = taught[part]
        return marks

    def _follow(self, plan: TrainingPlan, progress: Progress) -> Trained:
        steps = self._steps[: plan.standing]
        model = self._model_after(steps, portion(progress, 0, 0.2) if plan.batches else progress)
        shares = np.cumsum([0, *map(len, plan.batches)])
        bounds = (0.2 + 0.8 * shares / max(shares[-1], 1)).tolist()
        for n, batch in enumerate(plan.batches):
            stage = portion(progress, bounds[n], bounds[n + 1])
            held_out = [] if model is None else self._hold_out(model, steps, batch, stage)
            steps = [*steps, Step(self._checkpoint.next_tag(steps, batch), batch, held_out)]
            model = self._fit_last_step(model, steps, stage)
            self._steps = steps
            # The second detector may be minutes behind the user, so each of its steps serves at once.
            if self._is_second and len(steps) > len(self.latest.steps if self.latest else ()):
                self.latest = Trained(model, steps, self.tag)
        self._steps = steps
        return Trained(model, steps, self.tag)

    def _model_after(self, steps: Sequence[Step], progress: Progress) -> Model | None:
        """From memory or the file if it is there. Otherwise the steps are repeated."""
        if steps and not self._models and (saved := self._checkpoint.load_model()):
            self._models = {saved.tag: saved}
        done = max((n for n, step in enumerate(steps, 1) if step.tag in self._models), default=0)
        model = self._models[steps[done - 1].tag] if done else self._start
        for n in range(done, len(steps)):
            model = self._fit_last_step(model, steps[: n + 1], step_of(progress, n, len(steps)))
        return model

    def _hold_out(
        self, model: Model, steps: Sequence[Step], batch: Sequence[Marks], progress: Progress
    ) -> list[HeldOutFrame]:
        taught = marks_of_steps(steps)
        unseen = [each for each in batch if each.part not in taught or not taught[each.part].complete]
        checked = [each for each in unseen if each.complete]
        answered = [
            each for each in unseen if not each.complete and each.answered and each.part not in taught
        ]
        results = []
        for marks in evenly(answered, HELD_OUT) + evenly(checked, HELD_OUT):
            progress(0)
            frame = self._store.readable_frame(marks.frame_id)
            if frame is not None:
                with suppress(UnreadableImageError):
                    results.append(hold_out(self._predictor, model, frame, marks, self.checked_frames()))
        return [result for result in results if result is not None]

    def _fit_last_step(self, model: Model | None, steps: Sequence[Step], progress: Progress) -> Model | None:
        started = time.monotonic()
        model = self._fitter.fit(model, marks_of_steps(steps[:-1]), steps[-1].marks, progress)
        seconds = time.monotonic() - started
        self._unsaved_s += seconds
        logger.debug("%s: step %d took %.2f s", self._checkpoint.name, len(steps), seconds)
        if model is not None:
            scores = [each.scores for step in settled_steps(steps) for each in step.held_out]
            inherited = self._start.held_out if self._start else ()
            model = replace(model, tag=steps[-1].tag, held_out=recent_scores([*inherited, *scores]))
        kept = {step.tag for step in steps[-STEPS_BACK - 1 :]}
        self._models = {tag: old for tag, old in self._models.items() if tag in kept} | {steps[-1].tag: model}
        return model

    def _checked_boxes(self, frame: int) -> np.ndarray | None:
        work = self._store.work(frame)
        label = self._store.class_names().get(self._class_id)
        return work.objects(label) if label in work.checked else None
