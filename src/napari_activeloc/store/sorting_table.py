"""Which boxes await a class. Until the user gives one, the class in their row is a guess."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from napari_activeloc.store.database import Database
from napari_activeloc.store.history import LIVE, History

NOTE = "sorting"
_KEPT = "id, frame, x_min, y_min, x_max, y_max, score, unsure, origin, track, z_min, z_max, occluded"
_LISTED = "(SELECT value FROM json_each(?))"
SORTABLE = np.dtype(
    [
        ("id", "i8"),
        ("frame_id", "i8"),
        ("class_id", "i8"),
        ("awaits", "?"),
        ("is_predicted", "?"),
        ("edges", "f8", 4),
    ]
)


class Split(NamedTuple):
    """Classes that were made from one."""

    class_ids: list[int]
    learned: str = ""
    """Names the answers that the guesses follow."""
    errors: list[float] | None = None
    """By class, how far its share of the guessed objects may be off. None before any guess."""


class SortingTable:
    """Methods that write need an open `History.edit`."""

    def __init__(self, database: Database, history: History) -> None:
        self._database = database
        self._history = history

    def splits(self) -> list[Split]:
        """Without classes that are gone."""
        note = self._database.value(f"SELECT value FROM notes WHERE name = ? AND {LIVE}", NOTE)
        alive = {id for (id,) in self._database.rows(f"SELECT id FROM classes WHERE {LIVE}")}
        splits = [Split(*each) for each in self._database.parse_json(note or "[]")]
        return [
            each if alive.issuperset(each.class_ids) else Split([id for id in each.class_ids if id in alive])
            for each in splits
            if alive.intersection(each.class_ids)
        ]

    def set_splits(self, splits: list[Split]) -> None:
        self._history.delete("notes", "name = ?", NOTE)
        self._history.insert("notes", "name, value", [(NOTE, json.dumps(splits))])

    def boxes(self, class_ids: Collection[int]) -> np.ndarray:
        """The `SORTABLE` rows of these classes, by id."""
        columns = "id, frame, class, awaits_class, origin = 'predicted', x_min, y_min, x_max, y_max"
        sql = f"SELECT {columns} FROM boxes WHERE class IN {_LISTED} AND NOT unsure AND {LIVE} ORDER BY id"
        rows = self._database.rows(sql, json.dumps(list(class_ids)))
        return np.array([(*row[:5], row[5:]) for row in rows], SORTABLE)

    def awaiting(self, frame: int) -> set[int]:
        sql = f"SELECT id FROM boxes WHERE frame = ? AND awaits_class AND {LIVE}"
        return {id for (id,) in self._database.rows(sql, frame)}

    def guess(self, classes: Mapping[int, int]) -> None:
        """Give boxes these class ids, and let them await the user's word."""
        ids = json.dumps(list(classes))
        rows = self._database.rows(f"SELECT {_KEPT} FROM boxes WHERE id IN {_LISTED} AND {LIVE}", ids)
        self._history.delete("boxes", f"id IN {_LISTED}", ids)
        self._history.insert(
            "boxes", f"{_KEPT}, class, awaits_class", [(*row, classes[row[0]], 1) for row in rows]
        )
        self._history.touch({row[1] for row in rows})
