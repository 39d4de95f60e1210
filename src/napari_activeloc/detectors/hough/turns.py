"""Mirrored and rotated copies of examples, and which of them the user's objects allow.

A turn is three bits, applied in this order: swap left and right, swap top and bottom, swap x and y.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from napari_activeloc.detectors.hough.cells import BLOCK, DIRECTIONS, block_length

MIRROR, FLIP, TRANSPOSE = 1, 2, 4
_UPRIGHT, _FACING = 0.11, 0.2
"""Objects have an "up", or face one way, when they share this much of what a turn changes."""
_ELONGATED = 0.25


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


def allowed_turns(blocks: np.ndarray, sizes: np.ndarray, channels: int) -> np.ndarray:
    """The turns after which objects, given as flat blocks and (width, height), look like more of the same."""
    if len(blocks) < 3:
        return np.array([0, MIRROR])
    orders = block_orders(channels)
    spread = 0.02 * np.square(blocks).sum(1).mean()
    mirror, flip, transpose = (
        _shared(blocks - blocks[:, orders[t]], spread) for t in (MIRROR, FLIP, TRANSPOSE)
    )
    if max(flip, transpose) < _UPRIGHT and abs(np.median(np.log(sizes[:, 0] / sizes[:, 1]))) < _ELONGATED:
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
