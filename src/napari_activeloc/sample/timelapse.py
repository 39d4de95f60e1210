"""A generated phase-contrast time-lapse of dividing cells, with its truth."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, areas, clipped
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.sample.culture import Cell, Culture
from napari_activeloc.sample.phase_contrast import Microscope

SYNTHETIC_NAME = "Dividing cells (synthetic)"
MITOTIC = "mitotic"
INTERPHASE = "interphase"
_SMALLEST_SIDE = 96
_WARM_UP_FRAMES = 9
"""Run before the first frame, so that it shows every stage."""
_HALO = 3
"""A mitotic cell's box takes in this many pixels of its halo, as people draw it."""
_LEAST_VISIBLE = 0.4
"""A cell with less of its box inside the image gets none."""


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
    """A generated movie, and what truly happens in it."""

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
    if frames < 1 or min(shape) < _SMALLEST_SIDE:
        raise ActiveLocError(f"The sample needs at least one frame, and sides of {_SMALLEST_SIDE} pixels.")
    culture_rng, microscope_rng = np.random.default_rng(seed).spawn(2)
    culture = Culture(shape, culture_rng)
    microscope = Microscope(shape, microscope_rng)
    for _ in range(_WARM_UP_FRAMES):
        culture.step()
    images = np.empty((frames, *shape), np.uint8)
    boxes_by_cell = []
    for frame in range(frames):
        culture.step()
        images[frame] = microscope.render(culture.cells)
        boxes_by_cell.append(_visible_boxes(culture.cells, shape))
    return Timelapse(
        images,
        boxes=[list(boxes.values()) for boxes in boxes_by_cell],
        cell_ids=[list(boxes) for boxes in boxes_by_cell],
        divisions=_divisions(boxes_by_cell, culture.daughters),
    )


def _visible_boxes(cells: list[Cell], shape: tuple[int, int]) -> dict[int, Box]:
    """By cell id, cut to the image."""
    height, width = shape
    boxes = {}
    for cell in cells:
        margin = _HALO if cell.mitotic else 0
        whole = (cell.edges + margin * np.array([-1, -1, 1, 1])).round()[None]
        visible = clipped(whole, width, height)
        if areas(visible)[0] >= _LEAST_VISIBLE * areas(whole)[0]:
            x_min, y_min, x_max, y_max = visible[0].tolist()
            boxes[cell.id] = Box(x_min, y_min, x_max, y_max, MITOTIC if cell.mitotic else INTERPHASE)
    return boxes


def _divisions(boxes_by_cell: list[dict[int, Box]], daughters: dict[int, tuple[int, int]]) -> list[Division]:
    mitotic_frames = defaultdict(list)
    for frame, boxes in enumerate(boxes_by_cell):
        for cell_id, box in boxes.items():
            if box.label == MITOTIC:
                mitotic_frames[cell_id].append(frame)
    divisions = []
    for mother, frames in mitotic_frames.items():
        x, y = boxes_by_cell[frames[-1]][mother].centre
        divisions.append(Division(frames[0], frames[-1], x, y, mother, daughters.get(mother, ())))
    return divisions
