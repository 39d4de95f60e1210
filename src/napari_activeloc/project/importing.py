"""Boxes from other tools' files, into the user's work."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import Literal, get_args

import numpy as np

from napari_activeloc.boxes import SAME_OBJECT, Box, Edges, as_edges, bounds_of, edges_of, overlapping_pairs
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import boxes_centred_in, centred_in
from napari_activeloc.formats import Imported
from napari_activeloc.project.checks import check_frame, check_region
from napari_activeloc.project.classes import Classes
from napari_activeloc.project.z_extents import ExtentFinder
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.decisions import DecisionNotes

Treatment = Literal["partial", "complete", "predictions"]

_DUPLICATE = 0.9
"""An imported box that overlaps one of its class by more than this is already there."""
_UNCHANGED = 0.999
"""One that overlaps it by more than this differs only by the rounding in the file."""


def import_boxes(
    store: ProjectStore,
    classes: Classes,
    extents: ExtentFinder,
    found: Imported,
    treat_as: Treatment,
    progress: Progress,
) -> None:
    """One edit: all of it, or nothing."""
    if treat_as not in get_args(Treatment):
        raise ActiveLocError(f"Imported boxes are one of {', '.join(get_args(Treatment))}, not {treat_as!r}.")
    with store.history.edit("import boxes"):
        classes.ensure(found.classes)
        DecisionNotes(store).add_mothers(found.mothers)
        labels = set(found.classes or classes.names)
        for done, (frame, boxes) in enumerate(sorted(found.boxes.items())):
            progress(done / len(found.boxes))
            frame_id = store.frame_index.register(frame)
            if treat_as == "predictions":
                boxes = [replace(box, origin="predicted") for box in boxes]
            listed = boxes
            if treat_as == "complete" and frame not in found.drafts:
                _replace_boxes(store, frame, boxes, labels, None)
            else:
                for region in found.regions.get(frame, []) if treat_as == "complete" else []:
                    size = store.frame_size(frame)
                    inside = boxes_centred_in(listed, region, size)
                    _replace_boxes(store, frame, inside, labels, region)
                    boxes = list(compress(boxes, ~centred_in(edges_of(boxes), as_edges(region), size)))
                _add_boxes(store, frame_id, boxes)
            if store.frames.layout.z == "volume":
                _find_extents(store, extents, frame, frame_id)


def _find_extents(store: ProjectStore, extents: ExtentFinder, frame: int, frame_id: int) -> None:
    """For the boxes in a z stack that came without one."""
    work = store.annotations.work(frame_id)
    boxes = work.boxes + work.imported_predictions
    flat = [box for box in boxes if box.z_extent is None]
    with store.skipping_unreadable(frame):
        store.annotations.update_boxes(frame_id, extents.with_extents(frame, flat, others=boxes))


def _add_boxes(store: ProjectStore, frame_id: int, boxes: list[Box]) -> None:
    work = store.annotations.work(frame_id)
    labelled = [box for box in boxes if box.origin != "predicted"]
    predicted = [box for box in boxes if box.origin == "predicted"]
    new = _not_among(labelled, work.boxes, _DUPLICATE)
    new += _not_among(predicted, work.boxes + work.imported_predictions, _DUPLICATE)
    store.annotations.add_boxes(frame_id, new)


def _replace_boxes(
    store: ProjectStore, frame: int, boxes: list[Box], labels: set[str], region: Edges | None
) -> None:
    """The file has all objects of these classes in the frame or region, so its moves and deletions count."""
    frame_id = store.frame_index.register(frame)
    work = store.work(frame, region)
    ours = [box for box in work.boxes if box.label in labels]
    objects = [box for box in ours if not box.unsure]
    unsure = [box for box in ours if box.unsure]
    # An export cuts boxes off at the edge of their picture.
    picture = region or store.whole_frame(frame)
    as_exported = [_cut_to(box, picture) for box in objects]
    unchanged = {
        column: objects[row].id
        for compared in (as_exported, objects)
        for row, column in _same_class_pairs(compared, boxes, _UNCHANGED)
        if _says_the_same(boxes[column], objects[row])
    }
    # Many formats cannot hold unsure boxes, so their absence from the file says nothing.
    kept_ids = {*unchanged.values(), *(box.id for box in _not_among(unsure, boxes, SAME_OBJECT))}
    store.annotations.delete_boxes(frame_id, [box for box in work.in_area(ours) if box.id not in kept_ids])
    outlines = {id: mask for n, id in unchanged.items() if id and (mask := boxes[n].outline)}
    store.annotations.outlines.put(frame_id, outlines)
    store.annotations.add_boxes(frame_id, [box for n, box in enumerate(boxes) if n not in unchanged])
    if region is None:
        check_frame(store, frame, labels)
    else:
        check_region(store, frame, sorted(labels), region)


def _cut_to(box: Box, picture: Edges) -> Box:
    x_min, y_min, x_max, y_max = np.clip(box.edges, picture[:2] * 2, picture[2:] * 2).tolist()
    return (
        replace(box, x_min=x_min, y_min=y_min, x_max=x_max, y_max=y_max)
        if x_min < x_max and y_min < y_max
        else box
    )


def _says_the_same(imported: Box, stored: Box) -> bool:
    """Apart from the edges. What a format cannot hold stays as it was."""
    same_depth = imported.z_min is None or (imported.z_min, imported.z_max) == (stored.z_min, stored.z_max)
    return (
        not imported.unsure
        and imported.track in (None, stored.track)
        and same_depth
        and imported.occluded <= stored.occluded
    )


def _not_among(boxes: list[Box], present: list[Box], overlap: float) -> list[Box]:
    repeated = {row for row, _ in _same_class_pairs(boxes, present, overlap)}
    return [box for row, box in enumerate(boxes) if row not in repeated]


def _same_class_pairs(first: list[Box], second: list[Box], overlap: float) -> list[tuple[int, int]]:
    if not first or not second:
        return []
    rows, columns, _ = overlapping_pairs(bounds_of(first), bounds_of(second), overlap)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [(row, column) for row, column in pairs if first[row].label == second[column].label]
