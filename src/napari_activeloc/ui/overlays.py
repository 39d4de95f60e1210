"""Optional layers over the image: the confidence map, a detection's parts, tracks and counting regions."""

from __future__ import annotations

from typing import Any

import numpy as np
from napari.layers import Layer

from napari_activeloc.measure.tracks import Lineage
from napari_activeloc.ui.mirror import ROLE
from napari_activeloc.ui.session import Session
from napari_activeloc.ui.stage import from_napari, to_napari

CONFIDENCE, PARTS, TRACKS, REGIONS = "Confidence", "Parts", "Tracks", "Counting regions"
_ELLIPSE = np.exp(2j * np.pi * np.arange(64) / 64)


class Overlays:
    def __init__(self, session: Session) -> None:
        self._session, self._stage, self._viewer = session, session.stage, session.stage.viewer
        self._layers: dict[str, Layer] = {}
        self._loading = False
        session.moved.connect(lambda: self.remove(PARTS))
        session.outdated.connect(self._load_regions)

    def shown(self, name: str) -> Layer | None:
        layer = self._layers.get(name)
        return layer if layer is not None and layer in self._viewer.layers else None

    def remove(self, *names: str) -> None:
        for name in names or list(self._layers):
            if (layer := self.shown(name)) is not None:
                active = self._viewer.layers.selection.active
                self._viewer.layers.remove(layer)
                self._select(active)

    def show_confidence(self, values: np.ndarray, width: int, height: int) -> None:
        layer = self.shown(CONFIDENCE) or self._add(
            "image",
            values,
            CONFIDENCE,
            colormap="magenta",
            blending="additive",
            contrast_limits=(0, 1),
            interpolation2d="linear",
        )
        layer.data = values
        self._stage.align(layer)
        zoom = np.array([height, width]) / values.shape
        layer.translate = self._stage.image.translate[-2:] + layer.rotate @ (layer.scale * (zoom - 1) / 2)
        layer.scale = layer.scale * zoom

    def show_parts(self, edges: np.ndarray) -> None:
        self.remove(PARTS)
        corners = list(to_napari(edges.reshape(-1, 2, 2)))
        width = float(np.ptp(edges)) / 200
        self._add("shapes", corners, PARTS, edge_color="white", face_color="#00000000", edge_width=width)

    def show_tracks(self, lineage: Lineage) -> None:
        self.remove(TRACKS)
        places = {frame: self._stage.index_of(frame) for frame in {frame for frame, _ in lineage.sightings}}
        if not any(places.values()):
            return
        rows = [
            [track, *places[frame], *to_napari(box.centre)]
            for track, (frame, box) in zip(lineage.tracks, lineage.sightings, strict=True)
        ]
        graph = {daughter: [mother] for daughter, mother in lineage.mothers.items()}
        self._add("tracks", np.array(rows), TRACKS, graph=graph, tail_length=10, tail_width=3)

    def draw_regions(self) -> None:
        """Select a layer in which every shape is a counting region."""
        if (layer := self.shown(REGIONS)) is None:
            layer = self._add(
                "shapes", None, REGIONS, ndim=2, edge_color="white", face_color="#ffffff20", edge_width=2
            )
            self._load_regions()
            layer.events.data.connect(self._store_regions)
        self._select(layer)
        layer.mode = "add_polygon"

    def _load_regions(self) -> None:
        if (layer := self.shown(REGIONS)) is not None:
            self._loading = True
            layer.data = [(to_napari(outline), "polygon") for outline in self._session.project.counts.regions]
            self._loading = False

    def _store_regions(self, event: Any) -> None:
        if not self._loading and str(event.action) in ("added", "changed", "removed"):
            shapes = zip(event.source.data, event.source.shape_type, strict=True)
            outlines = [_outline(from_napari(v), kind) for v, kind in shapes if len(v) > 2 and kind != "path"]
            with self._session.attempt():
                self._session.project.counts.set_regions(outlines)
                self._session.changed.emit()

    def _add(self, kind: str, data: Any, name: str, **options: Any) -> Any:
        active = self._viewer.layers.selection.active
        self._layers[name] = layer = Layer.create(
            data, {"name": name, "metadata": {ROLE: name}, **options}, kind
        )
        self._stage.align(layer)
        self._viewer.add_layer(layer)
        self._select(active)
        return layer

    def _select(self, layer: Layer | None) -> None:
        if layer is not None and layer in self._viewer.layers:
            self._viewer.layers.selection.active = layer


def _outline(vertices: np.ndarray, kind: str) -> np.ndarray:
    if kind != "ellipse":
        return vertices
    across, down = (vertices[1] - vertices[0]) / 2, (vertices[2] - vertices[1]) / 2
    return vertices.mean(0) + np.outer(_ELLIPSE.real, across) + np.outer(_ELLIPSE.imag, down)
