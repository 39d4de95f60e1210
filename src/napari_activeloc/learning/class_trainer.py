"""The training of one class: its first detector, its share in a second one, and its scorer."""

from __future__ import annotations

import threading
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Literal, NamedTuple

from cachetools import LRUCache

from napari_activeloc.boxes import Detections
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.core.scan import digest
from napari_activeloc.crops.scorer import worth_keeping
from napari_activeloc.detectors import detector_class
from napari_activeloc.detectors.common.fusion import fuse
from napari_activeloc.detectors.starters.base import Starter
from napari_activeloc.inference.model import Ensemble
from napari_activeloc.inference.neighbours import CheckedFrames
from napari_activeloc.inference.predictor import Predictor, is_slide
from napari_activeloc.learning.detector_choice import choose_members, network_may_help
from napari_activeloc.learning.held_out import first_trials, held_out_candidates, held_out_scores, run_trial
from napari_activeloc.learning.marks import Marks, MarksByPart, Part, WorkReader, WorkSummary
from napari_activeloc.learning.plan import (
    has_checked_objects,
    is_overturned,
    marks_of_steps,
    without_waiting_drafts,
)
from napari_activeloc.learning.scorer_lessons import needs_scorer, train_figure_scorer, train_scorer
from napari_activeloc.learning.second_trainer import SecondTrainer
from napari_activeloc.learning.trainer import Trained, Trainer, checked_frames
from napari_activeloc.store.project_store import ProjectStore

Teach = Literal["due", "drafts", "afresh"]
"""What the detectors learn: the work that is worth it, the waiting drafts too, or everything anew."""


class TriedPart(NamedTuple):
    """A checked frame or region, and the candidates that it got before it was learned."""

    marks: Marks
    found: Detections


class ClassModel(NamedTuple):
    """What proposes for one class, with the parts of its scans' key."""

    ensemble: Ensemble
    checked: CheckedFrames
    lessons: str
    finder: str
    tried: list[TriedPart]
    """Those of the ensemble's held-out frames that are checked ones of this project, oldest first."""


class _Lessons(NamedTuple):
    """The user's work, as far as the models have learned it."""

    first: Trained
    scored: MarksByPart | None
    """What the scorer learns from, if there may be one."""
    name: str


class ClassTrainer:
    """One class's trainers, and the choice between their models."""

    def __init__(
        self,
        store: ProjectStore,
        predictor: Predictor,
        work: WorkReader,
        class_id: int,
        detector_name: str,
        start: Ensemble | None,
        second: SecondTrainer | None,
    ) -> None:
        """The first detector always follows the work. It is the forest under `auto`, or else a starter."""
        self._store = store
        self._predictor = predictor
        self._work = work
        self._class_id = class_id
        self._start = start
        self.first = Trainer(
            store, predictor, class_id, detector_name, start.model_of(detector_name) if start else None, False
        )
        self.second = second
        self._may_help = lru_cache(1)(network_may_help)
        self._learned: tuple[int, _Lessons] | None = None
        """With the revision of the work."""
        self._named: tuple[tuple[int, str], str | None] | None = None
        self._ready_network: Trained | None = None
        self._composed: LRUCache[tuple[str, str | None], ClassModel | None] = LRUCache(3)
        self._lock = threading.Lock()
        self.proposing: tuple[str, ...] = ()
        """The detectors in the last ensemble."""
        if second is not None:
            second.members[class_id] = self

    def has_examples(self, summary: WorkSummary) -> bool:
        """Whether `update` would give a model."""
        return self._start is not None or any(each.objects for each in self._marks(summary).values())

    def learns_from_drafts(self, summary: WorkSummary) -> bool:
        """Whether drafts are all that it knows the objects from, so that each new box changes the model."""
        return self._start is None and not has_checked_objects(self._marks(summary))

    def lessons_name(self, summary: WorkSummary) -> str | None:
        """`ClassModel.lessons` for this work, without learning.

        None while the first detector has work to do.
        """
        steps = self.first.steps
        state = summary.revision, self.first.tag_after(steps)
        named = self._named
        if named is None or named[0] != state:
            name = None
            if self.first.is_current(steps, partial(self._due, "due", summary)):
                name = self._lessons_of(Trained(None, steps, state[1]), summary).name
            named = self._named = state, name
        return named[1]

    @property
    def is_loading_network(self) -> bool:
        """Whether a network that was trained earlier is still to join the ensemble."""
        has_steps = self.second is not None and bool(self.second.trainer.steps)
        return has_steps and self._ready_network is None and self._wants_network(self.first.latest)

    def update(self, teach: Teach, progress: Progress) -> None:
        """Let the first detector catch up with the work. `model` then follows it."""
        learned = self._learned
        summary = self._work.summary(progress)
        is_done = learned and learned[0] == summary.revision and learned[1].first is self.first.latest
        if teach == "due" and is_done:
            return
        first = self.update_first(teach, portion(progress, 0, 0.8))
        lessons = self._lessons_of(first, summary)
        self._compose(lessons, self._ready_network, portion(progress, 0.8, 1))  # so that `model` never waits
        self._learned = summary.revision, lessons
        if learned is None or learned[1].name != lessons.name:
            self._store.database.after_commit(self._store.events.models.emit)

    def update_first(self, teach: Teach, progress: Progress) -> Trained:
        if self.second is not None and teach == "afresh":
            self.second.restarts = True
        # The work is read once it is this thread's turn, so that no thread takes back what another has
        # taught.
        return self.first.catch_up(
            lambda taught: self._due(teach, self._work.summary(progress), taught), progress, teach == "afresh"
        )

    def model(self, progress: Progress) -> ClassModel | None:
        """As of the last `update`, with the network as far as it has got. None before the first object."""
        learned = self._learned
        model = None if learned is None else self._compose(learned[1], self._ready_network, progress)
        self.proposing = model.ensemble.detectors if model else ()
        return model

    def finder(self, first: Trained) -> Ensemble | None:
        """The detectors alone."""
        return self._members(first, self._usable(first, self._ready_network))

    def first_marks(self) -> MarksByPart | None:
        return None if self._learned is None else marks_of_steps(self._learned[1].first.steps)

    def wants_second(self) -> bool:
        return self._learned is not None and self._wants_network(self._learned[1].first)

    def serve(self, second: Trained, progress: Progress) -> None:
        """The network joins the ensemble, once the scorer has followed it."""
        assert self._learned is not None
        if self._ready_network is None or second.tag != self._ready_network.tag:
            self._compose(self._learned[1], second, progress)
            self._ready_network = second
            self._store.database.after_commit(self._store.events.models.emit)

    def _marks(self, summary: WorkSummary) -> MarksByPart:
        return summary.marks.get(self._class_id, {})

    def _due(self, teach: Teach, summary: WorkSummary, taught: MarksByPart) -> MarksByPart:
        marks = self._marks(summary)
        if teach != "due" or not self.first.learns or self.learns_from_drafts(summary):
            return marks
        return without_waiting_drafts(taught, marks, summary.in_hand, self._store.settings.batch)

    def _lessons_of(self, first: Trained, summary: WorkSummary) -> _Lessons:
        marks = self._marks(summary)
        if self._is_strong:
            return _Lessons(first, None, digest(first.tag))
        if self.is_fixed_on_slides:
            return _Lessons(first, marks, digest(first.tag, list(marks.values())))
        has_scorer = self._start is not None and self._start.scorer is not None
        if not (has_scorer or needs_scorer(self._store, marks, self.first.held_out(first.steps))):
            return _Lessons(first, None, digest(first.tag))
        return _Lessons(first, marks, digest(first.tag, list(marks.values())))

    def _compose(self, lessons: _Lessons, network: Trained | None, progress: Progress) -> ClassModel | None:
        network = self._usable(lessons.first, network)
        key = lessons.name, network.tag if network else None
        with self._lock:
            if key in self._composed:
                return self._composed[key]
        model = None
        if (ensemble := self._members(lessons.first, network)) is not None:
            taught = marks_of_steps(lessons.first.steps)
            checked = checked_frames(self._store, taught)
            finder = self._finder_name(ensemble, lessons.first)
            tried = self._tried(ensemble, lessons.first, network)
            if self.is_fixed_on_slides:
                scorer = train_figure_scorer(
                    self._store, self._predictor, ensemble.leader, lessons.scored or {}, tried
                )
                inherited = self._start.figure_scorer if self._start else None
                # Held-out scores are the starter's own, and would correct it a second time.
                ensemble = replace(ensemble, figure_scorer=scorer or inherited, held_out=())
                tried = {}
            elif lessons.scored is not None:
                ensemble, tried = self._with_scorer(ensemble, lessons, tried, checked, progress)
            parts = [TriedPart(taught[part], found) for part, found in tried.items() if taught[part].complete]
            model = ClassModel(ensemble, checked, lessons.name, finder, parts)
        with self._lock:
            return self._composed.setdefault(key, model)

    def _finder_name(self, ensemble: Ensemble, first: Trained) -> str:
        """While it stays, stored candidates are only scored again."""
        members = [each.tag for each in ensemble.members]
        if self._has_slides and self.first.learns:  # a new scan is worth it once the objects have doubled
            objects = sum(len(each.objects) for each in marks_of_steps(first.steps).values())
            return digest(self.first.tag_after([]), ensemble.detectors, objects.bit_length())
        is_fixed = not self.first.learns and self._store.frames.grid_shape.time == 1
        return digest(is_fixed or first.tag, members, ensemble.weights)

    @cached_property
    def _has_slides(self) -> bool:
        with self._store.skipping_unreadable(0):
            return is_slide(self._store.frames, 0)
        return False

    @property
    def is_fixed_on_slides(self) -> bool:
        """Whether the starter for mitoses scans slides once, with no second detector to scan them again."""
        return self.first.detector_name == "mitoses" and self._has_slides

    def _usable(self, first: Trained, network: Trained | None) -> Trained | None:
        if network is None or network.model is None or not self._wants_network(first):
            return None
        return None if is_overturned(marks_of_steps(network.steps), marks_of_steps(first.steps)) else network

    def _members(self, first: Trained, network: Trained | None) -> Ensemble | None:
        if first.model is None or network is None or network.model is None:
            model = first.model or (network.model if network else None)
            return Ensemble.of(model) if model else None
        marks = marks_of_steps(first.steps)
        first_tried, network_tried = (held_out_candidates(each.steps, marks) for each in (first, network))
        ensemble = choose_members(
            first.model, first_tried, network.model, network_tried, marks, self._is_strong
        )
        # The other project's choice holds until then. A first detector alone keeps its own held-out frames.
        if ensemble is None and self._start and network.model.detector_name in self._start.detectors:
            by_name = {model.detector_name: model for model in (first.model, network.model)}
            members = tuple(by_name.pop(name) for name in self._start.detectors)
            reserve = by_name.get(self.first.detector_name)
            return Ensemble(members, self._start.weights, self._start.held_out, reserve=reserve)
        return ensemble or Ensemble.of(first.model)

    def _tried(self, ensemble: Ensemble, first: Trained, network: Trained | None) -> dict[Part, Detections]:
        """The held-out candidates of the ensemble's members together."""
        marks = marks_of_steps(first.steps)
        steps = [
            first.steps if network is None or name == self.first.detector_name else network.steps
            for name in ensemble.detectors
        ]
        each_alone = [held_out_candidates(each, marks) for each in steps]
        shared = [part for part in each_alone[0] if part in each_alone[-1]]
        return {part: fuse([each[part] for each in each_alone], ensemble.weights) for part in shared}

    def _with_scorer(
        self,
        ensemble: Ensemble,
        lessons: _Lessons,
        tried: dict[Part, Detections],
        checked: CheckedFrames,
        progress: Progress,
    ) -> tuple[Ensemble, dict[Part, Detections]]:
        """The ensemble, and the held-out candidates as it scores them."""
        marks = lessons.scored
        assert marks is not None
        start = self._start if self._start and self._start.scorer else None
        if start and start.scorer and start.scorer.recipe.views and ensemble.detectors != start.detectors:
            start = None  # its scorer needs the network
        if start is None and not needs_scorer(self._store, marks, ensemble.held_out):
            return ensemble, tried
        first_tried = first_trials(lessons.first.steps)

        def candidates_of(frame: int, each: Marks) -> Detections:
            if each.part in tried:
                return worth_keeping(tried[each.part])
            model = lessons.first.model or ensemble.leader
            trial = first_tried.get(each.part) or run_trial(self._predictor, model, frame, each, checked)
            return trial.detections() if trial else Detections.none()

        inherited = start.scorer if start else None
        inherited_scores = start.held_out if start else ()
        fitted = train_scorer(
            self._store, self._predictor, ensemble, marks, candidates_of, inherited, progress
        )
        if fitted is None and start is None:
            return ensemble, tried
        if fitted is None:
            return replace(ensemble, scorer=inherited, held_out=inherited_scores), {}
        scorer, rescored = fitted
        tried = {part: rescored[part] for part in tried if part in rescored}
        held_out = held_out_scores(tried, marks, inherited_scores)
        return replace(ensemble, scorer=scorer, held_out=held_out), tried

    @property
    def _is_strong(self) -> bool:
        """Whether the first detector is a starter that a scorer, or a young network, would only spoil."""
        first = detector_class(self.first.detector_name)
        return issubclass(first, Starter) and first.is_strong

    def _wants_network(self, first: Trained | None) -> bool:
        if self.second is None or self.second.problem is not None or first is None or self.is_fixed_on_slides:
            return False
        if self._start and self.second.trainer.detector_name in self._start.detectors:
            return True
        return first.model is not None and self._may_help(first.model, self._is_strong)
