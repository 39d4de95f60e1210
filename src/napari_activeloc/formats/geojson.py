"""GeoJSON as QuPath uses it: pixel edges from 0, and the plane (z, t) from 0."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL import ImageColor

from napari_activeloc.boxes import Box, Edges, areas, as_edges, centres
from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.exporter import GENERATOR, Exporter, ExportFrame
from napari_activeloc.formats.common.files import optional_number, read_json, whole
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import (
    Mark,
    box_attributes,
    enclosing,
    is_predicted,
    middle_plane,
    outline_rings,
    rounded,
)
from napari_activeloc.formats.common.matching import FrameRef, named_after

_DEFAULT_COLOURS = ("#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00")
"""QuPath refuses a class that has no colour."""
_DETECTIONS = ("detection", "cell")
_HOTSPOT = "hotspot"
_CONTAINERS = ("root", "tmacore", "tile", _HOTSPOT)
_LARGEST_CELL = 100
"""In pixels. A smaller outline is never a region."""


def write(path: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    colours = dict(zip(exporter.classes, cycle(_DEFAULT_COLOURS))) | dict(exporter.colours)
    classifications = {
        name: {"name": name, "color": ImageColor.getrgb(colours[name])[:3]} for name in colours
    }
    statuses = {}
    separator = "\n"
    with atomic_file(path) as temporary, temporary.open("w", encoding="ascii") as file:
        file.write(f'{{"type": "FeatureCollection", "generator": "{GENERATOR}", "features": [')
        for item in items:
            statuses[item.name] = item.status
            for box in item.boxes:
                file.write(separator + json.dumps(_feature(exporter, item, box, classifications[box.label])))
                separator = ",\n"
            for hotspot in (each for each in exporter.hotspots if each.frame == item.frame):
                properties = {
                    "objectType": "annotation",
                    "name": hotspot.name,
                    "metadata": {_HOTSPOT: "true"},
                }
                feature = {
                    "type": "Feature",
                    "geometry": hotspot.shape.__geo_interface__,
                    "properties": properties,
                }
                file.write(separator + json.dumps(feature))
                separator = ",\n"
        ours = {"classes": exporter.classes, "frames": list(statuses.items())}
        file.write(f'],\n"activeloc": {json.dumps(ours)}}}\n')


def _feature(exporter: Exporter, item: ExportFrame, box: Box, classification: object) -> dict[str, object]:
    left, top, right, bottom = map(rounded, box.edges)
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    geometry: dict[str, object] = {"type": "Polygon", "coordinates": [ring]}
    if box.outline:
        pieces = box.outline.polygons()
        geometry = dict((pieces[0] if len(pieces) == 1 else shapely.MultiPolygon(pieces)).__geo_interface__)
    position = exporter.stacks.of(item.frame).position(item.frame, middle_plane(box))
    if position.t or position.z:
        geometry["plane"] = {"c": -1, "z": position.z, "t": position.t}
    attributes = box_attributes(box) | ({"unsure": "true"} if box.unsure else {})
    score = attributes.pop("score", None)
    # QuPath keeps metadata, as text, when it saves the objects again.
    metadata = {"image": item.name, "frame_status": item.status, "written_at": f"{position.t} {position.z}"}
    properties: dict[str, object] = {
        "objectType": "detection" if is_predicted(box) else "annotation",
        "classification": classification,
        "metadata": metadata | {name: str(value) for name, value in attributes.items()},
    }
    if score is not None:
        properties["measurements"] = {"score": score}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


class _Geometry(NamedTuple):
    """A geometry, with its vertices as arrays, which take less memory."""

    kind: str
    parts: list[Edges]
    """One for an outline, even in several pieces; one for each point."""
    t: int
    z: int
    is_rectangle: bool = False
    polygons: Any = ()
    """For each piece of an outline: its ring, and then those of its holes."""
    is_large: bool = False


class _Feature(NamedTuple):
    """One of QuPath's objects, without its measurements."""

    geometry: _Geometry | None
    object_type: str = ""
    label: object = None
    metadata: dict[str, Any] | None = None
    """Only if we wrote it."""
    children: tuple[Any, ...] = ()


def read(path: Path, importer: Importer) -> None:
    content = read_json(path, importer.encoding, _compact, "geometry")
    if isinstance(content, dict):
        ours = content.get("activeloc") or {}
        for name in ours.get("classes", ()):
            importer.add_class(name)
        for name, status in ours.get("frames", ()):
            importer.add_frame(FrameRef(str(name)), status)
        content = content["features"]
    features = list(_flatten(content if isinstance(content, list) else [content]))
    names = {str(feature.metadata["image"]) for feature, _ in features if feature.metadata}
    # QuPath saves one image's objects, so those that the user added there are on the same image as ours.
    is_one_image = len({name.partition(" [")[0] for name in names}) == 1
    image = FrameRef(min(names), is_anchor=True) if is_one_image else named_after(path)
    parents = _parents(features)
    for index, (feature, geometry) in enumerate(features):
        if not index % 1024:
            importer.progress(index / len(features))
        ref = _frame_ref(importer, image, feature, geometry)
        is_annotation = feature.object_type == "annotation" and not feature.metadata and geometry.is_large
        # A plain rectangle only says which part was marked.
        is_field = geometry.is_rectangle and not feature.label and index in parents
        if is_annotation and not is_field and (index in parents or importer.is_region(geometry.parts[0])):
            is_ignored = str(feature.label).lower().startswith("ignore")
            for outline, *holes in filter(None, geometry.polygons):
                importer.add_area(ref, outline, is_ignored)
                for hole in holes * (not is_ignored):
                    importer.add_area(ref, hole, is_ignored=True)
        elif index in parents:
            importer.skip(ref, f"the region {geometry.parts[0]} holds other objects, and is not one itself")
            listed = importer.add_frame(ref)
            listed.regions = (listed.regions or []) + (geometry.parts if geometry.is_rectangle else [])
        elif feature.object_type not in _CONTAINERS:
            _add_feature(importer, ref, feature, geometry)


def _frame_ref(importer: Importer, image: FrameRef, feature: _Feature, geometry: _Geometry) -> FrameRef:
    if not feature.metadata:
        return image._replace(t=geometry.t, z=geometry.z)
    exported = FrameRef(str(feature.metadata["image"]))
    importer.add_frame(exported, feature.metadata["frame_status"])
    position = f"{geometry.t} {geometry.z}"
    if feature.metadata.get("written_at", position) == position:
        return exported
    moved = exported._replace(t=geometry.t, z=geometry.z, is_anchor=True)
    importer.add_frame(moved, feature.metadata["frame_status"])
    return moved


def _add_feature(importer: Importer, ref: FrameRef, feature: _Feature, geometry: _Geometry) -> None:
    if not geometry.parts:
        importer.skip(ref, f"a {geometry.kind} encloses nothing", is_object=bool(feature.label))
    for edges in geometry.parts:
        mark = Mark.with_attributes(edges, feature.label, feature.metadata or {})
        mark.outline = outline_rings(ring for rings in geometry.polygons for ring in rings)
        mark.is_point = geometry.kind.endswith("point")
        # A detection that the user turned into an annotation is the user's own.
        mark.predicted &= feature.object_type != "annotation"
        importer.add(ref, mark)


def _flatten(entries: Iterable[Any]) -> Iterator[tuple[_Feature, _Geometry]]:
    """The features that have a geometry, and their children."""
    for number, entry in enumerate(entries, 1):
        feature = _Feature(entry) if isinstance(entry, _Geometry) else entry
        if not isinstance(feature, _Feature):
            raise ValueError(f"feature {number} has no geometry")
        if feature.geometry:
            yield feature, feature.geometry
        yield from _flatten(feature.children)


def _parents(features: list[tuple[_Feature, _Geometry]]) -> set[int]:
    """The annotations that only say where to look: those around detections, or around classified marks.

    One with a class may be an object that a detection also found, so it takes two to make it a region.
    """
    by_plane = defaultdict(list)
    for index, (_, geometry) in enumerate(features):
        if geometry.parts:
            by_plane[geometry.t, geometry.z].append(index)
    parents = set()
    for indices in by_plane.values():
        members = [features[index][0] for index in indices]
        edges = as_edges([features[index][1].parts[0] for index in indices])
        is_detection = np.array([member.object_type in _DETECTIONS for member in members])
        is_object = is_detection | np.array([bool(member.label) for member in members])
        detections = _SortedCentres(edges[is_detection])
        objects = _SortedCentres(edges[is_object])
        points = _SortedCentres(
            as_edges(
                [
                    part
                    for n in indices
                    if features[n][1].kind.endswith("point")
                    for part in features[n][1].parts
                ]
            )
        )
        for index, member, outline in zip(indices, members, edges, strict=True):
            if member.object_type == "annotation" and not member.metadata:
                held = detections.count_in(outline) - 1 if member.label else objects.count_in(outline)
                if held > 0 or (features[index][1].is_large and points.count_in(outline) > 1):
                    parents.add(index)
    return parents


class _SortedCentres:
    """The centres of boxes, in order of x, so that those within a small outline are found quickly."""

    def __init__(self, edges: np.ndarray) -> None:
        self._edges = edges[np.argsort(centres(edges)[:, 0])]
        self._xs, self._ys = np.ascontiguousarray(centres(self._edges).T)

    def count_in(self, outline: np.ndarray) -> int:
        """Of the boxes that are well smaller than the outline: at most half its area."""
        x_min, y_min, x_max, y_max = outline
        start, stop = np.searchsorted(self._xs, (x_min, x_max))
        is_inside = (self._ys[start:stop] >= y_min) & (self._ys[start:stop] <= y_max)
        is_small = 2 * areas(self._edges[start:stop]) <= (x_max - x_min) * (y_max - y_min)
        return int(np.count_nonzero(is_inside & is_small))


def _compact(entry: dict[str, Any]) -> object:
    if "type" in entry and ("coordinates" in entry or "geometries" in entry):
        return _geometry(entry)
    if "geometry" not in entry:
        return entry
    if not isinstance(entry["geometry"], _Geometry | None):
        raise ValueError("a geometry lacks its type or its coordinates")
    properties = entry.get("properties") or {}
    label = properties.get("classification") or properties.get("label") or properties.get("class")
    if isinstance(label, dict):
        label = label.get("name") or ": ".join(label.get("names") or ())
    metadata = properties.get("metadata") or {}
    is_ours = "frame_status" in metadata and "image" in metadata
    measurements = properties.get("measurements")
    if is_ours and isinstance(measurements, dict):
        metadata["score"] = optional_number(measurements.get("score"), "a score")
    # QuPath 0.2 gave the type as an id, such as PathCellObject.
    object_type = str(properties.get("objectType") or properties.get("object_type") or entry.get("id", ""))
    object_type = object_type.removeprefix("Path").removesuffix("Object").lower()
    if _HOTSPOT in metadata:
        object_type = _HOTSPOT
    children = tuple(properties.get("childObjects") or ())
    return _Feature(entry["geometry"], object_type, label, metadata if is_ours else None, children)


def _geometry(entry: dict[str, Any]) -> _Geometry:
    kind = str(entry["type"]).lower()
    coordinates = entry.get("coordinates") or []
    plane = entry.get("plane") or {}
    t = whole(plane.get("t", 0), "a plane's t")
    z = whole(plane.get("z", 0), "a plane's z")
    if kind in ("point", "multipoint"):
        points = [coordinates] if kind == "point" else coordinates
        return _Geometry(kind, [enclosing([point]) for point in points], t, z)
    polygons = {"polygon": [coordinates], "multipolygon": coordinates}.get(kind, [])
    vertices = [vertex for rings in polygons if rings for vertex in rings[0]]
    for member in entry.get("geometries") or ():
        vertices += [corner for edges in member.parts for corner in (edges[:2], edges[2:])]
    if not vertices:
        return _Geometry(kind, [], t, z)
    x_min, y_min, x_max, y_max = enclosing(vertices)
    corners = {(x, y) for x in (x_min, x_max) for y in (y_min, y_max)}
    is_rectangle = len(vertices) == 5 and len(coordinates) == 1 and {tuple(v) for v in vertices} == corners
    return _Geometry(
        kind,
        [(x_min, y_min, x_max, y_max)],
        t,
        z,
        is_rectangle,
        [[np.array(ring, float) for ring in rings] for rings in polygons],
        max(x_max - x_min, y_max - y_min) > _LARGEST_CELL,
    )
