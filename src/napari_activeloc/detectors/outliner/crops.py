"""What the outliner sees of a box, and the way back from its answer to the frame's pixels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image

from napari_activeloc.core.regions import Window, whole_pixels

SIDE = 48
CONTEXT = 1.5
"""A crop spans this many times the box."""
_SLIP = 0.08
"""In training, each side of a box is off by up to this share, as when it is drawn by hand."""
_CENTRED = np.linspace(-CONTEXT, CONTEXT, SIDE, dtype=np.float32)
_NEARNESS = 2 - np.hypot(_CENTRED, _CENTRED[:, None]) / 1.25
"""Tells the network where in the crop a pixel lies."""


class Example(NamedTuple):
    """An outlined object with its surroundings."""

    grey: np.ndarray
    mask: np.ndarray
    boxed: np.ndarray
    """Its extent is the box's. That may be wider than the outline, as a cell's box is than its chromatin."""


def span_of(edges: np.ndarray) -> np.ndarray:
    """The edges of a box's crop."""
    margin = (CONTEXT - 1) / 2 * np.maximum(edges[2:] - edges[:2], 1)
    return np.r_[edges[:2] - margin, edges[2:] + margin]


def crop_of(grey: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(SIDE, SIDE, 2): the standardised brightness, and `_NEARNESS` as far as the image reaches."""
    span = span_of(edges)
    brightness = _resampled(grey, span, "edge")
    brightness = (brightness - brightness.mean()) / (brightness.std() + 1e-6)
    steps = (np.arange(SIDE)[:, None] + 0.5) / SIDE * (span[2:] - span[:2]) + span[:2]
    inside = (steps >= 0) & (steps < grey.shape[::-1])
    return np.stack([brightness, np.where(inside[:, 1:] & inside[:, 0], _NEARNESS, -1)], -1, dtype=np.float32)


def placed(log_odds: np.ndarray, edges: np.ndarray, size: tuple[int, int]) -> tuple[Window, np.ndarray]:
    """The network's answer at the frame's resolution, with the window that it fills."""
    span = span_of(edges)
    corner = np.ceil(span[:2]).clip(0, np.subtract(size, 1))
    end = np.maximum(np.floor(span[2:]).clip(0, size), corner + 1)
    window = np.r_[corner, end]
    within = ((window - np.tile(span[:2], 2)) * np.tile(SIDE / (span[2:] - span[:2]), 2)).clip(0, SIDE)
    width, height = (end - corner).astype(int).tolist()
    resized = Image.fromarray(log_odds).resize((width, height), Image.Resampling.BILINEAR, tuple(within))
    return whole_pixels(tuple(window)), np.asarray(resized)


def random_crop(example: Example, rng: np.random.Generator, inverted: float) -> tuple[np.ndarray, np.ndarray]:
    """A varied crop and its mask. `inverted` is the share whose dark and bright are swapped."""
    is_transposed = rng.random() < 0.5
    flips = tuple(slice(None, None, step) for step in rng.choice([-1, 1], 2))
    grey, mask, boxed = ((each.T if is_transposed else each)[flips] for each in example)
    ys, xs = np.flatnonzero(boxed.any(1)), np.flatnonzero(boxed.any(0))
    edges = np.array([xs[0], ys[0], xs[-1] + 1, ys[-1] + 1], float)
    edges += rng.uniform(-_SLIP, _SLIP, 4) * np.tile(edges[2:] - edges[:2], 2)
    edges = edges.round().clip(0, mask.shape[::-1] * 2)
    crop = crop_of(grey, edges)
    brightness = crop[..., 0] * rng.uniform(0.85, 1.15) * (-1 if rng.random() < inverted else 1)
    crop[..., 0] = brightness + rng.standard_normal((SIDE, SIDE), np.float32) * 0.2 * rng.random() ** 3
    return crop, _resampled(mask, span_of(edges), "constant")


def _resampled(image: np.ndarray, span: np.ndarray, beyond: str) -> np.ndarray:
    x_min, y_min, x_max, y_max = whole_pixels(tuple(span))
    part = image[max(y_min, 0) : y_max, max(x_min, 0) : x_max].astype(np.float32)
    missing = np.array([[-y_min, y_max - image.shape[0]], [-x_min, x_max - image.shape[1]]]).clip(0)
    if missing.any():
        part = np.pad(part, missing, "edge") if beyond == "edge" else np.pad(part, missing)
    within = tuple(span - [x_min, y_min, x_min, y_min])
    return np.asarray(Image.fromarray(part).resize((SIDE, SIDE), Image.Resampling.BILINEAR, within))
