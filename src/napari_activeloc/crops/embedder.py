"""Boxes as vectors in which like objects lie close together."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Literal, NamedTuple

import numpy as np
from cachetools import LRUCache
from pydantic import Field

from napari_activeloc.boxes import as_edges, boxes_around, centres, sizes_of
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.core.regions import Window, whole_pixels
from napari_activeloc.crops.texture import texture_features, texture_length
from napari_activeloc.detectors import Lesson
from napari_activeloc.detectors.common.crops import BOX_PIXELS, cut_crops
from napari_activeloc.detectors.common.dihedral import ROTATED_VIEWS, TRANSFORM_COUNT, UPRIGHT_VIEWS
from napari_activeloc.detectors.common.orientation import is_upright
from napari_activeloc.detectors.pretrained import Pretrained, download

logger = logging.getLogger(__name__)

_SMALL_CROP = 64
_LARGE_CROP = 96
"""Sides in pixels. Objects that are larger than the second get it. The time grows with the area."""
_MARGIN = 1.07
_MOST_CONTEXT = 2
"""In box sides. A small object gets surroundings up to this, and only then is enlarged."""
_WEIGHTS = {_SMALL_CROP: (3.0, 0.3), _LARGE_CROP: (1.0, 3.0)}
"""Of the texture and of the network's last stage, beside its other stages. In a large crop the shape of the
whole tells most. The first pair was measured on H&E tissue, and the second on photographs."""
_READ_WHOLE = 2560
"""A picture with a longer side is read only around its boxes."""
_CACHED_BYTES = 100_000_000


class Picture(NamedTuple):
    """One frame, as crops are cut from it."""

    key: Hashable
    """Equal keys mean equal pixels. With None, nothing is cached."""
    read: Callable[[Window], np.ndarray]
    size: tuple[int, int]
    zoom: float
    """From the frame's pixels to those of `read` and `size`."""


@dataclass(frozen=True)
class Recipe:
    """Which features describe a box: its texture, and then the network's embedding."""

    channels: Annotated[int, Field(ge=1, le=1000)]
    side: Literal[64, 96] = 64
    """Of the network's crops."""
    views: Annotated[tuple[Annotated[int, Field(ge=0, lt=TRANSFORM_COUNT)], ...], Field(max_length=8)] = ()
    """The dihedral transforms over which the network is averaged. With none, it is left out."""

    @classmethod
    def for_objects(
        cls, channels: int, examples: Sequence[tuple[Picture, np.ndarray]], uses_network: bool
    ) -> Recipe:
        """`examples` are a few pictures with the edges of their objects."""
        sides = [picture.zoom * np.sqrt(sizes_of(edges).prod(1)) for picture, edges in examples]
        is_large = bool(sides) and np.median(np.concatenate(sides)) > _LARGE_CROP
        views: tuple[int, ...] = ()
        if uses_network:
            lessons = [_as_lesson(picture, edges) for picture, edges in examples]
            views = UPRIGHT_VIEWS if not lessons or is_upright(lessons, silent) else ROTATED_VIEWS
        return cls(channels, 96 if is_large else 64, views)

    @property
    def has_small_objects(self) -> bool:
        return self.side == _SMALL_CROP

    @property
    def length(self) -> int:
        return texture_length(self.channels) + (download.EMBEDDING_LENGTH if self.views else 0)

    def column_weights(self) -> np.ndarray:
        """How much each standardised feature counts."""
        texture = np.ones(texture_length(self.channels))
        if not self.views:
            return texture
        texture_weight, deep_weight = _WEIGHTS[self.side]
        early = np.ones(download.EMBEDDING_LENGTH - download.DEEP_LENGTH)
        weights = np.concatenate(
            [texture_weight * texture, early, np.full(download.DEEP_LENGTH, deep_weight)]
        )
        return weights / 3  # the network has many more columns than the texture


class Embedder:
    """Describes boxes, and remembers the latest. Any thread may use it."""

    def __init__(self) -> None:
        self._cache: LRUCache[Hashable, np.ndarray] = LRUCache(_CACHED_BYTES, attrgetter("nbytes"))
        self._lock = threading.Lock()

    def remembered(self, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """For features of another kind."""
        with self._lock:
            features = self._cache.get(key)
        if features is None:
            features = compute()
            with self._lock:
                self._cache[key] = features
        return features

    def describe(self, recipe: Recipe, picture: Picture, edges: np.ndarray, progress: Progress) -> np.ndarray:
        """float32 (n, feature), for boxes in the frame's pixels."""
        if picture.key is None:
            return describe_together(recipe, [(picture, edges)], portion(progress, 0, 0)).astype(np.float32)
        keys = [(recipe, picture.key, *box) for box in edges.tolist()]
        with self._lock:
            rows = {key: self._cache[key] for key in keys if key in self._cache}
        new = [place for place, key in enumerate(keys) if key not in rows]
        described = describe_together(recipe, [(picture, edges[new])], portion(progress, 0, 0))
        with self._lock:
            for place, row in zip(new, described, strict=True):
                rows[keys[place]] = self._cache[keys[place]] = row.copy()
        return np.array([rows[key] for key in keys], np.float32).reshape(len(keys), recipe.length)


def network_problem(progress: Progress) -> str | None:
    """Why crops cannot be described by the network, or None once its weights are at hand."""
    try:
        Pretrained.load_torch()
        download.weights_file(download.CONVNEXT_ATTO, progress)
    except ActiveLocError as error:
        logger.info("Crops are described by their texture alone: %s", error)
        return str(error)
    return None


def download_notice() -> str | None:
    """What `network_problem` will download, or None."""
    return None if Pretrained.unavailable() else download.notice(download.CONVNEXT_ATTO)


def describe_together(
    recipe: Recipe, boxes: Sequence[tuple[Picture, np.ndarray]], progress: Progress
) -> np.ndarray:
    """float16 (n, feature) for the boxes of several pictures.

    The network takes as long for one as for a batch.
    """
    starts = np.cumsum([0, *(len(edges) for _, edges in boxes)])
    textures = np.empty((starts[-1], texture_length(recipe.channels)), np.float16)
    crops = np.empty((starts[-1] if recipe.views else 0, recipe.side, recipe.side, recipe.channels), np.uint8)
    for start, (picture, edges) in zip(starts, boxes, strict=False):
        for rows, window in windows_around(picture.size, edges * picture.zoom):
            progress(0)
            image = picture.read(window)
            placed = edges[rows] * picture.zoom - np.tile(window[:2], 2)
            textures[start + rows] = texture_features(image, placed)
            if recipe.views:
                cut = boxes_around(centres(placed), _extents(placed) * BOX_PIXELS / recipe.side)
                crops[start + rows] = cut_crops(image, cut, recipe.side)
    if not len(crops):
        return textures.reshape(starts[-1], recipe.length)
    from napari_activeloc.detectors.pretrained.embedding import embed_crops

    return np.hstack([textures, embed_crops(crops, progress, recipe.views)], dtype=np.float16)


def _extents(edges: np.ndarray) -> np.ndarray:
    """(n, 2) sizes of what the network's crops show."""
    sizes = sizes_of(edges)
    with_context = np.minimum(_MOST_CONTEXT * sizes.max(1, keepdims=True), _SMALL_CROP)
    return np.maximum(_MARGIN * sizes, with_context)


def windows_around(size: tuple[int, int], edges: np.ndarray) -> Iterator[tuple[np.ndarray, Window]]:
    """Groups of boxes, each with the part of the picture to read for it."""
    if not len(edges):
        return
    if max(size) <= _READ_WHOLE:
        yield np.arange(len(edges)), (0, 0, *size)
        return
    reach = boxes_around(centres(edges), _MOST_CONTEXT * _extents(edges)).clip(0, np.tile(size, 2))
    cells, cell_of = np.unique(centres(edges) // (_READ_WHOLE / 2), axis=0, return_inverse=True)
    for cell in range(len(cells)):
        rows = np.flatnonzero(cell_of == cell)
        yield rows, whole_pixels((*reach[rows, :2].min(0), *reach[rows, 2:].max(0)))


def _as_lesson(picture: Picture, objects: np.ndarray) -> Lesson:
    """Some of a picture's objects with their surroundings."""
    edges = objects * picture.zoom
    rows, window = next(windows_around(picture.size, edges))
    placed = edges[rows] - np.tile(window[:2], 2)
    return Lesson("", lambda: picture.read(window), placed, as_edges([]), as_edges([]), False)
