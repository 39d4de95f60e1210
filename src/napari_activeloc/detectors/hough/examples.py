"""The crops that the second stage remembers, and the endless varied windows it draws from them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, iou, sizes_of
from napari_activeloc.detectors.common.dihedral import transform_edges
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.common.orientation import allows_rotation
from napari_activeloc.detectors.hough.crops import OWN_BOX, SIDE, Crops, cut, describe, relative_to, spin

NEIGHBOURS = 4
_SPUN, _SPUN_EDGES = 0.6, 0.5
"""The share of windows that are rotated freely. Their edges are a guess, and count for this much."""
_ZOOM, _EXPOSURE = 0.1, 0.15
"""How much magnification and brightness are varied, in natural logarithms."""
_MEMORY_BYTES = 54_000_000
_NOWHERE = np.array([90.0, 90, 91, 91])
_NEAR_ENOUGH = 0.3
"""A window learns where an object's edges are if it overlaps it this much."""


class Examples(NamedTuple):
    pixels: np.ndarray
    sizes: np.ndarray
    borders: np.ndarray
    truth: np.ndarray
    """(n, NEIGHBOURS, 4): the marked boxes that overlap each crop's own box most."""
    unsure: np.ndarray
    """(n, NEIGHBOURS): which of those are unsure."""
    is_object: np.ndarray

    @classmethod
    def none(cls, channels: int) -> Examples:
        return cls(
            np.empty((0, SIDE, SIDE, channels), np.uint8),
            np.empty((0, 2)),
            np.empty((0, 4)),
            np.empty((0, NEIGHBOURS, 4)),
            np.empty((0, NEIGHBOURS), bool),
            np.empty(0, bool),
        )

    @classmethod
    def of(cls, scene: LoadedLesson, edges: np.ndarray, is_object: bool) -> Examples:
        marked = np.vstack([scene.objects, scene.unsure])
        surroundings = boxes_around(centres(edges), 1.5 * (edges[:, 2:] - edges[:, :2]))
        nearest = np.argsort(-iou(surroundings, marked), axis=1, kind="stable")[:, :NEIGHBOURS]
        truth = np.tile(_NOWHERE, (len(edges), NEIGHBOURS, 1))
        unsure = np.zeros((len(edges), NEIGHBOURS), bool)
        truth[:, : nearest.shape[1]] = relative_to(marked[nearest], edges[:, None])
        unsure[:, : nearest.shape[1]] = nearest >= len(scene.objects)
        return cls(*cut(scene.image, edges), truth, unsure, np.full(len(edges), is_object))

    @property
    def crops(self) -> Crops:
        return Crops(self.pixels, self.sizes, self.borders)

    def spun(self, which: np.ndarray, angles: np.ndarray) -> Examples:
        """Rotated copies. Objects are taken for ellipses, whose boxes in a crop's coordinates only move."""
        copies = Examples(*(part[which] for part in self))
        spin(copies.pixels, angles)
        truth = copies.truth.reshape(-1, 4)
        places = (centres(truth) @ [1, 1j]) * np.exp(1j * angles.repeat(NEIGHBOURS))
        truth[:] = boxes_around(np.column_stack([places.real, places.imag]), sizes_of(truth))
        return copies

    def followed_by(self, newer: list[Examples], rng: np.random.Generator) -> Examples:
        """When memory is full, random old examples of the commoner kind make room."""
        added = sum(len(examples.pixels) for examples in newer)
        room = max(_MEMORY_BYTES // np.prod(self.pixels.shape[1:]) - added, added)
        kind = self.is_object.astype(int)
        crowding = np.bincount(kind, minlength=2)[kind]
        kept = np.sort(np.argsort(rng.exponential(size=len(kind)) * crowding, kind="stable")[:room])
        old = self if len(kept) == len(kind) else Examples(*(part[kept] for part in self))
        return Examples(*map(np.concatenate, zip(old, *newer, strict=True)))


class Batch(NamedTuple):
    descriptors: np.ndarray
    targets: np.ndarray
    """(n, 5): how right the window is, then how far each edge should move."""
    weights: np.ndarray
    """(n, 5): 0 where a target is unknown."""


def practice(
    examples: Examples, which: np.ndarray, turns: np.ndarray, unit: float, rng: np.random.Generator
) -> Batch:
    """One randomly moved, stretched, turned and brightened window from each of the examples `which`."""
    count = len(which)
    # The image's border would no longer be level, so examples near it stay as they are.
    spun = (rng.random(count) < _SPUN * allows_rotation(turns)) & (np.abs(examples.borders[which]) > 0.8).all(
        1
    )
    if spun.any():
        examples, which = (
            examples.spun(which, spun * rng.uniform(-np.pi / 4, np.pi / 4, count)),
            np.arange(count),
        )
    spread = np.where(examples.is_object[which], rng.choice([0.05, 0.12, 0.25], count), 0.07)[:, None]
    shifts = (rng.normal(size=(count, 2)) * spread).clip(-0.5, 0.5)
    stretch = rng.normal(size=(count, 2)) * 0.8 + rng.normal(size=(count, 1))
    windows = boxes_around(shifts, np.exp((stretch * spread).clip(-0.7, 0.5)))
    borders = examples.borders[which]
    windows[:, :2] = np.minimum(np.maximum(windows[:, :2], borders[:, :2]), 0.3)
    windows[:, 2:] = np.maximum(np.minimum(windows[:, 2:], borders[:, 2:]), windows[:, :2] + 0.2)

    truth = relative_to(examples.truth[which], windows[:, None])
    overlaps = iou(truth.reshape(-1, 4), OWN_BOX[None]).reshape(count, NEIGHBOURS)
    best = np.arange(count), overlaps.argmax(1)
    overlap, unsure, turn = overlaps[best], examples.unsure[which][best], rng.choice(turns, count)
    near = overlap > _NEAR_ENOUGH
    targets, weights = np.empty((2, count, 5), np.float32)
    targets[:, 0], weights[:, 0] = ((overlap - 0.35) / 0.3).clip(0, 1), ~(unsure & near)
    targets[:, 1:], weights[:, 1:] = (
        transform_edges(truth[best], turn) - OWN_BOX,
        ((near & ~unsure) * np.where(spun, _SPUN_EDGES, 1))[:, None],
    )
    units, gains = unit * np.exp(rng.normal(0, _ZOOM, count)), np.exp(rng.normal(0, _EXPOSURE, count))
    return Batch(describe(examples.crops, which, windows, turn, units, gains), targets, weights)
