-- Format version 2. A change here needs a new version and a migration.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- Only frames that have been worked on or scanned. Everything else refers to them by id.
CREATE TABLE frames (
    id INTEGER PRIMARY KEY,
    file TEXT NOT NULL, t INTEGER NOT NULL, z INTEGER NOT NULL,
    fingerprint TEXT NOT NULL, stamp TEXT NOT NULL
);

-- History. `head` is the last edit in force; later ones can be redone. Ids are never used twice.
-- A revision is a random number that names one state of the work, or of a frame, even halfway through an edit.
CREATE TABLE edits (id INTEGER PRIMARY KEY AUTOINCREMENT, description TEXT NOT NULL, revision INTEGER);
CREATE TABLE head (edit INTEGER NOT NULL);
INSERT INTO head VALUES (0);
-- The key's columns come first: otherwise SQLite 3.40 takes a sound table for damaged.
CREATE TABLE touches (
    frame INTEGER NOT NULL, edit INTEGER NOT NULL, revision INTEGER, PRIMARY KEY (frame, edit)
) WITHOUT ROWID;
CREATE INDEX touches_edit ON touches (edit);
-- The highest ids given out. Undo does not lower them.
CREATE TABLE last_ids (name TEXT PRIMARY KEY, id INTEGER NOT NULL);
INSERT INTO last_ids VALUES ('classes', 1), ('boxes', 0);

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
    added INTEGER NOT NULL, removed INTEGER,
    track INTEGER, z_min REAL, z_max REAL
);
CREATE INDEX boxes_id ON boxes (id);
-- By centre, so that a region's boxes are found among millions.
CREATE INDEX boxes_place ON boxes (frame, origin = 'predicted', y_min + y_max, x_min + x_max);
CREATE INDEX boxes_added ON boxes (added);
CREATE INDEX boxes_removed ON boxes (removed) WHERE removed IS NOT NULL;
CREATE TABLE rejections (
    frame INTEGER NOT NULL, class INTEGER NOT NULL,
    x_min REAL NOT NULL, y_min REAL NOT NULL, x_max REAL NOT NULL, y_max REAL NOT NULL,
    added INTEGER NOT NULL, removed INTEGER,
    z_min REAL, z_max REAL
);
CREATE INDEX rejections_frame ON rejections (frame);
-- A check with no edges is of the whole frame.
CREATE TABLE checks (
    frame INTEGER NOT NULL, class INTEGER NOT NULL,
    added INTEGER NOT NULL, removed INTEGER,
    x_min REAL, y_min REAL, x_max REAL, y_max REAL
);
CREATE INDEX checks_frame ON checks (frame);
-- Polygons to work in or to ignore. The scope is 'frame', 'sequence' or 'all'.
CREATE TABLE areas (
    id INTEGER PRIMARY KEY AUTOINCREMENT, frame INTEGER NOT NULL,
    scope TEXT NOT NULL, ignored INTEGER NOT NULL, outline TEXT NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
CREATE TABLE efforts (
    seconds REAL NOT NULL, deleted INTEGER NOT NULL, drawn INTEGER NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
CREATE TABLE notes (name TEXT NOT NULL, value TEXT NOT NULL, added INTEGER NOT NULL, removed INTEGER);

-- What was learned, in which order, and what the models found.
CREATE TABLE steps (
    trainer TEXT NOT NULL, position INTEGER NOT NULL, tag TEXT NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (trainer, position)
);
CREATE TABLE chunks (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL);
CREATE TABLE blobs (name TEXT PRIMARY KEY, chunks TEXT NOT NULL, digest TEXT NOT NULL);
-- Frames for which the user asked for predictions. Scans of other frames only feed the pool of questions.
CREATE TABLE predicted_frames (frame INTEGER PRIMARY KEY);
-- A cache: the scans of large frames. The frame's row in `scans` then only tells whether all tiles are done.
CREATE TABLE tile_scans (
    frame INTEGER NOT NULL, class INTEGER NOT NULL,
    x_min REAL NOT NULL, y_min REAL NOT NULL, x_max REAL NOT NULL, y_max REAL NOT NULL,
    setup TEXT NOT NULL, model TEXT NOT NULL, calibration TEXT NOT NULL,
    threshold REAL NOT NULL, missed REAL NOT NULL, candidates BLOB NOT NULL
);
CREATE INDEX tile_scans_place ON tile_scans (frame, class, y_min, y_max, x_min, x_max);
-- A cache. `setup`, `model` and `calibration` are the key of all that a row was made from.
CREATE TABLE scans (
    frame INTEGER NOT NULL, class INTEGER NOT NULL,
    setup TEXT NOT NULL, model TEXT NOT NULL, calibration TEXT NOT NULL,
    threshold REAL NOT NULL, missed REAL NOT NULL, candidates BLOB NOT NULL,
    PRIMARY KEY (frame, class)
);
