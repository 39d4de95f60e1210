"""The one implementation of `Frames`: sources, cut into frames by a layout."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.images.base import FrameInfo, FrameKey, Frames, PixelFormat
from napari_activeloc.images.cache import FrameCache
from napari_activeloc.images.files import Files, printable
from napari_activeloc.images.layout import Layout, describe_shape, same_image_axes
from napari_activeloc.images.limits import check_frame_size
from napari_activeloc.images.numbering import Address, Numbering
from napari_activeloc.images.source import ALL, Header, Index, Source, Sources, pixel_format
from napari_activeloc.images.source_spec import relative

_PROJECTED = -1
_FILES_TRIED_FOR_NAMES = 20


class SourceFrames(Frames):
    def __init__(self, sources: Sources, layout: Layout) -> None:
        self.sources, self._asked = sources, layout
        self._headers = [header and self._as_asked(header) for header in sources.headers]
        self._numbering = Numbering(sources.names, self._headers, layout)
        self._cache = FrameCache()
        self._remembered = lru_cache(256)(self._read_header)  # or it would wait for another thread's decoding
        stacks = [header for header in self._headers if header]
        in_use = {header.axes for header in stacks}
        if layout.axes and stacks and layout.axes not in in_use:
            raise ActiveLocError(
                f"The axes {layout.axes} do not fit {sources.title(self._headers.index(stacks[0]))}, "
                f"which is {describe_shape(stacks[0].shape)} ({stacks[0].axes})."
            )
        self._layout = layout.model_copy(update={"axes": in_use.pop()}) if len(in_use) == 1 else layout
        if sources.lone:
            try:
                check_frame_size(pixel_format(stacks[0], np.dtype(np.uint8)))
            except ActiveLocError as error:
                raise ActiveLocError(f"Cannot open {sources.title(0)}. {error}") from None

    @property
    def root(self) -> Path | None:
        return self.sources.root

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def shape(self) -> tuple[int, ...] | None:
        header = self._headers[0]
        return header.shape if header and self.sources.lone else None

    def __len__(self) -> int:
        return len(self._numbering)

    def key(self, frame: int) -> FrameKey:
        source, p, t, z = self._numbering.address(frame)
        grid = self._numbering.grids[source]
        name = printable(self.sources.names[source])
        return FrameKey(name, p * grid.times + t, _PROJECTED if grid.projected else z)

    def find(self, key: FrameKey) -> int | None:
        name, t, z = key
        source = self._source_numbers.get(name)
        if source is None:
            return None
        grid = self._numbering.grids[source]
        plane = z - _PROJECTED if grid.projected else z
        return self._numbering.frame(Address(source, *divmod(t, grid.times), plane))

    def name(self, frame: int) -> str:
        source, p, t, z = self._numbering.address(frame)
        positions, times, planes, _ = self._numbering.grids[source]
        within = [f"t={p * times + t}"] * (positions * times > 1) + [f"z={z}"] * (planes > 1)
        return self.sources.title(source) + (f" [{' '.join(within)}]" if within else "")

    def sequence(self, frame: int) -> range:
        return self._numbering.sequence(frame)

    def planes(self, frame: int) -> range:
        return self._numbering.planes(frame)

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

    def read(self, frame: int) -> np.ndarray:
        address = self._numbering.address(frame)
        version = self.sources.version(address.source)
        if version is None:
            return self._read(address)
        return self._cache.get((address, version), lambda: self._read(address))

    def pixel_format(self, frame: int) -> PixelFormat:
        return self._about(frame)[0]

    def info(self, frame: int) -> FrameInfo:
        return self._about(frame)[1]

    def _about(self, frame: int) -> tuple[PixelFormat, FrameInfo]:
        return self._remembered(frame, self.sources.version(self._numbering.address(frame).source))

    def _read_header(self, frame: int, version: object) -> tuple[PixelFormat, FrameInfo]:
        address = self._numbering.address(frame)
        with self.sources.open(address.source) as source:
            index = self._index(source, address)
            stored = self._format(source, index)
            pixel_um = self._asked.pixel_um or source.pixel_um(index)
            one_moment = self._numbering.grids[address.source].times == 1
            time_s = None if one_moment else source.time_s(index, address.t)
        if self._asked.interval_s and (self._asked.ordered or not one_moment):
            time_s = self._asked.interval_s * (self.sequence(frame).index(frame) if one_moment else address.t)
        sizes = (pixel_um, pixel_um) if isinstance(pixel_um, float) else pixel_um
        return stored, FrameInfo(stored.width, stored.height, sizes, time_s)

    def fingerprint(self, frame: int) -> str:
        address = self._numbering.address(frame)
        with self.sources.open(address.source) as source:
            digest = source.digest(self._index(source, address))
        if digest is None:
            pixels = self.read(frame)
            hashed = hashlib.sha256(f"{pixels.shape}{pixels.dtype}".encode())
            hashed.update(pixels.data)
            digest = hashed.hexdigest()
        return digest[:32]

    @cached_property
    def channel_names(self) -> tuple[str, ...]:
        for number in range(min(len(self._headers), _FILES_TRIED_FOR_NAMES)):
            with suppress(UnreadableImageError), self.sources.open(number) as source:
                count = self._format(source, self._index(source, Address(number, 0, 0, 0))).channels
                if len(source.channel_names) == count:
                    return source.channel_names
                return ("grey",) if count == 1 else tuple(f"channel {n + 1}" for n in range(count))
        return ("grey",)

    def source_spec(self, base: Path) -> dict[str, Any]:
        files = self.sources
        if not isinstance(files, Files):
            return {
                "kind": "array",
                "layout": self._layout.model_dump(mode="json"),
                "shape": list(self.shape or ()),
            }
        return {
            "kind": files.kind,
            "layout": self._asked.model_dump(mode="json"),
            "absolute": str(files.root),
            "relative": relative(files.root, base),
            "names": list(files.listed),
            "stamps": {name: list(stamp) for name, stamp in files.known.stamps.items()},
            "stacks": {name: stack.model_dump(mode="json") for name, stack in files.known.stacks.items()},
        }

    def close(self) -> None:
        self.sources.close()
        self._cache.clear()

    @cached_property
    def _source_numbers(self) -> dict[str, int]:
        return {printable(name): number for number, name in enumerate(self.sources.names)}

    @cached_property
    def _frame_axes(self) -> set[str]:
        return set(self._layout.axes or "") & set("PTZ" if self._asked.z == "planes" else "PT")

    def _as_asked(self, header: Header) -> Header:
        axes = self._asked.axes
        return Header(axes, header.shape) if axes and same_image_axes(axes, header.axes) else header

    def _index(self, source: Source, address: Address) -> Index:
        header, expected = self._as_asked(source.header), self._headers[address.source]
        at = {"P": address.p, "T": address.t, "Z": address.z}
        if expected and (header.axes != expected.axes or any(at[axis] >= header.size(axis) for axis in at)):
            raise ActiveLocError("It has changed since it was opened. Open the project again.")
        return tuple(at.get(axis, ALL) for axis in header.axes)

    def _format(self, source: Source, index: Index) -> PixelFormat:
        found = pixel_format(self._as_asked(source.header_at(index)), source.dtype)
        check_frame_size(found)
        return found

    def _read(self, address: Address) -> np.ndarray:
        with self.sources.open(address.source) as source:
            header, index = self._as_asked(source.header), self._index(source, address)
            height, width, channels, dtype = self._format(source, index)
            pixels = source.read(index)
            if self._numbering.grids[address.source].projected:
                for z in range(1, header.size("Z")):
                    pixels = np.fmax(pixels, source.read(self._index(source, address._replace(z=z))))
            left = [axis for axis in header.axes if axis in "CYX"]
            pixels = np.moveaxis(pixels, (left.index("Y"), left.index("X")), (0, 1))
            shape = (height, width, channels) if channels > 1 else (height, width)
            return np.array(pixels, dtype, order="C").reshape(shape)
