"""Likely mistakes among the user's boxes, by cross-validation (as in Northcutt, Jiang and Chuang, JAIR 2021).

The labelled frames are dealt into two folds, in long runs, since neighbours in a video share their mistakes.
Each fold is judged by two models that learned from the other: a detector for each class, and the scorer's
regression, which tells the classes' crops from each other and from background. Their opinions add up to the
`support` for a box being an object of a class. A box of the user's with little support is doubtful, and so
is a candidate with much support and no box.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from napari_activeloc.boxes import (
    Box,
    Detections,
    boxes_around,
    edges_of,
    overlapping_pairs,
    overlaps_any,
    sizes_of,
)
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.core.regions import centred_in, surroundings
from napari_activeloc.core.work import FrameWork
from napari_activeloc.crops.embedder import Recipe, describe_together, network_problem
from napari_activeloc.crops.linear import Projection, fit_objects, log_odds_under
from napari_activeloc.detectors.common.dihedral import IDENTITY
from napari_activeloc.inference.model import Ensemble, Model
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.inference.proposals import unanswered
from napari_activeloc.learning.lessons import StepFitter
from napari_activeloc.learning.marks import WorkSummary
from napari_activeloc.learning.query import evenly
from napari_activeloc.store.project_store import ProjectStore

_RUNS = 4
_DETECTOR_FRAMES = 12
_CROP_FRAMES, _CROPS_PER_CLASS = 40, 300
"""What the two models of a fold learn from, at most. More would judge better, after a longer wait."""
_SIZE_WEIGHT = 10.0
"""Of a box's log width and height beside its crop's vector, which hardly shows size."""
_SAME_PLACE = 0.4
_WEAKEST_MISSED = 0.1

# These two are guesses. benchmarks/mistakes.py measures what they give.
_DETECTOR_WEIGHT = 0.5
_MISSED_PENALTY = 2.0
"""In units of support. A user leaves out many doubtful objects on purpose."""


class Mistake(NamedTuple):
    """A place where the labels may be wrong."""

    frame: int
    box: Box | None
    """The user's. None where an object seems to have been missed."""
    suggested: Box | None
    """The missed object, or the box in another class. None where there seems to be no object."""
    doubt: float
    """Higher is likelier to be a mistake, and 0 is about even."""


class _CropClassifier(NamedTuple):
    """A regression for each class against all else."""

    recipe: Recipe
    model: Model
    """Crops are cut from the images as it sees them."""
    projection: Projection
    coefficients: list[np.ndarray]


class MistakeFinder:
    """One pass over the work as it is now."""

    def __init__(self, store: ProjectStore, summary: WorkSummary) -> None:
        self._store = store
        self._summary = summary
        self._names = store.class_names()
        self._labels = list(self._names.values())
        self._predictor = Predictor(store.frames, store.settings.channels)

    def find(self, progress: Progress) -> list[Mistake]:
        """Likeliest first."""
        if self._store.frames.layout.z == "volume":
            raise ActiveLocError("Mistakes can only be looked for in flat images, not in z stacks.")
        marks = chain.from_iterable(each.values() for each in self._summary.marks.values())
        readable = {
            self._store.readable_frame(each.frame_id) for each in marks if each.complete or each.objects
        }
        frames = np.array(sorted(frame for frame in readable if frame is not None), int)
        if len(frames) < 2:
            raise ActiveLocError(
                "Finding mistakes needs boxes in at least two images, to judge each by the other."
            )
        runs = np.array_split(frames, _RUNS)
        folds = [np.concatenate(runs[first::2]).tolist() for first in range(2)]
        uses_network = network_problem(portion(progress, 0, 0)) is None
        mistakes: list[Mistake] = []
        for done, (judged, taught) in enumerate([folds, folds[::-1]]):
            stage = step_of(progress, done, 2)
            models = self._fit_detectors(taught, portion(stage, 0, 0.3))
            if not models:
                continue
            model = next(iter(models.values()))
            recipe = Recipe(model.preparation.channels, views=(IDENTITY,) if uses_network else ())
            classifier = self._fit_classifier(recipe, model, taught, portion(stage, 0.3, 0.4))
            for n, frame in enumerate(judged):
                with self._store.skipping_unreadable(frame):
                    part = step_of(portion(stage, 0.4, 1), n, len(judged))
                    mistakes += self._judge(frame, models, classifier, part)
        return sorted(mistakes, key=lambda each: -each.doubt)

    def _fit_detectors(self, frames: Sequence[int], progress: Progress) -> dict[str, Model]:
        ids = {self._store.frame_index.id(frame) for frame in frames}
        fitter = StepFitter(self._store, self._predictor, self._store.settings.detectors[0])
        models = {}
        for done, (class_id, label) in enumerate(self._names.items()):
            marks = self._summary.marks.get(class_id, {}).values()
            having = [each for each in marks if each.frame_id in ids and each.objects]
            batch = evenly([each for each in having if each.complete] or having, _DETECTOR_FRAMES)
            model = fitter.fit(None, {}, batch, step_of(progress, done, len(self._names)))
            if model is not None:
                models[label] = replace(model, tag=f"{class_id} {frames[0]}")
        return models

    def _fit_classifier(
        self, recipe: Recipe, model: Model, frames: Sequence[int], progress: Progress
    ) -> _CropClassifier:
        works = {frame: self._store.work(frame, imported=False) for frame in frames}
        chosen = {frame for label in self._labels for frame in self._frames_with(label, works)}
        rng = np.random.default_rng(self._store.settings.seed)
        features, all_edges, targets = [], [], []
        for done, frame in enumerate(sorted(chosen)):
            most = _CROPS_PER_CLASS // len(chosen) + 1
            with self._store.skipping_unreadable(frame):
                groups = [rng.permutation(works[frame].objects(label))[:most] for label in self._labels]
                groups.append(self._background(frame, works[frame], np.vstack(groups), rng)[: 2 * most])
                edges = np.vstack(groups)
                stage = step_of(progress, done, len(chosen))
                features.append(
                    describe_together(recipe, [(self._predictor.picture(model, frame), edges)], stage)
                )
                all_edges.append(edges)
                targets.append(np.eye(len(groups))[:, :-1].repeat([len(each) for each in groups], 0))
        projection = Projection.fit(np.vstack(features), recipe.column_weights())
        examples = _with_sizes(projection(np.vstack(features)), np.vstack(all_edges))
        coefficients = [
            fit_objects(examples, column > 0, np.ones(len(column))) for column in np.vstack(targets).T
        ]
        return _CropClassifier(recipe, model, projection, coefficients)

    def _frames_with(self, label: str, works: Mapping[int, FrameWork]) -> list[int]:
        return evenly([frame for frame, work in works.items() if len(work.objects(label))], _CROP_FRAMES)

    def _background(
        self, frame: int, work: FrameWork, like: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Boxes of the objects' sizes, at random places around them where the user has none."""
        sizes = np.tile(sizes_of(like), (2, 1))
        around = np.clip(surroundings(like), 0, np.tile(self._store.frame_size(frame), 2))
        edges = boxes_around(rng.uniform(around[:2], around[2:], sizes.shape), sizes)
        return rng.permutation(edges[~overlaps_any(edges, edges_of(work.boxes), _SAME_PLACE)])

    def _judge(
        self, frame: int, models: Mapping[str, Model], classifier: _CropClassifier, progress: Progress
    ) -> Iterator[Mistake]:
        progress(0)
        work = self._store.work(frame, imported=False)
        boxes = [box for box in work.in_area(work.boxes) if not box.unsure and box.label in models]
        region = self._extent(work)
        found = {
            label: self._predictor.find_in(Ensemble.of(model), frame, region, None)
            for label, model in models.items()
        }
        missed = [box for label in found for box in self._unboxed(found[label], label, work)]
        edges = edges_of(boxes + missed)
        if not len(edges):
            return
        picture = self._predictor.picture(classifier.model, frame)
        features = describe_together(classifier.recipe, [(picture, edges)], progress)
        vectors = _with_sizes(classifier.projection(features), edges)
        by_crop = np.column_stack([log_odds_under(each, vectors) for each in classifier.coefficients])
        by_detector = np.column_stack([_best_scores(edges, found.get(label)) for label in self._labels])
        supports = support(by_crop, by_detector)

        for box, row in zip(boxes, supports, strict=False):
            by_label = dict(zip(self._labels, row.tolist(), strict=True))
            own = by_label.pop(box.label)
            rivals = [
                label for label in by_label if (box.label, label) not in self._summary.overlapping_classes
            ]
            best = max(rivals, key=by_label.__getitem__, default=None)
            if best is not None and by_label[best] > max(own, 0):
                yield Mistake(frame, box, replace(box, label=best), by_label[best] - own)
            else:
                yield Mistake(frame, box, None, -own)
        for box, row in zip(missed, supports[len(boxes) :], strict=True):
            yield Mistake(frame, None, box, float(row[self._labels.index(box.label)]) - _MISSED_PENALTY)

    def _extent(self, work: FrameWork) -> tuple[float, float, float, float] | None:
        """What must be scanned of a frame. None is all of it."""
        if work.checked:
            return None
        regions = [work.checked_regions(label) for label in self._labels]
        return surroundings(np.vstack([edges_of(work.boxes), *regions]))

    def _unboxed(self, found: Detections, label: str, work: FrameWork) -> list[Box]:
        """Candidates in what is checked, on which the user has said nothing."""
        found = found.take(found.scores > _WEAKEST_MISSED)
        is_checked = centred_in(found.edges, work.checked_regions(label)) | (label in work.checked)
        unchecked = work._replace(checked=frozenset(), regions={})
        is_free = unanswered(found.edges, label, unchecked, self._summary.overlapping_classes)
        return found.take(is_checked & is_free).boxes(label)


def support(by_crop: np.ndarray, by_detector: np.ndarray) -> np.ndarray:
    """Roughly the log odds of being an object, from the regression's log odds and the detector's scores."""
    return by_crop + _DETECTOR_WEIGHT * logit(by_detector.clip(0.002, 0.998))


def _with_sizes(vectors: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.hstack([vectors, _SIZE_WEIGHT * np.log(sizes_of(edges))])


def _best_scores(edges: np.ndarray, found: Detections | None) -> np.ndarray:
    """Of the candidates in the same place as each box."""
    scores = np.zeros(len(edges))
    if found is not None:
        rows, candidates, _ = overlapping_pairs(edges, found.edges, _SAME_PLACE)
        np.maximum.at(scores, rows, found.scores[candidates])
    return scores
