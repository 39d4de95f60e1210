"""From a frame's pixels to scored candidates. It knows no project file, so a batch run gives the same."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce

import numpy as np
from cachetools import LRUCache

from napari_activeloc.boxes import Box, Detections, Edges, areas, as_edges
from napari_activeloc.core.compute import parallel_map, single_threaded_blas, thread_count
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, silent, step_of
from napari_activeloc.core.regions import centred_in, padded
from napari_activeloc.crops.embedder import Embedder, Picture
from napari_activeloc.crops.scorer import Shortlist
from napari_activeloc.detectors.common.fusion import fuse
from napari_activeloc.images import Frames
from napari_activeloc.inference.glass import is_glass
from napari_activeloc.inference.model import Ensemble, Model, ModelSet
from napari_activeloc.inference.neighbours import CheckedFrames, with_neighbours
from napari_activeloc.inference.preparation import FramePixels
from napari_activeloc.inference.stacks import detect_in_stack
from napari_activeloc.inference.tiling import Tile, join_tiles

_CACHED_CANDIDATES = 400_000
_CACHED_FRAMES = 10
"""Enough for a frame and the neighbours that are looked at with it."""
_MOST_PIXELS_AT_ONCE = 400_000_000
"""A search of more would take many minutes, and is lost if it is stopped."""
_SMALL_FRAME = 3_000_000
"""In pixels. Several larger ones at once would take too much memory."""
_SLIDE_PIXELS = 20_000_000
_SLIDE_PIXELS_IN_SEQUENCE = 100_000_000
"""A larger frame is a slide. In a sequence that costs the help of its neighbours, so it starts later.
Guesses: the first is more than most cameras give, and takes about ten seconds to scan."""


def is_slide(frames: Frames, frame: int) -> bool:
    """Whether the frame is never read whole. Its glass is passed over, and its objects are not tracked."""
    info = frames.info(frame)
    limit = _SLIDE_PIXELS if len(frames.sequence(frame)) == 1 else _SLIDE_PIXELS_IN_SEQUENCE
    return info.width * info.height > limit and info.depth == 1


class Predictor:
    """Runs models over frames, and remembers recent detections and features. Any thread may use it.

    It works on one core at a time: a whole frame, or a tile of a large one. A core's result depends on no
    other's, so the whole is the same however they are shared out or resumed. `find` is slow, and `score`
    quick.
    """

    def __init__(self, frames: Frames, channels: Sequence[int] | None) -> None:
        self.frames = frames
        self._channels = channels
        self.pixels = lru_cache(_CACHED_FRAMES)(partial(FramePixels.of_frame, frames, chosen=channels))
        self.embedder = Embedder()
        self._cache: LRUCache[tuple[str, int, Tile], Detections] = LRUCache(_CACHED_CANDIDATES, _cache_size)
        self._cache_lock = threading.Lock()

    def cores(self, model: Model, frame: int, region: Edges | None = None) -> list[Edges]:
        """Row by row: all of the frame's, or those that may hold an object of the region."""
        return _cores(model, self.pixels(frame), region)

    def find(
        self, ensemble: Ensemble, frame: int, core: Edges, checked: CheckedFrames | None, progress: Progress
    ) -> Detections:
        """The candidates centred in the core or just beyond it, best first. Empty glass has none.

        With `checked=None` neighbouring frames are left out, which will do to rank frames.
        """
        if self.is_glass(ensemble.leader, frame, core):
            return Detections.none()
        parts = [self._candidates(model, frame, core, checked, progress) for model in ensemble.members]
        return fuse(parts, ensemble.weights)

    def score(self, ensemble: Ensemble, frame: int, found: Detections, progress: Progress) -> Detections:
        """What `find` gave for one core, after the ensemble's scorer if it has one."""
        return self._score(ensemble, self.picture(ensemble.leader, frame), found, progress)

    def find_in(
        self, ensemble: Ensemble, frame: int, region: Edges | None, checked: CheckedFrames | None
    ) -> Detections:
        """`find` for the whole frame, or for the candidates that are centred in a region."""
        cores = self.cores(ensemble.leader, frame, region)
        require_few(cores)
        found = join_tiles(cores, [self.find(ensemble, frame, core, checked, silent) for core in cores])
        return found if region is None else found.take(centred_in(found.edges, as_edges(region)))

    def picture(self, model: Model, frame: int) -> Picture:
        return self.pixels(frame).picture(model.preparation, frame)

    def is_glass(self, model: Model, frame: int, core: Edges) -> bool:
        """Whether this part of a slide shows nothing that could be one of the model's objects."""
        if not is_slide(self.frames, frame):
            return False
        window = tile_of(model, self.pixels(frame), core).window
        has_pyramid = len(self.frames.downsamples(frame)) > 1
        return is_glass(self.pixels(frame), model.preparation, window, model.tiling.largest, has_pyramid)

    def detect_ahead(
        self, model: Model, frames: Sequence[int], core: Edges | None, progress: Progress
    ) -> None:
        """Fill the cache for the small ones among these frames.

        Several share the processor better than one.
        """
        new = [frame for frame in frames if self._is_small_and_new(model, frame, core)]
        at_once = 5 * thread_count()
        for start in range(0, len(new) if len(new) > 1 else 0, at_once):
            progress(start / len(new))
            parallel_map(partial(self._detect_if_readable, model, core), new[start : start + at_once])

    def detect_image(self, models: ModelSet, image: np.ndarray, progress: Progress) -> list[Box]:
        """Every candidate of every class in an array, best first."""
        pixels = FramePixels.of_array(image, self._channels, self.frames.layout.z == "volume")
        boxes = []
        for label, ensemble in models.models.items():
            cores = _cores(ensemble.leader, pixels, None)
            require_few(cores)
            picture = pixels.picture(ensemble.leader.preparation, None)
            parts = []
            for done, core in enumerate(cores):
                stage = step_of(progress, done, len(cores))
                stage(0)
                found = [_detect(model, pixels, tile_of(model, pixels, core)) for model in ensemble.members]
                parts.append(self._score(ensemble, picture, fuse(found, ensemble.weights), stage))
            boxes += join_tiles(cores, parts).boxes(label)
        return sorted(boxes, key=lambda box: -(box.score or 0))

    def confidence(self, model: Model, frame: int, region: Edges | None = None) -> np.ndarray:
        require_few(self.cores(model, frame, region))
        pixels = self.pixels(frame)
        size = pixels.prepared_size(model.preparation)

        def of_slab(slab: range) -> np.ndarray:
            read = partial(pixels.prepared, model.preparation, planes=slab)
            return model.tiling.confidence(model.detector, read, size, _prepared(region, model, pixels))

        slabs = pixels.depth_model(model.preparation).slabs(pixels.planes or 1)
        with single_threaded_blas:
            return reduce(np.maximum, map(of_slab, slabs))

    def _score(
        self, ensemble: Ensemble, picture: Picture, found: Detections, progress: Progress
    ) -> Detections:
        if ensemble.figure_scorer is not None:
            return ensemble.figure_scorer.rescored(found, picture)
        scorer = ensemble.scorer
        if scorer is None or found.z_extents is not None:
            return found
        describe = partial(self.embedder.describe, scorer.recipe, picture, progress=progress)
        return scorer.rescored(Shortlist.of(found, describe))

    def _candidates(
        self, model: Model, frame: int, core: Edges, checked: CheckedFrames | None, progress: Progress
    ) -> Detections:
        progress(0)
        own = self._detections(model, frame, core)
        sequence = self.frames.sequence(frame)
        # Paths between frames know no z, and would join objects that lie above one another.
        if checked is None or len(sequence) == 1 or own.z_extents is not None or is_slide(self.frames, frame):
            return own

        def detect(frames: list[int]) -> list[Detections]:
            self.detect_ahead(model, frames, core, portion(progress, 0, 0))
            progress(0)
            return [self._detect_if_readable(model, core, each) for each in frames]

        found = with_neighbours(frame, sequence, detect, checked)
        reach = padded(core, model.tiling.slack / self.pixels(frame).zoom(model.preparation))
        return found.take(centred_in(found.edges, as_edges(reach)))

    def _detections(self, model: Model, frame: int, core: Edges | None) -> Detections:
        pixels = self.pixels(frame)
        key = model.tag, frame, tile_of(model, pixels, core)
        with self._cache_lock:
            found = self._cache.get(key)
        if found is None:
            found = _detect(model, pixels, key[2])
            with self._cache_lock:
                self._cache[key] = found
        return found

    def _detect_if_readable(self, model: Model, core: Edges | None, frame: int) -> Detections:
        try:
            return self._detections(model, frame, core)
        except UnreadableImageError:
            return Detections.none()

    def _is_small_and_new(self, model: Model, frame: int, core: Edges | None) -> bool:
        try:
            pixels = self.pixels(frame)
        except UnreadableImageError:
            return False
        width, height = pixels.prepared_size(model.preparation)
        with self._cache_lock:
            is_new = (model.tag, frame, tile_of(model, pixels, core)) not in self._cache
        return is_new and width * height < _SMALL_FRAME


def tile_of(model: Model, pixels: FramePixels, core: Edges | None) -> Tile:
    """In the model's prepared image, for a core in the frame's own pixels. None is the whole frame."""
    size = pixels.prepared_size(model.preparation)
    edges = np.round(_prepared(core, model, pixels) or (0, 0, *size)).astype(int)
    left, top = edges[:2].clip(0, np.subtract(size, 1)).tolist()
    right, bottom = edges[2:].clip([left + 1, top + 1], size).tolist()
    return model.tiling.tile_around((left, top, right, bottom), size)


def in_frame_pixels(found: Detections, zoom: float, size: tuple[int, int]) -> Detections:
    edges = found.edges if zoom == 1 else (found.edges / zoom).clip(0, np.tile(size, 2))
    return replace(found, edges=edges.astype(float), scores=found.scores.astype(float))


def require_few(cores: Sequence[Edges]) -> None:
    if areas(as_edges(cores)).sum() > _MOST_PIXELS_AT_ONCE:
        raise ActiveLocError(
            "This is too large to search at once. Give a smaller region, or let `predict` scan all of it."
        )


def _cores(model: Model, pixels: FramePixels, region: Edges | None) -> list[Edges]:
    size = pixels.prepared_size(model.preparation)
    cores = as_edges([tile.core for tile in model.tiling.tiles(size, _prepared(region, model, pixels))])
    at_border = cores == np.tile(size, 2)
    cores = np.where(at_border, np.tile(pixels.size, 2), cores / pixels.zoom(model.preparation))
    return [tuple(core) for core in cores.tolist()]


def _detect(model: Model, pixels: FramePixels, tile: Tile) -> Detections:
    with single_threaded_blas:
        if pixels.planes is None:
            found = model.tiling.detect_tile(
                model.detector, partial(pixels.prepared, model.preparation), tile
            )
        else:
            found = detect_in_stack(model, pixels, tile)
    return in_frame_pixels(found, pixels.zoom(model.preparation), pixels.size)


def _prepared(region: Edges | None, model: Model, pixels: FramePixels) -> Edges | None:
    """The region in the pixels of the prepared image."""
    zoom = pixels.zoom(model.preparation)
    return region and (region[0] * zoom, region[1] * zoom, region[2] * zoom, region[3] * zoom)


def _cache_size(found: Detections) -> int:
    """In candidates, with an allowance for the entry itself. No entry may outgrow the cache."""
    return min(len(found) * (1 if found.features is None else 16) + 200, _CACHED_CANDIDATES // 10)
