"""Pascal VOC: an XML file for each image, with the first and last pixel of each box, counted from 1."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element

from napari_activeloc.formats.common.exporter import GENERATOR, Exporter, ExportFrame
from napari_activeloc.formats.common.files import finite, is_yes, xml_children
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import Mark, box_attributes
from napari_activeloc.formats.common.matching import image_of
from napari_activeloc.formats.common.pictures import TrainingPicture, collect_items, save_pictures
from napari_activeloc.formats.common.xml_writing import add_element, add_values, write_xml

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def write_folder(folder: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    """In the layout of the VOC challenge. Its loaders look only for JPEG pictures."""
    listed = collect_items(exporter, items)
    lists = folder / "ImageSets" / "Main"
    lists.mkdir(parents=True)
    (folder / "Annotations").mkdir()
    stems: dict[str, list[str]] = {"train": []}
    share = exporter.options.validation
    for picture in save_pictures(exporter, listed, lambda *_: folder / "JPEGImages", share, always_jpeg=True):
        channels = exporter.frames.pixel_format(picture.item.frame).channels
        annotation = _annotation(picture, depth=1 if channels == 1 else 3)
        write_xml(folder / "Annotations" / f"{picture.stem}.xml", annotation, declaration=False)
        stems.setdefault(picture.subset, []).append(picture.stem)
        stems.setdefault("trainval", []).append(picture.stem)
    stems.pop("gap", None)
    # CVAT and Datumaro take no class but the challenge's own without this list.
    (folder / "dataset_meta.json").write_text(json.dumps({"labels": exporter.classes}), encoding="ascii")
    for subset, its_stems in stems.items():
        (lists / f"{subset}.txt").write_bytes("".join(f"{stem}\n" for stem in its_stems).encode())


def _annotation(picture: TrainingPicture, depth: int) -> Element:
    item = picture.item
    root = Element("annotation")
    add_values(root, filename=picture.file_name)
    add_values(add_element(root, "source"), annotation=GENERATOR)
    add_values(add_element(root, "size"), width=item.info.width, height=item.info.height, depth=depth)
    region = " ".join(map(str, item.region)) if item.region else None
    add_values(root, segmented=0, frame_name=item.name, region=region, frame_status=item.status)
    for box in item.boxes:
        entry = add_element(root, "object")
        add_values(entry, name=box.label, pose="Unspecified", truncated=0, difficult=int(box.unsure))
        add_values(entry, **box_attributes(box))
        xmin, xmax = _first_and_last_pixel(box.x_min, box.x_max, item.info.width)
        ymin, ymax = _first_and_last_pixel(box.y_min, box.y_max, item.info.height)
        add_values(add_element(entry, "bndbox"), xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
    return root


def _first_and_last_pixel(start: float, end: float, size: int) -> tuple[int, int]:
    """Whole numbers, because many readers of VOC take nothing else."""
    first = min(math.floor(start + 0.5) + 1, size)
    return first, max(math.floor(end + 0.5), first)


def read(path: Path, importer: Importer) -> None:
    root = Element("annotation")
    root.extend(list(xml_children(path, "annotation", importer.encoding, box_tags=("object",))))
    about = _texts(root)
    status = about.get("frame_status")
    file_name = about.get("filename", "")
    frame_name = about.get("frame_name", file_name) if status else ""
    data_set = path.parent.parent if path.parent.name == "Annotations" else path
    region = about.get("region", "").split()
    ref = importer.exported_frame(frame_name, region, image_of(path, file_name), data_set)
    importer.add_frame(ref, status, (root.findtext("size/width"), root.findtext("size/height")))
    # CVAT lists the classes beside the folder of annotations, and writes edges from 0.
    is_from_cvat = not status and path.parent.name == "Annotations" and (data_set / "labelmap.txt").exists()
    first_pixel = 0 if is_from_cvat else 1
    for entry in root.iterfind("object"):
        values = _texts(entry)
        corners = entry.find("bndbox")
        if corners is None:
            importer.skip(ref, f"an object ({values.get('name')}) has no <bndbox>", is_object=True)
            continue
        xmin, ymin, xmax, ymax = (finite(corners.findtext(tag), f"<{tag}>") for tag in _CORNERS)
        edges = round(xmin - first_pixel, 6), round(ymin - first_pixel, 6), xmax, ymax
        mark = Mark.with_attributes(edges, values.get("name"), values)
        mark.unsure = is_yes(values.get("difficult"))
        importer.add(ref, mark)


def _texts(parent: Element) -> dict[str, str]:
    return {child.tag: (child.text or "").strip() for child in parent}
