"""The implementation of `Frames`: sources, cut into frames by a layout."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.images.base import (
    FrameInfo,
    FrameKey,
    FramePlace,
    Frames,
    GridIndex,
    MissingChannel,
    PassedOver,
    PixelFormat,
)
from napari_activeloc.images.files import FileSet
from napari_activeloc.images.grouping import FileGroup, Grouping, first_file, group_files
from napari_activeloc.images.layout import Layout, describe_shape, same_image_axes
from napari_activeloc.images.limits import check_frame_count
from napari_activeloc.images.names import NamePart
from napari_activeloc.images.numbering import Address, Numbering
from napari_activeloc.images.plane_reader import PlaneReader
from napari_activeloc.images.pyramids import window_of
from napari_activeloc.images.readers import printable
from napari_activeloc.images.source import Header, SourceMetadata, SourceSet, StagePosition
from napari_activeloc.images.source_spec import relative

_Z_OF_WHOLE_STACK = {"max": -1, "volume": -2}
"""In a frame's key, so that work on a plane, a projection and a volume is never mixed up."""
_SINGLE_PICTURE = Header("YX", (1, 1))
_ONE_SINGLE_PICTURE = (_SINGLE_PICTURE,)
_FIELDS_TRIED_FOR_NAMES = 20
# Stored fingerprints depend on the next four, so they cannot be tuned.
_MOST_HASHED_PIXELS = 32_000_000
_HASHED_PLANES = 5
_PATCHES_A_SIDE = 4
_PATCH_SIDE = 256


class SourceFrames(Frames):
    """Frames from a set of sources: `group_files` joins them, `Numbering` counts, `PlaneReader` reads."""

    spec_version = 3
    most_hashed_pixels: float = _MOST_HASHED_PIXELS

    def __init__(self, sources: SourceSet, layout: Layout) -> None:
        self.sources = sources
        self._asked = layout
        with closing(sources):  # until a frame is asked for, no file is held open
            self._groups, self._name_parts, has_named_times = self._group_files()
        # Where time is in the names, or volumes are asked for, the pages of a plain stack are planes.
        has_named_planes = any(len(group.planes) > 1 for group in self._groups)
        self._pages_are_planes = (layout.z == "volume" or has_named_times) and not has_named_planes
        self._as_asked = cache(self._with_asked_axes)
        self._layout = self._layout_in_use()
        self._numbering = Numbering(self._groups, list(map(self._position_headers, self._groups)), layout)
        self._reader = PlaneReader(sources, self._groups, self._as_asked)
        if sources.lone and not sources.is_video(0):
            with closing(sources):
                self._reader.header(Address(0, 0, 0, 0))  # input past the limits is refused at once

    @property
    def root(self) -> Path | None:
        return self.sources.root

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def shape(self) -> tuple[int, ...] | None:
        header = self.sources.headers[0]
        return header.shape if header and self.sources.lone else None

    @property
    def passed_over(self) -> Sequence[PassedOver]:
        return self.sources.passed_over

    @cached_property
    def missing_channels(self) -> Sequence[MissingChannel]:
        return [
            MissingChannel(label, printable(self.sources.names[first_file(plane)]))
            for group in self._groups
            for plane in group.planes
            if None in plane
            for number, label in zip(plane, group.channel_labels, strict=True)
            if number is None
        ]

    @property
    def name_parts(self) -> Sequence[NamePart]:
        return self._name_parts

    @property
    def uses_playback_time(self) -> bool:
        return self._asked.interval_s is None and any(self.sources.is_video(g.first) for g in self._groups)

    @property
    def grid_shape(self) -> GridIndex:
        return self._numbering.grid_shape

    def __len__(self) -> int:
        return len(self._numbering)

    def key(self, frame: int) -> FrameKey:
        address = self._numbering.address(frame)
        group = self._groups[address.group]
        t = address.p * self._header(group).size("T") + address.t
        if self._asked.z != "planes" and self._numbering.block(address).depth > 1:
            z = _Z_OF_WHOLE_STACK[self._asked.z]
        else:
            z = address.z if len(group.planes) == 1 else 0
        return FrameKey(printable(self.sources.names[self._file_of(address)]), t, z)

    def find(self, key: FrameKey) -> int | None:
        name, t, z = key
        if name not in self._planes_by_file:
            return None
        group, plane = self._planes_by_file[name]
        p, t = divmod(t, self._header(self._groups[group]).size("T"))
        frame = self._numbering.frame(Address(group, p, t, plane + max(z, 0)))
        return frame if frame is not None and self.key(frame) == tuple(key) else None

    def name(self, frame: int) -> str:
        address = self._numbering.address(frame)
        header = self._header(self._groups[address.group])
        within = []
        if header.size("P") * header.size("T") > 1:
            within.append(f"t={address.p * header.size('T') + address.t}")
        if header.size("Z") > 1 and self._asked.z == "planes":
            within.append(f"z={address.z}")
        title = self.sources.title(self._file_of(address))
        return f"{title} [{' '.join(within)}]" if within else title

    def files(self, frame: int) -> list[str]:
        planes = self._files_by_plane(self._numbering.address(frame))
        return [printable(self.sources.names[n]) for plane in planes for n in plane if n is not None]

    def place(self, frame: int) -> FramePlace:
        address = self._numbering.address(frame)
        group = self._groups[address.group]
        # A field has one folder and one name, even if each of its times has a folder of its own.
        first = self._groups[self._numbering.address(self._numbering.times(frame).start).group]
        has_positions = self._header(group).size("P") > 1
        stated = self._stated_positions(group)
        position = stated[address.p] if stated else StagePosition()
        named = group.named
        # One file of a set is read for them all, so its name says nothing of the other files' wells.
        if named.well and has_positions and self.sources.has_companions(group.first):
            named = named._replace(well=None, site=None)
        # A lone image's name in the metadata is often a stale copy of its file's name.
        if not position.well or (named.well and not position.plate and not has_positions):
            position = position._replace(well=named.well, site=position.site or named.site)
        if has_positions and position.well and not position.site:
            position = position._replace(site=str(address.p + 1))
        is_site = named.site is not None and not has_positions and not self.sources.lone
        sample = named.sample if is_site else self.sources.title(first.first).rpartition("/")[2]
        is_whole_stack = self._asked.z != "planes" and self._numbering.block(address).depth > 1
        return FramePlace(
            plate=position.plate or named.plate,
            well=position.well,
            site=position.site,
            time=self.grid_index(frame).time,
            z=None if is_whole_stack else address.z,
            channels=self.channel_names,
            position=address.p if has_positions else None,
            position_name=position.name,
            folder=printable(first.named.folder),
            sample=sample or "images",
        )

    def sequence(self, frame: int) -> range:
        return self._numbering.sequence(frame)

    def planes(self, frame: int) -> range:
        return self._numbering.planes(frame)

    def grid_index(self, frame: int) -> GridIndex:
        return self._numbering.grid_index(frame)

    def frame_in_grid(self, index: GridIndex) -> int | None:
        return self._numbering.frame_in_grid(index)

    def position(self, frame: int) -> dict[str, int]:
        _, *indices = self._numbering.address(frame)
        if not self.sources.lone:
            return {"T": frame}
        return {axis: at for axis, at in zip("PTZ", indices, strict=True) if axis in self._frame_axes}

    def frame_at(self, position: Mapping[str, int]) -> int | None:
        if not self.sources.lone:
            return position.get("T", 0) if 0 <= position.get("T", 0) < len(self) else None
        p, t, z = (position.get(axis, 0) if axis in self._frame_axes else 0 for axis in "PTZ")
        return self._numbering.frame(Address(0, p, t, z))

    def read(self, frame: int, region: Sequence[float] | None = None, level: int = 0) -> np.ndarray:
        if self._asked.z != "volume":
            return self.read_plane(frame, 0, region, level)
        address = self._numbering.address(frame)
        depth = self._numbering.block(address).depth
        self._reader.check_size(address, window_of(region, self._reader.header(address).levels, level), depth)
        first = self._reader.read(address, 1, region, level)
        volume = np.empty((depth, *first.shape), first.dtype)
        volume[0] = first
        for z in range(1, depth):
            plane_address = address._replace(z=z)
            if self._reader.header(plane_address).format[:3] != self._reader.header(address).format[:3]:
                raise UnreadableImageError(f"Cannot read {self.name(frame)}. Its planes differ in size.")
            volume[z] = self._reader.read(plane_address, 1, region, level)
        return volume

    def read_plane(
        self, frame: int, z: int, region: Sequence[float] | None = None, level: int = 0
    ) -> np.ndarray:
        address = self._numbering.address(frame)
        depth = self._depth(address)
        if not hasattr(z, "__index__") or not 0 <= z < depth:
            raise ActiveLocError(
                f"There is no plane {z!r}: the frame's planes are numbered 0 to {depth - 1}."
            )
        projected = self._numbering.block(address).depth if self._asked.z == "max" else 1
        return self._reader.read(address._replace(z=address.z + int(z)), projected, region, level).copy()

    def downsamples(self, frame: int) -> tuple[float, ...]:
        return tuple(level.downsample for level in self._reader.header(self._numbering.address(frame)).levels)

    def pixel_format(self, frame: int) -> PixelFormat:
        return self._reader.header(self._numbering.address(frame)).format

    def info(self, frame: int) -> FrameInfo:
        address = self._numbering.address(frame)
        header = self._reader.header(address)
        pixel_um = self._asked.pixel_um or header.metadata.pixel_um
        has_planes = self._numbering.block(address).depth > 1
        return FrameInfo(
            width=header.format.width,
            height=header.format.height,
            pixel_um=(pixel_um, pixel_um) if isinstance(pixel_um, int | float) else pixel_um,
            time_s=self._time_s(frame, address, header.metadata),
            depth=self._depth(address),
            z_step_um=self._asked.z_step_um or (header.metadata.z_step_um if has_planes else None),
            absent_channels=self._absent_channels(address, header.channels_by_file),
        )

    def fingerprint(self, frame: int) -> str:
        digest = self._reader.digest(self._numbering.address(frame))
        if digest is None:
            hashed = hashlib.sha256()
            for pixels in self._fingerprint_samples(frame):
                hashed.update(f"{pixels.shape}{pixels.dtype}".encode())
                hashed.update(pixels.data)
            digest = hashed.hexdigest()
        return digest[:32]

    @cached_property
    def channel_names(self) -> tuple[str, ...]:
        for group in range(min(len(self._groups), _FIELDS_TRIED_FOR_NAMES)):
            with suppress(UnreadableImageError):
                header = self._reader.header(Address(group, 0, 0, 0))
                count = header.format.channels
                numbered = ("grey",) if count == 1 else tuple(f"channel {n + 1}" for n in range(count))
                return header.metadata.channel_names or numbered
        return ("grey",)

    def source_spec(self, base: Path) -> dict[str, Any]:
        files = self.sources
        version = self.spec_version
        if not isinstance(files, FileSet):
            layout = self._layout.model_dump(mode="json")
            return {"version": version, "kind": "array", "layout": layout, "shape": list(self.shape or ())}
        return {
            "version": version,
            "kind": files.selection.kind,
            "layout": self._asked.model_dump(mode="json"),
            "absolute": str(files.root),
            "relative": relative(files.root, base),
            "names": list(files.selection.listed),
            "stamps": {name: list(stamp) for name, stamp in files.survey.stamps.items()},
            "stacks": {name: stack.model_dump(mode="json") for name, stack in files.survey.stacks.items()},
        }

    def close(self) -> None:
        self.sources.close()
        self._reader.clear()

    def _group_files(self) -> Grouping:
        return group_files(self.sources, self._asked)

    @cached_property
    def _planes_by_file(self) -> dict[str, tuple[int, int]]:
        """The group and the plane that a key's file stands for."""
        return {
            printable(self.sources.names[first_file(channels)]): (number, plane)
            for number, group in enumerate(self._groups)
            for plane, channels in enumerate(group.planes)
        }

    @cached_property
    def _frame_axes(self) -> set[str]:
        return set(self._layout.axes or "") & set("PTZ" if self._asked.z == "planes" else "PT")

    def _with_asked_axes(self, header: Header) -> Header:
        axes = self._asked.axes
        if axes and same_image_axes(axes, header.axes):
            return Header(axes, header.shape)
        if self._pages_are_planes and header.time_is_guessed and "Z" not in header.axes:
            return Header(header.axes.replace("T", "Z"), header.shape)
        return header

    def _layout_in_use(self) -> Layout:
        stacks = {n: self._as_asked(header) for n, header in enumerate(self.sources.headers) if header}
        in_use = {header.axes for header in stacks.values()}
        if self._asked.axes and stacks and self._asked.axes not in in_use:
            number, header = next(iter(stacks.items()))
            raise ActiveLocError(
                f"The axes {self._asked.axes} do not fit {self.sources.title(number)}, "
                f"which is {describe_shape(header.shape)} ({header.axes})."
            )
        return self._asked.model_copy(update={"axes": in_use.pop()}) if len(in_use) == 1 else self._asked

    def _header(self, group: FileGroup) -> Header:
        header = self.sources.headers[group.first]
        return _SINGLE_PICTURE if header is None else self._as_asked(header)

    def _stated_positions(self, group: FileGroup) -> Sequence[StagePosition]:
        """None, if the user has given the axis of the positions another meaning."""
        stored = self.sources.headers[group.first]
        positions = self.sources.positions(group.first)
        header = self._header(group)
        is_same_axis = stored is not None and stored.axes.find("P") == header.axes.find("P")
        return positions if is_same_axis and len(positions) == header.size("P") else ()

    def _position_headers(self, group: FileGroup) -> Sequence[Header]:
        header = self._header(group)
        if header is _SINGLE_PICTURE:
            return _ONE_SINGLE_PICTURE
        check_frame_count(header.size("P"))
        stated = [header._replace(shape=one.shape or header.shape) for one in self._stated_positions(group)]
        return stated or [header] * header.size("P")

    def _file_of(self, address: Address) -> int:
        group = self._groups[address.group]
        return first_file(group.planes[address.z]) if len(group.planes) > 1 else group.first

    def _files_by_plane(self, address: Address) -> Sequence[Sequence[int | None]]:
        planes = self._groups[address.group].planes
        return [planes[address.z]] if self._asked.z == "planes" and len(planes) > 1 else planes

    def _absent_channels(self, address: Address, channels_by_file: Sequence[int]) -> tuple[int, ...]:
        is_absent = [None in files for files in zip(*self._files_by_plane(address), strict=True)]
        return tuple(np.flatnonzero(np.repeat(is_absent, channels_by_file)).tolist())

    def _depth(self, address: Address) -> int:
        return self._numbering.block(address).depth if self._asked.z == "volume" else 1

    def _time_s(self, frame: int, address: Address, metadata: SourceMetadata) -> float | None:
        """By the user's interval, else by the file's own times, else by its name or its clock."""
        interval_s = self._asked.interval_s
        if self._numbering.block(address).times > 1:
            return interval_s * address.t if interval_s else metadata.time_s(address.t)
        group = self._groups[address.group]
        times = self._numbering.times(frame)
        if interval_s and (self._asked.ordered or len(times) > 1):
            if group.intervals is None or len(times) == 1:
                return interval_s * times.index(frame)
            return interval_s * group.intervals
        if len(times) == 1:
            return None
        if group.clock_s is not None or metadata.acquired_s is None:
            return group.clock_s
        with suppress(UnreadableImageError):
            start_s = self._reader.header(self._numbering.address(times.start)).metadata.acquired_s
            if start_s is not None and (metadata.acquired_s > start_s or frame == times.start):
                return round(metadata.acquired_s - start_s, 6)
        return None

    def _fingerprint_samples(self, frame: int) -> Iterator[np.ndarray]:
        """The whole of a small frame. Of a volume a few planes, and of a large frame a grid of patches."""
        height, width, *_ = self.pixel_format(frame)
        depth = self._depth(self._numbering.address(frame))
        planes = np.unique(np.linspace(0, depth - 1, _HASHED_PLANES).round().astype(int)).tolist()
        if height * width <= self.most_hashed_pixels:
            yield from (self.read_plane(frame, z) for z in planes)
            return
        yield np.array([depth, height, width], np.int64)
        for row, column in np.ndindex(_PATCHES_A_SIDE, _PATCHES_A_SIDE):
            top = (2 * row + 1) * height // (2 * _PATCHES_A_SIDE)
            left = (2 * column + 1) * width // (2 * _PATCHES_A_SIDE)
            yield self.read_plane(frame, depth // 2, (left, top, left + _PATCH_SIDE, top + _PATCH_SIDE))
