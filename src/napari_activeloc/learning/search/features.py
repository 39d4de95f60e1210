"""Boxes as vectors in which like objects lie close together."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, sizes_of
from napari_activeloc.core.compute import single_threaded_blas
from napari_activeloc.core.errors import ActiveLocError, Cancelled
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.core.regions import whole_pixels
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.crops import BOX_PIXELS, cut_crops
from napari_activeloc.detectors.common.dihedral import IDENTITY, ROTATED_VIEWS, UPRIGHT_VIEWS
from napari_activeloc.detectors.common.orientation import is_upright
from napari_activeloc.detectors.hough.texture import texture_features, texture_length
from napari_activeloc.detectors.pretrained import Pretrained, download
from napari_activeloc.inference.preparation import FramePixels, Preparation, Window
from napari_activeloc.inference.tiling import TILE

logger = logging.getLogger(__name__)

ONE_VIEW = (IDENTITY,)

_SMALL_CROP, _LARGE_CROP = 64, 96
"""Sides in pixels. Objects that are larger than the second get it. The time grows with the area."""
_MARGIN = 1.07
_MOST_CONTEXT = 2
"""In box sides. A small object gets surroundings up to this, and only then is enlarged."""
_WEIGHTS = {_SMALL_CROP: (1.5, 0.3), _LARGE_CROP: (1.0, 3.0)}
"""Of the texture and of the network's last stage, beside its other stages. In a large crop the shape of the
whole should tell most. The first pair was measured on H&E tissue, and the second is a guess."""
_COMPONENTS = 160
_PROJECTION_ROWS = 2000


def network_problem(progress: Progress) -> str | None:
    """Why crops cannot be described by the network, or None once its weights are at hand."""
    if problem := Pretrained.unavailable():
        return problem
    try:
        download.weights_file(download.CONVNEXT_ATTO, progress)
    except Cancelled:
        raise
    except ActiveLocError as error:
        logger.warning("The search goes on without the network: %s", error)
        return str(error)
    return None


def download_notice() -> str | None:
    """What the first search will download, or None."""
    return None if Pretrained.unavailable() else download.notice(download.CONVNEXT_ATTO)


def views_for(examples: Sequence[Lesson], progress: Progress) -> tuple[int, ...]:
    """The transforms after which these objects look like more of their kind."""
    return UPRIGHT_VIEWS if is_upright(examples, progress) else ROTATED_VIEWS


def embed_views(crops: np.ndarray, views: Sequence[int], progress: Progress) -> np.ndarray:
    """The last columns of the crops' features: the network's mean over these transforms."""
    from napari_activeloc.detectors.pretrained.embedding import embed_crops

    return embed_crops(crops, progress, views)


@dataclass(frozen=True)
class CropDescriber:
    """Turns boxes of one class into rows of features: their texture, then the network's embedding."""

    preparation: Preparation
    object_side: float
    """The typical one, in prepared pixels."""
    uses_network: bool

    @property
    def has_small_objects(self) -> bool:
        return self.object_side <= _LARGE_CROP

    @property
    def crop_side(self) -> int:
        return _SMALL_CROP if self.has_small_objects else _LARGE_CROP

    @property
    def view_cost(self) -> float:
        """The time for one view of one box, where a small crop in the network takes 1."""
        return (self.crop_side / _SMALL_CROP) ** 2 if self.uses_network else 0.3

    def column_weights(self) -> np.ndarray:
        """How much each standardised feature counts."""
        texture = np.ones(texture_length(self.preparation.channels))
        if not self.uses_network:
            return texture
        from napari_activeloc.detectors.pretrained.embedding import DEEP_LENGTH, EMBEDDING_LENGTH

        texture_weight, deep_weight = _WEIGHTS[self.crop_side]
        early = np.ones(EMBEDDING_LENGTH - DEEP_LENGTH)
        return np.concatenate([texture_weight * texture, early, np.full(DEEP_LENGTH, deep_weight)])

    def describe(
        self, pixels: FramePixels, edges: np.ndarray, views: Sequence[int], progress: Progress
    ) -> np.ndarray:
        """float32 (n, feature) for boxes in the frame's pixels: the mean over these dihedral transforms."""
        features = np.empty((len(edges), len(self.column_weights())), np.float32)
        edges = edges * pixels.zoom(self.preparation)
        for rows, window in self._windows(pixels, edges):
            progress(0)
            image = pixels.prepared(self.preparation, window)
            placed = edges[rows] - np.tile(window[:2], 2)
            parts = [texture_features(image, placed)]
            if self.uses_network:
                parts.append(embed_views(self._cut(image, placed), views, portion(progress, 0, 0)))
            features[rows] = np.hstack(parts)
        return features

    def example(self, pixels: FramePixels, objects: np.ndarray) -> Lesson:
        """Some of a frame's objects with their surroundings, for `views_for`."""
        edges = objects * pixels.zoom(self.preparation)
        rows, window = next(self._windows(pixels, edges))
        image = pixels.prepared(self.preparation, window)
        nothing = np.empty((0, 4))
        return Lesson("", lambda: image, edges[rows] - np.tile(window[:2], 2), nothing, nothing, False)

    def crops(self, pixels: FramePixels, edges: np.ndarray) -> np.ndarray:
        """For `embed_views`, of boxes in the frame's pixels."""
        crops = np.empty((len(edges), self.crop_side, self.crop_side, self.preparation.channels), np.uint8)
        edges = edges * pixels.zoom(self.preparation)
        for rows, window in self._windows(pixels, edges):
            image = pixels.prepared(self.preparation, window)
            crops[rows] = self._cut(image, edges[rows] - np.tile(window[:2], 2))
        return crops

    def _cut(self, image: np.ndarray, edges: np.ndarray) -> np.ndarray:
        side = self.crop_side
        return cut_crops(image, boxes_around(centres(edges), self._extents(edges) * BOX_PIXELS / side), side)

    def _extents(self, edges: np.ndarray) -> np.ndarray:
        """(n, 2) sizes of what the crops show."""
        sizes = sizes_of(edges)
        with_context = np.minimum(_MOST_CONTEXT * sizes.max(1, keepdims=True), _SMALL_CROP)
        return np.maximum(_MARGIN * sizes, with_context)

    def _windows(self, pixels: FramePixels, edges: np.ndarray) -> Iterator[tuple[np.ndarray, Window]]:
        """Groups of boxes, each with the part of the prepared image to read for it."""
        size = pixels.prepared_size(self.preparation)
        if not len(edges):
            return
        if max(size) <= TILE:
            yield np.arange(len(edges)), (0, 0, *size)
            return
        reach = boxes_around(centres(edges), _MOST_CONTEXT * self._extents(edges)).clip(0, np.tile(size, 2))
        cells, cell_of = np.unique(centres(edges) // (TILE / 2), axis=0, return_inverse=True)
        for cell in range(len(cells)):
            rows = np.flatnonzero(cell_of == cell)
            yield rows, whole_pixels((*reach[rows, :2].min(0), *reach[rows, 2:].max(0)))


@dataclass(frozen=True)
class Projection:
    """Standardises features and keeps their principal components. A typical result has length 1."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, weights: np.ndarray) -> Projection:
        """By subspace iteration (Halko, Martinsson and Tropp, SIAM Review 2011) on a sample of the rows."""
        sample = features[:: len(features) // _PROJECTION_ROWS + 1].astype(np.float32)
        mean = sample.mean(0)
        scale = (weights / (sample.std(0) + 1e-3)).astype(np.float32)
        sample = (sample - mean) * scale
        basis = np.random.default_rng(0).standard_normal((len(mean), _COMPONENTS), np.float32)
        with single_threaded_blas:
            for _ in range(2):
                basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
            length = np.sqrt(np.square(sample @ basis).sum(1).mean())
        return cls(mean, scale[:, None] * basis / (length or 1))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        with single_threaded_blas:
            return (features - self.mean) @ self.matrix
