"""The trained network, and the arrays in which it is stored."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from napari_activeloc.detectors.common.dihedral import ROTATED_VIEWS, UPRIGHT_VIEWS
from napari_activeloc.detectors.common.stored import State, read_array, require
from napari_activeloc.detectors.pretrained import head
from napari_activeloc.detectors.pretrained.backbones import (
    FeatureLevels,
    FrozenBackbone,
    feature_channels,
    load_backbone,
)
from napari_activeloc.detectors.pretrained.runtime import CPU, Weights

LARGEST_SCALE = 4.0
SMALLEST_SCALE = 1e-3
_LARGEST_WEIGHT = float(np.finfo(np.float16).max)

HardExamples = dict[int, np.ndarray]
"""For a lesson's source, float32 rows (x, y, error) of the places where the network was wrong in
that image. The lesson that was scanned longest ago comes first."""


@dataclass(frozen=True, eq=False)
class CenterNet:
    """A backbone and a head that find objects by their centres. It never changes once made."""

    backbone: Path
    levels: FeatureLevels
    scale: float
    """By which images are enlarged for the backbone."""
    typical_side: float
    """Of an object, in cells. The head gives sizes relative to it."""
    weights: Weights
    """The head's, and those of the backbone that are fine-tuned. They lie on the CPU."""
    upright: bool = True
    """Whether the objects would look wrong upside down."""
    updates: int = 0
    hard_examples: HardExamples = field(default_factory=dict)
    kinds: tuple[int, ...] = (0,)
    """The classes, in the order of their maps."""
    identity: object = field(default_factory=object, init=False)
    """Stands for this network in the key of a cache, without keeping its weights alive."""

    @property
    def cell(self) -> float:
        """The side of a cell, in the image's own pixels."""
        return self.levels.stride / self.scale

    @property
    def views(self) -> tuple[int, ...]:
        """The dihedral transforms over which to average."""
        return UPRIGHT_VIEWS if self.upright else ROTATED_VIEWS

    def outputs(self, pixels: Tensor, weights: Weights) -> Tensor:
        """(n, y, x, class, OUTPUTS) for (n, y, x, 3) `pixels`, with `weights` that lie on the same device."""
        backbone = load_backbone(self.backbone, pixels.device)
        features = backbone.features(pixels.permute(0, 3, 1, 2), self.levels, weights)
        return head.head_outputs(weights, features).unflatten(3, (-1, head.OUTPUTS))

    def to_arrays(self, shareable: bool) -> dict[str, np.ndarray]:
        joined = [self.weights[name].numpy().ravel() for name in sorted(self.weights)]
        state = {"weights": np.concatenate(joined).astype(np.float16)}
        state["levels"] = np.array(self.levels, np.int64)
        state["sizes"] = np.array([self.scale, self.typical_side])
        state["upright"] = np.array([self.upright])
        state["kinds"] = np.array(self.kinds, np.int64)
        state["updates"] = np.array([self.updates], np.int64)
        # Hard examples are places in this user's images, and mean nothing to anyone else.
        hard = {} if shareable else self.hard_examples
        state["hard.keys"] = np.array(list(hard), np.int64)
        state["hard.counts"] = np.array([len(rows) for rows in hard.values()], np.int64)
        state["hard.rows"] = np.vstack([np.empty((0, 3), np.float32), *hard.values()])
        return state

    @classmethod
    def from_arrays(cls, state: State, backbone_path: Path) -> CenterNet:
        backbone = load_backbone(backbone_path, CPU)
        stride, deep = read_array(state, "levels", np.int64, (2,), 0).tolist()
        require(stride in backbone.strides and deep in (0, 1), "levels")
        levels = FeatureLevels(stride, bool(deep))
        scale, typical_side = read_array(state, "sizes", np.float64, (2,), 1e-4, 1e4).tolist()
        require(scale <= LARGEST_SCALE, "sizes")

        kinds = read_array(state, "kinds", np.int64, (None,), 0).tolist()
        require(0 < len(kinds) == len(set(kinds)), "kinds")
        channels = feature_channels(backbone, levels)
        shapes = {name: tuple(tensor.shape) for name, tensor in backbone.tunable(levels).items()}
        shapes |= head.head_shapes(channels, stride, len(kinds)) | head.standardisation_shapes(channels)
        return cls(
            backbone_path,
            levels,
            scale,
            typical_side,
            _read_weights(state, shapes),
            upright=bool(read_array(state, "upright", bool, (1,))[0]),
            updates=int(read_array(state, "updates", np.int64, (1,), 0)[0]),
            hard_examples=_read_hard_examples(state),
            kinds=tuple(kinds),
        )


def has_frozen_backbone(state: State) -> bool:
    """Whether `to_arrays` was called on a network that has a ResNet or a DINOv2."""
    return int(read_array(state, "levels", np.int64, (2,))[0]) in FrozenBackbone.strides


def storable(weights: Weights) -> Weights:
    """Rounded to the half precision in which they are stored, so that storing changes no result."""
    return {
        name: tensor.detach().clamp(-_LARGEST_WEIGHT, _LARGEST_WEIGHT).half().to(CPU, torch.float32)
        for name, tensor in weights.items()
    }


def _read_weights(state: State, shapes: dict[str, tuple[int, ...]]) -> Weights:
    """They lie end to end, in the order of their names."""
    names = sorted(shapes)
    ends = np.cumsum([math.prod(shapes[name]) for name in names])
    joined = read_array(state, "weights", np.float16, (int(ends[-1]),)).astype(np.float32)
    parts = np.split(joined, ends[:-1])
    return {name: torch.tensor(part).view(shapes[name]) for name, part in zip(names, parts, strict=True)}


def _read_hard_examples(state: State) -> HardExamples:
    keys = read_array(state, "hard.keys", np.int64, (None,), 0, 2**63)
    counts = read_array(state, "hard.counts", np.int64, keys.shape, 0)
    rows = read_array(state, "hard.rows", np.float32, (int(counts.sum()), 3), 0)
    return dict(zip(keys.tolist(), np.split(rows, counts.cumsum())[:-1], strict=True))
