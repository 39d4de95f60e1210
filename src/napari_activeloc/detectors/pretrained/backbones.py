"""Pretrained networks behind one interface: pixels in, feature maps at several strides out."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.detectors.pretrained.convnext import convnext_stages
from napari_activeloc.detectors.pretrained.dinov2 import Dinov2
from napari_activeloc.detectors.pretrained.resnet import ResNet
from napari_activeloc.detectors.pretrained.runtime import Weights

SIDE_MULTIPLE = 32
"""The sides of a backbone's input are multiples of this."""


class FeatureLevels(NamedTuple):
    """Which feature maps are wanted. Each has twice the stride of the one before."""

    stride: int
    """Input pixels along one cell of the finest map."""
    deep: bool
    """Whether they go on to stride 32, which knows most about large objects, or end at 16."""


class TunedBackbone:
    """A ConvNeXt, which is small enough to be fine-tuned on a CPU."""

    strides = (4,)

    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def tunable(self, levels: FeatureLevels) -> Weights:
        """The weights that training changes.

        The first stage and the depthwise filters stay as they are. Their gradients took two fifths of the
        backbone's time, which is better spent on more steps.
        """
        stages = ("stages.1", "stages.2", "stages.3") if levels.deep else ("stages.1", "stages.2")
        return {
            name: tensor
            for name, tensor in self.weights.items()
            if name.startswith(stages) and "conv_dw" not in name
        }

    def features(self, pixels: Tensor, levels: FeatureLevels, tuned: Weights) -> list[Tensor]:
        """(n, channel, y, x) maps, finest first. Weights in `tuned` replace the pretrained ones."""
        return convnext_stages(self.weights | tuned, pixels, 4 if levels.deep else 3)


class FrozenBackbone:
    """A ResNet or a DINOv2, on which only the head learns."""

    strides = (8, 16)

    def __init__(self, network: ResNet | Dinov2) -> None:
        self.network = network

    def tunable(self, levels: FeatureLevels) -> Weights:
        return {}

    def features(self, pixels: Tensor, levels: FeatureLevels, tuned: Weights) -> list[Tensor]:
        if self.network.zoom != 1:
            pixels = functional.interpolate(pixels, scale_factor=self.network.zoom, mode="bilinear")
        return self.features_of_zoomed(pixels, levels)

    def features_of_zoomed(self, pixels: Tensor, levels: FeatureLevels) -> list[Tensor]:
        """As `features`, for pixels that are already resized by the network's `zoom`."""
        maps = self.network(pixels, levels.deep)
        if levels.stride == 8:
            return maps
        return [torch.cat([functional.avg_pool2d(maps[0], 2), maps[1]], 1), *maps[2:]]


Backbone = TunedBackbone | FrozenBackbone


@lru_cache(2)
def load_backbone(path: Path, device: torch.device) -> Backbone:
    """The kind of network is told from the names of its weights, and tried on a small image."""
    try:
        weights = {name: tensor.to(torch.float32, copy=True) for name, tensor in load_file(path).items()}
        backbone = _backbone_from(weights, path)
        feature_channels(backbone, FeatureLevels(backbone.strides[0], deep=True))
    except (SafetensorError, OSError, LookupError, RuntimeError) as error:
        raise ActiveLocError(
            f"{path} is damaged, or is not a timm ConvNeXt, a timm ResNet or a DINOv2 ({error!s:.100})."
        ) from error
    if device.type == "cpu":
        return backbone
    return _backbone_from({name: tensor.to(device) for name, tensor in weights.items()}, path)


def feature_channels(backbone: Backbone, levels: FeatureLevels) -> list[int]:
    """The depth of each feature map, for a backbone on the CPU."""
    pixels = torch.zeros(1, 3, SIDE_MULTIPLE, SIDE_MULTIPLE, dtype=torch.float32)
    return [level.shape[1] for level in backbone.features(pixels, levels, {})]


def _backbone_from(weights: Weights, path: Path) -> Backbone:
    if "embeddings.register_tokens" in weights:
        raise ActiveLocError(
            f"{path} is a DINOv2 with registers, which cannot be used. Choose one without, such as "
            "facebook/dinov2-small."
        )
    if "embeddings.cls_token" in weights:
        return FrozenBackbone(Dinov2(weights))
    if "stages.0.blocks.0.conv_dw.weight" in weights:
        return TunedBackbone(weights)
    return FrozenBackbone(ResNet(weights))
