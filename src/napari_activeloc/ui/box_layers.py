"""The two Shapes layers. They show the frame in view, and report what the user draws, moves and deletes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from qtpy.QtCore import QObject

from napari_activeloc.boxes import Box, as_edges, clipped
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.formats import STRAY_CLICK
from napari_activeloc.ui.mirror import Look, Mirror
from napari_activeloc.ui.session import Difference, Session
from napari_activeloc.ui.stage import TRANSFORMS
from napari_activeloc.ui.timers import delayed

PROPOSED, ASKED, UNSURE = "#e69f00", "#f0e442", "#999999"
"""From Okabe and Ito's palette, like the classes' colours."""
BOXES, PROPOSALS = "Your boxes", "Proposals"

_STRAY_SCREEN_PIXELS = 6


class BoxLayers(QObject):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._stage = session, session.stage
        self._proposed, self._own = (Mirror(self._stage.viewer, name) for name in (PROPOSALS, BOXES))
        self.proposals, self.boxes = self._proposed.layer, self._own.layer
        self._frame: int | None = None
        self._size = (1, 1)
        self._drawing = self._dragging = self._touched = self._complete = False
        self._later = delayed(self, self.settle)
        self._align()
        self.boxes.mode = "add_rectangle"
        for emitter, slot in self._connections():
            emitter.connect(slot)
        session.redraw.connect(self._redraw)

    @property
    def up_to_date(self) -> bool:
        return self._complete and not (self._touched or self._dragging)

    def selected(self) -> list[Box]:
        return self._own.selected() + self._proposed.selected()

    def close(self) -> None:
        self._later.stop()
        for emitter, slot in self._connections():
            emitter.disconnect(slot)
        for layer in (self.boxes, self.proposals):
            layer.visible = False

    def settle(self) -> None:
        """Store what the user did to the shapes, and bring them in line with the session."""
        if self._touched and not self._dragging:
            self._touched = False
            for mirror in (self._own, self._proposed) if self._frame == self._session.frame else ():
                self._take_from(mirror)
        self._redraw()

    def _connections(self) -> list[tuple[Any, Any]]:
        pairs: list[tuple[Any, Any]] = [
            (getattr(self._stage.image.events, part), self._align) for part in TRANSFORMS
        ]
        for layer in (self.boxes, self.proposals):
            # Pasting announces only its features.
            pairs += [(layer.events.data, self._on_gesture), (layer.events.features, self._on_gesture)]
            pairs.append((layer.events.mode, self._on_gesture))
        return pairs

    def _align(self, event: Any = None) -> None:
        for layer in (self.boxes, self.proposals):
            self._stage.align(layer)

    def _on_gesture(self, event: Any) -> None:
        if not self._drawing:
            if event.type != "features":
                self._dragging = str(getattr(event, "action", "")) in ("adding", "changing")
            self._touched = True
            self._later.start()

    def _take_from(self, mirror: Mirror) -> None:
        differences: list[Difference] = []
        rows = []
        for row, old, edges in mirror.differences():
            new = None if edges is None else self._box(old, edges)
            if new is not None or (old is not None and edges is None):
                differences.append((old, new))
                rows.append(row)
        if differences:
            self._drawing = True  # the shapes must stay as they are until they have their boxes
            try:
                stored = self._session.apply(differences)
            finally:
                self._drawing = False
            for row, box in zip(rows, stored if mirror is self._own else [], strict=False):
                if row is not None and box is not None:
                    mirror.adopt(row, self._look(box))

    def _box(self, old: Box | None, edges: np.ndarray) -> Box | None:
        """None for a stray click, or a shape that is off the image."""
        x_min, y_min, x_max, y_max = clipped(as_edges(edges), *self._size)[0].round(2).tolist()
        on_screen = self._stage.viewer.scene.camera.zoom * np.abs(self.boxes.scale).max()
        longer, shorter = sorted([x_max - x_min, y_max - y_min], reverse=True)
        if (
            shorter < 0.5
            or longer < STRAY_CLICK
            or (old is None and longer * on_screen < _STRAY_SCREEN_PIXELS)
        ):
            return None
        if old is None:
            return Box(x_min, y_min, x_max, y_max, self._session.label)
        return replace(old, x_min=x_min, y_min=y_min, x_max=x_max, y_max=y_max)

    def _redraw(self) -> None:
        session = self._session
        if self._drawing or (self._frame == session.frame and (self._dragging or self._touched)):
            self._complete = False
            return
        if self._frame != session.frame and session.frame is not None:
            with suppress(UnreadableImageError):
                before, self._size = self._size, session.project.frames.info(session.frame)[:2]
                if self._size != before:
                    self._stage.fit(session.frame)
        self._frame, self._dragging, self._touched = session.frame, False, False
        self._colours = {kind.name: kind.colour for kind in session.project.classes}
        self._drawing = True
        try:
            own = self._own.show([self._look(box) for box in session.boxes])
            self._complete = own and self._proposed.show(
                [self._look(box, True) for box in session.proposals or []]
            )
            self._own.set_pen(self._colours[session.label], self._width(np.inf))
        finally:
            self._drawing = False
        if not self._complete:
            self._later.start()

    def _width(self, side: float) -> float:
        return round(min(max(self._size) / 350, side / 8), 2)

    def _look(self, box: Box, proposed: bool = False) -> Look:
        colour, width = self._colours.get(box.label, UNSURE), self._width(min(box.width, box.height))
        if not proposed:
            return Look(box, UNSURE if box.unsure else colour, None, width)
        if box == self._session.highlight:
            return Look(box, ASKED, None, 2 * width)
        return Look(box, PROPOSED, colour if len(self._colours) > 1 else None, width)
