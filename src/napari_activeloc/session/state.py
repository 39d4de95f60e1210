"""What the canvas shows: one frame, with the user's boxes and the proposals."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress

from psygnal import Signal

from napari_activeloc.boxes import Box, Edges, as_edges
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.events import ProjectEvents
from napari_activeloc.core.regions import boxes_centred_in, clipped_region, covers, padded
from napari_activeloc.learning.effort import Effort, Stopwatch
from napari_activeloc.learning.region_grid import UNKNOWN_OBJECT_SIDE, fits_a_screen, region_size
from napari_activeloc.project import Project
from napari_activeloc.session.seen import SeenTracker
from napari_activeloc.session.stack_view import StackView
from napari_activeloc.session.viewport import Viewport
from napari_activeloc.store.area_table import Area

_WINDOW_MARGIN = 1.5
"""In object sides. Boxes that reach into the view are drawn too, and a small pan reads nothing."""


class AnnotationState:
    """The frame in view and its boxes. It follows the project's changes, and the view follows its signals."""

    frame_changed = Signal()
    boxes_changed = Signal()
    """The boxes, the proposals or the class of new boxes."""
    frame_requested = Signal(int)
    """The view is to move its sliders to this frame."""
    view_requested = Signal(object)
    """The view is to show this box, this region or, with None, the whole frame."""
    viewport_wanted = Signal()
    """The view is to report its viewport now, without waiting for the camera to rest."""
    viewport_changed = Signal()
    window_changed = Signal()

    def __init__(self, project: Project, events: ProjectEvents, clock: Callable[[], float]) -> None:
        self._project = project
        self._clock = clock
        self.frame: int | None = None
        self.frame_size = (1, 1)
        """(width, height) of the last frame that could be read."""
        self.pause_reason: str | None = None
        """Why the view cannot show boxes, as in 3D. Meanwhile there is no frame."""
        self.viewport = Viewport()
        self.stack = StackView()
        self.stack.changed.connect(self.boxes_changed.emit)
        self.object_side = UNKNOWN_OBJECT_SIDE
        self.window: Edges | None = None
        """Of a large frame, the part whose boxes are held: what is in view, with a margin."""
        self.checked_regions: list[Edges] = []
        self.areas: list[Area] = []
        self.shows_dots = False
        """Whether boxes are drawn as dots."""
        self.shows_outlines = False
        self.outlined: frozenset[int | None] = frozenset()
        """The ids of the boxes in whose place an outline is drawn."""
        self.boxes: list[Box] = []
        self.proposals: list[Box] = []
        self.has_proposals = False
        """False until the review has offered them. Any that are shown before that cannot be confirmed."""
        self.highlight: Box | None = None
        self.label = project.classes.names[0]
        """The class of new boxes."""
        self.is_drawing = False
        """Whether the user is in the middle of drawing or moving a shape."""
        self.has_hidden_layers = False
        self.hidden_classes: frozenset[str] = frozenset()
        self.seen = SeenTracker(clock)
        self._stopwatch = Stopwatch(clock())
        events.work.connect(self.reload, max_args=0)

    @property
    def is_large(self) -> bool:
        """Whether the frame is too large to be checked on one screen."""
        return self.frame is not None and not fits_a_screen(self.frame_size, self.object_side)

    @property
    def is_hidden(self) -> bool:
        """Whether the user has hidden the image or some of its boxes."""
        return self.has_hidden_layers or bool(self.hidden_classes)

    @property
    def is_legible(self) -> bool:
        return self.viewport.is_legible(self.frame_size, self.object_side)

    @property
    def is_zoomed_out(self) -> bool:
        """Whether the view is too far from a large frame for boxes to be drawn."""
        return self.is_large and self.window is None

    @property
    def visible(self) -> Edges | None:
        """The part of the frame that is on the canvas, if any."""
        return self.viewport.visible(self.frame_size)

    def screenful_around(self, x: float, y: float) -> Edges:
        width, height = region_size(self.object_side)
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2

    def in_window(self, boxes: list[Box]) -> list[Box]:
        return [] if self.is_zoomed_out else boxes_centred_in(boxes, self.window, self.frame_size)

    def shown(self, boxes: list[Box]) -> list[Box]:
        """Those in the plane in view, of the classes that are not hidden."""
        return [box for box in self.stack.shown(boxes) if box.label not in self.hidden_classes]

    def hide_classes(self, labels: Collection[str]) -> None:
        """These and no others."""
        if frozenset(labels) != self.hidden_classes:
            self.hidden_classes = frozenset(labels)
            self.seen.note_frame()
            self.boxes_changed.emit()

    def set_viewport(self, viewport: Viewport) -> None:
        """The view reports where its camera is."""
        if viewport != self.viewport:
            self.viewport = viewport
            if self._move_window():
                self.reload()
                self.window_changed.emit()
            self.viewport_changed.emit()

    def note_drawn(self) -> None:
        """The view reports that it has drawn all the boxes in its viewport."""
        if self.visible is not None:
            self.seen.note_on_screen(self.visible)
            self.stack.note_drawn(self.proposals)

    def show_dots(self, shows_dots: bool) -> None:
        self.shows_dots = shows_dots
        self.boxes_changed.emit()

    def show_outlines(self, shows_outlines: bool) -> None:
        self.shows_outlines = shows_outlines
        self.boxes_changed.emit()

    def note_outlined(self, ids: Collection[int]) -> None:
        if self.outlined != frozenset(ids):
            self.outlined = frozenset(ids)
            self.boxes_changed.emit()

    def as_boxes(self, boxes: list[Box]) -> list[Box]:
        """Those that are shown, and not as dots or outlines."""
        return [] if self.shows_dots else [box for box in self.shown(boxes) if box.id not in self.outlined]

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
        self.window = None
        self.restart_stopwatch()
        planes = None
        if frame is not None:
            with suppress(UnreadableImageError):
                info = self._project.frames.info(frame)
                self.frame_size = info.width, info.height
                planes = info.depth if self._project.frames.layout.z == "volume" else None
        self.stack.set_stack(planes)
        self._read_frame()
        self.seen.note_frame()
        self.frame_changed.emit()
        self.boxes_changed.emit()

    def go_to(self, frame: int, box: Box | None = None, *, region: Edges | None = None) -> None:
        """Show the frame whole, or this region of it. With a box, bring that into view."""
        self.frame_requested.emit(frame)
        self.set_frame(frame, self.pause_reason)
        if box is not None:
            self.stack.reveal(box)
        if box is not None and self.is_zoomed_out:
            self.view_requested.emit(self.screenful_around(*box.centre))
        else:
            self.view_requested.emit(box or region)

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
        self.hidden_classes &= set(self._project.classes.names)
        window = self.window
        self._read_frame()
        self.proposals = self._unanswered(self.proposals)
        self.choose_box(self.stack.chosen)
        self.boxes_changed.emit()
        if self.window != window:  # the boxes have shown that the objects are of another size
            self.window_changed.emit()

    def choose_box(self, box: Box | None) -> None:
        """In a z stack, the one whose ends can be corrected. It goes by its id, as its track may change."""
        self.stack.choose(next((each for each in self.boxes if box and each.id == box.id), None))

    def choose_class(self, label: str) -> None:
        self.label = label
        self.hide_classes(self.hidden_classes - {label})
        self.boxes_changed.emit()

    def box_at(self, x: float, y: float) -> Box | None:
        """The smallest box or proposal there."""
        shown = self.shown(self.boxes + self.in_window(self.proposals))
        return smallest([box for box in shown if box.contains(x, y)])

    def note_activity(self, deleted: int = 0, drawn: int = 0) -> Effort:
        """A sign of the user, such as a moving pointer. Returns the effort spent on this frame so far."""
        return self._stopwatch.tick(self._clock(), deleted, drawn)

    def restart_stopwatch(self) -> None:
        self._stopwatch = Stopwatch(self._clock())

    def _read_frame(self) -> None:
        frame = self.frame
        self.object_side = self._project.object_side()
        self._move_window()
        self.checked_regions = [] if frame is None else self._project.checked_regions(frame)
        self.areas = [] if frame is None else self._project.areas.of(frame)
        self.boxes = []
        if frame is not None and not self.is_zoomed_out:
            self.boxes = self._project.boxes(frame, region=self.window)

    def _move_window(self) -> bool:
        """False if it stays."""
        before = self.window
        visible = self.visible
        if not self.is_large or visible is None or not self.is_legible:
            self.window = None
        elif before is None or not covers(visible, as_edges(before)):
            self.window = clipped_region(padded(visible, _WINDOW_MARGIN * self.object_side), *self.frame_size)
        return self.window != before

    def _unanswered(self, proposals: list[Box]) -> list[Box]:
        if self.frame is None or not proposals:
            return []
        return self._project.unanswered(self.frame, proposals)


def smallest(boxes: list[Box]) -> Box | None:
    return min(boxes, key=lambda box: box.width * box.height, default=None)
