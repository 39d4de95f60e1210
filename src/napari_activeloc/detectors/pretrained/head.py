"""The head: a feature pyramid (Lin et al., CVPR 2017) that ends in CenterNet's outputs (Zhou et al. 2019).

From the coarsest feature map down, each is standardised, narrowed, added to the enlarged level above and
mixed by a 3x3 convolution. Each cell of the finest level then gives five numbers for each class: the log odds
that an object is centred there, that centre's offset in half sides of the box, and the box's log width and
log height.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_activeloc.detectors.pretrained.runtime import Weights

OUTPUTS = 5

_WIDTHS = {4: 32, 8: 48, 16: 80, 32: 128}
"""Channels at each stride. Coarser levels have fewer cells, so they can afford to be wider."""
_PRIOR_LOG_ODDS = -3.0
"""Where scores start. Few cells are centres, and starting low keeps the first steps steady."""


def head_shapes(channels: list[int], stride: int, classes: int = 1) -> dict[str, tuple[int, ...]]:
    """The weights that learn, for feature maps of these `channels` of which the finest has this `stride`."""
    widths = [_WIDTHS[stride << level] for level in range(len(channels))]
    kernels = {"last": (widths[0], widths[0], 3, 3), "out": (classes * OUTPUTS, widths[0], 1, 1)}
    for level, (depth, width) in enumerate(zip(channels, widths, strict=True)):
        kernels[f"in{level}"] = (width, depth, 1, 1)
        kernels[f"mix{level}"] = (width, width, 3, 3)
        if level:
            kernels[f"down{level}"] = (widths[level - 1], width, 1, 1)
    return kernels | {f"{name}.bias": shape[:1] for name, shape in kernels.items()}


def untrained_head(channels: list[int], stride: int, rng: np.random.Generator) -> Weights:
    weights = {}
    for name, shape in head_shapes(channels, stride).items():
        starts_at_zero = name == "out" or name.endswith("bias")
        std = 0.0 if starts_at_zero else float(np.prod(shape[1:])) ** -0.5
        if name.startswith(("in", "down")):
            std *= 0.7  # these two are summed
        weights[name] = torch.tensor(rng.normal(0, std, shape), dtype=torch.float32)
    weights["out.bias"][0] = _PRIOR_LOG_ODDS
    return weights


def with_new_class(weights: Weights, log_size: float) -> Weights:
    """Its score starts low. Its boxes start as the first class's, enlarged by this logarithm."""
    kernel, bias = weights["out"][:OUTPUTS].clone(), weights["out.bias"][:OUTPUTS].clone()
    kernel[0] = 0
    bias[0] = _PRIOR_LOG_ODDS
    bias[3:] = log_size
    return weights | {
        "out": torch.cat([weights["out"], kernel]),
        "out.bias": torch.cat([weights["out.bias"], bias]),
    }


def with_classes(weights: Weights, places: list[int]) -> Weights:
    kept = {
        name: weights[name].unflatten(0, (-1, OUTPUTS))[places].flatten(0, 1) for name in ("out", "out.bias")
    }
    return weights | kept


def standardisation_shapes(channels: list[int]) -> dict[str, tuple[int, ...]]:
    return {f"{part}{level}": (depth,) for level, depth in enumerate(channels) for part in ("mean", "gain")}


def standardisation_for(features: list[Tensor]) -> Weights:
    """Means and gains that bring the channels of maps like these to a common range. They never learn."""
    weights = {}
    for level, values in enumerate(features):
        stds = values.std((0, 2, 3), correction=0)
        # A channel that is quiet in this sample may be loud elsewhere, so it is not amplified in full.
        floor = stds.mean() + 0.02 * values.square().mean().sqrt() + 1e-3
        weights[f"mean{level}"] = values.mean((0, 2, 3))
        weights[f"gain{level}"] = 2 / (stds + floor)
    return weights


def head_outputs(weights: Weights, features: list[Tensor]) -> Tensor:
    """(n, y, x, class * OUTPUTS) from (n, channel, y, x) feature maps, finest first."""

    def convolve(values: Tensor, name: str) -> Tensor:
        kernel = weights[name]
        return functional.conv2d(values, kernel, weights[f"{name}.bias"], padding=kernel.shape[-1] // 2)

    from_above: Tensor | float = 0.0
    for level in reversed(range(len(features))):
        centred = features[level] - weights[f"mean{level}"][:, None, None]
        standardised = centred * weights[f"gain{level}"][:, None, None]
        values = (convolve(standardised, f"in{level}") + from_above).relu()
        values = values + convolve(values, f"mix{level}").relu()
        if level:
            narrowed = convolve(values, f"down{level}")
            from_above = functional.interpolate(narrowed, scale_factor=2, mode="bilinear")
    values = values + convolve(values, "last").relu()
    return convolve(values, "out").permute(0, 2, 3, 1)


def predicted_edges(outputs: Tensor, typical_side: float) -> Tensor:
    """(..., 4) boxes in cells, counted from each cell's own centre. `typical_side` is in cells too."""
    sizes = typical_side * outputs[..., 3:].clamp(-4, 4).exp()
    centres = outputs[..., 1:3] * sizes / 2
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)
