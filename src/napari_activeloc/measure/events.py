"""Events, such as divisions: when each began, how long it took, and how far that can be trusted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from napari_activeloc.boxes import Box, edges_of
from napari_activeloc.images import Frames
from napari_activeloc.objects.planes import link_planes
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.view import FrameBox

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3))


class Event(NamedTuple):
    """One stay of one object in a class, such as one mitosis, with its daughters while they are in it."""

    label: str
    first_frame: int
    last_frame: int
    frames: int
    duration_s: float | None
    """From its first frame to its last. It lasted at least this long."""
    x: float
    y: float
    """Its centre in the last frame."""
    status: str
    """"predicted" or "outdated" until the user has accepted it. Otherwise "checked" if its frames and the
    two around them are checked, "accepted" if some were only scanned, "incomplete" if some were neither."""
    image: str
    sightings: list[FrameBox]
    id: str = ""
    """Such as E12-340: its first frame, and the id of its box there. Edits to other events leave it alone."""
    start_s: float | None = None
    longest_s: float | None = None
    """From the frame before it to the frame after it. It was over sooner. None if it is cut off."""
    daughters_seen: bool = False
    cut_off: bool = False
    """Whether it is under way in the first or the last frame of its sequence."""

    @property
    def is_predicted(self) -> bool:
        """Whether it still waits for the user's review."""
        return self.status in ("predicted", "outdated")

    @property
    def duration(self) -> str:
        """In words, with the bounds that the time between frames allows."""
        if self.duration_s is None or not (self.duration_s or self.longest_s):
            frames = "1 frame" if self.frames == 1 else f"{self.frames} frames"
            return f"at least {frames}" if self.cut_off else frames
        unit, seconds = time_unit(self.duration_s or self.longest_s or 0)
        shortest = f"{self.duration_s / seconds:.3g}"
        if self.longest_s is None:
            return f"at least {shortest} {unit}"
        longest = f"{self.longest_s / seconds:.3g}"
        return f"{shortest} to {longest} {unit}" if self.duration_s else f"under {longest} {unit}"


COLUMNS = (*(name for name in Event._fields if name != "sightings"), "duration")


class Stay(NamedTuple):
    """The linked boxes of one event."""

    sightings: list[FrameBox]
    daughters_seen: bool


class Verdict(NamedTuple):
    """What the user said of an event on a page."""

    class_id: int
    box_id: int
    is_right: bool
    is_random: bool
    """Whether it was drawn at random, and not for being doubtful."""
    predictions: str = ""
    """Names those that it was chosen among. A sample says nothing of later ones."""


VERDICTS = "verdicts on events"


def verdicts(store: ProjectStore) -> list[Verdict]:
    """Oldest first."""
    return [Verdict(*each) for each in store.annotations.note(VERDICTS) or []]


def time_unit(seconds: float) -> tuple[str, float]:
    """The largest unit of which this is at least two, and its length in seconds."""
    return next((unit for unit in _UNITS if seconds >= 2 * unit[1]), _UNITS[-1])


def joined_across_planes(stays: Sequence[Stay], store: ProjectStore) -> list[Stay]:
    """An object in a z stack is boxed in several planes, and is still one event."""
    frames = store.frames
    in_stack: dict[tuple[range, str], dict[int, list[tuple[int, Box]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for index, stay in enumerate(stays):
        for frame, box in stay.sightings:
            if len(planes := frames.planes(frame)) > 1:
                in_stack[planes, box.label][frame].append((index, box))
    checked = {label: set(store.checked_frames(label)) for label in {label for _, label in in_stack}}
    groups = DisjointSet(range(len(stays)))
    for (planes, label), in_plane in in_stack.items():
        edges = [edges_of(box for _, box in in_plane[plane]) for plane in planes]
        indices = [index for plane in planes for index, _ in in_plane[plane]]
        for row, first in enumerate(
            link_planes(edges, [plane in checked[label] for plane in planes]).tolist()
        ):
            groups.merge(indices[row], indices[first])
    joined = []
    for group in map(sorted, groups.subsets()):
        sightings = [sighting for index in group for sighting in stays[index].sightings]
        sightings.sort(key=lambda sighting: time_of(frames, sighting.frame))
        joined.append(Stay(sightings, any(stays[index].daughters_seen for index in group)))
    return joined


def time_of(frames: Frames, frame: int) -> int:
    """The frame's place in its sequence."""
    return frames.sequence(frame).index(frame)


class EventDescriber:
    """Gives stays their times and their status."""

    def __init__(self, store: ProjectStore, scanned: Collection[int], outdated: Collection[int]) -> None:
        self._store = store
        self._scanned = set(scanned)
        self._reviewed = {each.box_id for each in verdicts(store) if each.is_right}
        self._outdated = set(outdated)
        self._checked = {label: set(store.checked_frames(label)) for label in store.class_names().values()}

    def events(self, stays: Sequence[Stay]) -> list[Event]:
        """In the order of their first frames."""
        ordered = sorted(stays, key=lambda stay: (stay.sightings[0].frame, stay.sightings[0].box.centre))
        return [
            self._event(stay, f"E{stay.sightings[0].frame}-{stay.sightings[0].box.id}") for stay in ordered
        ]

    def _event(self, stay: Stay, id: str) -> Event:
        first = stay.sightings[0].frame
        last = stay.sightings[-1].frame
        sequence = self._store.frames.sequence(first)
        start = sequence.index(first)
        end = time_of(self._store.frames, last)
        surroundings = sequence[max(start - 1, 0) : end + 2]
        cut_off = start == 0 or end == len(sequence) - 1
        x, y = np.mean([box.centre for frame, box in stay.sightings if frame == last], 0).round(1).tolist()
        return Event(
            label=stay.sightings[0].box.label,
            first_frame=first,
            last_frame=last,
            frames=end - start + 1,
            duration_s=self._seconds_between(first, last),
            x=x,
            y=y,
            status=self._status(stay, surroundings),
            image=self._store.shown_name(first),
            sightings=stay.sightings,
            id=id,
            start_s=self._time_s(first),
            longest_s=None if cut_off else self._seconds_between(surroundings[0], surroundings[-1]),
            daughters_seen=stay.daughters_seen,
            cut_off=cut_off,
        )

    def _status(self, stay: Stay, surroundings: range) -> str:
        predicted = {frame for frame, box in stay.sightings if box.origin == "predicted"}
        if predicted and self._reviewed.isdisjoint(box.id for _, box in stay.sightings):
            return "outdated" if predicted & self._outdated else "predicted"
        unchecked = set(surroundings) - self._checked[stay.sightings[0].box.label]
        if not unchecked:
            return "checked"
        return "accepted" if unchecked <= self._scanned else "incomplete"

    def _time_s(self, frame: int) -> float | None:
        with self._store.skipping_unreadable(frame):
            return self._store.frames.info(frame).time_s
        return None

    def _seconds_between(self, first: int, last: int) -> float | None:
        start = self._time_s(first)
        end = self._time_s(last)
        return None if start is None or end is None else round(end - start, 6)
