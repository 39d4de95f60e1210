"""COCO: `bbox` is left, top, width and height, in pixels from 0."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from napari_activeloc.boxes import Box
from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.exporting import MAKER, Export, Page, is_predicted, short
from napari_activeloc.formats.common.files import finite, is_yes, read_json
from napari_activeloc.formats.common.importing import Edges, Import, enclosing, from_corner
from napari_activeloc.formats.common.matching import Place


def write(path: Path, export: Export, pages: Iterable[Page]) -> None:
    numbers = {name: number for number, name in enumerate(export.classes, 1)}
    categories = [{"id": number, "name": name, "supercategory": ""} for name, number in numbers.items()]
    images, count = [], 0
    with atomic_file(path) as temporary, temporary.open("w", encoding="ascii") as file:
        file.write(f'{{"info": {{"description": "{MAKER}"}}, "licenses": [],\n')
        file.write(f'"categories": {json.dumps(categories)},\n"annotations": [')
        for page in pages:
            size = {"width": page.info.width, "height": page.info.height}
            images.append({"id": page.frame + 1, "file_name": page.name, **size, "frame_status": page.status})
            for box in page.boxes:
                count += 1
                ids = {"id": count, "image_id": page.frame + 1, "category_id": numbers[box.label]}
                file.write((",\n" if count > 1 else "\n") + json.dumps(ids | _annotation(box)))
        file.write('],\n"images": [\n' + ",\n".join(map(json.dumps, images)) + "]}\n")


def _annotation(box: Box) -> dict[str, object]:
    left, top = short(box.x_min), short(box.y_min)
    width, height = _length(left, short(box.x_max)), _length(top, short(box.y_max))
    # A crowd is what COCO's evaluation and trainers ignore.
    entry: dict[str, object] = {
        "bbox": [left, top, width, height],
        "area": short(width * height),
        "iscrowd": int(box.unsure),
        "segmentation": [],
    }
    if box.score is not None:
        entry["score"] = float(box.score)
    if is_predicted(box):
        entry["origin"] = "predicted"
    return entry


def _length(start: float, end: float) -> float:
    """Such that a reader's `start + length` never passes `end`, which may be the image's edge."""
    length = short(end - start)
    return length if start + length <= end or end % 1 else round(length - 1e-9, 9)


class _Annotation(NamedTuple):
    image_id: Any
    category_id: Any
    edges: Edges
    score: float | None
    unsure: bool
    predicted: bool


def _compact(entry: dict[str, Any]) -> object:
    if "image_id" not in entry or not ("bbox" in entry or "category_id" in entry):
        return entry
    if bbox := entry.get("bbox"):
        if not isinstance(bbox, list) or len(bbox) != 4:
            raise ValueError(f"a bbox is {bbox!r:.60}, not four numbers")
        edges = from_corner(*(finite(value, "part of a bbox") for value in bbox))
    elif (outlines := entry.get("segmentation")) and isinstance(outlines, list):
        edges = enclosing(point for part in outlines for point in zip(part[::2], part[1::2], strict=True))
    else:
        raise KeyError("bbox")
    score = None if entry.get("score") is None else finite(entry["score"], "a score")
    unsure = is_yes(entry.get("iscrowd")) or is_yes(entry.get("ignore"))
    predicted = entry.get("origin") == "predicted"
    return _Annotation(entry["image_id"], entry.get("category_id"), edges, score, unsure, predicted)


def read(path: Path, found: Import) -> None:
    content = read_json(path, found.encoding, _compact, "bbox")
    if not isinstance(content, dict):
        raise ValueError("it is a bare list of results, which names no images or classes")
    names = {_id(entry["id"]): found.add_class(entry["name"]) for entry in content.get("categories") or []}
    places: dict[str, Place] = {}
    for image in content["images"]:
        place = Place(str(image["file_name"]))
        if places.setdefault(_id(image["id"]), place) != place:
            raise ValueError(f"two images have the id {image['id']}")
        found.add_frame(place, image.get("frame_status"), (image.get("width"), image.get("height")))
    annotations = content["annotations"]
    for done in range(len(annotations)):
        entry, annotations[done] = annotations[done], None  # Frees it once it is a box.
        if not done % 1024:
            found.progress(done / len(annotations))
        if not isinstance(entry, _Annotation):
            raise ValueError(f"annotation {done + 1} lacks an image_id or a bbox")
        if (image_id := _id(entry.image_id)) not in places:
            raise ValueError(f"annotation {done + 1} is on image {image_id}, which is not listed")
        if (category := _id(entry.category_id)) not in names and names:
            raise ValueError(f"annotation {done + 1} is of category {category}, which is not listed")
        label = names.get(category) or (
            None if category == "None" else found.numbered_class(f"class {category}")
        )
        found.add_box(places[image_id], entry.edges, label, entry.score, entry.unsure, entry.predicted)


def _id(value: object) -> str:
    """1, 1.0 and "1" are one id."""
    return str(value).removesuffix(".0")
