"""Which frame an annotation file means."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.formats.common.names import FileNames
from napari_activeloc.images.base import Frames

_PLANE_IN_NAME = re.compile(r"(.+) \[(?=[tz])(?:t=(\d{1,9}))? ?(?:z=(\d{1,9}))?\]", re.DOTALL)
# A bare number, or CVAT's name for a frame of a video.
_FRAME_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0*)?|(?:.*/)?frame_(\d{6})(?:\.\w+)?")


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
    otherwise: str = ""
    """A second name for the image, tried if the first fits none."""

    def __str__(self) -> str:
        name = PurePosixPath(self.image).name if self.hint else self.otherwise or self.image
        said = {"t": self.t, "z": self.z, "frame": self.number}
        said["slice"] = None if self.slice is None else self.slice + 1
        plane = " ".join(f"{axis}={value}" for axis, value in said.items() if value is not None)
        return f"{name} [{plane}]".strip() if plane else name or "marks with no image or frame"


class _Stack(NamedTuple):
    """A file as other programs see it."""

    channels: int
    planes: int
    times: int


def source_file(frames: Frames, frame: int) -> Path | None:
    return None if frames.root is None else frames.root / frames.key(frame).file


class Matcher:
    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._by_name = {frames.name(frame): frame for frame in range(len(frames))}
        self._members: dict[str, list[int]] = defaultdict(list)
        for frame in range(len(frames)):
            self._members[frames.key(frame).file].append(frame)
        self._names = FileNames(self._members.keys(), frames.root)
        self._stacks: dict[str, _Stack] = {}

    def match(self, places: Collection[Place]) -> dict[Place, int]:
        """The frames of those places that have one, and only one."""
        found = self._match(places)
        taken = set(found.values())
        left = {place: Place(place.otherwise) for place in places if place.otherwise and place not in found}
        second = self._match(set(left.values()))
        claims = Counter(second.get(other) for other in left.values())
        for place, other in left.items():
            if other in second and second[other] not in taken and claims[second[other]] == 1:
                found[place] = second[other]
        return found

    def _match(self, places: Collection[Place]) -> dict[Place, int]:
        spelled = {place: self._spelled_out(place) for place in places}
        files = self._names.match({place.image for place in spelled.values() if place.image})
        is_one_hint = len({place.image for place in places if place.hint}) == 1
        folder = self._frames.root and self._frames.root.name
        found = {}
        frame: int | None
        for place, meant in spelled.items():
            # A still is known by its name, whatever time point a table gives beside it.
            if place.image in self._by_name and place.slice is None and not place.hint:
                frame = self._by_name[place.image]
            elif meant.image in files:
                frame = self._in_file(files[meant.image], meant)
            elif meant.image in ("", folder) or (meant.hint and is_one_hint):
                frame = self._in_collection(meant)
            else:
                frame = None
            if frame is not None:
                found[place] = frame
        return found

    def _spelled_out(self, place: Place) -> Place:
        if place.hint or (place.image and place.image in self._members):
            return place
        if named := _PLANE_IN_NAME.fullmatch(place.image):
            t, z = (None if index is None else int(index) for index in named.groups()[1:])
            return Place(named[1], t, z)
        numbered = _FRAME_NUMBER.fullmatch(place.image)
        if numbered and len(self._members) == 1 < len(self._frames) and place.t is place.number is None:
            return Place(number=int(numbered[1] or numbered[2]))
        return place

    def _in_collection(self, place: Place) -> int | None:
        if len(self._members) == 1:
            return self._in_file(next(iter(self._members)), place)
        if len(self._members) < len(self._frames):
            return None  # Each stack has a frame of that number.
        # Stills that the other program opened as one sequence.
        index = place.slice if place.number is None else place.number
        if index is None and not place.image and place.z is None:
            index = place.t
        return index if index is not None and 0 <= index < len(self._frames) else None

    def _in_file(self, file: str, place: Place) -> int | None:
        members = self._members[file]
        if place.t is place.z is place.number is place.slice is None:
            return members[0] if len(members) == 1 else None
        channels, planes, times = self._stack(file)
        t, z = place.t, place.z
        if t is z is None and place.slice is not None:
            t, z = divmod(place.slice // channels, planes)
        elif t is z is None:
            t = place.number
        if planes == 1 and not t:
            t, z = z or 0, 0  # Programs disagree on whether a lone axis is time or z.
        elif times == 1 and not z and (t or z is not None):
            t, z = 0, t or 0
        t = 0 if t is None and times == 1 else t
        if t is None or not (0 <= t < times and 0 <= (z or 0) < planes):
            return None
        if len(members) == times:
            return members[t]  # There is one plane, or their projection.
        return members[t * planes + (z or 0)] if z is not None or times == 1 else None

    def _stack(self, file: str) -> _Stack:
        if file not in self._stacks:
            first, count = self._members[file][0], len(self._members[file])
            stack = _stored_stack(source_file(self._frames, first))
            if stack is None or count not in (stack.planes * stack.times, stack.times):
                stack = self._stack_as_opened(first, count)
            self._stacks[file] = stack
        return self._stacks[file]

    def _stack_as_opened(self, first: int, count: int) -> _Stack:
        frames = self._frames
        planes = len(frames.planes(first))
        times = count // planes
        if frames.shape and "Z" in (axes := frames.layout.axes or ""):
            planes = frames.shape[axes.index("Z")]
        try:
            _, _, channels, dtype = frames.pixel_format(first)
        except UnreadableImageError:
            return _Stack(1, planes, times)
        return _Stack(1 if channels == 3 and dtype == np.uint8 else channels, planes, times)


def _stored_stack(path: Path | None) -> _Stack | None:
    if path is None or path.suffix.lower() not in (".tif", ".tiff"):
        return None
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            sizes = dict(zip(tiff.series[0].axes, tiff.series[0].shape, strict=True))
    except (OSError, ValueError, IndexError):
        return None
    return _Stack(sizes.get("C", 1), sizes.get("Z", 1), sizes.get("T", sizes.get("I", sizes.get("Q", 1))))
