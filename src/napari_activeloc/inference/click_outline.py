"""The box of a clicked object, before there is a model that knows its size.

Stages, after the dynamic-programming contours of Timp and Karssemeijer (2004), but in log-polar space:

1. Sample the image along rays from the click, at radii that grow by a constant factor: (ray, radius).
   An outline then costs the same at any size, so nothing needs to be known about it.
2. Score each sample as an edge: how much further from the clicked colour it gets there, less how much the
   ray had already strayed. That favours an object's own outline over its neighbours'.
3. For each radius at which an outline could start, find the best closed one whose radius changes slowly.
4. Give the boxes of the best outlines that differ.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from napari_activeloc.boxes import Detections, as_edges, clipped, sizes_of
from napari_activeloc.core.regions import Window
from napari_activeloc.detectors.common.clicks import best_offers

LARGEST_RADIUS = 256
_SMALLEST_RADIUS = 2.0
_RAYS = 48
_RADII = np.geomspace(_SMALLEST_RADIUS, LARGEST_RADIUS, 72)
"""Each is 7% more than the last. An outline moves by at most one from ray to ray."""
_EDGE_WIDTH = 2
_BLUR = 0.06
"""As a share of the radius, so that texture fades as the outline grows."""
_STRAY_PENALTY = 0.2
"""Higher stops at texture within an object, and lower takes in its neighbours. Chosen on five sets."""
_BEND_PENALTY = 0.1
"""As a share of the strongest edges. Higher gives rounder outlines. A guess."""


def boxes_around_click(
    read: Callable[[Window], np.ndarray], size: tuple[int, int], x: float, y: float
) -> Detections:
    """A few different boxes that contain the point, best first. `read` gives uint8 (y, x, channel)."""
    if not (0 <= x <= size[0] and 0 <= y <= size[1]):
        return Detections.none()
    reach = as_edges([x, y, x, y]) + (LARGEST_RADIUS + 1) * np.array([-1, -1, 1, 1])
    left, top, right, bottom = clipped(reach, *size)[0].astype(int).tolist()
    angles = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)
    xs = x + np.outer(np.cos(angles), _RADII)
    ys = y + np.outer(np.sin(angles), _RADII)
    image = read((left, top, right, bottom))
    gains = _edge_gains(_sampled(image, xs - left, ys - top))
    gains[(xs < 0) | (ys < 0) | (xs > size[0]) | (ys > size[1])] = 0
    outlines, totals = _best_outlines(gains)

    rays = np.arange(_RAYS)
    outline_xs = xs[rays, outlines]
    outline_ys = ys[rays, outlines]
    edges = np.column_stack([outline_xs.min(1), outline_ys.min(1), outline_xs.max(1), outline_ys.max(1)])
    scores = np.clip(totals / _RAYS / 255, 1e-6, 1 - 1e-6)
    found = Detections(clipped(edges, *size), scores)
    return best_offers(found.take(sizes_of(found.edges).min(1) >= 1), np.array([x, y]))


def _sampled(image: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """(ray, radius, channel). Wider rings are read from smaller copies of the image."""
    samples = np.empty((*xs.shape, image.shape[2]), np.float32)
    octaves = np.log2(np.maximum(_BLUR * _RADII, 1)).round().astype(int)
    level = image.astype(np.float32)
    for octave in range(octaves.max() + 1):
        level = ndimage.gaussian_filter(level, (1, 1, 0), mode="nearest")
        rings = octaves == octave
        places = (np.array([ys[:, rings], xs[:, rings]]) - 0.5) / 2**octave
        for channel in range(image.shape[2]):
            plane = level[..., channel]
            samples[:, rings, channel] = ndimage.map_coordinates(plane, places, order=1, mode="nearest")
        level = level[::2, ::2]
    return samples


def _edge_gains(samples: np.ndarray) -> np.ndarray:
    """(ray, radius), in grey levels. The object's colour at a radius is the mean of the disc within it."""
    ring_weights = _RADII[:, None] ** 2
    colours = np.cumsum(samples.mean(0) * ring_weights, 0) / np.cumsum(ring_weights, 0)
    radii = np.arange(len(_RADII))
    inner = (radii - _EDGE_WIDTH).clip(0)
    outer = (radii + _EDGE_WIDTH).clip(max=len(_RADII) - 1)
    # Axes: ray, the outline's radius, the sample's radius.
    distances = np.sqrt(np.square(samples[:, None] - colours[inner][:, None]).mean(-1))
    strayed = np.maximum.accumulate(distances, axis=2)[:, radii, inner]
    return distances[:, radii, outer] - distances[:, radii, inner] - _STRAY_PENALTY * strayed


def _best_outlines(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each radius on the first ray: the (radius, ray) steps of the best closed outline, and its gain."""
    rays, radii = gains.shape
    bend = _BEND_PENALTY * max(float(gains.max(1).mean()), 1)
    # Axes: the radius on the first ray, the radius on this one.
    totals = np.where(np.eye(radii, dtype=bool), 0, -np.inf)
    moves = np.empty((rays, radii, radii), int)
    for ray in range(rays):
        padded = np.pad(totals + gains[ray], ((0, 0), (1, 1)), constant_values=-np.inf)
        options = np.stack([padded[:, :-2] - bend, padded[:, 1:-1], padded[:, 2:] - bend])
        moves[ray] = options.argmax(0) - 1
        totals = options.max(0)
    starts = np.arange(radii)
    outlines = np.empty((radii, rays), int)
    place = starts
    for ray in reversed(range(rays)):
        place = place + moves[ray, starts, place]
        outlines[:, ray] = place
    return outlines, totals[starts, starts]
