"""What the report says about slides: each one's hotspot, its density, and a map."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import shapely
from matplotlib.figure import Figure

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.regions import boxes_centred_in
from napari_activeloc.measure.hotspots import Hotspot
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.results import Results
from napari_activeloc.project import Project


class Case(NamedTuple):
    """One slide's count of one class."""

    frame: int
    name: str
    label: str
    hotspot: Hotspot
    tissue_mm2: float
    per_mm2: Interval
    boxes: list[Box]
    """Those in the hotspot."""


def cases_of(project: Project, results: Results) -> list[Case]:
    """The slides that have a kept hotspot, and any other whose tissue was found and counted."""
    kept = set(project.hotspots.kept())
    cases = []
    for row in results.table:
        if row.count is None or row.per_mm2 is None:
            continue
        tissue = project.areas.tissue(row.frame)
        if tissue is None and (row.frame, row.label) not in kept:
            continue
        with suppress(ActiveLocError):  # the areas leave nothing
            hotspot = project.hotspot(row.frame, row.label, wait=False)
            size = project.frames.info(row.frame)[:2]
            shape = project.areas.working(row.frame).within((0, 0, *size)) if tissue is None else tissue
            mm2 = shape.area * hotspot.area_mm2 / hotspot.outline.area
            boxes = project.boxes(row.frame, region=hotspot.region) + project.predicted(
                row.frame, False, region=hotspot.region
            )
            inside = boxes_centred_in(
                [box for box in boxes if box.label == row.label and not box.unsure], hotspot.region, size
            )
            density = Interval(row.count, row.low, np.inf if row.high is None else row.high).scaled(1 / mm2)
            cases.append(
                Case(
                    row.frame,
                    f"{row.well}: {row.image}" if row.well not in row.image else row.image,
                    row.label,
                    hotspot,
                    mm2,
                    density,
                    inside,
                )
            )
    return cases


def case_map(project: Project, case: Case) -> Figure:
    """The tissue, a dot for each object, and the hotspot."""
    width, height = project.frames.info(case.frame)[:2]
    figure = Figure((7, float(np.clip(7 * height / width, 1.5, 8))), dpi=120, layout="constrained")
    axes = figure.subplots()
    for shape, colour, line in (
        (project.areas.tissue(case.frame), "#999999", 0.6),
        (case.hotspot.outline, "#d55e00", 1.5),
    ):
        for ring in shapely.get_rings(shapely.get_parts(shape)):
            axes.plot(*shapely.get_coordinates(ring).T, color=colour, linewidth=line)
    axes.plot(*project.centres(case.frame).T, ".", color="#0072b2", markersize=3, rasterized=True)
    axes.set(xlim=(0, width), ylim=(height, 0), aspect=1, xticks=[], yticks=[])
    return figure
