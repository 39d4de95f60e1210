"""Image layers for a set of frames, read one frame at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from napari.layers import Image

from napari_activeloc.images import LazyStack

_COLOURS = ("green", "magenta", "cyan", "yellow", "blue", "red")
_SAMPLED_SIDE = 300
"""Pixels along each side from which the contrast is set. More would slow each change of frame."""
_SAMPLED_PLANES = 8
_CONTRAST_TOLERANCE = 0.25
"""Limits that are off by less than this share of their range stay, so that a movie does not flicker."""


class AutoContrast:
    """Keeps each frame of a layer readable, until the user sets the contrast by hand."""

    def __init__(self, layer: Image) -> None:
        self._layer = layer
        self._limits = list(layer.contrast_limits)

    def follow(self, frame: int, width: int, height: int) -> None:
        layer = self._layer
        if layer.rgb or list(layer.contrast_limits) != self._limits:
            return
        coarsest = layer.data[-1] if layer.multiscale else layer.data
        rows, columns = np.ceil(np.array([height, width]) / coarsest.downsample).astype(int)
        low, high = contrast_limits(_picture(coarsest, frame)[:rows, :columns])
        if np.abs(np.subtract(self._limits, [low, high])).max() > _CONTRAST_TOLERANCE * (high - low):
            layer.contrast_limits = (low, high)
            self._limits = list(layer.contrast_limits)


def arrays_of(stack: LazyStack) -> list[LazyStack]:
    """One for grey or 8-bit colour, otherwise one for each channel."""
    channels = stack.canvas.channels
    if channels == 1 or (channels == 3 and stack.dtype == np.uint8):
        return [stack]
    return [stack.channel(channel) for channel in range(channels)]


def as_layer_data(array: LazyStack) -> Any:
    """A slide's is a pyramid, of which napari reads only what is in view."""
    levels = array.levels
    return levels if len(levels) > 1 else array


def layer_data(
    stack: LazyStack, name: str, channel_names: tuple[str, ...]
) -> list[tuple[Any, dict[str, Any], str]]:
    """As napari's readers return it."""
    layers = []
    arrays = arrays_of(stack)
    for channel, array in enumerate(arrays):
        is_colour = array.ndim > len(array.axis_labels)
        options: dict[str, Any] = {
            "name": name,
            "rgb": is_colour,
            "multiscale": len(array.levels) > 1,
            "cache": False,
            "axis_labels": array.axis_labels,
            "contrast_limits": (0, 255) if is_colour else contrast_limits(_picture(array.levels[-1], 0)),
        }
        if len(arrays) > 1:
            title = channel_names[channel] if channel < len(channel_names) else f"channel {channel + 1}"
            options["name"] = f"{name} {title}"
            options["blending"] = "additive"
            options["colormap"] = _COLOURS[channel % len(_COLOURS)]
        layers.append((as_layer_data(array), options, "image"))
    return layers


def _picture(array: LazyStack, frame: int) -> np.ndarray:
    """The frame or, of a z stack, the projection of a few planes: any one of them may be empty."""
    sliders = array.sliders
    index = sliders.index_of(frame)
    if sliders.plane_at(index) is None or sliders.labels[-1:] != ("z",):
        return array[index]
    step = sliders.shape[-1] // _SAMPLED_PLANES + 1
    return array[(*index[:-1], slice(step // 2, None, step))].max(0)


def contrast_limits(image: np.ndarray) -> tuple[float, float]:
    sample = image[:: image.shape[0] // _SAMPLED_SIDE + 1, :: image.shape[1] // _SAMPLED_SIDE + 1]
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite, [0.05, 99.95]).tolist() if finite.size else (0, 0)
    return (low, high) if high > low else (low, low + 255)
