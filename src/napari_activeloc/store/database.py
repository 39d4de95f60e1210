"""Opening the project file safely, transactions, and SQLite's errors in a user's words."""

from __future__ import annotations

import json
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.store import structure
from napari_activeloc.store.migrations import FORMAT_VERSION, migrate
from napari_activeloc.store.writer_lock import only_writer

logger = logging.getLogger(__name__)

APPLICATION_ID = int.from_bytes(b"ALOC")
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
    """The open SQLite file. Any thread may use it, and a transaction is on disk when it ends.

    One thread at a time writes, and sees its own changes. The others read the last committed state through
    a second connection, so they never wait for a long transaction. The write lock comes before the read lock.
    """

    def __init__(self, path: Path, read_only: bool = False) -> None:
        """A read-only project is a copy in memory, so it can be open while another program edits the file."""
        self.path = path
        self.read_only = read_only
        self._write_lock = threading.RLock()
        self._read_lock = self._write_lock if read_only else threading.RLock()
        self._writing_thread: int | None = None
        self._after_commit: list[Callable[[], object]] = []
        self._after_rollback: list[Callable[[], object]] = []
        self._closed = False
        if not path.is_file():
            raise ActiveLocError(f"There is no project file {path}.")
        with ExitStack() as resources, self._explained():
            if not read_only:
                resources.enter_context(only_writer(path))
            self._reader = resources.enter_context(closing(_connect(path)))
            version = self._checked_version()
            self._writer = resources.enter_context(closing(_connect(":memory:" if read_only else path)))
            if read_only:
                self._reader.backup(self._writer)
                self._reader.close()
                self._reader = self._writer
            # Spilling a large transaction to the file would lock the readers out.
            self._writer.execute("PRAGMA cache_spill = OFF")
            self._data_version = self._writer.execute("PRAGMA data_version").fetchone()
            self._bring_up_to_date(version)
            self._resources = resources.pop_all()

    @classmethod
    def create(cls, path: Path, settings: dict[str, Any]) -> Database:
        with closing(_connect(":memory:")) as blank:
            blank.executescript(
                f"PRAGMA auto_vacuum = FULL; PRAGMA application_id = {APPLICATION_ID};"
                f"PRAGMA user_version = {FORMAT_VERSION}; {structure.SCHEMA}"
            )
            rows = [(name, json.dumps(value)) for name, value in settings.items()]
            blank.executemany("INSERT INTO settings VALUES (?, ?)", rows)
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
        with self._write_lock, self._read_lock:
            self._closed = True
            self._resources.close()

    @property
    def is_writing(self) -> bool:
        """Whether a transaction is open, in this thread or another."""
        return self._writing_thread is not None

    def is_free(self, patience_s: float) -> bool:
        """Whether this thread could write now, after waiting up to so long for another."""
        is_free = self._write_lock.acquire(timeout=patience_s)
        if is_free:
            self._write_lock.release()
        return is_free

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """All reads inside see one state. Keep it short, since a commit waits for it, and write nothing."""
        with self._read_lock:
            yield

    def rows(self, sql: str, *values: Any) -> list[Any]:
        """The result of a statement that only reads."""
        if self._writing_thread == threading.get_ident():
            return self.run(sql, *values)
        with self._read_lock, self._explained():
            return self._reader.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def run(self, sql: str, *values: Any) -> list[Any]:
        """A statement that writes, in the caller's transaction or else in one of its own."""
        if self._writing_thread != threading.get_ident():
            with self.transaction():
                return self.run(sql, *values)
        with self._explained():
            return self._writer.execute(sql, values).fetchall()

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """In the caller's transaction."""
        assert self._writing_thread == threading.get_ident()
        with self._explained():
            self._writer.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. One inside another is stored with the outer one, but can fail by itself."""
        if self._writing_thread == threading.get_ident():
            with self._savepoint():
                yield
            return
        callbacks: list[Callable[[], object]] = []
        try:
            with self._write_lock, self._explained():
                self._writer.execute("BEGIN IMMEDIATE")
                self._writing_thread = threading.get_ident()
                self._after_commit = []
                self._after_rollback = callbacks
                try:
                    self._require_no_other_writer()
                    yield
                    with self._read_lock:
                        self._writer.commit()
                    callbacks = self._after_commit
                finally:
                    self._writing_thread = None
                    if not self._closed:
                        self._writer.rollback()
        finally:
            for callback in callbacks:
                callback()

    def after_rollback(self, callback: Callable[[], object]) -> None:
        """Call this if the caller's transaction fails, once its lock is free."""
        self._after_rollback.append(callback)

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Call this once the caller's transaction is stored and its lock is free, or now if it has none."""
        if self._writing_thread == threading.get_ident():
            self._after_commit.append(callback)
        else:
            callback()

    def setting(self, name: str) -> Any:
        return self.parse_json(self.value("SELECT value FROM settings WHERE name = ?", name) or "null")

    def set_setting(self, name: str, value: Any) -> None:
        self.run("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def parse_json(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, TypeError, RecursionError) as error:
            raise self.damaged(str(error)) from error

    def require_writable(self) -> None:
        if self.read_only:
            raise ActiveLocError(f"{self.path} was opened read-only.")

    def damaged(self, detail: str) -> ActiveLocError:
        return ActiveLocError(f"{self.path} {_CAUSES[sqlite3.SQLITE_CORRUPT]} ({detail}).")

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        self.run("SAVEPOINT inner")
        callbacks_before = len(self._after_commit)
        try:
            yield
        except BaseException:
            del self._after_commit[callbacks_before:]
            # After some errors, such as a full disk, SQLite has already rolled everything back.
            if self._writer.in_transaction:
                self.run("ROLLBACK TO inner")
                self.run("RELEASE inner")
            raise
        self.run("RELEASE inner")

    def _require_no_other_writer(self) -> None:
        """The lock file can be tidied away. What we hold in memory would then not fit the file."""
        if self._writer.execute("PRAGMA data_version").fetchone() != self._data_version:
            raise ActiveLocError(
                f"{self.path} was changed by another window or program. Close it here and open it again."
            )

    def _checked_version(self) -> int:
        version = self.value("PRAGMA user_version")
        if self.value("PRAGMA application_id") != APPLICATION_ID or version < 1:
            raise ActiveLocError(f"{self.path} {_CAUSES[sqlite3.SQLITE_NOTADB]}.")
        if version > FORMAT_VERSION:
            raise ActiveLocError(
                f"{self.path} has format {version}, from a newer napari-activeloc. Update the plugin."
            )
        if structure.holds_code(self._reader):
            raise self.damaged("its tables are not a project's")
        if self.path.stat().st_size <= CHECKED_WHOLE_BYTES and self.value("PRAGMA quick_check(1)") != "ok":
            raise self.damaged("it fails SQLite's check")
        return version

    def _bring_up_to_date(self, version: int) -> None:
        with ExitStack() as migration:
            if version < FORMAT_VERSION:
                logger.info("Migrating %s from format %d to %d", self.path, version, FORMAT_VERSION)
                migration.enter_context(self.transaction())
                migrate(self._writer, version)
            if not structure.is_current(self._writer):
                raise self.damaged("its tables are not a project's")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if self._closed:
            raise ActiveLocError(f"The project {self.path} is closed.")
        try:
            yield
        except sqlite3.Error as error:
            primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            cause = _CAUSES.get(primary_code, "cannot be used")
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
