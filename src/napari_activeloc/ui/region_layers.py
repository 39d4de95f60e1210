"""Layers for work by region: checked parts, areas, the densest area, and objects seen from afar."""

from __future__ import annotations

from typing import Any

import numpy as np

from napari_activeloc.boxes import Edges, centres, edges_of
from napari_activeloc.session.box_styles import ASKED, PROPOSED, BoxStyles
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.object_map import MOST_POINTS
from napari_activeloc.store.area_table import Area, Scope
from napari_activeloc.ui.conventions import CHECKED, CLEAR, WRONG, from_napari, to_napari
from napari_activeloc.ui.gestures import Gestures
from napari_activeloc.ui.overlays import DENSITY, Overlays

CHECKED_PARTS = "Checked parts"
AREAS = "Areas"
TISSUE = "Tissue"
_TISSUE_COLOUR = "#0072b2"
HOTSPOT = "Densest area"
DOTS = "Dots"

_DOT_SCREEN_PIXELS = 8
_FAR_DOT_SCREEN_PIXELS = 7
_LINE_SCREEN_PIXELS = 2
_DARK_RIM = {"border_color": "black", "border_width": 0.15, "antialiasing": 0}
"""It shows a dot on any stain."""
_SAME_CORNER = 0.05
"""In pixels. napari keeps corners as float32."""
_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(64) / 64)


class RegionLayers:
    """Each layer is added when it first has something to show, and redrawn only when that changes."""

    def __init__(self, controller: ProjectController, overlays: Overlays, gestures: Gestures) -> None:
        self._controller = controller
        self._project = controller.project
        self._state = controller.state
        self._map = controller.object_map
        self._overlays = overlays
        self._gestures = gestures
        self._drawn: dict[str, object] = {}
        """What each layer shows."""
        self._areas: list[Area] = []
        self._new_area: tuple[bool, Scope] = (False, "frame")
        """Whether the next shape drawn is to be ignored, and its scope."""
        self._is_updating = False
        self._store_areas_soon = controller.tasks.timer(self._store_areas)
        self._redraw_soon = controller.tasks.timer(self._redraw)
        for signal in (
            self._state.boxes_changed,
            self._state.viewport_changed,
            self._map.changed,
            controller.hotspot_check.changed,
        ):
            signal.connect(self._redraw_soon.start, max_args=0)

    def draw_area(self, ignore: bool, scope: Scope) -> None:
        """Hand the mouse to the layer of areas, for one outline."""
        self._new_area = ignore, scope
        layer = self._area_layer()
        self._overlays.activate(layer)
        layer.mode = "add_polygon"
        self._controller.messages.info("Click the area's corners, and double-click the last one.")

    def _redraw(self) -> None:
        state = self._state
        # Lines are as wide as the image's pixels say, so they are drawn again at each doubling of the zoom.
        width = 2.0 ** round(np.log2(_LINE_SCREEN_PIXELS / min(state.viewport.magnification, 1e3)))
        self._show_rectangles(CHECKED_PARTS, state.checked_regions, width / 2, CHECKED, CHECKED + "30")
        hotspot = self._controller.hotspot_check.hotspot
        self._show_rectangles(HOTSPOT, [hotspot.region] if hotspot else [], 1.5 * width, ASKED, CLEAR)
        self._show_areas(width)
        self._show_tissue(width / 2)
        self._show_objects()

    def _is_new(self, name: str, content: object) -> bool:
        is_new = self._drawn.get(name) != content
        self._drawn[name] = content
        return is_new

    def _show_rectangles(self, name: str, regions: list[Edges], width: float, edge: str, face: str) -> None:
        layer = self._overlays.shown(name)
        if not self._is_new(name, (regions, regions and width)) or (layer is None and not regions):
            return
        if layer is None:
            layer = self._overlays.add("shapes", None, name, ndim=2, opacity=1)
        layer.data = []
        if regions:
            corners = list(to_napari(np.reshape(regions, (-1, 2, 2))))
            layer.add_rectangles(corners, edge_width=width, edge_color=edge, face_color=face)
        layer.editable = False

    def _show_tissue(self, width: float) -> None:
        objects = self._map.objects
        rings = objects.tissue if objects is not None and self._state.is_zoomed_out else []
        layer = self._overlays.shown(TISSUE)
        if not self._is_new(TISSUE, ([ring.tobytes() for ring in rings], rings and width)) or (
            layer is None and not rings
        ):
            return
        if layer is None:
            layer = self._overlays.add("shapes", None, TISSUE, ndim=2, opacity=1)
        layer.data = []
        if rings:
            layer.add_paths([to_napari(ring) for ring in rings], edge_width=width, edge_color=_TISSUE_COLOUR)
        layer.editable = False

    def _show_objects(self) -> None:
        state = self._state
        objects = self._map.objects
        visible = state.visible
        points = np.empty((0, 2))
        colours: Any = PROPOSED
        if state.is_zoomed_out and objects is not None and visible is not None:
            points = objects.points_in(visible)
            is_own = np.isin(points @ [1, 1j], objects.own @ [1, 1j])
            colours = np.where(is_own, CHECKED, PROPOSED).tolist()
        elif state.shows_dots:
            styles = BoxStyles(self._controller)
            styled = styles.of_own(state.shown(state.boxes))
            styled += styles.of_proposals(state.shown(state.in_window(state.proposals)))
            points = centres(edges_of(each.box for each in styled))
            colours = [each.colour for each in styled]
        is_crowded = state.is_zoomed_out and len(points) > MOST_POINTS
        self._show_dots(points[:0] if is_crowded else points, colours)
        if is_crowded and objects is not None and self._is_new(DENSITY, objects.density.tobytes()):
            self._overlays.show_map(DENSITY, objects.density, (0, 0, *state.frame_size))
        layer = self._overlays.shown(DENSITY)
        if layer is not None and layer.visible != is_crowded:
            layer.visible = is_crowded

    def _show_dots(self, points: np.ndarray, colours: Any) -> None:
        layer = self._overlays.shown(DOTS)
        size = _FAR_DOT_SCREEN_PIXELS if self._state.is_zoomed_out else _DOT_SCREEN_PIXELS
        if layer is None and not len(points):
            return
        if not self._is_new(DOTS, (points.tobytes(), colours, size)) and layer is not None:
            return
        if layer is None:
            layer = self._overlays.add("points", None, DOTS, ndim=2, size=1, **_DARK_RIM)
        layer.canvas_size_limits = (size, size)
        layer.data = to_napari(points)
        if len(points):
            layer.face_color = colours
        layer.selected_data = set()
        layer.editable = False

    def _area_layer(self) -> Any:
        layer = self._overlays.shown(AREAS)
        if layer is None:
            layer = self._overlays.add(
                "shapes", None, AREAS, ndim=2, opacity=1, edge_color="white", face_color=CLEAR
            )
            layer.events.data.connect(self._on_area_shapes)
            self._areas = []
            self._drawn.pop(AREAS, None)
        return layer

    def _show_areas(self, width: float) -> None:
        areas = self._state.areas
        if (not areas and self._overlays.shown(AREAS) is None) or self._state.is_drawing:
            return
        layer = self._area_layer()
        if self._store_areas_soon.is_active or not self._is_new(AREAS, (areas, width)):
            return
        self._is_updating = True
        self._areas = areas
        layer.data = []
        layer.current_edge_width = width
        if areas:
            layer.add_polygons(
                [to_napari(area.outline) for area in areas],
                edge_width=width,
                edge_color=[WRONG if area.ignored else "white" for area in areas],
                face_color=["#00000099" if area.ignored else CLEAR for area in areas],
            )
        self._is_updating = False

    def _on_area_shapes(self, event: Any) -> None:
        if not self._is_updating:
            self._state.is_drawing = str(event.action) in ("adding", "changing")
            if str(event.action) in ("added", "changed", "removed"):
                self._store_areas_soon.start()

    def _store_areas(self) -> None:
        """napari's own tools may also have moved or deleted some. A moved one keeps its kind and scope."""
        frame = self._state.frame
        layer = self._overlays.shown(AREAS)
        if frame is None or layer is None:
            return
        gone = list(self._areas)
        outlines = []
        for vertices, kind in zip(layer.data, layer.shape_type, strict=True):
            outline = _outline_of_shape(from_napari(vertices), kind)
            same = next((area for area in gone if _is_same(area, outline)), None)
            if same is None:
                outlines.append(outline)
            else:
                gone.remove(same)
        kinds = [(area.ignored, area.scope) for area in gone] + [self._new_area] * len(outlines)

        def store() -> None:
            with self._project.grouped("change the areas"):
                for outline, (ignore, scope) in zip(outlines, kinds, strict=False):
                    self._project.areas.add(frame, outline, ignore=ignore, scope=scope)
                for area in gone:
                    self._project.areas.remove(area)

        if (outlines or gone) and self._controller.commands.edit(store):
            self._controller.messages.clear()
        if layer.mode.startswith("add"):
            self._gestures.restore_drawing()
        self._drawn.pop(AREAS, None)
        self._redraw_soon.start()


def _is_same(area: Area, outline: np.ndarray) -> bool:
    return len(outline) == len(area.outline) and bool(np.abs(outline - area.outline).max() < _SAME_CORNER)


def _outline_of_shape(vertices: np.ndarray, kind: str) -> np.ndarray:
    """napari keeps an ellipse as the four corners around it."""
    if kind != "ellipse":
        return vertices
    across = (vertices[1] - vertices[0]) / 2
    down = (vertices[2] - vertices[1]) / 2
    return vertices.mean(0) + np.outer(_UNIT_CIRCLE.real, across) + np.outer(_UNIT_CIRCLE.imag, down)
