"""A z stack's marks as lessons for a detector that knows only planes.

The stack is cut into pieces: slabs along z and, if it is wide, overlapping blocks across. An object is taught
in the slabs around its middle. In its other slabs it is unsure, so its out-of-focus planes are never
background. The pieces that teach most are laid side by side in a few mosaics, so that a stack costs about as
much to learn as a few frames, whatever its size.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import areas, clipped, depths, overlaps_any
from napari_activeloc.core.regions import Window
from napari_activeloc.detectors import Lesson
from napari_activeloc.learning.query import evenly

ReadSlab = Callable[[Window, range], np.ndarray]

_MIDDLE = 0.25
"""An object is taught in slabs up to this share of its depth from its middle."""
_BLOCK_SIDE = 256
_OBJECTS_PER_BLOCK_SIDE = 6
_MOSAIC_PIXELS = 640 * 640
_MOST_MOSAICS = 3
_OBJECT_SHARE = 0.75
"""At most this share of a checked stack's pieces is chosen for its marks. The rest show background."""


class _Piece(NamedTuple):
    """One block of one slab, with the boxes in it in its own pixels."""

    window: Window
    slab: range
    objects: np.ndarray
    unsure: np.ndarray
    rejected: np.ndarray
    marks: frozenset[int]
    """The rows of the stack's objects, and after them of its rejections, that it teaches."""


def stack_lessons(
    marked: Lesson, read: ReadSlab, size: tuple[int, int], slabs: Sequence[range], largest: float
) -> list[Lesson]:
    """`marked` has (n, 6) bounds in a stack of this (width, height). `largest` is the longest object."""
    side = max(_BLOCK_SIDE, round(_OBJECTS_PER_BLOCK_SIDE * largest))
    columns, rows = (_block_spans(length, side, largest) for length in size)
    windows = [(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, columns)]
    pieces = [_piece(marked, window, slab, size) for window in windows for slab in slabs]
    per_mosaic = max(1, _MOSAIC_PIXELS // (min(side, size[0]) * min(side, size[1])))
    chosen = _choose(pieces, _MOST_MOSAICS * per_mosaic, marked.complete)
    # A draft is taught anew after each box, so it gets as few lessons as will hold it.
    count = min(_MOST_MOSAICS, len(chosen)) if marked.complete else math.ceil(len(chosen) / per_mosaic)
    return [_mosaic(marked, read, chosen[first::count]) for first in range(count)]


def _block_spans(length: int, side: int, overlap: float) -> list[tuple[int, int]]:
    """Equally long, and overlapping so that every object lies whole in one."""
    if length <= side:
        return [(0, length)]
    count = math.ceil((length - side) / (side - overlap - 2)) + 1
    return [(start, start + side) for start in np.linspace(0, length - side, count).astype(int).tolist()]


def _piece(marked: Lesson, window: Window, slab: range, size: tuple[int, int]) -> _Piece:
    def cut(bounds: np.ndarray) -> np.ndarray:
        return clipped(bounds[:, :4] - np.tile(window[:2], 2), window[2] - window[0], window[3] - window[1])

    def shows(bounds: np.ndarray) -> np.ndarray:
        return (bounds[:, 4] < slab.stop) & (bounds[:, 5] > slab.start) & (areas(cut(bounds)) > 0)

    def teaches(bounds: np.ndarray) -> np.ndarray:
        off_middle = np.abs(bounds[:, 4:].mean(1) - (slab.start + slab.stop) / 2)
        is_central = off_middle <= np.maximum(_MIDDLE * depths(bounds), len(slab) / 2)
        is_whole = areas(cut(bounds)) > 0.99 * areas(clipped(bounds[:, :4], *size))
        return shows(bounds) & is_central & is_whole

    is_object = teaches(marked.objects)
    objects = cut(marked.objects[is_object])
    doubtful = np.vstack([marked.objects[~is_object], marked.unsure])
    unsure = cut(doubtful[shows(doubtful)])
    # A rejected second box on an object's far end does not make that end background.
    is_rejected = teaches(marked.rejected) & ~overlaps_any(cut(marked.rejected), np.vstack([objects, unsure]))
    marks = frozenset(np.flatnonzero(np.concatenate([is_object, is_rejected])).tolist())
    return _Piece(window, slab, objects, unsure, cut(marked.rejected[is_rejected]), marks)


def _choose(pieces: Sequence[_Piece], most: int, complete: bool) -> list[_Piece]:
    """First those with the most marks that no chosen piece has, then others from all over the stack."""
    chosen: set[int] = set()
    taught: set[int] = set()
    with_marks = [n for n, piece in enumerate(pieces) if piece.marks]
    while with_marks and len(chosen) < (_OBJECT_SHARE * most if complete else most):
        best = max(with_marks, key=lambda n: len(pieces[n].marks - taught))
        if pieces[best].marks <= taught:
            break
        chosen.add(best)
        taught |= pieces[best].marks
    others = [n for n in (range(len(pieces)) if complete else with_marks) if n not in chosen]
    chosen.update(evenly(others, most - len(chosen)))
    return [pieces[n] for n in sorted(chosen)]


def _mosaic(marked: Lesson, read: ReadSlab, pieces: Sequence[_Piece]) -> Lesson:
    left, top, right, bottom = pieces[0].window
    columns = math.ceil(math.sqrt(len(pieces)))
    corners = [(n % columns * (right - left), n // columns * (bottom - top)) for n in range(len(pieces))]

    def placed(parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.vstack([edges + np.tile(corner, 2) for edges, corner in zip(parts, corners, strict=True)])

    # A key names one image, so it lists the pieces.
    places = [(*piece.window, piece.slab.start, piece.slab.stop) for piece in pieces]
    return Lesson(
        f"{marked.key} {places}",
        partial(_read_mosaic, read, [(piece.window, piece.slab) for piece in pieces], corners),
        placed([piece.objects for piece in pieces]),
        placed([piece.unsure for piece in pieces]),
        placed([piece.rejected for piece in pieces]),
        marked.complete,
    )


def _read_mosaic(
    read: ReadSlab, places: Sequence[tuple[Window, range]], corners: Sequence[tuple[int, int]]
) -> np.ndarray:
    images = [read(window, slab) for window, slab in places]
    height, width, channels = images[0].shape
    last_left, last_top = np.max(corners, axis=0)
    mosaic = np.empty((last_top + height, last_left + width, channels), np.uint8)
    mosaic[:] = np.median(images[-1], axis=(0, 1))
    for image, (left, top) in zip(images, corners, strict=True):
        mosaic[top : top + height, left : left + width] = image
    return mosaic
