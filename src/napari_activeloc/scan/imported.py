"""Another tool's predictions as candidates. The checked frames teach which to keep, and what they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import (
    SAME_PLACE,
    Box,
    Edges,
    as_bounds,
    edges_of,
    log_odds,
    match,
    overlaps_any,
    sizes_of,
)
from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.core.scan import digest
from napari_activeloc.crops.classifier import class_probabilities, fit_classes
from napari_activeloc.crops.embedder import Recipe, network_problem
from napari_activeloc.crops.linear import Projection
from napari_activeloc.detectors.common.dihedral import IDENTITY
from napari_activeloc.inference.preparation import Preparation
from napari_activeloc.learning.marks import Marks, Part
from napari_activeloc.learning.model_manager import ModelManager
from napari_activeloc.learning.query import evenly
from napari_activeloc.settings import NETWORK
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.store.scan_store import Verdict

_WRONG = 0
"""In the place of a class's id."""
_FEWEST_CORRECTIONS = 5
"""Until the user has rejected or relabelled so many, the predictions stand as they came."""
_MOST_PARTS = 48
_MOST_OF_PART = 200
_OWN_WEIGHT = 4.0
"""Of what the other tool said, and of the box's size, beside one feature of its crop."""


class _Model(NamedTuple):
    """A classifier over the classes and `_WRONG`."""

    recipe: Recipe
    projection: Projection
    coefficients: np.ndarray
    outcomes: list[int]


class ImportedScorer:
    """Stores a verdict on each imported prediction, which `ProjectStore.work` then applies."""

    def __init__(self, store: ProjectStore, model_manager: ModelManager) -> None:
        self._store = store
        self._model_manager = model_manager
        self._fitted: tuple[str, _Model | None] | None = None

    def renew(self, frames: Sequence[int] | None, region: Edges | None, progress: Progress) -> None:
        store = self._store
        if frames is None:
            frames = store.frame_index.numbers(store.annotations.frames_with_imports())
        frames = [frame for frame in frames if store.imported_classes(frame)]
        if not frames or store.frames.layout.z == "volume":
            return
        checked = self._checked_parts()
        key = digest(checked, store.settings.channels, store.class_names())
        if self._fitted is None or self._fitted[0] != key:
            self._fitted = key, self._fit(checked, portion(progress, 0, 0.3))
        model = self._fitted[1]
        if model is None:
            if store.scan_store.has_verdicts():
                store.scan_store.clear_verdicts()
            return
        for done, frame in enumerate(frames):
            with store.skipping_unreadable(frame):
                self._score_frame(
                    model, key, frame, region, step_of(portion(progress, 0.3, 1), done, len(frames))
                )

    def _score_frame(
        self, model: _Model, key: str, frame: int, region: Edges | None, progress: Progress
    ) -> None:
        store = self._store
        id = store.frame_index.register(frame)
        work = store.annotations.work(id, region)
        current = {box for box, verdict in store.scan_store.verdicts(id).items() if verdict.key == key}
        boxes = [
            box
            for box in work.imported_predictions
            if box.id not in current and box.label not in work.checked
        ]
        if not boxes:
            return
        chances = class_probabilities(
            model.coefficients, model.projection(self._features(model.recipe, frame, boxes, progress))
        )
        is_class = np.array(model.outcomes) != _WRONG
        likeliest = np.array(model.outcomes)[(chances * is_class).argmax(1)].tolist()
        ids = {name: id for id, name in store.class_names().items()}
        verdicts = {}
        for box, class_id, probability in zip(
            boxes, likeliest, chances[:, is_class].sum(1).tolist(), strict=True
        ):
            is_kept = probability >= self._model_manager.costs().break_even
            verdicts[box.id or 0] = Verdict(key, class_id or ids[box.label], probability, is_kept)
        store.scan_store.set_verdicts(id, verdicts)

    def _checked_parts(self) -> dict[Part, dict[int, Marks]]:
        """The latest that are checked for every class."""
        marks = self._model_manager.work.summary().marks
        parts = [
            part
            for part in next(iter(marks.values()))
            if all(part in each and each[part].complete for each in marks.values())
        ]
        return {part: {id: each[part] for id, each in marks.items()} for part in parts[-_MOST_PARTS:]}

    def _fit(self, checked: dict[Part, dict[int, Marks]], progress: Progress) -> _Model | None:
        store = self._store
        ids = {name: id for id, name in store.class_names().items()}
        examples = []
        for (frame_id, region), marks in checked.items():
            if (frame := store.readable_frame(frame_id)) is not None:
                boxes = evenly(store.annotations.imports_ever(frame_id, region), _MOST_OF_PART)
                examples.append((frame, *_with_outcomes(boxes, marks)))
        corrections = sum(
            ids[box.label] != outcome for _, *pair in examples for box, outcome in zip(*pair, strict=True)
        )
        if corrections < _FEWEST_CORRECTIONS:
            return None
        uses_network = (
            NETWORK in store.settings.detectors and network_problem(portion(progress, 0, 0)) is None
        )
        pixels = self._model_manager.predictor().pixels(examples[0][0])
        recipe = Recipe(
            pixels.first_preparation(edges_of([Box(0, 0, 1, 1)])).channels, views=(IDENTITY,) * uses_network
        )
        features = np.vstack(
            [self._features(recipe, frame, boxes, portion(progress, 0, 0)) for frame, boxes, _ in examples]
        )
        outcomes, classes = np.unique(np.concatenate([each for *_, each in examples]), return_inverse=True)
        projection = Projection.fit(
            features, np.r_[recipe.column_weights(), np.full(features.shape[1] - recipe.length, _OWN_WEIGHT)]
        )
        return _Model(
            recipe, projection, fit_classes(projection(features), classes, len(outcomes)), outcomes.tolist()
        )

    def _features(self, recipe: Recipe, frame: int, boxes: Sequence[Box], progress: Progress) -> np.ndarray:
        predictor = self._model_manager.predictor()
        edges = edges_of(boxes)
        crops = predictor.embedder.describe(
            recipe, predictor.pixels(frame).picture(Preparation(recipe.channels), frame), edges, progress
        )
        scores = log_odds(
            np.array([0.5 if box.score is None else box.score for box in boxes]).clip(0.01, 0.99)
        )
        labels = np.array([box.label for box in boxes], object)[:, None] == np.array(
            list(self._store.class_names().values()), object
        )
        return np.column_stack([crops, scores, np.log(sizes_of(edges)), labels])


def _with_outcomes(boxes: Sequence[Box], marks: dict[int, Marks]) -> tuple[list[Box], np.ndarray]:
    """Those that the user's boxes settle, each with the class that it turned out to be."""
    edges = edges_of(boxes)
    outcomes = np.full(len(boxes), _WRONG)
    is_settled = np.ones(len(boxes), bool)
    for class_id, each in marks.items():
        outcomes[match(edges, as_bounds(each.objects), SAME_PLACE) >= 0] = class_id
        is_settled &= each.area.holds(edges) & ~overlaps_any(edges, as_bounds(each.unsure))
    return [box for box, settled in zip(boxes, is_settled, strict=True) if settled], outcomes[is_settled]
