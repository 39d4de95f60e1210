"""Older formats of the project file. Nothing outside this package knows them."""

import sqlite3

from napari_activeloc.store.migrations import format_1

_MIGRATIONS = {1: format_1.migrate}
"""By format, what turns a file into the next one."""
FORMAT_VERSION = max(_MIGRATIONS) + 1


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Bring a file up to date, within the caller's transaction."""
    for old in range(version, FORMAT_VERSION):
        _MIGRATIONS[old](connection)
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
