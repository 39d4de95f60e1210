"""Converting older formats of the project file.

Old model files are converted in `inference/model_upgrades.py`, and old detector arrays in each detector's
`upgrade_state`. The images of a format 1 project are still read as they were then (`images/format_1.py`).
"""

import sqlite3

from napari_activeloc.store.migrations import format_1, format_2

_MIGRATIONS = {1: format_1.migrate, 2: format_2.migrate}
"""By format, what turns a file into the next one."""
FORMAT_VERSION = max(_MIGRATIONS) + 1


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Bring a file up to date, within the caller's transaction."""
    for old in range(version, FORMAT_VERSION):
        _MIGRATIONS[old](connection)
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
