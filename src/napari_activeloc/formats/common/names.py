"""Which of the project's files a name in somebody else's file stands for."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from napari_activeloc.formats.common.files import MAX_DEPTH

Parts = tuple[str, ...]
Closeness = tuple[int, int]

_EXTENSION = re.compile(r"(?:\.ome)?\.(?=\d*[a-z])[a-z\d]{2,5}$")
_ROBOFLOW = re.compile(r"_(jpe?g|png|tiff?|bmp)\.rf\.[\da-f]{32}(\.\w+)?$")
_EXACT = (2, 0)


class FileNames:
    """A name fits a file when one path is the end of the other, whatever the case, slashes or extension."""

    def __init__(self, files: Collection[str], root: Path | None) -> None:
        self._files = files
        self._root = _parts(str(root or ""))

    def match(self, names: Collection[str]) -> dict[str, str]:
        """Where `a/1.png` and `b/1.png` both fit one file, the closer has it. On a tie, neither does."""
        claims: dict[str, dict[str, Closeness]] = defaultdict(dict)
        for name in names:
            if name in self._files:
                claims[name][name] = _EXACT
            elif closest := self._closest(_parts(name)[-MAX_DEPTH:]):
                claims[closest[0]][name] = closest[1]
        matched = {}
        for file, rivals in claims.items():
            best = max(rivals.values())
            winners = [name for name, closeness in rivals.items() if closeness == best]
            if len(rivals) == 1:
                matched[winners[0]] = file
            elif len(spellings := set(map(_parts, winners))) == 1:
                matched |= {name: file for name in rivals if _is_spelling(_parts(name), *spellings)}
        return matched

    @cached_property
    def _by_tail(self) -> dict[Parts, list[str]]:
        """Files by each end of their path. A first part "/" marks a whole path; "/1" is a stem."""
        index = defaultdict(list)
        for file in self._files:
            *folders, name = _parts(file) or self._root[-1:]
            for last in (name, f"/{_stem(name)}"):
                index["/", *folders, last].append(file)
                for start in range(len(folders) + 1):
                    index[*folders[start:], last].append(file)
        return dict(index)

    def _closest(self, parts: Parts) -> tuple[str, Closeness] | None:
        if not self._root:
            return "", (0, 0)  # An array has no name to compare.
        if not parts:
            return None
        folders, name = parts[:-1], parts[-1]
        for last in (name, f"/{name}", f"/{_stem(name)}"):
            whole_paths = [("/", *folders[start:], last) for start in range(len(parts))]
            for key in (whole_paths[0], (*folders, last), *whole_paths[1:]):
                if files := self._by_tail.get(key):
                    its_folders = (*self._root, *_parts(files[0]))[:-1]
                    closeness = int(last == name), _shared_tail(its_folders, folders)
                    return (files[0], closeness) if len(files) == 1 else None
        return None


def _parts(name: str) -> Parts:
    name = _ROBOFLOW.sub(r".\1", unicodedata.normalize("NFC", name).casefold())
    return tuple(part for part in re.split(r"[\\/]", name.strip()) if part not in ("", ".", ".."))


def _stem(name: str) -> str:
    return _EXTENSION.sub("", name)


def _is_spelling(parts: Parts, of: Parts) -> bool:
    return parts == of or (bool(of) and parts == (*of[:-1], _stem(of[-1])))


def _shared_tail(a: Parts, b: Parts) -> int:
    pairs = zip(reversed(a), reversed(b), strict=False)
    return next((count for count, (x, y) in enumerate(pairs) if x != y), min(len(a), len(b)))
