"""What one `learn` call does: which lessons it visits, for how long, and when the model is rebuilt."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.lsvm import box_prediction, structure
from napari_activeloc.detectors.lsvm.marks import number_of
from napari_activeloc.detectors.lsvm.mining import Background
from napari_activeloc.detectors.lsvm.model import Component, Model
from napari_activeloc.detectors.lsvm.pyramid import Pyramid
from napari_activeloc.detectors.lsvm.settings import LatentSVMSettings
from napari_activeloc.detectors.lsvm.svm import Examples, Svm
from napari_activeloc.detectors.lsvm.trainer import Trainer

_KEPT_BYTES = 150_000_000
"""The examples that a model carries from one call to the next."""
_GROWN = 128
"""A model laid out from this many objects keeps its shape."""
_BATCH = 40
"""More lessons than this in one call are not a user's batch, and get a full fit's effort."""


@dataclass(frozen=True)
class _Effort:
    """The most marks to place, and the work (see `work_of`) to mine in each round."""

    marks: int
    root_rounds: tuple[int, ...]
    rounds: tuple[int, ...]


_FULL_FIT = _Effort(1200, (4, 12, 32, 64), (16, 32, 64, 96, 128, 160, 192, 256, *10 * [320]))
_QUICK_FIT = _Effort(250, (4, 8, 16), (12, 24, 48))
_UPDATE = _Effort(150, (), (50, 50))
_PASSES = 3
_RELABELLING_ROUNDS = 8


@dataclass(frozen=True)
class Course:
    """One call's inputs."""

    lessons: Sequence[Lesson]
    earlier: Sequence[Lesson]
    settings: LatentSVMSettings
    cache: FeatureCache[Pyramid]
    seed: int
    progress: Progress

    def taught(self, model: Model | None) -> Model | None:
        """`model` after the lessons. None while there has been no object."""
        boxes = np.vstack([np.empty((0, 4)), *(lesson.objects for lesson in (*self.earlier, *self.lessons))])
        sizes = np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
        if model is None and not len(sizes):
            return None
        if model is None or (model.built_from < _GROWN and len(sizes) >= 2 * model.built_from):
            effort = _FULL_FIT if len(self.lessons) > _BATCH else _QUICK_FIT
            return self._trained(self._untrained(sizes), len(sizes), effort)
        effort = replace(_FULL_FIT, root_rounds=()) if len(self.lessons) > _BATCH else _UPDATE
        return self._trained(self._reopened(model, sizes), len(sizes) + model.inherited, effort)

    def _untrained(self, sizes: np.ndarray) -> Model:
        channels = (*self.lessons, *self.earlier)[0].image().shape[2]
        layouts = structure.lay_out(sizes, channels, self.settings.components)
        components = tuple(
            Component(
                layout,
                (Svm(layout.prior(), layout.prior(), Examples.none(layout.size)),),
                np.zeros((box_prediction.feature_count(layout), 4), np.float32),
            )
            for layout in layouts
        )
        return Model(components, structure.steps_for(sizes, layouts), len(sizes))

    def _reopened(self, model: Model, sizes: np.ndarray) -> Model:
        """The model with scales that suit the new boxes, less the background of lessons that changed."""
        steps = model.steps
        if len(sizes):
            steps = structure.steps_for(sizes, [component.layout for component in model.components])
        if model.inherited:
            steps = range(min(steps.start, model.steps.start), max(steps.stop, model.steps.stop))
        again = [number_of(lesson.key.encode(errors="replace")) for lesson in self.lessons]
        components = tuple(
            replace(component, stages=tuple(svm.forgetting(again) for svm in component.stages))
            for component in model.components
        )
        return replace(model, components=components, steps=steps)

    def _trained(self, model: Model, objects: int, effort: _Effort) -> Model:
        random = np.random.default_rng([self.seed % 2**63, objects, len(self.lessons), len(self.earlier)])
        order = [*_shuffled(self.lessons, random), *_shuffled(self.earlier, random)]
        if effort.root_rounds:
            order = _shuffled(order, random)
        done = 0.0
        trainer = Trainer(model, objects, self.settings, self.cache, random, lambda: self.progress(done))
        trainer.read_marks(_chosen_marks(order, effort.marks, random))
        checked = [lesson for lesson in order if lesson.complete]
        sources = checked or [lesson for lesson in order if len(lesson.objects)]
        visits = _visits(sources, int(random.integers(1 << 20)))
        root_rounds = [min(trainer.scans_for(work), 2 * len(sources)) for work in effort.root_rounds]
        rounds = _cut_short([trainer.scans_for(work) for work in effort.rounds], len(sources))
        if root_rounds:
            trainer.place_by_overlap()
            trainer.mine(
                list(islice(visits, min(trainer.scans_for(10), 4 * len(sources)))), Background.at_random
            )
            trainer.solve()
        # Relabelling and solving cost about as much as ten scans.
        shares = np.cumsum([10, *np.add(root_rounds + rounds, 10)])
        for number, scans in enumerate(root_rounds + rounds):
            done = float(shares[number] / shares[-1])
            if root_rounds and number == len(root_rounds):
                trainer.model = self._with_parts(trainer.model, objects)
            if number < len(root_rounds) + _RELABELLING_ROUNDS:
                trainer.relabel()
            trainer.mine(list(islice(visits, scans)), Background.hard)
            trainer.solve()
        trainer.fit_boxes()
        self.progress(1.0)
        return trimmed(replace(trainer.model, objects=objects), _KEPT_BYTES)

    def _with_parts(self, model: Model, objects: int) -> Model:
        if not self.settings.parts or objects < structure.OBJECTS_FOR_PARTS:
            return model
        components = (structure.given_parts(component, self.settings.parts) for component in model.components)
        return replace(model, components=tuple(components))


def trimmed(model: Model, max_bytes: int) -> Model:
    """The same model, with examples of at most about `max_bytes`."""
    each = max_bytes // sum(len(svm.weights) for component in model.components for svm in component.stages)

    def of(component: Component, svm: Svm) -> Svm:
        return svm.trimmed(each * len(svm.weights), component.layout.penalty(len(svm.weights)))

    components = (replace(one, stages=tuple(of(one, svm) for svm in one.stages)) for one in model.components)
    return replace(model, components=tuple(components))


def _shuffled(lessons: Sequence[Lesson], random: np.random.Generator) -> list[Lesson]:
    return [lessons[index] for index in random.permutation(len(lessons))]


def _chosen_marks(
    lessons: list[Lesson], most: int, random: np.random.Generator
) -> list[tuple[Lesson, np.ndarray, np.ndarray]]:
    """Up to `most` objects and as many rejected windows, spread over the first lessons."""
    chosen, objects_left, rejected_left = [], most, most
    each = max(most // max(sum(len(lesson.objects) > 0 for lesson in lessons), 1), 10)
    for lesson in lessons:
        objects = random.permutation(lesson.objects)[: min(each, objects_left)]
        rejected = random.permutation(lesson.rejected)[: min(each, rejected_left)]
        objects_left, rejected_left = objects_left - len(objects), rejected_left - len(rejected)
        if len(objects) or len(rejected):
            chosen.append((lesson, objects, rejected))
    return chosen


def _visits(lessons: list[Lesson], start: int) -> Iterator[tuple[Lesson, int]]:
    """The lessons over and over, each time with a new number that picks the scales and the tile."""
    if lessons:
        for turn in count(start):
            yield from ((lesson, turn + place) for place, lesson in enumerate(lessons))


def _cut_short(rounds: list[int], images: int) -> list[int]:
    """The rounds' numbers of scans. After the first four, rounds stop once each image has had its passes."""
    kept: list[int] = []
    for scans in rounds:
        left = _PASSES * images - sum(kept)
        if len(kept) < 4:
            kept.append(min(scans, 2 * images))
        elif left > 0:
            kept.append(min(scans, left))
    return kept
