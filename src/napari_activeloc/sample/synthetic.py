"""A generated phase-contrast time-lapse of dividing cells, with its truth."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, areas, clipped
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.sample.culture import Cell, Culture
from napari_activeloc.sample.optics import Microscope

SYNTHETIC_NAME = "Dividing cells (synthetic)"
MITOTIC, INTERPHASE = "mitotic", "interphase"
SMALLEST_SIDE = 96
_WARM_UP_FRAMES = 9
"""Run before the first frame, so that it shows every stage."""
_HALO = 3
_LEAST_VISIBLE = 0.4


class Division(NamedTuple):
    """One cell's mitosis, from its first frame as a mitotic box to its last."""

    first_frame: int
    last_frame: int
    x: float
    y: float
    """Its centre in the last frame."""
    mother: int
    daughters: tuple[int, ...]
    """Two cell ids, which appear in the next frame. Empty if the movie ends first."""


class Timelapse(NamedTuple):
    images: np.ndarray
    """uint8 (frame, y, x)."""
    boxes: list[list[Box]]
    """For each frame, its cells of both classes."""
    cell_ids: list[list[int]]
    """For each of `boxes`, which cell it is."""
    divisions: list[Division]

    def boxes_of(self, label: str) -> list[list[Box]]:
        return [[box for box in frame if box.label == label] for frame in self.boxes]


def synthetic_timelapse(frames: int = 40, shape: tuple[int, int] = (480, 640), seed: int = 0) -> Timelapse:
    """The same arguments give the same movie, and a shorter one is the start of a longer one."""
    if frames < 1 or min(shape) < SMALLEST_SIDE:
        raise ActiveLocError(f"The sample needs at least one frame, and sides of {SMALLEST_SIDE} pixels.")
    for_cells, for_optics = np.random.default_rng(seed).spawn(2)
    culture, microscope = Culture(shape, for_cells), Microscope(shape, for_optics)
    for _ in range(_WARM_UP_FRAMES):
        culture.step()
    movie = Timelapse(np.empty((frames, *shape), np.uint8), [], [], [])
    mitoses: dict[int, list[tuple[int, Box]]] = defaultdict(list)
    for frame in range(frames):
        culture.step()
        movie.images[frame] = microscope.photograph(culture.cells)
        seen = {cell.id: box for cell in culture.cells if (box := _box(cell, shape))}
        movie.boxes.append(list(seen.values()))
        movie.cell_ids.append(list(seen))
        for cell_id, box in seen.items():
            if box.label == MITOTIC:
                mitoses[cell_id].append((frame, box))
    for mother, stages in mitoses.items():
        (first, _), (last, box) = stages[0], stages[-1]
        movie.divisions.append(Division(first, last, *box.centre, mother, culture.daughters.get(mother, ())))
    return movie


def _box(cell: Cell, shape: tuple[int, int]) -> Box | None:
    """None for a cell that is mostly outside. A mitotic cell's box takes in its halo, as people draw it."""
    whole = (cell.edges + _HALO * cell.mitotic * np.array([-1, -1, 1, 1])).round()[None]
    visible = clipped(whole, shape[1], shape[0])
    if areas(visible)[0] < _LEAST_VISIBLE * areas(whole)[0]:
        return None
    x_min, y_min, x_max, y_max = visible[0].tolist()
    return Box(x_min, y_min, x_max, y_max, MITOTIC if cell.mitotic else INTERPHASE)
