"""Choosing a model's structure from the examples (section 5.2): components, scales, facing and parts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import zoom

from napari_activeloc.detectors.lsvm import box_prediction, hog
from napari_activeloc.detectors.lsvm.geometry import BIAS_TERMS, CONTEXT, PART_SIDE, ComponentGeometry
from napari_activeloc.detectors.lsvm.mixture import MixtureComponent, PartMixture
from napari_activeloc.detectors.lsvm.pyramid import SCALES_PER_OCTAVE, scale_of
from napari_activeloc.detectors.lsvm.svm import ExampleCache, LinearSvm

FINEST_SCALE = -2 * SCALES_PER_OCTAVE
"""Cells of 2 pixels, and so fine cells of one."""
COARSEST_SCALE = 10 * SCALES_PER_OCTAVE
MAX_BOX_SIDE = 16
"""In cells."""
FEW_SHOT_SCALE_STRIDE = 2
"""Voting fills in between scales, so a few-shot model saves half the time."""
_FEW_SHOT_BOX_CELLS = 64
"""Without parts, the root must see the detail. On VOC's horses this measured 0.03 more AP than 36."""

# The constants below are guesses.
OBJECTS_FOR_SIDES = 8
"""With fewer, which way each object faces cannot be told, so each counts facing both ways."""
OBJECTS_FOR_PARTS = 16
"""With fewer, parts learn the examples by heart."""
_OBJECTS_PER_COMPONENT = 32
"""More components fit more outlines, but each learns from fewer examples."""
_MIN_ASPECT_GAP = 0.2
"""Components whose shapes differ less than this (log of width over height) are not worth having."""
_MAX_ASPECT_GAP = 0.5
"""A few-shot root further than this from the median shape would have too few objects like it."""
_MIN_BOX_CELLS = 16
_MAX_BOX_CELLS = 40
"""More cells see finer detail, but need more examples and a larger pyramid."""
_MIN_CELL_PIXELS = 4.5
"""In all but the smallest fifth of the objects. Smaller cells hold too few gradients."""
_BOX_CELLS_PER_PART = 4
_PART_START_GAIN = 0.1
"""How much of the root's weights a new part starts with."""
_COVERED_ENERGY = 0.1
"""What is left of a region's energy once a part covers it. Above 0, parts may overlap at need."""


def untrained_model(sizes: np.ndarray, channels: int, max_components: int) -> PartMixture:
    """Roots for a latent SVM, which shares out objects of (n, 2) widths and heights among them."""
    affordable = max(len(sizes) // _OBJECTS_PER_COMPONENT, 1)
    aspects = _typical_aspects(sizes, min(affordable, max_components))
    return _model_with_roots(sizes, channels, aspects, _MAX_BOX_CELLS)


def untrained_few_shot_model(sizes: np.ndarray, channels: int, max_components: int) -> PartMixture:
    """Roots that all learn from every object, so that even a few objects can fill several."""
    model = _model_with_roots(sizes, channels, _spanning_aspects(sizes, max_components), _FEW_SHOT_BOX_CELLS)
    # On multiples of the stride, the scales seldom change between updates, and cached pyramids stay of use.
    start = model.scales.start - model.scales.start % FEW_SHOT_SCALE_STRIDE
    return replace(model, scales=range(start, model.scales.stop, FEW_SHOT_SCALE_STRIDE))


def _model_with_roots(sizes: np.ndarray, channels: int, aspects: np.ndarray, max_cells: int) -> PartMixture:
    sides = np.sqrt(sizes.prod(1))
    cells = np.clip((np.percentile(sides, 20) / _MIN_CELL_PIXELS) ** 2, _MIN_BOX_CELLS, max_cells)
    usual_scale = scale_of(np.median(sides) / np.sqrt(cells)).clip(FINEST_SCALE, COARSEST_SCALE)
    boxes = dict.fromkeys(_box_shape(cells, aspect) for aspect in aspects)
    no_anchors = np.empty((0, 2), np.int64)
    geometries = [
        ComponentGeometry(box, hog.BRIGHTNESS + channels, round(float(usual_scale)), no_anchors)
        for box in boxes
    ]
    components = tuple(map(_untrained_component, geometries))
    return PartMixture(components, scales_to_search(sizes, geometries), len(sizes), objects=len(sizes))


def _untrained_component(geometry: ComponentGeometry) -> MixtureComponent:
    box_weights = np.zeros((box_prediction.regressor_count(geometry), 4), np.float32)
    return MixtureComponent(geometry, (LinearSvm.without_examples(geometry.prior()),), box_weights)


def _typical_aspects(sizes: np.ndarray, max_components: int) -> np.ndarray:
    """The median width over height in each of as many equal groups as differ in it."""
    log_aspects = np.sort(np.log(sizes[:, 0] / sizes[:, 1]))
    for count in range(max_components, 0, -1):
        medians = np.array([np.median(group) for group in np.array_split(log_aspects, count)])
        if (np.diff(medians) > _MIN_ASPECT_GAP).all():
            break
    return np.exp(medians)


def _spanning_aspects(sizes: np.ndarray, max_components: int) -> np.ndarray:
    """The median width over height, and the two extremes where they differ from it.

    A box that the user answers Yes to has the shape of a root. Groups of equal size would soon hold nothing
    else, and the other shapes would be lost.
    """
    median, *extremes = np.percentile(np.log(sizes[:, 0] / sizes[:, 1]), [50, 5, 95])
    gaps = np.clip(np.subtract(extremes, median), -_MAX_ASPECT_GAP, _MAX_ASPECT_GAP)
    distinct = sorted(gaps[np.abs(gaps) > _MIN_ASPECT_GAP], key=abs, reverse=True)
    return np.exp(median + np.array([0, *distinct][:max_components]))


def _box_shape(cells: float, aspect: float) -> tuple[int, int]:
    """Rows and columns, about `cells` in all."""
    elongation = max(aspect, 1 / aspect)
    short = max(round(np.sqrt(cells / elongation)), 2)
    long = min(round(short * elongation), MAX_BOX_SIDE)
    return (short, long) if aspect > 1 else (long, short)


def object_scales(sizes: np.ndarray, geometries: list[ComponentGeometry]) -> np.ndarray:
    """The scale at which each object fills a root, not rounded."""
    cells = np.mean([np.prod(geometry.box) for geometry in geometries])
    return scale_of(np.sqrt(sizes.prod(1) / cells))


def scales_to_search(sizes: np.ndarray, geometries: list[ComponentGeometry]) -> range:
    """Those of the objects so far, with a margin that shrinks as they grow in number."""
    scales = object_scales(sizes, geometries)
    low, middle, high = np.percentile(scales, [3, 50, 99])
    margin = 1 + SCALES_PER_OCTAVE / np.sqrt(len(scales))
    # Fine levels are by far the dearest, so a few specks must not call for them.
    first = max(low - margin, middle - 2 * SCALES_PER_OCTAVE)
    first = np.clip(first, FINEST_SCALE, COARSEST_SCALE - 2)
    last = high + margin + min(scales.std(), SCALES_PER_OCTAVE)
    last = np.clip(last, first + 2, COARSEST_SCALE)
    return range(round(first), round(last) + 1)


def root_asymmetry(geometry: ComponentGeometry, features: np.ndarray) -> np.ndarray:
    """What mirroring changes in each root's `features`."""
    asymmetry = features.astype(np.float32) - geometry.mirror(features)
    cells = asymmetry[:, BIAS_TERMS:].reshape(len(features), -1, geometry.depth)
    cells[..., hog.OUTSIDE :] = 0  # the image's border and the light say nothing of the pose
    return asymmetry


def choose_sides(asymmetry: np.ndarray) -> np.ndarray:
    """Which examples to mirror so that all face one way: the signs along their main (n, size) asymmetry."""
    similarity = asymmetry @ asymmetry.T
    np.fill_diagonal(similarity, 0)
    _, eigenvectors = np.linalg.eigh(similarity)
    signs = np.where(eigenvectors[:, -1] < 0, -1, 1)
    for _ in range(3):  # each in turn takes the side on which it agrees more with the rest
        for index in range(len(signs)):
            signs[index] = -1 if similarity[index] @ signs < 0 else 1
    return signs != signs[0]


def add_parts(component: MixtureComponent, max_parts: int) -> MixtureComponent:
    """The component with parts over the strongest regions of its root, and cut from it at first."""
    root_svm = component.stages[0]
    root = component.geometry.filters(root_svm.weights).root
    fine_root = zoom(root, (2, 2, 1), order=1, mode="nearest", grid_mode=True)
    energy = (np.maximum(fine_root[..., : hog.OUTSIDE], 0) ** 2).sum(2)
    room_for = max(int(np.prod(component.geometry.box)) // _BOX_CELLS_PER_PART, 1)
    count = min(max_parts, room_for)
    geometry = replace(component.geometry, anchors=_choose_anchors(energy, count))
    weights = geometry.prior()
    weights[: geometry.root_size] = root_svm.weights
    for part, (y, x) in zip(geometry.filters(weights).parts, geometry.anchors, strict=True):
        part[:] = _PART_START_GAIN * fine_root[y : y + PART_SIDE, x : x + PART_SIDE]
    part_svm = LinearSvm(weights, geometry.prior(), ExampleCache.empty(geometry.size))
    box_weights = np.vstack([component.box_weights, np.zeros((2 * count, 4), np.float32)])
    return MixtureComponent(geometry, (root_svm, part_svm), box_weights)


def _choose_anchors(energy: np.ndarray, count: int) -> np.ndarray:
    """Each part in turn takes the square with the most energy that is still uncovered."""
    rim = 2 * CONTEXT - 1  # parts reach one fine cell beyond the box
    energy = energy[rim:-rim, rim:-rim].copy()
    anchors = np.empty((count, 2), np.int64)
    for part in range(count):
        totals = sliding_window_view(energy, (PART_SIDE, PART_SIDE)).sum((2, 3))
        y, x = np.unravel_index(totals.argmax(), totals.shape)
        anchors[part] = y, x
        energy[y : y + PART_SIDE, x : x + PART_SIDE] *= _COVERED_ENERGY
    return anchors + rim
