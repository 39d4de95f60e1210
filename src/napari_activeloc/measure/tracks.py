"""The boxes linked over time, with the user's corrections to the links."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, centres, edges_of, holding
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.formats import write_table
from napari_activeloc.learning.predictions import Predictions, PredictionView
from napari_activeloc.measure.linking import Links, Spots, link
from napari_activeloc.store.project_store import ProjectStore

_NOTE = "links"


class FrameBox(NamedTuple):
    """A box and the frame that it is in."""

    frame: int
    box: Box


class Event(NamedTuple):
    """One stay of one object in a class, such as one mitosis, with its daughters while they are in it."""

    label: str
    first_frame: int
    last_frame: int
    frames: int
    duration_s: float | None
    """From its first frame to its last."""
    x: float
    y: float
    """Its centre in the last frame."""
    status: str
    """"checked" if all its boxes are the user's, otherwise "predicted" or "outdated"."""
    image: str
    sightings: list[FrameBox]


class Lineage(NamedTuple):
    sightings: list[FrameBox]
    objects: list[int]
    """For each sighting, a number from 1. At a division one daughter keeps it, as MOT files need."""
    tracks: list[int]
    """The same, but both daughters get new numbers."""
    mothers: dict[int, int]
    events: list[Event]


class Tracks:
    """Links follow from the boxes. A correction is kept by place, so it outlives small changes to them."""

    def __init__(self, store: ProjectStore, predictions: Predictions) -> None:
        self._store, self._predictions = store, predictions

    def lineage(self, predictions: bool = True, progress: Progress = silent, wait: bool = True) -> Lineage:
        """Of the user's boxes and, unless told otherwise, the stored predictions.

        Outdated predictions are renewed first. Without `wait`, the events that rest on them say so.
        """
        view = self._predictions.view(wait, portion(progress, 0, 0)) if predictions else None
        outdated = set(view.outdated_frames() if view else [])
        labels, result = (
            [kind.name for kind in self._store.annotations.classes()],
            Lineage([], [], [], {}, []),
        )
        corrections = self._store.annotations.note(_NOTE) or []
        for sequence, sightings in self._sequences(view, progress):
            times = np.array([sequence.index(frame) for frame, _ in sightings])
            kinds = np.array([labels.index(box.label) for _, box in sightings])
            spots = Spots(times, edges_of(box for _, box in sightings), kinds)
            links = link(spots)
            self._correct(links, spots, sequence, corrections)
            (tracks, mothers), start = links.tracks(), len(result.sightings) + 1
            result.objects.extend((links.identities() + start).tolist())
            result.tracks.extend((tracks + start).tolist())
            result.mothers.update({daughter + start: mother + start for daughter, mother in mothers.items()})
            result.sightings.extend(sightings)
            for kind in np.unique(kinds):
                result.events.extend(
                    self._event([sightings[n] for n in run], sequence, outdated)
                    for run in links.events(spots, kind)
                )
        result.events.sort(key=lambda event: event.first_frame)
        return result

    def events(self, label: str | None = None, progress: Progress = silent, wait: bool = True) -> list[Event]:
        """Of one class or, with no label, of all."""
        label = label and self._store.object_class(label).name
        return [event for event in self.lineage(True, progress, wait).events if label in (None, event.label)]

    def export_events(
        self, path: str | os.PathLike[str], label: str | None = None, progress: Progress = silent
    ) -> None:
        write_table(path, Event._fields[:-1], (event[:-1] for event in self.events(label, progress)))

    def split(self, event: Event, frame: int) -> None:
        """A new event starts at this frame."""
        if not event.first_frame < frame <= event.last_frame:
            raise ActiveLocError("To split an event, choose one of its frames after the first.")
        start = min(sighting.frame for sighting in event.sightings if sighting.frame >= frame)
        self._note("split an event", [[sighting] for sighting in event.sightings if sighting.frame == start])

    def join(self, one: Event, other: Event) -> None:
        """The later event continues the earlier, or is its daughter if they overlap in time."""
        earlier, later = sorted([one, other], key=lambda event: event.first_frame)
        before = [sighting for sighting in earlier.sightings if sighting.frame < later.first_frame]
        if (
            not before
            or one.label != other.label
            or later.first_frame not in self._store.frames.sequence(earlier.first_frame)
        ):
            raise ActiveLocError(
                "Only events of one class and one sequence that start at different times can be joined."
            )
        self._note("join two events", [[later.sightings[0], before[-1]]])

    def unlink(self, event: Event) -> None:
        """Delete the event's links. Its boxes stay."""
        self._note("delete links", [[sighting] for sighting in event.sightings[1:]])

    def _note(self, description: str, corrections: list[list[FrameBox]]) -> None:
        """A correction is a box and the one that it follows, or a box alone if it follows none."""
        annotations, register = self._store.annotations, self._store.frame_index.register
        with self._store.history.edit(description):
            new = [[[register(frame), *box.centre] for frame, box in ends] for ends in corrections]
            annotations.set_note(_NOTE, (annotations.note(_NOTE) or []) + new)

    def _sequences(
        self, predictions: PredictionView | None, progress: Progress
    ) -> Iterator[tuple[range, list[FrameBox]]]:
        frames = sorted({*self._store.worked_frames(), *(predictions.frames() if predictions else [])})
        sequences = defaultdict(list)
        for frame in frames:
            sequences[self._store.frames.sequence(frame)].append(frame)
        done = 0
        for sequence, members in sequences.items():
            sightings = []
            for frame in members:
                progress((done := done + 1) / len(frames))
                boxes = self._store.work(frame).boxes + (predictions.boxes(frame) if predictions else [])
                sightings += [FrameBox(frame, box) for box in boxes if not box.unsure]
            if sightings:
                yield sequence, sightings

    def _correct(self, links: Links, spots: Spots, sequence: range, corrections: list) -> None:
        def spot_at(frame_id: int, x: float, y: float) -> int | None:
            if (frame := self._store.frame_index.number(frame_id)) is None or frame not in sequence:
                return None
            here = np.flatnonzero(spots.times == sequence.index(frame))
            here = here[holding(spots.edges[here], (x, y))]
            return (
                int(here[np.hypot(*(centres(spots.edges[here]) - (x, y)).T).argmin()]) if len(here) else None
            )

        for ends in corrections:
            match [spot_at(*end) for end in ends]:
                case [int(spot)]:
                    links.cut(spot)
                case [int(later), int(earlier)] if spots.times[earlier] < spots.times[later]:
                    links.join(earlier, later)

    def _event(self, sightings: list[FrameBox], sequence: range, outdated: set[int]) -> Event:
        first, last, duration = sightings[0].frame, sightings[-1].frame, None
        with self._store.skipping_unreadable(first):
            start, end = (self._store.frames.info(frame).time_s for frame in (first, last))
            duration = None if start is None or end is None else round(end - start, 6)
        x, y = np.mean([box.centre for frame, box in sightings if frame == last], 0).round(1).tolist()
        predicted = {frame for frame, box in sightings if box.origin == "predicted"}
        status = "outdated" if predicted & outdated else "predicted" if predicted else "checked"
        frames, name = sequence.index(last) - sequence.index(first) + 1, self._store.shown_name(first)
        return Event(sightings[0].box.label, first, last, frames, duration, x, y, status, name, sightings)
