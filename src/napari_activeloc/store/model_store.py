"""What the models were taught, saved models, and what they found. None of it is part of undo."""

from __future__ import annotations

import hashlib
import json
import threading

import numpy as np

from napari_activeloc.boxes import Detections
from napari_activeloc.core.scan import Scan
from napari_activeloc.store.database import Database

CHUNK_BYTES = 2 * 2**20
"""A model is written in pieces, so that an edit never waits for more than one."""


class ModelStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._blob_turn = threading.Lock()

    def steps(self, learner: str) -> list[tuple[int, str]]:
        return self._database.rows("SELECT id, record FROM steps WHERE learner = ? ORDER BY id", learner)

    def drop_steps(self, learner: str, after: int) -> None:
        self._database.rows("DELETE FROM steps WHERE learner = ? AND id > ?", learner, after)

    def add_step(self, learner: str, after: int, record: str) -> int:
        """Make this the step that follows `after`. Returns its id, which is never used again."""
        with self._database.transaction():
            self.drop_steps(learner, after)
            self._database.rows("INSERT INTO steps (learner, record) VALUES (?, ?)", learner, record)
            return self._database.value("SELECT last_insert_rowid()")

    def blob(self, name: str) -> bytes | None:
        """None if there is none, or if it is damaged."""
        with self._blob_turn:
            for chunks, digest in self._database.rows(
                "SELECT chunks, digest FROM blobs WHERE name = ?", name
            ):
                sql = "SELECT CAST(data AS BLOB) FROM chunks WHERE id = ?"
                data = b"".join(self._database.value(sql, id) or b"" for id in self._database.decoded(chunks))
                if hashlib.sha256(data).hexdigest() == digest:
                    return data
        return None

    def set_blob(self, name: str, data: bytes) -> None:
        """The earlier blob of this name stays until the new one is whole."""
        with self._blob_turn:
            try:
                ids = [
                    self._add_chunk(data[at : at + CHUNK_BYTES]) for at in range(0, len(data), CHUNK_BYTES)
                ]
                digest = hashlib.sha256(data).hexdigest()
                self._database.rows("REPLACE INTO blobs VALUES (?, ?, ?)", name, json.dumps(ids), digest)
            finally:
                in_use = "SELECT value FROM blobs, json_each(blobs.chunks)"
                for (id,) in self._database.rows(f"SELECT id FROM chunks WHERE id NOT IN ({in_use})"):
                    self._database.rows("DELETE FROM chunks WHERE id = ?", id)

    def scan(self, frame: int, kind: int) -> Scan | None:
        sql = (
            "SELECT model, threshold, missed, predicted, candidates FROM scans WHERE frame = ? AND class = ?"
        )
        for model, threshold, missed, predicted, candidates in self._database.rows(sql, frame, kind):
            try:
                table = np.frombuffer(candidates, "<f8").reshape(-1, 6)
            except (TypeError, ValueError) as error:
                raise self._database.damaged(str(error)) from error
            found = Detections(table[:, :4], table[:, 4])
            return Scan(model, threshold, missed, bool(predicted), found, table[:, 5])
        return None

    def scanned_frames(self, predicted_only: bool = False) -> list[int]:
        rows = self._database.rows("SELECT DISTINCT frame FROM scans WHERE predicted >= ?", predicted_only)
        return [id for (id,) in rows]

    def set_scan(self, frame: int, kind: int, scan: Scan) -> None:
        table = np.column_stack([scan.found.edges, scan.found.scores, scan.chances]).astype("<f8")
        row = (frame, kind, scan.model, scan.threshold, scan.missed, scan.predicted, table.tobytes())
        self._database.rows("REPLACE INTO scans VALUES (?, ?, ?, ?, ?, ?, ?)", *row)

    def _add_chunk(self, data: bytes) -> int:
        with self._database.transaction():
            self._database.rows("INSERT INTO chunks (data) VALUES (?)", data)
            return self._database.value("SELECT last_insert_rowid()")
