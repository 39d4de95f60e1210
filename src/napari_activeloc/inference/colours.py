"""The colours of boxes, by which the tracker tells one object from another."""

from __future__ import annotations

import numpy as np

from napari_activeloc.boxes import COLOUR_LENGTH, boxes_around, centres, sizes_of
from napari_activeloc.detectors.common.crops import BOX_PIXELS, cut_crops
from napari_activeloc.detectors.common.lessons import as_pixels

_INNER = np.array([0.4, 0.7])
"""The part of a box's width and height that seldom holds background."""


def box_colours(image: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """As `Detections.colours`. Grey is repeated, and of more than three channels the first ones count."""
    samples = 2
    inner = boxes_around(centres(edges), _INNER * sizes_of(edges) * BOX_PIXELS / samples)
    halves = cut_crops(as_pixels(image), inner, samples).mean(2)
    rgb = halves[..., np.arange(3) % image.shape[2]]
    return rgb.reshape(len(edges), COLOUR_LENGTH).clip(1).astype(np.uint8)
