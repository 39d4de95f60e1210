"""The models of all classes, kept in step with the user's work and the settings."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from napari_activeloc.core.costs import EQUAL, STUDY, Costs
from napari_activeloc.core.errors import ActiveLocError, Cancelled, DetectorUnavailableError
from napari_activeloc.core.progress import Progress, portion, silent, step_of
from napari_activeloc.detectors import STARTERS, detector_class
from napari_activeloc.inference.model import Ensemble, ModelSet
from napari_activeloc.inference.model_file import decode_models, encode_models, say_forest_goes_on
from napari_activeloc.inference.neighbours import CheckedFrames
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.inference.preparation import Preparation
from napari_activeloc.inference.proposals import ClassPairs
from napari_activeloc.learning.background import BackgroundLearning
from napari_activeloc.learning.class_trainer import ClassModel, ClassTrainer, Teach
from napari_activeloc.learning.effort import measured_costs
from napari_activeloc.learning.marks import WorkReader
from napari_activeloc.learning.second_trainer import SecondTrainer, SecondTrainers
from napari_activeloc.learning.trainer import Trainer
from napari_activeloc.settings import FOREST, MODEL_SETTINGS, NETWORK
from napari_activeloc.store.project_store import ProjectStore

START_BLOB = "start"
"""Another project's models, from which this one's begin. They go by class id, which renaming keeps."""


class ModelSnapshot(NamedTuple):
    """The models at one moment, with all else that it takes to propose."""

    models: ModelSet
    classes: Mapping[str, ClassModel]
    class_ids: Mapping[str, int]
    predictor: Predictor

    @property
    def checked(self) -> dict[str, CheckedFrames]:
        return {label: each.checked for label, each in self.classes.items()}

    def require_model(self, label: str | None = None) -> ModelSnapshot:
        """Itself, if this class or, with no label, any class has a model."""
        if not (label in self.models.models if label else self.models.models):
            which = f"one {label!r}" if label else "one object"
            raise ActiveLocError(
                f"The detector has nothing to learn from yet. Draw a box around at least {which}."
            )
        return self


class DetectorStatus(NamedTuple):
    """What the detectors are doing, for showing to the user."""

    proposing: dict[str, tuple[str, ...]]
    """By class, the detectors whose last finished models give the proposals."""
    training: bool
    """Whether `auto` is training its network now."""
    notice: str | None
    """What is being downloaded, or why `auto` has no network and what would help."""


class _Training(NamedTuple):
    """The trainers under one choice of images and model settings."""

    setup: tuple
    predictor: Predictor
    start: ModelSet | None
    classes: dict[int, ClassTrainer]
    seconds: SecondTrainers | None

    @property
    def second_trainers(self) -> list[SecondTrainer]:
        return self.seconds.all if self.seconds else []

    def start_of(self, class_id: int) -> Ensemble | None:
        return self.start.models.get(str(class_id)) if self.start else None


class ModelManager:
    """Makes trainers as classes need them, and replaces them when what they depend on changes."""

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self.work = WorkReader(store)
        self._lock = threading.Lock()
        self._training: _Training | None = None
        self._starts = 0
        self._start_problem: str | None = None
        self._rests_at: int | None = None
        """The revision of the work at which the networks stay as they are."""
        self._problems: dict[str, str] = {}
        """By the network's settings, why it cannot run. Where it was chosen alone, the forest stands in."""
        self.background = BackgroundLearning(self._train_networks_in_background)
        store.events.models.connect(self.background.wake)

    def update(self, progress: Progress, teach: Teach = "due") -> ModelSnapshot:
        """Learn the work so far. Once `background` has started, the network of `auto` is left to it."""
        training, trainers = self._class_trainers()
        seconds = [] if self.background.is_started else training.second_trainers
        firsts = portion(progress, 0, 0.5) if seconds else progress
        try:
            for done, trainer in enumerate(trainers.values()):
                trainer.update(teach, step_of(firsts, done, len(trainers)))
            for done, second in enumerate(seconds):
                second.train(step_of(portion(progress, 0.5, 1), done, len(seconds)), self._is_resting)
        except DetectorUnavailableError as error:
            if self._usable_detectors()[0] != NETWORK:
                raise
            say_forest_goes_on(str(error))
            self._problems[self._store.settings.model_key(NETWORK)] = str(error)
            return self.update(progress, teach)
        self.background.wake()
        return self.snapshot(portion(progress, 1, 1))

    def snapshot(self, progress: Progress = silent) -> ModelSnapshot:
        """The last finished models. It learns nothing."""
        settings = self._store.settings
        training, trainers = self._class_trainers()
        names = {id: name for id, name in self._store.class_names().items() if id in trainers}
        classes = {name: model for id, name in names.items() if (model := trainers[id].model(progress))}
        models = ModelSet(
            settings,
            self.costs(),
            {name: each.ensemble for name, each in classes.items()},
            {names[id]: score for id, score in settings.own_thresholds.items() if id in names},
            self._store.asked_layout,
            self.overlapping_classes(),
        )
        return ModelSnapshot(models, classes, {name: id for id, name in names.items()}, training.predictor)

    def to_use(self, wait: bool, progress: Progress) -> ModelSnapshot:
        """For a public method's `wait`.

        Without it, they are the last finished models, if every class has one.
        """
        if not wait:
            snapshot = self.snapshot(progress)
            if {snapshot.class_ids[label] for label in snapshot.classes} >= set(self.taught_classes()):
                return snapshot
        return self.update(progress)

    def finder(self, class_id: int, progress: Progress) -> Ensemble | None:
        """One class's detectors, after the first has learned every answer."""
        trainer = self._class_trainers()[1][class_id]
        try:
            return trainer.finder(trainer.update_first("drafts", progress))
        except DetectorUnavailableError:
            self.update(progress, "drafts")
            return self.finder(class_id, progress)

    def with_reserves(self, snapshot: ModelSnapshot, progress: Progress) -> ModelSet:
        """For others. Where only networks propose, a forest is trained to go with them."""
        ensembles = dict(snapshot.models.models)
        for label, ensemble in ensembles.items():
            if {*ensemble.detectors} <= {NETWORK, *STARTERS} and not ensemble.model_of(FOREST):
                id = snapshot.class_ids[label]
                start = self._class_trainers()[0].start_of(id)
                forest = Trainer(
                    self._store,
                    snapshot.predictor,
                    id,
                    FOREST,
                    start.model_of(FOREST) if start else None,
                    False,
                )
                marks = self.work.summary().marks[id]
                ensembles[label] = replace(ensemble, reserve=forest.catch_up(lambda _: marks, progress).model)  # noqa: B023
        return replace(snapshot.models, models=ensembles)

    def first_detector(self, class_id: int) -> str:
        return self._class_trainers()[1][class_id].first.detector_name

    def is_fixed_on_slides(self, class_id: int) -> bool:
        return self._class_trainers()[1][class_id].is_fixed_on_slides

    def has_borrowed(self, class_id: int) -> bool:
        """Whether the class began from another project's model."""
        return self._class_trainers()[0].start_of(class_id) is not None

    def rest_networks(self) -> None:
        self._rests_at = self._store.history.revision

    def predictor(self) -> Predictor:
        return self._class_trainers()[0].predictor

    def taught_classes(self) -> list[int]:
        """The ids of those that `update` would give a model."""
        summary = self.work.summary()
        return [id for id, trainer in self._class_trainers()[1].items() if trainer.has_examples(summary)]

    def classes_learning_from_drafts(self) -> set[int]:
        summary = self.work.summary()
        return {
            id for id, trainer in self._class_trainers()[1].items() if trainer.learns_from_drafts(summary)
        }

    def lessons_names(self) -> dict[int, str | None]:
        """Without learning, `ClassModel.lessons` for each taught class. None while it has work to learn."""
        summary = self.work.summary()
        trainers = self._class_trainers()[1]
        return {id: each.lessons_name(summary) for id, each in trainers.items() if each.has_examples(summary)}

    @property
    def is_loading_networks(self) -> bool:
        """Whether the models are for now weaker than they were before the project was closed."""
        return any(trainer.is_loading_network for trainer in self._class_trainers()[1].values())

    def overlapping_classes(self) -> ClassPairs:
        if len(self._store.class_names()) < 2:
            return frozenset()
        training, _ = self._class_trainers()
        inherited = training.start.overlapping_classes if training.start else frozenset()
        summary = self.work.summary()
        return summary.overlapping_classes | (inherited - summary.separate_classes)

    def latest_preparation(self, label: str) -> tuple[Predictor, Preparation | None]:
        """Without learning: how the class's last finished model sees images, if there is one."""
        training, trainers = self._class_trainers()
        ids = {name: id for id, name in self._store.class_names().items() if id in trainers}
        latest = trainers[ids[label]].first.latest if label in ids else None
        return training.predictor, latest.model.preparation if latest and latest.model else None

    def status(self) -> DetectorStatus:
        """It never waits."""
        settings = self._store.settings
        training = self._training
        classes = dict(training.classes) if training else {}
        trainers = {name: classes[id] for id, name in self._store.class_names().items() if id in classes}
        proposing = {name: each.proposing for name, each in trainers.items() if each.proposing}
        seconds = training.second_trainers if training else []
        is_training = any(each.is_training for each in seconds)
        problems = [self._start_problem, self._problem, *(each.problem for each in seconds)]
        notice = next(filter(None, problems), None)
        for name in self._wanted_detectors()[1:]:
            notice = notice or detector_class(name).unavailable()
            if is_training:
                notice = notice or detector_class(name).download_notice(settings.detector_settings(name))
        return DetectorStatus(proposing, is_training, notice)

    def costs(self) -> Costs:
        if self._store.settings.cost == "measured":
            return measured_costs(self._store.annotations.efforts())
        return STUDY if self._store.settings.cost == "study" else EQUAL

    def start_from(self, models: ModelSet) -> None:
        by_id = {str(self._store.object_class(label).id): each for label, each in models.models.items()}
        data = encode_models(replace(models, models=by_id, own_thresholds={}))
        self._store.model_store.set_blob(START_BLOB, data)
        self._starts += 1
        self._start_problem = None

    def note_start_problem(self, problem: str) -> None:
        """The model to start from cannot run here."""
        say_forest_goes_on(problem)
        self._start_problem = problem

    def close(self) -> None:
        """Cancel learning in other threads, and save the models so that reopening is quick."""
        trainers = _all_trainers(self._training)
        for trainer in trainers:
            trainer.stop()
        self.background.stop()
        for trainer in trainers:
            trainer.close()
        self._training = None
        if trainers:
            self._store.model_store.delete_unused_chunks()

    @property
    def _problem(self) -> str | None:
        settings = self._store.settings
        return self._problems.get(settings.model_key(NETWORK)) if settings.detector == NETWORK else None

    @property
    def _is_resting(self) -> bool:
        return self._rests_at is not None and self._rests_at == self._store.history.revision

    def _train_networks_in_background(self) -> None:
        """The forest is never trained here, where its user would wait for it at the lowest priority."""
        rests = self._is_resting

        def giving_way(fraction: float) -> None:
            self.background.give_way(fraction)
            if self._is_resting and not rests:
                raise Cancelled

        for second in self._class_trainers()[0].second_trainers:
            second.train(giving_way, rests, serves_each_step=True)

    def _class_trainers(self) -> tuple[_Training, dict[int, ClassTrainer]]:
        """Those of the present classes, under the present settings."""
        settings = self._store.settings
        setup = (
            self._store.frames,
            self._starts,
            self._problem,
            *(getattr(settings, name) for name in MODEL_SETTINGS),
        )
        class_ids = self._store.class_names()
        outdated = None
        with self._lock:
            if self._training is None or self._training.setup != setup:
                outdated = self._training
                predictor = Predictor(self._store.frames, settings.channels)
                self._training = self._new_training(setup, predictor)
            training = self._training
            for id in sorted(class_ids.keys() - training.classes.keys()):
                training.classes[id] = self._new_class_trainer(training, id)
        for trainer in _all_trainers(outdated):
            trainer.stop()
            trainer.save(with_model=True)
        return training, {id: training.classes[id] for id in class_ids}

    def _new_training(self, setup: tuple, predictor: Predictor) -> _Training:
        training = _Training(setup, predictor, self._load_start(), {}, None)
        first, *others = self._usable_detectors()
        has_starter = any(map(_starter_of, training.start.models.values() if training.start else ()))
        if not (others or has_starter):
            return training
        name = (others or [first])[0]
        borrowed = {id: training.start_of(id) for id in self._store.class_names()}
        starts = {id: model for id, each in borrowed.items() if each and (model := each.model_of(name))}
        return training._replace(seconds=SecondTrainers(self._store, predictor, name, starts))

    def _new_class_trainer(self, training: _Training, class_id: int) -> ClassTrainer:
        """A starter takes the place of the first detector, and the last of the chosen ones is the second."""
        start = training.start_of(class_id)
        first, *others = self._usable_detectors()
        starter = _starter_of(start)
        second = training.seconds.of(class_id) if training.seconds and (others or starter) else None
        return ClassTrainer(
            self._store, training.predictor, self.work, class_id, starter or first, start, second
        )

    def _wanted_detectors(self) -> tuple[str, ...]:
        """In z stacks `auto` is the forest: a network took half a minute for each, and saved no work."""
        detectors = self._store.settings.detectors
        return detectors[:1] if self._store.frames.layout.z == "volume" else detectors

    def _usable_detectors(self) -> tuple[str, ...]:
        first, *others = self._wanted_detectors()
        if first == NETWORK and self._problem is not None:
            return (FOREST,)
        return first, *(name for name in others if not detector_class(name).unavailable())

    def _load_start(self) -> ModelSet | None:
        """Only the models that the settings still fit, so that one which cannot run here blocks no other."""
        data = self._store.model_store.blob(START_BLOB)
        if data is None:
            return None
        source = "The model that this project started from"
        theirs = decode_models(data, source, detectors=()).settings
        ours = self._store.settings
        wanted = {*self._usable_detectors(), *([FOREST] if ours.detector == NETWORK else [])}
        fitting = [name for name in wanted if theirs.model_key(name) == ours.model_key(name)]
        try:
            return decode_models(data, source, [*fitting, *STARTERS])
        except DetectorUnavailableError as error:  # it has no forest, so one learns from the user's own work
            self.note_start_problem(str(error))
            return None


def _starter_of(start: Ensemble | None) -> str | None:
    return next((name for name in STARTERS if start and start.model_of(name)), None)


def _all_trainers(training: _Training | None) -> list[Trainer]:
    if training is None:
        return []
    return [each.first for each in list(training.classes.values())] + [
        each.trainer for each in training.second_trainers
    ]
