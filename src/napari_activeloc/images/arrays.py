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
    complete_axes,
    describe_shape,
    guess_axes,
    valid_axes,
)
from napari_activeloc.images.source import Header, Index, Source, Sources, frame_dtype


@dataclass(frozen=True, eq=False)
class Channels:
    """Arrays of one shape that are the channels of one image. They become its last axis."""

    arrays: Sequence[Any]
    names: Sequence[str] = ()


def is_array(data: object) -> bool:
    return all(hasattr(data, name) for name in ("shape", "dtype", "__getitem__"))


class ArraySource(Source):
    def __init__(self, data: Any, axes: str | None) -> None:
        self._names = tuple(map(str, data.names)) if isinstance(data, Channels) else ()
        if isinstance(data, Channels):
            self._array: Any = _Stacked(data.arrays, last=True)
        else:
            self._array = _full_resolution(data) if is_array(data) else _Stacked(data, last=False)
        shape = tuple(self._array.shape)
        self.dtype = frame_dtype(np.dtype(self._array.dtype))
        image_shape = shape[:-1] if isinstance(data, Channels) else shape
        if len(image_shape) < 2 or not all(size > 0 for size in shape):
            raise ActiveLocError(f"An array of shape {image_shape} holds no image.")
        shape = tuple(map(int, shape))
        if isinstance(data, Channels):
            axes = _channels_axes(shape, axes)
        axes = axes or _named_axes(self._array) or guess_axes(shape)
        if len(axes) != len(shape):
            raise ActiveLocError(f"The axes {axes} do not fit an array of {describe_shape(shape)}.")
        self.header = Header(axes, shape)

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self._names

    @property
    def in_memory(self) -> bool:
        parts = self._array.parts if isinstance(self._array, _Stacked) else [self._array]
        return isinstance(parts[0], np.ndarray)

    def read(self, index: Index) -> np.ndarray:
        return np.asarray(self._array[index])


class LoneArray(Sources):
    def __init__(self, source: ArraySource) -> None:
        self._source = source
        self.root, self.names, self.headers = None, [""], [source.header]

    def title(self, number: int) -> str:
        return "image"

    @contextmanager
    def open(self, number: int) -> Iterator[Source]:
        try:
            yield self._source
        except Exception as error:  # a lazy array runs its reader plugin's code, which may raise anything
            raise UnreadableImageError(f"Cannot read from the image array: {error}") from error

    def version(self, number: int) -> object | None:
        return None if self._source.in_memory else 0

    def close(self) -> None:
        """The array belongs to the caller."""


class _Stacked:
    """Arrays joined along a new first or last axis, without copying them."""

    def __init__(self, arrays: Sequence[Any], last: bool) -> None:
        if not len(arrays) or not all(map(is_array, arrays)):
            raise ActiveLocError("Channels must be given as a list of arrays.")
        self.parts = [_full_resolution(array) for array in arrays]
        shape, *others = dict.fromkeys(tuple(part.shape) for part in self.parts)
        if others:
            raise ActiveLocError(
                f"The arrays must have one shape, not {describe_shape(shape)} and "
                f"{describe_shape(others[0])}. Images of mixed sizes can be opened as files."
            )
        self._last = last
        self.shape = (*shape, len(arrays)) if last else (len(arrays), *shape)
        self.dtype = np.result_type(*{np.dtype(part.dtype) for part in self.parts})

    def __getitem__(self, index: Index) -> np.ndarray:
        which, within = (index[-1], index[:-1]) if self._last else (index[0], index[1:])
        if isinstance(which, slice):
            return np.stack([np.asarray(part[within]) for part in self.parts], -1 if self._last else 0)
        return self.parts[which][within]


def _full_resolution(array: Any) -> Any:
    """napari's multiscale data is a sequence of levels, whose sizes it lists as `shapes`."""
    return array[0] if hasattr(array, "shapes") else array


def _named_axes(array: Any) -> str | None:
    """From the dimension names of an xarray, as several reader plugins give."""
    letters = {"time": "T", "channel": "C", "s": "C", "position": "P"} | {a.lower(): a for a in "PTZCYX"}
    axes = "".join(letters.get(str(name).lower(), UNKNOWN) for name in getattr(array, "dims", ()))
    return axes if valid_axes(axes) else None


def _channels_axes(shape: tuple[int, ...], axes: str | None) -> str:
    """The user may name the layers' own axes, and leave out the one that joins them."""
    if axes is not None:
        return axes + "C" if len(axes) == len(shape) - 1 else axes
    image = "YXCC" if len(shape) > 3 and shape[-2] <= FEW_CHANNELS else "YXC"
    return complete_axes(image.rjust(len(shape), UNKNOWN), shape)
