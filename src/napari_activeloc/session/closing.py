"""Closing a project without holding up the window: saving its models can take seconds."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from pathlib import Path

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.project import Project

logger = logging.getLogger(__name__)

_PATIENCE_S = 0.05
"""A small project is closed within this time, and so is free at once for a script that goes on."""
_closing: dict[Path, threading.Thread] = {}
"""Shared by all docks, since a project that one has closed may be opened in the next."""


def close_in_background(project: Project, on_failure: Callable[[str], object]) -> None:
    """Python waits for this before it exits. `on_failure` is called in the background."""
    key = project.path.resolve()

    def close() -> None:
        try:
            project.close()
            logger.info("Closed %s", key)
        except ActiveLocError as error:
            logger.warning("%s", error)
            on_failure(str(error))
        finally:
            _closing.pop(key, None)

    thread = threading.Thread(target=close, name="activeloc-closing")
    _closing[key] = thread
    thread.start()
    thread.join(_PATIENCE_S)


def wait_until_closed(path: Path) -> None:
    thread = _closing.get(path.expanduser().resolve())
    if thread is not None:
        thread.join()
