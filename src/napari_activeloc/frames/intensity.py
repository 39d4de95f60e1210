"""Pixels as stored, turned into the 8-bit images that detectors see."""

from __future__ import annotations

import numpy as np


def normalised(image: np.ndarray, channels: int | None = None) -> np.ndarray:
    """uint8 (y, x, channel). With `channels`, grey and colour images are brought to that many."""
    image = image.reshape(*image.shape[:2], -1)
    if channels is not None and image.shape[2] != channels:
        image = np.repeat(image.mean(2, keepdims=True, dtype=np.float32), channels, 2)
    sample = image[::4, ::4]
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite, [0.1, 99.9]) if finite.size else (0, 1)
    scaled = (image.astype(np.float32) - np.float32(low)) * np.float32(255 / (high - low or 1))
    return np.nan_to_num(scaled).clip(0, 255).astype(np.uint8)
