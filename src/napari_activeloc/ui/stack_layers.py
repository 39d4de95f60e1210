"""A z stack in the viewer: its projection, and its boxes in napari's 3D view."""

from __future__ import annotations

from itertools import combinations, product

import numpy as np

from napari_activeloc.boxes import Box, bounds_of
from napari_activeloc.core.progress import Progress
from napari_activeloc.session.box_styles import BoxStyles
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.ui.overlays import Overlays
from napari_activeloc.ui.viewer_adapter import ViewerAdapter

BOXES_IN_3D = "Boxes in 3D"

_CORNERS = np.array(list(product([0, 1], repeat=3)))
_EDGES = np.array([pair for pair in combinations(_CORNERS, 2) if np.abs(pair[0] - pair[1]).sum() == 1])
"""(12, start or end, axis) of a unit cube."""
_LINE_SHARE = 1 / 30
"""Of the typical object's side."""


class StackLayers:
    """Keeps the z slider, the projection and the 3D boxes in step with the state."""

    def __init__(self, controller: ProjectController, adapter: ViewerAdapter, overlays: Overlays) -> None:
        self._controller = controller
        self._project = controller.project
        self._state = controller.state
        self._stack = controller.state.stack
        self._adapter = adapter
        self._overlays = overlays
        self._runner = controller.tasks.runner()
        self._frame_in_3d: int | None = None
        self._stack.note_slider(adapter.plane())
        self._stack.plane_requested.connect(adapter.move_to_plane)
        self._stack.changed.connect(self._show_projection)
        controller.events.work.connect(self._find_boxes, max_args=0)
        self._show_projection()

    def close(self) -> None:
        self._stack.changed.disconnect(self._show_projection)
        self._adapter.show_projection(False)

    def follow_sliders(self) -> None:
        self._stack.set_slider(self._adapter.plane())
        frame = (
            self._adapter.frame_at(self._adapter.viewer.dims.point) if self._adapter.shows_volume else None
        )
        if frame != self._frame_in_3d:
            self._frame_in_3d = frame
            self._find_boxes()

    def _show_projection(self) -> None:
        self._adapter.show_projection(self._stack.is_projected)

    def _find_boxes(self) -> None:
        frame = self._frame_in_3d
        self._runner.cancel()
        self._overlays.remove(BOXES_IN_3D)
        if frame is None:
            return

        def find(progress: Progress) -> tuple[list[Box], list[Box]]:
            return self._project.boxes(frame), self._project.propose(frame, False, progress)

        self._runner.run(find, lambda found: self._show_boxes(*found))

    def _show_boxes(self, boxes: list[Box], proposals: list[Box]) -> None:
        styles = BoxStyles(self._controller)
        coloured = [each[:2] for each in styles.of_own(boxes) + styles.of_proposals(proposals)]
        coloured = [(box, colour) for box, colour in coloured if box.z_extent is not None]
        if coloured:
            layer = self._overlays.add(
                "vectors",
                _wireframes(bounds_of(box for box, _ in coloured)),
                BOXES_IN_3D,
                edge_color=[colour for _, colour in coloured for _ in _EDGES],
                edge_width=_LINE_SHARE * self._state.object_side,
                vector_style="line",
                opacity=1,
                blending="translucent_no_depth",
            )
            layer.editable = False


def _wireframes(bounds: np.ndarray) -> np.ndarray:
    """napari's vectors: (12 for each box, start or direction, (z, y, x))."""
    low = bounds[:, None, [4, 1, 0]]
    sides = bounds[:, None, [5, 3, 2]] - low
    starts = low + _EDGES[:, 0] * sides - 0.5
    return np.stack([starts, (_EDGES[:, 1] - _EDGES[:, 0]) * sides], axis=2).reshape(-1, 2, 3)
