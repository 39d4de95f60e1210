"""How simulated cells look in phase contrast.

The microscope shows a specimen's optical thickness less a blurred copy of it. That darkens thin parts,
fades the middle of wide ones (shade-off) and rings every edge with a halo. Past about half a wave of
delay the contrast reverses, which is why rounded cells shine.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_activeloc.sample.culture import ANGLES, Cell

_PIXELS_PER_SPECK = 22_000
_TEXTURE_SIZE = 512


class Microscope:
    def __init__(self, shape: tuple[int, int], random: np.random.Generator) -> None:
        self._shape, self._random = shape, random
        texture = gaussian_filter(random.standard_normal((_TEXTURE_SIZE,) * 2, np.float32), 1.1)
        self._texture = texture / texture.std()
        y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
        lamp_x, lamp_y = random.uniform(-0.5, 0.5, 2)
        self._light = (118 * (1 - 0.085 * ((x - lamp_x) ** 2 + (y - lamp_y) ** 2))).astype(np.float32)
        specks = shape[0] * shape[1] // _PIXELS_PER_SPECK
        self._specks = random.uniform(0, 1, (specks, 2)) * shape[::-1]
        self._speck_radii = random.uniform(1.3, 2.6, specks) ** 2

    def photograph(self, cells: list[Cell]) -> np.ndarray:
        thickness = np.zeros(self._shape, np.float32)
        for cell in cells:
            self._add_cell(thickness, cell)
        self._add_debris(thickness)
        relief = thickness - _surroundings(thickness)
        reversal = np.clip(thickness - 0.95, 0, 1.1)
        shade = np.tanh(1.5 * relief + 1.3 * np.minimum(relief, 0) * (thickness < 0.2))
        contrast = 0.3 * reversal - 0.95 * shade * (1 - reversal) - 0.13 * np.minimum(thickness, 1)
        sharp = self._light * (1 + np.maximum(contrast, -0.7) + 0.25 * np.maximum(contrast, 0) ** 2)
        image = gaussian_filter(sharp, self._random.uniform(0.7, 1.0), truncate=2.5)  # focus drifts
        image *= self._random.normal(1, 0.012)
        image += 3 * self._random.standard_normal(self._shape, np.float32)
        return image.clip(0, 255).astype(np.uint8)

    def _window(self, edges: np.ndarray, centre: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray]:
        """The pixels around a box, and their centres as complex offsets from `centre`."""
        x0, y0, x1, y1 = (edges + np.array([-2, -2, 3, 3])).clip(0, self._shape[::-1] * 2).astype(int)
        offsets = np.arange(x0, x1) + 0.5 - centre[0] + 1j * (np.arange(y0, y1)[:, None] + 0.5 - centre[1])
        return (slice(y0, y1), slice(x0, x1)), offsets.astype(np.complex64)

    def _add_cell(self, thickness: np.ndarray, cell: Cell) -> None:
        window, offsets = self._window(cell.edges, cell.centre)
        own = offsets * np.complex64(np.exp(-1j * cell.heading))
        along, across, distance = own.real, own.imag, np.abs(own)
        nearest = (np.arctan2(across, along) / float(ANGLES[1] - ANGLES[0]) + len(ANGLES) / 2).astype(int)
        edge = cell.outline.astype(np.float32)[nearest]
        inside = np.clip(edge - distance + 0.5, 0, 1)
        dome = np.clip(1 - (distance / edge) ** 2, 0, 1)
        row, column = (
            (across + (128 + cell.grain[0])).astype(int),
            (along + (128 + cell.grain[1])).astype(int),
        )
        grain = self._texture.take(row * _TEXTURE_SIZE + column, mode="wrap")

        nucleus = np.sqrt(0.64 * along**2 + across**2) / np.float32(0.36 * cell.size)
        in_nucleus = np.clip(4 * (1 - nucleus), 0, 1)
        nucleoli = np.maximum(1 - ((np.abs(along + 0.6 * across) - 3.5) ** 2 + (across - 1) ** 2) / 7, 0)
        retracted = np.minimum(0.62 * cell.size / edge, 1) ** 2  # protrusions are thin, the sides thick
        flat = (
            0.06 * inside
            + 0.5 * dome**2
            + 0.45 * np.sqrt(dome) * retracted
            + 0.075 * grain * dome * (1 - 0.6 * in_nucleus)
        )
        flat += in_nucleus * (0.26 * nucleoli - 0.2)

        # Chromosomes line up across the middle, then move to the poles.
        from_plate = np.abs(along) - np.float32(0.85 * cell.pinch * cell.size)
        chromosomes = np.maximum(1 - from_plate**2 / 7 - (across / (0.65 * cell.size)) ** 2, 0)
        ball = 2.5 * np.sqrt(dome) + (0.12 * grain - 0.8 * chromosomes) * dome

        roundness = np.float32(cell.roundness**1.1)
        thickness[window] += np.float32(cell.density**0.6) * ((1 - roundness) * flat + roundness * ball)

    def _add_debris(self, thickness: np.ndarray) -> None:
        """Bright and round, like a small mitotic cell."""
        self._specks += self._random.normal(0, 0.7, self._specks.shape)
        for centre, radius in zip(self._specks, self._speck_radii, strict=True):
            window, offsets = self._window(np.concatenate([centre - radius, centre + radius]), centre)
            thickness[window] += (0.8 + 0.25 * radius) * np.sqrt(
                np.clip(1 - np.abs(offsets / radius) ** 2, 0, 1)
            )


def _surroundings(thickness: np.ndarray) -> np.ndarray:
    """A wide blur. Half the resolution is enough for it, and takes a quarter of the time."""
    height, width = thickness.shape
    blurred = gaussian_filter(thickness[::2, ::2], 2.3, truncate=3)
    return blurred.repeat(2, 0).repeat(2, 1)[:height, :width]
