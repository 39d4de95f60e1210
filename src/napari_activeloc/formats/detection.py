"""The format of a file, from its content; and the annotation files of a folder."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.records import FORMATS
from napari_activeloc.formats.common.sidecar import NOTES, notes_beside
from napari_activeloc.formats.csv_boxes import has_boxes

CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")

_XML_ROOTS = {"annotation": "voc", "annotations": "cvat", "CellCounter_Marker_File": "cellcounter"}
_JSON_KEYS = {"shapes": "labelme", "features": "geojson", "geometry": "geojson", "coordinates": "geojson"}
_JSON_KEY = re.compile(r'"(shapes|features|geometry|coordinates|annotations|categories|category_id)"\s*:')
_NUMBERS = re.compile(r"[-+\d.eE]+(?:[\s,;]+[-+\d.eE]+){4,}[\s,;]*")


class _OtherDocument(ActiveLocError):
    """A sound file that holds no annotations."""


def detect(path: Path, encoding: str | None) -> str:
    files.check_size(path)
    if not path.is_file():
        raise ActiveLocError(f"{path} is not an ordinary file.")
    with path.open("rb") as file:
        head = file.read(16_384)
    if head.startswith((b"Iout", b"PK")) and b"\0" in head:
        return "imagej"
    if path.suffix.lower() in (".yaml", ".yml"):
        return "yolo"
    if notes_beside(path).exists():
        return "mot"
    text = files.read_text(path, encoding).strip()
    if not text:
        raise ActiveLocError(f"{path} is empty.")
    if text.startswith("<"):
        root = re.search(r"<([A-Za-z_][\w.:-]*)", re.sub(r"<!--.*?(-->|$)", "", text, flags=re.DOTALL))
        if root is None or root[1] not in _XML_ROOTS:
            raise _OtherDocument(f"{path} is XML, but not from Pascal VOC, CVAT or ImageJ's Cell Counter.")
        return _XML_ROOTS[root[1]]
    if re.match(r"\{|\[\s*([\[{\]]|$)", text):
        return _json_format(path, text)
    return _text_format(unicodedata.normalize("NFKC", text[:16_384]))


def _json_format(path: Path, text: str) -> str:
    key = _JSON_KEY.search(text)
    if key is None:
        json.loads(text)  # If it is damaged, that is the better thing to say.
        raise _OtherDocument(f"{path} is JSON, but not COCO, LabelMe or GeoJSON.")
    return _JSON_KEYS.get(key[1], "coco")


def _text_format(text: str) -> str:
    if re.search(r"axis[-_ ]0", text, re.IGNORECASE):
        return "napari"
    for line in map(str.strip, text.replace('"', "").splitlines()):
        if _NUMBERS.fullmatch(line):
            cells = line.split()
            is_fraction = [
                bool(re.fullmatch(r"-?[01]?([.,]\d*)?|.*[eE]-\d+|.*[eE]\+?0+", cell)) for cell in cells[1:5]
            ]
            return "yolo" if len(cells) >= 5 and all(is_fraction) else "mot"
        if len(re.findall(r"[a-zA-Z][^,;\t|]*", line)) > 2 and not line.startswith(
            "#"
        ):  # a header, not a title
            break
    return "csv"


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """All below the folder, except hidden ones, class lists and notes."""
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
            if lower.endswith(suffixes) and not (
                name[0] == "." or lower.endswith(NOTES) or lower in CLASS_LISTS
            ):
                found.append(Path(parent, name))
    return found


def detect_folder(folder: Path, wanted: str | None, encoding: str | None) -> tuple[str, list[Path]]:
    """The folder's format, and its files of that format. Read-me files and the like are passed over."""
    entries = [FORMATS[wanted]] if wanted else FORMATS.values()
    groups: dict[str, list[Path]] = defaultdict(list)
    damaged: dict[Path, ActiveLocError] = {}
    for path in files_in(folder, tuple({suffix for entry in entries for suffix in entry.suffixes})):
        try:
            with files.reading(path, "annotations"):
                name = "yolo" if _is_blank_label_file(path) else detect(path, encoding)
        except _OtherDocument:
            continue
        except ActiveLocError as error:
            damaged[path] = error
            continue
        if path.suffix.lower() not in (".yaml", ".yml") and (name != "csv" or has_boxes(path, encoding)):
            groups[name].append(path)
        elif path.suffix.lower() == ".txt" and re.match(rb"\s*\d+\s", path.read_bytes()[:20]):
            damaged[path] = ActiveLocError(f"{path} does not start with a class number and four fractions.")
    names = [name for name in groups if wanted in (None, name)]
    if len(names) > 1:
        raise ActiveLocError(
            f"{folder} holds several formats ({', '.join(names)}). Say which, or choose one file."
        )
    kinds = {(path.parent, path.suffix) for name in names for path in groups[name]}
    for path, problem in damaged.items():
        if not names or (path.parent, path.suffix) in kinds:
            raise problem
    if not names:
        raise ActiveLocError(f"{folder} holds no {FORMATS[wanted].title if wanted else 'annotation'} files.")
    paths = groups[names[0]]
    if names[0] == "mot":  # A sequence's folder holds its truth beside a detector's output.
        paths = [path for path in paths if path.name == "gt.txt"] or paths
    return names[0], paths


def _is_blank_label_file(path: Path) -> bool:
    if path.suffix.lower() != ".txt" or notes_beside(path).exists() or not path.is_file():
        return False
    return path.stat().st_size < 16 and not path.read_bytes().strip(b"\xef\xbb\xbf \t\r\n")
