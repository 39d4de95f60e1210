"""Which frame to check next, and how much work is left (Yao et al. 2012, §3.2.2)."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.inference.predictor import unanswered
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.learning.query import drawn_at_random, evenly, farthest, novelty, sliding_pool
from napari_activeloc.project.questions import Questions
from napari_activeloc.store.project_store import ProjectStore

SPACED_FIRST = 2
"""As in the paper: costs cannot be predicted before one frame has been learned and another tried."""


class EffortEstimate(NamedTuple):
    frame_seconds: dict[int, float]
    """Predicted time to correct each unchecked frame that has been looked at, maybe by an earlier model."""
    correction_s: float | None
    """To correct all unchecked frames. None while there is no model."""
    looking_s: float
    """To look over them, whatever they need."""
    still_improving: bool
    """False once more training has stopped paying."""

    @property
    def seconds_left(self) -> float | None:
        return None if self.correction_s is None else self.correction_s + self.looking_s


class FrameSelector:
    def __init__(self, store: ProjectStore, engine: ModelManager, questions: Questions) -> None:
        self._store, self._model_manager, self._questions = store, engine, questions
        self._frame_seconds: dict[int, float] = {}

    def next_frame(self, skip: Collection[int], wait: bool, progress: Progress) -> int | None:
        while len(waiting := np.setdiff1d(self._store.open_frames(), list(skip))):
            frame = self._choose(waiting, skip, wait, progress)
            with self._store.skipping_unreadable(frame):
                self._store.frames.read(frame)
                return frame
        return None

    def outlook(self, sample: int, wait: bool, progress: Progress) -> EffortEstimate:
        view, waiting = (
            self._model_manager.view(portion(progress, 0, 0.5), wait),
            self._store.open_frames().tolist(),
        )
        correction_s = None if waiting else 0.0
        if view.judges and (
            costs := self._costs(view, evenly(waiting, sample), portion(progress, 0.5, 1), False)
        ):
            correction_s = float(np.mean(list(costs.values()))) * len(waiting)
        return EffortEstimate(
            {frame: self._frame_seconds[frame] for frame in waiting if frame in self._frame_seconds},
            correction_s,
            view.models.costs.look_s * len(waiting),
            not view.judges or any(judge.still_improving() for judge in view.judges.values()),
        )

    def forget(self) -> None:
        self._frame_seconds.clear()

    def _choose(self, waiting: np.ndarray, skip: Collection[int], wait: bool, progress: Progress) -> int:
        settings = self._store.settings
        done = np.union1d(self._store.checked_frames(), list(skip)).astype(int)
        if settings.query == "in-order":
            return int(waiting[0])
        if settings.query == "random":
            return drawn_at_random(waiting, 1, settings.seed, len(done))[0]
        if settings.query == "uncertain":
            for question in self._questions.ranked(len(skip) + 1, wait=wait, progress=progress):
                if question.frame in waiting:
                    return question.frame
        if settings.query == "costliest" and len(done) >= SPACED_FIRST:
            view = self._model_manager.view(portion(progress, 0, 0.5), wait)
            pool = sliding_pool(waiting, len(self._store.frames), settings.pool, settings.seed, len(done))
            if view.judges and (costs := self._costs(view, pool, portion(progress, 0.5, 1), True)):
                sequence = self._store.frames.sequence
                return max(costs, key=lambda frame: costs[frame] * novelty(frame, sequence(frame), done))
        return farthest(waiting, done)

    def _costs(
        self, view: ModelSnapshot, frames: Sequence[int], progress: Progress, quick: bool
    ) -> dict[int, float]:
        costs = {}
        for model in view.models.models.values():
            view.predictor.side_by_side(model, sorted(frames), portion(progress, 0, 0))
        for n, frame in enumerate(frames):
            progress(n / len(frames))
            with self._store.skipping_unreadable(frame):
                work = self._store.work(frame)
                scans = view.scan(frame, portion(progress, n / len(frames), (n + 1) / len(frames)), quick)
                costs[frame] = sum(
                    view.judges[label].correction_s(scan.found.scores[unanswered(scan.found, label, work)])
                    for label, scan in scans.items()
                )
        self._frame_seconds |= costs
        return costs
