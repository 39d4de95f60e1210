"""Splitting a class: its objects keep their places, get a guessed class, and await the user's word."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.core.regions import surroundings
from napari_activeloc.crops.sorter import guess_classes, most_useful, share_errors
from napari_activeloc.objects.appearance import Appearance
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.store.sorting_table import Split

_NEIGHBOUR_WEIGHT = 0.4
"""Of a track's frames before and after, beside the object's own log probabilities. A guess."""


class _Guesses(NamedTuple):
    """One split's objects, and what the answers so far say about them."""

    split: Split
    boxes: np.ndarray
    vectors: np.ndarray
    answers: np.ndarray
    chances: np.ndarray


class Sorting:
    """Guesses are stored as the boxes' classes, as part of the edit whose answers they follow."""

    def __init__(
        self, store: ProjectStore, objects: Callable[[], ObjectView], appearance: Appearance
    ) -> None:
        self._store = store
        self._objects = objects
        self._appearance = appearance
        self._annotations = store.annotations
        self._table = store.annotations.sorting
        self._latest: _Guesses | None = None
        self._turn = threading.Lock()

    def split(self, name: str, names: Sequence[str]) -> None:
        """Within an edit, once the new classes exist."""
        source = self._store.object_class(name)
        class_ids = [self._store.object_class(each).id for each in names]
        for frame in self._annotations.frames_with(source):
            work = self._annotations.work(frame)
            boxes = work.boxes + work.imported_predictions
            unsure = [replace(box, label=names[0]) for box in boxes if box.label == name and box.unsure]
            self._annotations.update_boxes(frame, unsure)
        self._table.guess(dict.fromkeys(self._table.boxes([source.id])["id"].tolist(), class_ids[0]))
        others = [
            Split([id for id in each.class_ids if id != source.id]) if source.id in each.class_ids else each
            for each in self._table.splits()
        ]
        self._table.set_splits([*others, Split(class_ids)])
        if name not in names:
            self._annotations.delete_class(source)

    def has_objects(self, name: str) -> bool:
        view = self._objects()
        return any((view.counted(frame)["kind"] == view.labels.index(name)).any() for frame in view.frames())

    def keep_proposals(self, name: str) -> None:
        """Store a class's proposals as predictions of their own, which no later detector takes back."""
        view = self._objects()
        for frame in view.frames():
            with self._store.skipping_unreadable(frame):
                boxes = [box for box in view.proposals(frame) if box.label == name]
                if boxes:
                    boxes = [replace(box, origin="predicted", track=None) for box in boxes]
                    self._annotations.update_boxes(self._store.frame_index.register(frame), boxes)

    def unsorted(self, count: int, progress: Progress) -> list[tuple[int, Box]]:
        """Of the latest split that has any, in the order of their guessed classes."""
        self.renew(portion(progress, 0, 0.9))
        for split in reversed(self._table.splits()):
            if not self._table.boxes(split.class_ids)["awaits"].any():
                continue
            guesses = self._guesses(split, portion(progress, 0.9, 1))
            rows = most_useful(guesses.vectors, guesses.answers, guesses.chances, max(count, 0))
            rows = rows[np.argsort(guesses.chances[rows].argmax(1), kind="stable")]
            places = [self._placed(row) for row in guesses.boxes[rows]]
            return [each for each in places if each is not None]
        return []

    def is_unsorted(self, frame: int, box: Box) -> bool:
        id = self._store.frame_index.id(frame)
        return id is not None and box.id in self._table.awaiting(id)

    def sort(self, frame: int, box: Box, label: str) -> None:
        """A prediction becomes the user's box by it."""
        label = self._store.object_class(label).name
        stored = self.stored(frame, box)
        origin = "accepted" if stored.origin == "predicted" else stored.origin
        with self._store.history.edit("sort an object"):
            self._annotations.update_boxes(
                self._store.frame_index.register(frame), [replace(stored, label=label, origin=origin)]
            )

    def stored(self, frame: int, box: Box) -> Box:
        """With its latest guess."""
        stored = self._find(frame, box.id, box.edges)
        if stored is None:
            raise ActiveLocError(f"Frame {frame} no longer has the box {box.edges}.")
        return stored

    def renew(self, progress: Progress) -> None:
        """Let the guesses follow the answers. After an undo they stay, since writing would end the redo."""
        history = self._store.history
        if self._store.database.read_only or history.can_redo:
            return
        for place, split in enumerate(self._table.splits()):
            boxes = self._table.boxes(split.class_ids)
            if boxes["awaits"].all() or not boxes["awaits"].any() or _signature(boxes) == split.learned:
                continue
            guesses = self._guesses(split, progress)
            errors = share_errors(guesses.vectors, guesses.answers, len(split.class_ids))
            classes = np.array(split.class_ids)[guesses.chances.argmax(1)]
            with self._store.database.transaction():
                now = self._table.boxes(split.class_ids)
                if history.can_redo or _signature(now) != guesses.split.learned:
                    return  # the user has gone on meanwhile
                guessed = dict(zip(guesses.boxes["id"].tolist(), classes.tolist(), strict=True))
                changed = {
                    id: guessed[id]
                    for id, own in now[now["awaits"]][["id", "class_id"]].tolist()
                    if guessed.get(id, own) != own
                }
                splits = self._table.splits()
                splits[place] = guesses.split._replace(errors=errors)
                with history.concluding():
                    self._table.guess(changed)
                    self._table.set_splits(splits)

    def _guesses(self, split: Split, progress: Progress) -> _Guesses:
        with self._turn:
            boxes = self._table.boxes(split.class_ids)
            split = Split(split.class_ids, _signature(boxes))
            if self._latest is not None and self._latest.split == split:
                return self._latest
            numbers = {id: self._store.readable_frame(id) for id in set(boxes["frame_id"].tolist())}
            boxes = boxes[[numbers[id] is not None for id in boxes["frame_id"].tolist()]]
            boxes = boxes[boxes["awaits"] | ~boxes["is_predicted"]]
            frames = np.array([numbers[id] for id in boxes["frame_id"].tolist()], int)
            vectors = self._appearance.vectors(frames, boxes["edges"], progress)
            places = {id: place for place, id in enumerate(split.class_ids)}
            answers = np.where(boxes["awaits"], -1, [places[id] for id in boxes["class_id"].tolist()])
            chances = guess_classes(vectors, answers, len(places))
            chances[answers >= 0] = 0.02 + np.eye(len(places))[answers[answers >= 0]]
            self._latest = _Guesses(
                split, boxes, vectors, answers, self._along_tracks(boxes, frames, chances)
            )
            return self._latest

    def _along_tracks(self, boxes: np.ndarray, frames: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """An object mostly has the class that it has a frame earlier and later."""
        filmed = [each for each in np.unique(frames).tolist() if len(self._store.frames.sequence(each)) > 1]
        if not filmed:
            return chances
        rows = self._objects().all_counted(filmed, silent)
        tracks = dict(rows[rows["has_track"]][["id", "track"]].tolist())
        places = {
            (frame, tracks[id]): n
            for n, (frame, id) in enumerate(zip(frames.tolist(), boxes["id"].tolist(), strict=True))
            if id in tracks
        }
        own = np.log(chances + 1e-3)
        logs = own.copy()
        for (frame, track), row in places.items():
            sequence = self._store.frames.sequence(frame)
            for other in (frame - sequence.step, frame + sequence.step):
                if other in sequence and (other, track) in places:
                    logs[row] += _NEIGHBOUR_WEIGHT * own[places[other, track]]
        return np.exp(logs) / np.exp(logs).sum(1, keepdims=True)

    def _placed(self, row: np.void) -> tuple[int, Box] | None:
        frame = self._store.readable_frame(int(row["frame_id"]))
        box = None if frame is None else self._find(frame, int(row["id"]), row["edges"])
        return None if frame is None or box is None else (frame, box)

    def _find(self, frame: int, id: int | None, edges: Sequence[float]) -> Box | None:
        frame_id = self._store.frame_index.id(self._store.frame(frame))
        if frame_id is None:
            return None
        work = self._annotations.work(frame_id, surroundings(np.array([edges])))
        return next((box for box in work.boxes + work.imported_predictions if box.id == id), None)


def _signature(boxes: np.ndarray) -> str:
    """Of the objects and the answers, without the guesses."""
    answers = np.where(boxes["awaits"], 0, boxes["class_id"])
    return hashlib.sha256(boxes["id"].tobytes() + boxes["edges"].tobytes() + answers.tobytes()).hexdigest()[
        :16
    ]
