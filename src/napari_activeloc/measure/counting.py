"""Which boxes count, and for how much: image borders, z planes, and classes that claim one object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from napari_activeloc.boxes import Detections, match
from napari_activeloc.core.scan import Scan
from napari_activeloc.inference.proposals import ClassPairs, find_rivals

_TOUCHING = 1.0
"""In pixels. A box this near a border touches it."""
_SAME_CELL = 0.3
"""Boxes in neighbouring z planes that overlap by more than this show one cell."""
_PLANES_BACK = 2
"""A cell may be missed in one plane."""


def share_between_classes(scans: Mapping[str, Scan], overlapping: ClassPairs) -> dict[str, Scan]:
    """Where classes that exclude each other claim one object, their probabilities add up to at most 1.

    Giving the object to the likelier class would undercount a rare class, which seldom is the likelier.
    """
    if len(scans) < 2:
        return dict(scans)
    classes, probabilities, ours, theirs = find_rivals(scans, overlapping)
    claims = np.zeros((len(classes), len(scans)))
    np.maximum.at(claims, (ours, classes[theirs]), probabilities[theirs])
    shared = probabilities / np.maximum(probabilities + claims.sum(1), 1)
    return {
        label: scan._replace(found=replace(scan.found, probabilities=shared[classes == number]))
        for number, (label, scan) in enumerate(scans.items())
    }


def once_each(planes: Sequence[Detections]) -> np.ndarray:
    """Rows, among all planes' boxes in order, of the best-scoring box of each cell in a z stack."""
    boxes = Detections.concatenate(planes)
    plane_of = np.repeat(np.arange(len(planes)), [len(plane) for plane in planes])
    best = np.empty(0, int)
    latest = np.empty(0, int)
    for z in range(len(planes)):
        rows = np.flatnonzero(plane_of == z)
        recent = np.flatnonzero(plane_of[latest] >= z - _PLANES_BACK)
        partners = match(boxes.edges[rows], boxes.edges[latest[recent]], _SAME_CELL)
        continued = rows[partners >= 0]
        cells = recent[partners[partners >= 0]]
        latest[cells] = continued
        best[cells] = np.where(boxes.scores[continued] > boxes.scores[best[cells]], continued, best[cells])
        best = np.concatenate([best, rows[partners < 0]])
        latest = np.concatenate([latest, rows[partners < 0]])
    return best


def clear_of_two_sides(edges: np.ndarray, width: int, height: int) -> np.ndarray:
    return (edges[:, 2] < width - _TOUCHING) & (edges[:, 3] < height - _TOUCHING)
