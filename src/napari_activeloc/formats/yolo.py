"""YOLO: a text file for each image, with class number, centre and size as fractions of the image."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.exporting import Export, Page, is_predicted
from napari_activeloc.formats.common.importing import Edges, Import, enclosing
from napari_activeloc.formats.common.matching import Place
from napari_activeloc.formats.common.pictures import save_picture
from napari_activeloc.formats.common.sidecar import NOTES, FrameNote, Notes
from napari_activeloc.formats.detection import CLASS_LISTS, detect_folder

MAX_YAML_BYTES = 2**20
_STEPS = 10**10
"""Fractions are written to ten decimals."""
_NOTES_FILE = f"labels{NOTES}"


def write(folder: Path, export: Export, pages: Iterable[Page]) -> None:
    progress, usable = export.progress, []
    export.progress = lambda fraction: progress(0.05 * fraction)  # The pictures take the time.
    for page in pages:
        if any(box.unsure for box in page.boxes):
            export.leave_out(page, "has an unsure box, which YOLO would learn as an object or as background")
        else:
            usable.append(page)
    numbers = {name: number for number, name in enumerate(export.classes)}
    notes, parts = Notes(export.classes), set()
    for done, (page, part) in enumerate(zip(usable, _parts(usable), strict=True)):
        progress(0.05 + 0.95 * done / len(usable))
        for kind in ("images", "labels"):
            (folder / kind / part).mkdir(parents=True, exist_ok=True)
        stem = export.stem(page.key)
        try:
            save_picture(export.frames, page.frame, folder / "images" / part, stem)
        except UnreadableImageError as error:
            export.leave_out(page, str(error))
            continue
        parts.add(part)
        lines = [_line(numbers[box.label], box, page) for box in page.boxes]
        (folder / "labels" / part / f"{stem}.txt").write_bytes(
            "".join(f"{line}\n" for line in lines).encode()
        )
        marked = [(line, box.score) for line, box in zip(lines, page.boxes, strict=True) if is_predicted(box)]
        notes.frames[stem] = FrameNote(
            page.name, page.status, {line: score and float(score) for line, score in marked}
        )
    notes.save(folder / _NOTES_FILE)
    _write_settings(folder / "data.yaml", export.classes, parts)


def _parts(pages: list[Page]) -> list[str]:
    """A fifth of the checked frames validate, in runs, because neighbours in time look nearly the same."""
    is_checked = [page.status == "checked" and not any(map(is_predicted, page.boxes)) for page in pages]
    run = max(sum(is_checked) // 25, 1)
    checked = ("val" if count // run % 5 == 4 else "train" for count in range(len(pages)))
    return [next(checked) if is_it else "predicted" for is_it in is_checked]


def _write_settings(path: Path, classes: list[str], parts: set[str]) -> None:
    train = [f"images/{part}" for part in ("train", "predicted") if part in parts] or ["images/train"]
    # With no `path`, Ultralytics looks beside this file, so the folder can be moved.
    settings = {
        "train": train if len(train) > 1 else train[0],
        "val": "images/val" if "val" in parts else train[0],
        "nc": len(classes),
        "names": dict(enumerate(classes)),
    }
    path.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="ascii")


def _line(number: int, box: Box, page: Page) -> str:
    """The edges are rounded, not the centre and size, so that the box stays inside the image."""
    sizes = page.info[:2] * 2
    left, top, right, bottom = (
        round(edge / size * _STEPS / 2) for edge, size in zip(box.edges, sizes, strict=True)
    )
    steps = left + right, top + bottom, 2 * (right - left), 2 * (bottom - top)
    return " ".join([str(number), *(f"{step / _STEPS:.10f}".rstrip("0").rstrip(".") for step in steps)])


@dataclass
class _DataSet:
    names: dict[int, str] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)
    holds_frames: bool = False
    """Whether the project is on the exported pictures, not on the images that they were made from."""


def read(path: Path, found: Import) -> None:
    if path.suffix.lower() in (".yaml", ".yml"):
        _read_data_set(path, found)
        return
    if path.parent not in found.cache:
        found.cache[path.parent] = _data_set_above(path, found)
    _read_labels(path, found.cache[path.parent], found)


def _read_data_set(path: Path, found: Import) -> None:
    settings = _settings(path, found.encoding)
    if "names" not in settings:
        raise KeyError("names")
    data_set = _data_set(path.parent, _names(settings), found)
    root = path.parent / str(settings.get("path", ""))
    paths = detect_folder(
        root if root.is_dir() and not (path.parent / "labels").is_dir() else path.parent,
        "yolo",
        found.encoding,
    )[1]
    for done, labels in enumerate(paths):
        found.progress(done / len(paths))
        _read_labels(labels, data_set, found)


def _settings(path: Path, encoding: str | None) -> dict[str, object]:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise ActiveLocError(f"{path} is larger than the limit of {MAX_YAML_BYTES >> 20} MB for YAML.")
    try:
        # The base loader makes only text, so a class named `no` or `1.10` keeps its name.
        settings = yaml.load(files.read_text(path, encoding), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ActiveLocError(f"{path} is cut short or damaged: {' '.join(str(error).split())}") from error
    return settings if isinstance(settings, dict) else {}


def _names(settings: dict[str, object]) -> dict[int, str]:
    listed = settings["names"]
    names = dict(enumerate(listed)) if isinstance(listed, list) else listed
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise ValueError("`names` in its YAML file is not a list of classes")
    return dict(sorted((int(number), name) for number, name in names.items()))


def _data_set_above(labels: Path, found: Import) -> _DataSet:
    """From the nearest list of classes, up to the folder that holds `labels`, or else one folder up."""
    folders = list(labels.parents)
    top = next((index + 1 for index, folder in enumerate(folders) if folder.name == "labels"), 0)
    for folder in folders[: top + 2]:
        for path in sorted(
            [*folder.glob("*.yaml"), *folder.glob("*.yml")], key=lambda path: (path.stem != "data", path)
        ):
            if b"names" in path.read_bytes() and "names" in (settings := _settings(path, found.encoding)):
                return _data_set(folder, _names(settings), found)
        for path in (folder / name for name in CLASS_LISTS):
            if path.is_file():
                return _data_set(folder, dict(enumerate(files.read_lines(path, found.encoding))), found)
    return _DataSet()


def _data_set(folder: Path, names: dict[int, str], found: Import) -> _DataSet:
    notes = Notes.load(folder / _NOTES_FILE) if (folder / _NOTES_FILE).exists() else Notes()
    root = found.frames.root
    holds_frames = root is not None and root.resolve().is_relative_to(folder.resolve())
    return _DataSet({number: found.add_class(name) for number, name in names.items()}, notes, holds_frames)


def _read_labels(path: Path, data_set: _DataSet, found: Import) -> None:
    before, labels, after = f"{path.parent.as_posix()}/{path.stem}".rpartition("/labels/")
    own = Place(f"{before}/images/{after}" if labels else after)
    note = data_set.notes.frames.get(path.stem, FrameNote("", "", {}))
    place = Place(note.image) if note.image and not data_set.holds_frames else own
    found.add_frame(place, note.status).fractions = True
    for line_number, line in enumerate(files.read_lines(path, found.encoding), 1):
        if not line or line.startswith("#"):
            continue
        try:
            number, edges, score = _parsed(line)
            if data_set.names and number not in data_set.names:
                raise ValueError(f"class {number} is not among the {len(data_set.names)} that have names")
            label = data_set.names.get(number) or found.numbered_class(f"class {number}")
            predicted = line in note.predicted
            found.add_box(place, edges, label, note.predicted.get(line, score), predicted=predicted)
        except ValueError as error:
            raise ActiveLocError(f"{path}, line {line_number}: {error}.") from error


def _parsed(line: str) -> tuple[int, Edges, float | None]:
    """A box, or the outline of a segmentation or a turned box; either may end with a confidence."""
    number, *values = (files.finite(cell.replace(",", "."), "a value") for cell in line.split())
    if len(values) < 4 or number < 0 or number % 1:
        raise ValueError(f"{line[:60]!r} is not a class number and four fractions")
    score = values.pop() if len(values) % 2 else None
    if any(math.fabs(value - 0.5) > 1 for value in values):
        raise ValueError("YOLO has fractions of the image's size, and these are outside 0 to 1")
    if len(values) > 4:
        return int(number), enclosing(zip(values[::2], values[1::2], strict=True)), score
    x, y, width, height = values
    return int(number), (x - width / 2, y - height / 2, x + width / 2, y + height / 2), score
