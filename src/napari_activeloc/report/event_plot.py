"""A figure of when events happened, and of how long they took."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_activeloc.measure.cell_cycles import Branch, CellCycle
from napari_activeloc.measure.event_rates import is_division
from napari_activeloc.measure.events import Event, time_unit
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.wording import shown

_COLOUR = "#0072b2"
_MOST_FAMILIES = 60
_BARS = 6


def event_plot(events: Sequence[Event], total: Interval | None = None) -> Figure:
    """A duration is the middle of its bounds. Events that the movie's ends cut off have none."""
    noun = "divisions" if events and is_division(events[0].label) else "events"
    whole = [event for event in events if not event.cut_off]
    if events and all(event.start_s is not None for event in events):
        starts, start_unit = _in_unit([event.start_s or 0 for event in events])
        seconds = [((event.duration_s or 0) + (event.longest_s or 0)) / 2 for event in whole]
        unit, length = time_unit(float(np.median(seconds or [2])))
        durations = np.array(seconds) / length
    else:
        starts = np.array([event.first_frame for event in events])
        durations = np.array([event.frames for event in whole])
        start_unit = "frame"
        unit = "frames"
    figure = Figure((8, 3.6), dpi=240, layout="constrained")
    figure.suptitle(f"{shown(total or Interval(len(events)), 0)} {noun}")
    over_time, lengths = figure.subplots(1, 2)
    over_time.step(np.r_[0, np.sort(starts)], np.arange(len(starts) + 1), where="post", color=_COLOUR)
    over_time.set(xlabel=f"start ({start_unit})", ylabel=f"{noun} found so far")
    _plot_durations(lengths, durations, np.array([event.frames for event in whole], int))
    lengths.set(xlabel=f"duration ({unit})", ylabel=f"{noun} seen from start to end")
    for axes in (over_time, lengths):
        axes.spines[["top", "right"]].set_visible(False)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _plot_durations(axes: Axes, durations: np.ndarray, frames: np.ndarray) -> None:
    """Brief events get a bar for each length in frames, and the few long ones share the last."""
    if not len(frames) or np.quantile(frames, 0.9) >= _BARS:
        axes.hist(durations, "sturges", color=_COLOUR, rwidth=0.9)
        return
    step = np.median(durations / frames)
    titles = [f"{step * bar:.3g}" + "+" * (bar == _BARS) for bar in range(1, _BARS + 1)]
    axes.bar(range(_BARS), np.bincount(frames.clip(1, _BARS) - 1, minlength=_BARS), color=_COLOUR)
    axes.set_xticks(range(_BARS), titles)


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
