"""Reading the stored scans.

Each has the key of all that it was made from, which tells whether it is outdated.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from napari_activeloc.boxes import Edges
from napari_activeloc.core.regions import padded
from napari_activeloc.core.scan import Outcome, Scan, ScanKey, digest
from napari_activeloc.detectors import detector_class
from napari_activeloc.inference.class_shares import with_own_shares
from napari_activeloc.inference.proposals import ClassPairs
from napari_activeloc.inference.tiling import join_tiles
from napari_activeloc.learning.model_manager import ModelManager, ModelSnapshot
from napari_activeloc.scan.shown import Shown, read_shown
from napari_activeloc.store.history import InHand
from napari_activeloc.store.project_store import ProjectStore, working_area
from napari_activeloc.store.scan_store import ScanState

TILE_OVERSHOOT = 128
"""In pixels. Tiles this near a region are read too, since they keep candidates just beyond their seams."""
_HELD = "held predictions"


class StoredScans:
    """The stored scans, against the work and the settings of one moment. It never learns or scans."""

    def __init__(self, store: ProjectStore, model_manager: ModelManager) -> None:
        self._store = store
        self._model_manager = model_manager
        self._settings = store.settings

    @cached_property
    def overlapping_classes(self) -> ClassPairs:
        return self._model_manager.overlapping_classes()

    @cached_property
    def class_names(self) -> dict[int, str]:
        return self._store.class_names()

    @cached_property
    def in_hand(self) -> InHand | None:
        return self._store.history.in_hand()

    @cached_property
    def frame_in_hand(self) -> int | None:
        return self._store.frame_index.number(self.in_hand.frame_id) if self.in_hand else None

    @cached_property
    def shown_settings(self) -> str:
        """Names the settings under which shown proposals stay."""
        settings = self._settings
        return digest(
            self._setup, settings.threshold, settings.fixed_threshold, settings.own_thresholds, settings.cost
        )

    def predicted_frames(self) -> list[int]:
        """Those for which the user asked for predictions."""
        return self._store.frame_index.numbers(self._store.scan_store.predicted_frames())

    def is_predicted(self, frame: int) -> bool:
        id = self._store.frame_index.id(frame)
        return id is not None and self._store.scan_store.is_predicted(id)

    def scanned_frames(self) -> list[int]:
        """Those that have any scan, be it only for the pool of questions."""
        return self._store.frame_index.numbers(self._store.scan_store.states())

    def scanned_classes(self, frame: int) -> set[str]:
        return {self.class_names[id] for id in self._states(frame) if id in self._lessons}

    def is_outdated(self, frame: int) -> bool:
        """Whether a scan is missing, or is from before the latest work or settings and not held."""
        states = self._states(frame)
        return not all(
            id in states and all(self._stands(state, frame, id) for state in states[id])
            for id in self._lessons
        )

    def is_current(self, key: ScanKey, frame: int, class_id: int) -> bool:
        return key.lessons == self._lessons.get(class_id) and key.settings == self._settings_name(
            frame, class_id
        )

    def hold(self) -> None:
        """Within an edit: the predictions stay until more frames are checked, or the settings change.

        Reviewing them teaches the detector, and would otherwise outdate the very thing that is reviewed.
        """
        lessons = sorted({state.key.lessons for *_, state in self.states_in_use()})
        self._store.annotations.set_note(_HELD, {"lessons": lessons, "until": self._hold_name()})

    @property
    def are_held(self) -> bool:
        return bool(self._held_lessons)

    def is_held(self, frame: int) -> bool:
        return self.are_held and self.is_predicted(frame) and not self.is_outdated(frame)

    def are_due(self) -> bool:
        """Whether any unchecked frame has no predictions, or outdated ones."""
        frames = self._store.open_frames().tolist()
        return any(not self.is_predicted(each) or self.is_outdated(each) for each in frames)

    def outdated_frames(self) -> list[int]:
        """Among the predicted ones that are still to be checked."""
        is_open = set(self._store.open_frames().tolist())
        return [frame for frame in self.predicted_frames() if frame in is_open and self.is_outdated(frame)]

    def key(self, snapshot: ModelSnapshot, frame: int, label: str) -> ScanKey:
        """Of the scans that these models would make."""
        model = snapshot.classes[label]
        finder = digest(self._setup, self._place(frame), model.finder)
        return ScanKey(self._settings_name(frame, snapshot.class_ids[label]), model.lessons, finder)

    def states_in_use(self) -> list[tuple[int, str, ScanState]]:
        """The frame, class and state of the scans of all predicted frames that are still to be checked."""
        frames = set(self.predicted_frames()).intersection(self._store.open_frames().tolist())
        return [
            (frame, self.class_names[class_id], state)
            for id, by_class in self._store.scan_store.states().items()
            if (frame := self._store.frame_index.number(id)) in frames
            for class_id, states in by_class.items()
            if class_id in self._lessons
            for state in states
        ]

    def detectors(self) -> tuple[str, ...]:
        """Those that gave the predictions."""
        return tuple(sorted({name for *_, state in self.states_in_use() for name in state.detectors.split()}))

    def scans(self, frame: int, region: Edges | None = None) -> dict[str, Scan]:
        """By class, within the working area, outdated or not.

        Given a region, they cover it and may cover more.
        """
        id = self._store.frame_index.id(frame)
        if id is None:
            return {}
        reach = (0, 0, float("inf"), float("inf")) if region is None else padded(region, TILE_OVERSHOOT)
        stored = self._store.scan_store.scans(id, reach)
        area = working_area(self._store.areas(frame))
        scans = {}
        for class_id, label in self.class_names.items():
            if class_id in stored and class_id in self._lessons:
                units = stored[class_id]
                found = join_tiles([each.core for each in units], [each.scan.found for each in units])
                # While a slide is scanned again, its tiles are of two models.
                latest = next(
                    (each for each in units if self.is_current(each.key, frame, class_id)), units[0]
                )
                scans[label] = Scan(found, latest.scan.threshold)
        # Which tiles are read depends on the region, and so their shares would.
        if len(scans) > 1 and self._store.scan_store.unit_count(id) == len(stored):
            scans = with_own_shares(scans, self._outcomes, self.overlapping_classes)
        return {label: scan.take(area.holds(scan.found.edges)) for label, scan in scans.items()}

    def shown(self, frame: int) -> Shown | None:
        """The proposals that this frame was shown with, if they still hold.

        In the frame in hand they hold until the user leaves it. Elsewhere they hold until the next edit, and
        stored predictions take their place.
        """
        id = self._store.frame_index.id(frame)
        if id is None:
            return None
        if self.in_hand is not None and id == self.in_hand.frame_id:
            first_edit = self.in_hand.since
        elif self.is_predicted(frame):
            return None
        else:
            first_edit = self._head
        record = self._store.scan_store.shown(id, first_edit, self._head)
        if record is None or record.settings != self.shown_settings:
            return None
        taught = {id: name for id, name in self.class_names.items() if id in self._lessons}
        return read_shown(record, taught, self._store.frame_size(frame))

    def shown_frames(self) -> list[int]:
        frames = self._store.frame_index.numbers(self._store.scan_store.shown_frames())
        return [frame for frame in frames if self.shown(frame) is not None]

    @cached_property
    def _outcomes(self) -> dict[str, list[Outcome]]:
        records = {
            label: self._store.scan_store.held_out_record(id) for id, label in self.class_names.items()
        }
        return {label: record.outcomes for label, record in records.items() if record}

    @cached_property
    def _held_lessons(self) -> Sequence[str]:
        held = self._store.annotations.note(_HELD)
        return held["lessons"] if held and held["until"] == self._hold_name() else []

    @cached_property
    def _head(self) -> int:
        return self._store.history.head

    @cached_property
    def _lessons(self) -> Mapping[int, str | None]:
        return self._model_manager.lessons_names()

    @cached_property
    def _setup(self) -> str:
        settings = self._settings
        detectors = [
            (settings.model_key(name), detector_class(name).state_version) for name in settings.detectors
        ]
        return digest(detectors, self._store.frames.layout.model_dump(exclude={"interval_s"}))

    @cached_property
    def _calibration(self) -> str:
        settings = self._settings
        return digest(self._setup, settings.threshold, settings.fixed_threshold, self._model_manager.costs())

    def _stands(self, state: ScanState, frame: int, class_id: int) -> bool:
        key = state.key
        has_learned = key.lessons == self._lessons[class_id] or key.lessons in self._held_lessons
        return state.is_whole and has_learned and key.settings == self._settings_name(frame, class_id)

    def _hold_name(self) -> str:
        regions = sum(self._store.annotations.checked_region_counts().values())
        return digest(len(self._store.checked_frames()), regions, self.shown_settings)

    def _settings_name(self, frame: int, class_id: int) -> str:
        area = working_area(self._store.areas(frame))  # it decides which tiles of a slide are needed
        return digest(
            self._calibration, self._settings.own_thresholds.get(class_id), self._place(frame), area
        )

    def _place(self, frame: int) -> tuple[int, int]:
        sequence = self._store.frames.sequence(frame)
        return sequence.index(frame), len(sequence)

    def _states(self, frame: int) -> Mapping[int, Sequence[ScanState]]:
        id = self._store.frame_index.id(frame)
        return {} if id is None else self._store.scan_store.states(id).get(id, {})
