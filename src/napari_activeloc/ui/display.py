"""Image layers for a set of frames, read one frame at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from napari_activeloc.images import LazyStack

_COLOURS = ("green", "magenta", "cyan", "yellow", "blue", "red")


class _Channel:
    """One channel of a stack, as lazy as the stack."""

    def __init__(self, stack: LazyStack, channel: int) -> None:
        self._stack, self._channel = stack, channel
        self.shape, self.dtype, self.ndim = stack.shape[:3], stack.dtype, 3
        self.size = stack.size // stack.shape[3]

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._stack[index][..., self._channel]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def arrays_of(stack: LazyStack) -> list[Any]:
    """One for grey or 8-bit colour, otherwise one for each channel."""
    if stack.ndim == 3 or (stack.shape[3] == 3 and stack.dtype == np.uint8):
        return [stack]
    return [_Channel(stack, channel) for channel in range(stack.shape[3])]


def layer_data(
    stack: LazyStack, name: str, channel_names: tuple[str, ...]
) -> list[tuple[Any, dict[str, Any], str]]:
    layers, arrays = [], arrays_of(stack)
    for n, array in enumerate(arrays):
        options: dict[str, Any] = {"name": name, "rgb": array.ndim == 4, "multiscale": False, "cache": False}
        options["axis_labels"] = ("frame", "y", "x")
        options["contrast_limits"] = (0, 255) if array.ndim == 4 else _limits(array[0])
        if len(arrays) > 1:
            title = channel_names[n] if n < len(channel_names) else f"channel {n + 1}"
            options |= {
                "name": f"{name} {title}",
                "blending": "additive",
                "colormap": _COLOURS[n % len(_COLOURS)],
            }
        layers.append((array, options, "image"))
    return layers


def _limits(image: np.ndarray) -> tuple[float, float]:
    sample = image[:: image.shape[0] // 500 + 1, :: image.shape[1] // 500 + 1]
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite, [0.05, 99.95]).tolist() if finite.size else (0, 0)
    return (low, high) if high > low else (low, low + 255)
