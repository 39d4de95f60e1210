"""The candidates of one class, and the parts of the collection that they come from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Detections, Edges, areas, as_edges, clipped, intersection, overlaps_any
from napari_activeloc.core.compute import single_threaded_blas
from napari_activeloc.core.regions import centred_in
from napari_activeloc.core.work import FrameWork
from napari_activeloc.core.working_area import has_area
from napari_activeloc.inference.model import Model
from napari_activeloc.inference.predictor import Predictor, tile_of
from napari_activeloc.inference.proposals import ClassPairs, unanswered
from napari_activeloc.learning.search.ranking import Status
from napari_activeloc.store.project_store import ProjectStore

SAME_BOX = 0.95
_CLEAR = 0.1
"""A candidate that overlaps no box by more than this (intersection over union) is background."""


class Pool(NamedTuple):
    """Candidates, and the user's own boxes, as columns."""

    frames: np.ndarray
    edges: np.ndarray
    scores: np.ndarray
    """The detector's. NaN for a box that the user drew."""
    features: np.ndarray
    is_averaged: np.ndarray
    """Whether the features are the mean of several views."""

    @classmethod
    def of(cls, frame: int, found: Detections, features: np.ndarray, is_averaged: bool) -> Pool:
        rows = len(found)
        compact = features.astype(np.float16)
        return cls(np.full(rows, frame), found.edges, found.scores, compact, np.full(rows, is_averaged))

    @classmethod
    def concatenate(cls, parts: Sequence[Pool]) -> Pool:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Pool:
        return Pool(*(column[rows] for column in self))


def rows_by_frame(frames: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(frames, kind="stable")
    numbers, starts = np.unique(frames[order], return_index=True)
    return dict(zip(numbers.tolist(), np.split(order, starts)[1:], strict=True))


def status_of(edges: np.ndarray, label: str, work: FrameWork, overlapping: ClassPairs) -> np.ndarray:
    """Of one frame's candidates."""
    boxes = as_edges([box.edges for box in work.boxes if box.label == label])
    rejected = as_edges([box.edges for box in work.rejected if box.label == label])
    is_checked = centred_in(edges, work.checked_regions(label)) | (label in work.checked)
    status = np.where(unanswered(edges, label, work, overlapping), Status.OPEN, Status.SETTLED)
    status[is_checked & work.area.holds(edges) & ~overlaps_any(edges, boxes, _CLEAR)] = Status.BACKGROUND
    status[overlaps_any(edges, rejected, SAME_BOX) & ~overlaps_any(edges, boxes)] = Status.REJECTED
    status[overlaps_any(edges, work.objects(label), SAME_BOX)] = Status.OBJECT
    return status


def covered_shares(edges: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each box, its largest overlap with one of the others, as a share of the smaller of the two."""
    smaller = np.minimum(areas(edges)[:, None], areas(others))
    return (intersection(edges, others) / smaller).max(1, initial=0)


class Sector(NamedTuple):
    """What is scanned in one go: a frame, or one tile of a large one."""

    frame: int
    region: Edges


class Sectors:
    """The collection in a fixed random order, so that what has been scanned is a fair sample of it."""

    def __init__(self, store: ProjectStore, predictor: Predictor, model: Model) -> None:
        """Frames are cut as this model cuts them."""
        self._store = store
        self._predictor = predictor
        self._model = model
        self._seed = store.settings.seed
        self._of_frames: dict[int, list[Sector]] = {}

    def of_frame(self, frame: int) -> list[Sector]:
        """None if it cannot be read."""
        if frame not in self._of_frames:
            regions = []
            with self._store.skipping_unreadable(frame):
                regions = self._predictor.cores(self._model, frame)
            order = np.random.default_rng([self._seed, frame]).permutation(len(regions))
            self._of_frames[frame] = [Sector(frame, regions[n]) for n in order]
        return self._of_frames[frame]

    def in_order(self, frames: np.ndarray) -> Iterator[Sector]:
        """One of each of these frames, then a second of each, and so on."""
        order = np.random.default_rng(self._seed).permutation(len(self._store.frames))
        left = order[np.isin(order, frames)].tolist()
        for turn in count():
            if not left:
                return
            for frame in left:
                yield from self.of_frame(frame)[turn : turn + 1]
            left = [frame for frame in left if len(self.of_frame(frame)) > turn + 1]

    def share_of(self, scanned: Sequence[Sector], frames: np.ndarray) -> float:
        """How much of these frames the sectors make up. Frames not yet opened count as average ones."""
        wanted = set(frames.tolist())
        known = [len(each) for frame, each in list(self._of_frames.items()) if frame in wanted]
        total = np.mean(known) * len(wanted) if known else len(wanted)
        return min(1.0, sum(sector.frame in wanted for sector in scanned) / total) if total else 1.0

    def detect(self, model: Model, sector: Sector, work: FrameWork) -> Detections:
        """The candidates centred in a sector, best first, however weak. Empty glass has none."""
        frame, region = sector
        if not has_area(work.area.within(region)):
            return Detections.none()
        if self._predictor.is_glass(model, frame, region):
            return Detections.none()
        pixels = self._predictor.pixels(frame)
        window = tile_of(model, pixels, region).window
        with single_threaded_blas:
            found = model.detector.weak_candidates(pixels.prepared(model.preparation, window))
        edges = found.shifted(*window[:2]).edges / pixels.zoom(model.preparation)
        found = Detections(clipped(edges, *pixels.size), found.scores.astype(float))
        return found.take(centred_in(found.edges, as_edges(region)))
