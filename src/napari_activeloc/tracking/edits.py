"""Edits to whole tracks. Each is one step of undo.

A track is named by its number and by any frame of its sequence. An edit is stored as keyframes, rejections
and notes, so it holds when the predictions are renewed.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from napari_activeloc.boxes import Box, edges_of, overlaps_any
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.store.track_table import Place
from napari_activeloc.tracking.filling import Hidden, unused_numbers
from napari_activeloc.tracking.sightings import Source, is_seen, is_users, measurements
from napari_activeloc.tracking.tracker import Tracker
from napari_activeloc.tracking.view import FrameBox, TrackView

_LIKELY_DEVIATIONS = 3.0
"""A join is unlikely if the object would have had to move further than this, plus its own size."""
_LIKELY_OVERLAP = 3
"""Frames in which two tracks of one object may both have been seen."""
_LIKELY_GROWTH = 2.0


class UnlikelyJoinError(ActiveLocError):
    """Two tracks do not look like one object. The message says why, and `force=True` joins them anyway."""


class TrackEditor:
    """Checks edits to tracks and writes them."""

    def __init__(self, store: ProjectStore, tracker: Tracker) -> None:
        self._store = store
        self._tracker = tracker
        self._notes = tracker.notes

    def delete(self, frame: int, track: int) -> None:
        """It is no object. Its boxes become rejections, which teach the detector."""
        view, rows = self._find(frame, track)
        with self._store.history.edit("delete a track"):
            self._reject_rows(view, rows)

    def end(self, frame: int, track: int) -> None:
        """This frame is its last. What followed is deleted."""
        view, rows = self._find(frame, track)
        time = view.sequence.index(frame)
        if time < rows["time"][0]:
            raise ActiveLocError(f"Track {track} has not started by frame {frame}.")
        with self._store.history.edit("end a track"):
            self._pin(view, rows[rows["time"] <= time], anchors=[-1])
            self._reject_rows(view, rows[rows["time"] > time])
            self._stop(view, track, time + 1)

    def accept(self, frame: int, track: int) -> None:
        """All its boxes become the user's."""
        view, rows = self._find(frame, track)
        with self._store.history.edit("accept a track"):
            rows = rows[~(is_users(rows) & (rows["numbered"] > 0))]
            self._store.annotations.tracks.accept(
                self._places(view, rows), rows["id"].tolist(), rows["score"].tolist(), int(track)
            )

    def fill_gap(self, frame: int, track: int, box: Box) -> None:
        """This new box is of a track that has none in the frame. Those that it lies on stay other objects."""
        view, rows = self._find(frame, track)
        time = view.sequence.index(frame)
        others = view.filled.at(time)
        with self._store.history.edit("add a box to a track"):
            for other in others["track"][overlaps_any(others["edges"], edges_of([box]))].tolist():
                theirs = view.rows_of(other)
                self._pin(view, theirs, anchors=np.flatnonzero(theirs["time"] == time).tolist())
            after = int(np.searchsorted(rows["time"], time))
            self._pin(view, rows, anchors=[each for each in (after - 1, after) if 0 <= each < len(rows)])
            self._keep([FrameBox(frame, replace(box, track=track, origin="drawn"))])

    def set_class(self, frame: int, track: int, label: str) -> None:
        """In all its frames."""
        label = self._store.object_class(label).name
        view, rows = self._find(frame, track)
        nearest = int(np.abs(rows["time"] - view.sequence.index(frame)).argmin())
        with self._store.history.edit("change a track's class"):
            self._pin(view, rows, anchors=[] if is_users(rows).any() else [nearest], label=label)
            self._notes.set_class(frame, track, label)

    def cut(self, frame: int, track: int) -> int:
        """From this frame on it is another object, whose number is returned."""
        view, rows = self._find(frame, track)
        time = view.sequence.index(frame)
        if not rows["time"][0] < time <= rows["time"][-1]:
            raise ActiveLocError(f"To split track {track}, choose one of its frames after the first.")
        number = self._new_number(view, time)
        with self._store.history.edit("split a track"):
            self._renumber(view, {track: number}, time)
            self._stop(view, track, time)
            self._notes.add_corrections([self._boxes(view, rows[rows["time"] >= time][:1])])
        return number

    def swap(self, frame: int, track: int, other: int) -> None:
        """From this frame on, each is the other."""
        view, _ = self._find_two(frame, track, other)
        with self._store.history.edit("swap two tracks"):
            self._renumber(view, {track: other, other: track}, view.sequence.index(frame))

    def merge(self, frame: int, track: int, other: int, force: bool = False) -> int:
        """They are one object. It keeps the number of the earlier, which is returned.

        Raises `UnlikelyJoinError` if they do not look it, unless forced.
        """
        view, both = self._find_two(frame, track, other)
        seen = [rows[is_seen(rows)] for rows in both]
        earlier, later = sorted(seen, key=lambda rows: rows["time"][0])
        shared = np.intersect1d(earlier["time"][is_users(earlier)], later["time"][is_users(later)])
        if len(shared):
            raise ActiveLocError(
                f"You have boxed both tracks in frame {view.sequence[shared[0]]}, so they cannot be one "
                "object. Remove one of the two boxes first."
            )
        before = earlier[earlier["time"] < later["time"][0]]
        if not force and (reason := _why_unlikely(view, earlier, before, later)):
            raise UnlikelyJoinError(f"Tracks {track} and {other} may not be one object: {reason}.")
        number = int(earlier["track"][0])
        later = later[~np.isin(later["time"], earlier["time"][is_users(earlier)])]
        with self._store.history.edit("join two tracks"):
            self._pin(view, earlier, anchors=[len(before) - 1] if len(before) else [])
            self._pin(view, later, anchors=[0] if len(later) else [], track=number)
            if len(before) and len(later):
                self._notes.add_corrections([self._boxes(view, later[:1]) + self._boxes(view, before[-1:])])
            self._merge_notes(view, track + other - number, number)
        return number

    def hide(self, first: int, last: int, track: int) -> None:
        """The object cannot be seen from the first frame to the last. It keeps its number, but has no box."""
        view, rows = self._find(first, track)
        start, end = self._times(view, first, last)
        within = rows[(rows["time"] >= start) & (rows["time"] <= end)]
        with self._store.history.edit("hide a track"):
            if len(before := rows[rows["time"] < start]):
                self._pin(view, before, anchors=[-1])
            if len(after := rows[rows["time"] > end]):
                self._pin(view, after, anchors=[0])
            for frame, box in self._boxes(view, within[within["source"] <= Source.IMPORTED]):
                self._store.annotations.delete_boxes(self._id(frame), [box])
            self._add_hidden(view, Hidden(track, start, end))

    def accept_frames(self, first: int, last: int, progress: Progress = silent) -> None:
        """The user has watched these frames of one sequence: their boxes are right, and none is missing."""
        view = self._tracker.view(first)
        start, end = self._times(view, first, last)
        labels = set(view.labels)
        with self._store.history.edit("accept a stretch of frames"):
            for frame in view.sequence[start : end + 1]:
                progress((frame - first) / (last - first + 1))
                work = self._store.work(frame)
                if not work.checked >= labels:
                    boxes = view.numbered(frame, work.boxes) + view.suggestions(frame, work)
                    self._keep(FrameBox(frame, box) for box in boxes)
                    self._store.annotations.set_checked(self._id(frame), labels)
                else:  # without their numbers, its boxes could be linked otherwise than was watched
                    unnumbered = [box for box in work.boxes if box.track is None]
                    self._keep(FrameBox(frame, box) for box in view.numbered(frame, unnumbered))

    def gaps(self, first: int, last: int) -> list[tuple[int, int]]:
        """(track, frame) where a track's boxes break off and later go on, unless the user hid it there."""
        view = self._tracker.view(first)
        hidden = self._notes.of_sequence(view.sequence).hidden
        checked = set(self._store.checked_frames())
        return [
            (track, frame)
            for track, frame in view.gaps(first, last)
            if frame not in checked
            and not any(
                each.track == track and each.first <= view.sequence.index(frame) <= each.last
                for each in hidden
            )
        ]

    def set_divides(self, label: str, divides: bool) -> None:
        """Whether objects of this class can divide."""
        with self._store.history.edit(f"change class {label}"):
            self._notes.set_divides(label, bool(divides))

    def work_on(self, first: int = 0, last: int | None = None, step: int = 1) -> None:
        """Ask only for the frames from the first to the last, and of those for every `step`th."""
        first = self._store.frame(first)
        last = len(self._store.frames) - 1 if last is None else self._store.frame(last)
        if last < first or not isinstance(step, int | np.integer) or step < 1:
            raise ActiveLocError("Give a first frame, a last frame after it, and a whole step from 1.")
        with self._store.history.edit("choose the frames to work on"):
            self._notes.set_frame_range(first, last, int(step))

    def _find(self, frame: int, track: int) -> tuple[TrackView, np.ndarray]:
        view = self._tracker.view(frame)
        rows = view.rows_of(track) if isinstance(track, int | np.integer) else ()
        if not len(rows):
            raise ActiveLocError(f"The sequence of frame {frame} has no track {track!r}.")
        return view, np.asarray(rows)

    def _find_two(self, frame: int, track: int, other: int) -> tuple[TrackView, list[np.ndarray]]:
        if track == other:
            raise ActiveLocError("Choose two different tracks.")
        view, rows = self._find(frame, track)
        return view, [rows, self._find(frame, other)[1]]

    def _times(self, view: TrackView, first: int, last: int) -> tuple[int, int]:
        if self._store.frame(last) not in view.sequence or last < first:
            raise ActiveLocError(f"Frames {first} to {last} are not a stretch of one sequence.")
        return view.sequence.index(first), view.sequence.index(last)

    def _id(self, frame: int) -> int:
        return self._store.frame_index.register(frame)

    def _new_number(self, view: TrackView, time: int) -> int:
        taken = set(np.unique(view.filled.rows["track"]).tolist())
        return next(unused_numbers(time, len(view.sequence), taken))

    def _boxes(self, view: TrackView, rows: np.ndarray) -> list[FrameBox]:
        """The rows as boxes. Those that are stored have their origin."""
        boxes = []
        for frame, row, box in zip(view.frames_of(rows).tolist(), rows, view.boxes_of(rows), strict=True):
            if row["source"] <= Source.IMPORTED:
                work = self._store.work(frame)
                stored = {each.id: each for each in work.boxes + work.imported_predictions}
                box = replace(stored.get(row["id"], box), track=box.track)
            boxes.append(FrameBox(frame, box))
        return boxes

    def _keep(self, boxes: Iterable[FrameBox]) -> None:
        """Store each box as the user's, in place of the stored one with its id."""
        by_frame = defaultdict(list)
        for frame, box in boxes:
            by_frame[frame].append(replace(box, origin="accepted") if box.origin == "predicted" else box)
        for frame, kept in by_frame.items():
            self._store.annotations.update_boxes(self._id(frame), [box for box in kept if box.id is not None])
            self._store.annotations.add_boxes(self._id(frame), [box for box in kept if box.id is None])

    def _reject(self, boxes: Iterable[FrameBox]) -> None:
        for frame, box in boxes:
            self._store.annotations.delete_boxes(self._id(frame), [box])
            self._store.annotations.add_rejections(self._id(frame), [box])

    def _reject_rows(self, view: TrackView, rows: np.ndarray) -> None:
        self._store.annotations.tracks.reject(self._places(view, rows), rows["id"].tolist())

    def _places(self, view: TrackView, rows: np.ndarray) -> list[Place]:
        frame_ids = map(self._store.frame_index.register, view.frames_of(rows).tolist())
        class_ids = np.array(list(self._store.class_names()))[rows["kind"]]
        extents = rows["z"].astype(object)
        extents[rows["z"][:, 1] <= rows["z"][:, 0]] = None
        columns = *rows["edges"].T.tolist(), *extents.T.tolist()
        return list(zip(frame_ids, class_ids.tolist(), *columns, strict=True))

    def _pin(self, view: TrackView, rows: np.ndarray, anchors: list[int], **changes: Any) -> None:
        """Write the track's number, and any changes, to its stored boxes. The anchors become keyframes."""
        is_anchor = np.zeros(len(rows), bool)
        is_anchor[anchors] = True
        is_numbered = rows["numbered"] > 0
        # Imported predictions with no number follow the anchors, as the detector's do.
        is_stored = is_users(rows) | (
            (rows["source"] == Source.IMPORTED) & (is_numbered | ("label" in changes))
        )
        is_outdated = is_stored & (bool(changes) | ~is_numbered)
        for frame, box in self._boxes(view, rows[is_outdated & ~is_anchor]):
            self._store.annotations.update_boxes(self._id(frame), [replace(box, **changes)])
        anchored = self._boxes(view, rows[is_anchor])
        self._keep(FrameBox(frame, replace(box, **changes)) for frame, box in anchored)

    def _renumber(self, view: TrackView, numbers: Mapping[int, int], time: int) -> None:
        """From this time on. A keyframe on each side of the change holds the predictions to it."""
        decisions = self._notes.of_sequence(view.sequence)
        for old, new in numbers.items():
            rows = view.rows_of(old)
            if len(before := rows[rows["time"] < time]):
                self._pin(view, before, anchors=[-1])
            if len(after := rows[rows["time"] >= time]):
                self._pin(view, after, anchors=[0], track=new)
            if old in decisions.kinds and new not in numbers:
                self._notes.set_class(view.sequence[time], new, view.labels[decisions.kinds[old]])
        if decisions.hidden:
            moved = [
                each._replace(track=numbers.get(each.track, each.track)) if each.first >= time else each
                for each in decisions.hidden
            ]
            self._notes.set_hidden(view.sequence, moved)
        mothers = self._notes.mothers(view.sequence)
        frame = view.sequence[time]
        self._notes.add_mothers({(frame, d): numbers[m] for d, m in mothers.items() if m in numbers})

    def _merge_notes(self, view: TrackView, later: int, earlier: int) -> None:
        """The joined track ends, and divides, where the later one did."""
        hidden = self._notes.of_sequence(view.sequence).hidden
        end = len(view.sequence) - 1
        kept = [each for each in hidden if (each.track, each.last) != (earlier, end)]
        if hidden:
            moved = [each._replace(track=earlier) if each.track == later else each for each in kept]
            self._notes.set_hidden(view.sequence, moved)
        mothers = self._notes.mothers(view.sequence)
        self._notes.add_mothers({(view.sequence[0], d): earlier for d, m in mothers.items() if m == later})

    def _stop(self, view: TrackView, track: int, time: int) -> None:
        """The track is not filled in from this time on."""
        if time < len(view.sequence):
            self._add_hidden(view, Hidden(track, time, len(view.sequence) - 1))

    def _add_hidden(self, view: TrackView, stretch: Hidden) -> None:
        self._notes.set_hidden(view.sequence, [*self._notes.of_sequence(view.sequence).hidden, stretch])


def _why_unlikely(view: TrackView, earlier: np.ndarray, before: np.ndarray, later: np.ndarray) -> str | None:
    """`before` are the rows of the earlier track before the later one starts."""
    together = len(np.intersect1d(earlier["time"], later["time"]))
    if together > _LIKELY_OVERLAP or not len(before):
        return f"both are seen in {together} frame(s)"
    if before["kind"][-1] != later["kind"][0]:
        return "their classes differ"
    end = measurements(before[-1:])[0]
    start = measurements(later[:1])[0]
    if abs(start[2:].mean() - end[2:].mean()) > math.log(_LIKELY_GROWTH):
        return "their sizes differ too much"
    frames = int(later["time"][0] - before["time"][-1])
    motion = view.behaviour.motion
    spread = math.sqrt(frames * motion.wandering + frames**2 * motion.speed)
    distance = math.dist(start[:2], end[:2])
    if distance > (1 + _LIKELY_DEVIATIONS * spread) * math.exp(end[2:].mean()):
        return f"it would have moved {distance:.0f} pixels in {frames} frame(s)"
    return None
