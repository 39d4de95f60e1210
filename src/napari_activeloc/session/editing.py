"""The user's edits to the frame in view, and undo."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from psygnal import Signal

from napari_activeloc.boxes import Box, Edges, as_edges, edges_of
from napari_activeloc.core.regions import centred_in
from napari_activeloc.project import Project
from napari_activeloc.session.commands import Commands
from napari_activeloc.session.messages import Messages
from napari_activeloc.session.stack_view import with_planes
from napari_activeloc.session.state import AnnotationState
from napari_activeloc.session.wording import counted
from napari_activeloc.store.history import Change


class BoxChange(NamedTuple):
    """A box or a proposal, before and after a gesture."""

    old: Box | None
    """None if it was drawn."""
    new: Box | None
    """None if it was deleted."""


class BoxEditor:
    """Turns each gesture into one step of undo."""

    all_rejected = Signal()
    history_moved = Signal()
    """After an undo or a redo."""

    def __init__(
        self, project: Project, state: AnnotationState, commands: Commands, messages: Messages
    ) -> None:
        self._project = project
        self._state = state
        self._commands = commands
        self._messages = messages
        self.intercept: Callable[[Box], bool] | None = None
        """A review's own use for a box that is drawn. Where it gives True, nothing else is stored."""

    def apply(self, changes: Sequence[BoxChange]) -> list[Box | None]:
        """Returns each new box as stored, or nothing at all if the edit was refused."""
        frame = self._state.frame
        if frame is None or not changes:
            return []
        (old, new), *others = changes
        if old is None and new is not None and not others and self.intercept and self.intercept(new):
            return []
        stored: list[Box | None] = []

        def store() -> None:
            with self._project.grouped(_description(changes)):
                stored.extend(self._store(frame, *change) for change in changes)
                self._project.tracks.keep_numbers(frame, [new for _, new in changes if new is not None])

        if not self._commands.edit(store):
            return []
        self._state.withdraw({old for old, _ in changes})
        if stored[-1] is not None:
            self._state.choose_box(stored[-1])
        self._state.note_activity(
            deleted=sum(new is None for _, new in changes), drawn=sum(old is None for old, _ in changes)
        )
        return stored

    def replace(self, old: Box | None, new: Box | None) -> Box | None:
        """One change. Returns the new box as stored, if it was."""
        return next(iter(self.apply([BoxChange(old, new)])), None)

    def keep(self, proposal: Box) -> Box | None:
        return self.replace(proposal, proposal)

    def relabel(self, boxes: Sequence[Box], label: str) -> None:
        self._modify(boxes, f"“{label}”", label=label)

    def toggle_unsure(self, boxes: Sequence[Box]) -> None:
        if boxes:
            unsure = not boxes[0].unsure
            self._modify(boxes, "unsure" if unsure else "sure", unsure=unsure)

    def toggle_occluded(self, boxes: Sequence[Box]) -> None:
        if boxes:
            occluded = not all(box.occluded for box in boxes)
            self._modify(boxes, "partly hidden" if occluded else "wholly in view", occluded=occluded)

    def set_number(self, box: Box, track: int) -> None:
        """The user says which object this is. A box of the frame that has the number gives it up."""
        frame = self._state.frame or 0
        others = [each for each in self._state.boxes if each.track == track and each != box]

        def store() -> None:
            with self._project.grouped("number a box"):
                for each in others:
                    self._project.replace(frame, each, replace(each, track=box.track))
                self._project.replace(frame, box, replace(box, track=track))

        if self._commands.edit(store):
            self._messages.info(f"This is number {track}.")

    def set_ends(self, first: int | None = None, last: int | None = None) -> None:
        """Move the first plane of the chosen box in a z stack, its last plane, or both."""
        box = self._state.stack.chosen
        if box is None or (first is None and last is None):
            self._messages.info("Click a box, and move the z slider to the plane where it should end.")
        elif (moved := with_planes(box, first, last)) != box:
            self.replace(box, moved)

    def reject_all(self) -> None:
        """The proposals, and none of the user's boxes."""
        proposals = self._state.in_window(self._state.proposals)
        if self._reject([box for box in proposals if box.label not in self._state.hidden_classes]):
            self.all_rejected.emit()

    def reject_within(self, area: Edges) -> None:
        """The proposals that are centred there."""
        proposals = self._state.shown(self._state.proposals)
        inside = centred_in(edges_of(proposals), as_edges(area))
        self._reject([box for box, is_inside in zip(proposals, inside, strict=True) if is_inside])

    def remove_areas(self) -> None:
        """All that hold for the frame in view."""

        def remove() -> None:
            with self._project.grouped("remove the areas"):
                for area in self._state.areas:
                    self._project.areas.remove(area)

        if self._state.areas:
            self._commands.edit(remove)

    def undo(self) -> None:
        self._commands.edit(lambda: self._move_history(self._project.undo, "undo", "Undone"))

    def redo(self) -> None:
        self._commands.edit(lambda: self._move_history(self._project.redo, "redo", "Redone"))

    def _modify(self, boxes: Sequence[Box], outcome: str, **fields: Any) -> None:
        if self.apply([BoxChange(box, replace(box, **fields)) for box in boxes]):
            self._messages.info(
                f"Marked {counted(len(boxes), 'box', 'boxes')} as {outcome}. Ctrl+Z undoes it."
            )

    def _reject(self, proposals: Sequence[Box]) -> bool:
        frame = self._state.frame
        if frame is None or not proposals:
            return False
        if not self._commands.edit(lambda: self._project.reject(frame, *proposals)):
            return False
        self._state.withdraw(set(proposals))
        self._state.note_activity(deleted=1)  # one gesture, however many boxes
        self._messages.info(f"Rejected {counted(len(proposals), 'proposal')}. Ctrl+Z undoes it.")
        return True

    def _store(self, frame: int, old: Box | None, new: Box | None) -> Box | None:
        if new is not None and old is not None:
            return self._project.replace(frame, *self._project.tracks.without_guesses(frame, [old, new]))
        if new is not None:
            (new,) = self._project.tracks.without_guesses(frame, [new])
            return self._project.add(frame, new, z=self._state.stack.plane)
        assert old is not None
        if old.origin == "drawn":  # taking back a box drawn by hand says nothing about what is there
            self._project.remove(frame, old)
        else:
            self._project.reject(frame, old)
        return None

    def _move_history(self, move: Callable[[], Change | None], verb: str, outcome: str) -> None:
        regions = set(self._state.checked_regions)
        change = move()
        if change is None:
            self._messages.info(f"There is nothing to {verb}.")
            return
        if len(change.frames) == 1 and change.frames != [self._state.frame]:
            self._state.go_to(change.frames[0])
        elif self._state.is_large and len(moved := regions ^ set(self._state.checked_regions)) == 1:
            self._state.view_requested.emit(moved.pop())
        self.history_moved.emit()
        self._messages.info(f"{outcome}: {change.description}.")


def _description(changes: Sequence[BoxChange]) -> str:
    old, new = changes[0]
    if old is None:
        verb = "add"
    elif new is None:
        verb = "remove"
    else:
        verb = "keep" if old == new else "change"
    return f"{verb} a box" if len(changes) == 1 else f"{verb} {len(changes)} boxes"
