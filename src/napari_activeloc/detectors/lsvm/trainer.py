"""Latent SVM training: rounds of relabelling the positives, mining hard negatives, and solving."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from napari_activeloc.core.compute import parallel_map
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.lsvm import box_prediction, structure
from napari_activeloc.detectors.lsvm.marks import Mark, Placed, fitted, mark_of, relabelled
from napari_activeloc.detectors.lsvm.mining import Background, Found, work_of
from napari_activeloc.detectors.lsvm.model import Component, Model
from napari_activeloc.detectors.lsvm.pyramid import Pyramid
from napari_activeloc.detectors.lsvm.settings import LatentSVMSettings
from napari_activeloc.detectors.lsvm.svm import Examples, Svm

Item = TypeVar("Item")
Result = TypeVar("Result")

_NEGATIVE_COST, _POSITIVE_COST, _ALL_POSITIVES_COST = 0.002, 0.008, 1.5
_OBJECTS_FOR_LATENT = 8
_WORKING_BYTES = 300_000_000
_MOST_FOR_BOXES = 1500


class Trainer:
    """The work of one `learn` call. It holds the model so far, and the marks with their features."""

    def __init__(
        self,
        model: Model,
        objects: int,
        settings: LatentSVMSettings,
        cache: FeatureCache[Pyramid],
        random: np.random.Generator,
        tick: Callable[[], None],
    ) -> None:
        """`objects` counts all that the model learns from. `tick` is called often, and may raise."""
        self.model = model
        self._objects, self._cache, self._random, self._tick = objects, cache, random, tick
        positive = max(_POSITIVE_COST, _ALL_POSITIVES_COST / objects)
        self._costs = (
            settings.cost * positive,
            settings.cost * _NEGATIVE_COST * (positive / _POSITIVE_COST) ** 0.5,
        )
        self._marks: list[Mark] = []
        self._placed: list[Placed] = []
        self._pending: Found = []

    def _map(self, function: Callable[[Item], Result], items: Sequence[Item], each: int) -> list[Result]:
        results = []
        for start in range(0, len(items), each):
            self._tick()
            results += parallel_map(function, items[start : start + each])
        return results

    def read_marks(self, chosen: Sequence[tuple[Lesson, np.ndarray, np.ndarray]]) -> None:
        """Compute the features around each lesson's chosen objects and rejected windows."""

        def read(item: tuple[Lesson, np.ndarray, np.ndarray]) -> list[Mark | None]:
            lesson, objects, rejected = item
            image = lesson.image()
            boxes = [(edges, 1) for edges in objects] + [(edges, -1) for edges in rejected]
            return [mark_of(self.model, lesson, image, *box) for box in boxes]

        marks = [mark for some in self._map(read, chosen, 8) for mark in some if mark]
        # A box that no window fits would only blur the filters, unless there is nothing better.
        enough = min(0.5, max((mark.overlap for mark in marks if mark.label > 0), default=0.5))
        self._marks = [mark for mark in marks if mark.overlap >= enough]

    def scans_for(self, work: float) -> int:
        """How many images can be mined for that much work."""
        each = [work_of(self.model, mark.image_size) for mark in self._marks]
        return max(round(work / np.mean(each or [1])), 1)

    def place_by_overlap(self) -> None:
        """The first labels, from the boxes alone."""
        objects = [mark for mark in self._marks if mark.label > 0]
        for index, component in enumerate(self.model.components):
            own = [mark for mark in objects if mark.nearest == index]
            sides: list[tuple[bool, ...]] = [(False, True)] * len(own)
            if own and self._objects >= _OBJECTS_FOR_LATENT:
                rows = np.vstack([fitted(self.model, mark, (False,), 1).rows for mark in own])
                sides = [(bool(side),) for side in structure.facing(component.layout, rows)]
            self._placed += [fitted(self.model, *pair) for pair in zip(own, sides, strict=True)]

    def relabel(self) -> None:
        def place(mark: Mark) -> Placed:
            if mark.label > 0 and self._objects < _OBJECTS_FOR_LATENT:
                return fitted(self.model, mark, (False, True))
            return relabelled(self.model, mark)

        self._placed = self._map(place, self._marks, 64)

    def mine(self, visits: Sequence[tuple[Lesson, int]], search: Callable[[Background], Found]) -> None:
        def scan(visit: tuple[Lesson, int]) -> Found:
            return search(Background(self.model, visit[0], self._cache, visit[1]))

        self._pending += [found for some in self._map(scan, visits, 8) for found in some]

    def solve(self) -> None:
        """Bring every stage to its optimum with the latest labels and the newly mined negatives."""
        components = self.model.components
        jobs = [
            (index, stage) for stage in (1, 0) for index, c in enumerate(components) if stage < len(c.stages)
        ]
        solved = dict(zip(jobs, self._map(lambda job: self._solved(*job), jobs, len(jobs)), strict=True))
        self._pending = []
        self.model = replace(
            self.model,
            components=tuple(
                replace(
                    component, stages=tuple(solved[index, stage] for stage in range(len(component.stages)))
                )
                for index, component in enumerate(components)
            ),
        )

    def _solved(self, index: int, stage: int) -> Svm:
        component = self.model.components[index]
        svm = component.stages[stage]
        size, old = len(svm.weights), svm.examples
        moved = np.isin(old.tags, [placed.mark.tag for placed in self._placed])
        pull: dict[int, float] = defaultdict(float)
        for tag, alpha in zip(old.tags[moved].tolist(), old.alphas[moved].tolist(), strict=True):
            pull[tag] += alpha
        groups = [old.take(~moved)]
        for mark, chosen, rows, _ in self._placed:
            if chosen == index:
                # The user's No weighs as much as a Yes, and far more than a mined window.
                share = (1 if mark.label > 0 else self._costs[0] / self._costs[1]) / len(rows)
                new = Examples.of(rows[:, :size], mark.label, mark.lesson, mark.tag, share)
                groups.append(new._replace(alphas=new.shares * pull[mark.tag]))
        known = set(old.tags.tolist())
        for chosen, found in self._pending:
            if chosen == index and found.rows.shape[1] == size:
                groups.append(found.take(np.array([tag not in known for tag in found.tags.tolist()])))
                known.update(found.tags.tolist())
        penalty = component.layout.penalty(size)
        solved = svm.solved(Examples.joined(groups), penalty, self._costs)
        return solved.trimmed(_WORKING_BYTES // len(self.model.components), penalty)

    def fit_boxes(self) -> None:
        def fit(index: int) -> Component:
            component = self.model.components[index]
            own = [placed for placed in self._placed if placed.component == index and placed.mark.label > 0]
            if not own:
                return component
            rows = np.vstack([placed.rows for placed in own])
            offsets = np.vstack([placed.offsets for placed in own])
            some = np.random.default_rng(0).permutation(len(rows))[:_MOST_FOR_BOXES]
            weights = box_prediction.refitted(
                component.layout, component.box_weights, rows[some], offsets[some]
            )
            return replace(component, box_weights=weights)

        self.model = replace(
            self.model, components=tuple(parallel_map(fit, range(len(self.model.components))))
        )
