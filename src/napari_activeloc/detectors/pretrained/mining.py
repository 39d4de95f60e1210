"""Hard example mining: scanning checked frames for the places where the network is still wrong.

Where objects are rare, random crops would hardly ever hold a look-alike. The places are remembered, so an
update need only scan the new frames and those that were scanned longest ago.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from napari_activeloc.boxes import SAME_OBJECT, centres, overlapping_pairs, overlaps_any
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.pretrained.decoding import decode
from napari_activeloc.detectors.pretrained.model import CenterNet, HardExamples
from napari_activeloc.detectors.pretrained.runtime import Weights, map_on
from napari_activeloc.detectors.pretrained.scanning import CellMaps, merged, scan_tile, tiles_of
from napari_activeloc.detectors.pretrained.training_image import ClassBoxes, TrainingImage

_TILE = 384
_MARGIN = 16
"""In the network's pixels. Such a tile takes a tenth of a second, after which training can give way."""
_TILES_AT_ONCE = 2
_NEAR_MISS = 0.4
"""A detection that overlaps a marked box by more than this (IoU) is no false alarm."""
_SMALLEST_ERROR = 0.02
_MOST_KEPT = 200
"""For one image. It bounds the size of the state."""


def mine(
    network: CenterNet,
    weights: Weights,
    images: list[TrainingImage],
    pixels: float,
    rng: np.random.Generator,
    progress: Progress,
) -> HardExamples:
    """The network's hard examples, renewed by scanning about so many of its `pixels` with these `weights`."""
    hard = dict(network.hard_examples)
    recency = {key: place for place, key in enumerate(hard)}
    waiting = [image for image in images if image.complete]
    scanned = 0
    for image in sorted(waiting, key=lambda image: recency.get(image.key, -1)):
        if scanned >= pixels:
            break
        tiles = tiles_of(network, image.source, _TILE, _MARGIN)
        affordable = int(pixels // np.prod(tiles[0].shape)) + 1
        tiles = [tiles[place] for place in rng.permutation(len(tiles))[:affordable]]
        scan = partial(scan_tile, network, weights, image.source)
        parts: list[CellMaps] = []
        for first in range(0, len(tiles), _TILES_AT_ONCE):
            progress(min(scanned / pixels, 1))
            some = tiles[first : first + _TILES_AT_ONCE]
            parts += map_on(weights["out"].device, scan, some)
            scanned += sum(tile.shape[0] * tile.shape[1] for tile in some)
        hard.pop(image.key, None)
        hard[image.key] = _errors(network, image, merged(network, image.source, tiles, parts))
    return hard


def _errors(network: CenterNet, image: TrainingImage, maps: CellMaps) -> np.ndarray:
    """The worst rows (x, y, error) of all classes."""
    parts = [
        _class_errors(network, image, boxes, maps.of_class(n))
        for n, boxes in image.classes.items()
        if boxes.complete
    ]
    rows = np.vstack([np.empty((0, 3)), *parts])
    worst = rows[np.argsort(-rows[:, 2], kind="stable")[:_MOST_KEPT]]
    return worst[worst[:, 2] > _SMALLEST_ERROR].astype(np.float32)


def _class_errors(network: CenterNet, image: TrainingImage, boxes: ClassBoxes, maps: CellMaps) -> np.ndarray:
    """For false alarms it is their probability, and for objects what theirs lacks."""
    width, height = image.source.size.astype(int)
    found = decode(maps, network.cell, np.empty((height, width, 0)))
    false = found.take(~overlaps_any(found.edges, np.vstack([boxes.objects, boxes.unsure]), _NEAR_MISS))
    best = np.zeros(len(boxes.objects))
    objects, detections, _ = overlapping_pairs(boxes.objects, found.edges, SAME_OBJECT)
    np.maximum.at(best, objects, found.scores[detections])
    places = centres(np.vstack([false.edges, boxes.objects]))
    return np.column_stack([places, np.r_[false.scores, 0.5 * (1 - best) ** 2]])
