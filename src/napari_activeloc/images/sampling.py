"""A frame's pixels on a coarser grid, for display, without ever reading a whole slide."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np
from PIL import Image

from napari_activeloc.images.base import Frames
from napari_activeloc.images.crops import as_picture

_MOST_PIXELS_READ = 100_000_000
"""For one view. More shows a large image without a pyramid sharply sooner, and stalls longer. A guess."""
_PREVIEW_CELLS = 8
_PREVIEW_PATCH = 64
"""A view of more pixels is so many cells a side, each in the mean colour of a patch of this size."""


def thumbnail(frames: Frames, frame: int, side: int) -> Image.Image:
    """At most `side` pixels long. Of a stack it shows the middle plane, since the first is often empty."""
    planes = frames.planes(frame)
    frame = planes[len(planes) // 2]
    info = frames.info(frame)
    downsample = max(1.0, max(info.width, info.height) / side)
    rows, columns = (np.arange(max(1, int(size / downsample))) for size in (info.height, info.width))
    return as_picture(sample_plane(frames, frame, [info.depth // 2], rows, columns, downsample))


def sample_plane(
    frames: Frames,
    frame: int,
    planes: Sequence[int],
    rows: np.ndarray,
    columns: np.ndarray,
    downsample: float,
) -> np.ndarray:
    """(row, column, channel): the maximum of the planes, at pixels of a grid `downsample` times coarser.

    They are the nearest pixels of the coarsest stored level that is fine enough.
    """
    stored = frames.downsamples(frame)
    level = max(level for level, factor in enumerate(stored) if factor <= downsample)
    factor = stored[level]
    ys = (rows * (downsample / factor)).astype(int)
    xs = (columns * (downsample / factor)).astype(int)

    def read(top: int, left: int, bottom: int, right: int) -> np.ndarray:
        # A quarter of a pixel inside, so that rounding at an odd factor cannot add a row or a column.
        region = np.array([left + 0.25, top + 0.25, right - 0.25, bottom - 0.25]) * factor
        region[:2] = np.minimum(region[:2], np.array(frames.info(frame)[:2]) - 0.5)
        pictures = (frames.read_plane(frame, z, region.tolist(), level) for z in planes)
        return np.atleast_3d(reduce(np.fmax, pictures))

    if downsample == factor or (np.ptp(ys) + 1) * (np.ptp(xs) + 1) <= _MOST_PIXELS_READ:
        pixels = read(ys.min(), xs.min(), ys.max() + 1, xs.max() + 1)
        return _take(_take(pixels, ys - ys.min(), 0), xs - xs.min(), 1)
    cells = []
    for y_part in np.array_split(ys, min(_PREVIEW_CELLS, len(ys))):
        row = []
        for x_part in np.array_split(xs, min(_PREVIEW_CELLS, len(xs))):
            top = y_part[len(y_part) // 2]
            left = x_part[len(x_part) // 2]
            patch = read(top, left, top + _PREVIEW_PATCH, left + _PREVIEW_PATCH)
            colour = patch.mean((0, 1)).astype(patch.dtype)
            row.append(np.broadcast_to(colour, (len(y_part), len(x_part), len(colour))))
        cells.append(np.hstack(row))
    return np.vstack(cells)


def _take(pixels: np.ndarray, numbers: np.ndarray, axis: int) -> np.ndarray:
    """A level whose size was rounded down repeats its last pixel."""
    if np.array_equal(numbers, np.arange(pixels.shape[axis])):
        return pixels
    return pixels.take(numbers, axis, mode="clip")
