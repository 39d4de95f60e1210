"""GeoJSON as QuPath uses it: pixel edges from 0, and the plane (z, t) from 0."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from napari_activeloc.boxes import Box
from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.exporting import MAKER, Export, Page, is_predicted, short
from napari_activeloc.formats.common.files import finite, is_yes, read_json
from napari_activeloc.formats.common.importing import Edges, Import, enclosing, own_name
from napari_activeloc.formats.common.matching import Place

_COLOURS = [(86, 180, 233), (230, 159, 0), (0, 158, 115), (204, 121, 167), (240, 228, 66), (0, 114, 178)]
"""QuPath refuses a class without a colour."""


def write(path: Path, export: Export, pages: Iterable[Page]) -> None:
    statuses, separator = {}, "\n"
    with atomic_file(path) as temporary, temporary.open("w", encoding="ascii") as file:
        file.write(f'{{"type": "FeatureCollection", "generator": "{MAKER}", "features": [')
        for page in pages:
            statuses[page.name] = page.status
            for box in page.boxes:
                file.write(
                    separator
                    + json.dumps(
                        _feature(page, box, _COLOURS[export.classes.index(box.label) % len(_COLOURS)])
                    )
                )
                separator = ",\n"
        ours = {"classes": export.classes, "frames": list(statuses.items())}
        file.write(f'],\n"activeloc": {json.dumps(ours)}}}\n')


def _feature(page: Page, box: Box, colour: tuple[int, int, int]) -> dict[str, object]:
    left, top, right, bottom = map(short, box.edges)
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    geometry: dict[str, object] = {"type": "Polygon", "coordinates": [ring]}
    if page.key.t or page.key.z > 0:
        geometry["plane"] = {"c": -1, "z": max(page.key.z, 0), "t": page.key.t}
    # QuPath keeps metadata, as text, when it saves the objects again.
    metadata = {"image": page.name, "frame_status": page.status}
    properties: dict[str, object] = {
        "objectType": "detection" if is_predicted(box) else "annotation",
        "classification": {"name": box.label, "color": colour},
        "metadata": metadata,
    }
    if box.unsure:
        metadata["unsure"] = "true"
    if is_predicted(box):
        metadata["origin"] = "predicted"
    if box.score is not None:
        properties["measurements"] = {"score": float(box.score)}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


class _Geometry(NamedTuple):
    kind: str
    parts: list[Edges]
    """One for an outline, even in several pieces; one for each point."""
    t: int
    z: int


class _Feature(NamedTuple):
    geometry: _Geometry | None
    label: object = None
    image: str = ""
    status: object = None
    score: float | None = None
    unsure: bool = False
    predicted: bool = False


def _compact(entry: dict[str, Any]) -> object:
    if "type" in entry and ("coordinates" in entry or "geometries" in entry):
        return _geometry(entry)
    if "geometry" not in entry:
        return entry
    if not isinstance(entry["geometry"], _Geometry | None):
        raise ValueError("a geometry lacks its type or its coordinates")
    properties = entry.get("properties") or {}
    metadata, measurements = properties.get("metadata") or {}, properties.get("measurements")
    label = properties.get("classification") or properties.get("label") or properties.get("class")
    if isinstance(label, dict):
        label = label.get("name") or ": ".join(label.get("names") or ())
    score = (
        measurements.get("score") if isinstance(measurements, dict) and "frame_status" in metadata else None
    )
    return _Feature(
        entry["geometry"],
        label,
        str(metadata.get("image", "")) if "frame_status" in metadata else "",
        metadata.get("frame_status"),
        None if score is None else finite(score, "a score"),
        is_yes(metadata.get("unsure")),
        metadata.get("origin") == "predicted",
    )


def _geometry(entry: dict[str, Any]) -> _Geometry:
    kind, coordinates = str(entry["type"]).lower(), entry.get("coordinates") or []
    if kind in ("point", "multipoint"):
        parts = [enclosing([point]) for point in ([coordinates] if kind == "point" else coordinates)]
    else:
        polygons = {"polygon": [coordinates], "multipolygon": coordinates}.get(kind, [])
        vertices = [vertex for rings in polygons if rings for vertex in rings[0]]
        for member in entry.get("geometries") or ():
            vertices += [corner for edges in member.parts for corner in (edges[:2], edges[2:])]
        parts = [enclosing(vertices)] if vertices else []
    plane = entry.get("plane") or {}
    return _Geometry(kind, parts, int(plane.get("t", 0)), int(plane.get("z", 0)))


def read(path: Path, found: Import) -> None:
    content = read_json(path, found.encoding, _compact, "geometry")
    if isinstance(content, dict):
        ours = content.get("activeloc") or {}
        for name in ours.get("classes", ()):
            found.add_class(name)
        for name, status in ours.get("frames", ()):
            found.add_frame(Place(str(name)), status)
        content = content["features"]
    features = content if isinstance(content, list) else [content]
    image = own_name(path)
    for done in range(len(features)):
        feature, features[done] = features[done], None  # Frees it once it is a box.
        if not done % 1024:
            found.progress(done / len(features))
        if isinstance(feature, _Geometry):
            feature = _Feature(feature)
        if not isinstance(feature, _Feature):
            raise ValueError(f"feature {done + 1} has no geometry")
        if geometry := feature.geometry:
            place = Place(feature.image) if feature.image else image._replace(t=geometry.t, z=geometry.z)
            _add(found, place, feature, geometry)


def _add(found: Import, place: Place, feature: _Feature, geometry: _Geometry) -> None:
    if not geometry.parts:
        found.skip(place, f"a {geometry.kind} encloses nothing", is_object=bool(feature.label))
    for edges in geometry.parts:
        if geometry.kind.endswith("point"):
            found.add_point(place, edges[0], edges[1], feature.label)
        else:
            found.add_frame(place, feature.status)
            found.add_box(place, edges, feature.label, feature.score, feature.unsure, feature.predicted)
