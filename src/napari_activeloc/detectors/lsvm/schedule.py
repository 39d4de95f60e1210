"""What one `learn` call does: which learner it uses, which lessons it visits, and for how long."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from napari_activeloc.boxes import as_edges, sizes_of
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.lsvm import initialisation
from napari_activeloc.detectors.lsvm.few_shot import FewShotTrainer
from napari_activeloc.detectors.lsvm.geometry import ComponentGeometry
from napari_activeloc.detectors.lsvm.latent import box_tag, lesson_id
from napari_activeloc.detectors.lsvm.mining import NegativeMiner
from napari_activeloc.detectors.lsvm.mixture import PartMixture
from napari_activeloc.detectors.lsvm.pyramid import HogPyramid
from napari_activeloc.detectors.lsvm.settings import LatentSVMSettings
from napari_activeloc.detectors.lsvm.svm import LinearSvm
from napari_activeloc.detectors.lsvm.training import LatentSvmTrainer, MiningVisit, sample_boxes

logger = logging.getLogger(__name__)

_MANY_OBJECTS = 128
"""From so many, the latent SVM takes over for good. A guess: on VOC it is behind at 50 and ahead at 190."""
_CROWDED = 3
"""Objects in an image. VOC's photographs have fewer on average, and fields of cells more."""


@dataclass(frozen=True)
class _TrainingBudget:
    """The most boxes to place, and the work (see `scan_work`) to spend on mining in each round."""

    boxes: int
    root_rounds: tuple[int, ...]
    """Before parts are added. Only a new model has these."""
    rounds: tuple[int, ...]


# The constants below trade accuracy against the user's waiting or memory, and are guesses.
_FULL_FIT = _TrainingBudget(1200, (4, 12, 32, 64), (16, 32, 64, 96, 128, 160, 192, 256, *10 * [320]))
_QUICK_FIT = _TrainingBudget(250, (4, 8, 16), (12, 24, 48))
_UPDATE = _TrainingBudget(150, (), (50, 50))

_MAX_BATCH = 40
"""Learning from more lessons than this at once gets a full fit's budget."""
_KEPT_BYTES = 150_000_000
"""The examples that a model carries from one call to the next."""
_RANDOM_MINING_WORK = 10
_GUARANTEED_ROUNDS = 4
_SCANS_PER_IMAGE = 3
"""After the guaranteed rounds, mining stops once each image has been scanned this often."""
_RELABELLING_ROUNDS = 8
"""Later rounds only mine."""
_SCANS_PER_SOLVE = 10
"""What relabelling and solving cost, for the progress bar."""


@dataclass(frozen=True)
class LearningCall:
    """The inputs of one `learn` call."""

    lessons: Sequence[Lesson]
    earlier: Sequence[Lesson]
    settings: LatentSVMSettings
    cache: FeatureCache[HogPyramid]
    seed: int
    progress: Progress

    def fit(self, model: PartMixture | None) -> PartMixture | None:
        """`model` after the lessons. None while there is no object to learn from."""
        everything = [*self.earlier, *self.lessons]
        boxes = np.vstack([as_edges([]), *(lesson.objects for lesson in everything)])
        sizes = np.maximum(sizes_of(boxes), 1)
        if not len(sizes) and (model is None or not model.inherited_objects):
            return None
        suits_svm = _suits_svm(everything)
        if model is not None and _is_worth_updating(model, len(sizes), suits_svm):
            model = _with_scales_for(sizes, self._forget_replaced(model))
            model = replace(model, objects=len(sizes) + model.inherited_objects)
            is_large = len(self.lessons) > _MAX_BATCH
            return self._train(model, replace(_FULL_FIT, root_rounds=()) if is_large else _UPDATE)
        if not suits_svm:
            return self._fit_few_shot(sizes)
        logger.info("Training a latent SVM afresh from %d objects.", len(sizes))
        model = initialisation.untrained_model(sizes, self._channels(), self.settings.components)
        return self._train(model, _FULL_FIT if len(everything) > _MAX_BATCH else _QUICK_FIT)

    def _fit_few_shot(self, sizes: np.ndarray) -> PartMixture | None:
        model = initialisation.untrained_few_shot_model(sizes, self._channels(), self.settings.components)
        newest_first = [*self.lessons, *reversed(self.earlier)]
        lessons = [each for each in newest_first if each.complete or len(each.objects) or len(each.rejected)]
        trainer = FewShotTrainer(lessons, sizes, model, self.settings.cost, self.cache)
        return trainer.fit(np.random.default_rng(self.seed % 2**63), self.progress)

    def _channels(self) -> int:
        with_objects = next(lesson for lesson in (*self.lessons, *self.earlier) if len(lesson.objects))
        return with_objects.image().shape[2]

    def _forget_replaced(self, model: PartMixture) -> PartMixture:
        """Without the examples from older versions of these lessons, but for objects that still stand.

        The weights follow at the next solve.
        """
        replaced = [lesson_id(lesson) for lesson in self.lessons]
        standing = [box_tag(lesson, edges) for lesson in self.lessons for edges in lesson.objects]

        def forget(_: ComponentGeometry, svm: LinearSvm) -> LinearSvm:
            examples = svm.examples
            still_object = (examples.labels > 0) & np.isin(examples.tags, standing)
            in_other_lesson = ~np.isin(examples.lesson_ids, replaced)
            return replace(svm, examples=examples.take(still_object | in_other_lesson))

        return model.map_stages(forget)

    def _train(self, model: PartMixture, budget: _TrainingBudget) -> PartMixture:
        is_new = bool(budget.root_rounds)
        seeds = [self.seed % 2**63, model.objects, len(self.lessons), len(self.earlier)]
        random = np.random.default_rng(seeds)
        # An update spends its budget on the new lessons first.
        lessons = [*_shuffle(self.lessons, random), *_shuffle(self.earlier, random)]
        if is_new:
            lessons = _shuffle(lessons, random)
        done = 0.0
        trainer = LatentSvmTrainer(model, self.settings, self.cache, lambda _: self.progress(done))
        trainer.read_boxes(sample_boxes(lessons, budget.boxes, random))

        complete = [lesson for lesson in lessons if lesson.complete]
        to_mine = complete or [lesson for lesson in lessons if len(lesson.objects)]
        visits = _visits(to_mine, int(random.integers(1 << 20)))
        root_rounds = [min(trainer.scans_for(work), 2 * len(to_mine)) for work in budget.root_rounds]
        rounds = root_rounds + _limit_scans([trainer.scans_for(work) for work in budget.rounds], len(to_mine))
        if is_new:
            scans = min(trainer.scans_for(_RANDOM_MINING_WORK), 4 * len(to_mine))
            trainer.place_by_overlap()
            trainer.mine(list(islice(visits, scans)), NegativeMiner.random_negatives)
            trainer.solve()

        work_done = np.cumsum(np.add([0, *rounds], _SCANS_PER_SOLVE))
        for number, scans in enumerate(rounds):
            done = float(work_done[number] / work_done[-1])
            if is_new and number == len(root_rounds):
                trainer.model = self._add_parts(trainer.model)
            if number < len(root_rounds) + _RELABELLING_ROUNDS:
                trainer.relabel()
            trainer.mine(list(islice(visits, scans)), NegativeMiner.hard_negatives)
            trainer.solve()
        trainer.fit_box_prediction()
        self.progress(1.0)
        return trainer.model.shrink_caches(_KEPT_BYTES)

    def _add_parts(self, model: PartMixture) -> PartMixture:
        if not self.settings.parts or model.objects < initialisation.OBJECTS_FOR_PARTS:
            return model
        components = [initialisation.add_parts(each, self.settings.parts) for each in model.components]
        return replace(model, components=tuple(components))


def _suits_svm(lessons: Sequence[Lesson]) -> bool:
    """Whether the latent SVM is likely to beat `few_shot`. It needs complete images to mine.

    Objects that come one to a photograph differ so much that it needs many. Objects that crowd an image are
    alike, and there it measured better within four images, on mitotic cells and on red blood cells.
    """
    counts = [len(lesson.objects) for lesson in lessons if lesson.complete and len(lesson.objects)]
    in_complete = sum(counts)
    in_drafts = sum(len(lesson.objects) for lesson in lessons if not lesson.complete)
    is_crowded = in_complete >= _CROWDED * max(len(counts), 1)
    return in_complete >= _MANY_OBJECTS or (is_crowded and in_complete >= in_drafts)


def _is_worth_updating(model: PartMixture, objects: int, suits_svm: bool) -> bool:
    """Whether to go on from this model, rather than start afresh."""
    is_outgrown = model.initial_objects < _MANY_OBJECTS and objects >= 2 * model.initial_objects
    if is_outgrown:
        return False
    # What a shared model learned elsewhere lives only in its weights.
    return model.inherited_objects > 0 or (suits_svm and model.has_examples)


def _with_scales_for(sizes: np.ndarray, model: PartMixture) -> PartMixture:
    """The model with scales that suit these objects, and the inherited ones, whose sizes are not known."""
    if not len(sizes):
        return model
    scales = initialisation.scales_to_search(sizes, model.geometries)
    if model.inherited_objects:
        scales = range(min(scales.start, model.scales.start), max(scales.stop, model.scales.stop))
    return replace(model, scales=scales)


def _shuffle(lessons: Sequence[Lesson], random: np.random.Generator) -> list[Lesson]:
    return [lessons[index] for index in random.permutation(len(lessons))]


def _visits(lessons: list[Lesson], first_number: int) -> Iterator[MiningVisit]:
    """The lessons over and over, each time with the next number."""
    if not lessons:
        return
    for number in count(first_number):
        for index, lesson in enumerate(lessons):
            yield MiningVisit(lesson, number + index)


def _limit_scans(rounds: list[int], images: int) -> list[int]:
    """The rounds' numbers of scans, cut to what so many images can teach. Two scans cover all scales."""
    limited = [min(scans, 2 * images) for scans in rounds[:_GUARANTEED_ROUNDS]]
    for scans in rounds[_GUARANTEED_ROUNDS:]:
        left = _SCANS_PER_IMAGE * images - sum(limited)
        if left > 0:
            limited.append(min(scans, left))
    return limited
