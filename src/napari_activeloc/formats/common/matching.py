"""Which frame an annotation file means."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from napari_activeloc.boxes import Edges
from napari_activeloc.formats.common.names import FileNames
from napari_activeloc.formats.common.stacks import Located, Stack, Stacks
from napari_activeloc.images import Frames, GridIndex

_PLANE_IN_NAME = re.compile(r"(.+) \[(?=[tz])(?:t=(\d{1,9}))? ?(?:z=(\d{1,9}))?\]", re.DOTALL)
# A bare number, or CVAT's name for a frame of a video.
_FRAME_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0*)?|(?:.*/)?frame_(\d{6})(?:\.\w+)?")
_ROI_SET_ENDING = re.compile(r"[-_ ]roi(s|set)$", re.IGNORECASE)


class FrameRef(NamedTuple):
    """A frame as a file refers to it. Everything counts from 0, and None means that the file does not say."""

    image: str = ""
    t: int | None = None
    z: int | None = None
    c: int | None = None
    """These three are along the image file's own axes, unless `project_axes` is set."""
    number: int | None = None
    """Among the time points of `image`, or the frames of the whole collection."""
    slice: int | None = None
    """As ImageJ counts: through channels, then z, then time."""
    project_axes: bool = False
    is_hint: bool = False
    """Whether `image` is only the annotation file's own name, which need not be an image's."""
    fallback: str = ""
    """A second name for the image, tried if the first fits none."""
    is_anchor: bool = False
    """Whether `image` is the frame that an export of ours wrote a mark on. The mark is now `offset` frames
    further on, or else at the position given, in the same stack."""
    offset: int | None = None
    region: Edges | None = None
    """The part of the frame that the file's picture shows, if that is a tile."""

    def __str__(self) -> str:
        name = self.image
        if self.is_hint or PureWindowsPath(name).root:
            name = self.fallback or PurePosixPath(name).name
        indices = {"t": self.t, "z": self.z, "frame": self.number, "moved by": self.offset or None}
        indices["slice"] = None if self.slice is None else self.slice + 1
        position = " ".join(f"{axis}={value}" for axis, value in indices.items() if value is not None)
        return f"{name} [{position}]".strip() if position else name or "marks with no image or frame"


def named_after(path: Path) -> FrameRef:
    """For a file that names no image: `a/cells_RoiSet.zip` may be meant for `cells.tif`."""
    return FrameRef((path.parent / _ROI_SET_ENDING.sub("", path.stem)).as_posix(), is_hint=True)


def image_of(path: Path, named: str) -> FrameRef:
    """For a file about one image. Its own name comes first: the one inside goes stale on renaming."""
    inside = PureWindowsPath(named)  # It splits at either slash.
    name = inside.name if inside.stem == path.stem else path.stem
    return FrameRef((path.parent / name).as_posix(), fallback=named)


class FrameMatcher:
    """Finds frames by name first, and then by their position in the file of that name."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self.stacks = Stacks(frames)
        self._is_one_file = self.stacks.of(0).file == self.stacks.of(len(frames) - 1).file
        self._by_name = {frames.name(frame): frame for frame in range(len(frames))}
        self._file_names = FileNames(self.stacks.by_file.keys(), frames.root)

    def names_an_image(self, name: str) -> bool:
        return bool(self._file_names.match([name]))

    def match(self, refs: Collection[FrameRef]) -> dict[FrameRef, Located]:
        """Those that have a frame, and only one. They go together, because names compete for files."""
        found = self._match(refs)
        taken = {located.frame for located in found.values()}
        retries = {ref: FrameRef(ref.fallback) for ref in refs if ref.fallback and ref not in found}
        second = self._match(set(retries.values()))
        claims = Counter(second[retry].frame for retry in retries.values() if retry in second)
        for ref, retry in retries.items():
            if retry in second and second[retry].frame not in taken and claims[second[retry].frame] == 1:
                found[ref] = second[retry]
        return found

    def _match(self, refs: Collection[FrameRef]) -> dict[FrameRef, Located]:
        parsed = {ref: self._parse_name(ref) for ref in refs}
        files = self._file_names.match({ref.image for ref in parsed.values() if ref.image})
        # Files that are named after no image cannot all be about the same one.
        is_one_hint = len({ref.image for ref in refs if ref.is_hint}) == 1
        root_name = self._frames.root and self._frames.root.name
        found = {}
        for ref, meant in parsed.items():
            located: Located | None = None
            # A still is known by its name, whatever time point a table gives beside it.
            if ref.image in self._by_name and not ref.is_hint and (ref.slice is None or ref.is_anchor):
                located = self._at_named_frame(self._by_name[ref.image], ref)
            elif meant.image in files:
                located = self._in_file(files[meant.image], meant)
            elif meant.image in ("", root_name) or (meant.is_hint and is_one_hint):
                located = self._in_collection(meant)
            if located and ref.is_anchor:
                located = self._moved(located.frame, ref)
            if located:
                found[ref] = located
        return found

    def _parse_name(self, ref: FrameRef) -> FrameRef:
        """Takes the position out of a name such as `cells.tif [t=3]`, or a video frame's number."""
        if ref.is_hint or (ref.image and ref.image in self.stacks.by_file):
            return ref
        if named := _PLANE_IN_NAME.fullmatch(ref.image):
            t, z = (None if index is None else int(index) for index in named.groups()[1:])
            return FrameRef(named[1], t, z, project_axes=True)
        numbered = _FRAME_NUMBER.fullmatch(ref.image)
        is_one_movie = self._is_one_file and len(self._frames) > 1
        if numbered and is_one_movie and ref.t is None and ref.number is None:
            return FrameRef(number=int(numbered[1] or numbered[2]))
        return ref

    def _at_named_frame(self, frame: int, ref: FrameRef) -> Located:
        planes = self._frames.planes(frame)
        return Located(frame, planes.index(frame) if len(planes) > 1 else ref.z)

    def _moved(self, anchor: int, ref: FrameRef) -> Located | None:
        if ref.offset is not None:
            frame = anchor + ref.offset
            return self._at_named_frame(frame, ref) if 0 <= frame < len(self._frames) else None
        if ref.t is ref.z is ref.c is ref.slice is None:
            return self._at_named_frame(anchor, ref)
        return self._in_stack(self.stacks.of(anchor), ref)

    def _in_collection(self, ref: FrameRef) -> Located | None:
        if self._is_one_file:
            return self._in_stacks(self.stacks.by_file[self.stacks.of(0).file], ref)
        if self._frames.grid_shape.field == 1 and not self.stacks.are_stills:
            # A file for each time point, which the other program opened as one hyperstack.
            t = ref.number if ref.t is None else ref.t
            frame = None if t is None else self._frames.frame_in_grid(GridIndex(0, t, 0))
            return None if frame is None else self.stacks.of(frame).locate(None, ref.z)
        if not self.stacks.are_stills:
            return None  # Each stack has a frame of that number.
        # Stills that the other program opened as one sequence.
        index = ref.slice if ref.number is None else ref.number
        if index is None and not ref.z and (ref.project_axes or not ref.image):
            index = ref.t
        return Located(index, ref.z) if index is not None and 0 <= index < len(self._frames) else None

    def _in_file(self, file: str, ref: FrameRef) -> Located | None:
        stacks = self.stacks.by_file[file]
        if file in self.stacks.plane_of_file:
            t = ref.number if ref.t is None else ref.t
            return stacks[0].locate(t if stacks[0].times > 1 else None, self.stacks.plane_of_file[file])
        return self._in_stacks(stacks, ref)

    def _in_stacks(self, stacks: list[Stack], ref: FrameRef) -> Located | None:
        """Among the positions of one file."""
        if len(stacks) == 1:
            return self._in_stack(stacks[0], ref)
        # Our own names and numbers run on through a file's positions. Other programs' begin anew in each.
        time = ref.t if ref.project_axes and ref.t is not None else ref.number
        if time is None:
            return None
        position, t = divmod(time, stacks[0].times)
        return stacks[position].locate(t, ref.z) if 0 <= position < len(stacks) else None

    def _in_stack(self, stack: Stack, ref: FrameRef) -> Located | None:
        if ref.t is None and ref.z is None:
            if ref.slice is not None:
                return stack.locate_slice(ref.slice)
            if ref.c is not None:  # The project may take the file's channels for time.
                return stack.locate_position(None, None, ref.c)
            is_z_stack = stack.times == 1 and stack.planes > 1
            return stack.locate(None, ref.number) if is_z_stack else stack.locate(ref.number, None)
        if not ref.project_axes:
            return stack.locate_position(ref.t, ref.z, ref.c)
        # A file that was written for another layout may have the two the other way round.
        return stack.locate(ref.t, ref.z) or stack.locate_position(ref.t, ref.z)
