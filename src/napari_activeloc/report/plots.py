"""What all figures share, and those that judge a detector. Users' names pass through `plain`."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats import atomic_file
from napari_activeloc.measure.evaluation import Curve

SOFTWARE = "napari-activeloc"
"""Written into each PNG, so that it may be replaced by a later one, and no other picture may."""
_SUFFIXES = (".png", ".svg", ".pdf")
_EDITABLE_TEXT = {"svg.fonttype": "none", "pdf.fonttype": 42}


def plain(name: str) -> str:
    """Not read as a formula, nor skipped by a legend, as a name that starts with an underscore is."""
    return " " + name.replace("$", r"\$")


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
    metadata = {"Software": SOFTWARE} if Path(path).suffix.lower() == ".png" else None
    with atomic_file(path) as temporary, matplotlib.rc_context(_EDITABLE_TEXT):  # type: ignore[arg-type]
        figure.savefig(temporary, metadata=metadata)


def as_svg(figure: Figure) -> bytes:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg")
    return drawing.getvalue()


def as_image(figure: Figure) -> Image.Image:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="png")
    return Image.open(drawing)


def picture(image: Image.Image) -> Figure:
    """With a pixel for each of the image's."""
    figure = Figure((image.width / 300, image.height / 300), dpi=300)
    figure.figimage(np.asarray(image))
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
