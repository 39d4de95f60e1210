"""Frame by frame, or region by region: proposals, confirmation, and learning that runs ahead of the user."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_activeloc.boxes import Box, as_edges
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.core.regions import boxes_centred_in, covered_share, covers
from napari_activeloc.images.crowding import easy_frame
from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.objects.proposer import FIRST_BOXES
from napari_activeloc.project.frame_selector import EffortEstimate, FrameRegion
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.session.prefetch import Upcoming, choose_next, choose_quickly, prefetch
from napari_activeloc.session.review import Review
from napari_activeloc.session.wording import counted

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

logger = logging.getLogger(__name__)

# These delays are guesses. Each trades work that is thrown away against a later result.
_QUIET_S = 0.3
"""After an edit, since another often follows."""
_DRAWING_S = 0.08
"""Left to the view for drawing a new frame, before learning takes the cores."""
_PASSING_S = 0.15
"""A frame with stored predictions that is left sooner, as in playback, is not searched."""
_SAME_VIEW = 0.5
"""Two regions that share this much of one of them are the same place to the user."""


class FrameReview(Review):
    """The user corrects the proposals, and confirms what is in view: a frame, or a region of one.

    Proposals are asked for on arrival and after each change. The project keeps them steady while the user
    corrects. While the user looks, one background runner goes through four stages, which any
    edit starts again:

    1. prefetch some next frame, so that Enter never has to wait;
    2. learn, and renew the proposals in view if there was an edit;
    3. prefetch the frame that the query mode asks for, with the new model;
    4. estimate the work that is left.
    """

    learned = Signal()
    arrived = Signal()
    """Enter has led to the next frame or region."""

    def __init__(self, controller: ProjectController) -> None:
        super().__init__(controller)
        self.checked = set(self._project.checked_frames())
        self.calibrations: dict[str, ScoreCalibration] = {}
        """Of the classes that have a model."""
        self.outlook: EffortEstimate | None = None
        self.is_auditing = False
        self._upcoming: Upcoming | None = None
        self._is_advancing = False
        self._needs_renewal = False
        self._is_by_hand = False
        """Whether all proposals were rejected."""
        self._has_failed = False
        self._most_boxes_in_view = 0
        self._foreground = controller.tasks.runner()
        """For what the user is waiting for."""
        self._propose_soon = controller.tasks.timer(self._propose)
        self._learn_soon = controller.tasks.timer(self._prefetch_quickly)
        self._use_new_model_soon = controller.tasks.timer(self._use_new_model, _QUIET_S)
        self._foreground.failed.connect(self._on_failed)
        self._state.frame_changed.connect(self._on_frame_changed)
        self._state.window_changed.connect(self._on_window_changed)
        controller.events.work.connect(self._on_work)
        controller.events.areas.connect(self.renew)
        controller.events.classes.connect(self.renew)
        controller.events.settings.connect(self.renew)
        controller.events.predictions.connect(self._on_predictions)
        controller.events.models.connect(self._use_new_model_soon.start, max_args=0)
        controller.editor.history_moved.connect(self.renew)
        controller.editor.all_rejected.connect(self._on_all_rejected)

    @property
    def hint(self) -> str:
        state = self._state
        if state.frame is None:
            return "Move the slider to a frame of the image."
        if self._is_advancing:
            return "Choosing where to go next…"
        if state.frame in self.checked:
            return "This frame is checked. Press Enter for the next one."
        if state.is_zoomed_out:
            return "Zoom in until you can make out the objects, or press Enter to be taken to a part."
        if self._is_view_checked():
            return "This part is checked. Press Enter for the next one."
        if not state.has_proposals:
            return "Press Enter to pass over this frame." if self._has_failed else "Looking for objects…"
        if self._is_by_hand:
            return "Click each object in view, or drag a box around it. Then press Enter."
        if self._has_too_few_boxes():
            objects = counted(FIRST_BOXES - len(state.boxes), "more object" if state.boxes else "object")
            return f"Drag a box around {objects}, or just click each. If there are no more, press Enter."
        return "Right-click wrong boxes. Click missed objects, or drag a box around them. Then press Enter."

    @property
    def next_step(self) -> NextStep:
        is_done = self._state.frame in self.checked or self._state.is_zoomed_out or self._is_view_checked()
        return NextStep("Go on (Enter)" if is_done else "Confirm and go on (Enter)", self.confirm)

    @property
    def keys(self) -> Mapping[str, Callable[[], object]]:
        return {"Enter": self.confirm}

    @property
    def needs_its_page(self) -> bool:
        """An audit is started and watched on the page of counts."""
        return not self.is_auditing

    def start(self) -> None:
        super().start()
        self._upcoming = None
        self._state.offer([], provisional=True)
        self._on_frame_changed()

    def stop(self) -> None:
        super().stop()
        self._foreground.cancel()
        self._propose_soon.stop()
        self._learn_soon.stop()

    def renew(self) -> None:
        self.checked = set(self._project.checked_frames())
        self._upcoming = None
        self._is_by_hand = False
        self._learning.cancel()
        self._renew_after(0)

    def set_auditing(self, is_auditing: bool) -> None:
        """While auditing, Enter follows the audit's order of frames or regions."""
        self.is_auditing = is_auditing
        self._upcoming = None
        self._learning.cancel()
        target = self._project.audit.next_region() if is_auditing else None
        if target is not None and self._state.is_large:
            self._state.go_to(target[0], region=target[1])
        elif target is not None and target[0] != self._state.frame:
            self.advance()
        else:
            self._learn_soon.start()
        self.changed.emit()

    def confirm(self) -> None:
        """Store all boxes in view as the whole truth, if the user can have seen them, and go on."""
        state = self._state
        frame = state.frame
        if not self.is_active or frame is None or self._is_advancing:
            return
        state.viewport_wanted.emit()
        if state.is_zoomed_out:
            self._controller.messages.info("Nothing was confirmed, as the objects were too small to see.")
        elif frame not in self.checked and not self._has_failed and not self._is_view_checked():
            if not self._is_ready_to_confirm() or not self._commit_view(frame):
                return
            if frame not in self.checked and not state.is_large:
                state.view_requested.emit(None)
                self._controller.messages.info("The part that was in view is checked. Here is the rest.")
                return
        elif frame not in self.checked and not self._has_failed and not state.is_large:
            state.view_requested.emit(None)
            return
        self.advance()

    def begin_easily(self) -> None:
        """The first frame of a new project is drawn by hand, so it should not be the most crowded."""

        def go(frame: int) -> None:
            if frame and self._state.frame == 0 and self._project.last_change() is None:
                self._state.go_to(frame)

        if not self._state.is_large:
            self._controller.tasks.runner().run(partial(easy_frame, self._project.frames), go)

    def advance_afresh(self) -> None:
        """What was chosen ahead no longer comes first."""
        self._upcoming = None
        self.advance()

    def advance(self) -> None:
        """To the next frame or region to check."""
        self._learn_soon.stop()
        self._propose_soon.stop()
        self._learning.cancel()
        upcoming = self._valid_upcoming()
        if upcoming is not None:
            self._arrive(upcoming)
            return
        self._is_advancing = True
        self._foreground.run(self._chooser(choose_next), self._arrive)
        self.changed.emit()

    def _commit_view(self, frame: int) -> bool:
        state = self._state
        region = state.visible
        shown = boxes_centred_in(state.boxes + state.proposals, region, state.frame_size)
        boxes = self._project.tracks.without_guesses(frame, shown)
        effort = state.note_activity()

        def commit() -> None:
            is_whole = region in (None, (0, 0, *state.frame_size))
            with self._project.grouped("confirm a frame" if is_whole else "confirm a region"):
                self._project.commit(frame, boxes, effort, region=region)
                self._project.tracks.keep_numbers(frame, shown)

        if not self._controller.commands.edit(commit):
            return False
        logger.info("Confirmed %s of frame %d with %d boxes", region, frame, len(boxes))
        state.restart_stopwatch()
        self._controller.messages.clear()
        return True

    def _is_view_checked(self) -> bool:
        visible = self._state.visible
        return visible is not None and covers(visible, as_edges(self._state.checked_regions))

    def _is_ready_to_confirm(self) -> bool:
        """If not, the user is told why."""
        state = self._state
        if state.is_drawing:
            reason = "Finish the shape first, or press Escape."
        elif not state.has_proposals or self._controller.clicks.is_pending:
            reason = "The boxes were not there yet. Look at them, then press Enter."
        elif state.is_hidden or state.visible is None or not state.is_legible:
            state.hide_classes(())
            state.seen.note_frame()
            state.view_requested.emit(state.visible if state.is_large else None)
            reason = "The image or its boxes could not be seen. Look at them, then press Enter."
        elif not state.stack.has_shown(state.in_window(state.proposals)):
            state.seen.note_frame()
            state.stack.project(True)
            reason = "You had not seen the whole stack. Here are all its planes. Look, then press Enter."
        elif not (state.seen.has_shown(state.visible) and state.seen.is_seen):
            reason = "The boxes had only just appeared. Look at them, then press Enter."
        else:
            return True
        self._controller.messages.info(f"Not confirmed. {reason}")
        return False

    def _has_too_few_boxes(self) -> bool:
        state = self._state
        if self.checked or state.checked_regions or state.proposals:
            return False
        return max(len(state.boxes), self._most_boxes_in_view) < FIRST_BOXES

    def _is_first_model(self) -> bool:
        """A model that has not learned the first checked frame is much worse, so that one is waited for."""
        return len(self.checked) + len(self._state.checked_regions) <= 1

    def _valid_upcoming(self) -> Upcoming | None:
        upcoming = self._upcoming
        if upcoming is None or upcoming.frame in self.checked:
            return None
        if upcoming.frame == self._state.frame:
            here = self._place()
            passed = as_edges(self._state.checked_regions + ([here[1]] if here else []))
            if upcoming.region is None or covered_share(upcoming.region, passed) > _SAME_VIEW:
                return None
        if self._project.settings.query == "in-order" and not self._is_here(upcoming.after):
            return None
        return upcoming

    def _place(self) -> FrameRegion | None:
        """What Enter would leave: a small frame, or what is in view of a large one."""
        state = self._state
        if state.frame is None or state.is_zoomed_out:
            return None
        return state.frame, (state.is_large and state.visible) or (0, 0, *state.frame_size)

    def _is_here(self, place: FrameRegion | None) -> bool:
        here = self._place()
        if here is None or place is None:
            return here is place
        return place[0] == here[0] and covered_share(place[1], as_edges(here[1])) > _SAME_VIEW

    def _chooser(self, choose: Callable[..., Upcoming | None]) -> Callable[[Progress], Upcoming | None]:
        return partial(choose, self._project, self._place(), self.is_auditing)

    def _arrive(self, upcoming: Upcoming | None) -> None:
        self._is_advancing = False
        self._upcoming = upcoming
        if upcoming is None:
            self._learn_soon.start()
            self.changed.emit()
        else:
            if upcoming.region is not None:
                self._upcoming = None
                self._is_by_hand = False
                self._state.restart_stopwatch()
            self._state.go_to(upcoming.frame, region=upcoming.region)
            self.arrived.emit()
            self.changed.emit()

    # Listeners

    def _on_frame_changed(self) -> None:
        self._is_advancing = False
        self._needs_renewal = False
        self._is_by_hand = False
        self._has_failed = False
        self._foreground.cancel()
        self._propose_soon.stop()
        self._learn_soon.stop()
        frame = self._state.frame
        if self.is_active and frame is not None:
            self._offer_on_arrival(frame)
        self.changed.emit()

    def _on_window_changed(self) -> None:
        """Stored predictions, or else the proposals that are still in view, show until the new ones come."""
        state = self._state
        if not self.is_active or state.frame is None:
            return
        if not self._is_advancing:
            self._foreground.cancel()
        self._propose_soon.stop()
        self._learning.cancel()
        self._has_failed = False
        if state.is_zoomed_out:
            state.offer([], provisional=True)
            self._learn_soon.start(_QUIET_S)
        else:
            stored = self._project.predicted(state.frame, wait=False, region=state.window)
            state.offer(stored or state.in_window(state.proposals), provisional=True)
            self._propose_soon.start(_PASSING_S)
        self.changed.emit()

    def _on_work(self, frames: list[int]) -> None:
        if len(frames) == 1:
            self.checked.discard(frames[0])
            self.checked.update(frame for frame in frames if self._project.state(frame) == "checked")
        elif frames:
            self.checked = set(self._project.checked_frames())
        if self._state.is_large:  # its first boxes may lie outside the view by now
            self._most_boxes_in_view = max(self._most_boxes_in_view, len(self._state.boxes))
        if self._upcoming is not None and self._upcoming.frame in frames and self._upcoming.region is None:
            self._upcoming = None
        self._renew_after(_QUIET_S)

    def _on_predictions(self) -> None:
        """The canvas shows what is counted."""
        if self.is_active and self._state.frame is not None and not self._state.is_zoomed_out:
            self._propose_soon.start(0)

    def _on_all_rejected(self) -> None:
        self._is_by_hand = True
        self.changed.emit()

    def _on_failed(self) -> None:
        self._has_failed = not self._is_advancing
        self._is_advancing = False
        self.changed.emit()

    # The proposals in view

    def _offer_on_arrival(self, frame: int) -> None:
        if self._state.is_large:
            self._on_window_changed()
            return
        upcoming = self._upcoming
        if upcoming is not None and upcoming.frame == frame:
            self._upcoming = None
            if upcoming.proposals is not None and not self._is_first_model():
                # Asking again records what is shown. In a sequence, the frame just confirmed has a say too.
                is_in_sequence = len(self._project.frames.sequence(frame)) > 1
                self._state.offer(upcoming.proposals, provisional=is_in_sequence)
                self._propose_soon.start(0)
                return
        stored = self._project.predicted(frame, wait=False)
        if stored:
            self._state.offer(stored, provisional=True)
        self._propose_soon.start(_PASSING_S if stored else 0)

    def _proposer(self, wait: bool) -> Callable[[Progress], list[Box]]:
        """The task that finds proposals for the frame in view."""
        frame = self._state.frame
        assert frame is not None
        if self._state.boxes and self._has_too_few_boxes():
            return partial(self._project.predicted, frame, False, region=self._state.window)
        return partial(self._project.propose, frame, wait, region=self._state.window)

    def _propose(self) -> None:
        if self._is_advancing:
            return
        self._foreground.run(self._proposer(wait=self._is_first_model()), self._offer_first, "Looking")

    def _offer_first(self, proposals: list[Box]) -> None:
        self._offer(proposals)
        if not self._learn_soon.is_active:
            self._learn_soon.start(_DRAWING_S)

    def _offer(self, proposals: list[Box]) -> None:
        self._has_failed = False
        self._state.offer(proposals)
        self.changed.emit()

    def _renew_after(self, delay_s: float) -> None:
        if self.is_active:
            self._needs_renewal = True
            self._learn_soon.start(delay_s)
        self.changed.emit()

    # The stages in the background

    def _prefetch_quickly(self) -> None:
        if not self.is_active:
            return
        if self._needs_renewal or self._valid_upcoming() is not None:
            self._learn()
            return

        def done(upcoming: Upcoming | None) -> None:
            self._upcoming = upcoming
            self._learn()

        self._learning.run(self._chooser(choose_quickly), done)

    def _learn(self) -> None:
        frame = self._state.frame
        window = self._state.window
        has_boxes_in_view = frame is not None and not self._state.is_zoomed_out
        self._needs_renewal &= has_boxes_in_view
        propose = self._proposer(wait=True) if self._needs_renewal else None

        def learn(progress: Progress) -> tuple[dict[str, ScoreCalibration], list[Box] | None]:
            learning = portion(progress, 0, 0.9)
            found = {name: self._project.judge(name, True, learning) for name in self._project.classes.names}
            calibrations = {name: each for name, each in found.items() if each is not None}
            return calibrations, None if propose is None else propose(portion(progress, 0.9, 1))

        def done(result: tuple[dict[str, ScoreCalibration], list[Box] | None]) -> None:
            self.calibrations, proposals = result
            is_latest = self._needs_renewal and not self._learn_soon.is_active
            if (
                proposals is not None
                and (frame, window) == (self._state.frame, self._state.window)
                and is_latest
            ):
                self._needs_renewal = False
                self._offer(proposals)
            self.learned.emit()
            if self._valid_upcoming() is None:
                self._learning.run(self._chooser(choose_quickly), self._prefetch_instead_of)
            else:
                self._prefetch_instead_of(self._upcoming)

        self._learning.run(learn, done, "Learning")

    def _prefetch_instead_of(self, earlier: Upcoming | None) -> None:
        """A frame that the query mode has chosen stays, and only its proposals are found again."""
        self._upcoming = earlier
        if earlier is None or earlier.is_reserve:
            self._learning.run(self._chooser(choose_next), self._estimate)
        else:
            self._learning.run(
                partial(prefetch, self._project, earlier.frame, earlier.region, earlier.after), self._estimate
            )

    def _estimate(self, upcoming: Upcoming | None) -> None:
        self._upcoming = upcoming

        def estimate(progress: Progress) -> EffortEstimate:
            def keeping_cached(fraction: float) -> None:
                progress(fraction)
                with suppress(UnreadableImageError):  # the other frames would push it out of the cache
                    if upcoming is not None and upcoming.proposals is not None:
                        self._project.image(upcoming.frame)

            return self._project.outlook(wait=False, progress=keeping_cached)

        def done(outlook: EffortEstimate) -> None:
            self.outlook = outlook
            self.changed.emit()

        self._learning.run(estimate, done)

    def _use_new_model(self) -> None:
        """A model that finished in the background serves the next frame, and never the one in view."""
        if not self.is_active or self._needs_renewal or not self._state.has_proposals:
            return
        if self._learning.busy or self._learn_soon.is_active or self._is_advancing:
            self._use_new_model_soon.start()
        else:
            self._learn()
