"""A figure of when events happened, and of how long they took."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_activeloc.measure.events import Event, time_unit

_COLOUR = "#0072b2"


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
    lengths.hist(durations, "sturges", color=_COLOUR)
    lengths.set(xlabel=f"duration ({unit}), without {len(events) - len(whole)} cut off", ylabel="events")
    for axes in (over_time, lengths):
        axes.spines[["top", "right"]].set_visible(False)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _in_unit(seconds: Sequence[float]) -> tuple[np.ndarray, str]:
    name, length = time_unit(max(seconds, default=2))
    return np.array(seconds) / length, name
