"""Undo and redo.

Rows of the user's work are never changed in place: each names the edit that added it and the edit that
removed it. Undoing moves one number, the head, however large the edit was.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.store.database import Database

VERSIONED = (
    "classes",
    "boxes",
    "rejections",
    "checks",
    "areas",
    "efforts",
    "notes",
    "outlines",
    "factors",
    "hotspots",
)
# The unary plus keeps SQLite from choosing the index on `added`, which would read the whole table.
LIVE = "+added <= (SELECT edit FROM head) AND (removed IS NULL OR +removed > (SELECT edit FROM head))"
"""The condition on rows that are in force."""
_IN_FORCE = "+edit <= (SELECT edit FROM head)"


class Change(NamedTuple):
    """One step of undo."""

    description: str
    frames: list[int]


class InHand(NamedTuple):
    """The frame that the user is correcting."""

    frame_id: int
    since: int
    """The last edit before these corrections."""


class History:
    """The list of edits, and the only way to write the user's work."""

    def __init__(self, database: Database, on_change: Callable[[Change], None]) -> None:
        """`on_change` hears of each edit, undo and redo once it is stored. Its frames go by id."""
        self._database = database
        self._on_change = on_change
        self._open_edit: int | None = None

    @property
    def head(self) -> int:
        """The last edit in force."""
        return self._database.value("SELECT edit FROM head")

    @property
    def revision(self) -> int:
        """Names the present state of the user's work. It changes within a group of edits too."""
        return self._database.value("SELECT revision FROM edits WHERE id = (SELECT edit FROM head)") or 0

    @contextmanager
    def edit(self, description: str, is_correction: bool = False) -> Iterator[None]:
        """One step of undo. An edit inside another is part of the outer one.

        A correction changes single boxes by hand. A group is one only if all its edits are.
        """
        self._database.require_writable()
        with self._database.transaction():
            if self._open_edit is None:
                self._forget_undone()
                self._database.run(
                    "INSERT INTO edits (description, is_correction) VALUES (?, ?)", description, is_correction
                )
                self._database.run("UPDATE head SET edit = last_insert_rowid()")
                self._new_revision()
                with self.amending():
                    yield
                self._announce(self.last())
            else:
                if not is_correction:
                    self._database.run("UPDATE edits SET is_correction = 0 WHERE id = ?", self._open_edit)
                yield
            self._new_revision()

    @contextmanager
    def amending(self) -> Iterator[None]:
        """Add to the last edit. In a new project there is none, so this makes what undo cannot remove."""
        with self._database.transaction():
            self._open_edit = self.head
            try:
                yield
            finally:
                self._open_edit = None

    @contextmanager
    def concluding(self) -> Iterator[None]:
        """Add to the last edit what follows from it, so that undo takes back both together."""
        with self._database.transaction():
            if self._open_edit is None:
                with self.amending():
                    yield
                self._announce(self.last())
            else:
                yield
            self._new_revision()

    @property
    def can_redo(self) -> bool:
        return self._first_undone() is not None

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        blanks = "?, " * len(columns.split(","))
        sql = f"INSERT INTO {table} ({columns}, added) VALUES ({blanks}{self._open_edit})"
        self._database.run_many(sql, rows)

    def delete(self, table: str, where: str, *values: Any) -> None:
        self._database.run(
            f"UPDATE {table} SET removed = {self._open_edit} WHERE {where} AND {LIVE}", *values
        )

    def touch(self, frame_ids: Iterable[int]) -> None:
        """Note that the open edit has changed these frames."""
        # Each frame gets its own revision. Counting on from one random number is quicker than drawing each.
        sql = "REPLACE INTO touches (frame, edit, revision) SELECT value, ?, ? - key FROM json_each(?)"
        self._database.run(sql, self._open_edit, _random_revision(), json.dumps(list(map(int, frame_ids))))

    def new_ids(self, table: str, count: int) -> range:
        """Ids for classes or boxes. They are never given out again, even after an undo."""
        self._database.run("UPDATE last_ids SET id = id + ? WHERE name = ?", count, table)
        last = self._database.value("SELECT id FROM last_ids WHERE name = ?", table)
        if not isinstance(last, int):
            raise self._database.damaged(f"the last id of the {table} is missing")
        return range(last - count + 1, last + 1)

    def frame_revisions(self) -> dict[int, int]:
        """The revision of each frame with any work in force, in the order of their last edits."""
        sql = f"SELECT frame, revision, max(edit) FROM touches WHERE {_IN_FORCE} GROUP BY frame ORDER BY 3, 1"
        return {frame: revision for frame, revision, _ in self._database.rows(sql)}

    def frame_revision(self, frame_id: int) -> int | None:
        sql = f"SELECT revision FROM touches WHERE frame = ? AND {_IN_FORCE} ORDER BY edit DESC LIMIT 1"
        return self._database.value(sql, frame_id)

    def edits_since(self, head: int) -> int:
        """How many edits were made or undone since that one was the last."""
        first, last = sorted([head, self.head])
        return self._database.value("SELECT count(*) FROM edits WHERE id > ? AND id <= ?", first, last)

    def in_hand(self) -> InHand | None:
        """None unless the last edit was a correction to one frame."""
        sql = """
            SELECT id FROM edits WHERE id <= ? AND (
                NOT is_correction OR EXISTS (SELECT 1 FROM touches WHERE edit = edits.id AND frame != ?)
            ) ORDER BY id DESC LIMIT 1
        """
        with self._database.snapshot():
            head = self.head
            frame_id = self._database.value("SELECT frame FROM touches WHERE edit = ? LIMIT 1", head)
            if frame_id is None:
                return None
            since = self._database.value(sql, head, frame_id) or 0
        return None if since == head else InHand(frame_id, since)

    def last(self) -> Change | None:
        """What `undo` would take back."""
        with self._database.snapshot():
            edit = self.head
            description = self._database.value("SELECT description FROM edits WHERE id = ?", edit)
            touched = self._database.rows("SELECT frame FROM touches WHERE edit = ?", edit)
        return None if description is None else Change(description, [id for (id,) in touched])

    def undo(self) -> Change | None:
        with self._moving_head():
            change = self.last()
            self._database.run(
                "UPDATE head SET edit = (SELECT ifnull(max(id), 0) FROM edits WHERE id < head.edit)"
            )
            self._announce(change)
        return change

    def redo(self) -> Change | None:
        with self._moving_head():
            edit = self._first_undone()
            if edit is None:
                return None
            self._database.run("UPDATE head SET edit = ?", edit)
            change = self.last()
            self._announce(change)
        return change

    @contextmanager
    def _moving_head(self) -> Iterator[None]:
        self._database.require_writable()
        with self._database.transaction():
            if self._open_edit is not None:
                raise ActiveLocError("Undo and redo cannot be part of a group of edits.")
            yield

    def _announce(self, change: Change | None) -> None:
        if change is not None:
            self._database.after_commit(partial(self._on_change, change))

    def _new_revision(self) -> None:
        sql = "UPDATE edits SET revision = ? WHERE id = (SELECT edit FROM head)"
        self._database.run(sql, _random_revision())

    def _first_undone(self) -> int | None:
        return self._database.value("SELECT min(id) FROM edits WHERE id > ?", self.head)

    def _forget_undone(self) -> None:
        undone = self._first_undone()
        if undone is None:
            return
        for table in VERSIONED:
            self._database.run(f"DELETE FROM {table} WHERE added >= ?", undone)
            self._database.run(f"UPDATE {table} SET removed = NULL WHERE removed >= ?", undone)
        self._database.run("DELETE FROM touches WHERE edit >= ?", undone)
        self._database.run("DELETE FROM edits WHERE id >= ?", undone)


def _random_revision() -> int:
    """A counter would give a number twice, after a transaction that was rolled back."""
    return secrets.randbits(63)
