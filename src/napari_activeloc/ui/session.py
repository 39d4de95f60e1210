"""An open project in a viewer: what is shown of the frame in view, and the user's edits to it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.learning.effort import Stopwatch
from napari_activeloc.project import Project
from napari_activeloc.store.history import Change
from napari_activeloc.ui.lane import Lane
from napari_activeloc.ui.stage import Stage

Difference = tuple[Box | None, Box | None]
"""A box before and after a gesture. None stands for one that was drawn, or deleted."""

_CORE = 0.25
"""A click within this share of a box's sides from its centre means that box."""


class Session(QObject):
    moved = Signal()
    """Another frame is in view."""
    redraw = Signal()
    edited = Signal()
    """The user changed the frame in view."""
    changed = Signal()
    """Anything stored has changed."""
    outdated = Signal()
    """What was proposed no longer holds: after a change of settings, an import or an undo."""
    said = Signal(str, bool)
    """A message, and whether it is about a problem."""

    def __init__(self, project: Project, stage: Stage) -> None:
        super().__init__()
        self.project, self.stage = project, stage
        self.frame: int | None = None
        self.boxes: list[Box] = []
        self.proposals: list[Box] | None = None
        """None until they have arrived."""
        self.highlight: Box | None = None
        self.label = project.classes.names[0]
        """The class of new boxes."""
        self.stopwatch = Stopwatch(time.monotonic())
        self.lanes: list[Lane] = []
        self.tasks = self.lane()
        """For long work that the user asked for."""
        self._clicks = self.lane()
        self._queued_clicks: list[tuple[int, float, float]] = []
        self._offers: list[Box] = []
        """The box from the last click, then the next best ones."""
        self._clicks.failed.connect(self._queued_clicks.clear)

    @property
    def has_offers(self) -> bool:
        """Whether the last edit was a click whose box has alternatives."""
        return len(self._offers) > 1

    @property
    def clicks_pending(self) -> bool:
        return bool(self._queued_clicks)

    def lane(self) -> Lane:
        self.lanes.append(lane := Lane())
        lane.failed.connect(lambda message: self.said.emit(message, True))
        return lane

    def close(self) -> None:
        """The project stays open."""
        self.blockSignals(True)
        self.frame = None
        for lane in self.lanes:
            lane.close()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except ActiveLocError as error:
            self.said.emit(str(error), True)

    def task(self, title: str, work: Callable[..., Any], done: Callable[[Any], object] | None = None) -> None:
        if self.tasks.busy:
            self.said.emit("Another task is still running. Wait for it, or cancel it.", True)
        else:
            self.tasks.run(work, done, title)

    def follow_view(self) -> None:
        frame = None if self.stage.pause() else self.stage.frame_at(self.stage.viewer.dims.point)
        if frame != self.frame:
            self.frame, self.proposals, self.highlight, self._offers = frame, None, None, []
            self.stopwatch = Stopwatch(time.monotonic())
            if frame is not None:
                self.stage.make_room(frame)
            self.reload()
            self.moved.emit()

    def go_to(self, frame: int, box: Box | None = None) -> None:
        """With a box, the view centres on it."""
        self.stage.show(frame)
        self.follow_view()
        if box is not None:
            self.stage.centre_on(*box.centre)

    def reload(self) -> None:
        """Read the frame's boxes again, and drop the proposals that they answer."""
        if self.label not in self.project.classes.names:
            self.label = self.project.classes.names[0]
        self.boxes = [] if self.frame is None else self.project.boxes(self.frame)
        if self.proposals and self.frame is not None:
            self.proposals = self.project.unanswered(self.frame, self.proposals)
        self.redraw.emit()

    def offer(self, proposals: list[Box], highlight: Box | None = None) -> None:
        self.proposals, self.highlight = proposals, highlight
        self.reload()

    def box_at(self, x: float, y: float) -> Box | None:
        """The smallest."""
        under = [box for box in self.boxes + (self.proposals or []) if box.contains(x, y)]
        return min(under, key=lambda box: box.width * box.height, default=None)

    def apply(self, differences: Sequence[Difference]) -> list[Box | None]:
        """One step of undo. Returns each new box as stored, or nothing at all if it was refused."""
        if (frame := self.frame) is None:
            return []
        stored: list[Box | None] = []
        with self.attempt():
            with self.project.grouped(_description(differences)):
                results = [self._store(frame, old, new) for old, new in differences]
            stored, gone = results, {old for old, _ in differences}
            self.proposals = self.proposals and [box for box in self.proposals if box not in gone]
            deleted, drawn = (sum(pair[side] is None for pair in differences) for side in (1, 0))
            self.stopwatch.tick(time.monotonic(), deleted, drawn)
        self._offers = []
        self.reload()
        if stored:
            self.edited.emit()
            self.changed.emit()
        return stored

    def reject_at(self, x: float, y: float) -> None:
        if box := self.box_at(x, y):
            self.apply([(box, None)])

    def click_at(self, x: float, y: float) -> None:
        """Keep the proposal there, or add the best box there. A second click swaps that for the next best."""
        if self.frame is not None:
            self._queued_clicks.append((self.frame, x, y))
            if len(self._queued_clicks) == 1:
                self._answer_clicks()

    def relabel(self, boxes: Sequence[Box], **changes: Any) -> None:
        self.apply([(box, replace(box, **changes)) for box in boxes])

    def choose_class(self, label: str) -> None:
        self.label = label
        self.redraw.emit()

    def undo(self) -> None:
        with self.attempt():
            self._retraced(self.project.undo(), "undo", "Undone")

    def redo(self) -> None:
        with self.attempt():
            self._retraced(self.project.redo(), "redo", "Redone")

    def configure(self, **settings: Any) -> None:
        with self.attempt():
            self.project.configure(**settings)
        self.refresh()

    def refresh(self) -> None:
        """After a change that reaches beyond the frame in view."""
        self._offers = []
        self.reload()
        self.outdated.emit()
        self.changed.emit()

    def _store(self, frame: int, old: Box | None, new: Box | None) -> Box | None:
        if new is not None:
            return self.project.add(frame, new) if old is None else self.project.replace(frame, old, new)
        if old is not None:
            # Taking back a box drawn by hand says nothing about what is there.
            (self.project.remove if old.origin == "drawn" else self.project.reject)(frame, old)
        return None

    def _answer_clicks(self) -> None:
        while self._queued_clicks:
            frame, x, y = self._queued_clicks[0]
            if frame == self.frame and not self._answer_at_once(x, y):
                self._clicks.run(lambda progress: self._best_at(frame, x, y, progress), self._add_best)  # noqa: B023
                return
            self._queued_clicks.pop(0)

    def _answer_at_once(self, x: float, y: float) -> bool:
        if self.has_offers and self._offers[0].contains(x, y):
            shown, following, *others = self._offers
            for stored in self.apply([(shown, following)]):
                self._offers = [stored or following, *others, replace(shown, id=None)]
            return True
        meant = [box for box in self.boxes + (self.proposals or []) if _is_meant(box, x, y)]
        if meant and (box := min(meant, key=lambda box: box.width * box.height)) not in self.boxes:
            self.apply([(box, box)])
        return bool(meant)

    def _best_at(self, frame: int, x: float, y: float, progress: Any) -> list[Box]:
        label = self.label if self.project.judge(self.label, False, progress) else None
        with suppress(UnreadableImageError):
            return [
                replace(box, label=self.label)
                for box in self.project.boxes_at(frame, x, y, label, False, progress)
            ]
        return []

    def _add_best(self, offers: list[Box]) -> None:
        frame, _, _ = self._queued_clicks.pop(0)
        if frame == self.frame and offers:
            for stored in self.apply([(None, offers[0])]):
                self._offers = [stored or offers[0], *offers[1:]]
        self._answer_clicks()

    def _retraced(self, change: Change | None, verb: str, done: str) -> None:
        if change is None:
            self.said.emit(f"There is nothing to {verb}.", False)
            return
        if len(change.frames) == 1 and change.frames != [self.frame]:
            self.go_to(change.frames[0])
        self.refresh()
        self.said.emit(f"{done}: {change.description}.", False)


def _is_meant(box: Box, x: float, y: float) -> bool:
    return abs(x - box.centre[0]) <= _CORE * box.width and abs(y - box.centre[1]) <= _CORE * box.height


def _description(differences: Sequence[Difference]) -> str:
    old, new = differences[0]
    verb = "add" if old is None else "remove" if new is None else "keep" if old == new else "change"
    return f"{verb} a box" if len(differences) == 1 else f"{verb} {len(differences)} boxes"
