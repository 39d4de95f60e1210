"""ImageJ's Cell Counter: the pixel of each mark from 0, and its slice from 1."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element

from napari_activeloc.boxes import Box
from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.files import finite, xml_children
from napari_activeloc.formats.common.imagej_positions import ImagejPosition, WrittenPosition
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import (
    PIXEL_CENTRES,
    Mark,
    box_attributes,
    flagged_name,
    is_predicted,
    rounded,
    shifted,
    split_flags,
)
from napari_activeloc.formats.common.matching import FrameRef, named_after
from napari_activeloc.formats.common.stacks import source_file
from napari_activeloc.formats.common.xml_writing import add_element, add_values, write_xml

_ROOT = "CellCounter_Marker_File"


def write(path: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    """A marker at the centre of each box. Unsure and predicted boxes get counters of their own."""
    listed = list(items)
    root = Element(_ROOT)
    add_values(add_element(root, "Image_Properties"), Image_Filename=_window_title(exporter, listed))
    data = add_element(root, "Marker_Data")
    add_values(data, Current_Type=0)
    counters: dict[str, Element] = {}

    def counter(name: str) -> Element:
        if name not in counters:
            counters[name] = add_element(data, "Marker_Type")
            add_values(counters[name], Type=len(counters), Name=name)
        return counters[name]

    for name in exporter.classes:
        counter(name)
    for item in listed:
        for box in item.boxes:
            _add_marker(counter(flagged_name(box.label, box.unsure, is_predicted(box))), exporter, item, box)
    with atomic_file(path) as temporary:
        write_xml(temporary, root)


def _window_title(exporter: Exporter, items: list[ExportFrame]) -> str:
    """The Cell Counter loads markers only onto an image of this title. A folder's stack has the folder's."""
    source = exporter.frames.root
    if items and exporter.counts_within_stack:
        source = source_file(exporter.frames, items[0].frame)
    return source.name if source else "Untitled"


def _add_marker(counter: Element, exporter: Exporter, item: ExportFrame, box: Box) -> None:
    written = WrittenPosition(ImagejPosition.of(exporter, item, box), exporter.counts_within_stack)
    # The Cell Counter passes over attributes. They give us back the box.
    attributes = {
        "image": item.name,
        "frame_status": item.status,
        "written_at": written,
        "edges": " ".join(str(rounded(edge)) for edge in box.edges),
        **box_attributes(box),
    }
    x, y = box.centre
    marker = add_element(counter, "Marker", attributes)
    add_values(marker, MarkerX=math.floor(x), MarkerY=math.floor(y), MarkerZ=written.position.slice)


def read(path: Path, importer: Importer) -> None:
    root = Element(_ROOT)
    root.extend(list(xml_children(path, _ROOT, importer.encoding, box_tags=("Marker",))))
    if root.find("Marker_Data") is None:
        raise KeyError("Marker_Data")
    title = root.findtext("Image_Properties/Image_Filename", "").strip()
    image = FrameRef(title) if title else named_after(path)
    for counter in root.iterfind("Marker_Data/Marker_Type[Marker]"):
        default_name = f"Type {int(finite(counter.findtext('Type'), '<Type>'))}"
        label, unsure, predicted = split_flags(counter.findtext("Name", ""))
        if label in ("", default_name):
            label = importer.numbered_class(default_name)
        for marker in counter.iterfind("Marker"):
            ref, mark = _read_marker(marker, image, importer)
            mark.label = label
            mark.unsure = unsure
            mark.predicted = predicted
            importer.add(ref, mark)


def _read_marker(marker: Element, image: FrameRef, importer: Importer) -> tuple[FrameRef, Mark]:
    x, y = (finite(marker.findtext(tag), f"<{tag}>") for tag in ("MarkerX", "MarkerY"))
    position = ImagejPosition(max(int(finite(marker.findtext("MarkerZ", "1"), "<MarkerZ>")), 1))
    if "written_at" not in marker.attrib:
        return position.frame_ref(image), Mark.point(x, y, coordinates=PIXEL_CENTRES)
    name = marker.attrib["image"]
    importer.add_frame(FrameRef(name), marker.get("frame_status"))
    x_min, y_min, x_max, y_max = (finite(edge, "an edge") for edge in marker.attrib["edges"].split())
    moved_x = x - math.floor((x_min + x_max) / 2)
    moved_y = y - math.floor((y_min + y_max) / 2)
    mark = Mark.with_attributes(shifted((x_min, y_min, x_max, y_max), moved_x, moved_y), None, marker.attrib)
    return WrittenPosition.parse(marker.attrib["written_at"]).frame_ref(name, position), mark
