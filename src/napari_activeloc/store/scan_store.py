"""What the models found, kept in the project file under the key of all that it was made from."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from napari_activeloc.boxes import Detections, Edges
from napari_activeloc.core.scan import Outcome, Scan, ScanKey
from napari_activeloc.store.database import Database

Record = TypeVar("Record")

_KEY = "settings, lessons, finder"
_CORE = "x_min, y_min, x_max, y_max"
_OVERLAPS = "x_max > ? AND y_max > ? AND x_min < ? AND y_min < ?"
_CANDIDATE = np.dtype(
    [
        ("edges", "<f8", 4),
        ("z_extent", "<f8", 2),  # NaN where there is none
        ("score", "<f8"),
        ("probability", "<f8"),
        ("finder_score", "<f8"),
        ("id", "<i8"),
    ]
)


class StoredScan(NamedTuple):
    """One unit's scan."""

    core: Edges
    key: ScanKey
    scan: Scan


class ScanState(NamedTuple):
    """What some units of one class in one frame have in common."""

    key: ScanKey
    detectors: str
    """Their names, with spaces between."""
    is_whole: bool


class HeldOutRecord(NamedTuple):
    """How one class's models did on frames that they had not learned from."""

    outcomes: list[Outcome]
    """Oldest first."""
    frames: list[int]
    """The ids of the frames of the last ones. The others came with a borrowed model."""


class Verdict(NamedTuple):
    """What the scorer makes of one imported prediction."""

    key: str
    """Names the work that it had learned from."""
    class_id: int
    probability: float
    is_kept: bool


class ShownRow(NamedTuple):
    """One proposal as it was shown."""

    class_id: int
    bounds: tuple[float, ...]
    score: float | None
    probability: float | None
    id: int | None
    track: int | None


class ShownRecord(NamedTuple):
    """The proposals that one frame was last shown with."""

    settings: str
    regions: list[Edges]
    """The parts of the frame that were shown."""
    marked: dict[int, int]
    """For each class that had a model, how many boxes the user had in the frame."""
    rows: list[ShownRow]


_HELD_OUT_RECORD = TypeAdapter(HeldOutRecord)
_SHOWN_RECORD = TypeAdapter(ShownRecord)


class ScanStore:
    """Scans by frame id and class id. It is no part of undo."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.changed_frames: list[int] = []
        """A log of the predicted frames that were scanned or marked since the file was opened."""

    def scans(self, frame: int, region: Edges, with_features: bool = False) -> dict[int, list[StoredScan]]:
        """By class, those that reach into the region, row by row."""
        columns = f"class, {_CORE}, {_KEY}, threshold, candidates, {'features' if with_features else 'NULL'}"
        sql = f"SELECT {columns} FROM scans WHERE frame = ? AND {_OVERLAPS}"
        scans = defaultdict(list)
        for row in self._database.rows(f"{sql} ORDER BY class, y_min, y_max, x_min", frame, *region):
            scans[row[0]].append(StoredScan(row[1:5], ScanKey(*row[5:8]), self._decoded(*row[8:])))
        return dict(scans)

    def unit_count(self, frame: int) -> int:
        """Of all classes together."""
        return self._database.value("SELECT count(*) FROM scans WHERE frame = ?", frame)

    def ids(self, frame: int, region: Edges) -> set[int]:
        """Of the candidates in and around a region, and of the proposals last shown on the frame."""
        scans = (each.scan.found for units in self.scans(frame, region).values() for each in units)
        ids = {id for found in scans if found.ids is not None for id in found.ids.tolist()}
        record = self.shown(frame, 0, sys.maxsize)
        return ids | {row.id for row in (record.rows if record else []) if row.id is not None}

    def keys(self, frame: int) -> dict[tuple[int, Edges], ScanKey]:
        """By class and core."""
        rows = self._database.rows(f"SELECT class, {_CORE}, {_KEY} FROM scans WHERE frame = ?", frame)
        return {(row[0], row[1:5]): ScanKey(*row[5:]) for row in rows}

    def states(self, frame: int | None = None) -> dict[int, dict[int, list[ScanState]]]:
        """By frame and class, of one frame or of all."""
        sql = f"SELECT DISTINCT frame, class, {_KEY}, detectors, is_whole FROM scans"
        rows = (
            self._database.rows(sql)
            if frame is None
            else self._database.rows(f"{sql} WHERE frame = ?", frame)
        )
        states: dict[int, dict[int, list[ScanState]]] = defaultdict(lambda: defaultdict(list))
        for frame_id, class_id, *key, detectors, is_whole in rows:
            states[frame_id][class_id].append(ScanState(ScanKey(*key), detectors, bool(is_whole)))
        return {frame_id: dict(by_class) for frame_id, by_class in states.items()}

    def set_scan(
        self, frame: int, class_id: int, stored: StoredScan, detectors: Sequence[str], keeps_features: bool
    ) -> None:
        """It takes the place of all the class's scans that it overlaps."""
        core, key, scan = stored
        kept = scan.found.features if keeps_features else None
        features = None if kept is None else kept.astype("<f2").tobytes()
        row = (
            frame,
            class_id,
            *core,
            *key,
            " ".join(detectors),
            False,
            scan.threshold,
            _encoded(scan),
            features,
        )
        with self._database.transaction():
            sql = f"DELETE FROM scans WHERE frame = ? AND class = ? AND {_OVERLAPS}"
            self._database.run(sql, frame, class_id, *core)
            self._database.run(f"INSERT INTO scans VALUES ({', '.join('?' * len(row))})", *row)
            self._log_change(frame)

    def set_whole(self, frame: int, class_id: int, cores: Collection[Edges]) -> None:
        """These are all the class's units, and they are done. Any others go."""
        wanted = set(cores)
        ours = "frame = ? AND class = ?"
        with self._database.transaction():
            rows = self._database.rows(f"SELECT rowid, {_CORE} FROM scans WHERE {ours}", frame, class_id)
            self._database.run_many(
                "DELETE FROM scans WHERE rowid = ?", [row[:1] for row in rows if row[1:] not in wanted]
            )
            self._database.run(
                f"UPDATE scans SET is_whole = 1 WHERE {ours} AND NOT is_whole", frame, class_id
            )

    def clear(self) -> None:
        """For when the frames have become other pictures."""
        with self._database.transaction():
            for table in ("scans", "shown", "verdicts"):
                self._database.run(f"DELETE FROM {table}")

    def predicted_frames(self) -> list[int]:
        return [id for (id,) in self._database.rows("SELECT frame FROM predicted_frames")]

    def is_predicted(self, frame: int) -> bool:
        return bool(self._database.rows("SELECT 1 FROM predicted_frames WHERE frame = ?", frame))

    def mark_predicted(self, frame: int) -> None:
        self._database.run("INSERT OR IGNORE INTO predicted_frames VALUES (?)", frame)
        self._log_change(frame)

    def held_out_record(self, class_id: int) -> HeldOutRecord | None:
        text = self._database.value("SELECT record FROM outcomes WHERE class = ?", class_id)
        return None if text is None else self._parsed(_HELD_OUT_RECORD, text)

    def set_held_out_record(self, class_id: int, record: HeldOutRecord) -> None:
        if record != self.held_out_record(class_id):
            text = _HELD_OUT_RECORD.dump_json(record).decode()
            self._database.run("REPLACE INTO outcomes VALUES (?, ?)", class_id, text)

    def verdicts(self, frame: int) -> dict[int, Verdict]:
        """By the id of the box."""
        rows = self._database.rows(
            "SELECT box, lessons, class, probability, is_kept FROM verdicts WHERE frame = ?", frame
        )
        return {box: Verdict(*verdict) for box, *verdict in rows}

    def set_verdicts(self, frame: int, verdicts: Mapping[int, Verdict]) -> None:
        with self._database.transaction():
            rows = [(box, frame, *verdict) for box, verdict in verdicts.items()]
            self._database.run_many("REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?, ?)", rows)
            self.changed_frames.append(frame)

    def has_verdicts(self) -> bool:
        return bool(self._database.rows("SELECT 1 FROM verdicts LIMIT 1"))

    def clear_verdicts(self) -> None:
        self.changed_frames += [id for (id,) in self._database.rows("SELECT DISTINCT frame FROM verdicts")]
        self._database.run("DELETE FROM verdicts")

    def shown(self, frame: int, first_edit: int, last_edit: int) -> ShownRecord | None:
        """If the frame was last shown after one of these edits."""
        sql = "SELECT record FROM shown WHERE frame = ? AND edit BETWEEN ? AND ?"
        text = self._database.value(sql, frame, first_edit, last_edit)
        return None if text is None else self._parsed(_SHOWN_RECORD, text)

    def shown_frames(self) -> list[int]:
        return [id for (id,) in self._database.rows("SELECT frame FROM shown")]

    def set_shown(self, frame: int, edit: int, record: ShownRecord, first_kept_edit: int) -> None:
        with self._database.transaction():
            self._database.run("DELETE FROM shown WHERE edit < ?", first_kept_edit)
            text = _SHOWN_RECORD.dump_json(record).decode()
            self._database.run("REPLACE INTO shown VALUES (?, ?, ?)", frame, edit, text)

    def _log_change(self, frame: int) -> None:
        """Now, for the thread that writes, and again once other threads can read it."""
        if self.is_predicted(frame):
            self.changed_frames.append(frame)
            self._database.after_commit(lambda: self.changed_frames.append(frame))

    def _parsed(self, adapter: TypeAdapter[Record], text: str) -> Record:
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            raise self._database.damaged("a record of its proposals cannot be read") from error

    def _decoded(self, threshold: float, candidates: bytes, features: bytes | None) -> Scan:
        try:
            table = np.frombuffer(candidates, _CANDIDATE)
            found = Detections(
                table["edges"],
                table["score"],
                probabilities=table["probability"],
                z_extents=None if np.isnan(table["z_extent"]).all() else table["z_extent"],
                finder_scores=table["finder_score"],
                ids=table["id"],
                features=np.frombuffer(features, "<f2").reshape(len(table), -1) if features else None,
            )
            return Scan(found, float(threshold))
        except (TypeError, ValueError) as error:
            raise self._database.damaged(str(error)) from error


def _encoded(scan: Scan) -> bytes:
    found = scan.found
    table = np.zeros(len(found), _CANDIDATE)
    table["edges"] = found.edges
    table["z_extent"] = np.nan if found.z_extents is None else found.z_extents
    table["score"] = found.scores
    table["probability"] = scan.probabilities
    table["finder_score"] = found.scores if found.finder_scores is None else found.finder_scores
    table["id"] = found.ids
    return table.tobytes()
