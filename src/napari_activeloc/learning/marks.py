"""The user's work in the form in which it is taught: by class, and by frame or checked region."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import (
    Bounds,
    Edges,
    as_edges,
    bounds_of,
    intersection,
    overlaps_any,
    stack_bounds,
)
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.core.regions import centred_in
from napari_activeloc.core.work import FrameWork
from napari_activeloc.core.working_area import EVERYWHERE, WorkingArea, has_area
from napari_activeloc.inference.proposals import ClassPairs, same_objects
from napari_activeloc.store.project_store import ProjectStore

Part = tuple[int, Edges | None]
"""A frame's id and one of its checked regions. None is the whole frame, or what its regions leave of it."""

NESTING = "nested classes"
"""The note that lists what the user has said, as (class id, class id, whether they nest)."""
_OVERLAPPING_SHARE = 0.5
_FEWEST_OVERLAPPING = 3
"""Otherwise two classes nest once this share of the rarer one's boxes overlap, and too many for a slip."""


class Marks(NamedTuple):
    """What the user has said about one class in one part of a frame."""

    frame_id: int
    objects: tuple[Bounds, ...] = ()
    unsure: tuple[Bounds, ...] = ()
    rejected: tuple[Bounds, ...] = ()
    """Only in a draft. Elsewhere all that is not boxed is background, and a rejection may be a poor fit."""
    complete: bool = False
    """Whether every object in the part is boxed. Otherwise it is a draft."""
    region: Edges | None = None
    answered: bool = False
    """Whether it holds answers to the detector's candidates."""
    area: WorkingArea = EVERYWHERE
    """Nothing outside it is taught."""
    joint: tuple[tuple[int, Marks], ...] = ()
    """For a model of several classes: each one's kind and marks.

    The fields above are then of all together.
    """

    @classmethod
    def of_kinds(cls, by_kind: Mapping[int, Marks]) -> Marks:
        """Of one part. Those of kind 0 alone stay as they are."""
        first, *others = parts = list(by_kind.values())
        if not others and 0 in by_kind:
            return first
        return first._replace(
            objects=tuple(each for part in parts for each in part.objects),
            unsure=tuple(each for part in parts for each in part.unsure),
            rejected=tuple(each for part in parts for each in part.rejected),
            complete=any(part.complete for part in parts),
            answered=any(part.answered for part in parts),
            joint=tuple(by_kind.items()),
        )

    @property
    def by_kind(self) -> dict[int, Marks]:
        return dict(self.joint) or {0: self}

    def of_kind(self, kind: int) -> Marks:
        return self.by_kind.get(kind) or Marks(self.frame_id, region=self.region, area=self.area)

    @property
    def part(self) -> Part:
        return self.frame_id, self.region

    @property
    def teaches(self) -> bool:
        return bool(self.complete or self.objects or self.rejected)

    def extends(self, taught: Marks) -> bool:
        """Whether all that `taught` said is still true."""
        if self.area != taught.area:
            return False
        if self.joint or taught.joint:
            return all(self.of_kind(kind).extends(each) for kind, each in taught.by_kind.items())
        if taught.complete:
            return self.complete and (self.objects, self.unsure) == (taught.objects, taught.unsure)
        return {*taught.objects} <= {*self.objects} and {*taught.rejected} <= {*self.rejected}

    def adds_to(self, taught: Marks) -> bool:
        if self.joint or taught.joint:
            return any(each.adds_to(taught.of_kind(kind)) for kind, each in self.by_kind.items())
        if taught.complete:
            return False
        return self.complete or (self.objects, self.rejected) != (taught.objects, taught.rejected)


MarksByPart = dict[Part, Marks]


class WorkSummary(NamedTuple):
    """All that the models depend on, in one state of the user's work."""

    revision: int
    marks: Mapping[int, MarksByPart]
    """By class id, in the order of their last edits."""
    overlapping_classes: ClassPairs
    separate_classes: ClassPairs
    """Those that the user has said do not nest."""
    in_hand: int | None
    """The id of the frame that the user is correcting."""


class _FrameSummary(NamedTuple):
    """One frame's share of a `WorkSummary`. Classes go by id."""

    revision: int | None
    marks: dict[int, list[Marks]]
    overlaps: dict[tuple[int, int], tuple[int, int]]
    """For two classes with boxes here: how many lie on one another, and how many could."""


class WorkReader:
    """Summarises the user's work, reading only the frames that have changed. Any thread may use it."""

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self._frames: dict[int, _FrameSummary] = {}
        self._latest: WorkSummary | None = None

    def summary(self, progress: Progress = silent) -> WorkSummary:
        summary = self._latest
        # An edit that comes in while it is being read makes it go round again.
        while summary is None or summary.revision != self._store.history.revision:
            summary = self._summarise(progress)
        self._latest = summary
        return summary

    def _summarise(self, progress: Progress) -> WorkSummary:
        history = self._store.history
        with self._store.database.snapshot():
            revision = history.revision
            frame_revisions = history.frame_revisions()
            names = self._store.class_names()
            in_hand = history.in_hand()
            decided = self._store.annotations.note(NESTING) or []
        marks: dict[int, MarksByPart] = {id: {} for id in names}
        overlapping: Counter[tuple[int, int]] = Counter()
        possible: Counter[tuple[int, int]] = Counter()
        for frame_id, frame_revision in frame_revisions.items():
            frame = self._frames.get(frame_id)
            if frame is None or frame.revision != frame_revision:
                progress(0)
                frame = self._frames[frame_id] = self._summarise_frame(frame_id)
            for class_id in frame.marks.keys() & names.keys():
                marks[class_id].update((each.part, each) for each in frame.marks[class_id])
            for pair, counts in frame.overlaps.items():
                overlapping[pair] += counts[0]
                possible[pair] += counts[1]
        nests = {
            pair: count >= max(_OVERLAPPING_SHARE * possible[pair], _FEWEST_OVERLAPPING)
            for pair, count in overlapping.items()
        }
        for first, second, does_nest in decided:
            nests[first, second] = nests[second, first] = does_nest
        separate = {pair for a, b, _ in decided for pair in ((a, b), (b, a)) if not nests[pair]}

        def named(pairs: Iterable[tuple[int, int]]) -> ClassPairs:
            return frozenset((names[a], names[b]) for a, b in pairs if {a, b} <= names.keys())

        nested = named(pair for pair in nests if nests[pair])
        return WorkSummary(revision, marks, nested, named(separate), in_hand.frame_id if in_hand else None)

    def _summarise_frame(self, frame_id: int) -> _FrameSummary:
        with self._store.database.snapshot():
            revision = self._store.history.frame_revision(frame_id)
            frame = self._store.frame_index.number(frame_id)
            if frame is None:
                work = self._store.annotations.work(frame_id, imported=False)
            else:
                work = self._store.work(frame, imported=False)
            names = self._store.class_names()
            # Clearing the proposals away says nothing about each of them.
            dismissed = self._store.annotations.dismissed(frame_id) if work.rejected else set()
        work = work._replace(rejected=[box for box in work.rejected if box.edges not in dismissed])
        marks = {
            id: list(_marks_of(work, label, frame_id)) for id, label in names.items() if work.has_marks(label)
        }
        certain = work.in_area(box for box in work.boxes if not box.unsure)
        objects = {id: bounds_of(box for box in certain if box.label == names[id]) for id in marks}
        objects = {id: bounds for id, bounds in objects.items() if len(bounds)}
        return _FrameSummary(revision, marks, _count_overlaps(objects))


def _count_overlaps(objects: dict[int, np.ndarray]) -> dict[tuple[int, int], tuple[int, int]]:
    if len(objects) < 2:
        return {}
    bounds = stack_bounds(objects.values())
    classes = np.repeat(list(objects), [len(each) for each in objects.values()])
    first, second = same_objects(bounds, bounds)
    counts = Counter(zip(classes[first].tolist(), classes[second].tolist(), strict=True))
    return {
        (a, b): (counts[a, b], min(len(objects[a]), len(objects[b])))
        for a in objects
        for b in objects
        if a != b
    }


def _marks_of(work: FrameWork, label: str, frame_id: int) -> Iterator[Marks]:
    """Each checked region, then the rest of the frame, as far as they teach anything."""
    boxes = [box for box in work.boxes if box.label == label]
    bounds = bounds_of(boxes)
    is_unsure = np.array([box.unsure for box in boxes], bool) | ~work.area.holds(bounds[:, :4])
    objects = bounds[~is_unsure]
    unsure = bounds[is_unsure]
    rejected = bounds_of(work.in_area(box for box in work.rejected if box.label == label))
    # A box drawn where another was rejected overrules the rejection.
    rejected = rejected[~overlaps_any(rejected, bounds)]
    regions = work.checked_regions(label)

    for region in work.regions.get(label, []):
        area = EVERYWHERE if work.area.fills(region) else work.area
        if area.is_limited and not has_area(area.within(region)):
            continue
        window = as_edges(region)
        own = centred_in(objects, window)
        # Parts of objects that belong to another region must not pass for background.
        foreign = np.vstack([unsure, objects[~own]])
        foreign = foreign[intersection(foreign, window)[:, 0] > 0]
        yield Marks(frame_id, _rows(objects[own]), _rows(foreign), (), True, region, area=area)
    complete = label in work.checked and not len(regions)
    in_regions = centred_in(objects, regions)
    rest = Marks(
        frame_id,
        objects=_rows(objects[~in_regions]),
        unsure=_rows(np.vstack([unsure, objects[in_regions]])),
        rejected=() if complete else _rows(rejected[~centred_in(rejected, regions)]),
        complete=complete,
        answered=bool(len(rejected)) or any(box.origin == "accepted" for box in boxes),
        area=work.area,
    )
    if rest.teaches:
        yield rest


def _rows(bounds: np.ndarray) -> tuple[Bounds, ...]:
    """Without the NaN of a missing z extent, which would never equal itself."""
    return tuple(sorted(tuple(row[:4] if math.isnan(row[-1]) else row) for row in bounds.tolist()))
