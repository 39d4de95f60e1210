"""Summing up the objects for each frame or region."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from napari_activeloc.boxes import Edges, as_edges, centres
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import NOWHERE, centred_in
from napari_activeloc.core.work import FrameWork
from napari_activeloc.core.working_area import reaching_into
from napari_activeloc.images import FrameInfo
from napari_activeloc.inference.calibration import WEAK
from napari_activeloc.inference.proposals import unanswered
from napari_activeloc.learning.region_grid import grid_cells
from napari_activeloc.objects.view import PREDICTED_ORIGIN, ObjectView
from napari_activeloc.store.annotations import ObjectClass
from napari_activeloc.store.project_store import ProjectStore

Status = Literal["checked", "predicted", "outdated", "draft", "unseen"]
WEAKEST_FIRST: tuple[Status, ...] = ("unseen", "draft", "outdated", "predicted", "checked")
UNSEEN, DRAFT, OUTDATED, PREDICTED, CHECKED = range(len(WEAKEST_FIRST))


class Unit(NamedTuple):
    """What is checked and audited at once: a frame, a z stack under its first plane, or a region."""

    frame: int
    region: Edges | None = None


class Extent(NamedTuple):
    """Of the part of a frame in which objects count."""

    info: FrameInfo
    pixels: float
    planes: int

    @property
    def mm2(self) -> float | None:
        pixel_um = self.info.pixel_um
        return self.pixels * pixel_um[0] * pixel_um[1] / 1e6 if pixel_um else None

    @property
    def mm3(self) -> float | None:
        if self.mm2 is None or not self.info.z_step_um or self.planes == 1:
            return None
        return self.mm2 * self.planes * self.info.z_step_um / 1e3


@dataclass(frozen=True)
class Tally:
    """The arrays are (unit, class). A frame's units are next to each other."""

    units: list[Unit]
    labels: list[str]
    known: np.ndarray
    """The user's boxes."""
    shown: np.ndarray
    """Those, and the proposals that the user has not dealt with."""
    doubt: np.ndarray
    """The variance that the probabilities of the unanswered candidates give the count."""
    status: np.ndarray
    """Places in `WEAKEST_FIRST`."""
    extents: dict[int, Extent]
    """By frame, for those with work or predictions."""


class _Places(NamedTuple):
    """What adds to the sums of one frame, or of one band across it."""

    xs: np.ndarray
    kinds: np.ndarray
    amounts: np.ndarray
    """(n, 3) as known, shown and doubt."""


class TallyReader:
    """Sums up one state of a project."""

    def __init__(self, store: ProjectStore, objects: ObjectView) -> None:
        self._store = store
        self._objects = objects
        self._scans = objects.scans
        self._labels = objects.labels
        self._predicted = set(self._scans.predicted_frames())
        self._classes = store.annotations.classes()
        self._looked_for = {each.name for each in self._classes if store.annotations.checked_frames([each])}

    def read(self, object_side: float | None, also: Collection[int], progress: Progress) -> Tally:
        """Large frames are cut into regions that suit `object_side`, unless that is None.

        Only the frames with work or predictions are looked at, and those in `also`.
        """
        frames = self._store.frames
        touched = {*self._objects.frames(), *also}
        units: list[Unit] = []
        amounts = []
        statuses = []
        extents = {}
        for frame in range(len(frames)):
            planes = frames.planes(frame)
            if planes.start != frame:
                continue
            progress(frame / len(frames))
            if not touched.isdisjoint(planes):
                with self._store.skipping_unreadable(frame):
                    extents[frame] = self._extent(frame, len(planes))
            cells = self._cells(frame, extents.get(frame), object_side)
            if touched.isdisjoint(planes):
                amounts.append(np.zeros((1, len(self._labels), 3)))
                statuses.append(np.full((1, len(self._labels)), UNSEEN))
            else:
                statuses.append(self._statuses(planes, cells))
                amounts.append(self._amounts(planes, cells, extents.get(frame), progress))
            units += [Unit(frame)] if cells is None else [Unit(frame, tuple(cell)) for cell in cells.tolist()]
        known, shown, doubt = np.concatenate(amounts).transpose(2, 0, 1)
        return Tally(units, self._labels, known, shown, doubt, np.concatenate(statuses), extents)

    def _extent(self, frame: int, planes: int) -> Extent:
        info = self._store.frames.info(frame)
        pixels = float(info.width * info.height)
        if self._store.areas(frame) or self._store.tissue(frame):
            pixels = self._store.counted_shape(frame).area
        return Extent(info, pixels, planes * info.depth)

    def _cells(self, frame: int, extent: Extent | None, object_side: float | None) -> np.ndarray | None:
        """None for a frame that is one unit."""
        if extent is None or object_side is None or len(self._store.frames.planes(frame)) > 1:
            return None
        cells = grid_cells((extent.info.width, extent.info.height), object_side)
        return cells if len(cells) > 1 else None

    def _statuses(self, planes: range, cells: np.ndarray | None) -> np.ndarray:
        """(unit, class). A stack is as weak as its weakest plane, and a draft once any is marked."""
        by_plane = np.array([self._plane_statuses(plane, cells) for plane in planes])
        return np.maximum(by_plane.min(0), by_plane.max(0).clip(max=DRAFT))

    def _plane_statuses(self, frame: int, cells: np.ndarray | None) -> np.ndarray:
        checks = self._store.work(frame, NOWHERE)
        statuses = np.full((1 if cells is None else len(cells), len(self._labels)), CHECKED)
        if not checks.checked.issuperset(self._labels):
            for column, (label, status) in enumerate(self._open_statuses(frame).items()):
                if label not in checks.checked:
                    statuses[slice(None) if cells is None else open_cells(cells, checks, label), column] = (
                        status
                    )
        return statuses

    def _open_statuses(self, frame: int) -> dict[str, int]:
        """By class, that of the frame's unchecked parts."""
        predicted = self._store.imported_classes(frame)
        if frame in self._predicted:
            if self._scans.is_outdated(frame):
                return dict.fromkeys(self._labels, OUTDATED)
            predicted |= self._looked_for | self._scans.scanned_classes(frame)
        id = self._store.frame_index.id(frame)

        def status(each: ObjectClass) -> int:
            if each.name in predicted:
                return PREDICTED
            return DRAFT if id is not None and self._store.annotations.has_marks(id, each) else UNSEEN

        return {each.name: status(each) for each in self._classes}

    def _amounts(
        self, planes: range, cells: np.ndarray | None, extent: Extent | None, progress: Progress
    ) -> np.ndarray:
        """(unit, class, 3). A large frame is read one row of cells at a time."""
        frame = planes.start
        if cells is None:
            places = self._places(frame, None)
            return np.array(
                [[np.bincount(places.kinds, each, len(self._labels)) for each in places.amounts.T]]
            ).swapaxes(1, 2)
        assert extent is not None
        amounts = np.zeros((len(cells), len(self._labels), 3))
        for top in np.unique(cells[:, 1]):
            progress(frame / len(self._store.frames))
            rows = np.flatnonzero(cells[:, 1] == top)
            places = self._places(
                frame, (0.0, float(top), float(extent.info.width), float(cells[rows[0], 3]))
            )
            columns = np.searchsorted(cells[rows[1:], 0], places.xs, "right")
            np.add.at(amounts, (rows[columns], places.kinds), places.amounts)
        return amounts

    def _places(self, frame: int, band: Edges | None) -> _Places:
        """The objects that count, and then the doubt of each unanswered candidate."""
        objects = self._objects.counted(frame, band)
        is_known = objects["origin"] != PREDICTED_ORIGIN
        parts = [
            (
                objects["edges"],
                objects["kind"],
                np.column_stack([is_known, np.ones(len(objects)), np.zeros(len(objects))]),
            )
        ]
        for plane in self._predicted.intersection(self._store.frames.planes(frame)):
            work = self._store.work_around(plane, band)
            for label, scan in self._scans.scans(plane, band).items():
                is_open = unanswered(scan.found.bounds, label, work, self._objects.overlapping_classes)
                if band is not None:
                    is_open &= centred_in(scan.found.edges, as_edges(band), self._store.frame_size(plane))
                scan = scan.take(is_open & (scan.found.scores >= WEAK))
                doubts = np.outer(scan.probabilities * (1 - scan.probabilities), [0, 0, 1])
                parts.append((scan.found.edges, np.full(len(doubts), self._labels.index(label)), doubts))
        edges, kinds, amounts = map(np.concatenate, zip(*parts, strict=True))
        return _Places(centres(edges)[:, 0], kinds, amounts)


def open_cells(cells: np.ndarray, checks: FrameWork, label: str) -> np.ndarray:
    """Which of a frame's (n, 4) regions have a part that counts and is not checked for this class."""
    if label in checks.checked:
        return np.zeros(len(cells), bool)
    x_min, y_min = cells[:, :2].min(0).tolist()
    x_max, y_max = cells[:, 2:].max(0).tolist()
    window = x_min, y_min, x_max, y_max
    left = checks.area.outside(checks.checked_regions(label), window)
    return reaching_into(cells, left)


def rows_by(keys: Sequence) -> dict:
    """The rows at which each key stands, with the keys in order of first appearance."""
    rows: dict = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return {key: np.array(members) for key, members in rows.items()}
