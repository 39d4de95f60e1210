"""The one way from pixels to proposals. It knows no project file, so a batch run gives the same."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce

import numpy as np
from cachetools import LRUCache

from napari_activeloc.boxes import Box, Detections, Edges, areas, as_edges, bounds_of
from napari_activeloc.core.compute import parallel_map, single_threaded_blas, thread_count
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, silent, step_of
from napari_activeloc.core.regions import boxes_centred_in, covers
from napari_activeloc.core.scan import Scan
from napari_activeloc.core.work import NO_WORK, FrameWork
from napari_activeloc.detectors.common.fusion import fuse
from napari_activeloc.images import Frames
from napari_activeloc.inference.click_outline import boxes_around_click
from napari_activeloc.inference.colours import box_colours
from napari_activeloc.inference.extents import find_extents
from napari_activeloc.inference.model import Ensemble, Model, ModelSet
from napari_activeloc.inference.neighbours import NOTHING_CHECKED, CheckedFrames, with_neighbours
from napari_activeloc.inference.preparation import FramePixels
from napari_activeloc.inference.proposals import filter_proposals, unanswered
from napari_activeloc.inference.stacks import clicked_slab, detect_in_stack
from napari_activeloc.inference.tiling import Tile

_CACHED_CANDIDATES = 400_000
_MOST_PIXELS_AT_ONCE = 400_000_000
"""A search of more would take many minutes, and is lost if it is stopped."""
_CACHED_FRAMES = 10
"""Enough for a frame and the neighbours that are looked at with it."""
_SMALL_FRAME = 3_000_000
"""In pixels. Several larger ones at once would take too much memory."""


class Predictor:
    """Runs models over frames, and remembers recent detections. Any thread may use it.

    The stages are `detections` (one model, one frame's pixels), `candidates` (with the neighbouring frames),
    `scans` (a class's models fused, and calibrated) and `propose` (what is worth showing). Given a region,
    the stages before `propose` cover it and may cover more.
    """

    def __init__(self, frames: Frames, channels: Sequence[int] | None) -> None:
        self.frames = frames
        self._channels = channels
        self.pixels = lru_cache(_CACHED_FRAMES)(partial(FramePixels.of_frame, frames, chosen=channels))
        self._cache: LRUCache[tuple[str, int, Tile], Detections] = LRUCache(_CACHED_CANDIDATES, _cache_size)
        self._cache_lock = threading.Lock()

    def propose(
        self,
        models: ModelSet,
        frame: int,
        work: FrameWork = NO_WORK,
        checked: Mapping[str, CheckedFrames] = {},
        region: Edges | None = None,
        progress: Progress = silent,
    ) -> list[Box]:
        scans = self.scans(models, frame, checked, region, progress)
        proposals = filter_proposals(scans, work, models.overlapping_classes)
        return proposals if region is None else boxes_centred_in(proposals, region, self.pixels(frame).size)

    def scans(
        self,
        models: ModelSet,
        frame: int,
        checked: Mapping[str, CheckedFrames] | None,
        region: Edges | None = None,
        progress: Progress = silent,
    ) -> dict[str, Scan]:
        """By class. With `checked=None` neighbouring frames are left out, which will do to rank frames."""
        scans = {}
        for done, (label, ensemble) in enumerate(models.models.items()):
            class_checked = None if checked is None else checked.get(label, NOTHING_CHECKED)
            stage = step_of(progress, done, len(models.models))
            found = self.fused_candidates(ensemble, frame, class_checked, region, stage)
            scans[label] = models.calibrations[label].calibrate(found)
        return scans

    def fused_candidates(
        self,
        ensemble: Ensemble,
        frame: int,
        checked: CheckedFrames | None,
        region: Edges | None = None,
        progress: Progress = silent,
    ) -> Detections:
        parts = [self.candidates(model, frame, checked, region, progress) for model in ensemble.members]
        found = fuse(parts, ensemble.weights)
        is_followed = checked is not None and len(self.frames.sequence(frame)) > 1 and found.z_extents is None
        return self._with_colours(found, ensemble.leader, frame) if is_followed else found

    def candidates(
        self,
        model: Model,
        frame: int,
        checked: CheckedFrames | None,
        region: Edges | None = None,
        progress: Progress = silent,
    ) -> Detections:
        own = self.detections(model, frame, region, progress)
        sequence = self.frames.sequence(frame)
        # Paths between frames know no z, and would join objects that lie above one another.
        if checked is None or len(sequence) == 1 or own.z_extents is not None:
            return own
        detect = partial(self.detections_of_frames, model, region=region, progress=portion(progress, 1, 1))
        return with_neighbours(frame, sequence, detect, checked)

    def detections(
        self, model: Model, frame: int, region: Edges | None = None, progress: Progress = silent
    ) -> Detections:
        return self._detect(model, self.pixels(frame), frame, self.tiles(model, frame, region), progress)

    def detections_around(self, model: Model, frame: int, region: Edges) -> Detections:
        """From one tile that is cut to fit the region. That is quicker than the tiles that cover it."""
        return self._detect(
            model, self.pixels(frame), frame, [self.tile_around(model, frame, region)], silent
        )

    def detections_of_frames(
        self, model: Model, frames: Sequence[int], region: Edges | None = None, progress: Progress = silent
    ) -> list[Detections]:
        """Several small frames share the cores better than one can. An unreadable frame has none."""

        def detect(frame: int) -> Detections:
            try:
                return self.detections(model, frame, region, portion(progress, 0, 0))
            except UnreadableImageError:
                return Detections.none()

        new = [frame for frame in frames if self._is_small_and_new(model, frame)]
        if len(new) > 1:
            at_once = 5 * thread_count()
            for start in range(0, len(new), at_once):
                progress(start / len(new))
                parallel_map(detect, new[start : start + at_once])
        return [detect(frame) for frame in frames]

    def detect_image(self, models: ModelSet, image: np.ndarray, progress: Progress) -> list[Box]:
        """Every candidate of every class in an array, best first."""
        pixels = FramePixels.of_array(image, self._channels, self.frames.layout.z == "volume")
        boxes = []
        for label, ensemble in models.models.items():
            parts = [
                self._detect(model, pixels, None, _tiles(model, pixels, None), progress)
                for model in ensemble.members
            ]
            boxes += fuse(parts, ensemble.weights).boxes(label)
        return sorted(boxes, key=lambda box: -(box.score or 0))

    def boxes_at(
        self,
        models: ModelSet,
        frame: int,
        work: FrameWork,
        x: float,
        y: float,
        label: str | None,
        plane: int | None = None,
    ) -> list[Box]:
        """Boxes of one class, or of any, that contain the point. Those already dealt with come last."""
        work = work._replace(checked=frozenset(), regions={})
        labels = list(models.models) if label is None else [label]
        pixels = self.pixels(frame)
        offers: list[tuple[bool, Box]] = []
        for name in labels:
            model = models.models[name].leader
            zoom = pixels.zoom(model.preparation)
            taken = bounds_of(box for box in work.boxes if box.label == name)
            slab = None if pixels.planes is None else clicked_slab(model, pixels, x, y, plane, taken)
            read = partial(pixels.prepared, model.preparation, planes=slab)
            size = pixels.prepared_size(model.preparation)
            with single_threaded_blas:
                found = model.tiling.boxes_at(model.detector, read, size, x * zoom, y * zoom)
            found = _in_frame_pixels(found, zoom, pixels.size)
            if slab is not None:
                seen_in = slab[len(slab) // 2] if plane is None else plane
                z_extents = find_extents(pixels, found.edges, seen_in, model.preparation, taken)
                found = replace(found, z_extents=z_extents)
            answered = ~unanswered(found.bounds, name, work, models.overlapping_classes)
            offers += zip(answered.tolist(), found.boxes(name), strict=True)
        if len(labels) > 1:
            offers.sort(key=lambda offer: -(offer[1].score or 0))
        return [box for _, box in sorted(offers, key=lambda offer: offer[0])]

    def boxes_without_model(
        self, frame: int, x: float, y: float, label: str, plane: int | None = None
    ) -> list[Box]:
        """Boxes around what stands out at the point. They have no scores, and no z extents."""
        pixels = self.pixels(frame)
        preparation = pixels.first_preparation(as_edges([x, y, x + 1, y + 1]))
        planes = None if plane is None else range(plane, plane + 1)
        found = boxes_around_click(partial(pixels.prepared, preparation, planes=planes), pixels.size, x, y)
        return [replace(box, score=None) for box in found.boxes(label)]

    def confidence(self, model: Model, frame: int, region: Edges | None = None) -> np.ndarray:
        _require_few(self.tiles(model, frame, region))
        pixels = self.pixels(frame)
        size = pixels.prepared_size(model.preparation)

        def of_slab(slab: range) -> np.ndarray:
            read = partial(pixels.prepared, model.preparation, planes=slab)
            return model.tiling.confidence(model.detector, read, size, _prepared(region, model, pixels))

        with single_threaded_blas:
            return reduce(
                np.maximum, map(of_slab, pixels.depth_model(model.preparation).slabs(pixels.planes or 1))
            )

    def tiles(self, model: Model, frame: int, region: Edges | None = None) -> list[Tile]:
        """Those in which the model would look."""
        return _tiles(model, self.pixels(frame), region)

    def tile_around(self, model: Model, frame: int, region: Edges) -> Tile:
        pixels = self.pixels(frame)
        size = pixels.prepared_size(model.preparation)
        left, top, right, bottom = (round(edge * pixels.zoom(model.preparation)) for edge in region)
        tile = model.tiling.tile_around((left, top, right, bottom), size)
        for field in pixels.fields(model.preparation):
            if covers(tile.core, as_edges(field)):  # it must not look across a montage's seams
                window = np.clip(tile.window, field[:2] * 2, field[2:] * 2)
                return Tile(tile.core, tuple(window.tolist()))
        return tile

    def _detect(
        self, model: Model, pixels: FramePixels, frame: int | None, tiles: Sequence[Tile], progress: Progress
    ) -> Detections:
        """An image that is no frame is not cached."""
        _require_few(tiles)
        parts = []
        for done, tile in enumerate(tiles):
            found = None if frame is None else self._cached(model, frame, tile)
            if found is None:
                progress(done / len(tiles))
                found = _detect_tile(model, pixels, tile)
                if frame is not None:
                    with self._cache_lock:
                        self._cache[model.tag, frame, tile] = found
            parts.append(found)
        return _in_frame_pixels(model.tiling.join(parts), pixels.zoom(model.preparation), pixels.size)

    def _with_colours(self, found: Detections, model: Model, frame: int) -> Detections:
        """A frame of several tiles is never held whole, and goes without."""
        if len(self.tiles(model, frame)) > 1:
            return found
        pixels = self.pixels(frame)
        image = pixels.prepared(model.preparation, (0, 0, *pixels.prepared_size(model.preparation)))
        return replace(found, colours=box_colours(image, found.edges * pixels.zoom(model.preparation)))

    def _cached(self, model: Model, frame: int, tile: Tile) -> Detections | None:
        with self._cache_lock:
            return self._cache.get((model.tag, frame, tile))

    def _is_small_and_new(self, model: Model, frame: int) -> bool:
        try:
            size = self.pixels(frame).prepared_size(model.preparation)
        except UnreadableImageError:
            return False
        if size[0] * size[1] >= _SMALL_FRAME:
            return False
        return self._cached(model, frame, model.tiling.tiles(size)[0]) is None


def _detect_tile(model: Model, pixels: FramePixels, tile: Tile) -> Detections:
    with single_threaded_blas:
        if pixels.planes is not None:
            return detect_in_stack(model, pixels, tile)
        return model.tiling.detect_tile(model.detector, partial(pixels.prepared, model.preparation), tile)


def _tiles(model: Model, pixels: FramePixels, region: Edges | None) -> list[Tile]:
    return model.tiling.tiles_of_fields(pixels.fields(model.preparation), _prepared(region, model, pixels))


def _prepared(region: Edges | None, model: Model, pixels: FramePixels) -> Edges | None:
    """The region in the pixels of the prepared image."""
    zoom = pixels.zoom(model.preparation)
    return region and (region[0] * zoom, region[1] * zoom, region[2] * zoom, region[3] * zoom)


def _require_few(tiles: Sequence[Tile]) -> None:
    if areas(as_edges([tile.core for tile in tiles])).sum() > _MOST_PIXELS_AT_ONCE:
        raise ActiveLocError(
            "This is too large to search at once. Give a smaller region, or let `predict` scan all of it."
        )


def _in_frame_pixels(found: Detections, zoom: float, size: tuple[int, int]) -> Detections:
    return found if zoom == 1 else replace(found, edges=(found.edges / zoom).clip(0, np.tile(size, 2)))


def _cache_size(found: Detections) -> int:
    """In candidates, with an allowance for the entry itself. No entry may outgrow the cache."""
    return min(len(found) + 200, _CACHED_CANDIDATES // 10)
