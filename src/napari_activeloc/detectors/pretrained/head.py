"""The small network that learns: from the backbone's features, a score and a box for each finest cell."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]

_WIDTHS = (48, 80, 128)
_RARE = -3.0
"""The log odds at which scores start."""


def weight_shapes(depths: list[int], stride: int) -> dict[str, tuple[int, ...]]:
    """`depths` are the channels of the backbone's levels. Coarser levels can afford to be wider."""
    widths = _WIDTHS[stride > 8 :]
    kernels = {"last": (widths[0], widths[0], 3, 3), "out": (5, widths[0], 1, 1)}
    for level, (depth, width) in enumerate(zip(depths, widths, strict=False)):
        kernels |= {f"in{level}": (width, depth, 1, 1), f"mix{level}": (width, width, 3, 3)}
        if level:
            kernels |= {f"down{level}": (widths[level - 1], width, 1, 1)}
    return kernels | {f"{name}.bias": shape[:1] for name, shape in kernels.items()}


def untrained(depths: list[int], stride: int, rng: np.random.Generator) -> Weights:
    weights = {}
    for name, shape in weight_shapes(depths, stride).items():
        spread = 0 if name == "out" or name.endswith("bias") else np.prod(shape[1:]) ** -0.5
        weights[name] = torch.from_numpy(rng.normal(0, spread, shape).astype(np.float32))
    weights["out.bias"][0] = _RARE
    return weights


def forward(weights: Weights, levels: list[Tensor]) -> Tensor:
    """(n, y, x, 5) from (n, y, x, channel) levels: log odds, the centre's offset, log width and height."""

    def layer(values: Tensor, name: str) -> Tensor:
        kernel = weights[name]
        return functional.conv2d(values, kernel, weights[f"{name}.bias"], padding=kernel.shape[-1] // 2)

    from_above: Tensor | float = 0.0
    for level in reversed(range(len(levels))):
        values = (layer(levels[level].permute(0, 3, 1, 2), f"in{level}") + from_above).relu()
        values = values + layer(values, f"mix{level}").relu()
        if level:
            from_above = functional.interpolate(
                layer(values, f"down{level}"), scale_factor=2, mode="bilinear"
            )
    return layer(values + layer(values, "last").relu(), "out").permute(0, 2, 3, 1)


def boxes_of(outputs: Tensor, unit: float) -> Tensor:
    """Edges in cells, counted from each cell's own centre. `unit` is a typical object's side."""
    sizes = unit * outputs[..., 3:].clamp(-4, 4).exp()
    centres = outputs[..., 1:3] * sizes / 2
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def loss(outputs: Tensor, heat: Tensor, weight: Tensor, boxes: Tensor, unit: float) -> Tensor:
    """Scores should follow `heat` if the box is right. Boxes should overlap `boxes` where it is warm."""
    warm = heat > 0.1
    found, wanted = boxes_of(outputs[warm], unit), boxes[warm]
    common = (found[:, 2:].minimum(wanted[:, 2:]) - found[:, :2].maximum(wanted[:, :2])).clamp(min=0).prod(1)
    sides = wanted[:, 2:] - wanted[:, :2]
    overlap = common / ((found[:, 2:] - found[:, :2]).prod(1) + sides.prod(1) - common)
    distance = ((found - wanted).abs() / sides.repeat(1, 2)).mean(1).log1p()
    target = heat.clone()
    target[warm] *= ((overlap.detach() - 0.2) / 0.4).clamp(0.3, 1)
    odds = outputs[..., 0]
    focus = (odds.sigmoid() - target).square()
    scoring = weight * focus * functional.binary_cross_entropy_with_logits(odds, target, reduction="none")
    mass = (heat * weight)[warm]
    return (2 * scoring.sum() + (mass * (1 - overlap + distance)).sum()) / (mass.sum() + len(outputs) / 2)
