"""`project.counts`: what is counted, and the counts."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.core.working_area import WorkingArea
from napari_activeloc.learning.model_manager import ModelManager
from napari_activeloc.learning.predictions import Predictions
from napari_activeloc.measure.appearance import Appearances
from napari_activeloc.measure.audit_plan import AuditPlan
from napari_activeloc.measure.audit_result import USUAL_PRECISION, audit_result
from napari_activeloc.measure.comparison import Contrast, Repeats, compare_conditions
from napari_activeloc.measure.estimate import Estimate, Index, before_audit, under_audit
from napari_activeloc.measure.estimator import ClassEstimator, ErrorPrior
from napari_activeloc.measure.event_rates import event_rates, filmed_hours, is_division
from napari_activeloc.measure.events import Event
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.results import Count, Results, count_table, write_counts
from napari_activeloc.measure.summary import Summary, summarise_conditions, summarise_wells
from napari_activeloc.measure.tally import CHECKED, PREDICTED, Tally, TallyReader
from napari_activeloc.measure.validation import Validation, validate
from napari_activeloc.measure.wells import Well, Wells
from napari_activeloc.store.project_store import ProjectStore

EventFinder = Callable[[str, Progress, bool], Iterable[Event]]
"""Takes a class, a progress callback, and whether to wait for outdated predictions."""

_USUAL_CONTROL = re.compile(r"(?i)control|ctrl|dmso|vehicle|untreated|mock")


class Counts:
    """The regions, the index, the conditions and the control are the user's work: stored, and undoable.

    Counts come from the user's boxes and the stored predictions, which are first renewed if they are
    outdated. With `wait=False` such frames are not counted. An audit brings its own predictions.
    """

    def __init__(
        self,
        store: ProjectStore,
        model_manager: ModelManager,
        predictions: Predictions,
        object_side: Callable[[], float],
        find_events: EventFinder,
    ) -> None:
        self._store = store
        self._model_manager = model_manager
        self._predictions = predictions
        self._find_events = find_events
        self._appearances = Appearances(store)
        self.object_side = object_side
        self.wells = Wells(store)

    # What is counted

    @property
    def regions(self) -> list[np.ndarray]:
        """The (x, y) polygons of `set_regions`."""
        return [np.array(outline, float) for outline in self._store.annotations.note("regions") or []]

    @property
    def counting_area(self) -> WorkingArea:
        """The same regions as one area."""
        return WorkingArea(tuple(tuple(map(tuple, region.tolist())) for region in self.regions))

    def set_regions(self, outlines: Iterable[ArrayLike]) -> None:
        """Count only objects whose centres are inside these (x, y) polygons, in every frame."""
        try:
            polygons = [np.asarray(outline, float) for outline in outlines]
        except (TypeError, ValueError):
            polygons = [np.empty(0)]
        if not all(p.ndim == 2 and p.shape[1] == 2 and len(p) > 2 and np.isfinite(p).all() for p in polygons):
            raise ActiveLocError("A region is a list of three or more (x, y) corners.")
        self._set_note("regions", [polygon.tolist() for polygon in polygons], "set the counting regions")

    @property
    def index(self) -> Index | None:
        """Unless set: the classes named "mito…", or else the first class, over all. None with one class."""
        names = self._store.class_names()
        chosen: list[list[int]] = self._store.annotations.note("index") or [[], []]
        part, whole = ([names[id] for id in ids if id in names] for ids in chosen)
        if part and whole:
            return Index(part, whole)
        labels = list(names.values())
        mitotic = [label for label in labels if label.casefold().startswith("mito")]
        return Index(mitotic or labels[:1], labels) if len(labels) > 1 else None

    def set_index(self, part: Sequence[str], whole: Sequence[str]) -> None:
        """Let the index be the classes in `part` over those in `whole`."""
        sides = [[side] if isinstance(side, str) else dict.fromkeys(side) for side in (part, whole)]
        ids = [[self._store.object_class(label).id for label in side] for side in sides]
        self._set_note("index", ids, "set the index")

    @property
    def control(self) -> str | None:
        """Unless set: the one condition with a name such as "control" or "DMSO"."""
        conditions = self.wells.conditions()
        chosen = self._store.annotations.note("control")
        if chosen in conditions:
            return chosen
        usual = [name for name in conditions if _USUAL_CONTROL.fullmatch(name)]
        return usual[0] if len(usual) == 1 else None

    @property
    def repeats(self) -> Repeats:
        """What the tests take as independent repeats."""
        return "plates" if self._store.annotations.note("repeats") == "plates" else "wells"

    def set_control(self, condition: str | None, repeats: Repeats | None = None) -> None:
        """Name what the other conditions are compared with, and whether a repeat is a well or a plate."""
        if repeats not in (None, *get_args(Repeats)):
            raise ActiveLocError(f'The repeats are "wells" or "plates", not {repeats!r}.')
        name = None if condition is None else self.wells.condition_named(condition)
        with self._store.history.edit("set the control"):
            self._store.annotations.set_note("control", name)
            self._store.annotations.set_note("repeats", repeats or self.repeats)

    # The counts

    def total(self, label: str | None = None, progress: Progress = silent, wait: bool = True) -> Interval:
        """Of one class over all frames, with its 95% interval. Frames without predictions get them first."""
        label = self._store.object_class(label).name
        estimate = self.audited_estimate(portion(progress, 0, 0.1))
        if estimate is None:
            if wait:
                self.predict_rest(portion(progress, 0.1, 0.8))
            estimate = self._unaudited_estimate(portion(progress, 0.8, 1), wait)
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
        wells = summarise_wells(estimate, self._event_rates(estimate, portion(progress, 0.7, 1), wait))
        control = self.control
        plates = self.wells.plates() if self.repeats == "plates" else None
        return Results(
            count_table(estimate, self._store),
            {label: estimate.total([label], estimate.all_rows) for label in estimate.tally.labels},
            estimate.index_of(estimate.all_rows),
            estimate.index,
            wells,
            summarise_conditions(estimate, wells),
            control,
            self.repeats,
            [] if control is None else compare_conditions(estimate, wells, control, plates),
            audit_result(estimate, within),
        )

    def export(self, path: str | os.PathLike[str], progress: Progress = silent) -> None:
        """Write `table` as CSV."""
        write_counts(path, self.table(progress))

    def validate(self, progress: Progress = silent) -> dict[str, Validation]:
        """By class: the detector's precision and recall on held-out frames, and its mistakes there."""
        return validate(self._store, self._model_manager, progress)

    def predict_rest(self, progress: Progress = silent) -> None:
        """Detect in the unchecked frames, if there are any and there is a model."""
        if not len(self._store.open_frames()):
            return
        if self._model_manager.snapshot(portion(progress, 0, 0.1)).models.models:
            self._predictions.predict(portion(progress, 0.1, 1))

    # For the audit

    def audited_estimate(self, progress: Progress) -> Estimate | None:
        """None unless an audit holds."""
        plan = AuditPlan.load(self._store)
        if plan is None:
            return None
        reader = TallyReader(self._store, None, self.counting_area)
        tally = reader.read(plan.object_side, {unit.frame for unit in plan.units}, progress)
        wells = self._wells_of(tally)
        audited = under_audit(tally, wells, plan, self._is_readable(tally))
        if audited is None:
            return None
        tally, estimators, order = audited
        return self._assembled(tally, wells, estimators, order)

    def estimate_for_audit(self, progress: Progress, wait: bool = True) -> Estimate:
        """From the stored predictions whatever audit there is, with every large frame cut into regions."""
        return self._unaudited_estimate(progress, wait, self._store.open_frames().tolist())

    def _estimate(self, progress: Progress, wait: bool) -> Estimate:
        audited = self.audited_estimate(portion(progress, 0, 0.1))
        return audited or self._unaudited_estimate(portion(progress, 0.1, 1), wait)

    def _unaudited_estimate(self, progress: Progress, wait: bool, also: Collection[int] = ()) -> Estimate:
        view = self._predictions.view(wait, portion(progress, 0, 0.5))
        reader = TallyReader(self._store, view, self.counting_area)
        tally = reader.read(self.object_side(), also, portion(progress, 0.5, 0.7))
        wells = self._wells_of(tally)
        priors = self._priors(tally, portion(progress, 0.7, 0.7))
        estimators = before_audit(tally, wells, priors, self._novelty(tally, portion(progress, 0.7, 1)))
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
        return Estimate(tally, wells, estimators, index, is_share, self._is_readable(tally), order)

    def _wells_of(self, tally: Tally) -> list[Well]:
        wells = self.wells.of_frames()
        return [wells[unit.frame] for unit in tally.units]

    def _is_readable(self, tally: Tally) -> np.ndarray:
        return np.array([unit.frame not in self._store.unreadable for unit in tally.units], bool)

    def _priors(self, tally: Tally, progress: Progress) -> list[ErrorPrior]:
        calibrations = {}
        if (tally.status == PREDICTED).any():  # so the models are current, and there is nothing to wait for
            calibrations = self._model_manager.snapshot(progress, wait=False).models.calibrations
        priors = []
        for column, label in enumerate(tally.labels):
            counts = tally.known[tally.status[:, column] == CHECKED, column]
            prior = ErrorPrior.fit(calibrations[label]) if label in calibrations else ErrorPrior()
            priors.append(prior.knowing(counts))
        return priors

    def _novelty(self, tally: Tally, progress: Progress) -> np.ndarray:
        """Of each unit: that of its frame."""
        frames = np.array([unit.frame for unit in tally.units])
        checked = np.unique(frames[(tally.status == CHECKED).any(1)]).tolist()
        predicted = np.unique(frames[(tally.status == PREDICTED).any(1)]).tolist()
        novelty = self._appearances.novelty(predicted, checked, progress)
        return np.array([novelty.get(frame, 0.0) for frame in frames.tolist()])

    def _event_rates(
        self, estimate: Estimate, progress: Progress, wait: bool
    ) -> dict[Well, dict[str, Interval]]:
        """Of the class that the index is about, or of a lone class of dividing cells."""
        labels = estimate.index.part if estimate.index else list(filter(is_division, estimate.tally.labels))
        hours = filmed_hours(estimate, self._store.frames, labels[0]) if len(labels) == 1 else {}
        if not hours:
            return {}
        events = self._find_events(labels[0], progress, wait)
        return event_rates(events, labels[0], hours, self._store.frames, self.wells.of_frames())

    def _set_note(self, name: str, value: object, description: str) -> None:
        with self._store.history.edit(description):
            self._store.annotations.set_note(name, value)
