"""Which model answers a click."""

from __future__ import annotations

from pathlib import Path

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import DetectorUnavailableError
from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors import STARTERS
from napari_activeloc.inference import clicks, photo_masks
from napari_activeloc.inference.predictor import is_slide
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.project.z_extents import ExtentFinder
from napari_activeloc.store.project_store import ProjectStore

_GOOD_WORK_LEFT = 0.35
"""A detector that leaves less than this knows the objects' boxes better than the segmenter does."""
_LIKELY = 0.1
"""A starter's box that scores more than this for the click comes before the segmenter's."""


class Clicks:
    """The class's detector or, before there is one, what stands out. Photographs also have a segmenter."""

    def __init__(self, store: ProjectStore, model_manager: ModelManager, extents: ExtentFinder) -> None:
        self._store = store
        self._model_manager = model_manager
        self._extents = extents
        self._problems: dict[str, str] = {}
        """By segmenter, why it cannot run."""
        self.notice: str | None = None
        """What is being downloaded for clicks, or why the segmenter is missing."""

    def boxes_at(
        self,
        frame: int,
        x: float,
        y: float,
        label: str | None,
        z: float | None,
        wait: bool,
        progress: Progress,
    ) -> list[Box]:
        plane = self._extents.plane(frame, z)
        work = self._store.work_around(frame, (x, y, x, y))
        name = self._store.object_class(label).name
        snapshot = self._model_manager.to_use(wait, progress)
        pixels = snapshot.predictor.pixels(frame)
        has_model = bool(label in snapshot.classes if label else snapshot.classes)
        offers = clicks.boxes_at(snapshot.models, pixels, work, x, y, label, plane) if has_model else []
        if (folder := self._segmenter(snapshot, frame, name, progress)) is not None:
            starters = {
                label
                for label, each in snapshot.models.models.items()
                if each.leader.detector_name in STARTERS
            }
            likely = [box for box in offers if box.label in starters and (box.score or 0) > _LIKELY]
            try:
                return (
                    likely
                    + photo_masks.boxes_at(folder, pixels, x, y).boxes(name)
                    + [b for b in offers if b not in likely]
                )
            except DetectorUnavailableError as error:
                self._note_problem(error)
        if offers or (has_model and pixels.planes is not None):
            return offers
        offers = clicks.boxes_without_model(pixels, x, y, name, plane)
        return [self._extents.with_extents(frame, [box], plane, work.boxes)[0] for box in offers]

    def prepare(self, frame: int, label: str | None, progress: Progress) -> None:
        snapshot = self._model_manager.snapshot(progress)
        if (
            folder := self._segmenter(snapshot, frame, self._store.object_class(label).name, progress)
        ) is not None:
            try:
                photo_masks.prepare(folder, snapshot.predictor.pixels(frame))
            except DetectorUnavailableError as error:
                self._note_problem(error)

    def _segmenter(self, snapshot: ModelSnapshot, frame: int, label: str, progress: Progress) -> Path | None:
        if self._store.look != "photograph" or is_slide(self._store.frames, frame):
            return None
        if label in snapshot.classes and snapshot.models.models[label].leader.detector_name not in STARTERS:
            work_left = snapshot.models.calibrations[label].work_left
            if work_left is not None and work_left < _GOOD_WORK_LEFT:
                return None
        return self.segmenter(progress)

    def segmenter(self, progress: Progress) -> Path | None:
        """The folder of the model for photographs, if these are any and it can run."""
        model = self._store.settings.segmenter
        if not model or model in self._problems or self._store.look != "photograph":
            return None
        self._announce(photo_masks.segmenter_notice(model))
        try:
            folder = photo_masks.segmenter_folder(model, progress)
        except DetectorUnavailableError as error:
            self._note_problem(error)
            return None
        self._announce(None)
        return folder

    def _note_problem(self, error: DetectorUnavailableError) -> None:
        self._problems[self._store.settings.segmenter] = str(error)
        self._announce(str(error))

    def _announce(self, notice: str | None) -> None:
        if notice != self.notice:
            self.notice = notice
            self._store.events.models.emit()
