"""Pixels as stored, turned into the 8-bit images that detectors see.

Each image is stretched by itself, so that bit depth, offset, exposure and bleaching make no difference.
"""

from __future__ import annotations

import numpy as np

from napari_activeloc.core.compute import kernel

_SAMPLES = 40_000
_DARKEST, _BRIGHT, _BRIGHTEST = 0.0005, 0.995, 0.9999
_LEAST_RANGE = 25
"""In steps between neighbouring pixels: an empty field's noise is not stretched into objects."""
_DARK_FIELD, _LEAST_KEPT = 0.12, 0.4
"""Where the typical pixel is this near to black, as in fluorescence, white may come down this far."""
_ROWS_AT_ONCE = 512


def normalised(image: np.ndarray, channels: int | None = None) -> np.ndarray:
    """uint8 (y, x, channel). With `channels`, grey and colour images are brought to that many."""
    image = image.reshape(*image.shape[:2], -1)
    if channels is not None and image.shape[2] not in (1, channels):
        image = image.mean(2, keepdims=True, dtype=np.float32)
    # The channels of a photograph keep their balance. Those of a microscope have ranges of their own.
    if image.shape[2] == 1 or (image.shape[2] == 3 and image.dtype == np.uint8):
        result = _stretched(image)
    else:
        result = np.dstack([_stretched(image[..., n : n + 1]) for n in range(image.shape[2])])
    return result if channels in (None, result.shape[2]) else result.repeat(channels or 1, 2)


def _stretched(image: np.ndarray) -> np.ndarray:
    low, middle, high = _levels(image)
    span, result = high - low or 1, np.empty(image.shape, np.uint8)

    def mapped(values: np.ndarray) -> np.ndarray:
        shares = np.nan_to_num((values - np.float64(low)) / span, nan=(middle - low) / span, copy=False)
        return (255 * shares.clip(0, 1) + 0.5).astype(np.uint8)

    for top in range(0, len(image), _ROWS_AT_ONCE):
        rows, out = image[top : top + _ROWS_AT_ONCE], result[top : top + _ROWS_AT_ONCE]
        if rows.dtype == np.uint8:
            _look_up(mapped(np.arange(256)), np.require(rows, requirements=["C", "W"]).ravel(), out.ravel())
        else:
            out[:] = mapped(rows)
    return result


@kernel
def _look_up(table: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(values)):
        out[index] = table[values[index]]


def _levels(image: np.ndarray) -> tuple[float, float, float]:
    """Black, the typical value and white. Only what three neighbours share counts: no hot pixel does."""
    step = int((image.size / _SAMPLES) ** 0.5) + 1
    down, across = (min(side - 1, 1) for side in image.shape[:2])
    height, width = image.shape[0] - down, image.shape[1] - across
    shifts = (0, 0), (0, across), (down, 0)
    near = np.stack([image[y : y + height : step, x : x + width : step].ravel() for y, x in shifts])
    if near.dtype.kind == "f":
        near = near[:, np.isfinite(near).all(0)]
    if not near.size:
        return 0.0, 0.0, 1.0
    near = near.astype(np.float32 if near.itemsize < 4 else float)
    darker, brighter = near.min(0), near.max(0)
    low, high = _quantile(brighter, _DARKEST), _quantile(darker, _BRIGHTEST)
    middle, least = _quantile(near[0], 0.5), _LEAST_RANGE * _quantile(np.abs(near[0] - near[1]), 0.25)
    if high <= low:
        low, high = float(near.min()), float(near.max())
    if middle - low < _DARK_FIELD * (high - low):  # a few brilliant objects must not leave the rest dim
        high = max(_quantile(darker, _BRIGHT), low + _LEAST_KEPT * (high - low))
    return low, middle, max(high, low + least)


def _quantile(values: np.ndarray, share: float) -> float:
    rank = round(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])
