"""The answer for each condition: the mean of its independent repeats."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_activeloc.measure.counting_error import CountingError, Variance
from napari_activeloc.measure.design.design import Design
from napari_activeloc.measure.intervals import RULE_OF_THREE, Interval
from napari_activeloc.measure.well_results import INDEX, EventTally, WellResult, by_condition, per_frame_title


@dataclass(frozen=True)
class Summary:
    """One condition: means of its repeats. Intervals span their differences and the counting's error."""

    condition: str
    wells: int
    checked_frames: int
    predicted_frames: int
    per_frame: dict[str, Interval]
    index: Interval | None
    """As a share, not in percent."""
    values: dict[str, Interval]
    """By title, as in `WellResult`."""
    repeats: dict[str, dict[Hashable, float]]
    """By title, the value of each independent repeat."""
    events: EventTally | None = None


class Repeat(NamedTuple):
    """One value of a well, or the mean of several."""

    value: float
    error: CountingError

    @classmethod
    def mean(cls, parts: Iterable[Repeat]) -> Repeat:
        parts = list(parts)
        error = CountingError.weighted_sum((1 / len(parts), part.error) for part in parts)
        return cls(float(np.mean([part.value for part in parts])), error)


def repeats_of(design: Design, wells: Iterable[WellResult], title: str) -> dict[Hashable, Repeat]:
    members = defaultdict(list)
    for well in wells:
        if title in well.values:
            members[design.repeat_of(well.well)].append(
                Repeat(well.values[title].value, well.evidence[title].error)
            )
    return {repeat: Repeat.mean(parts) for repeat, parts in members.items()}


def mean_of(design: Design, wells: Sequence[WellResult], title: str, highest_index: float) -> Interval:
    """Of wells that all have this value. One repeat gives only the error of counting."""
    repeats = repeats_of(design, wells, title).values()
    mean, error = Repeat.mean(repeats)
    if len(repeats) > 1:
        between = Variance(
            float(np.var([each.value for each in repeats], ddof=1)) / len(repeats), len(repeats) - 1
        )
        half = Variance.sum([between, error.variance]).half_width
        interval = Interval(mean, max(mean - half, 0), mean + half)
    else:
        below, above = np.mean(
            [(well.values[title].below, well.values[title].above) for well in wells], 0
        ).tolist()
        interval = Interval(mean, max(mean - below, 0), mean + above) if below or above else Interval(mean)
    exposure = sum(well.evidence[title].exposure or 0 for well in wells)
    if (
        not mean and exposure
    ):  # wells that all found nothing agree, which does not prove that there is nothing
        interval = Interval(0, 0, max(interval.above, RULE_OF_THREE / exposure))
    return interval.clipped(highest_index) if title == INDEX else interval


def summarise_conditions(
    design: Design, wells: Sequence[WellResult], highest_index: float, pooled_index: Interval | None
) -> list[Summary]:
    """With nothing to compare there is one index, `pooled_index`: that of all objects together."""
    grouped = by_condition(wells)
    summaries = []
    for condition in filter(grouped.__contains__, design.conditions):
        members = grouped[condition]
        titles = dict.fromkeys(title for well in members for title in well.values)
        having = {title: [well for well in members if title in well.values] for title in titles}
        values = {title: mean_of(design, having[title], title, highest_index) for title in titles}
        if INDEX in values and pooled_index is not None and len(design.conditions) == 1:
            values[INDEX] = _moved_to(values[INDEX], pooled_index.scaled(100)).clipped(highest_index)
        labels = dict.fromkeys(label for well in members for label in well.totals)
        tallies = [well.events for well in members if well.events is not None]
        summaries.append(
            Summary(
                condition,
                len(members),
                sum(well.checked_frames for well in members),
                sum(well.predicted_frames for well in members),
                {label: values[per_frame_title(label)] for label in labels},
                values[INDEX].scaled(0.01) if INDEX in values else None,
                values,
                {
                    title: {key: each.value for key, each in repeats_of(design, members, title).items()}
                    for title in titles
                },
                EventTally(*np.sum(tallies, 0).tolist()) if tallies else None,
            )
        )
    return summaries


def _moved_to(mean: Interval, pooled: Interval) -> Interval:
    if mean.low is None:
        return pooled
    return Interval(pooled.value, max(pooled.value - mean.below, 0), pooled.value + mean.above)
