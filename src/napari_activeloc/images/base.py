"""Numbered images, read when asked for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from napari_activeloc.images.layout import Layout
from napari_activeloc.images.names import NamePart


class FrameKey(NamedTuple):
    """What identifies a frame, whatever its number is today."""

    file: str
    """A path below `Frames.root`, with forward slashes: of several files, the first.

    Empty for a lone stack, video or array.
    """
    t: int = 0
    """Counts through the positions and time points of that file."""
    z: int = 0
    """The plane within that file. It is negative for a projection or a volume of several planes."""


class FrameInfo(NamedTuple):
    """A frame's size and calibration."""

    width: int
    height: int
    pixel_um: tuple[float, float] | None = None
    """(x, y) size of a pixel, where it is known."""
    time_s: float | None = None
    """Since the start of its sequence, where it is known."""
    depth: int = 1
    """The number of planes in a volume. Any other frame has one."""
    z_step_um: float | None = None
    """From one plane of its stack to the next, where it is known."""
    absent_channels: tuple[int, ...] = ()
    """Those whose file is missing. They are read as black."""


class PixelFormat(NamedTuple):
    """The shape and number type of one plane."""

    height: int
    width: int
    channels: int
    dtype: np.dtype


class FramePlace(NamedTuple):
    """Where a frame belongs in its experiment, by the files' metadata or else by their names."""

    plate: str | None
    well: str | None
    """Such as `B03`, however the instrument spells it."""
    site: str | None
    """Tells the fields of one well or sample apart."""
    time: int
    """Which time point of its field it is, from 0."""
    z: int | None
    """Which plane it is, from 0. None for a projection or a volume."""
    channels: tuple[str, ...]
    position: int | None
    """Which position it is, from 0, in a file or an array that holds several."""
    position_name: str
    """What the instrument called that position, if anything."""
    folder: str
    """The folders above its file, without those that only count sites, times, planes or channels."""
    sample: str
    """A name that all the sites, times and planes of one specimen share."""


class GridIndex(NamedTuple):
    """A frame's place among all fields of view, time points and planes. Also the size of that grid."""

    field: int
    time: int
    z: int


class PassedOver(NamedTuple):
    """A file among the images that gives no frame."""

    name: str
    reason: str
    """A few words that stand for all files of its kind, such as `masks`."""


class MissingChannel(NamedTuple):
    """A channel that has no file in one picture, though it has in others. It is read as black."""

    channel: str
    beside: str
    """The file of another channel of that picture."""


class Frames(ABC):
    """A collection of images, numbered from 0. Any thread may call any method.

    Only the methods that read, `info`, `pixel_format`, `downsamples`, `fingerprint`, and the first use of
    `channel_names` or `place` touch the files.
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
    def files(self, frame: int) -> list[str]:
        """The files that were joined as the frame's channels and planes. The first is that of its key."""

    @abstractmethod
    def place(self, frame: int) -> FramePlace: ...

    @abstractmethod
    def sequence(self, frame: int) -> range:
        """The frames that run through time with this one, in order. An unrelated still is alone."""

    @abstractmethod
    def planes(self, frame: int) -> range:
        """The frames that are z planes of this frame's time point, itself included."""

    @abstractmethod
    def read(self, frame: int, region: Sequence[float] | None = None, level: int = 0) -> np.ndarray:
        """(y, x) or (y, x, channel), values as stored. With `Layout(z="volume")` an axis z comes first.

        `region` is (x_min, y_min, x_max, y_max) in full-resolution pixels. It is cut to the frame. At a
        pyramid `level` with the factor f, the result starts at that level's pixel floor(min / f) and ends
        before ceil(max / f). Raises `UnreadableImageError`, also for more than can be read at once.
        """

    @abstractmethod
    def read_plane(
        self, frame: int, z: int, region: Sequence[float] | None = None, level: int = 0
    ) -> np.ndarray:
        """One plane of a volume, (y, x) or (y, x, channel). Any other frame is its own plane 0."""

    @abstractmethod
    def downsamples(self, frame: int) -> tuple[float, ...]:
        """How many full-resolution pixels one pixel of each pyramid level spans. The first is 1."""

    @abstractmethod
    def info(self, frame: int) -> FrameInfo:
        """From the header alone. Raises `UnreadableImageError`."""

    @abstractmethod
    def fingerprint(self, frame: int) -> str:
        """A cheap digest that survives moving and renaming, and changes when the picture does."""

    @abstractmethod
    def pixel_format(self, frame: int) -> PixelFormat:
        """What `read_plane` would return, from the header alone. Raises `UnreadableImageError`."""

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

    @property
    @abstractmethod
    def passed_over(self) -> Sequence[PassedOver]:
        """Masks, thumbnails and files that cannot be opened. Tables and notes are not listed."""

    @property
    @abstractmethod
    def missing_channels(self) -> Sequence[MissingChannel]: ...

    @property
    @abstractmethod
    def name_parts(self) -> Sequence[NamePart]:
        """The parts of a typical file's name and what each was taken for, as `Layout.names` lists them."""

    @property
    @abstractmethod
    def uses_playback_time(self) -> bool:
        """Whether times come from a video's frame rate, which in a time-lapse is not the real interval."""

    @property
    @abstractmethod
    def grid_shape(self) -> GridIndex:
        """The number of fields, and the most time points and stored planes that any has."""

    @abstractmethod
    def grid_index(self, frame: int) -> GridIndex:
        """Its z is 0 for a projection or a volume."""

    @abstractmethod
    def frame_in_grid(self, index: GridIndex) -> int | None:
        """The inverse of `grid_index`. None where a field has fewer time points or planes."""

    @abstractmethod
    def position(self, frame: int) -> dict[str, int]:
        """The index along each of the axes P, T and Z that tell frames apart, such as `{"T": 3}`.

        A collection has the one axis T, which counts all its frames.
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
