"""A short random audit. Frames that the detector asked for are no fair sample, so totals need their own."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator

import numpy as np

from napari_activeloc.boxes import Edges, as_edges
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.core.regions import NOWHERE, covers
from napari_activeloc.measure.audit_plan import NOTE, AuditPlan
from napari_activeloc.measure.audit_result import USUAL_PRECISION, AuditResult, audit_result, units_needed
from napari_activeloc.measure.counts import Counts
from napari_activeloc.measure.estimate import Estimate, planned_audit
from napari_activeloc.measure.tally import Unit, open_cells
from napari_activeloc.store.project_store import ProjectStore

logger = logging.getLogger(__name__)


class Audit:
    """The order of the frames and their predicted counts are fixed at the start, so learning may go on."""

    def __init__(self, store: ProjectStore, counts: Counts) -> None:
        self._store = store
        self._counts = counts

    def start(self, seed: int | None = None, progress: Progress = silent) -> None:
        """Detect in what is unchecked, and draw an order for it. It takes the place of any earlier audit."""
        self._store.database.require_writable()
        self._counts.predict_rest(portion(progress, 0, 0.8))
        estimate = self._counts.estimate_for_audit(portion(progress, 0.8, 1))
        plan = self._plan(estimate, seed)
        with self._store.history.edit("start an audit"):
            plan.save(self._store)
        logger.info("Started an audit of %d frames or regions.", len(plan.units))

    def discard(self) -> None:
        """Let the counts follow the latest model again. What was checked stays checked."""
        with self._store.history.edit("discard the audit"):
            self._store.annotations.set_note(NOTE, None)

    def forecast(
        self, within: float = USUAL_PRECISION, progress: Progress = silent, wait: bool = True
    ) -> int:
        """About how many frames or regions a new audit would take, going by the stored predictions."""
        estimate = self._counts.estimate_for_audit(progress, wait)
        audited = self._counts.under_plan(self._plan(estimate, None), estimate.tally)
        assert audited is not None
        return units_needed(audited, within)

    def next_frame(self, skip: Collection[int] = ()) -> int | None:
        """The frame to check next. Only an unbroken run from the start of the order counts."""
        return next((frame for frame, _ in self._waiting() if frame not in skip), None)

    def next_region(self, skip: Collection[tuple[int, Edges]] = ()) -> tuple[int, Edges] | None:
        """The (frame, region) to check next, beyond what `skip` covers. A small frame is one region."""
        for unit in self._waiting():
            region = unit.region or self._store.whole_frame(unit.frame)
            passed_over = as_edges([edges for frame, edges in skip if frame == unit.frame])
            if not covers(region, passed_over):
                return unit.frame, region
        return None

    def result(self, within: float = USUAL_PRECISION, progress: Progress = silent) -> AuditResult | None:
        """Totals over all frames. None without an audit. It never waits for the detector."""
        estimate = self._counts.audited_estimate(progress)
        return None if estimate is None else audit_result(estimate, within)

    def _plan(self, estimate: Estimate, seed: int | None) -> AuditPlan:
        usual_seed = [self._store.settings.seed, len(self._store.open_frames())]
        rng = np.random.default_rng(usual_seed if seed is None else seed)
        return planned_audit(estimate, self._counts.object_side(), rng)

    def _waiting(self) -> Iterator[Unit]:
        """The unchecked units in order, with a z stack plane by plane."""
        plan = AuditPlan.load(self._store)
        if plan is None:
            raise ActiveLocError("No audit has been started since the classes, or what counts, last changed.")
        checked = set(self._store.checked_frames())
        for frame, region in plan.units:
            if region is None:
                yield from (Unit(plane) for plane in self._store.frames.planes(frame) if plane not in checked)
            elif frame not in checked and self._is_open(frame, region):
                yield Unit(frame, region)

    def _is_open(self, frame: int, region: Edges) -> bool:
        checks = self._store.work(frame, NOWHERE)
        labels = self._store.class_names().values()
        return any(open_cells(as_edges(region), checks, label)[0] for label in labels)
