"""The models of all classes, kept in step with the user's work and the settings."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from napari_activeloc.core.costs import EQUAL, STUDY, Costs
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, step_of
from napari_activeloc.detectors import detector_class
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.model_file import decode_models, encode_models
from napari_activeloc.inference.neighbours import CheckedFrames
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.inference.preparation import Preparation
from napari_activeloc.inference.proposals import ClassPairs
from napari_activeloc.learning.background import BackgroundLearning
from napari_activeloc.learning.class_trainer import ClassTrainer, Wait
from napari_activeloc.learning.effort import measured_costs
from napari_activeloc.learning.marks import WorkReader
from napari_activeloc.learning.plan import Step
from napari_activeloc.learning.trainer import Trainer
from napari_activeloc.settings import MODEL_SETTINGS
from napari_activeloc.store.project_store import ProjectStore

START_BLOB = "start"
"""Another project's models, from which this one's begin. They go by class id, which renaming keeps."""
_MOST_NETWORKS = 2
"""Under `auto`, the first classes that need a network get one. Each takes its own time for every frame."""


class ModelSnapshot(NamedTuple):
    """The models at one moment, with all else that it takes to propose."""

    models: ModelSet
    checked: Mapping[str, CheckedFrames]
    predictor: Predictor
    class_ids: Mapping[str, int]
    tags: Mapping[str, str]
    """By class, the state of its training."""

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


class ModelManager:
    """Makes trainers as classes need them, and replaces them when what they depend on changes."""

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self.work = WorkReader(store)
        self._lock = threading.Lock()
        self._training: _Training | None = None
        self._starts = 0
        self.background = BackgroundLearning(self._learn_in_background)
        for signal in (store.events.work, store.events.settings, store.events.images):
            signal.connect(self.background.wake, max_args=0)

    def snapshot(self, progress: Progress, wait: bool = True) -> ModelSnapshot:
        """Without `wait`, a class answers from its last finished model, if it has one.

        Once learning in the background has started, this never waits for the network of `auto`.
        """
        if not wait:
            return self._snapshot("none", False, progress)
        return self._snapshot("first" if self.background.is_started else "all", False, progress)

    def quick_snapshot(self, progress: Progress) -> ModelSnapshot:
        """After the first detector has caught up. The network of `auto` takes part as far as it has got."""
        return self._snapshot("first", False, progress)

    def final_snapshot(self, progress: Progress, afresh: bool = False) -> ModelSnapshot:
        """For results that are kept: it stays current until the next edit. Never call it in the foreground.

        It waits for the network of `auto`, unless that learns in the background and can be done without.
        """
        return self._snapshot(
            "needed" if self.background.is_started and not afresh else "all", afresh, progress
        )

    def rest_networks(self, progress: Progress) -> None:
        summary = self.work.summary(progress)
        for trainer in self._class_trainers()[1].values():
            trainer.first.catch_up(progress)
            trainer.rest_network(summary)

    def predictor(self) -> Predictor:
        """Without learning."""
        return self._class_trainers()[0].predictor

    def current_tags(self) -> dict[int, str | None]:
        """Without learning: the tag of each class that has examples, or None while it has work to learn."""
        summary = self.work.summary()
        _, trainers = self._class_trainers()
        return {
            id: trainer.tag() if trainer.first.is_current(summary) else None
            for id, trainer in trainers.items()
            if trainer.has_examples(summary)
        }

    def overlapping_classes(self) -> ClassPairs:
        """Without learning."""
        if len(self._store.class_names()) < 2:
            return frozenset()
        training, _ = self._class_trainers()
        inherited = training.start.overlapping_classes if training.start else frozenset()
        return self.work.summary().overlapping_classes | inherited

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
        is_training = any(each.is_training_network for each in trainers.values())
        notice = next((each.network_problem for each in trainers.values() if each.network_problem), None)
        for name in self._wanted_detectors()[1:]:
            notice = notice or detector_class(name).unavailable()
            if is_training:
                notice = notice or detector_class(name).download_notice(settings.detector_settings(name))
        return DetectorStatus(proposing, is_training, notice)

    def steps(self, class_id: int, detector_name: str) -> Sequence[Step]:
        """Those behind one detector's last finished model. It never waits."""
        trainers = self._class_trainers()[1][class_id].trainers
        latest = next((each.latest for each in trainers if each.detector_name == detector_name), None)
        return latest.steps if latest else ()

    def costs(self) -> Costs:
        if self._store.settings.cost == "measured":
            return measured_costs(self._store.annotations.efforts())
        return STUDY if self._store.settings.cost == "study" else EQUAL

    def start_from(self, models: ModelSet) -> None:
        by_id = {str(self._store.object_class(label).id): each for label, each in models.models.items()}
        data = encode_models(replace(models, models=by_id, own_thresholds={}))
        self._store.model_store.set_blob(START_BLOB, data)
        self._starts += 1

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

    def _snapshot(self, wait: Wait, afresh: bool, progress: Progress) -> ModelSnapshot:
        settings = self._store.settings
        summary = self.work.summary(step_of(progress, 0, 100))
        training, trainers = self._class_trainers()
        names = {id: name for id, name in self._store.class_names().items() if id in trainers}
        ensembles = {}
        tags = {}
        for done, (id, name) in enumerate(names.items()):
            result = trainers[id].ensemble(summary, wait, afresh, step_of(progress, done, len(names)))
            if result is not None:
                ensembles[name], tags[name] = result
        models = ModelSet(
            settings,
            self.costs(),
            ensembles,
            {names[id]: score for id, score in settings.own_thresholds.items() if id in names},
            self._store.asked_layout,
            self.overlapping_classes(),
        )
        checked = {name: trainers[id].first.checked_frames() for id, name in names.items()}
        return ModelSnapshot(models, checked, training.predictor, {n: id for id, n in names.items()}, tags)

    def _learn_in_background(self) -> None:
        if len(self._wanted_detectors()) == 1:
            return
        summary = self.work.summary(self.background.give_way)
        for trainer in self._class_trainers()[1].values():
            forest = trainer.first.catch_up(self.background.unless_stopped)
            trainer.train_network(forest, self.background.give_way)
            trainer.ensemble(summary, "none", False, self.background.unless_stopped)

    def _class_trainers(self) -> tuple[_Training, dict[int, ClassTrainer]]:
        """Those of the present classes, under the present settings."""
        settings = self._store.settings
        setup = self._store.frames, self._starts, *(getattr(settings, name) for name in MODEL_SETTINGS)
        class_ids = self._store.class_names()
        outdated = None
        with self._lock:
            if self._training is None or self._training.setup != setup:
                outdated = self._training
                predictor = Predictor(self._store.frames, settings.channels)
                self._training = _Training(setup, predictor, self._load_start(), {})
            training = self._training
            for id in class_ids.keys() - training.classes.keys():
                training.classes[id] = self._new_class_trainer(training, id)
        for trainer in _all_trainers(outdated):
            trainer.stop()
            trainer.save(with_model=True)
        return training, {id: training.classes[id] for id in class_ids}

    def _new_class_trainer(self, training: _Training, class_id: int) -> ClassTrainer:
        start = training.start.models.get(str(class_id)) if training.start else None
        start_models = {model.detector_name: model for model in start.members} if start else {}
        trainers = [
            Trainer(self._store, training.predictor, self.work, class_id, name, start_models.get(name))
            for name in self._usable_detectors()
        ]

        def has_room() -> bool:
            present = (training.classes.get(id) for id in self._store.class_names())
            return sum(each is not None and each.has_network for each in present) < _MOST_NETWORKS

        return ClassTrainer(trainers, start, self._store, class_id, has_room)

    def _wanted_detectors(self) -> tuple[str, ...]:
        """In z stacks `auto` is the forest: a network took half a minute for each, and saved no work."""
        detectors = self._store.settings.detectors
        return detectors[:1] if self._store.frames.layout.z == "volume" else detectors

    def _usable_detectors(self) -> list[str]:
        first, *others = self._wanted_detectors()
        return [first, *(name for name in others if not detector_class(name).unavailable())]

    def _load_start(self) -> ModelSet | None:
        """Only the models that the settings still fit, so that one which cannot run here blocks no other."""
        data = self._store.model_store.blob(START_BLOB)
        if data is None:
            return None
        source = "The model that this project started from"
        theirs = decode_models(data, source, detectors=()).settings
        ours = self._store.settings
        fitting = [
            name for name in self._usable_detectors() if theirs.model_key(name) == ours.model_key(name)
        ]
        return decode_models(data, source, fitting)


def _all_trainers(training: _Training | None) -> list[Trainer]:
    classes = list(training.classes.values()) if training else []
    return [trainer for each in classes for trainer in each.trainers]
