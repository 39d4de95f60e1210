"""Opening the project file safely, transactions, and SQLite's errors in a user's words."""

from __future__ import annotations

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from napari_activeloc.core.errors import ActiveLocError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"ALOC")
SCHEMA = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
CHECKED_WHOLE_BYTES = 64 * 2**20
"""Larger files would open too slowly if read through first; damage to them is reported when met."""

_CAUSES = {
    sqlite3.SQLITE_FULL: "cannot be written because the disk is full. Free some space and try again",
    sqlite3.SQLITE_IOERR: "cannot be read or written. Is the disk full, or disconnected",
    sqlite3.SQLITE_READONLY: "is read-only",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Is its folder there, and writable",
    sqlite3.SQLITE_BUSY: "is in use by another program",
    sqlite3.SQLITE_NOTADB: "is not an ActiveLoc project, or is damaged",
    sqlite3.SQLITE_CORRUPT: "is damaged. Restore it from a backup",
}


class Database:
    """One connection that any thread may use. A transaction is on disk when it ends."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        """A read-only project is a copy in memory, so it can be open while another program edits the file."""
        self.path, self.read_only = path, read_only
        self._turn = threading.RLock()
        self._closed = False
        if not path.is_file():
            raise ActiveLocError(f"There is no project file {path}.")
        with ExitStack() as resources, self._explained():
            if not read_only:
                resources.enter_context(only_writer(path))
            self._connection = resources.enter_context(closing(_connect(path)))
            self._check_format()
            if read_only:
                on_disk, self._connection = (
                    self._connection,
                    resources.enter_context(closing(_connect(":memory:"))),
                )
                on_disk.backup(self._connection)
                on_disk.close()
            self._resources = resources.pop_all()

    @classmethod
    def create(cls, path: Path, settings: dict[str, Any]) -> Database:
        with closing(_connect(":memory:")) as blank:
            blank.executescript(
                f"PRAGMA auto_vacuum = FULL; PRAGMA application_id = {APPLICATION_ID};"
                f"PRAGMA user_version = {FORMAT_VERSION}; {SCHEMA}"
            )
            blank.executemany(
                "INSERT INTO settings VALUES (?, ?)", [(n, json.dumps(v)) for n, v in settings.items()]
            )
            content = blank.serialize()
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            raise ActiveLocError(f"{path} already exists. Open it, or choose another name.") from None
        except OSError as error:
            if path.is_file():
                path.unlink()
            raise ActiveLocError(f"Cannot create {path}: {error.strerror}.") from error
        return cls(path)

    def close(self) -> None:
        with self._turn:
            self._closed = True
            self._resources.close()

    def rows(self, sql: str, *values: Any) -> list[Any]:
        with self._turn, self._explained():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction():
            self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, with other threads kept out. One inside another is part of the outer one."""
        with self._turn, self._explained():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN")
            with self._connection:
                yield

    def setting(self, name: str) -> Any:
        return self.decoded(self.value("SELECT value FROM settings WHERE name = ?", name) or "null")

    def set_setting(self, name: str, value: Any) -> None:
        self.rows("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def decoded(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, TypeError, RecursionError) as error:
            raise self.damaged(str(error)) from error

    def require_writable(self) -> None:
        if self.read_only:
            raise ActiveLocError(f"{self.path} was opened read-only.")

    def damaged(self, detail: str) -> ActiveLocError:
        return ActiveLocError(f"{self.path} {_CAUSES[sqlite3.SQLITE_CORRUPT]} ({detail}).")

    def _check_format(self) -> None:
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise ActiveLocError(f"{self.path} {_CAUSES[sqlite3.SQLITE_NOTADB]}.")
        if (version := self.value("PRAGMA user_version")) > FORMAT_VERSION:
            raise ActiveLocError(
                f"{self.path} has format {version}, from a newer napari-activeloc. Update the plugin."
            )
        # Exactly our tables, so that no trigger or view from the file ever runs.
        outline = "SELECT type, name, sql FROM sqlite_master ORDER BY name"
        with closing(_connect(":memory:")) as blank:
            if self.rows(outline) != blank.executescript(SCHEMA).execute(outline).fetchall():
                raise self.damaged("its tables are not a project's")
        if self.path.stat().st_size <= CHECKED_WHOLE_BYTES and self.value("PRAGMA quick_check(1)") != "ok":
            raise self.damaged("it fails SQLite's check")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if self._closed:
            raise ActiveLocError(f"The project {self.path} is closed.")
        try:
            yield
        except sqlite3.Error as error:
            cause = _CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "cannot be used")
            raise ActiveLocError(f"{self.path} {cause} ({error}).") from error
        except UnicodeError as error:
            raise ActiveLocError(f"{self.path}: a name is not valid text ({error}).") from error


def is_database(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
    return False


def _connect(path: Path | str) -> sqlite3.Connection:
    # The default rollback journal keeps the project one file, and works on network drives.
    return sqlite3.connect(path, isolation_level=None, check_same_thread=False)


@contextmanager
def only_writer(path: Path) -> Iterator[None]:
    """The system drops this lock when its process dies, so a crash never locks the user out."""
    lock = FileLock(f"{path.resolve()}.lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise ActiveLocError(
            f"{path} is already open in another window or program. Close it there first."
        ) from None
    except OSError as error:
        raise ActiveLocError(
            f"Cannot edit {path}: {error.strerror}. Copy it to a folder of your own."
        ) from error
    try:
        yield
    finally:
        lock.release()
