"""From format 2 to format 3.

The user's work, its history and the saved models stay as they are. Scans are kept as outdated ones. Counting
regions become areas that hold for all frames, in each state that undo can reach.
"""

from __future__ import annotations

import hashlib
import json
import logging
import sqlite3
from itertools import compress, pairwise
from typing import Any

import numpy as np
import shapely

from napari_activeloc.core.working_area import Outline, WorkingArea, polygon_of

logger = logging.getLogger(__name__)

_STATEMENTS = """
ALTER TABLE frames ADD sequence INTEGER;
ALTER TABLE edits ADD is_correction INTEGER NOT NULL DEFAULT 0;
ALTER TABLE boxes ADD awaits_class INTEGER NOT NULL DEFAULT 0;
ALTER TABLE boxes ADD occluded INTEGER NOT NULL DEFAULT 0;
CREATE TABLE outlines (
    box INTEGER NOT NULL, frame INTEGER NOT NULL,
    x_min INTEGER NOT NULL, y_min INTEGER NOT NULL, x_max INTEGER NOT NULL, y_max INTEGER NOT NULL,
    z_min INTEGER, z_max INTEGER, mask BLOB NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
CREATE INDEX outlines_frame ON outlines (frame);
CREATE TABLE factors (
    frame INTEGER NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, added INTEGER NOT NULL, removed INTEGER
);
CREATE TABLE hotspots (
    frame INTEGER NOT NULL, class INTEGER NOT NULL, outline TEXT NOT NULL, area_mm2 REAL NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
ALTER TABLE scans RENAME TO frame_scans;
CREATE TABLE scans (
    frame INTEGER NOT NULL, class INTEGER NOT NULL,
    x_min REAL NOT NULL, y_min REAL NOT NULL, x_max REAL NOT NULL, y_max REAL NOT NULL,
    settings TEXT NOT NULL, lessons TEXT NOT NULL, finder TEXT NOT NULL,
    detectors TEXT NOT NULL, is_whole INTEGER NOT NULL, threshold REAL NOT NULL, candidates BLOB NOT NULL,
    features BLOB
);
CREATE INDEX scans_place ON scans (frame, class, y_min, y_max, x_min, x_max);
CREATE TABLE verdicts (
    box INTEGER PRIMARY KEY, frame INTEGER NOT NULL,
    lessons TEXT NOT NULL, class INTEGER NOT NULL, probability REAL NOT NULL, is_kept INTEGER NOT NULL
);
CREATE INDEX verdicts_frame ON verdicts (frame);
CREATE TABLE outcomes (class INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE shown (frame INTEGER PRIMARY KEY, edit INTEGER NOT NULL, record TEXT NOT NULL)
"""
_FAR = 1e7
"""Beyond any frame."""
_COMMON = [("edges", "<f8", 4), ("z_extent", "<f8", 2), ("score", "<f8"), ("probability", "<f8")]
_OLD_CANDIDATE = np.dtype([*_COMMON, ("colours", "u1", 6)], align=True)
_NEW_CANDIDATE = np.dtype([*_COMMON, ("finder_score", "<f8"), ("id", "<i8")])
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError)


def migrate(connection: sqlite3.Connection) -> None:
    for statement in _STATEMENTS.split(";"):  # `executescript` would end the transaction
        connection.execute(statement)
    _join_scans(connection)
    old_area_ids = {edit: _area_ids(connection, edit) for _, edit, _ in _notes(connection, "audit")}
    _convert_steps(connection, _regions_to_areas(connection))
    _convert_audits(connection, old_area_ids)
    _convert_conditions(connection)


def _join_scans(connection: sqlite3.Connection) -> None:
    """Frames and tiles had a table each. Their candidates get ids."""
    rows = connection.execute(f"""
        SELECT frame, class, x_min, y_min, x_max, y_max, threshold, candidates FROM tile_scans UNION ALL
        SELECT frame, class, 0, 0, {_FAR}, {_FAR}, threshold, candidates FROM frame_scans
        WHERE frame NOT IN (SELECT frame FROM tile_scans)
    """)
    (last_id,) = connection.execute("SELECT ifnull(max(id), 0) FROM last_ids WHERE name = 'boxes'").fetchone()
    for *place, threshold, blob in rows:
        try:
            old = np.frombuffer(blob, _OLD_CANDIDATE)
        except _MALFORMED:  # it is scanned again
            continue
        new = np.zeros(len(old), _NEW_CANDIDATE)
        for name, *_ in _COMMON:
            new[name] = old[name]
        new["finder_score"] = old["score"]
        new["id"] = last_id + 1 + np.arange(len(old))
        last_id += len(old)
        sql = "INSERT INTO scans VALUES (?, ?, ?, ?, ?, ?, '', '', '', '', 0, ?, ?, NULL)"
        connection.execute(sql, [*place, threshold, new.tobytes()])
    connection.execute("UPDATE last_ids SET id = ? WHERE name = 'boxes'", [last_id])
    connection.execute("DROP TABLE tile_scans")
    connection.execute("DROP TABLE frame_scans")


def _convert_steps(connection: sqlite3.Connection, new_area: WorkingArea) -> None:
    """Held-out frames keep only their candidates, since their scores are now judged by the latest marks."""
    for rowid, text in connection.execute("SELECT rowid, record FROM steps").fetchall():
        try:
            marks, held_out = _fields(json.loads(text), "marks", "held_out")
            marks = [_within(each, new_area) for each in marks] if new_area.is_limited else marks
            trials = [_fields(each, "scores", "part", "candidates")[1:] for each in held_out]
        except _MALFORMED:  # opening reports it, and learns afresh
            continue
        record = marks, [trial for trial in trials if trial[0] is not None]
        connection.execute("UPDATE steps SET record = ? WHERE rowid = ?", [json.dumps(record), rowid])


def _within(marks: Any, new_area: WorkingArea) -> dict[str, Any]:
    """As they would have been with the new areas, so that the model need not learn them again."""
    names = "frame_id", "objects", "unsure", "rejected", "complete", "region", "answered", "area"
    marks = marks if isinstance(marks, dict) else dict(zip(names, marks, strict=True))
    included, ignored = marks.get("area", ((), ()))

    def split(rows: list[list[float]]) -> tuple[list[list[float]], list[list[float]]]:
        is_inside = new_area.holds(np.reshape([row[:4] for row in rows], (-1, 4)))
        return list(compress(rows, is_inside)), list(compress(rows, ~is_inside))

    if marks.get("region") and not (included or ignored) and new_area.fills(marks["region"]):
        return marks
    objects, outside = split(marks["objects"])
    return marks | {
        "objects": objects,
        "unsure": sorted(marks["unsure"] + outside),
        "rejected": split(marks["rejected"])[0],
        "area": ([*included, *new_area.included], [*ignored, *new_area.ignored]),
    }


def _fields(record: Any, *names: str) -> list[Any]:
    """A record is a list or, as the migration from format 1 wrote it, a mapping."""
    return [record.get(name) for name in names] if isinstance(record, dict) else list(record)


def _notes(connection: sqlite3.Connection, name: str) -> list[tuple[int, int, Any]]:
    """The rowid, the edit and the value of each version that is not empty."""
    notes = []
    for rowid, added, text in connection.execute(
        "SELECT rowid, added, value FROM notes WHERE name = ?", [name]
    ):
        try:
            notes.append((rowid, added, json.loads(text)))
        except _MALFORMED:
            logger.warning("The note %r is damaged.", name)
    return [note for note in notes if note[2]]


def _area_ids(connection: sqlite3.Connection, edit: int) -> list[int]:
    sql = "SELECT id FROM areas WHERE added <= ?1 AND ifnull(removed > ?1, 1) ORDER BY id"
    return [id for (id,) in connection.execute(sql, [edit])]


def _regions_to_areas(connection: sqlite3.Connection) -> WorkingArea:
    """Areas to work in add up, while regions narrowed them.

    So beside such areas, the rest is ignored instead.
    """
    has_others = bool(connection.execute("SELECT 1 FROM areas WHERE NOT ignored").fetchall())
    (frame,) = connection.execute("SELECT ifnull(min(id), 0) FROM frames").fetchone()
    (head,) = connection.execute("SELECT edit FROM head").fetchone()
    in_force = []
    for rowid, added, outlines in _notes(connection, "regions"):
        (removed,) = connection.execute("SELECT removed FROM notes WHERE rowid = ?", [rowid]).fetchone()
        sql = (
            "INSERT INTO areas (frame, scope, ignored, outline, added, removed) VALUES (?, 'all', ?, ?, ?, ?)"
        )
        for outline in _all_but(outlines) if has_others else outlines:
            connection.execute(sql, [frame, has_others, json.dumps(outline), added, removed])
            if added <= head and (removed is None or removed > head):
                in_force.append(_corners(outline))
    return WorkingArea(ignored=tuple(in_force)) if has_others else WorkingArea(tuple(in_force))


def _corners(outline: list[list[float]]) -> Outline:
    return tuple((x, y) for x, y in outline)


def _all_but(outlines: list[list[list[float]]]) -> list[list[list[float]]]:
    """Polygons without holes that cover everything else. Cutting through each region opens its hole."""
    inside = shapely.union_all([polygon_of(_corners(each)) for each in outlines])
    cuts = sorted({-_FAR, _FAR, *(part.representative_point().x for part in shapely.get_parts(inside))})
    strips = (
        shapely.difference(shapely.box(left, -_FAR, right, _FAR), inside) for left, right in pairwise(cuts)
    )
    return [
        shapely.get_coordinates(part.exterior)[:-1].tolist()
        for each in strips
        for part in shapely.get_parts(each)
    ]


def _convert_audits(connection: sqlite3.Connection, old_area_ids: dict[int, list[int]]) -> None:
    """An audit now names its frames by id, and spells out the rules under which it holds."""
    frame_ids = {
        (file, t, z): id for id, file, t, z in connection.execute("SELECT id, file, t, z FROM frames")
    }
    for rowid, added, note in _notes(connection, "audit"):
        try:
            drawn = note["drawn"]
            predicted = np.array([counts for *_, counts in drawn], float)
            # Format 1 drew whole frames evenly.
            format_1 = {
                "regions": [None] * len(drawn),
                "scales": (1.8 + 0.05 * predicted).tolist(),
                "unfamiliar": [],
                "priors": [[]] * len(note["classes"]),
                "object_side": None,
                "has_predictions": bool(predicted.any()),
            }
            border = _border_of(connection, note.get("rules"), added, old_area_ids[added])
            note = format_1 | note
            note["frame_ids"] = [frame_ids.get(tuple(key)) for *key, _ in drawn]
            note["weights"] = _audit_weights(note, predicted) if "rules" in note else [1] * len(drawn)
            note["rules"] = [border, _area_ids(connection, added)]
        except _MALFORMED:  # reading it reports the damage
            continue
        connection.execute("UPDATE notes SET value = ? WHERE rowid = ?", [json.dumps(note), rowid])
    connection.execute("DELETE FROM notes WHERE name = 'regions'")


def _audit_weights(note: dict[str, Any], predicted: np.ndarray) -> list[float]:
    """Those by which format 2 drew its frames."""
    if not len(predicted):
        return []
    noises = [prior[0] for prior in note["priors"]]
    weights = (np.array(note["scales"]) * noises / (predicted.sum(0) + 1)).sum(1)
    return (0.7 * weights / weights.mean() + 0.3).tolist()


def _convert_conditions(connection: sqlite3.Connection) -> None:
    """A table had the columns well, condition and, since format 2, plate. It now has any factors."""
    for rowid, _, rows in _notes(connection, "conditions"):
        try:
            listed = [[name, "".join(plate), condition] for name, condition, *plate in rows]
            table = ["well", ["condition"], listed]
        except _MALFORMED:  # reading it reports the damage
            continue
        connection.execute("UPDATE notes SET value = ? WHERE rowid = ?", [json.dumps(table), rowid])


def _border_of(
    connection: sqlite3.Connection, rules: str | None, edit: int, area_ids: list[int]
) -> str | None:
    """The rule for borders under which an audit started.

    Format 2 kept a digest of it, and format 1 nothing.
    """
    if rules is None:
        (text,) = connection.execute("SELECT value FROM settings WHERE name = 'settings'").fetchone()
        return json.loads(text).get("border", "all")
    sql = "SELECT value FROM notes WHERE name = 'regions' AND added <= ?1 AND ifnull(removed > ?1, 1)"
    regions = next((json.loads(text) for (text,) in connection.execute(sql, [edit])), None) or []
    for border in ("all", "two-sides"):
        if hashlib.sha256(repr((border, regions, area_ids)).encode()).hexdigest()[:12] == rules:
            return border
    return None
