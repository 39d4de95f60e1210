"""From uint8 images to the network's input: resizing, and cutting crops at any zoom and angle."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image

from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.common.lessons import as_pixels

IMAGENET_MEAN = np.array([123.7, 116.3, 103.5], np.float32)
IMAGENET_STD = np.array([58.4, 57.1, 57.4], np.float32)
"""Of red, green and blue in the photographs on which the backbones were trained."""

_OVERSAMPLING = 1.4
"""An image keeps this many pixels for each that the network sees. More would alias in `cut_crop`, and fewer
would blur the crops that zoom in. A guess."""


class Colouring(NamedTuple):
    """How a pixel's values become the network's three inputs."""

    curve: np.ndarray
    """(256,) float32 tone curve, which applies first."""
    matrix: np.ndarray
    """(3, 4) float32: each input's weights for red, green and blue, and its offset."""


def colouring(curve: np.ndarray, mixing: np.ndarray, offset: np.ndarray) -> Colouring:
    """A change of colour by a (3, 3) `mixing` and a (3,) `offset`, followed by ImageNet's standardisation."""
    matrix = np.column_stack([mixing, offset - IMAGENET_MEAN]) / IMAGENET_STD[:, None]
    return Colouring(curve.astype(np.float32), matrix.astype(np.float32))


TRUE_COLOURS = colouring(np.arange(256), np.eye(3), np.zeros(3))


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """(..., 3) from (..., channel). Fewer channels are repeated, and more are averaged in three groups."""
    channels = pixels.shape[-1]
    if channels <= 3:
        return pixels[..., np.arange(3) % channels]
    groups = [pixels[..., first::3].mean(-1, dtype=np.float32) for first in range(3)]
    return np.stack(groups, -1).astype(pixels.dtype)


class CropSource(NamedTuple):
    """An image, made ready for `cut_crop`."""

    pixels: np.ndarray
    """uint8 (y, x, 1 or 3), smoothed and shrunk if the network sees it much smaller."""
    size: np.ndarray
    """The image's own (width, height). All coordinates refer to that."""

    @classmethod
    def of(cls, image: np.ndarray, scale: float) -> CropSource:
        """For crops in which the image is enlarged by about `scale`."""
        size = np.array(image.shape[1::-1], float)
        if image.shape[2] not in (1, 3):
            image = as_rgb(image)
        if scale * _OVERSAMPLING < 1:
            width, height = np.ceil(size * scale * _OVERSAMPLING).astype(int)
            picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
            shrunk = picture.resize((width, height), Image.Resampling.BILINEAR)
            image = np.asarray(shrunk).reshape(height, width, -1)
        return cls(as_pixels(image), size)


def cut_crop(
    source: CropSource, centre: np.ndarray, axes: np.ndarray, colours: Colouring, out: np.ndarray
) -> None:
    """Fill the float32 (y, x, 3) `out`. What lies beyond the image becomes 0, a middle grey.

    `centre` is the (x, y) in the image of the crop's middle. The columns of the (2, 2) `axes` are the steps
    in the image for one pixel to the right in the crop, and for one pixel down.
    """
    shrinkage = source.pixels.shape[1::-1] / source.size
    _resample(source.pixels, centre * shrinkage, axes * shrinkage[:, None], *colours, out)


@kernel
def _resample(
    pixels: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    curve: np.ndarray,
    matrix: np.ndarray,
    out: np.ndarray,
) -> None:
    height, width, channels = pixels.shape
    rgb = np.empty(3, np.float32)
    for row in range(out.shape[0]):
        down = row + 0.5 - out.shape[0] / 2
        for column in range(out.shape[1]):
            across = column + 0.5 - out.shape[1] / 2
            x = centre[0] + axes[0, 0] * across + axes[0, 1] * down
            y = centre[1] + axes[1, 0] * across + axes[1, 1] * down
            if not (0 <= x <= width and 0 <= y <= height):
                out[row, column] = 0
                continue
            # Bilinear interpolation between the centres of four pixels.
            x = max(x - 0.5, 0.0)
            y = max(y - 0.5, 0.0)
            left = int(x)
            top = int(y)
            right = min(left + 1, width - 1)
            bottom = min(top + 1, height - 1)
            x -= left
            y -= top
            for channel in range(channels):
                above = pixels[top, left, channel] * (1 - x) + pixels[top, right, channel] * x
                below = pixels[bottom, left, channel] * (1 - x) + pixels[bottom, right, channel] * x
                rgb[channel] = curve[int(above * (1 - y) + below * y + 0.5)]
            for channel in range(channels, 3):
                rgb[channel] = rgb[0]
            for channel in range(3):
                mixed = (
                    matrix[channel, 0] * rgb[0] + matrix[channel, 1] * rgb[1] + matrix[channel, 2] * rgb[2]
                )
                out[row, column, channel] = mixed + matrix[channel, 3]
