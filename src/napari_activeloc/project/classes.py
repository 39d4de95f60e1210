"""The kinds of object in a project."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from napari_activeloc.boxes import DEFAULT_LABEL, Box, bounds_of, overlaps_any
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.regions import common_regions
from napari_activeloc.core.work import FrameWork
from napari_activeloc.inference.proposals import same_objects
from napari_activeloc.learning.marks import NESTING
from napari_activeloc.learning.model_manager import ModelManager
from napari_activeloc.project.sorting import Sorting
from napari_activeloc.store.annotations import ObjectClass
from napari_activeloc.store.project_store import ProjectStore

MAX_CLASSES = 2000
MAX_NAME_LENGTH = 200
COLOURS = ("#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00", "#ffffff")
"""From Okabe and Ito's palette, which stays distinct with colour blindness."""
KEYS = tuple("123456789")


class Classes:
    """In the order in which they were made, which gives their numbers in exports. Changes can be undone.

    A project with no class named has one called "object". While that has no boxes, it takes the name
    of the first class that comes, so frames checked as empty count for that class.
    """

    def __init__(self, store: ProjectStore, model_manager: ModelManager, sorting: Sorting) -> None:
        self._sorting = sorting
        self._model_manager = model_manager
        self._store = store
        self._annotations = store.annotations
        self._history = store.history

    def __iter__(self) -> Iterator[ObjectClass]:
        return iter(self._annotations.classes())

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, name: str) -> ObjectClass:
        return self._store.object_class(name)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self]

    def add(self, name: str) -> None:
        """Frames checked so far become unchecked for this class: it may be in them."""
        self._require_new(name)
        with self._history.edit(f"add class {name}"):
            self.ensure([name])

    def ensure(self, names: Iterable[str]) -> None:
        """Add those that are new, as part of an edit."""
        wanted = dict.fromkeys(names)
        known = set(self.names)
        if len(known | wanted.keys()) > MAX_CLASSES:
            raise ActiveLocError(f"A project holds at most {MAX_CLASSES} classes.")
        for name in (name for name in wanted if name not in known):
            self._require_new(name)
            if DEFAULT_LABEL not in wanted and self._is_unnamed():
                self._annotations.put_class(self[DEFAULT_LABEL]._replace(name=name))
            else:
                self._add_class(name)

    def rename(self, name: str, new_name: str) -> None:
        self._require_new(new_name)
        with self._history.edit(f"rename class {name}"):
            self._annotations.put_class(self[name]._replace(name=new_name))

    def restyle(self, name: str, colour: str | None = None, key: str | None = None) -> None:
        """`colour` is #rrggbb. `key` is a digit from 1 to 9, or empty; a class that had it swaps keys."""
        styled = self[name]
        if colour is not None and not re.fullmatch("#[0-9a-fA-F]{6}", colour):
            raise ActiveLocError(f"A colour is written like #56b4e9, not {colour!r}.")
        if key and key not in KEYS:
            raise ActiveLocError(f"A class's key is a digit from 1 to 9, not {key!r}.")
        with self._history.edit(f"change class {name}"):
            for other in (other for other in self if key and other.key == key):
                self._annotations.put_class(other._replace(key=styled.key))
            self._annotations.put_class(
                styled._replace(colour=colour or styled.colour, key=styled.key if key is None else key)
            )

    def merge(self, name: str, into: str) -> None:
        """A frame stays checked only if it was checked for both. An object boxed in both is kept once."""
        source = self[name]
        target = self[into]
        if source == target:
            raise ActiveLocError("A class cannot be merged into itself.")
        if self._model_manager.has_borrowed(source.id) and not self._store.checked_frames():
            raise ActiveLocError(
                f"The model that this project started from tells {name!r} from {into!r}, and would "
                "find only one of them. Check a frame or two first, so that it can learn them as one."
            )
        with self._history.edit(f"merge class {name} into {into}"):
            for frame in {*self._annotations.frames_with(source), *self._annotations.frames_with(target)}:
                work = self._annotations.work(frame)
                moving = [box for box in work.boxes + work.imported_predictions if box.label == name]
                self._annotations.update_boxes(frame, [replace(box, label=into) for box in moving])
                self._annotations.delete_boxes(frame, _doubles(work.boxes, name, into))
                self._merge_checks(frame, work, name, into)
                self._merge_rejections(frame, work, name, into)
            self._annotations.delete_class(source)

    def split(self, name: str, into: Sequence[str]) -> None:
        """Its objects keep their places, and await one of the new classes.

        `questions.unsorted` asks for them.

        Until the user sorts an object, its class is a guess. Checked frames stay checked.
        """
        names = list(dict.fromkeys([into] if isinstance(into, str) else into))
        if len(names) < 2:
            raise ActiveLocError("Name at least two classes to split it into.")
        if not self._sorting.has_objects(self[name].name):
            raise ActiveLocError(f"The class {name!r} has no objects to sort yet.")
        with self._history.edit(f"split class {name}"):
            self._add_beside(name, [each for each in names if each != name])
            self._sorting.split(name, names)

    def _add_beside(self, name: str, new_names: Sequence[str]) -> None:
        """Classes for some of this one's objects. What was checked or rejected for it holds for them too."""
        if len(self) + len(new_names) > MAX_CLASSES:
            raise ActiveLocError(f"A project holds at most {MAX_CLASSES} classes.")
        with self._history.edit(f"split class {name}"):
            self._sorting.keep_proposals(name)
            for each in new_names:
                self._require_new(each)
                self._add_class(each)
            for frame in self._annotations.frames_with(self[name]):
                work = self._annotations.work(frame, imported=False)
                if name in work.checked:
                    self._annotations.set_checked(frame, {*work.checked, *new_names})
                rejected = [box for box in work.rejected if box.label == name]
                for each in new_names:
                    self._annotations.add_checked_regions(frame, each, work.regions.get(name, []))
                    self._annotations.add_rejections(frame, [replace(box, label=each) for box in rejected])

    def gate(self, name: str, new_name: str, ids: Collection[int]) -> None:
        """Move these objects of a class into a new one, such as those above some intensity."""
        wanted = set(map(int, ids))
        with self._history.edit(f"make class {new_name}"):
            self._add_beside(name, [new_name])
            for frame in self._annotations.frames_with(self[name]):
                work = self._annotations.work(frame)
                boxes = [box for box in work.boxes + work.imported_predictions if box.id in wanted]
                self._annotations.update_boxes(frame, [replace(box, label=new_name) for box in boxes])

    def nest(self, name: str, other: str) -> bool:
        """Whether one object can be boxed in both, as a cell and its nucleus are.

        Until `set_nesting` says, they nest if at least three boxes, and half of the rarer class, show it.
        """
        return (self[name].name, self[other].name) in self._model_manager.overlapping_classes()

    def set_nesting(self, name: str, other: str, nest: bool) -> None:
        """Otherwise each object is proposed in only one of the two."""
        if self[name] == self[other]:
            raise ActiveLocError("Choose two different classes.")
        with self._history.edit(f"change class {name}"):
            decided = self._annotations.note(NESTING) or []
            self._annotations.set_note(NESTING, [*decided, [self[name].id, self[other].id, bool(nest)]])

    def _merge_checks(self, frame: int, work: FrameWork, name: str, into: str) -> None:
        """What was checked for both stays checked."""
        if name in work.checked:
            return
        regions = work.regions.get(name, [])
        if into not in work.checked:
            regions = common_regions(regions, work.regions.get(into, []))
        self._annotations.set_checked(frame, work.checked - {into})
        self._annotations.delete_checked_regions(frame, into)
        self._annotations.add_checked_regions(frame, into, regions)

    def _merge_rejections(self, frame: int, work: FrameWork, name: str, into: str) -> None:
        """ "Not one of these" may have meant "one of those", unless both classes were rejected there."""
        ours = [box for box in work.rejected if box.label == into]
        agreed = overlaps_any(bounds_of(ours), bounds_of(box for box in work.rejected if box.label == name))
        self._annotations.delete_rejections(frame, into)
        self._annotations.add_rejections(frame, [box for box, both in zip(ours, agreed, strict=True) if both])

    def _add_class(self, name: str) -> None:
        """With the least used colour and the first free key."""
        classes = list(self)
        colour = min(COLOURS, key=[each.colour for each in classes].count)
        free_keys = [key for key in KEYS if key not in {each.key for each in classes}]
        self._annotations.add_class(name, colour, free_keys[0] if free_keys else "")

    def _is_unnamed(self) -> bool:
        return self.names == [DEFAULT_LABEL] and not self._annotations.has_boxes(self[DEFAULT_LABEL])

    def _require_new(self, name: str) -> None:
        if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME_LENGTH:
            raise ActiveLocError(
                f"A class needs a name of 1 to {MAX_NAME_LENGTH} characters, not {name!r:.60}."
            )
        if name in self.names:
            raise ActiveLocError(f"There is already a class {name!r}.")


def _doubles(boxes: list[Box], name: str, into: str) -> list[Box]:
    """One box of each object that both classes hold: the unsure one, or else the first class's."""
    moving = [box for box in boxes if box.label == name]
    staying = [box for box in boxes if box.label == into]
    rows, columns = same_objects(bounds_of(moving), bounds_of(staying))
    pairs = dict(zip(rows.tolist(), columns.tolist(), strict=True))
    return [staying[column] if staying[column].unsure else moving[row] for row, column in pairs.items()]
