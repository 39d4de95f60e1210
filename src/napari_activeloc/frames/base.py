"""Numbered images, read when asked for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np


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


class Frames(ABC):
    """Any thread may call any method. Only `read`, `info` and `fingerprint` touch the files."""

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
