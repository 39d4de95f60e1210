"""The 31 HOG features of Felzenszwalb et al. (PAMI 2010, section 6), as int8.

A cell holds 18 signed orientations, 9 unsigned ones and 4 gradient energies, then a flag for cells
outside the image, then the brightness of each channel. Typical values are subtracted, so that zero
means "nothing special": the solver converges far sooner on centred features.
"""

from __future__ import annotations

import numpy as np

from napari_activeloc.core.compute import kernel

SIGNED, UNSIGNED = 18, 9
ENERGY = SIGNED + UNSIGNED
OUTSIDE = ENERGY + 4
BRIGHTNESS = OUTSIDE + 1
UNIT = 256
"""The stored number that stands for 1 in the paper's units."""
OUTSIDE_VALUE = 64

_TYPICAL_SIGNED, _TYPICAL_UNSIGNED, _TYPICAL_ENERGY = 0.11, 0.2, 0.215
_NOISE = 1.0
"""Gradients this weak, in grey levels, are not stretched to full contrast."""
_CLIP = np.float32(0.2)
_HALF, _ONE = np.float32(0.5), np.float32(1)


def mirror_order(depth: int) -> np.ndarray:
    """Where each of a cell's features comes from when the image is flipped left to right."""
    signed = (UNSIGNED - np.arange(SIGNED)) % SIGNED
    unsigned = SIGNED + -np.arange(UNSIGNED) % UNSIGNED
    return np.concatenate([signed, unsigned, ENERGY + np.array([1, 0, 3, 2]), np.arange(OUTSIDE, depth)])


@kernel
def _orientation(dx: np.float32, dy: np.float32) -> np.float32:
    """The direction in bins, 0 to 18. A polynomial arctangent lets the loop around it vectorise."""
    ratio = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), _HALF)
    square = ratio * ratio
    angle = ratio * (np.float32(2.8515) + square * (np.float32(-0.8270) + square * np.float32(0.2255)))
    angle = np.float32(4.5) - angle if abs(dy) > abs(dx) else angle
    angle = np.float32(9) - angle if dx < 0 else angle
    return np.float32(18) - angle if dy < 0 else angle


@kernel
def _keep_stronger(
    above: np.ndarray, row: np.ndarray, below: np.ndarray, dx: np.ndarray, dy: np.ndarray
) -> None:
    for x in range(len(dx)):
        across = np.float32(row[x + 2]) - np.float32(row[x])
        down = np.float32(below[x + 1]) - np.float32(above[x + 1])
        old_across, old_down = dx[x], dy[x]
        stronger = across * across + down * down > old_across * old_across + old_down * old_down
        dx[x] = across if stronger else old_across
        dy[x] = down if stronger else old_down


@kernel
def gradients(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Magnitude and orientation in the strongest of the (channel, y, x) planes. The rim has none."""
    channels, height, width = planes.shape
    magnitude, orientation = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    dx, dy = np.empty(max(width - 2, 0), np.float32), np.empty(max(width - 2, 0), np.float32)
    for y in range(1, height - 1):
        dx[:] = 0
        dy[:] = 0
        for channel in range(channels):
            _keep_stronger(planes[channel, y - 1], planes[channel, y], planes[channel, y + 1], dx, dy)
        for x in range(len(dx)):
            magnitude[y, x + 1] = np.sqrt(dx[x] * dx[x] + dy[x] * dy[x])
            orientation[y, x + 1] = _orientation(dx[x], dy[x])
    return magnitude, orientation


@kernel
def _nearest_cells(pixels: int, cells: int, size: float) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the cell before it (counting a spare one) and the share of the cell after it."""
    before, share = np.empty(pixels, np.uint32), np.empty(pixels, np.float32)
    for pixel in range(pixels):
        place = min(max((pixel + 0.5 - pixels / 2) / size + cells / 2 + 0.5, 0.0), cells + 0.999)
        before[pixel] = int(place)
        share[pixel] = place - int(place)
    return before, share


@kernel
def histograms(
    magnitude: np.ndarray, orientation: np.ndarray, rows: int, columns: int, height: float, width: float
) -> np.ndarray:
    """(rows + 2, 18, columns + 2) mean gradients on a centred grid of cells, with a spare rim."""
    upper, lower_share = _nearest_cells(magnitude.shape[0], rows, height)
    left, right_share = _nearest_cells(magnitude.shape[1], columns, width)
    cells = np.zeros((rows + 2, SIGNED, columns + 2), np.float32)
    line = np.empty((SIGNED + 2, columns + 2), np.float32)
    one = np.uint32(1)
    for y in range(magnitude.shape[0]):
        line[:] = 0
        for x in range(magnitude.shape[1]):
            first = np.uint32(orientation[y, x])
            in_second = magnitude[y, x] * (orientation[y, x] - np.float32(first))
            in_first, share, column = magnitude[y, x] - in_second, right_share[x], left[x]
            line[first, column] += in_first - in_first * share
            line[first, column + one] += in_first * share
            line[first + one, column] += in_second - in_second * share
            line[first + one, column + one] += in_second * share
        for x in range(columns + 2):
            line[0, x] += line[SIGNED, x]
        for step in range(2):
            weight = np.float32((lower_share[y] if step else 1 - lower_share[y]) / (height * width))
            row = cells[upper[y] + step]
            for direction in range(SIGNED):
                for x in range(columns + 2):
                    row[direction, x] += weight * line[direction, x]
    return cells


@kernel
def halved(cells: np.ndarray) -> np.ndarray:
    """The histograms of cells twice as large."""
    rows, columns = cells.shape[0] // 2 - 1, cells.shape[2] // 2 - 1
    large = np.zeros((rows + 2, SIGNED, columns + 2), np.float32)
    line, three = np.empty(cells.shape[2], np.float32), np.float32(3)
    for y in range(rows):
        near = cells[2 * y : 2 * y + 4]
        for turn in range(SIGNED):
            for x in range(len(line)):
                line[x] = near[0, turn, x] + three * (near[1, turn, x] + near[2, turn, x]) + near[3, turn, x]
            for x in range(columns):
                total = line[2 * x] + three * (line[2 * x + 1] + line[2 * x + 2]) + line[2 * x + 3]
                large[y + 1, turn, x + 1] = total * np.float32(1 / 64)
    return large


@kernel
def _block_gains(cells: np.ndarray) -> np.ndarray:
    """(rows + 1, columns + 1): one over the gradient energy in each block of 2×2 cells."""
    rows, columns = cells.shape[0] - 2, cells.shape[2] - 2
    energy = np.zeros((rows + 2, columns + 2), np.float32)
    for y in range(rows + 2):
        row = cells[min(max(y, 1), rows)]
        for direction in range(UNSIGNED):
            for x in range(columns + 2):
                both = row[direction, x] + row[direction + UNSIGNED, x]
                energy[y, x] += both * both
        energy[y, 0], energy[y, columns + 1] = energy[y, 1], energy[y, columns]
    gains = np.empty((rows + 1, columns + 1), np.float32)
    for y in range(rows + 1):
        for x in range(columns + 1):
            block = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            gains[y, x] = _ONE / np.sqrt(block + np.float32(_NOISE**2))
    return gains


@kernel
def _normalise_row(cells: np.ndarray, above: np.ndarray, below: np.ndarray, line: np.ndarray) -> None:
    """Fill (31, columns) `line` from one row of histograms and the gains of the blocks around it."""
    columns = line.shape[1]
    line[:] = 0
    for block in range(4):
        gain, energy = (below if block // 2 else above)[block % 2 :], line[ENERGY + block]
        for direction in range(UNSIGNED):
            forth, back = cells[direction, 1:], cells[direction + UNSIGNED, 1:]
            _add_clipped(forth, gain, line[direction])
            _add_clipped(back, gain, line[direction + UNSIGNED])
            unsigned = line[SIGNED + direction]
            for x in range(columns):
                value = min((forth[x] + back[x]) * gain[x], _CLIP)
                unsigned[x] += _HALF * value
                energy[x] += np.float32(0.2357) * value


@kernel
def _add_clipped(values: np.ndarray, gain: np.ndarray, total: np.ndarray) -> None:
    for x in range(len(total)):
        total[x] += _HALF * min(values[x] * gain[x], _CLIP)


@kernel
def write_features(cells: np.ndarray, out: np.ndarray) -> None:
    """Fill the first 32 features of (rows, columns, depth) `out` from its histograms."""
    rows, columns, _ = out.shape
    gains = _block_gains(cells)
    line, rounded = np.empty((OUTSIDE, columns), np.float32), np.zeros((BRIGHTNESS, columns), np.int8)
    for y in range(rows):
        _normalise_row(cells[y + 1], gains[y], gains[y + 1], line)
        for feature in range(OUTSIDE):
            typical = _TYPICAL_UNSIGNED if feature < ENERGY else _TYPICAL_ENERGY
            offset = np.int32(UNIT * (_TYPICAL_SIGNED if feature < SIGNED else typical))
            for x in range(columns):
                rounded[feature, x] = np.int32(line[feature, x] * np.float32(UNIT) + _HALF) - offset
        for x in range(columns):
            for feature in range(BRIGHTNESS):
                out[y, x, feature] = rounded[feature, x]


@kernel
def _sample_points(pixels: int, cells: int, size: float) -> np.ndarray:
    points = np.empty((cells, 2), np.uint32)
    for cell in range(cells):
        for which in range(2):
            place = (cell + 0.25 + which / 2 - cells / 2) * size + pixels / 2
            points[cell, which] = min(max(int(place), 0), pixels - 1)
    return points


@kernel
def write_brightness(
    planes: np.ndarray, height: float, width: float, fine: np.ndarray, coarse: np.ndarray
) -> None:
    """Fill in each channel's brightness, from four points in each fine cell."""
    ys = _sample_points(planes.shape[1], fine.shape[0], height)
    xs = _sample_points(planes.shape[2], fine.shape[1], width)
    gain = 0.1 / np.sqrt(len(planes))
    for channel in range(len(planes)):
        plane, feature = planes[channel], BRIGHTNESS + channel
        for y in range(len(ys)):
            upper, lower = plane[ys[y, 0]], plane[ys[y, 1]]
            for x in range(len(xs)):
                total = np.int32(upper[xs[x, 0]]) + upper[xs[x, 1]] + lower[xs[x, 0]] + lower[xs[x, 1]]
                fine[y, x, feature] = np.int32((total - 510.0) * gain)
        for y in range(coarse.shape[0]):
            for x in range(coarse.shape[1]):
                total = np.int32(fine[2 * y, 2 * x, feature]) + fine[2 * y, 2 * x + 1, feature]
                total += np.int32(fine[2 * y + 1, 2 * x, feature]) + fine[2 * y + 1, 2 * x + 1, feature]
                coarse[y, x, feature] = (total + 2) >> 2
