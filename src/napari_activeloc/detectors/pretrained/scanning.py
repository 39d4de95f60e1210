"""Running the network over a whole image, tile by tile, for a score and a box in every cell."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from napari_activeloc.detectors.common.cache import FeatureCache
from napari_activeloc.detectors.common.dihedral import (
    IDENTITY,
    inverse_transform,
    transform_edges,
    transform_image,
)
from napari_activeloc.detectors.pretrained import head
from napari_activeloc.detectors.pretrained.backbones import SIDE_MULTIPLE
from napari_activeloc.detectors.pretrained.model import CenterNet
from napari_activeloc.detectors.pretrained.pixels import TRUE_COLOURS, CropSource, cut_crop
from napari_activeloc.detectors.pretrained.runtime import Weights, map_on, moved, on_best_device

_TILE = 640
_MARGIN = 48
"""In the network's pixels. Larger tiles waste less on margins, and take more memory."""
_BORDER = 16
"""The grey around the image, by which the network knows a border as it did in training."""
_AUGMENTED_PIXELS = 1_200_000
"""An image is scanned in as many transforms as fit in this many of the network's pixels, which take about a
second of one core."""


class CellMaps(NamedTuple):
    """What the network says in each cell of an image."""

    scores: np.ndarray
    """(y, x), or (y, x, class) for all classes."""
    edges: np.ndarray
    """With a further axis of 4, in the image's pixels."""

    def of_class(self, place: int) -> CellMaps:
        return CellMaps(np.ascontiguousarray(self.scores[:, :, place]), self.edges[:, :, place].astype(float))

    @property
    def nbytes(self) -> int:
        return self.scores.nbytes + self.edges.nbytes


class ScanTile(NamedTuple):
    """The cells that one pass of the network gives, and the margins that it sees around them."""

    rows: range
    columns: range
    top_margin: int
    left_margin: int
    """In the network's pixels, like `shape`."""
    shape: tuple[int, int]


_RECENT: FeatureCache[CellMaps] = FeatureCache(200 * 2**20)
"""The other classes, and a click, mostly ask about the image that was just scanned."""


def scan_image(network: CenterNet, image: np.ndarray) -> CellMaps:
    """The mean over some flips of the image (test-time augmentation)."""

    def scan(device: torch.device) -> CellMaps:
        source = CropSource.of(image, network.scale)
        weights = moved(network.weights, device)
        tiles = tiles_of(network, source, _TILE, _MARGIN)
        affordable = _AUGMENTED_PIXELS // sum(tile.shape[0] * tile.shape[1] for tile in tiles)
        transforms = network.views[: max(affordable, 1)]
        passes = list(product(tiles, transforms))
        results = map_on(device, lambda each: scan_tile(network, weights, source, *each), passes)
        return merged(network, source, [tile for tile, _ in passes], results)

    return _RECENT.get(image, network.identity, lambda: on_best_device(lambda device, _: scan(device)))


def grid_shape(network: CenterNet, source: CropSource) -> tuple[int, int]:
    columns, rows = np.ceil(source.size / network.cell).astype(int).tolist()
    return rows, columns


def tiles_of(network: CenterNet, source: CropSource, side: int, margin: int) -> list[ScanTile]:
    """Tiles of about equal size that cover the image, none over `side` of the network's pixels."""
    stride = network.levels.stride

    def spans(cells: int) -> list[tuple[range, int, int]]:
        """Along one axis: each tile's cells, the margin before them, and its length with both margins."""
        count = -(-cells * stride // side)
        # Every tile then has its coarsest cells where the others have theirs.
        step = _rounded_up(-(-cells * stride // count)) // stride
        result = []
        for start in range(0, cells, step):
            stop = min(start + step, cells)
            before = margin if start else _BORDER
            after = margin if stop < cells else _BORDER
            result.append((range(start, stop), before, _rounded_up(before + (stop - start) * stride + after)))
        return result

    return [
        ScanTile(rows, columns, top, left, (height, width))
        for (rows, top, height), (columns, left, width) in product(*map(spans, grid_shape(network, source)))
    ]


@torch.no_grad()
def scan_tile(
    network: CenterNet, weights: Weights, source: CropSource, tile: ScanTile, transform: int = IDENTITY
) -> CellMaps:
    """The maps of the tile's cells, as the network sees them after a dihedral `transform`."""
    stride = network.levels.stride
    corner = np.array([tile.columns.start, tile.rows.start]) * stride - [tile.left_margin, tile.top_margin]
    centre = (corner + np.divide(tile.shape[::-1], 2)) / network.scale
    pixels = np.empty((*tile.shape, 3), np.float32)
    cut_crop(source, centre, np.eye(2) / network.scale, TRUE_COLOURS, pixels)
    inputs = torch.tensor(transform_image(pixels, transform).copy(), device=weights["out"].device)
    outputs = network.outputs(inputs[None], weights)[0]

    undo = inverse_transform(transform)
    top = tile.top_margin // stride
    left = tile.left_margin // stride
    inner = np.s_[top : top + len(tile.rows), left : left + len(tile.columns)]
    scores = transform_image(outputs[..., 0].sigmoid().cpu().numpy(), undo)[inner]
    offsets = transform_image(head.predicted_edges(outputs, network.typical_side).cpu().numpy(), undo)[inner]
    cell_centres = np.stack(np.meshgrid(tile.columns, tile.rows), -1) + 0.5
    edges = (transform_edges(offsets, undo) + np.tile(cell_centres, 2)[:, :, None]) * network.cell
    # Damaged weights can overflow, and the kernels that follow assume finite numbers.
    return CellMaps(np.nan_to_num(scores), np.nan_to_num(edges))


def merged(network: CenterNet, source: CropSource, tiles: list[ScanTile], parts: list[CellMaps]) -> CellMaps:
    """The image's maps from those of its tiles. Cells in no tile score 0.

    Where a tile occurs several times its scores are averaged, and its boxes are weighted by their scores.
    """
    shape = *grid_shape(network, source), len(network.kinds)
    score_sums = np.zeros(shape, np.float32)
    counts = np.zeros(shape, np.float32)
    edge_sums = np.zeros((*shape, 4))
    weight_sums = np.zeros((*shape, 1))
    for tile, part in zip(tiles, parts, strict=True):
        cells = np.s_[tile.rows.start : tile.rows.stop, tile.columns.start : tile.columns.stop]
        weight = np.square(part.scores[..., None], dtype=float) + 1e-8
        score_sums[cells] += part.scores
        counts[cells] += 1
        edge_sums[cells] += weight * part.edges
        weight_sums[cells] += weight
    return CellMaps(score_sums / counts.clip(1), edge_sums / weight_sums.clip(1e-8))


def _rounded_up(length: int) -> int:
    return -(-length // SIDE_MULTIPLE) * SIDE_MULTIPLE
