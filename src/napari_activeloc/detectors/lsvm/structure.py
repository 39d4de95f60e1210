"""Choosing a model's shape from the examples: components, scales, facing and parts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.ndimage import zoom

from napari_activeloc.detectors.lsvm import hog
from napari_activeloc.detectors.lsvm.layout import CONTEXT, PART, Layout
from napari_activeloc.detectors.lsvm.model import Component
from napari_activeloc.detectors.lsvm.pyramid import STEPS_PER_OCTAVE, step_of
from napari_activeloc.detectors.lsvm.svm import Examples, Svm

FINEST_STEP = -2 * STEPS_PER_OCTAVE
COARSEST_STEP = 10 * STEPS_PER_OCTAVE
MOST_CELLS = 16
"""The longest side of a component's box."""
OBJECTS_FOR_PARTS = 16

_OBJECTS_A_COMPONENT = 32
_BOX_CELLS = 16, 40
_PIXELS_A_CELL = 4.5
_SEED = 0.1
"""How much of the root's weights a new part starts with."""
_ASPECT_GAP = 0.2
"""Components whose shapes differ less than this (log of width over height) are not worth having."""


def lay_out(sizes: np.ndarray, channels: int, most_components: int) -> list[Layout]:
    """Roots for objects of (n, 2) widths and heights, one for each group of aspect ratios."""
    aspects, sides = np.sort(np.log(sizes[:, 0] / sizes[:, 1])), np.sqrt(sizes.prod(1))
    for count in range(min(max(len(sizes) // _OBJECTS_A_COMPONENT, 1), most_components), 0, -1):
        typical = np.array([np.median(group) for group in np.array_split(aspects, count)])
        if (np.diff(typical) > _ASPECT_GAP).all():
            break
    cells = np.clip((np.percentile(sides, 20) / _PIXELS_A_CELL) ** 2, *_BOX_CELLS)
    usual_step = round(float(step_of(np.median(sides) / np.sqrt(cells)).clip(FINEST_STEP, COARSEST_STEP)))
    boxes = dict.fromkeys(_box_of(cells, np.exp(aspect)) for aspect in typical)
    return [Layout(box, hog.BRIGHTNESS + channels, usual_step, np.empty((0, 2), np.int64)) for box in boxes]


def _box_of(cells: float, aspect: float) -> tuple[int, int]:
    short = max(round(np.sqrt(cells / max(aspect, 1 / aspect))), 2)
    long = min(round(short * max(aspect, 1 / aspect)), MOST_CELLS)
    return (short, long) if aspect > 1 else (long, short)


def steps_for(sizes: np.ndarray, layouts: list[Layout]) -> range:
    """The scales to search: those of the objects so far, with room that shrinks as they grow in number."""
    cells = np.mean([np.prod(layout.box) for layout in layouts])
    steps = step_of(np.sqrt(sizes.prod(1) / cells))
    low, middle, high = np.percentile(steps, [3, 50, 99])
    room = 1 + STEPS_PER_OCTAVE / np.sqrt(len(steps))
    # Fine levels are by far the dearest, so a few specks must not call for them.
    first = np.clip(max(low - room, middle - 2 * STEPS_PER_OCTAVE), FINEST_STEP, COARSEST_STEP - 2)
    last = np.clip(high + room + min(steps.std(), STEPS_PER_OCTAVE), first + 2, COARSEST_STEP)
    return range(round(first), round(last) + 1)


def facing(layout: Layout, rows: np.ndarray) -> np.ndarray:
    """Which examples to mirror so that all face one way: the signs along their main asymmetry."""
    asymmetry = rows.astype(np.float32) - layout.mirror(rows)
    asymmetry[:, 3:].reshape(len(rows), -1, layout.depth)[..., hog.OUTSIDE :] = 0
    alike = asymmetry @ asymmetry.T
    np.fill_diagonal(alike, 0)
    signs = np.where(np.linalg.eigh(alike)[1][:, -1] < 0, -1, 1)
    for _ in range(3):
        for index in range(len(signs)):
            signs[index] = -1 if alike[index] @ signs < 0 else 1
    return signs * signs[0] < 0


def given_parts(component: Component, count: int) -> Component:
    """The component with parts over the strongest regions of its root, and cut from it at first."""
    root_svm = component.stages[0]
    root = component.layout.filters(root_svm.weights).root
    fine = zoom(root, (2, 2, 1), order=1, mode="nearest", grid_mode=True)
    energy = (np.maximum(fine[..., : hog.OUTSIDE], 0) ** 2).sum(2)
    count = min(count, max(int(np.prod(component.layout.box)) // 4, 1))
    layout = replace(component.layout, anchors=_anchors(energy, count))
    weights = layout.prior()
    weights[: layout.root_size] = root_svm.weights
    for part, (y, x) in zip(layout.filters(weights).parts, layout.anchors, strict=True):
        part[:] = _SEED * fine[y : y + PART, x : x + PART]
    stages = root_svm, Svm(weights, layout.prior(), Examples.none(layout.size))
    box_weights = np.vstack([component.box_weights, np.zeros((2 * count, 4), np.float32)])
    return Component(layout, stages, box_weights)


def _anchors(energy: np.ndarray, count: int) -> np.ndarray:
    """Each part in turn takes the square with the most energy that is still uncovered."""
    rim = max(2 * CONTEXT - 1, 0)
    energy = energy[rim : len(energy) - rim, rim : energy.shape[1] - rim].copy()
    anchors = np.empty((count, 2), np.int64)
    for part in range(count):
        totals = np.lib.stride_tricks.sliding_window_view(energy, (PART, PART)).sum((2, 3))
        y, x = anchors[part] = np.unravel_index(totals.argmax(), totals.shape)
        energy[y : y + PART, x : x + PART] *= 0.1
    return anchors + rim
