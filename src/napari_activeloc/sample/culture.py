"""A simulated dish of cells that crawl, round up, pinch in two and spread again."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count

import numpy as np

# A mitosis, frame by frame, as (roundness, pinch). Metaphase is repeated for a random time.
_ROUNDING = [(0.2, 0.0), (0.45, 0.0), (0.9, 0.0)]
_METAPHASE = (1.0, 0.0)
_PINCHING = [(1.0, 0.35), (1.0, 0.8)]
_ROUND_ENOUGH = 0.6
_PIXELS_PER_CELL = 10_500
_MITOSES_PER_CELL = 0.021
"""How many begin in a frame, for each cell of the first frame."""
_YOUNGEST_MOTHER = 12
_SAFE_MARGIN = 26
"""Cells round up only this far inside the image."""
_LOBES = np.arange(3, 8)

ANGLES = np.linspace(-np.pi, np.pi, 129)
"""From a cell's heading, to the points of its outline."""
_WAVES = np.exp(1j * np.outer(ANGLES, _LOBES))
_WAIST = 0.62 * np.cos(2 * ANGLES) - 0.1 * np.cos(4 * ANGLES) - 0.02


@dataclass
class Cell:
    id: int
    centre: np.ndarray
    """(x, y)"""
    heading: float
    radius: float
    """When flat and full-grown."""
    stretch: float
    density: float
    lobes: np.ndarray
    """Complex amplitudes of the outline's harmonics."""
    grain: tuple[int, int]
    """Which part of the shared texture its organelles come from."""
    age: int = 100
    roundness: float = 0.0
    pinch: float = 0.0
    script: list[tuple[float, float]] | None = None
    """What is left of its mitosis."""
    outline: np.ndarray = field(init=False)
    """Distance from the centre to the edge, at each of `ANGLES`."""
    edges: np.ndarray = field(init=False)

    @property
    def mitotic(self) -> bool:
        return self.roundness >= _ROUND_ENOUGH

    @property
    def direction(self) -> np.ndarray:
        return np.array([np.cos(self.heading), np.sin(self.heading)])

    @property
    def size(self) -> float:
        """Its mean radius now."""
        return self.radius * min(1, 0.72 + 0.02 * self.age) * (1 - 0.52 * self.roundness)

    def trace(self) -> None:
        """Bring `outline` and `edges` up to date."""
        flat = 1 - self.roundness
        ragged = (self.lobes * _WAVES).real.sum(1) * (flat**2 + 0.08)
        stretch = 1 + (self.stretch - 1) * flat
        oval = 1 / np.hypot(np.cos(ANGLES) / stretch, np.sin(ANGLES) * stretch)
        self.outline = self.size * oval * (1 + self.pinch * _WAIST) * np.exp(ragged)
        x = self.centre[0] + self.outline * np.cos(ANGLES + self.heading)
        y = self.centre[1] + self.outline * np.sin(ANGLES + self.heading)
        self.edges = np.array([x.min(), y.min(), x.max(), y.max()])


class Culture:
    def __init__(self, shape: tuple[int, int], random: np.random.Generator) -> None:
        self._random, self._ids = random, count()
        self._extent = np.array(shape[::-1], float)
        self.cells: list[Cell] = []
        for _ in range(max(2, shape[0] * shape[1] // _PIXELS_PER_CELL)):
            self.cells.append(self._new_cell(random.uniform(0.08, 0.92, 2) * self._extent))
        self._mitoses_per_frame = max(0.2, _MITOSES_PER_CELL * len(self.cells))
        self._mitoses_due = 1.0
        self.daughters: dict[int, tuple[int, int]] = {}
        """By the id of their mother."""
        for _ in range(10):
            self._push_apart()

    def step(self) -> None:
        self._begin_mitoses()
        self.cells = [later for cell in self.cells for later in self._develop(cell)]
        for cell in self.cells:
            self._crawl(cell)
        self._push_apart()
        self.cells = [cell for cell in self.cells if self._depth_inside(cell) > -2 * cell.radius]
        for cell in self.cells:
            cell.trace()

    def _new_cell(self, centre: np.ndarray) -> Cell:
        random = self._random
        return Cell(
            next(self._ids),
            centre,
            heading=random.uniform(0, 2 * np.pi),
            radius=random.uniform(22, 29),
            stretch=random.uniform(1.1, 1.7),
            density=random.uniform(0.75, 1.25),
            lobes=self._random_lobes(),
            grain=(int(random.integers(256)), int(random.integers(256))),
        )

    def _random_lobes(self) -> np.ndarray:
        return self._random.normal(size=(len(_LOBES), 2)) @ np.array([1, 1j]) * 0.75 / _LOBES**2

    def _depth_inside(self, cell: Cell) -> float:
        return float(np.minimum(cell.centre, self._extent - cell.centre).min())

    def _begin_mitoses(self) -> None:
        self._mitoses_due += self._mitoses_per_frame * self._random.uniform(0.3, 1.7)
        ready = [
            cell
            for cell in self.cells
            if cell.script is None and cell.age > _YOUNGEST_MOTHER and self._depth_inside(cell) > _SAFE_MARGIN
        ]
        due, self._mitoses_due = divmod(self._mitoses_due, 1)
        for chosen in self._random.permutation(len(ready))[: int(due)]:
            ready[chosen].script = [*_ROUNDING, *[_METAPHASE] * self._random.integers(2, 5), *_PINCHING]

    def _develop(self, cell: Cell) -> list[Cell]:
        cell.age += 1
        if cell.script is None:
            cell.roundness *= 0.6
        elif cell.script:
            cell.roundness, cell.pinch = cell.script.pop(0)
        else:
            first, second = (self._daughter(cell, side) for side in (1, -1))
            self.daughters[cell.id] = first.id, second.id
            return [first, second]
        return [cell]

    def _daughter(self, mother: Cell, side: int) -> Cell:
        cell = self._new_cell(mother.centre + side * mother.size * mother.direction)
        cell.heading = mother.heading + (side < 0) * np.pi + self._random.normal(0, 0.5)
        cell.age, cell.roundness = 0, 0.55
        return cell

    def _crawl(self, cell: Cell) -> None:
        flat = 1 - cell.roundness
        cell.heading += self._random.normal(0, 0.1)
        cell.centre = cell.centre + cell.direction * 1.3 * flat + self._random.normal(0, 0.5, 2)
        cell.lobes = 0.96 * cell.lobes + 0.28 * self._random_lobes()
        if self._depth_inside(cell) < _SAFE_MARGIN:  # turn back, or a small dish would empty
            inward = self._extent / 2 - cell.centre
            cell.heading += 0.2 * np.sin(np.arctan2(inward[1], inward[0]) - cell.heading)

    def _push_apart(self) -> None:
        centres = np.array([cell.centre for cell in self.cells]).reshape(-1, 2)
        sizes = np.array([cell.size for cell in self.cells])
        apart = centres[:, None] - centres
        distance = np.linalg.norm(apart, axis=2) + 1e-6
        overlap = np.maximum(1.15 * (sizes[:, None] + sizes) - distance, 0)
        pushes = (apart * (0.2 * overlap / distance)[..., None]).sum(1)
        for cell, push in zip(self.cells, pushes, strict=True):
            cell.centre = cell.centre + push * (0.3 if cell.script is not None else 1)
