"""Which objects each frame has: the user's boxes, and the proposals that the user has not dealt with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import get_args

import numpy as np

from napari_activeloc.boxes import Box, Detections, Edges, Origin, as_edges, intersection, sizes_of
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import NOWHERE, bands_of, boxes_centred_in, centred_in, padded
from napari_activeloc.core.scan import Scan
from napari_activeloc.core.work import FrameWork
from napari_activeloc.inference.proposals import (
    ClassPairs,
    filter_proposals,
    open_candidates,
    unanswered_boxes,
)
from napari_activeloc.objects.planes import link_planes
from napari_activeloc.scan.shown import Shown
from napari_activeloc.scan.stored import StoredScans
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.tracker import Tracker

ORIGINS: tuple[Origin, ...] = get_args(Origin)
PREDICTED_ORIGIN = ORIGINS.index("predicted")
ROW = np.dtype(
    [
        ("frame", "i8"),
        ("id", "i8"),
        ("kind", "i8"),  # the class's place in the list of classes
        ("origin", "i8"),  # its place in ORIGINS
        ("probability", "f8"),  # NaN for another tool's box that has no score
        ("has_track", "?"),
        ("track", "i8"),
        ("edges", "f8", 4),
        ("z", "f8", 2),  # NaN where there is no extent
    ]
)
"""One object. Slides have too many to make a `Box` of each."""

_TOUCHING = 1.0
"""In pixels. A box this near a border touches it."""


class ObjectView:
    """The objects at one moment. It never learns, scans or writes.

    Given a region, a method answers for the objects that are centred in it.
    """

    def __init__(self, store: ProjectStore, scans: StoredScans, tracker: Tracker) -> None:
        self._store = store
        self.scans = scans
        self._tracker = tracker

    @cached_property
    def labels(self) -> list[str]:
        return list(self.scans.class_names.values())

    @property
    def overlapping_classes(self) -> ClassPairs:
        return self.scans.overlapping_classes

    def frames(self) -> list[int]:
        """All that have work, predictions or objects."""
        frames = {*self._store.worked_frames(), *self.scans.predicted_frames(), *self.scans.shown_frames()}
        for sequence in {self._store.frames.sequence(frame) for frame in frames}:
            if self._tracker.is_tracked(sequence.start):
                view = self._tracker.view(sequence.start, self.scans)
                frames.update(np.unique(view.frames_of(view.filled.rows)).tolist())
        return sorted(frames)

    def own(self, frame: int, work: FrameWork) -> list[Box]:
        """The user's boxes in the working area, the unsure ones too. In a sequence they have their tracks."""
        return work.in_area(self._tracker.numbered(frame, work.boxes, self.scans))

    def proposals(self, frame: int, region: Edges | None = None) -> list[Box]:
        """Imported predictions, the detector's boxes and, in a sequence, the filled-in ones."""
        work = self._store.work_around(frame, region)
        if self._is_checked(work):
            return []
        if self._tracker.is_tracked(frame):
            boxes = self._tracker.view(frame, self.scans).suggestions(frame, work)
        else:
            boxes = filter_proposals(self._predictions(frame, region), work, self.overlapping_classes)
        if (shown := self.scans.shown(frame)) is not None:
            boxes = self._as_shown(shown, boxes, work)
        return self._in_region(frame, boxes, region)

    def fresh_proposals(self, frame: int, region: Edges | None) -> tuple[list[Box], list[Box]]:
        """The imported predictions, and what the stored scans give, even if the frame is not predicted."""
        work = self._store.work_around(frame, region)
        if self._tracker.is_tracked(frame):
            view = self._tracker.view_with(frame, self.scans.scans(frame), self.scans)
            boxes = view.suggestions(frame, work)
        else:
            boxes = filter_proposals(self._scans_near(frame, region), work, self.overlapping_classes)
        imported = {box.id for box in work.imported_predictions}
        boxes = self._in_region(frame, boxes, region)
        return [box for box in boxes if box.id in imported], [box for box in boxes if box.id not in imported]

    def counted(self, frame: int, region: Edges | None = None) -> np.ndarray:
        """The `ROW` of each object that counts. Unsure boxes do not, and the rule for borders holds.

        Where each plane of a z stack is a frame, an object is there once, in the plane where it is likeliest.
        Any plane gives the objects of all.
        """
        planes = self._store.frames.planes(frame)
        by_plane = [self._rows(plane, region) for plane in planes]
        rows = by_plane[0] if len(planes) == 1 else self._once_each(planes, by_plane)
        if self._store.settings.border == "two-sides" and len(rows):
            limits = np.array(self._store.frame_size(frame)) - _TOUCHING
            rows = rows[(rows["edges"][:, 2:] < limits).all(1)]
        return rows

    def all_counted(self, frames: Sequence[int] | None, progress: Progress) -> np.ndarray:
        """`counted` for these frames, or for all, in the order of frames and ids."""
        planes = self._store.frames.planes
        stacks = sorted({planes(frame).start for frame in (self.frames() if frames is None else frames)})
        parts = [np.empty(0, ROW)]
        for done, frame in enumerate(stacks):
            for band in self.bands(frame):
                progress(done / len(stacks))
                parts.append(self.counted(frame, band))
        rows = np.concatenate(parts)
        rows = rows if frames is None else rows[np.isin(rows["frame"], frames)]
        return rows[np.lexsort((rows["id"], rows["frame"]))]

    def bands(self, frame: int) -> Sequence[Edges | None]:
        """Regions that cover the frame, and whose objects are few enough to be read at once."""
        with suppress(UnreadableImageError):
            if len(bands := bands_of(self._store.frame_size(frame))) > 1:
                return bands
        return [None]

    def _rows(self, frame: int, region: Edges | None) -> np.ndarray:
        work = self._store.work_around(frame, region)
        boxes = self.own(frame, work)
        parts = []
        if self._tracker.is_tracked(frame) or self.scans.shown(frame) is not None:
            boxes += self.proposals(frame, region)
        elif not self._is_checked(work):
            imported, found = open_candidates(
                self._predictions(frame, region), work, self.overlapping_classes
            )
            boxes += imported
            parts = [
                _rows_of_candidates(frame, self.labels.index(label), each) for label, each in found.items()
            ]
        rows = np.concatenate([self.rows_of_boxes(frame, (box for box in boxes if not box.unsure)), *parts])
        return (
            rows
            if region is None
            else rows[centred_in(rows["edges"], as_edges(region), self._store.frame_size(frame))]
        )

    def rows_of_boxes(self, frame: int, boxes: Iterable[Box]) -> np.ndarray:
        kinds = {label: kind for kind, label in enumerate(self.labels)}
        rows = [
            (
                *(frame, box.id, kinds[box.label], ORIGINS.index(box.origin or "drawn"), _probability(box)),
                *(box.track is not None, box.track or 0, box.edges, box.z_extent or (np.nan, np.nan)),
            )
            for box in boxes
        ]
        return np.array(rows, ROW)

    def _once_each(self, planes: range, by_plane: Sequence[np.ndarray]) -> np.ndarray:
        checked = [self._store.work(plane, NOWHERE).checked for plane in planes]
        kept = []
        for kind, label in enumerate(self.labels):
            of_class = [rows[rows["kind"] == kind] for rows in by_plane]
            objects = link_planes([rows["edges"] for rows in of_class], [label in each for each in checked])
            rows = np.concatenate(of_class)
            order = np.lexsort((-rows["probability"], rows["origin"] == PREDICTED_ORIGIN))
            kept.append(rows[order[np.unique(objects[order], return_index=True)[1]]])
        return np.concatenate(kept)

    def _as_shown(self, shown: Shown, boxes: list[Box], work: FrameWork) -> list[Box]:
        imported = {box.id for box in work.imported_predictions}
        tracks = {box.id: box.track for box in boxes}
        standing = [replace(box, track=tracks.get(box.id, box.track)) for box in shown.boxes]
        shown_ids = {box.id for box in standing}
        others = shown.leaves_open(
            [box for box in boxes if box.id not in imported and box.id not in shown_ids]
        )
        standing = unanswered_boxes(standing, work, self.overlapping_classes)
        return [box for box in boxes if box.id in imported] + standing + others

    def _is_checked(self, work: FrameWork) -> bool:
        return work.checked.issuperset(self.labels)

    def _predictions(self, frame: int, region: Edges | None) -> dict[str, Scan]:
        return self._scans_near(frame, region) if self.scans.is_predicted(frame) else {}

    def _scans_near(self, frame: int, region: Edges | None) -> dict[str, Scan]:
        scans = self.scans.scans(frame, region)
        if region is None:
            return scans
        return {label: scan.take(_near(scan.found.edges, region)) for label, scan in scans.items()}

    def _in_region(self, frame: int, boxes: list[Box], region: Edges | None) -> list[Box]:
        return boxes if region is None else boxes_centred_in(boxes, region, self._store.frame_size(frame))


def _near(edges: np.ndarray, region: Edges) -> np.ndarray:
    """Which boxes are centred in the region, or could claim the same object as one that is."""
    return intersection(edges, as_edges(padded(region, sizes_of(edges).max(initial=0))))[:, 0] > 0


def _probability(box: Box) -> float:
    if box.origin != "predicted":
        return 1.0
    return next((each for each in (box.probability, box.score) if each is not None), np.nan)


def _rows_of_candidates(frame: int, kind: int, found: Detections) -> np.ndarray:
    rows = np.zeros(len(found), ROW)
    rows["frame"] = frame
    rows["id"] = found.ids
    rows["kind"] = kind
    rows["origin"] = PREDICTED_ORIGIN
    rows["probability"] = found.probabilities
    rows["edges"] = found.edges
    rows["z"] = np.nan if found.z_extents is None else found.z_extents
    return rows
