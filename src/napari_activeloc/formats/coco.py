"""COCO: `bbox` is left, top, width and height, in pixels from 0."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.formats.common.atomic import atomic_file, atomic_folder
from napari_activeloc.formats.common.exporter import GENERATOR, Exporter, ExportFrame
from napari_activeloc.formats.common.files import finite, is_yes, read_json
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import (
    Mark,
    box_attributes,
    enclosing,
    from_corner,
    outer_rings,
    outline_rings,
    rounded,
)
from napari_activeloc.formats.common.matching import FrameRef
from napari_activeloc.formats.common.pictures import collect_items, is_own_file, save_pictures
from napari_activeloc.formats.common.records import TrainingOptions
from napari_activeloc.formats.common.tracks import NO_TRACK

_NamedItem = tuple[ExportFrame, str]
"""With its picture's `file_name`."""


def write(path: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    """One file. Frames that are not files of their own get pictures, in a folder beside it."""
    if exporter.options.validation not in (0, TrainingOptions.validation):
        raise ActiveLocError("One COCO file has no validation set. Export to a folder to get one.")
    listed = collect_items(exporter, items)
    pictures = exporter.options.pictures
    if pictures == "none" or (pictures == "auto" and all(is_own_file(exporter.frames, i) for i in listed)):
        with atomic_file(path) as temporary:
            _write_json(temporary, exporter, [(item, item.name) for item in listed], exporter.progress)
        return
    folder = _pictures_folder(path)
    with atomic_folder(folder) as staged, atomic_file(path) as temporary:
        saved = save_pictures(exporter, listed, lambda item, subset: staged, validation=0)
        _write_json(temporary, exporter, [(one.item, f"{folder.name}/{one.file_name}") for one in saved])
    exporter.result.notes.append(f"The pictures are in {folder}.")


def write_folder(folder: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    """A file and a folder of pictures for each subset, laid out as CVAT does."""
    listed = collect_items(exporter, items)
    by_subset: dict[str, list[_NamedItem]] = {"train": []}
    share = exporter.options.validation
    for picture in save_pictures(exporter, listed, lambda item, subset: folder / "images" / subset, share):
        by_subset.setdefault(picture.subset, []).append((picture.item, picture.file_name))
    (folder / "annotations").mkdir()
    for subset, named_items in by_subset.items():
        _write_json(folder / "annotations" / f"instances_{subset}.json", exporter, named_items)


def _pictures_folder(path: Path) -> Path:
    return path.with_name(f"{path.stem}_images")


def _write_json(
    path: Path, exporter: Exporter, named_items: list[_NamedItem], progress: Progress = silent
) -> None:
    """An annotation at a time, so that a million of them need little memory."""
    numbers = {name: number for number, name in enumerate(exporter.classes, 1)}
    categories = [{"id": number, "name": name, "supercategory": ""} for name, number in numbers.items()]
    has_tiles = any(item.region for item, _ in named_items)
    images: list[dict[str, object]] = []
    count = 0
    with path.open("w", encoding="ascii") as file:
        file.write(f'{{"info": {{"description": "{GENERATOR}"}}, "licenses": [],\n')
        file.write(f'"categories": {json.dumps(categories)},\n"annotations": [')
        for item, file_name in named_items:
            image_id = len(images) + 1 if has_tiles else item.frame + 1
            progress((len(images) + 1) / len(named_items))
            images.append({"id": image_id, **_image(item, file_name)})
            for box in item.boxes:
                count += 1
                ids = {"id": count, "image_id": image_id, "category_id": numbers[box.label]}
                file.write((",\n" if count > 1 else "\n") + json.dumps(ids | _annotation(box)))
        file.write('],\n"images": [\n' + ",\n".join(map(json.dumps, images)) + "]}\n")


def _image(item: ExportFrame, file_name: str) -> dict[str, object]:
    entry: dict[str, object] = {
        "file_name": file_name,
        "width": item.info.width,
        "height": item.info.height,
        "frame_status": item.status,
    }
    if file_name != item.name or item.region:
        entry |= {"frame_name": item.name, "region": item.region}
    if len(item.sequence) > 1:  # As COCO's dialect for video has them.
        entry |= {"video_id": item.sequence.start + 1, "frame_id": item.time}
    return entry


def _annotation(box: Box) -> dict[str, object]:
    left, top, right, bottom = map(rounded, box.edges)
    width = _length(left, right)
    height = _length(top, bottom)
    entry: dict[str, object] = {
        "bbox": [left, top, width, height],
        "area": rounded(width * height),
        "iscrowd": int(box.unsure),  # A crowd is what COCO's evaluation and trainers ignore.
        "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
        **box_attributes(box),
    }
    if box.outline:
        entry["segmentation"] = [ring.ravel().tolist() for ring in outer_rings(box.outline)]
        entry["area"] = int(box.outline.flat.pixels.sum())
    if box.track is not None:
        entry["attributes"] = {"track_id": box.track}  # Where CVAT looks for it.
    return entry


def _length(start: float, end: float) -> float:
    """Such that a reader's `start + length` never passes `end`, which may be the image's edge."""
    length = rounded(end - start)
    return length if start + length <= end or end % 1 else round(length - 1e-9, 9)


class _Annotation(NamedTuple):
    """An entry of `annotations`."""

    image_id: str
    category_id: str
    mark: Mark


def read(path: Path, importer: Importer) -> None:
    content = read_json(path, importer.encoding, _compact, "bbox")
    if not isinstance(content, dict):
        raise ValueError("it is a bare list of results, which names no images or classes")
    annotations = content["annotations"]
    names = _class_names(content.get("categories") or [], annotations, importer)
    if _mend_corners([entry.mark for entry in annotations if isinstance(entry, _Annotation)]):
        importer.note("Each bbox was read as two corners, as in the files of the MIDOG challenges.")
    refs: dict[str, FrameRef] = {}
    pictures = path.parent.parent if path.parent.name == "annotations" else _pictures_folder(path)
    for image in content["images"]:
        picture = FrameRef(str(image["file_name"]))
        ref = importer.exported_frame(
            str(image.get("frame_name", "")), image.get("region"), picture, pictures
        )
        if refs.setdefault(_id(image["id"]), ref) != ref:
            raise ValueError(f"two images have the id {image['id']}")
        importer.add_frame(ref, image.get("frame_status"), (image.get("width"), image.get("height")))
    for done, entry in enumerate(annotations):
        if not done % 1024:
            importer.progress(done / len(annotations))
        if not isinstance(entry, _Annotation):
            raise ValueError(f"annotation {done + 1} lacks an image_id or a bbox")
        if entry.image_id not in refs:
            raise ValueError(f"annotation {done + 1} is on image {entry.image_id}, which is not listed")
        if entry.category_id in names:
            entry.mark.label = names[entry.category_id]
        elif names:
            raise ValueError(f"annotation {done + 1} is of category {entry.category_id}, which is not listed")
        elif entry.category_id:
            entry.mark.label = importer.numbered_class(f"class {entry.category_id}")
        importer.add(refs[entry.image_id], entry.mark)


def _mend_corners(marks: list[Mark]) -> bool:
    """MIDOG's files look like COCO's, but give two corners. Read so, all their boxes are one square."""
    edges = np.reshape([mark.edges for mark in marks], (-1, 4))
    sides = edges[:, 2:] - 2 * edges[:, :2]
    if len(np.unique(edges[:, :2], axis=0)) < 2 or sides.min() <= 0 or np.ptp(sides) > 1:
        return False
    for mark, corner, side in zip(marks, edges[:, :2].tolist(), sides.tolist(), strict=True):
        mark.edges = from_corner(*corner, *side)
    return True


def _class_names(categories: list[Any], annotations: list[Any], importer: Importer) -> dict[str, str]:
    """By id. A category with no boxes that only heads others, as Roboflow's first does, is no class."""
    used = {entry.category_id for entry in annotations if isinstance(entry, _Annotation)}
    names = {}
    for category in categories:
        id = _id(category["id"])
        others = (other for other in categories if other is not category)
        is_heading = id not in used and any(
            other.get("supercategory") == category["name"] for other in others
        )
        if not is_heading:
            names[id] = importer.add_class(category["name"])
    return names


def _compact(entry: dict[str, Any]) -> object:
    if "image_id" not in entry or not ("bbox" in entry or "category_id" in entry):
        return entry
    nested = entry.get("attributes")
    mark = Mark.with_attributes(_edges(entry), None, (nested if isinstance(nested, dict) else {}) | entry)
    mark.unsure = is_yes(entry.get("iscrowd")) or is_yes(entry.get("ignore"))
    if isinstance(rings := entry.get("segmentation"), list):
        mark.outline = outline_rings(rings)
    if mark.track == NO_TRACK and "attributes" not in entry:
        mark.track = None
    return _Annotation(_id(entry["image_id"]), _id(entry.get("category_id")), mark)


def _edges(entry: dict[str, Any]) -> Edges:
    bbox = entry.get("bbox")
    outlines = entry.get("segmentation")
    if bbox:
        if not isinstance(bbox, list) or len(bbox) != 4:
            raise ValueError(f"a bbox is {bbox!r:.60}, not four numbers")
        return from_corner(*(finite(value, "part of a bbox") for value in bbox))
    if outlines and isinstance(outlines, list):
        return enclosing(point for part in outlines for point in zip(part[::2], part[1::2], strict=True))
    raise KeyError("bbox")


def _id(value: object) -> str:
    """1, 1.0 and "1" are one id."""
    return "" if value is None else str(value).removesuffix(".0")
