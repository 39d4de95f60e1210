"""Asking about one window at a time (Okuma et al. 2011, Algorithm 1)."""

from __future__ import annotations

import heapq
import threading
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.inference.predictor import shown, unanswered
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.learning.predictions import Predictions
from napari_activeloc.learning.query import CROWDED, distance_to_boundary, drawn_at_random
from napari_activeloc.project.editor import Editor
from napari_activeloc.store.project_store import ProjectStore

Answer = Literal["yes", "no", "maybe"]

SCANNED_PER_UPDATE = 20
"""After an update, this many frames join the pool and this many of its most uncertain are scanned again."""


class Question(NamedTuple):
    frame: int
    box: Box
    distance: float
    """From the decision boundary, in log odds. 0 is the most uncertain."""


class _Pool(NamedTuple):
    by_frame: dict[int, list[Question]]
    """Each frame's questions, most uncertain first."""
    revisions: dict[int, int]
    """The state of the user's work that they take account of."""
    crowded: set[str]
    boundary: float | None
    head: int
    """The state of the user's work that the model had learned."""


class Questions:
    def __init__(
        self, store: ProjectStore, engine: ModelManager, editor: Editor, predictions: Predictions
    ) -> None:
        self._store, self._model_manager, self._editor, self._predictions = (
            store,
            engine,
            editor,
            predictions,
        )
        self._pool: _Pool | None = None
        self._turn = threading.Lock()

    def next(self, wait: bool = True, progress: Progress = silent) -> Question | None:
        """The most uncertain window, or None when there is nothing to ask."""
        return next(iter(self.ranked(1, wait=wait, progress=progress)), None)

    def ranked(
        self, count: int, most_uncertain: bool = True, wait: bool = True, progress: Progress = silent
    ) -> list[Question]:
        """The most, or least, uncertain windows. With `wait`, an update that is due comes first."""
        if self._pool is None or (wait and self.update_due):
            self.update(progress)
        while not (questions := self._ranked(count, most_uncertain)) and self._unscanned():
            if not self.update(progress):
                break
        return questions

    @property
    def update_due(self) -> bool:
        """Whether a batch of answers, or other edits, has come in since the pool was ranked."""
        pool = self._pool
        return pool is None or self._store.history.edits_since(pool.head) >= self._store.settings.batch

    def update(self, progress: Progress = silent) -> bool:
        """Learn from the answers so far, and rank again. False while there is nothing to learn from."""
        head = self._store.history.head
        view = self._model_manager.view(portion(progress, 0, 0.6))
        if not view.judges:
            return False
        self._rank(view, head if self._pool is None else self._pool.head)
        again = dict.fromkeys(question.frame for question in self._ranked(SCANNED_PER_UPDATE, True))
        unscanned = np.array(self._unscanned(), int)
        new = drawn_at_random(unscanned, SCANNED_PER_UPDATE, self._store.settings.seed, len(unscanned))
        self._predictions.scan(view, [*again, *new], False, portion(progress, 0.6, 1))
        self._rank(view, head)
        return True

    def scan(self, progress: Progress = silent) -> None:
        """Put every unchecked frame in the pool ahead of time. If stopped, it resumes where it was."""
        head = self._store.history.head
        view = self._model_manager.view(portion(progress, 0, 0.1)).trained()
        self._predictions.scan(view, self._store.open_frames().tolist(), False, portion(progress, 0.1, 1))
        self._rank(view, head)

    def others(self, question: Question) -> list[Box]:
        """The other detections in the question's image."""
        scans = self._predictions.scans(question.frame, predicted_only=False)
        return [box for box in shown(scans, self._store.work(question.frame)) if box != question.box]

    def answer(self, question: Question, answer: Answer) -> None:
        """The frame stays a draft. "maybe" teaches nothing."""
        if answer == "no":
            self._editor.reject(question.frame, question.box)
        elif answer in ("yes", "maybe"):
            self._editor.add(question.frame, replace(question.box, unsure=answer == "maybe"))
        else:
            raise ActiveLocError(f"The answer is 'yes', 'no' or 'maybe', not {answer!r}.")

    def nothing_here(self, question: Question) -> None:
        """The image holds no object: its detections are rejected, and it is checked as empty."""
        if self._store.work(question.frame).boxes:
            raise ActiveLocError("This image has boxes of yours. Remove them first, or answer No.")
        with self._store.history.edit("nothing in this image"):
            for box in (question.box, *self.others(question)):
                self._editor.reject(question.frame, box)
            self._editor.commit(question.frame, [], None)

    def forget(self) -> None:
        self._pool = None

    def _unscanned(self) -> list[int]:
        return np.setdiff1d(
            self._store.open_frames(), self._predictions.frames(predicted_only=False)
        ).tolist()

    def _rank(self, view: ModelSnapshot, head: int) -> None:
        revisions, frames = (
            self._store.history.revisions(),
            self._predictions.frames(predicted_only=False),
        )
        objects = dict.fromkeys(view.judges, 0.0)
        for frame in frames:
            for label, scan in self._predictions.scans(frame, predicted_only=False).items():
                objects[label] = objects.get(label, 0) + scan.chances.sum()
        crowded = {label for label, count in objects.items() if count > CROWDED * len(frames)}
        boundary = next(iter(view.models.models.values())).detector.decision_boundary
        pool = _Pool({}, revisions, crowded, boundary, head)
        pool.by_frame.update({frame: self._questions_in(frame, pool) for frame in frames})
        self._pool = pool

    def _questions_in(self, frame: int, pool: _Pool) -> list[Question]:
        work = self._store.work(frame)
        questions: list[Question] = []
        for label, scan in self._predictions.scans(frame, predicted_only=False).items():
            found = scan.found.take(unanswered(scan.found, label, work))
            found = found if label in pool.crowded else found.take(slice(1))
            distances = distance_to_boundary(found.scores, pool.boundary or scan.threshold).tolist()
            questions += map(Question, [frame] * len(distances), found.boxes(label), distances)
        return sorted(questions, key=_distance)

    def _ranked(self, count: int, most_uncertain: bool) -> list[Question]:
        if (pool := self._pool) is None:
            return []
        with self._turn:
            revisions = self._store.history.revisions()
            edited = {id for id, _ in revisions.items() ^ pool.revisions.items()}
            for frame in pool.by_frame.keys() & self._store.frame_index.numbers(edited):
                pool.by_frame[frame] = self._questions_in(frame, pool)
            pool.revisions.clear()
            pool.revisions.update(revisions)
            lists = [each if most_uncertain else each[::-1] for each in pool.by_frame.values() if each]
        pick = heapq.nsmallest if most_uncertain else heapq.nlargest
        best_frames = pick(count, lists, key=lambda each: each[0].distance)
        return pick(count, (question for each in best_frames for question in each[:count]), key=_distance)


def _distance(question: Question) -> float:
    return question.distance
