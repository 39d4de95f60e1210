"""Where a project file goes when the user has not said."""

from __future__ import annotations

import hashlib
import secrets
import tempfile
from itertools import count
from pathlib import Path

import platformdirs

SUFFIX = ".activeloc"


def data_folder() -> Path:
    return platformdirs.user_data_path("napari-activeloc", appauthor=False, ensure_exists=True)


def default_path(images: Path) -> Path:
    """Beside the images or, if that place is read-only or temporary, in the user's data folder.

    The same images always give the same path, so a project that is there is the one to resume.
    """
    images = images.resolve()
    beside = images.parent / f"{_name_of(images)}{SUFFIX}"
    if beside.is_file() or (_is_writable(images.parent) and not _is_temporary(images)):
        return beside
    return data_folder() / f"{_name_of(images)}-{hashlib.sha256(bytes(images)).hexdigest()[:8]}{SUFFIX}"


def results_place(project: Path, images: Path | None) -> Path:
    """What saved files are named after. It lies beside the images if the project is in the data folder."""
    if images is None or project.parent != data_folder():
        return project
    is_usable = _is_writable(images.parent) and not _is_temporary(images.resolve())
    folder = images.parent if is_usable else platformdirs.user_documents_path()
    return folder / f"{_name_of(images)}{SUFFIX}"


def unused_path(path: Path) -> Path:
    """`path`, or the first of `name-2`, `name-3`... that is free."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(other for other in numbered if not other.exists()) if path.exists() else path


def _name_of(images: Path) -> str:
    """The root of a drive or share has no name of its own."""
    return images.name or "images"


def _is_writable(folder: Path) -> bool:
    """By trying, since permissions do not tell on Windows or on network drives."""
    # On Windows before Python 3.13, `tempfile` takes a refusal for a taken name, and tries others for hours.
    probe = folder / f"{SUFFIX}-{secrets.token_hex(6)}"
    try:
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError:
        return False
    return True


def _is_temporary(path: Path) -> bool:
    return path.is_relative_to(Path(tempfile.gettempdir()).resolve())
