"""Kernels that match filters to a pyramid (section 3.2): responses, the distance transform, part placement.

A position is a row (level, y, x): the coarse cell under a root's top left corner. It may lie outside.
"""

from __future__ import annotations

import numpy as np

from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.lsvm.hog import OUTSIDE, OUTSIDE_VALUE

_PART_RADIUS = 5
"""Parts are sought this many fine cells around their anchors at the middle one of nine root positions.

The time to place a part grows with its square. A guess."""
_PART_SPAN = 2 * _PART_RADIUS + 1
_VECTOR = 64
"""Products are padded to a multiple of this length, which leaves the vectorised loop no slow remainder."""


@kernel
def _level(cells: np.ndarray, grids: np.ndarray, level: int, zoom: int | np.int64) -> np.ndarray:
    """One level as (y, x × depth). `zoom` is 1 for coarse cells and 2 for fine ones."""
    start = grids[level, 0] * zoom * zoom
    rows = grids[level, 1] * zoom
    columns = grids[level, 2] * zoom
    return cells[start : start + rows * columns].reshape(rows, columns * cells.shape[1])


@kernel
def _copy_window(
    level: np.ndarray, depth: int, top: int, left: int, rows: int, columns: int, out: np.ndarray
) -> None:
    """Write a window's cells to the start of flat `out`, marking those that are outside the image."""
    width = columns * depth
    first = min(max(-left * depth, 0), width)
    last = max(min(level.shape[1] - left * depth, width), first)
    for row in range(rows):
        y = top + row
        start = row * width
        inside = last - first if 0 <= y < len(level) else 0
        if inside < width:
            out[start : start + width] = 0
            out[start + OUTSIDE : start + width : depth] = OUTSIDE_VALUE
        # Unsigned indices spare the test for negative ones, which would stop vectorisation.
        source = np.uint64(left * depth + first)
        target = np.uint64(start + first)
        for offset in range(np.uint64(inside)):
            out[target + offset] = level[np.uint64(y), source + offset]


@kernel
def _four_products(weights: np.ndarray, strip: np.ndarray, start: int, stride: int) -> tuple[np.float32, ...]:
    """The filter's response at four successive rows, which share each load of a weight."""
    start_0 = np.uint64(start)
    start_1 = np.uint64(start + stride)
    start_2 = np.uint64(start + 2 * stride)
    start_3 = np.uint64(start + 3 * stride)
    sum_0 = sum_1 = sum_2 = sum_3 = np.float32(0)
    for index in range(np.uint64(len(weights))):
        sum_0 += weights[index] * strip[start_0 + index]
        sum_1 += weights[index] * strip[start_1 + index]
        sum_2 += weights[index] * strip[start_2 + index]
        sum_3 += weights[index] * strip[start_3 + index]
    return sum_0, sum_1, sum_2, sum_3


@kernel
def _correlate(level: np.ndarray, filters: np.ndarray, top: int, left: int, out: np.ndarray) -> None:
    """Fill (filter, y, x) `out` with the responses of (filter, y, x, depth) `filters` from (top, left).

    It copies one strip of the level at a time, as wide as a filter, in which every window is contiguous.
    """
    count, rows, columns, depth = filters.shape
    stride = columns * depth
    size = rows * stride
    weights = np.zeros((count, (size + _VECTOR - 1) // _VECTOR * _VECTOR), np.float32)
    flat = filters.reshape(count, size)
    for which in range(count):
        for index in range(size):
            weights[which, index] = flat[which, index]
    strip = np.zeros((out.shape[1] + rows + 2) * stride + _VECTOR, np.float32)
    for x in range(out.shape[2]):
        _copy_window(level, depth, top, left + x, out.shape[1] + rows - 1, columns, strip)
        for y in range(0, out.shape[1], 4):
            for which in range(count):
                products = _four_products(weights[which], strip, y * stride, stride)
                for row in range(min(4, out.shape[1] - y)):
                    out[which, y + row, x] = products[row]


@kernel
def root_responses(coarse: np.ndarray, grids: np.ndarray, level: int, filters: np.ndarray) -> np.ndarray:
    """(filter, y, x) responses for every window whose centre is in the image.

    Entry (y, x) is the position (y - rows // 2, x - columns // 2), for filters of rows × columns.
    """
    count, rows, columns, _ = filters.shape
    out = np.empty((count, grids[level, 1] + 1 - rows % 2, grids[level, 2] + 1 - columns % 2), np.float32)
    cells = _level(coarse, grids, level, np.int64(1))
    _correlate(cells, filters, -(rows // 2), -(columns // 2), out)
    return out


@kernel
def local_maxima(scores: np.ndarray) -> np.ndarray:
    """(n, 3) indices of the entries of (map, y, x) that none of their eight neighbours beats."""
    maps, rows, columns = scores.shape
    found = np.empty((scores.size, 3), np.int64)
    count = 0
    for which in range(maps):
        for y in range(rows):
            for x in range(columns):
                best = scores[which, y, x]
                for near_y in range(max(y - 1, 0), min(y + 2, rows)):
                    for near_x in range(max(x - 1, 0), min(x + 2, columns)):
                        best = max(best, scores[which, near_y, near_x])
                if best == scores[which, y, x]:
                    found[count, 0] = which
                    found[count, 1] = y
                    found[count, 2] = x
                    count += 1
    return found[:count]


@kernel
def _transform_rows(values: np.ndarray, square: float, linear: float) -> tuple[np.ndarray, np.ndarray]:
    """Along each row, by the upper envelope of parabolas. The results are transposed."""
    rows, length = values.shape
    best = np.empty((length, rows), np.float32)
    source = np.empty((length, rows), np.int64)
    vertices = np.empty(length, np.int64)  # of the parabolas on the envelope
    starts = np.empty(length, np.float64)  # where each of them takes over
    for row in range(rows):
        last = 0
        vertices[0] = 0
        starts[0] = -1e30
        for new in range(1, length):
            while True:
                old = vertices[last]
                slope = (values[row, old] - values[row, new]) / (new - old)
                crossing = (slope + linear) / (2 * square) + (new + old) / 2
                if last == 0 or crossing > starts[last]:
                    break
                last -= 1
            last += 1
            vertices[last] = new
            starts[last] = crossing
        for x in range(length - 1, -1, -1):
            while last > 0 and starts[last] > x:
                last -= 1
            displacement = vertices[last] - x
            best[x, row] = values[row, vertices[last]] - (square * displacement + linear) * displacement
            source[x, row] = vertices[last]
    return best, source


@kernel
def distance_transform(values: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each (y, x), the most of values[y + dy, x + dx] - costs · (dy², dx², dy, dx), in linear time.

    Also returns, for each (y, x), the row that gives it; and for each (x, row), the column.
    Reference: Felzenszwalb and Huttenlocher, "Distance transforms of sampled functions", 2012.
    """
    across, columns = _transform_rows(values, costs[1], costs[3])
    best, rows = _transform_rows(across, costs[0], costs[2])
    return best, rows, columns


@kernel
def place_parts(
    coarse: np.ndarray,
    fine: np.ndarray,
    grids: np.ndarray,
    positions: np.ndarray,
    root: np.ndarray,
    parts: np.ndarray,
    anchors: np.ndarray,
    deformation: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (n, 3, 3) and the parts' displacements (n, 3, 3, part, 2), at and around each root position."""
    scores = np.empty((len(positions), 3, 3), np.float32)
    displacements = np.empty((len(positions), 3, 3, len(parts), 2), np.int64)
    responses = np.empty((1, _PART_SPAN, _PART_SPAN), np.float32)
    for index in range(len(positions)):
        level = positions[index, 0]
        top = positions[index, 1]
        left = positions[index, 2]
        coarse_cells = _level(coarse, grids, level, np.int64(1))
        _correlate(coarse_cells, root, top - 1, left - 1, scores[index : index + 1])
        fine_cells = _level(fine, grids, level, np.int64(2))
        for part in range(len(parts)):
            search_top = 2 * top + anchors[part, 0] - _PART_RADIUS
            search_left = 2 * left + anchors[part, 1] - _PART_RADIUS
            _correlate(fine_cells, parts[part : part + 1], search_top, search_left, responses)
            best, rows, columns = distance_transform(responses[0], deformation[part])
            for down in range(3):
                for across in range(3):
                    y = _PART_RADIUS + 2 * (down - 1)
                    x = _PART_RADIUS + 2 * (across - 1)
                    scores[index, down, across] += best[y, x]
                    displacements[index, down, across, part, 0] = rows[y, x] - y
                    displacements[index, down, across, part, 1] = columns[x, rows[y, x]] - x
    return scores, displacements


@kernel
def cut_windows(
    cells: np.ndarray, grids: np.ndarray, zoom: int, positions: np.ndarray, rows: int, columns: int
) -> np.ndarray:
    """(n, rows × columns × depth) features. Here `positions` count the cells of `cells`."""
    depth = cells.shape[1]
    out = np.empty((len(positions), rows * columns * depth), np.int8)
    for index in range(len(positions)):
        level = _level(cells, grids, positions[index, 0], zoom)
        _copy_window(level, depth, positions[index, 1], positions[index, 2], rows, columns, out[index])
    return out
