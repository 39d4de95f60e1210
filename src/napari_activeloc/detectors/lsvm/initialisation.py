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

# The constants below are guesses.
OBJECTS_FOR_PARTS = 16
"""With fewer, parts learn the examples by heart."""
_OBJECTS_PER_COMPONENT = 32
"""More components fit more outlines, but each learns from fewer examples."""
_MIN_ASPECT_GAP = 0.2
"""Components whose shapes differ less than this (log of width over height) are not worth having."""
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
    """Roots for objects of (n, 2) widths and heights, one for each group of aspect ratios."""
    sides = np.sqrt(sizes.prod(1))
    cells = np.clip((np.percentile(sides, 20) / _MIN_CELL_PIXELS) ** 2, _MIN_BOX_CELLS, _MAX_BOX_CELLS)
    usual_scale = scale_of(np.median(sides) / np.sqrt(cells)).clip(FINEST_SCALE, COARSEST_SCALE)
    boxes = dict.fromkeys(_box_shape(cells, aspect) for aspect in _typical_aspects(sizes, max_components))
    no_anchors = np.empty((0, 2), np.int64)
    geometries = [
        ComponentGeometry(box, hog.BRIGHTNESS + channels, round(float(usual_scale)), no_anchors)
        for box in boxes
    ]
    components = tuple(map(_untrained_component, geometries))
    return PartMixture(components, scales_to_search(sizes, geometries), len(sizes))


def _untrained_component(geometry: ComponentGeometry) -> MixtureComponent:
    svm = LinearSvm(geometry.prior(), geometry.prior(), ExampleCache.empty(geometry.size))
    box_weights = np.zeros((box_prediction.regressor_count(geometry), 4), np.float32)
    return MixtureComponent(geometry, (svm,), box_weights)


def _typical_aspects(sizes: np.ndarray, max_components: int) -> np.ndarray:
    """The median width over height in each of as many equal groups as the objects can fill."""
    log_aspects = np.sort(np.log(sizes[:, 0] / sizes[:, 1]))
    affordable = max(len(sizes) // _OBJECTS_PER_COMPONENT, 1)
    for count in range(min(affordable, max_components), 0, -1):
        medians = np.array([np.median(group) for group in np.array_split(log_aspects, count)])
        if (np.diff(medians) > _MIN_ASPECT_GAP).all():
            break
    return np.exp(medians)


def _box_shape(cells: float, aspect: float) -> tuple[int, int]:
    """Rows and columns, about `cells` in all."""
    elongation = max(aspect, 1 / aspect)
    short = max(round(np.sqrt(cells / elongation)), 2)
    long = min(round(short * elongation), MAX_BOX_SIDE)
    return (short, long) if aspect > 1 else (long, short)


def scales_to_search(sizes: np.ndarray, geometries: list[ComponentGeometry]) -> range:
    """Those of the objects so far, with a margin that shrinks as they grow in number."""
    cells = np.mean([np.prod(geometry.box) for geometry in geometries])
    scales = scale_of(np.sqrt(sizes.prod(1) / cells))
    low, middle, high = np.percentile(scales, [3, 50, 99])
    margin = 1 + SCALES_PER_OCTAVE / np.sqrt(len(scales))
    # Fine levels are by far the dearest, so a few specks must not call for them.
    first = max(low - margin, middle - 2 * SCALES_PER_OCTAVE)
    first = np.clip(first, FINEST_SCALE, COARSEST_SCALE - 2)
    last = high + margin + min(scales.std(), SCALES_PER_OCTAVE)
    last = np.clip(last, first + 2, COARSEST_SCALE)
    return range(round(first), round(last) + 1)


def choose_sides(geometry: ComponentGeometry, features: np.ndarray) -> np.ndarray:
    """Which roots' `features` to mirror so that all face one way: the signs along their main asymmetry."""
    asymmetry = features.astype(np.float32) - geometry.mirror(features)
    cells = asymmetry[:, BIAS_TERMS:].reshape(len(features), -1, geometry.depth)
    cells[..., hog.OUTSIDE :] = 0  # the image's border and the light say nothing of the pose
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
