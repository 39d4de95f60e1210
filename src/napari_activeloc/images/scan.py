"""Finding the images in a folder."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from natsort import natsort_keygen, ns

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.limits import check_frame_count

EXPORT_MARKER = ".activeloc-export"
"""A subfolder that holds a file of this name is an export, whose pictures are copies."""
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk")
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".gif"),
)
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp", ".avif", ".jp2", ".pgm", ".ppm"),
    *TIFF_SUFFIXES,
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def scan_folder(folder: Path, earlier: Sequence[str] = ()) -> list[str]:
    """Paths below `folder` in natural order, a folder's own files before its subfolders'.

    `earlier` is the result of the last scan, which saves sorting what has not changed.
    """
    names: list[str] = []
    waiting, seen = [""], set()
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
            continue
        names += files
        waiting += sorted(subfolders, key=lambda name: ((folder / name).is_symlink(), name), reverse=True)
        check_frame_count(len(names))
    if len(names) == len(earlier) and set(names) == set(earlier):
        return list(earlier)
    return _in_natural_order(names)


def _list_folder(place: Path, prefix: str) -> tuple[list[str], list[str]]:
    files, subfolders = [], []
    suffixes = IMAGE_SUFFIXES + VIDEO_SUFFIXES
    with os.scandir(place) as entries:
        for entry in entries:
            name = entry.name
            if name == EXPORT_MARKER and prefix:
                return [], []
            if name.startswith(".") or (os.name == "nt" and _hidden_on_windows(entry)):
                continue
            if entry.is_dir():
                if name not in _SYSTEM_FOLDERS and not name.endswith(".zarr"):
                    subfolders.append(f"{prefix}{name}/")
            elif name.lower().endswith(suffixes):
                files.append(prefix + name)
    return files, subfolders


def _hidden_on_windows(entry: os.DirEntry[str]) -> bool:
    return bool(getattr(entry.stat(), "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN)


def _in_natural_order(names: list[str]) -> list[str]:
    natural = natsort_keygen(alg=ns.IGNORECASE)

    @cache
    def folder_order(folder: str) -> list[tuple[object, str]]:
        return [(natural(part), part) for part in folder.split("/")]

    def order(name: str) -> tuple[object, ...]:
        folder, _, file = name.rpartition("/")
        return folder_order(folder), natural(file.rpartition(".")[0]), file

    return sorted(names, key=order)
