"""Training batches for the second stage: windows that are shifted, stretched, rotated and brightened."""

from __future__ import annotations

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, iou, sizes_of
from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.common.crops import CROP_SIDE, OWN_BOX
from napari_activeloc.detectors.common.dihedral import transform_edges
from napari_activeloc.detectors.common.orientation import allows_rotation
from napari_activeloc.detectors.hough.descriptors import describe, to_relative
from napari_activeloc.detectors.hough.examples import NEIGHBOURS, CropExamples
from napari_activeloc.detectors.hough.mlp import OUTPUTS, WindowBatch

_ROTATED_SHARE = 0.6
"""Of the windows, where the objects allow rotation by any angle."""
_ROTATED_EDGE_WEIGHT = 0.5
"""The edges of a rotated object are a guess, and count for this much."""
_CLEAR_OF_BORDER = 0.8
"""In box sides from its centre. A nearer image border would not stay level, so the crop is not rotated."""
_ZOOM_SPREAD = 0.1
_EXPOSURE_SPREAD = 0.15
"""In natural logarithms. Wider spreads tolerate more change, and blur what size and brightness tell."""
_OBJECT_JITTERS = (0.05, 0.12, 0.25)
_BACKGROUND_JITTER = 0.07
"""Standard deviations of a window's shift, in box sides. The widest teaches what a badly placed box is."""
_WRONG_OVERLAP = 0.35
_OVERLAP_RAMP = 0.3
"""A window's target score rises from 0 to 1 over this range of IoU, which is centred on a match's 0.5."""
_NEAR_OVERLAP = 0.3
"""A window learns where an object's edges are if it overlaps it this much."""


def augmented_batch(
    examples: CropExamples,
    rows: np.ndarray,
    transforms: np.ndarray,
    size_unit: float,
    rng: np.random.Generator,
) -> WindowBatch:
    """One randomly varied window from each of the examples `rows`, with what the network should say of it."""
    count = len(rows)
    is_rotated = rng.random(count) < _ROTATED_SHARE * allows_rotation(transforms)
    is_rotated &= (np.abs(examples.borders[rows]) > _CLEAR_OF_BORDER).all(1)
    if is_rotated.any():
        examples = rotate_examples(examples, rows, is_rotated * rng.uniform(-np.pi / 4, np.pi / 4, count))
        rows = np.arange(count)
    windows = _jittered_windows(examples.is_object[rows], examples.borders[rows], rng)
    chosen_transforms = rng.choice(transforms, count)

    truth = to_relative(examples.truth[rows], windows[:, None])
    overlaps = iou(truth.reshape(-1, 4), OWN_BOX[None]).reshape(count, NEIGHBOURS)
    nearest = np.arange(count), overlaps.argmax(1)
    is_near = overlaps[nearest] > _NEAR_OVERLAP
    is_unsure = examples.unsure[rows][nearest]
    targets = np.empty((count, OUTPUTS), np.float32)
    targets[:, 0] = ((overlaps[nearest] - _WRONG_OVERLAP) / _OVERLAP_RAMP).clip(0, 1)
    targets[:, 1:] = transform_edges(truth[nearest], chosen_transforms) - OWN_BOX
    weights = np.empty((count, OUTPUTS), np.float32)
    weights[:, 0] = ~(is_unsure & is_near)
    weights[:, 1:] = ((is_near & ~is_unsure) * np.where(is_rotated, _ROTATED_EDGE_WEIGHT, 1))[:, None]

    size_units = size_unit * np.exp(rng.normal(0, _ZOOM_SPREAD, count))
    gains = np.exp(rng.normal(0, _EXPOSURE_SPREAD, count))
    descriptors = describe(examples.crops, rows, windows, chosen_transforms, size_units, gains)
    return WindowBatch(descriptors, targets, weights)


def rotate_examples(examples: CropExamples, rows: np.ndarray, angles: np.ndarray) -> CropExamples:
    """Rotated copies. Objects are taken for ellipses, whose boxes in a crop's coordinates only move."""
    copies = examples.take(rows)
    _rotate_crops(copies.pixels, angles)
    truth = copies.truth.reshape(-1, 4)
    places = (centres(truth) @ [1, 1j]) * np.exp(1j * angles.repeat(NEIGHBOURS))
    truth[:] = boxes_around(np.column_stack([places.real, places.imag]), sizes_of(truth))
    return copies


def _jittered_windows(is_object: np.ndarray, borders: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A window near each crop's own box, cut to the image's `borders`. The limits keep it on the crop."""
    count = len(is_object)
    jitter = np.where(is_object, rng.choice(_OBJECT_JITTERS, count), _BACKGROUND_JITTER)[:, None]
    shifts = (rng.normal(size=(count, 2)) * jitter).clip(-0.5, 0.5)
    stretch = rng.normal(size=(count, 2)) * 0.8
    zoom = rng.normal(size=(count, 1))
    windows = boxes_around(shifts, np.exp(((stretch + zoom) * jitter).clip(-0.7, 0.5)))
    windows[:, :2] = np.minimum(np.maximum(windows[:, :2], borders[:, :2]), 0.3)
    windows[:, 2:] = np.maximum(np.minimum(windows[:, 2:], borders[:, 2:]), windows[:, :2] + 0.2)
    return windows


@kernel
def _rotate_crops(pixels: np.ndarray, angles: np.ndarray) -> None:
    """Rotate each crop in place about its middle, from +x toward +y. Its border is repeated."""
    middle = np.float32((CROP_SIDE - 1) / 2)
    last = np.float32(CROP_SIDE - 1.001)
    for crop in range(len(angles)):
        if angles[crop] == 0:
            continue
        old = pixels[crop].copy()
        cos = np.float32(np.cos(angles[crop]))
        sin = np.float32(np.sin(angles[crop]))
        for y in range(CROP_SIDE):
            for x in range(CROP_SIDE):
                right = np.float32(x) - middle
                down = np.float32(y) - middle
                from_x = min(max(middle + cos * right + sin * down, np.float32(0)), last)
                from_y = min(max(middle + cos * down - sin * right, np.float32(0)), last)
                left = np.uint32(from_x)
                top = np.uint32(from_y)
                across = from_x - np.float32(left)
                below = from_y - np.float32(top)
                for channel in range(old.shape[2]):
                    upper = np.float32(old[top, left, channel])
                    upper += across * (np.float32(old[top, left + 1, channel]) - upper)
                    lower = np.float32(old[top + 1, left, channel])
                    lower += across * (np.float32(old[top + 1, left + 1, channel]) - lower)
                    pixels[crop, y, x, channel] = np.uint8(upper + below * (lower - upper) + np.float32(0.5))
