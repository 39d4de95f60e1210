"""Keeps the tracks of each sequence in step with the user's work and the stored scans."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from cachetools import LRUCache

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.scan import Scan
from napari_activeloc.inference.predictor import is_slide
from napari_activeloc.learning.query import farthest
from napari_activeloc.scan.shown import Shown
from napari_activeloc.scan.stored import StoredScans
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.behaviour import Behaviour, fit_behaviour
from napari_activeloc.tracking.decisions import DecisionNotes
from napari_activeloc.tracking.doubt import most_doubtful
from napari_activeloc.tracking.filling import fill_tracks
from napari_activeloc.tracking.image_shifts import ImageShifts
from napari_activeloc.tracking.sightings import SIGHTING, Source, Timeline, frame_sightings, is_users
from napari_activeloc.tracking.stage import stage_offsets
from napari_activeloc.tracking.view import TrackView

_CACHED_SEQUENCES = 512
"""Enough for the planes of a stack, whose frames come by turns."""


@dataclass
class _SequenceCache:
    """What has been read of one sequence."""

    unread: set[int]
    """The frames whose rows are missing or out of date."""
    image_offsets: np.ndarray
    rows: dict[int, bytes] = field(default_factory=dict)
    """By time. Thousands of small tables join far more quickly as bytes."""
    checked: set[int] = field(default_factory=set)
    fitted_to: tuple[bytes, bytes] | None = None
    behaviour: Behaviour | None = None
    view: TrackView | None = None


class Tracker:
    """Tracks are derived, and kept in memory only. They follow every edit at once.

    They draw on the stored scans as those stand.
    """

    def __init__(self, store: ProjectStore, stored_scans: Callable[[], StoredScans]) -> None:
        self._store = store
        self._stored_scans = stored_scans
        self.notes = DecisionNotes(store)
        self.shifts = ImageShifts(store)
        self._lock = threading.Lock()
        self._sequences: LRUCache[range, _SequenceCache] = LRUCache(_CACHED_SEQUENCES)
        self._setup: tuple = ()
        self._revision: int | None = None
        self._frame_revisions: dict[int, int] = {}
        self._scans_seen = 0
        self._standing: tuple[int | None, Shown | None] = None, None
        """The frame in hand, and what it is shown with."""

    def view(self, frame: int, predictions: StoredScans | None = None) -> TrackView:
        """Of the sequence that this frame is in."""
        predictions = predictions or self._stored_scans()
        sequence = self._store.frames.sequence(self._store.frame(frame))
        with self._lock:
            cache = self._read(sequence, predictions)
            if cache.view is None:
                cache.view = self._fill(sequence, cache, cache.rows, predictions)
            return cache.view

    def numbered(self, frame: int, boxes: Sequence[Box], predictions: StoredScans | None = None) -> list[Box]:
        """The user's boxes of one frame. In a sequence, each has a track of its own."""
        tracks = {box.track for box in boxes} - {None}
        if len(tracks) == len(boxes) or not self.is_tracked(frame):
            return list(boxes)
        return self.view(frame, predictions).numbered(frame, boxes)

    def view_with(self, frame: int, scans: Mapping[str, Scan], predictions: StoredScans) -> TrackView:
        """As it would be if this frame had these scans, and had not been shown."""
        sequence = self._store.frames.sequence(frame)
        time = sequence.index(frame)
        own = frame_sightings(
            time, self._store.work(frame), scans, self._labels(), predictions.overlapping_classes
        )
        with self._lock:
            cache = self._read(sequence, predictions)
            if cache.view is not None and cache.rows.get(time) == own.tobytes():
                return cache.view
            return self._fill(sequence, cache, cache.rows | {time: own.tobytes()}, predictions)

    def is_tracked(self, frame: int) -> bool:
        """Whether it is in a sequence. Slides are left out: they are never read whole."""
        if len(self._store.frames.sequence(frame)) == 1:
            return False
        with suppress(UnreadableImageError):
            return not is_slide(self._store.frames, frame)
        return True

    def in_range(self, frames: np.ndarray) -> np.ndarray:
        """Those of the frames that the user has chosen to work on."""
        chosen = self.notes.frame_range()
        if chosen is None:
            return frames
        first, last, step = chosen
        sequence = self._store.frames.sequence

        def place(frame: int) -> int:
            """Within its sequence, or for a still within the collection."""
            return sequence(frame).index(frame) if len(sequence(frame)) > 1 else frame

        frames = frames[(frames >= first) & (frames <= last)]
        return frames[
            np.array([(place(frame) - place(first)) % step == 0 for frame in frames.tolist()], bool)
        ]

    def most_doubtful(self, waiting: np.ndarray, done: np.ndarray) -> int | None:
        """The waiting frame that would settle most doubt. None unless objects are known to last."""
        checked = self._by_sequence(self._store.checked_frames())
        tracked = [each for each, times in checked.items() if len(times) > 1 and self.is_tracked(each.start)]
        views = {sequence: self.view(sequence.start) for sequence in tracked}
        views = {sequence: view for sequence, view in views.items() if _follows_motion(view)}
        if not views:
            return None
        boxes_a_frame = np.mean([len(view.filled.rows) / len(view.sequence) for view in views.values()])
        done_times = self._by_sequence(done.tolist())
        choices = []
        for sequence, times in self._by_sequence(waiting.tolist()).items():
            before = done_times.get(sequence, np.empty(0, int))
            if view := views.get(sequence):
                doubt, time = most_doubtful(view.filled, view.crossings, times, before)
            else:
                doubt = boxes_a_frame * len(times) / (1 + len(before))
                time = farthest(times, before)
            choices.append((-doubt, sequence[time]))
        return min(choices)[1]

    def _by_sequence(self, frames: Iterable[int]) -> dict[range, np.ndarray]:
        """The frames' times."""
        times = defaultdict(list)
        sequence = range(0)
        for frame in frames:
            if frame not in sequence:
                sequence = self._store.frames.sequence(frame)
            times[sequence].append(sequence.index(frame))
        return {sequence: np.array(each) for sequence, each in times.items()}

    def _labels(self) -> list[str]:
        return list(self._store.class_names().values())

    def _read(self, sequence: range, predictions: StoredScans) -> _SequenceCache:
        self._note_changes(predictions)
        cache = self._sequences.get(sequence)
        if cache is None:
            stored = {frame for frame in sequence if self._store.frame_index.id(frame) is not None}
            cache = self._sequences[sequence] = _SequenceCache(stored, self.shifts.offsets(sequence))
        labels = self._labels()
        for frame in sorted(cache.unread):
            time = sequence.index(frame)
            work = self._store.work(frame)
            is_checked = work.checked.issuperset(labels)
            scans = predictions.scans(frame) if not is_checked and predictions.is_predicted(frame) else {}
            in_hand, shown = self._standing
            if frame == in_hand and shown is not None:
                standing = [replace(box, track=None) for box in shown.boxes]
                work = work._replace(imported_predictions=work.imported_predictions + standing)
            cache.rows[time] = frame_sightings(
                time, work, scans, labels, predictions.overlapping_classes
            ).tobytes()
            if is_checked:
                cache.checked.add(time)
            else:
                cache.checked.discard(time)
            cache.unread.remove(frame)
        return cache

    def _note_changes(self, predictions: StoredScans) -> None:
        store = self._store
        classes = store.class_names()
        setup = (
            store.frame_index,
            store.settings,
            classes,
            store.area_table.ids(),
            predictions.overlapping_classes,
            self.shifts.revision,
        )
        if setup != self._setup:
            self._setup = setup
            self._sequences.clear()
        changed = set(new_scans := store.scan_store.changed_frames[self._scans_seen :])
        self._scans_seen += len(new_scans)
        in_hand = predictions.frame_in_hand
        standing = in_hand, None if in_hand is None else predictions.shown(in_hand)
        if standing != self._standing:
            changed.update(
                store.frame_index.id(frame) or 0
                for frame, _ in (standing, self._standing)
                if frame is not None
            )
            self._standing = standing
        revision = store.history.revision
        if revision != self._revision:
            self._revision = revision
            revisions = store.history.frame_revisions()
            changed.update(id for id, _ in revisions.items() ^ self._frame_revisions.items())
            self._frame_revisions = revisions
            for cache in self._sequences.values():  # an edit to the notes touches no frame
                cache.view = None
        for frame in store.frame_index.numbers(changed):
            if (cached := self._sequences.get(store.frames.sequence(frame))) is not None:
                cached.unread.add(frame)
                cached.view = None

    def _fill(
        self, sequence: range, cache: _SequenceCache, rows: Mapping[int, bytes], predictions: StoredScans
    ) -> TrackView:
        table = np.frombuffer(b"".join([rows[time] for time in sorted(rows)]), SIGHTING)
        labels = self._labels()
        checked = np.array(sorted(cache.checked), np.int64)
        offsets = stage_offsets(table.compress(table["source"] != Source.FAINT), cache.image_offsets)
        timeline = Timeline(len(sequence), checked, self._frame_size(sequence, table), len(labels), offsets)
        keyframes = table[is_users(table) & np.isin(table["time"], checked)]
        evidence = keyframes.tobytes(), checked.tobytes() + offsets.tobytes()
        if cache.behaviour is None or cache.fitted_to != evidence:
            cache.behaviour = fit_behaviour(keyframes, timeline)
            cache.fitted_to = evidence
        filled = fill_tracks(table, timeline, cache.behaviour, self.notes.of_sequence(sequence))
        return TrackView(sequence, labels, predictions.overlapping_classes, timeline, cache.behaviour, filled)

    def _frame_size(self, sequence: range, table: np.ndarray) -> tuple[float, float]:
        """That of the first frame with a box. If it cannot be read, the boxes' own extent has to do."""
        if len(table):
            frame = sequence[table["time"][0]]
            with suppress(UnreadableImageError):
                return self._store.frame_size(frame)
        width, height = table["edges"][:, 2:].max(0, initial=1)
        return width, height


def _follows_motion(view: TrackView) -> bool:
    """Whether every class that has boxes lasts."""
    kinds = view.filled.rows["kind"]
    return bool(len(kinds) and view.behaviour.lasting[kinds].all())
