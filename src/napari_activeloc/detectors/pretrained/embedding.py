"""Crops described by the frozen ConvNeXt, so that like crops get like vectors. Importing it imports torch."""

from __future__ import annotations

import numpy as np
import torch

from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.detectors.pretrained import download
from napari_activeloc.detectors.pretrained.backbones import SIDE_MULTIPLE, FeatureLevels, load_backbone
from napari_activeloc.detectors.pretrained.pixels import IMAGENET_MEAN, IMAGENET_STD, as_rgb
from napari_activeloc.detectors.pretrained.runtime import map_on, on_best_device

DEEP_LENGTH = 320
"""So many columns at the end of a row come from the last stage, which knows whole things."""
EMBEDDING_LENGTH = 4 * (40 + 80 + 160) + DEEP_LENGTH

_BATCH = 16
"""Crops in one piece of work. More are hardly quicker, and delay the next call of `progress`."""
_BATCHES_AT_ONCE = 2


def embed_crops(crops: np.ndarray, progress: Progress = silent) -> np.ndarray:
    """float32 (n, EMBEDDING_LENGTH) for uint8 (n, y, x, channel) crops whose sides are multiples of 32.

    A row holds the first three stages of ConvNeXt-atto, each pooled in four ways, and the mean of the last.
    Their ranges differ, so standardise the columns first. On a CPU a row depends on its crop alone.
    The first call downloads the weights: `download.notice(download.CONVNEXT_ATTO)` announces that.
    """
    if crops.ndim != 4 or any(side == 0 or side % SIDE_MULTIPLE for side in crops.shape[1:3]):
        raise ValueError(f"Crops must be (n, y, x, channel) in multiples of 32 pixels, not {crops.shape}.")
    path = download.weights_file(download.CONVNEXT_ATTO, lambda _: progress(0))

    def embed_all(device: torch.device) -> np.ndarray:
        backbone = load_backbone(path, device)

        def embed_batch(start: int) -> np.ndarray:
            batch = crops[start : start + _BATCH]
            # Every batch is full, since torch rounds differently for different shapes.
            pixels = np.zeros((_BATCH, *crops.shape[1:3], 3), np.float32)
            pixels[: len(batch)] = (as_rgb(batch) - IMAGENET_MEAN) / IMAGENET_STD
            inputs = torch.tensor(pixels, device=device).permute(0, 3, 1, 2)
            stages = backbone.features(inputs, FeatureLevels(stride=4, deep=True), {})
            pooled = [*map(_pooled, stages[:-1]), stages[-1].mean((2, 3))]
            return torch.cat(pooled, 1)[: len(batch)].cpu().numpy()

        rows = [np.empty((0, EMBEDDING_LENGTH), np.float32)]
        starts = range(0, len(crops), _BATCH)
        for first in range(0, len(starts), _BATCHES_AT_ONCE):
            progress(first / len(starts))
            rows += map_on(device, embed_batch, starts[first : first + _BATCHES_AT_ONCE])
        return np.vstack(rows)

    return on_best_device(embed_all)


def _pooled(stage: torch.Tensor) -> torch.Tensor:
    """The mean of the whole map, then the mean, spread and maximum of its middle half."""
    height, width = stage.shape[2:]
    middle = stage[:, :, height // 4 : height - height // 4, width // 4 : width - width // 4]
    mean = middle.mean((2, 3))
    spread = (middle - mean[:, :, None, None]).square().mean((2, 3)).sqrt()
    return torch.cat([stage.mean((2, 3)), mean, spread, middle.amax((2, 3))], 1)
