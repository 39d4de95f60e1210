"""From a pyramid to scored boxes: roots scan every window, and parts rescore the best of them.

Scores here are the SVMs' margins, not probabilities.
"""

from __future__ import annotations

import numpy as np

from napari_activeloc.boxes import Detections, areas, holding, inside, overlapping_pairs, surviving
from napari_activeloc.detectors.lsvm import box_prediction
from napari_activeloc.detectors.lsvm.geometry import PART_SIDE
from napari_activeloc.detectors.lsvm.hypotheses import Hypotheses, rescore_with_parts, root_peaks, top_scoring
from napari_activeloc.detectors.lsvm.mixture import PartMixture
from napari_activeloc.detectors.lsvm.pyramid import HogPyramid, cell_size
from napari_activeloc.detectors.lsvm.svm import products

# How many of the roots' peaks get parts. More miss fewer objects, and cost time. These are guesses.
_CELLS_PER_CANDIDATE = 100
_MIN_CANDIDATES = 150
# A model that votes needs several peaks for each object. It takes the lesser of these two numbers.
_CELLS_PER_VOTER = 30
_VOTERS_PER_OBJECT_AREA = 20

_ROOT_SHARE = 0.4
"""The rigid stage's part in the final score. With few examples it steadies that of the parts. A guess."""
_MAX_COVERED = 0.5
"""A box goes if a better one covers this much of it (section 7.2)."""
_MAX_OVERLAP = 0.3
"""It also goes at this intersection over union. Higher keeps touching objects, and duplicates. A guess."""
_VOTER_OVERLAP = 0.4
"""A box votes for a better one that it overlaps this much. Lower would blend touching objects. A guess."""


def detect(model: PartMixture, pyramid: HogPyramid, image: np.ndarray) -> Detections:
    """The boxes that survive non-maximum suppression, best first."""
    count = max(_candidate_count(model, pyramid, image), _MIN_CANDIDATES)
    groups = rescore_with_parts(model, pyramid, top_scoring(root_peaks(model, pyramid), count))
    found = scored_boxes(model, pyramid, image, groups).best_first()
    better, worse, overlap = overlapping_pairs(found.edges, found.edges, 0)
    area = areas(found.edges)
    covered = overlap / (1 + overlap) * (area[better] + area[worse]) / area[worse]
    clash = (better < worse) & ((covered > _MAX_COVERED) | (overlap > _MAX_OVERLAP))
    stays = surviving(len(found), better[clash], worse[clash])
    if model.vote_temperature:
        votes = (better <= worse) & (overlap > _VOTER_OVERLAP)
        found = _vote(found, better[votes], worse[votes], model.vote_temperature)
        found = Detections(inside(found.edges, image), found.scores)  # against rounding
    return found.take(stays).best_first()


def _candidate_count(model: PartMixture, pyramid: HogPyramid, image: np.ndarray) -> int:
    if not model.vote_temperature:
        return len(pyramid.coarse) // _CELLS_PER_CANDIDATE
    object_areas = image.shape[0] * image.shape[1] / model.usual_size.prod()
    return min(len(pyramid.coarse) // _CELLS_PER_VOTER, round(_VOTERS_PER_OBJECT_AREA * object_areas))


def _vote(found: Detections, boxes: np.ndarray, voters: np.ndarray, temperature: float) -> Detections:
    """Each box as the weighted mean of its voters, with the soft maximum of their scores.

    Rows of `boxes` and `voters` pair up, and each box votes for itself. An object sets off several roots and
    scales, where clutter sets off few.
    """
    weights = np.exp((found.scores[voters] - found.scores[boxes]) / temperature)
    totals = np.bincount(boxes, weights, len(found))
    edge_sums = np.zeros_like(found.edges)
    np.add.at(edge_sums, boxes, weights[:, None] * found.edges[voters])
    return Detections(edge_sums / totals[:, None], found.scores + temperature * np.log(totals))


def hypotheses_at(model: PartMixture, pyramid: HogPyramid, point: np.ndarray) -> list[Hypotheses]:
    """The best whose roots contain the point (x, y), with no suppression (Okuma et al. 2011, §3.3)."""
    peaks = root_peaks(model, pyramid)
    peaks = [group.take(holding(group.windows(model, pyramid), point)) for group in peaks]
    return rescore_with_parts(model, pyramid, top_scoring(peaks, _MIN_CANDIDATES))


def scored_boxes(
    model: PartMixture, pyramid: HogPyramid, image: np.ndarray, groups: list[Hypotheses]
) -> Detections:
    """Each hypothesis's predicted box and final score, in the order of the groups."""
    found = []
    for group in groups:
        component = model.components[group.component]
        geometry = component.geometry
        windows = group.windows(model, pyramid)
        if not model.has_parts and not component.box_weights.any():  # a few-shot model: spare the features
            found.append(Detections(inside(windows, image), group.scores))
            continue
        features = group.features(model, pyramid)
        edges = box_prediction.predict(geometry, component.box_weights, features, windows, group.mirrored)
        root_scores = products(features[:, : geometry.root_size].copy(), component.stages[0].weights)
        scores = _ROOT_SHARE * root_scores + (1 - _ROOT_SHARE) * group.scores
        found.append(Detections(inside(edges, image), scores))
    return Detections.concatenate(found)


def part_boxes(model: PartMixture, pyramid: HogPyramid, groups: list[Hypotheses]) -> list[np.ndarray]:
    """The (part, 4) edges of each hypothesis's parts, in the order of the groups."""
    boxes: list[np.ndarray] = []
    for group in groups:
        geometry = model.components[group.component].geometry
        positions = geometry.part_positions(group.positions, group.displacements, group.mirrored)
        levels = positions[:, 0]
        fine_cell = cell_size(pyramid.scales)[levels, None] / 2
        start = pyramid.corners[levels] + positions[:, [2, 1]] * fine_cell
        edges = np.hstack([start, start + PART_SIDE * fine_cell])
        boxes.extend(edges.reshape(*group.displacements.shape[:2], 4))
    return boxes
