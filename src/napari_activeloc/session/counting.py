"""Counting and finishing: the results, and the audit that makes them exact enough."""

from __future__ import annotations

import math
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

from psygnal import Signal

from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.measure import wording
from napari_activeloc.measure.audit_result import USUAL_PRECISION
from napari_activeloc.measure.design.roles import plural
from napari_activeloc.measure.intervals import Interval
from napari_activeloc.measure.results import Count, Results, by_frame
from napari_activeloc.measure.well_results import INDEX
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.wording import counted

Stage = Literal["counting", "teaching", "detection", "conditions", "audit", "saving"]
Grouping = Literal["conditions", "wells", "frames"]

_MOST_ROWS = 1000
"""A longer table would take long to fill. The saved files have all rows."""


class CountTable(NamedTuple):
    """Results as cells."""

    titles: list[str]
    rows: list[list[str]]
    frames: list[int]
    """The frame of each row, if rows are frames."""


class Counting:
    """Keeps the results of one project, and runs its audit until they are as exact as the user asked."""

    changed = Signal()

    def __init__(self, controller: ProjectController) -> None:
        self._controller = controller
        self._project = controller.project
        self._review = controller.frame_review
        self._runner = controller.tasks.runner()
        self.results: Results | None = None
        self.within = USUAL_PRECISION
        self._forecast: int | None = None
        self.has_offered_conditions = False
        self._has_offered_crops = False
        self._statuses: set[str] = set()
        self._has_examples = False
        controller.results_changed.connect(self._follow_audit)

    @property
    def headline(self) -> str:
        results = self.results
        if results is None:
            return "Counting…"
        if results.uncounted_frames and results.contrasts:  # a comparison of a few frames would mislead
            return wording.basis(results)
        lines = wording.answer(results, most=1) if results.contrasts else wording.totals(results)
        if len(results.conditions) > 1:
            lines += filter(None, [wording.cut_off(results), results.design.sentence])
        return "\n".join([*lines, wording.basis(results)])

    @property
    def stage(self) -> Stage:
        """What stands between the user and the results."""
        results = self.results
        if results is None:
            return "counting"
        if self._statuses & {"unseen", "draft", "outdated"}:
            return "detection" if self._has_examples else "teaching"
        is_plate = len(results.wells) > 1 and results.design.sample_word == "well"
        if (
            (is_plate or (len(results.conditions) > 1 and results.design.sample_word != "case"))
            and results.control is None
            and not self.has_offered_conditions
        ):
            return "conditions"
        is_reviewed = bool(results.events) and not self.awaits_checking
        return "saving" if self.is_finished or is_reviewed else "audit"

    @property
    def is_outdated(self) -> bool:
        return "outdated" in self._statuses

    @property
    def awaits_checking(self) -> bool:
        """Whether a comparison has no test yet because its conditions lack checked frames."""
        return self.results is not None and any(each.awaits_checking for each in self.results.contrasts)

    @property
    def has_audit(self) -> bool:
        return self.results is not None and self.results.audit is not None

    @property
    def is_finished(self) -> bool:
        """Whether nothing more needs checking."""
        results = self.results
        if results is None:
            return False
        if results.audit is not None:
            return not results.audit.frames_needed
        return self._statuses == {"checked"} or all(total.is_exact for total in results.totals.values())

    @property
    def audit_status(self) -> str:
        audit = self.results.audit if self.results else None
        unit = "field" if self._controller.state.is_large else "frame"
        if audit is not None and audit.frames_needed:
            return f"{audit.audited} checked at random. About {audit.frames_needed} more will do."
        if self.is_finished:
            return f"Done: the result is within ±{self.within:.0%}." if audit else ""
        if self._forecast is not None:
            return f"That takes about {counted(self._forecast, unit)}, drawn at random."
        return f"You check {unit}s drawn at random, and the counts are corrected by them."

    def refresh(self) -> None:
        self._runner.run(partial(self._compute, self.within), self._take)

    def set_within(self, share: float) -> None:
        self.within = share
        self.refresh()

    def toggle_audit(self) -> None:
        def toggle() -> None:
            self._controller.activate(self._review)
            self._review.set_auditing(not self._review.is_auditing)
            self.refresh()

        def start(progress: Progress) -> bool:
            if not self._has_offered_crops and self._project.questions.before_audit(1, progress):
                return False
            self._project.audit.start(None, progress)
            return True

        def begin(has_started: bool) -> None:
            if has_started:
                toggle()
            else:
                self._has_offered_crops = True
                self._controller.show_crops("audit")

        if self.has_audit:
            toggle()
        else:
            self._controller.commands.start("Preparing the audit", start, begin)

    def discard_audit(self) -> None:
        self._controller.commands.edit(self._project.audit.discard)

    def go_to_unfamiliar(self) -> None:
        """To the next such frame after the one in view."""
        frames = self.results.unfamiliar_frames if self.results else []
        state = self._controller.state
        if frames:
            state.go_to(next((frame for frame in frames if frame > (state.frame or 0)), frames[0]))

    def table(self, grouping: Grouping) -> CountTable:
        results = self.results
        if results is None:
            return CountTable([], [], [])
        if grouping == "frames":
            return _frame_table(results)
        if grouping == "wells":
            names = [results.design.sample_word, "condition"]
            groups = [([well.well, well.condition], well.values) for well in results.wells]
        else:
            names = ["condition", plural(results.design.sample_word)]
            groups = [([each.condition, str(each.wells)], each.values) for each in results.conditions]
        titles = results.titles
        rows = [
            [*cells, *(wording.shown(values.get(title)) for title in titles)]
            for cells, values in groups[:_MOST_ROWS]
        ]
        return CountTable(names + titles, rows, [])

    def _compute(self, within: float, progress: Progress) -> tuple[Results, int | None]:
        self._has_examples = self._project.has_examples()
        results = self._project.counts.results(portion(progress, 0, 0.6), wait=False, within=within)
        if results.audit is not None or results.uncounted_frames:
            return results, None
        return results, self._project.audit.forecast(within, portion(progress, 0.6, 1), wait=False)

    def _take(self, computed: tuple[Results, int | None]) -> None:
        was_audited = self.has_audit
        self.results, self._forecast = computed
        self._statuses = {each.status for each in self.results.table}
        if self._review.is_auditing and (self.is_finished or (was_audited and not self.has_audit)):
            self._review.set_auditing(False)
            if self.is_finished:
                self._controller.messages.info("The counts are exact enough now.")
        self.changed.emit()

    def _follow_audit(self) -> None:
        """It must stop in time even while its page is out of view."""
        if self._review.is_auditing:
            self.refresh()


def _frame_table(results: Results) -> CountTable:
    frames = by_frame(results.table).items()
    counted_frames = (
        (f, row) for f, row in frames if any(each.count is not None or each.objects for each in row.values())
    )
    shown = dict(islice(counted_frames, _MOST_ROWS))
    has_index = any(row.index_percent is not None for row in results.table)
    sample_title = [results.design.sample_word] * (1 < len(results.wells) < len(frames))
    rows = []
    for frame, row in shown.items():
        first = next(iter(row.values()))
        cells = [str(frame), first.image, *[first.well] * len(sample_title)]
        cells += [cell for each in row.values() for cell in (str(each.objects), _estimate_cell(each))]
        if has_index:
            index = next(iter(row.values())).index_percent
            cells.append("" if index is None else f"{index:.1f}")
        rows.append([*cells, ", ".join(dict.fromkeys(each.status for each in row.values()))])
    counts = [title for label in results.totals for title in (label, "estimate")]
    return CountTable(
        ["frame", "file", *sample_title, *counts, *[INDEX] * has_index, "status"], rows, list(shown)
    )


def _estimate_cell(row: Count) -> str:
    if row.count is None or row.status == "checked":
        return ""
    return wording.shown(Interval(row.count, row.low, math.inf if row.high is None else row.high), 0)
