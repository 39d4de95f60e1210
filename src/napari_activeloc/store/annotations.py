"""The user's work: classes, boxes, rejections, checked frames, timings and notes.

Frames go by their ids here. Methods that write must be called inside `History.edit`.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from napari_activeloc.boxes import Box
from napari_activeloc.core.work import FrameWork
from napari_activeloc.store.database import Database
from napari_activeloc.store.history import LIVE, History

EDGES = "x_min, y_min, x_max, y_max"


class ObjectClass(NamedTuple):
    id: int
    name: str
    colour: str
    """#rrggbb"""
    key: str
    """The key that gives a box this class in the window. May be empty."""


class Annotations:
    def __init__(self, database: Database, history: History) -> None:
        self._database, self._history = database, history

    def classes(self) -> list[ObjectClass]:
        rows = self._database.rows(f"SELECT id, name, colour, key FROM classes WHERE {LIVE} ORDER BY id")
        return [ObjectClass(*row) for row in rows]

    def new_class_id(self) -> int:
        return self._database.value("SELECT ifnull(max(id), 0) + 1 FROM classes")

    def put_class(self, kind: ObjectClass) -> None:
        self._history.delete("classes", "id = ?", kind.id)
        self._history.insert("classes", "id, name, colour, key", [kind])

    def delete_class(self, kind: ObjectClass) -> None:
        """With its boxes, rejections and checks."""
        self._history.touch(self.frames_with(kind))
        for table in ("boxes", "rejections", "checks"):
            self._history.delete(table, "class = ?", kind.id)
        self._history.delete("classes", "id = ?", kind.id)

    def has_boxes(self, kind: ObjectClass) -> bool:
        return bool(self._database.rows(f"SELECT 1 FROM boxes WHERE class = ? AND {LIVE} LIMIT 1", kind.id))

    def frames_with(self, kind: ObjectClass) -> list[int]:
        """Frames with any work on this class."""
        parts = [
            f"SELECT frame FROM {table} WHERE class = ? AND {LIVE}"
            for table in ("boxes", "rejections", "checks")
        ]
        return [id for (id,) in self._database.rows(" UNION ".join(parts), *[kind.id] * len(parts))]

    def checked_frames(self, kinds: Sequence[ObjectClass]) -> list[int]:
        """Frames checked for all of these classes."""
        among = f"class IN ({', '.join('?' * len(kinds))})"
        sql = (
            f"SELECT frame FROM checks WHERE {among} AND {LIVE} GROUP BY frame HAVING count(*) = {len(kinds)}"
        )
        return [id for (id,) in self._database.rows(sql, *[kind.id for kind in kinds])]

    def work(self, frame: int) -> FrameWork:
        here = f"WHERE frame = ? AND {LIVE}"
        with self._database.transaction():
            names = {kind.id: kind.name for kind in self.classes()}
            rows = self._database.rows(
                f"SELECT {EDGES}, class, score, unsure, id, origin FROM boxes {here}", frame
            )
            rejections = self._database.rows(f"SELECT {EDGES}, class FROM rejections {here}", frame)
            checks = self._database.rows(f"SELECT class FROM checks {here}", frame)
        try:
            boxes = [
                Box(x_min, y_min, x_max, y_max, names[kind], score, bool(unsure), id=id, origin=origin)
                for x_min, y_min, x_max, y_max, kind, score, unsure, id, origin in rows
            ]
            return FrameWork(
                boxes=[box for box in boxes if box.origin != "predicted"],
                imported_predictions=[box for box in boxes if box.origin == "predicted"],
                rejected=[
                    Box(x_min, y_min, x_max, y_max, names[kind])
                    for x_min, y_min, x_max, y_max, kind in rejections
                ],
                checked=frozenset(names[kind] for (kind,) in checks),
            )
        except KeyError as error:
            raise self._database.damaged(f"class {error} is missing") from error

    def new_box_id(self) -> int:
        """This id and all above it are free."""
        return self._database.value("SELECT ifnull(max(id), 0) + 1 FROM boxes")

    def add_boxes(self, frame: int, boxes: Iterable[Box]) -> None:
        """Each box has its id and origin, and a class that exists."""
        ids = self._class_ids()
        rows = [(b.id, frame, ids[b.label], *b.edges, b.score, b.unsure, b.origin) for b in boxes]
        self._history.insert("boxes", f"id, frame, class, {EDGES}, score, unsure, origin", rows)
        self._history.touch([frame])

    def delete_boxes(self, frame: int, boxes: Iterable[Box]) -> None:
        for box in boxes:
            self._history.delete("boxes", "id = ?", box.id)
        self._history.touch([frame])

    def add_rejections(self, frame: int, boxes: Iterable[Box]) -> None:
        ids = self._class_ids()
        self._history.insert(
            "rejections", f"frame, class, {EDGES}", [(frame, ids[b.label], *b.edges) for b in boxes]
        )
        self._history.touch([frame])

    def delete_rejections(self, frame: int, label: str) -> None:
        self._history.delete("rejections", "frame = ? AND class = ?", frame, self._class_ids()[label])
        self._history.touch([frame])

    def set_checked(self, frame: int, labels: Iterable[str]) -> None:
        ids = self._class_ids()
        self._history.delete("checks", "frame = ?", frame)
        self._history.insert("checks", "frame, class", sorted((frame, ids[label]) for label in set(labels)))
        self._history.touch([frame])

    def efforts(self) -> list[tuple[float, int, int]]:
        """(seconds, boxes deleted, boxes drawn) of each timed frame, oldest first."""
        return self._database.rows(f"SELECT seconds, deleted, drawn FROM efforts WHERE {LIVE} ORDER BY added")

    def add_effort(self, effort: tuple[float, int, int]) -> None:
        self._history.insert("efforts", "seconds, deleted, drawn", [effort])

    def note(self, name: str) -> Any:
        """Any other decision of the user's, kept as JSON. None if there is none."""
        text = self._database.value(f"SELECT value FROM notes WHERE name = ? AND {LIVE}", name)
        return self._database.decoded(text or "null")

    def set_note(self, name: str, value: Any) -> None:
        self._history.delete("notes", "name = ?", name)
        self._history.insert("notes", "name, value", [(name, json.dumps(value))])

    def _class_ids(self) -> dict[str, int]:
        return {kind.name: kind.id for kind in self.classes()}
