"""Arrays as sources: numpy, dask, zarr, napari's multiscale data, lists of frames, split channels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.images.layout import (
    FEW_CHANNELS,
    UNKNOWN,
    axis_letters,
    describe_shape,
    image_axes,
    valid_axes,
)
from napari_activeloc.images.pyramids import is_pyramid
from napari_activeloc.images.source import Header, Index, PixelSource, SourceMetadata, SourceSet, frame_dtype


@dataclass(frozen=True, eq=False)
class Channels:
    """Arrays of one shape that are the channels of one image. They become its last axis."""

    arrays: Sequence[Any]
    names: Sequence[str] = ()


def is_array(data: object) -> bool:
    return all(hasattr(data, name) for name in ("shape", "dtype", "__getitem__"))


class ArraySource(PixelSource):
    """An array, or the levels of a pyramid from the finest. Its axes may hold `UNKNOWN`."""

    reads_regions = True

    def __init__(self, levels: Sequence[Any], axes: str, metadata: SourceMetadata) -> None:
        self._levels = levels
        self._metadata = metadata
        shape = tuple(map(int, levels[0].shape))
        if len(axes) != len(shape):
            raise ActiveLocError(f"The axes {axes} do not fit an array of {describe_shape(shape)}.")
        self.header = Header.complete(axes, shape)
        self.dtype = frame_dtype(np.dtype(levels[0].dtype))

    @classmethod
    def of(cls, data: Any, axes: str | None) -> ArraySource:
        """From an array, a list of arrays or `Channels`, with the user's axes if any."""
        has_channels = isinstance(data, Channels)
        levels = _stack_levels(data.arrays, last=True) if has_channels else _levels_of(data)
        shape = tuple(levels[0].shape)
        image_shape = shape[:-1] if has_channels else shape
        if len(image_shape) < 2 or not all(size > 0 for size in shape):
            raise ActiveLocError(f"An array of shape {image_shape} holds no image.")
        if has_channels:
            names = tuple(map(str, data.names))
            return cls(levels, _channels_axes(shape, axes), SourceMetadata(channel_names=names))
        return cls(levels, axes or _named_axes(levels[0]) or image_axes(shape), SourceMetadata())

    @property
    def in_memory(self) -> bool:
        array = self._levels[0]
        return isinstance(array.parts[0] if isinstance(array, _Stacked) else array, np.ndarray)

    def read(self, index: Index, level: int = 0) -> np.ndarray:
        array = self._levels[level]
        # The coarser levels of a volume may have fewer planes too.
        scaled = tuple(
            at if isinstance(at, slice) else at * size // full_size
            for at, size, full_size in zip(index, array.shape, self.header.shape, strict=True)
        )
        return np.asarray(array[scaled])

    def reduced_sizes(self, index: Index) -> list[tuple[int, int]]:
        y_axis = self.header.axes.index("Y")
        x_axis = self.header.axes.index("X")
        return [(int(array.shape[y_axis]), int(array.shape[x_axis])) for array in self._levels[1:]]

    def metadata(self, index: Index) -> SourceMetadata:
        return self._metadata


class LoneArray(SourceSet):
    """The set of one array, which belongs to the caller."""

    def __init__(self, source: ArraySource) -> None:
        self._source = source
        self.root = None
        self.names = [""]
        self.headers = [source.header]

    def title(self, number: int) -> str:
        return "image"

    @contextmanager
    def open(self, number: int) -> Iterator[PixelSource]:
        try:
            yield self._source
        except Exception as error:  # a lazy array runs its reader plugin's code, which may raise anything
            raise UnreadableImageError(f"Cannot read from the image array: {error}") from error

    def version(self, number: int) -> object | None:
        return None if self._source.in_memory else 0

    def close(self) -> None:
        """There is nothing to release."""


class _Stacked:
    """Arrays joined along a new first or last axis, without copying them."""

    def __init__(self, parts: Sequence[Any], last: bool) -> None:
        shape, *others = dict.fromkeys(tuple(part.shape) for part in parts)
        if others:
            raise ActiveLocError(
                f"The arrays must have one shape, not {describe_shape(shape)} and "
                f"{describe_shape(others[0])}. Images of mixed sizes can be opened as files."
            )
        self.parts = parts
        self._last = last
        self.shape = (*shape, len(parts)) if last else (len(parts), *shape)
        self.dtype = np.result_type(*{np.dtype(part.dtype) for part in parts})

    def __getitem__(self, index: Index) -> np.ndarray:
        axis = -1 if self._last else 0
        which = index[axis]
        within = index[:-1] if self._last else index[1:]
        if isinstance(which, slice):
            return np.stack([np.asarray(part[within]) for part in self.parts[which]], axis)
        return self.parts[which][within]


def _levels_of(data: Any) -> list[Any]:
    """The pyramid levels of an array or a list of arrays. Most have only one."""
    if hasattr(data, "shapes"):  # napari's multiscale data is a sequence of levels
        return [data[level] for level in range(len(data.shapes))]
    if is_array(data):
        return [data]
    # Pictures in memory that happen to shrink must not be taken for one.
    if not isinstance(data[0], np.ndarray) and is_pyramid([array.shape for array in data]):
        return list(data)
    return _stack_levels(data, last=False)


def _stack_levels(arrays: Sequence[Any], last: bool) -> list[Any]:
    """The arrays stacked, at each level that all of them have."""
    if not len(arrays) or not all(map(is_array, arrays)):
        raise ActiveLocError("Channels must be given as a list of arrays.")
    return [_Stacked(parts, last) for parts in zip(*map(_levels_of, arrays), strict=False)]


def _named_axes(array: Any) -> str | None:
    """From the dimension names of an xarray or a Zarr array."""
    zarr_names = getattr(getattr(array, "metadata", None), "dimension_names", None)
    axes = axis_letters(getattr(array, "dims", None) or zarr_names or ())
    return axes if valid_axes(axes.replace(UNKNOWN, "")) else None


def _channels_axes(shape: tuple[int, ...], axes: str | None) -> str:
    """The user may name the layers' own axes, and leave out the one that joins them."""
    if axes is None:
        return image_axes(shape[:-1]) + "C" if shape[-2] <= FEW_CHANNELS else "YXC".rjust(len(shape), UNKNOWN)
    return axes + "C" if len(axes) == len(shape) - 1 else axes
