"""All frames as one lazy array, or as a pyramid of them, for a viewer."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images.base import Frames, PixelFormat
from napari_activeloc.images.cache import PixelCache
from napari_activeloc.images.limits import check_read_size
from napari_activeloc.images.sampling import sample_plane
from napari_activeloc.images.sliders import GridSliders

_SAMPLED_HEADERS = 300
"""More find the largest of mixed sizes sooner, and delay the first picture. A guess."""
_WIDEST_SIDE_VIEW = 200
"""A cut through more frames than this is blank: napari asks for one when its axes are rolled."""
_LARGEST_TEXTURE = 8192
"""A longer side is shown as a pyramid. Modest graphics cards take no more in one piece."""
_COARSEST_SIDE = 2048
"""napari reads the whole of the coarsest level for each thumbnail, so levels are added down to this size."""
_NOTHING_READABLE = PixelFormat(256, 256, 1, np.dtype(np.uint8))


def display_stack(frames: Frames, projected: bool = False) -> LazyStack:
    """With an axis each for position, time and z, where there are several.

    With `projected`, volumes are shown as their maximum, and have no z axis. The stack is sized from
    a sample of the frames.
    """
    sample = np.linspace(0, len(frames) - 1, min(len(frames), _SAMPLED_HEADERS)).round().astype(int).tolist()
    # One frame speaks for a whole video, which spares opening its decoder again and again.
    one_a_file = {frames.key(frame).file: frame for frame in reversed(sample)}
    canvas = _enclosing(_formats(frames, one_a_file.values()) or [_NOTHING_READABLE])
    stored: Sequence[float] = (1.0,)
    with suppress(UnreadableImageError):
        stored = frames.downsamples(0)
    return LazyStack(frames, GridSliders(frames, projected), canvas, stored)


@dataclass(frozen=True, eq=False)
class LazyStack:
    """(sliders…, y, x) or (sliders…, y, x, channel), read when it is indexed.

    Smaller frames are padded at the bottom and right, grey fills every channel, and unreadable is blank.
    Use `holding` before showing a frame.
    """

    frames: Frames
    sliders: GridSliders
    canvas: PixelFormat
    stored_downsamples: Sequence[float]
    downsample: float = 1.0
    only_channel: int | None = None
    _overviews: PixelCache = field(default_factory=PixelCache, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        height, width, channels, _ = self.canvas
        size = [max(1, math.floor(side / self.downsample)) for side in (height, width)]
        has_channels = channels > 1 and self.only_channel is None
        return (*self.sliders.shape, *size, *([channels] if has_channels else []))

    @property
    def dtype(self) -> np.dtype:
        return self.canvas.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axis_labels(self) -> tuple[str, ...]:
        """Without that of the channels."""
        return (*self.sliders.labels, "y", "x")

    @property
    def levels(self) -> list[LazyStack]:
        """From full resolution down. If there are several, they are napari's multiscale data."""
        factors = list(self.stored_downsamples)
        side = max(self.canvas.height, self.canvas.width)
        if len(factors) > 1 or side > _LARGEST_TEXTURE:
            while side / factors[-1] > _COARSEST_SIDE:
                factors.append(2 * factors[-1])
        return [replace(self, downsample=factor) for factor in factors]

    def channel(self, number: int) -> LazyStack:
        """One channel, without a channel axis."""
        return replace(self, only_channel=number)

    def holding(self, frame: int) -> LazyStack:
        """This stack if the frame fits in it, otherwise one with room for its size, channels and values."""
        canvas = _enclosing([self.canvas, *_formats(self.frames, [frame])])
        return self if canvas == self.canvas else replace(self, canvas=canvas, _overviews=PixelCache())

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        """Each axis takes a number, a slice or a list, by itself."""
        picked = [
            np.arange(size)[at] for size, at in zip(self.shape, _one_an_axis(index, self.ndim), strict=True)
        ]
        shape = [len(numbers) for numbers in picked if numbers.ndim]
        count = len(self.sliders.shape)
        steps = [np.atleast_1d(numbers).tolist() for numbers in picked[:count]]
        rows, columns, *channels = (np.atleast_1d(numbers) for numbers in picked[count:])
        chosen = channels[0] if channels else np.array([self.only_channel or 0])
        pictures = math.prod(map(len, steps))
        check_read_size(PixelFormat(len(rows), len(columns), len(chosen), self.dtype), pictures)
        pixels = np.zeros((pictures, len(rows), len(columns), len(chosen)), self.dtype)
        is_side_view = min(len(rows), len(columns)) == 1
        if pixels.size and not (is_side_view and pictures > _WIDEST_SIDE_VIEW):
            for picture, at in zip(pixels, product(*steps), strict=True):
                with suppress(UnreadableImageError):
                    self._paint(picture, at, rows, columns, chosen)
        return pixels.reshape(shape)

    def _paint(
        self,
        picture: np.ndarray,
        at: Sequence[int],
        rows: np.ndarray,
        columns: np.ndarray,
        channels: np.ndarray,
    ) -> None:
        """Fill a blank (row, column, channel) picture with what there is of the frame at these sliders."""
        frame = self.sliders.frame_at(at)
        if frame is None:
            return
        info = self.frames.info(frame)
        z = self.sliders.plane_at(at)
        planes = range(info.depth) if z is None else range(info.depth)[z : z + 1]
        row_inside = rows * self.downsample < info.height
        column_inside = columns * self.downsample < info.width
        if not (planes and row_inside.any() and column_inside.any()):
            return

        def sample() -> np.ndarray:
            inside = rows[row_inside], columns[column_inside]
            return sample_plane(self.frames, frame, planes, *inside, self.downsample)

        if self.downsample > 1:
            key = frame, planes, self.downsample, rows.tobytes(), columns.tobytes()
            pixels = self._overviews.get(key, sample)
        else:
            pixels = sample()
        stored = pixels.shape[2]
        if stored > 1 and not np.array_equal(channels, np.arange(stored)):
            pixels = pixels[..., np.minimum(channels, stored - 1)] * (channels < stored)
        if row_inside.all() and column_inside.all():
            picture[:] = pixels
        else:
            picture[np.ix_(row_inside, column_inside)] = pixels


def _one_an_axis(index: Any, ndim: int) -> tuple[Any, ...]:
    index = index if isinstance(index, tuple) else (index,)
    gap = next((at for at, item in enumerate(index) if item is ...), len(index))
    before = index[:gap]
    after = index[gap + 1 :]
    if len(before) + len(after) > ndim:
        raise IndexError(f"The stack has only {ndim} axes.")
    return (*before, *[slice(None)] * (ndim - len(before) - len(after)), *after)


def _formats(frames: Frames, numbers: Iterable[int]) -> list[PixelFormat]:
    formats = []
    for frame in numbers:
        with suppress(UnreadableImageError):
            formats.append(frames.pixel_format(frame))
    return formats


def _enclosing(formats: list[PixelFormat]) -> PixelFormat:
    heights, widths, channels, dtypes = zip(*formats, strict=True)
    return PixelFormat(max(heights), max(widths), max(channels), np.result_type(*set(dtypes)))
