"""The open file and the open images, joined: what every part of a project works on."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.work import NO_WORK, FrameWork
from napari_activeloc.images import Frames, Layout
from napari_activeloc.settings import Settings, checked
from napari_activeloc.store.annotations import Annotations, ObjectClass
from napari_activeloc.store.database import Database
from napari_activeloc.store.frame_index import FrameIndex, LostFrame
from napari_activeloc.store.history import History
from napari_activeloc.store.model_store import ModelStore

SEARCHED_UNASKED = 2000
"""Looking for moved images reads every file. In a larger collection that waits for `relink`."""


class ProjectStore:
    def __init__(self, database: Database, frames: Frames, accept_changed: bool = False) -> None:
        self.database = database
        self.history = History(database)
        self.annotations = Annotations(database, self.history)
        self.model_store = ModelStore(database)
        self.settings = checked(Settings, database.setting("settings"))
        self.unreadable: dict[int, str] = {}
        """Frames that were passed over, and why."""
        self.use_frames(frames, accept_changed, search=len(frames) <= SEARCHED_UNASKED)

    def use_frames(self, frames: Frames, accept_changed: bool = False, search: bool = True) -> None:
        frame_index = FrameIndex(self.database, frames)
        if frame_index.lost:
            worked_on = set(self.history.revisions())
            if search:
                frame_index.find_moved(worked_on)
            if accept_changed:
                frame_index.accept_changed(worked_on)
            if not self.is_same_place(frames) and worked_on and not frame_index.numbers(worked_on):
                raise ActiveLocError(
                    "None of the annotated images is among those given. If they are the same images, "
                    "edited or saved anew under the same names, accept changed images."
                )
        with self.database.transaction():
            frame_index.save()
            recipe = frames.source_spec(self.database.path.parent)
            if recipe != self.database.setting("images"):
                self.database.set_setting("images", recipe)
                self.database.set_setting("root", frames.root and str(frames.root))
        self.frames, self.frame_index = frames, frame_index
        asked = recipe["layout"]
        self.asked_layout = Layout(
            axes=asked["axes"] if frames.root else None, z=asked["z"], ordered=asked["ordered"]
        )
        """The user's choices that hold for other files of the same kind."""
        self.unreadable.clear()

    def is_same_place(self, frames: Frames) -> bool:
        return frames.root is not None and str(frames.root) == self.database.setting("root")

    def lost(self) -> list[LostFrame]:
        worked_on = self.history.revisions() if self.frame_index.lost else {}
        return [frame for frame in self.frame_index.lost if frame.id in worked_on]

    def configure(self, **changes: Any) -> None:
        settings = self.settings.changed(**changes)
        self.database.set_setting("settings", settings.model_dump(mode="json"))
        self.settings = settings

    def frame(self, number: int) -> int:
        """The number, checked."""
        with suppress(TypeError):
            if 0 <= operator.index(number) < len(self.frames):
                return int(number)
        raise ActiveLocError(f"There is no frame {number!r}: frames go from 0 to {len(self.frames) - 1}.")

    def shown_name(self, frame: int) -> str:
        return f"frame {frame}" if self.settings.hide_names else self.frames.name(frame)

    def kind(self, label: str | None) -> ObjectClass:
        """The class of that name, or the first."""
        kinds = self.annotations.classes()
        for kind in kinds:
            if label in (None, kind.name):
                return kind
        raise ActiveLocError(
            f"There is no class {label!r}. The classes are: {', '.join(k.name for k in kinds)}."
        )

    def work(self, frame: int) -> FrameWork:
        id = self.frame_index.id(self.frame(frame))
        return NO_WORK if id is None else self.annotations.work(id)

    @contextmanager
    def noting_unreadable(self, frame: int) -> Iterator[None]:
        """Remember the frame if it cannot be read, so that later work passes over it."""
        try:
            yield
        except UnreadableImageError as error:
            self.unreadable[frame] = str(error)
            raise

    @contextmanager
    def skipping_unreadable(self, frame: int) -> Iterator[None]:
        with suppress(UnreadableImageError), self.noting_unreadable(frame):
            yield

    def worked_frames(self) -> list[int]:
        return self.frame_index.numbers(self.history.revisions())

    def checked_frames(self, label: str | None = None) -> list[int]:
        kinds = self.annotations.classes() if label is None else [self.kind(label)]
        return self.frame_index.numbers(self.annotations.checked_frames(kinds))

    def open_frames(self) -> np.ndarray:
        """Those still to be checked, as far as they can be read."""
        is_open = np.ones(len(self.frames), bool)
        is_open[[*self.checked_frames(), *self.unreadable]] = False
        return np.flatnonzero(is_open)
