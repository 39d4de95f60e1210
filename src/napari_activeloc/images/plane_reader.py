"""The pixels of one plane: its channels' files read, cut to a window, and put in the order y, x, channel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.images.base import PixelFormat
from napari_activeloc.images.cache import PixelCache
from napari_activeloc.images.grouping import FileGroup
from napari_activeloc.images.limits import check_channel_count, check_read_size
from napari_activeloc.images.numbering import Address
from napari_activeloc.images.pyramids import PixelWindow, PyramidLevel, pyramid_levels, window_of
from napari_activeloc.images.source import (
    ALL,
    Header,
    Index,
    PixelSource,
    SourceMetadata,
    SourceSet,
    pixel_format,
)

_REMEMBERED_HEADERS = 1024


class PlaneHeader(NamedTuple):
    """All that is known of a plane without its pixels."""

    format: PixelFormat
    levels: tuple[PyramidLevel, ...]
    reads_regions: bool
    metadata: SourceMetadata
    """Of its first file, but with a name for every channel."""
    channels_by_file: tuple[int, ...]


class PlaneReader:
    """Reads planes by address, whose `z` is the stored plane. The arrays that it returns may be shared."""

    def __init__(
        self, sources: SourceSet, groups: Sequence[FileGroup], as_asked: Callable[[Header], Header]
    ) -> None:
        """`as_asked` gives a source's header with the axes that the user chose."""
        self._sources = sources
        self._groups = groups
        self._as_asked = as_asked
        self._cache = PixelCache()
        # A remembered header also spares waiting for another thread's decoding of the same file.
        self._remembered_header = lru_cache(_REMEMBERED_HEADERS)(self._read_header)

    def header(self, address: Address) -> PlaneHeader:
        return self._remembered_header(address, self._versions(address))

    def read(self, address: Address, depth: int, region: Sequence[float] | None, level: int) -> np.ndarray:
        """The maximum of `depth` planes from this one on."""
        header = self.header(address)
        wanted = window_of(region, header.levels, level)
        window = wanted if header.reads_regions else window_of(None, header.levels, level)
        self.check_size(address, window, 1)
        addresses = [address._replace(z=address.z + z) for z in range(depth)]

        def project() -> np.ndarray:
            pixels = self._read_window(address, header, window, level)
            for other in addresses[1:]:
                pixels = np.fmax(pixels, self._read_window(other, header, window, level))
            return pixels

        versions = tuple(map(self._versions, addresses))
        if None in versions[0]:
            pixels = project()
        else:
            pixels = self._cache.get((address, window, level, versions), project, window != wanted)
        return pixels if window == wanted else pixels[wanted.rows, wanted.columns]

    def check_size(self, address: Address, window: PixelWindow, depth: int) -> None:
        stored = self.header(address).format
        try:
            check_read_size(
                stored._replace(height=window.bottom - window.top, width=window.right - window.left), depth
            )
        except ActiveLocError as error:
            title = self._sources.title(self._groups[address.group].first)
            raise UnreadableImageError(f"Cannot read {title} in one piece. {error}") from None

    def digest(self, address: Address) -> str | None:
        """A fingerprint that needs no decoding, if the plane is one file that has one."""
        group = self._groups[address.group]
        if group.is_joined:
            return None
        with self._sources.open(group.first) as source:
            return source.digest(self._index(source, group.first, address))

    def clear(self) -> None:
        self._cache.clear()

    def _files(self, address: Address) -> tuple[Sequence[int | None], Address]:
        """The source of each of the plane's channels, and the plane's address within them."""
        planes = self._groups[address.group].planes
        if len(planes) == 1:
            return planes[0], address
        return planes[address.z], address._replace(z=0)

    def _versions(self, address: Address) -> tuple[object | None, ...]:
        files, _ = self._files(address)
        return tuple(self._sources.version(number) for number in files if number is not None)

    def _index(self, source: PixelSource, number: int, address: Address) -> Index:
        header = self._as_asked(source.header)
        expected = self._sources.headers[number]
        at = {"P": address.p, "T": address.t, "Z": address.z}
        if expected is None:
            if any(source.header.size(axis) > 1 for axis in at):
                raise ActiveLocError(
                    "It holds several pictures, where one was expected. Open the project again or, "
                    "if it is a stack among single pictures, move it to a folder of its own."
                )
        elif header.axes != self._as_asked(expected).axes or any(
            at[axis] >= header.size(axis) for axis in at
        ):
            raise ActiveLocError("It has changed since it was opened. Open the project again.")
        return tuple(at.get(axis, ALL) for axis in header.axes)

    def _read_header(self, address: Address, versions: object) -> PlaneHeader:
        """`versions` makes a changed file a new question to the cache."""
        files, within = self._files(address)
        own = {number: self._file_header(number, within) for number in files if number is not None}
        first = next(iter(own.values()))
        if len(files) == 1:
            return first
        names: list[str] = []
        counts = []
        for number, label in zip(files, self._groups[address.group].channel_labels, strict=True):
            header = first if number is None else own[number]
            count = header.format.channels
            stated = () if number is None else header.metadata.channel_names
            counts.append(count)
            if count == 1:
                names += stated or [label]
            else:
                names += [f"{label} {name}" for name in stated or range(1, count + 1)]
        dtype = np.result_type(*(header.format.dtype for header in own.values()))
        return PlaneHeader(
            first.format._replace(channels=sum(counts), dtype=dtype),
            min((header.levels for header in own.values()), key=len),
            all(header.reads_regions for header in own.values()),
            first.metadata._replace(channel_names=tuple(names)),
            tuple(counts),
        )

    def _file_header(self, number: int, address: Address) -> PlaneHeader:
        with self._sources.open(number) as source:
            index = self._index(source, number, address)
            stored = pixel_format(self._as_asked(source.header_at(index)), source.dtype)
            check_channel_count(stored.channels)
            if not source.reads_regions:
                check_read_size(stored)
            levels = pyramid_levels(stored.height, stored.width, source.reduced_sizes(index))
            metadata = source.metadata(index)
            if len(metadata.channel_names) != stored.channels:
                metadata = metadata._replace(channel_names=())
            return PlaneHeader(stored, levels, source.reads_regions, metadata, (stored.channels,))

    def _read_window(
        self, address: Address, header: PlaneHeader, window: PixelWindow, level: int
    ) -> np.ndarray:
        """A new array. A channel that was not taken is black."""
        files, within = self._files(address)
        size = (window.bottom - window.top, window.right - window.left)
        pixels = np.zeros((*size, header.format.channels), header.format.dtype)
        start = 0
        for number, count in zip(files, header.channels_by_file, strict=True):
            if number is not None:
                expected = header.format._replace(channels=count)
                pixels[..., start : start + count] = self._read_file(number, within, expected, window, level)
            start += count
        return pixels if header.format.channels > 1 else pixels[..., 0]

    def _read_file(
        self, number: int, address: Address, expected: PixelFormat, window: PixelWindow, level: int
    ) -> np.ndarray:
        """(y, x, channel)."""
        with self._sources.open(number) as source:
            index = self._index(source, number, address)
            header = self._as_asked(source.header_at(index))
            if pixel_format(header, expected.dtype) != expected:
                raise ActiveLocError("It differs in size or colours from the other files of its field.")
            cut = {"Y": window.rows, "X": window.columns}
            pixels = source.read(
                tuple(cut.get(a, at) for a, at in zip(header.axes, index, strict=True)), level
            )
            left = [axis for axis in header.axes if axis in "CYX"]
            pixels = np.moveaxis(pixels, (left.index("Y"), left.index("X")), (0, 1))
            return pixels.reshape(window.bottom - window.top, window.right - window.left, expected.channels)
