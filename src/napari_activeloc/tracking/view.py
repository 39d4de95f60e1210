"""The filled-in tracks of one sequence, as boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, box_of_bounds
from napari_activeloc.core.work import FrameWork
from napari_activeloc.inference.proposals import ClassPairs, unanswered_boxes
from napari_activeloc.tracking.behaviour import Behaviour
from napari_activeloc.tracking.doubt import crossing_doubts, worth_showing
from napari_activeloc.tracking.filling import Filled
from napari_activeloc.tracking.sightings import Source, Timeline, is_users


class FrameBox(NamedTuple):
    """A box and the frame that it is in."""

    frame: int
    box: Box


class Track(NamedTuple):
    """One object's way through a sequence."""

    number: int
    label: str
    """The class that it has in most frames."""
    frames: np.ndarray
    """Those in which it has a box, in order."""
    keyframes: np.ndarray
    """Those in which the box is the user's."""
    doubtful: np.ndarray
    """Those in which the box may well be wrong."""
    doubt_starts: list[int]
    """The first frame of each doubtful stretch."""


@dataclass(frozen=True, eq=False)
class TrackView:
    """A sequence's tracks at one moment. It never changes, and asking it costs no reading or learning."""

    sequence: range
    labels: Sequence[str]
    overlapping_classes: ClassPairs
    timeline: Timeline
    behaviour: Behaviour
    filled: Filled

    def numbered(self, frame: int, boxes: Sequence[Box]) -> list[Box]:
        """Stored boxes of the frame, each with its track."""
        rows = self.filled.at(self.sequence.index(frame))
        rows = rows[rows["source"] <= Source.IMPORTED]
        tracks = dict(zip(rows["id"].tolist(), rows["track"].tolist(), strict=True))
        return [replace(box, track=tracks.get(box.id, box.track)) for box in boxes]

    def suggestions(self, frame: int, work: FrameWork) -> list[Box]:
        """The boxes that are not the user's, and that the user has not dealt with."""
        rows = self.filled.at(self.sequence.index(frame))
        imported = {box.id: box for box in work.imported_predictions}
        rows = rows[~is_users(rows)]
        is_imported = rows["source"] == Source.IMPORTED
        rows = rows[np.lexsort((-rows["score"], rows["kind"], np.where(is_imported, rows["id"], np.inf)))]
        boxes = [
            replace(imported[box.id], track=box.track) if box.id in imported else box
            for box in self.boxes_of(rows)
        ]
        return unanswered_boxes(boxes, work, self.overlapping_classes)

    def filled_in(self, frame: int) -> list[Box]:
        """All the frame's boxes that are not the user's, be they rejected or not."""
        rows = self.filled.at(self.sequence.index(frame))
        return self.boxes_of(rows[~is_users(rows)])

    def boxes_of(self, rows: np.ndarray) -> list[Box]:
        """New boxes, one for each row."""
        names = ("edges", "z", "kind", "score", "probability", "track", "id")
        return [
            box_of_bounds(
                edges + z if z[1] > z[0] else edges,
                self.labels[kind],
                score,
                probability=probability,
                track=track,
                id=id,
                origin="predicted",
            )
            for edges, z, kind, score, probability, track, id in zip(
                *(rows[name].tolist() for name in names), strict=True
            )
        ]

    def rows_of(self, track: int | None) -> np.ndarray:
        return self.filled.rows[self.filled.rows["track"] == track]

    def frames_of(self, rows: np.ndarray) -> np.ndarray:
        return self.sequence.start + self.sequence.step * rows["time"]

    def gaps(self, first: int, last: int) -> list[tuple[int, int]]:
        """The track and the first frame of each stretch between these frames in which it lacks a box."""
        rows = self.filled.rows[np.argsort(self.filled.rows["track"], kind="stable")]
        before = rows[:-1][(np.diff(rows["track"]) == 0) & (np.diff(rows["time"]) > 1)]
        frames = (self.frames_of(before) + self.sequence.step).tolist()
        gaps = zip(before["track"].tolist(), frames, strict=True)
        return sorted(
            ((track, frame) for track, frame in gaps if first <= frame <= last), key=lambda gap: gap[1]
        )

    @cached_property
    def given_tracks(self) -> set[int]:
        """The numbers that are stored. All others are the tracker's guess."""
        rows = self.filled.rows
        return set(np.unique(rows["track"][rows["numbered"] > 0]).tolist())

    @cached_property
    def crossings(self) -> np.ndarray:
        """For each row, the doubt that comes of its lying on another box."""
        return crossing_doubts(self.filled.rows)

    @cached_property
    def tracks(self) -> list[Track]:
        """In the order in which they start."""
        rows = self.filled.rows
        frames = self.frames_of(rows)
        is_keyframe = is_users(rows)
        is_doubtful = worth_showing(self.filled.doubts + self.crossings)
        order = np.argsort(rows["track"], kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(rows["track"][order])) + 1) if len(rows) else []
        tracks = []
        for members in sorted(groups, key=lambda members: members[0]):
            doubtful = frames[members[is_doubtful[members]]]
            is_start = np.diff(doubtful, prepend=-np.inf) > self.sequence.step
            tracks.append(
                Track(
                    number=int(rows["track"][members[0]]),
                    label=self.labels[int(np.bincount(rows["kind"][members]).argmax())],
                    frames=frames[members],
                    keyframes=frames[members[is_keyframe[members]]],
                    doubtful=doubtful,
                    doubt_starts=doubtful[is_start].tolist(),
                )
            )
        return tracks
