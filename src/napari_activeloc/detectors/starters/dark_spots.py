"""The cheap first pass for mitotic figures: the spots of H&E tissue that hold the most haematoxylin."""

from __future__ import annotations

import numpy as np
from PIL import Image
from scipy import ndimage

PIXEL_UM = 0.25
"""Of the images that are searched."""
_STEP = 4
"""The search goes by pixels so many times as wide."""
_CHROMATIN = 1.5
_SURROUNDINGS = 6.0
_APART = 7
"""In those pixels: the smoothing for a spot and for what lies around it, and the width of a spot's place."""
_FAINTEST = 0.25
"""In optical density. A paler spot is no nucleus."""
_GLASS = 215
"""The green level above which nothing is stained."""
_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 8) / 263)


def dark_spots(image: np.ndarray) -> np.ndarray:
    """Their (n, 2) x and y in an RGB image, darkest first. Haematoxylin takes red light, and eosin hardly."""
    red = np.asarray(Image.fromarray(np.ascontiguousarray(image[..., 0])).reduce(_STEP))
    density = _DENSITY[red]
    smooth = ndimage.gaussian_filter(density, _CHROMATIN)
    darkness = smooth - ndimage.gaussian_filter(density, _SURROUNDINGS) / 2
    ys, xs = np.nonzero((darkness == ndimage.maximum_filter(darkness, _APART)) & (smooth > _FAINTEST))
    order = np.argsort(-darkness[ys, xs], kind="stable")
    return ((np.column_stack([xs, ys])[order] + 0.5) * _STEP).clip(0, image.shape[1::-1])


def tissue_share(image: np.ndarray) -> float:
    """Of an RGB image. Both stains take green light."""
    return float((image[::8, ::8, 1] < _GLASS).mean())
