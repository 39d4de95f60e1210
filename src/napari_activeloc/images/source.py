"""What every reader offers: one array of pixels, with named axes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.base import PixelFormat

Index = tuple[int | slice, ...]
"""A number or `ALL` for each axis."""
ALL = slice(None)
RGB = ("red", "green", "blue")


class Header(NamedTuple):
    axes: str
    shape: tuple[int, ...]

    def size(self, axis: str) -> int:
        """1 for an axis that is absent. Several channel axes count as one."""
        return math.prod(size for name, size in zip(self.axes, self.shape, strict=True) if name == axis)


class Source(ABC):
    """A file or an array. One thread uses it at a time."""

    header: Header
    dtype: np.dtype

    @property
    def channel_names(self) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def read(self, index: Index) -> np.ndarray: ...

    def header_at(self, index: Index) -> Header:
        """Differs from `header` only in a file whose images have several sizes."""
        return self.header

    def pixel_um(self, index: Index) -> tuple[float, float] | None:
        return None

    def time_s(self, index: Index, t: int) -> float | None:
        """`t` is the place in `index` along the axis that the user takes for time."""
        return None

    def digest(self, index: Index) -> str | None:
        """A fingerprint that needs no decoding, if there is one."""
        return None

    def close(self) -> None:  # noqa: B027  # most sources hold nothing open
        """Release the file."""


class Sources(ABC):
    """The files, or the one array, behind a set of frames."""

    root: Path | None
    names: list[str]
    """Paths below `root`, or `[""]` for a lone file or array."""
    headers: list[Header | None]
    """None for a single picture, whose header is not needed until it is read."""

    @property
    def lone(self) -> bool:
        return self.names == [""]

    @abstractmethod
    def title(self, number: int) -> str: ...

    @abstractmethod
    def open(self, number: int) -> AbstractContextManager[Source]:
        """Lends the source. What goes wrong meanwhile becomes an `UnreadableImageError`."""

    @abstractmethod
    def version(self, number: int) -> object | None:
        """Changes when the source does. None if its pixels must not be cached."""

    @abstractmethod
    def close(self) -> None: ...


def pixel_format(header: Header, dtype: np.dtype) -> PixelFormat:
    return PixelFormat(header.size("Y"), header.size("X"), header.size("C"), frame_dtype(dtype))


def frame_dtype(dtype: np.dtype) -> np.dtype:
    """As stored, but in the machine's byte order, and with true and false as 1 and 0."""
    if dtype.kind not in "buif":
        raise ActiveLocError(f"Pixels must be real numbers, not {dtype}.")
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")
