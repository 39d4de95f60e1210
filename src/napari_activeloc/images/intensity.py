"""Pixels as stored, turned into 8-bit images for detectors and for people.

An image is stretched from its own black to its own white, so that bit depth, offset, exposure and bleaching
make no difference. `inference/brightness.py` decides when another white level is the right one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import kernel

_SAMPLES = 40_000
"""Enough for the quantiles below, and few enough to take about a millisecond."""
_DARKEST = 0.0005
_BRIGHT = 0.995
_BRIGHTEST = 0.9999
"""The quantiles for black, for white in a dark field, and for white otherwise."""
_LEAST_RANGE = 25
"""In steps between neighbouring pixels: an empty field's noise is not stretched into objects."""
_DARK_FIELD = 0.12
"""A field is dark, as in fluorescence, if its typical pixel is within this share of the range from black."""
_LEAST_KEPT = 0.4
"""In a dark field, white may come down to this share of the range."""
_ROWS_AT_ONCE = 512


class Levels(NamedTuple):
    """The range of one band of an image, in its stored values."""

    black: float
    typical: float
    white: float
    peak: float
    """The level of the bright things in it. In an empty field that is the noise, and below `white`."""
    noise: float
    """The mean step between neighbouring pixels of the background."""


def bands(image: np.ndarray) -> list[np.ndarray]:
    """The (y, x, channel) parts of an image that are stretched one by one.

    The channels of a photograph keep their balance. Those of a microscope have ranges of their own.
    """
    image = image.reshape(*image.shape[:2], -1)
    if is_photograph(image):
        return [image]
    return [image[..., channel : channel + 1] for channel in range(image.shape[2])]


def is_photograph(image: np.ndarray) -> bool:
    return image.shape[2:] == (3,) and image.dtype == np.uint8


def normalised(image: np.ndarray, levels: Sequence[Levels] | None = None) -> np.ndarray:
    """uint8 (y, x, channel), stretched by the given levels of each band or else by its own."""
    parts = bands(image)
    levels = [levels_of(band) for band in parts] if levels is None else levels
    stretched = [_stretch(band, band_levels) for band, band_levels in zip(parts, levels, strict=True)]
    return stretched[0] if len(stretched) == 1 else np.dstack(stretched)


def levels_of(band: np.ndarray, mask: np.ndarray | None = None) -> Levels:
    """Of the whole band, or of the pixels in a (y, x) mask.

    Only what three neighbouring pixels share counts as black or white, so no hot pixel does.
    """
    triples = _neighbour_triples(band, mask)
    if not triples.size:
        return Levels(0.0, 0.0, 1.0, 0.0, 0.0)
    darker = triples.min(0)
    brighter = triples.max(0)
    steps = np.abs(triples[0] - triples[1])
    black = _quantile(brighter, _DARKEST)
    typical = _quantile(triples[0], 0.5)
    peak = _quantile(darker, _BRIGHTEST)
    if peak <= black:
        black = float(triples.min())
        peak = float(triples.max())
    if typical - black < _DARK_FIELD * (peak - black):  # a few brilliant objects must not leave the rest dim
        peak = max(_quantile(darker, _BRIGHT), black + _LEAST_KEPT * (peak - black))
    white = max(peak, black + _LEAST_RANGE * _quantile(steps, 0.25))
    # A mean, because in a quiet 8-bit image most steps are 0. The third pixel picks the background.
    background_steps = steps[triples[2] <= _quantile(triples[2], 0.5)]
    noise = float(np.minimum(background_steps, _quantile(background_steps, 0.9)).mean())
    return Levels(black, typical, white, peak, noise)


def _neighbour_triples(band: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """(3, n) finite values on a sparse grid: a pixel, the one to its right and the one below it."""
    stride = int(((band.size if mask is None else mask.sum() * band.shape[2]) / _SAMPLES) ** 0.5) + 1
    down = min(band.shape[0] - 1, 1)
    across = min(band.shape[1] - 1, 1)
    height = band.shape[0] - down
    width = band.shape[1] - across
    grids = [
        band[y : y + height : stride, x : x + width : stride] for y, x in [(0, 0), (0, across), (down, 0)]
    ]
    if mask is not None:
        grids = [grid[mask[:height:stride, :width:stride]] for grid in grids]
    triples = np.stack([grid.ravel() for grid in grids])
    if triples.dtype.kind == "f":
        triples = triples[:, np.isfinite(triples).all(0)]
    return triples.astype(np.float32 if triples.itemsize < 4 else float)


def _stretch(band: np.ndarray, levels: Levels) -> np.ndarray:
    span = levels.white - levels.black or 1
    result = np.empty(band.shape, np.uint8)

    def to_bytes(values: np.ndarray) -> np.ndarray:
        shares = (values - np.float64(levels.black)) / span
        shares = np.nan_to_num(shares, nan=(levels.typical - levels.black) / span, copy=False)
        return (255 * shares.clip(0, 1) + 0.5).astype(np.uint8)

    for top in range(0, len(band), _ROWS_AT_ONCE):
        rows = band[top : top + _ROWS_AT_ONCE]
        out = result[top : top + _ROWS_AT_ONCE]
        if rows.dtype == np.uint8:
            _look_up(to_bytes(np.arange(256)), np.require(rows, requirements=["C", "W"]).ravel(), out.ravel())
        else:
            out[:] = to_bytes(rows)
    return result


@kernel
def _look_up(table: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(values)):
        out[index] = table[values[index]]


def _quantile(values: np.ndarray, share: float) -> float:
    rank = round(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])
