"""Which of today's frame numbers each stored frame is.

Work belongs to a picture. It is attached to a frame only while the fingerprints agree, so renaming or
replacing files can set work aside, but never move it onto another picture.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import count
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images import FrameKey, Frames
from napari_activeloc.store.database import Database


class LostFrame(NamedTuple):
    """Stored work whose picture is not among the images."""

    id: int
    key: FrameKey
    fingerprint: str
    cause: Literal["missing", "changed"]


class _FrameRow(NamedTuple):
    """A row of the table `frames`, without its id."""

    file: str
    t: int
    z: int
    fingerprint: str
    stamp: str


_NOWHERE = _FrameRow("", -1, -1, "", "")


class FrameIndex:
    """Maps the ids of frames in the file to their numbers among the images, and back."""

    def __init__(self, database: Database, frames: Frames) -> None:
        self._database = database
        self.frames = frames
        self._ids: dict[int, int] = {}
        self._numbers: dict[int, int] = {}
        self._moved: dict[int, int | None] = {}
        self._changed: set[int] = set()
        self._new_rows: dict[int, _FrameRow] = {}
        self._new_ids = count(database.value("SELECT ifnull(max(id), 0) + 1 FROM frames"))
        self.lost: list[LostFrame] = []
        self._sequence_labels: dict[int, int | None] = {}
        self._sequences: dict[int, range] = {}
        """By label, where the frames that have it are today."""
        stamp_now = lru_cache(1)(partial(file_stamp, frames))  # the frames of a stack share one file
        for id, file, t, z, fingerprint, stamp, label in database.rows("SELECT * FROM frames"):
            self._sequence_labels[id] = label
            key = FrameKey(file, t, z)
            frame = frames.find(key)
            if frame is None or frame in self._ids:
                self.lost.append(LostFrame(id, key, fingerprint, "missing"))
            elif stamp and stamp == stamp_now(files_of(frames, frame)):
                self._link(id, frame)
            elif (now := self._fingerprint(frame)) == fingerprint:
                self._attach(id, frame)
            else:
                self.lost.append(LostFrame(id, key, fingerprint, "changed" if now else "missing"))

    def id(self, frame: int) -> int | None:
        return self._ids.get(frame)

    def number(self, id: int) -> int | None:
        return self._numbers.get(id)

    def numbers(self, ids: Iterable[int]) -> list[int]:
        """In order, without the lost ones."""
        return sorted(self._numbers[id] for id in ids if id in self._numbers)

    def sequence(self, id: int) -> range | None:
        """That of a stored frame or, if its picture is lost, that of the frames which were in it."""
        frame = self.number(id)
        if frame is not None:
            return self.frames.sequence(frame)
        label = self._sequence_labels.get(id)
        if label is not None and label not in self._sequences:
            others = self.numbers(other for other, each in self._sequence_labels.items() if each == label)
            if others:
                self._sequences[label] = self.frames.sequence(others[0])
        return None if label is None else self._sequences.get(label)

    def register(self, frame: int) -> int:
        """The frame's id, for writing something about it in the caller's transaction."""
        if frame not in self._ids:
            id = next(self._new_ids)
            self._new_rows[id] = self._row(frame)
            self._sequence_labels[id] = self._labels_in_use.setdefault(self.frames.sequence(frame), id)
            self._link(id, frame)
        id = self._ids[frame]
        if row := self._new_rows.get(id):  # until it is stored: a transaction that wrote it may have failed
            sql = "INSERT OR IGNORE INTO frames VALUES (?, ?, ?, ?, ?, ?, ?)"
            self._database.run(sql, id, *row, self._sequence_labels[id])
            self._database.after_commit(partial(self._new_rows.pop, id, None))
        return id

    def find_moved(self, worked_on: set[int]) -> None:
        """Attach lost work to the frames that show the same picture under another name."""
        lost = [frame for frame in self.lost if frame.id in worked_on]
        if not lost:
            return
        by_fingerprint = defaultdict(list)
        for frame in range(len(self.frames)):
            if self._ids.get(frame) not in worked_on:
                by_fingerprint[self._fingerprint(frame)].append(frame)
        for id, key, fingerprint, _ in lost:
            if copies := by_fingerprint.get(fingerprint):
                same_name = [c for c in copies if _within_folder(self.frames.key(c)) == _within_folder(key)]
                frame = (same_name or copies)[0]
                copies.remove(frame)
                self._attach(id, frame)
        self.lost = [frame for frame in self.lost if frame.id not in self._numbers]

    def accept_changed(self, worked_on: set[int]) -> None:
        """Attach lost work to whatever picture now has its name."""
        for id, key, _, cause in self.lost:
            frame = self.frames.find(key)
            if cause == "changed" and frame is not None and self._ids.get(frame) not in worked_on:
                self._attach(id, frame)
                self._changed.add(id)
        self.lost = [frame for frame in self.lost if frame.id not in self._numbers]

    @property
    def has_changes(self) -> bool:
        return bool(self._moved or self._unlabelled)

    def save(self) -> None:
        """Remember the names under which frames were found, in the caller's transaction."""
        rows = [(*(_NOWHERE if frame is None else self._row(frame)), id) for id, frame in self._moved.items()]
        sql = "UPDATE frames SET file = ?, t = ?, z = ?, fingerprint = ?, stamp = ? WHERE id = ?"
        self._database.run_many(sql, rows)
        for id in self._unlabelled:
            label = self._labels_in_use.setdefault(self.frames.sequence(self._numbers[id]), id)
            self._sequence_labels[id] = label
            self._database.run("UPDATE frames SET sequence = ? WHERE id = ?", label, id)
        for table in ("scans", "shown"):
            self._database.run_many(f"DELETE FROM {table} WHERE frame = ?", [(id,) for id in self._changed])
        self._moved.clear()
        self._changed.clear()

    @property
    def _unlabelled(self) -> list[int]:
        """Frames that were stored before sequences were."""
        return [id for id in self._numbers if self._sequence_labels[id] is None]

    @cached_property
    def _labels_in_use(self) -> dict[range, int]:
        labelled = ((frame, self._sequence_labels[id]) for id, frame in self._numbers.items())
        return {self.frames.sequence(frame): label for frame, label in labelled if label is not None}

    def _link(self, id: int, frame: int) -> None:
        self._numbers[id] = frame
        self._ids[frame] = id

    def _attach(self, id: int, frame: int) -> None:
        displaced = self._ids.get(frame)
        if displaced is not None:  # it has scans at most
            del self._numbers[displaced]
            self._moved[displaced] = None
        self._link(id, frame)
        self._moved[id] = frame

    def _row(self, frame: int) -> _FrameRow:
        key = self.frames.key(frame)
        return _FrameRow(
            *key, self.frames.fingerprint(frame), file_stamp(self.frames, files_of(self.frames, frame))
        )

    def _fingerprint(self, frame: int) -> str | None:
        with suppress(UnreadableImageError):
            return self.frames.fingerprint(frame)
        return None


def files_of(frames: Frames, frame: int) -> tuple[str, ...]:
    """Its channels and planes may each have a file of their own."""
    return tuple(frames.files(frame))


def file_stamp(frames: Frames, files: tuple[str, ...]) -> str:
    """While this stays the same, the files need not be read to know that they have not changed."""
    if frames.root is not None:
        with suppress(OSError):
            paths = (f"{frames.root}{os.sep}{file}" if file else frames.root for file in files)
            return " ".join(
                f"{each.st_size} {each.st_mtime_ns} {each.st_ino}" for each in map(os.stat, paths)
            )
    return ""


def _within_folder(key: FrameKey) -> FrameKey:
    return key._replace(file=PurePosixPath(key.file).name)
