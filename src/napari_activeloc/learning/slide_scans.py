"""Scanning a slide into the project file. Each tile is stored as it is done, so a stopped scan resumes."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from itertools import compress

import numpy as np

from napari_activeloc.boxes import Detections, Edges, as_edges, centres
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.scan import ScanKey
from napari_activeloc.core.working_area import reaching_into
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.slides import TileTask, scan_tile, tile_tasks
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.store.project_store import ProjectStore, working_area

logger = logging.getLogger(__name__)

TileResults = Generator[tuple[TileTask, Detections]]
ScanTiles = Callable[[ModelSet, int, Sequence[TileTask], Callable[[], None]], TileResults]
"""Scans tiles of one frame elsewhere, and gives each result as it comes. While it waits it calls its last
argument, which may raise `Cancelled`."""

_SAMPLED_TILES = 4
_TRIED_TILES = 200
"""A sample ends with so many tiles that hold something, or after so many in all. More find rarer objects,
and keep the user waiting. Guesses."""


class SlideScan:
    """Brings the stored tiles of one frame up to date with one set of models."""

    def __init__(
        self,
        store: ProjectStore,
        model_manager: ModelManager,
        snapshot: ModelSnapshot,
        frame: int,
        keys: Mapping[int, ScanKey],
    ) -> None:
        """`keys` are by class id."""
        self._store = store
        self._foreground = model_manager.background.foreground
        self._snapshot = snapshot
        self._frame = frame
        self._keys = keys
        with store.database.transaction():
            self._frame_id = store.frame_index.register(frame)
        self._stored_keys = store.scan_cache.tile_keys(self._frame_id)
        self._is_complete = store.scan_cache.keys(self._frame_id).get(self._frame_id) == keys

    def scan_all(self, progress: Progress, first: Edges | None, scan_tiles: ScanTiles | None) -> None:
        """Outward from the region `first`, if there is one."""
        if self._is_complete:
            return
        tasks = self._tasks(None)
        if first is not None:
            offsets = centres(as_edges([task.core for task in tasks])) - centres(as_edges(first))
            tasks = [tasks[n] for n in np.argsort(np.abs(offsets).max(1), kind="stable")]
        self._scan(tasks, progress, scan_tiles)
        self._write_summary(self._keys)

    def scan_region(self, region: Edges, progress: Progress) -> None:
        if not self._is_complete:
            self._scan(self._tasks(region), progress, None)

    def scan_sample(self, progress: Progress) -> None:
        """A few more tiles from anywhere. Those that no model has seen come first."""
        if self._is_complete:
            return
        tasks = [task for task in self._tasks(None) if not self._is_current(task)]
        order = np.random.default_rng(self._store.settings.seed).permutation(len(tasks))
        tasks = sorted((tasks[n] for n in order), key=lambda task: self._stored_key(task) is not None)
        wanted = _SAMPLED_TILES * len(self._keys)
        filled = 0
        self._write_unfinished_summary()
        with closing(self._scan_here(tasks[:_TRIED_TILES])) as results:
            for task, found in results:
                self._store_tile(task, found)
                filled += bool(len(found))
                progress(filled / wanted)
                if filled == wanted:
                    break

    def _tasks(self, region: Edges | None) -> list[TileTask]:
        tasks = tile_tasks(self._snapshot.predictor, self._snapshot.models, self._frame, region)
        area = working_area(self._store.areas(self._frame))
        if not area.is_limited:
            return tasks
        cores = as_edges([task.core for task in tasks])
        return list(compress(tasks, reaching_into(cores, area.within(self._store.whole_frame(self._frame)))))

    def _scan(self, tasks: Sequence[TileTask], progress: Progress, scan_tiles: ScanTiles | None) -> None:
        self._write_unfinished_summary()
        outdated = [task for task in tasks if not self._is_current(task)]
        done = len(tasks) - len(outdated)
        logger.info("Frame %d has %d of %d tiles to scan", self._frame, len(outdated), len(tasks))

        def report() -> None:
            progress(done / max(len(tasks), 1))

        waiting = []
        for task in outdated:
            report()
            found = self._reusable_candidates(task)
            if found is None:
                waiting.append(task)
            else:
                self._store_tile(task, found)
                done += 1
        if not waiting:
            return
        if scan_tiles is None:
            results = self._scan_here(waiting)
        else:
            results = scan_tiles(self._snapshot.models, self._frame, waiting, report)
        with closing(results):
            for task, found in results:
                self._store_tile(task, found)
                done += 1
                report()

    def _scan_here(self, tasks: Sequence[TileTask]) -> TileResults:
        snapshot = self._snapshot
        for task in tasks:
            with self._foreground():
                ensemble = snapshot.models.models[task.label]
                found = scan_tile(snapshot.predictor, ensemble, self._frame, task.core)
            yield task, found

    def _stored_key(self, task: TileTask) -> ScanKey | None:
        return self._stored_keys.get((self._snapshot.class_ids[task.label], task.core))

    def _is_current(self, task: TileTask) -> bool:
        return self._stored_key(task) == self._keys[self._snapshot.class_ids[task.label]]

    def _reusable_candidates(self, task: TileTask) -> Detections | None:
        """Those of a stored tile that only needs calibrating again."""
        class_id = self._snapshot.class_ids[task.label]
        stored_key = self._stored_key(task)
        if stored_key is None or not stored_key.same_detections(self._keys[class_id]):
            return None
        tiles = self._store.scan_cache.tiles(self._frame_id, class_id, stored_key.setup, task.core)
        return next((scan.found for core, scan in tiles if core == task.core), None)

    def _store_tile(self, task: TileTask, found: Detections) -> None:
        class_id = self._snapshot.class_ids[task.label]
        scan = self._snapshot.models.calibrations[task.label].calibrate(found)
        self._store.scan_cache.set_tile(self._frame_id, class_id, task.core, self._keys[class_id], scan)
        self._store.database.after_commit(lambda: self._store.events.tiles.emit(self._frame))

    def _write_unfinished_summary(self) -> None:
        self._write_summary({id: ScanKey(key.setup, "unfinished", "") for id, key in self._keys.items()})

    def _write_summary(self, keys: Mapping[int, ScanKey]) -> None:
        """The frame's own scans hold no candidates. Their keys tell whether all tiles are current."""
        scans = {}
        for label, calibration in self._snapshot.models.calibrations.items():
            class_id = self._snapshot.class_ids[label]
            scans[class_id] = keys[class_id], calibration.calibrate(Detections.none())
        self._store.scan_cache.set_scans(self._frame_id, scans)
