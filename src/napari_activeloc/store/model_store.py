"""What the models were taught, and the saved models. Neither is part of undo."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence

from napari_activeloc.store.database import Database

CHUNK_BYTES = 2 * 2**20
"""A model is written in pieces, so that an edit never waits for more than one."""


class ModelStore:
    """Each trainer's learning steps, and models as named blobs."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def steps(self, trainer: str) -> list[tuple[str, str]]:
        """The tag and the record of each step, in order."""
        return self._database.rows(
            "SELECT tag, record FROM steps WHERE trainer = ? ORDER BY position", trainer
        )

    def step_tags(self, trainer: str) -> list[str]:
        rows = self._database.rows("SELECT tag FROM steps WHERE trainer = ? ORDER BY position", trainer)
        return [tag for (tag,) in rows]

    def replace_steps(self, trainer: str, start: int, steps: Sequence[tuple[str, str]]) -> None:
        """These tags and records take the place of all steps from the position `start` on."""
        rows = [(trainer, position, *step) for position, step in enumerate(steps, start)]
        with self._database.transaction():
            self._database.run("DELETE FROM steps WHERE trainer = ? AND position >= ?", trainer, start)
            self._database.run_many("INSERT INTO steps VALUES (?, ?, ?, ?)", rows)

    def blob(self, name: str) -> bytes | None:
        """None if there is none, or if it is damaged."""
        with self._database.snapshot():
            digest = self._database.value("SELECT digest FROM blobs WHERE name = ?", name)
            sql = "SELECT CAST(data AS BLOB) FROM chunks WHERE id = ?"
            data = b"".join(self._database.value(sql, id) or b"" for id in self._chunk_ids(name))
        return data if hashlib.sha256(data).hexdigest() == digest else None

    def set_blob(self, name: str, data: bytes) -> None:
        """The earlier blob of this name stays until the new one is whole."""
        ids = [self._add_chunk(data[at : at + CHUNK_BYTES]) for at in range(0, len(data), CHUNK_BYTES)]
        digest = hashlib.sha256(data).hexdigest()
        with self._database.transaction():
            replaced = self._chunk_ids(name)
            self._database.run("REPLACE INTO blobs VALUES (?, ?, ?)", name, json.dumps(ids), digest)
        for id in replaced:
            self._database.run("DELETE FROM chunks WHERE id = ?", id)

    def delete_blob(self, name: str) -> None:
        """`delete_unused_chunks` frees its room."""
        self._database.run("DELETE FROM blobs WHERE name = ?", name)

    def delete_unused_chunks(self) -> None:
        """Those of a save that was cut off. No blob may be on its way into the file."""
        names = [name for (name,) in self._database.rows("SELECT name FROM blobs")]
        in_use = {id for name in names for id in self._chunk_ids(name)}
        for (id,) in self._database.rows("SELECT id FROM chunks"):
            if id not in in_use:
                self._database.run("DELETE FROM chunks WHERE id = ?", id)

    def _chunk_ids(self, name: str) -> list[int]:
        text = self._database.value("SELECT chunks FROM blobs WHERE name = ?", name)
        ids = self._database.parse_json(text or "[]")
        return [id for id in ids if isinstance(id, int)] if isinstance(ids, list) else []

    def _add_chunk(self, data: bytes) -> int:
        with self._database.transaction():
            self._database.run("INSERT INTO chunks (data) VALUES (?)", data)
            return self._database.value("SELECT last_insert_rowid()")
