"""Making and renewing a project's stored scans."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from napari_activeloc.boxes import Edges
from napari_activeloc.core.errors import ChannelMismatchError, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.core.regions import NOWHERE
from napari_activeloc.inference.predictor import is_slide
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.scan.frame_scan import FrameScan, ScanTiles
from napari_activeloc.scan.imported import ImportedScorer
from napari_activeloc.scan.stored import StoredScans
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.store.scan_store import HeldOutRecord


class Scanner:
    """Decides which frames need scanning."""

    def __init__(self, store: ProjectStore, model_manager: ModelManager) -> None:
        self._store = store
        self.before_renewing: Callable[[Progress], None] = lambda progress: None
        """For guessed classes, which the detectors learn from."""
        self._model_manager = model_manager
        self.imported = ImportedScorer(store, model_manager)

    def stored(self) -> StoredScans:
        return StoredScans(self._store, self._model_manager)

    def predict(
        self,
        progress: Progress,
        first: tuple[int, Edges] | None = None,
        scan_tiles: ScanTiles | None = None,
        takes_better: bool = True,
    ) -> None:
        """Scan all unchecked frames, from the frame and region `first` on. `FrameScan` explains the rest."""
        if (stored := self.stored()).are_held and not stored.are_due():
            return
        snapshot = self._model_manager.update(portion(progress, 0, 0.1)).require_model()
        self.imported.renew(None, None, portion(progress, 0.1, 0.1))
        first_frame, first_region = first or (None, None)
        frames = sorted(self._store.open_frames().tolist(), key=lambda frame: frame != first_frame)

        def scan(frame: int, frame_scan: FrameScan, stage: Progress) -> None:
            frame_scan.all(
                stage, first_region if frame == first_frame else None, scan_tiles, as_predictions=True
            )

        takes_better &= not self._model_manager.is_loading_networks
        self._scan(snapshot, frames, takes_better, scan, portion(progress, 0.1, 1))

    def renew(
        self, progress: Progress, frames: Sequence[int] | None = None, region: Edges | None = None
    ) -> None:
        """The predictions that the work or the settings have outdated: all, or those of some frames."""
        self.before_renewing(portion(progress, 0, 0))
        self.imported.renew(frames, region, portion(progress, 0, 0))
        stored = self.stored()
        if frames is None:
            outdated = stored.outdated_frames()
        else:
            outdated = [
                each
                for each in frames
                if stored.is_predicted(each) and self._is_open(each) and stored.is_outdated(each)
            ]
        if not outdated:
            return
        snapshot = self._model_manager.update(portion(progress, 0, 0.1))

        def scan(frame: int, frame_scan: FrameScan, stage: Progress) -> None:
            if region is None:
                frame_scan.all(stage)
            else:
                frame_scan.region(region, stage)

        self._scan(snapshot, outdated, False, scan, portion(progress, 0.1, 1))

    def scan_to_show(
        self, snapshot: ModelSnapshot, frame: int, region: Edges | None, progress: Progress
    ) -> None:
        """A frame's predictions stay until they are outdated, since they are what has been counted."""
        stored = self.stored()
        if stored.is_held(frame):
            return
        is_predicted = stored.is_predicted(frame)
        frame_scan = FrameScan(
            self._store, self._model_manager, stored, snapshot, frame, takes_better=not is_predicted
        )
        frame_scan.region(region, progress)
        if not stored.are_held:
            self._note_outcomes(snapshot)

    def scan_for_questions(
        self, snapshot: ModelSnapshot, frames: Sequence[int], progress: Progress, whole_slides: bool = False
    ) -> None:
        """Of a slide only a few more tiles are scanned, unless `whole_slides`."""

        def scan(frame: int, frame_scan: FrameScan, stage: Progress) -> None:
            if whole_slides or not is_slide(self._store.frames, frame):
                frame_scan.all(stage)
            else:
                frame_scan.sample(stage)

        stored = self.stored()
        if frames := [frame for frame in frames if not stored.is_held(frame)]:
            self._scan(snapshot, frames, False, scan, progress)

    def scan_more(self, frame: int, tiles: int, progress: Progress) -> tuple[int, int]:
        """See `FrameScan.more`."""
        snapshot = self._model_manager.update(portion(progress, 0, 0.1)).require_model()
        frame_scan = FrameScan(
            self._store, self._model_manager, self.stored(), snapshot, frame, takes_better=False
        )
        with self._store.noting_unreadable(frame):
            return frame_scan.more(tiles, portion(progress, 0.1, 1))

    def has_better_model(self) -> bool:
        """Whether current predictions come from weaker models than are now ready."""
        stored = self.stored()
        states = stored.states_in_use()
        if not states or stored.are_held or self._model_manager.is_loading_networks:
            return False
        snapshot = self._model_manager.snapshot()
        keys = (
            (state.key, stored.key(snapshot, frame, label))
            for frame, label, state in states
            if label in snapshot.classes
        )
        return any(old[:2] == new[:2] and old.finder != new.finder for old, new in keys)

    def _is_open(self, frame: int) -> bool:
        return not self._store.work(frame, NOWHERE).checked >= set(self._store.class_names().values())

    def _scan(
        self,
        snapshot: ModelSnapshot,
        frames: Sequence[int],
        takes_better: bool,
        scan: Callable[[int, FrameScan, Progress], None],
        progress: Progress,
    ) -> None:
        stored = self.stored()
        self._note_outcomes(snapshot)
        mismatches = []
        try:
            for done, frame in enumerate(frames):
                stage = step_of(progress, done, len(frames))
                stage(0)
                try:
                    with self._store.noting_unreadable(frame):
                        scan(
                            frame,
                            FrameScan(
                                self._store, self._model_manager, stored, snapshot, frame, takes_better
                            ),
                            stage,
                        )
                except UnreadableImageError as error:
                    mismatches += [error] if isinstance(error, ChannelMismatchError) else []
        finally:
            self._store.database.after_commit(self._store.events.predictions.emit)
        if frames and len(mismatches) == len(frames):
            raise mismatches[0]
        progress(1)

    def _note_outcomes(self, snapshot: ModelSnapshot) -> None:
        """So that the counts' intervals need no model."""
        for label, calibration in snapshot.models.calibrations.items():
            frame_ids = [each.marks.frame_id for each in snapshot.classes[label].tried]
            record = HeldOutRecord(calibration.outcomes, frame_ids)
            self._store.scan_store.set_held_out_record(snapshot.class_ids[label], record)
