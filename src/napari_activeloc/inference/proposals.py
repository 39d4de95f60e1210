"""From scans to the boxes that are shown: conflicts between classes, and what the user has answered."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from napari_activeloc.boxes import (
    SAME_OBJECT,
    Box,
    Detections,
    areas,
    bounds_of,
    depths,
    overlapping_pairs,
    overlaps_any,
    shared_depth,
    sizes_of,
)
from napari_activeloc.core.regions import centred_in
from napari_activeloc.core.scan import Scan
from napari_activeloc.core.work import FrameWork

ClassPairs = frozenset[tuple[str, str]]
"""Classes whose boxes may lie on one another, such as cell and nucleus. Each pair is there in both orders."""

_SEAM = 0.05
"""How far two models may disagree on an object's centre, as a share of its size. A guess."""
_NESTED = 0.8
_NESTED_SHARE = 0.3
"""A box that lies `_NESTED` inside another, and fills this share of it, marks the same object."""


def unanswered(bounds: np.ndarray, label: str, work: FrameWork, overlapping: ClassPairs) -> np.ndarray:
    """Which candidates of one class the user has not dealt with. This is the one rule for that."""
    if label in work.checked:
        return np.zeros(len(bounds), bool)
    own = bounds_of(box for box in work.boxes + work.rejected if box.label == label)
    rivals = bounds_of(
        box for box in work.boxes if box.label != label and (label, box.label) not in overlapping
    )
    waiting = ~overlaps_any(bounds, own) & ~centred_in(bounds, work.checked_regions(label))
    waiting &= work.area.holds(bounds[:, :4])
    waiting[same_objects(bounds, rivals)[0]] = False
    return waiting


def unanswered_boxes(boxes: Sequence[Box], work: FrameWork, overlapping: ClassPairs) -> list[Box]:
    """The same rule, for boxes of any class. They keep their order."""
    labels = np.array([box.label for box in boxes], object)
    bounds = bounds_of(boxes)
    waiting = np.zeros(len(boxes), bool)
    accepted = {box.id for box in work.boxes} - {None}
    for label in set(labels):
        rows = labels == label
        waiting[rows] = unanswered(bounds[rows], label, work, overlapping)
    return [box for box, waits in zip(boxes, waiting, strict=True) if waits and box.id not in accepted]


def open_candidates(
    scans: Mapping[str, Scan], work: FrameWork, overlapping: ClassPairs
) -> tuple[list[Box], dict[str, Detections]]:
    """The imported predictions and the candidates over their thresholds that still await the user."""
    imported = unanswered_boxes(work.imported_predictions, work, overlapping)
    work = work._replace(boxes=work.boxes + imported)
    accepted = np.array([box.id for box in work.boxes if box.id is not None], np.int64)
    candidates = {}
    for label, scan in one_class_each(scans, overlapping).items():
        found = scan.found.take(scan.is_shown)
        found = replace(found, edges=_off_seams(found.edges, work.checked_regions(label)))
        is_open = unanswered(found.bounds, label, work, overlapping)
        candidates[label] = found.take(
            is_open if found.ids is None else is_open & ~np.isin(found.ids, accepted)
        )
    return imported, candidates


def filter_proposals(scans: Mapping[str, Scan], work: FrameWork, overlapping: ClassPairs) -> list[Box]:
    """`open_candidates` as boxes."""
    imported, candidates = open_candidates(scans, work, overlapping)
    return imported + [box for label, found in candidates.items() for box in found.boxes(label, "predicted")]


def one_class_each(scans: Mapping[str, Scan], overlapping: ClassPairs) -> dict[str, Scan]:
    """Where classes that exclude each other claim one object, the likelier gets it, or else the first."""
    if len(scans) < 2:
        return dict(scans)
    classes = np.repeat(np.arange(len(scans)), [len(scan.found) for scan in scans.values()])
    # A candidate that is not shown must not hide one that is.
    probabilities = np.concatenate([scan.probabilities + scan.is_shown for scan in scans.values()])
    ours, theirs = rival_pairs(scans, overlapping)
    lead = probabilities[theirs] - probabilities[ours]
    stays = np.ones(len(classes), bool)
    stays[ours[(lead > 0) | ((lead == 0) & (theirs < ours))]] = False
    return {label: scan.take(stays[classes == n]) for n, (label, scan) in enumerate(scans.items())}


def rival_pairs(scans: Mapping[str, Scan], overlapping: ClassPairs) -> tuple[np.ndarray, np.ndarray]:
    """Candidates of classes that exclude each other, on one object. Rows run on from scan to scan."""
    classes = np.repeat(np.arange(len(scans)), [len(scan.found) for scan in scans.values()])
    bounds = Detections.concatenate([scan.found for scan in scans.values()]).bounds
    excludes = np.array([[a != b and (a, b) not in overlapping for b in scans] for a in scans])
    ours, theirs = same_objects(bounds, bounds)
    are_rivals = excludes[classes[ours], classes[theirs]]
    return ours[are_rivals], theirs[are_rivals]


def same_objects(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows of bounds. An object may shrink with its class, as a cell does when it rounds up."""
    in_a, in_b, overlaps = overlapping_pairs(a[:, :4], b[:, :4], _NESTED_SHARE)
    first = areas(a[in_a])
    second = areas(b[in_b])
    common = overlaps / (1 + overlaps) * (first + second)
    same = (overlaps > SAME_OBJECT) | (common / np.minimum(first, second) > _NESTED)
    if a.shape[1] > 4 and b.shape[1] > 4:
        thinner = np.minimum(depths(a[in_a]), depths(b[in_b]))
        same &= ~(shared_depth(a[in_a], b[in_b]) <= thinner / 2)  # NaN, for no extent, keeps the pair
    return in_a[same], in_b[same]


def _off_seams(edges: np.ndarray, checked_regions: np.ndarray) -> np.ndarray:
    """Boxes centred barely inside what is checked, moved just out of it.

    An object on a seam would otherwise be lost: one model puts it in the next region, and the next model
    puts it in the region that was just checked.
    """
    if not len(checked_regions):
        return edges
    edges = edges.copy()
    for direction in [(1, 0), (-1, 0), (0, 1), (0, -1)]:
        moved = edges + np.tile(_SEAM * sizes_of(edges) * direction, 2)
        escapes = centred_in(edges, checked_regions) & ~centred_in(moved, checked_regions)
        edges[escapes] = moved[escapes]
    return edges
