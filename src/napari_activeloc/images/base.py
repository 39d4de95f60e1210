"""Numbered images, read when asked for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from napari_activeloc.images.layout import Layout


class FrameKey(NamedTuple):
    """What identifies a frame, whatever its number is today."""

    file: str
    """A path below `Frames.root`, with forward slashes. Empty for a lone stack, video or array."""
    t: int = 0
    z: int = 0


class FrameInfo(NamedTuple):
    width: int
    height: int
    pixel_um: tuple[float, float] | None = None
    """(x, y) size of a pixel, where the file says."""
    time_s: float | None = None
    """Since the start of its sequence, where the file says."""


class PixelFormat(NamedTuple):
    height: int
    width: int
    channels: int
    dtype: np.dtype


class Frames(ABC):
    """Any thread may call any method.

    Only `read`, `info`, `pixel_format`, `fingerprint` and `channel_names` touch the files.
    """

    @property
    @abstractmethod
    def root(self) -> Path | None:
        """The folder that holds the files, or the lone file. None for an array."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def key(self, frame: int) -> FrameKey: ...

    @abstractmethod
    def find(self, key: FrameKey) -> int | None:
        """The number of the frame with this key, in constant time."""

    @abstractmethod
    def name(self, frame: int) -> str:
        """A unique name for people and tables: `a/001.png`, or `a/cells.tif [t=3 z=1]`."""

    @abstractmethod
    def sequence(self, frame: int) -> range:
        """The frames that run through time with this one, in order. An unrelated still is alone."""

    @abstractmethod
    def planes(self, frame: int) -> range:
        """The z planes of this frame's time point, itself included."""

    @abstractmethod
    def read(self, frame: int) -> np.ndarray:
        """(y, x) or (y, x, channel), values as stored. Raises `UnreadableImageError`."""

    @abstractmethod
    def info(self, frame: int) -> FrameInfo:
        """From the header alone. Raises `UnreadableImageError`."""

    @abstractmethod
    def fingerprint(self, frame: int) -> str:
        """A cheap digest that survives moving and renaming, and changes when the picture does."""

    @abstractmethod
    def pixel_format(self, frame: int) -> PixelFormat:
        """What `read` would return, from the header alone. Raises `UnreadableImageError`."""

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The layout in use. Its `axes` is None only for a collection with no stacks, or unlike ones."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...] | None:
        """The size of each of `layout.axes`. None for a collection."""

    @property
    @abstractmethod
    def channel_names(self) -> tuple[str, ...]:
        """One name for each channel of the first readable frame."""

    @abstractmethod
    def position(self, frame: int) -> dict[str, int]:
        """The index along each of the axes P, T and Z that tell frames apart, such as `{"T": 3}`.

        A collection has the one axis T, which counts all its frames, as `lazy_stack` shows them.
        """

    @abstractmethod
    def frame_at(self, position: Mapping[str, int]) -> int | None:
        """The inverse of `position`. Other axes are ignored, and missing ones are 0."""

    @abstractmethod
    def source_spec(self, base: Path) -> dict[str, Any]:
        """JSON data for `reopen_frames`. `base` is the project's folder."""

    @abstractmethod
    def close(self) -> None:
        """Release files and cached pixels. A later read opens its file again."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
