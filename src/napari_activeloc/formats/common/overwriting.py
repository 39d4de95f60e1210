"""Which files a new file may replace: only those of its own kind, and never an image or a project."""

from __future__ import annotations

import filecmp
import re
import zipfile
from pathlib import Path

import webencodings
from PIL import Image

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_HEAD_BYTES = 65_536
_PROJECT_SUFFIXES = (".activeloc", ".activeloc-wal", ".activeloc-shm")
_IMAGE = "an image or a video"
_TABLE = "a table"

# What a text file starts with, and its kind. The first that fits counts.
_TEXT_KINDS = [
    (r"(?i)<!doctype html|<html", "a web page"),
    (r"(?s)<.*?<svg\b|<svg\b", "a drawing"),
    (r'(?s)\{.*?"(features|geometry)"\s*:', "a GeoJSON file"),
    (r'(?s)\{.*?"shapes"\s*:', "a LabelMe file"),
    (r'(?s)\{.*?"(images|annotations|categories)"\s*:', "a COCO file"),
    (r'\{\s*"|\[\s*[\[{]', "a JSON file"),
]
_XML_ROOT = re.compile(r"(?s)(?:\s*(?:<\?.*?\?>|<!--.*?-->|<![^->][^>]*>))*+\s*<([A-Za-z_][\w.:-]*)")


def check_destination(target: Path) -> None:
    """Refuses what nothing may replace. It is cheap, and so comes before the writing."""
    if target.is_dir():
        raise ActiveLocError(f"{target} is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        raise ActiveLocError(f"{target} is not an ordinary file. Choose another name.")
    is_database = target.exists() and _head(target).startswith(b"SQLite format 3\0")
    if is_database or target.suffix.lower() in _PROJECT_SUFFIXES:
        raise ActiveLocError(f"{target} is the name of a project file. Choose another name.")


def check_replacement(target: Path, new: Path) -> None:
    """Refuses to put the finished file `new` in the place of a file of another kind."""
    if has_image_name(target) and _is_text_or_archive(_head(new)):
        raise ActiveLocError(f"{target} is the name of an image or a video. Choose another name.")
    if not target.exists() or not target.stat().st_size or filecmp.cmp(target, new, shallow=False):
        return
    kind = _kind_of(target)
    if kind == _IMAGE or kind != _kind_of(new):
        raise ActiveLocError(f"{target} is {kind}, which would be lost. Choose another name, or move it.")


def has_image_name(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES


def xml_root(text: str) -> str | None:
    """The name of the first element, if the text is XML."""
    root = _XML_ROOT.match(text)
    return root[1] if root else None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _is_model(head: bytes) -> bool:
    """A safetensors file starts with the length of a JSON header, in eight bytes."""
    return head[6:10] == b'\0\0{"'


def _is_text_or_archive(head: bytes) -> bool:
    return b"\0" not in head or head.startswith(b"PK") or _is_model(head)


def _kind_of(path: Path) -> str:
    """In words for a message. Files of one kind get the same words."""
    head = _head(path)
    if has_image_name(path):
        return _picture_kind(path)
    if head.startswith(b"%PDF"):
        return "a PDF document"
    if _is_model(head):
        return "a model"
    if head.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            holds_rois = all(name.lower().endswith(".roi") for name in archive.namelist())
        return "a set of ImageJ ROIs" if holds_rois else "an archive or a workbook"
    text, _ = webencodings.decode(head, "utf-8")
    if re.search(r"[\0-\x08]", text[:1024]):
        return f"a file of another kind (it starts with {head[:4].hex()})"
    return _text_kind(text.lstrip(), path.suffix.lower())


def _picture_kind(path: Path) -> str:
    """A plot names the program that drew it, and may be drawn again. Any other picture is data."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            software = str(picture.info.get("Software", ""))
    except (OSError, ValueError, Image.DecompressionBombError):
        return _IMAGE
    for program in ("Matplotlib", "napari-activeloc"):
        if software.startswith(program):
            return f"a plot by {program}"
    return _IMAGE


def _text_kind(text: str, suffix: str) -> str:
    for start, kind in _TEXT_KINDS:
        if re.match(start, text):
            return kind
    if root := xml_root(text):
        return f"an XML file of <{root}>"
    if not text or suffix in (".csv", ".tsv"):
        return _TABLE
    # Prose and programs have a space after their commas.
    first_line = text.splitlines()[0]
    return _TABLE if re.search(r"[,;\t]\S", first_line) else "a text file"
