"""From a pyramid to scored boxes: roots scan every window, and parts rescore the best of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import areas, holding, inside, overlapping_pairs, surviving
from napari_activeloc.detectors.lsvm import box_prediction
from napari_activeloc.detectors.lsvm.layout import PART
from napari_activeloc.detectors.lsvm.model import Model, Windows, best, rescored, root_peaks
from napari_activeloc.detectors.lsvm.pyramid import Pyramid, cell_size
from napari_activeloc.detectors.lsvm.svm import products

_CELLS_PER_CANDIDATE = 100
_FEWEST_CANDIDATES = 150
_ROOT_SHARE = 0.4
"""The rigid stage's part in the final score. With few examples it steadies that of the parts."""
_MOST_COVERED, _MOST_OVERLAP = 0.5, 0.3
"""A box goes if a better one covers this much of it, or overlaps it this much."""


class Found(NamedTuple):
    """Best first."""

    edges: np.ndarray
    margins: np.ndarray
    parts: list[np.ndarray]
    """The (part, 4) edges of each box's parts."""

    def take(self, rows: np.ndarray) -> Found:
        return Found(self.edges[rows], self.margins[rows], [self.parts[row] for row in rows])


def detections(model: Model, pyramid: Pyramid, image: np.ndarray) -> Found:
    count = max(len(pyramid.coarse) // _CELLS_PER_CANDIDATE, _FEWEST_CANDIDATES)
    found = _scored(model, pyramid, image, best(root_peaks(model, pyramid), count))
    better, worse, overlap = overlapping_pairs(found.edges, found.edges, 0)
    area = areas(found.edges)
    covered = overlap / (1 + overlap) * (area[better] + area[worse]) / area[worse]
    clash = (better < worse) & ((covered > _MOST_COVERED) | (overlap > _MOST_OVERLAP))
    return found.take(np.flatnonzero(surviving(len(area), better[clash], worse[clash])))


def around(model: Model, pyramid: Pyramid, image: np.ndarray, point: np.ndarray) -> Found:
    """The best windows that contain the point, with no suppression (Okuma et al. 2011, §3.3)."""
    groups = []
    for group in root_peaks(model, pyramid):
        windows = model.components[group.component].layout.edges(pyramid, group.places)
        groups.append(group.take(holding(windows, point)))
    found = _scored(model, pyramid, image, best(groups, _FEWEST_CANDIDATES))
    return found.take(np.flatnonzero(holding(found.edges, point)))


def _scored(model: Model, pyramid: Pyramid, image: np.ndarray, roots: list[Windows]) -> Found:
    edges, margins, parts = [np.empty((0, 4))], [np.empty(0)], []
    for group in rescored(model, pyramid, [group for group in roots if len(group.places)]):
        component = model.components[group.component]
        layout = component.layout
        rows, windows = group.rows(layout, pyramid), layout.edges(pyramid, group.places)
        edges.append(box_prediction.predicted(layout, component.box_weights, rows, windows, group.mirrored))
        root_alone = products(rows[:, : layout.root_size].copy(), component.stages[0].weights)
        margins.append(_ROOT_SHARE * root_alone + (1 - _ROOT_SHARE) * group.scores)
        parts += list(
            _part_edges(pyramid, layout.part_places(group.places, group.shifts, group.mirrored), group)
        )
    found = Found(inside(np.vstack(edges), image), np.concatenate(margins), parts)
    return found.take(np.argsort(-found.margins, kind="stable"))


def _part_edges(pyramid: Pyramid, places: np.ndarray, group: Windows) -> np.ndarray:
    cell = cell_size(pyramid.steps)[places[:, :1]] / 2
    start = pyramid.corners[places[:, 0]] + places[:, :0:-1] * cell
    return np.hstack([start, start + PART * cell]).reshape(*group.shifts.shape[:2], 4)
