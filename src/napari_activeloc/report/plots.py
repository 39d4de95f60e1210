"""Figures. Names from users pass through `plain`, so that none is read as a formula."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats import atomic_file
from napari_activeloc.measure.counts import Count, Summary
from napari_activeloc.measure.evaluation import Curve

_SUFFIXES = (".png", ".svg", ".pdf")
_MOST_POINTS = 2000


def plain(name: str) -> str:
    return " " + name.replace("$", r"\$")  # a legend skips names that start with an underscore


def new_axes(x_title: str, y_title: str, size: tuple[float, float] = (6.4, 3.2)) -> tuple[Figure, Axes]:
    figure = Figure(size, dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_title, ylabel=y_title)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def check_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ActiveLocError(f"A plot's name ends in {', '.join(_SUFFIXES)}, unlike {path}.")


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    check_name(path)
    with atomic_file(path) as temporary:
        figure.savefig(temporary)


def counts_over_frames(rows: Sequence[Count], colours: Mapping[str, str]) -> Figure:
    figure, axes = new_axes("frame (filled: checked, hollow: predicted)", "objects")
    for label, colour in colours.items():
        for status, fill in (("predicted", "none"), ("checked", colour)):
            points = [(row.frame, row.count) for row in rows if (row.label, row.status) == (label, status)]
            frames, counts = np.array(points[:: len(points) // _MOST_POINTS + 1], float).reshape(-1, 2).T
            name = plain(label) if status == "checked" else None
            axes.plot(frames, counts, "o", markersize=4, markerfacecolor=fill, color=colour, label=name)
    axes.set_ylim(bottom=0)
    figure.legend(frameon=False, loc="outside right upper")
    return figure


def index_by_condition(summaries: Sequence[Summary]) -> Figure:
    figure, axes = new_axes(
        "index, with its 95% interval across wells", "", (6.4, 1.2 + 0.3 * min(len(summaries), 100))
    )
    for place, summary in enumerate(summaries):
        if index := summary.index:
            axes.plot(np.array(index[1:], float), [place] * 2, color="#0072b2")
            axes.plot(index.value, place, "o", color="#0072b2")
    axes.set_yticks(range(len(summaries)), [plain(summary.condition) for summary in summaries])
    axes.set(xlim=(0, None), ylim=(len(summaries) - 0.5, -0.5))
    return figure


def precision_recall(curves: Mapping[str, Curve]) -> Figure:
    figure, axes = new_axes("recall", "precision", (5, 4))
    for label, curve in curves.items():
        axes.plot(curve.recall, curve.precision, label=plain(f"{label} (AP {curve.average_precision:.3f})"))
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(frameon=False, loc="lower left")
    return figure


def learning_curves(frames: Sequence[int], lines: Mapping[str, Sequence[float]]) -> Figure:
    figure, axes = new_axes("frames learned from", "work left (1 = all by hand)")
    for name, values in lines.items():
        axes.plot(frames, values, "o-", label=plain(name))
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return figure
