"""A figure of when events happened, and of how long they took."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_activeloc.measure.cell_cycles import Branch, CellCycle
from napari_activeloc.measure.events import Event, time_unit

_COLOUR = "#0072b2"
_MOST_FAMILIES = 60
_MOST_BARS = 16


def event_plot(events: Sequence[Event]) -> Figure:
    """A duration is the middle of its bounds. Events that the movie's ends cut off have none."""
    whole = [event for event in events if not event.cut_off]
    if events and all(event.start_s is not None for event in events):
        starts, start_unit = _in_unit([event.start_s or 0 for event in events])
        durations, unit = _in_unit(
            [((event.duration_s or 0) + (event.longest_s or 0)) / 2 for event in whole]
        )
    else:
        starts = np.array([event.first_frame for event in events])
        durations = np.array([event.frames for event in whole])
        start_unit = "frame"
        unit = "frames"
    figure = Figure((8, 3.2), dpi=120, layout="constrained")
    over_time, lengths = figure.subplots(1, 2)
    over_time.step(np.r_[0, np.sort(starts)], np.arange(len(starts) + 1), where="post", color=_COLOUR)
    over_time.set(xlabel=f"start ({start_unit})", ylabel="events so far")
    values, counts = np.unique(durations.round(6), return_counts=True)
    if 0 < len(values) <= _MOST_BARS:  # durations come in steps of one frame
        step = np.diff(values).min() if len(values) > 1 else values[0] or 1
        lengths.bar(values, counts, 0.7 * step, color=_COLOUR)
        lengths.set(xticks=values[:: len(values) // 8 + 1], xlim=(0, max(values[-1] + step, 5 * step)))
    else:
        lengths.hist(durations, "sturges", color=_COLOUR, rwidth=0.9)
    lengths.set(xlabel=f"duration ({unit}), without {len(events) - len(whole)} cut off", ylabel="events")
    for axes in (over_time, lengths):
        axes.spines[["top", "right"]].set_visible(False)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _in_unit(seconds: Sequence[float]) -> tuple[np.ndarray, str]:
    name, length = time_unit(max(seconds, default=2))
    return np.array(seconds) / length, name


def lineage_plot(branches: Mapping[int, Branch], cycles: Sequence[CellCycle]) -> Figure:
    """A tree for each family that divides, with time from left to right."""
    daughters = defaultdict(list)
    for track, branch in branches.items():
        daughters[branch.mother].append(track)
    order = []
    waiting = [track for track in daughters[None] if track in daughters][:_MOST_FAMILIES]
    while waiting:
        order.append(waiting.pop())
        waiting += daughters.get(order[-1], [])
    heights = {track: float(n) for n, track in enumerate(each for each in order if each not in daughters)}
    figure = Figure((8, min(2 + 0.08 * len(heights), 20)), dpi=120, layout="constrained")
    axes = figure.subplots()
    for track in reversed(order):
        first, last, _ = branches[track]
        if own := daughters.get(track):
            rungs = [heights[each] for each in own]
            heights[track] = float(np.mean(rungs))
            last = branches[own[0]].first_frame
            axes.plot([last, last], [min(rungs), max(rungs)], color=_COLOUR, linewidth=1)
        axes.plot([first, last], [heights[track]] * 2, color=_COLOUR, linewidth=1)
    title = "No cell was seen from one division to the next."
    if cycles:
        seconds = [each.duration_s for each in cycles if each.duration_s is not None]
        lengths, unit = (
            _in_unit(seconds) if seconds else (np.array([each.frames for each in cycles]), "frames")
        )
        title = f"Median time between divisions: {np.median(lengths):.3g} {unit}, in {len(cycles)} cells"
    axes.set(xlabel="frame", yticks=[], title=title)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return figure
