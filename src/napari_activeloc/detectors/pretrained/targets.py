"""What the head should say in each cell of one view of a lesson."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from napari_activeloc.boxes import areas, centres, sizes_of
from napari_activeloc.detectors.pretrained.features import Features

_NARROWEST = 0.55
_ALIKE = 0.35


class Targets(NamedTuple):
    heat: np.ndarray
    """1 at an object's centre."""
    weight: np.ndarray
    """0 where nothing is known."""
    boxes: np.ndarray
    """(y, x, 4): the edges of the cell's object, counted from the cell's centre."""


def targets_of(
    background: np.ndarray, objects: np.ndarray, unsure: np.ndarray, rejected: np.ndarray, width: float
) -> Targets:
    """Boxes are in cells. `background` is true where a cell outside all boxes is known to be no centre.

    `width` is that of an object's heat, as a share of its sides.
    """
    ys, xs = np.indices(background.shape, np.float32) + 0.5
    heat, weight = np.zeros(background.shape, np.float32), background.astype(np.float32)
    boxes = np.zeros((*background.shape, 4), np.float32)
    for edges in unsure:
        weight[_cells_in(edges, 0.8)] = 0
    for edges in rejected:
        weight[_cells_in(edges, 0.4)] = 1
    objects = objects[np.argsort(-areas(objects), kind="stable")]
    for edges, (x, y), size in zip(objects, centres(objects), sizes_of(objects), strict=True):
        near, spread = _cells_in(edges, 1.0), np.maximum(width * size, _NARROWEST)
        own = np.exp(-(((xs[near] - x) / spread[0]) ** 2 + ((ys[near] - y) / spread[1]) ** 2) / 2)
        if own.size:
            own /= own.max()
            wins = own >= heat[near]
            heat[near][wins] = own[wins]
            # A large object has many warm cells, and must not count for more than a small one.
            evened = min(1, 4 / own.sum())
            weight[near][wins] = np.maximum(weight[near] * (own <= 0.1) * evened**0.5, evened)[wins]
            boxes[near][wins] = edges - np.tile(np.column_stack([xs[near][wins], ys[near][wins]]), 2)
    return Targets(heat, weight, boxes)


def _cells_in(edges: np.ndarray, share: float) -> tuple[slice, slice]:
    centre, half = (edges[:2] + edges[2:]) / 2, share * (edges[2:] - edges[:2]) / 2
    left, top = np.floor(centre - half).clip(0).astype(int)
    right, bottom = np.ceil(centre + half).clip(0).astype(int)
    return slice(top, bottom), slice(left, right)


def unlike(features: Features, objects: np.ndarray) -> np.ndarray:
    """The cells of a draft that pass for background: a linear discriminant tells them from its objects."""
    fine, coarse = features.whole()[:2]
    coarse = functional.interpolate(coarse.permute(2, 0, 1)[None], scale_factor=2, mode="bilinear")[0]
    cells = torch.cat([fine, coarse.permute(1, 2, 0)], 2)
    cells = (cells - cells.mean((0, 1))) / (cells.std((0, 1), correction=0) + 1e-3)
    marked = torch.cat([cells[_cells_in(edges, 0.25)].flatten(0, 1) for edges in objects]).mean(0)
    sample = cells.flatten(0, 1)[:: cells[..., 0].numel() // 4000 + 1]
    direction = torch.linalg.solve(sample.T @ sample / len(sample) + 3 * torch.eye(len(marked)), marked)
    resemblance = (cells @ direction / (marked @ direction).clamp(min=1e-9)).numpy()
    return ~ndimage.maximum_filter(resemblance > _ALIKE, 3)
