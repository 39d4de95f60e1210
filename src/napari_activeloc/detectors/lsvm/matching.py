"""Kernels that match filters to a pyramid: responses, the distance transform, and part placement.

A place is a row (level, y, x): the coarse cell under a root's top left corner. It may lie outside.
"""

from __future__ import annotations

import numpy as np

from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.lsvm.hog import OUTSIDE, OUTSIDE_VALUE

REACH = 5
"""Parts are sought this many fine cells around their anchors at the middle one of nine root places."""
_SPAN = 2 * REACH + 1


@kernel
def _level(cells: np.ndarray, grids: np.ndarray, level: int, zoom: int | np.int64) -> np.ndarray:
    """One level as (y, x × depth). `zoom` is 1 for coarse cells and 2 for fine ones."""
    start, rows, columns = grids[level, 0] * zoom * zoom, grids[level, 1] * zoom, grids[level, 2] * zoom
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
        y, start = top + row, row * width
        inside = last - first if 0 <= y < len(level) else 0
        if inside < width:
            out[start : start + width] = 0
            out[start + OUTSIDE : start + width : depth] = OUTSIDE_VALUE
        # Unsigned indices spare the test for negative ones, which would stop vectorisation.
        source, target = np.uint64(left * depth + first), np.uint64(start + first)
        for offset in range(np.uint64(inside)):
            out[target + offset] = level[np.uint64(y), source + offset]


@kernel
def _four_products(weights: np.ndarray, strip: np.ndarray, start: int, stride: int) -> tuple[np.float32, ...]:
    """The filter's response at four successive rows, which share each load of a weight."""
    at_a, at_b = np.uint64(start), np.uint64(start + stride)
    at_c, at_d = np.uint64(start + 2 * stride), np.uint64(start + 3 * stride)
    a = b = c = d = np.float32(0)
    for index in range(np.uint64(len(weights))):
        a += weights[index] * strip[at_a + index]
        b += weights[index] * strip[at_b + index]
        c += weights[index] * strip[at_c + index]
        d += weights[index] * strip[at_d + index]
    return a, b, c, d


@kernel
def _correlate(level: np.ndarray, filters: np.ndarray, top: int, left: int, out: np.ndarray) -> None:
    """Fill (filter, y, x) `out` with the responses of (filter, y, x, depth) `filters` from (top, left)."""
    count, rows, columns, depth = filters.shape
    stride, size = columns * depth, rows * columns * depth
    # Zero weights pad the products to whole vectors, which leaves no slow remainder.
    weights = np.zeros((count, (size + 63) // 64 * 64), np.float32)
    flat = filters.reshape(count, size)
    for which in range(count):
        for index in range(size):
            weights[which, index] = flat[which, index]
    strip = np.zeros((out.shape[1] + rows + 2) * stride + 64, np.float32)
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

    Entry (y, x) is the place (y - rows // 2, x - columns // 2), for filters of rows × columns.
    """
    count, rows, columns, _ = filters.shape
    out = np.empty((count, grids[level, 1] + 1 - rows % 2, grids[level, 2] + 1 - columns % 2), np.float32)
    _correlate(_level(coarse, grids, level, np.int64(1)), filters, -(rows // 2), -(columns // 2), out)
    return out


@kernel
def local_maxima(scores: np.ndarray) -> np.ndarray:
    """(n, 3) indices of the entries of (map, y, x) that none of their eight neighbours beats."""
    maps, rows, columns = scores.shape
    found, count = np.empty((scores.size, 3), np.int64), 0
    for which in range(maps):
        for y in range(rows):
            for x in range(columns):
                best = scores[which, y, x]
                for near_y in range(max(y - 1, 0), min(y + 2, rows)):
                    for near_x in range(max(x - 1, 0), min(x + 2, columns)):
                        best = max(best, scores[which, near_y, near_x])
                if best == scores[which, y, x]:
                    found[count, 0], found[count, 1], found[count, 2] = which, y, x
                    count += 1
    return found[:count]


@kernel
def _transform_rows(values: np.ndarray, square: float, linear: float) -> tuple[np.ndarray, np.ndarray]:
    """Along each row, by the upper envelope of parabolas. The results are transposed."""
    rows, length = values.shape
    best, source = np.empty((length, rows), np.float32), np.empty((length, rows), np.int64)
    tops, starts = np.empty(length, np.int64), np.empty(length, np.float64)
    for row in range(rows):
        last, tops[0], starts[0] = 0, 0, -1e30
        for new in range(1, length):
            while True:
                old = tops[last]
                slope = (values[row, old] - values[row, new]) / (new - old)
                crossing = (slope + linear) / (2 * square) + (new + old) / 2
                if last == 0 or crossing > starts[last]:
                    break
                last -= 1
            last += 1
            tops[last], starts[last] = new, crossing
        for at in range(length - 1, -1, -1):
            while last > 0 and starts[last] > at:
                last -= 1
            shift = tops[last] - at
            best[at, row] = values[row, tops[last]] - (square * shift + linear) * shift
            source[at, row] = tops[last]
    return best, source


@kernel
def distance_transform(values: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each (y, x), the most of values[y + dy, x + dx] - costs · (dy², dx², dy, dx), in linear time.

    Also returns, for each (y, x), the row that gives it; and for each (x, row), the column.
    """
    across, columns = _transform_rows(values, costs[1], costs[3])
    best, rows = _transform_rows(across, costs[0], costs[2])
    return best, rows, columns


@kernel
def place_parts(
    coarse: np.ndarray,
    fine: np.ndarray,
    grids: np.ndarray,
    places: np.ndarray,
    root: np.ndarray,
    parts: np.ndarray,
    anchors: np.ndarray,
    costs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (n, 3, 3) and the parts' shifts (n, 3, 3, part, 2) for roots at and around each place."""
    scores = np.empty((len(places), 3, 3), np.float32)
    shifts = np.empty((len(places), 3, 3, len(parts), 2), np.int64)
    responses = np.empty((1, _SPAN, _SPAN), np.float32)
    for index in range(len(places)):
        level, top, left = places[index, 0], places[index, 1], places[index, 2]
        _correlate(
            _level(coarse, grids, level, np.int64(1)), root, top - 1, left - 1, scores[index : index + 1]
        )
        cells = _level(fine, grids, level, np.int64(2))
        for part in range(len(parts)):
            rest_y, rest_x = 2 * top + anchors[part, 0], 2 * left + anchors[part, 1]
            _correlate(cells, parts[part : part + 1], rest_y - REACH, rest_x - REACH, responses)
            best, rows, columns = distance_transform(responses[0], costs[part])
            for down in range(3):
                for across in range(3):
                    y, x = REACH + 2 * (down - 1), REACH + 2 * (across - 1)
                    scores[index, down, across] += best[y, x]
                    shifts[index, down, across, part, 0] = rows[y, x] - y
                    shifts[index, down, across, part, 1] = columns[x, rows[y, x]] - x
    return scores, shifts


@kernel
def cut_windows(
    cells: np.ndarray, grids: np.ndarray, zoom: int, places: np.ndarray, rows: int, columns: int
) -> np.ndarray:
    """(n, rows × columns × depth) features. Here `places` count the cells of `cells`."""
    out = np.empty((len(places), rows * columns * cells.shape[1]), np.int8)
    for index in range(len(places)):
        level = _level(cells, grids, places[index, 0], zoom)
        _copy_window(level, cells.shape[1], places[index, 1], places[index, 2], rows, columns, out[index])
    return out
