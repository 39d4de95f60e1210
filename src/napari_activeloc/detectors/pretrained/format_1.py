"""Networks stored by release 0.1 (state version 1): two heads on a frozen ResNet or DINOv2.

Such a network detects exactly as it did then, so nothing here is to be improved. When it next learns, its
first head becomes a `CenterNet`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from napari_activeloc.boxes import Detections, inside, overlapping_pairs
from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.common.dihedral import FLIP, MIRROR, transform_image, transform_image_edges
from napari_activeloc.detectors.common.stored import State, read_array, require
from napari_activeloc.detectors.pretrained import head
from napari_activeloc.detectors.pretrained.backbones import (
    FeatureLevels,
    FrozenBackbone,
    feature_channels,
    load_backbone,
)
from napari_activeloc.detectors.pretrained.model import LARGEST_SCALE, CenterNet
from napari_activeloc.detectors.pretrained.pixels import IMAGENET_MEAN, IMAGENET_STD, as_rgb
from napari_activeloc.detectors.pretrained.runtime import CPU, Weights, map_on
from napari_activeloc.detectors.pretrained.scanning import CellMaps

_RECENT: FeatureCache[CellMaps] = FeatureCache(32 * 2**20)


def is_format_1(state: State) -> bool:
    return "geometry" in state


@dataclass(frozen=True)
class Format1Network:
    """A network with a second head, whose outputs are averaged with the first's."""

    first: CenterNet
    second_head: Weights
    backbone: FrozenBackbone
    state: dict[str, np.ndarray]

    @classmethod
    def from_arrays(cls, state: State, path: Path) -> Format1Network:
        def read(prefix: str, shapes: dict[str, tuple[int, ...]]) -> Weights:
            return {
                name: torch.tensor(read_array(state, prefix + name, np.float32, shape))
                for name, shape in shapes.items()
            }

        backbone = load_backbone(path, CPU)
        if not isinstance(backbone, FrozenBackbone):
            raise ValueError("This model needs the ResNet or DINOv2 with which it was made.")
        scale, stride, deep, side = read_array(state, "geometry", np.float64, (4,), 0, 1e4).tolist()
        require(1e-4 < scale <= LARGEST_SCALE and side > 1e-4, "geometry")
        require((stride, deep) in ((8, 0), (8, 1), (16, 1)), "geometry")
        levels = FeatureLevels(int(stride), bool(deep))
        channels = feature_channels(backbone, levels)
        standardisation = read("", head.standardisation_shapes(channels))
        shapes = head.head_shapes(channels, levels.stride)
        first = CenterNet(path, levels, scale, side, read("0.", shapes) | standardisation)
        upright = bool(read_array(state, "upright", bool, (1,))[0])
        updates = int(read_array(state, "updates", np.int64, (1,), 0)[0])
        first = replace(first, upright=upright, updates=updates)
        return cls(first, read("1.", shapes) | standardisation, backbone, dict(state))

    def scan(self, image: np.ndarray) -> CellMaps:
        """The mean over two or four flips, with each cell's box smoothed by its neighbours'."""

        def compute() -> CellMaps:
            flips = range(2 if self.first.upright else 4)
            sums = np.mean(map_on(CPU, lambda flip: self._scan_flipped(image, flip), flips), 0)
            pooled = ndimage.uniform_filter(sums[..., 1:], (3, 3, 1), mode="constant") + sums[..., 1:]
            return CellMaps(sums[..., 0], self.first.cell * pooled[..., 1:] / pooled[..., :1])

        return _RECENT.get(image, self.first.identity, compute)

    def detect(self, image: np.ndarray) -> Detections:
        """Suppression, then box voting. A box scores less if the cells around it disagree."""
        scores, edges = self.scan(image)
        voting = (scores > 0.02) | ((scores == ndimage.maximum_filter(scores, 3)) & (scores > 0.005))
        voters = Detections(inside(edges[voting], image), scores[voting])
        leaders = voters.suppressed(0.5)
        rows, others, overlaps = overlapping_pairs(leaders.edges, voters.edges, 0.3)
        weights = np.square(voters.scores[others])

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(rows, values, len(leaders))

        alike = weights * (overlaps > 0.6)
        sums = np.column_stack([total(alike * edge) for edge in voters.edges[others].T])
        voted = (sums + 1e-6 * leaders.edges) / (total(alike) + 1e-6)[:, None]
        agreement = (total(weights * overlaps) + 0.5e-6) / (total(weights) + 1e-6)
        combined = leaders.scores * np.sqrt(agreement)
        odds = 3 * np.square(combined / (1 - combined).clip(1e-6))
        return Detections(inside(voted, image), (odds / (1 + odds)).clip(1e-30, 1 - 1e-9)).suppressed(0.5)

    @torch.no_grad()
    def _scan_flipped(self, image: np.ndarray, flip: int) -> np.ndarray:
        """(y, x, 6) on the unflipped image: the score, a weight, and the edges in cells times that weight."""
        features = self._features(transform_image(image, flip))
        heads = (self.first.weights, self.second_head)
        outputs = torch.cat([head.head_outputs(weights, features) for weights in heads]).mean(0)
        scores = outputs[..., :1].sigmoid().numpy()
        cell_centres = np.indices(scores.shape[:2])[::-1].transpose(1, 2, 0) + 0.5
        edges = head.predicted_edges(outputs, self.first.typical_side).numpy() + np.tile(cell_centres, 2)
        size = np.divide(image.shape[1::-1], self.first.cell)
        weight = np.square(scores, dtype=float) + 1e-8
        values = np.concatenate([scores, weight, weight * transform_image_edges(edges, flip, size)], 2)

        # The image is seldom a whole number of cells wide, so flipping back interpolates between them.
        for axis, flipped, side in zip((1, 0), (flip & MIRROR, flip & FLIP), size, strict=True):
            places = np.arange(np.ceil(side))
            places = (side - 1 - places if flipped else places).clip(0, values.shape[axis] - 1)
            before = values.take(np.floor(places).astype(int), axis)
            after = values.take(np.ceil(places).astype(int), axis)
            values = before + np.expand_dims(places % 1, (1 - axis, 2)) * (after - before)
        return values

    def _features(self, image: np.ndarray) -> list[torch.Tensor]:
        """Rounded to 8 bits, as the heads learned them."""
        pixels = torch.tensor((as_rgb(image.astype(np.float32)) - IMAGENET_MEAN) / IMAGENET_STD)
        scale = self.first.scale
        multiple = self.backbone.network.multiple
        size = [max(round(side * scale * self.backbone.network.zoom), 1) for side in image.shape[:2]]
        pixels = pixels.contiguous()[None].permute(0, 3, 1, 2)
        resized = functional.interpolate(pixels, size, mode="bilinear", antialias=scale < 1)
        padded = functional.pad(resized, (0, -size[1] % multiple, 0, -size[0] % multiple))
        padded = padded.contiguous(memory_format=torch.channels_last)
        features = []
        for level in self.backbone.features_of_zoomed(padded, self.first.levels):
            step = level.abs().amax((2, 3), keepdim=True).clamp(min=1e-6) / 127
            features.append((level / step).round() * step)
        return features
