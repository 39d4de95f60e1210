"""How far an object reaches along z, measured in the image. It needs no detector.

1. In every plane, the box is cut into 5 × 5 cells, and the median of the ring of cells around it is taken
   from each. That gives a pattern of contrasts, of shape (box, plane, cell × channel).
2. The pattern of each plane is projected on that of the plane in which the object was seen. This profile is
   high where the object is, whether it is bright, dark or only textured.
3. The extent runs from the nearest peak of the profile down to half its height, or to the valley before
   another object.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from scipy.ndimage import gaussian_filter1d

from napari_activeloc.boxes import SAME_OBJECT, centres, iou, planes_spanned, sizes_of, stack_bounds
from napari_activeloc.core.compute import kernel
from napari_activeloc.inference.depth_model import DepthModel, Measured
from napari_activeloc.inference.preparation import FramePixels, Preparation

_CELL_SEAMS = np.linspace(-0.7, 0.7, 8)
"""In box sides from its centre: five cells in the box, and one beyond it on each side."""
_CELL_RADII = np.hypot(*np.mgrid[-3:4, -3:4])
_IS_INSIDE = _CELL_RADII < 2.5
_IS_AROUND = _CELL_RADII >= 3
_END_LEVEL = 0.5
_RISE = 0.08
"""A profile that rises again by this share of its peak has reached another object. A guess."""
_SMOOTHING = 0.35
"""In slabs. It bridges noise and nucleoli, and more of it would join objects that touch."""
_CLEAR = 0.25
"""A second object under a box has at least this share of the first one's contrast. A guess."""
_BLOCK = 1024
"""Boxes are measured block by block, in pixels, so that a large stack is never read whole."""


def measure_extents(
    pixels: FramePixels, edges: np.ndarray, seen_at: np.ndarray, depth: DepthModel
) -> Measured:
    """Under (n, 4) boxes in the frame's pixels, each seen at a z. `depth` is at the stack's own step."""
    return _measure(_patterns(pixels, edges, depth), seen_at)


def find_extents(
    pixels: FramePixels,
    edges: np.ndarray,
    plane: int | None,
    preparation: Preparation | None,
    taken: np.ndarray,
) -> np.ndarray:
    """(n, 2) z extents for boxes that were marked in one plane, which each extent then includes.

    Boxes that were marked on the projection have no plane. Each gets the clearest object under it that is not
    among the `taken` bounds, or the boxes before it. `preparation` is that of the class's model, if any.
    """
    planes = pixels.planes or 1
    depth = pixels.depth_model(preparation)
    prepared = edges * (pixels.zoom(preparation) if preparation else 1)
    patterns = _patterns(pixels, edges, depth)
    if plane is not None:
        found = depth.as_marked(prepared, _measure(patterns, np.full(len(edges), plane)).z_extents, planes)
        return np.column_stack([np.minimum(found[:, 0], plane), np.maximum(found[:, 1], plane + 1)])
    known = stack_bounds([edges, taken, np.empty((0, 6))])
    for row in range(len(edges)):
        own = slice(row, row + 1)
        clearest = _clearest_plane(patterns[row], known[iou(edges[own], known)[0] > SAME_OBJECT, 4:])
        measured = _measure(patterns[own], np.array([clearest]))
        known[own, 4:] = depth.as_marked(prepared[own], measured.z_extents, planes)
    return known[: len(edges), 4:]


def _clearest_plane(pattern: np.ndarray, taken: np.ndarray) -> int:
    """`taken` holds z extents. Where they leave no clear object, it is one of theirs."""
    contrasts = np.linalg.norm(pattern, axis=1)
    padded = np.pad(contrasts, 1)
    is_free = (contrasts >= np.maximum(padded[:-2], padded[2:])) & (contrasts > _CLEAR * contrasts.max())
    for z_extent in taken[np.isfinite(taken[:, 0])]:
        planes = planes_spanned(*z_extent)
        is_free[max(planes.start, 0) : planes.stop] = False
    return int((contrasts * is_free if is_free.any() else contrasts).argmax())


def _patterns(pixels: FramePixels, edges: np.ndarray, depth: DepthModel) -> np.ndarray:
    assert pixels.planes is not None
    blocks = [tuple(block) for block in (centres(edges) // _BLOCK).tolist()]
    order = sorted(range(len(edges)), key=blocks.__getitem__)
    parts = [_block_patterns(pixels, edges[list(rows)]) for _, rows in groupby(order, blocks.__getitem__)]
    if not parts:
        return np.empty((0, pixels.planes, 1), np.float32)
    sigma = max(_SMOOTHING * depth.slab, 0.6)
    return gaussian_filter1d(np.concatenate(parts)[np.argsort(order)], sigma, axis=1, mode="nearest")


def _block_patterns(pixels: FramePixels, edges: np.ndarray) -> np.ndarray:
    assert pixels.planes is not None
    seams = centres(edges)[:, :, None] + sizes_of(edges)[:, :, None] * _CELL_SEAMS
    size = np.array(pixels.size)[:, None]
    # (box, x or y, cell). A cell beyond the border repeats the pixels at the border.
    starts = seams[..., :-1].round().clip(0, size - 1).astype(np.int64)
    stops = seams[..., 1:].round().clip(starts + 1, size).astype(np.int64)
    corner = starts.min((0, 2))
    left, top = corner.tolist()
    right, bottom = stops.max((0, 2)).tolist()
    starts -= corner[:, None]
    stops -= corner[:, None]
    patterns = []
    for plane in range(pixels.planes):
        cells = _cell_means(pixels.relative_plane(plane, (left, top, right, bottom)), starts, stops)
        surround = np.median(cells[:, _IS_AROUND], axis=1, keepdims=True)
        patterns.append((cells[:, _IS_INSIDE] - surround).reshape(len(edges), -1))
    return np.stack(patterns, axis=1)


@kernel
def _cell_means(image: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """(box, row, column, channel)"""
    cells = starts.shape[2]
    means = np.zeros((len(starts), cells, cells, image.shape[2]), np.float32)
    for box, row, column, channel in np.ndindex(means.shape):
        rows = slice(starts[box, 1, row], stops[box, 1, row])
        columns = slice(starts[box, 0, column], stops[box, 0, column])
        means[box, row, column, channel] = image[rows, columns, channel].mean()
    return means


def _measure(patterns: np.ndarray, seen_at: np.ndarray) -> Measured:
    planes = seen_at.astype(int).clip(0, patterns.shape[1] - 1)
    seen = patterns[np.arange(len(patterns)), planes]
    profiles = np.einsum("bpc,bc->bp", patterns, seen)
    rows = [
        _extent(profile, plane) for profile, plane in zip(profiles.tolist(), planes.tolist(), strict=True)
    ]
    table = np.reshape(rows, (-1, 3))
    return Measured(table[:, :2], np.sqrt(np.square(seen).mean(1)), table[:, 2])


def _extent(profile: Sequence[float], plane: int) -> tuple[float, float, float]:
    """z_min, z_max and the strength at `plane`."""
    if profile[plane] <= 0:
        return plane, plane + 1, 0
    peak = plane
    while True:
        higher = max(range(max(peak - 1, 0), min(peak + 2, len(profile))), key=profile.__getitem__)
        if profile[higher] <= profile[peak]:
            break
        peak = higher
    middle = peak + 0.5
    return middle - _reach(profile[peak::-1]), middle + _reach(profile[peak:]), profile[plane] / profile[peak]


def _reach(side: Sequence[float]) -> float:
    """How far an object goes on from the middle of its peak's plane, given the profile from there."""
    level = _END_LEVEL * side[0]
    lowest = 0
    for step in range(1, len(side)):
        if side[step] < level:
            return step - (level - side[step]) / (side[step - 1] - side[step])
        if side[step] < side[lowest]:
            lowest = step
        elif side[step] > side[lowest] + _RISE * side[0]:
            return max(lowest, 0.5)
    return len(side) - 0.5
