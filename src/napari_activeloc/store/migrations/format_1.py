"""From format 1 to format 2.

The user's work, its history and the saved models stay as they are. Scans are dropped, because nothing in
format 1 tells whether they are current. The frames stay marked as predicted, so they are scanned again.
"""

from __future__ import annotations

import json
import logging
import sqlite3
from collections import defaultdict
from typing import Any

logger = logging.getLogger(__name__)

_STATEMENTS = """
ALTER TABLE edits ADD revision INTEGER;
UPDATE edits SET revision = id;
ALTER TABLE touches ADD revision INTEGER;
UPDATE touches SET revision = edit;
CREATE TABLE last_ids (name TEXT PRIMARY KEY, id INTEGER NOT NULL);
INSERT INTO last_ids SELECT 'classes', max(id) FROM (SELECT id FROM classes UNION SELECT class FROM scans);
INSERT INTO last_ids SELECT 'boxes', ifnull(max(id), 0) FROM boxes;
ALTER TABLE boxes ADD track INTEGER;
ALTER TABLE boxes ADD z_min REAL;
ALTER TABLE boxes ADD z_max REAL;
ALTER TABLE rejections ADD z_min REAL;
ALTER TABLE rejections ADD z_max REAL;
ALTER TABLE checks ADD x_min REAL;
ALTER TABLE checks ADD y_min REAL;
ALTER TABLE checks ADD x_max REAL;
ALTER TABLE checks ADD y_max REAL;
CREATE TABLE predicted_frames (frame INTEGER PRIMARY KEY);
INSERT INTO predicted_frames SELECT DISTINCT frame FROM scans WHERE predicted;
DROP TABLE scans;
CREATE TABLE scans (
    frame INTEGER NOT NULL, class INTEGER NOT NULL,
    setup TEXT NOT NULL, model TEXT NOT NULL, calibration TEXT NOT NULL,
    threshold REAL NOT NULL, missed REAL NOT NULL, candidates BLOB NOT NULL,
    PRIMARY KEY (frame, class)
);
DROP TABLE steps;
CREATE TABLE steps (
    trainer TEXT NOT NULL, position INTEGER NOT NULL, tag TEXT NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (trainer, position)
)
"""


def migrate(connection: sqlite3.Connection) -> None:
    steps = defaultdict(list)
    for id, trainer, record in connection.execute("SELECT id, learner, record FROM steps ORDER BY id"):
        steps[trainer].append((id, record))
    for statement in _STATEMENTS.split(";"):  # `executescript` would end the transaction
        connection.execute(statement)
    for trainer, records in steps.items():
        try:
            # A saved model names its last step by this tag.
            rows = [
                (trainer, position, f"{trainer} {id}", json.dumps(_step_record(record)))
                for position, (id, record) in enumerate(records)
            ]
        except (ValueError, TypeError, AttributeError):
            logger.warning("The steps of %s are damaged. It will learn afresh from the boxes.", trainer)
        else:
            connection.executemany("INSERT INTO steps VALUES (?, ?, ?, ?)", rows)


def _step_record(record: str) -> dict[str, Any]:
    batch, trials = json.loads(record)
    marks = [
        {
            "frame_id": int(id),
            "objects": objects,
            "unsure": unsure,
            "rejected": rejected,
            "complete": complete,
        }
        for id, (_, objects, unsure, rejected, complete) in batch.items()
    ]
    held_out = [
        {"scores": {"objects": objects, "wrong": wrong, "missed": missed}}
        for objects, wrong, missed in trials
    ]
    return {"marks": marks, "held_out": held_out}
