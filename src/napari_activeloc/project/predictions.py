"""Scans kept in the project file: predictions for unchecked frames, and the pool of questions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from napari_activeloc.boxes import Box
from napari_activeloc.progress import Progress, portion
from napari_activeloc.project.engine import View
from napari_activeloc.project.scanner import judged, shown
from napari_activeloc.project.workspace import Workspace
from napari_activeloc.store.learned import Scan


class Predictions:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def scan(self, view: View, frames: Sequence[int], predicted: bool, progress: Progress) -> None:
        """Each frame is stored as it is done, and is not scanned again by the same model."""
        for n, frame in enumerate(frames):
            progress(n / len(frames))
            with self._workspace.skipping_unreadable(frame):
                self._scan_one(
                    view, frame, predicted, portion(progress, n / len(frames), (n + 1) / len(frames))
                )
        progress(1)

    def frames(self, predicted_only: bool = True) -> list[int]:
        return self._workspace.catalogue.numbers(self._workspace.learned.scanned_frames(predicted_only))

    def scans(self, frame: int, predicted_only: bool = True) -> dict[str, Scan]:
        if (id := self._workspace.catalogue.id(frame)) is None:
            return {}
        stored = {
            kind.name: self._workspace.learned.scan(id, kind.id)
            for kind in self._workspace.annotations.classes()
        }
        return {label: scan for label, scan in stored.items() if scan and scan.predicted >= predicted_only}

    def boxes(self, frame: int) -> list[Box]:
        work = self._workspace.work(frame)
        return [replace(box, origin="predicted") for box in shown(self.scans(frame), work)]

    def _scan_one(self, view: View, frame: int, predicted: bool, progress: Progress) -> None:
        stored, models = self.scans(frame, predicted_only=False), view.models.models
        if all(label in stored and stored[label].model == model.tag for label, model in models.items()):
            scans = {
                label: judged(model, view.judges[label], stored[label].found)
                for label, model in models.items()
            }
        else:
            scans = view.scan(frame, progress)
        with self._workspace.database.transaction():
            id = self._workspace.catalogue.register(frame)
            ids = {kind.name: kind.id for kind in self._workspace.annotations.classes()}
            for label in scans.keys() & ids.keys():  # a class may have gone meanwhile
                wanted = predicted or (label in stored and stored[label].predicted)
                self._workspace.learned.set_scan(id, ids[label], scans[label]._replace(predicted=wanted))
