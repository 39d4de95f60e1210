"""When absolute brightness counts, as learned from the user's boxes.

Stretching each frame by itself forgives bleaching and exposure. But in fluorescence it also turns a blank
into a field of objects, a negative control into a positive one, and the cells beside a bright fibre black.
So each frame that teaches a class leaves a `BrightnessSample` for each band, and a frame that is unlike
them in one of two ways is stretched as they were:

- It is too dim: nothing in it is brighter than the dimmer things in the samples, be they noise or cells.
- It is too bright, but most of the things in it are at the samples' level.

Exposure is told from content by the noise, which scales with the one and not with the other. The ratios
below are guesses, checked on generated fields and on public images of nuclei.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_activeloc.boxes import boxes_around, centres, sizes_of
from napari_activeloc.images.intensity import Levels, levels_of

SAMPLES_KEPT = 24

_DARK_FIELD = 0.35
"""A band is sampled only if its typical pixel is in this lowest part of its range."""
_SAME_EXPOSURE = 1.6
"""Noise that differs by less than this factor says nothing about exposure."""
_TWO_POPULATIONS = 0.6
"""The class and the rest differ in brightness when the dimmer is below this share of the other."""
_NOISE_PEAK = 8
"""In mean steps between pixels: the most that noise alone reaches."""
_TOO_BRIGHT = 2.5
_MARGIN = 1.3
"""Boxes are widened by this factor before the rest is measured, since bright objects glow."""
_SEARCHED_SIDE = 1024


class BrightnessSample(NamedTuple):
    """One band of one frame that holds objects of the class. Levels count from that frame's black."""

    span: float
    """To its white."""
    peak: float
    noise: float
    inside: float
    """The peak within the class's boxes."""
    outside: float


def sample_brightness(band: np.ndarray, objects: np.ndarray) -> BrightnessSample | None:
    """None unless it shows bright things on a dark ground."""
    levels = levels_of(band)
    span = levels.white - levels.black
    if not span or levels.typical - levels.black > _DARK_FIELD * span:
        return None
    inside = levels_of(band, _mask(band, objects))
    widened = boxes_around(centres(objects), _MARGIN * sizes_of(objects))
    outside = levels_of(band, ~_mask(band, widened))
    peaks = [max(each.peak - levels.black, 0.0) for each in (levels, inside, outside)]
    return BrightnessSample(span, peaks[0], levels.noise, peaks[1], peaks[2])


def adjust_levels(own: Levels, samples: Sequence[BrightnessSample], band: Callable[[], np.ndarray]) -> Levels:
    """The levels to stretch a band by. `band` gives its pixels, which are seldom needed."""
    if not samples:
        return own
    samples = [_at_exposure_of(own, sample) for sample in samples]
    peak = own.peak - own.black
    strictest = max(samples, key=_dim_limit)
    alike = [sample for sample in samples if _class_is_brighter(sample) == _class_is_brighter(strictest)]
    # A frame as dim as one that the user has checked is known to be merely dim.
    if peak < min(_dim_limit(strictest), 0.8 * min(sample.peak for sample in alike)):
        return own._replace(white=max(own.white, own.black + strictest.span))
    usual_span = float(np.median([sample.span for sample in samples]))
    is_too_bright = peak > _TOO_BRIGHT * max(sample.span for sample in samples)
    if is_too_bright and _has_mostly_usual_objects(band(), own, usual_span):
        return own._replace(white=own.black + usual_span)
    return own


def _at_exposure_of(levels: Levels, sample: BrightnessSample) -> BrightnessSample:
    gain = levels.noise / sample.noise if levels.noise and sample.noise else 1
    if 1 / _SAME_EXPOSURE < gain < _SAME_EXPOSURE:
        return sample
    return BrightnessSample(*(gain * value for value in sample))


def _class_is_brighter(sample: BrightnessSample) -> bool:
    return sample.inside >= _TWO_POPULATIONS * sample.outside


def _dim_limit(sample: BrightnessSample) -> float:
    """By this sample, a frame with a lower peak holds only noise, or only the dimmer kind of thing."""
    dimmer, brighter = sorted([sample.inside, sample.outside])
    noise_limit = min(_NOISE_PEAK * sample.noise, 0.3 * brighter)
    if dimmer >= _TWO_POPULATIONS * brighter:
        return noise_limit
    return max(noise_limit, min(2 * dimmer, math.sqrt(dimmer * brighter)))


def _has_mostly_usual_objects(band: np.ndarray, levels: Levels, usual_span: float) -> bool:
    """Whether the very bright things are a minority, such as fibres, and not the objects stained strongly."""
    stride = math.ceil(max(band.shape) / _SEARCHED_SIDE)
    shares = (band[::stride, ::stride].max(2) - np.float64(levels.black)) / usual_span
    things, count = ndimage.label(ndimage.binary_opening(shares > 0.5, np.ones((2, 2))))
    very_bright = np.count_nonzero(np.unique(things[shares > _TOO_BRIGHT]))
    return bool(count and count >= 2 * very_bright)


def _mask(band: np.ndarray, edges: np.ndarray) -> np.ndarray:
    mask = np.zeros(band.shape[:2], bool)
    for x_min, y_min, x_max, y_max in (
        np.hstack([np.floor(edges[:, :2]), np.ceil(edges[:, 2:])]).clip(0).astype(int)
    ):
        mask[y_min:y_max, x_min:x_max] = True
    return mask
