"""Writing that either happens whole or leaves everything as it was."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images import EXPORT_MARKER

MANIFEST = EXPORT_MARKER
"""Lists the files that an export wrote in its folder, with their digests."""


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary path to write to. It replaces `path` if the block ends without an error."""
    with _writing(path):
        target = Path(path).expanduser().resolve()
        _check_replaceable(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(_temporary_name() + target.suffix)
        try:
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder to fill. Its files replace those of the last export to `path`, and no others."""
    with _writing(path):
        target = path.resolve()
        if target.exists() and not target.is_dir():
            raise ActiveLocError(f"{path} is a file, and this export is a folder. Choose another name.")
        earlier = _earlier_files(target)
        work = (target if target.exists() else target.parent) / _temporary_name()
        staged = work / "new"
        staged.mkdir(parents=True)
        try:
            yield staged
            files = sorted(file for file in staged.rglob("*") if file.is_file())
            written = {file.relative_to(staged).as_posix(): _digest(file) for file in files}
            if target.exists():
                _swap(target, work, earlier, written)
            else:
                _write_manifest(staged, written)
                staged.rename(target)
        finally:
            shutil.rmtree(work, ignore_errors=True)


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = " Is it open in another program?" if isinstance(error, PermissionError) else ""
        raise ActiveLocError(f"Cannot write {path}: {error.strerror or error}.{hint}") from error


def _temporary_name() -> str:
    return f".activeloc-{secrets.token_hex(6)}"


def _check_replaceable(target: Path) -> None:
    if target.is_dir():
        raise ActiveLocError(f"{target} is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        raise ActiveLocError(f"{target} is not an ordinary file. Choose another name.")
    is_project = target.suffix.lower() in (".activeloc", ".activeloc-wal", ".activeloc-shm")
    if target.exists() and not is_project:
        with target.open("rb") as file:
            is_project = file.read(16) == b"SQLite format 3\0"
    if is_project:
        raise ActiveLocError(f"{target} is the name of a project file. Choose another name.")


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def _write_manifest(folder: Path, *listings: dict[str, str]) -> None:
    with atomic_file(folder / MANIFEST) as temporary:
        entries = [entry for listing in listings for entry in listing.items()]
        temporary.write_text(json.dumps({"files": entries}), encoding="utf-8")


def _is_inside(folder: Path, name: str) -> bool:
    """False for a name that leaves the folder by `..`, a drive or a link."""
    return (
        ".." not in Path(name).parts and folder in (file := folder / name).parents and file.resolve() == file
    )


def _earlier_files(folder: Path) -> dict[str, str]:
    """What is left of the last export. A file edited since then is somebody's work, and stops this one."""
    try:
        listed = {
            (str(name), str(digest)) for name, digest in json.loads((folder / MANIFEST).read_bytes())["files"]
        }
    except (FileNotFoundError, ValueError, TypeError, KeyError, RecursionError):
        return {}
    present = [name for name, _ in listed if _is_inside(folder, name) and (folder / name).is_file()]
    earlier = {name: _digest(folder / name) for name in sorted(present)}
    for name, digest in earlier.items():
        if (name, digest) not in listed:
            raise ActiveLocError(
                f"{folder / name} has been edited since it was exported. Choose another folder, or move it."
            )
    return earlier


def _swap(target: Path, work: Path, earlier: dict[str, str], written: dict[str, str]) -> None:
    for name in written.keys() - earlier.keys():
        if not _is_inside(target, name) or (target / name).exists():
            raise ActiveLocError(
                f"{target / name} is in the way, and no export wrote it. Choose another folder, or move it."
            )
    # Both lists stand while files move, so that the next export can clear up after a power cut.
    _write_manifest(target, earlier, written)
    moves = [(target / name, work / f"old-{number}") for number, name in enumerate(earlier)]
    moves += [(work / "new" / name, target / name) for name in written]
    done = 0
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.replace(destination)
            done += 1
    except BaseException:
        for source, destination in reversed(moves[:done]):
            destination.replace(source)
        raise
    _write_manifest(target, written)
    emptied = {parent for name in earlier for parent in Path(name).parents[:-1]}
    for folder in sorted(emptied, reverse=True):
        with suppress(OSError):  # Not empty.
            (target / folder).rmdir()
