"""How often events such as divisions happen in each well, and how long they last."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from napari_activeloc.images import Frames
from napari_activeloc.measure import intervals
from napari_activeloc.measure.estimate import Estimate
from napari_activeloc.measure.events import Event
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.wells import Well

_DIVISION_NAMES = ("mito", "divi")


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


def event_rates(
    events: Iterable[Event], label: str, hours: dict[range, float], frames: Frames, wells: Sequence[Well]
) -> dict[Well, dict[str, Interval]]:
    """By well and title. `wells` are of each frame, and a rate is for one field of view.

    An event counts if it starts while the camera runs, and its length if it also ends then. That length is
    halfway between the shortest and the longest that the frames allow.
    """
    rate_title = "divisions per hour" if is_division(label) else f"{label} events per hour"
    length_title = "minutes in mitosis" if is_division(label) else f"minutes as {label}"
    well_hours: dict[Well, float] = defaultdict(float)
    for sequence, length in hours.items():
        well_hours[wells[sequence[0]]] += length
    counts: dict[Well, int] = defaultdict(int)
    minutes = defaultdict(list)
    for event in events:
        sequence = frames.sequence(frames.planes(event.first_frame).start)
        if sequence not in hours or event.first_frame in frames.planes(sequence[0]):
            continue
        well = wells[sequence[0]]
        counts[well] += 1
        if event.duration_s is not None and event.longest_s is not None:
            minutes[well].append((event.duration_s + event.longest_s) / 2 / 60)

    rates = {}
    for well, length in well_hours.items():
        rates[well] = {rate_title: intervals.poisson(counts[well]).scaled(1 / length)}
        if minutes[well]:
            rates[well][length_title] = intervals.across(minutes[well])
    return rates
