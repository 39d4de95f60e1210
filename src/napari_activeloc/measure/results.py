"""All the counts of a project at one moment: by frame, well and condition, and against the control."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from pathlib import Path

import numpy as np

from napari_activeloc.formats import write_table
from napari_activeloc.measure.audit_result import AuditResult
from napari_activeloc.measure.comparisons import Comparisons
from napari_activeloc.measure.estimate import Estimate, Index
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.tally import CHECKED, OUTDATED, WEAKEST_FIRST, Status
from napari_activeloc.store.project_store import ProjectStore

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Count:
    """One class in one frame. A z stack has one row, under its first plane."""

    frame: int
    label: str
    count: float | None
    """Exact if checked, and an estimate if predicted or outdated. Otherwise None.

    The estimate is `objects`, until a random audit has shown how far that is off.
    """
    status: Status
    image: str
    well: str
    condition: str
    time_s: float | None = None
    per_mm2: float | None = None
    per_mm3: float | None = None
    low: float | None = None
    high: float | None = None
    """The count's 95% interval. It has no upper end while nothing shows how many objects are missed."""
    index_percent: float | None = None
    """Of the frame, and so the same in each of its rows."""
    unfamiliar: bool = False
    """Whether the frame looks unlike any that was checked, so that its estimate means little."""
    objects: int = 0
    """How many are shown: the user's boxes and the proposals."""


@dataclass(frozen=True)
class Results(Comparisons):
    """What the window, the command line and the report all show."""

    table: list[Count]
    totals: dict[str, Interval]
    index: Interval | None
    """Of all frames together, as a share."""
    index_classes: Index | None
    audit: AuditResult | None
    detectors: tuple[str, ...] = ()
    """Those that gave the predictions."""
    events: dict[str, Interval] = field(default_factory=dict)
    """By class, the number of events, once a review of them has shown it."""
    has_sequences: bool = False
    """Then a total counts an object in each frame that shows it."""

    @property
    def unfamiliar_frames(self) -> list[int]:
        return sorted({row.frame for row in self.table if row.unfamiliar})

    @property
    def uncounted_frames(self) -> list[int]:
        return sorted({row.frame for row in self.table if row.count is None})

    def save_tables(self, folder: PathLike) -> list[Path]:
        """By frame, well and condition, the comparisons, and the repeats in columns for Prism."""
        written = super().save_tables(folder)
        frames = Path(folder).expanduser() / "frames.csv"
        write_counts(frames, self.table)
        return [frames, *written]


def write_counts(path: PathLike, table: Sequence[Count]) -> None:
    columns = [each.name for each in fields(Count)]
    write_table(path, columns, map(attrgetter(*columns), table))


def by_frame(rows: Iterable[Count]) -> dict[int, dict[str, Count]]:
    frames: dict[int, dict[str, Count]] = defaultdict(dict)
    for row in rows:
        frames[row.frame][row.label] = row
    return dict(frames)


def count_table(estimate: Estimate, store: ProjectStore) -> list[Count]:
    return [row for frame in estimate.rows_of_frames for row in _frame_counts(estimate, store, frame)]


def _frame_counts(estimate: Estimate, store: ProjectStore, frame: int) -> Iterator[Count]:
    rows = estimate.rows_of_frames[frame]
    extent = estimate.tally.extents.get(frame)
    well = estimate.wells[int(rows[0])]
    statuses = dict(zip(estimate.tally.labels, estimate.tally.status[rows].min(0).tolist(), strict=True))
    totals = {
        label: estimate.estimators[label].total(rows)
        for label, status in statuses.items()
        if status >= OUTDATED
    }
    index = None
    if estimate.index and totals.keys() >= {*estimate.index.part, *estimate.index.whole}:
        values = {label: total.value for label, total in totals.items()}
        if sum(values[label] for label in estimate.index.whole) >= 1:
            index = min(estimate.index.of(values) or 0, 1 if estimate.is_share else np.inf)

    for label, status in statuses.items():
        about = (WEAKEST_FIRST[status], store.shown_name(frame), well.name, well.condition)
        time_s = extent.info.time_s if extent else None
        objects = round(estimate.tally.shown[rows, estimate.tally.labels.index(label)].sum())
        if label not in totals:
            yield Count(frame, label, None, *about, time_s, objects=objects)
            continue
        count, low, high = (round(each or 0, None if status == CHECKED else 2) for each in totals[label])
        yield Count(
            frame,
            label,
            count,
            *about,
            time_s,
            per_mm2=round(count / extent.mm2, 2) if extent and extent.mm2 else None,
            per_mm3=round(count / extent.mm3, 2) if extent and extent.mm3 else None,
            low=low,
            high=high if high < np.inf else None,
            index_percent=None if index is None else round(100 * index, 3),
            unfamiliar=status != CHECKED and bool(estimate.estimators[label].is_unfamiliar[rows].any()),
            objects=objects,
        )
