"""Statistics of a box's colour and fine texture that don't change when it is rotated.

A mitotic figure differs from a dead cell by its ragged outline, which HOG cells are too coarse to show. And
as these are few numbers, and need no rotated copies, a few objects are enough to learn from.

Each statistic is the mean of a map of the box's crop, over rings around its centre or over bands of
brightness between its core and its surroundings.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, sizes_of
from napari_activeloc.core.compute import parallel_map
from napari_activeloc.detectors.common.crops import BOX_PIXELS, cut_crops

_BOX_SAMPLES = 48
"""Along a box's side. On H&E tissue, half as many measured 0.03 less average precision."""
_CROP_SIDE = 64
_INNER = np.s_[..., 1:-1, 1:-1]
"""The pixels that have all eight neighbours. Every map covers these."""
_NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))

# Radii are in box sides.
_FINE_RINGS = (0, 0.1, 0.18, 0.27, 0.4, 0.6)
_WIDE_RINGS = (0.05, 0.2, 0.35, 0.55)
_OUTER_RADIUS = 0.67
_CORE_RADIUS = 0.2
_OBJECT_RADIUS = 0.38

_BRIGHTNESS_BINS = 6
_BANDS = 4
_BOXES_PER_JOB = 16
"""Few enough that a job's maps stay in the processor's cache."""


def texture_features(image: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """float32 (n, `texture_length`) of the boxes."""

    def of_boxes(start: int) -> np.ndarray:
        boxes = edges[start : start + _BOXES_PER_JOB]
        # A smaller box within a crop of the same side is a finer crop.
        shrunk = boxes_around(centres(boxes), sizes_of(boxes) * BOX_PIXELS / _BOX_SAMPLES)
        return _of_crops(cut_crops(image, shrunk, _CROP_SIDE))

    parts = parallel_map(of_boxes, range(0, len(edges), _BOXES_PER_JOB))
    return np.vstack([np.empty((0, texture_length(image.shape[2])), np.float32), *parts])


def texture_length(channels: int) -> int:
    by_fine_ring = channels + 9
    by_wide_ring = _BRIGHTNESS_BINS + len(_NEIGHBOURS) + 2
    by_band = channels + 3
    return by_fine_ring * len(_FINE_RINGS) + by_wide_ring * len(_WIDE_RINGS) + by_band * _BANDS


def _of_crops(crops: np.ndarray) -> np.ndarray:
    planes = np.ascontiguousarray(crops.transpose(3, 0, 1, 2)) * np.float32(1 / 255)
    grey = planes.mean(0)
    brightness = _flat(grey[_INNER])
    tints = _flat(planes[_INNER]) - brightness
    around = {step: _flat(_shifted(grey, *step)) for step in _NEIGHBOURS}
    dx = (around[0, 1] - around[0, -1]) / 2
    dy = (around[1, 0] - around[-1, 0]) / 2
    dxx = around[0, 1] + around[0, -1] - 2 * brightness
    dyy = around[1, 0] + around[-1, 0] - 2 * brightness
    dxy = (around[1, 1] + around[-1, -1] - around[1, -1] - around[-1, 1]) / 4
    slope = np.sqrt(dx * dx + dy * dy) + np.float32(1e-4)
    laplacian = dxx + dyy
    roughness = np.abs(laplacian)
    contour_bend = np.abs(dxx * dy * dy + dyy * dx * dx - 2 * dxy * dx * dy) / (slope * slope)

    rings = _ring_weights(_FINE_RINGS)
    x, y, radius = _pixel_places()
    mean = brightness @ rings
    mean_slope = slope @ rings
    coherence = np.hypot((dx * dx - dy * dy) / slope @ rings, 2 * dx * dy / slope @ rings)
    by_fine_ring = [
        mean,
        *(tints @ rings),
        np.sqrt((np.square(brightness) @ rings - mean**2).clip(1e-6)),
        _log(mean_slope),
        (dx * (x / radius) + dy * (y / radius)) @ rings / mean_slope,
        np.abs(dx * (y / radius) - dy * (x / radius)) @ rings / mean_slope,
        coherence / mean_slope,
        contour_bend @ rings / mean_slope,
        _log(roughness @ rings) - _log(mean_slope),
        (laplacian * roughness) @ rings / (np.square(roughness) @ rings + 1e-8),  # dark specks, or bright
    ]
    histograms = [*_soft_bins(brightness * (_BRIGHTNESS_BINS - 1), _BRIGHTNESS_BINS)]
    histograms += _binary_patterns(brightness, list(around.values()))
    by_wide_ring = [np.sqrt(shares @ _ring_weights(_WIDE_RINGS)) for shares in histograms]
    by_band = _band_statistics(brightness, mean[:, -1:], slope, roughness, tints)
    return np.hstack([*by_fine_ring, *by_wide_ring, *by_band], dtype=np.float32)


def _binary_patterns(brightness: np.ndarray, neighbours: list[np.ndarray]) -> list[np.ndarray]:
    """A mask for each rotation-invariant uniform local binary pattern (Ojala et al., PAMI 2002).

    scikit-image has these too, but for one image at a time, and many times slower.
    """
    is_brighter = np.array([neighbour > brightness for neighbour in neighbours])
    changes = (is_brighter != np.roll(is_brighter, 1, axis=0)).sum(0, dtype=np.uint8)
    irregular = len(neighbours) + 1
    patterns = np.where(changes > 2, np.uint8(irregular), is_brighter.sum(0, dtype=np.uint8))
    return [(patterns == pattern).astype(np.float32) for pattern in range(irregular + 1)]


def _band_statistics(
    brightness: np.ndarray, surround: np.ndarray, slope: np.ndarray, roughness: np.ndarray, tints: np.ndarray
) -> list[np.ndarray]:
    """Area, sharpness and colour in bands from the core's brightness outward. They follow any outline."""
    radius = _pixel_places()[2]
    in_core = np.sort(brightness[:, radius < _CORE_RADIUS], axis=1)
    tail = in_core.shape[1] // 7
    dark = in_core[:, tail, None]
    bright = in_core[:, -tail, None]
    is_dark = surround - dark > bright - surround
    core = np.where(is_dark, dark, bright)
    # The constant keeps a flat box from stretching its noise over all the bands.
    contrast = surround - core + np.where(is_dark, np.float32(0.05), np.float32(-0.05))
    near_centre = np.exp(-((radius / _OBJECT_RADIUS) ** 4))
    statistics = []
    for band in _soft_bins((brightness - core) * (_BANDS / contrast), _BANDS):
        weights = band * near_centre
        area = weights.sum(1, keepdims=True) + 0.01
        means = [
            np.einsum("np,np->n", weights, values)[:, None] / area for values in (slope, roughness, *tints)
        ]
        statistics += [np.log1p(area), _log(means[0]), _log(means[1]), *means[2:]]
    return statistics


def _soft_bins(values: np.ndarray, count: int) -> list[np.ndarray]:
    """Each value's share in the bins at 0, 1, 2 and so on."""
    return [np.maximum(1 - np.abs(values - n), 0) for n in range(count)]


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(values + 1e-3)


def _flat(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(*maps.shape[:-2], (_CROP_SIDE - 2) ** 2)


def _shifted(grey: np.ndarray, down: int, right: int) -> np.ndarray:
    """For each inner pixel, its neighbour in that direction."""
    return grey[:, 1 + down : _CROP_SIDE - 1 + down, 1 + right : _CROP_SIDE - 1 + right]


@cache
def _pixel_places() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x, y and radius of each inner pixel, in box sides from the centre."""
    pixels = _flat(np.indices((_CROP_SIDE, _CROP_SIDE), np.float32)[_INNER])
    y, x = (pixels - (_CROP_SIDE - 1) / 2) / _BOX_SAMPLES
    return x, y, np.hypot(x, y)


@cache
def _ring_weights(radii: tuple[float, ...]) -> np.ndarray:
    """(pixel, ring). Each ring fades into its neighbours, and its weights sum to 1."""
    radius = _pixel_places()[2]
    weights = np.column_stack([np.interp(radius, radii, own) for own in np.eye(len(radii))])
    weights[radius >= _OUTER_RADIUS] = 0
    return (weights / weights.sum(0)).astype(np.float32)
