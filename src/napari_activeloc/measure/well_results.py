"""The answer for each well."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from napari_activeloc.measure.counting_error import CountingError
from napari_activeloc.measure.estimate import Estimate
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.tally import CHECKED, rows_by
from napari_activeloc.measure.wells import Well

INDEX = "index (%)"
"""The title of the index among a well's values."""
_NEARLY_EMPTY = 0.02
"""A predicted well with less than this share of the fullest one's objects has no index. A guess."""


def per_frame_title(label: str) -> str:
    return f"{label} per frame"


class Evidence(NamedTuple):
    """What a comparison must know about one value of a well."""

    error: CountingError
    """That which it shares with other wells. Its own shows in how the wells differ."""
    is_verified: bool
    """Whether frames of its own condition have shown how far the detector is off there."""
    exposure: float | None = None
    """What a number of objects or events was divided by. None for a value that is no count."""


class EventTally(NamedTuple):
    """One well's events, such as mitoses."""

    seen_whole: int = 0
    unfinished: int = 0
    """Still under way when the movie ends."""
    begun_before: int = 0
    """Under way when it begins, and over before it ends."""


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
    evidence: dict[str, Evidence] = field(repr=False, compare=False)
    """By title."""
    events: EventTally | None = None
    objects: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)
    """By title, the single objects' values of a measurement."""


def summarise_wells(estimate: Estimate) -> list[WellResult]:
    """Wells in which nothing is counted are left out."""
    has_area = np.array([_has_area(estimate, unit.frame) for unit in estimate.tally.units])
    rows_of_wells = {well: rows[has_area[rows]] for well, rows in rows_by(estimate.wells).items()}
    fullest = max((_index_whole(estimate, rows).value for rows in rows_of_wells.values()), default=0)
    results = [_summarise_well(estimate, well, rows, fullest) for well, rows in rows_of_wells.items()]
    return [result for result in results if result.totals]


def by_condition(wells: Sequence[WellResult]) -> dict[str, list[WellResult]]:
    grouped: dict[str, list[WellResult]] = {}
    for well in wells:
        grouped.setdefault(well.condition, []).append(well)
    return grouped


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


def _evidence(
    estimate: Estimate, weights: Mapping[str, float], rows: np.ndarray, exposure: float
) -> Evidence:
    """Of a weighted sum of some classes' totals, divided by the exposure."""
    estimators = [estimate.estimators[label] for label in weights]
    error = CountingError.weighted_sum(
        (weights[each.label] / exposure, each.error(rows)) for each in estimators
    )
    return Evidence(error, all(each.is_verified(int(each.strata[rows[0]])) for each in estimators), exposure)


def _summarise_well(estimate: Estimate, well: Well, rows: np.ndarray, fullest: float) -> WellResult:
    values = {}
    evidence = {}
    whole = _index_whole(estimate, rows)
    if estimate.index and (whole.is_exact or whole.value >= _NEARLY_EMPTY * fullest):
        counted = _index_rows(estimate, rows)
        index = estimate.index_of(counted)
        if index is not None:
            values[INDEX] = index.scaled(100)
            part, whole_classes = estimate.index
            slopes = {
                label: (label in part) - index.value * (label in whole_classes)
                for label in part + whole_classes
            }
            evidence[INDEX] = _evidence(estimate, slopes, counted, whole.value / 100)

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
            evidence[title] = _evidence(estimate, {label: 1}, counted, size)

    columns = [column for column, label in enumerate(estimate.tally.labels) if label in totals]
    is_checked = (estimate.tally.status[rows][:, columns] == CHECKED).all(1)
    predicted = len(counted_frames & _frames_of(estimate, rows[~is_checked]))
    return WellResult(*well, len(counted_frames) - predicted, predicted, totals, values, evidence)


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
