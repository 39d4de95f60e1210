"""Mirrored and rotated copies of examples, and which of them the user's objects allow.

A turn is three bits, applied in this order: swap left and right, swap top and bottom, swap x and y.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from napari_activeloc.detectors.hough.cells import BLOCK, DIRECTIONS, block_length, cell_grid

MIRROR, FLIP, TRANSPOSE = 1, 2, 4
_UPRIGHT, _FACING = 0.16, 0.2
"""Objects have an "up", or face one way, when they share this much of what a turn changes."""
_ELONGATED = 0.25
_LEVEL = 0.13
"""Photographs mostly have more grain than this, and micrographs less."""


@cache
def block_orders(channels: int) -> np.ndarray:
    """(8, length): `block[orders[turn]]` is the flat block of cells that the turned image would give."""
    orders = []
    angles, colours = np.arange(DIRECTIONS), np.arange(DIRECTIONS, DIRECTIONS + channels)
    for turn in range(8):
        order = np.arange(block_length(channels)).reshape(-1, BLOCK, BLOCK)
        if turn & MIRROR:
            order = order[np.r_[(4 - angles) % 8, colours], :, ::-1]
        if turn & FLIP:
            order = order[np.r_[-angles % 8, colours], ::-1]
        if turn & TRANSPOSE:
            order = order[np.r_[(2 - angles) % 8, colours]].swapaxes(1, 2)
        orders.append(order.ravel())
    return np.array(orders, np.uint32)


def turned_edges(edges: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """(n, 4) boxes, each turned about the origin."""
    turns = turns[:, None]
    edges = np.where(turns & MIRROR, edges[:, [2, 1, 0, 3]] * [-1, 1, -1, 1], edges)
    edges = np.where(turns & FLIP, edges[:, [0, 3, 2, 1]] * [1, -1, 1, -1], edges)
    return np.where(turns & TRANSPOSE, edges[:, [1, 0, 3, 2]], edges)


def grain_of(image: np.ndarray) -> float:
    """How unevenly an image's edges are spread over the directions. Horizons and walls raise it."""
    margin = BLOCK // 2
    cells = cell_grid(image, max(8, max(image.shape[:2]) / 160))[:DIRECTIONS, margin:-margin, margin:-margin]
    strengths = np.square(cells, dtype=float).mean((1, 2)).reshape(2, -1).sum(0) + 1e-9
    return float(strengths.std() / strengths.mean())


def allowed_turns(blocks: np.ndarray, sizes: np.ndarray, channels: int, grain: float) -> np.ndarray:
    """The turns after which objects, given as flat blocks and (width, height), look like more of the same.

    Horses differ too much among themselves to show their "up", but the grain of their images does.
    """
    if len(blocks) < 3:
        return np.array([0, MIRROR])
    orders = block_orders(channels)
    spread = 0.02 * np.square(blocks).sum(1).mean()
    mirror, flip, transpose = (
        _shared(blocks - blocks[:, orders[t]], spread) for t in (MIRROR, FLIP, TRANSPOSE)
    )
    elongation = abs(np.median(np.log(sizes[:, 0] / sizes[:, 1])))
    if max(flip, transpose) < _UPRIGHT and elongation < _ELONGATED and grain < _LEVEL:
        return np.arange(8)
    return np.array([0, MIRROR] if mirror < _FACING else [0])


def any_angle(turns: np.ndarray) -> bool:
    """Whether the objects show no direction at all."""
    return len(turns) == 8


def _shared(changes: np.ndarray, spread: float) -> float:
    """The share of what a turn changes that is the same for all objects."""
    count, own = len(changes), np.square(changes).sum()
    shared = (np.square(changes.sum(0)).sum() - own) / (count * (count - 1))
    return float(shared / (own / count + spread + 1e-9))
