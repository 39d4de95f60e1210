"""Edits to the boxes of one frame. Each is one step of undo, and on disk when it returns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress

from napari_activeloc.boxes import Box, Edges, Origin, as_edges, bounds_of, edges_of, overlaps_any
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.regions import centred_in, clipped_region, surroundings
from napari_activeloc.learning.effort import Effort
from napari_activeloc.project.checks import check_frame, check_region
from napari_activeloc.project.classes import Classes
from napari_activeloc.project.z_extents import ExtentFinder
from napari_activeloc.store.project_store import ProjectStore


class Editor:
    """Checks the user's edits and writes them."""

    def __init__(self, store: ProjectStore, classes: Classes, extents: ExtentFinder) -> None:
        self._extents = extents
        self._store = store
        self._classes = classes
        self._annotations = store.annotations

    def add(self, frame: int, box: Box, z: float | None = None) -> Box:
        with self._editing(frame, "add a box", [box]) as id:
            (box,) = self._extents.with_extents(frame, [box], z, self._boxes_near(frame, [box]))
            stored = self._find(frame, box)
            return self._renumber(id, [(box, stored)])[0] if stored else self._add_boxes(frame, [box])[0]

    def remove(self, frame: int, box: Box) -> None:
        with self._editing(frame, "remove a box") as id:
            stored = self._find(frame, box) if isinstance(box, Box) else None
            if stored is None:
                raise ActiveLocError(f"Frame {frame} has no box {box}.")
            self._annotations.delete_boxes(id, [stored])

    def reject(self, frame: int, boxes: Sequence[Box]) -> None:
        description = "reject a box" if len(boxes) == 1 else f"reject {len(boxes)} boxes"
        with self._editing(frame, description, boxes) as id:
            _, pairs = _pair_off(boxes, self._boxes_near(frame, boxes))
            self._annotations.delete_boxes(id, [stored for _, stored in pairs])
            self._annotations.add_rejections(id, boxes)

    def replace(self, frame: int, old: Box, new: Box) -> Box:
        with self._editing(frame, "change a box", [old, new]) as id:
            if new.z_extent is None:
                new = replace(new, z_min=old.z_min, z_max=old.z_max)
            (new,) = self._extents.with_extents(frame, [new])
            stored = self._find(frame, old)
            new = replace(new, track=(stored or old).track if new.track is None else new.track)
            if new.edges != old.edges:  # tracks pass through a corrected box, but only near an accepted one
                new = replace(new, origin="drawn")
            new = replace(new, id=old.id)
            if stored:
                is_corrected = stored.origin == "accepted" and new.edges != old.edges
                new = replace(new, id=stored.id, origin="drawn" if is_corrected else stored.origin)
                self._annotations.update_boxes(id, [new])
                return new
            if old.score is None and old.origin != "predicted":
                raise ActiveLocError(f"Frame {frame} has no box {old}.")
            if old.label != new.label or not overlaps_any(bounds_of([old]), bounds_of([new]))[0]:
                self._annotations.add_rejections(id, [old])  # or the proposal would come back
            return self._add_boxes(frame, [new])[0]

    def commit(
        self, frame: int, boxes: Iterable[Box], effort: Effort | None = None, region: Edges | None = None
    ) -> None:
        """These are all the boxes of the frame, or all those centred in the region."""
        if not isinstance(boxes, Iterable):
            raise ActiveLocError(f"Give a list of all the frame's boxes, not {boxes!r:.80}.")
        boxes = list(boxes)
        size = self._store.frame_size(frame)
        whole = self._store.whole_frame(frame)
        region = whole if region is None else clipped_region(region, *size)
        description = "confirm a frame" if region == whole else "confirm a region"
        with self._editing(frame, description, boxes, is_correction=False) as id:
            if outside := list(compress(boxes, ~centred_in(edges_of(boxes), as_edges(region), size))):
                raise ActiveLocError(f"The box {outside[0].edges} is not centred in the region {region}.")
            work = self._store.work(frame, region)
            new, kept = _pair_off(self._extents.with_extents(frame, boxes), work.boxes)
            kept_ids = {stored.id for _, stored in kept}
            replaced = work.in_area(work.boxes + work.imported_predictions)
            kept_ids |= {box.id for box in self._add_boxes(frame, new)}
            self._annotations.delete_boxes(id, [box for box in replaced if box.id not in kept_ids])
            self._renumber(id, kept)
            if region == whole:
                check_frame(self._store, frame, self._classes.names)
            else:
                check_region(self._store, frame, self._classes.names, region)
            if effort is not None:
                self._annotations.add_effort(effort)

    @contextmanager
    def _editing(
        self, frame: int, description: str, boxes: Sequence[Box] = (), is_correction: bool = True
    ) -> Iterator[int]:
        """An edit to the frame, whose id it gives, once the boxes are known to fit it."""
        frame = self._store.frame(frame)
        width, height = self._store.frame_size(frame)
        planes = self._extents.planes(frame)
        for box in boxes:
            if not isinstance(box, Box):
                raise ActiveLocError(f"Expected a Box, not {box!r:.80}.")
            if box.x_max <= 0 or box.y_max <= 0 or box.x_min >= width or box.y_min >= height:
                raise ActiveLocError(
                    f"The box {box.edges} lies outside frame {frame}, which is {width}×{height}."
                )
            if planes is not None and box.z_extent and (box.z_extent[1] <= 0 or box.z_extent[0] >= planes):
                raise ActiveLocError(
                    f"The z extent {box.z_extent} lies outside frame {frame}, which has {planes} planes."
                )
        with self._store.history.edit(description, is_correction):
            self._classes.ensure(box.label for box in boxes)
            yield self._store.frame_index.register(frame)

    def _find(self, frame: int, box: Box) -> Box | None:
        _, pairs = _pair_off([box], self._boxes_near(frame, [box]))
        return pairs[0][1] if pairs else None

    def _renumber(self, frame_id: int, pairs: Sequence[tuple[Box, Box]]) -> list[Box]:
        """Each stored box takes the track of the given one that it equals, if that has a track."""
        boxes = [old if new.track is None else replace(old, track=new.track) for new, old in pairs]
        if any(box.track != old.track for box, (_, old) in zip(boxes, pairs, strict=True)):
            self._annotations.update_boxes(frame_id, boxes)
        return boxes

    def _boxes_near(self, frame: int, boxes: Sequence[Box]) -> list[Box]:
        return self._store.work(frame, surroundings(edges_of(boxes)), imported=False).boxes

    def _add_boxes(self, frame: int, boxes: Sequence[Box]) -> list[Box]:
        """A proposal of this frame keeps its id."""
        free = self._proposed_ids(frame, boxes)
        keeping = len(free.intersection(box.id for box in boxes))
        new_ids = iter(self._store.history.new_ids("boxes", len(boxes) - keeping))
        stored = []
        for box in boxes:
            stored.append(replace(box, origin=_origin(box), id=box.id if box.id in free else next(new_ids)))
            free.discard(box.id)
        self._annotations.update_boxes(self._store.frame_index.register(frame), stored)
        return stored

    def _proposed_ids(self, frame: int, boxes: Sequence[Box]) -> set[int | None]:
        """Those of the frame's proposals near these boxes, unless a box of the user's has them already."""
        if all(box.id is None for box in boxes):
            return set()
        region = surroundings(edges_of(boxes))
        work = self._store.work(frame, region)
        proposed = self._store.scan_store.ids(self._store.frame_index.register(frame), region)
        ids: set[int | None] = {*proposed, *(box.id for box in work.imported_predictions)}
        return ids - self._annotations.own_ids([box.id for box in boxes if box.id is not None])


def _pair_off(boxes: Sequence[Box], stored: Sequence[Box]) -> tuple[list[Box], list[tuple[Box, Box]]]:
    """The boxes that are new, and each other one with the stored box that it is. Ids settle ties."""
    unclaimed = defaultdict(list)
    for box in stored:
        unclaimed[box].append(box)
    new = []
    claimed = []
    for box in boxes:
        if equals := unclaimed.get(box):
            ids = [each.id for each in equals]
            claimed.append((box, equals.pop(ids.index(box.id) if box.id in ids else 0)))
        else:
            new.append(box)
    return new, claimed


def _origin(box: Box) -> Origin:
    if box.origin is not None and box.origin != "predicted":
        return box.origin
    return "drawn" if box.score is None and box.origin is None else "accepted"
