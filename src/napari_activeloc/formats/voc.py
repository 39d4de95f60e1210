"""Pascal VOC: an XML file for each image, with the first and last pixel of each box, counted from 1."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from napari_activeloc.formats.common.exporting import MAKER, Export, Page, is_predicted
from napari_activeloc.formats.common.files import finite, is_yes, xml_children
from napari_activeloc.formats.common.importing import Import, image_of
from napari_activeloc.formats.common.matching import Place

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def write(folder: Path, export: Export, pages: Iterable[Page]) -> None:
    for page in pages:
        depth = export.frames.pixel_format(page.frame).channels
        root = Element("annotation")
        _add(root, filename=page.name)
        _add(SubElement(root, "source"), annotation=MAKER)
        _add(SubElement(root, "size"), width=page.info.width, height=page.info.height, depth=depth)
        _add(root, segmented=0, frame_status=page.status)
        for box in page.boxes:
            entry = SubElement(root, "object")
            _add(entry, name=box.label, pose="Unspecified", truncated=0, difficult=int(box.unsure))
            _add(entry, score=box.score, origin="predicted" if is_predicted(box) else None)
            xmin, xmax = _pixels(box.x_min, box.x_max, page.info.width)
            ymin, ymax = _pixels(box.y_min, box.y_max, page.info.height)
            _add(SubElement(entry, "bndbox"), xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
        indent(root)
        ElementTree(root).write(folder / f"{export.stem(page.key)}.xml", "utf-8", xml_declaration=False)


def _add(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        if value is not None:
            SubElement(parent, tag).text = _NOT_IN_XML.sub("\ufffd", str(value))


def _pixels(start: float, end: float, size: int) -> tuple[int, int]:
    """Whole numbers, because many readers of VOC take nothing else."""
    first = min(math.floor(start + 0.5) + 1, size)
    return first, max(math.floor(end + 0.5), first)


def read(path: Path, found: Import) -> None:
    children = list(xml_children(path, "annotation", found.encoding))
    single = {child.tag: child for child in children}
    named, status = (
        (single[tag].text or "").strip() if tag in single else "" for tag in ("filename", "frame_status")
    )
    place = Place(named) if status else image_of(path, named)
    size = single.get("size", Element("size"))
    found.add_frame(place, status, (size.findtext("width"), size.findtext("height")))
    for entry in (child for child in children if child.tag == "object"):
        name = entry.findtext("name")
        if (corners := entry.find("bndbox")) is None:
            found.skip(place, f"an object ({name}) has no <bndbox>", is_object=True)
            continue
        xmin, ymin, xmax, ymax = (finite(corners.findtext(tag), f"<{tag}>") for tag in _CORNERS)
        score = finite(text, "<score>") if (text := entry.findtext("score")) else None
        unsure, predicted = is_yes(entry.findtext("difficult")), entry.findtext("origin") == "predicted"
        found.add_box(
            place, (round(xmin - 1, 6), round(ymin - 1, 6), xmax, ymax), name, score, unsure, predicted
        )
