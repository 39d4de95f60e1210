"""The numbers that tracks have in an export: those that the user gave, and 1, 2, 3 for the others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from napari_activeloc.formats import FrameBoxes
from napari_activeloc.images import Frames
from napari_activeloc.tracking.filling import is_made_up
from napari_activeloc.tracking.sightings import is_users
from napari_activeloc.tracking.tracker import Tracker


class ExportNumbers:
    """Each sequence counts for itself, in the order in which its tracks start."""

    def __init__(self, frames: Frames, tracker: Tracker, predictions: bool) -> None:
        self._frames = frames
        self._tracker = tracker
        self._predictions = predictions
        self._sequences: dict[range, tuple[dict[int, int], Iterator[int]]] = {}

    def of_frames(self, annotated: Iterable[FrameBoxes]) -> Iterator[FrameBoxes]:
        for each in annotated:
            boxes = [
                box if box.track is None else replace(box, track=self._number(each.frame, box.track))
                for box in each.boxes
            ]
            yield replace(each, boxes=boxes)

    def of_mothers(self, mothers: Mapping[tuple[int, int], int]) -> dict[tuple[int, int], int]:
        return {
            (frame, self._number(frame, daughter)): self._number(frame, mother)
            for (frame, daughter), mother in mothers.items()
        }

    def _number(self, frame: int, track: int) -> int:
        if not self._tracker.is_tracked(frame):
            return track
        sequence = self._frames.sequence(frame)
        if sequence not in self._sequences:
            self._sequences[sequence] = self._numbers_of(sequence)
        numbers, free = self._sequences[sequence]
        if track not in numbers:  # a daughter that GEFF parts from her mother
            numbers[track] = next(free)
        return numbers[track]

    def _numbers_of(self, sequence: range) -> tuple[dict[int, int], Iterator[int]]:
        rows = self._tracker.view(sequence.start).filled.rows
        given = set(
            np.unique(rows["track"][(rows["numbered"] > 0) & ~is_made_up(rows, len(sequence))]).tolist()
        )
        free = (number for number in count(1) if number not in given)
        exported = rows["track"] if self._predictions else rows["track"][is_users(rows)]
        numbers = {track: next(free) for track in dict.fromkeys(exported.tolist()) if track not in given}
        return numbers | {track: track for track in given}, free
