"""Frames as other programs see them: places in a file, along the file's own axes.

A project may call a file's z axis time, project its planes, or take its positions one after another.
ImageJ and QuPath know nothing of that, so positions are translated on the way out and in.
"""

from __future__ import annotations

import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images import Frames

_UNNAMED = "iq"
"""tifffile's letters, in lower case, for an axis of unknown meaning."""


class StackPosition(NamedTuple):
    """A channel, plane and time point in a file, from 0."""

    c: int = 0
    z: int = 0
    t: int = 0


class Located(NamedTuple):
    """Where a file's mark lies in the project."""

    frame: int
    plane: int | None = None
    """Which plane of the frame's time point the mark is in, if the file says."""


class _OwnAxes(NamedTuple):
    """A file's sizes, and its names (c, z or t) for the axes that the project takes for time and for z."""

    sizes: StackPosition
    time_axis: str = "t"
    plane_axis: str = "z"


def source_file(frames: Frames, frame: int) -> Path | None:
    return None if frames.root is None else frames.root / frames.key(frame).file


class Stack:
    """What another program opens as one image: a still, a video, a stack, or one position of a file."""

    def __init__(self, frames: Frames, members: list[int], number: int = 0) -> None:
        self._frames = frames
        self.members = members
        """Its frames, by time and then by z."""
        self.number = number
        """Among the positions of its file."""
        self.file = frames.key(members[0]).file
        self._frames_at_a_time = len(frames.planes(members[0]))
        self.times = len(members) // self._frames_at_a_time

    @cached_property
    def planes(self) -> int:
        """Of each time point, also where the project joins them into one frame."""
        frames = self._frames
        is_joined = frames.key(self.members[0]).z < 0
        if not is_joined:
            return self._frames_at_a_time
        if frames.layout.z == "volume":
            with suppress(UnreadableImageError):
                return frames.info(self.members[0]).depth
        # A projection does not say how deep it is. A TIFF file does, and no stack is deeper than the grid.
        axes = frames.layout.axes or ""
        shape = tuple(self._stored_axes.values())
        return shape[axes.index("Z")] if "Z" in axes and len(shape) == len(axes) else frames.grid_shape.z

    @property
    def sizes(self) -> StackPosition:
        return self._own_axes.sizes

    @property
    def time_axis(self) -> str:
        """What the file calls the project's time axis: c, z or t."""
        return self._own_axes.time_axis

    @property
    def plane_axis(self) -> str:
        return self._own_axes.plane_axis

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is a video or a run of pages, which ImageJ counts in slices whatever they stand for."""
        is_file = self._frames.root is not None
        names_its_axes = bool(self._stored_axes) and self._stored_axes.keys().isdisjoint(_UNNAMED)
        return is_file and not names_its_axes and self.sizes.c == 1 and 1 in (self.sizes.z, self.sizes.t)

    def position(self, frame: int, plane: int | None = None) -> StackPosition:
        """Where the file has this frame. `plane` counts only in a frame that joins several."""
        t, z = divmod(frame - self.members[0], self._frames_at_a_time)
        if self._frames_at_a_time == 1:
            z = min(max(plane or 0, 0), self.planes - 1)
        indices = {self.time_axis: t, self.plane_axis: z}
        return StackPosition(**indices)

    def slice_number(self, position: StackPosition) -> int:
        """As ImageJ counts, but from 0: through channels, then z, then time."""
        return position.c + self.sizes.c * (position.z + self.sizes.z * position.t)

    def locate_slice(self, number: int) -> Located | None:
        moment, c = divmod(number, self.sizes.c)
        t, z = divmod(moment, self.sizes.z)
        return self.locate_position(t, z, c)

    def locate_position(self, t: int | None, z: int | None, c: int | None = None) -> Located | None:
        """From the file's own axes."""
        own = self._own_axes
        if own.sizes.z == 1 or own.sizes.t == 1:  # Programs disagree on whether a lone axis is time or z.
            if t and z:
                return None
            index = t if t or z is None else z
            t, z = (index, None) if own.sizes.z == 1 else (None, index)
            if index and own.sizes.z == own.sizes.t == 1:
                return None
        indices = {"t": t, "z": z, "c": c}
        return self.locate(indices[own.time_axis], indices[own.plane_axis])

    def locate(self, t: int | None, z: int | None) -> Located | None:
        """From the project's axes. With no `z`, the frame is the time point's first."""
        if t is None and self.times == 1:
            t = 0
        if t is None or not (0 <= t < self.times and 0 <= (z or 0) < self.planes):
            return None
        index = t * self._frames_at_a_time + ((z or 0) if self._frames_at_a_time > 1 else 0)
        return Located(self.members[index], z)

    @cached_property
    def _own_axes(self) -> _OwnAxes:
        # A plain run of pages is time to Bio-Formats, and so to QuPath.
        stored = {"t" if axis in _UNNAMED else axis: size for axis, size in self._stored_axes.items()}
        sizes = StackPosition(*(stored.get(axis, 1) for axis in "czt"))
        # The project's letters stand for the file's axes, one for one.
        letters = self._frames.layout.axes or ""
        if len(letters) == len(stored) + 1:
            letters = letters.replace("P", "")
        own_names = dict(zip(letters, stored, strict=True)) if len(letters) == len(stored) else {}
        candidates = [(own_names.get("T"), own_names.get("Z")), ("t", "z"), ("z", "t")]
        for time_axis, plane_axis in candidates:
            spare = [axis for axis in "ztc" if axis not in (time_axis, plane_axis) and axis not in stored]
            time_axis = time_axis or (spare.pop() if spare else "")
            plane_axis = plane_axis or (spare.pop() if spare else "")
            has_sizes = (stored.get(time_axis, 1), stored.get(plane_axis, 1)) == (self.times, self.planes)
            if stored and has_sizes and {time_axis, plane_axis} <= set("czt"):
                return _OwnAxes(sizes, time_axis, plane_axis)
        return _OwnAxes(StackPosition(self._channels(), self.planes, self.times))

    @cached_property
    def _stored_axes(self) -> dict[str, int]:
        """The size of each axis of a TIFF file, in order and in lower case. Nothing for any other file."""
        import tifffile

        path = source_file(self._frames, self.members[0])
        if path is None or path.suffix.lower() not in (".tif", ".tiff"):
            return {}
        try:
            with tifffile.TiffFile(path) as tiff:
                series = tiff.series[0]
                axes = series.axes.lower()
                shape = series.shape
        except (OSError, ValueError, IndexError):
            return {}
        is_understood = re.fullmatch(f"[cztyxs]+|[{_UNNAMED}]yxs?", axes)
        return dict(zip(axes, shape, strict=True)) if is_understood else {}

    def _channels(self) -> int:
        try:
            pixel_format = self._frames.pixel_format(self.members[0])
        except UnreadableImageError:
            return 1
        is_colour = pixel_format.channels == 3 and pixel_format.dtype == np.uint8
        return 1 if is_colour else pixel_format.channels


class Stacks:
    """All the stacks of a collection."""

    def __init__(self, frames: Frames) -> None:
        members: dict[tuple[str, int], list[int]] = defaultdict(list)
        for frame in range(len(frames)):
            first_file = frames.key(frames.planes(frame).start).file
            members[first_file, frames.grid_index(frame).field].append(frame)
        self.count = len(members)
        self.by_file: dict[str, list[Stack]] = defaultdict(list)
        """Also by the files of further channels and planes. A file with positions has a stack for each."""
        self.plane_of_file: dict[str, int] = {}
        """For stacks that are joined from a file for each plane."""
        self._by_frame: dict[int, Stack] = {}
        for (first_file, _), its_frames in members.items():
            stack = Stack(frames, its_frames, len(self.by_file[first_file]))
            self._by_frame |= dict.fromkeys(its_frames, stack)
            planes = frames.planes(its_frames[0])
            files = {file: z for z, frame in enumerate(planes) for file in frames.files(frame)}
            for file in files:
                self.by_file[file].append(stack)
            if frames.key(planes[-1]).file != first_file:
                self.plane_of_file |= files
        self.are_stills = self.count == len(frames) and frames.grid_shape.z == 1

    def of(self, frame: int) -> Stack:
        return self._by_frame[frame]
