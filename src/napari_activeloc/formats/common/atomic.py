"""Writing that either happens whole or leaves everything as it was."""

from __future__ import annotations

import errno
import hashlib
import json
import logging
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats.common.overwriting import check_destination, check_replacement
from napari_activeloc.images import EXPORT_MARKER

logger = logging.getLogger(__name__)

MANIFEST = EXPORT_MARKER
"""Lists the files that an export wrote in its folder, with their digests."""

Digests = dict[str, str]
"""By each file's path within the folder."""


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary path to write to. It replaces `path` if the block ends without an error.

    It never replaces an image, a video, a project, or any file of another kind than the new one.
    """
    with _writing(path):
        target = Path(path).expanduser().resolve()
        check_destination(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(_temporary_name() + target.suffix)
        try:
            yield temporary
            check_replacement(target, temporary)
            _replace(target, temporary)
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
        scratch = (target if target.exists() else target.parent) / _temporary_name()
        staged = scratch / "new"
        staged.mkdir(parents=True)
        try:
            yield staged
            files = sorted(file for file in staged.rglob("*") if file.is_file())
            written = {file.relative_to(staged).as_posix(): _digest(file) for file in files}
            if target.exists():
                _swap(target, scratch, earlier, written)
            else:
                _write_manifest(staged, written)
                staged.rename(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = " Is it open in another program?" if isinstance(error, PermissionError) else ""
        raise ActiveLocError(f"Cannot write {path}: {error.strerror or error}.{hint}") from error


def _temporary_name() -> str:
    return f".activeloc-{secrets.token_hex(6)}"


def _replace(target: Path, temporary: Path) -> None:
    """Network shares may offer neither flushing nor permissions. The file is written all the same."""
    with temporary.open("r+b") as file:
        try:
            os.fsync(file.fileno())
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
                raise
    if target.exists():
        try:
            shutil.copymode(target, temporary)
        except OSError as error:
            logger.info("The permissions of %s cannot be kept: %s", target, error)
    temporary.replace(target)


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def _write_manifest(folder: Path, *listings: Digests) -> None:
    entries = [entry for listing in listings for entry in listing.items()]
    temporary = folder / _temporary_name()
    try:
        temporary.write_text(json.dumps({"files": entries}), encoding="utf-8")
        _replace(folder / MANIFEST, temporary)
    finally:
        temporary.unlink(missing_ok=True)


def _is_inside(folder: Path, name: str) -> bool:
    """False for a name that leaves the folder by `..`, a drive or a link."""
    file = folder / name
    return ".." not in Path(name).parts and folder in file.parents and file.resolve() == file


def _earlier_files(folder: Path) -> Digests:
    """What is left of the last export. A file edited since then is somebody's work, and stops this one."""
    try:
        entries = json.loads((folder / MANIFEST).read_bytes())["files"]
        listed = {(str(name), str(digest)) for name, digest in entries}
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


def _swap(target: Path, scratch: Path, earlier: Digests, written: Digests) -> None:
    """Moves the earlier files out to `scratch` and the new ones in, or on any error moves all back."""
    for name in written.keys() - earlier.keys():
        if not _is_inside(target, name) or (target / name).exists():
            raise ActiveLocError(
                f"{target / name} is in the way, and no export wrote it. Choose another folder, or move it."
            )
    # Both lists stand while files move, so that the next export can clear up after a power cut.
    _write_manifest(target, earlier, written)
    moves = [(target / name, scratch / f"old-{number}") for number, name in enumerate(earlier)]
    moves += [(scratch / "new" / name, target / name) for name in written]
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
