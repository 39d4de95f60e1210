"""CVAT XML 1.1, for images or for video: pixel edges and frames from 0."""

from __future__ import annotations

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from napari_activeloc.formats.common.files import finite, is_yes, xml_children
from napari_activeloc.formats.common.importing import Import, around, enclosing, from_corner
from napari_activeloc.formats.common.matching import Place


def read(path: Path, found: Import) -> None:
    video = ""
    size: tuple[str | None, str | None] = None, None
    for child in xml_children(path, "annotations", found.encoding, found.progress):
        if child.tag == "meta":
            for label in child.iterfind("*/labels/label"):
                if label.findtext("type") != "tag":
                    found.add_class(label.findtext("name"))
            video = (child.findtext(".//source") or "").strip()
            size = child.findtext(".//original_size/width"), child.findtext(".//original_size/height")
        elif child.tag == "image":
            place = Place(child.attrib["name"])
            found.add_frame(place, size=(child.get("width"), child.get("height")))
            for shape in child:
                _add(found, place, shape, shape.get("label"))
        elif child.tag == "track":
            for shape in child:
                if shape.tag != "attribute" and not is_yes(shape.get("outside")):
                    place = Place(video, number=int(shape.attrib["frame"]), hint=True)
                    found.add_frame(place, size=size)
                    _add(found, place, shape, child.get("label"))


def _add(found: Import, place: Place, shape: Element, label: str | None) -> None:
    def numbers(*names: str) -> list[float]:
        return [finite(shape.get(name), f"{name} of a {shape.tag} on {place}") for name in names]

    angle = math.radians(finite(shape.get("rotation", 0), "a rotation"))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    vertices = [point.split(",") for point in shape.get("points", "").split(";") if point]
    unsure = any(
        mark.get("name") == "difficult" and is_yes(mark.text) for mark in shape.iterfind("attribute")
    )
    match shape.tag:
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            edges = left, top, right, bottom
            if angle:
                width, height = right - left, bottom - top
                turned = width * cos + height * sin, width * sin + height * cos
                edges = around((left + right) / 2, (top + bottom) / 2, *turned)
        case "ellipse":
            x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
            edges = around(x, y, 2 * math.hypot(rx * cos, ry * sin), 2 * math.hypot(rx * sin, ry * cos))
        case "mask":
            edges = from_corner(*numbers("left", "top", "width", "height"))
        case "polygon":
            edges = enclosing(vertices)
        case "points":
            for vertex in vertices:
                found.add_point(place, *enclosing([vertex])[:2], label, unsure)
            return
        case "tag":
            return
        case _:
            found.skip(place, f"a {shape.tag} ({label}) makes no box", is_object=True)
            return
    found.add_box(place, edges, label, unsure=unsure)
