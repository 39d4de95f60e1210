"""What the models found, kept in the project file under the key of all that it was made from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from napari_activeloc.boxes import COLOUR_LENGTH, Detections, Edges
from napari_activeloc.core.scan import Scan, ScanKey
from napari_activeloc.store.database import Database

_KEY = "setup, model, calibration"
_CORE = "x_min, y_min, x_max, y_max"
_OVERLAPS = "frame = ? AND class = ? AND x_max > ? AND y_max > ? AND x_min < ? AND y_min < ?"
_CANDIDATE = np.dtype(
    [
        ("edges", "<f8", 4),
        ("z_extent", "<f8", 2),  # NaN where there is none
        ("score", "<f8"),
        ("probability", "<f8"),
        ("colours", "u1", COLOUR_LENGTH),
    ],
    align=True,
)


class ScanCache:
    """Scans by frame id and class id. It is no part of undo."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.changed_frames: list[int] = []
        """A log of the frames that were scanned or marked since the file was opened."""

    def scans(self, frame: int) -> dict[int, tuple[ScanKey, Scan]]:
        sql = f"SELECT class, {_KEY}, threshold, missed, candidates FROM scans WHERE frame = ?"
        rows = self._database.rows(sql, frame)
        return {row[0]: (ScanKey(*row[1:4]), self._decoded(*row[4:])) for row in rows}

    def keys(self, frame: int | None = None) -> dict[int, dict[int, ScanKey]]:
        """By frame and class, of one frame or of all."""
        sql = f"SELECT frame, class, {_KEY} FROM scans"
        rows = (
            self._database.rows(sql)
            if frame is None
            else self._database.rows(f"{sql} WHERE frame = ?", frame)
        )
        keys: dict[int, dict[int, ScanKey]] = defaultdict(dict)
        for frame_id, class_id, *key in rows:
            keys[frame_id][class_id] = ScanKey(*key)
        return dict(keys)

    def set_scans(self, frame: int, scans: Mapping[int, tuple[ScanKey, Scan]]) -> None:
        """They take the place of all the frame's scans."""
        rows = [(frame, class_id, *key, *_encoded(scan)) for class_id, (key, scan) in scans.items()]
        with self._database.transaction():
            self._database.run("DELETE FROM scans WHERE frame = ?", frame)
            self._database.run_many("INSERT INTO scans VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
            self._log_change(frame)

    def tile_keys(self, frame: int) -> dict[tuple[int, Edges], ScanKey]:
        """By class, and by the part of the frame that the tile answers for."""
        rows = self._database.rows(f"SELECT class, {_CORE}, {_KEY} FROM tile_scans WHERE frame = ?", frame)
        return {(row[0], row[1:5]): ScanKey(*row[5:]) for row in rows}

    def has_tiles(self, frame: int) -> bool:
        return bool(self._database.rows("SELECT 1 FROM tile_scans WHERE frame = ? LIMIT 1", frame))

    def tiles(self, frame: int, class_id: int, setup: str, region: Edges) -> list[tuple[Edges, Scan]]:
        """Those of this setup that reach into the region, row by row."""
        sql = f"SELECT {_CORE}, threshold, missed, candidates FROM tile_scans WHERE {_OVERLAPS} AND setup = ?"
        rows = self._database.rows(f"{sql} ORDER BY y_min, y_max, x_min", frame, class_id, *region, setup)
        return [(row[:4], self._decoded(*row[4:])) for row in rows]

    def set_tile(self, frame: int, class_id: int, core: Edges, key: ScanKey, scan: Scan) -> None:
        """It takes the place of all the class's tiles that it overlaps."""
        row = frame, class_id, *core, *key, *_encoded(scan)
        with self._database.transaction():
            self._database.run(f"DELETE FROM tile_scans WHERE {_OVERLAPS}", frame, class_id, *core)
            self._database.run(f"INSERT INTO tile_scans VALUES ({', '.join('?' * len(row))})", *row)

    def is_empty(self) -> bool:
        return not self._database.rows("SELECT 1 FROM scans UNION ALL SELECT 1 FROM predicted_frames LIMIT 1")

    def predicted_frames(self) -> list[int]:
        return [id for (id,) in self._database.rows("SELECT frame FROM predicted_frames")]

    def is_predicted(self, frame: int) -> bool:
        return bool(self._database.rows("SELECT 1 FROM predicted_frames WHERE frame = ?", frame))

    def mark_predicted(self, frame: int) -> None:
        self._database.run("INSERT OR IGNORE INTO predicted_frames VALUES (?)", frame)
        self._log_change(frame)

    def _log_change(self, frame: int) -> None:
        """Now, for the thread that writes, and again once other threads can read it."""
        self.changed_frames.append(frame)
        self._database.after_commit(lambda: self.changed_frames.append(frame))

    def _decoded(self, threshold: float, missed: float, candidates: bytes) -> Scan:
        try:
            table = np.frombuffer(candidates, _CANDIDATE)
            found = Detections(
                table["edges"],
                table["score"],
                probabilities=table["probability"],
                z_extents=None if np.isnan(table["z_extent"]).all() else table["z_extent"],
                colours=table["colours"] if table["colours"].any() else None,
            )
            return Scan(found, float(threshold), float(missed))
        except (TypeError, ValueError) as error:
            raise self._database.damaged(str(error)) from error


def _encoded(scan: Scan) -> tuple[float, float, bytes]:
    found = scan.found
    table = np.zeros(len(found), _CANDIDATE)
    table["edges"] = found.edges
    table["z_extent"] = np.nan if found.z_extents is None else found.z_extents
    table["score"] = found.scores
    table["probability"] = scan.probabilities
    table["colours"] = found.colours_or_unknown()
    return scan.threshold, scan.missed, table.tobytes()
