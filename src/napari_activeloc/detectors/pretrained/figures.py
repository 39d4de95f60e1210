"""The network that tells mitotic figures from other dark spots.

`tools/train_mitoses.py` makes its weights.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from napari_activeloc.detectors.pretrained.convnext import convnext_stages
from napari_activeloc.detectors.pretrained.pixels import TRUE_COLOURS, CropSource, cut_crop
from napari_activeloc.detectors.pretrained.runtime import Weights, map_on, moved, on_best_device

SIDE = 64
ZOOM = 1.15
"""A crop's side in the network's pixels, and the image's pixels in each of those."""
_BATCH = 32


def figure_features(weights: Weights, crops: Tensor) -> Tensor:
    """For standardised (n, 3, SIDE, SIDE) crops: the third stage's middle, all of it, and the log odds."""
    features = convnext_stages(weights, crops, 3)[-1]
    pooled = torch.cat([features[:, :, 1:3, 1:3].mean((2, 3)), features.mean((2, 3))], 1)
    pooled = functional.layer_norm(pooled, pooled.shape[1:])
    return torch.cat([pooled, functional.linear(pooled, weights["out.weight"], weights["out.bias"])], 1)


def figure_log_odds(weights: Weights, crops: Tensor) -> Tensor:
    return figure_features(weights, crops)[:, -1]


@cache
def load_weights(path: Path) -> Weights:
    return {name: tensor.float() for name, tensor in load_file(path).items()}


def describe_spots(weights: Weights, image: np.ndarray, spots: np.ndarray, turns: int = 0) -> np.ndarray:
    """The `figure_features` of each (x, y), with its crop turned by so many right angles."""
    source = CropSource.of(image, 1)
    axes = ZOOM * np.linalg.matrix_power(np.array([[0.0, -1], [1, 0]]), turns)

    def score(device: torch.device) -> np.ndarray:
        on_device = moved(weights, device)

        @torch.no_grad()
        def of_batch(start: int) -> np.ndarray:
            some = spots[start : start + _BATCH]
            crops = np.zeros((len(some), SIDE, SIDE, 3), np.float32)
            for spot, crop in zip(some, crops, strict=True):
                cut_crop(source, spot, axes, TRUE_COLOURS, crop)
            return (
                figure_features(on_device, torch.tensor(crops, device=device).permute(0, 3, 1, 2))
                .cpu()
                .numpy()
            )

        return np.concatenate(
            [
                np.empty((0, weights["out.weight"].shape[1] + 1)),
                *map_on(device, of_batch, range(0, len(spots), _BATCH)),
            ]
        )

    return on_best_device(lambda device, _: score(device))
