"""Scanning one frame into the project file.

A slide's tiles are stored as they are done, so a stopped scan resumes.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import compress

import numpy as np

from napari_activeloc.boxes import SAME_PLACE, Detections, Edges, as_edges, centres, match
from napari_activeloc.core.errors import Cancelled
from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.core.regions import centred_in
from napari_activeloc.core.scan import ScanUnit
from napari_activeloc.core.working_area import reaching_into
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.predictor import is_slide, require_few
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.scan.stored import StoredScans
from napari_activeloc.scan.units import scan_unit, units_of
from napari_activeloc.store.project_store import ProjectStore, working_area
from napari_activeloc.store.scan_store import StoredScan

logger = logging.getLogger(__name__)

UnitResults = Generator[tuple[ScanUnit, Detections]]
ScanTiles = Callable[[ModelSet, Sequence[ScanUnit], Callable[[], None]], UnitResults]
"""Scans units of one slide elsewhere, and gives each result as it comes. While it waits it calls its last
argument, which may raise `Cancelled`."""

_SAVE_EVERY_S = 0.5
_SAMPLED_TILES = 4
_TRIED_TILES = 200
"""A sample ends with so many tiles that hold something, or after so many in all. More find rarer objects,
and keep the user waiting. Guesses."""


class FrameScan:
    """Brings the stored units of one frame up to date with one set of models."""

    def __init__(
        self,
        store: ProjectStore,
        model_manager: ModelManager,
        stored: StoredScans,
        snapshot: ModelSnapshot,
        frame: int,
        takes_better: bool,
    ) -> None:
        """With `takes_better`, a unit is also scanned again if other detectors have learned the same work."""
        self._store = store
        self._foreground = model_manager.background.foreground
        self._stored = stored
        self._snapshot = snapshot
        self._frame = frame
        self._takes_better = takes_better
        self._keys = {label: stored.key(snapshot, frame, label) for label in snapshot.classes}
        id = store.frame_index.id(frame)
        self._stored_keys = {} if id is None else store.scan_store.keys(id)
        self._is_slide = is_slide(store.frames, frame)
        self._saved_at = 0.0
        self._unsaved: list[tuple[ScanUnit, Detections]] = []

    def all(
        self,
        progress: Progress,
        first: Edges | None = None,
        scan_tiles: ScanTiles | None = None,
        as_predictions: bool = False,
    ) -> None:
        """Outward from the region `first`, if there is one, and otherwise the most promising tiles first."""
        units = self._units(None)
        if first is not None:
            offsets = centres(as_edges([unit.core for unit in units])) - centres(as_edges(first))
            units = [units[n] for n in np.argsort(np.abs(offsets).max(1), kind="stable")]
        if as_predictions and self._is_slide:  # so that its tiles show as they come
            self._save(is_whole=False, as_predictions=True)
        try:
            self._scan(units, progress, scan_tiles if self._is_slide else None)
        except Cancelled:
            if self._is_slide:
                self._save(is_whole=False)
            raise
        self._save(is_whole=True, as_predictions=as_predictions)

    def region(self, region: Edges | None, progress: Progress) -> None:
        """No more than can be waited for."""
        units = self._units(region)
        for label in self._keys:
            require_few([unit.core for unit in units if unit.label == label])
        self._scan(units, progress, None)
        may_be_whole = region is None or not self._is_slide
        self._save(is_whole=may_be_whole and all(map(self._is_done, self._units(None))))

    def sample(self, progress: Progress) -> None:
        """A few more tiles from anywhere. Those that no model has seen come first."""
        units = [unit for unit in self._units(None) if not self._is_done(unit)]
        order = np.random.default_rng(self._store.settings.seed).permutation(len(units))
        units = sorted((units[n] for n in order), key=lambda unit: self._place_of(unit) in self._stored_keys)
        wanted = _SAMPLED_TILES * len(self._keys)
        filled = 0
        for unit in units[:_TRIED_TILES]:
            found = self._scan_here(unit, portion(progress, filled / wanted, filled / wanted))
            self._keep(unit, found)
            filled += bool(len(found))
            if filled == wanted:
                break
        self._save(is_whole=False)

    def more(self, tiles: int, progress: Progress) -> tuple[int, int]:
        """What is stored, and so many of the most promising other tiles.

        Returns how many are done, of all.
        """
        units = self._units(None)
        stored = [unit for unit in units if self._place_of(unit) in self._stored_keys]
        wanted = stored + [unit for unit in units if self._place_of(unit) not in self._stored_keys][:tiles]
        self._scan(wanted, progress, None)
        self._save(is_whole=len(wanted) == len(units), as_predictions=len(wanted) == len(units))
        return len(wanted), len(units)

    def _units(self, region: Edges | None) -> list[ScanUnit]:
        units = units_of(self._snapshot.predictor, self._snapshot.models, self._frame, region)
        if self._is_slide and (tissue := self._store.tissue(self._frame)) and units:
            promise = tissue.promise(as_edges([unit.core for unit in units]))
            # Other objects than mitoses may lie alone on the glass.
            models = self._snapshot.models.models
            on_tissue = [
                n
                for n in np.argsort(-promise, kind="stable")
                if promise[n] or models[units[n].label].detectors != ("mitoses",)
            ]
            units = [units[n] for n in on_tissue] or units[: len(self._keys)]
        area = working_area(self._store.areas(self._frame))
        if not (area.is_limited and self._is_slide):
            return units
        cores = as_edges([unit.core for unit in units])
        is_needed = reaching_into(cores, area.within(self._store.whole_frame(self._frame)))
        return list(compress(units, is_needed)) or units[: len(self._keys)]

    def _scan(self, units: Sequence[ScanUnit], progress: Progress, scan_tiles: ScanTiles | None) -> None:
        outdated = [unit for unit in units if not self._is_done(unit)]
        done = len(units) - len(outdated)
        if self._is_slide:
            logger.info("Frame %d has %d of %d tiles to scan", self._frame, len(outdated), len(units))
        elsewhere = []
        for unit in outdated:
            stage = step_of(progress, done, len(units))
            stage(0)
            if scan_tiles is None or self._has_candidates(unit):
                self._keep(unit, self._scan_here(unit, portion(stage, 0, 0)))
                done += 1
            else:
                elsewhere.append(unit)
        if scan_tiles is not None and elsewhere:
            with closing(
                scan_tiles(self._snapshot.models, elsewhere, lambda: progress(done / len(units)))
            ) as results:
                for unit, found in results:
                    self._keep(unit, found)
                    done += 1
                    progress(done / len(units))

    def _scan_here(self, unit: ScanUnit, progress: Progress) -> Detections:
        """Candidates are found again only for other detectors, and scored again only after other work."""
        snapshot = self._snapshot
        with self._foreground():
            earlier = self._earlier(unit) if self._has_candidates(unit) else []
            stored = next((each for each in earlier if each.core == unit.core), None)
            if stored is None:
                checked = snapshot.classes[unit.label].checked
                return scan_unit(snapshot.predictor, snapshot.models, unit, checked, progress)
            found = stored.scan.found
            if stored.key.lessons == self._keys[unit.label].lessons:
                return found
            assert found.finder_scores is not None
            found = replace(found, scores=found.finder_scores).best_first()
            return snapshot.predictor.score(snapshot.models.models[unit.label], unit.frame, found, progress)

    def _place_of(self, unit: ScanUnit) -> tuple[int, Edges]:
        return self._snapshot.class_ids[unit.label], unit.core

    def _is_done(self, unit: ScanUnit) -> bool:
        key = self._stored_keys.get(self._place_of(unit))
        wanted = self._keys[unit.label]
        if key is None or key == wanted:
            return key is not None
        if key[:2] == wanted[:2]:
            return not self._takes_better
        # Models that have not caught up with the work must not replace a scan that has.
        return self._stored.is_current(key, self._frame, self._snapshot.class_ids[unit.label])

    def _has_candidates(self, unit: ScanUnit) -> bool:
        key = self._stored_keys.get(self._place_of(unit))
        return key is not None and key.finder == self._keys[unit.label].finder

    def _earlier(self, unit: ScanUnit) -> list[StoredScan]:
        id = self._store.frame_index.id(self._frame)
        scans = {} if id is None else self._store.scan_store.scans(id, unit.core, with_features=True)
        return scans.get(self._snapshot.class_ids[unit.label], [])

    def _keep(self, unit: ScanUnit, found: Detections) -> None:
        """A slide is stored as it goes, and any other frame at once."""
        self._unsaved.append((unit, found))
        self._stored_keys[self._place_of(unit)] = self._keys[unit.label]
        if self._is_slide and time.monotonic() > self._saved_at + _SAVE_EVERY_S:
            self._save(is_whole=False)

    def _save(self, is_whole: bool, as_predictions: bool = False) -> None:
        as_predictions = as_predictions and not self._stored.is_predicted(self._frame)
        if not (self._unsaved or as_predictions or (is_whole and self._stored.is_outdated(self._frame))):
            return
        snapshot = self._snapshot
        scan_store = self._store.scan_store
        with self._store.database.transaction():
            id = self._store.frame_index.register(self._frame)
            if as_predictions:
                scan_store.mark_predicted(id)
            for unit, found in self._unsaved:
                scan = snapshot.models.calibrations[unit.label].calibrate(self._with_ids(unit, found))
                detectors = snapshot.models.models[unit.label].detectors
                scan_store.set_scan(
                    id,
                    snapshot.class_ids[unit.label],
                    StoredScan(unit.core, self._keys[unit.label], scan),
                    detectors,
                    keeps_features=self._is_slide,
                )
            for label in self._keys if is_whole else ():
                scan_store.set_whole(
                    id,
                    snapshot.class_ids[label],
                    [unit.core for unit in self._units(None) if unit.label == label],
                )
        self._unsaved = []
        self._saved_at = time.monotonic()
        if self._is_slide:
            self._store.database.after_commit(lambda: self._store.events.tiles.emit(self._frame))

    def _with_ids(self, unit: ScanUnit, found: Detections) -> Detections:
        """An object keeps its id when it is found again."""
        if found.ids is not None:
            return found
        earlier = Detections.concatenate([each.scan.found for each in self._earlier(unit)])
        earlier = earlier.take(
            centred_in(earlier.edges, as_edges(unit.core), self._store.frame_size(self._frame))
        )
        partners = match(found.bounds, earlier.bounds, SAME_PLACE)
        ids = np.zeros(len(found), np.int64)
        ids[partners < 0] = self._store.history.new_ids("boxes", int((partners < 0).sum()))
        if earlier.ids is not None:
            ids[partners >= 0] = earlier.ids[partners[partners >= 0]]
        return replace(found, ids=ids)
