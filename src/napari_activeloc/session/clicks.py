"""What a click in the frame means."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from psygnal import Signal

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.events import ProjectEvents
from napari_activeloc.core.progress import Progress
from napari_activeloc.project import Project
from napari_activeloc.session.editing import BoxEditor
from napari_activeloc.session.scheduler import TaskGroup
from napari_activeloc.session.state import AnnotationState, smallest

_MIDDLE = 0.25
"""A click within this share of a box's sides from its centre means that box. More would make it hard to add
an object that overlaps another. A guess."""
_PREPARE_AFTER_S = 0.1
"""Not while the slider passes over frames."""


class _Click(NamedTuple):
    """A left click that has not been answered yet."""

    frame: int
    x: float
    y: float
    label: str
    plane: int | None


class ClickRules:
    """Answers clicks in their order, also when one has to wait for the detector."""

    added = Signal()

    def __init__(
        self,
        project: Project,
        events: ProjectEvents,
        state: AnnotationState,
        editor: BoxEditor,
        tasks: TaskGroup,
    ) -> None:
        self._project = project
        self._state = state
        self._editor = editor
        self._runner = tasks.runner()
        self._preparing = tasks.runner()
        self._prepare_soon = tasks.timer(self._prepare, _PREPARE_AFTER_S)
        state.frame_changed.connect(lambda: self._prepare_soon.start())
        self._queue: deque[_Click] = deque()
        self._alternatives: list[Box] = []
        """The box from the last click, then the next best ones."""
        self.intercept: Callable[[float, float], bool] | None = None
        """A review's own answer to left clicks. Where it gives True, the click does nothing else."""
        self._runner.failed.connect(self._forget_clicks)
        for signal in (events.work, events.settings, state.frame_changed):
            signal.connect(self._forget_alternatives)

    @property
    def has_alternatives(self) -> bool:
        """Whether the last edit was a click whose box another click would swap."""
        return len(self._alternatives) > 1

    @property
    def is_pending(self) -> bool:
        return bool(self._queue)

    def right_click(self, x: float, y: float) -> None:
        """Reject the smallest box there."""
        if box := self._state.box_at(x, y):
            self._editor.replace(box, None)

    def left_click(self, x: float, y: float) -> None:
        """Keep the proposal there, or add the best box there. A second click swaps that for the next best."""
        if self._state.frame is not None and not (self.intercept and self.intercept(x, y)):
            self._queue.append(_Click(self._state.frame, x, y, self._state.label, self._state.stack.plane))
            if len(self._queue) == 1:
                self._answer_queue()

    def _prepare(self) -> None:
        frame = self._state.frame

        def prepare(progress: Progress) -> None:
            with suppress(UnreadableImageError):
                self._project.prepare_clicks(frame or 0, self._state.label, progress)

        if frame is not None:
            self._preparing.run(prepare, lambda _: None)

    def _forget_clicks(self) -> None:
        self._queue.clear()

    def _forget_alternatives(self) -> None:
        self._alternatives = []

    def _answer_queue(self) -> None:
        while self._queue:
            click = self._queue[0]
            if click.frame == self._state.frame and not self._answer_at_once(click):
                self._runner.run(partial(self._candidates, click), self._add_best)
                return
            self._queue.popleft()

    def _answer_at_once(self, click: _Click) -> bool:
        """False if it takes the detector."""
        if self.has_alternatives and _is_inside(self._alternatives[0], click):
            shown, following, *others = self._alternatives
            if stored := self._editor.replace(shown, following):
                self._alternatives = [stored, *others, replace(shown, id=None)]
            return True
        state = self._state
        box = smallest([box for box in state.boxes + state.proposals if _is_in_middle(box, click)])
        if box is not None and box not in state.boxes:
            self._editor.keep(box)
        elif box is not None:
            state.choose_box(box)
        return box is not None

    def _candidates(self, click: _Click, progress: Progress) -> list[Box]:
        """A class without a model borrows the boxes of the others."""
        has_model = self._project.judge(click.label, wait=False, progress=progress) is not None
        label = click.label if has_model else None
        try:
            found = self._project.boxes_at(
                click.frame, click.x, click.y, label, wait=False, progress=progress, z=click.plane
            )
        except UnreadableImageError:
            return []
        return [replace(box, label=click.label) for box in found]

    def _add_best(self, candidates: list[Box]) -> None:
        click = self._queue.popleft()
        if click.frame == self._state.frame and candidates:
            stored = self._editor.replace(None, candidates[0])
            if stored is not None:
                self._alternatives = [stored, *candidates[1:]]
                self.added.emit()
        self._answer_queue()


def _is_inside(box: Box, click: _Click) -> bool:
    return box.contains(click.x, click.y) and box.spans(click.plane)


def _is_in_middle(box: Box, click: _Click) -> bool:
    if not box.spans(click.plane):
        return False
    x, y = box.centre
    return abs(click.x - x) <= _MIDDLE * box.width and abs(click.y - y) <= _MIDDLE * box.height
