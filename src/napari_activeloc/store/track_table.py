"""The boxes of a whole track, written at once. It may have one in each of many thousands of frames."""

from __future__ import annotations

import json
from collections.abc import Sequence

from napari_activeloc.store.database import Database
from napari_activeloc.store.history import LIVE, History

_PLACE = "frame, class, x_min, y_min, x_max, y_max, z_min, z_max"
_LISTED = "id IN (SELECT value FROM json_each(?))"

Place = tuple[int, int, float, float, float, float, float | None, float | None]
"""The ids of the frame and the class, the edges, and the z extent."""


class TrackTable:
    """Its methods need an open `History.edit`. `ids` are the boxes' own, one for each place."""

    def __init__(self, database: Database, history: History) -> None:
        self._database = database
        self._history = history

    def accept(self, places: Sequence[Place], ids: list[int], scores: Sequence[float], track: int) -> None:
        """They become the user's, with this number. Those that are stored keep all else."""
        columns = f"{_PLACE}, id, score, unsure, occluded, awaits_class"
        origin = "iif(origin = 'predicted', 'accepted', origin)"
        sql = f"SELECT id, {columns}, {origin}, ? FROM boxes WHERE {_LISTED} AND {LIVE}"
        stored = {row[0]: row[1:] for row in self._database.rows(sql, track, json.dumps(ids))}
        rows = [
            stored.get(id) or (*place, id, score, 0, 0, 0, "accepted", track)
            for place, id, score in zip(places, ids, scores, strict=True)
        ]
        self._history.delete("boxes", _LISTED, json.dumps(list(stored)))
        self._history.insert("boxes", f"{columns}, origin, track", rows)
        self._history.touch(place[0] for place in places)

    def reject(self, places: Sequence[Place], ids: list[int]) -> None:
        self._history.delete("boxes", _LISTED, json.dumps(ids))
        self._history.insert("rejections", _PLACE, places)
        self._history.touch(place[0] for place in places)
