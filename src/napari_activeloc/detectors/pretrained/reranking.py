"""Where objects are rare, the network's best boxes are scored again from the backbone as it came.

Fine-tuning learns a few dozen examples by heart. A regression on frozen features does not, and it sees each
box at twice the size and in several views.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from napari_activeloc.boxes import Detections, areas, boxes_around, centres, sizes_of
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.crops import BOX_PIXELS, cut_crops
from napari_activeloc.detectors.common.lessons import LoadedLesson, as_pixels
from napari_activeloc.detectors.common.reranker import RARE_COVER, Reranker, Shortlist
from napari_activeloc.detectors.common.sources import source_of
from napari_activeloc.detectors.pretrained.decoding import decode
from napari_activeloc.detectors.pretrained.embedding import mean_features, mean_features_length
from napari_activeloc.detectors.pretrained.model import RERANKER_OPTIONS, CenterNet
from napari_activeloc.detectors.pretrained.scanning import scan_image

_CROP_SIDE = 64
_MARGIN = 1.07
_WEIGHT = 2 / 3
"""Of the reranker's log odds beside the network's. Measured on H&E tissue."""
_WEAKEST_LOOK_ALIKE = 0.015
"""A cell's score. Lower than for other detections, so that an image has enough look-alikes."""
_LIKELY = 0.8
_MOST_LIKELY = 60
"""In an image with more boxes of this probability, objects are not rare, and the network alone decides."""
_LESSONS_PER_ROUND = 6
_LESSONS_FOR_COVER = 8


def detect_and_rerank(network: CenterNet, reranker: Reranker, image: np.ndarray) -> Detections:
    found, shortlist = _shortlist(network, reranker, as_pixels(image))
    log_odds = logit(found.scores)
    if (found.scores > _LIKELY).sum() <= _MOST_LIKELY:
        log_odds += _WEIGHT * (reranker.log_odds(shortlist, len(found)) - log_odds)
    return Detections(found.edges, expit(log_odds).clip(1e-30, 1 - 1e-9)).best_first()


def train_reranker(
    before: CenterNet,
    after: CenterNet,
    lessons: Sequence[Lesson],
    earlier: Sequence[Lesson],
    rng: np.random.Generator,
    progress: Progress,
) -> CenterNet:
    """The network `after` an update, with a reranker that has learned the same lessons.

    The look-alikes come from the network `before` it, to which these images are still new.
    """
    if not _are_rare([*lessons, *earlier], before.reranker is not None):
        return replace(after, reranker=None)
    reranker = before.reranker or Reranker.blank(RERANKER_OPTIONS, mean_features_length(after.backbone))
    reranker = reranker.without(np.array([source_of(lesson.key) for lesson in lessons], np.int64))
    waiting = [*lessons] if before.reranker else [*lessons, *earlier]
    waiting = [each for each in waiting if each.complete or len(each.objects) or len(each.rejected)]
    waiting.sort(key=lambda lesson: not len(lesson.objects))
    waiting = waiting[: _LESSONS_PER_ROUND * max(after.updates - before.updates, 1)]

    finder = before if before.updates else after
    examples = []
    reference = reranker.usual_reference
    for done, lesson in enumerate(waiting):
        progress(done / len(waiting))
        loaded = LoadedLesson.load(lesson)
        _, shortlist = _shortlist(finder, reranker, loaded.image)
        progress((done + 0.5) / len(waiting))
        examples.append(reranker.examples_of(partial(_describe, finder), loaded, shortlist, rng))
        reference = shortlist.reference
    return replace(after, reranker=reranker.with_lessons(examples, reference))


def _are_rare(lessons: Sequence[Lesson], were_rare: bool) -> bool:
    checked = [lesson for lesson in lessons if lesson.complete][:_LESSONS_FOR_COVER]
    if not checked:
        return were_rare
    cover = np.mean([areas(each.objects).sum() / np.prod(each.image().shape[:2]) for each in checked])
    # With a margin, so that a collection near the limit does not drop its reranker every other frame.
    return bool(cover < RARE_COVER * (1.5 if were_rare else 1))


def _shortlist(network: CenterNet, reranker: Reranker, image: np.ndarray) -> tuple[Detections, Shortlist]:
    found = decode(scan_image(network, image), network.cell, image, _WEAKEST_LOOK_ALIKE)
    likely = min(int((found.scores > _LIKELY).sum()), _MOST_LIKELY)
    side = network.typical_side * network.cell
    return found, reranker.shortlist(partial(_describe, network), image, found.edges, likely, side)


def _describe(network: CenterNet, image: np.ndarray, edges: np.ndarray) -> np.ndarray:
    # A smaller box within a crop of the same side is a finer crop.
    shrunk = boxes_around(centres(edges), _MARGIN * sizes_of(edges) * BOX_PIXELS / _CROP_SIDE)
    return mean_features(cut_crops(image, shrunk, _CROP_SIDE), network.views, network.backbone)
