"""Keeps one class's model in step with the user's work."""

from __future__ import annotations

import hashlib
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from pydantic import TypeAdapter, ValidationError

from napari_activeloc.boxes import as_edges, edges_of, intersection
from napari_activeloc.core.costs import STUDY
from napari_activeloc.core.errors import ActiveLocError, Cancelled, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.detectors import Lesson, detector_class
from napari_activeloc.inference.calibration import HeldOutScores, trial
from napari_activeloc.inference.model import Model, ModelSet
from napari_activeloc.inference.neighbours import Checked
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.inference.tiling import Tiling
from napari_activeloc.learning import plan as curriculum
from napari_activeloc.learning.plan import Batch, Marks, Step
from napari_activeloc.learning.query import evenly
from napari_activeloc.settings import Settings
from napari_activeloc.store.project_store import ProjectStore

MODELS_KEPT = 3
"""The latest few stay in memory, so that undo and corrections to the frame in hand need no rebuild."""
TRIALS_KEPT = 40
SAVE_AFTER_S = 60
"""Learning that a crash may cost. It is repeated from the stored steps, with the same result."""

_LATEST = 3
_RECORD = TypeAdapter(tuple[Batch, list[HeldOutScores]])


def recipe(settings: Settings) -> str:
    """Names all the settings on which a model depends."""
    about = f"{settings.detector_settings().model_dump_json()} {settings.seed} {settings.channels}"
    return f"{settings.detector} {hashlib.sha256(about.encode()).hexdigest()[:12]}"


class Trainer:
    def __init__(self, store: ProjectStore, predictor: Predictor, class_id: int, start: Model | None) -> None:
        self._store, self._predictor, self._class_id = store, predictor, class_id
        self._settings = store.settings
        self._name = f"{class_id} {recipe(self._settings)} {start.tag if start else ''}"
        self._saved_name = f"model {class_id} {self._settings.detector}"
        self._start = start
        self._turn = threading.Lock()
        self._stopped = False
        self._steps: list[Step] | None = None
        self._models: dict[int, Model | None] = {}
        self._marks: Batch = {}
        self._sizes: dict[int, tuple[int, int]] = {}
        self._head = -1
        self._saved_step = 0
        self._unsaved_s = 0.0
        self.latest: Model | None = None
        """The last model that was up to date. Reading it never waits."""

    @property
    def is_current(self) -> bool:
        return self._head == self._store.history.head

    def catch_up(self, progress: Progress, afresh: bool = False) -> Model | None:
        """The model of all the work so far. None while there is no object to learn from."""

        def watched(fraction: float) -> None:
            if self._stopped:
                raise Cancelled
            progress(fraction)

        with self._turn:
            while afresh or not self.is_current:
                head, unreadable = self._store.history.head, len(self._store.unreadable)
                try:
                    self.latest, self._head = self._bring_up_to_date(watched, afresh), head
                    break
                except UnreadableImageError:
                    if len(self._store.unreadable) == unreadable:
                        raise
            if self._unsaved_s > SAVE_AFTER_S:
                self._save()
            return self.latest

    def stop(self) -> None:
        """Cancel learning in other threads, for good."""
        self._stopped = True

    def close(self) -> None:
        self.stop()
        with self._turn:
            self._save()

    def checked(self) -> Checked:
        ids = (
            id for step in reversed(self._steps or []) for id, marks in step.batch.items() if marks.complete
        )
        frames = map(self._frame, islice(ids, _LATEST))
        return Checked(self._checked_boxes, [frame for frame in frames if frame is not None])

    def _checked_boxes(self, frame: int) -> np.ndarray | None:
        work, label = self._store.work(frame), self._label()
        if label not in work.checked:
            return None
        return edges_of(box for box in work.boxes if box.label == label and not box.unsure)

    def _label(self) -> str | None:
        return next(
            (kind.name for kind in self._store.annotations.classes() if kind.id == self._class_id), None
        )

    def _bring_up_to_date(self, progress: Progress, afresh: bool) -> Model | None:
        steps = self._stored_steps()
        marks = self._current_marks(curriculum.taught_by(steps), progress)
        batched = detector_class(self._settings.detector).learns_in_batches
        standing, batches = (
            (0, curriculum.afresh(marks)) if afresh else curriculum.plan(steps, marks, batched)
        )
        steps = steps[:standing]
        model = self._model_after(steps, portion(progress, 0, 0.2) if batches else progress)
        shares = np.cumsum([0, *map(len, batches)]) / max(1, sum(map(len, batches)))
        for batch, start, end in zip(batches, shares, shares[1:], strict=False):
            stage = portion(progress, 0.2 + 0.8 * start, 0.2 + 0.8 * end)
            trials = self._tried(model, batch, stage)
            model = self._taught(model, steps, batch, stage)
            record = _RECORD.dump_json((batch, trials)).decode()
            step = Step(self._store.model_store.add_step(self._name, _last_id(steps), record), batch, trials)
            self._steps = steps = [*steps, step]
            model = self._remember(step, model)
        if len(steps) < len(self._stored_steps()):
            self._store.model_store.drop_steps(self._name, _last_id(steps))
            self._steps = steps
        return model

    def _stored_steps(self) -> list[Step]:
        if self._steps is None:
            try:
                stored = self._store.model_store.steps(self._name)
                self._steps = [Step(id, *_RECORD.validate_json(record)) for id, record in stored]
            except ValidationError:  # the model can always be made again from the user's work
                self._steps = []
            self._marks = curriculum.taught_by(self._steps)
        return self._steps

    def _current_marks(self, taught: Batch, progress: Progress) -> Batch:
        """In the order of their last edits. What an image taught before it went missing stays taught."""
        marks: Batch = {}
        if (label := self._label()) is None:
            return {}
        for id, revision in sorted(self._store.history.revisions().items(), key=lambda pair: pair[::-1]):
            if self._frame(id) is None:
                marks |= {id: taught[id]} if id in taught else {}
                continue
            if id not in self._marks or self._marks[id].revision != revision:
                progress(0)
                self._marks[id] = Marks.of(self._store.annotations.work(id), label, revision)
            if self._marks[id].teaches:
                marks[id] = self._marks[id]
        return marks

    def _model_after(self, steps: Sequence[Step], progress: Progress) -> Model | None:
        if steps and not self._models:
            self._load(steps)
        done = next((n for n in range(len(steps), 0, -1) if steps[n - 1].id in self._models), 0)
        model = self._models[steps[done - 1].id] if done else self._start
        for n in range(done, len(steps)):
            stage = portion(progress, n / len(steps), (n + 1) / len(steps))
            model = self._remember(steps[n], self._taught(model, steps[:n], steps[n].batch, stage))
        return model

    def _tried(self, model: Model | None, batch: Batch, progress: Progress) -> list[HeldOutScores]:
        trials = []
        for id in evenly([id for id, marks in batch.items() if marks.complete], curriculum.HELD_OUT):
            if model is not None and (frame := self._frame(id)) is not None:
                progress(0)
                with suppress(UnreadableImageError):
                    found = self._predictor.candidates(model, frame, self.checked())
                    trials.append(trial(found, as_edges(batch[id].objects), as_edges(batch[id].unsure)))
        return trials

    def _taught(
        self, model: Model | None, steps: Sequence[Step], batch: Batch, progress: Progress
    ) -> Model | None:
        started, earlier = time.monotonic(), curriculum.taught_by(steps)
        if model is None:  # frames without an object have waited for the first that has one
            batch, earlier = earlier | batch, {}
            first = next(
                (id for id, marks in batch.items() if marks.objects and self._frame(id) is not None), None
            )
            if first is None:
                return None
            blank = detector_class(self._settings.detector)(
                self._settings.detector_settings(), self._settings.seed
            )
            model = Model("", blank, self._pixels(first, None).shape[2], Tiling(0), ())
        sides = [max(x1 - x0, y1 - y0) for marks in batch.values() for x0, y0, x1, y1 in marks.objects]
        model = replace(model, tiling=Tiling(max([model.tiling.largest, *sides])))
        lessons = self._lessons(model, batch)
        if not model.tag and not any(len(lesson.objects) for lesson in lessons):
            return None
        others = self._lessons(model, {id: marks for id, marks in earlier.items() if id not in batch})
        detector = model.detector.learn(lessons, others, progress) if lessons else model.detector
        self._unsaved_s += time.monotonic() - started
        return replace(model, detector=detector)

    def _remember(self, step: Step, model: Model | None) -> Model | None:
        if model is not None:
            model = replace(model, tag=self._tag(step), trials=(*model.trials, *step.trials)[-TRIALS_KEPT:])
        standing = {step.id for step in self._stored_steps()}
        kept = [(id, kept) for id, kept in self._models.items() if id in standing]
        self._models = dict([*kept, (step.id, model)][-MODELS_KEPT:])
        return model

    def _tag(self, step: Step) -> str:
        return f"{self._name} {step.id}"

    def _frame(self, id: int) -> int | None:
        frame = self._store.frame_index.number(id)
        return None if frame in self._store.unreadable else frame

    def _lessons(self, model: Model, batch: Batch) -> list[Lesson]:
        lessons = []
        for id, marks in batch.items():
            if (frame := self._frame(id)) is None:
                continue
            if id not in self._sizes:
                with self._store.noting_unreadable(frame):
                    self._sizes[id] = self._store.frames.info(frame)[:2]
            whole = as_edges([0, 0, *self._sizes[id]])
            groups = map(as_edges, (marks.objects, marks.unsure, marks.rejected))
            objects, unsure, rejected = (edges[intersection(edges, whole)[:, 0] > 0] for edges in groups)
            lesson = Lesson(
                str(id), partial(self._pixels, id, model.channels), objects, unsure, rejected, marks.complete
            )
            lessons += model.tiling.lessons(lesson, *self._sizes[id])
        return lessons

    def _pixels(self, id: int, channels: int | None) -> np.ndarray:
        frame = self._store.frame_index.number(id)
        assert frame is not None
        with self._store.noting_unreadable(frame):
            return self._predictor.pixels(frame, channels)

    def _load(self, steps: Sequence[Step]) -> None:
        if data := self._store.model_store.blob(self._saved_name):
            with suppress(ActiveLocError):  # then it is made again from its steps
                for model in ModelSet.from_bytes(data).models.values():
                    for step in (step for step in steps if self._tag(step) == model.tag):
                        self._models[step.id], self._saved_step = model, step.id

    def _save(self) -> None:
        """The model from before the frame in hand, since that frame's step is soon replaced."""
        steps = self._steps or []
        last = _last_id(steps[:-1] if steps and curriculum.is_draft(steps[-1]) else steps)
        self._unsaved_s = 0
        if (
            (model := self._models.get(last))
            and last != self._saved_step
            and not self._store.database.read_only
        ):
            data = ModelSet(self._settings, STUDY, {"": model}, {}).to_bytes(shareable=False)
            self._store.model_store.set_blob(self._saved_name, data)
            self._saved_step = last


def _last_id(steps: Sequence[Step]) -> int:
    return steps[-1].id if steps else 0
