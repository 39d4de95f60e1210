"""The user's work, out to other tools' files and in from them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Literal, get_args

import numpy as np

from napari_activeloc.boxes import SAME_OBJECT, Box, Edges, as_edges, bounds_of, edges_of, overlapping_pairs
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import boxes_centred_in, centred_in
from napari_activeloc.core.working_area import rectangles_within
from napari_activeloc.formats import FrameBoxes, Imported
from napari_activeloc.formats.common.records import NamedShape
from napari_activeloc.measure.lineage import Families
from napari_activeloc.objects.outliner import Outliner
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.project.checks import check_frame, check_region
from napari_activeloc.project.classes import Classes
from napari_activeloc.project.hotspots import Hotspots
from napari_activeloc.project.z_extents import ExtentFinder
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.decisions import DecisionNotes

Treatment = Literal["partial", "complete", "predictions"]

LINEAGE_FORMATS = ("csv", "geff", "ctc")
"""Those that name each daughter's mother."""

_DUPLICATE = 0.9
"""An imported box that overlaps one of its class by more than this is already there."""
_UNCHANGED = 0.999
"""One that overlaps it by more than this differs only by the rounding in the file."""


def frames_to_export(
    store: ProjectStore, objects: ObjectView, predictions: bool, as_pictures: bool
) -> Iterator[FrameBoxes]:
    """Every frame that has something to say, in order, without what lies outside its working area.

    A picture must not show objects that are left unboxed, so `as_pictures` it is cut to the working area.
    """
    labels = list(store.class_names().values())
    for frame in objects.frames() if predictions else store.worked_frames():
        work = store.work(frame)
        boxes = objects.own(frame, work)
        checked = work.checked
        regions = work.regions_checked_for(labels)
        predicted = set()
        if predictions:
            boxes += objects.proposals(frame)
            predicted = {box.label for box in work.imported_predictions}
            predicted.update(
                objects.scans.scanned_classes(frame) if objects.scans.is_predicted(frame) else []
            )
        # A guessed class is a prediction, though the box is the user's.
        if guessed := _guessed_ids(store, frame):
            unsettled = {box.label for box in boxes if box.id in guessed}
            boxes = [replace(box, origin="predicted") if box.id in guessed else box for box in boxes]
            boxes = [box for box in boxes if predictions or box.id not in guessed]
            predicted |= unsettled & checked if predictions else set()
            checked -= unsettled
            regions = [] if unsettled else regions
        predicted -= checked
        crop = None
        if as_pictures and work.area.is_limited:
            with store.skipping_unreadable(frame):
                whole = store.whole_frame(frame)
                if not work.area.fills(whole):
                    crop = rectangles_within(work.area.within(whole))
                    regions = [part for each in regions for part in rectangles_within(work.area.within(each))]
        if boxes or checked or regions or predicted:
            yield FrameBoxes(frame, boxes, checked, frozenset(predicted), tuple(regions), crop)


def _guessed_ids(store: ProjectStore, frame: int) -> set[int]:
    id = store.frame_index.id(frame)
    return set() if id is None else store.annotations.sorting.awaiting(id)


def with_outlines(
    annotated: Iterable[FrameBoxes], outliner: Outliner, objects: ObjectView, progress: Progress
) -> Iterator[FrameBoxes]:
    """The boxes of an unreadable frame stay as they are."""
    for each in annotated:
        boxes = each.boxes
        with suppress(UnreadableImageError):
            masks = outliner.masks(objects, each.frame, objects.rows_of_boxes(each.frame, boxes), progress)
            boxes = [replace(box, outline=mask) for box, mask in zip(boxes, masks, strict=True)]
        yield replace(each, boxes=boxes)


def with_lineage(
    annotated: Iterable[FrameBoxes], sequences: Iterable[Families], format: str
) -> tuple[Iterator[FrameBoxes], dict[tuple[int, int], int]]:
    """The frames, and the mothers as `formats.write` takes them.

    Only a table lets a track run through a division, so elsewhere a daughter with her mother's number gets
    another.
    """
    numbers: dict[tuple[int, int | None], int] = {}
    all_mothers: dict[tuple[int, int], int] = {}
    for families in sequences:
        mothers = families.mothers()
        if format != "csv":
            tracks, mothers = families.unbranched_tracks()
            for (frame, box), track in zip(families.sightings, tracks.tolist(), strict=True):
                if box.track not in (None, track):
                    numbers[frame, box.track] = track
        all_mothers |= {(families.sequence.start, daughter): mother for daughter, mother in mothers.items()}

    def renumbered(frame: int, box: Box) -> Box:
        return replace(box, track=numbers[frame, box.track]) if (frame, box.track) in numbers else box

    frames = (replace(each, boxes=[renumbered(each.frame, box) for box in each.boxes]) for each in annotated)
    return frames, all_mothers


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


def hotspots_to_export(hotspots: Hotspots) -> Iterator[NamedShape]:
    for frame, label in hotspots.kept():
        each = hotspots.find(frame, label, wait=False)
        name = f"Hotspot: {each.count} {label} in {each.area_mm2:.3g} mm²"
        yield NamedShape(frame, name if each.checked else f"{name}, not yet checked", each.outline)
