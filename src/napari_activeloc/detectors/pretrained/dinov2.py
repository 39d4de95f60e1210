"""A frozen DINOv2 vision transformer (Oquab et al. 2023), from weights named as transformers names them."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

_PATCH = 14
_HEAD_WIDTH = 64


class Dinov2:
    """The transformer as a backbone that does not learn. It has the interface of `ResNet`."""

    multiple = 2 * _PATCH
    zoom = _PATCH / 16

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self._weights = weights
        self._layers = sum(name.endswith(".norm1.weight") for name in weights)

    def __call__(self, image: Tensor, deep: bool) -> list[Tensor]:
        """As a ResNet's. The patches' own pixels stand in for the finest features."""
        kernel, bias = self._pair("embeddings.patch_embeddings.projection")
        patches = functional.conv2d(image, kernel, bias, _PATCH)
        grid = patches.shape[2:]
        tokens = torch.cat([self._weights["embeddings.cls_token"], patches.flatten(2).mT], 1) + self._places(
            grid
        )
        last = self._layers * (5 if deep else 3) // 6
        maps = []
        for layer in range(last):
            tokens = self._layer(tokens, f"encoder.layer.{layer}")
            if layer + 1 in (last // 2, last):
                maps.append(functional.layer_norm(tokens[:, 1:], tokens.shape[2:]).mT.unflatten(2, grid))
        levels = [functional.pixel_unshuffle(image, _PATCH // 2), torch.cat(maps, 1)]
        return levels + [functional.avg_pool2d(maps[-1], 2)] * deep

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _places(self, grid: torch.Size) -> Tensor:
        places = self._weights["embeddings.position_embeddings"]
        side = math.isqrt(places.shape[1] - 1)
        stretched = functional.interpolate(places[:, 1:].mT.unflatten(2, (side, side)), grid, mode="bicubic")
        return torch.cat([places[:, :1], stretched.flatten(2).mT], 1)

    def _layer(self, tokens: Tensor, name: str) -> Tensor:
        def linear(values: Tensor, part: str) -> Tensor:
            return functional.linear(values, *self._pair(f"{name}.{part}"))

        def normalised(part: str) -> Tensor:
            return functional.layer_norm(tokens, tokens.shape[2:], *self._pair(f"{name}.{part}"), eps=1e-6)

        seen = normalised("norm1")
        query, key, value = (
            linear(seen, f"attention.attention.{part}").unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self._weights[f"{name}.layer_scale1.lambda1"] * linear(
            attended, "attention.output.dense"
        )
        mixed = linear(functional.gelu(linear(normalised("norm2"), "mlp.fc1")), "mlp.fc2")
        return tokens + self._weights[f"{name}.layer_scale2.lambda1"] * mixed
