"""Which of the project's files a name in somebody else's file stands for, and names for files of ours."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from napari_activeloc.formats.common.files import MAX_DEPTH

PathParts = tuple[str, ...]
"""The folders and the name of a path, in lower case."""

_EXTENSION = re.compile(r"(?:\.ome)?\.(?=\d*[a-z])[a-z\d]{2,5}$")
_ROBOFLOW_SUFFIX = re.compile(r"_(jpe?g|png|tiff?|bmp)\.rf\.[\da-f]{32}(\.\w+)?$")
_LABEL_STUDIO_PREFIX = re.compile(r"^[\da-f]{8}(?:-|__)")
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]')
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)
_MAX_NAME_BYTES = 150
"""Leaves room for endings, within the 255 that file systems allow."""

# Marks in the index's keys. Neither can be mistaken for a part of a path, which holds no slash.
_WHOLE_PATH = "/"
_STEM = "/{}"


class _Closeness(NamedTuple):
    """How well a name fits a file. Greater is closer."""

    is_exact: bool
    same_extension: bool
    shared_folders: int


class FileNames:
    """A name fits a file when one path is the end of the other, whatever the case, slashes or extension."""

    def __init__(self, files: Collection[str], root: Path | None) -> None:
        self._files = files
        self._root = _split(str(root or ""))

    def match(self, names: Collection[str]) -> dict[str, str]:
        """Where `a/1.png` and `b/1.png` both fit one file, the closer has it. On a tie, neither does."""
        claims: dict[str, dict[str, _Closeness]] = defaultdict(dict)
        for name in names:
            if name in self._files:
                claims[name][name] = _Closeness(True, True, 0)
            elif closest := self._closest(_split(name)) or self._closest(_split_upload_name(name)):
                file, closeness = closest
                claims[file][name] = closeness
        return {name: file for file, rivals in claims.items() for name in _winners(rivals)}

    @cached_property
    def _by_tail(self) -> dict[PathParts, list[str]]:
        """Files by each end of their path, with and without the extension."""
        index = defaultdict(list)
        for file in self._files:
            *folders, name = _split(file) or self._root[-1:]
            for last in (name, _STEM.format(_stem(name))):
                index[_WHOLE_PATH, *folders, last].append(file)
                for start in range(len(folders) + 1):
                    index[*folders[start:], last].append(file)
        return dict(index)

    def _closest(self, parts: PathParts) -> tuple[str, _Closeness] | None:
        """The one file that fits best. None if none does, or several do."""
        if not self._root:
            return "", _Closeness(False, False, 0)  # An array has no name to compare.
        if not parts:
            return None
        *folders, name = parts[-MAX_DEPTH:]
        for last in (name, _STEM.format(name), _STEM.format(_stem(name))):
            # The name is a file's whole path; or the end of one; or it ends in one.
            keys = [(_WHOLE_PATH, *folders, last), (*folders, last)]
            keys += [(_WHOLE_PATH, *folders[start + 1 :], last) for start in range(len(folders))]
            files = next(filter(None, map(self._by_tail.get, keys)), [])
            if len(files) > 1:
                return None
            if files:
                its_folders = (*self._root, *_split(files[0]))[:-1]
                return files[0], _Closeness(False, last == name, _shared_tail(its_folders, tuple(folders)))
        return None


def safe_name(text: str) -> str:
    """A file name that is legal on every system, is not hidden, and names no other folder."""
    name = _UNSAFE.sub("_", text).encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
    name = name.strip(". ") or "_"
    return "_" + name if _RESERVED_ON_WINDOWS.match(name) else name


def _winners(rivals: dict[str, _Closeness]) -> list[str]:
    """Of the names that fit one file: the closest, with its other spellings."""
    if len(rivals) == 1:
        return list(rivals)
    best = max(rivals.values())
    closest = {_split(name) for name, closeness in rivals.items() if closeness == best}
    if len(closest) > 1:
        return []
    winner = closest.pop()
    without_extension = (*winner[:-1], *map(_stem, winner[-1:]))
    return [name for name in rivals if _split(name) in (winner, without_extension)]


def _split(name: str) -> PathParts:
    name = _ROBOFLOW_SUFFIX.sub(r".\1", unicodedata.normalize("NFC", name).casefold())
    return tuple(part for part in re.split(r"[\\/]", name.strip()) if part not in ("", ".", ".."))


def _split_upload_name(name: str) -> PathParts:
    """The name as it was before Label Studio made a web address of it, and put a random prefix in front."""
    parts = _split(unquote(name).rpartition("?d=")[2])
    return (*parts[:-1], _LABEL_STUDIO_PREFIX.sub("", parts[-1])) if parts else parts


def _stem(name: str) -> str:
    return _EXTENSION.sub("", name)


def _shared_tail(a: PathParts, b: PathParts) -> int:
    count = 0
    while count < min(len(a), len(b)) and a[-1 - count] == b[-1 - count]:
        count += 1
    return count
