"""A simulated dish of cells that crawl, round up, pinch in two and spread again.

Lengths are in pixels and times in frames. The numbers were chosen by eye, to look like a real culture.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count

import numpy as np

# A mitosis, frame by frame, as (roundness, pinch). Metaphase is repeated for a random time.
_ROUNDING = [(0.2, 0.0), (0.45, 0.0), (0.9, 0.0)]
_METAPHASE = (1.0, 0.0)
_PINCHING = [(1.0, 0.35), (1.0, 0.8)]
_MITOTIC_ROUNDNESS = 0.6
"""From this roundness on, a cell counts as mitotic."""
_PIXELS_PER_CELL = 10_500
_MITOSES_PER_CELL = 0.021
"""How many begin in a frame, for each cell of the first frame."""
_YOUNGEST_MOTHER = 12
_SAFE_MARGIN = 26
"""Cells round up only this far inside the image, so that a whole mitosis is in view."""

ANGLES = np.linspace(-np.pi, np.pi, 129)
"""From a cell's heading, to the points of its outline."""
_HARMONICS = np.arange(3, 8)
"""The orders of the Fourier terms that make an outline ragged."""
_FOURIER_BASIS = np.exp(1j * np.outer(ANGLES, _HARMONICS))
_WAIST = 0.62 * np.cos(2 * ANGLES) - 0.1 * np.cos(4 * ANGLES) - 0.02
"""The relative change of radius that turns a circle into a dumbbell."""


@dataclass
class Cell:
    """One simulated cell. Its outline is a radius at each of `ANGLES`."""

    id: int
    centre: np.ndarray
    """(x, y)"""
    heading: float
    radius: float
    """When flat and full-grown."""
    elongation: float
    density: float
    harmonics: np.ndarray
    """Complex amplitudes of the outline's Fourier terms."""
    texture_offset: tuple[int, int]
    """Which part of the shared texture its organelles come from."""
    age: int = 100
    roundness: float = 0.0
    """From 0 when flat to 1 when a ball."""
    pinch: float = 0.0
    """From 0 for a ball to 1 for a dumbbell."""
    stages_left: list[tuple[float, float]] | None = None
    """Of its mitosis, as (roundness, pinch). None if it has not begun one."""
    outline: np.ndarray = field(init=False)
    """Distance from the centre to the edge, at each of `ANGLES`."""
    edges: np.ndarray = field(init=False)
    """The box around the outline."""

    @property
    def mitotic(self) -> bool:
        return self.roundness >= _MITOTIC_ROUNDNESS

    @property
    def direction(self) -> np.ndarray:
        return np.array([np.cos(self.heading), np.sin(self.heading)])

    @property
    def size(self) -> float:
        """Its mean radius now."""
        growth = min(1, 0.72 + 0.02 * self.age)
        return self.radius * growth * (1 - 0.52 * self.roundness)

    def update_outline(self) -> None:
        """Bring `outline` and `edges` up to date."""
        flatness = 1 - self.roundness
        raggedness = (self.harmonics * _FOURIER_BASIS).real.sum(1) * (flatness**2 + 0.08)
        elongation = 1 + (self.elongation - 1) * flatness
        ellipse = 1 / np.hypot(np.cos(ANGLES) / elongation, np.sin(ANGLES) * elongation)
        self.outline = self.size * ellipse * (1 + self.pinch * _WAIST) * np.exp(raggedness)
        x = self.centre[0] + self.outline * np.cos(ANGLES + self.heading)
        y = self.centre[1] + self.outline * np.sin(ANGLES + self.heading)
        self.edges = np.array([x.min(), y.min(), x.max(), y.max()])


class Culture:
    """All the cells in one field of view. `step` moves them on by a frame."""

    def __init__(self, shape: tuple[int, int], rng: np.random.Generator) -> None:
        height, width = shape
        self._rng = rng
        self._ids = count()
        self._extent = np.array([width, height], float)
        cell_count = max(2, height * width // _PIXELS_PER_CELL)
        self.cells = [self._new_cell(rng.uniform(0.08, 0.92, 2) * self._extent) for _ in range(cell_count)]
        self._mitoses_per_frame = max(0.2, _MITOSES_PER_CELL * cell_count)
        self._mitoses_due = 1.0
        self.daughters: dict[int, tuple[int, int]] = {}
        """By the id of their mother."""
        for _ in range(10):
            self._push_apart()

    def step(self) -> None:
        self._begin_mitoses()
        self.cells = [successor for cell in self.cells for successor in self._develop(cell)]
        for cell in self.cells:
            self._crawl(cell)
        self._push_apart()
        self.cells = [cell for cell in self.cells if self._depth_inside(cell) > -2 * cell.radius]
        for cell in self.cells:
            cell.update_outline()

    def _new_cell(self, centre: np.ndarray) -> Cell:
        rng = self._rng
        return Cell(
            next(self._ids),
            centre,
            heading=rng.uniform(0, 2 * np.pi),
            radius=rng.uniform(22, 29),
            elongation=rng.uniform(1.1, 1.7),
            density=rng.uniform(0.75, 1.25),
            harmonics=self._random_harmonics(),
            texture_offset=(int(rng.integers(256)), int(rng.integers(256))),
        )

    def _random_harmonics(self) -> np.ndarray:
        amplitudes = self._rng.normal(size=(len(_HARMONICS), 2)) @ np.array([1, 1j])
        return amplitudes * 0.75 / _HARMONICS**2

    def _depth_inside(self, cell: Cell) -> float:
        """From its centre to the nearest side of the image. Negative outside."""
        return float(np.minimum(cell.centre, self._extent - cell.centre).min())

    def _can_divide(self, cell: Cell) -> bool:
        if cell.stages_left is not None:
            return False
        return cell.age > _YOUNGEST_MOTHER and self._depth_inside(cell) > _SAFE_MARGIN

    def _begin_mitoses(self) -> None:
        self._mitoses_due += self._mitoses_per_frame * self._rng.uniform(0.3, 1.7)
        beginning = int(self._mitoses_due)
        self._mitoses_due -= beginning
        ready = [cell for cell in self.cells if self._can_divide(cell)]
        for chosen in self._rng.permutation(len(ready))[:beginning]:
            metaphase = [_METAPHASE] * self._rng.integers(2, 5)
            ready[chosen].stages_left = [*_ROUNDING, *metaphase, *_PINCHING]

    def _develop(self, cell: Cell) -> list[Cell]:
        """The cell a frame later or, at the end of its mitosis, its daughters."""
        cell.age += 1
        if cell.stages_left is None:
            cell.roundness *= 0.6
            return [cell]
        if cell.stages_left:
            cell.roundness, cell.pinch = cell.stages_left.pop(0)
            return [cell]
        first = self._daughter(cell, side=1)
        second = self._daughter(cell, side=-1)
        self.daughters[cell.id] = first.id, second.id
        return [first, second]

    def _daughter(self, mother: Cell, side: int) -> Cell:
        cell = self._new_cell(mother.centre + side * mother.size * mother.direction)
        away_from_sister = mother.heading + (np.pi if side < 0 else 0)
        cell.heading = away_from_sister + self._rng.normal(0, 0.5)
        cell.age = 0
        cell.roundness = 0.55
        return cell

    def _crawl(self, cell: Cell) -> None:
        flatness = 1 - cell.roundness
        cell.heading += self._rng.normal(0, 0.1)
        cell.centre = cell.centre + cell.direction * 1.3 * flatness + self._rng.normal(0, 0.5, 2)
        cell.harmonics = 0.96 * cell.harmonics + 0.28 * self._random_harmonics()
        if self._depth_inside(cell) < _SAFE_MARGIN:  # steer back, or a small dish would empty
            inward = self._extent / 2 - cell.centre
            cell.heading += 0.2 * np.sin(np.arctan2(inward[1], inward[0]) - cell.heading)

    def _push_apart(self) -> None:
        """Cells that overlap repel one another. A dividing one gives way less."""
        centres = np.array([cell.centre for cell in self.cells]).reshape(-1, 2)
        sizes = np.array([cell.size for cell in self.cells])
        offsets = centres[:, None] - centres
        distances = np.linalg.norm(offsets, axis=2) + 1e-6
        overlaps = np.maximum(1.15 * (sizes[:, None] + sizes) - distances, 0)
        pushes = (offsets * (0.2 * overlaps / distances)[..., None]).sum(1)
        for cell, push in zip(self.cells, pushes, strict=True):
            mobility = 1 if cell.stages_left is None else 0.3
            cell.centre = cell.centre + push * mobility
