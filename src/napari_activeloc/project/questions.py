"""Asking about boxes: the likeliest, or the most uncertain (Okuma et al. 2011, Algorithm 1)."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

import numpy as np

from napari_activeloc.boxes import Box, edges_of
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.core.regions import surroundings
from napari_activeloc.inference.calibration import WEAK
from napari_activeloc.inference.proposals import (
    filter_proposals,
    one_class_each,
    unanswered,
    unanswered_boxes,
)
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.learning.query import CROWDED, distance_to_boundary, drawn_at_random
from napari_activeloc.learning.search.mistakes import Mistake, MistakeFinder
from napari_activeloc.project.editor import Editor
from napari_activeloc.project.search import Search
from napari_activeloc.project.slide_search import open_candidates
from napari_activeloc.project.sorting import Sorting
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.scan.stored import StoredScans
from napari_activeloc.store.project_store import ProjectStore

Answer = Literal["yes", "no", "maybe"]

SCANNED_PER_UPDATE = 20
"""After an update, this many frames join the pool and this many of its most uncertain are scanned again."""
_BEFORE_AUDIT = 0.2
"""The least probability. Fainter candidates are so many that looking through some fields is quicker."""
_WEAK_ASKED = 3
"""So many of a frame's candidates are asked about, however weak."""


class Question(NamedTuple):
    """Whether one box is an object."""

    frame: int
    box: Box
    distance: float
    """From the decision boundary, in log odds. 0 is the most uncertain."""


class _Pool(NamedTuple):
    """The questions of all scanned frames."""

    by_frame: dict[int, list[Question]]
    """Each frame's questions, most uncertain first."""
    revisions: dict[int, int]
    """The state of each frame's work that they take account of."""
    crowded: set[str]
    """The classes that have many objects in a frame."""
    boundary: float | None
    head: int
    """The last edit that the model had learned."""


class Questions:
    """The boxes worth asking about, and the user's answers."""

    def __init__(
        self,
        store: ProjectStore,
        model_manager: ModelManager,
        editor: Editor,
        scanner: Scanner,
        search: Search,
        sorting: Sorting,
    ) -> None:
        self._sorting = sorting
        self._store = store
        self._model_manager = model_manager
        self._editor = editor
        self._scanner = scanner
        self.search = search
        self._pool: _Pool | None = None
        for signal in (store.events.images, store.events.settings, store.events.classes, store.events.areas):
            signal.connect(self._forget_pool)

    def likeliest(
        self, count: int, label: str | None = None, wait: bool = True, progress: Progress = silent
    ) -> list[Question]:
        """Unanswered questions from the whole collection, likeliest first, of one class or else of all.

        They have learned from every answer so far. Now and then more of the collection is scanned first,
        which without `wait` is left to `search.grow`. There are none before the first box.
        """
        if self._store.frames.layout.z == "volume":
            return self._best_scored(count, label, wait, progress)
        candidates = self.search.candidates(count, label, wait, progress)
        return [Question(each.frame, each.box, abs(float(each.log_odds))) for each in candidates]

    def before_audit(self, count: int, progress: Progress = silent) -> list[Question]:
        """The unanswered candidates of rare classes in the stored predictions, likeliest first.

        They hold most of the doubt, and a crop takes far less time than the field around it.
        """
        scans = self._scanner.stored()
        labels = [label for label in scans.class_names.values() if self.search.objects_are_rare(label)]
        frames = scans.predicted_frames() if labels else []
        questions = []
        for done, frame in enumerate(frames):
            progress(done / len(frames))
            for label in labels:
                boxes = open_candidates(self._store, scans, frame, label, None, count)
                questions += [
                    Question(frame, box, 0) for box in boxes if (box.probability or 0) > _BEFORE_AUDIT
                ]
        return heapq.nlargest(count, questions, key=lambda each: each.box.probability or 0)

    def unsorted(self, count: int, progress: Progress = silent) -> list[Question]:
        """The objects whose classes would teach most, after `classes.split`.

        Each box's label is the guess.
        """
        with self._model_manager.background.foreground():
            return [Question(frame, box, 0) for frame, box in self._sorting.unsorted(count, progress)]

    def sort(self, question: Question, label: str) -> None:
        """Give an object its class."""
        self._sorting.sort(question.frame, question.box, label)

    def reject_unsorted(self, question: Question) -> None:
        """It is no object at all."""
        self._editor.reject(question.frame, [self._sorting.stored(question.frame, question.box)])

    def is_unsorted(self, frame: int, box: Box) -> bool:
        """Whether its class is only a guess."""
        return self._sorting.is_unsorted(frame, box)

    def mistakes(self, progress: Progress = silent) -> list[Mistake]:
        """Wrong boxes, wrong classes and missed objects in the user's work, likeliest first.

        Each frame is judged by models that did not learn from it, which are trained for this.
        """
        with self._model_manager.background.foreground():
            return MistakeFinder(self._store, self._model_manager.work.summary()).find(progress)

    def next(self, wait: bool = True, progress: Progress = silent) -> Question | None:
        """The most uncertain window, or None when there is nothing to ask."""
        return next(iter(self.ranked(1, wait=wait, progress=progress)), None)

    def ranked(
        self, count: int, most_uncertain: bool = True, wait: bool = True, progress: Progress = silent
    ) -> list[Question]:
        """The most, or least, uncertain windows. With `wait`, an update that is due comes first."""
        if self._pool is None or (wait and self.update_due):
            self.update(progress)
        questions = self._ranked(count, most_uncertain)
        while not questions and self._unscanned_frames() and self.update(progress):
            questions = self._ranked(count, most_uncertain)
        return questions

    @property
    def update_due(self) -> bool:
        """Whether a batch of answers, or other edits, has come in since the pool was ranked."""
        pool = self._pool
        return pool is None or self._store.history.edits_since(pool.head) >= self._store.settings.batch

    def update(self, progress: Progress = silent) -> bool:
        """Learn from the answers so far, and rank again. False while there is nothing to learn from."""
        head = self._store.history.head
        with self._model_manager.background.foreground():
            snapshot = self._model_manager.update(portion(progress, 0, 0.6), "drafts")
        if not snapshot.models.models:
            return False
        pool = self._pool
        self._build_pool(snapshot, head if pool is None else pool.head)
        uncertain = dict.fromkeys(question.frame for question in self._ranked(SCANNED_PER_UPDATE, True))
        unscanned = np.array(self._unscanned_frames(), int)
        new = drawn_at_random(unscanned, SCANNED_PER_UPDATE, self._store.settings.seed, len(unscanned))
        self._scanner.scan_for_questions(snapshot, [*uncertain, *new], portion(progress, 0.6, 1))
        self._build_pool(snapshot, head)
        return True

    def scan(self, progress: Progress = silent) -> None:
        """Put every unchecked frame in the pool ahead of time. If stopped, it resumes where it was."""
        head = self._store.history.head
        snapshot = self._model_manager.update(portion(progress, 0, 0.1), "drafts").require_model()
        self._scanner.scan_for_questions(
            snapshot, self._store.open_frames().tolist(), portion(progress, 0.1, 1), whole_slides=True
        )
        self._build_pool(snapshot, head)

    def others(self, question: Question) -> list[Box]:
        """The other detections in the question's image."""
        view = self._scanner.stored()
        work = self._store.work(question.frame)
        proposals = filter_proposals(view.scans(question.frame), work, view.overlapping_classes)
        return [box for box in proposals if box != question.box]

    def is_unanswered(self, frame: int, box: Box, despite_checks: bool = False) -> bool:
        """Whether no box, rejection or check of the user's has dealt with this one."""
        work = self._store.work(frame, surroundings(edges_of([box])), imported=False)
        if despite_checks:
            work = work._replace(checked=frozenset(), regions={})
        return bool(unanswered_boxes([box], work, self._model_manager.overlapping_classes()))

    def answer(self, question: Question, answer: Answer) -> None:
        """The frame stays a draft. "maybe" teaches nothing."""
        if answer not in get_args(Answer):
            raise ActiveLocError(f"The answer is 'yes', 'no' or 'maybe', not {answer!r}.")
        # It is no correction by hand, so the frame is not in hand afterwards.
        with self._store.history.edit("reject a box" if answer == "no" else "add a box"):
            if answer == "no":
                self._editor.reject(question.frame, [question.box])
            else:
                self._editor.add(question.frame, replace(question.box, unsure=answer == "maybe"))
        self.search.note_look(question.frame, question.box)

    def answer_page(self, answers: Iterable[tuple[Question, Answer]]) -> None:
        """Several answers as one step of undo."""
        if answers := list(answers):
            with self._store.history.edit("answer a page of crops"):
                for question, answer in answers:
                    self.answer(question, answer)

    def nothing_here(self, question: Question) -> None:
        """The image holds no object: its detections are rejected, and it is checked as empty."""
        if self._store.work(question.frame).boxes:
            raise ActiveLocError("This image has boxes of yours. Remove them first, or answer No.")
        detections = [question.box, *self.others(question)]
        with self._store.history.edit("nothing in this image"):
            self._editor.reject(question.frame, detections)
            self._editor.commit(question.frame, [])

    def _forget_pool(self) -> None:
        self._pool = None

    def _unscanned_frames(self) -> list[int]:
        scanned = self._scanner.stored().scanned_frames()
        return np.setdiff1d(self._store.open_frames(), scanned).tolist()

    def _build_pool(self, snapshot: ModelSnapshot, head: int) -> None:
        revisions = self._store.history.frame_revisions()
        view = self._scanner.stored()
        frames = view.scanned_frames()
        objects: Counter[str] = Counter()
        for frame in frames:
            objects.update({label: scan.probabilities.sum() for label, scan in view.scans(frame).items()})
        crowded = {label for label, count in objects.items() if count > CROWDED * len(frames)}
        boundary = next(iter(snapshot.models.models.values())).leader.detector.decision_boundary
        pool = _Pool({}, revisions, crowded, boundary, head)
        self._pool = pool._replace(
            by_frame={frame: self._questions_in(frame, pool, view) for frame in frames}
        )

    def _questions_in(self, frame: int, pool: _Pool, view: StoredScans) -> list[Question]:
        work = self._store.work(frame)
        questions = []
        for label, scan in one_class_each(view.scans(frame), view.overlapping_classes).items():
            found = scan.found.take(slice(max(_WEAK_ASKED, int((scan.found.scores >= WEAK).sum()))))
            found = found.take(unanswered(found.bounds, label, work, view.overlapping_classes))
            if label not in pool.crowded:
                found = found.take(slice(1))
            distances = distance_to_boundary(found.scores, pool.boundary or scan.threshold).tolist()
            questions += [Question(frame, *pair) for pair in zip(found.boxes(label), distances, strict=True)]
        return sorted(questions, key=attrgetter("distance"))

    def _best_scored(self, count: int, label: str | None, wait: bool, progress: Progress) -> list[Question]:
        self.ranked(1, wait=wait, progress=progress)  # which fills the pool
        pool = self._without_answered()
        questions = chain.from_iterable(pool.by_frame.values() if pool else [])
        wanted = [each for each in questions if label in (None, each.box.label)]
        return heapq.nlargest(count, wanted, key=lambda each: each.box.score or 0)

    def _ranked(self, count: int, most_uncertain: bool) -> list[Question]:
        pool = self._without_answered()
        if pool is None:
            return []
        lists = [each if most_uncertain else each[::-1] for each in pool.by_frame.values() if each]
        pick = heapq.nsmallest if most_uncertain else heapq.nlargest
        best_frames = pick(count, lists, key=lambda each: each[0].distance)
        candidates = [question for each in best_frames for question in each[:count]]
        return pick(count, candidates, key=attrgetter("distance"))

    def _without_answered(self) -> _Pool | None:
        """The pool, with the questions of edited frames made again."""
        pool = self._pool
        revisions = self._store.history.frame_revisions()
        if pool is None or pool.revisions == revisions:
            return pool
        edited = self._store.frame_index.numbers({id for id, _ in revisions.items() ^ pool.revisions.items()})
        view = self._scanner.stored()
        renewed = {frame: self._questions_in(frame, pool, view) for frame in edited if frame in pool.by_frame}
        updated = pool._replace(by_frame=pool.by_frame | renewed, revisions=revisions)
        if self._pool is pool:  # unless another thread has ranked again meanwhile
            self._pool = updated
        return updated
