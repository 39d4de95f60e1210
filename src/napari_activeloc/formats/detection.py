"""The format of a file, from its content; and the annotation files of a folder."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats import csv_boxes, ctc, geff, label_images
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.overwriting import xml_root
from napari_activeloc.formats.common.records import FORMATS
from napari_activeloc.formats.common.sidecar import SIDECAR_SUFFIX, sidecar_of

CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")
YAML_SUFFIXES = (".yaml", ".yml")

_HEAD_CHARACTERS = 16_384
_PICTURE_SIGNATURES = (b"\x89PNG", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_XML_ROOTS = {
    "annotation": "voc",
    "annotations": "cvat",
    "CellCounter_Marker_File": "cellcounter",
    "TrackMate": "trackmate",
    "Annotations": "slide-marks",
    "ASAP_Annotations": "slide-marks",
}
_JSON_KEYS = {
    "shapes": "labelme",
    **dict.fromkeys(("features", "geometry", "coordinates"), "geojson"),
    **dict.fromkeys(("annotations", "categories", "category_id"), "coco"),
}
_JSON_KEY = re.compile(rf'"({"|".join(_JSON_KEYS)})"\s*:')
_JSON_START = re.compile(r"\{|\[\s*([\[{\]]|$)")
_NAPARI_TITLE = re.compile(r"axis[-_ ]0", re.IGNORECASE)
_TRACKMATE_TITLES = re.compile(
    r"(?=.*position[-_ ]x\b)(?=.*\bframe\b).*(quality|track[-_ ]id)", re.IGNORECASE
)
_ROW_OF_NUMBERS = re.compile(r"[-+\d.eE]+(?:[\s,;|]+[-+\d.eE]+){4,}[\s,;|]*")
_FRACTION = re.compile(r"[-+]?[01]?([.,]\d*)?|.*[eE]-\d+|.*[eE]\+?0+")
_WORDS = re.compile(r"[a-zA-Z][^,;\t|]*")


class _OtherDocumentError(ActiveLocError):
    """A sound file that holds no annotations."""


def is_other_document(path: Path) -> bool:
    """Whether it is plainly some other program's JSON or XML. A damaged file is not: reading it says why."""
    if path.name == "zarr.json":  # Its free attributes may use any of the keys that tell our formats apart.
        return True
    try:
        detect_file(path, None)
    except (ActiveLocError, OSError, ValueError, SyntaxError) as error:
        return isinstance(error, _OtherDocumentError)
    return False


def detect_file(path: Path, encoding: str | None) -> str:
    if not path.is_file():
        path.stat()  # If there is no such file, that is the thing to say.
        raise ActiveLocError(f"{path} is not an ordinary file.")
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith((b"Iout", b"PK")) and b"\0" in head:
        return "imagej"
    if path.name in ctc.TRACK_LISTS:
        return "ctc"
    if head.startswith(_PICTURE_SIGNATURES):
        return "labels"
    if head.startswith((b"\x93NUMPY", b"\xff\xd8\xff")):
        raise ActiveLocError(f"{path} cannot be read. Save the masks as a PNG or TIFF label image.")
    if path.name.endswith("_cp_outlines.txt"):  # Its rows of numbers would pass for MOT's.
        raise _OtherDocumentError(f"{path} holds Cellpose's outlines. Import its masks instead.")
    if path.suffix.lower() in YAML_SUFFIXES:
        return "yolo"
    if sidecar_of(path).exists():
        return "mot"
    text = files.read_text(path, encoding).strip()
    if not text:
        raise ActiveLocError(f"{path} is empty.")
    if text.startswith("<"):
        root = xml_root(text)
        if root not in _XML_ROOTS:
            raise _OtherDocumentError(
                f"{path} is XML, but not from VOC, CVAT, the Cell Counter, TrackMate, ImageScope or ASAP."
            )
        return "slide-marks" if "<ndpviewstate" in text[:_HEAD_CHARACTERS] else _XML_ROOTS[root]
    if _JSON_START.match(text) or path.suffix.lower() in (".json", ".geojson"):
        key = _JSON_KEY.search(text)
        if key is None:
            json.loads(text)  # If it is damaged, that is the better thing to say.
            raise _OtherDocumentError(f"{path} is JSON, but not COCO, LabelMe or GeoJSON.")
        return _JSON_KEYS[key[1]]
    return _table_format(unicodedata.normalize("NFKC", text[:_HEAD_CHARACTERS]))


def _table_format(head: str) -> str:
    """By the header, or else by the first row of numbers. Titles may come before either."""
    lines = [line.strip() for line in head.replace('"', "").splitlines()]
    if _NAPARI_TITLE.search(head):
        return "napari"
    if any(map(_TRACKMATE_TITLES.match, lines)):
        return "trackmate"
    for line in lines:
        if _ROW_OF_NUMBERS.fullmatch(line):
            cells = line.split()
            return "yolo" if len(cells) >= 5 and all(map(_FRACTION.fullmatch, cells[1:5])) else "mot"
        is_header = len(_WORDS.findall(line)) > 2 and not line.startswith("#")
        if is_header:
            break
    return "csv"


def detect_folder(folder: Path, wanted: str | None, importer: Importer) -> tuple[str, list[Path]]:
    """The folder's format, and its files of that format. Read-me files and the like are passed over."""
    if wanted in (None, "geff") and (store := geff.find_store(folder)):
        return "geff", [store]
    lists = [each / name for each in (folder, folder / "TRA") for name in ctc.TRACK_LISTS]
    if wanted in (None, "ctc") and (found := [path for path in lists if path.is_file()]):
        return "ctc", found[:1]
    by_format = {} if wanted == "labels" else _annotation_files(folder, wanted, importer.encoding)
    if len(by_format) > 1:
        names = ", ".join(by_format)
        raise ActiveLocError(f"{folder} holds several formats ({names}). Say which, or choose one file.")
    if not by_format and wanted in (None, "labels"):
        masks = label_images.choose_masks(_files_in(folder, FORMATS["labels"].suffixes), importer.frames)
        by_format = {"labels": masks} if masks else {}
    if not by_format:
        raise ActiveLocError(f"{folder} holds no {FORMATS[wanted].title if wanted else 'annotation'} files.")
    name, paths = by_format.popitem()
    if name == "mot":  # A sequence's folder holds its truth beside a detector's output.
        paths = [path for path in paths if path.name == "gt.txt"] or paths
    if name == "trackmate":  # Its own file says more than the tables exported from it.
        paths = [path for path in paths if path.suffix.lower() == ".xml"] or paths
    return name, paths


def _annotation_files(folder: Path, wanted: str | None, encoding: str | None) -> dict[str, list[Path]]:
    """By format. A damaged file is an error if it lies among its like, or if there is nothing else."""
    entries = [FORMATS[wanted]] if wanted else [entry for entry in FORMATS.values() if entry.name != "labels"]
    suffixes = tuple({suffix for entry in entries for suffix in entry.suffixes} - set(YAML_SUFFIXES))
    by_format: dict[str, list[Path]] = defaultdict(list)
    damaged: dict[Path, ActiveLocError] = {}
    for path in _files_in(folder, suffixes):
        try:
            with files.reading(path, "annotations"):
                name = _format_among_others(path, encoding)
        except _OtherDocumentError:
            continue
        except ActiveLocError as error:
            damaged[path] = error
            continue
        if wanted in (None, name):
            by_format[name].append(path)
    if len(by_format) > 1 and not any(path.stat().st_size for path in by_format.get("yolo", ())):
        by_format.pop("yolo", None)  # Blank files alone are no format.
    company = {(path.parent, path.suffix) for paths in by_format.values() for path in paths}
    for path, problem in damaged.items():
        if not by_format or (path.parent, path.suffix) in company:
            raise problem
    return by_format


def _format_among_others(path: Path, encoding: str | None) -> str:
    """As `detect_file`, where a blank file is YOLO's for an empty image, and other text is no table."""
    is_text = path.suffix.lower() == ".txt" and path.is_file() and not sidecar_of(path).exists()
    if is_text and path.stat().st_size < 16 and not files.read_text(path, encoding).strip():
        return "yolo"
    name = detect_file(path, encoding)
    if name != "csv" or csv_boxes.has_boxes(path, encoding):
        return name
    if is_text and re.match(r"\s*\d+\s", files.read_text(path, encoding)):
        raise ActiveLocError(f"{path} does not start with a class number and four fractions.")
    raise _OtherDocumentError(f"{path} holds no boxes.")


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """All below the folder, except hidden ones, class lists and sidecars."""
    found: list[Path] = []
    seen = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        seen += len(names) + 1
        if seen > files.MAX_FILES or len(Path(parent).parts) - len(folder.parts) > files.MAX_DEPTH:
            raise ActiveLocError(
                f"{folder} is past the limit of {files.MAX_FILES:,} files or {files.MAX_DEPTH} levels."
            )
        for name in sorted(names):
            lower = name.lower()
            is_aside = lower.startswith(".") or lower.endswith(SIDECAR_SUFFIX) or lower in CLASS_LISTS
            if lower.endswith(suffixes) and not is_aside:
                found.append(Path(parent, name))
    return found
