"""napari's own Shapes and Points, from layers or from the CSV files that it saves.

napari puts whole numbers at the centres of pixels, and orders axes as (t, z, y, x).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats.common.importing import Edges, Import, around, enclosing, own_name
from napari_activeloc.formats.common.matching import Place
from napari_activeloc.formats.common.records import Imported
from napari_activeloc.formats.common.tables import read_table
from napari_activeloc.images.base import Frames

STRAY_CLICK = 2
"""A shape smaller than this many pixels both ways was not meant."""

_AXES = [f"axis-{axis}" for axis in range(5)]
_TITLES = {
    "label": ("class", "class_name"),
    **dict.fromkeys(("index", "shape-type", "vertex-index", *_AXES), ()),
}


def from_shapes(
    vertices: Sequence[ArrayLike],
    frames: Frames,
    shape_types: Sequence[str] | None = None,
    labels: Sequence[object] | None = None,
    label: str | None = None,
) -> Imported:
    """From a Shapes layer's `data` and `shape_type`, in the image's pixels, with a class for each."""
    found = Import(frames, label=label)
    try:
        for index, shape in enumerate(vertices):
            kind = "polygon" if shape_types is None else str(shape_types[index])
            _add_shape(found, Place(), np.asarray(shape, float).tolist(), kind, _label(labels, index))
    except (ValueError, TypeError, IndexError) as error:
        raise ActiveLocError(f"The shapes cannot be imported: {error}.") from error
    return found.finish("The layer")


def from_points(
    points: ArrayLike,
    frames: Frames,
    point_size: float | None,
    labels: Sequence[object] | None = None,
    label: str | None = None,
) -> Imported:
    """From a Points layer's `data`, in the image's pixels. Each gets a square box of `point_size` pixels."""
    found = Import(frames, point_size, label)
    try:
        for index, point in enumerate(np.asarray(points, float).tolist()):
            _add_point(found, Place(), point, _label(labels, index))
    except (ValueError, TypeError, IndexError) as error:
        raise ActiveLocError(f"The points cannot be imported: {error}.") from error
    return found.finish("The layer")


def read(path: Path, found: Import) -> None:
    table = read_table(path, _AXES[:2], _TITLES, encoding=found.encoding)
    axes = [axis for axis in _AXES if axis in table.columns]
    image = own_name(path)
    if "shape-type" not in table.columns:
        for row in table.box_rows(found.progress):
            _add_point(found, image, [table.number(row, axis) for axis in axes], row.get("label"))
        return
    if "index" not in table.columns:
        raise table.lacks("index")
    shapes: dict[float, tuple[str, str | None, list[list[float]]]] = {}
    for index, rows in groupby(table.box_rows(found.progress), lambda row: table.number(row, "index")):
        for row in rows:
            shape = shapes.setdefault(index, (row["shape-type"].lower(), row.get("label"), []))
            shape[2].append([table.number(row, axis) for axis in axes])
    for kind, label, vertices in shapes.values():
        _add_shape(found, image, vertices, kind, label)


def _label(labels: Sequence[object] | None, index: int) -> object:
    return None if labels is None or labels[index] != labels[index] else labels[index]


def _place(image: Place, vertex: list[float]) -> Place:
    if not 2 <= len(vertex) <= 4:
        raise ValueError(f"there are {len(vertex)} axes, and only time and z can come before y and x")
    plane = [round(value) for value in vertex[:-2]]
    if len(plane) == 2:
        return image._replace(t=plane[0], z=plane[1])
    return image._replace(number=plane[0]) if plane else image


def _add_point(found: Import, image: Place, point: list[float], label: object) -> None:
    found.add_point(_place(image, point), point[-1] + 0.5, point[-2] + 0.5, label)


def enclosing_shape(corners: Sequence[Sequence[float]], kind: str) -> Edges:
    """The upright box around a napari shape with these (x, y) vertices."""
    if kind in ("rectangle", "ellipse") and len(corners) != 4:
        raise ValueError(f"a {kind} has {len(corners)} corners")
    if kind == "ellipse":  # Its vertices are the corners of its own, perhaps tilted, frame.
        (x0, y0), (x1, y1), (x2, y2), _ = corners
        return around(
            (x0 + x2) / 2, (y0 + y2) / 2, math.hypot(x1 - x0, x2 - x1), math.hypot(y1 - y0, y2 - y1)
        )
    return enclosing(corners)


def _add_shape(found: Import, image: Place, vertices: list[list[float]], kind: str, label: object) -> None:
    place = _place(image, vertices[0])
    edges = enclosing_shape([(vertex[-1] + 0.5, vertex[-2] + 0.5) for vertex in vertices], kind)
    if any(_place(image, vertex) != place for vertex in vertices):
        found.skip(place, f"a {kind} runs through several frames")
    elif kind in ("line", "path"):
        found.skip(place, f"a {kind} encloses nothing")
    elif max(edges[2] - edges[0], edges[3] - edges[1]) < STRAY_CLICK:
        found.skip(place, f"a {kind} is no larger than a stray click")
    else:
        found.add_box(place, edges, label)
