"""From format 1 to format 2.

The user's work, its history and the saved models stay as they are. Scans are dropped, because nothing in
format 1 tells whether they are current. The frames stay marked as predicted, so they are scanned again.
"""

from __future__ import annotations

import json
import logging
import sqlite3
from collections import defaultdict
from contextlib import suppress
from typing import Any

logger = logging.getLogger(__name__)

_BACKBONE = "timm/resnet18.a1_in1k"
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
DROP INDEX boxes_frame;
CREATE INDEX boxes_place ON boxes (frame, origin = 'predicted', y_min + y_max, x_min + x_max);
CREATE TABLE areas (
    id INTEGER PRIMARY KEY AUTOINCREMENT, frame INTEGER NOT NULL,
    scope TEXT NOT NULL, ignored INTEGER NOT NULL, outline TEXT NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
CREATE TABLE tile_scans (
    frame INTEGER NOT NULL, class INTEGER NOT NULL,
    x_min REAL NOT NULL, y_min REAL NOT NULL, x_max REAL NOT NULL, y_max REAL NOT NULL,
    setup TEXT NOT NULL, model TEXT NOT NULL, calibration TEXT NOT NULL,
    threshold REAL NOT NULL, missed REAL NOT NULL, candidates BLOB NOT NULL
);
CREATE INDEX tile_scans_place ON tile_scans (frame, class, y_min, y_max, x_min, x_max);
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
    _keep_the_backbone(connection, any(" pretrained " in trainer for trainer in steps))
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


def _keep_the_backbone(connection: sqlite3.Connection, has_trained_network: bool) -> None:
    """Format 1 stored no parameter that was at its default, and the network's default has changed."""
    for (text,) in connection.execute("SELECT value FROM settings WHERE name = 'settings'").fetchall():
        with suppress(ValueError, TypeError, LookupError, AttributeError):  # opening reports the damage
            settings = json.loads(text)
            if has_trained_network or settings["detector"] == "pretrained":
                settings["parameters"].setdefault("pretrained", {}).setdefault("backbone", _BACKBONE)
                connection.execute(
                    "UPDATE settings SET value = ? WHERE name = 'settings'", [json.dumps(settings)]
                )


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
