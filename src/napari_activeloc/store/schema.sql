-- Format version 1. A change here needs a new version and a migration.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- Only frames that have been worked on or scanned. Everything else refers to them by id.
CREATE TABLE frames (
    id INTEGER PRIMARY KEY,
    file TEXT NOT NULL, t INTEGER NOT NULL, z INTEGER NOT NULL,
    fingerprint TEXT NOT NULL, stamp TEXT NOT NULL
);

-- History. `head` is the last edit in force; later ones can be redone. Ids are never used twice.
CREATE TABLE edits (id INTEGER PRIMARY KEY AUTOINCREMENT, description TEXT NOT NULL);
CREATE TABLE head (edit INTEGER NOT NULL);
INSERT INTO head VALUES (0);
-- The key's columns come first: otherwise SQLite 3.40 takes a sound table for damaged.
CREATE TABLE touches (frame INTEGER NOT NULL, edit INTEGER NOT NULL, PRIMARY KEY (frame, edit)) WITHOUT ROWID;
CREATE INDEX touches_edit ON touches (edit);

-- The user's work. A row holds from the edit that `added` it until the one that `removed` it.
CREATE TABLE classes (
    id INTEGER NOT NULL, name TEXT NOT NULL, colour TEXT NOT NULL, key TEXT NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
INSERT INTO classes VALUES (1, 'object', '#56b4e9', '1', 0, NULL);
CREATE TABLE boxes (
    id INTEGER NOT NULL, frame INTEGER NOT NULL, class INTEGER NOT NULL,
    x_min REAL NOT NULL, y_min REAL NOT NULL, x_max REAL NOT NULL, y_max REAL NOT NULL,
    score REAL, unsure INTEGER NOT NULL, origin TEXT NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
CREATE INDEX boxes_id ON boxes (id);
CREATE INDEX boxes_frame ON boxes (frame);
CREATE INDEX boxes_added ON boxes (added);
CREATE INDEX boxes_removed ON boxes (removed) WHERE removed IS NOT NULL;
CREATE TABLE rejections (
    frame INTEGER NOT NULL, class INTEGER NOT NULL,
    x_min REAL NOT NULL, y_min REAL NOT NULL, x_max REAL NOT NULL, y_max REAL NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
CREATE INDEX rejections_frame ON rejections (frame);
CREATE TABLE checks (frame INTEGER NOT NULL, class INTEGER NOT NULL, added INTEGER NOT NULL, removed INTEGER);
CREATE INDEX checks_frame ON checks (frame);
CREATE TABLE efforts (
    seconds REAL NOT NULL, deleted INTEGER NOT NULL, drawn INTEGER NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
CREATE TABLE notes (name TEXT NOT NULL, value TEXT NOT NULL, added INTEGER NOT NULL, removed INTEGER);

-- What was learned, in which order, and what the models found.
CREATE TABLE steps (id INTEGER PRIMARY KEY AUTOINCREMENT, learner TEXT NOT NULL, record TEXT NOT NULL);
CREATE TABLE chunks (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL);
CREATE TABLE blobs (name TEXT PRIMARY KEY, chunks TEXT NOT NULL, digest TEXT NOT NULL);
CREATE TABLE scans (
    frame INTEGER NOT NULL, class INTEGER NOT NULL,
    model TEXT NOT NULL, threshold REAL NOT NULL, missed REAL NOT NULL, predicted INTEGER NOT NULL,
    candidates BLOB NOT NULL,
    PRIMARY KEY (frame, class)
);
