"""The folder of collected images and its table of credits."""

from __future__ import annotations

import hashlib
import io
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from PIL import Image

from napari_activeloc.collect.client import RefusedError, ServiceError
from napari_activeloc.collect.service import ImageService, Photo
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.formats import atomic_file, read_table, write_table

logger = logging.getLogger(__name__)

CREDITS = "credits.csv"
_COLUMNS = ("file", *Photo._fields)
_SUFFIXES = {"JPEG": ".jpg", "PNG": ".png", "WEBP": ".webp"}
_MOST_FAILURES_IN_A_ROW = 10
"""Guessed. Fewer could be bad files that stop every run; more keep asking a service that has said no."""


@dataclass
class Collected:
    """What a run of `collect` did, in numbers of images."""

    total: int = 0
    """In the folder now, from this run and earlier ones."""
    added: int = 0
    duplicates: int = 0
    broken: int = 0
    unavailable: int = 0
    """Those that the service did not give this time. The next run asks for them again."""


class _ImageFolder:
    """The collected files and their credits. A deleted file keeps its row, so it is not fetched again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._columns = list(_COLUMNS)
        self._rows: list[dict[str, str]] = []
        if (path / CREDITS).exists():
            table = read_table(path / CREDITS, _COLUMNS)
            self._columns = table.columns  # with any that the user has added
            self._rows = list(table)
        self.sources = {row["source"] for row in self._rows}
        self.names = {row["file"] for row in self._rows}

    def count_files(self) -> int:
        return sum((self._path / name).is_file() for name in self.names)

    def add(self, name: str, data: bytes, photo: Photo) -> None:
        with atomic_file(self._path / name) as temporary:
            temporary.write_bytes(data)
        self._rows.append({"file": name, **photo._asdict()})
        cells = ([row.get(column) for column in self._columns] for row in self._rows)
        write_table(self._path / CREDITS, self._columns, cells)
        self.sources.add(photo.source)
        self.names.add(name)


def collect(
    service: ImageService,
    keyword: str,
    folder: str | os.PathLike[str],
    count: int = 200,
    since: date | None = None,
    until: date | None = None,
    progress: Progress = silent,
) -> Collected:
    """Add images until the folder has `count` from searches. One that was deleted is not fetched again.

    An image that the service does not give is skipped. It is an error when the service gives none.
    """
    if not any(character.isalnum() for character in keyword):
        raise ActiveLocError("Give a word to search for.")
    if since and until and since > until:
        raise ActiveLocError(f"The first day, {since}, is after the last, {until}.")
    pool = _ImageFolder(Path(folder).expanduser())
    result = Collected(total=pool.count_files())
    if result.total >= count:
        return result
    failures: list[ServiceError] = []  # since the last image that the service did give
    for photo in _search(service, keyword, since, until):
        progress(result.total / count)
        if photo.source in pool.sources:
            failures.clear()
            continue
        try:
            data = service.client.download(photo.url)
        except ServiceError as error:
            logger.info("Skipped %s: %s", photo.source, error)
            result.unavailable += 1
            failures.append(error)
            if len(failures) == _MOST_FAILURES_IN_A_ROW:
                raise ServiceError(
                    f"Stopped after {len(failures)} images in a row failed. {error}"
                ) from error
            continue
        if data is not None:
            failures.clear()
        _keep_if_new(pool, photo, data, result)
        if result.total == count:
            break
    _require_downloads(result, failures)
    return result


def _search(service: ImageService, keyword: str, since: date | None, until: date | None) -> Iterator[Photo]:
    try:
        yield from service.search(keyword, since, until)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise ServiceError(
            f"The service's answer is not as it documents ({type(error).__name__})."
        ) from error


def _keep_if_new(pool: _ImageFolder, photo: Photo, data: bytes | None, result: Collected) -> None:
    name = _file_name(data) if data else None
    if data is None or name is None:
        logger.info("Skipped %s: its file is gone or broken.", photo.source)
        result.broken += 1
    elif name in pool.names:
        logger.info("Skipped %s: it is a copy of %s.", photo.source, name)
        result.duplicates += 1
    else:
        pool.add(name, data, photo)
        logger.info("Saved %s as %s.", photo.source, name)
        result.added += 1
        result.total += 1


def _require_downloads(result: Collected, failures: list[ServiceError]) -> None:
    """A run that was refused, or that leaves the folder empty though the search had results, has failed."""
    if result.added:
        return
    for error in failures:
        if isinstance(error, RefusedError) or not result.total:
            raise ServiceError(f"No image could be downloaded. {error}") from error
    if result.broken and not result.total:
        raise ServiceError(f"No image could be downloaded. All {result.broken} files were gone or broken.")


def _file_name(data: bytes) -> str | None:
    """From the pixels, so that copies share it and no name comes from outside. None for a broken file."""
    try:
        with Image.open(io.BytesIO(data), formats=list(_SUFFIXES)) as picture:
            digest = hashlib.sha256(picture.tobytes()).hexdigest()
            # Pillow calls a JPEG that holds several pictures "MPO".
            return digest[:16] + _SUFFIXES.get(picture.format or "", ".jpg")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
