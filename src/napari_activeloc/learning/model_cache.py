"""Models with their training examples, in this computer's cache folder. Any of them can be made again."""

from __future__ import annotations

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

import platformdirs

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats import atomic_file

logger = logging.getLogger(__name__)

MOST_BYTES = 2**30
"""Beyond this, those that were used longest ago go."""


def cached_model(summary: bytes) -> bytes | None:
    """The whole model that goes with this one without its examples."""
    with suppress(OSError):
        path = _path_of(summary)
        data = path.read_bytes()
        path.touch()
        return data
    return None


def cache_model(summary: bytes, whole: bytes, replaces: bytes | None) -> None:
    try:
        path = _path_of(summary)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_file(path) as temporary:
            temporary.write_bytes(whole)
        if replaces not in (None, summary):
            _path_of(replaces).unlink(missing_ok=True)
        kept = 0
        for each in sorted(path.parent.glob("*.safetensors"), key=lambda each: -each.stat().st_mtime):
            kept += each.stat().st_size
            if kept > MOST_BYTES and each != path:
                each.unlink()
    except (OSError, ActiveLocError) as error:
        logger.info("A model could not be cached, and will be made again: %s", error)


def _path_of(summary: bytes) -> Path:
    name = hashlib.sha256(summary).hexdigest()
    return platformdirs.user_cache_path("napari-activeloc") / "models" / f"{name}.safetensors"
