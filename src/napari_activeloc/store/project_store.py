"""The open file and the open images, joined: what every part of a project works on."""

from __future__ import annotations

import logging
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import shapely

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.events import ProjectEvents
from napari_activeloc.core.regions import NOWHERE, open_at_borders, padded
from napari_activeloc.core.work import NO_WORK, FrameWork
from napari_activeloc.core.working_area import WorkingArea
from napari_activeloc.images import Frames, Layout
from napari_activeloc.images.look import Look, look_of
from napari_activeloc.images.tissue import Tissue, find_tissue
from napari_activeloc.settings import Settings, validate
from napari_activeloc.store.annotations import CONDITION, Annotations, ObjectClass
from napari_activeloc.store.area_table import AreaTable, StoredArea
from napari_activeloc.store.database import Database
from napari_activeloc.store.frame_index import FrameIndex, LostFrame
from napari_activeloc.store.history import Change, History
from napari_activeloc.store.model_store import ModelStore
from napari_activeloc.store.scan_store import ScanStore

logger = logging.getLogger(__name__)

SEARCHED_UNASKED = 2000
"""Looking for moved images reads every file. In a larger collection that waits for `relink`."""


_KEPT_TISSUES = 16


class ProjectStore:
    """A project's tables, settings and images. Frames go by their numbers here."""

    def __init__(self, database: Database, frames: Frames, accept_changed: bool = False) -> None:
        self.database = database
        self.events = ProjectEvents()
        self.history = History(database, self._announce)
        self.annotations = Annotations(database, self.history)
        self.area_table = AreaTable(database, self.history)
        self.model_store = ModelStore(database)
        self.scan_store = ScanStore(database)
        self.settings = validate(Settings, database.setting("settings"))
        self.unreadable: dict[int, str] = {}
        """Frames that were passed over, and why."""
        self._announced_classes = self.annotations.classes()
        self._announced_areas = self.area_table.ids()
        self.use_frames(frames, accept_changed, search=len(frames) <= SEARCHED_UNASKED)

    def use_frames(self, frames: Frames, accept_changed: bool = False, search: bool = True) -> None:
        frame_index = FrameIndex(self.database, frames)
        if frame_index.lost:
            worked_on = set(self.history.frame_revisions())
            if search:
                frame_index.find_moved(worked_on | self.annotations.factor(CONDITION).keys())
            if accept_changed:
                frame_index.accept_changed(worked_on)
            if not self._is_same_place(frames) and worked_on and not frame_index.numbers(worked_on):
                raise ActiveLocError(
                    "None of the annotated images is among those given. If they are the same images, "
                    "edited or saved anew under the same names, accept changed images."
                )
        source_spec = frames.source_spec(self.database.path.parent)
        if frame_index.has_changes or source_spec != self.database.setting("images"):
            with self.database.transaction():
                frame_index.save()
                self.database.set_setting("images", source_spec)
                self.database.set_setting("root", frames.root and str(frames.root))
        self.frames = frames
        self._tissues = lru_cache(_KEPT_TISSUES)(partial(find_tissue, frames))
        self._look = cache(partial(look_of, frames))
        self.frame_index = frame_index
        asked = Layout.model_validate(source_spec["layout"])
        axes = asked.axes if frames.root else None
        self.asked_layout = Layout(axes=axes, z=asked.z, ordered=asked.ordered, names=asked.names)
        """The user's choices that hold for other files of the same kind."""
        self.unreadable.clear()

    def lost(self) -> list[LostFrame]:
        worked_on = self.history.frame_revisions() if self.frame_index.lost else {}
        return [frame for frame in self.frame_index.lost if frame.id in worked_on]

    def configure(self, **changes: Any) -> None:
        with self.database.transaction():
            self._set_settings(self.settings.changed(**changes))

    def take_model_settings(self, other: Settings, own_thresholds: Mapping[int, float]) -> None:
        """Those on which another project's proposals depend. Its thresholds go by our class ids."""
        with self.database.transaction():
            settings = self.settings.changed(
                **other.model_dump(include={"detector", "seed", "channels"}), own_thresholds=own_thresholds
            )
            parameters = {
                name: other.parameters.get(name, {}) for name in {*other.detectors, *other.parameters}
            }
            self._set_settings(settings.model_copy(update={"parameters": settings.parameters | parameters}))

    def frame(self, number: int) -> int:
        """The number, checked."""
        with suppress(TypeError):
            if 0 <= operator.index(number) < len(self.frames):
                return int(number)
        raise ActiveLocError(f"There is no frame {number!r}: frames go from 0 to {len(self.frames) - 1}.")

    def frame_size(self, frame: int) -> tuple[int, int]:
        """(width, height)"""
        info = self.frames.info(self.frame(frame))
        return info.width, info.height

    def whole_frame(self, frame: int) -> Edges:
        width, height = self.frame_size(frame)
        return 0.0, 0.0, float(width), float(height)

    def shown_name(self, frame: int) -> str:
        return f"frame {frame}" if self.settings.hide_names else self.frames.name(frame)

    def object_class(self, label: str | None) -> ObjectClass:
        """The class of that name, or the first."""
        classes = self.annotations.classes()
        for object_class in classes:
            if label in (None, object_class.name):
                return object_class
        names = ", ".join(each.name for each in classes)
        raise ActiveLocError(f"There is no class {label!r}. The classes are: {names}.")

    def class_names(self) -> dict[int, str]:
        """By id, in the order of the classes."""
        return {each.id: each.name for each in self.annotations.classes()}

    def work(self, frame: int, region: Edges | None = None, imported: bool = True) -> FrameWork:
        """With a region, only the boxes and rejections centred in it are read. `NOWHERE` gives the checks."""
        id = self.frame_index.id(self.frame(frame))
        if id is not None and region is not None and region != NOWHERE:
            region = open_at_borders(region, self.frame_size(frame))
        work = NO_WORK if id is None else self.annotations.work(id, region, imported)
        if id is not None and work.imported_predictions:
            imported_boxes = self._with_verdicts(id, self._over_threshold(work.imported_predictions))
            work = work._replace(imported_predictions=imported_boxes)
        return work._replace(area=working_area(self.areas(frame)))

    def work_around(self, frame: int, region: Edges | None) -> FrameWork:
        """With all the boxes that could answer a candidate which is centred in the region."""
        if region is None:
            return self.work(frame)
        largest = max((sizes.max() for sizes in self.annotations.latest_sizes().values()), default=0)
        return self.work(frame, padded(region, 2 * float(largest)))

    def imported_classes(self, frame: int) -> set[str]:
        """Those that have imported predictions in the frame."""
        id = self.frame_index.id(frame)
        ids = set() if id is None else self.annotations.imported_classes(id)
        return {name for id, name in self.class_names().items() if id in ids} if ids else set()

    @property
    def look(self) -> Look:
        return self._look()

    def tissue(self, frame: int) -> Tissue | None:
        return self._tissues(frame) if self.settings.find_tissue else None

    def counted_shape(self, frame: int) -> shapely.Geometry:
        """The part of a frame that densities refer to: its tissue, if it has any, within the areas."""
        shape = working_area(self.areas(frame)).within(self.whole_frame(frame))
        tissue = self.tissue(frame)
        return shape if tissue is None else shapely.intersection(shape, tissue.outline).buffer(0)

    def areas(self, frame: int, at_edit: int | None = None) -> list[StoredArea]:
        """Those that hold for this frame, or that did after an earlier edit."""

        def holds(stored: StoredArea) -> bool:
            if stored.area.scope != "sequence":
                return True
            return self.frames.sequence(frame) == self.frame_index.sequence(stored.frame_id)

        return list(filter(holds, self.area_table.reaching(self.frame_index.id(frame), at_edit)))

    def readable_frame(self, frame_id: int) -> int | None:
        """The number of a stored frame, unless its image is lost or has proved unreadable."""
        frame = self.frame_index.number(frame_id)
        return None if frame in self.unreadable else frame

    @contextmanager
    def noting_unreadable(self, frame: int) -> Iterator[None]:
        """Remember the frame if it cannot be read, so that later work passes over it."""
        try:
            yield
        except UnreadableImageError as error:
            logger.info("Passing over frame %d: %s", frame, error)
            self.unreadable[frame] = str(error)
            raise

    @contextmanager
    def skipping_unreadable(self, frame: int) -> Iterator[None]:
        with suppress(UnreadableImageError), self.noting_unreadable(frame):
            yield

    def worked_frames(self) -> list[int]:
        return self.frame_index.numbers(self.history.frame_revisions())

    def checked_frames(self, label: str | None = None) -> list[int]:
        classes = self.annotations.classes() if label is None else [self.object_class(label)]
        return self.frame_index.numbers(self.annotations.checked_frames(classes))

    def open_frames(self) -> np.ndarray:
        """Those still to be checked, as far as they can be read."""
        is_open = np.ones(len(self.frames), bool)
        is_open[[*self.checked_frames(), *self.unreadable]] = False
        return np.flatnonzero(is_open)

    def _with_verdicts(self, frame_id: int, boxes: list[Box]) -> list[Box]:
        verdicts = self.scan_store.verdicts(frame_id)
        names = self.class_names()
        kept = []
        for box in boxes:
            if (verdict := verdicts.get(box.id or 0)) is None:
                kept.append(box)
            elif verdict.is_kept:
                kept.append(
                    replace(
                        box, label=names.get(verdict.class_id, box.label), probability=verdict.probability
                    )
                )
        return kept

    def _over_threshold(self, imported: list[Box]) -> list[Box]:
        """Only a threshold that was set by hand applies. One that was fitted is about our own scores."""
        settings = self.settings
        fixed = settings.fixed_threshold if settings.threshold == "fixed" else -np.inf
        least = {name: settings.own_thresholds.get(id, fixed) for id, name in self.class_names().items()}
        return [box for box in imported if box.score is None or box.score >= least.get(box.label, fixed)]

    def _is_same_place(self, frames: Frames) -> bool:
        return frames.root is not None and str(frames.root) == self.database.setting("root")

    def _set_settings(self, settings: Settings) -> None:
        if settings.channels != self.settings.channels:  # a frame may have been refused for one of them
            self.unreadable.clear()
        self.database.set_setting("settings", settings.model_dump(mode="json"))
        self.settings = settings
        self.database.after_commit(self.events.settings.emit)
        self.database.after_rollback(self._reload_settings)

    def _reload_settings(self) -> None:
        self.settings = validate(Settings, self.database.setting("settings"))
        self.events.settings.emit()

    def _announce(self, change: Change) -> None:
        classes = self.annotations.classes()
        if classes != self._announced_classes:
            self._announced_classes = classes
            self.events.classes.emit()
        areas = self.area_table.ids()
        if areas != self._announced_areas:
            self._announced_areas = areas
            self.events.areas.emit()
        self.events.work.emit(self.frame_index.numbers(change.frames))


def working_area(areas: Sequence[StoredArea]) -> WorkingArea:
    return WorkingArea(
        included=tuple(stored.area.outline for stored in areas if not stored.area.ignored),
        ignored=tuple(stored.area.outline for stored in areas if stored.area.ignored),
    )
