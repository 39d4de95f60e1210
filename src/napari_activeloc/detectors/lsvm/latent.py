"""The user's boxes as examples: choosing the latent component, side, position and part displacements of each.

This is the "relabel" step of coordinate descent (section 5.1).
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import SAME_OBJECT, clipped, iou
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.lsvm.box_prediction import edge_offsets
from napari_activeloc.detectors.lsvm.geometry import CONTEXT, ComponentGeometry
from napari_activeloc.detectors.lsvm.hypotheses import Hypotheses, place_parts, top_scoring
from napari_activeloc.detectors.lsvm.mixture import PartMixture
from napari_activeloc.detectors.lsvm.pyramid import HogPyramid, build_pyramid, cell_size, scale_of
from napari_activeloc.detectors.lsvm.svm import products

EXAMPLES_PER_BOX = 3
"""The best few placements share a box's cost. They act as jitter, and take memory. A guess."""

_MIN_OVERLAP = 0.7
"""How well a window must fit a box to stand for it, as in the authors' code."""
_MIN_SHARE_OF_BEST_OVERLAP = 0.9
"""Where no window fits that well, those nearly as good as the best will do. A guess."""
_ROOTS_GIVEN_PARTS = 5
"""The best root positions at which parts are tried. More cost time in proportion. A guess."""
_SURROUNDINGS = CONTEXT + 4
"""Cells around a box that its windows and their parts can reach."""
_NEAR_POSITIONS = np.mgrid[0:1, -2:3, -2:3].reshape(3, -1).T
_NEAR_SCALES = 2
_AT_BORDER = 2
"""In pixels."""


def lesson_id(lesson: Lesson) -> int:
    return _hash(lesson.key.encode(errors="replace"))


def box_tag(lesson: Lesson, edges: np.ndarray) -> int:
    """A number that stays the same for as long as the box does."""
    return _hash(lesson.key.encode(errors="replace") + edges.astype("<f8").tobytes())


def _hash(name: bytes) -> int:
    """Positive, and small enough for int64."""
    return int.from_bytes(hashlib.sha256(name).digest()[:7]) + 1


@dataclass(frozen=True)
class LabelledBox:
    """An object or a rejected window, with the features around it and the positions that could be it."""

    label: int
    """+1 or -1"""
    lesson_id: int
    tag: int
    edges: np.ndarray
    """(1, 4), inside the image."""
    image_size: tuple[int, int]
    pyramid: HogPyramid
    best_overlap: float
    """That of the window which fits the box best."""
    positions: list[np.ndarray]
    """For each component, the positions that fit well enough, best first."""
    nearest_component: int
    """The one whose shape fits best."""

    def is_fitted_by(self, windows: np.ndarray) -> np.ndarray:
        overlaps = iou(clipped(windows, *self.image_size), self.edges)[:, 0]
        return overlaps >= _required_overlap(self.best_overlap)


class LatentPlacement(NamedTuple):
    """A box with its latent values chosen: a few examples for one component."""

    box: LabelledBox
    component: int
    features: np.ndarray
    edge_offsets: np.ndarray
    """(n, 4) targets for `box_prediction`."""


def prepare_box(
    model: PartMixture, lesson: Lesson, image: np.ndarray, edges: np.ndarray, label: int
) -> LabelledBox | None:
    """None for a box that is outside the image, or a rejected one that is as good as an object's."""
    image_size = image.shape[1], image.shape[0]
    box = clipped(edges[None], *image_size)
    if (box[0, 2:] <= box[0, :2]).any():
        return None
    pyramid = _pyramid_around(model, image, box[0])
    near = [_positions_near(geometry, pyramid, box[0]) for geometry in model.geometries]
    windows = [geometry.windows(pyramid, near[index]) for index, geometry in enumerate(model.geometries)]
    overlaps = [iou(clipped(candidates, *image_size), box)[:, 0] for candidates in windows]
    best_overlap = max(overlap.max() for overlap in overlaps)
    positions = []
    shape_fits = []
    for index, candidates in enumerate(windows):
        usable = overlaps[index] >= _required_overlap(best_overlap)
        if label < 0:
            usable &= iou(candidates, lesson.objects).max(1, initial=0) < SAME_OBJECT
        # Cut by the border, every shape fits. So shapes are compared on the whole window.
        uncut_overlaps = iou(candidates[usable], box)[:, 0]
        positions.append(near[index][usable][np.argsort(-uncut_overlaps, kind="stable")])
        shape_fits.append(uncut_overlaps.max(initial=-1))
    if not any(map(len, positions)):
        return None
    return LabelledBox(
        label=label,
        lesson_id=lesson_id(lesson),
        tag=box_tag(lesson, edges),
        edges=box,
        image_size=image_size,
        pyramid=pyramid,
        best_overlap=best_overlap,
        positions=positions,
        nearest_component=int(np.argmax(shape_fits)),
    )


def _required_overlap(best_overlap: float) -> float:
    return min(_MIN_OVERLAP, _MIN_SHARE_OF_BEST_OVERLAP * best_overlap)


def _pyramid_around(model: PartMixture, image: np.ndarray, box: np.ndarray) -> HogPyramid:
    """Only the scales and the pixels that windows on this box can reach."""
    cells = np.mean([np.prod(geometry.box) for geometry in model.geometries])
    area = (box[2:] - box[:2]).prod()
    scale = round(float(scale_of(np.sqrt(area / cells))))
    scale = min(max(scale, model.scales[0]), model.scales[-1])
    # An object that the border cuts is larger than its box.
    is_cut = (box[:2] < _AT_BORDER).any() or (box[2:] > np.array(image.shape[1::-1]) - _AT_BORDER).any()
    first = max(scale - _NEAR_SCALES, model.scales[0])
    last = scale + (2 * _NEAR_SCALES if is_cut else _NEAR_SCALES)
    margin = _SURROUNDINGS * cell_size(scale + 1)
    left, top = np.maximum(np.round(box[:2] - margin), 0).astype(int)
    right, bottom = np.round(box[2:] + margin).astype(int)
    return build_pyramid(image[top:bottom, left:right], range(first, last + 1), (left, top))


def _positions_near(geometry: ComponentGeometry, pyramid: HogPyramid, box: np.ndarray) -> np.ndarray:
    """At each level, the positions within two cells of being centred on the box."""
    centre = (box[:2] + box[2:]) / 2
    centre_in_cells = (centre - pyramid.corners) / cell_size(pyramid.scales)[:, None]
    corners = np.round(centre_in_cells[:, ::-1] - np.divide(geometry.root_shape, 2)).astype(np.int64)
    centred = np.column_stack([np.arange(len(corners)), corners])
    return (centred[:, None] + _NEAR_POSITIONS).reshape(-1, 3)


def place_by_overlap(
    model: PartMixture, box: LabelledBox, sides: tuple[bool, ...], count: int = EXAMPLES_PER_BOX
) -> LatentPlacement:
    """The box at the windows that overlap it most, whatever they score. A side of True is mirrored."""
    positions = box.positions[box.nearest_component][:count]
    groups = [Hypotheses.of_roots(box.nearest_component, mirrored, positions) for mirrored in sides]
    return _placement(model, box, groups)


def place_by_score(model: PartMixture, box: LabelledBox) -> LatentPlacement:
    """The box at the hypotheses that score best, all of one component."""
    groups = []
    for index, component in enumerate(model.components):
        geometry = component.geometry
        positions = box.positions[index]
        if len(positions):
            weights = component.stages[0].weights_without(box.tag, geometry.regulariser(geometry.root_size))
            features = geometry.features(box.pyramid, positions, mirrored=False)
            groups.append(Hypotheses.of_roots(index, False, positions, products(features, weights)))
            mirrored_scores = products(features, geometry.mirror(weights))
            groups.append(Hypotheses.of_roots(index, True, positions, mirrored_scores))
    if model.has_parts:
        groups = [_add_parts(model, box, roots) for roots in top_scoring(groups, _ROOTS_GIVEN_PARTS)]
    winner = max(groups, key=lambda group: group.scores.max())
    both_sides = [group for group in groups if group.component == winner.component]
    return _placement(model, box, top_scoring(both_sides, EXAMPLES_PER_BOX))


def _add_parts(model: PartMixture, box: LabelledBox, roots: Hypotheses) -> Hypotheses:
    component = model.components[roots.component]
    geometry = component.geometry
    weights = component.stages[1].weights_without(box.tag, geometry.regulariser(geometry.size))
    moved = place_parts(geometry, weights, box.pyramid, roots, box.is_fitted_by)
    # Neighbouring roots may have moved to the same position.
    keys = moved.positions @ [1 << 40, 1 << 20, 1]
    _, distinct = np.unique(keys, return_index=True)
    return moved.take(distinct)


def _placement(model: PartMixture, box: LabelledBox, groups: list[Hypotheses]) -> LatentPlacement:
    features = [group.features(model, box.pyramid) for group in groups]
    offsets = [edge_offsets(box.edges, group.windows(model, box.pyramid), group.mirrored) for group in groups]
    return LatentPlacement(box, groups[0].component, np.vstack(features), np.vstack(offsets))
