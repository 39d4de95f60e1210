"""Learning from a few scattered objects, or from answers alone, where a latent SVM has little to go on.

Each call starts afresh, in these stages:

1. Choose rigid roots of up to three shapes, and measure the background's statistics (`whitening`).
2. Make each root from all the objects (`discriminant`), with a prior on their size.
3. Correct the roots by the rejected windows, and by their own mistakes in complete images.
4. Cross-validate, and rescale the weights so that scores give probabilities (`platt`).

No unmarked part of a draft is taken for background.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Detections, match, overlaps_any, sizes_of
from napari_activeloc.core.compute import parallel_map
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.common.lessons import LoadedLesson, as_pixels, visible_boxes
from napari_activeloc.detectors.lsvm import initialisation, search
from napari_activeloc.detectors.lsvm.discriminant import RootDiscriminant, warp
from napari_activeloc.detectors.lsvm.mining import MAX_BACKGROUND_OVERLAP
from napari_activeloc.detectors.lsvm.mixture import PartMixture
from napari_activeloc.detectors.lsvm.platt import LabelledScores, platt_scaling
from napari_activeloc.detectors.lsvm.pyramid import SCALES_PER_OCTAVE, HogPyramid, build_pyramid
from napari_activeloc.detectors.lsvm.svm import LinearSvm
from napari_activeloc.detectors.lsvm.training import BoxSample, map_in_batches, sample_boxes
from napari_activeloc.detectors.lsvm.whitening import CellStatistics, WindowWhitener

# These trade accuracy against the user's waiting, and are guesses.
_MAX_BOXES = 150
_MAX_SCANNED_LESSONS = 80
_MAX_SCANNED_CELLS = 800_000
_MAX_MISTAKES = 100
_FOLDS = 5
_LESSONS_FOR_TRAINING_SCORE = 8

# These two are in standard deviations of the background's score, and were chosen on VOC's horses.
_VOTE_TEMPERATURE = 0.7
_SCORE_PER_LOG_PRIOR = 0.5


class _ScannedLesson(NamedTuple):
    """A lesson whose whole image is searched. `number` is its place among all lessons."""

    number: int
    lesson: LoadedLesson
    pyramid: HogPyramid

    def detect(self, model: PartMixture) -> Detections:
        return search.detect(model, self.pyramid, self.lesson.image)


class _WarpedBoxes(NamedTuple):
    """Boxes of one lesson, with their cells for each component."""

    lesson_number: int
    edges: np.ndarray
    windows: list[np.ndarray]


class FewShotTrainer:
    """The working state of one `learn` call."""

    def __init__(
        self,
        lessons: Sequence[Lesson],
        sizes: np.ndarray,
        model: PartMixture,
        cost: float,
        cache: FeatureCache[HogPyramid],
    ) -> None:
        """`lessons` are all there are, newest first. `model` gives the structure for objects of `sizes`."""
        self._lessons = lessons
        self._model = model
        self._cost = cost
        self._cache = cache
        scales = initialisation.object_scales(sizes, model.geometries)
        self._size_prior = _size_prior(scales, model.usual_scale)
        self._discriminants: list[RootDiscriminant] = []
        self._object_lessons = np.empty(0, int)
        self._wrong_lessons = np.empty(0, int)

    def fit(self, random: np.random.Generator, progress: Progress) -> PartMixture | None:
        """None if no object lies within its image."""
        scanned = self._read_scanned(portion(progress, 0, 0.3))
        objects, rejected = self._warp_boxes(scanned, random, portion(progress, 0.3, 0.5))
        if not any(len(boxes.edges) for boxes in objects):
            return None
        self._set_objects(objects, scanned)
        mistakes = self._find_mistakes(scanned, portion(progress, 0.6, 0.7))
        self._set_wrong(rejected + mistakes)
        model = self._make_model()
        held_out = self._cross_validate(scanned, portion(progress, 0.7, 1))
        slope, offset = platt_scaling(held_out, _training_score(model, scanned))
        progress(1)
        return model.rescale(slope, offset)

    def _read_scanned(self, progress: Progress) -> list[_ScannedLesson]:
        """As many as there is time for. Complete lessons come first, since they say the most."""

        def read(number: int) -> _ScannedLesson:
            lesson = LoadedLesson.load(self._lessons[number])
            scales = self._model.scales
            pyramid = self._cache.get(lesson.image, scales, lambda: build_pyramid(lesson.image, scales))
            return _ScannedLesson(number, lesson, pyramid)

        numbers = sorted(range(len(self._lessons)), key=lambda number: not self._lessons[number].complete)
        first = read(numbers[0])
        count = min(_MAX_SCANNED_CELLS // len(first.pyramid.coarse), _MAX_SCANNED_LESSONS)
        return [first, *map_in_batches(read, numbers[1:count], progress)]

    def _warp_boxes(
        self, scanned: list[_ScannedLesson], random: np.random.Generator, progress: Progress
    ) -> tuple[list[_WarpedBoxes], list[_WarpedBoxes]]:
        """The objects, and the rejected windows."""
        numbers = {lesson.key: number for number, lesson in enumerate(self._lessons)}
        images = {each.number: each.lesson.image for each in scanned}

        def read(sample: BoxSample) -> tuple[_WarpedBoxes, _WarpedBoxes]:
            number = numbers[sample.lesson.key]
            image = images[number] if number in images else as_pixels(sample.lesson.image())
            return self._warp(number, image, sample.objects), self._warp(number, image, sample.rejected)

        pairs = map_in_batches(read, sample_boxes(self._lessons, _MAX_BOXES, random), progress)
        return [objects for objects, _ in pairs], [rejected for _, rejected in pairs]

    def _warp(self, lesson_number: int, image: np.ndarray, edges: np.ndarray) -> _WarpedBoxes:
        edges = visible_boxes(edges, image)
        windows = [warp(geometry, image, edges) for geometry in self._model.geometries]
        return _WarpedBoxes(lesson_number, edges, windows)

    def _set_objects(self, objects: list[_WarpedBoxes], scanned: list[_ScannedLesson]) -> None:
        geometries = self._model.geometries
        max_side = max(max(geometry.root_shape) for geometry in geometries)
        pyramids = [each.pyramid for each in scanned]
        # On the pool BLAS has one thread, so its sums don't depend on the machine's cores.
        (statistics,) = parallel_map(lambda side: CellStatistics.measure(pyramids, side), [max_side])
        sizes = sizes_of(np.vstack([boxes.edges for boxes in objects]))

        def prepare(index: int) -> RootDiscriminant:
            whitener = WindowWhitener(statistics, geometries[index].root_shape)
            return RootDiscriminant(geometries[index], whitener, _windows(objects, index), sizes)

        self._discriminants = parallel_map(prepare, range(len(geometries)))
        self._object_lessons = _lesson_numbers(objects)

    def _set_wrong(self, wrong: list[_WarpedBoxes]) -> None:
        def whiten(index: int) -> None:
            self._discriminants[index].set_wrong(_windows(wrong, index))

        parallel_map(whiten, range(len(self._discriminants)))
        self._wrong_lessons = _lesson_numbers(wrong)

    def _make_model(self, held_out: Sequence[int] = ()) -> PartMixture:
        """The model of all the lessons but those with the numbers `held_out`."""
        objects = ~np.isin(self._object_lessons, held_out)
        wrong = ~np.isin(self._wrong_lessons, held_out)
        fits = parallel_map(lambda root: root.fit(objects, wrong, self._cost), self._discriminants)
        components = []
        for component, weights in zip(self._model.components, fits, strict=True):
            component.geometry.filters(weights).bias[1:] = self._size_prior
            components.append(replace(component, stages=(LinearSvm.without_examples(weights),)))
        return replace(self._model, components=tuple(components), vote_temperature=_VOTE_TEMPERATURE)

    def _find_mistakes(self, scanned: list[_ScannedLesson], progress: Progress) -> list[_WarpedBoxes]:
        """The best detections in the background of complete images."""
        complete = [each for each in scanned if each.lesson.complete]
        model = self._make_model()

        def find(scan: _ScannedLesson) -> _WarpedBoxes:
            lesson = scan.lesson
            edges = scan.detect(model).edges
            marked = np.vstack([lesson.objects, lesson.unsure])
            wrong = edges[~overlaps_any(edges, marked, MAX_BACKGROUND_OVERLAP)]
            return self._warp(scan.number, lesson.image, wrong[: _MAX_MISTAKES // len(complete)])

        return map_in_batches(find, complete, progress)

    def _cross_validate(self, scanned: list[_ScannedLesson], progress: Progress) -> list[LabelledScores]:
        """Each image's detections by a model that has not learned from it."""
        with_objects = np.isin(range(len(self._lessons)), self._object_lessons)
        folds = np.empty(len(self._lessons), int)
        # Sorting deals the lessons with objects evenly among the folds.
        folds[np.argsort(with_objects, kind="stable")] = np.arange(len(folds)) % _FOLDS
        jobs = []
        for fold in range(_FOLDS):
            held_out = np.flatnonzero(folds == fold).tolist()
            in_fold = [each for each in scanned if folds[each.number] == fold]
            if in_fold and not np.isin(self._object_lessons, held_out).all():
                model = self._make_model(held_out)
                jobs += [(model, each) for each in in_fold]

        def label(job: tuple[PartMixture, _ScannedLesson]) -> LabelledScores:
            model, scan = job
            return LabelledScores.of(scan.detect(model), scan.lesson)

        return map_in_batches(label, jobs, progress)


def _windows(boxes: list[_WarpedBoxes], component: int) -> np.ndarray:
    return np.concatenate([each.windows[component] for each in boxes])


def _lesson_numbers(boxes: list[_WarpedBoxes]) -> np.ndarray:
    return np.repeat([each.lesson_number for each in boxes], [len(each.edges) for each in boxes])


def _size_prior(scales: np.ndarray, usual_scale: int) -> np.ndarray:
    """The change in score for each scale below the usual one, and for each above it.

    The objects' `scales` are taken to follow a Laplace distribution, widened while they are few. Each octave
    up also has a quarter as many windows, which makes each four times as likely to be the object.
    """
    spread = np.median(np.abs(scales - usual_scale)) / np.log(2)
    spread = np.hypot(spread, 1 + SCALES_PER_OCTAVE / np.sqrt(len(scales)))
    fewer_windows = np.log(4) / SCALES_PER_OCTAVE
    return _SCORE_PER_LOG_PRIOR * (np.array([-fewer_windows, fewer_windows]) - 1 / spread)


def _training_score(model: PartMixture, scanned: list[_ScannedLesson]) -> float:
    """What the model gives the objects that it learned from, at the median."""

    def object_scores(scan: _ScannedLesson) -> np.ndarray:
        found = scan.detect(model)
        return found.scores[match(found.edges, scan.lesson.objects) >= 0]

    with_objects = [each for each in scanned if len(each.lesson.objects)][:_LESSONS_FOR_TRAINING_SCORE]
    scores = np.concatenate([np.empty(0), *parallel_map(object_scores, with_objects)])
    return float(np.median(scores)) if len(scores) else 0
