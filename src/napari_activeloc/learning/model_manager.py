"""The models of all classes, and what they say about a frame."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box
from napari_activeloc.core import costs as cost
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.core.scan import Scan
from napari_activeloc.core.work import FrameWork
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.predictor import (
    Predictor,
    judged,
    judges_of,
    one_class_each,
    prepared,
    unanswered,
)
from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.learning.trainer import Trainer, recipe
from napari_activeloc.store.project_store import ProjectStore

START_BLOB = "start"
"""Another project's models, from which this one's begin. They go by class id, which renaming keeps."""


class ModelSnapshot(NamedTuple):
    """The models at one moment. Only classes that have one appear."""

    models: ModelSet
    judges: Mapping[str, ScoreCalibration]
    learners: Mapping[str, Trainer]
    predictor: Predictor

    def scan(self, frame: int, progress: Progress, quick: bool = False) -> dict[str, Scan]:
        """A quick scan leaves out the neighbouring frames: good enough to rank frames by."""
        scans = {}
        for label, model in self.models.models.items():
            if quick:
                found = self.predictor.detections(model, frame, progress)
            else:
                found = self.predictor.candidates(model, frame, self.learners[label].checked(), progress)
            scans[label] = judged(model, self.judges[label], found)
        return one_class_each(scans)

    def detect(self, image: np.ndarray, progress: Progress) -> list[Box]:
        boxes = []
        for label, model in self.models.models.items():
            pixels = prepared(image, self.predictor.channels, model.channels)
            boxes += model.tiling.detect(model.detector, pixels, progress).boxes(label)
        return sorted(boxes, key=lambda box: -(box.score or 0))

    def boxes_at(self, frame: int, work: FrameWork, x: float, y: float, label: str | None) -> list[Box]:
        """Those that the user has already dealt with come last."""
        work, ranked = work._replace(checked=frozenset()), []
        for name, model in self.models.models.items():
            if label in (None, name):
                found = model.tiling.boxes_at(
                    model.detector, self.predictor.pixels(frame, model.channels), x, y
                )
                ranked += list(zip(~unanswered(found, name, work), found.boxes(name), strict=True))
        if label is None and len(self.judges) > 1:
            ranked.sort(key=lambda pair: -(pair[1].score or 0))
        return [box for _, box in sorted(ranked, key=lambda pair: pair[0])]

    def confidence(self, frame: int, label: str) -> np.ndarray:
        model = self.trained(label).models.models[label]
        return model.tiling.confidence(model.detector, self.predictor.pixels(frame, model.channels))

    def trained(self, label: str | None = None) -> ModelSnapshot:
        """Itself, if there is a model to answer with."""
        if not (label in self.judges if label else self.judges):
            which = f"one {label!r}" if label else "one object"
            raise ActiveLocError(
                f"The detector has nothing to learn from yet. Draw a box around at least {which}."
            )
        return self


class ModelManager:
    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self._turn = threading.RLock()
        self._learners: dict[int, Trainer] = {}
        self._predictor = Predictor(store.frames, store.settings.channels)

    def view(self, progress: Progress, wait: bool = True, afresh: bool = False) -> ModelSnapshot:
        """Without `wait`, a class answers from its last finished model, if it has one."""
        settings, (learners, predictor) = self._store.settings, self._current_learners()
        models = {}
        for n, (label, learner) in enumerate(learners.items()):
            stage = portion(progress, n / len(learners), (n + 1) / len(learners))
            if model := (None if wait else learner.latest) or learner.catch_up(stage, afresh):
                models[label] = model
        ids = {kind.id: kind.name for kind in self._store.annotations.classes()}
        own = {ids[id]: value for id, value in settings.own_thresholds.items() if id in ids}
        model_set = ModelSet(settings, self.costs(), models, own, self._store.asked_layout)
        return ModelSnapshot(model_set, judges_of(model_set), learners, predictor)

    def costs(self) -> cost.Costs:
        if self._store.settings.cost == "measured":
            return cost.measured(self._store.annotations.efforts())
        return cost.STUDY if self._store.settings.cost == "study" else cost.EQUAL

    def start_from(self, models: ModelSet) -> None:
        by_id = {str(self._store.kind(label).id): model for label, model in models.models.items()}
        self._store.model_store.set_blob(
            START_BLOB, replace(models, models=by_id, own_thresholds={}).to_bytes()
        )
        self.__dict__.pop("_start", None)

    def reset(self) -> None:
        """Let go of the models, after a change to what they were made from. Their steps stay in the file."""
        with self._turn:
            learners, self._learners = self._learners, {}
            self._predictor = Predictor(self._store.frames, self._store.settings.channels)
        for learner in learners.values():
            learner.stop()

    def close(self) -> None:
        learners = list(self._learners.values())
        self.reset()
        for learner in learners:
            learner.close()

    @cached_property
    def _start(self) -> ModelSet | None:
        data = self._store.model_store.blob(START_BLOB)
        return None if data is None else ModelSet.from_bytes(data, "The model that this project started from")

    def _current_learners(self) -> tuple[dict[str, Trainer], Predictor]:
        kinds, start = self._store.annotations.classes(), self._start
        with self._turn:
            fits = start is not None and recipe(start.settings) == recipe(self._store.settings)
            for kind in kinds:
                if kind.id not in self._learners:
                    model = start.models.get(str(kind.id)) if start and fits else None
                    self._learners[kind.id] = Trainer(self._store, self._predictor, kind.id, model)
            return {kind.name: self._learners[kind.id] for kind in kinds}, self._predictor
