"""When a class needs a scorer, and what that learns from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from napari_activeloc.boxes import SAME_PLACE, Detections, areas, as_bounds, overlaps_any
from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.crops.embedder import Recipe, network_problem
from napari_activeloc.crops.figure_scorer import FigureScorer, describe_figures
from napari_activeloc.crops.scorer import ImageExamples, Scorer, Shortlist, fit_scorer
from napari_activeloc.detectors.common.lessons import RARE_COVER
from napari_activeloc.detectors.pretrained import Pretrained
from napari_activeloc.detectors.starters.base import Starter
from napari_activeloc.inference.calibration import WEAK, HeldOutScores
from napari_activeloc.inference.model import Ensemble, Model
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.learning.detector_choice import work_left_by
from napari_activeloc.learning.marks import Marks, MarksByPart, Part
from napari_activeloc.learning.query import evenly
from napari_activeloc.store.project_store import ProjectStore

MOST_IMAGES = 48
"""The scorer learns from the latest so many frames or regions. More make each answer slower."""
_MOST_FIGURES = 500
_MOST_OBJECTS = 16
"""Of one frame."""
_WORTH_SCORING = 0.2
"""Where the detectors leave less of the work than this, the scorer was measured to gain nothing."""
_FEWEST_REJECTIONS = 10
_FRAMES_FOR_COVER = 20
_FRAMES_FOR_RECIPE = 8


def objects_are_rare(store: ProjectStore, marks: MarksByPart, unknown: bool = False) -> bool:
    """By the share of the checked parts that they cover. While there is none, the answer is `unknown`."""
    covers = []
    for each in [each for each in marks.values() if each.complete][-_FRAMES_FOR_COVER:]:
        if (frame := store.readable_frame(each.frame_id)) is not None:
            with store.skipping_unreadable(frame):
                part = as_bounds([each.region or store.whole_frame(frame)])
                covers.append(areas(as_bounds(each.objects)).sum() / areas(part)[0])
    return bool(np.mean(covers) < RARE_COVER) if covers else unknown


def needs_scorer(store: ProjectStore, marks: MarksByPart, held_out: Sequence[HeldOutScores]) -> bool:
    """Where objects are plenty, the detectors' mistakes are boxes that fit badly. Crops do not show those."""
    if store.frames.layout.z == "volume":
        return False
    if any(each.complete for each in marks.values()):
        return (work_left_by(held_out) or 0) > _WORTH_SCORING and objects_are_rare(store, marks)
    rejections = sum(len(each.rejected) for each in marks.values())
    return rejections >= max(_FEWEST_REJECTIONS, sum(len(each.objects) for each in marks.values()))


def recipe_for(
    store: ProjectStore, predictor: Predictor, model: Model, marks: MarksByPart, uses_network: bool
) -> Recipe:
    """By the first frames with objects, so that it soon stays the same."""
    examples = []
    for each in [each for each in marks.values() if each.objects][:_FRAMES_FOR_RECIPE]:
        if (frame := store.readable_frame(each.frame_id)) is not None:
            with store.skipping_unreadable(frame):
                store.frames.read(frame, (0, 0, 1, 1))
                examples.append((predictor.picture(model, frame), as_bounds(each.objects)[:, :4]))
    return Recipe.for_objects(model.preparation.channels, examples, uses_network)


def train_scorer(
    store: ProjectStore,
    predictor: Predictor,
    ensemble: Ensemble,
    marks: MarksByPart,
    candidates_of: Callable[[int, Marks], Detections],
    start: Scorer | None,
    progress: Progress,
) -> tuple[Scorer, dict[Part, Detections]] | None:
    """The scorer, and each part's candidates as it scores them without having seen that part."""
    has_network = any(isinstance(model.detector, Pretrained | Starter) for model in ensemble.members)
    uses_network = has_network and network_problem(portion(progress, 0, 0)) is None
    recipe = start.recipe if start else recipe_for(store, predictor, ensemble.leader, marks, uses_network)
    latest = list(marks.values())[-MOST_IMAGES:]
    images = {}
    for done, each in enumerate(latest):
        if (frame := store.readable_frame(each.frame_id)) is not None:
            with store.skipping_unreadable(frame):
                picture = predictor.picture(ensemble.leader, frame)
                stage = step_of(progress, done, len(latest))
                describe = partial(predictor.embedder.describe, recipe, picture, progress=stage)
                images[each.part] = _examples(
                    Shortlist.of(candidates_of(frame, each), describe), each, describe
                )
    fitted = fit_scorer(recipe, list(images.values()), start)
    if fitted is None:
        return None
    return fitted[0], dict(zip(images, fitted[1], strict=True))


def _examples(
    shortlist: Shortlist, marks: Marks, describe: Callable[[np.ndarray], np.ndarray]
) -> ImageExamples:
    """The objects, the rejections and, in a checked part, the best candidates that are no object."""
    objects = as_bounds(evenly(marks.objects, _MOST_OBJECTS))[:, :4]
    marked = as_bounds(marks.objects + marks.unsure)[:, :4]
    rejected = as_bounds(marks.rejected)[:, :4]
    rejected = rejected[~overlaps_any(rejected, marked, SAME_PLACE)]
    edges = shortlist.found.edges[: len(shortlist.features)]
    is_wrong = marks.complete & ~overlaps_any(edges, marked, SAME_PLACE) & marks.area.holds(edges)
    features = np.vstack([describe(np.vstack([objects, rejected])), shortlist.features[is_wrong]])
    return ImageExamples(shortlist, features, np.arange(len(features)) < len(objects))


def train_figure_scorer(
    store: ProjectStore,
    predictor: Predictor,
    model: Model,
    marks: MarksByPart,
    tried: Mapping[Part, Detections],
) -> FigureScorer | None:
    """From the user's boxes and rejections and, in checked parts, the likely candidates that are wrong."""
    features = []
    is_object = []
    for each in marks.values():
        if (frame := store.readable_frame(each.frame_id)) is None:
            continue
        wrong = as_bounds(each.rejected[-_MOST_FIGURES:])[:, :4]
        if each.complete and each.part in tried:
            found = tried[each.part].take(tried[each.part].scores > WEAK)
            wrong = found.edges[~overlaps_any(found.edges, as_bounds(each.objects + each.unsure), 0.1)]
        objects = as_bounds(each.objects[-_MOST_FIGURES:])[:, :4]
        with store.skipping_unreadable(frame):
            picture = predictor.picture(model, frame)
            features += [
                predictor.embedder.remembered(
                    (picture.key, *box), partial(describe_figures, picture, box[None])
                )
                for box in np.vstack([objects, wrong])
            ]
            is_object += [True] * len(objects) + [False] * len(wrong)
    return FigureScorer.fit(np.vstack(features).astype(float), np.array(is_object)) if features else None
