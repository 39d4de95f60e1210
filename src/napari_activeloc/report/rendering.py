"""Filling in the report's pages. They load nothing and run no script."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from napari_activeloc.formats import atomic_file
from napari_activeloc.measure import wording
from napari_activeloc.measure.comparisons import Comparisons
from napari_activeloc.measure.design.roles import plural
from napari_activeloc.report import plots

_MOST_WELLS = 400
"""A longer table is left to the file of wells."""


def render(
    template: str,
    path: str | os.PathLike[str],
    results: Comparisons,
    figures: Mapping[str, Figure],
    **about: Any,
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"as": format, "shown": wording.shown, "p": wording.shown_p, "plural": plural}
    page = environment.get_template(template).render(
        results=results,
        today=date.today().isoformat(),
        cut_off=wording.cut_off(results),
        figures={name: base64.b64encode(plots.as_svg(figure)).decode() for name, figure in figures.items()},
        wells=results.wells if 1 < len(results.wells) <= _MOST_WELLS else [],
        **about,
    )
    with atomic_file(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def save_figures(figures: Mapping[str, Figure], folder: Path) -> None:
    for name, figure in figures.items():
        for suffix in ("svg", "pdf"):
            plots.save(figure, folder / f"{name}.{suffix}")
