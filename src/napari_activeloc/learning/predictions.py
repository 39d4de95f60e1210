"""Scans kept in the project file: predictions for unchecked frames, and the pool of questions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from napari_activeloc.boxes import Box
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.core.scan import Scan
from napari_activeloc.inference.predictor import judged, shown
from napari_activeloc.learning.model_manager import ModelSnapshot
from napari_activeloc.store.project_store import ProjectStore


class Predictions:
    def __init__(self, store: ProjectStore) -> None:
        self._store = store

    def scan(self, view: ModelSnapshot, frames: Sequence[int], predicted: bool, progress: Progress) -> None:
        """Each frame is stored as it is done, and is not scanned again by the same model."""
        for n, frame in enumerate(frames):
            progress(n / len(frames))
            with self._store.skipping_unreadable(frame):
                self._scan_one(
                    view, frame, predicted, portion(progress, n / len(frames), (n + 1) / len(frames))
                )
        progress(1)

    def frames(self, predicted_only: bool = True) -> list[int]:
        return self._store.frame_index.numbers(self._store.model_store.scanned_frames(predicted_only))

    def scans(self, frame: int, predicted_only: bool = True) -> dict[str, Scan]:
        if (id := self._store.frame_index.id(frame)) is None:
            return {}
        stored = {
            kind.name: self._store.model_store.scan(id, kind.id) for kind in self._store.annotations.classes()
        }
        return {label: scan for label, scan in stored.items() if scan and scan.predicted >= predicted_only}

    def boxes(self, frame: int) -> list[Box]:
        work = self._store.work(frame)
        return [replace(box, origin="predicted") for box in shown(self.scans(frame), work)]

    def _scan_one(self, view: ModelSnapshot, frame: int, predicted: bool, progress: Progress) -> None:
        stored, models = self.scans(frame, predicted_only=False), view.models.models
        if all(label in stored and stored[label].model == model.tag for label, model in models.items()):
            scans = {
                label: judged(model, view.judges[label], stored[label].found)
                for label, model in models.items()
            }
        else:
            scans = view.scan(frame, progress)
        with self._store.database.transaction():
            id = self._store.frame_index.register(frame)
            ids = {kind.name: kind.id for kind in self._store.annotations.classes()}
            for label in scans.keys() & ids.keys():  # a class may have gone meanwhile
                wanted = predicted or (label in stored and stored[label].predicted)
                self._store.model_store.set_scan(id, ids[label], scans[label]._replace(predicted=wanted))
