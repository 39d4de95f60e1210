"""The eight dihedral transforms (flips and quarter turns) of images and boxes.

A transform is a number from 0 to 7. Its three bits apply in this order: MIRROR swaps left and right, FLIP
swaps top and bottom, TRANSPOSE swaps x and y. So `range(2)` keeps objects upright, `range(4)` keeps an
image's shape, and `range(TRANSFORM_COUNT)` is all of them.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from napari_activeloc.boxes import boxes_around

IDENTITY = 0
MIRROR = 1
FLIP = 2
TRANSPOSE = 4
TRANSFORM_COUNT = 8

UPRIGHT_VIEWS = (IDENTITY, MIRROR)
ROTATED_VIEWS = (IDENTITY, MIRROR | FLIP | TRANSPOSE, MIRROR | FLIP, TRANSPOSE)
"""Over which to average a network's answers. On H&E tissue four did better than one, and eight no better."""


def transform_image(image: np.ndarray, transform: int) -> np.ndarray:
    """A view of a (y, x, ...) array."""
    if transform & MIRROR:
        image = image[:, ::-1]
    if transform & FLIP:
        image = image[::-1]
    if transform & TRANSPOSE:
        image = image.swapaxes(0, 1)
    return image


def transform_edges(edges: np.ndarray, transforms: ArrayLike) -> np.ndarray:
    """(..., 4) boxes transformed about the origin, by one transform for all or one for each."""
    bits = np.asarray(transforms)[..., None]
    edges = np.where(bits & MIRROR, edges[..., [2, 1, 0, 3]] * [-1, 1, -1, 1], edges)
    edges = np.where(bits & FLIP, edges[..., [0, 3, 2, 1]] * [1, -1, 1, -1], edges)
    return np.where(bits & TRANSPOSE, edges[..., [1, 0, 3, 2]], edges)


def transform_image_edges(edges: np.ndarray, transform: int, size: ArrayLike) -> np.ndarray:
    """Where (..., 4) boxes lie after `transform_image`. `size` is the image's (width, height) before it."""
    sides = np.asarray(size, float)
    corner = transform_edges(boxes_around(sides / 2, sides), transform)[:2]
    return transform_edges(edges, transform) - np.tile(corner, 2)


def inverse_transform(transform: int) -> int:
    """The transform that undoes this one. Only the two quarter turns are not their own inverse."""
    is_quarter_turn = transform in (TRANSPOSE | MIRROR, TRANSPOSE | FLIP)
    return transform ^ (MIRROR | FLIP) if is_quarter_turn else transform
