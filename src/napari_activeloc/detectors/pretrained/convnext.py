"""ConvNeXt (Liu et al., CVPR 2022) in plain torch, run straight from weights named as timm names them."""

from __future__ import annotations

from itertools import count

import torch
from torch import Tensor
from torch.nn import functional

from napari_activeloc.detectors.pretrained.runtime import Weights

STAGES = 4


def convnext_stages(weights: Weights, pixels: Tensor, stages: int = STAGES) -> list[Tensor]:
    """The outputs of the first `stages` stages, at strides 4, 8, 16 and 32.

    `pixels` and the outputs are (n, channel, y, x), and are quickest with the channels last in memory.
    """
    values = _layer_norm(weights, _convolve(weights, pixels, "stem.0", stride=4), "stem.1")
    outputs = []
    for stage in range(stages):
        if stage:
            values = _layer_norm(weights, values, f"stages.{stage}.downsample.0")
            values = _convolve(weights, values, f"stages.{stage}.downsample.1", stride=2)
        for block in count():
            name = f"stages.{stage}.blocks.{block}"
            if f"{name}.norm.weight" not in weights:
                break
            values = _block(weights, values, name)
        outputs.append(values)
    return outputs


def _block(weights: Weights, values: Tensor, name: str) -> Tensor:
    """A depthwise 7x7 convolution and a two-layer perceptron, added to the input."""
    inner = _convolve(weights, values, f"{name}.conv_dw", padding=3, groups=values.shape[1])
    inner = _layer_norm(weights, inner, f"{name}.norm").permute(0, 2, 3, 1)
    inner = functional.gelu(_linear(weights, inner, f"{name}.mlp.fc1"))
    inner = _linear(weights, inner, f"{name}.mlp.fc2")
    return torch.addcmul(values.permute(0, 2, 3, 1), inner, weights[f"{name}.gamma"]).permute(0, 3, 1, 2)


def _convolve(weights: Weights, values: Tensor, name: str, **options: int) -> Tensor:
    return functional.conv2d(values, weights[f"{name}.weight"], weights[f"{name}.bias"], **options)


def _linear(weights: Weights, values: Tensor, name: str) -> Tensor:
    # The smallest ConvNeXts store these layers as 1x1 convolutions.
    return functional.linear(values, weights[f"{name}.weight"].flatten(1), weights[f"{name}.bias"])


def _layer_norm(weights: Weights, values: Tensor, name: str) -> Tensor:
    """Over the channels of each position."""
    gain = weights[f"{name}.weight"]
    normalised = functional.layer_norm(
        values.permute(0, 2, 3, 1), gain.shape, gain, weights[f"{name}.bias"], eps=1e-6
    )
    return normalised.permute(0, 3, 1, 2)
