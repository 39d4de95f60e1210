"""Optional layers over the image: the confidence map, a detection's parts, and tracks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.measure.tracks import Lineage
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.ui.conventions import CLEAR, ROLE, to_napari
from napari_activeloc.ui.viewer_adapter import ViewerAdapter

CONFIDENCE = "Confidence"
PARTS = "Parts"
TRACKS = "Tracks"
NUMBERS = "Numbers"
DENSITY = "Density"
_MAP_STYLES: dict[str, dict[str, Any]] = {
    CONFIDENCE: {"colormap": "magenta", "blending": "additive"},
    DENSITY: {"colormap": "inferno", "opacity": 0.6},
}


class Overlays:
    """Adds and removes these layers, and leaves the active layer as it was."""

    def __init__(self, controller: ProjectController, adapter: ViewerAdapter) -> None:
        self._controller = controller
        self._adapter = adapter
        self._viewer = adapter.viewer
        self._layers: dict[str, Layer] = {}
        self._lineage: Lineage | None = None
        self._tracked = range(0)
        """The frames whose tracks are shown."""
        controller.state.frame_changed.connect(self._follow_sequence)
        controller.state.frame_changed.connect(lambda: self.remove(PARTS))

    def shown(self, name: str) -> Any:
        """The layer, or None."""
        layer = self._layers.get(name)
        return layer if layer is not None and layer in self._viewer.layers else None

    def remove(self, name: str) -> None:
        if name == TRACKS:
            self._lineage = None
        layer = self.shown(name)
        if layer is not None:
            with self._keeping_active_layer():
                self._viewer.layers.remove(layer)

    def remove_all(self) -> None:
        for name in self._layers:
            self.remove(name)

    def activate(self, layer: Layer) -> None:
        self._viewer.layers.selection.active = layer

    def show_map(self, name: str, values: np.ndarray, region: Edges) -> None:
        """Values from 0 to 1 that span the region, at a resolution of their own."""
        layer = self.shown(name)
        if layer is None:
            layer = self.add(
                "image", values, name, contrast_limits=(0, 1), interpolation2d="linear", **_MAP_STYLES[name]
            )
        layer.data = values
        self.place(layer, region)

    def place(self, layer: Any, region: Edges) -> None:
        """Let an image or labels span this region of the frame."""
        self._adapter.align(layer)
        corner = np.array([region[1], region[0]])
        zoom = (np.array([region[3], region[2]]) - corner) / layer.data.shape
        offset = layer.scale * (corner + (zoom - 1) / 2)
        layer.translate = self._adapter.image.translate[-2:] + layer.rotate @ offset
        layer.scale = layer.scale * zoom

    def show_parts(self, edges: np.ndarray) -> None:
        self.remove(PARTS)
        corners = list(to_napari(edges.reshape(-1, 2, 2)))
        width = float(np.ptp(edges)) / 200
        self.add("shapes", corners, PARTS, edge_color="white", face_color=CLEAR, edge_width=width)

    def show_tracks(self, lineage: Lineage) -> None:
        """Those of the sequence in view, and then of each other one that comes into view."""
        self.remove(TRACKS)
        self._lineage = lineage
        self._tracked = self._sequence_in_view()
        sightings = zip(lineage.tracks, lineage.sightings, strict=True)
        rows = [
            [track, *self._adapter.path_index(frame, box), *to_napari(box.centre)]
            for track, (frame, box) in sightings
            if frame in self._tracked
        ]
        if len(self._tracked) < 2 or not rows:
            return
        shown = {row[0] for row in rows}
        graph = {
            daughter: [mother] for daughter, mother in lineage.mothers.items() if {daughter, mother} <= shown
        }
        self.add("tracks", np.array(rows), TRACKS, graph=graph, tail_length=10, tail_width=3)

    def write_beside(self, captions: Sequence[tuple[Box, str, str]]) -> None:
        """Each box's caption above it, in this colour."""
        layer = self.shown(NUMBERS)
        if layer is None and captions:
            layer = self.add("points", None, NUMBERS, ndim=2, size=0, border_width=0)
            layer.editable = False
        if layer is not None:
            layer.data = to_napari(np.reshape([box.edges[:2] for box, _, _ in captions], (-1, 2)))
            layer.text = {
                "string": {"array": [words for _, words, _ in captions]},
                "color": {"array": [colour for _, _, colour in captions]} if captions else "white",
                "anchor": "upper_left",
                "size": 9,
            }

    def _sequence_in_view(self) -> range:
        frame = self._controller.state.frame
        return self._tracked if frame is None else self._controller.project.frames.sequence(frame)

    def _follow_sequence(self) -> None:
        if self._lineage is not None and self._sequence_in_view() != self._tracked:
            self.show_tracks(self._lineage)

    def add(self, kind: str, data: Any, name: str, **options: Any) -> Any:
        layer = Layer.create(data, {"name": name, "metadata": {ROLE: name}, **options}, kind)
        self._layers[name] = layer
        self._adapter.align(layer)
        with self._keeping_active_layer():
            self._viewer.add_layer(layer)
        return layer

    @contextmanager
    def _keeping_active_layer(self) -> Iterator[None]:
        active = self._viewer.layers.selection.active
        yield
        if active is not None and active in self._viewer.layers:
            self._viewer.layers.selection.active = active
