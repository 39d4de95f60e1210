"""Leading the user on to the kind of review that is cheapest for their data, and then to the finish."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from napari_activeloc.boxes import as_edges
from napari_activeloc.core.regions import covered_share
from napari_activeloc.measure.event_rates import is_division
from napari_activeloc.session.hotspot_check import HotspotState, describe_hotspot
from napari_activeloc.session.next_step import NextStep, PageName
from napari_activeloc.session.review import Review
from napari_activeloc.session.wording import counted

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

_POOR = 0.35
"""A detector that leaves more of the work than this gains from a search. A guess."""
_FEWEST_CHECKS = 2
_LOOKS_BEFORE_HOTSPOT = 60
"""With fewer answers, the detector chose a far emptier place on tiled breast tissue."""
_ENOUGH_SCANNED = 0.95
_LAST_LOOKS = 48
_FEWEST_FINDS = 3
"""A search is over when so many last looks gave fewer finds than this. Guesses."""


class Advice(NamedTuple):
    """A reason to leave the review in hand, and the button that does so."""

    hint: str
    step: NextStep


class Guide:
    """Its advice on frames changes only as a new one arrives, so no button changes under the pointer."""

    def __init__(self, controller: ProjectController) -> None:
        self._controller = controller
        self._project = controller.project
        self._frames = controller.frame_review
        self._runner = controller.tasks.runner()
        self._objects_are_rare = False
        self._frame_advice: Advice | None = None
        self._note_events()
        controller.results_changed.connect(self._note_events)
        self._frames.learned.connect(self._ask_whether_rare)
        self._frames.arrived.connect(self._advise_on_frames)

    def advice(self, review: Review) -> Advice | None:
        if review is self._controller.crop_review and self._controller.crop_review.list_name in (
            "audit",
            "unsorted",
        ):
            return None
        if (advice := self._on_hotspot(review)) is not False:
            return advice
        if review is self._frames and not self._frames.is_auditing:
            if len(self._frames.checked) == len(self._project):
                return Advice("Every frame is checked.", NextStep("Go to the results", self.finish))
            if self._holds_events:
                hint = "Confirming a frame teaches the detector, and so starts your review of events again."
                go_back = partial(self._controller.page_requested.emit, "events")
                return Advice(hint, NextStep("Back to the events", go_back))
            return self._frame_advice
        crops = self._controller.crop_review
        if review is crops and crops.list_name == "likeliest" and self._is_search_over:
            hint = "Hardly any new objects turn up. Let the detector do the rest, or search on with Enter."
            return Advice(hint, self._finishing_step)
        return None

    def _on_hotspot(self, review: Review) -> Advice | Literal[False] | None:
        """False while the frame in view has no hotspot, and none is due."""
        check = self._controller.hotspot_check
        crops = self._controller.crop_review
        state = check.state
        if state is None:
            progress = crops.search_progress
            has_searched = (
                review is crops and progress is not None and len(progress.finds) >= _LOOKS_BEFORE_HOTSPOT
            )
            if has_searched and crops.list_name == "likeliest" and self._wants_hotspot:
                hint = "The detector knows your slide now. Find its hotspot, or search on with Enter."
                return Advice(hint, NextStep("Find the densest 2 mm²", check.find))
            return False
        if review not in (crops, self._frames) or self._frames.is_auditing:
            return False
        if state.stage == "crops" and not self._frames_are_swept(review, state):
            if review is crops and crops.list_name == "hotspot":
                return None
            return Advice(
                describe_hotspot(state.hotspot),
                NextStep("Check its candidates", partial(self._controller.show_crops, "hotspot")),
            )
        if state.stage == "rival":
            return Advice("Another place now looks denser.", NextStep("Check that one too", check.find))
        if state.stage == "done":
            return Advice(describe_hotspot(state.hotspot), NextStep("Go to the results", self.finish))
        if review is self._frames and not self._controller.state.is_zoomed_out:
            left = counted(state.open_fields, "field")
            hint = f"Add any figure that was missed here, and press Enter. {left} to go."
            return Advice(hint, self._frames.next_step)
        return Advice(
            "Now look through its fields for figures that were missed.",
            NextStep("Sweep through the hotspot", check.sweep),
        )

    def _frames_are_swept(self, review: Review, state: HotspotState) -> bool:
        """A sweep that has begun goes on, even if what it teaches turns up further candidates."""
        view = self._controller.state
        is_begun = covered_share(state.hotspot.region, as_edges(view.checked_regions)) > 0
        return review is self._frames and is_begun and not view.is_zoomed_out

    @property
    def _wants_hotspot(self) -> bool:
        view = self._controller.state
        return (
            view.is_large
            and (view.label.casefold().startswith("mito") or self._project.settings.job == "slides")
            and bool(self._project.frames.info(view.frame or 0).pixel_um)
        )

    def finish(self) -> None:
        """Detect wherever that is still needed, and show the page of results that suits the data."""
        self._controller.page_requested.emit(self._finishing_page())
        if len(self._frames.checked) < len(self._project):
            self._controller.predict()

    @property
    def _finishing_step(self) -> NextStep:
        return NextStep("Detect in the rest, and finish", self.finish)

    @property
    def _is_search_over(self) -> bool:
        progress = self._controller.crop_review.search_progress
        finds = progress.finds if progress else []
        is_scanned = progress is not None and progress.scanned >= _ENOUGH_SCANNED
        return is_scanned and len(finds) > _LAST_LOOKS and finds[-1] - finds[-1 - _LAST_LOOKS] < _FEWEST_FINDS

    def _finishing_page(self) -> PageName:
        project = self._project
        sequence = project.frames.sequence(self._controller.state.frame or 0)
        has_wells = project.frames.place(0).well != project.frames.place(len(project) - 1).well
        job = project.settings.job
        if job == "training":
            return "export" if len(sequence) == 1 else "tracks"
        if job == "divisions" and len(sequence) > 1 and any(map(is_division, project.classes.names)):
            return "events"
        if len(sequence) == 1 or has_wells:
            return "counts"
        if not any(map(project.tracks.divides, project.classes.names)):
            return "tracks"
        has_divisions = any(map(is_division, project.classes.names))
        return "events" if has_divisions and project.counts.index is None else "counts"

    def _note_events(self) -> None:
        self._holds_events = self._project.event_pages.holds_predictions()

    def _ask_whether_rare(self) -> None:
        label = self._controller.state.label

        def note(are_rare: bool) -> None:
            is_first_word = are_rare and not self._objects_are_rare and not self._frames.checked
            self._objects_are_rare = are_rare
            if is_first_word:  # a starter's first frame is already in view
                self._advise_on_frames()
                self._frames.changed.emit()

        self._runner.run(lambda _: self._project.questions.search.objects_are_rare(label), note)

    def _advise_on_frames(self) -> None:
        trends = {each.trend for each in self._frames.calibrations.values()}
        calibration = self._frames.calibrations.get(self._controller.state.label)
        is_poor = calibration is not None and (calibration.work_left is None or calibration.work_left > _POOR)
        search = NextStep("Search through crops", lambda: self._controller.show_crops("likeliest"))
        # A borrowed model comes with held-out frames, but they are not the user's.
        is_tried = len(self._frames.checked) >= _FEWEST_CHECKS or self._controller.state.is_large
        if trends == {"good"} and is_tried:
            hint = "More training has stopped paying. Let the detector do the rest, or go on with Enter."
            self._frame_advice = Advice(hint, self._finishing_step)
        elif self._objects_are_rare and is_poor and not self._is_search_over:
            hint = "These objects are rare, and pages of crops find them sooner. Or go on here with Enter."
            self._frame_advice = Advice(hint, search)
        else:
            self._frame_advice = None
