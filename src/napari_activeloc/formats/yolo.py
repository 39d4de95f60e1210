"""YOLO: a text file for each image, with class number, centre and size as fractions of the image."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import (
    FRACTIONS,
    Mark,
    enclosing,
    is_predicted,
    outer_rings,
    outline_rings,
)
from napari_activeloc.formats.common.matching import FrameRef
from napari_activeloc.formats.common.pictures import collect_items, save_pictures
from napari_activeloc.formats.common.sidecar import SIDECAR_SUFFIX, Sidecar, SidecarFrame
from napari_activeloc.formats.common.validation import Subset
from napari_activeloc.formats.detection import CLASS_LISTS, YAML_SUFFIXES, detect_folder
from napari_activeloc.images import IMAGE_SUFFIXES

MAX_YAML_BYTES = 2**20
MAX_UNNAMED_CLASSES = 10_000

_STEPS = 10**10
"""Fractions are written to ten decimals."""
_SIDECAR = f"labels{SIDECAR_SUFFIX}"


def write_folder(folder: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    """In the layout of Ultralytics."""
    usable = []
    for item in collect_items(exporter, items):
        if any(box.unsure for box in item.boxes):
            exporter.leave_out(
                item, "has an unsure box, which YOLO would learn as an object or as background"
            )
        else:
            usable.append(item)
    numbers = {name: number for number, name in enumerate(exporter.classes)}
    sidecar = Sidecar(exporter.classes)
    subfolders = set()

    def pictures_folder(item: ExportFrame, subset: Subset) -> Path:
        return folder / "images" / _subfolder(item, subset)

    for item, subset, stem, _ in save_pictures(
        exporter, usable, pictures_folder, exporter.options.validation
    ):
        subfolder = _subfolder(item, subset)
        subfolders.add(subfolder)
        lines = [_line(numbers[box.label], box, item) for box in item.boxes]
        labels = folder / "labels" / subfolder / f"{stem}.txt"
        labels.parent.mkdir(parents=True, exist_ok=True)
        labels.write_bytes("".join(f"{line}\n" for line in lines).encode())
        scores = {line: box.score for line, box in zip(lines, item.boxes, strict=True) if is_predicted(box)}
        region = list(map(float, item.region)) if item.region else None
        sidecar.frames[stem] = SidecarFrame(item.name, item.status, scores, region)
    sidecar.write(folder / _SIDECAR)
    _write_settings(folder / "data.yaml", exporter.classes, subfolders)


def _subfolder(item: ExportFrame, subset: Subset) -> str:
    """A label file cannot mark predictions, so they are kept apart."""
    has_predictions = item.status != "checked" or any(map(is_predicted, item.boxes))
    return "predicted" if subset == "train" and has_predictions else subset


def _write_settings(path: Path, classes: list[str], subfolders: set[str]) -> None:
    train = [f"images/{name}" for name in ("train", "predicted") if name in subfolders] or ["images/train"]
    # With no `path`, Ultralytics looks beside this file, so the folder can be moved.
    settings: dict[str, object] = {"train": train if len(train) > 1 else train[0]}
    comment = ""
    if "val" in subfolders:
        settings["val"] = "images/val"
    else:
        comment = "# There is no validation set. To train regardless, add the line: val: images/train\n"
    settings |= {"nc": len(classes), "names": dict(enumerate(classes))}
    path.write_text(comment + yaml.safe_dump(settings, sort_keys=False), encoding="ascii")


def _line(number: int, box: Box, item: ExportFrame) -> str:
    """The edges are rounded, not the centre and size, so that the box stays inside the image."""
    sizes = (item.info.width, item.info.height) * 2
    if box.outline:
        fractions = (outer_rings(box.outline)[0] / sizes[:2]).clip(0, 1)
        return " ".join([str(number), *(f"{each:.6f}" for each in fractions.ravel())])
    half_steps = (round(edge / size * _STEPS / 2) for edge, size in zip(box.edges, sizes, strict=True))
    left, top, right, bottom = half_steps
    steps = left + right, top + bottom, 2 * (right - left), 2 * (bottom - top)
    return " ".join([str(number), *(f"{step / _STEPS:.10f}".rstrip("0").rstrip(".") for step in steps)])


@dataclass
class _DataSet:
    """What the files around the labels say of them."""

    folder: Path
    names: dict[int, str] = field(default_factory=dict)
    sidecar: Sidecar = field(default_factory=Sidecar)
    key_point_values: int = 0
    """How many numbers follow the box in a line, for pose estimation."""


def read(path: Path, importer: Importer) -> None:
    if path.suffix.lower() in YAML_SUFFIXES:
        _read_data_set(path, importer)
        return
    if path.parent not in importer.cache:
        importer.cache[path.parent] = _data_set_above(path, importer)
        if importer.is_folder:
            _add_unlabelled_images(path.parent, importer)
    _read_labels(path, importer.cache[path.parent], importer)


def _read_data_set(path: Path, importer: Importer) -> None:
    settings = _read_settings(path, importer.encoding)
    data_set = _from_settings(path.parent, settings, importer)
    root = path.parent / str(settings.get("path", ""))
    if not root.is_dir() or (path.parent / "labels").is_dir():
        root = path.parent
    _, paths = detect_folder(root, "yolo", importer)
    for folder in dict.fromkeys(labels.parent for labels in paths):
        _add_unlabelled_images(folder, importer)
    for done, labels in enumerate(paths):
        importer.progress(done / len(paths))
        _read_labels(labels, data_set, importer)


def _read_settings(path: Path, encoding: str | None) -> dict[str, Any]:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise ActiveLocError(f"{path} is larger than the limit of {MAX_YAML_BYTES >> 20} MB for YAML.")
    try:
        # The base loader makes only text, so a class named `no` or `1.10` keeps its name.
        settings = yaml.load(files.read_text(path, encoding), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ActiveLocError(f"{path} is cut short or damaged: {' '.join(str(error).split())}") from error
    return settings if isinstance(settings, dict) else {}


def _from_settings(folder: Path, settings: dict[str, Any], importer: Importer) -> _DataSet:
    if "names" not in settings and "nc" in settings:
        count = files.whole(settings["nc"], "nc")
        if count > MAX_UNNAMED_CLASSES:
            raise ValueError(f"nc is past the limit of {MAX_UNNAMED_CLASSES:,} classes")
        listed: Any = [importer.numbered_class(f"class {number}") for number in range(count)]
    else:
        listed = settings["names"]
    names = dict(enumerate(listed)) if isinstance(listed, list) else listed
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise ValueError("`names` in its YAML file is not a list of classes")
    data_set = _data_set(folder, {int(number): name for number, name in names.items()}, importer)
    if "kpt_shape" in settings:
        points, values = (files.whole(size, "kpt_shape") for size in settings["kpt_shape"])
        data_set.key_point_values = points * values
    return data_set


def _data_set(folder: Path, names: dict[int, str], importer: Importer) -> _DataSet:
    classes = {number: importer.add_class(names[number]) for number in sorted(names)}
    return _DataSet(folder, classes, Sidecar.read(folder / _SIDECAR))


def _data_set_above(labels: Path, importer: Importer) -> _DataSet:
    """From the nearest list of classes, up to the folder that holds `labels`, or else one folder up."""
    folders = list(labels.parents)
    top = next((index + 1 for index, folder in enumerate(folders) if folder.name == "labels"), 0)
    for folder in folders[: top + 2]:
        candidates = [path for suffix in YAML_SUFFIXES for path in folder.glob(f"*{suffix}")]
        for path in sorted(candidates, key=lambda path: (path.stem != "data", path)):
            # Other programs' YAML files lie around too, and need not be sound.
            if any(key in path.read_bytes().replace(b"\0", b"") for key in (b"names", b"nc:")):
                settings = _read_settings(path, importer.encoding)
                if "names" in settings or ("nc" in settings and "train" in settings):
                    return _from_settings(folder, settings, importer)
        for path in (folder / name for name in CLASS_LISTS):
            if path.is_file():
                return _data_set(folder, dict(enumerate(files.read_lines(path, importer.encoding))), importer)
    return _DataSet(labels.parent)


def _pictures_folder(labels_folder: Path) -> str:
    """Ultralytics swaps the last `labels` in the path for `images`. Darknet keeps the two together."""
    before, found, after = f"{labels_folder.as_posix()}/".rpartition("/labels/")
    return f"{before}/images/{after}" if found else after


def _add_unlabelled_images(labels_folder: Path, importer: Importer) -> None:
    """To YOLO, a picture with no label file holds no object."""
    folder = _pictures_folder(labels_folder)
    for picture in sorted(Path(folder).glob("*.*")):
        if picture.suffix.lower() in IMAGE_SUFFIXES and not (labels_folder / f"{picture.stem}.txt").exists():
            importer.add_frame(FrameRef(picture.as_posix())).optional = True


def _is_movie(name: str, importer: Importer) -> bool:
    if ("movie", name) not in importer.cache:
        found = importer.matcher.match([FrameRef(name, number=1)]) if name else {}
        importer.cache["movie", name] = (
            bool(found) and importer.frames.key(next(iter(found.values())).frame).t > 0
        )
    return importer.cache["movie", name]


def _read_labels(path: Path, data_set: _DataSet, importer: Importer) -> None:
    exported = data_set.sidecar.frames.get(path.stem, SidecarFrame())
    picture = FrameRef(_pictures_folder(path.parent) + path.stem)
    ref = importer.exported_frame(exported.image, exported.region, picture, data_set.folder)
    video, _, number = path.stem.rpartition("_")
    if not exported.image and number.isdecimal() and _is_movie(video, importer):  # its frames count from 1
        ref = FrameRef(video, number=int(number) - 1)
    importer.add_frame(ref, exported.status)
    lines = files.read_lines(path, importer.encoding)
    files.check_box_count(path, len(lines))
    for line_number, line in enumerate(lines, 1):
        if not line or line.startswith("#"):
            continue
        try:
            kind, mark = _parse_line(line, data_set.key_point_values)
            if data_set.names and kind not in data_set.names:
                raise ValueError(f"class {kind} is not among the {len(data_set.names)} that have names")
            mark.label = data_set.names.get(kind) or importer.numbered_class(f"class {kind}")
            mark.predicted = line in exported.predicted
            mark.score = exported.predicted.get(line, mark.score)
            importer.add(ref, mark)
        except ValueError as error:
            raise ActiveLocError(f"{path}, line {line_number}: {error}.") from error


def _parse_line(line: str, key_point_values: int) -> tuple[int, Mark]:
    """A box, or the outline of a segmentation or a turned box. Either may end with a confidence."""
    number, *values = (files.finite(cell.replace(",", "."), "a value") for cell in line.split())
    if len(values) < 4 or number < 0 or number % 1:
        raise ValueError(f"{line[:60]!r} is not a class number and four fractions")
    del values[4 : 4 + key_point_values]
    # A tracker's box ends with its id. No outline has so few numbers, and no confidence is above 1.
    has_track = len(values) == 6 or (len(values) > 4 and values[-1] > 1.5 and not values[-1] % 1)
    track = files.whole(values.pop(), "a track's id") if has_track and not values[-1] % 1 else None
    score = values.pop() if len(values) % 2 else None
    if any(abs(value - 0.5) > 1 for value in values):
        raise ValueError("YOLO has fractions of the image's size, and these are outside 0 to 1")
    if len(values) > 4:
        edges = enclosing(zip(values[::2], values[1::2], strict=True))
    else:
        x, y, width, height = values
        edges = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    outline = outline_rings([values]) if len(values) > 4 else ()
    return int(number), Mark(edges, score=score, track=track, coordinates=FRACTIONS, outline=outline)
