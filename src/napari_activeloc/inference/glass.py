"""Telling empty glass from a specimen, without reading it sharply where there is a pyramid.

The picture is shrunk until noise averages out but an object still spans several pixels. Glass is then flat
from each pixel to the next, however unevenly it is lit. Dust passes for a specimen, which only costs time.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.ndimage import morphological_gradient
from skimage.measure import block_reduce

from napari_activeloc.core.regions import Window, whole_pixels
from napari_activeloc.inference.preparation import FramePixels, Preparation

_FLAT = (6, 20)
"""The least and the most change across three shrunken pixels that passes for glass, in grey levels of 255.
Higher skips noisier glass, and fainter objects. Guesses: the first is above the blocks that JPEG leaves."""
_NOISE_PEAK = 3
"""Between the two it goes by the median change, which Gaussian noise hardly ever exceeds so many times."""
_LEAST_STEP = 3
_STEPS_ACROSS_OBJECT = 8
"""When looking for glass, the largest object spans so many shrunken pixels."""


def is_glass(
    pixels: FramePixels, preparation: Preparation, window: Window, largest: float, has_pyramid: bool
) -> bool:
    """Whether a window shows nothing that could be an object of up to this size."""
    return not detail_share(pixels, preparation, window, largest / _STEPS_ACROSS_OBJECT, has_pyramid)


def detail_share(
    pixels: FramePixels, preparation: Preparation, window: Window, step: float, has_pyramid: bool
) -> float:
    """How much of a window of the prepared image shows anything, seen in pixels `step` times as wide."""
    step = max(round(step), _LEAST_STEP)
    if has_pyramid:
        coarse = replace(preparation, zoom=preparation.zoom / step)
        small = pixels.prepared(coarse, whole_pixels(tuple(np.divide(window, step))))
    else:  # the detector reads the same window next, so it is read only once
        image = pixels.prepared(preparation, window)
        rows, columns = np.array(image.shape[:2]) // step * step
        if not rows or not columns:
            return 1.0
        small = block_reduce(image[:rows, :columns], (step, step, 1), np.mean, func_kwargs={"dtype": "f4"})
    changes = morphological_gradient(small, size=(3, 3, 1)).max(2)
    return float((changes > np.clip(_NOISE_PEAK * np.median(changes), *_FLAT)).mean())
