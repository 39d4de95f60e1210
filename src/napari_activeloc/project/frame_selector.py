"""Which frame or region to check next, and how much work is left (Yao et al. 2012, §3.2.2)."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Edges, as_edges, centres, edges_of
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.core.regions import centred_in
from napari_activeloc.core.scan import Scan, ScanUnit
from napari_activeloc.core.work import FrameWork
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.proposals import one_class_each, unanswered
from napari_activeloc.inference.threshold import Trend
from napari_activeloc.learning.effort import looking_time
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.learning.query import drawn_at_random, evenly, farthest, novelty, sliding_pool
from napari_activeloc.learning.region_grid import fits_a_screen, spread_out
from napari_activeloc.project.open_regions import OpenRegions, object_side
from napari_activeloc.project.questions import Questions
from napari_activeloc.scan.units import scan_units, units_of
from napari_activeloc.settings import QueryMode
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.tracker import Tracker

SPACED_FIRST = 2
"""As in the paper: costs cannot be predicted before one frame has been learned and another tried."""
_REGIONS_FOR_ESTIMATE = 8
"""From this many regions, shared among the large frames, the rest is extrapolated. More are steadier."""

FrameRegion = tuple[int, Edges]


class EffortEstimate(NamedTuple):
    """The work that is left."""

    frame_seconds: dict[int, float]
    """Predicted time to correct each unchecked frame that has been looked at, maybe by an earlier model."""
    correction_s: float | None
    """To correct all unchecked frames. None while there is no model."""
    looking_s: float
    """To look over them, a screenful at a time, whatever they need."""
    trend: Trend
    """Of the class that is worst off."""

    @property
    def seconds_left(self) -> float | None:
        return None if self.correction_s is None else self.correction_s + self.looking_s


class FrameSelector:
    """Applies the query mode, and predicts what frames will cost."""

    def __init__(
        self, store: ProjectStore, model_manager: ModelManager, questions: Questions, tracker: Tracker
    ) -> None:
        self._store = store
        self._model_manager = model_manager
        self._questions = questions
        self._tracker = tracker
        self._frame_seconds: dict[int, float] = {}
        self._screenfuls: dict[int, float] = {}
        """Of the large frames that have been sampled: how many open regions are not glass."""
        for signal in (store.events.images, store.events.settings, store.events.classes, store.events.areas):
            signal.connect(self._forget_costs)

    def next_frame(
        self, skip: Collection[int], after: int | None, wait: bool, progress: Progress
    ) -> int | None:
        while len(waiting := np.setdiff1d(self._tracker.in_range(self._store.open_frames()), list(skip))):
            done = np.union1d(self._store.checked_frames(), list(skip)).astype(int)
            frame = self._choose(
                self._store.settings.query, waiting, done, len(done), len(skip), after, wait, progress
            )
            with self._store.skipping_unreadable(frame):
                self._store.frames.read(frame, (0, 0, 1, 1))
                return frame
        return None

    def next_region(
        self,
        query: QueryMode,
        skip: Collection[FrameRegion],
        after: FrameRegion | None,
        wait: bool,
        progress: Progress,
    ) -> FrameRegion | None:
        """The query mode chooses a frame and then, if that is large, a region of it."""
        store = self._store
        if query == "uncertain" and (found := self._most_uncertain_region(skip, wait, progress)):
            return found
        visits = np.zeros(len(store.frames), int)
        for frame, count in store.annotations.checked_region_counts().items():
            visits[store.frame_index.numbers([frame])] = count
        np.add.at(visits, [frame for frame, _ in skip], 1)
        checked = np.array(store.checked_frames(), int)
        visits[checked] = visits[checked].clip(1)

        exhausted: list[int] = []
        while len(waiting := np.setdiff1d(self._tracker.in_range(store.open_frames()), exhausted)):
            if query != "in-order":  # each large frame in turn, so that the model meets them all
                waiting = waiting[visits[waiting] == visits[waiting].min()]
            before = None if after is None else after[0] - 1  # its own frame may have regions left
            frame = self._choose(
                query, waiting, np.flatnonzero(visits), int(visits.sum()), len(skip), before, wait, progress
            )
            with store.skipping_unreadable(frame):
                store.frames.read(frame, (0, 0, 1, 1))
                regions = self._open_regions(frame, skip)
                if len(regions.cells):
                    last = after[1] if after is not None and after[0] == frame else None
                    cell = self._choose_cell(query, frame, regions, last, int(visits.sum()), wait, progress)
                    return frame, regions.region_of(cell)
            exhausted.append(frame)
        return None

    def estimate_effort(self, sample: int, wait: bool, progress: Progress) -> EffortEstimate:
        snapshot = self._model_manager.to_use(wait, portion(progress, 0, 0.5))
        waiting = self._store.open_frames().tolist()
        sampled = evenly(waiting, _affordable(snapshot, sample))
        seconds = self._correction_seconds(snapshot, sampled, True, portion(progress, 0.5, 1))
        for frame in self._large_among(sampled) - seconds.keys():
            with self._store.skipping_unreadable(frame):
                self._screenfuls[frame] = len(self._open_regions(frame).cells)
        screenfuls = sum(self._screenfuls.get(frame, 1) for frame in sampled) / max(len(sampled), 1)
        correction_s = None if waiting else 0.0
        if seconds:
            correction_s = float(np.mean(list(seconds.values()))) * len(waiting)
        trends = {calibration.trend for calibration in snapshot.models.calibrations.values()}
        return EffortEstimate(
            {frame: self._frame_seconds[frame] for frame in waiting if frame in self._frame_seconds},
            correction_s,
            looking_time(self._store.annotations.efforts(), snapshot.models.costs)
            * screenfuls
            * len(waiting),
            "stuck" if "stuck" in trends else "good" if trends == {"good"} else "improving",
        )

    def _forget_costs(self) -> None:
        self._frame_seconds = {}
        self._screenfuls = {}

    def _choose(
        self,
        query: QueryMode,
        waiting: np.ndarray,
        done: np.ndarray,
        round_number: int,
        skipped: int,
        after: int | None,
        wait: bool,
        progress: Progress,
    ) -> int:
        """One of the waiting frames. Both arrays are sorted."""
        settings = self._store.settings
        if len(waiting) == 1:
            return int(waiting[0])
        if query == "in-order":
            return self._next_in_order(waiting, after)
        if query == "random":
            return drawn_at_random(waiting, 1, settings.seed, round_number)[0]
        if query == "uncertain":
            for question in self._questions.ranked(skipped + 1, wait=wait, progress=progress):
                if question.frame in waiting:
                    return question.frame
        if query == "costliest" and round_number >= SPACED_FIRST:
            if (doubtful := self._tracker.most_doubtful(waiting, done)) is not None:
                return doubtful
            snapshot = self._model_manager.to_use(wait, portion(progress, 0, 0.5))
            frames = self._store.frames
            pool = sliding_pool(
                waiting, len(frames), _affordable(snapshot, settings.pool), settings.seed, round_number
            )
            if seconds := self._correction_seconds(snapshot, pool, False, portion(progress, 0.5, 1)):
                return max(seconds, key=lambda f: seconds[f] * novelty(f, frames.sequence(f), done))
        return farthest(waiting, done)

    def _choose_cell(
        self,
        query: QueryMode,
        frame: int,
        regions: OpenRegions,
        last: Edges | None,
        round_number: int,
        wait: bool,
        progress: Progress,
    ) -> np.ndarray:
        """Empty glass is left until there is nothing else."""
        settings = self._store.settings
        cells = regions.cells
        if len(cells) == 1:
            return cells[0]
        if query == "in-order":
            return regions.with_specimen(regions.following(last), 1, progress)[0]
        shuffled = np.random.default_rng([settings.seed, round_number]).permutation(cells)
        if query == "random":
            return regions.with_specimen(shuffled, 1, progress)[0]
        if query == "costliest" and round_number >= SPACED_FIRST:
            snapshot = self._model_manager.to_use(wait, portion(progress, 0, 0.5))
            if snapshot.models.models:
                seconds: list[float] = []
                pool = regions.with_specimen(shuffled, settings.pool, portion(progress, 0.5, 0.5))
                for cell in pool:
                    progress(0.5 + 0.5 * len(seconds) / len(pool))
                    seconds.append(self._region_seconds(snapshot, frame, regions.region_of(cell)))
                return pool[int(np.argmax(seconds))]
        order = spread_out(cells, regions.done, self._store.frame_size(frame))
        return regions.with_specimen(cells[order], 1, progress)[0]

    def _most_uncertain_region(
        self, skip: Collection[FrameRegion], wait: bool, progress: Progress
    ) -> FrameRegion | None:
        for question in self._questions.ranked(10 * len(skip) + 1, wait=wait, progress=progress):
            regions = self._open_regions(question.frame, skip)
            edges = edges_of([question.box])
            point = centres(edges)
            holds = ((regions.cells[:, :2] <= point) & (point < regions.cells[:, 2:])).all(1)
            if holds.any() and not centred_in(edges, regions.done)[0]:
                return question.frame, regions.region_of(regions.cells[holds][0])
        return None

    def _open_regions(self, frame: int, skip: Collection[FrameRegion] = ()) -> OpenRegions:
        pixels = self._model_manager.predictor().pixels(frame)
        return OpenRegions(self._store, pixels, frame, [region for each, region in skip if each == frame])

    def _next_in_order(self, waiting: np.ndarray, after: int | None) -> int:
        """From the given frame, or else from the one that was just checked, and then round from the start."""
        if after is None:
            change = self._store.history.last()
            touched = self._store.frame_index.numbers(change.frames if change else [])
            after = touched[0] - 1 if len(touched) == 1 else -1
        return int(waiting[np.searchsorted(waiting, after, "right") % len(waiting)])

    def _correction_seconds(
        self, snapshot: ModelSnapshot, frames: Sequence[int], with_neighbours: bool, progress: Progress
    ) -> dict[int, float]:
        """Empty while there is no model."""
        models = snapshot.models
        if not models.models:
            return {}
        large = self._large_among(frames)
        small = sorted(set(frames) - large)
        for ensemble in models.models.values():
            for model in ensemble.members:  # all at once, which is quicker
                snapshot.predictor.detect_ahead(model, small, None, portion(progress, 0, 0))
        checked = snapshot.checked if with_neighbours else {}
        seconds = {}
        for done, frame in enumerate(frames):
            stage = step_of(progress, done, len(frames))
            stage(0)
            with self._store.skipping_unreadable(frame):
                if frame in large:
                    sample = max(_REGIONS_FOR_ESTIMATE // len(large), 1)
                    seconds[frame] = self._extrapolated_seconds(snapshot, frame, sample, stage)
                else:
                    units = units_of(snapshot.predictor, models, frame)
                    scans = scan_units(snapshot.predictor, models, units, checked, stage)
                    seconds[frame] = _seconds_to_correct(models, scans, self._store.work(frame))
                    self._screenfuls.pop(frame, None)
        self._frame_seconds |= seconds
        return seconds

    def _large_among(self, frames: Sequence[int]) -> set[int]:
        """Those that are checked region by region."""
        side = object_side(self._store)
        large = set()
        for frame in frames:
            with suppress(UnreadableImageError):
                if not fits_a_screen(self._store.frame_size(frame), side):
                    large.add(frame)
        return large

    def _extrapolated_seconds(
        self, snapshot: ModelSnapshot, frame: int, sample: int, progress: Progress
    ) -> float:
        """To correct all open regions of a large frame, going by a random few. Glass takes no time."""
        regions = self._open_regions(frame)
        shuffled = np.random.default_rng(self._store.settings.seed).permutation(regions.cells)
        seconds: list[float] = []
        probes = 0
        for cell, share in regions.probed(shuffled[: regions.most_probes], portion(progress, 0, 0)):
            probes += 1
            if share:
                seconds.append(self._region_seconds(snapshot, frame, regions.region_of(cell)))
            if len(seconds) == sample:
                break
        cells_per_probe = len(regions.cells) / max(probes, 1)
        self._screenfuls[frame] = len(seconds) * cells_per_probe
        return sum(seconds) * cells_per_probe

    def _region_seconds(self, snapshot: ModelSnapshot, frame: int, region: Edges) -> float:
        units = [ScanUnit(frame, label, region) for label in snapshot.classes]
        scans = scan_units(snapshot.predictor, snapshot.models, units, {})
        scans = {
            label: each.take(centred_in(each.found.edges, as_edges(region))) for label, each in scans.items()
        }
        return _seconds_to_correct(snapshot.models, scans, self._store.work_around(frame, region))


def _seconds_to_correct(models: ModelSet, scans: Mapping[str, Scan], work: FrameWork) -> float:
    seconds = 0.0
    for label, scan in one_class_each(scans, models.overlapping_classes).items():
        waiting = scan.take(unanswered(scan.found.bounds, label, work, models.overlapping_classes))
        seconds += models.calibrations[label].correction_s(waiting)
    return seconds


def _affordable(snapshot: ModelSnapshot, frames: int) -> int:
    """The starter for photographs takes a second for each, during which the next one's proposals wait."""
    is_slow = any("everyday" in each.detectors for each in snapshot.models.models.values())
    return min(frames, 2) if is_slow else frames
