"""Reading the user's boxes and the stored predictions into sums for each frame or region."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import shapely

from napari_activeloc.boxes import Detections, Edges, as_edges, centres
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import NOWHERE, centred_in
from napari_activeloc.core.scan import Scan
from napari_activeloc.core.work import FrameWork
from napari_activeloc.core.working_area import WorkingArea, reaching_into
from napari_activeloc.images import FrameInfo
from napari_activeloc.inference.proposals import unanswered
from napari_activeloc.learning.predictions import PredictionView
from napari_activeloc.learning.region_grid import grid_cells
from napari_activeloc.measure import counting
from napari_activeloc.measure.estimator import expected_and_doubt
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
    predicted: np.ndarray
    """Those, and the objects that the unanswered candidates stand for."""
    doubt: np.ndarray
    status: np.ndarray
    """Places in `WEAKEST_FIRST`."""
    extents: dict[int, Extent]
    """By frame, for those with work or predictions."""


class _Objects(NamedTuple):
    """One class's boxes in one plane: the user's, then the candidates."""

    found: Detections
    amounts: np.ndarray
    """(box, 3) as known, predicted and doubt."""


class TallyReader:
    """Sums up one state of a project."""

    def __init__(
        self, store: ProjectStore, predictions: PredictionView | None, counting_area: WorkingArea
    ) -> None:
        self._store = store
        self._predictions = predictions
        self._counting_area = counting_area
        self._labels = list(store.class_names().values())
        self._predicted = set(predictions.frames() if predictions else ())
        self._looked_for = {label for label in self._labels if store.checked_frames(label)}

    def read(self, object_side: float | None, also: Collection[int], progress: Progress) -> Tally:
        """Large frames are cut into regions that suit `object_side`, unless that is None.

        Only the frames with work or predictions are looked at, and those in `also`.
        """
        frames = self._store.frames
        touched = {*self._store.worked_frames(), *self._predicted, *also}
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
        known, predicted, doubt = np.concatenate(amounts).transpose(2, 0, 1)
        return Tally(units, self._labels, known, predicted, doubt, np.concatenate(statuses), extents)

    def _extent(self, frame: int, planes: int) -> Extent:
        info = self._store.frames.info(frame)
        pixels = float(info.width * info.height)
        if self._counting_area.is_limited or self._store.areas(frame):
            whole = self._store.whole_frame(frame)
            working = self._store.work(frame, NOWHERE).area.within(whole)
            pixels = shapely.intersection(working, self._counting_area.within(whole)).area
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
        for column, label in enumerate(self._labels):
            if label in checks.checked:
                continue
            is_open = slice(None) if cells is None else open_cells(cells, checks, label, self._counting_area)
            statuses[is_open, column] = self._open_status(frame, label)
        return statuses

    def _open_status(self, frame: int, label: str) -> int:
        if self._predictions is not None and frame in self._predicted:
            if self._predictions.is_outdated(frame):
                return OUTDATED
            if label in self._looked_for or label in self._predictions.scans(frame, NOWHERE):
                return PREDICTED
        id = self._store.frame_index.id(frame)
        has_marks = id is not None and self._store.annotations.has_marks(id, self._store.object_class(label))
        return DRAFT if has_marks else UNSEEN

    def _amounts(
        self, planes: range, cells: np.ndarray | None, extent: Extent | None, progress: Progress
    ) -> np.ndarray:
        """(unit, class, 3). A large frame is read one row of cells at a time."""
        if cells is None:
            return np.array([[each.amounts.sum(0) for each in self._counted(planes, None, extent)]])
        assert extent is not None
        amounts = np.zeros((len(cells), len(self._labels), 3))
        for top in np.unique(cells[:, 1]):
            progress(planes.start / len(self._store.frames))
            rows = np.flatnonzero(cells[:, 1] == top)
            band = (0.0, float(top), float(extent.info.width), float(cells[rows[0], 3]))
            for column, objects in enumerate(self._counted(planes, band, extent)):
                places = np.searchsorted(cells[rows[1:], 0], centres(objects.found.edges)[:, 0], "right")
                np.add.at(amounts[:, column], rows[places], objects.amounts)
        return amounts

    def _counted(self, planes: range, band: Edges | None, extent: Extent | None) -> list[_Objects]:
        """For each class, the objects that count, each once."""
        counted = []
        for by_plane in zip(*(self._objects(plane, band) for plane in planes), strict=True):
            found = Detections.concatenate([each.found for each in by_plane])
            amounts = np.vstack([each.amounts for each in by_plane])
            counts = self._counting_area.holds(found.edges)
            if len(by_plane) > 1:
                counts &= np.isin(
                    np.arange(len(found)), counting.once_each([each.found for each in by_plane])
                )
            if extent is not None:
                size = extent.info.width, extent.info.height
                if band is not None:
                    counts &= centred_in(found.edges, as_edges(band), size)
                if self._store.settings.border == "two-sides":
                    counts &= counting.clear_of_two_sides(found.edges, *size)
            counted.append(_Objects(found.take(counts), amounts[counts]))
        return counted

    def _objects(self, frame: int, band: Edges | None) -> list[_Objects]:
        work = self._store.work_around(frame, band)
        scans = self._unanswered_scans(frame, band, work)
        objects = []
        for label in self._labels:
            edges = work.objects(label)
            amounts = np.tile([1.0, 1.0, 0.0], (len(edges), 1))
            scores = np.ones(len(edges))
            if label in scans:
                # Every candidate counts by its probability. Those over the threshold alone would be too many.
                scan = scans[label]
                expected, doubt = expected_and_doubt(scan.probabilities, scan.missed)
                edges = np.vstack([edges, scan.found.edges])
                scores = np.concatenate([scores, scan.probabilities])
                amounts = np.vstack([amounts, np.column_stack([np.zeros(len(doubt)), expected, doubt])])
            objects.append(_Objects(Detections(edges, scores), amounts))
        return objects

    def _unanswered_scans(self, frame: int, band: Edges | None, work: FrameWork) -> dict[str, Scan]:
        if self._predictions is None or frame not in self._predicted or work.checked >= set(self._labels):
            return {}
        overlapping = self._predictions.overlapping_classes
        scans = counting.share_between_classes(self._predictions.scans(frame, band), overlapping)
        return {
            label: scan.take(unanswered(scan.found.bounds, label, work, overlapping))
            for label, scan in scans.items()
        }


def open_cells(cells: np.ndarray, checks: FrameWork, label: str, counting_area: WorkingArea) -> np.ndarray:
    """Which of a frame's (n, 4) regions have a part that counts and is not checked for this class."""
    if label in checks.checked:
        return np.zeros(len(cells), bool)
    x_min, y_min = cells[:, :2].min(0).tolist()
    x_max, y_max = cells[:, 2:].max(0).tolist()
    window = x_min, y_min, x_max, y_max
    left = checks.area.outside(checks.checked_regions(label), window)
    return reaching_into(cells, shapely.intersection(left, counting_area.within(window)))


def rows_by(keys: Sequence) -> dict:
    """The rows at which each key stands, with the keys in order of first appearance."""
    rows: dict = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return {key: np.array(members) for key, members in rows.items()}
