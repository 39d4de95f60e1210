"""Where a project's images are, and how they are read."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.images import Layout, reopen_frames, save_stack
from napari_activeloc.project.places import unused_path
from napari_activeloc.store.project_store import ProjectStore


class ImageProblem(NamedTuple):
    """An image that cannot be used, and why."""

    name: str
    cause: str


class Images:
    """A project's source of images. After a change here, frame numbers may differ."""

    def __init__(self, store: ProjectStore, array: Any) -> None:
        self._store = store
        self._array = array

    @property
    def source(self) -> Any:
        """What would give these images to another project."""
        frames = self._store.frames
        if frames.root is None:
            return self._array
        source_spec = self._store.database.setting("images")
        return (
            [frames.root / name for name in source_spec["names"]]
            if source_spec["kind"] == "list"
            else frames.root
        )

    def lost(self) -> list[ImageProblem]:
        """Annotated images that are "missing" or "changed". Their work is kept until they are relinked."""
        name = self._store.frames.root.name if self._store.frames.root else "the array"
        return [
            ImageProblem((file or name) + (f" [t={t} z={z}]" if t or z or not file else ""), cause)
            for _, (file, t, z), _, cause in self._store.lost()
        ]

    def unreadable(self) -> list[ImageProblem]:
        """Images that have been passed over since the project was opened."""
        frames = self._store.frames
        return [
            ImageProblem(frames.name(frame), cause) for frame, cause in sorted(self._store.unreadable.items())
        ]

    def relink(self, images: Any = None, accept_changed: bool = False) -> None:
        """Look at the images again, or at their new place, and find moved and renamed ones by their content.

        With `accept_changed`, an image whose content has changed takes the work done under its name.
        """
        self._reopen(images, {}, accept_changed)

    def set_layout(self, **changes: Any) -> None:
        """Change fields of the `Layout`. Axes, z and names are settled once there are boxes."""
        now = self._store.frames.layout
        wanted = Layout.model_validate(now.model_dump() | changes)
        changes_frames = (wanted.axes, wanted.z, wanted.names) != (now.axes, now.z, now.names)
        if changes_frames and self._store.history.frame_revisions():
            raise ActiveLocError(
                "The boxes were drawn with these axes and file names. Start a new project to change them."
            )
        self._reopen(None, wanted.model_dump(mode="json", include=set(changes)), False)
        if changes_frames:
            self._store.scan_store.clear()

    def save_pixels(self, path: str | os.PathLike[str] | None = None, progress: Progress = silent) -> Path:
        """Write an array's pixels as a TIFF, by default beside the project, and use that from now on."""
        self._store.database.require_writable()
        path = Path(path or unused_path(self._store.database.path.with_suffix(".tif")))
        save_stack(self._store.frames, path, progress)
        self.relink(path)
        return path

    def _reopen(self, images: Any, layout: dict[str, Any], accept_changed: bool) -> None:
        database = self._store.database
        before = self._store.frames
        source_spec = database.setting("images")
        source_spec["layout"] |= layout
        images = self._array if images is None else images
        frames = reopen_frames(source_spec, database.path.parent, images)
        self._store.use_frames(frames, accept_changed)
        self._array = images if frames.root is None else None
        before.close()
        database.after_commit(self._store.events.images.emit)
