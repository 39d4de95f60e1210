"""The outlines that the user has drawn or imported. The others are made when they are needed."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from napari_activeloc.boxes import Edges
from napari_activeloc.core.masks import Mask
from napari_activeloc.store.database import Database
from napari_activeloc.store.history import LIVE, History

_MASK = "z_min, y_min, x_min, z_max, y_max, x_max, mask"


class StoredOutline(NamedTuple):
    """The edit and the box together name it for good."""

    edit: int
    box_id: int
    frame_id: int
    mask: Mask
    edges: Edges
    """Of the box."""


class OutlineTable:
    """Frames and boxes go by id. `put` needs an open `History.edit`."""

    def __init__(self, database: Database, history: History) -> None:
        self._database = database
        self._history = history

    def of_frame(self, frame: int, boxes: list[int]) -> dict[int, Mask]:
        sql = f"SELECT box, {_MASK} FROM outlines WHERE frame = ? AND {LIVE}"
        wanted = set(boxes)
        return {id: self._mask(*row) for id, *row in self._database.rows(sql, frame) if id in wanted}

    def latest(self, class_id: int, count: int) -> list[StoredOutline]:
        """Of the user's own boxes of this class. Another tool's predictions teach nothing."""
        box = "SELECT json_array(x_min, y_min, x_max, y_max) FROM boxes WHERE id = box AND class = ?"
        edges = f"({box} AND origin != 'predicted' AND {LIVE}) AS edges"
        sql = f"SELECT added, box, frame, {edges}, {_MASK} FROM outlines WHERE {LIVE} AND edges IS NOT NULL"
        return [
            StoredOutline(edit, id, frame, self._mask(*row), tuple(self._database.parse_json(edges)))
            for edit, id, frame, edges, *row in self._database.rows(
                f"{sql} ORDER BY rowid DESC LIMIT ?", class_id, count
            )
        ]

    def put(self, frame: int, masks: Mapping[int, Mask]) -> None:
        """By box. Each takes the place of the box's earlier one."""
        if not masks:
            return
        self._history.delete(
            "outlines", "frame = ? AND box IN (SELECT value FROM json_each(?))", frame, str(list(masks))
        )
        rows = [
            (id, frame, *(None, *mask.start)[-3:], *(None, *mask.end)[-3:], _packed(mask))
            for id, mask in masks.items()
        ]
        self._history.insert("outlines", f"box, frame, {_MASK}", rows)
        self._history.touch([frame])

    def _mask(self, *row: Any) -> Mask:
        try:
            start, end = np.reshape([each for each in row[:6] if each is not None], (2, -1)).astype(int)
            shape = (end - start).tolist()
            size = math.prod(shape)
            bits = np.frombuffer(zlib.decompressobj().decompress(row[6], size // 8 + 1), np.uint8)
            return Mask(tuple(start.tolist()), np.unpackbits(bits)[:size].reshape(shape) > 0)
        except (TypeError, ValueError, zlib.error) as error:
            raise self._database.damaged("an outline cannot be read") from error


def _packed(mask: Mask) -> bytes:
    return zlib.compress(np.packbits(mask.pixels).tobytes(), 1)
