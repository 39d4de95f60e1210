"""The finished frames and tiles of a run, kept beside its output so that it can resume."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from napari_activeloc.batch.job import Outcome
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.scan import ScanUnit
from napari_activeloc.images import Frames
from napari_activeloc.store.frame_index import file_stamp, files_of
from napari_activeloc.store.writer_lock import only_writer


class Journal:
    """The boxes of each finished frame. An entry holds only for the same job and an unchanged file."""

    def __init__(self, connection: sqlite3.Connection, frames: Frames, job_digest: str) -> None:
        self._connection = connection
        self._frames = frames
        self._job_digest = job_digest
        connection.execute("CREATE TABLE IF NOT EXISTS done (name TEXT PRIMARY KEY, boxes TEXT NOT NULL)")

    def boxes(self, frame: int, tile: ScanUnit | None = None) -> list[list] | None:
        """Rows as in `Outcome.boxes`, or None for a frame or tile that is not finished."""
        name = self._entry_name(frame, tile)
        row = self._connection.execute("SELECT boxes FROM done WHERE name = ?", [name]).fetchone()
        return None if row is None else json.loads(row[0])

    def add(self, outcomes: Iterable[Outcome]) -> None:
        """Frames with a problem are left out, so that the next run tries them again."""
        rows = [
            (self._entry_name(outcome.frame, outcome.tile), json.dumps(outcome.boxes))
            for outcome in outcomes
            if not outcome.problem
        ]
        with self._connection:
            self._connection.executemany("REPLACE INTO done VALUES (?, ?)", rows)

    def _entry_name(self, frame: int, tile: ScanUnit | None) -> str:
        key = self._frames.key(frame)
        stamp = file_stamp(self._frames, files_of(self._frames, frame))
        return json.dumps([self._job_digest[:16], *key, stamp, tile and tile[1:]])


@contextmanager
def open_journal(path: Path, frames: Frames, job_digest: str) -> Iterator[Journal]:
    try:
        with only_writer(path), closing(sqlite3.connect(path)) as connection:
            yield Journal(connection, frames, job_digest)
    except sqlite3.Error as error:
        raise ActiveLocError(f"Cannot keep the run's progress in {path}: {error}.") from error
