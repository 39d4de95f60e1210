"""The projects that were opened last, remembered from one day to the next."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from psygnal import Signal
from pydantic import TypeAdapter

from napari_activeloc.project.places import data_folder
from napari_activeloc.session.scheduler import TaskGroup

logger = logging.getLogger(__name__)

_FILE_NAME = "recent-projects.json"
_REMEMBERED = 20
_PATHS = TypeAdapter(list[Path])


class RecentProjects:
    """A list in the user's data folder, which all napari windows share. Losing it loses no work."""

    changed = Signal()

    def __init__(self, tasks: TaskGroup) -> None:
        self.paths: list[Path] = []
        """Those that can be reached now, the latest first."""
        self._runner = tasks.runner()
        self._look_for(_read())

    def add(self, project: Path) -> None:
        paths = list(dict.fromkeys([project, *_read()]))[:_REMEMBERED]
        try:
            (data_folder() / _FILE_NAME).write_bytes(_PATHS.dump_json(paths))
        except (OSError, ValueError) as error:
            logger.warning("Cannot remember %s as a recent project: %s", project, error)
        self._look_for(paths)

    def _look_for(self, paths: list[Path]) -> None:
        """In the background, since a share that is not connected may take long to say so."""

        def done(present: list[Path]) -> None:
            self.paths = present
            self.changed.emit()

        self._runner.run(lambda _: list(filter(os.path.isfile, paths)), done)


def _read() -> list[Path]:
    try:
        return _PATHS.validate_json((data_folder() / _FILE_NAME).read_bytes())
    except (OSError, ValueError):
        return []
