"""What the models found, kept in the project file under the key of all that it was made from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from napari_activeloc.boxes import Detections
from napari_activeloc.core.scan import Scan, ScanKey
from napari_activeloc.store.database import Database

_KEY = "setup, model, calibration"
_COLUMNS = 6
"""Of a candidate: four edges, its score and its probability."""


class ScanCache:
    """Scans by frame id and class id. It is no part of undo."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def scans(self, frame: int) -> dict[int, tuple[ScanKey, Scan]]:
        sql = f"SELECT class, {_KEY}, threshold, missed, candidates FROM scans WHERE frame = ?"
        scans = {}
        for class_id, *key, threshold, missed, candidates in self._database.rows(sql, frame):
            try:
                table = np.frombuffer(candidates, "<f8").reshape(-1, _COLUMNS)
                found = Detections(table[:, :4], table[:, 4], probabilities=table[:, 5])
                scans[class_id] = ScanKey(*key), Scan(found, float(threshold), float(missed))
            except (TypeError, ValueError) as error:
                raise self._database.damaged(str(error)) from error
        return scans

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
        rows = []
        for class_id, (key, scan) in scans.items():
            table = np.column_stack([scan.found.edges, scan.found.scores, scan.probabilities])
            rows.append((frame, class_id, *key, scan.threshold, scan.missed, table.astype("<f8").tobytes()))
        with self._database.transaction():
            self._database.run("DELETE FROM scans WHERE frame = ?", frame)
            self._database.run_many("INSERT INTO scans VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def is_empty(self) -> bool:
        return not self._database.rows("SELECT 1 FROM scans UNION ALL SELECT 1 FROM predicted_frames LIMIT 1")

    def predicted_frames(self) -> list[int]:
        return [id for (id,) in self._database.rows("SELECT frame FROM predicted_frames")]

    def is_predicted(self, frame: int) -> bool:
        return bool(self._database.rows("SELECT 1 FROM predicted_frames WHERE frame = ?", frame))

    def mark_predicted(self, frame: int) -> None:
        self._database.run("INSERT OR IGNORE INTO predicted_frames VALUES (?)", frame)
