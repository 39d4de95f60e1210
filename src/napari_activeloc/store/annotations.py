"""The user's work: classes, boxes, rejections, checks, timings and notes."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.work import FrameWork
from napari_activeloc.store.database import Database
from napari_activeloc.store.history import LIVE, History
from napari_activeloc.store.outline_table import OutlineTable
from napari_activeloc.store.sorting_table import SortingTable
from napari_activeloc.store.track_table import TrackTable

CONDITION = "condition"
"""The factor that holds the conditions which the user has typed."""

_EDGES = "x_min, y_min, x_max, y_max"
_BOX = f"{_EDGES}, class, z_min, z_max, score, unsure, track, id, origin, occluded"
_REJECTION = f"{_EDGES}, class, z_min, z_max"
_WHOLE_FRAME = "x_min IS NULL"
# These two are written as in the index `boxes_place`. Sums stand for centres.
_IS_PREDICTED = "(origin = 'predicted')"
_CENTRED = "x_min + x_max >= ? AND y_min + y_max >= ? AND x_min + x_max < ? AND y_min + y_max < ?"
_TABLES_BY_CLASS = ("boxes", "rejections", "checks")


class ObjectClass(NamedTuple):
    """A kind of object. Its id stays when it is renamed."""

    id: int
    name: str
    colour: str
    """#rrggbb"""
    key: str
    """The key that gives a box this class in the window. May be empty."""


class SavedHotspot(NamedTuple):
    """A square that the user has set out to check."""

    frame_id: int
    class_id: int
    region: Edges
    area_mm2: float
    """The area that was asked for."""


class Annotations:
    """The tables of the user's work. Frames go by id. Methods that write need an open `History.edit`."""

    def __init__(self, database: Database, history: History) -> None:
        self._database = database
        self._history = history
        self.outlines = OutlineTable(database, history)
        self.sorting = SortingTable(database, history)
        self.tracks = TrackTable(database, history)

    def classes(self) -> list[ObjectClass]:
        rows = self._database.rows(f"SELECT id, name, colour, key FROM classes WHERE {LIVE} ORDER BY id")
        return [ObjectClass(*row) for row in rows]

    def add_class(self, name: str, colour: str, key: str) -> None:
        (id,) = self._history.new_ids("classes", 1)
        self.put_class(ObjectClass(id, name, colour, key))

    def put_class(self, object_class: ObjectClass) -> None:
        self._history.delete("classes", "id = ?", object_class.id)
        self._history.insert("classes", "id, name, colour, key", [object_class])

    def delete_class(self, object_class: ObjectClass) -> None:
        """With its boxes, rejections and checks."""
        self._history.touch(self.frames_with(object_class))
        for table in _TABLES_BY_CLASS:
            self._history.delete(table, "class = ?", object_class.id)
        self._history.delete("classes", "id = ?", object_class.id)

    def has_boxes(self, object_class: ObjectClass) -> bool:
        sql = f"SELECT 1 FROM boxes WHERE class = ? AND {LIVE} LIMIT 1"
        return bool(self._database.rows(sql, object_class.id))

    def frames_with(self, object_class: ObjectClass) -> list[int]:
        """Frames with any work on this class."""
        queries = [f"SELECT frame FROM {table} WHERE class = ? AND {LIVE}" for table in _TABLES_BY_CLASS]
        rows = self._database.rows(" UNION ".join(queries), *[object_class.id] * len(queries))
        return [id for (id,) in rows]

    def checked_frames(self, classes: Sequence[ObjectClass]) -> list[int]:
        """Frames that are wholly checked for all of these classes."""
        sql = f"""
            SELECT frame FROM checks WHERE class IN ({", ".join("?" * len(classes))}) AND {_WHOLE_FRAME}
            AND {LIVE} GROUP BY frame HAVING count(*) = {len(classes)}
        """
        return [id for (id,) in self._database.rows(sql, *[each.id for each in classes])]

    def checked_region_counts(self) -> dict[int, int]:
        """By frame, how many different regions are checked for any class."""
        regions = f"SELECT DISTINCT frame, {_EDGES} FROM checks WHERE NOT {_WHOLE_FRAME} AND {LIVE}"
        return dict(self._database.rows(f"SELECT frame, count(*) FROM ({regions}) GROUP BY frame"))

    def check_edits(self, frame: int) -> dict[str, set[int]]:
        """By class, the edits in which the frame, or a part of it, was checked."""
        names = {each.id: each.name for each in self.classes()}
        edits = defaultdict(set)
        for id, edit in self._database.rows(
            f"SELECT class, added FROM checks WHERE frame = ? AND {LIVE}", frame
        ):
            edits[names[id]].add(edit)
        return edits

    def dismissed(self, frame: int) -> set[Edges]:
        """The rejections that were made several at a time by hand, as by "reject all"."""
        sql = f"""
            SELECT {_EDGES} FROM rejections WHERE frame = ? AND {LIVE} AND added IN (
                SELECT added FROM rejections JOIN edits ON edits.id = added WHERE frame = ? AND is_correction
                GROUP BY added HAVING count(*) > 1
            )
        """
        return set(self._database.rows(sql, frame, frame))

    def has_marks(self, frame: int, object_class: ObjectClass) -> bool:
        """As `FrameWork.has_marks`, without reading the boxes."""
        ours = f"frame = ? AND class = ? AND {LIVE}"
        sql = f"""
            SELECT 1 FROM checks WHERE {ours} UNION ALL SELECT 1 FROM rejections WHERE {ours}
            UNION ALL SELECT 1 FROM boxes WHERE {ours} AND {_IS_PREDICTED} = 0 LIMIT 1
        """
        return bool(self._database.rows(sql, *[frame, object_class.id] * 3))

    def latest_sizes(self) -> dict[int, np.ndarray]:
        """By class id, the (width, height) of the last few hundred boxes."""
        sql = f"SELECT class, x_max - x_min, y_max - y_min FROM boxes WHERE {LIVE}"
        table = np.reshape(self._database.rows(f"{sql} ORDER BY rowid DESC LIMIT 300"), (-1, 3))
        return {int(id): table[table[:, 0] == id, 1:] for id in np.unique(table[:, 0])}

    def own_ids(self, ids: Sequence[int]) -> set[int]:
        """Those of these that the user's boxes have."""
        listed = "id IN (SELECT value FROM json_each(?))"
        sql = f"SELECT id FROM boxes WHERE {listed} AND origin != 'predicted' AND {LIVE}"
        return {id for (id,) in self._database.rows(sql, json.dumps(ids))}

    def imported_classes(self, frame: int) -> set[int]:
        """The ids of those that have imported predictions in the frame."""
        sql = f"SELECT DISTINCT class FROM boxes WHERE frame = ? AND {_IS_PREDICTED} = 1 AND {LIVE}"
        return {id for (id,) in self._database.rows(sql, frame)}

    def frames_with_imports(self) -> list[int]:
        return [
            id
            for (id,) in self._database.rows(
                f"SELECT DISTINCT frame FROM boxes WHERE {_IS_PREDICTED} = 1 AND {LIVE}"
            )
        ]

    def imports_ever(self, frame: int, region: Edges | None) -> list[Box]:
        """The imported predictions, with those that checking the frame or region has since replaced."""
        names = {each.id: each.name for each in self.classes()}
        not_undone = "added <= (SELECT edit FROM head)"
        sql = f"SELECT {_BOX} FROM boxes WHERE frame = ? AND {_IS_PREDICTED} = 1 AND {not_undone}"
        if region is None:
            rows = self._database.rows(f"{sql} ORDER BY rowid", frame)
        else:
            rows = self._database.rows(
                f"{sql} AND {_CENTRED} ORDER BY rowid", frame, *(2 * edge for edge in region)
            )
        return list({row[:4]: _box(row, names) for row in rows if row[4] in names}.values())

    def work(self, frame: int, region: Edges | None = None, imported: bool = True) -> FrameWork:
        """With a region, only the boxes and rejections that are centred in it, but all checks.

        Without `imported`, the imported predictions are not read.
        """
        here = f"WHERE frame = ? AND {LIVE}"
        there = here if region is None else f"{here} AND {_CENTRED}"
        place = [frame] if region is None else [frame, *(2 * edge for edge in region)]
        origin_filter = f"{_IS_PREDICTED} IN (0, {int(imported)})"
        with self._database.snapshot():
            names = {each.id: each.name for each in self.classes()}
            box_rows = self._database.rows(
                f"SELECT {_BOX} FROM boxes {there} AND {origin_filter} ORDER BY rowid", *place
            )
            rejection_rows = self._database.rows(
                f"SELECT {_REJECTION} FROM rejections {there} ORDER BY rowid", *place
            )
            check_rows = self._database.rows(
                f"SELECT class, {_EDGES} FROM checks {here} ORDER BY rowid", frame
            )
        checked = set()
        regions = defaultdict(list)
        try:
            boxes = [_box(row, names) for row in box_rows]
            rejected = [_rejection(row, names) for row in rejection_rows]
            for class_id, *edges in check_rows:
                if edges[0] is None:
                    checked.add(names[class_id])
                else:
                    regions[names[class_id]].append(Box(*edges).edges)
        except KeyError as error:
            raise self._database.damaged(f"class {error} is missing") from error
        return FrameWork(
            boxes=[box for box in boxes if box.origin != "predicted"],
            imported_predictions=[box for box in boxes if box.origin == "predicted"],
            rejected=rejected,
            checked=frozenset(checked),
            regions=dict(regions),
        )

    def add_boxes(self, frame: int, boxes: Sequence[Box]) -> list[Box]:
        """Each box has an origin, and a class that exists. Returns them with their new ids."""
        ids = self._history.new_ids("boxes", len(boxes))
        stored = [replace(box, id=id) for box, id in zip(boxes, ids, strict=True)]
        self._insert_boxes(frame, stored)
        return stored

    def update_boxes(self, frame: int, boxes: Sequence[Box]) -> None:
        """Each box keeps its id, and takes the place of any stored one that has it."""
        self.delete_boxes(frame, boxes)
        self._insert_boxes(frame, boxes)

    def delete_boxes(self, frame: int, boxes: Iterable[Box]) -> None:
        for box in boxes:
            self._history.delete("boxes", "id = ? AND +frame = ?", box.id, frame)
        self._history.touch([frame])

    def add_rejections(self, frame: int, boxes: Iterable[Box]) -> None:
        ids = self._class_ids()
        rows = [(frame, *box.edges, ids[box.label], box.z_min, box.z_max) for box in boxes]
        self._history.insert("rejections", f"frame, {_REJECTION}", rows)
        self._history.touch([frame])

    def delete_rejections(self, frame: int, label: str) -> None:
        self._history.delete("rejections", "frame = ? AND class = ?", frame, self._class_ids()[label])
        self._history.touch([frame])

    def set_checked(self, frame: int, labels: Iterable[str]) -> None:
        """The classes for which the whole frame is checked."""
        ids = self._class_ids()
        wanted = {ids[label] for label in labels}
        here = f"frame = ? AND {_WHOLE_FRAME}"
        # A check that stays keeps its edit, which tells under which areas it was made.
        before = {
            id for (id,) in self._database.rows(f"SELECT class FROM checks WHERE {here} AND {LIVE}", frame)
        }
        for id in before - wanted:
            self._history.delete("checks", f"{here} AND class = ?", frame, id)
        self._history.insert("checks", "frame, class", [(frame, id) for id in sorted(wanted - before)])
        self._history.touch([frame])

    def add_checked_regions(self, frame: int, label: str, regions: Iterable[Edges]) -> None:
        class_id = self._class_ids()[label]
        rows = [(frame, class_id, *region) for region in regions]
        self._history.insert("checks", f"frame, class, {_EDGES}", rows)
        self._history.touch([frame])

    def delete_checked_regions(self, frame: int, label: str) -> None:
        where = f"frame = ? AND class = ? AND NOT {_WHOLE_FRAME}"
        self._history.delete("checks", where, frame, self._class_ids()[label])
        self._history.touch([frame])

    def efforts(self) -> list[tuple[float, int, int]]:
        """(seconds, boxes deleted, boxes drawn) of each timed frame, oldest first."""
        return self._database.rows(f"SELECT seconds, deleted, drawn FROM efforts WHERE {LIVE} ORDER BY added")

    def add_effort(self, effort: tuple[float, int, int]) -> None:
        self._history.insert("efforts", "seconds, deleted, drawn", [effort])

    def factor(self, name: str) -> dict[int, str]:
        """By frame, what was typed about its well, oldest first."""
        sql = f"SELECT frame, value FROM factors WHERE name = ? AND {LIVE} ORDER BY rowid"
        return dict(self._database.rows(sql, name))

    def set_factor(self, name: str, values: Mapping[int, str]) -> None:
        """They take the place of all its earlier values."""
        self._history.delete("factors", "name = ?", name)
        self._history.insert(
            "factors", "frame, name, value", [(id, name, each) for id, each in values.items()]
        )

    def hotspots(self) -> list[SavedHotspot]:
        """Oldest first."""
        rows = self._database.rows(
            f"SELECT frame, class, outline, area_mm2 FROM hotspots WHERE {LIVE} ORDER BY rowid"
        )
        return [
            SavedHotspot(frame, id, tuple(self._database.parse_json(text)), area)
            for frame, id, text, area in rows
        ]

    def add_hotspot(self, hotspot: SavedHotspot) -> None:
        row = hotspot.frame_id, hotspot.class_id, json.dumps(hotspot.region), hotspot.area_mm2
        self._history.insert("hotspots", "frame, class, outline, area_mm2", [row])

    def delete_hotspots(self, frame: int, class_id: int) -> None:
        self._history.delete("hotspots", "frame = ? AND class = ?", frame, class_id)

    def note(self, name: str) -> Any:
        """Any other decision of the user's, kept as JSON. None if there is none."""
        text = self._database.value(f"SELECT value FROM notes WHERE name = ? AND {LIVE}", name)
        return self._database.parse_json(text or "null")

    def set_note(self, name: str, value: Any) -> None:
        self._history.delete("notes", "name = ?", name)
        self._history.insert("notes", "name, value", [(name, json.dumps(value))])

    def _insert_boxes(self, frame: int, boxes: Sequence[Box]) -> None:
        ids = self._class_ids()
        rows = [
            (
                frame,
                *b.edges,
                ids[b.label],
                b.z_min,
                b.z_max,
                b.score,
                b.unsure,
                b.track,
                b.id,
                b.origin,
                b.occluded,
            )
            for b in boxes
        ]
        self._history.insert("boxes", f"frame, {_BOX}", rows)
        self._history.touch([frame])
        self.outlines.put(frame, {box.id: box.outline for box in boxes if box.id and box.outline})

    def _class_ids(self) -> dict[str, int]:
        return {each.name: each.id for each in self.classes()}


def _box(row: tuple, names: dict[int, str]) -> Box:
    x_min, y_min, x_max, y_max, class_id, z_min, z_max, score, unsure, track, id, origin, occluded = row
    return Box(
        *(x_min, y_min, x_max, y_max),
        *(names[class_id], score, bool(unsure)),
        track=track,
        z_min=z_min,
        z_max=z_max,
        id=id,
        origin=origin,
        occluded=bool(occluded),
    )


def _rejection(row: tuple, names: dict[int, str]) -> Box:
    x_min, y_min, x_max, y_max, class_id, z_min, z_max = row
    return Box(x_min, y_min, x_max, y_max, names[class_id], z_min=z_min, z_max=z_max)
