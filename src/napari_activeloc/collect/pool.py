"""The folder of collected images and its table of credits."""

from __future__ import annotations

import hashlib
import io
import os
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from PIL import Image

from napari_activeloc.collect.services import Commons, Flickr, Photo
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.formats import atomic_file, read_table, write_table

CREDITS = "credits.csv"
_COLUMNS = ("file", *Photo._fields)
_SUFFIXES = {"JPEG": ".jpg", "PNG": ".png", "WEBP": ".webp"}


@dataclass
class Collected:
    total: int = 0
    added: int = 0
    duplicates: int = 0
    broken: int = 0


def collect(
    service: Commons | Flickr,
    keyword: str,
    folder: str | os.PathLike[str],
    count: int = 200,
    since: date | None = None,
    until: date | None = None,
    progress: Progress = silent,
) -> Collected:
    """Add images until the folder has `count` from searches. One that was deleted is not fetched again."""
    if not keyword.strip():
        raise ActiveLocError("Give a word to search for.")
    folder, columns, rows = Path(folder).expanduser(), list(_COLUMNS), []
    if (folder / CREDITS).exists():
        table = read_table(folder / CREDITS, _COLUMNS)
        columns, rows = table.columns, list(table)
    sources, names = {row["source"] for row in rows}, {row["file"] for row in rows}
    result = Collected(sum((folder / name).is_file() for name in names))
    photos = service.search(keyword, since, until)
    try:
        while result.total < count and (photo := next(photos, None)):
            progress(result.total / count)
            if photo.source in sources:
                continue
            data = service.web.download(photo.url)
            if data is None or (name := _name_for(data)) is None:
                result.broken += 1
            elif name in names:
                result.duplicates += 1
            else:
                with atomic_file(folder / name) as temporary:
                    temporary.write_bytes(data)
                rows.append({"file": name, **photo._asdict()})
                write_table(folder / CREDITS, columns, ([row.get(c) for c in columns] for row in rows))
                names.add(name)
                result.total, result.added = result.total + 1, result.added + 1
            sources.add(photo.source)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise ActiveLocError(
            f"The service's answer is not as it documents ({type(error).__name__})."
        ) from error
    return result


def _name_for(data: bytes) -> str | None:
    """From the pixels, so that copies share it and no name comes from outside. None for a broken file."""
    try:
        with Image.open(io.BytesIO(data), formats=list(_SUFFIXES)) as picture:
            return hashlib.sha256(picture.tobytes()).hexdigest()[:16] + _SUFFIXES.get(
                picture.format or "", ".jpg"
            )
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
