"""The objects' outlines in a Labels layer, where napari's brush mends them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.utils.colormaps import DirectLabelColormap

from napari_activeloc.boxes import Box
from napari_activeloc.core.masks import Mask, label_image
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.ui.keys import history_keys
from napari_activeloc.ui.overlays import Overlays
from napari_activeloc.ui.viewer_adapter import ViewerAdapter

OUTLINES = "Outlines"
_CLOSED = 0.3
"""A stroke goes round an object if it ends within this share of its own size from where it began."""


class OutlineLayer:
    """The layer spans only the part of the frame that is held. Its values count the shown objects from 1."""

    def __init__(self, controller: ProjectController, adapter: ViewerAdapter, overlays: Overlays) -> None:
        self._controller = controller
        self._state = controller.state
        self._view = controller.outline_view
        self._adapter = adapter
        self._overlays = overlays
        self._boxes: list[Box] = []
        self._drawn = np.zeros((1, 1), np.int32)
        self._start = (0, 0)
        self._stroke: list[tuple[float, float]] = []
        self._is_painting = False
        self._redraw_soon = controller.tasks.timer(self._redraw)
        self._store_soon = controller.tasks.timer(self._store)
        self._view.changed.connect(self._redraw_soon.start)

    def take_brush(self) -> None:
        self._state.show_outlines(True)
        layer = self._layer()
        self._overlays.activate(layer)
        layer.mode = "paint"
        layer.brush_size = max(round(self._state.object_side / 8), 1)
        self._controller.messages.info(
            "Paint from inside an object to add to it, and from outside to take away. Or draw round it."
        )

    def _layer(self) -> Any:
        layer = self._overlays.shown(OUTLINES)
        if layer is None:
            layer = self._overlays.add("labels", np.zeros((1, 1), np.int32), OUTLINES, opacity=1)
            layer.contour = 1
            layer.mouse_drag_callbacks.insert(0, self._on_stroke)
            layer.events.paint.connect(lambda _: self._store_soon.start())
            for key, action in history_keys(
                self._controller.editor
            ).items():  # in place of the layer's own undo
                layer.bind_key(key, lambda _, action=action: action(), overwrite=True)
        return layer

    def _redraw(self) -> None:
        state = self._state
        if self._is_painting or self._store_soon.is_active:
            return
        shown = self._view.shown
        self._boxes = [box for box, _ in shown]
        state.note_outlined([box.id for box in self._boxes if box.id is not None])
        if not state.shows_outlines:
            self._overlays.remove(OUTLINES)
            return
        edges = np.reshape([mask.edges for _, mask in shown] or [(0, 0, 1, 1)], (-1, 4))
        margin = round(state.object_side)
        left, top = (edges[:, :2].min(0) - margin).clip(0).tolist()
        right, bottom = np.minimum(edges[:, 2:].max(0) + margin, state.frame_size).tolist()
        self._start = top, left
        masks = {number: mask for number, (_, mask) in enumerate(shown, 1)}
        self._drawn = label_image(masks, (bottom - top, right - left), self._start)
        layer = self._layer()
        layer.data = self._drawn.copy()
        colours = {each.name: each.colour for each in self._controller.project.classes}
        by_number = {n: colours[box.label] for n, box in enumerate(self._boxes, 1)}
        layer.colormap = DirectLabelColormap(color_dict={None: "white", 0: "transparent"} | by_number)
        self._overlays.place(layer, (left, top, right, bottom))

    def _on_stroke(self, layer: Any, event: Any) -> Iterator[None]:
        if layer.mode != "paint":
            return
        layer.selected_label = layer.get_value(event.position, world=True) or 0
        self._is_painting = True
        self._stroke = []
        while event.type != "mouse_release":
            self._stroke.append(self._adapter.pixel_at(event.position))
            yield
        self._is_painting = False
        self._store_soon.start()

    def _store(self) -> None:
        layer = self._overlays.shown(OUTLINES)
        if layer is None or self._is_painting:
            return
        is_changed = layer.data != self._drawn
        numbers = np.unique([layer.data[is_changed], self._drawn[is_changed]]).tolist()
        masks = {
            self._boxes[n - 1]: Mask.of(layer.data == n, self._start)
            for n in numbers
            if 0 < n <= len(self._boxes)
        }
        self._view.mend(self._drawn_round() or {box: mask for box, mask in masks.items() if mask})
        self._stroke = []

    def _drawn_round(self) -> dict[Box, Mask]:
        ring = np.reshape(self._stroke, (-1, 2))
        if len(ring) < 4 or np.hypot(*(ring[-1] - ring[0])) > _CLOSED * np.ptp(ring, axis=0).min():
            return {}
        mask = Mask.of_rings([ring], self._state.frame_size)
        if mask is None:
            return {}
        around = Box(*mask.edges)
        box = self._state.box_at(*around.centre)
        is_whole = box in self._boxes and box is not None and mask.pixels.sum() > box.width * box.height / 8
        return {box: mask} if box and is_whole and around.contains(*box.centre) else {}
