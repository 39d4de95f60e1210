"""Which frame an annotation file means."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_activeloc.errors import UnreadableImageError
from napari_activeloc.frames.base import FrameKey, Frames

_PLANE_IN_NAME = re.compile(r"(.*?) ?\[(?:t=(\d{1,9}))? ?(?:z=(\d{1,9}))?\]", re.DOTALL)
_EXTENSION = re.compile(r"(?:\.ome)?\.(?=\d*[a-z])[a-z\d]{2,5}$")
_ROBOFLOW = re.compile(r"_(jpe?g|png|tiff?|bmp)\.rf\.[\da-f]{32}(\.\w+)?$")


class Place(NamedTuple):
    """A frame as a file refers to it. Everything counts from 0, and None means that the file does not say."""

    image: str = ""
    t: int | None = None
    z: int | None = None
    number: int | None = None
    """Among the frames of `image`, or of the whole collection."""
    slice: int | None = None
    """As ImageJ counts: through channels, then z, then time."""
    hint: bool = False
    """Whether `image` is only the annotation file's own name, which need not be an image's."""

    def __str__(self) -> str:
        said = {"t": self.t, "z": self.z, "frame": self.number}
        said["slice"] = None if self.slice is None else self.slice + 1
        plane = " ".join(f"{axis}={value}" for axis, value in said.items() if value is not None)
        return f"{self.image} [{plane}]".strip() if plane else self.image


def source_file(frames: Frames, frame: int) -> Path | None:
    return None if frames.root is None else frames.root / frames.key(frame).file


def _parts(name: str) -> tuple[str, ...]:
    name = _ROBOFLOW.sub(r".\1", unicodedata.normalize("NFC", name).casefold())
    return tuple(part for part in re.split(r"[\\/]", name.strip()) if part not in ("", ".", ".."))


def _stem(name: str) -> str:
    return _EXTENSION.sub("", name)


def _shared_tail(a: tuple[str, ...], b: tuple[str, ...]) -> int:
    pairs = zip(reversed(a), reversed(b), strict=False)
    return next((count for count, (x, y) in enumerate(pairs) if x != y), min(len(a), len(b)))


class Matcher:
    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._members: dict[str, list[int]] = defaultdict(list)
        for frame in range(len(frames)):
            self._members[frames.key(frame).file].append(frame)
        self._root = _parts(str(frames.root or ""))
        self._layouts: dict[str, tuple[int, int, int]] = {}

    def match(self, places: Iterable[Place]) -> dict[Place, int]:
        """The frames of those places that have one, and only one."""
        found: dict[Place, int] = {}
        loose: dict[Place, Place] = {}
        for place in places:
            if place == (place.image, *Place()[1:]) and place.image in self._by_name:
                found[place] = self._by_name[place.image]
            else:
                loose[place] = self._spelled_out(place)
        taken = {self._frames.key(frame).file for frame in found.values()}
        files = self._files(
            {place.image for place in loose.values()}, {place.image for place in found}, taken
        )
        hints = {place.image for place in loose.values() if place.hint}
        for place, spelled in loose.items():
            if spelled.image in files:
                frame = self._in_file(files[spelled.image], spelled)
            elif not spelled.image or (spelled.hint and len(hints) == 1):
                frame = self._in_collection(spelled)
            else:
                frame = None
            if frame is not None:
                found[place] = frame
        return found

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {self._frames.name(frame): frame for frame in range(len(self._frames))}

    def _spelled_out(self, place: Place) -> Place:
        if place.image in self._members or place.hint:
            return place
        if named := _PLANE_IN_NAME.fullmatch(place.image):
            return Place(named[1], int(named[2] or 0), int(named[3] or 0))
        if len(self._members.get("", ())) > 1 and re.fullmatch(r"\d{1,9}([.,]0*)?", place.image):
            return Place(number=int(re.split("[.,]", place.image)[0]))
        return place

    def _files(self, names: set[str], exact: set[str], taken: set[str]) -> dict[str, str]:
        """Where `a/1.png` and `b/1.png` both look like one file, the closer name has it. A tie gives it to neither."""
        files = {name: name for name in names if name and name in self._members}
        claims: dict[str, dict[tuple[str, ...], tuple[int, int]]] = defaultdict(dict)
        candidates = {name: self._closest(name) for name in names | (exact & taken) if name}
        for name, candidate in candidates.items():
            if candidate:
                claims[candidate[0]][_parts(name)] = (2, 0) if name in self._members else candidate[1]
        for name, candidate in candidates.items():
            if candidate and name not in files:
                rivals = [
                    rank
                    for parts, rank in claims[candidate[0]].items()
                    if not _ends_alike(parts, _parts(name))
                ]
                if all(rank < candidate[1] for rank in rivals):
                    files[name] = candidate[0]
        return files

    @cached_property
    def _by_tail(self) -> dict[tuple[str, ...], list[str]]:
        """Files by every tail of their path, with and without the extension. A leading "/" marks a whole path."""
        index = defaultdict(list)
        for file in self._members:
            if parts := _parts(file) or self._root[-1:]:
                stem = _stem(parts[-1])
                for last in {parts[-1], f"/{stem}", f"/{stem.lstrip('0')}" if stem.isdigit() else parts[-1]}:
                    index["/", *parts[:-1], last].append(file)
                    for start in range(len(parts)):
                        index[*parts[start:-1], last].append(file)
        return dict(index)

    def _closest(self, name: str) -> tuple[str, tuple[int, int]] | None:
        """The one file whose path ends as `name` does, or the other way round, and how closely."""
        parts = _parts(name)[-32:]
        if not parts:
            return ("", (0, 0)) if "" in self._members else None
        if self._frames.root is None and "" in self._members:
            return "", (0, 0)  # An array has no name to compare.
        folders = parts[:-1]
        for last in (parts[-1], f"/{parts[-1]}", f"/{_stem(parts[-1])}"):
            for key in ((*folders, last), *(("/", *folders[start:], last) for start in range(len(parts)))):
                if files := self._by_tail.get(key):
                    files = self._by_tail.get(("/", *key), files)
                    if len(files) > 1:
                        return None
                    whole = (*self._root, *_parts(files[0]))
                    return files[0], (int(last == parts[-1]), _shared_tail(whole[:-1], folders))
        return None

    def _in_collection(self, place: Place) -> int | None:
        if len(self._members) == 1:
            return self._in_file(next(iter(self._members)), place)
        if place.number is not None:
            return place.number if 0 <= place.number < len(self._frames) else None
        if len(self._members) < len(self._frames) or (place.t and place.z):
            return None
        # Stills that the other program opened as one stack.
        index = next((index for index in (place.slice, place.t or place.z, place.t) if index is not None), -1)
        return index if 0 <= index < len(self._frames) else None

    def _in_file(self, file: str, place: Place) -> int | None:
        members = self._members[file]
        if (
            len(members) == 1
            and not place.hint
            and place.image
            and place.slice is None
            and not place.t
            and not place.z
        ):
            return members[0]
        if place.number is not None:
            return members[place.number] if 0 <= place.number < len(members) else None
        if place.t is None and place.z is None and place.slice is None:
            return members[0] if len(members) == 1 else None
        channels, planes, times = self._layout(file)
        t, z = place.t or 0, place.z or 0
        if place.t is None and place.z is None and place.slice is not None:
            t, z = divmod(place.slice // channels, planes)
        elif planes == 1 and not t:
            t, z = z, 0  # Programs disagree on whether a lone axis is time or z.
        elif times == 1 and not z:
            t, z = 0, t
        if not (0 <= t < times and 0 <= z < planes):
            return None
        if len(members) == times * planes:
            if min(times, planes) > 1:
                return self._frames.find(FrameKey(file, t, z))
            return members[t + z]
        return members[t] if len(members) == times else None  # z is projected.

    def _layout(self, file: str) -> tuple[int, int, int]:
        """How many channels, z planes and time points ImageJ sees in the file."""
        if file not in self._layouts:
            members = self._members[file]
            planes = len(self._frames.planes(members[0]))
            stored = _tiff_layout(source_file(self._frames, members[0]))
            if stored is None or len(members) not in (stored[1] * stored[2], stored[2]):
                stored = self._channels(members[0]), planes, len(members) // planes
            self._layouts[file] = stored
        return self._layouts[file]

    def _channels(self, frame: int) -> int:
        try:
            image = self._frames.read(frame)
        except UnreadableImageError:
            return 1
        return 1 if image.ndim == 2 or (image.dtype == np.uint8 and image.shape[2] == 3) else image.shape[2]


def _ends_alike(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    """Whether two names can be spellings of one file."""
    same_file = a[-1:] == b[-1:] or a[-1] == _stem(b[-1]) or b[-1] == _stem(a[-1])
    return same_file and a[:-1] == b[:-1]


def _tiff_layout(path: Path | None) -> tuple[int, int, int] | None:
    if path is None or path.suffix.lower() not in (".tif", ".tiff"):
        return None
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            sizes = dict(zip(tiff.series[0].axes, tiff.series[0].shape, strict=True))
    except (OSError, ValueError, IndexError):
        return None
    return sizes.get("C", 1), sizes.get("Z", 1), sizes.get("T", sizes.get("I", sizes.get("Q", 1)))
