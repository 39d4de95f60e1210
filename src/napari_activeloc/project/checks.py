"""Which parts of a frame count as checked. These functions need an open edit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import shapely

from napari_activeloc.boxes import Edges, as_edges
from napari_activeloc.core.regions import NOWHERE, covers
from napari_activeloc.core.working_area import has_area, rectangles_within
from napari_activeloc.store.project_store import ProjectStore


def check_frame(store: ProjectStore, frame: int, labels: Iterable[str]) -> None:
    frame_id = store.frame_index.register(frame)
    work = store.work(frame, NOWHERE)
    labels = set(labels)
    for label in (labels & work.regions.keys()) - work.checked:
        store.annotations.delete_checked_regions(frame_id, label)
    store.annotations.set_checked(frame_id, work.checked | labels)


def check_region(store: ProjectStore, frame: int, labels: Iterable[str], region: Edges) -> None:
    frame_id = store.frame_index.register(frame)
    work = store.work(frame, NOWHERE)
    for label in labels:
        if label not in work.checked and not covers(region, work.checked_regions(label)):
            store.annotations.add_checked_regions(frame_id, label, [region])
    check_if_covered(store, frame)


def check_if_covered(store: ProjectStore, frame: int) -> None:
    """A frame is checked for each class whose regions cover all that there is to work in."""
    work = store.work(frame, NOWHERE)
    covered = {
        label
        for label in work.regions.keys() - work.checked
        if not has_area(work.area.outside(work.checked_regions(label), store.whole_frame(frame)))
    }
    if covered:
        store.annotations.set_checked(store.frame_index.register(frame), work.checked | covered)


def uncheck(store: ProjectStore, frame: int, labels: Sequence[str], part: shapely.Geometry) -> None:
    """Take a part out of what is checked. The rest stays checked, as far as rectangles can hold it."""
    frame_id = store.frame_index.register(frame)
    work = store.work(frame, NOWHERE)
    for label in labels:
        regions = as_edges(work.regions.get(label) or [store.whole_frame(frame)])
        remainders = shapely.difference(shapely.box(*regions.T), part)
        kept = [rectangle for remainder in remainders for rectangle in rectangles_within(remainder)]
        store.annotations.delete_checked_regions(frame_id, label)
        store.annotations.add_checked_regions(frame_id, label, kept)
    store.annotations.set_checked(frame_id, work.checked.difference(labels))
