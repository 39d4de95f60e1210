"""The areas that the user has drawn to work in or to ignore."""

from __future__ import annotations

import json
from typing import Literal, NamedTuple

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from napari_activeloc.core.working_area import Outline
from napari_activeloc.store.database import Database
from napari_activeloc.store.history import LIVE, History

Scope = Literal["frame", "sequence", "all"]
"""The frames for which an area holds: the one it was drawn in, that frame's sequence, or every frame."""

_OUTLINE = TypeAdapter(tuple[tuple[FiniteFloat, FiniteFloat], ...])


class Area(NamedTuple):
    """A polygon to work in, or to ignore."""

    outline: Outline
    ignored: bool
    scope: Scope
    id: int


class StoredArea(NamedTuple):
    """An area with where and when it was drawn."""

    area: Area
    frame_id: int
    edit: int


class AreaTable:
    """Frames go by id. Methods that write need an open `History.edit`."""

    def __init__(self, database: Database, history: History) -> None:
        self._database = database
        self._history = history

    def ids(self) -> list[int]:
        return [id for (id,) in self._database.rows(f"SELECT id FROM areas WHERE {LIVE} ORDER BY id")]

    def reaching(self, frame: int | None, at_edit: int | None = None) -> list[StoredArea]:
        """Those drawn in this frame, and all that hold for more than one frame. `at_edit` looks back."""
        return self._select("(frame = ? OR scope != 'frame')", frame, at_edit)

    def all(self) -> list[Area]:
        return [stored.area for stored in self._select("id > ?", 0)]

    def of_all_frames(self) -> list[Area]:
        return [stored.area for stored in self._select("scope = ?", "all")]

    def find(self, id: int) -> StoredArea | None:
        return next(iter(self._select("id = ?", id)), None)

    def add(self, frame: int, outline: Outline, ignored: bool, scope: Scope) -> Area:
        row = frame, scope, ignored, json.dumps(outline)
        self._history.insert("areas", "frame, scope, ignored, outline", [row])
        return Area(outline, ignored, scope, self._database.value("SELECT last_insert_rowid()"))

    def delete(self, area: Area) -> None:
        self._history.delete("areas", "id = ?", area.id)

    def _select(self, where: str, value: int | str | None, at_edit: int | None = None) -> list[StoredArea]:
        live = LIVE if at_edit is None else f"added <= {at_edit:d} AND ifnull(removed > {at_edit:d}, 1)"
        sql = f"SELECT outline, ignored, scope, id, frame, added FROM areas WHERE {where} AND {live}"
        return [
            StoredArea(Area(self._outline(outline), bool(ignored), scope, id), frame, edit)
            for outline, ignored, scope, id, frame, edit in self._database.rows(f"{sql} ORDER BY id", value)
        ]

    def _outline(self, text: str) -> Outline:
        try:
            outline = _OUTLINE.validate_json(text)
        except ValidationError:
            outline = ()
        if len(outline) < 3:
            raise self._database.damaged("an area has no outline")
        return outline
