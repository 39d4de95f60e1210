"""LabelMe and X-AnyLabeling: a JSON file for each image, in pixel edges from 0."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from napari_activeloc.boxes import Edges
from napari_activeloc.formats.common.files import is_yes, optional_number, read_json
from napari_activeloc.formats.common.importer import EVERY_CLASS, Importer
from napari_activeloc.formats.common.marks import Mark, enclosing, from_centre, outline_rings
from napari_activeloc.formats.common.matching import image_of

_POINTS = ("point", "points")
_LINES = ("line", "linestrip")


def read(path: Path, importer: Importer) -> None:
    content = read_json(path, importer.encoding, box_key="points")
    ref = image_of(path, str(content.get("imagePath") or ""))
    importer.add_frame(ref, size=(content.get("imageWidth"), content.get("imageHeight")))
    shapes = [shape for shape in content["shapes"] if shape.get("label") != "_background_"]
    outlined_groups = {shape.get("group_id") for shape in shapes if _kind(shape) not in _POINTS + _LINES}
    for shape in shapes:
        kind = _kind(shape)
        label = shape.get("label")
        group = shape.get("group_id")
        unsure = is_yes(shape.get("difficult")) or is_yes((shape.get("flags") or {}).get("difficult"))
        if label == "__ignore__":
            label = EVERY_CLASS
            unsure = True
        vertices = [enclosing([point])[:2] for point in shape["points"]]
        if kind in _POINTS + _LINES and group is not None and group in outlined_groups:
            continue  # The key points of an object that has its own outline.
        if kind in _POINTS:
            for x, y in vertices:
                importer.add(ref, Mark.point(x, y, label, unsure=unsure))
        elif kind in _LINES:
            importer.skip(ref, f"a {kind} ({shape.get('label')}) encloses nothing", is_object=True)
        else:
            score = optional_number(shape.get("score"), "a score")
            outline = outline_rings([vertices]) if kind == "polygon" else ()
            importer.add(
                ref, Mark(_edges(kind, vertices), label, score, unsure, group=group, outline=outline)
            )


def _kind(shape: dict[str, Any]) -> str:
    return str(shape.get("shape_type") or "polygon").lower()


def _edges(kind: str, vertices: list[tuple[float, float]]) -> Edges:
    if kind == "circle":  # The centre, then a point on the rim.
        diameter = 2 * math.dist(vertices[0], vertices[1])
        return from_centre(*vertices[0], diameter, diameter)
    x_min, y_min, x_max, y_max = enclosing(vertices)
    if kind == "mask":  # Its first and last pixel.
        return math.floor(x_min), math.floor(y_min), math.floor(x_max) + 1, math.floor(y_max) + 1
    return x_min, y_min, x_max, y_max
