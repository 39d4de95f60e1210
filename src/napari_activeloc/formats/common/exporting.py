"""What every writer draws on: the frames that the format may hold, with their boxes clipped."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.formats.common.importing import fitted
from napari_activeloc.formats.common.records import Exported, FrameBoxes, Status
from napari_activeloc.images.base import FrameInfo, FrameKey, Frames

MAKER = "napari-activeloc"
Tracks = Mapping[Any, int]
"""The track of each (frame, box)."""
PROJECTED = -1
"""The z of a frame that is the projection of all planes."""

_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]')
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)


class Page(NamedTuple):
    """One frame of an export."""

    frame: int
    name: str
    key: FrameKey
    info: FrameInfo
    """0×0 for an unreadable image, which training formats never get."""
    status: Status
    boxes: list[Box]
    tracks: list[int]
    """One for each box. A box that is in no track is one by itself."""


@dataclass
class Export:
    frames: Frames
    classes: list[str]
    tracks: Tracks
    result: Exported
    progress: Progress
    per_image: bool = False
    """Whether each image, stack or video gets a file of its own."""
    _stems: set[str] = field(default_factory=set)

    def pages(self, annotated: Iterable[FrameBoxes], complete_only: bool) -> Iterator[Page]:
        every_class = frozenset(self.classes)
        for item in annotated:
            self.progress(item.frame / len(self.frames))
            name = self.frames.name(item.frame)
            if unknown := {box.label for box in item.boxes} - every_class:
                raise ActiveLocError(f"{name} has a box of the unknown class {min(unknown)!r}.")
            unchecked = every_class - item.checked
            status: Status = (
                "draft" if unchecked - item.predicted else "predicted" if unchecked else "checked"
            )
            if complete_only and status == "draft":
                self.result.left_out[name] = "not checked for " + ", ".join(
                    sorted(unchecked - item.predicted)
                )
                continue
            try:
                info = self.frames.info(item.frame)
                cut = [
                    (box, inside) for box in item.boxes if (inside := fitted(box, info.width, info.height))
                ]
            except UnreadableImageError as error:
                if complete_only:
                    self.result.left_out[name] = str(error)
                    continue
                info, cut = FrameInfo(0, 0), [(box, box) for box in item.boxes]
            boxes = [inside for _, inside in cut]
            tracks = [self.tracks.get((item.frame, box)) or next(self._new_tracks) for box, _ in cut]
            self.result.frames += 1
            self.result.boxes += len(boxes)
            yield Page(item.frame, name, self.frames.key(item.frame), info, status, boxes, tracks)

    def leave_out(self, page: Page, reason: str) -> None:
        self.result.frames -= 1
        self.result.boxes -= len(page.boxes)
        self.result.left_out[page.name] = reason

    def stem(self, key: FrameKey, with_plane: bool = True) -> str:
        """A name for a file about this frame or image, like the image's, and unlike any given before."""
        root = self.frames.root
        path = PurePosixPath(key.file or (root.name if root else "frame"))
        stem = safe_name("_".join([*path.parent.parts, path.stem]))
        if with_plane:
            stem += f"_t{key.t:06}" * self.has_times(key.file) + f"_z{key.z:03}" * self.has_planes(key.file)
        unique, copy = stem, 0
        while unique.casefold() in self._stems:
            copy += 1
            # The count of names so far is new at once, however many images share this one.
            unique = (
                f"{stem}_{safe_name(path.suffix[1:])}" if copy == 1 else f"{stem}_{len(self._stems) + copy}"
            )
        self._stems.add(unique.casefold())
        return unique

    @cached_property
    def _new_tracks(self) -> Iterator[int]:
        return count(max(self.tracks.values(), default=0) + 1)

    @cached_property
    def is_one_file(self) -> bool:
        return self.frames.key(0).file == self.frames.key(len(self.frames) - 1).file

    def has_planes(self, file: str) -> bool:
        return self.frames.find(FrameKey(file, 0, 1)) is not None

    def has_times(self, file: str) -> bool:
        return self._at_time(file, 1) is not None

    def number_in_file(self, page: Page) -> int:
        return page.frame - (self._at_time(page.key.file, 0) or 0)

    def _at_time(self, file: str, t: int) -> int | None:
        frame = self.frames.find(FrameKey(file, t))
        return self.frames.find(FrameKey(file, t, PROJECTED)) if frame is None else frame


def safe_name(text: str) -> str:
    """A file name that is legal on every system, is not hidden, and names no other folder."""
    name = _UNSAFE.sub("_", text).encode()[-150:].decode(errors="ignore").strip(". ") or "_"
    return "_" + name if _RESERVED_ON_WINDOWS.match(name) else name


def short(value: float) -> float:
    """To a millionth, and without `.0`."""
    value = round(float(value), 6)
    return int(value) if value.is_integer() else value


def is_predicted(box: Box) -> bool:
    return box.origin == "predicted"
