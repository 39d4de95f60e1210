"""What the user has said about tracks, beyond the numbers on their boxes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from napari_activeloc.boxes import Box
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.filling import Decisions, Hidden
from napari_activeloc.tracking.links import Spot

# The names of the notes. Frames and classes go by id in them, and any frame of a sequence stands for it.
_LINKS = "links"
_HIDDEN = "hidden tracks"
_CLASSES = "classes of tracks"
_MOTHERS = "mothers"
_SHOWN_NUMBERS = "shown numbers"
_DIVIDING = "dividing classes"
_RANGE = "frames to work on"

_DIVIDING_NAME = re.compile(
    r"mito[st]|meio[st]|divid|divis|phase|cytokin|daughter|cell|nucle|bacteri|yeast|blast", re.IGNORECASE
)


class DecisionNotes:
    """Reads and writes the notes about tracks. Methods that write need an open edit."""

    def __init__(self, store: ProjectStore) -> None:
        self._store = store

    def of_sequence(self, sequence: range) -> Decisions:
        corrections = []
        for ends in self._read(_LINKS):
            spots = [Spot(time, x, y) for id, x, y in ends if (time := self._time(id, sequence)) is not None]
            if len(spots) == len(ends):
                corrections.append(spots)
        hidden = []
        for track, *ids in self._read(_HIDDEN):
            first, last = (self._time(id, sequence) for id in ids)
            if first is not None and last is not None:
                hidden.append(Hidden(track, first, last))
        kinds = {id: kind for kind, id in enumerate(self._store.class_names())}
        class_ids = self._by_track(_CLASSES, sequence)
        track_kinds = {track: kinds[id] for track, id in class_ids.items() if id in kinds}
        return Decisions(corrections, hidden, track_kinds, self._by_track(_SHOWN_NUMBERS, sequence))

    def add_shown_numbers(self, frame: int, box_ids: Mapping[int, int]) -> None:
        """By the number that each was shown with. A number stays with its first box while that exists."""
        known = self._by_track(_SHOWN_NUMBERS, self._store.frames.sequence(frame))
        in_force = self._store.annotations.own_ids([known[each] for each in box_ids if each in known])
        new = [
            [self._id(frame), track, id] for track, id in box_ids.items() if known.get(track) not in in_force
        ]
        self._append(_SHOWN_NUMBERS, new)

    def add_corrections(self, corrections: Iterable[Sequence[tuple[int, Box]]]) -> None:
        """Each is a frame's box and the one that it follows, or a box alone if it follows none."""
        self._append(
            _LINKS, [[[self._id(frame), *box.centre] for frame, box in ends] for ends in corrections]
        )

    def set_hidden(self, sequence: range, stretches: Iterable[Hidden]) -> None:
        others = [entry for entry in self._read(_HIDDEN) if self._time(entry[1], sequence) is None]
        ours = [[track, self._id(sequence[a]), self._id(sequence[b])] for track, a, b in stretches]
        self._store.annotations.set_note(_HIDDEN, others + ours)

    def set_class(self, frame: int, track: int, label: str) -> None:
        self._append(_CLASSES, [[self._id(frame), track, self._store.object_class(label).id]])

    def mothers(self, sequence: range) -> dict[int, int]:
        """The mother's track by the daughter's, where the user has given them."""
        return self._by_track(_MOTHERS, sequence)

    def add_mothers(self, mothers: Mapping[tuple[int, int], int]) -> None:
        """By (a frame of the sequence, the daughter's track)."""
        self._append(
            _MOTHERS, [[self._id(frame), track, mother] for (frame, track), mother in mothers.items()]
        )

    def dividing_classes(self) -> set[str]:
        """As the user has said, or else as their names suggest."""
        said = dict(self._read(_DIVIDING))
        return {
            name
            for id, name in self._store.class_names().items()
            if said.get(id, _DIVIDING_NAME.search(name))
        }

    def set_divides(self, label: str, divides: bool) -> None:
        self._append(_DIVIDING, [[self._store.object_class(label).id, divides]])

    def frame_range(self) -> tuple[int, int, int] | None:
        """(first frame, last frame, step), if the user has chosen any."""
        match self._read(_RANGE):
            case [first_id, last_id, step]:
                ends = self._store.frame_index.numbers([first_id, last_id])
                if len(ends) == 2:
                    return ends[0], ends[1], step
        return None

    def set_frame_range(self, first: int, last: int, step: int) -> None:
        is_everything = (first, last, step) == (0, len(self._store.frames) - 1, 1)
        self._store.annotations.set_note(
            _RANGE, [] if is_everything else [self._id(first), self._id(last), step]
        )

    def _by_track(self, name: str, sequence: range) -> dict[int, int]:
        entries = self._read(name)
        return {track: value for id, track, value in entries if self._time(id, sequence) is not None}

    def _read(self, name: str) -> list:
        return self._store.annotations.note(name) or []

    def _append(self, name: str, entries: list) -> None:
        if entries:
            self._store.annotations.set_note(name, self._read(name) + entries)

    def _id(self, frame: int) -> int:
        return self._store.frame_index.register(frame)

    def _time(self, frame_id: int, sequence: range) -> int | None:
        frame = self._store.frame_index.number(frame_id)
        return sequence.index(frame) if frame is not None and frame in sequence else None
