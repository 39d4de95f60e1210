"""What one lesson has to teach: its objects, and above all the model's mistakes on it (hard negatives)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import SAME_PLACE, centres, match, overlaps_any
from napari_activeloc.detectors.common.background import likely_background
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.hough.clicks import boxes_for_click
from napari_activeloc.detectors.hough.examples import CropExamples
from napari_activeloc.detectors.hough.model import HoughModel, ScoredPeaks
from napari_activeloc.detectors.hough.patches import Patches, sample_patches
from napari_activeloc.detectors.hough.scoring import LOG_VOTES

_BACKGROUND_WINDOWS = 1500
_FOUND_SCORE = 0.5
"""An object whose box scores less counts as missed."""
_FEWEST_FOR_ERROR = 10
_WRONG_PEAKS = 30
"""The forest learns from so many of its strongest wrong peaks."""

# Crops of one lesson that the verifier remembers. More teach more, and fill its memory sooner.
_WORST_CROPS = 20
_OTHER_WRONG_CROPS = 20
_REJECTED_CROPS = 40
_RANDOM_CROPS = 10
_DRAFT_RANDOM_CROPS = 320
"""A draft shows no mistakes, so random windows are all its background."""
_CLICKED_OBJECTS = 8
_CLICK_OFFERS = 3
"""A click is tried on some missed objects, to learn from the wrong ones among its first offers."""


class MinedLesson(NamedTuple):
    """One lesson's training data for each stage."""

    patches: Patches
    negatives: CropExamples
    object_votes: np.ndarray
    """Of the objects that the model found."""
    error: float
    """Wrong and missed boxes for each object, up to 1. It is 0 for a draft."""


def background_windows(model: HoughModel, lesson: LoadedLesson, rng: np.random.Generator) -> np.ndarray:
    """Windows to take background from. A draft has to supply some only until a frame is checked."""
    if lesson.complete:
        return lesson.random_windows(model.sizes.sample, _BACKGROUND_WINDOWS, rng)
    if model.complete_lessons or not len(lesson.objects):
        return np.empty((0, 4))
    return likely_background(lesson, model.transforms, rng)


def mine_lesson(
    model: HoughModel,
    lesson: LoadedLesson,
    background: np.ndarray,
    patch_budget: int,
    rng: np.random.Generator,
    crop_factor: int = 1,
) -> MinedLesson:
    """Run the model on a lesson, and compare its boxes with the user's. `crop_factor` keeps more mistakes."""
    grids = model.cell_grids(lesson.image)
    found = model.find(lesson.image, grids)
    partner = match(found.edges, lesson.objects)
    is_right = partner >= 0
    is_wrong = ~is_right & lesson.complete & ~overlaps_any(found.edges, lesson.unsure, SAME_PLACE)
    is_missed = ~np.isin(np.arange(len(lesson.objects)), partner[found.scores > _FOUND_SCORE])

    mistakes = np.vstack([_strongest_wrong_peaks(found, is_wrong, lesson), lesson.rejected])
    patches = sample_patches(
        lesson, grids, background, mistakes, is_missed, model.transforms, patch_budget, rng
    )
    worst = crop_factor * _WORST_CROPS
    negatives = [
        found.edges[is_wrong][:worst],
        rng.permutation(found.peak_edges[is_wrong][worst:])[: crop_factor * _OTHER_WRONG_CROPS],
        rng.permutation(lesson.rejected)[:_REJECTED_CROPS],
        *_wrong_click_offers(model, lesson, rng.permutation(lesson.objects[is_missed])),
        background[: crop_factor**2 * _RANDOM_CROPS if lesson.complete else _DRAFT_RANDOM_CROPS],
    ]
    crops = CropExamples.cut(lesson, np.vstack(negatives), is_object=False)
    mistaken = is_missed.sum() + (is_wrong & (found.scores > _FOUND_SCORE)).sum()
    error = lesson.complete * min(mistaken / max(len(lesson.objects), _FEWEST_FOR_ERROR), 1)
    return MinedLesson(patches, crops, np.exp(found.features[is_right, LOG_VOTES]), float(error))


def _strongest_wrong_peaks(found: ScoredPeaks, is_wrong: np.ndarray, lesson: LoadedLesson) -> np.ndarray:
    is_clear = is_wrong & ~overlaps_any(found.peak_edges, lesson.objects, SAME_PLACE)
    by_votes = np.argsort(-found.features[is_clear, LOG_VOTES], kind="stable")
    return found.peak_edges[is_clear][by_votes[:_WRONG_PEAKS]]


def _wrong_click_offers(model: HoughModel, lesson: LoadedLesson, missed: np.ndarray) -> list[np.ndarray]:
    if model.verifier is None:
        return []
    wrong = []
    for point in centres(missed[:_CLICKED_OBJECTS]):
        offers = boxes_for_click(model, lesson.image, point).edges[:_CLICK_OFFERS]
        wrong.append(offers[~overlaps_any(offers, lesson.objects)])
    return wrong
