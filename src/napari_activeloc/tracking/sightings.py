"""The boxes of one sequence as a table, with one row for each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, centres, sizes_of
from napari_activeloc.core.scan import Scan
from napari_activeloc.core.work import FrameWork
from napari_activeloc.inference.calibration import WEAK
from napari_activeloc.inference.proposals import ClassPairs, filter_proposals

NOTHING = -1
"""In place of a row."""


class Source(IntEnum):
    """Where a row comes from, the most trusted first."""

    DRAWN = 0
    """Drawn, corrected or imported by the user."""
    ACCEPTED = 1
    """A proposal that the user found good enough."""
    IMPORTED = 2
    """Another tool's prediction, or a proposal in the frame in hand. It is never moved or dropped."""
    PROPOSED = 3
    FAINT = 4
    """A candidate below its threshold. It may carry a track on, but starts none."""
    FILLED = 5
    """No one saw the object here. The box follows from the rest of its track."""


SIGHTING = np.dtype(
    [
        ("time", "i8"),  # the frame's place in its sequence
        ("edges", "f8", 4),
        ("z", "f8", 2),  # (0, 0) where there is no extent
        ("kind", "i8"),  # the class's place in the list of classes
        ("score", "f8"),
        ("probability", "f8"),
        ("source", "i8"),
        ("track", "i8"),
        ("numbered", "i8"),  # whether `track` was given, and so is final
        ("id", "i8"),
    ],
    align=True,
)

_SURE = 0.99
"""No detection counts for more, so that a keyframe can always overrule it."""


class Timeline(NamedTuple):
    """What is known of a sequence, apart from its boxes."""

    length: int
    checked: np.ndarray
    """The times, in order, at which every object is boxed."""
    size: tuple[float, float]
    """(width, height) of a frame."""
    classes: int
    offsets: np.ndarray | None = None
    """(length, 2), how far the stage has moved by each time."""

    def offsets_at(self, times: np.ndarray) -> np.ndarray:
        """In the terms of `measurements`."""
        offsets = np.zeros((len(times), 4))
        if self.offsets is not None:
            offsets[:, :2] = self.offsets[times]
        return offsets

    def checked_before(self) -> np.ndarray:
        """(length + 1,) how many checked frames lie before each time."""
        return np.searchsorted(self.checked, np.arange(self.length + 1))


def frame_sightings(
    time: int, work: FrameWork, scans: Mapping[str, Scan], labels: Sequence[str], overlapping: ClassPairs
) -> np.ndarray:
    """The user's boxes and the unanswered candidates of one frame, from left to right."""
    lenient = {label: scan._replace(threshold=min(scan.threshold, WEAK)) for label, scan in scans.items()}
    has_candidates = scans or work.imported_predictions
    candidates = filter_proposals(lenient, work, overlapping) if has_candidates else []
    fixed = {box.id for box in work.imported_predictions}
    rows = []
    tracks: set[int] = set()
    for box in work.boxes + candidates:
        source = Source.IMPORTED if box.id in fixed else _source(box, scans)
        probability = min(box.probability or 0, _SURE) if source >= Source.PROPOSED else 1.0
        # Of two boxes with one number, such as a box and its copy, the first keeps it.
        numbered = box.track is not None and box.track not in tracks
        if box.track is not None:
            tracks.add(box.track)
        place = (time, box.edges, box.z_extent or (0, 0), labels.index(box.label))
        rows.append((*place, box.score or 0, probability, source, box.track or 0, numbered, box.id))
    rows.sort(key=lambda row: row[1][0] + row[1][2])
    return np.array(rows, SIGHTING)


def is_users(rows: np.ndarray) -> np.ndarray:
    return rows["source"] <= Source.ACCEPTED


def is_seen(rows: np.ndarray) -> np.ndarray:
    return rows["source"] != Source.FILLED


def measurements(rows: np.ndarray) -> np.ndarray:
    """(n, 4) as (x, y, log width, log height): the terms in which tracks move."""
    return np.hstack([centres(rows["edges"]), np.log(sizes_of(rows["edges"]))])


def z_apart(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Between the middles of (..., 2) extents, in their mean depth. It is 0 where either has none."""
    depths = np.diff(one)[..., 0], np.diff(other)[..., 0]
    has_both = (depths[0] > 0) & (depths[1] > 0)
    return has_both * np.abs(one.sum(-1) - other.sum(-1)) / np.maximum(depths[0] + depths[1], 1e-9)


def next_in_group(groups: np.ndarray, members: np.ndarray) -> np.ndarray:
    """For each row that is a member, the next member of its group, or NOTHING."""
    rows = np.flatnonzero(members)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    same = groups[rows[1:]] == groups[rows[:-1]]
    following = np.full(len(groups), NOTHING)
    following[rows[:-1][same]] = rows[1:][same]
    return following


def _source(box: Box, scans: Mapping[str, Scan]) -> Source:
    if box.origin == "predicted":
        return Source.PROPOSED if (box.score or 0) >= scans[box.label].threshold else Source.FAINT
    return Source.ACCEPTED if box.origin == "accepted" else Source.DRAWN
