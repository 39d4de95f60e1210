"""Where a project file goes when the user has not said."""

from __future__ import annotations

import hashlib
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
    beside = images.parent / f"{images.name}{SUFFIX}"
    if beside.is_file() or (_is_writable(images.parent) and not _is_temporary(images)):
        return beside
    return data_folder() / f"{images.name}-{hashlib.sha256(bytes(images)).hexdigest()[:8]}{SUFFIX}"


def results_place(project: Path, images: Path | None) -> Path:
    """What saved files are named after. It lies beside the images if the project is in the data folder."""
    if images is None or project.parent != data_folder():
        return project
    is_usable = _is_writable(images.parent) and not _is_temporary(images.resolve())
    return (images.parent if is_usable else platformdirs.user_documents_path()) / f"{images.name}{SUFFIX}"


def unused_path(path: Path) -> Path:
    """`path`, or the first of `name-2`, `name-3`... that is free."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(other for other in numbered if not other.exists()) if path.exists() else path


def _is_writable(folder: Path) -> bool:
    try:  # permissions do not tell on Windows or on network drives
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _is_temporary(path: Path) -> bool:
    return path.is_relative_to(Path(tempfile.gettempdir()).resolve())
