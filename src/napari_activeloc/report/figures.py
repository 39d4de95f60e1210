"""The figures of an experiment: a dot for each repeat, the doses, the plate map, and the time course."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from napari_activeloc.measure.comparisons import Comparisons
from napari_activeloc.measure.dose_response import DoseResponse
from napari_activeloc.measure.intervals import across
from napari_activeloc.measure.results import Results
from napari_activeloc.measure.well_results import INDEX
from napari_activeloc.measure.wells import WellLocation, plate_shape, row_name
from napari_activeloc.project import Project
from napari_activeloc.report.plots import new_axes, plain

# Okabe and Ito's colours, which people with any colour vision can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
_CONTROL_COLOUR = "#666666"
_MOST_CONDITIONS = 25
_MOST_PLATES = 12
_MOST_CURVES = 12
_MOST_POINTS = 2000


def figures_of(project: Project, results: Results) -> dict[str, Figure]:
    """By name, those that this experiment has the data for."""
    if not results.wells:
        return {}
    title = results.titles[0]
    figures = comparison_figures(results)
    locations = project.counts.wells.locations()
    if len(locations) > 1:
        figures["plate-map"] = plate_map(results, title, locations)
    places = {frame: project.frames.grid_index(frame).time for frame in {row.frame for row in results.table}}
    if any(places.values()):
        figures["time-course"] = time_course(results, places)
    else:
        figures["frames"] = counts_over_frames(results)
    return figures


def comparison_figures(results: Comparisons) -> dict[str, Figure]:
    """Of the main value, and of each measurement that is compared."""
    title = results.titles[0]
    curves = [each for each in results.curves if each.title == title]
    figures = {"wells": dot_plot(results, title), **({"doses": dose_plot(curves)} if curves else {})}
    measurements = dict.fromkeys(each for well in results.wells for each in well.objects)
    return figures | {f"measurement-{n}": dot_plot(results, each) for n, each in enumerate(measurements, 1)}


def dose_plot(curves: Sequence[DoseResponse]) -> Figure:
    """A panel for each drug, with a dot for each repeat. The control stands left of the lowest dose."""
    curves = curves[:_MOST_CURVES]
    columns = min(len(curves), 3)
    rows = -(-len(curves) // columns)
    figure = Figure((0.8 + 3 * columns, 3 * rows), dpi=120, layout="constrained")
    for number, each in enumerate(curves):
        axes = figure.add_subplot(rows, columns, number + 1, xscale="log")
        doses = np.array(each.doses)
        given = np.unique(doses[doses > 0])
        zero = given[0] / 10
        axes.plot(
            np.where(doses > 0, doses, zero),
            each.responses,
            "o",
            color=_COLOURS[0],
            alpha=0.75,
            markeredgewidth=0,
        )
        if each.curve is not None:
            fine = np.geomspace(given[0] / 3, given[-1], 100)
            axes.plot(fine, each.curve.at(fine), color="black")
        if each.half_way is not None:
            axes.axvspan(
                each.half_way.low or 0, each.half_way.high or 0, color=_COLOURS[0], alpha=0.12, linewidth=0
            )
        ticks = np.unique(doses)[:: len(given) // 6 + 1]
        axes.set_xticks(np.where(ticks > 0, ticks, zero), [f"{float(f'{dose:.3g}'):g}" for dose in ticks])
        axes.minorticks_off()
        value = f"{each.title}, % of control" if each.is_relative else each.title
        axes.set(
            xlabel=plain(f"{each.name} ({each.unit})" if each.unit else each.name),
            ylabel=plain(value),
            ylim=(0, None),
        )
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def dot_plot(results: Comparisons, title: str) -> Figure:
    """A dot for each repeat, beside its condition's mean and interval. Single objects lie behind them."""
    colours = _condition_colours(results)
    repeats = {each.condition: each.repeats.get(title, {}) for each in results.conditions}
    means = {each.condition: each.values.get(title) for each in results.conditions}
    figure, axes = new_axes("", plain(title), (min(2.2 + 0.9 * len(colours), 9), 3.4))
    for place, (condition, colour) in enumerate(colours.items()):
        cloud = [
            value
            for well in results.wells
            if well.condition == condition
            for value in well.objects.get(title, ())
        ]
        cloud = cloud[:: len(cloud) // _MOST_POINTS + 1]
        spread = np.random.default_rng(0).uniform(-0.3, 0.1, len(cloud))
        axes.plot(place + spread, cloud, ".", color=colour, alpha=0.15, markersize=3, markeredgewidth=0)
        values = list(repeats[condition].values())
        values = values[:: len(values) // _MOST_POINTS + 1]
        offsets = np.linspace(-0.25, 0.05, len(values) + 2)[1:-1]
        axes.plot(place + offsets, values, "o", color=colour, alpha=0.75, markeredgewidth=0, clip_on=False)
        if mean := means[condition]:
            errors = [[mean.below], [mean.above if np.isfinite(mean.above) else 0]]
            axes.errorbar(place + 0.2, mean.value, errors, fmt="_", color="black", markersize=14, capsize=3)
    is_crowded = len(colours) > 6 or max(map(len, colours)) > 12
    slant = {"rotation": 40, "ha": "right"} if is_crowded else {}
    axes.set_xticks(range(len(colours)), [plain(name[:40]) for name in colours], **slant)  # type: ignore[arg-type]
    axes.set(xlim=(-0.6, len(colours) - 0.4), ylim=(0, None))
    return figure


def plate_map(results: Results, title: str, locations: Mapping[str, WellLocation]) -> Figure:
    values = {well.well: well.values[title].value for well in results.wells if title in well.values}
    plates = sorted({each.plate for each in locations.values()})[:_MOST_PLATES]
    rows, columns = plate_shape(locations.values())
    figure = Figure((6.4, 0.5 + 3 * len(plates)), dpi=120, layout="constrained")
    for plate, axes in zip(plates, figure.subplots(len(plates), squeeze=False)[:, 0], strict=True):
        grid = np.full((rows, columns), np.nan)
        for well, location in locations.items():
            if location.plate == plate:
                grid[location.row, location.column] = values.get(well, np.nan)
        highest = max(values.values(), default=0) or 1
        mesh = axes.pcolormesh(grid, vmin=0, vmax=highest, edgecolors="white", linewidth=1)
        step = 1 if columns <= 12 else 2
        axes.set_xticks(np.arange(0, columns, step) + 0.5, map(str, range(1, columns + 1, step)))
        axes.set_yticks(np.arange(0, rows, step) + 0.5, map(row_name, range(0, rows, step)))
        axes.set(aspect=1, ylim=(rows, 0), facecolor="#eeeeee", title=plain(plate))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.colorbar(mesh, ax=axes, label=plain(title))
    return figure


def time_course(results: Results, places: Mapping[int, int]) -> Figure:
    """The main value at each time point. `places` gives each frame's place in its sequence."""
    label = next(iter(results.totals))
    has_index = results.titles[0] == INDEX
    rows = [row for row in results.table if row.label == label and row.count is not None]
    values: dict[str, dict] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    times = defaultdict(list)
    has_times = all(row.time_s is not None for row in rows)
    for row in rows:
        value = row.index_percent if has_index else row.count
        if value is not None:
            values[row.condition][places[row.frame]][results.design.repeat_of(row.well)].append(value)
            times[places[row.frame]].append((row.time_s or 0) / 60 if has_times else places[row.frame])

    figure, axes = new_axes("minutes" if has_times else "time point", plain(INDEX if has_index else label))
    for condition, colour in _condition_colours(results).items():
        points = sorted(values[condition])[:: len(values[condition]) // _MOST_POINTS + 1]
        means = [across([np.mean(well) for well in values[condition][at].values()]) for at in points]
        xs = [np.mean(times[at]) for at in points]
        axes.plot(xs, [each.value for each in means], color=colour, label=plain(condition[:40]))
        lows = [each.value - each.below for each in means]
        highs = [min(each.value + each.above, 100 if has_index else np.inf) for each in means]
        axes.fill_between(xs, lows, highs, color=colour, alpha=0.15, linewidth=0)
    axes.set_ylim(bottom=0)
    if len(results.conditions) > 1:
        figure.legend(frameon=False, loc="outside right upper")
    return figure


def counts_over_frames(results: Results) -> Figure:
    figure, axes = new_axes("frame (filled: checked, hollow: predicted)", "objects")
    for number, label in enumerate(results.totals):
        colour = _COLOURS[number % len(_COLOURS)]
        for status, fill in (("predicted", "none"), ("checked", colour)):
            rows = [row for row in results.table if (row.label, row.status) == (label, status)]
            rows = rows[:: len(rows) // _MOST_POINTS + 1]
            frames = [row.frame for row in rows]
            counts = np.array([(row.count, row.low, row.high) for row in rows], float).reshape(-1, 3)
            name = plain(label) if status == "checked" else None
            axes.vlines(frames, counts[:, 1], counts[:, 2], color=colour, alpha=0.25, linewidth=1)
            axes.plot(frames, counts[:, 0], "o", markersize=4, markerfacecolor=fill, color=colour, label=name)
    axes.set_ylim(bottom=0)
    figure.legend(frameon=False, loc="outside right upper")
    return figure


def _condition_colours(results: Comparisons) -> dict[str, str]:
    """In the order in which they are drawn: group by group, each with its control first."""
    conditions = [results.design.conditions[each.condition] for each in results.conditions]
    groups = list(dict.fromkeys(each.group for each in conditions))
    conditions.sort(key=lambda each: (groups.index(each.group), each.treatment != results.control))
    others = [name for name in results.design.treatments if name != results.control]
    colours = {name: _COLOURS[number % len(_COLOURS)] for number, name in enumerate(others)}
    return {each.name: colours.get(each.treatment, _CONTROL_COLOUR) for each in conditions[:_MOST_CONDITIONS]}
