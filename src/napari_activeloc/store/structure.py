"""Whether a file has a project's tables. They go by structure, since a migration changes their text."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from functools import cache
from importlib.resources import files

SCHEMA = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")

_COLUMNS = """
    SELECT t.name, c.name, c.type, c."notnull", c.dflt_value, c.pk, c.hidden
    FROM sqlite_master AS t, pragma_table_xinfo(t.name) AS c WHERE t.type = 'table'
"""
_INDEXES = """
    SELECT i.tbl_name, i.name, c.seqno, c.name
    FROM sqlite_master AS i, pragma_index_info(i.name) AS c WHERE i.type = 'index'
"""


def holds_code(connection: sqlite3.Connection) -> bool:
    """Whether there is a trigger, a view or a virtual table, which would run when the file is used."""
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE NOT ifnull(rootpage, 0)").fetchall())


def is_current(connection: sqlite3.Connection) -> bool:
    return _structure(connection) == _expected_structure()


def _structure(connection: sqlite3.Connection) -> set[tuple]:
    return {*connection.execute(_COLUMNS), *connection.execute(_INDEXES)}


@cache
def _expected_structure() -> set[tuple]:
    with closing(sqlite3.connect(":memory:")) as blank:
        blank.executescript(SCHEMA)
        return _structure(blank)
