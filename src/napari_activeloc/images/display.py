"""All frames as one lazy array, for a viewer."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images.base import Frames, PixelFormat

_SAMPLED_HEADERS = 300
_WIDEST_SIDE_VIEW = 200
"""A cut through more frames than this is blank: napari asks for one when its axes are rolled."""
_NOTHING_READABLE = PixelFormat(256, 256, 1, np.dtype(np.uint8))


def lazy_stack(frames: Frames) -> LazyStack:
    """Sized from a sample of the frames. Use `LazyStack.holding` before showing one."""
    sample = np.linspace(0, len(frames) - 1, min(len(frames), _SAMPLED_HEADERS)).round().astype(int).tolist()
    # One frame speaks for a whole video, which spares opening its decoder again and again.
    one_a_file = {frames.key(frame).file: frame for frame in reversed(sample)}
    return LazyStack(frames, _enclosing(_formats(frames, one_a_file.values()) or [_NOTHING_READABLE]))


class LazyStack:
    """(frame, y, x) or (frame, y, x, channel).

    Smaller frames are padded at the bottom and right, grey fills every channel, and unreadable is blank.
    """

    def __init__(self, frames: Frames, canvas: PixelFormat) -> None:
        self._frames, self._canvas = frames, canvas
        self.shape = (len(frames), canvas.height, canvas.width, *[canvas.channels] * (canvas.channels > 1))
        self.dtype, self.ndim, self.size = canvas.dtype, len(self.shape), math.prod(self.shape)

    def holding(self, frame: int) -> LazyStack:
        """This stack if the frame fits in it, otherwise one with room for its size, channels and values."""
        canvas = _enclosing([self._canvas, *_formats(self._frames, [frame])])
        return self if canvas == self._canvas else LazyStack(self._frames, canvas)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        index = index if isinstance(index, tuple) else (index,)
        which, within = (slice(None), index) if not index or index[0] is ... else (index[0], index[1:])
        if isinstance(which, int | np.integer):
            return self._padded(range(len(self))[which])[within]
        numbers = np.arange(len(self))[which].tolist()
        part = np.broadcast_to(0, self.shape[1:])[within].shape
        pixels = np.zeros((len(numbers), *part), self.dtype)
        side_view = any(isinstance(at, int | np.integer) for at in within[:2]) and ... not in within[:1]
        if not side_view or len(numbers) <= _WIDEST_SIDE_VIEW:
            for row, frame in enumerate(numbers):
                pixels[row] = self._padded(frame)[within]
        return pixels

    def _padded(self, frame: int) -> np.ndarray:
        height, width, channels, _ = self._canvas
        canvas = np.zeros((height, width, channels), self.dtype)
        with suppress(UnreadableImageError):
            pixels = self._frames.read(frame)
            if pixels.shape == self.shape[1:] and pixels.dtype == self.dtype:
                return pixels
            pixels = np.atleast_3d(pixels)[:height, :width, :channels]
            filled = channels if pixels.shape[2] == 1 else pixels.shape[2]
            canvas[: pixels.shape[0], : pixels.shape[1], :filled] = pixels
        return canvas.reshape(self.shape[1:])


def _formats(frames: Frames, numbers: Iterable[int]) -> list[PixelFormat]:
    formats = []
    for frame in numbers:
        with suppress(UnreadableImageError):
            formats.append(frames.pixel_format(frame))
    return formats


def _enclosing(formats: list[PixelFormat]) -> PixelFormat:
    heights, widths, channels, dtypes = zip(*formats, strict=True)
    return PixelFormat(max(heights), max(widths), max(channels), np.result_type(*set(dtypes)))
