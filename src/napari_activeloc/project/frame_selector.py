"""Which frame to check next, and how much work is left (Yao et al. 2012, §3.2.2)."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.inference.proposals import one_class_each, unanswered
from napari_activeloc.inference.threshold import Trend
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.learning.query import drawn_at_random, evenly, farthest, novelty, sliding_pool
from napari_activeloc.project.questions import Questions
from napari_activeloc.store.project_store import ProjectStore

SPACED_FIRST = 2
"""As in the paper: costs cannot be predicted before one frame has been learned and another tried."""


class EffortEstimate(NamedTuple):
    """The work that is left."""

    frame_seconds: dict[int, float]
    """Predicted time to correct each unchecked frame that has been looked at, maybe by an earlier model."""
    correction_s: float | None
    """To correct all unchecked frames. None while there is no model."""
    looking_s: float
    """To look over them, whatever they need."""
    trend: Trend
    """Of the class that is worst off."""

    @property
    def seconds_left(self) -> float | None:
        return None if self.correction_s is None else self.correction_s + self.looking_s

    @property
    def still_improving(self) -> bool:
        """False once the detector is good, and more training has stopped paying."""
        return self.trend != "good"


class FrameSelector:
    """Applies the query mode, and predicts what frames will cost."""

    def __init__(self, store: ProjectStore, model_manager: ModelManager, questions: Questions) -> None:
        self._store = store
        self._model_manager = model_manager
        self._questions = questions
        self._frame_seconds: dict[int, float] = {}
        for signal in (store.events.images, store.events.settings, store.events.classes):
            signal.connect(self._forget_costs)

    def next_frame(
        self, skip: Collection[int], after: int | None, wait: bool, progress: Progress
    ) -> int | None:
        while len(waiting := np.setdiff1d(self._store.open_frames(), list(skip))):
            frame = self._choose(waiting, skip, after, wait, progress)
            with self._store.skipping_unreadable(frame):
                self._store.frames.read(frame, (0, 0, 1, 1))
                return frame
        return None

    def estimate_effort(self, sample: int, wait: bool, progress: Progress) -> EffortEstimate:
        snapshot = self._model_manager.snapshot(portion(progress, 0, 0.5), wait)
        waiting = self._store.open_frames().tolist()
        seconds = self._correction_seconds(snapshot, evenly(waiting, sample), True, portion(progress, 0.5, 1))
        correction_s = None if waiting else 0.0
        if seconds:
            correction_s = float(np.mean(list(seconds.values()))) * len(waiting)
        trends = {calibration.trend for calibration in snapshot.models.calibrations.values()}
        return EffortEstimate(
            {frame: self._frame_seconds[frame] for frame in waiting if frame in self._frame_seconds},
            correction_s,
            snapshot.models.costs.look_s * len(waiting),
            "stuck" if "stuck" in trends else "good" if trends == {"good"} else "improving",
        )

    def _forget_costs(self) -> None:
        self._frame_seconds = {}

    def _choose(
        self, waiting: np.ndarray, skip: Collection[int], after: int | None, wait: bool, progress: Progress
    ) -> int:
        settings = self._store.settings
        done = np.union1d(self._store.checked_frames(), list(skip)).astype(int)
        if settings.query == "in-order":
            return self._next_in_order(waiting, after)
        if settings.query == "random":
            return drawn_at_random(waiting, 1, settings.seed, len(done))[0]
        if settings.query == "uncertain":
            for question in self._questions.ranked(len(skip) + 1, wait=wait, progress=progress):
                if question.frame in waiting:
                    return question.frame
        if settings.query == "costliest" and len(done) >= SPACED_FIRST:
            snapshot = self._model_manager.snapshot(portion(progress, 0, 0.5), wait)
            frames = self._store.frames
            pool = sliding_pool(waiting, len(frames), settings.pool, settings.seed, len(done))
            if seconds := self._correction_seconds(snapshot, pool, False, portion(progress, 0.5, 1)):
                return max(seconds, key=lambda f: seconds[f] * novelty(f, frames.sequence(f), done))
        return farthest(waiting, done)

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
        for ensemble in models.models.values():
            for model in ensemble.members:  # all at once, which is quicker
                snapshot.predictor.detections_of_frames(
                    model, sorted(frames), progress=portion(progress, 0, 0)
                )
        checked = snapshot.checked if with_neighbours else None
        seconds = {}
        for done, frame in enumerate(frames):
            progress(done / len(frames))
            with self._store.skipping_unreadable(frame):
                scans = snapshot.predictor.scans(
                    models, frame, checked, None, step_of(progress, done, len(frames))
                )
                work = self._store.work(frame)
                seconds[frame] = 0.0
                for label, scan in one_class_each(scans, models.overlapping_classes).items():
                    waiting = scan.take(unanswered(scan.found.edges, label, work, models.overlapping_classes))
                    seconds[frame] += models.calibrations[label].correction_s(waiting)
        self._frame_seconds |= seconds
        return seconds
