"""The 31 HOG features of Felzenszwalb et al. (section 6), as int8.

Stages: `gradients` of (channel, y, x) pixels; `histograms` of their orientations on a grid of cells; then
`write_features`, which normalises each cell by its four blocks and truncates. `write_brightness` follows.

A cell holds 18 signed (contrast sensitive) orientations, 9 unsigned ones and 4 gradient energies, then a flag
for cells outside the image, then the brightness of each channel. Typical values are subtracted, so that zero
means "nothing special": the solver converges far sooner on centred features.
"""

from __future__ import annotations

import numpy as np

from napari_activeloc.core.compute import kernel

SIGNED_BINS = 18
UNSIGNED_BINS = 9

# Where each group of features starts within a cell.
ENERGY = SIGNED_BINS + UNSIGNED_BINS
OUTSIDE = ENERGY + 4
BRIGHTNESS = OUTSIDE + 1

UNIT = 256
"""The stored number that stands for 1 in the paper's units."""
OUTSIDE_VALUE = 64
"""The flag's value, about as large as a strong orientation."""

# Rough means of each group of features. Only the solver's speed rests on their being right.
_TYPICAL_SIGNED = 0.11
_TYPICAL_UNSIGNED = 0.2
_TYPICAL_ENERGY = 0.215

_NOISE = 1.0
"""Gradients this weak, in grey levels, are not stretched to full contrast. A guess."""
_BRIGHTNESS_GAIN = 0.1
"""Makes brightness span about the range of an orientation, so that it cannot outweigh shape. A guess."""
_TRUNCATION = np.float32(0.2)
_ENERGY_GAIN = np.float32(0.2357)
"""One over the root of 18. This and the truncation are the authors' values."""

# Plain literals would turn the kernels' float32 arithmetic into float64.
_HALF = np.float32(0.5)
_ONE = np.float32(1)


def mirror_order(depth: int) -> np.ndarray:
    """Where each of a cell's features comes from when the image is flipped left to right."""
    signed = (UNSIGNED_BINS - np.arange(SIGNED_BINS)) % SIGNED_BINS
    unsigned = SIGNED_BINS + -np.arange(UNSIGNED_BINS) % UNSIGNED_BINS
    energies = ENERGY + np.array([1, 0, 3, 2])
    return np.concatenate([signed, unsigned, energies, np.arange(OUTSIDE, depth)])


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
    """Replace the gradients `dx` and `dy` by those of this channel's row, where these are stronger."""
    for x in range(len(dx)):
        new_dx = np.float32(row[x + 2]) - np.float32(row[x])
        new_dy = np.float32(below[x + 1]) - np.float32(above[x + 1])
        old_dx = dx[x]
        old_dy = dy[x]
        stronger = new_dx * new_dx + new_dy * new_dy > old_dx * old_dx + old_dy * old_dy
        dx[x] = new_dx if stronger else old_dx
        dy[x] = new_dy if stronger else old_dy


@kernel
def gradients(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Magnitude and orientation in the strongest of the (channel, y, x) planes. The rim has none."""
    channels, height, width = planes.shape
    magnitude = np.zeros((height, width), np.float32)
    orientation = np.zeros((height, width), np.float32)
    dx = np.empty(max(width - 2, 0), np.float32)
    dy = np.empty(max(width - 2, 0), np.float32)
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
    before = np.empty(pixels, np.uint32)
    share = np.empty(pixels, np.float32)
    for pixel in range(pixels):
        position = (pixel + 0.5 - pixels / 2) / size + cells / 2 + 0.5
        position = min(max(position, 0.0), cells + 0.999)
        before[pixel] = int(position)
        share[pixel] = position - int(position)
    return before, share


@kernel
def histograms(
    magnitude: np.ndarray, orientation: np.ndarray, rows: int, columns: int, height: float, width: float
) -> np.ndarray:
    """(rows + 2, 18, columns + 2) mean gradients on a centred grid of cells, with a spare rim.

    A cell is `height` by `width` pixels. Each pixel is shared between two orientations and four cells.
    """
    upper, lower_share = _nearest_cells(magnitude.shape[0], rows, height)
    left, right_share = _nearest_cells(magnitude.shape[1], columns, width)
    cells = np.zeros((rows + 2, SIGNED_BINS, columns + 2), np.float32)
    line = np.empty((SIGNED_BINS + 2, columns + 2), np.float32)
    one = np.uint32(1)
    for y in range(magnitude.shape[0]):
        line[:] = 0
        for x in range(magnitude.shape[1]):
            first = np.uint32(orientation[y, x])
            in_second = magnitude[y, x] * (orientation[y, x] - np.float32(first))
            in_first = magnitude[y, x] - in_second
            share = right_share[x]
            column = left[x]
            line[first, column] += in_first - in_first * share
            line[first, column + one] += in_first * share
            line[first + one, column] += in_second - in_second * share
            line[first + one, column + one] += in_second * share
        for x in range(columns + 2):
            line[0, x] += line[SIGNED_BINS, x]  # orientations wrap around
        for below in range(2):
            weight = np.float32((lower_share[y] if below else 1 - lower_share[y]) / (height * width))
            row = cells[upper[y] + below]
            for direction in range(SIGNED_BINS):
                for x in range(columns + 2):
                    row[direction, x] += weight * line[direction, x]
    return cells


@kernel
def pool_histograms(cells: np.ndarray) -> np.ndarray:
    """The histograms of cells twice as large, by a 1-3-3-1 filter along each axis."""
    rows = cells.shape[0] // 2 - 1
    columns = cells.shape[2] // 2 - 1
    large = np.zeros((rows + 2, SIGNED_BINS, columns + 2), np.float32)
    line = np.empty(cells.shape[2], np.float32)
    three = np.float32(3)
    for y in range(rows):
        near = cells[2 * y : 2 * y + 4]
        for slot in range(SIGNED_BINS):
            for x in range(len(line)):
                line[x] = near[0, slot, x] + three * (near[1, slot, x] + near[2, slot, x]) + near[3, slot, x]
            for x in range(columns):
                total = line[2 * x] + three * (line[2 * x + 1] + line[2 * x + 2]) + line[2 * x + 3]
                large[y + 1, slot, x + 1] = total * np.float32(1 / 64)
    return large


@kernel
def _block_gains(cells: np.ndarray) -> np.ndarray:
    """(rows + 1, columns + 1): one over the gradient energy in each block of 2×2 cells."""
    rows = cells.shape[0] - 2
    columns = cells.shape[2] - 2
    energy = np.zeros((rows + 2, columns + 2), np.float32)
    for y in range(rows + 2):
        row = cells[min(max(y, 1), rows)]
        for direction in range(UNSIGNED_BINS):
            for x in range(columns + 2):
                both = row[direction, x] + row[direction + UNSIGNED_BINS, x]
                energy[y, x] += both * both
        energy[y, 0] = energy[y, 1]
        energy[y, columns + 1] = energy[y, columns]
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
        gains = below if block // 2 else above
        gain = gains[block % 2 :]
        energy = line[ENERGY + block]
        for direction in range(UNSIGNED_BINS):
            forward = cells[direction, 1:]
            backward = cells[direction + UNSIGNED_BINS, 1:]
            _add_truncated(forward, gain, line[direction])
            _add_truncated(backward, gain, line[direction + UNSIGNED_BINS])
            unsigned = line[SIGNED_BINS + direction]
            for x in range(columns):
                value = min((forward[x] + backward[x]) * gain[x], _TRUNCATION)
                unsigned[x] += _HALF * value
                energy[x] += _ENERGY_GAIN * value


@kernel
def _add_truncated(values: np.ndarray, gain: np.ndarray, total: np.ndarray) -> None:
    for x in range(len(total)):
        total[x] += _HALF * min(values[x] * gain[x], _TRUNCATION)


@kernel
def write_features(cells: np.ndarray, out: np.ndarray) -> None:
    """Fill the first 32 features of (rows, columns, depth) `out` from its histograms."""
    rows, columns, _ = out.shape
    gains = _block_gains(cells)
    line = np.empty((OUTSIDE, columns), np.float32)
    rounded = np.zeros((BRIGHTNESS, columns), np.int8)
    for y in range(rows):
        _normalise_row(cells[y + 1], gains[y], gains[y + 1], line)
        for feature in range(OUTSIDE):
            typical = _TYPICAL_UNSIGNED if feature < ENERGY else _TYPICAL_ENERGY
            typical = _TYPICAL_SIGNED if feature < SIGNED_BINS else typical
            offset = np.int32(UNIT * typical)
            for x in range(columns):
                rounded[feature, x] = np.int32(line[feature, x] * np.float32(UNIT) + _HALF) - offset
        for x in range(columns):
            for feature in range(BRIGHTNESS):
                out[y, x, feature] = rounded[feature, x]


@kernel
def _sample_points(pixels: int, cells: int, size: float) -> np.ndarray:
    """(cells, 2): the pixels a quarter and three quarters of the way through each cell."""
    points = np.empty((cells, 2), np.uint32)
    for cell in range(cells):
        for which in range(2):
            position = (cell + 0.25 + which / 2 - cells / 2) * size + pixels / 2
            points[cell, which] = min(max(int(position), 0), pixels - 1)
    return points


@kernel
def write_brightness(
    planes: np.ndarray, height: float, width: float, fine: np.ndarray, coarse: np.ndarray
) -> None:
    """Fill in each channel's brightness, from four points in each fine cell of `height` by `width` pixels."""
    ys = _sample_points(planes.shape[1], fine.shape[0], height)
    xs = _sample_points(planes.shape[2], fine.shape[1], width)
    gain = _BRIGHTNESS_GAIN / np.sqrt(len(planes))
    mid_grey = 4 * 127.5
    for channel in range(len(planes)):
        plane = planes[channel]
        feature = BRIGHTNESS + channel
        for y in range(len(ys)):
            upper = plane[ys[y, 0]]
            lower = plane[ys[y, 1]]
            for x in range(len(xs)):
                total = np.int32(upper[xs[x, 0]]) + upper[xs[x, 1]] + lower[xs[x, 0]] + lower[xs[x, 1]]
                fine[y, x, feature] = np.int32((total - mid_grey) * gain)
        for y in range(coarse.shape[0]):
            for x in range(coarse.shape[1]):
                total = np.int32(fine[2 * y, 2 * x, feature]) + fine[2 * y, 2 * x + 1, feature]
                total += np.int32(fine[2 * y + 1, 2 * x, feature]) + fine[2 * y + 1, 2 * x + 1, feature]
                coarse[y, x, feature] = (total + 2) >> 2
