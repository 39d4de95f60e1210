"""What every reader offers: one array of pixels, with named axes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.base import PassedOver, PixelFormat
from napari_activeloc.images.layout import complete_axes

Index = tuple[int | slice, ...]
"""A number or a slice for each axis."""
ALL = slice(None)
RGB = ("red", "green", "blue")


class Header(NamedTuple):
    """The axes of a source, as letters of `Layout.axes`, and their sizes."""

    axes: str
    shape: tuple[int, ...]
    time_is_guessed: bool = False
    """Whether T is only an axis that the source does not name."""

    @classmethod
    def complete(cls, axes: str, shape: Sequence[int]) -> Header:
        """With a guess for each unknown axis."""
        guessed = complete_axes(axes, shape)
        return cls(guessed, tuple(shape), "T" in guessed and "T" not in axes)

    def size(self, axis: str) -> int:
        """1 for an axis that is absent. Several channel axes count as one."""
        return math.prod(size for name, size in zip(self.axes, self.shape, strict=True) if name == axis)


class SourceMetadata(NamedTuple):
    """What a source says of one of its images, beside the pixels."""

    pixel_um: tuple[float, float] | None = None
    z_step_um: float | None = None
    interval_s: float | None = None
    times_s: Sequence[float] = ()
    """When each time point was taken, from the first, if the source says so for all."""
    acquired_s: float | None = None
    """When a single picture was taken, on a clock that the files of one run share."""
    channel_names: tuple[str, ...] = ()

    def time_s(self, t: int) -> float | None:
        if len(self.times_s) > max(t, 1):
            return self.times_s[t]
        return t * self.interval_s if self.interval_s else None


class StagePosition(NamedTuple):
    """One field of view of a source, as its metadata describes it."""

    name: str = ""
    plate: str | None = None
    well: str | None = None
    site: str | None = None
    shape: tuple[int, ...] | None = None
    """In place of the source's shape, where its positions differ in length or depth."""


class PixelSource(ABC):
    """A file or an array. One thread uses it at a time."""

    header: Header
    dtype: np.dtype
    reads_regions = False
    """Whether reading part of a plane costs less than reading all of it."""

    @abstractmethod
    def read(self, index: Index, level: int = 0) -> np.ndarray:
        """The slices along y and x count pixels of that pyramid level."""

    def header_at(self, index: Index) -> Header:
        """Differs from `header` only in a file whose images have several sizes."""
        return self.header

    def reduced_sizes(self, index: Index) -> list[tuple[int, int]]:
        """(height, width) of each pyramid level after the first."""
        return []

    def metadata(self, index: Index) -> SourceMetadata:
        return SourceMetadata()

    def positions(self) -> list[StagePosition]:
        """One for each step along P, or none if the source says nothing of them."""
        return []

    def companions(self) -> set[Path]:
        """The other files of a data set that is spread over several."""
        return set()

    def digest(self, index: Index) -> str | None:
        """A fingerprint that needs no decoding, if there is one."""
        return None

    def close(self) -> None:  # noqa: B027  # most sources hold nothing open
        """Release the file."""


class SourceSet(ABC):
    """The files, or the one array, behind a set of frames."""

    root: Path | None
    names: list[str]
    """Paths below `root`, or `[""]` for a lone file or array."""
    headers: list[Header | None]
    """None for a single picture, whose header is not needed until it is read."""
    passed_over: Sequence[PassedOver] = ()
    keeps_order = False
    """Whether the user chose the order of the files."""

    @property
    def lone(self) -> bool:
        return self.names == [""]

    def positions(self, number: int) -> Sequence[StagePosition]:
        """As `PixelSource.positions`, without opening anything."""
        return ()

    def has_companions(self, number: int) -> bool:
        """Whether other files are read through this one."""
        return False

    def is_video(self, number: int) -> bool:
        return False

    @abstractmethod
    def title(self, number: int) -> str:
        """The source's name for people."""

    @abstractmethod
    def open(self, number: int) -> AbstractContextManager[PixelSource]:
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
