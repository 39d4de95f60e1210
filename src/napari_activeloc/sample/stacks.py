"""Generated confocal z stacks of fluorescent nuclei, some above one another, with their true 3D boxes.

Nuclei are textured ellipsoids. Their light is dimmed with depth, blurred by a point spread function that is
longer along z, and counted with shot and read noise. The numbers were chosen by eye.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.ndimage import find_objects, gaussian_filter

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError

NUCLEUS = "nucleus"
_VOXEL_UM = np.array([1.5, 0.5, 0.5])
"""Along z, y and x, like all the triples here."""
_RADIUS_UM = (3.6, 5.4)
_BLUR_UM = np.array([1.1, 0.45, 0.45])
_UM3_PER_NUCLEUS = 9000
_GAP_UM = 0.8
"""Kept between nuclei. It is less than the blur along z, so those above one another seem to touch."""
_STACKED_SHARE = 0.4
"""Of the places that are tried, how many lie right above or below an earlier nucleus."""
_ATTEMPTS_PER_NUCLEUS = 30
_HALF_DEPTH_UM = 45
"""The depth at which half the light is lost."""
_SMALLEST_SHAPE = (10, 32, 32)


class ZStacks(NamedTuple):
    """Generated z stacks, and their true boxes."""

    images: np.ndarray
    """uint16 (stack, z, y, x)."""
    boxes: list[list[Box]]
    """For each stack, its nuclei, with `z_min` and `z_max`."""
    pixel_um: float = float(_VOXEL_UM[1])
    z_step_um: float = float(_VOXEL_UM[0])


class _Ellipsoid(NamedTuple):
    """A nucleus, in micrometres."""

    centre: np.ndarray
    radii: np.ndarray


def synthetic_stacks(stacks: int = 8, shape: tuple[int, int, int] = (24, 160, 160), seed: int = 0) -> ZStacks:
    """Stacks of `shape` (planes, height, width) that have nothing in common. Fewer are the first of more."""
    if stacks < 1 or np.less(shape, _SMALLEST_SHAPE).any():
        raise ActiveLocError(
            f"The sample needs at least one stack, with a shape of {_SMALLEST_SHAPE} or more."
        )
    images = np.empty((stacks, *shape), np.uint16)
    boxes = []
    for stack, rng in enumerate(np.random.default_rng(seed).spawn(stacks)):
        labels = _label_image(_place_nuclei(shape, rng), shape)
        images[stack] = _render(labels, rng)
        boxes.append(
            [
                Box(x.start, y.start, x.stop, y.stop, NUCLEUS, z_min=z.start, z_max=z.stop)
                for z, y, x in find_objects(labels)
            ]
        )
    return ZStacks(images, boxes)


def _place_nuclei(shape: tuple[int, int, int], rng: np.random.Generator) -> list[_Ellipsoid]:
    """By rejection sampling: each lies wholly inside the stack, and clear of the others."""
    extent = np.array(shape) * _VOXEL_UM
    count = max(1, round(rng.uniform(0.6, 1.4) * extent.prod() / _UM3_PER_NUCLEUS))
    nuclei: list[_Ellipsoid] = []
    for _ in range(count * _ATTEMPTS_PER_NUCLEUS):
        radii = rng.uniform(*_RADIUS_UM) * rng.uniform(0.85, 1.15, 3)
        if nuclei and rng.random() < _STACKED_SHARE:
            other = nuclei[rng.integers(len(nuclei))]
            z_offset = rng.choice([-1, 1]) * (other.radii[0] + radii[0] + rng.uniform(_GAP_UM, 3))
            centre = other.centre + np.array([z_offset, *rng.normal(0, 1, 2)])
        else:
            centre = rng.uniform(radii, extent - radii)
        nucleus = _Ellipsoid(centre, radii)
        is_inside = (centre >= radii).all() and (centre + radii <= extent).all()
        if is_inside and not any(_collide(nucleus, other) for other in nuclei):
            nuclei.append(nucleus)
        if len(nuclei) == count:
            break
    return nuclei


def _collide(one: _Ellipsoid, other: _Ellipsoid) -> bool:
    reach = one.radii + other.radii + _GAP_UM
    return bool(np.linalg.norm((one.centre - other.centre) / reach) < 1)


def _label_image(nuclei: list[_Ellipsoid], shape: tuple[int, int, int]) -> np.ndarray:
    """(z, y, x): 0 outside the nuclei, and each one's number from 1 inside it."""
    labels = np.zeros(shape, np.int32)
    for number, nucleus in enumerate(nuclei, 1):
        centre = nucleus.centre / _VOXEL_UM
        radii = nucleus.radii / _VOXEL_UM
        low = np.floor(centre - radii).astype(int).clip(0)
        high = np.ceil(centre + radii).astype(int).clip(None, shape)
        window = tuple(map(slice, low, high))
        voxel_centres = np.moveaxis(np.mgrid[window], 0, -1) + 0.5
        inside = np.linalg.norm((voxel_centres - centre) / radii, axis=-1) < 1
        labels[window][inside] = number
    return labels


def _render(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    photons_by_label = np.r_[0, rng.uniform(70, 160, labels.max())].astype(np.float32)
    chromatin = gaussian_filter(rng.standard_normal(labels.shape, np.float32), 0.7 / _VOXEL_UM)
    emitted = photons_by_label[labels] * np.exp(0.3 * chromatin / chromatin.std())
    in_focus = gaussian_filter(emitted, _BLUR_UM / _VOXEL_UM)
    haze = 0.25 * gaussian_filter(emitted, 4 / _VOXEL_UM, truncate=2.5)
    depth_um = np.arange(len(labels))[:, None, None] * _VOXEL_UM[0]
    photons = rng.poisson((in_focus + haze + 4) * 0.5 ** (depth_um / _HALF_DEPTH_UM))
    camera_gain = 40
    camera_offset = rng.normal(500, 25, labels.shape)
    return (camera_gain * photons + camera_offset).clip(0, 2**16 - 1).astype(np.uint16)
