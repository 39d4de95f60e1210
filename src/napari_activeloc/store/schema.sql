-- Format version 3. A change here needs a new version and a migration.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- Only frames that have been worked on or scanned. Everything else refers to them by id.
-- Frames of one sequence share `sequence`, so an area holds for them even if its own frame's file is gone.
CREATE TABLE frames (
    id INTEGER PRIMARY KEY,
    file TEXT NOT NULL, t INTEGER NOT NULL, z INTEGER NOT NULL,
    fingerprint TEXT NOT NULL, stamp TEXT NOT NULL,
    sequence INTEGER
);

-- History. `head` is the last edit in force; later ones can be redone. Ids are never used twice.
-- A revision is a random number that names one state of the work, or of a frame, even halfway through an edit.
-- A correction changes single boxes by hand. While only such edits follow, the frame's proposals stay.
CREATE TABLE edits (
    id INTEGER PRIMARY KEY AUTOINCREMENT, description TEXT NOT NULL, revision INTEGER,
    is_correction INTEGER NOT NULL DEFAULT 0
);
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
    track INTEGER, z_min REAL, z_max REAL,
    awaits_class INTEGER NOT NULL DEFAULT 0, occluded INTEGER NOT NULL DEFAULT 0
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
-- The user's own outline of a box: a bit for each pixel of a window of the frame.
CREATE TABLE outlines (
    box INTEGER NOT NULL, frame INTEGER NOT NULL,
    x_min INTEGER NOT NULL, y_min INTEGER NOT NULL, x_max INTEGER NOT NULL, y_max INTEGER NOT NULL,
    z_min INTEGER, z_max INTEGER, mask BLOB NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
CREATE INDEX outlines_frame ON outlines (frame);
-- What the user has typed about the well that holds a frame, such as its condition.
CREATE TABLE factors (
    frame INTEGER NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);
CREATE TABLE hotspots (
    frame INTEGER NOT NULL, class INTEGER NOT NULL, outline TEXT NOT NULL, area_mm2 REAL NOT NULL,
    added INTEGER NOT NULL, removed INTEGER
);

-- What was learned, in which order, and what the models found.
CREATE TABLE steps (
    trainer TEXT NOT NULL, position INTEGER NOT NULL, tag TEXT NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (trainer, position)
);
CREATE TABLE chunks (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL);
CREATE TABLE blobs (name TEXT PRIMARY KEY, chunks TEXT NOT NULL, digest TEXT NOT NULL);
-- Frames for which the user asked for predictions. Scans of other frames only feed the pool of questions.
CREATE TABLE predicted_frames (frame INTEGER PRIMARY KEY);
-- The candidates of one class in a frame, or in one tile of it. `settings`, `lessons` and `finder` name all that
-- they were made from. `is_whole` says that the frame's other tiles were done with it.
CREATE TABLE scans (
    frame INTEGER NOT NULL, class INTEGER NOT NULL,
    x_min REAL NOT NULL, y_min REAL NOT NULL, x_max REAL NOT NULL, y_max REAL NOT NULL,
    settings TEXT NOT NULL, lessons TEXT NOT NULL, finder TEXT NOT NULL,
    detectors TEXT NOT NULL, is_whole INTEGER NOT NULL, threshold REAL NOT NULL, candidates BLOB NOT NULL,
    features BLOB
);
CREATE INDEX scans_place ON scans (frame, class, y_min, y_max, x_min, x_max);
-- What the checked frames suggest about each imported prediction.
CREATE TABLE verdicts (
    box INTEGER PRIMARY KEY, frame INTEGER NOT NULL,
    lessons TEXT NOT NULL, class INTEGER NOT NULL, probability REAL NOT NULL, is_kept INTEGER NOT NULL
);
CREATE INDEX verdicts_frame ON verdicts (frame);
-- How the models behind the latest scans did on held-out frames.
CREATE TABLE outcomes (class INTEGER PRIMARY KEY, record TEXT NOT NULL);
-- The proposals that a frame was last shown with, and the last edit before that.
CREATE TABLE shown (frame INTEGER PRIMARY KEY, edit INTEGER NOT NULL, record TEXT NOT NULL);
