"""DETR (Carion et al., ECCV 2020) in plain torch, run straight from the weights on the hub.

The library that published them needs timm and torchvision for the ResNet, which is here already.
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from napari_activeloc.core.errors import DetectorUnavailableError
from napari_activeloc.detectors.pretrained.resnet import ResNet
from napari_activeloc.detectors.pretrained.runtime import map_on, on_best_device

_BACKBONE = "model.backbone.conv_encoder.model."
_HEADS = 8


class Detr:
    """One checkpoint on one device."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self._backbone = ResNet(
            {
                name.removeprefix(_BACKBONE): each
                for name, each in weights.items()
                if name.startswith(_BACKBONE)
            }
        )
        self._weights = {
            name.removeprefix("model."): each
            for name, each in weights.items()
            if not name.startswith(_BACKBONE)
        }

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """For a standardised (y, x, 3) image: each query's probabilities, and its centre and size from 0 to
        1.
        """
        features = self._backbone.stages(pixels[None].permute(0, 3, 1, 2), 4)[-1][0]
        memory = self._linear(features.flatten(1).T, "input_projection")
        places = _sine_positions(features.shape[1], features.shape[2], memory.shape[1]).to(memory.device)
        for layer in self._layers("encoder"):
            memory = self._attend(memory, places, memory, places, f"{layer}.self_attn")
            memory = self._feed_forward(memory, layer)
        queries = self._weights["query_position_embeddings.weight"]
        values = torch.zeros_like(queries)
        for layer in self._layers("decoder"):
            values = self._attend(values, queries, values, queries, f"{layer}.self_attn")
            values = self._attend(values, queries, memory, places, f"{layer}.encoder_attn")
            values = self._feed_forward(values, layer)
        values = self._normalise(values, "decoder.layernorm")
        hidden = self._linear(
            self._linear(values, "bbox_predictor.layers.0").relu(), "bbox_predictor.layers.1"
        ).relu()
        return self._linear(values, "class_labels_classifier").softmax(1), self._linear(
            hidden, "bbox_predictor.layers.2"
        ).sigmoid()

    def _layers(self, part: str) -> list[str]:
        names = (f"{part}.layers.{number}" for number in count())
        return list(takewhile(lambda name: f"{name}.fc1.weight" in self._weights, names))

    def _linear(self, values: Tensor, name: str) -> Tensor:
        return functional.linear(
            values, self._weights[f"{name}.weight"].flatten(1), self._weights[f"{name}.bias"]
        )

    def _normalise(self, values: Tensor, name: str) -> Tensor:
        return functional.layer_norm(
            values, values.shape[1:], self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        )

    def _attend(
        self, values: Tensor, places: Tensor, others: Tensor, their_places: Tensor, name: str
    ) -> Tensor:
        inputs = {"q": values + places, "k": others + their_places, "v": others}
        query, key, value = (
            self._linear(each, f"{name}.{part}_proj").unflatten(1, (_HEADS, -1)).transpose(0, 1)[None]
            for part, each in inputs.items()
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)[0].transpose(0, 1).flatten(1)
        return self._normalise(values + self._linear(mixed, f"{name}.out_proj"), f"{name}_layer_norm")

    def _feed_forward(self, values: Tensor, layer: str) -> Tensor:
        change = self._linear(self._linear(values, f"{layer}.fc1").relu(), f"{layer}.fc2")
        return self._normalise(values + change, f"{layer}.final_layer_norm")


@lru_cache(1)
def load_detr(path: Path, device: torch.device) -> Detr:
    try:
        network = Detr({name: each.to(device, torch.float32) for name, each in load_file(path).items()})
        network(torch.zeros(32, 32, 3, device=device))
    except (SafetensorError, OSError, LookupError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and device.type != "cpu":
            raise  # the GPU may have failed, and the CPU is tried next
        raise DetectorUnavailableError(
            f"{path} is damaged, or is not a DETR with a ResNet ({error!s:.100})."
        ) from error
    return network


def run_detr(path: Path, images: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    """`Detr.__call__` for float32 images, each on a core of its own."""

    def run(device: torch.device) -> list[tuple[np.ndarray, np.ndarray]]:
        network = load_detr(path, device)
        outputs = map_on(device, lambda image: network(torch.tensor(image, device=device)), images)
        return [(probabilities.cpu().numpy(), boxes.cpu().numpy()) for probabilities, boxes in outputs]

    return on_best_device(lambda device, _: run(device))


def _sine_positions(rows: int, columns: int, width: int) -> Tensor:
    periods = 10_000 ** (torch.arange(width // 4) / (width // 4))

    def along(length: int) -> Tensor:
        angles = torch.arange(1, length + 1)[:, None] / length * 2 * math.pi / periods
        return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)

    return torch.cat([along(rows).repeat_interleave(columns, 0), along(columns).repeat(rows, 1)], 1)
