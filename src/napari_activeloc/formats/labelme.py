"""LabelMe and X-AnyLabeling: a JSON file for each image, in pixel edges from 0."""

from __future__ import annotations

import math
from pathlib import Path

from napari_activeloc.formats.common.files import finite, is_yes, read_json
from napari_activeloc.formats.common.importing import Import, around, enclosing, image_of


def read(path: Path, found: Import) -> None:
    content = read_json(path, found.encoding)
    place = image_of(path, str(content.get("imagePath") or ""))
    found.add_frame(place, size=(content.get("imageWidth"), content.get("imageHeight")))
    for shape in content["shapes"]:
        kind, label, points = (
            str(shape.get("shape_type") or "polygon").lower(),
            shape.get("label"),
            shape["points"],
        )
        unsure = is_yes(shape.get("difficult")) or is_yes((shape.get("flags") or {}).get("difficult"))
        score = None if shape.get("score") is None else finite(shape["score"], "a score")
        vertices = [enclosing([point])[:2] for point in points]
        if kind in ("point", "points"):
            for x, y in vertices:
                found.add_point(place, x, y, label, unsure)
        elif kind in ("line", "linestrip"):
            found.skip(place, f"a {kind} ({label}) encloses nothing", is_object=True)
        elif kind == "circle":  # The centre, then a point on the rim.
            diameter = 2 * math.dist(vertices[0], vertices[1])
            found.add_box(place, around(*vertices[0], diameter, diameter), label, score, unsure)
        else:
            found.add_box(place, enclosing(vertices), label, score, unsure)
