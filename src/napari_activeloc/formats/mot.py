"""MOTChallenge: rows of frame, track, left, top, width and height. Frames and pixels count from 1."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.exporting import Export, Page, is_predicted, short
from napari_activeloc.formats.common.files import read_lines
from napari_activeloc.formats.common.importing import Import, from_corner, own_name
from napari_activeloc.formats.common.matching import Place
from napari_activeloc.formats.common.sidecar import FrameNote, Notes, notes_beside
from napari_activeloc.formats.common.tables import Table, read_numbers

_COLUMNS = ["frame", "track", "left", "top", "width", "height", "confidence", "class", "visibility", "z"]
_MOT16_CLASSES = [
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non-motorised vehicle"),
    *(
        "static person",
        "distractor",
        "occluder",
        "occluder on the ground",
        "full occluder",
        "reflection",
        "crowd",
    ),
]


def write(path: Path, export: Export, pages: Iterable[Page]) -> None:
    classes = {name: number for number, name in enumerate(export.classes, 1)}
    notes = Notes(export.classes)
    with atomic_file(path) as temporary:
        with temporary.open("w", encoding="ascii", newline="") as file:
            for page in pages:
                number = (export.number_in_file(page) if export.per_image else page.frame) + 1
                note = notes.frames[str(number)] = FrameNote(page.name, page.status, {})
                for box, track in zip(page.boxes, page.tracks, strict=True):
                    left, top, right, bottom = map(short, box.edges)
                    place = map(short, (left + 1, top + 1, right - left, bottom - top))
                    row = [number, track, *place, int(not box.unsure), classes[box.label], 1]
                    file.write(",".join(map(_plain, row)) + "\n")
                    if is_predicted(box):
                        note.predicted[_key(row[2:6])] = None if box.score is None else float(box.score)
        notes.save(notes_beside(path))


def _plain(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")


def _key(numbers: Iterable[float]) -> str:
    return ",".join(map(_plain, numbers))


def read(path: Path, found: Import) -> None:
    ours = notes_beside(path).exists()
    notes = Notes.load(notes_beside(path)) if ours else Notes()
    for name in notes.classes:
        found.add_class(name)
    for image, status, _ in notes.frames.values():
        found.add_frame(Place(image), status)
    if ours and not path.stat().st_size:
        return
    table = read_numbers(path, _COLUMNS, 6, found.encoding)
    has_classes = len(table.columns) in (8, 9)  # MOT15 has world coordinates there.
    listed = path.with_name("labels.txt")
    names = notes.classes or (read_lines(listed, found.encoding) if listed.exists() else [])
    sequence, images = _sequence(path, found)
    places: dict[int, Place] = {}
    for row in table.box_rows(found.progress):
        if (frame := table.whole_number(row, "frame")) < 1:
            raise table.error(f"the frame is {frame}, and MOT counts frames from 1")
        note = notes.frames.get(str(frame))
        if frame not in places:
            named = note.image if note else images and f"{images}/{frame:06}"
            places[frame] = Place(named) if named else sequence._replace(number=frame - 1)
        left, top, width, height = numbers = [table.number(row, column) for column in _COLUMNS[2:6]]
        if width < 0 or height < 0:
            raise table.error("a box's width or height is below 0")
        confidence = table.number(row, "confidence") if "confidence" in row else 1
        score, predicted = None if confidence in (-1, 0, 1) else confidence, False
        if note and note.predicted and (key := _key(numbers)) in note.predicted:
            score, predicted = note.predicted[key], True
        label = _label(table, row, names, found) if has_classes else None
        edges = from_corner(left - 1, top - 1, width, height)
        found.add_box(places[frame], edges, label, score, confidence == 0, predicted)


def _sequence(path: Path, found: Import) -> tuple[Place, str]:
    """In `name/gt/gt.txt`: the sequence's name, and `name/img1` if the project's frames are there."""
    if path.parent.name not in ("gt", "det"):
        return own_name(path), ""
    images, root = path.parent.with_name("img1"), found.frames.root
    is_ours = root is not None and images.is_dir() and images.resolve().is_relative_to(root.resolve())
    return Place(images.parent.as_posix(), hint=True), images.as_posix() if is_ours else ""


def _label(table: Table, row: dict[str, str], names: list[str], found: Import) -> str | None:
    number = table.whole_number(row, "class")
    if names and not 1 <= number <= len(names):
        raise table.error(f"the class is {number}, and only 1 to {len(names)} have names")
    if names:
        return names[number - 1]
    if number < 1:
        return None
    return found.numbered_class(
        _MOT16_CLASSES[number - 1] if number <= len(_MOT16_CLASSES) else f"class {number}"
    )
