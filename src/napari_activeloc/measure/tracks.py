"""A project's tracks, their lineage, and the events among them."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, bounds_of
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.formats import write_table
from napari_activeloc.inference.proposals import same_objects
from napari_activeloc.measure.cell_cycles import Branch, CellCycle, cell_cycles
from napari_activeloc.measure.daughters import DaughterFinder
from napari_activeloc.measure.events import COLUMNS, Event, EventDescriber, joined_across_planes, time_of
from napari_activeloc.measure.lineage import Families
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.edits import TrackEditor
from napari_activeloc.tracking.filling import unused_numbers
from napari_activeloc.tracking.sightings import is_seen
from napari_activeloc.tracking.tracker import Tracker
from napari_activeloc.tracking.view import FrameBox, TrackView

__all__ = ["Event", "FrameBox", "Lineage", "Tracks"]


class Lineage(NamedTuple):
    """All the boxes of a project, and how they descend from one another."""

    sightings: list[FrameBox]
    objects: list[int]
    """For each sighting, a number from 1 that no other sequence has. At a division one daughter keeps it."""
    tracks: list[int]
    """The same, but both daughters get new numbers."""
    mothers: dict[int, int]
    events: list[Event]

    def branches(self) -> dict[int, Branch]:
        """By track."""
        branches: dict[int, Branch] = {}
        for track, (frame, _) in zip(self.tracks, self.sightings, strict=True):
            first = branches[track].first_frame if track in branches else frame
            branches[track] = Branch(first, frame, self.mothers.get(track))
        return branches


class Tracks(TrackEditor):
    """Tracks and events follow from the boxes, and from the user's edits to them."""

    def __init__(
        self, store: ProjectStore, scanner: Scanner, objects: Callable[[], ObjectView], tracker: Tracker
    ) -> None:
        super().__init__(store, tracker)
        self._scanner = scanner
        self._objects = objects
        self._daughters = DaughterFinder(store)

    def view(self, frame: int = 0, wait: bool = True, progress: Progress = silent) -> TrackView:
        """The tracks of this frame's sequence. With `wait`, outdated predictions are renewed first."""
        if wait:
            self._scanner.renew(progress)
        return self._tracker.view(frame)

    def boxes(self, frame: int, wait: bool = True, progress: Progress = silent) -> list[Box]:
        """The user's boxes in a frame, and then the proposed and filled-in ones, whether or not it was
        scanned.
        """
        frame = self._store.frame(frame)
        if wait:
            self._scanner.renew(progress, self._store.frames.sequence(frame))
        return self._tracker.numbered(frame, self._store.work(frame).boxes) + self._objects().proposals(frame)

    def without_guesses(self, frame: int, boxes: Sequence[Box]) -> list[Box]:
        """The boxes without the numbers that only the tracker gave them.

        A stored number is final. A user who confirms a frame far from the others has not said that its
        objects are new ones, so they must stay free to be linked once the frames between are known.
        """
        if all(box.track is None for box in boxes) or not self._tracker.is_tracked(frame):
            return list(boxes)
        return _without_guesses(self._tracker.view(frame), boxes)

    def keep_numbers(self, frame: int, shown: Sequence[Box]) -> None:
        """Within the edit that has stored these boxes without their numbers: their tracks go on showing them.

        Two tracks that are later found to be one keep the number that was shown first.
        """
        numbers = {box.edges: box.track for box in shown if box.track is not None}
        if numbers and self._tracker.is_tracked(frame):
            unnumbered = [box for box in self._store.work(frame).boxes if box.track is None]
            self._notes.add_shown_numbers(
                frame, {numbers[box.edges]: box.id or 0 for box in unnumbered if box.edges in numbers}
            )

    def divides(self, label: str | None = None) -> bool:
        """Whether objects of this class can divide: as the user has said, or else as its name suggests."""
        return self._store.object_class(label).name in self._notes.dividing_classes()

    @property
    def frame_range(self) -> tuple[int, int, int]:
        """(first frame, last frame, step) of the frames that are asked for."""
        return self._notes.frame_range() or (0, len(self._store.frames) - 1, 1)

    def lineage(
        self, predictions: bool = True, progress: Progress = silent, wait: bool = True, daughters: bool = True
    ) -> Lineage:
        """Of the user's boxes and, unless told otherwise, the stored predictions.

        Outdated predictions are renewed first. Without `wait`, the events that rest on them say so. With
        `daughters`, those that have no boxes are looked for in the pixels.
        """
        if wait and predictions:
            self._scanner.renew(portion(progress, 0, 0))
        objects = self._objects()
        result = Lineage([], [], [], {}, [])
        stays = []
        for families in self.families(objects, predictions, portion(progress, 0, 0.5)):
            start = len(result.sightings) + 1
            links = families.links
            tracks = np.unique(links.unbranched(), return_inverse=True)[1] + start
            budded = links.daughters()
            mothers = links.previous[budded]
            result.sightings.extend(families.sightings)
            result.objects.extend((np.unique(links.objects(), return_inverse=True)[1] + start).tolist())
            result.tracks.extend(tracks.tolist())
            result.mothers.update(zip(tracks[budded].tolist(), tracks[mothers].tolist(), strict=True))
            stays += families.stays()
        scanned = objects.scans.predicted_frames() if predictions else []
        describer = EventDescriber(
            self._store, scanned, objects.scans.outdated_frames() if predictions else []
        )
        events = describer.events(joined_across_planes(stays, self._store))
        result.events.extend(self._with_daughters(events, portion(progress, 0.5, 1)) if daughters else events)
        return result

    def families(
        self, objects: ObjectView, predictions: bool, progress: Progress = silent
    ) -> Iterator[Families]:
        """Of each sequence that has a box."""
        frames = objects.frames() if predictions else self._store.worked_frames()
        sequences = defaultdict(list)
        for frame in frames:
            sequences[self._store.frames.sequence(frame)].append(frame)
        labels = list(self._store.class_names().values())
        done = 0
        for sequence, members in sequences.items():
            sightings = []
            for frame in members:
                progress(done / len(frames))
                done += 1
                boxes = objects.own(frame, self._store.work(frame))
                boxes += objects.proposals(frame) if predictions else []
                sightings += [FrameBox(frame, box) for box in boxes if not box.unsure]
            if sightings:
                yield Families(sequence, sightings, labels, self._tracker)

    def events(
        self, label: str | None = None, progress: Progress = silent, wait: bool = True, daughters: bool = True
    ) -> list[Event]:
        """Of one class or, with no label, of all."""
        label = label and self._store.object_class(label).name
        events = self.lineage(True, progress, wait, daughters).events
        return [event for event in events if label in (None, event.label)]

    def export_events(
        self,
        path: str | os.PathLike[str],
        label: str | None = None,
        progress: Progress = silent,
        wait: bool = True,
    ) -> None:
        """Write `events` as CSV."""
        rows = ([getattr(event, name) for name in COLUMNS] for event in self.events(label, progress, wait))
        write_table(path, COLUMNS, rows)

    def cell_cycles(self, progress: Progress = silent, wait: bool = True) -> list[CellCycle]:
        """Each cell whose birth and division were both seen. It takes all cells to be tracked."""
        return cell_cycles(self.lineage(True, progress, wait, daughters=False).branches(), self._store.frames)

    def accept_event(self, event: Event) -> None:
        """Its boxes become the user's.

        A guessed number is not stored, since it would join it to other events.
        """
        sequences = {self._store.frames.sequence(frame) for frame, _ in event.sightings}
        views = {sequence: self._tracker.view(sequence.start) for sequence in sequences}
        with self._store.history.edit("accept an event"):
            self._keep(
                FrameBox(frame, kept)
                for frame, box in self._current(event)
                for kept in _without_guesses(views[self._store.frames.sequence(frame)], [box])
            )

    def reject_event(self, event: Event) -> None:
        """It is no such event. Its boxes become rejections, which teach the detector."""
        with self._store.history.edit("reject an event"):
            self._leave(event, self._current(event))

    def move_event(self, event: Event, first_frame: int, last_frame: int) -> None:
        """Accept it with this start and end. A frame that is added gets the nearest frame's boxes."""
        frames = self._store.frames
        start = time_of(frames, self._store.frame(first_frame))
        end = time_of(frames, self._store.frame(last_frame))
        sightings = self._current(event)
        times = [time_of(frames, frame) for frame, _ in sightings]
        kept = [(time, each) for time, each in zip(times, sightings, strict=True) if start <= time <= end]
        if not kept:
            raise ActiveLocError("An event must keep at least one of its frames. To be rid of it, reject it.")
        with self._store.history.edit("move an event's start or end"):
            self._keep(each for _, each in kept)
            self._leave(event, [s for t, s in zip(times, sightings, strict=True) if not start <= t <= end])
            for time in (*range(start, kept[0][0]), *range(kept[-1][0] + 1, end + 1)):
                nearest = kept[0][0] if time < kept[0][0] else kept[-1][0]
                for frame, box in (each for at, each in kept if at == nearest):
                    self._enter(frames.sequence(frame)[time], box)

    def split(self, event: Event, frame: int) -> None:
        """A new event starts at this frame."""
        if not event.first_frame < frame <= event.last_frame:
            raise ActiveLocError("To split an event, choose one of its frames after the first.")
        start = time_of(self._store.frames, frame)
        later = [each for each in self._current(event) if time_of(self._store.frames, each.frame) >= start]
        firsts = {(self._store.frames.sequence(s.frame), s.box.track): s for s in reversed(later)}
        first_time = time_of(self._store.frames, later[0].frame)
        with self._store.history.edit("split an event"):
            self._detach([s for s in firsts.values() if time_of(self._store.frames, s.frame) == first_time])

    def join(self, one: Event, other: Event) -> None:
        """The later event continues the earlier, or is its daughter if they overlap in time."""
        earlier, later = sorted([one, other], key=lambda event: event.first_frame)
        sequence = self._store.frames.sequence(later.first_frame)
        before = [s for s in self._current(earlier) if s.frame < later.first_frame and s.frame in sequence]
        if not before or one.label != other.label:
            raise ActiveLocError(
                "Only events of one class and one sequence that start at different times can be joined."
            )
        first = self._current(later)[0]
        with self._store.history.edit("join two events"):
            view = self._tracker.view(first.frame)
            rows = view.rows_of(first.box.track)
            mothers_rows = view.rows_of(before[-1].box.track)
            mothers_end = view.frames_of(mothers_rows[is_seen(mothers_rows)])[-1]
            if (
                first.box.track != before[-1].box.track
                and mothers_end < view.frames_of(rows[is_seen(rows)])[0]
            ):
                self._pin(view, rows[rows["numbered"] > 0], anchors=[], track=before[-1].box.track)
                self._pin(view, mothers_rows, anchors=[])
            self._notes.add_corrections([[first, before[-1]]])

    def unlink(self, event: Event) -> None:
        """Delete the event's links. Its boxes stay."""
        with self._store.history.edit("delete links"):
            self._detach(self._current(event)[1:])

    def _with_daughters(self, events: list[Event], progress: Progress) -> Iterator[Event]:
        dividing = self._notes.dividing_classes()
        for done, event in enumerate(events):
            progress(done / len(events))
            is_open = not event.daughters_seen and event.label in dividing
            if is_open and self._tracker.is_tracked(event.first_frame):
                event = event._replace(daughters_seen=self._daughters.are_seen(event.sightings))
            yield event

    def _detach(self, sightings: list[FrameBox]) -> None:
        """Each of these boxes follows no other. The later boxes of its track go with it."""
        views = {frame: self._tracker.view(frame) for frame, _ in sightings}
        taken = {number for view in set(views.values()) for number in view.filled.rows["track"].tolist()}
        for frame, box in sightings:
            view = views[frame]
            time = view.sequence.index(frame)
            rows = view.rows_of(box.track)
            if len(rows) and rows["time"][0] < time:
                number = next(unused_numbers(time, len(view.sequence), taken))
                taken.add(number)
                self._pin(view, rows[(rows["time"] >= time) & (rows["numbered"] > 0)], [], track=number)
        self._notes.add_corrections([each] for each in sightings)

    def _current(self, event: Event) -> list[FrameBox]:
        """The event's boxes as they are stored now, in case it was listed before another edit."""
        current = []
        for frame, box in event.sightings:
            work = self._store.work(frame)
            stored = [each for each in work.boxes + work.imported_predictions if each.bounds == box.bounds]
            stored = [each for each in stored if each.label == box.label]
            if not stored and box.origin != "predicted":
                raise ActiveLocError("The event's boxes have changed. List the events again.")
            current.append(FrameBox(frame, replace(stored[0], track=box.track) if stored else box))
        return current

    def _enter(self, frame: int, box: Box) -> None:
        """The object is in this class here too. Its box in another class is changed."""
        own = self._store.work(frame).boxes
        view = self._tracker.view(frame)
        rivals = [own[row] for row in same_objects(bounds_of(own), bounds_of([box]))[0].tolist()]
        rivals = [each for each in rivals if (each.label, box.label) not in view.overlapping_classes]
        new = replace(rivals[0], label=box.label) if rivals else replace(box, id=None, origin="accepted")
        self._keep([FrameBox(frame, replace(new, track=box.track))])

    def _leave(self, event: Event, sightings: list[FrameBox]) -> None:
        """These boxes are not in the event's class. The user's take the object's other class, if any."""
        views = {frame: self._tracker.view(frame) for frame, _ in sightings}
        self._reject(sightings)
        for frame, box in sightings:
            view = views[frame]
            rows = view.rows_of(box.track)
            rows = rows[rows["kind"] != view.labels.index(event.label)]
            if len(rows) and box.origin != "predicted":
                nearest = np.abs(rows["time"] - view.sequence.index(frame)).argmin()
                self._keep([FrameBox(frame, replace(box, label=view.labels[rows["kind"][nearest]], id=None))])


def _without_guesses(view: TrackView, boxes: Sequence[Box]) -> list[Box]:
    return [box if box.track in view.given_tracks else replace(box, track=None) for box in boxes]
