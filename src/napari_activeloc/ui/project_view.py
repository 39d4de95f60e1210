"""One open project in the viewer: its layers, gestures and keys, put together and taken apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import QTimer

from napari_activeloc.boxes import Box, Edges, as_edges
from napari_activeloc.core.regions import covers
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.viewport import Viewport
from napari_activeloc.ui.box_layers import BoxLayers
from napari_activeloc.ui.connections import Connections
from napari_activeloc.ui.gestures import Gestures
from napari_activeloc.ui.keys import KeyBindings
from napari_activeloc.ui.outline_layer import OUTLINES, OutlineLayer
from napari_activeloc.ui.overlays import Overlays
from napari_activeloc.ui.region_layers import DOTS, RegionLayers
from napari_activeloc.ui.stack_layers import StackLayers
from napari_activeloc.ui.track_marker import TrackMarker
from napari_activeloc.ui.viewer_adapter import ViewerAdapter

_FAINT = 0.1
"""A layer of less opacity counts as hidden."""
_PANNING_S = 0.08
"""The boxes of a large frame follow the camera once it has rested so long, so that panning stays smooth."""


class ProjectView:
    """Keeps the viewer and the controller's state in step."""

    def __init__(
        self,
        viewer: Viewer,
        controller: ProjectController,
        layers: list[Image],
        image_removed: Callable[[], None],
    ) -> None:
        project = controller.project
        self.controller = controller
        self.adapter = ViewerAdapter(viewer, project.frames, layers, project.images.source)
        self.layers = BoxLayers(controller, self.adapter)
        self.overlays = Overlays(controller, self.adapter)
        self._marker = TrackMarker(controller, self.overlays)
        self.gestures = Gestures(controller, self.adapter, self.layers)
        self.regions = RegionLayers(controller, self.overlays, self.gestures)
        self.outline_layer = OutlineLayer(controller, self.adapter, self.overlays)
        self._stack_layers = StackLayers(controller, self.adapter, self.overlays)
        self.keys = KeyBindings(controller, self.adapter, self.layers, self.gestures)
        self._viewer = viewer
        self._state = controller.state
        self._image_removed = image_removed
        self._fitted_size: tuple[int, int] | None = None
        # Moving one slider fires several events, and so does editing a layer.
        self._follow_sliders_soon = controller.tasks.timer(self._follow_sliders)
        self._report_screen_soon = controller.tasks.timer(self._report_screen)
        self._follow_camera_soon = controller.tasks.timer(self._follow_camera, _PANNING_S)
        self._restore_layers_soon = controller.tasks.timer(self._restore_layers)
        self._state.frame_requested.connect(self._on_frame_requested)
        self._state.frame_changed.connect(self._on_frame_changed)
        self._state.view_requested.connect(self._on_view_requested)
        self.layers.drawn.connect(self._report_screen_soon.start)
        dims = viewer.dims.events
        camera = viewer.scene.camera.events
        self._connections = Connections()
        self._connections.add(self._on_sliders, dims.point, dims.order, dims.ndisplay)
        self._connections.add(self._on_camera, camera.zoom, camera.center, viewer.canvas.events.size)
        self._state.viewport_wanted.connect(self._follow_camera)
        self._connections.add(self._on_layer_removed, viewer.layers.events.removed)
        for layer in (*self.layers.all, *self.adapter.layers):
            self._connections.add(self._on_screen_changed, layer.events.visible, layer.events.opacity)
        self._follow_sliders()

    def close(self) -> None:
        self._connections.close()
        self.keys.close()
        self._stack_layers.close()
        self.gestures.close()
        self.layers.close()
        QTimer.singleShot(0, self.overlays.remove_all)  # napari may be in the middle of removing a layer

    def _on_sliders(self, event: Any) -> None:
        self._follow_sliders_soon.start()

    def _follow_sliders(self) -> None:
        self.layers.settle()
        self._state.set_frame(self.adapter.frame_at(self._viewer.dims.point), self.adapter.pause_reason())
        self._stack_layers.follow_sliders()

    def _on_frame_requested(self, frame: int) -> None:
        self.layers.settle()
        self.adapter.move_sliders(frame)

    def _on_frame_changed(self) -> None:
        if self._state.frame is not None:
            self.adapter.adapt_to(self._state.frame, *self._state.frame_size)
            if self._state.frame_size != self._fitted_size:
                self._fit()

    def _on_view_requested(self, target: Box | Edges | None) -> None:
        if self._state.frame is None:
            return
        for layer in self._hidden_layers():
            layer.visible = True
            layer.opacity = 1
        if target is None:
            self._fit()
        elif isinstance(target, Box):
            if not covers(target.edges, as_edges(self.adapter.visible_area())):
                self.adapter.centre_on(*target.centre)
        else:
            self.adapter.fit(self._at_least_a_screenful(target))
        self._follow_camera()

    def _at_least_a_screenful(self, region: Edges) -> Edges:
        """So that objects have the same size in a sliver as in any other region."""
        x_min, y_min, x_max, y_max = region
        usual = self._state.screenful_around((x_min + x_max) / 2, (y_min + y_max) / 2)
        return min(x_min, usual[0]), min(y_min, usual[1]), max(x_max, usual[2]), max(y_max, usual[3])

    def _on_camera(self, event: Any) -> None:
        self._follow_camera_soon.start()

    def _follow_camera(self) -> None:
        self._follow_camera_soon.stop()
        if self._state.frame is not None:
            self._state.set_viewport(Viewport(self.adapter.visible_area(), self.adapter.magnification()))
            self._report_screen_soon.start()

    def _fit(self) -> None:
        self._fitted_size = self._state.frame_size
        self.adapter.fit((0, 0, *self._fitted_size))
        self._follow_camera()

    def _hidden_layers(self) -> list[Any]:
        """Of those that the user must see to judge a frame. One channel of the image is enough."""
        images = self.adapter.layers
        dots = filter(None, map(self.overlays.shown, [OUTLINES, *[DOTS] * self._state.shows_dots]))
        hidden = [
            each for each in (*self.layers.all, *dots, *images) if not each.visible or each.opacity < _FAINT
        ]
        shows_image = any(layer not in hidden for layer in images)
        return [layer for layer in hidden if not (shows_image and layer in images)]

    def _on_screen_changed(self, event: Any) -> None:
        self._state.has_hidden_layers = bool(self._hidden_layers())
        self._report_screen_soon.start()

    def _report_screen(self) -> None:
        if self._state.frame is not None and self.layers.up_to_date and not self._state.is_hidden:
            self._state.note_drawn()

    def _on_layer_removed(self, event: Any) -> None:
        if event.value is self.adapter.image:
            self._image_removed()
        elif event.value in self.layers.all:
            self._restore_layers_soon.start()

    def _restore_layers(self) -> None:
        for layer in self.layers.all:
            if layer not in self._viewer.layers:
                self._viewer.add_layer(layer)
                self.controller.messages.info(
                    f"“{layer.name}” is back, since the project needs it. Its eye hides it."
                )
        self.gestures.restore_drawing()
