"""A pathologist's marks and regions from ImageScope, ASAP and NDP.view. Each file is about one slide."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import shapely
import tifffile
from defusedxml import ElementTree

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats.common.files import finite, is_yes, read_text
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import Mark, enclosing, outline_rings
from napari_activeloc.formats.common.matching import FrameRef, named_after
from napari_activeloc.formats.common.stacks import Located

_NDPI_OFFSET_TAGS = (65422, 65423)
"""Of the scanned picture's centre from the glass's, in nanometres."""


class _Shape(NamedTuple):
    """One annotation, in the slide's pixels. A point has one corner."""

    label: str
    corners: list[tuple[float, float]]
    is_hole: bool = False


def read(path: Path, importer: Importer) -> None:
    root = ElementTree.fromstring(read_text(path, importer.encoding).strip())
    ref = named_after(path.with_suffix("") if path.suffix.lower() == ".ndpa" else path)
    readers = {"Annotations": _imagescope, "ASAP_Annotations": _asap}
    shapes = list(readers[root.tag](root) if root.tag in readers else _ndpa(root, path, ref, importer))
    importer.add_frame(ref)
    places = shapely.STRtree([shapely.MultiPoint(each.corners).centroid for each in shapes])
    for label, corners, is_hole in shapes:
        edges = enclosing(corners)
        holds_others = (
            len(corners) > 2
            and len(places.query(shapely.make_valid(shapely.Polygon(corners)), "contains")) > 2
        )
        if len(corners) == 1:
            importer.add(ref, Mark.point(*corners[0], label))
        elif len(corners) == 2:
            importer.skip(ref, f"a line from {corners[0]} encloses nothing")
        elif is_hole or holds_others or importer.is_region(edges):
            importer.add_area(ref, corners, is_hole)
        else:
            importer.add(ref, Mark(edges, label, outline=outline_rings([corners])))


def _corners(elements: list[Element], x: str, y: str) -> list[tuple[float, float]]:
    """Some versions write a decimal comma."""

    def number(element: Element, name: str) -> float:
        return finite(
            (element.get(name) or element.findtext(name) or "").replace(",", "."), f"a corner's {name}"
        )

    return [(number(each, x), number(each, y)) for each in elements]


def _ellipse(corners: list[tuple[float, float]]) -> list[tuple[float, float]]:
    x_min, y_min, x_max, y_max = enclosing(corners)
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    xs = np.round((x_min + x_max + (x_max - x_min) * np.cos(angles)) / 2, 6)
    ys = np.round((y_min + y_max + (y_max - y_min) * np.sin(angles)) / 2, 6)
    return list(zip(xs.tolist(), ys.tolist(), strict=True))


def _imagescope(root: Element) -> Iterator[_Shape]:
    for layer in root.iterfind("Annotation"):
        for region in layer.iterfind("Regions/Region"):
            if corners := _corners(region.findall("Vertices/Vertex"), "X", "Y"):
                label = layer.get("Name") or region.get("Text", "")
                yield _Shape(
                    label,
                    _ellipse(corners) if region.get("Type") == "2" else corners,
                    is_yes(region.get("NegativeROA")),
                )


def _asap(root: Element) -> Iterator[_Shape]:
    for annotation in root.iterfind("Annotations/Annotation"):
        group = annotation.get("PartOfGroup", "")
        label = "" if group == "None" else group
        corners = _corners(annotation.findall("Coordinates/Coordinate"), "X", "Y")
        if annotation.get("Type") in ("Dot", "PointSet"):
            yield from (_Shape(label, [corner]) for corner in corners)
        elif corners:
            yield _Shape(label, corners, label.lower() == "exclusion")


def _ndpa(root: Element, path: Path, ref: FrameRef, importer: Importer) -> Iterator[_Shape]:
    """Its coordinates are nanometres from the centre of the glass."""
    frames = importer.frames
    place = importer.matcher.match([ref]).get(ref)
    if (
        not isinstance(place, Located)
        or frames.root is None
        or (info := frames.info(place.frame)).pixel_um is None
    ):
        raise ActiveLocError(f"{path} needs its slide, with a pixel size, among the project's images.")
    slide = frames.root if frames.root.is_file() else frames.root / frames.key(place.frame).file
    if slide.suffix.lower() != ".ndpi":
        raise ActiveLocError(
            f"{path} can be placed only on its .ndpi slide, which says where on the glass it lies."
        )
    with tifffile.TiffFile(slide) as file:
        offset = np.array([file.pages.first.tags.valueof(tag, 0) for tag in _NDPI_OFFSET_TAGS], float)
    for state in root.iterfind("ndpviewstate"):
        for annotation in state.iterfind("annotation"):
            corners = _corners(annotation.findall("pointlist/point"), "x", "y")
            if annotation.find("x") is not None:
                ((x, y),) = corners = _corners([annotation], "x", "y")
                if radius := finite(annotation.findtext("radius", "0"), "a radius"):
                    corners = _ellipse([(x - radius, y - radius), (x + radius, y + radius)])
            if corners:
                placed = (corners - offset) / 1000 / info.pixel_um + [info.width / 2, info.height / 2]
                yield _Shape(state.findtext("title") or "", list(map(tuple, placed.tolist())))
