"""The densest area of a given size, in which pathologists count mitoses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_activeloc.boxes import Edges, as_edges, centres
from napari_activeloc.core.compute import kernel
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import NOWHERE, centred_in
from napari_activeloc.core.working_area import has_area
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.store.project_store import ProjectStore

DEFAULT_AREA_MM2 = 2.0
"""About ten high-power fields, as the WHO's classifications of tumours count them."""


@dataclass(frozen=True)
class Hotspot:
    """The square that holds the most objects of one class."""

    region: Edges
    count: int
    """The user's boxes and the predicted ones that are centred in it."""
    area_mm2: float
    checked: bool
    """Whether the user has checked all of it. If not, the count is partly the detector's."""


def find_hotspot(
    store: ProjectStore,
    objects: ObjectView,
    frame: int,
    label: str,
    area_mm2: float,
    progress: Progress,
) -> Hotspot:
    size = np.array(store.frame_size(frame), float)
    sides = sides_in_pixels(store, frame, area_mm2)
    checks = store.work(frame, NOWHERE)
    if (
        label not in checks.checked
        and not objects.scans.is_predicted(frame)
        and not store.imported_classes(frame)
    ):
        raise ActiveLocError("The densest area needs the objects of the whole frame. Detect them first.")

    parts = []
    bands = objects.bands(frame)
    for done, band in enumerate(bands):
        progress(done / len(bands))
        rows = objects.counted(frame, band)
        parts.append(rows["edges"][rows["kind"] == objects.labels.index(label)])
    edges = np.vstack(parts)
    corner = densest_corner(centres(edges), sides).clip(0, size - sides)
    x_min, y_min, x_max, y_max = np.r_[corner, corner + sides].tolist()
    region = x_min, y_min, x_max, y_max
    count = int(centred_in(edges, as_edges(region), store.frame_size(frame)).sum())
    unchecked = checks.area.outside(checks.checked_regions(label), region)
    return Hotspot(region, count, area_mm2, label in checks.checked or not has_area(unchecked))


def densest_corner(points: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The top left corner of the rectangle of this (width, height) that holds the most (n, 2) points.

    The best rectangle can be moved until points lie on its left and top sides. So the left side sweeps over
    the points, while a segment tree keeps the count for each possible top (Nandy and Bhattacharya 1995).
    The result is exact, in n log n steps. It is then centred on the points that it holds.
    """
    if not len(points):
        return np.zeros(2)
    points = points[np.argsort(points[:, 0], kind="stable")]
    tops = np.unique(points[:, 1])
    first_tops = np.searchsorted(tops + sides[1], points[:, 1], "right")
    last_tops = np.searchsorted(tops, points[:, 1])
    ends = np.searchsorted(points[:, 0], points[:, 0] + sides[0])
    left, top = _sweep(ends, first_tops, last_tops, 1 << len(tops).bit_length())
    corner = np.array([points[left, 0], tops[top]])
    held = points[((points >= corner) & (points < corner + sides)).all(1)]
    return (held.min(0) + held.max(0) - sides) / 2


@kernel
def _sweep(ends: np.ndarray, first_tops: np.ndarray, last_tops: np.ndarray, leaves: int) -> tuple[int, int]:
    """Rows of the best left point and the best top. Points from `left` to `ends[left]` are in the tree."""
    # A leaf holds the change in count from the top before. A node holds their sum, and the highest prefix.
    sums = np.zeros(2 * leaves, np.int64)
    highest = np.zeros(2 * leaves, np.int64)
    best_count = 0
    best_left = 0
    best_top = 0
    entered = 0
    for left in range(len(ends)):
        while entered < ends[left]:
            _change(sums, highest, leaves + first_tops[entered], 1)
            _change(sums, highest, leaves + last_tops[entered] + 1, -1)
            entered += 1
        if highest[1] > best_count:
            best_count = highest[1]
            best_left = left
            node = 1
            while node < leaves:
                node = 2 * node if highest[2 * node] == highest[node] else 2 * node + 1
            best_top = node - leaves
        _change(sums, highest, leaves + first_tops[left], -1)
        _change(sums, highest, leaves + last_tops[left] + 1, 1)
    return best_left, best_top


@kernel
def _change(sums: np.ndarray, highest: np.ndarray, node: int, amount: int) -> None:
    sums[node] += amount
    highest[node] = sums[node]
    while node > 1:
        node //= 2
        sums[node] = sums[2 * node] + sums[2 * node + 1]
        highest[node] = max(highest[2 * node], sums[2 * node] + highest[2 * node + 1])


def sides_in_pixels(store: ProjectStore, frame: int, area_mm2: float) -> np.ndarray:
    """Of a square or, in a frame too narrow for one, of a rectangle as wide as the frame."""
    if not isinstance(area_mm2, int | float) or not 0 < area_mm2 < np.inf:
        raise ActiveLocError(f"The area must be a number of square millimetres above 0, not {area_mm2!r}.")
    pixel_um = store.frames.info(frame).pixel_um
    if pixel_um is None:
        raise ActiveLocError("An area in mm² needs the pixel size. Give it in the settings.")
    size = np.array(store.frame_size(frame))
    frame_mm = size * pixel_um / 1000
    if frame_mm.prod() < area_mm2:
        raise ActiveLocError(f"The frame covers {frame_mm.prod():.3g} mm², less than {area_mm2:g} mm².")
    sides_mm = np.minimum(np.maximum(np.sqrt(area_mm2), area_mm2 / frame_mm[::-1]), frame_mm)
    return np.minimum(sides_mm * 1000 / pixel_um, size)
