"""Where a project's images are, and how they are read."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from napari_activeloc.errors import ActiveLocError
from napari_activeloc.frames import Layout, reopen_frames, save_stack
from napari_activeloc.progress import Progress, silent
from napari_activeloc.project.places import unused_path
from napari_activeloc.project.workspace import Workspace


class ImageProblem(NamedTuple):
    name: str
    cause: str


class Images:
    """After a change here, frame numbers may differ."""

    def __init__(self, workspace: Workspace, array: Any, changed: Callable[[], None]) -> None:
        self._workspace, self._array, self._changed = workspace, array, changed

    @property
    def source(self) -> Any:
        """What would give these images to another project."""
        frames = self._workspace.frames
        if frames.root is None:
            return self._array
        recipe = self._workspace.database.setting("images")
        return [frames.root / name for name in recipe["names"]] if recipe["kind"] == "list" else frames.root

    def lost(self) -> list[ImageProblem]:
        """Annotated images that are "missing" or "changed". Their work is kept until they are relinked."""
        name = self._workspace.frames.root.name if self._workspace.frames.root else "the array"
        return [
            ImageProblem((file or name) + (f" [t={t} z={z}]" if t or z or not file else ""), cause)
            for _, (file, t, z), _, cause in self._workspace.lost()
        ]

    def unreadable(self) -> list[ImageProblem]:
        """Images that have been passed over since the project was opened."""
        frames = self._workspace.frames
        return [
            ImageProblem(frames.name(frame), cause)
            for frame, cause in sorted(self._workspace.unreadable.items())
        ]

    def relink(self, images: Any = None, accept_changed: bool = False) -> None:
        """Look at the images again, or at their new place, and find moved and renamed ones by their content.

        With `accept_changed`, an image whose content has changed takes the work done under its name.
        """
        self._reopen(images, {}, accept_changed)

    def set_layout(self, **changes: Any) -> None:
        """Change fields of the `Layout`. Axes and z are settled once there are boxes."""
        now = self._workspace.frames.layout
        wanted = Layout.model_validate(now.model_dump() | changes)
        if (wanted.axes, wanted.z) != (now.axes, now.z) and self._workspace.history.revisions():
            raise ActiveLocError("The boxes were drawn with these axes. Start a new project to change them.")
        self._reopen(None, wanted.model_dump(mode="json", include=set(changes)), False)

    def save_pixels(self, path: str | os.PathLike[str] | None = None, progress: Progress = silent) -> Path:
        """Write an array's pixels as a TIFF, by default beside the project, and use that from now on."""
        self._workspace.database.require_writable()
        path = Path(path or unused_path(self._workspace.database.path.with_suffix(".tif")))
        save_stack(self._workspace.frames, path, progress)
        self.relink(path)
        return path

    def _reopen(self, images: Any, layout: dict[str, Any], accept_changed: bool) -> None:
        database, before = self._workspace.database, self._workspace.frames
        recipe = database.setting("images")
        recipe["layout"] |= layout
        images = self._array if images is None else images
        frames = reopen_frames(recipe, database.path.parent, images)
        self._workspace.use_frames(frames, accept_changed)
        self._array = images if frames.root is None else None
        self._changed()
        before.close()
