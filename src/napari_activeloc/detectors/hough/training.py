"""One update of the Hough detector: in which order its stages learn, and for how long."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_activeloc.boxes import areas
from napari_activeloc.core.compute import parallel_map
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.crops import crop_blocks
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.common.orientation import allowed_transforms, anisotropy
from napari_activeloc.detectors.common.sources import UNKNOWN_SOURCE, source_of
from napari_activeloc.detectors.hough.examples import CropExamples
from napari_activeloc.detectors.hough.mining import MinedLesson, background_windows, mine_lesson
from napari_activeloc.detectors.hough.model import HoughModel
from napari_activeloc.detectors.hough.patches import Patches
from napari_activeloc.detectors.hough.scoring import usual_coefficients
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.verifier import Verifier

logger = logging.getLogger(__name__)

# These four trade accuracy against the user's wait after each frame.
_PATCHES_PER_LESSON = 1500
_OBJECT_CROPS_PER_LESSON = 400
_STEPS_PER_LESSON = 81
_STEPS_PER_OBJECT = 5.4
"""Of the verifier's training, for up to _MOST_OBJECTS_COUNTED objects in a lesson."""
_MOST_OBJECTS_COUNTED = 100
_EXTRA_FIRST_STEPS = 90
_YOUNG_LESSONS = 12
_STEPS_ON_MISTAKES = 1000
_HARD_ERROR = 0.5
"""Until it has had so many checked frames, the verifier gets up to so many more steps on each. It gets them
all if it still makes so many mistakes for each object."""

# These three bound the time of a full fit.
_MOST_LESSONS = 320
_FULL_EFFORT_LESSONS = 48
"""More lessons than this share the effort that so many would get."""
_LARGEST_GROUP = 8

_WITHDRAWN_FOR_RETRAINING = 0.1
"""The share of all objects whose withdrawal is worth a new verifier. Fewer fade as training goes on."""
_MOST_RETRAINING_STEPS = 1500

_RATE_HALVED_AFTER = 20
_LOWEST_RATE_FACTOR = 0.3
"""After so many checked frames the verifier learns half as fast, and so forgets less."""
_CROPS_ON_MISTAKES = 4
"""It then keeps so many times the usual number of mistakes."""
_KEPT_VOTES = 2000
_OBJECTS_FOR_ORIENTATION = 100
_FEWEST_FOR_ORIENTATION = 20


def train(
    model: HoughModel | None,
    lessons: Sequence[Lesson],
    earlier: Sequence[Lesson],
    settings: HoughSettings,
    seed: int,
    progress: Progress,
) -> HoughModel | None:
    """The model after `lessons`, or None if there is no object to learn from.

    What the model kept of earlier lessons with the same keys is dropped first. Many lessons are then learned
    a few at a time, so that each group shows the mistakes that those before it left.
    """
    seen_before = np.empty(0, np.int64)
    if model:
        sources = np.array([source_of(lesson.key) for lesson in lessons], np.int64)
        seen_before = sources[np.isin(sources, model.forest.pool.sources)]
        model = _forget(model, lessons, sources, seed)
        if model is None:
            lessons = [*lessons, *earlier]
            seen_before = seen_before[:0]
    rng = np.random.default_rng([seed % 2**64, model.updates if model else 0])
    lessons = _shuffle_lessons(lessons, rng)[:_MOST_LESSONS]
    count = len(lessons)
    group_size = min(_LARGEST_GROUP, count // 4 + 1)
    for start in range(0, count, group_size):
        report = portion(progress, start / count, min(1, (start + group_size) / count))
        report(0)
        group = [LoadedLesson.load(lesson) for lesson in lessons[start : start + group_size]]
        if model or any(len(lesson.objects) for lesson in group):
            model = model or HoughModel.blank(settings, group[0].image.shape[2])
            effort = min(1, _FULL_EFFORT_LESSONS / count)
            model = _learn_group(model, group, seen_before, effort, rng, report)
    progress(1)
    return model


def _forget(
    model: HoughModel, lessons: Sequence[Lesson], sources: np.ndarray, seed: int
) -> HoughModel | None:
    """The model less what it kept of the lessons that these replace, or None if that leaves no object."""
    remaining = model.without(sources)
    if not len(remaining.sizes.sample):
        logger.debug("The lessons replace every object that the forest knew, so it begins again.")
        return None
    # A complete lesson shows a dropped box as background, which unteaches it. A draft cannot.
    withdrawn = sum(
        max(int((model.sizes.sources == source).sum()) - len(lesson.objects), 0)
        for lesson, source in zip(lessons, sources, strict=True)
        if not lesson.complete
    )
    examples = remaining.examples
    is_inherited = UNKNOWN_SOURCE in model.sizes.sources  # then the examples may not be all that it knows
    is_minor = withdrawn < _WITHDRAWN_FOR_RETRAINING * len(model.sizes.sample)
    if model.verifier is None or is_inherited or is_minor or not examples.is_object.any():
        return remaining
    logger.debug("%d objects were withdrawn, so the verifier is trained afresh.", withdrawn)
    rng = np.random.default_rng([seed % 2**64, model.updates, withdrawn])
    steps = _EXTRA_FIRST_STEPS + _STEPS_PER_LESSON * len(np.unique(examples.sources))
    steps = min(steps + int(_STEPS_PER_OBJECT * examples.is_object.sum()), _MOST_RETRAINING_STEPS)
    verifier = Verifier.untrained(model.channels, model.verifier.size_unit, rng)
    verifier = verifier.train(examples, len(examples.pixels), model.transforms, steps, 1, rng)
    return replace(remaining, verifier=verifier)


def _shuffle_lessons(lessons: Sequence[Lesson], rng: np.random.Generator) -> list[Lesson]:
    """In a random order that starts with one that has an object."""
    shuffled = [lessons[i] for i in rng.permutation(len(lessons))]
    first = next((i for i, lesson in enumerate(shuffled) if len(lesson.objects)), 0)
    return shuffled[first:] + shuffled[:first]


def _learn_group(
    model: HoughModel,
    lessons: list[LoadedLesson],
    seen_before: np.ndarray,
    effort: float,
    rng: np.random.Generator,
    progress: Progress,
) -> HoughModel:
    model = replace(model, coefficients=usual_coefficients(model.settings.second_stage))
    model = _update_sizes(model, lessons, rng)
    model = _update_object_cover(model, lessons)
    objects = [
        CropExamples.cut(lesson, rng.permutation(lesson.objects)[:_OBJECT_CROPS_PER_LESSON], is_object=True)
        for lesson in lessons
    ]
    model = _update_orientation(model, lessons, objects, rng)
    backgrounds = [background_windows(model, lesson, rng) for lesson in lessons]

    passes = 1 if model.updates else 2  # a first forest must exist before it can make mistakes
    for done in range(1, passes + 1):
        mined = _mine_group(model, lessons, backgrounds, effort, rng)
        patches = Patches.concatenate([each.patches for each in mined])
        model = replace(model, forest=model.forest.grow(patches, model.settings, rng))
        progress(0.2 * done)

    # A verifier that has seen only drafts scores unlike any later one, and a known frame flatters the model.
    if model.complete_lessons or not model.settings.second_stage:
        for lesson, each in zip(lessons, mined, strict=True):
            if lesson.complete and source_of(lesson.key) not in seen_before:
                model = replace(
                    model, object_votes=np.r_[model.object_votes, each.object_votes][-_KEPT_VOTES:]
                )

    new = objects + [each.negatives for each in mined if model.settings.second_stage]
    model = replace(model, examples=model.examples.followed_by(new, rng))
    if model.settings.second_stage and len(model.examples.pixels):
        newest = sum(len(examples.pixels) for examples in new)
        model = _train_verifier(model, lessons, newest, effort, rng)
    if model.settings.second_stage and model.complete_lessons < _YOUNG_LESSONS:
        error_before = max(each.error for each in mined) if model.complete_lessons else 0
        model = _train_on_mistakes(model, lessons, backgrounds, error_before, effort, rng)
    complete_lessons = model.complete_lessons + sum(lesson.complete for lesson in lessons)
    return replace(model, updates=model.updates + 1, complete_lessons=complete_lessons)


def _train_on_mistakes(
    model: HoughModel,
    lessons: list[LoadedLesson],
    backgrounds: list[np.ndarray],
    error_before: float,
    effort: float,
    rng: np.random.Generator,
) -> HoughModel:
    """A young verifier goes over its checked frames again, for as long as they are hard."""
    if model.verifier is None or not any(lesson.complete for lesson in lessons):
        return model
    mined = _mine_group(model, lessons, backgrounds, effort, rng, _CROPS_ON_MISTAKES)
    youth = 1 - model.complete_lessons / _YOUNG_LESSONS
    error = max(error_before / 2, *(each.error for each in mined))
    steps = int(_STEPS_ON_MISTAKES * youth * min(error / _HARD_ERROR, 1))
    if steps < _STEPS_PER_LESSON:
        return model
    examples = model.examples.followed_by([each.negatives for each in mined], rng)
    verifier = model.verifier.train(examples, len(examples.pixels), model.transforms, steps, 1, rng)
    return replace(model, examples=examples, verifier=verifier)


def _update_sizes(model: HoughModel, lessons: list[LoadedLesson], rng: np.random.Generator) -> HoughModel:
    edges = np.vstack([lesson.objects for lesson in lessons])
    sources = np.repeat([source_of(each.key) for each in lessons], [len(each.objects) for each in lessons])
    return replace(model, sizes=model.sizes.with_boxes(edges, sources, rng))


def _update_object_cover(model: HoughModel, lessons: list[LoadedLesson]) -> HoughModel:
    covers = [areas(each.objects).sum() / each.image[..., 0].size for each in lessons if each.complete]
    if not covers:
        return model
    total = model.object_cover * model.complete_lessons + sum(covers)
    return replace(model, object_cover=float(total / (model.complete_lessons + len(covers))))


def _update_orientation(
    model: HoughModel, lessons: list[LoadedLesson], objects: list[CropExamples], rng: np.random.Generator
) -> HoughModel:
    latest = float(np.mean([anisotropy(lesson.image) for lesson in lessons]))
    model = replace(model, anisotropy=model.anisotropy + (latest - model.anisotropy) / (model.updates + 1))
    if not model.settings.turn_examples:
        return model
    crops = []
    for examples in (model.examples, *objects):
        rows = rng.permutation(np.flatnonzero(examples.is_object))[:_OBJECTS_FOR_ORIENTATION]
        crops.append(examples.pixels[rows])
    blocks = crop_blocks(np.concatenate(crops))
    # A shared model comes without examples, and its first few must not overrule what it knew.
    if model.updates and len(blocks) < min(_FEWEST_FOR_ORIENTATION, len(model.sizes.sample)):
        return model
    return replace(model, transforms=allowed_transforms(blocks, model.sizes.sample, model.anisotropy))


def _mine_group(
    model: HoughModel,
    lessons: list[LoadedLesson],
    backgrounds: list[np.ndarray],
    effort: float,
    rng: np.random.Generator,
    crop_factor: int = 1,
) -> list[MinedLesson]:
    patch_budget = int(_PATCHES_PER_LESSON * effort**0.5)
    rngs = rng.spawn(len(lessons))

    def mine(n: int) -> MinedLesson:
        return mine_lesson(model, lessons[n], backgrounds[n], patch_budget, rngs[n], crop_factor)

    if len(lessons) == 1:  # off the pool, its own stages can use all cores
        return [mine(0)]
    return parallel_map(mine, range(len(lessons)))


def _train_verifier(
    model: HoughModel, lessons: list[LoadedLesson], newest: int, effort: float, rng: np.random.Generator
) -> HoughModel:
    verifier = model.verifier or Verifier.untrained(model.channels, model.sizes.typical_side(), rng)
    objects = sum(min(len(lesson.objects), _MOST_OBJECTS_COUNTED) for lesson in lessons)
    steps = int(effort * (_STEPS_PER_LESSON * len(lessons) + _STEPS_PER_OBJECT * objects))
    if model.verifier is None:
        steps += _EXTRA_FIRST_STEPS
    rate_factor = max(1 / (1 + model.complete_lessons / _RATE_HALVED_AFTER), _LOWEST_RATE_FACTOR)
    verifier = verifier.train(model.examples, newest, model.transforms, steps, rate_factor, rng)
    return replace(model, verifier=verifier)
