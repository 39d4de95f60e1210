"""The densest area of a given size, in which pathologists count mitoses."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import shapely

from napari_activeloc.boxes import Edges, as_edges, centres
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import NOWHERE, centred_in
from napari_activeloc.core.working_area import has_area, part_within
from napari_activeloc.measure.densest import densest_corner, densest_window
from napari_activeloc.measure.intervals import Interval, poisson
from napari_activeloc.objects.view import PREDICTED_ORIGIN, ObjectView
from napari_activeloc.store.project_store import ProjectStore

DEFAULT_AREA_MM2 = 2.0
"""About ten high-power fields, as the WHO's classifications of tumours count them."""
_RIVAL = 1.1
"""Another place must look this many times as dense, and hold one more, to be worth checking too."""


@dataclass(frozen=True)
class Hotspot:
    """The part of the tissue that holds the most objects of one class."""

    region: Edges
    """The square around it. On a narrow piece of tissue it is larger than the area."""
    count: int
    """The user's boxes and the predicted ones that are centred in it."""
    area_mm2: float
    """Of its tissue. It is less than was asked for where there is no more."""
    checked: bool
    """Whether the user has checked all of it. If not, the count is partly the detector's."""
    interval: Interval
    """Of the count. Its bounds are equal once it is checked."""
    outline: shapely.Geometry = field(repr=False, compare=False)
    expected: float = field(default=0, repr=False, compare=False)
    """The sum of its objects' probabilities."""


class HotspotFinder:
    """Finds and measures hotspots among one frame's objects of one class."""

    def __init__(
        self, store: ProjectStore, objects: ObjectView, frame: int, label: str, progress: Progress
    ) -> None:
        self._store = store
        self._frame = frame
        self._label = label
        self._checks = store.work(frame, NOWHERE)
        has_objects = objects.scans.is_predicted(frame) or store.imported_classes(frame)
        if label not in self._checks.checked and not has_objects:
            raise ActiveLocError("The densest area needs the objects of the whole frame. Detect them first.")
        self._pixel_mm2 = pixel_mm2(store, frame, DEFAULT_AREA_MM2)
        self._shape = store.counted_shape(frame)
        if not has_area(self._shape):
            raise ActiveLocError("The areas leave no tissue in this frame.")
        parts = []
        bands = objects.bands(frame)
        for done, band in enumerate(bands):
            progress(done / len(bands))
            parts.append(objects.counted(frame, band))
        rows = np.concatenate(parts)
        self._rows = rows[rows["kind"] == objects.labels.index(label)]
        self._chances = np.nan_to_num(self._rows["probability"], nan=1)

    def best(self, area_mm2: float, saved: list[Edges]) -> Hotspot:
        """A saved one stays while it is being checked, and after that unless another looks clearly denser."""
        known = [self.measured(region) for region in saved]
        if known and not known[-1].checked:
            return known[-1]
        densest = self.measured(self._densest(area_mm2))
        best = max((each for each in known if each.checked), key=lambda each: each.count, default=None)
        return (
            densest if best is None or densest.expected > max(_RIVAL * best.count, best.count + 1) else best
        )

    def measured(self, region: Edges) -> Hotspot:
        outline = part_within(self._shape, region)
        inside = centred_in(self._rows["edges"], as_edges(region), self._store.frame_size(self._frame))
        count = int(inside.sum())
        chances = self._chances[inside]
        own = int((self._rows["origin"][inside] != PREDICTED_ORIGIN).sum())
        checked = self._label in self._checks.checked or not has_area(self.unchecked(outline))
        low = max(chances.sum() - 2 * np.sqrt(chances @ (1 - chances)), own)
        # As many again may have been missed by chance, since nobody has looked.
        interval = (
            Interval(count, count, count)
            if checked
            else Interval(count, min(low, count), poisson(count).high)
        )
        return Hotspot(
            region,
            count,
            round(outline.area * self._pixel_mm2, 4),
            checked,
            interval,
            outline,
            float(chances.sum()),
        )

    def unchecked(self, outline: shapely.Geometry) -> shapely.Geometry:
        regions = self._checks.checked_regions(self._label)
        return shapely.difference(outline, shapely.union_all(shapely.box(*regions.T)))

    def _densest(self, area_mm2: float) -> Edges:
        area = area_mm2 / self._pixel_mm2
        if self._shape.area <= area:
            return self._shape.bounds
        points = centres(self._rows["edges"])
        size = np.array(self._store.frame_size(self._frame), float)
        side = np.sqrt(area)
        if self._shape.area == size.prod() and side <= size.min():  # it can then be found exactly
            corner = densest_corner(points, np.full(2, side)).clip(0, size - side)
            return tuple(np.r_[corner, corner + side].tolist())
        return tuple(
            np.clip(densest_window(points, self._chances, self._shape, area), 0, np.tile(size, 2)).tolist()
        )


def pixel_mm2(store: ProjectStore, frame: int, area_mm2: float) -> float:
    """The area of one pixel. It also checks the area that is asked for."""
    if not isinstance(area_mm2, int | float) or not 0 < area_mm2 < np.inf:
        raise ActiveLocError(f"The area must be a number of square millimetres above 0, not {area_mm2!r}.")
    pixel_um = store.frames.info(frame).pixel_um
    if pixel_um is None:
        raise ActiveLocError("An area in mm² needs the pixel size. Give it in the settings.")
    return pixel_um[0] * pixel_um[1] / 1e6
