"""MOTChallenge: rows of frame, track, left, top, width and height. Frames and pixels count from 1."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.files import read_lines
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import Mark, from_corner, is_predicted, rounded
from napari_activeloc.formats.common.matching import FrameRef, named_after
from napari_activeloc.formats.common.sidecar import Sidecar, SidecarFrame, sidecar_of
from napari_activeloc.formats.common.tables import Row, TextTable, read_numbers
from napari_activeloc.formats.common.tracks import NO_TRACK, TrackNumbers

_BOX_COLUMNS = ("left", "top", "width", "height")
_COLUMNS = ("frame", "track", *_BOX_COLUMNS, "confidence", "class", "visibility", "z")
_OCCLUDED = 0.5
"""The visibility that is written for an occluded box. CVAT writes 0."""
_MOT16_CLASSES = (
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non-motorised vehicle"),
    *("static person", "distractor", "occluder", "occluder on the ground", "full occluder"),
    *("reflection", "crowd"),
)


def write(path: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    listed = list(items)
    tracks = TrackNumbers(listed)
    classes = {name: number for number, name in enumerate(exporter.classes, 1)}
    sidecar = Sidecar(exporter.classes)
    with (
        atomic_file(sidecar_of(path)) as sidecar_path,
        atomic_file(path) as temporary,
        temporary.open("w", encoding="ascii", newline="") as file,
    ):
        for item in listed:
            number = (item.time if exporter.is_split else item.frame) + 1
            exported = SidecarFrame(item.name, item.status)
            sidecar.frames[str(number)] = exported
            for box, track in zip(item.boxes, tracks.of_boxes(item), strict=True):
                left, top, right, bottom = map(rounded, box.edges)
                place = _joined((left + 1, top + 1, right - left, bottom - top))
                visibility = _OCCLUDED if box.occluded else 1
                file.write(
                    f"{number},{track},{place},{int(not box.unsure)},{classes[box.label]},{visibility}\n"
                )
                if is_predicted(box):
                    exported.predicted[place] = box.score
                elif box.origin == "accepted":
                    exported.accepted.append(place)
        sidecar.untracked = sorted(tracks.made_up)
        sidecar.write(sidecar_path)


def _joined(numbers: Iterable[float]) -> str:
    return ",".join(f"{number:.6f}".rstrip("0").rstrip(".") for number in numbers)


def read(path: Path, importer: Importer) -> None:
    is_ours = sidecar_of(path).exists()
    sidecar = Sidecar.read(sidecar_of(path))
    for name in sidecar.classes:
        importer.add_class(name)
    for exported in sidecar.frames.values():
        importer.add_frame(FrameRef(exported.image), exported.status)
    if is_ours and not path.stat().st_size:
        return
    table = read_numbers(path, _COLUMNS, 6, importer.encoding)
    has_classes = len(table.columns) in (8, 9)  # MOT15 has world coordinates there.
    # CVAT lists the classes beside the file, and counts pixels from 0.
    class_list = path.with_name("labels.txt")
    is_from_cvat = not is_ours and class_list.exists()
    names = read_lines(class_list, importer.encoding) if is_from_cvat else sidecar.classes
    first_pixel = 0 if is_from_cvat else 1

    refs = {int(number): FrameRef(exported.image) for number, exported in sidecar.frames.items()}
    placed = []
    rows = list(table.box_rows(importer.progress))
    # A tracker gives scores, and numbers classes its own way. Its ninth column is no visibility.
    is_tracked = has_classes and not names and any(table.number(row, "confidence") % 1 for row in rows)
    for row in rows:
        number = table.whole_number(row, "frame")
        if number < 1:
            raise table.error(f"the frame is {number}, and MOT counts frames from 1")
        if number not in refs:
            refs[number] = _frame_ref(path, number, is_from_cvat, importer)
        mark = _mark(table, row, first_pixel, sidecar.frames.get(str(number)))
        if is_tracked and (kind := table.whole_number(row, "class")) >= 0:
            mark.label = importer.numbered_class(f"class {kind}")
        elif has_classes and not is_tracked:
            mark.label = _label(table, row, names, importer)
            mark.occluded = "visibility" in row and 0 <= table.number(row, "visibility") <= _OCCLUDED
        placed.append((refs[number], mark))
    # A made-up number is a real track once the other tool has given it a second box.
    lengths = Counter(mark.track for _, mark in placed)
    no_tracks = {NO_TRACK, *(track for track in sidecar.untracked if lengths[track] == 1)}
    for ref, mark in placed:
        if mark.track in no_tracks:
            mark.track = None
        importer.add(ref, mark)


def _mark(table: TextTable, row: Row, first_pixel: int, exported: SidecarFrame | None) -> Mark:
    numbers = [table.number(row, column) for column in _BOX_COLUMNS]
    left, top, width, height = numbers
    if width < 0 or height < 0:
        raise table.error("a box's width or height is below 0")
    mark = Mark(from_corner(left - first_pixel, top - first_pixel, width, height))
    mark.track = table.whole_number(row, "track")
    # In ground truth this column is a flag, and in a detector's output a score.
    confidence = table.number(row, "confidence") if "confidence" in row else 1
    mark.unsure = confidence == 0
    mark.score = None if confidence in (-1, 0, 1) else confidence
    if exported and exported.predicted and _joined(numbers) in exported.predicted:
        mark.score = exported.predicted[_joined(numbers)]
        mark.predicted = True
    mark.accepted = bool(exported and exported.accepted and _joined(numbers) in exported.accepted)
    return mark


def _frame_ref(path: Path, number: int, is_from_cvat: bool, importer: Importer) -> FrameRef:
    """`name/gt/gt.txt` is about the sequence `name`, whose pictures are `name/img1/000001.jpg` and so on."""
    if path.parent.name not in ("gt", "det"):
        return named_after(path)._replace(number=number - 1)
    pictures = path.parent.with_name("img1")
    root = importer.frames.root
    is_on_pictures = (
        root is not None and pictures.is_dir() and pictures.resolve().is_relative_to(root.resolve())
    )
    if not is_on_pictures:
        return FrameRef(pictures.parent.as_posix(), number=number - 1, is_hint=True)
    if is_from_cvat:  # It keeps the pictures' own names, and numbers them in order.
        if pictures not in importer.cache:
            importer.cache[pictures] = sorted(file.as_posix() for file in pictures.rglob("[!.]*.*"))
        if number <= len(importer.cache[pictures]):
            return FrameRef(importer.cache[pictures][number - 1])
    return FrameRef(f"{pictures.as_posix()}/{number:06}")


def _label(table: TextTable, row: Row, names: list[str], importer: Importer) -> str | None:
    number = table.whole_number(row, "class")
    if names and not 1 <= number <= len(names):
        raise table.error(f"the class is {number}, and only 1 to {len(names)} have names")
    if names:
        return names[number - 1]
    if number < 1:
        return None
    is_standard = number <= len(_MOT16_CLASSES)
    return importer.numbered_class(_MOT16_CLASSES[number - 1] if is_standard else f"class {number}")
