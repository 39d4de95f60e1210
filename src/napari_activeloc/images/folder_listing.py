"""Finding the images in a folder."""

from __future__ import annotations

import logging
import os
import re
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.limits import check_frame_count

logger = logging.getLogger(__name__)

EXPORT_MARKER = ".activeloc-export"
"""A subfolder that holds a file of this name is an export, whose pictures are copies."""
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".gif"),
)
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp", ".avif", ".jp2", ".pgm", ".ppm")
STACK_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk")
TIFF_SUFFIXES = (*STACK_SUFFIXES, ".svs", ".ndpi", ".scn", ".bif", ".qptiff")
VENDOR_SUFFIXES = (".nd2", ".czi", ".lif")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, ".apng", *TIFF_SUFFIXES, *VENDOR_SUFFIXES, ".zarr", ".mrxs", ".vms")
_NUMBER = re.compile(r"(\d+)")
_ZARR_MARKERS = ("zarr.json", ".zgroup", ".zarray")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


class FolderListing(NamedTuple):
    """Paths below a folder, with forward slashes."""

    images: list[str]
    others: list[str]


def is_zarr(path: str | os.PathLike[str]) -> bool:
    """Whether this is the folder of a Zarr array or group, which is opened as one file."""
    return any(os.path.isfile(Path(path, marker)) for marker in _ZARR_MARKERS)  # noqa: PTH113  # never raises


def holds_image(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(path) or is_zarr(path)  # noqa: PTH113  # Path.is_file raises where access is denied


def scan_folder(
    folder: Path, earlier: Sequence[str] = (), suffixes: tuple[str, ...] = IMAGE_SUFFIXES + VIDEO_SUFFIXES
) -> FolderListing:
    """Images are in natural order, a folder's own files before its subfolders'.

    `earlier` is the images of the last scan, which saves sorting what has not changed.
    """
    images: list[str] = []
    others: list[str] = []
    waiting = [""]
    seen = set()
    while waiting:
        prefix = waiting.pop()
        place = (folder / prefix).resolve()
        if place in seen or (prefix and folder.resolve().is_relative_to(place)):  # a link that leads back
            continue
        seen.add(place)
        try:
            files, subfolders = _list_folder(place, prefix)
        except OSError as error:
            if not prefix:
                raise ActiveLocError(f"Cannot list {folder}: {error.strerror}.") from error
            logger.warning("Cannot list %s: %s.", place, error.strerror)
            continue
        for name in files:
            (images if name.lower().endswith(suffixes) else others).append(name)
        waiting += sorted(subfolders, key=lambda name: ((folder / name).is_symlink(), name), reverse=True)
        check_frame_count(len(images))
    is_unchanged = len(images) == len(earlier) and set(images) == set(earlier)
    return FolderListing(list(earlier) if is_unchanged else _in_natural_order(images), sorted(others))


def _list_folder(place: Path, prefix: str) -> tuple[list[str], list[str]]:
    files = []
    subfolders = []
    with os.scandir(place) as entries:
        for entry in entries:
            name = entry.name
            if name == EXPORT_MARKER and prefix:
                return [], []
            if name.startswith(".") or (os.name == "nt" and _hidden_on_windows(entry)):
                continue
            if not entry.is_dir() or name.endswith(".zarr"):
                files.append(prefix + name)
            elif name not in _SYSTEM_FOLDERS:
                subfolders.append(f"{prefix}{name}/")
    return files, subfolders


def _hidden_on_windows(entry: os.DirEntry[str]) -> bool:
    return bool(getattr(entry.stat(), "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN)


def _in_natural_order(names: list[str]) -> list[str]:
    """`img2` before `Img10`. natsort gives the same order, but takes over a second for a large plate."""

    @cache
    def number_key(digits: str) -> str:
        number = str(int(digits))
        return f"\1{chr(len(number) + 1)}{number}"  # before any letter, and a shorter number first

    def natural_key(text: str) -> str:
        parts = _NUMBER.split(unicodedata.normalize("NFD", text).casefold())
        parts[1::2] = map(number_key, parts[1::2])
        return "".join(parts)

    def folder_key(folder: str) -> list[tuple[str, str]]:
        return [(natural_key(part), part) for part in folder.split("/")]

    def file_key(name: str) -> str:
        file = name.rpartition("/")[2]
        return f"{natural_key(file.rpartition('.')[0])}\0{file}"

    by_folder = defaultdict(list)
    for name in names:
        by_folder[name.rpartition("/")[0]].append(name)
    return [
        name
        for folder in sorted(by_folder, key=folder_key)
        for name in sorted(by_folder[folder], key=file_key)
    ]
