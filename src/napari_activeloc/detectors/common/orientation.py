"""Which dihedral transforms the objects allow: a cell may be turned any way, a person only mirrored."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_activeloc.boxes import sizes_of
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.cell_hog import BLOCK, DIRECTIONS, MARGIN, block_orders, cell_grid
from napari_activeloc.detectors.common.crops import box_blocks
from napari_activeloc.detectors.common.dihedral import FLIP, IDENTITY, MIRROR, TRANSFORM_COUNT, TRANSPOSE
from napari_activeloc.detectors.common.lessons import LoadedLesson

# Raising any of these four limits gives more training copies, and risks copies that look like no real object.
# They were set by hand.
_UPRIGHT_ASYMMETRY = 0.16
"""Objects are upright when they share this much of what a flip or a transposition changes."""
_FACING_ASYMMETRY = 0.2
"""Objects face one way when they share this much of what mirroring changes."""
_ELONGATED = 0.25
"""The log of the typical aspect ratio from which objects count as lying one way."""
_PHOTO_ANISOTROPY = 0.13
"""Photographs mostly have more anisotropy than this, and micrographs less."""

_PHOTO_SUBJECT = 0.15
"""Objects of this share of an image's shorter side may be the subjects of photographs. A guess."""
_FEWEST_OBJECTS = 3
_LESSONS_SAMPLED = 8
_OBJECTS_SAMPLED = 25
_ANISOTROPY_CELLS = 160
"""Cells along an image's longer side, at most. It bounds the time that `anisotropy` takes."""


def is_upright(lessons: Sequence[Lesson], progress: Progress) -> bool:
    """Whether the objects would look wrong upside down, as people would and cells would not.

    The direction of an image's edges gives away a photograph of a horse. Fibres give tissue a direction too,
    and there a detector needs rotation most, so it counts only where the objects are large.
    """
    blocks = []
    sizes = []
    anisotropies = []
    for lesson in [lesson for lesson in lessons if len(lesson.objects)][:_LESSONS_SAMPLED]:
        progress(0)
        loaded = LoadedLesson.load(lesson)
        image = loaded.image
        blocks.append(box_blocks(image, loaded.objects[:_OBJECTS_SAMPLED]))
        sizes.append(sizes_of(lesson.objects))
        large = np.median(sizes[-1]) > _PHOTO_SUBJECT * min(image.shape[:2])
        anisotropies.append(anisotropy(image) if large else 0.0)
    transforms = allowed_transforms(np.vstack(blocks), np.vstack(sizes), float(np.mean(anisotropies)))
    return not allows_rotation(transforms)


def anisotropy(image: np.ndarray) -> float:
    """How unevenly an image's edges are spread over the directions. Horizons and walls raise it."""
    cell = max(8, max(image.shape[:2]) / _ANISOTROPY_CELLS)
    gradients = cell_grid(image, cell)[:DIRECTIONS, MARGIN:-MARGIN, MARGIN:-MARGIN]
    signed = np.square(gradients, dtype=float).mean((1, 2))
    unsigned = signed.reshape(2, -1).sum(0) + 1e-9
    return float(unsigned.std() / unsigned.mean())


def allowed_transforms(blocks: np.ndarray, sizes: np.ndarray, image_anisotropy: float) -> np.ndarray:
    """The transforms after which objects, given as `box_blocks` and (width, height), look like more objects.

    Horses differ too much among themselves to show that they are upright, but their images' anisotropy does.
    """
    if len(blocks) < _FEWEST_OBJECTS:
        return np.array([IDENTITY, MIRROR])
    upright_asymmetry = max(_shared_asymmetry(blocks, FLIP), _shared_asymmetry(blocks, TRANSPOSE))
    elongation = abs(np.median(np.log(sizes[:, 0] / sizes[:, 1])))
    if (
        upright_asymmetry < _UPRIGHT_ASYMMETRY
        and elongation < _ELONGATED
        and image_anisotropy < _PHOTO_ANISOTROPY
    ):
        return np.arange(TRANSFORM_COUNT)
    if _shared_asymmetry(blocks, MIRROR) < _FACING_ASYMMETRY:
        return np.array([IDENTITY, MIRROR])
    return np.array([IDENTITY])


def allows_rotation(transforms: np.ndarray) -> bool:
    """Whether `allowed_transforms` found that the objects have no direction at all."""
    return len(transforms) == TRANSFORM_COUNT


def _shared_asymmetry(blocks: np.ndarray, transform: int) -> float:
    """The share of what a transform changes that is the same for all objects."""
    channels = blocks.shape[1] // BLOCK**2 - DIRECTIONS
    changes = blocks - blocks[:, block_orders(channels)[transform]]
    count = len(changes)
    own = np.square(changes).sum()
    between_pairs = (np.square(changes.sum(0)).sum() - own) / (count * (count - 1))
    # Without this floor, the slightest bias in objects that are all but symmetric would count in full.
    floor = 0.02 * np.square(blocks).sum(1).mean()
    return float(between_pairs / (own / count + floor + 1e-9))
