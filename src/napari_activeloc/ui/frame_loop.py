"""Frame by frame: proposals, confirmation, and learning that runs ahead of the user."""

from __future__ import annotations

import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from qtpy.QtCore import QObject, Signal

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.project.frame_selector import EffortEstimate
from napari_activeloc.ui.box_layers import BoxLayers
from napari_activeloc.ui.session import Session
from napari_activeloc.ui.timers import delayed

FIRST_BOXES = 3
"""With fewer, proposals would be more trouble than help."""
_EARLY_FRAMES = 2
"""While so few are checked, a model that is one frame behind is much worse."""
_QUIET_MS = 300
_DRAWING_MS = 80
"""Left to napari for drawing a new frame, before learning takes the cores."""
_GLANCE_S = 0.3
"""New proposals cannot have been seen sooner."""


class Upcoming(NamedTuple):
    frame: int
    proposals: list[Box]


class FrameLoop(QObject):
    updated = Signal()
    learned = Signal()

    def __init__(self, session: Session, layers: BoxLayers) -> None:
        super().__init__()
        self._session, self._project, self._layers = session, session.project, layers
        self.active, self.auditing = False, False
        self.outlook: EffortEstimate | None = None
        self.judges: dict[str, ScoreCalibration] = {}
        self.checked = set(self._project.checked_frames())
        self._quick, self.learning = session.lane(), session.lane()
        self._upcoming: Upcoming | None = None
        self._stale = self._advancing = False
        self._seen_after = 0.0
        self._quiet = delayed(self, self._learn, _QUIET_MS)
        session.moved.connect(self._on_moved)
        session.edited.connect(self._on_edited)
        session.outdated.connect(self._on_outdated)
        self._quick.failed.connect(self._stop_advancing)

    @property
    def hint(self) -> str:
        session, frame = self._session, self._session.frame
        if frame is None:
            return session.stage.pause() or "Move the slider to a frame of the image."
        if self._advancing:
            return "Choosing the next frame…"
        if len(self.checked) == len(self._project):
            return "Every frame is checked. Export the boxes, or open Counts."
        if frame in self.checked:
            return "This frame is checked. Press Enter for the next one."
        if session.proposals is None:
            return "Looking for objects…"
        if self._too_few_boxes():
            more = FIRST_BOXES - len(session.boxes)
            objects = f"{more} {'more ' * bool(session.boxes)}object{'s' * (more > 1)}"
            return f"Drag a box around {objects}, and proposals appear. If there are no more, press Enter."
        return "Right-click wrong boxes. Click missed objects, or drag a box around them. Then press Enter."

    def activate(self, active: bool) -> None:
        self.active, self._advancing = active, False
        self._quiet.stop()
        self._quick.cancel()
        self.learning.cancel()
        if active:
            self._session.proposals = None
            self._on_outdated()
            self._on_moved()

    def audit(self, auditing: bool) -> None:
        self.auditing, self._upcoming = auditing, None
        if auditing:
            self.advance()

    def confirm(self) -> None:
        session, frame = self._session, self._session.frame
        self._layers.settle()
        if not self.active or frame is None or self._advancing:
            return
        with session.attempt():
            if frame not in self.checked:
                seen = self._layers.up_to_date and time.monotonic() >= self._seen_after
                if session.proposals is None or session.clicks_pending or not seen:
                    return
                if session.proposals and not self._layers.proposals.visible:
                    self._layers.proposals.visible = True
                    session.said.emit(
                        "The proposals were hidden. Look at them, then press Enter again.", False
                    )
                    return
                self.learning.cancel()
                effort = session.stopwatch.tick(time.monotonic())
                self._project.commit(frame, session.boxes + session.proposals, effort)
                self.checked.add(frame)
                session.changed.emit()
            self.advance()

    def advance(self) -> None:
        """To the next frame to check."""
        self._quiet.stop()
        skip = [] if self._session.frame is None or self.auditing else [self._session.frame]
        if self._upcoming and self._upcoming.frame not in {*self.checked, *skip}:
            self._arrive(self._upcoming)
        else:
            self._advancing = True
            self._session.reload()
            self._quick.run(lambda progress: self._choose(skip, progress), self._arrive)
            self.updated.emit()

    def _too_few_boxes(self) -> bool:
        return not self.checked and not self._session.proposals and len(self._session.boxes) < FIRST_BOXES

    def _choose(self, skip: Collection[int], progress: Progress) -> Upcoming | None:
        frame = self._project.audit.next_frame(skip) if self.auditing else None
        frame = self._project.next_frame(skip, False, progress) if frame is None else frame
        if frame is None:
            return None
        self._project.frames.info(frame)  # remembered, for the GUI thread
        return Upcoming(frame, self._project.propose(frame, False, progress))

    def _stop_advancing(self) -> None:
        self._advancing = False
        self.updated.emit()

    def _arrive(self, upcoming: Upcoming | None) -> None:
        self._advancing, self._upcoming = False, upcoming
        if upcoming is None or upcoming.frame == self._session.frame:
            self._session.reload()
            self._on_moved()
        else:
            self._session.go_to(upcoming.frame)

    def _on_moved(self) -> None:
        frame, self._advancing = self._session.frame, False
        self._quick.cancel()
        if self.active and frame is not None:
            self._stale, self._seen_after = len(self.checked) <= _EARLY_FRAMES, 0
            if self._upcoming and self._upcoming.frame == frame:
                proposals, self._upcoming = self._upcoming.proposals, None
                self._session.offer(proposals)
            elif self._session.proposals is None:
                self._quick.run(lambda progress: self._propose(frame, False, progress), self._show)
            self._quiet.start(_QUIET_MS if self._session.proposals is None else _DRAWING_MS)
        self.updated.emit()

    def _on_edited(self) -> None:
        if self.active:
            self._stale = True
            self._quiet.start(_QUIET_MS)

    def _on_outdated(self) -> None:
        self.checked, self._upcoming, self._stale = set(self._project.checked_frames()), None, True
        if self.active:
            self._quiet.start(0)
        self.updated.emit()

    def _propose(self, frame: int, wait: bool, progress: Progress) -> tuple[int, list[Box]]:
        if self._project.boxes(frame) and self._too_few_boxes():
            return frame, self._project.predicted(frame)
        return frame, self._project.propose(frame, wait, progress)

    def _show(self, found: tuple[int, list[Box]]) -> None:
        frame, proposals = found
        if frame == self._session.frame:
            before = self._session.proposals
            self._session.offer(proposals)
            if before is not None and len(self._session.proposals or []) > len(before):
                self._seen_after = time.monotonic() + _GLANCE_S
            self.updated.emit()

    def _learn(self) -> None:
        """The first of three stages. Any later request cuts them short."""
        frame = self._session.frame if self._stale else None

        def learn(progress: Progress) -> tuple[dict[str, ScoreCalibration], tuple[int, list[Box]] | None]:
            judges = {name: self._project.judge(name, True, progress) for name in self._project.classes.names}
            found = None if frame is None else self._propose(frame, True, lambda _: progress(1))
            return {name: judge for name, judge in judges.items() if judge}, found

        def learned(result: tuple[dict[str, ScoreCalibration], tuple[int, list[Box]] | None]) -> None:
            self.judges, found = result
            if found and not self._quiet.isActive():
                self._stale = False
                self._show(found)
            self.learned.emit()
            self._prepare()

        if self.active:
            self.learning.run(learn, learned, "Learning")

    def _prepare(self) -> None:
        skip, kept = [] if self._session.frame is None else [self._session.frame], self._upcoming

        def prepare(progress: Progress) -> Upcoming | None:
            if kept is None or kept.frame in {*self.checked, *skip}:
                return self._choose(skip, progress)
            return kept._replace(proposals=self._project.propose(kept.frame, False, progress))

        self.learning.run(prepare, self._estimate)

    def _estimate(self, upcoming: Upcoming | None) -> None:
        self._upcoming = upcoming

        def estimate(progress: Progress) -> EffortEstimate:
            def keeping_warm(fraction: float) -> None:
                progress(fraction)
                with suppress(UnreadableImageError):  # the other frames would push it out of the cache
                    if upcoming is not None:
                        self._project.image(upcoming.frame)

            return self._project.outlook(wait=False, progress=keeping_warm)

        def estimated(outlook: EffortEstimate) -> None:
            self.outlook = outlook
            self.updated.emit()

        self.learning.run(estimate, estimated)
