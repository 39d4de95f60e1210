"""Edits to the boxes of one frame. Each is one step of undo, and on disk when it returns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from napari_activeloc.boxes import Box, Origin, edges_of, overlaps_any
from napari_activeloc.core.costs import Effort
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.project.classes import Classes
from napari_activeloc.store.project_store import ProjectStore


class Editor:
    def __init__(self, store: ProjectStore, classes: Classes) -> None:
        self._store, self._classes, self._annotations = store, classes, store.annotations

    def add(self, frame: int, box: Box) -> Box:
        with self._editing(frame, "add a box", [box]) as id:
            return self._find(frame, box) or self._add_boxes(id, [box])[0]

    def remove(self, frame: int, box: Box) -> None:
        with self._editing(frame, "remove a box") as id:
            if (stored := self._find(frame, box)) is None:
                raise ActiveLocError(f"Frame {frame} has no box {box}.")
            self._annotations.delete_boxes(id, [stored])

    def reject(self, frame: int, box: Box) -> None:
        with self._editing(frame, "reject a box", [box]) as id:
            if stored := self._find(frame, box):
                self._annotations.delete_boxes(id, [stored])
            self._annotations.add_rejections(id, [box])

    def replace(self, frame: int, old: Box, new: Box) -> Box:
        with self._editing(frame, "change a box", [old, new]) as id:
            if stored := self._find(frame, old):
                self._annotations.delete_boxes(id, [stored])
                new = replace(new, id=stored.id, origin=stored.origin)
                self._annotations.add_boxes(id, [new])
                return new
            if old.score is None and old.origin != "predicted":
                raise ActiveLocError(f"Frame {frame} has no box {old}.")
            if old.label != new.label or not overlaps_any(edges_of([old]), edges_of([new]))[0]:
                self._annotations.add_rejections(id, [old])  # or the proposal would come back
            return self._add_boxes(id, [new])[0]

    def commit(self, frame: int, boxes: Iterable[Box], effort: Effort | None) -> None:
        if not isinstance(boxes, Iterable):
            raise ActiveLocError(f"Give a list of all the frame's boxes, not {boxes!r:.80}.")
        boxes = list(boxes)
        with self._editing(frame, "confirm a frame", boxes) as id:
            work = self._annotations.work(id)
            unclaimed = defaultdict(list)
            for stored in work.boxes:
                unclaimed[stored].append(stored)
            new = [box for box in boxes if not (unclaimed[box] and unclaimed[box].pop())]
            dropped = [box for copies in unclaimed.values() for box in copies]
            self._annotations.delete_boxes(id, [*dropped, *work.imported_predictions])
            self._add_boxes(id, new)
            self._annotations.set_checked(id, self._classes.names)
            if effort is not None:
                self._annotations.add_effort(effort)

    @contextmanager
    def _editing(self, frame: int, description: str, boxes: Sequence[Box] = ()) -> Iterator[int]:
        frame = self._store.frame(frame)
        width, height, *_ = self._store.frames.info(frame)
        for box in boxes:
            if not isinstance(box, Box):
                raise ActiveLocError(f"Expected a Box, not {box!r:.80}.")
            if box.x_max <= 0 or box.y_max <= 0 or box.x_min >= width or box.y_min >= height:
                raise ActiveLocError(
                    f"The box {box.edges} lies outside frame {frame}, which is {width}×{height}."
                )
        with self._store.history.edit(description):
            self._classes.ensure(box.label for box in boxes)
            yield self._store.frame_index.register(frame)

    def _find(self, frame: int, box: Box) -> Box | None:
        """The user's box that this is. Of equal ones, that with its id."""
        equal = [stored for stored in self._store.work(frame).boxes if stored == box]
        return min(equal, key=lambda stored: stored.id != box.id, default=None)

    def _add_boxes(self, frame_id: int, boxes: Sequence[Box]) -> list[Box]:
        ids = self._annotations.new_box_id()
        stored = [replace(box, id=id, origin=_origin(box)) for id, box in enumerate(boxes, ids)]
        self._annotations.add_boxes(frame_id, stored)
        return stored


def _origin(box: Box) -> Origin:
    if box.origin is not None and box.origin != "predicted":
        return box.origin
    return "drawn" if box.score is None and box.origin is None else "accepted"
