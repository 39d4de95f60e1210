"""CVAT XML 1.1, for images or for video: pixel edges and frames from 0."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.files import check_box_count, finite, is_yes, whole, xml_children
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.keyframes import keyframes
from napari_activeloc.formats.common.marks import (
    Mark,
    box_attributes,
    enclosing,
    from_centre,
    from_corner,
    is_predicted,
    outline_rings,
    rounded,
)
from napari_activeloc.formats.common.matching import FrameRef, named_after
from napari_activeloc.formats.common.tracks import TrackNumbers
from napari_activeloc.formats.common.xml_writing import add_element, add_values, write_xml

_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_ATTRIBUTES = ("difficult", "score", "origin", "track_id", "z_min", "z_max")


def write(path: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    """As tracks if the file is about one sequence, and otherwise image by image."""
    listed = list(items)
    sequence = listed[0].sequence if listed else range(1)
    is_video = len(sequence) > 1 and (exporter.is_split or len(sequence) == len(exporter.frames))
    root = Element("annotations")
    add_values(root, version="1.1")
    meta = add_element(root, "meta")
    task = add_element(meta, "task")
    size = len(sequence) if is_video else len(listed)
    add_values(task, size=size, mode="interpolation" if is_video else "annotation")
    add_values(task, start_frame=0, stop_frame=max(size - 1, 0))
    _add_labels(task, exporter)
    if is_video:
        add_values(
            add_element(task, "original_size"), width=listed[0].info.width, height=listed[0].info.height
        )
        # CVAT passes over this list. It tells us which frames were looked at.
        ours = add_element(meta, "activeloc")
        for item in listed:
            add_element(ours, "frame", {"number": item.time, "name": item.name, "frame_status": item.status})
        _add_tracks(root, listed, size)
    else:
        for number, item in enumerate(listed):
            about = {"id": number, "name": item.name, "width": item.info.width, "height": item.info.height}
            image = add_element(root, "image", about | {"frame_status": item.status})
            for box in item.boxes:
                _add_box(image, box, {"label": box.label, "source": _source(box)})
    with atomic_file(path) as temporary:
        write_xml(temporary, root)


def _add_labels(task: Element, exporter: Exporter) -> None:
    labels = add_element(task, "labels")
    for name in exporter.classes:
        label = add_element(labels, "label")
        add_values(label, name=name, color=exporter.colours.get(name), type="any")
        attributes = add_element(label, "attributes")
        for attribute in _ATTRIBUTES:
            about = {
                "name": attribute,
                "mutable": True,
                "input_type": "text",
                "default_value": "",
                "values": "",
            }
            add_values(add_element(attributes, "attribute"), **about)


def _add_tracks(root: Element, items: list[ExportFrame], frame_count: int) -> None:
    numbers = TrackNumbers(items)
    tracks: dict[tuple[int, str], dict[int, Box]] = defaultdict(dict)  # A CVAT track has one class.
    for item in items:
        for box, number in zip(item.boxes, numbers.of_boxes(item), strict=True):
            tracks[number, box.label][item.time] = box
    for (number, label), boxes in tracks.items():
        about = {"id": number, "label": label, "source": _source(next(iter(boxes.values())))}
        track = add_element(root, "track", about | {"untracked": 1 if number in numbers.made_up else None})
        needed = keyframes(boxes)
        for time, box in boxes.items():
            _add_box(track, box, {"frame": time, "outside": 0, "keyframe": int(time in needed)})
            # CVAT carries a box on into later frames, until it is told that the object has left.
            if time + 1 not in boxes and time + 1 < frame_count:
                _add_box(track, box, {"frame": time + 1, "outside": 1, "keyframe": 1})


def _source(box: Box) -> str:
    return "auto" if is_predicted(box) else "manual"


def _add_box(parent: Element, box: Box, about: dict[str, object]) -> None:
    corners = dict(zip(_CORNERS, map(rounded, box.edges), strict=True))
    element = add_element(parent, "box", {**about, "occluded": int(box.occluded), **corners, "z_order": 0})
    attributes = box_attributes(box) | ({"difficult": "true"} if box.unsure else {})
    if parent.tag == "track":
        attributes.pop("track_id", None)
        attributes |= {"origin": "accepted"} if box.origin == "accepted" else {}
    for name, value in attributes.items():
        add_element(element, "attribute", {"name": name}, value)


@dataclass
class _Video:
    """What the file's `meta` says of the frames that its tracks run through."""

    image: FrameRef
    size: tuple[str | None, str | None] = (None, None)
    task_count: int = 1
    exported: dict[int, FrameRef] = field(default_factory=dict)
    """By number, if we wrote the file."""


def read(path: Path, importer: Importer) -> None:
    video = _Video(named_after(path))
    shape_tags = ("box", "polygon", "ellipse", "mask")
    for child in xml_children(path, "annotations", importer.encoding, importer.progress, shape_tags):
        if child.tag == "meta":
            _read_meta(child, video, importer)
        elif child.tag == "image":
            ref = _image_ref(child)
            importer.add_frame(ref, child.get("frame_status"), (child.get("width"), child.get("height")))
            for shape in child:
                _add_shape(importer, ref, shape, shape.get("label"))
        elif child.tag == "track":
            _read_track(child, video, importer)


def _read_meta(meta: Element, video: _Video, importer: Importer) -> None:
    for label in meta.iterfind("*/labels/label"):
        # A skeleton's joints are listed as labels too.
        if label.findtext("type") != "tag" and not label.findtext("parent"):
            importer.add_class(label.findtext("name"))
    source = (meta.findtext(".//source") or "").strip()
    if source:
        video.image = FrameRef(source, is_hint=True)
    video.size = meta.findtext(".//original_size/width"), meta.findtext(".//original_size/height")
    video.task_count = len(meta.findall("project/tasks/task"))
    for frame in meta.iterfind("activeloc/frame"):
        ref = FrameRef(frame.attrib["name"])
        video.exported[whole(frame.get("number"), "a frame's number")] = ref
        importer.add_frame(ref, frame.get("frame_status"))


def _image_ref(image: Element) -> FrameRef:
    """A project's subsets are folders, and each may have an image of the same name."""
    name = image.attrib["name"]
    subset = image.get("subset", "default")
    return FrameRef(name) if subset == "default" else FrameRef(f"{subset}/{name}", fallback=name)


def _read_track(track: Element, video: _Video, importer: Importer) -> None:
    if video.task_count > 1:
        raise ValueError("it has the tracks of several videos. In CVAT, export each task by itself")
    listed = [shape for shape in track if shape.tag != "attribute"]
    shapes = [shape for shape in [*listed, *_between_keyframes(listed)] if not is_yes(shape.get("outside"))]
    is_untracked = "id" not in track.attrib or (is_yes(track.get("untracked")) and len(shapes) == 1)
    number = None if is_untracked else whole(track.get("id"), "a track's id")
    for shape in shapes:
        frame = whole(shape.get("frame"), "a shape's frame")
        ref = video.exported.get(frame)
        if ref is None:
            ref = video.image._replace(number=frame)
            importer.add_frame(ref, size=video.size)
        _add_shape(importer, ref, shape, track.get("label"), number)


def _between_keyframes(shapes: list[Element]) -> Iterator[Element]:
    """Some files list only the keyframes. CVAT draws straight lines between them."""
    boxes = sorted(
        (each for each in shapes if each.tag == "box"), key=lambda each: whole(each.get("frame"), "a frame")
    )
    for earlier, later in pairwise(boxes):
        first, last = (whole(each.get("frame"), "a frame") for each in (earlier, later))
        check_box_count("A track", last - first)
        for frame in range(first + 1, first if is_yes(earlier.get("outside")) else last):
            box = copy(earlier)
            box.attrib = earlier.attrib | {"frame": str(frame), "keyframe": "0"}
            for name in _CORNERS:
                start, end = (finite(each.get(name), name) for each in (earlier, later))
                box.set(name, str(round(start + (end - start) * (frame - first) / (last - first), 6)))
            yield box


def _add_shape(
    importer: Importer, ref: FrameRef, shape: Element, label: str | None, track: int | None = None
) -> None:
    if shape.tag == "tag":
        return
    attributes = {entry.get("name", ""): entry.text for entry in shape.iterfind("attribute")}
    unsure = is_yes(attributes.get("difficult"))
    if shape.tag == "points":
        for vertex in _vertices(shape):
            x, y, _, _ = enclosing([vertex])
            importer.add(ref, Mark.point(x, y, label, unsure=unsure, track=track))
        return
    edges = _edges(shape, ref)
    if edges is None:
        importer.skip(ref, f"a {shape.tag} ({label}) makes no box", is_object=True)
        return
    try:
        mark = Mark.with_attributes(edges, label, attributes)
    except ValueError:  # The user's own attributes, which only share a name with ours.
        mark = Mark(edges, label)
    mark.unsure = unsure
    mark.accepted = shape.get("keyframe") == "0" or attributes.get("origin") == "accepted"
    mark.occluded = is_yes(shape.get("occluded"))
    if shape.tag == "polygon":
        mark.outline = outline_rings([_vertices(shape)])
    if track is not None:
        mark.track = track
    importer.add(ref, mark)


def _vertices(shape: Element) -> list[list[str]]:
    return [point.split(",") for point in shape.get("points", "").split(";") if point]


def _edges(shape: Element, ref: FrameRef) -> Edges | None:
    """The upright box around a shape, which may be turned."""

    def numbers(*names: str) -> list[float]:
        return [finite(shape.get(name), f"{name} of a {shape.tag} on {ref}") for name in names]

    angle = math.radians(finite(shape.get("rotation", 0), "a rotation"))
    cos = abs(math.cos(angle))
    sin = abs(math.sin(angle))
    match shape.tag:
        case "box":
            left, top, right, bottom = numbers(*_CORNERS)
            if not angle:
                return left, top, right, bottom
            width = (right - left) * cos + (bottom - top) * sin
            height = (right - left) * sin + (bottom - top) * cos
            return from_centre((left + right) / 2, (top + bottom) / 2, width, height)
        case "ellipse":
            x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
            return from_centre(x, y, 2 * math.hypot(rx * cos, ry * sin), 2 * math.hypot(rx * sin, ry * cos))
        case "mask":
            return from_corner(*numbers("left", "top", "width", "height"))
        case "polygon":
            return enclosing(_vertices(shape))
    return None
