"""The layers of boxes. They show the frame in view, and report what the user draws, moves and deletes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Layer
from psygnal import Signal

from napari_activeloc.boxes import Box, Edges, as_edges, clipped
from napari_activeloc.formats import STRAY_CLICK
from napari_activeloc.session.box_styles import BoxStyles
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.editing import BoxChange
from napari_activeloc.ui.connections import Connections
from napari_activeloc.ui.conventions import ROLE
from napari_activeloc.ui.outlines import Outlines
from napari_activeloc.ui.shapes_sync import ShapesSync
from napari_activeloc.ui.stray_windows import no_stray_windows
from napari_activeloc.ui.viewer_adapter import TRANSFORMS, ViewerAdapter

BOXES = "Your boxes"
OUTLINES = "Outlines of your boxes"
PROPOSALS = "Proposals"

_STRAY_SCREEN_PIXELS = 6
"""A new shape that is smaller on screen was a shaky click. A guess."""
_THINNEST_BOX = 0.5
_PROPOSAL_SCREEN_PIXELS = 1.4
_OWN_SCREEN_PIXELS = 2.2
_MOST_SHAPES = 120
"""So many take napari about 30 ms. Of more boxes, only the one that was last clicked is a shape."""
_LINES = {"vector_style": "line", "blending": "translucent_no_depth"}


class BoxLayers:
    """Keeps the layers equal to the state, and turns the user's changes to them into edits."""

    drawn = Signal()
    """The layers have caught up with the state."""

    def __init__(self, controller: ProjectController, adapter: ViewerAdapter) -> None:
        self._controller = controller
        self._state = controller.state
        self._adapter = adapter
        self.proposals = Outlines(self._layer("vectors", PROPOSALS, **_LINES), _PROPOSAL_SCREEN_PIXELS)
        self.outlines = Outlines(self._layer("vectors", OUTLINES, **_LINES), _OWN_SCREEN_PIXELS)
        self._shapes = ShapesSync(self._layer("shapes", BOXES))
        self.boxes = self._shapes.layer
        self.all = (self.proposals.layer, self.outlines.layer, self.boxes)
        self._frame: int | None = None
        """The one whose boxes the layers hold."""
        self._in_hand: Box | None = None
        """The box that was last selected."""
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
        # Pasting announces only its features.
        events = self.boxes.events
        self._connections.add(self._on_shapes, events.data, events.features, events.mode)
        self._connections.add(self._hide_hints, adapter.viewer.events.help)
        self._connections.add(self._on_visibility, events.visible)
        self._hide_hints(None)
        self._redrawing_signals = self._state.boxes_changed, self._state.viewport_changed
        for signal in self._redrawing_signals:
            signal.connect(self._redraw)

    @property
    def up_to_date(self) -> bool:
        return self._is_complete and not (self._is_touched or self._state.is_drawing)

    def selected(self) -> list[Box]:
        return self._shapes.selected()

    def select(self, box: Box) -> None:
        self._in_hand = box
        self._redraw()
        self._shapes.select(box)

    def add_drawn(self, edges: Edges) -> None:
        if box := self._box_of_shape(None, np.array(edges)):
            self._controller.editor.replace(None, box)

    def set_visible(self, is_visible: bool) -> None:
        for outlines in (self.proposals, self.outlines):
            outlines.layer.visible = is_visible

    def close(self) -> None:
        """The layers stay, hidden, for the next project."""
        self._connections.close()
        for signal in self._redrawing_signals:
            signal.disconnect(self._redraw)
        for layer in self.all:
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
                self._store_changes()
        self._redraw()

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """Meanwhile, the layers' events are not the user's, and the state's events draw nothing."""
        self._is_updating = True
        try:
            yield
        finally:
            self._is_updating = False

    def _layer(self, kind: str, name: str, **options: Any) -> Any:
        """On top of the others, and active. One that an earlier project left behind is used again."""
        layers = self._adapter.viewer.layers
        layer = next((each for each in layers if each.metadata.get(ROLE) == name and not each.visible), None)
        if layer is None:
            options |= {"name": name, "ndim": 2, "opacity": 1, "units": self._adapter.image.units[-2:]}
            layer = Layer.create(None, {"metadata": {ROLE: name}, **options}, kind)
            with no_stray_windows():
                layers.append(layer)
        layers.move(layers.index(layer), len(layers))
        layers.selection.active = layer
        layer.visible = True
        return layer

    def _align(self, event: Any = None) -> None:
        for layer in self.all:
            self._adapter.align(layer)

    def _hide_hints(self, event: Any) -> None:
        """napari's status bar would offer ellipses and polygons, with keys that mean other things here."""
        viewer = self._adapter.viewer
        if viewer.help and viewer.layers.selection.active is self.boxes:
            viewer.help = ""

    def _on_visibility(self, event: Any) -> None:
        self.outlines.layer.visible = self.boxes.visible

    def _on_shapes(self, event: Any) -> None:
        if self._is_updating:
            return
        if event.type != "features":
            self._state.is_drawing = str(getattr(event, "action", "")) in ("adding", "changing")
        self._is_touched = True
        self._settle_soon.start()

    def _store_changes(self) -> None:
        changes = []
        rows = []
        for row, old, edges in self._shapes.take_changes():
            new = None if edges is None else self._box_of_shape(old, edges)
            is_deleted = edges is None
            if new is not None or is_deleted:
                changes.append(BoxChange(old, new))
                rows.append(row)
        if self._is_ignoring or not changes:
            return
        with self._updating():  # the shapes must stay as they are until they have their boxes
            stored = self._controller.editor.apply(changes)
        for row, box in zip(rows, stored, strict=False):
            if row is not None and box is not None:
                self._shapes.adopt(row, box)
                self._in_hand = box

    def _box_of_shape(self, old: Box | None, edges: np.ndarray) -> Box | None:
        """None for a stray click, or a shape that is off the image."""
        x_min, y_min, x_max, y_max = clipped(as_edges(edges), *self._state.frame_size)[0].round(2).tolist()
        shorter, longer = sorted([x_max - x_min, y_max - y_min])
        if shorter < _THINNEST_BOX or longer < STRAY_CLICK:
            return None
        if old is not None:
            return replace(old, x_min=x_min, y_min=y_min, x_max=x_max, y_max=y_max)
        if longer * self._adapter.magnification() < _STRAY_SCREEN_PIXELS:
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
        styles = BoxStyles(self._controller)
        boxes = state.as_boxes(state.boxes)
        proposals = state.as_boxes(state.in_window(state.proposals))
        shapes = boxes if len(boxes) <= _MOST_SHAPES else [box for box in boxes if box == self._in_hand]
        magnification = self._adapter.magnification()
        with self._updating():
            self.proposals.show(styles.of_proposals(proposals), magnification)
            self.outlines.show(styles.of_own(boxes), magnification)
            self._shapes.show(shapes)
            self._shapes.set_pen(styles.pen, _OWN_SCREEN_PIXELS / magnification)
        self._is_complete = True
        self.drawn.emit()
