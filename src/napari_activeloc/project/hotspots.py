"""`project.hotspots`: finding the densest area of a slide, keeping it, and checking it."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np
import shapely

from napari_activeloc.boxes import Edges, as_edges
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.core.regions import NOWHERE, covers
from napari_activeloc.core.working_area import part_within, reaching_into
from napari_activeloc.learning.region_grid import grid_cells
from napari_activeloc.measure.hotspots import DEFAULT_AREA_MM2, Hotspot, HotspotFinder, pixel_mm2
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.project.open_regions import object_side
from napari_activeloc.project.questions import Question
from napari_activeloc.project.slide_search import open_candidates
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.store.annotations import SavedHotspot
from napari_activeloc.store.project_store import ProjectStore

_WORTH_A_CROP = 0.05
"""A less likely candidate is left to the sweep."""


class Hotspots:
    """Once one is kept, `questions` gives its candidates and `project.next_region` its fields."""

    def __init__(self, store: ProjectStore, scanner: Scanner, objects: Callable[[], ObjectView]) -> None:
        self._store = store
        self._scanner = scanner
        self._objects = objects

    def find(
        self,
        frame: int,
        label: str | None = None,
        area_mm2: float | None = None,
        wait: bool = True,
        progress: Progress = silent,
    ) -> Hotspot:
        """See `Project.hotspot`. The area is by default that of the one that is kept."""
        frame = self._store.frame(frame)
        saved = self._saved(frame, label)
        area_mm2 = _area_or_kept(area_mm2, saved)
        pixel_mm2(self._store, frame, area_mm2)  # so that a wrong area is refused before any scan
        if wait:
            self._scanner.renew(portion(progress, 0, 0.9), [frame])
        name = self._store.object_class(label).name
        finder = HotspotFinder(self._store, self._objects(), frame, name, portion(progress, 0.9, 1))
        return finder.best(area_mm2, [each.region for each in saved if each.area_mm2 == area_mm2])

    def keep(
        self, frame: int, label: str | None = None, area_mm2: float | None = None, progress: Progress = silent
    ) -> Hotspot:
        """Find it, and save it as the one to check. It is one step of undo."""
        hotspot = self.find(frame, label, area_mm2, True, progress)
        saved = self._saved(frame, label)
        area_mm2 = _area_or_kept(area_mm2, saved)
        if not self.is_kept(frame, hotspot, label) or saved[-1].area_mm2 != area_mm2:
            class_id = self._store.object_class(label).id
            with self._store.history.edit("keep a hotspot"):
                id = self._store.frame_index.register(frame)
                if saved and saved[-1].area_mm2 != area_mm2:
                    self._store.annotations.delete_hotspots(id, class_id)
                self._store.annotations.add_hotspot(SavedHotspot(id, class_id, hotspot.region, area_mm2))
        return hotspot

    def is_kept(self, frame: int, hotspot: Hotspot, label: str | None = None) -> bool:
        return hotspot.region in [each.region for each in self._saved(frame, label)]

    def kept(self) -> list[tuple[int, str]]:
        """The frames and classes that have one. The latest comes last."""
        names = self._store.class_names()
        latest_first = reversed(self._store.annotations.hotspots())
        places = [
            (self._store.readable_frame(each.frame_id), names.get(each.class_id)) for each in latest_first
        ]
        return [(frame, label) for frame, label in dict.fromkeys(places) if frame is not None and label][::-1]

    def questions(self, count: int, progress: Progress = silent) -> list[Question]:
        """The likeliest unanswered candidates in the one that was kept last."""
        if not (kept := self.kept()):
            return []
        frame, label = kept[-1]
        self._scanner.renew(progress, [frame])
        region = self._saved(frame, label)[-1].region
        boxes = open_candidates(self._store, self._scanner.stored(), frame, label, region, count)
        return [Question(frame, box, 0) for box in boxes if (box.probability or 0) > _WORTH_A_CROP]

    def open_fields(self, skip: Collection[tuple[int, Edges]] = ()) -> list[tuple[int, Edges]]:
        """The screenfuls of the one that was kept last that are still to be checked, in a winding order."""
        if not (kept := self.kept()):
            return []
        frame, label = kept[-1]
        checks = self._store.work(frame, NOWHERE)
        outline = part_within(self._store.counted_shape(frame), self._saved(frame, label)[-1].region)
        left = shapely.difference(outline, shapely.union_all(shapely.box(*checks.checked_regions(label).T)))
        if label in checks.checked or left.is_empty:
            return []
        corner = np.floor(outline.bounds[:2])
        width, height = np.ceil(outline.bounds[2:] - corner).astype(int).tolist()
        cells = grid_cells((width, height), object_side(self._store)) + np.tile(corner, 2)
        rows = np.unique(cells[:, 1], return_inverse=True)[1]
        cells = cells[np.lexsort((cells[:, 0] * (-1) ** rows, rows))]
        passed_over = as_edges([edges for each, edges in skip if each == frame])
        fields = map(tuple, cells[reaching_into(cells, left)].tolist())
        return [(frame, each) for each in fields if not covers(each, passed_over)]

    def _saved(self, frame: int, label: str | None) -> list[SavedHotspot]:
        wanted = self._store.frame_index.id(frame), self._store.object_class(label).id
        return [each for each in self._store.annotations.hotspots() if each[:2] == wanted]


def _area_or_kept(area_mm2: float | None, saved: list[SavedHotspot]) -> float:
    if area_mm2 is not None:
        return area_mm2
    return saved[-1].area_mm2 if saved else DEFAULT_AREA_MM2
