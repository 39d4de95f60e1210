"""Training pictures: mosaics of crops (Bochkovskiy et al. 2020) around objects, mistakes and random places.

Small crops give many examples for their pixels. Side by side they also fill the backbone's receptive
field, as a whole image will, where a small crop by itself would show it mostly padding.
"""

from __future__ import annotations

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import areas, centres, sizes_of
from napari_activeloc.detectors.pretrained import targets as target
from napari_activeloc.detectors.pretrained.augmentation import (
    oblique_share_for,
    random_axes,
    random_colouring,
)
from napari_activeloc.detectors.pretrained.model import CenterNet
from napari_activeloc.detectors.pretrained.pixels import cut_crop
from napari_activeloc.detectors.pretrained.training_image import TrainingImage

_CROP_SIDE = 2.2
"""In sides of the larger objects. Smaller crops give more examples, and show less of their surroundings.
This and the shares below were set by hand."""
_MOST_CROPS_ACROSS = 4
_OBJECT_SHARE = 0.45
_HARD_SHARE = 0.35
"""Of the crops, those around an object and those around a hard example. The rest lie anywhere."""
_RANDOM_PLACES = 500
_REJECTED_ERROR = 0.5
"""The error that a rejected window is taken to have, in a lesson that is not scanned."""
_JITTER = 0.2
"""How far the chosen place may lie from the crop's middle, in crop sides."""
_BORDER = 12
"""A crop reaches about so many of its pixels beyond the image, at most."""


class Mosaic(NamedTuple):
    """One training picture."""

    pixels: np.ndarray
    """(side, side, 3)"""
    targets: np.ndarray
    """(cells, cells, class, TARGET_CHANNELS)"""


class MosaicSampler:
    """Cuts square mosaics of `side` pixels from images, in proportion to their `emphasis`. Thread-safe."""

    def __init__(
        self,
        network: CenterNet,
        images: list[TrainingImage],
        emphasis: np.ndarray,
        side: int,
        rng: np.random.Generator,
    ) -> None:
        self._network = network
        self._images = images
        self._side = side
        self._places, probabilities = _crop_places(network, images, emphasis, rng)
        self._cumulative = probabilities.cumsum()

        objects = np.vstack([image.objects for image in images])
        self._oblique_share = oblique_share_for(objects)
        object_sides = np.sqrt(areas(objects)) / network.cell
        large = np.percentile(object_sides, 75) if len(object_sides) else network.typical_side
        cells = side // network.levels.stride
        across = int(np.clip(cells / (_CROP_SIDE * large) + 0.3, 1, _MOST_CROPS_ACROSS))
        self._spans = list(pairwise(np.linspace(0, cells, across + 1).round().astype(int).tolist()))

    def sample(self, rng: np.random.Generator) -> Mosaic:
        stride = self._network.levels.stride
        cells = self._side // stride
        pixels = np.empty((self._side, self._side, 3), np.float32)
        targets = np.empty((cells, cells, len(self._network.kinds), target.TARGET_CHANNELS), np.float32)
        for (top, bottom), (left, right) in product(self._spans, repeat=2):
            crop = self._crop(bottom - top, right - left, rng)
            pixels[top * stride : bottom * stride, left * stride : right * stride] = crop.pixels
            targets[top:bottom, left:right] = crop.targets
        return Mosaic(pixels, targets)

    def _crop(self, rows: int, columns: int, rng: np.random.Generator) -> Mosaic:
        """One piece of a mosaic, of so many cells."""
        network = self._network
        stride = network.levels.stride
        place = self._places[np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])]
        image = self._images[int(place[0])]
        axes, oblique = random_axes(network.scale, network.upright, self._oblique_share, rng)
        size = np.array([columns, rows]) * stride
        centre = place[1:] + axes @ (size * rng.uniform(-_JITTER, _JITTER, 2))
        zoom = abs(np.linalg.det(axes)) ** -0.5
        margin = np.minimum((size / 2 - _BORDER) / zoom, image.source.size / 2)
        centre = centre.clip(margin, image.source.size - margin)
        pixels = np.empty((rows * stride, columns * stride, 3), np.float32)
        cut_crop(image.source, centre, axes, random_colouring(image.source, image.mean_level, rng), pixels)

        to_cells = np.linalg.inv(axes * stride)

        def in_cells(edges: np.ndarray) -> np.ndarray:
            """Rows (x, y, width, height). A turned box is that of its ellipse (Kalra et al. 2021)."""
            if not len(edges):  # as for most classes in most images
                return edges
            positions = (centres(edges) - centre) @ to_cells.T + [columns / 2, rows / 2]
            return np.hstack([positions, np.sqrt(np.square(sizes_of(edges)) @ np.square(to_cells.T))])

        targets = np.zeros((len(network.kinds), rows, columns, target.TARGET_CHANNELS), np.float32)
        for number, boxes in image.classes.items():
            own = targets[number]
            objects = in_cells(boxes.objects)
            if boxes.complete:
                own[..., target.SCORE_WEIGHT] = 1
            else:
                target.set_score_weight(in_cells(image.guessed_background), 0.4, 1.0, own)
                target.set_score_weight(objects, 1.0, 1.0, own)
            target.set_score_weight(in_cells(boxes.unsure), 0.8, 0.0, own)
            target.set_score_weight(in_cells(boxes.rejected), 0.4, 1.0, own)
            target.paint_objects(objects, target.ESTIMATED_BOX_WEIGHT if oblique else 1.0, own)
        return Mosaic(pixels, np.moveaxis(targets, 0, 2))


def _crop_places(
    network: CenterNet, images: list[TrainingImage], emphasis: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows (image, x, y) around which crops are cut, and the weight of each."""
    objects = [np.empty((0, 4))]
    hard = []
    anywhere = []
    for number, image in enumerate(images):

        def rows(places: np.ndarray, weights: np.ndarray | float, number: int = number) -> np.ndarray:
            count = len(places)
            return np.column_stack(
                [np.full(count, number), places, np.full(count, weights * emphasis[number])]
            )

        # A crowded image gets more crops than a sparse one, but not in proportion: each holds several.
        # So does a common class beside a rare one.
        objects += [
            rows(centres(each.objects), max(len(each.objects), 1) ** -0.5) for each in image.classes.values()
        ]
        if image.complete:
            errors = network.hard_examples.get(image.key, np.empty((0, 3)))
            hard.append(rows(errors[:, :2], errors[:, 2]))
            background = rng.random((_RANDOM_PLACES, 2)) * image.source.size
        else:
            hard.append(rows(centres(image.rejected), _REJECTED_ERROR))
            background = centres(image.guessed_background)
        anywhere.append(rows(background, 1 / max(len(background), 1)))

    pools = [np.vstack(pool) for pool in (objects, hard, anywhere)]
    # With hardly any error left, the few hard examples must not take their whole share.
    pools[0][:, 3] *= _OBJECT_SHARE / (pools[0][:, 3].sum() + 1e-9)
    pools[1][:, 3] *= _HARD_SHARE / (pools[1][:, 3].sum() + 0.3)
    pools[2][:, 3] *= (1 - _OBJECT_SHARE - pools[1][:, 3].sum()) / (pools[2][:, 3].sum() + 1e-9)
    last_resort = [0, 0, 0, 1e-12]  # in case every box lies outside its image
    table = np.vstack([*pools, last_resort])
    return table[:, :3], table[:, 3]
