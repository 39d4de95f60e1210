"""The answer for each well and each condition."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_activeloc.measure import intervals
from napari_activeloc.measure.estimate import Estimate
from napari_activeloc.measure.intervals import RULE_OF_THREE, Interval
from napari_activeloc.measure.tally import CHECKED, rows_by
from napari_activeloc.measure.wells import Well

INDEX = "index (%)"
"""The title of the index among a well's values."""
_NEARLY_EMPTY = 0.02
"""A predicted well with less than this share of the fullest one's objects has no index. A guess."""


def per_frame_title(label: str) -> str:
    return f"{label} per frame"


class WellRows(NamedTuple):
    """The units behind one value of a well, and the classes whose errors matter to it."""

    rows: np.ndarray
    labels: Sequence[str]


@dataclass(frozen=True)
class WellResult:
    """One well, over its frames that are counted. Intervals say how far the counting may be off."""

    well: str
    condition: str
    checked_frames: int
    predicted_frames: int
    totals: dict[str, Interval]
    values: dict[str, Interval]
    """By title: the index in percent, each class per frame and per area, and the timing of events."""
    sources: dict[str, WellRows]
    """By title, for the values that are counts."""


@dataclass(frozen=True)
class Summary:
    """One condition: means of its wells. Intervals span the wells' differences and the counting's error."""

    condition: str
    wells: int
    checked_frames: int
    predicted_frames: int
    per_frame: dict[str, Interval]
    index: Interval | None
    """As a share, not in percent."""
    values: dict[str, Interval]
    """By title, as in `WellResult`."""


def summarise_wells(estimate: Estimate, timed: Mapping[Well, dict[str, Interval]]) -> list[WellResult]:
    """`timed` holds further values, of events. Wells in which nothing is counted are left out."""
    has_area = np.array([_has_area(estimate, unit.frame) for unit in estimate.tally.units])
    rows_of_wells = {well: rows[has_area[rows]] for well, rows in rows_by(estimate.wells).items()}
    fullest = max((_index_whole(estimate, rows).value for rows in rows_of_wells.values()), default=0)
    results = [
        _summarise_well(estimate, well, rows, fullest, timed.get(well, {}))
        for well, rows in rows_of_wells.items()
    ]
    return [result for result in results if result.totals]


def summarise_conditions(estimate: Estimate, wells: Sequence[WellResult]) -> list[Summary]:
    summaries = []
    for condition, members in sorted(by_condition(wells).items()):
        titles = dict.fromkeys(title for well in members for title in well.values)
        values = {title: _mean_of_wells(estimate, members, title) for title in titles}
        labels = [label for label in estimate.tally.labels if per_frame_title(label) in values]
        summaries.append(
            Summary(
                condition,
                len(members),
                sum(well.checked_frames for well in members),
                sum(well.predicted_frames for well in members),
                {label: values[per_frame_title(label)] for label in labels},
                values[INDEX].scaled(0.01) if INDEX in values else None,
                values,
            )
        )
    return summaries


def by_condition(wells: Sequence[WellResult]) -> dict[str, list[WellResult]]:
    grouped = defaultdict(list)
    for well in wells:
        grouped[well.condition].append(well)
    return dict(grouped)


def pooled_rows(wells: Sequence[WellResult], title: str) -> WellRows | None:
    """None for a value that is no count."""
    sources = [well.sources[title] for well in wells if title in well.sources]
    return WellRows(np.concatenate([each.rows for each in sources]), sources[0].labels) if sources else None


def _has_area(estimate: Estimate, frame: int) -> bool:
    extent = estimate.tally.extents.get(frame)
    return extent is None or extent.pixels > 0


def _frames_of(estimate: Estimate, rows: np.ndarray) -> set[int]:
    return {estimate.tally.units[row].frame for row in rows.tolist()}


def _counted_rows(estimate: Estimate, labels: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """Those of frames that are wholly counted for all these classes."""
    is_counted = np.all([estimate.is_counted(label, rows) for label in labels], axis=0)
    uncounted = _frames_of(estimate, rows[~is_counted])
    return rows[np.array([estimate.tally.units[row].frame not in uncounted for row in rows.tolist()], bool)]


def _index_rows(estimate: Estimate, rows: np.ndarray) -> np.ndarray:
    index = estimate.index
    return _counted_rows(estimate, index.part + index.whole, rows) if index else rows[:0]


def _index_whole(estimate: Estimate, rows: np.ndarray) -> Interval:
    return estimate.total(estimate.index.whole if estimate.index else [], _index_rows(estimate, rows))


def _summarise_well(
    estimate: Estimate, well: Well, rows: np.ndarray, fullest: float, timed: Mapping[str, Interval]
) -> WellResult:
    values = {}
    sources = {}
    whole = _index_whole(estimate, rows)
    if estimate.index and (whole.is_exact or whole.value >= _NEARLY_EMPTY * fullest):
        counted = _index_rows(estimate, rows)
        index = estimate.index_of(counted)
        if index is not None:
            values[INDEX] = index.scaled(100)
            sources[INDEX] = WellRows(counted, estimate.index.part)

    totals = {}
    counted_frames: set[int] = set()
    for label in estimate.tally.labels:
        counted = _counted_rows(estimate, [label], rows)
        if not len(counted):
            continue
        frames = _frames_of(estimate, counted)
        counted_frames |= frames
        totals[label] = estimate.total([label], counted)
        for title, size in _sizes(estimate, label, frames).items():
            values[title] = totals[label].scaled(1 / size)
            sources[title] = WellRows(counted, [label])

    columns = [column for column, label in enumerate(estimate.tally.labels) if label in totals]
    is_checked = (estimate.tally.status[rows][:, columns] == CHECKED).all(1)
    predicted = len(counted_frames & _frames_of(estimate, rows[~is_checked]))
    values |= timed
    return WellResult(*well, len(counted_frames) - predicted, predicted, totals, values, sources)


def _sizes(estimate: Estimate, label: str, frames: set[int]) -> dict[str, float]:
    """By title, what a total is divided by."""
    sizes: dict[str, float] = {per_frame_title(label): len(frames)}
    extents = [estimate.tally.extents.get(frame) for frame in frames]
    areas = [extent.mm2 for extent in extents if extent and extent.mm2]
    volumes = [extent.mm3 for extent in extents if extent and extent.mm3]
    if len(volumes) == len(frames):
        sizes[f"{label} per mm³"] = sum(volumes)
    elif len(areas) == len(frames):
        sizes[f"{label} per mm²"] = sum(areas)
    return sizes


def _mean_of_wells(estimate: Estimate, wells: Sequence[WellResult], title: str) -> Interval:
    values = [well.values[title] for well in wells if title in well.values]
    mean = intervals.across([each.value for each in values])
    source = pooled_rows(wells, title)
    if source is None:
        return values[0] if len(values) == 1 else mean

    total = estimate.total(source.labels, source.rows)
    if title == INDEX:
        pooled = (estimate.index_of(source.rows) or Interval(0)).scaled(100)
        per_object = 100 / max(_index_whole(estimate, source.rows).value, 1)
    else:
        per_object = 1 / _sizes(estimate, source.labels[0], _frames_of(estimate, source.rows))[title]
        pooled = total.scaled(per_object)
    mean = intervals.widened(mean, pooled)
    if title == INDEX and len({well.condition for well in estimate.wells}) == 1:
        # With nothing to compare, there is one index: that of all objects together.
        low = max(pooled.value - mean.below, 0)
        mean = pooled if mean.low is None else Interval(pooled.value, low, pooled.value + mean.above)
    if not total.value:  # wells that all found nothing agree, which does not prove that there is nothing
        mean = Interval(0, 0, max(mean.above, RULE_OF_THREE * per_object))
    return mean.clipped(100) if title == INDEX and estimate.is_share else mean
