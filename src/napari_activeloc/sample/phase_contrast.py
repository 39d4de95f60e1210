"""How simulated cells look in phase contrast.

The microscope shows a specimen's optical thickness less a blurred copy of it. That darkens thin parts,
fades the middle of wide ones (shade-off) and rings every edge with a halo. Past about half a wave of
delay the contrast reverses, which is why rounded cells shine. The numbers were chosen by eye.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_activeloc.sample.culture import ANGLES, Cell

_PIXELS_PER_SPECK = 22_000
_TEXTURE_SIZE = 512
_TEXTURE_MARGIN = 128
"""More than any cell's radius, so that texture coordinates are never negative."""


class Microscope:
    """Renders frames of one dish: its uneven lamp and its drifting debris carry over from frame to frame."""

    def __init__(self, shape: tuple[int, int], rng: np.random.Generator) -> None:
        height, width = shape
        self._shape = shape
        self._rng = rng
        texture = gaussian_filter(rng.standard_normal((_TEXTURE_SIZE, _TEXTURE_SIZE), np.float32), 1.1)
        self._texture = texture / texture.std()

        y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        lamp_x, lamp_y = rng.uniform(-0.5, 0.5, 2)
        vignetting = 1 - 0.085 * ((x - lamp_x) ** 2 + (y - lamp_y) ** 2)
        self._illumination = (118 * vignetting).astype(np.float32)

        speck_count = height * width // _PIXELS_PER_SPECK
        self._speck_centres = rng.uniform(0, 1, (speck_count, 2)) * (width, height)
        self._speck_radii = rng.uniform(1.3, 2.6, speck_count) ** 2

    def render(self, cells: list[Cell]) -> np.ndarray:
        """The next frame, as uint8 (y, x)."""
        thickness = np.zeros(self._shape, np.float32)
        for cell in cells:
            self._add_cell(thickness, cell)
        self._add_debris(thickness)
        sharp = self._illumination * _relative_brightness(thickness)
        image = gaussian_filter(sharp, self._rng.uniform(0.7, 1.0), truncate=2.5)  # focus drifts
        image *= self._rng.normal(1, 0.012)  # the lamp flickers
        image += 3 * self._rng.standard_normal(self._shape, np.float32)
        return image.clip(0, 255).astype(np.uint8)

    def _window(self, edges: np.ndarray, centre: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray]:
        """The pixels around a box, and their centres as complex offsets (x + iy) from `centre`."""
        height, width = self._shape
        padded = edges + np.array([-2, -2, 3, 3])
        x_min, y_min, x_max, y_max = padded.clip(0, [width, height, width, height]).astype(int)
        x = np.arange(x_min, x_max) + 0.5 - centre[0]
        y = np.arange(y_min, y_max) + 0.5 - centre[1]
        offsets = x + 1j * y[:, None]
        return (slice(y_min, y_max), slice(x_min, x_max)), offsets.astype(np.complex64)

    def _add_cell(self, thickness: np.ndarray, cell: Cell) -> None:
        """A blend of a flat cell and a ball, by the cell's roundness."""
        window, offsets = self._window(cell.edges, cell.centre)
        # In the cell's own coordinates, real is along its heading and imaginary is across it.
        position = offsets * np.complex64(np.exp(-1j * cell.heading))
        angle = np.arctan2(position.imag, position.real)
        nearest_angle = (angle / float(ANGLES[1] - ANGLES[0]) + len(ANGLES) / 2).astype(int)
        outline = cell.outline.astype(np.float32)[nearest_angle]
        dome = np.clip(1 - (np.abs(position) / outline) ** 2, 0, 1)
        rows = (position.imag + (_TEXTURE_MARGIN + cell.texture_offset[0])).astype(int)
        columns = (position.real + (_TEXTURE_MARGIN + cell.texture_offset[1])).astype(int)
        texture = self._texture.take(rows * _TEXTURE_SIZE + columns, mode="wrap")

        flat = _flat_thickness(cell, position, outline, dome, texture)
        ball = _ball_thickness(cell, position, dome, texture)
        roundness = np.float32(cell.roundness**1.1)
        thickness[window] += np.float32(cell.density**0.6) * ((1 - roundness) * flat + roundness * ball)

    def _add_debris(self, thickness: np.ndarray) -> None:
        """Bright and round, like a small mitotic cell."""
        self._speck_centres += self._rng.normal(0, 0.7, self._speck_centres.shape)
        for centre, radius in zip(self._speck_centres, self._speck_radii, strict=True):
            window, offsets = self._window(np.concatenate([centre - radius, centre + radius]), centre)
            dome = np.clip(1 - np.abs(offsets / radius) ** 2, 0, 1)
            thickness[window] += (0.8 + 0.25 * radius) * np.sqrt(dome)


def _flat_thickness(
    cell: Cell, position: np.ndarray, outline: np.ndarray, dome: np.ndarray, texture: np.ndarray
) -> np.ndarray:
    """A spread cell: thin at its rim, grainy with organelles, and with a nucleus that holds two nucleoli."""
    along = position.real
    across = position.imag
    coverage = np.clip(outline - np.abs(position) + 0.5, 0, 1)
    from_centre = np.sqrt(0.64 * along**2 + across**2) / np.float32(0.36 * cell.size)
    nucleus = np.clip(4 * (1 - from_centre), 0, 1)
    nucleoli = np.maximum(1 - ((np.abs(along + 0.6 * across) - 3.5) ** 2 + (across - 1) ** 2) / 7, 0)
    retracted = np.minimum(0.62 * cell.size / outline, 1) ** 2  # protrusions are thin, the sides thick
    body = 0.06 * coverage + 0.5 * dome**2 + 0.45 * np.sqrt(dome) * retracted
    organelles = 0.075 * texture * dome * (1 - 0.6 * nucleus)
    return body + organelles + nucleus * (0.26 * nucleoli - 0.2)


def _ball_thickness(cell: Cell, position: np.ndarray, dome: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """A rounded cell. Its chromosomes line up across the middle, then move to the poles."""
    from_plate = np.abs(position.real) - np.float32(0.85 * cell.pinch * cell.size)
    chromosomes = np.maximum(1 - from_plate**2 / 7 - (position.imag / (0.65 * cell.size)) ** 2, 0)
    return 2.5 * np.sqrt(dome) + (0.12 * texture - 0.8 * chromosomes) * dome


def _relative_brightness(thickness: np.ndarray) -> np.ndarray:
    """The phase-contrast image of an optical thickness, where the empty dish is 1."""
    relief = thickness - _wide_blur(thickness)
    halo = np.minimum(relief, 0) * (thickness < 0.2)
    darkening = np.tanh(1.5 * relief + 1.3 * halo)
    reversal = np.clip(thickness - 0.95, 0, 1.1)
    contrast = 0.3 * reversal - 0.95 * darkening * (1 - reversal) - 0.13 * np.minimum(thickness, 1)
    return 1 + np.maximum(contrast, -0.7) + 0.25 * np.maximum(contrast, 0) ** 2


def _wide_blur(thickness: np.ndarray) -> np.ndarray:
    """Half the resolution is enough for it, and takes a quarter of the time."""
    height, width = thickness.shape
    blurred = gaussian_filter(thickness[::2, ::2], 2.3, truncate=3)
    return blurred.repeat(2, 0).repeat(2, 1)[:height, :width]
