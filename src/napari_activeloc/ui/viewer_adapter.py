"""Where frames are in the viewer: which one is in view, and how pixels map to napari's coordinates."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer
from numpy.typing import ArrayLike

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images import Frames, LazyStack, display_stack
from napari_activeloc.ui.conventions import FOR_PROJECT, IMAGES, ROLE, from_napari, to_napari
from napari_activeloc.ui.image_layers import AutoContrast, arrays_of, layer_data

TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine", "units")
"""The parts of a layer's place in the world."""
_SLIDER_NAMES = {"T": "time", "Z": "z", "P": "position", "C": "channel"}


class ViewerAdapter:
    """A project's frames as image layers, with the sliders and the camera that show them."""

    def __init__(self, viewer: Viewer, frames: Frames, layers: list[Image], images: Any) -> None:
        """The user's layers show the frames if their axes allow it. Otherwise new ones do."""
        self.viewer = viewer
        self._frames = frames
        self._stack: LazyStack | None = None
        """What the new layers show, with a slider each for position, time and z."""
        self._contrasts: list[AutoContrast] = []
        self.layers = [layer for layer in layers if layer in viewer.layers]
        self._axes = self._slider_axes_of_own_layers()
        """Of the user's layers, those before y and x."""
        if self._axes is None:
            self._stack = display_stack(frames)
            self.layers = self._replace_layers(self._stack, images)
            self._contrasts = [AutoContrast(layer) for layer in self.layers]
            self.move_to_plane(frames.grid_shape.z // 2)
        else:
            self._name_sliders(self._axes)
        self._clear_other_images()
        scale_bar: Any = viewer.canvas.overlays["scale_bar"]
        scale_bar.visible = str(self.image.units[-1]) != "pixel"
        scale_bar.box = False  # it would hide objects

    @property
    def image(self) -> Image:
        return self.layers[0]

    def pause_reason(self) -> str | None:
        """Why boxes cannot be shown in this view, if so."""
        dims = self.viewer.dims
        if dims.ndisplay != 2:
            return "Paused in 3D. Switch back to the 2D view to go on."
        if set(dims.displayed) != {dims.ndim - 2, dims.ndim - 1}:
            return "Paused, because the view shows other axes than the image's. Roll them back to go on."
        return None

    def frame_at(self, world: ArrayLike) -> int | None:
        index = np.round(self.image.world_to_data(world)).astype(int).tolist()
        if self._stack is not None:
            return self._stack.sliders.frame_at(index)
        return self._frames.frame_at(dict(zip(self._axes or "", index, strict=False)))

    def index_of(self, frame: int) -> list[int]:
        """Along the image layer's axes before y and x. One that does not tell frames apart stays as it is."""
        if self._stack is not None:
            return list(self._stack.sliders.index_of(frame, self.plane()))
        now = np.round(self.image.world_to_data(self.viewer.dims.point))
        position = self._frames.position(frame)
        return [position.get(axis, int(at)) for axis, at in zip(self._axes or "", now, strict=False)]

    def path_index(self, frame: int, box: Box) -> list[float]:
        """Where a box lies along the axes before y, from time on: napari's tracks must begin with time."""
        index: list[float] = [*self.index_of(frame)]
        if self.has_z_slider and box.z_extent is not None:
            index[-1] = sum(box.z_extent) / 2 - 0.5
        return index[1:] if self._frames.grid_shape.field > 1 and len(index) > 1 else index

    def move_sliders(self, frame: int) -> None:
        if index := self.index_of(frame):
            first = self.viewer.dims.ndim - self.image.ndim
            world = self.image.data_to_world([*index, 0, 0])
            self.viewer.dims.set_point(list(range(first, first + len(index))), list(world[: len(index)]))

    @property
    def has_z_slider(self) -> bool:
        """Whether frames are z stacks. Their planes are then the image layer's last axis before y."""
        return self._frames.layout.z == "volume" and self._frames.grid_shape.z > 1

    @property
    def shows_volume(self) -> bool:
        """Whether a z stack is in napari's 3D view."""
        dims = self.viewer.dims
        return self.has_z_slider and set(dims.displayed) == set(range(dims.ndim - 3, dims.ndim))

    def plane(self) -> int:
        """Where the z slider is."""
        return max(round(self.image.world_to_data(self.viewer.dims.point)[-3]), 0) if self.has_z_slider else 0

    def move_to_plane(self, plane: int) -> None:
        if self.has_z_slider:
            world = self.image.data_to_world([*[0] * (self.image.ndim - 3), plane, 0, 0])
            self.viewer.dims.set_point(self.viewer.dims.ndim - 3, world[-3])

    def show_projection(self, is_projected: bool) -> None:
        """As napari's own thick slice, which reaches through the whole stack wherever the slider is."""
        if not self.has_z_slider:
            return
        dims = self.viewer.dims
        margins = [0.0] * dims.ndim
        if is_projected:
            margins[-3] = self._frames.grid_shape.z * abs(float(self.image.scale[-3]))
            for layer in self.layers:
                if layer.projection_mode != "max":
                    layer.projection_mode = "max"
        if dims.margin_left != tuple(margins):
            dims.update({"margin_left": tuple(margins), "margin_right": tuple(margins)})

    def adapt_to(self, frame: int, width: int, height: int) -> None:
        """In a collection, a frame may be larger or brighter than those that were sampled."""
        if self._stack is None:
            return
        stack = self._stack.holding(frame)
        if stack is not self._stack:
            self._stack = stack
            for layer, array in zip(self.layers, arrays_of(stack), strict=False):
                if array.ndim == len(layer.data.shape):
                    layer.data = array.levels if layer.multiscale else array
        for contrast in self._contrasts:
            contrast.follow(frame, width, height)

    def fit(self, region: Edges) -> None:
        """Show a region, or a whole frame: among mixed sizes that is only a corner of the layer."""
        x_min, y_min, x_max, y_max = region
        corners = [self._world_of(x, y) for x in (x_min, x_max) for y in (y_min, y_max)]
        canvas = np.array(self.viewer.canvas.viewbox_size(self.viewer.layers))
        self.viewer.scene.camera.zoom = 0.97 * float((canvas / np.ptp(corners, axis=0)).min())
        self.centre_on((x_min + x_max) / 2, (y_min + y_max) / 2)

    def centre_on(self, x: float, y: float) -> None:
        self.viewer.scene.camera.center = tuple(self._world_of(x, y))

    def visible_area(self) -> Edges:
        """What the canvas spans, in the frame's pixels."""
        height, width = self.viewer.canvas.viewbox_size(self.viewer.layers)
        corners = [(y, x) for y in (0, height) for x in (0, width)]
        pixels = np.array([self.pixel_at(self.viewer.canvas_to_world(corner)) for corner in corners])
        x_min, y_min = pixels.min(0).tolist()
        x_max, y_max = pixels.max(0).tolist()
        return x_min, y_min, x_max, y_max

    def magnification(self) -> float:
        """Screen pixels for each of the frame's."""
        return float(self.viewer.scene.camera.zoom * np.hypot(*(self._world_of(1, 0) - self._world_of(0, 0))))

    def pixel_at(self, world: ArrayLike) -> tuple[float, float]:
        x, y = from_napari(self.image.world_to_data(world)).tolist()
        return x, y

    def align(self, layer: Layer) -> None:
        """Give a layer the image's transform, in as many axes as it has."""
        image = self.image
        last = slice(-layer.ndim, None)
        with_offset = slice(-layer.ndim - 1, None)
        layer.scale = image.scale[last]
        layer.translate = image.translate[last]
        layer.units = image.units[last]
        layer.rotate = image.rotate[last, last]
        layer.shear = image.shear[-layer.ndim * (layer.ndim - 1) // 2 :]
        layer.affine = image.affine.affine_matrix[with_offset, with_offset]

    def _world_of(self, x: float, y: float) -> np.ndarray:
        """Down and across the canvas, which are x and y in a transposed view."""
        point = [0] * (self.image.ndim - 2) + to_napari([x, y]).tolist()
        world = np.array(self.image.data_to_world(point)[-2:])
        down, across = self.viewer.dims.displayed[-2:]
        return world if down < across else world[::-1]

    def _slider_axes_of_own_layers(self) -> str | None:
        """None unless the user's layers are laid out as the frames are."""
        if not self.layers or IMAGES in self.image.metadata:
            return None
        frames = self._frames
        axes = (frames.layout.axes or "")[: self.image.ndim]
        same_shape = (frames.shape or ())[: len(axes)] == self.image.data.shape[: len(axes)]
        # A projection has no z axis, and napari's 3D view shows the last three axes.
        if "Z" in axes and not (frames.layout.z == "planes" or (self.has_z_slider and axes.endswith("ZYX"))):
            return None
        is_single_file = frames.root is not None and axes == "YX"  # napari ignores its EXIF orientation
        return axes[:-2] if axes.endswith("YX") and same_shape and not is_single_file else None

    def _name_sliders(self, axes: str) -> None:
        """napari calls those of a plain array -3, -4 and so on."""
        labels = list(self.image.axis_labels)
        for axis, letter in enumerate(axes):
            if labels[axis].lstrip("-").isdigit():
                labels[axis] = _SLIDER_NAMES.get(letter, labels[axis])
        self.image.axis_labels = tuple(labels)

    def _replace_layers(self, stack: LazyStack, images: Any) -> list[Image]:
        """The new layers take the name and the place of the user's."""
        frames = self._frames
        name = frames.root.name if frames.root else "Images"
        scale = np.ones(len(stack.axis_labels))
        translate = np.zeros(len(stack.axis_labels))
        units = ["pixel"] * len(scale)
        if not self.layers and (pixel_um := _pixel_um(frames)):
            scale[-2:] = pixel_um[::-1]
            spatial = 3 if self.has_z_slider else 2
            units[-spatial:] = ["µm"] * spatial
        if self.layers:
            units[-2:] = self.image.units[-2:]
            name = self.image.name
            scale[-2:] = self.image.scale[-2:]
            translate[-2:] = self.image.translate[-2:]
        if self.has_z_slider:
            scale[-3] = abs(scale[-1]) * _plane_step_in_pixels(frames)
        for layer in self.layers:
            if frames.root:
                self.viewer.layers.remove(layer)
            else:
                layer.visible = False  # its array is nowhere else
        # napari warns of layers with other units, such as those that the last project has left.
        for layer in list(self.viewer.layers):
            is_left_over = layer.metadata.get(FOR_PROJECT) or ROLE in layer.metadata
            if is_left_over and (str(layer.units[-1]) == "pixel") != (str(units[-1]) == "pixel"):
                self.viewer.layers.remove(layer)
        metadata = {IMAGES: frames.root and images, FOR_PROJECT: True}
        return [
            self.viewer.add_image(
                data, metadata=dict(metadata), scale=scale, translate=translate, units=units, **options
            )
            for data, options, _ in layer_data(stack, name, frames.channel_names)
        ]

    def _clear_other_images(self) -> None:
        """Boxes must never be drawn over another picture than their own."""
        others = [
            layer for layer in self.viewer.layers if isinstance(layer, Image) and layer not in self.layers
        ]
        for layer in others:
            if layer.metadata.get(FOR_PROJECT):
                self.viewer.layers.remove(layer)
            elif layer.blending != "additive" or layer.source.path != self.image.source.path:
                layer.visible = False
        if not any(layer.visible for layer in self.layers):
            for layer in self.layers:
                layer.visible = True


def _pixel_um(frames: Frames) -> tuple[float, float] | None:
    """Only if the first frame and the last agree, since one scale bar serves them all."""
    with suppress(UnreadableImageError):
        first, last = (frames.info(frame).pixel_um for frame in (0, len(frames) - 1))
        return first if first == last else None
    return None


def _plane_step_in_pixels(frames: Frames) -> float:
    """So that objects have their true shape in 3D. It is 1 where the calibration is unknown."""
    with suppress(UnreadableImageError):
        info = frames.info(0)
        if info.z_step_um and info.pixel_um:
            return info.z_step_um / info.pixel_um[0]
    return 1.0
