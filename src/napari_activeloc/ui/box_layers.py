"""The two Shapes layers. They show the frame in view, and report what the user draws, moves and deletes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from psygnal import Signal

from napari_activeloc.boxes import Box, as_edges, clipped
from napari_activeloc.formats import STRAY_CLICK
from napari_activeloc.learning.region_grid import region_size
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.editing import BoxChange
from napari_activeloc.session.sequence_review import SequenceReview
from napari_activeloc.ui.connections import Connections
from napari_activeloc.ui.conventions import ASKED, PROPOSED, UNSURE
from napari_activeloc.ui.shapes_sync import ShapesSync, StyledBox
from napari_activeloc.ui.track_marker import track_colour
from napari_activeloc.ui.viewer_adapter import TRANSFORMS, ViewerAdapter

BOXES = "Your boxes"
PROPOSALS = "Proposals"

_STRAY_SCREEN_PIXELS = 6
"""A new shape that is smaller on screen was a shaky click. A guess."""
_THINNEST_BOX = 0.5


class BoxLayers:
    """Keeps the layers equal to the state, and turns the user's changes to them into edits."""

    drawn = Signal()
    """The layers have caught up with the state."""

    def __init__(self, controller: ProjectController, adapter: ViewerAdapter) -> None:
        self._controller = controller
        self._state = controller.state
        self._adapter = adapter
        self._proposal_sync = ShapesSync(adapter.viewer, PROPOSALS, adapter.image.units[-2:])
        self._box_sync = ShapesSync(adapter.viewer, BOXES, adapter.image.units[-2:])
        self.proposals = self._proposal_sync.layer
        self.boxes = self._box_sync.layer
        self.both = (self.proposals, self.boxes)
        self._frame: int | None = None
        """The one whose boxes the layers hold."""
        self._is_updating = False
        self._is_touched = False
        """Whether the user has changed shapes since they were last stored."""
        self._is_ignoring = False
        self._is_complete = False
        self._settle_soon = controller.tasks.timer(self.settle)
        self._align()
        self.boxes.mode = "add_rectangle"
        self._connections = Connections()
        self._connections.add(self._align, *(getattr(adapter.image.events, part) for part in TRANSFORMS))
        for layer in self.both:
            # Pasting announces only its features.
            self._connections.add(
                self._on_shapes, layer.events.data, layer.events.features, layer.events.mode
            )
        self._state.boxes_changed.connect(self._redraw)

    @property
    def up_to_date(self) -> bool:
        return self._is_complete and not (self._is_touched or self._state.is_drawing)

    def selected(self) -> list[Box]:
        return self._box_sync.selected() + self._proposal_sync.selected()

    def select(self, box: Box) -> None:
        self._box_sync.select(box)

    def close(self) -> None:
        """The layers stay, hidden, for the next project."""
        self._connections.close()
        self._state.boxes_changed.disconnect(self._redraw)
        for layer in self.both:
            layer.visible = False

    def ignore_gesture(self) -> None:
        """What the drag that now begins does to the shapes is no edit. `end_ignoring` takes it back."""
        self.settle()
        self._is_ignoring = True

    def end_ignoring(self) -> None:
        self.settle()
        self._is_ignoring = False

    def settle(self) -> None:
        """Store what the user did to the shapes, and bring them in line with the state."""
        if self._is_touched and not self._state.is_drawing:
            self._is_touched = False
            if self._frame == self._state.frame:
                self._store_changes(self._box_sync)
                self._store_changes(self._proposal_sync)
        self._redraw()

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """Meanwhile, the layers' events are not the user's, and the state's events draw nothing."""
        self._is_updating = True
        try:
            yield
        finally:
            self._is_updating = False

    def _align(self, event: Any = None) -> None:
        for layer in self.both:
            self._adapter.align(layer)

    def _on_shapes(self, event: Any) -> None:
        if self._is_updating:
            return
        if event.type != "features":
            self._state.is_drawing = str(getattr(event, "action", "")) in ("adding", "changing")
        self._is_touched = True
        self._settle_soon.start()

    def _store_changes(self, sync: ShapesSync) -> None:
        changes = []
        rows = []
        for row, old, edges in sync.take_changes():
            new = None if edges is None else self._box_of_shape(old, edges)
            is_deleted = edges is None
            if new is not None or is_deleted:
                changes.append(BoxChange(old, new))
                rows.append(row)
        if self._is_ignoring or not changes:
            return
        with self._updating():  # the shapes must stay as they are until they have their boxes
            stored = self._controller.editor.apply(changes)
        if sync is self._box_sync:
            colours = self._class_colours()
            for row, box in zip(rows, stored, strict=False):
                if row is not None and box is not None:
                    sync.adopt(row, self._styled_box(box, colours))

    def _box_of_shape(self, old: Box | None, edges: np.ndarray) -> Box | None:
        """None for a stray click, or a shape that is off the image."""
        x_min, y_min, x_max, y_max = clipped(as_edges(edges), *self._state.frame_size)[0].round(2).tolist()
        shorter, longer = sorted([x_max - x_min, y_max - y_min])
        if shorter < _THINNEST_BOX or longer < STRAY_CLICK:
            return None
        if old is not None:
            return replace(old, x_min=x_min, y_min=y_min, x_max=x_max, y_max=y_max)
        magnification = self._adapter.viewer.scene.camera.zoom * np.abs(self.boxes.scale).max()
        if longer * magnification < _STRAY_SCREEN_PIXELS:
            return None
        return Box(x_min, y_min, x_max, y_max, self._state.label)

    def _redraw(self) -> None:
        state = self._state
        is_in_users_hands = self._frame == state.frame and (state.is_drawing or self._is_touched)
        if self._is_updating or is_in_users_hands:
            self._is_complete = False
            return
        self._frame = state.frame
        self._is_touched = False
        state.is_drawing = False
        colours = self._class_colours()
        boxes = [] if state.shows_dots else state.stack.shown(state.boxes)
        proposals = [] if state.shows_dots else state.stack.shown(state.in_window(state.proposals))
        with self._updating():
            self._is_complete = self._box_sync.show([self._styled_box(box, colours) for box in boxes])
            if self._is_complete:
                styled = [self._styled_proposal(box, colours) for box in proposals]
                self._is_complete = self._proposal_sync.show(styled)
            self._box_sync.set_pen(colours[state.label], self._edge_width(np.inf))
        if self._is_complete:
            self.drawn.emit()
        else:
            self._settle_soon.start()

    def _class_colours(self) -> dict[str, str]:
        return {each.name: each.colour for each in self._controller.project.classes}

    def _edge_width(self, box_side: float) -> float:
        """About two screen pixels when a frame or region fills the canvas, but little of a small box."""
        state = self._state
        size = region_size(state.object_side) if state.is_large else state.frame_size
        return round(min(max(size) / 350, box_side / 8), 2)

    def _styled_box(self, box: Box, colours: dict[str, str]) -> StyledBox:
        colour = UNSURE if box.unsure else colours.get(box.label, UNSURE)
        width = self._edge_width(min(box.width, box.height))
        if box == self._state.stack.chosen:
            width *= 2
        if self._is_marked(box):
            return StyledBox(box, ASKED, self._track_tint(box, colours), 1.5 * width)
        return StyledBox(box, colour, self._track_tint(box, colours), width)

    def _styled_proposal(self, box: Box, colours: dict[str, str]) -> StyledBox:
        width = self._edge_width(min(box.width, box.height))
        if box == self._state.highlight:
            return StyledBox(box, ASKED, None, 2 * width)
        tint = self._track_tint(box, colours) or (colours.get(box.label) if len(colours) > 1 else None)
        if self._is_marked(box):
            return StyledBox(box, ASKED, tint, 1.5 * width)
        return StyledBox(box, PROPOSED, tint, width)

    def _is_marked(self, box: Box) -> bool:
        review = self._controller.review
        return isinstance(review, SequenceReview) and review.is_marked(box)

    def _track_tint(self, box: Box, colours: dict[str, str]) -> str | None:
        """With several classes the tint tells the class, except while tracks are reviewed."""
        is_free = len(colours) == 1 or self._controller.review is self._controller.track_review
        return track_colour(box.track) if is_free and box.track is not None else None
