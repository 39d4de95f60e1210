"""Scans kept in the project file: predictions for unchecked frames, and the pool of questions.

Each is stored under the key of all that it was made from. One whose key no longer matches is either made
again, or is served as outdated.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from napari_activeloc.boxes import Box, Edges, as_edges, centres, intersection, sizes_of
from napari_activeloc.core.costs import Costs
from napari_activeloc.core.errors import ChannelMismatchError, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, silent, step_of
from napari_activeloc.core.regions import (
    NOWHERE,
    bands_of,
    boxes_centred_in,
    centred_in,
    open_at_borders,
    padded,
)
from napari_activeloc.core.scan import Scan, ScanKey
from napari_activeloc.detectors import detector_class
from napari_activeloc.inference.proposals import ClassPairs, filter_proposals
from napari_activeloc.inference.slides import is_slide, join_tiles
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.learning.slide_scans import ScanTiles, SlideScan
from napari_activeloc.settings import Settings
from napari_activeloc.store.project_store import ProjectStore, working_area

_TILE_OVERSHOOT = 128
"""In pixels. Tiles this near a region are read too, since they keep candidates just beyond their seams."""


class _KeyMaker:
    """Gives the key of any frame's scans, under one set of settings and models."""

    def __init__(
        self, store: ProjectStore, settings: Settings, costs: Costs, tags: Mapping[int, str | None]
    ) -> None:
        """`tags` are by class id. None matches nothing."""
        self._store = store
        self._tags = tags
        detectors = [
            (settings.model_key(name), detector_class(name).state_version) for name in settings.detectors
        ]
        self._setup = _digest(detectors, store.frames.layout.model_dump(exclude={"interval_s"}))
        self._calibrations = {
            id: _digest(settings.threshold, settings.fixed_threshold, settings.own_thresholds.get(id), costs)
            for id in tags
        }

    def keys(self, frame: int) -> dict[int, ScanKey]:
        """By class id."""
        sequence = self._store.frames.sequence(frame)
        setup = f"{self._setup} {sequence.index(frame)}/{len(sequence)}"
        areas = self._store.areas(frame)  # they decide which tiles of a slide are needed
        area = f" {_digest(working_area(areas))}" if areas else ""
        return {
            id: ScanKey(setup, tag or "", self._calibrations[id] + area) for id, tag in self._tags.items()
        }


class PredictionView:
    """The stored scans, judged against the work and the settings of one moment."""

    def __init__(self, store: ProjectStore, key_maker: _KeyMaker, overlapping_classes: ClassPairs) -> None:
        self._store = store
        self._key_maker = key_maker
        self._names = store.class_names()
        self.overlapping_classes = overlapping_classes

    def frames(self) -> list[int]:
        """Those for which the user asked for predictions."""
        return self._store.frame_index.numbers(self._store.scan_cache.predicted_frames())

    def scanned_frames(self) -> list[int]:
        """Those for which `scans` gives any, be it only for the pool of questions."""
        stored = self._store.scan_cache.keys()
        frames = self._store.frame_index.numbers(stored)
        return [frame for frame in frames if self._fitting(frame, stored[self._id(frame)])]

    def is_predicted(self, frame: int) -> bool:
        id = self._store.frame_index.id(frame)
        return id is not None and self._store.scan_cache.is_predicted(id)

    def is_outdated(self, frame: int) -> bool:
        """Whether a scan of this predicted frame is missing, or not what today's models would give."""
        id = self._id(frame)
        stored = self._store.scan_cache.keys(id).get(id, {})
        return any(stored.get(class_id) != key for class_id, key in self._key_maker.keys(frame).items())

    def outdated_frames(self) -> list[int]:
        """Among the predicted ones that are still to be checked."""
        is_open = set(self._store.open_frames().tolist())
        return [frame for frame in self.frames() if frame in is_open and self.is_outdated(frame)]

    def scans(self, frame: int, region: Edges | None = None) -> dict[str, Scan]:
        """By class, within the working area. Given a region, they cover it and may cover more.

        They may be of an earlier model, but never of another detector, layout or class.
        """
        id = self._store.frame_index.id(frame)
        stored = {} if id is None else self._store.scan_cache.scans(id)
        fitting = self._fitting(frame, {class_id: key for class_id, (key, _) in stored.items()})
        if id is not None and fitting and self._store.scan_cache.has_tiles(id):
            stored = {each: self._with_tiles(frame, each, *stored[each], region) for each in fitting}
        scans = {name: stored[class_id][1] for class_id, name in self._names.items() if class_id in fitting}
        area = working_area(self._store.areas(frame))
        return {name: scan.take(area.holds(scan.found.edges)) for name, scan in scans.items()}

    def boxes(self, frame: int, region: Edges | None = None) -> list[Box]:
        """The stored or imported predictions that the user has not dealt with, in the frame or the region."""
        scans = self.scans(frame, region) if self.is_predicted(frame) else {}
        if region is not None:  # only those near it need to become boxes
            scans = {label: scan.take(_near(scan.found.edges, region)) for label, scan in scans.items()}
        proposals = filter_proposals(scans, self._store.work_around(frame, region), self.overlapping_classes)
        if region is not None:
            proposals = boxes_centred_in(proposals, region, self._store.frame_size(frame))
        return [replace(box, origin="predicted") for box in proposals]

    def _with_tiles(
        self, frame: int, class_id: int, key: ScanKey, summary: Scan, region: Edges | None
    ) -> tuple[ScanKey, Scan]:
        if region == NOWHERE:
            return key, summary
        reach = padded(region, _TILE_OVERSHOOT) if region else self._store.whole_frame(frame)
        tiles = self._store.scan_cache.tiles(self._id(frame), class_id, key.setup, reach)
        return key, join_tiles([core for core, _ in tiles], [scan for _, scan in tiles], summary.threshold)

    def _fitting(self, frame: int, stored: Mapping[int, ScanKey]) -> set[int]:
        wanted = self._key_maker.keys(frame)
        return {id for id, key in stored.items() if id in wanted and key.setup == wanted[id].setup}

    def _id(self, frame: int) -> int:
        id = self._store.frame_index.id(frame)
        assert id is not None
        return id


class Predictions:
    """Makes and renews the stored scans."""

    def __init__(self, store: ProjectStore, model_manager: ModelManager) -> None:
        self._store = store
        self._model_manager = model_manager

    def predict(
        self, progress: Progress, first: tuple[int, Edges] | None = None, scan_tiles: ScanTiles | None = None
    ) -> None:
        """Scan all unchecked frames, and mark them as predicted, from the frame and region `first` on."""
        snapshot = self._model_manager.final_snapshot(portion(progress, 0, 0.1)).require_model()
        first_frame, first_region = first or (None, None)
        frames = sorted(self._store.open_frames().tolist(), key=lambda frame: frame != first_frame)

        def scan_slide(frame: int, slide: SlideScan, stage: Progress) -> None:
            self._store_scans(frame, None, as_predictions=True)  # so that its tiles show as they come
            slide.scan_all(stage, first_region if frame == first_frame else None, scan_tiles)

        self._scan(snapshot, frames, portion(progress, 0.1, 1), True, scan_slide)

    def view(
        self, wait: bool, progress: Progress = silent, frame: int | None = None, region: Edges | None = None
    ) -> PredictionView:
        """With `wait`, outdated predictions are renewed first: all, or those of one frame or its region."""
        view = self._view()
        if not wait:
            return view
        if frame is None:
            outdated = view.outdated_frames()
        else:
            is_open = not self._store.work(frame, NOWHERE).checked >= set(self._store.class_names().values())
            outdated = [frame] if is_open and view.is_predicted(frame) and view.is_outdated(frame) else []
        if not outdated:
            return view
        snapshot = self._model_manager.final_snapshot(portion(progress, 0, 0.1))

        def scan_slide(frame: int, slide: SlideScan, stage: Progress) -> None:
            if region is None:
                slide.scan_all(stage, None, None)
            else:
                slide.scan_region(region, stage)

        self._scan(snapshot, outdated, portion(progress, 0.1, 1), False, scan_slide)
        return self._view()

    def scan(
        self, snapshot: ModelSnapshot, frames: Sequence[int], progress: Progress, whole_slides: bool = False
    ) -> None:
        """For the pool of questions. Of a slide only a few more tiles are scanned, unless `whole_slides`."""

        def scan_slide(frame: int, slide: SlideScan, stage: Progress) -> None:
            if whole_slides:
                slide.scan_all(stage, None, None)
            else:
                slide.scan_sample(stage)

        self._scan(snapshot, frames, progress, False, scan_slide)

    def centres(self, frame: int, progress: Progress) -> np.ndarray:
        """(n, 2) for an overview: of all boxes and stored predictions, without sorting out the doubles."""
        id = self._store.frame_index.id(frame)
        if id is None:
            return np.empty((0, 2))
        view = self._view()
        size = self._store.frame_size(frame)
        checks = self._store.work(frame, NOWHERE)
        parts = []
        bands = bands_of(size)
        for done, band in enumerate(bands):
            progress(done / len(bands))
            parts.append(self._store.annotations.edges(id, open_at_borders(band, size)))
            for label, scan in (view.scans(frame, band) if view.is_predicted(frame) else {}).items():
                edges = scan.found.edges[scan.found.scores >= scan.threshold]
                edges = edges[centred_in(edges, as_edges(band), size)]
                if label not in checks.checked:
                    parts.append(edges[~centred_in(edges, checks.checked_regions(label))])
        edges = np.vstack(parts)
        return centres(edges[checks.area.holds(edges)])

    def _scan(
        self,
        snapshot: ModelSnapshot,
        frames: Sequence[int],
        progress: Progress,
        as_predictions: bool,
        scan_slide: Callable[[int, SlideScan, Progress], None],
    ) -> None:
        """Each frame is stored as it is done, and is not scanned again by the same models."""
        tags = {snapshot.class_ids[label]: tag for label, tag in snapshot.tags.items()}
        key_maker = _KeyMaker(self._store, snapshot.models.settings, snapshot.models.costs, tags)
        mismatches = []
        try:
            for done, frame in enumerate(frames):
                stage = step_of(progress, done, len(frames))
                stage(0)
                keys = key_maker.keys(frame)
                try:
                    with self._store.noting_unreadable(frame):
                        if is_slide(self._store.frames, frame):
                            slide = SlideScan(self._store, self._model_manager, snapshot, frame, keys)
                            scan_slide(frame, slide, stage)
                            continue
                        with self._model_manager.background.foreground():
                            scans = self._scan_frame(snapshot, frame, keys, stage)
                except UnreadableImageError as error:
                    mismatches += [error] if isinstance(error, ChannelMismatchError) else []
                else:
                    self._store_scans(frame, scans, as_predictions)
        finally:
            self._store.database.after_commit(self._store.events.predictions.emit)
        if frames and len(mismatches) == len(frames):
            raise mismatches[0]
        progress(1)

    def _view(self) -> PredictionView:
        manager = self._model_manager
        tags = {} if self._store.scan_cache.is_empty() else manager.current_tags()
        key_maker = _KeyMaker(self._store, self._store.settings, manager.costs(), tags)
        return PredictionView(self._store, key_maker, manager.overlapping_classes())

    def _scan_frame(
        self, snapshot: ModelSnapshot, frame: int, keys: Mapping[int, ScanKey], progress: Progress
    ) -> dict[int, tuple[ScanKey, Scan]] | None:
        """None if the stored scans are current."""
        id = self._store.frame_index.id(frame)
        stored = {} if id is None else self._store.scan_cache.scans(id)
        if {class_id: key for class_id, (key, _) in stored.items()} == keys:
            return None
        scans = {}
        for label, ensemble in snapshot.models.models.items():
            class_id = snapshot.class_ids[label]
            key = keys[class_id]
            old_key, old_scan = stored.get(class_id, (None, None))
            if old_key and old_scan and old_key.same_detections(key):
                found = old_scan.found
            else:
                found = snapshot.predictor.fused_candidates(
                    ensemble, frame, snapshot.checked[label], None, progress
                )
            scans[class_id] = key, snapshot.models.calibrations[label].calibrate(found)
        return scans

    def _store_scans(
        self, frame: int, scans: Mapping[int, tuple[ScanKey, Scan]] | None, as_predictions: bool
    ) -> None:
        if scans is None and not as_predictions:
            return
        with self._store.database.transaction():
            id = self._store.frame_index.register(frame)
            if scans is not None:
                self._store.scan_cache.set_scans(id, scans)
            if as_predictions:
                self._store.scan_cache.mark_predicted(id)


def _near(edges: np.ndarray, region: Edges) -> np.ndarray:
    """Which boxes are centred in the region, or could claim the same object as one that is."""
    return intersection(edges, as_edges(padded(region, sizes_of(edges).max(initial=0))))[:, 0] > 0


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
