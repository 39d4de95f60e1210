"""The frozen backbone's features of an image, as compact cached arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from threadpoolctl import ThreadpoolController
from torch.nn import functional

from napari_activeloc.core.compute import parallel_map
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.pretrained.dinov2 import Dinov2
from napari_activeloc.detectors.pretrained.resnet import ResNet

Item = TypeVar("Item")
Result = TypeVar("Result")
Backbone = ResNet | Dinov2

_MEAN, _SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
"""Of ImageNet's red, green and blue, on which the backbones were trained."""


@cache
def device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def side_by_side(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Each item on one core. Sums that torch shares between threads depend on how many there are."""
    if device().type != "cpu":
        return list(map(function, items))

    def alone(item: Item) -> Result:
        torch.get_num_threads()  # torch sets a thread's own count at its first call
        with _openmp().limit(limits=1):
            return function(item)

    return parallel_map(alone, items)


@lru_cache(1)
def load_backbone(path: Path) -> Backbone:
    try:
        weights = {name: tensor.float() for name, tensor in load_file(path, str(device())).items()}
        backbone = Dinov2(weights) if "embeddings.cls_token" in weights else ResNet(weights)
        backbone(torch.zeros(1, 3, backbone.multiple, backbone.multiple, device=device()), True)
    except (SafetensorError, OSError, LookupError, RuntimeError) as error:
        raise ActiveLocError(
            f"{path} is damaged, or is not a timm ResNet or a DINOv2 ({error!s:.100})."
        ) from error
    return backbone


class Grid(NamedTuple):
    """How an image is cut into cells."""

    scale: float
    """By which it is enlarged."""
    stride: int
    """Pixels of the enlarged image in one of the finest cells: 8, or 16 for large objects."""
    deep: bool
    """Whether the backbone's last stage is used, which knows most about large objects."""

    @property
    def cell(self) -> float:
        """In the image's own pixels."""
        return self.stride / self.scale


class Features(NamedTuple):
    levels: list[torch.Tensor]
    """int8 (y, x, channel), finest first. Each has half the rows and columns of the one before."""
    steps: list[torch.Tensor]
    """For each channel, what 1 stands for."""

    @property
    def nbytes(self) -> int:
        return sum(level.numel() for level in self.levels)

    @property
    def shape(self) -> tuple[int, int]:
        return self.levels[0].shape[0], self.levels[0].shape[1]

    def whole(self) -> list[torch.Tensor]:
        return [level * step for level, step in zip(self.levels, self.steps, strict=True)]


_CACHE: FeatureCache[Features] = FeatureCache(600 * 2**20)


def features_of(backbone: Path, image: np.ndarray, grid: Grid) -> Features:
    """The image is padded at the bottom and right to whole cells."""
    return _CACHE.get(image, (backbone, grid), lambda: _computed(load_backbone(backbone), image, grid))


@torch.no_grad()
def _computed(backbone: Backbone, image: np.ndarray, grid: Grid) -> Features:
    pixels = _as_rgb(torch.from_numpy(image.astype(np.float32)).to(device()))
    pixels = (pixels - pixels.new_tensor(_MEAN)) / pixels.new_tensor(_SPREAD)
    size = [max(round(side * grid.scale * backbone.zoom), 1) for side in image.shape[:2]]
    resized = functional.interpolate(
        pixels[None].permute(0, 3, 1, 2), size, mode="bilinear", antialias=grid.scale < 1
    )
    padded = functional.pad(resized, (0, -size[1] % backbone.multiple, 0, -size[0] % backbone.multiple))
    maps = backbone(padded.contiguous(memory_format=torch.channels_last), grid.deep)
    if grid.stride > 8:
        maps = [torch.cat([functional.avg_pool2d(maps[0], 2), maps[1]], 1), *maps[2:]]
    levels = [level[0].permute(1, 2, 0) for level in maps]
    steps = [level.abs().amax((0, 1)).clamp(min=1e-6) / 127 for level in levels]
    stored = [
        (level / step).round_().to(torch.int8).contiguous() for level, step in zip(levels, steps, strict=True)
    ]
    return Features([level.cpu() for level in stored], [step.cpu() for step in steps])


def _as_rgb(pixels: torch.Tensor) -> torch.Tensor:
    """Fewer channels are repeated, and more are shared out."""
    if pixels.shape[2] <= 3:
        return pixels[..., [channel % pixels.shape[2] for channel in range(3)]]
    return torch.stack([pixels[..., start::3].mean(2) for start in range(3)], 2)
