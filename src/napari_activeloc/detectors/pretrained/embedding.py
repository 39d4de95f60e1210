"""Crops described by a frozen backbone, so that like crops get like vectors. Importing it imports torch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.detectors.common.dihedral import IDENTITY, transform_image
from napari_activeloc.detectors.pretrained import download
from napari_activeloc.detectors.pretrained.backbones import (
    SIDE_MULTIPLE,
    Backbone,
    FeatureLevels,
    load_backbone,
)
from napari_activeloc.detectors.pretrained.download import EMBEDDING_LENGTH
from napari_activeloc.detectors.pretrained.pixels import IMAGENET_MEAN, IMAGENET_STD, as_rgb
from napari_activeloc.detectors.pretrained.runtime import map_on, on_best_device

_BATCH = 16
"""Crops in one piece of work. More are hardly quicker, and delay the next call of `progress`."""
_BATCHES_AT_ONCE = 2


def embed_crops(
    crops: np.ndarray, progress: Progress = silent, views: Sequence[int] = (IDENTITY,)
) -> np.ndarray:
    """float32 (n, EMBEDDING_LENGTH) for uint8 (n, y, x, channel) crops whose sides are multiples of 32.

    A row holds the first three stages of ConvNeXt-atto, each pooled in four ways, and the mean of the last.
    It is the mean over the dihedral transforms in `views`. The columns' ranges differ, so standardise them
    first. On a CPU a row depends on its crop alone.
    The first call downloads the weights: `download.notice(download.CONVNEXT_ATTO)` announces that.
    """
    if crops.ndim != 4 or any(side == 0 or side % SIDE_MULTIPLE for side in crops.shape[1:3]):
        raise ValueError(f"Crops must be (n, y, x, channel) in multiples of 32 pixels, not {crops.shape}.")

    path = download.weights_file(download.CONVNEXT_ATTO, lambda _: progress(0))
    viewed = [transform_image(crop, view) for crop in crops for view in views]

    def embed_all(device: torch.device, progress: Progress) -> np.ndarray:
        backbone = load_backbone(path, device)

        def embed_batch(start: int) -> np.ndarray:
            batch = np.array(viewed[start : start + _BATCH])
            # Every batch is full, since torch rounds differently for different shapes.
            pixels = np.zeros((_BATCH, *crops.shape[1:3], 3), np.float32)
            pixels[: len(batch)] = (as_rgb(batch) - IMAGENET_MEAN) / IMAGENET_STD
            parts = _pooled_stages(backbone, torch.tensor(pixels, device=device).permute(0, 3, 1, 2))
            return torch.cat(parts, 1)[: len(batch)].cpu().numpy()

        rows = [np.empty((0, EMBEDDING_LENGTH), np.float32)]
        starts = range(0, len(viewed), _BATCH)
        for first in range(0, len(starts), _BATCHES_AT_ONCE):
            progress(first / len(starts))
            rows += map_on(device, embed_batch, starts[first : first + _BATCHES_AT_ONCE])
        return np.vstack(rows)

    return on_best_device(embed_all, progress).reshape(len(crops), len(views), EMBEDDING_LENGTH).mean(1)


def _pooled_stages(backbone: Backbone, pixels: torch.Tensor) -> list[torch.Tensor]:
    *stages, last = backbone.features(pixels, FeatureLevels(stride=4, deep=True), {})
    pooled = [part for stage in stages for part in (*_means(stage), *_spread_and_maximum(stage))]
    return [*pooled, last.mean((2, 3))]


def _means(stage: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the whole map, and of its middle half."""
    return stage.mean((2, 3)), _middle(stage).mean((2, 3))


def _spread_and_maximum(stage: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the map's middle half."""
    middle = _middle(stage)
    deviations = middle - middle.mean((2, 3), keepdim=True)
    return deviations.square().mean((2, 3)).sqrt(), middle.amax((2, 3))


def _middle(stage: torch.Tensor) -> torch.Tensor:
    height, width = stage.shape[2:]
    return stage[:, :, height // 4 : height - height // 4, width // 4 : width - width // 4]
