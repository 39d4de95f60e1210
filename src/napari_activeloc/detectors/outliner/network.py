"""A U-Net of about 210,000 weights, written once for NumPy's arrays and for torch's tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

Weights = Mapping[str, Any]
Convolution = Callable[[Any, Any], Any]
"""Of (n, y, x, channel) maps with a (9 * channel, out) kernel, padded with zeros."""

_SHIPPED = Path(__file__).parents[2] / "weights" / "outlines.safetensors"
_FINE, _MIDDLE, _COARSE = 24, 48, 72
LAYERS = {
    "in": (9 * 8, _FINE),
    "fine": (9 * _FINE, _FINE),
    "to_middle": (4 * _FINE, _MIDDLE),
    "middle_1": (9 * _MIDDLE, _MIDDLE),
    "middle_2": (9 * _MIDDLE, _MIDDLE),
    "to_coarse": (4 * _MIDDLE, _COARSE),
    "coarse_1": (9 * _COARSE, _COARSE),
    "coarse_2": (9 * _COARSE, _COARSE),
    "from_coarse": (_COARSE, 4 * _MIDDLE),
    "middle_3": (9 * _MIDDLE, _MIDDLE),
    "from_middle": (_MIDDLE, 4 * _FINE),
    "fine_2": (9 * _FINE, _FINE),
    "fine_3": (9 * _FINE, _FINE),
    "out": (_FINE, 4),
}
"""The inputs and outputs of each."""


@cache
def shipped_weights() -> Weights:
    return {name: each.astype(np.float32) for name, each in load_file(_SHIPPED).items()}


def _convolve_arrays(maps: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    count, height, width, channels = maps.shape
    padded = np.zeros((count, height + 2, width + 2, channels), np.float32)
    padded[:, 1:-1, 1:-1] = maps
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).transpose(0, 1, 2, 4, 5, 3)
    return (windows.reshape(-1, len(kernel)) @ kernel).reshape(count, height, width, -1)


def log_odds(weights: Weights, crops: Any, convolve: Convolution = _convolve_arrays) -> Any:
    """For (n, side, side, 2) crops, whether each pixel belongs to the boxed object."""

    def dense(name: str, maps: Any) -> Any:
        flat = maps.reshape(-1, maps.shape[-1]) @ weights[name] + weights[f"{name}.bias"]
        return flat.reshape(*maps.shape[:-1], -1)

    def convolved(name: str, maps: Any) -> Any:
        return convolve(maps, weights[name]) + weights[f"{name}.bias"]

    def refined(maps: Any, *names: str) -> Any:
        for name in names:
            maps = maps + convolved(name, maps.clip(min=0))
        return maps.clip(min=0)

    fine = refined(convolved("in", _halved(crops)), "fine")
    middle = refined(dense("to_middle", _halved(fine)), "middle_1", "middle_2")
    coarse = refined(dense("to_coarse", _halved(middle)), "coarse_1", "coarse_2")
    middle = refined(middle + _doubled(dense("from_coarse", coarse)), "middle_3")
    fine = refined(fine + _doubled(dense("from_middle", middle)), "fine_2", "fine_3")
    return _doubled(dense("out", fine))[..., 0]


def _halved(maps: Any) -> Any:
    """Each block of 2 × 2 pixels becomes one, with four times the channels."""
    count, height, width, _ = maps.shape
    blocks = maps.reshape(count, height // 2, 2, width // 2, -1).swapaxes(2, 3)
    return blocks.reshape(count, height // 2, width // 2, -1)


def _doubled(maps: Any) -> Any:
    count, height, width, _ = maps.shape
    return maps.reshape(count, height, width, 2, -1).swapaxes(2, 3).reshape(count, 2 * height, 2 * width, -1)
