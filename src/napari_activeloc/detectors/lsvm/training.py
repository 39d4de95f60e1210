"""The steps of latent SVM training (section 5.1): relabel the boxes, mine hard negatives, and solve."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from napari_activeloc.core.compute import parallel_map
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.lsvm import box_prediction, initialisation, latent
from napari_activeloc.detectors.lsvm.latent import LabelledBox, LatentPlacement
from napari_activeloc.detectors.lsvm.mining import MinedNegatives, NegativeMiner, scan_work
from napari_activeloc.detectors.lsvm.mixture import MixtureComponent, PartMixture
from napari_activeloc.detectors.lsvm.pyramid import HogPyramid
from napari_activeloc.detectors.lsvm.settings import LatentSVMSettings
from napari_activeloc.detectors.lsvm.svm import ExampleCache, LinearSvm

Item = TypeVar("Item")
Result = TypeVar("Result")

_NEGATIVE_COST = 0.002
"""The SVM's C, as in the authors' code. Higher follows the examples more closely."""
_POSITIVE_COST = 0.008
_MIN_TOTAL_POSITIVE_COST = 1.5
"""A few objects share this cost, or the negatives would outweigh them. This and the last are guesses."""
_MIN_USEFUL_OVERLAP = 0.5
"""A box that no window fits this well would only blur the filters."""
_WORKING_BYTES = 300_000_000
"""For the examples of one stage, during training."""
_MIN_BOXES_PER_LESSON = 10
"""A sample takes at least this many from each lesson that it reaches, since reading an image is slow."""
_MAX_BOX_EXAMPLES = 1500
"""Fitting the box prediction takes time in proportion to the cube of this."""

# How many are handled between checks for cancellation.
_IMAGES_AT_ONCE = 8
_BOXES_AT_ONCE = 64


class BoxSample(NamedTuple):
    """Those of a lesson's boxes that one `learn` call has time for."""

    lesson: Lesson
    objects: np.ndarray
    rejected: np.ndarray


class MiningVisit(NamedTuple):
    """One scan of a lesson's image. The number picks the scales and the tile."""

    lesson: Lesson
    number: int


class LatentSvmTrainer:
    """The working state of one `learn` call: the model so far, and the boxes with their features."""

    def __init__(
        self,
        model: PartMixture,
        settings: LatentSVMSettings,
        cache: FeatureCache[HogPyramid],
        heartbeat: Progress,
    ) -> None:
        """`heartbeat` is called often, with the share done of one step, and may raise to cancel."""
        self.model = model
        self._cache = cache
        self._heartbeat = heartbeat
        positive_cost = max(_POSITIVE_COST, _MIN_TOTAL_POSITIVE_COST / model.objects)
        self._positive_cost = settings.cost * positive_cost
        self._negative_cost = settings.cost * _NEGATIVE_COST * (positive_cost / _POSITIVE_COST) ** 0.5
        self._boxes: list[LabelledBox] = []
        self._placements: list[LatentPlacement] = []
        self._mined: list[MinedNegatives] = []

    def read_boxes(self, samples: Sequence[BoxSample]) -> None:
        """Compute the features around the objects and the rejected windows."""

        def read(sample: BoxSample) -> list[LabelledBox | None]:
            image = sample.lesson.image()
            labelled = [(edges, 1) for edges in sample.objects] + [(edges, -1) for edges in sample.rejected]
            return [latent.prepare_box(self.model, sample.lesson, image, *pair) for pair in labelled]

        by_image = map_in_batches(read, samples, self._heartbeat)
        boxes = [box for in_image in by_image for box in in_image if box]
        # Where no object fits well, the best of them must do.
        best_overlap = max((box.best_overlap for box in boxes if box.label > 0), default=1)
        required = min(_MIN_USEFUL_OVERLAP, best_overlap)
        self._boxes = [box for box in boxes if box.best_overlap >= required]

    def scans_for(self, work: float) -> int:
        """How many images can be mined for that much work (see `scan_work`)."""
        each = [scan_work(self.model, box.image_size) for box in self._boxes]
        return max(round(work / np.mean(each or [1])), 1)

    def place_by_overlap(self) -> None:
        """The first latent values, from the objects' boxes alone."""
        model = self.model
        for index, geometry in enumerate(model.geometries):
            boxes = [box for box in self._boxes if box.label > 0 and box.nearest_component == index]
            sides: list[tuple[bool, ...]] = [(False, True)] * len(boxes)
            if boxes and model.objects >= initialisation.OBJECTS_FOR_SIDES:
                unmirrored = [latent.place_by_overlap(model, box, (False,), 1).features for box in boxes]
                asymmetry = initialisation.root_asymmetry(geometry, np.vstack(unmirrored))
                mirrored = initialisation.choose_sides(asymmetry)
                sides = [(side,) for side in mirrored.tolist()]
            for box, box_sides in zip(boxes, sides, strict=True):
                self._placements.append(latent.place_by_overlap(model, box, box_sides))

    def relabel(self) -> None:
        """Choose each box's latent values by the present model."""

        def place(box: LabelledBox) -> LatentPlacement:
            if box.label > 0 and self.model.objects < initialisation.OBJECTS_FOR_SIDES:
                return latent.place_by_overlap(self.model, box, (False, True))
            return latent.place_by_score(self.model, box)

        self._placements = map_in_batches(place, self._boxes, self._heartbeat, _BOXES_AT_ONCE)

    def mine(
        self, visits: Sequence[MiningVisit], search: Callable[[NegativeMiner], list[MinedNegatives]]
    ) -> None:
        """Gather negatives for the next `solve`."""

        def scan(visit: MiningVisit) -> list[MinedNegatives]:
            return search(NegativeMiner(self.model, visit.lesson, self._cache, visit.number))

        for in_image in map_in_batches(scan, visits, self._heartbeat):
            self._mined += in_image

    def solve(self) -> None:
        """Bring every stage to its optimum with the latest placements and the newly mined negatives."""
        components = self.model.components
        stages = range(len(components[0].stages))
        # Stages with parts take longest, so they start first.
        jobs = [(index, stage) for stage in reversed(stages) for index in range(len(components))]
        results = map_in_batches(lambda job: self._solve_stage(*job), jobs, self._heartbeat, len(jobs))
        svms = dict(zip(jobs, results, strict=True))
        solved = []
        for index, component in enumerate(components):
            solved.append(replace(component, stages=tuple(svms[index, stage] for stage in stages)))
        self.model = replace(self.model, components=tuple(solved))
        self._mined = []

    def fit_box_prediction(self) -> None:
        def fit(index: int) -> MixtureComponent:
            component = self.model.components[index]
            objects = [each for each in self._placements if each.component == index and each.box.label > 0]
            if not objects:
                return component
            features = np.vstack([placement.features for placement in objects])
            offsets = np.vstack([placement.edge_offsets for placement in objects])
            some = np.random.default_rng(0).permutation(len(features))[:_MAX_BOX_EXAMPLES]
            weights = box_prediction.refit(
                component.geometry, component.box_weights, features[some], offsets[some]
            )
            return replace(component, box_weights=weights)

        components = parallel_map(fit, range(len(self.model.components)))
        self.model = replace(self.model, components=tuple(components))

    def _solve_stage(self, index: int, stage: int) -> LinearSvm:
        component = self.model.components[index]
        svm = component.stages[stage]
        size = len(svm.weights)
        examples = ExampleCache.concatenate(
            [*self._replace_placements(svm.examples, index), *self._new_negatives(svm.examples, index)]
        )
        regulariser = component.geometry.regulariser(size)
        solved = svm.solve(examples, regulariser, (self._positive_cost, self._negative_cost))
        return solved.shrink_cache(_WORKING_BYTES // len(self.model.components), regulariser)

    def _replace_placements(self, cached: ExampleCache, component: int) -> list[ExampleCache]:
        """The cache with each box's latest placement in place of its old one, whose alphas it takes over."""
        size = cached.features.shape[1]
        outdated = np.isin(cached.tags, [placement.box.tag for placement in self._placements])
        alpha_by_tag: dict[int, float] = defaultdict(float)
        for tag, alpha in zip(cached.tags[outdated].tolist(), cached.alphas[outdated].tolist(), strict=True):
            alpha_by_tag[tag] += alpha
        caches = [cached.take(~outdated)]
        for box, placed_in, features, _ in self._placements:
            if placed_in == component:
                # The user's No weighs as much as a Yes, and far more than a mined window.
                box_share = 1 if box.label > 0 else self._positive_cost / self._negative_cost
                share = box_share / len(features)
                examples = ExampleCache.of(features[:, :size], box.label, box.lesson_id, box.tag, share)
                caches.append(examples._replace(alphas=examples.shares * alpha_by_tag[box.tag]))
        return caches

    def _new_negatives(self, cached: ExampleCache, component: int) -> list[ExampleCache]:
        """The mined negatives that belong in this cache and are not in it yet."""
        size = cached.features.shape[1]
        known = set(cached.tags.tolist())
        caches = []
        for mined_for, examples in self._mined:
            if mined_for == component and examples.features.shape[1] == size:
                tags = examples.tags.tolist()
                caches.append(examples.take(np.array([tag not in known for tag in tags])))
                known.update(tags)
        return caches


def sample_boxes(lessons: Sequence[Lesson], limit: int, random: np.random.Generator) -> list[BoxSample]:
    """Up to `limit` objects and as many rejected windows, spread over the first lessons."""
    with_objects = sum(len(lesson.objects) > 0 for lesson in lessons)
    per_lesson = max(limit // max(with_objects, 1), _MIN_BOXES_PER_LESSON)
    objects_left = limit
    rejected_left = limit
    samples = []
    for lesson in lessons:
        objects = random.permutation(lesson.objects)[: min(per_lesson, objects_left)]
        rejected = random.permutation(lesson.rejected)[: min(per_lesson, rejected_left)]
        objects_left -= len(objects)
        rejected_left -= len(rejected)
        if len(objects) or len(rejected):
            samples.append(BoxSample(lesson, objects, rejected))
    return samples


def map_in_batches(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    progress: Progress,
    at_once: int = _IMAGES_AT_ONCE,
) -> list[Result]:
    """`parallel_map`, with a chance to cancel before each batch."""
    results = []
    for start in range(0, len(items), at_once):
        progress(start / len(items))
        results += parallel_map(function, items[start : start + at_once])
    return results
