"""How often events such as divisions happen in each well, and how long they last."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.images import Frames
from napari_activeloc.measure import intervals
from napari_activeloc.measure.estimate import Estimate
from napari_activeloc.measure.events import Event
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.well_results import EventTally, Evidence, WellResult, per_frame_title
from napari_activeloc.measure.wells import Well

_DIVISION_NAMES = ("mito", "divi")


class _Stay(NamedTuple):
    """How long one event was seen, and whether its start and its end were."""

    minutes: float
    has_started: bool
    has_ended: bool


def is_division(label: str) -> bool:
    return label.casefold().startswith(_DIVISION_NAMES)


def filmed_hours(estimate: Estimate, frames: Frames, label: str) -> dict[range, float]:
    """The length of each sequence that has times, and in which this class is counted in every frame."""
    hours = {}
    for sequence in dict.fromkeys(map(frames.sequence, estimate.rows_of_frames)):
        ends = [estimate.tally.extents.get(frame) for frame in (sequence[0], sequence[-1])]
        start, end = (extent.info.time_s if extent else None for extent in ends)
        if start is None or end is None or end <= start:
            continue
        if all(estimate.is_counted(label, estimate.rows_of_frames[frame]).all() for frame in sequence):
            hours[sequence] = (end - start) / 3600
    return hours


def with_event_values(
    results: Sequence[WellResult],
    events: Iterable[Event],
    correction: Interval | None,
    label: str,
    hours: dict[range, float],
    frames: Frames,
    wells: Sequence[Well],
) -> list[WellResult]:
    """The results with the rate of events in one field of view, and their length. `wells` are of each frame.

    A division counts when it ends, so an arrest is none. Any other event counts when it starts.
    `correction` is that of `EventPages`.
    """
    well_hours: dict[str, float] = defaultdict(float)
    longest_movies: dict[str, float] = defaultdict(float)
    for sequence, length in hours.items():
        well = wells[sequence[0]]
        well_hours[well.name] += length
        longest_movies[well.condition] = max(longest_movies[well.condition], 60 * length)
    stays = defaultdict(list)
    for event in events:
        sequence = frames.sequence(frames.planes(event.first_frame).start)
        if sequence in hours:
            stays[wells[sequence[0]].name].append(_stay(event, sequence, 60 * hours[sequence], frames))
    horizon = min(longest_movies.values())
    return [
        _with_stays(each, stays[each.well], correction, label, well_hours[each.well], horizon)
        if each.well in well_hours
        else each
        for each in results
    ]


def restricted_mean(lengths: np.ndarray, has_ended: np.ndarray, horizon: float) -> float:
    """The area under the Kaplan-Meier curve, up to the horizon or the longest stay that was seen."""
    if has_ended.all() or not has_ended.any():
        return float(np.minimum(lengths if has_ended.all() else lengths.max(), horizon).mean())
    from statsmodels.duration.survfunc import SurvfuncRight

    curve = SurvfuncRight(lengths, has_ended)
    steps = np.minimum([0, *curve.surv_times, lengths.max()], horizon)
    return float(np.diff(steps) @ [1, *curve.surv_prob])


def _stay(event: Event, sequence: range, movie_minutes: float, frames: Frames) -> _Stay:
    """It starts and ends halfway between two frames."""
    has_started = event.first_frame not in frames.planes(sequence[0])
    has_ended = event.last_frame not in frames.planes(sequence[-1])
    shortest = (event.duration_s or 0) / 60
    if event.longest_s is None:
        return _Stay(shortest + movie_minutes / (len(sequence) - 1) / 2, has_started, has_ended)
    return _Stay((shortest + event.longest_s / 60) / 2, has_started, has_ended)


def _corrected(number: int, correction: Interval) -> Interval:
    """The expected number of events, allowing for chance and for the detector."""
    by_chance = intervals.poisson(number).scaled(correction.value)
    by_detector = correction.scaled(number) if number else Interval(0)
    value = by_chance.value
    low = max(value - math.hypot(by_chance.below, by_detector.below), 0)
    return Interval(value, low, value + math.hypot(by_chance.above, by_detector.above))


def _with_stays(
    result: WellResult,
    stays: Sequence[_Stay],
    correction: Interval | None,
    label: str,
    hours: float,
    horizon: float,
) -> WellResult:
    rate_title = "divisions per hour" if is_division(label) else f"{label} events per hour"
    length_title = "minutes in mitosis" if is_division(label) else f"minutes as {label}"
    number = sum(stay.has_ended if is_division(label) else stay.has_started for stay in stays)
    boxes = result.values[per_frame_title(label)]
    if correction is None:
        # Events are linked from the same boxes, so they may be off by the same share as their count.
        correction = boxes.scaled(1 / boxes.value) if boxes.value else Interval(1)
    values = {rate_title: _corrected(number, correction).scaled(1 / hours)}
    if timed := [stay for stay in stays if stay.has_started]:
        lengths, _, has_ended = map(np.array, zip(*timed, strict=True))
        mean = restricted_mean(lengths, has_ended, horizon)
        values[length_title] = (
            intervals.across(lengths.clip(max=horizon)) if has_ended.all() else Interval(mean)
        )
    count = boxes.value
    of_count = result.evidence[per_frame_title(label)]
    evidence = {
        title: Evidence(
            of_count.error.scaled(each.value / count if count else 0),
            of_count.is_verified,
            hours if title == rate_title else None,
        )
        for title, each in values.items()
    }
    unfinished = sum(not stay.has_ended for stay in stays)
    whole = sum(stay.has_started and stay.has_ended for stay in stays)
    tally = EventTally(whole, unfinished, len(stays) - whole - unfinished)
    return replace(result, values=result.values | values, evidence=result.evidence | evidence, events=tally)
