"""Undo and redo.

Rows of the user's work are never changed in place: each names the edit that added it and the edit that
removed it. Undoing moves one number, the head, however large the edit was.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from napari_activeloc.store.database import Database

VERSIONED = ("classes", "boxes", "rejections", "checks", "efforts", "notes")
# The unary plus keeps SQLite from choosing the index on `added`, which would read the whole table.
LIVE = "+added <= (SELECT edit FROM head) AND (removed IS NULL OR +removed > (SELECT edit FROM head))"
"""The condition on rows that are in force."""


class Change(NamedTuple):
    description: str
    frames: list[int]


class History:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._open_edit: int | None = None

    @property
    def head(self) -> int:
        """Names the present state of the user's work."""
        return self._database.value("SELECT edit FROM head")

    @contextmanager
    def edit(self, description: str) -> Iterator[None]:
        """One step of undo. An edit inside another is part of the outer one."""
        self._database.require_writable()
        with self._database.transaction():
            if self._open_edit is not None:
                yield
                return
            self._forget_undone()
            self._database.rows("INSERT INTO edits (description) VALUES (?)", description)
            self._database.rows("UPDATE head SET edit = last_insert_rowid()")
            with self.amending():
                yield

    @contextmanager
    def amending(self) -> Iterator[None]:
        """Add to the last edit. In a new project there is none, so this makes what undo cannot remove."""
        with self._database.transaction():
            self._open_edit = self.head
            try:
                yield
            finally:
                self._open_edit = None

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        blanks = "?, " * len(columns.split(","))
        self._database.run_many(
            f"INSERT INTO {table} ({columns}, added) VALUES ({blanks}{self._open_edit})", rows
        )

    def delete(self, table: str, where: str, *values: Any) -> None:
        self._database.rows(
            f"UPDATE {table} SET removed = {self._open_edit} WHERE {where} AND {LIVE}", *values
        )

    def touch(self, frame_ids: Iterable[int]) -> None:
        self._database.run_many(
            "REPLACE INTO touches VALUES (?, ?)", [(id, self._open_edit) for id in frame_ids]
        )

    def revisions(self) -> dict[int, int]:
        """For each frame with any work in force, the last edit that touched it."""
        sql = "SELECT frame, max(edit) FROM touches WHERE +edit <= (SELECT edit FROM head) GROUP BY frame"
        return dict(self._database.rows(sql))

    def edits_since(self, head: int) -> int:
        """How many edits were made or undone since the work was in that state."""
        return self._database.value(
            "SELECT count(*) FROM edits WHERE id > ? AND id <= ?", *sorted([head, self.head])
        )

    def last(self) -> Change | None:
        """What `undo` would take back."""
        return self._change(self.head)

    def undo(self) -> Change | None:
        self._database.require_writable()
        with self._database.transaction():
            change = self.last()
            self._database.rows(
                "UPDATE head SET edit = (SELECT ifnull(max(id), 0) FROM edits WHERE id < head.edit)"
            )
            return change

    def redo(self) -> Change | None:
        self._database.require_writable()
        with self._database.transaction():
            if (edit := self._first_undone()) is None:
                return None
            self._database.rows("UPDATE head SET edit = ?", edit)
            return self.last()

    def _change(self, edit: int) -> Change | None:
        description = self._database.value("SELECT description FROM edits WHERE id = ?", edit)
        touched = self._database.rows("SELECT frame FROM touches WHERE edit = ?", edit)
        return None if description is None else Change(description, [id for (id,) in touched])

    def _first_undone(self) -> int | None:
        return self._database.value("SELECT min(id) FROM edits WHERE id > ?", self.head)

    def _forget_undone(self) -> None:
        if (undone := self._first_undone()) is None:
            return
        for table in VERSIONED:
            self._database.rows(f"DELETE FROM {table} WHERE added >= ?", undone)
            self._database.rows(f"UPDATE {table} SET removed = NULL WHERE removed >= ?", undone)
        self._database.rows("DELETE FROM touches WHERE edit >= ?", undone)
        self._database.rows("DELETE FROM edits WHERE id >= ?", undone)
