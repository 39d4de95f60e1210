"""Keeps a second program from editing a file that is being edited."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from napari_activeloc.core.errors import ActiveLocError


@contextmanager
def only_writer(path: Path) -> Iterator[None]:
    """The system drops this lock when its process dies, so a crash never locks the user out.

    It is SQLite's lock on an empty file beside `path`. So it works on every drive on which a project works,
    among them network shares that refuse `flock` or `chmod`.
    """
    lock_path = Path(f"{path.resolve()}.lock")
    with ExitStack() as held:
        try:
            lock = held.enter_context(closing(sqlite3.connect(lock_path, timeout=0, check_same_thread=False)))
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise ActiveLocError(
                    f"{path} is already open in another window or program. Close it there first."
                ) from None
            raise ActiveLocError(
                f"Cannot edit {path}, since {lock_path.name} cannot be written ({error}). "
                "Copy it to a folder of your own."
            ) from error
        try:
            yield
        finally:
            held.close()
            with suppress(OSError):
                lock_path.unlink()
