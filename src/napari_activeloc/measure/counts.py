"""Counts for each frame and class, and their summary for each condition."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_activeloc.boxes import centres
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.formats import write_table
from napari_activeloc.images import FrameInfo
from napari_activeloc.inference.proposals import one_class_each, unanswered
from napari_activeloc.learning.predictions import Predictions, PredictionView
from napari_activeloc.measure import counting
from napari_activeloc.measure.counting import Weighted
from napari_activeloc.measure.intervals import Interval, across
from napari_activeloc.measure.wells import Wells
from napari_activeloc.store.project_store import ProjectStore

Status = Literal["checked", "predicted", "outdated", "draft", "unseen"]
_WEAKEST_FIRST: tuple[Status, ...] = ("unseen", "draft", "outdated", "predicted", "checked")


@dataclass(frozen=True, slots=True)
class Count:
    """One class in one frame. A z stack has one row, under its first plane."""

    frame: int
    label: str
    count: float | None
    """Exact if checked, and an unbiased estimate if predicted. Otherwise None."""
    status: Status
    image: str
    well: str
    condition: str
    time_s: float | None = None
    per_mm2: float | None = None


class Index(NamedTuple):
    """The ratio of two sets of classes, such as mitotic over mitotic and interphase."""

    part: list[str]
    whole: list[str]

    def of(self, totals: Mapping[str, float]) -> float | None:
        whole = sum(totals[label] for label in self.whole)
        return sum(totals[label] for label in self.part) / whole if whole else None


@dataclass(frozen=True)
class Summary:
    """One condition. Its intervals are across its wells, over the frames in which every class is counted."""

    condition: str
    wells: int
    checked_frames: int
    predicted_frames: int
    per_frame: dict[str, Interval]
    index: Interval | None


def by_frame(rows: Iterable[Count]) -> dict[int, dict[str, Count]]:
    frames: dict[int, dict[str, Count]] = defaultdict(dict)
    for row in rows:
        frames[row.frame][row.label] = row
    return dict(frames)


def totals_of(row: Mapping[str, Count]) -> dict[str, float] | None:
    """None unless every class is counted."""
    totals = {label: entry.count for label, entry in row.items() if entry.count is not None}
    return totals if len(totals) == len(row) else None


class Counts:
    """The regions, the index and the conditions are part of the user's work: stored, and undoable."""

    def __init__(self, store: ProjectStore, predictions: Predictions) -> None:
        self._store, self._predictions, self._notes = store, predictions, store.annotations
        self.wells = Wells(store)

    @property
    def regions(self) -> list[np.ndarray]:
        return [np.array(outline, float) for outline in self._notes.note("regions") or []]

    def set_regions(self, outlines: Iterable[ArrayLike]) -> None:
        """Count only objects whose centres are inside these (x, y) polygons, in every frame."""
        try:
            polygons = [np.asarray(outline, float) for outline in outlines]
        except (TypeError, ValueError):
            polygons = [np.empty(0)]
        if not all(p.ndim == 2 and p.shape[1] == 2 and len(p) > 2 and np.isfinite(p).all() for p in polygons):
            raise ActiveLocError("A region is a list of three or more (x, y) corners.")
        with self._store.history.edit("set the counting regions"):
            self._notes.set_note("regions", [polygon.tolist() for polygon in polygons])

    @property
    def index(self) -> Index | None:
        """Unless set: the classes named "mito…", or else the first class, over all. None with one class."""
        names = {kind.id: kind.name for kind in self._notes.classes()}
        chosen: list[list[int]] = self._notes.note("index") or [[], []]
        part, whole = ([names[id] for id in ids if id in names] for ids in chosen)
        if part and whole:
            return Index(part, whole)
        labels = list(names.values())
        mitotic = [label for label in labels if label.casefold().startswith("mito")]
        return Index(mitotic or labels[:1], labels) if len(labels) > 1 else None

    def set_index(self, part: Sequence[str], whole: Sequence[str]) -> None:
        ids = [
            [self._store.object_class(label).id for label in dict.fromkeys(side)] for side in (part, whole)
        ]
        with self._store.history.edit("set the index"):
            self._notes.set_note("index", ids)

    def table(self, progress: Progress = silent, wait: bool = True) -> list[Count]:
        """From the user's work and the stored predictions. Unsure boxes are not counted.

        Outdated predictions are renewed first. Without `wait`, their rows say "outdated" and have no count.
        """
        predictions = self._predictions.view(wait, portion(progress, 0, 0.5))
        progress = portion(progress, 0.5, 1)
        frames, wells, regions = self._store.frames, self.wells.of_frames(), self.regions
        labels = [kind.name for kind in self._notes.classes()]
        touched = {*self._store.worked_frames(), *predictions.frames()}
        ever_checked = {label for label in labels if self._store.checked_frames(label)}
        area_px = lru_cache(None)(
            lambda *size: counting.area_within(regions, *size) if regions else np.prod(size)
        )
        rows = []
        for frame in (frame for frame in range(len(frames)) if frames.planes(frame).start == frame):
            progress(frame / len(frames))
            about, planes, info = (
                (self._store.shown_name(frame), *wells[frame]),
                frames.planes(frame),
                None,
            )
            if touched.isdisjoint(planes):
                rows += [Count(frame, label, None, "unseen", *about) for label in labels]
                continue
            with self._store.skipping_unreadable(frame):
                info = frames.info(frame)
            seen = [self._objects(plane, labels, predictions, ever_checked) for plane in planes]
            for label in labels:
                status = min((plane[label][0] for plane in seen), key=_WEAKEST_FIRST.index)
                if status == "unseen" and any(plane[label][0] != "unseen" for plane in seen):
                    status = "draft"
                count = density = None
                if status in ("checked", "predicted"):
                    count = self._counted(
                        counting.once_each([plane[label][1] for plane in seen]), regions, info
                    )
                    count = round(count) if status == "checked" else round(count, 2)
                    if info and info.pixel_um and (area := area_px(info.width, info.height)):
                        density = round(count / float(area * np.prod(info.pixel_um)) * 1e6, 2)
                rows.append(
                    Count(frame, label, count, status, *about, info.time_s if info else None, density)
                )
        return rows

    def summary(self, rows: Sequence[Count] | None = None) -> list[Summary]:
        """`rows` saves making the table again."""
        index, conditions = self.index, defaultdict[str, dict[str, list]](lambda: defaultdict(list))
        for row in by_frame(self.table() if rows is None else rows).values():
            if (totals := totals_of(row)) is not None:
                first, checked = next(iter(row.values())), all(e.status == "checked" for e in row.values())
                conditions[first.condition][first.well].append((totals, checked))
        summaries = []
        for condition, wells in sorted(conditions.items()):
            means = [
                {label: float(np.mean([totals[label] for totals, _ in frames])) for label in frames[0][0]}
                for frames in wells.values()
            ]
            ratios = [ratio for well in means if index and (ratio := index.of(well)) is not None]
            checks = [checked for frames in wells.values() for _, checked in frames]
            per_frame = {label: across([well[label] for well in means]) for label in means[0]}
            counted = len(wells), sum(checks), len(checks) - sum(checks)
            summaries.append(Summary(condition, *counted, per_frame, across(ratios) if ratios else None))
        return summaries

    def export(self, path: str | os.PathLike[str], progress: Progress = silent) -> None:
        columns = [field.name for field in fields(Count)]
        write_table(path, columns, map(attrgetter(*columns), self.table(progress)))

    def _objects(
        self, frame: int, labels: Sequence[str], predictions: PredictionView, ever_checked: set[str]
    ) -> dict[str, tuple[Status, Weighted]]:
        work = self._store.work(frame)
        is_predicted = predictions.is_predicted(frame)
        is_outdated = is_predicted and predictions.is_outdated(frame)
        scans = (
            one_class_each(predictions.scans(frame), predictions.overlapping_classes) if is_predicted else {}
        )
        found = {}
        for label in labels:
            edges = work.objects(label)
            weights = np.ones(len(edges))
            status: Status = "draft" if work.has_marks(label) else "unseen"
            if label in work.checked:
                status = "checked"
            elif is_outdated:
                status = "outdated"
            elif scan := scans.get(label):
                # Every candidate counts by its probability. Those over the threshold alone would be too many.
                status = "predicted"
                scan = scan.take(unanswered(scan.found.edges, label, work, predictions.overlapping_classes))
                edges = np.vstack([edges, scan.found.edges])
                weights = np.r_[weights, scan.probabilities * (1 + scan.missed)]
            elif is_predicted and label in ever_checked:  # it was looked for, and never met
                status = "predicted"
            found[label] = status, Weighted(edges, weights)
        return found

    def _counted(self, objects: Weighted, regions: list[np.ndarray], info: FrameInfo | None) -> float:
        counts = counting.within(centres(objects.edges), regions) if regions else objects.weights >= 0
        if info and self._store.settings.border == "two-sides":
            counts &= counting.clear_of_two_sides(objects.edges, info.width, info.height)
        return float(objects.weights[counts].sum())
