"""`project.counts`: what is counted, and the counts."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import repeat
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.learning.model_manager import ModelManager
from napari_activeloc.measure.appearance import Appearances
from napari_activeloc.measure.audit_plan import AuditPlan
from napari_activeloc.measure.audit_result import USUAL_PRECISION, audit_result
from napari_activeloc.measure.comparisons import Comparisons
from napari_activeloc.measure.contrasts import Contrast
from napari_activeloc.measure.design.design import Design
from napari_activeloc.measure.estimate import Estimate, HeldOut, Index, before_audit, under_audit
from napari_activeloc.measure.estimator import ClassEstimator
from napari_activeloc.measure.event_pages import EventPages
from napari_activeloc.measure.event_rates import filmed_hours, is_division, with_event_values
from napari_activeloc.measure.events import Event
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.object_means import Measurement, with_object_means
from napari_activeloc.measure.results import Count, Results, count_table, write_counts
from napari_activeloc.measure.summary import Summary
from napari_activeloc.measure.tally import CHECKED, OUTDATED, PREDICTED, Tally, TallyReader, rows_by
from napari_activeloc.measure.tracks import Tracks
from napari_activeloc.measure.validation import Validation, validate
from napari_activeloc.measure.well_results import INDEX, WellResult, summarise_wells
from napari_activeloc.measure.wells import Well, Wells
from napari_activeloc.objects.measurements import measured_columns
from napari_activeloc.objects.measurer import Measurer
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.store.area_table import Area
from napari_activeloc.store.project_store import ProjectStore


class AreasOfAllFrames(Protocol):
    """The part of `project.areas` that the counting regions are."""

    def of_all_frames(self) -> list[Area]: ...

    def work_only_in(self, outlines: Sequence[ArrayLike]) -> None: ...


class Counts:
    """The regions, the index, the conditions and the control are the user's work: stored, and undoable.

    Counts are of the objects that are shown: the user's boxes and the stored predictions. Those are first
    renewed if they are outdated, unless `wait=False`. An audit brings its own predictions for the estimates.
    """

    def __init__(
        self,
        store: ProjectStore,
        model_manager: ModelManager,
        scanner: Scanner,
        objects: Callable[[], ObjectView],
        areas: AreasOfAllFrames,
        object_side: Callable[[], float],
        tracks: Tracks,
        event_pages: EventPages,
        measurer: Measurer,
    ) -> None:
        self._measurer = measurer
        self._store = store
        self._model_manager = model_manager
        self._scanner = scanner
        self._objects = objects
        self._areas = areas
        self._tracks = tracks
        self._event_pages = event_pages
        self._appearances = Appearances(store)
        self.object_side = object_side
        self.wells = Wells(store)

    # What is counted

    @property
    def regions(self) -> list[np.ndarray]:
        """The (x, y) polygons of the areas to work in that hold for every frame."""
        return [np.array(area.outline) for area in self._areas.of_all_frames() if not area.ignored]

    def set_regions(self, outlines: Iterable[ArrayLike]) -> None:
        """Work and count only inside these (x, y) polygons, in every frame. They replace the earlier ones."""
        self._areas.work_only_in(list(outlines))

    @property
    def index(self) -> Index | None:
        """Unless set: the classes named "mito…" over all, if there are others. Otherwise None."""
        names = self._store.class_names()
        chosen: list[list[int]] | None = self._store.annotations.note("index")
        if chosen == [[], []]:
            return None
        part, whole = ([names[id] for id in ids if id in names] for ids in chosen or [[], []])
        if part and whole:
            return Index(part, whole)
        labels = list(names.values())
        mitotic = [label for label in labels if label.casefold().startswith("mito")]
        return Index(mitotic, labels) if 0 < len(mitotic) < len(labels) else None

    def set_index(self, part: Sequence[str], whole: Sequence[str]) -> None:
        """Let the index be the classes in `part` over those in `whole`. With both empty, there is none."""
        sides = [[side] if isinstance(side, str) else dict.fromkeys(side) for side in (part, whole)]
        ids = [[self._store.object_class(label).id for label in side] for side in sides]
        self._set_note("index", ids, "set the index")

    @property
    def measurements(self) -> list[Measurement]:
        """Those that are compared between conditions, as the counts are."""
        names = self._store.class_names()
        chosen = self._store.annotations.note("measurements") or []
        return [Measurement(names[id], column) for id, column in chosen if id in names]

    def set_measurements(self, measurements: Iterable[tuple[str, str]]) -> None:
        """Each is a class and a column of `objects.table(measure=True)`, as `("nucleus", "area_um2")`."""
        chosen = [
            [self._store.object_class(label).id, column] for label, column in dict.fromkeys(measurements)
        ]
        known = measured_columns(self._store.frames)
        for _, column in chosen:
            if column not in known:
                raise ActiveLocError(
                    f"There is no measurement {column!r}. These are: {', '.join(known):.600}."
                )
        self._set_note("measurements", chosen, "choose the measurements")

    @property
    def design(self) -> Design:
        """The factors, the control and the repeats. Its `sentence` says how they were understood."""
        return self.wells.design

    @property
    def control(self) -> str | None:
        """Unless set: the one treatment with a name such as "control" or "DMSO", or with a dose of 0."""
        return self.design.control

    @property
    def repeats(self) -> str:
        """What the means and the tests take as independent repeats, such as "wells" or "experiments"."""
        return self.design.repeats

    def set_control(self, condition: str | None, repeats: str | None = None) -> None:
        """Name what the other conditions are compared with, each in its own group.

        `repeats` is "wells", "plates", or another of `design.repeat_choices`.
        """
        self.wells.set_control(condition, repeats)

    # The counts

    def total(self, label: str | None = None, progress: Progress = silent, wait: bool = True) -> Interval:
        """Of one class over all frames, with its 95% interval. Frames without predictions get them first."""
        label = self._store.object_class(label).name
        if wait and self.audited_estimate(portion(progress, 0, 0.1)) is None:
            self.predict_rest(portion(progress, 0.1, 0.8))
        estimate = self._estimate(portion(progress, 0.8, 1), wait)
        return estimate.total([label], estimate.all_rows)

    def table(self, progress: Progress = silent, wait: bool = True) -> list[Count]:
        """A row for each frame and class. Unsure boxes are not counted."""
        return count_table(self._estimate(progress, wait), self._store)

    def summary(self, progress: Progress = silent, wait: bool = True) -> list[Summary]:
        """A row for each condition."""
        return self.results(progress, wait).conditions

    def compare(self, progress: Progress = silent, wait: bool = True) -> list[Contrast]:
        """Each value of each condition against the control's."""
        if self.control is None:
            conditions = ", ".join(self.wells.conditions())
            raise ActiveLocError(f"Name the control first. The conditions are: {conditions:.300}.")
        return self.results(progress, wait).contrasts

    def results(
        self, progress: Progress = silent, wait: bool = True, within: float = USUAL_PRECISION
    ) -> Results:
        """Everything at once. `within` is how exact the audit is to be."""
        estimate = self._estimate(portion(progress, 0, 0.7), wait)
        events_of = cache(
            partial(self._tracks.events, progress=portion(progress, 0.7, 0.8), wait=False, daughters=False)
        )
        wells = self._with_events(self._with_shares(estimate), estimate, events_of)
        pages = self._event_pages
        reviewed = {label: pages.total(events_of(label)) for label in pages.reviewed_classes()}
        wells = self._with_measurements(wells, wait, portion(progress, 0.8, 1))
        index = estimate.index_of(estimate.all_rows)
        comparisons = Comparisons.of(self.design, wells, 100 if estimate.is_share else np.inf, index)
        return Results(
            **vars(comparisons),
            table=count_table(estimate, self._store),
            totals={label: estimate.total([label], estimate.all_rows) for label in estimate.tally.labels},
            index=index,
            index_classes=estimate.index,
            audit=audit_result(estimate, within),
            detectors=self._scanner.stored().detectors(),
            events={label: total for label, total in reviewed.items() if total.low is not None},
            has_sequences=self._store.frames.grid_shape.time > 1,
        )

    def export(self, path: str | os.PathLike[str], progress: Progress = silent) -> None:
        """Write `table` as CSV."""
        write_counts(path, self.table(progress))

    def validate(self, progress: Progress = silent) -> dict[str, Validation]:
        """By class: the detector's precision and recall on held-out frames, and its mistakes there."""
        return validate(self._store, self._model_manager, progress)

    def predict_rest(self, progress: Progress = silent) -> None:
        """Detect in the unchecked frames, if there are any and there is a model."""
        if self._scanner.stored().are_due() and self._model_manager.taught_classes():
            self._scanner.predict(progress, takes_better=False)

    # For the audit

    def audited_estimate(self, progress: Progress) -> Estimate | None:
        """None unless an audit holds."""
        plan = AuditPlan.load(self._store)
        if plan is None:
            return None
        reader = TallyReader(self._store, self._objects())
        return self.under_plan(
            plan, reader.read(plan.object_side, {unit.frame for unit in plan.units}, progress)
        )

    def under_plan(self, plan: AuditPlan, tally: Tally) -> Estimate | None:
        """None if this audit no longer holds."""
        wells = self._wells_of(tally)
        audited = under_audit(tally, self._strata(wells), plan, self._is_readable(tally))
        if audited is None:
            return None
        tally, estimators, order = audited
        return self._assembled(tally, wells, estimators, order)

    def estimate_for_audit(self, progress: Progress, wait: bool = True) -> Estimate:
        """From the stored predictions whatever audit there is, with every large frame cut into regions."""
        if wait:
            self._renew(portion(progress, 0, 0.7))
        return self._unaudited_estimate(portion(progress, 0.7, 1), self._store.open_frames().tolist())

    def _estimate(self, progress: Progress, wait: bool) -> Estimate:
        audited = self.audited_estimate(portion(progress, 0, 0.1))
        if audited is None and wait:
            self._renew(portion(progress, 0.1, 0.7))
        return audited or self._unaudited_estimate(portion(progress, 0.7, 1))

    def describe_frames(self, progress: Progress) -> None:
        """Note how the predicted and the checked frames look, so that the unfamiliar ones can be told."""
        if predicted := self._scanner.stored().predicted_frames():
            self._appearances.describe_new(sorted({*predicted, *self._store.worked_frames()}), progress)

    def _renew(self, progress: Progress) -> None:
        self._scanner.renew(portion(progress, 0, 0.8))
        self.describe_frames(portion(progress, 0.8, 1))

    def _unaudited_estimate(self, progress: Progress, also: Collection[int] = ()) -> Estimate:
        tally = TallyReader(self._store, self._objects()).read(self.object_side(), also, progress)
        wells = self._wells_of(tally)
        estimators = before_audit(tally, self._strata(wells), self._held_out(), self._novelty(tally))
        return self._assembled(tally, wells, estimators, None)

    def _assembled(
        self, tally: Tally, wells: list[Well], estimators: dict[str, ClassEstimator], order: np.ndarray | None
    ) -> Estimate:
        index = self.index
        is_share = False
        if index is not None:
            overlapping = self._model_manager.overlapping_classes()
            is_share = set(index.part) <= set(index.whole)
            index = index.each_object_once(overlapping)
        return Estimate(
            tally,
            wells,
            self._with_guesses(tally, estimators),
            index,
            is_share,
            self._is_readable(tally),
            order,
            self.design.compared_strata,
        )

    def _wells_of(self, tally: Tally) -> list[Well]:
        wells = self.wells.of_frames()
        return [wells[unit.frame] for unit in tally.units]

    def _is_readable(self, tally: Tally) -> np.ndarray:
        return np.array([unit.frame not in self._store.unreadable for unit in tally.units], bool)

    def _strata(self, wells: Iterable[Well]) -> np.ndarray:
        strata = self.design.strata
        return np.array([strata[well.name] for well in wells])

    def _held_out(self) -> list[HeldOut]:
        strata = self._strata(self.wells.of_frames()).tolist()
        records = []
        for class_id in self._store.class_names():
            outcomes, ids = self._store.scan_store.held_out_record(class_id) or ([], [])
            frames = map(self._store.frame_index.number, ids)
            records.append(HeldOut(outcomes, [None if frame is None else strata[frame] for frame in frames]))
        return records

    def _novelty(self, tally: Tally) -> np.ndarray:
        """Of each unit: that of its frame."""
        frames = np.array([unit.frame for unit in tally.units])
        checked = np.unique(frames[(tally.status == CHECKED).any(1)]).tolist()
        predicted = np.unique(frames[np.isin(tally.status, [OUTDATED, PREDICTED]).any(1)]).tolist()
        novelty = self._appearances.novelty(predicted, checked)
        return np.array([novelty.get(frame, 0.0) for frame in frames.tolist()])

    def _with_events(
        self, wells: list[WellResult], estimate: Estimate, events_of: Callable[[str], list[Event]]
    ) -> list[WellResult]:
        """Of the class that the index is about, or of a lone class of dividing cells."""
        labels = estimate.index.part if estimate.index else list(filter(is_division, estimate.tally.labels))
        hours = filmed_hours(estimate, self._store.frames, labels[0]) if len(labels) == 1 else {}
        if not hours:
            return wells
        events = events_of(labels[0])
        correction = self._event_pages.correction(events)
        return with_event_values(
            wells, events, correction, labels[0], hours, self._store.frames, self.wells.of_frames()
        )

    def _with_shares(self, estimate: Estimate) -> list[WellResult]:
        """The wells' results. Classes that were split from one also get their shares of it."""
        wells = summarise_wells(estimate)
        names = self._store.class_names()
        for split in self._store.annotations.sorting.splits():
            labels = [names[id] for id in split.class_ids]
            for label in labels:
                as_index = replace(estimate, index=Index([label], labels), is_share=True)
                for well, other in zip(wells, summarise_wells(as_index), strict=True):
                    if INDEX in other.values:
                        well.values[f"{label} (%)"] = other.values[INDEX]
                        well.evidence[f"{label} (%)"] = other.evidence[INDEX]
        return wells

    def _with_measurements(self, wells: list[WellResult], wait: bool, progress: Progress) -> list[WellResult]:
        if not self.measurements:
            return wells
        if wait:
            self._measurer.outliner.learn(portion(progress, 0, 0.2))
        view = self._objects()
        rows = view.all_counted(None, portion(progress, 0.2, 0.3))
        table = self._measurer.columns(view, rows, portion(progress, 0.3, 1))
        table["label"] = np.array(view.labels, object)[rows["kind"]]
        table["well"] = np.array([well.name for well in self.wells.of_frames()], object)[rows["frame"]]
        return with_object_means(wells, table, self.measurements)

    def _with_guesses(self, tally: Tally, estimators: dict[str, ClassEstimator]) -> dict[str, ClassEstimator]:
        """Objects that await a class may have another than was guessed."""
        sorting = self._store.annotations.sorting
        names = self._store.class_names()
        units = rows_by([unit.frame for unit in tally.units])
        for split in sorting.splits():
            boxes = sorting.boxes(split.class_ids)
            guessed = np.zeros(len(tally.units))
            for id, count in Counter(boxes["frame_id"][boxes["awaits"]].tolist()).items():
                if (frame := self._store.frame_index.number(id)) is not None:
                    rows = units[self._store.frames.planes(frame).start]
                    guessed[rows] += count / len(rows)
            for id, error in zip(split.class_ids, split.errors or repeat(1), strict=False):
                estimators = estimators | {names[id]: replace(estimators[names[id]], guessed=error * guessed)}
        return estimators

    def _set_note(self, name: str, value: object, description: str) -> None:
        with self._store.history.edit(description):
            self._store.annotations.set_note(name, value)
