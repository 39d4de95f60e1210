"""What the canvas shows: one frame, with the user's boxes and the proposals."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress

from psygnal import Signal

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.events import ProjectEvents
from napari_activeloc.learning.effort import Effort, Stopwatch
from napari_activeloc.project import Project
from napari_activeloc.session.seen import SeenTracker


class AnnotationState:
    """The frame in view and its boxes. It follows the project's changes, and the view follows its signals."""

    frame_changed = Signal()
    boxes_changed = Signal()
    """The boxes, the proposals or the class of new boxes."""
    frame_requested = Signal(int)
    """The view is to move its sliders to this frame."""
    view_requested = Signal(object)
    """The view is to centre on this box or, with None, to show the whole frame with all its boxes."""

    def __init__(self, project: Project, events: ProjectEvents, clock: Callable[[], float]) -> None:
        self._project = project
        self._clock = clock
        self.frame: int | None = None
        self.frame_size = (1, 1)
        """(width, height) of the last frame that could be read."""
        self.pause_reason: str | None = None
        """Why the view cannot show boxes, as in 3D. Meanwhile there is no frame."""
        self.boxes: list[Box] = []
        self.proposals: list[Box] = []
        self.has_proposals = False
        """False until the review has offered them. Any that are shown before that cannot be confirmed."""
        self.highlight: Box | None = None
        self.label = project.classes.names[0]
        """The class of new boxes."""
        self.is_drawing = False
        """Whether the user is in the middle of drawing or moving a shape."""
        self.is_hidden = False
        """Whether the user has hidden the image or its boxes."""
        self.seen = SeenTracker(clock)
        self._stopwatch = Stopwatch(clock())
        events.work.connect(self.reload, max_args=0)

    def set_frame(self, frame: int | None, pause_reason: str | None = None) -> None:
        """The view reports where it is."""
        self.pause_reason = pause_reason
        frame = None if pause_reason else frame
        if frame == self.frame:
            return
        self.frame = frame
        self.proposals = []
        self.has_proposals = False
        self.highlight = None
        self._stopwatch = Stopwatch(self._clock())
        self.boxes = []
        if frame is not None:
            self.boxes = self._project.boxes(frame)
            with suppress(UnreadableImageError):
                self.frame_size = self._project.frames.info(frame)[:2]
        self.seen.note_frame(*self.frame_size)
        self.frame_changed.emit()
        self.boxes_changed.emit()

    def go_to(self, frame: int, box: Box | None = None) -> None:
        """Show the frame whole or, with a box, centre on that."""
        self.frame_requested.emit(frame)
        self.set_frame(frame, self.pause_reason)
        self.view_requested.emit(box)

    def offer(self, proposals: list[Box], highlight: Box | None = None, *, provisional: bool = False) -> None:
        """Show those of these proposals that the user has not answered."""
        before = self.proposals
        self.proposals = self._unanswered(proposals)
        self.has_proposals = not provisional
        self.highlight = highlight
        self.seen.note_proposals(before, self.proposals)
        self.boxes_changed.emit()

    def withdraw(self, proposals: Collection[Box | None]) -> None:
        self.proposals = [box for box in self.proposals if box not in proposals]
        self.boxes_changed.emit()

    def reload(self) -> None:
        """Read the frame's boxes again, and drop the proposals that they answer."""
        if self.label not in self._project.classes.names:
            self.label = self._project.classes.names[0]
        self.boxes = [] if self.frame is None else self._project.boxes(self.frame)
        self.proposals = self._unanswered(self.proposals)
        self.boxes_changed.emit()

    def choose_class(self, label: str) -> None:
        self.label = label
        self.boxes_changed.emit()

    def box_at(self, x: float, y: float) -> Box | None:
        """The smallest box or proposal there."""
        return smallest([box for box in self.boxes + self.proposals if box.contains(x, y)])

    def note_activity(self, deleted: int = 0, drawn: int = 0) -> Effort:
        """A sign of the user, such as a moving pointer. Returns the effort spent on this frame so far."""
        return self._stopwatch.tick(self._clock(), deleted, drawn)

    def _unanswered(self, proposals: list[Box]) -> list[Box]:
        if self.frame is None or not proposals:
            return []
        return self._project.unanswered(self.frame, proposals)


def smallest(boxes: list[Box]) -> Box | None:
    return min(boxes, key=lambda box: box.width * box.height, default=None)
