"""Where frames are in the viewer: which one is in view, and how pixels map to napari's coordinates.

napari puts whole numbers at the centres of pixels and orders axes as (y, x). Boxes count pixel edges.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer
from numpy.typing import ArrayLike

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images import Frames, lazy_stack
from napari_activeloc.ui.display import arrays_of, layer_data
from napari_activeloc.ui.sources import IMAGES

TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine", "units")


def to_napari(points: ArrayLike) -> np.ndarray:
    """From (x, y) pixel edges."""
    return np.asarray(points, float)[..., ::-1] - 0.5


def from_napari(points: ArrayLike) -> np.ndarray:
    return np.asarray(points, float)[..., :-3:-1] + 0.5


class Stage:
    def __init__(self, viewer: Viewer, frames: Frames, layers: list[Image], images: Any) -> None:
        """The user's layers show the frames if their axes allow it. Otherwise new ones do."""
        self.viewer, self._frames, self._stack = viewer, frames, None
        layers = [layer for layer in layers if layer in viewer.layers]
        axes = (frames.layout.axes or "")[: layers[0].ndim] if layers else ""
        fits = axes.endswith("YX") and (frames.shape or ())[: len(axes)] == layers[0].data.shape[: len(axes)]
        if fits and IMAGES not in layers[0].metadata and not (frames.root and axes == "YX"):
            self.layers, self._axes = layers, axes[:-2]
            return
        self._stack, self._axes = lazy_stack(frames), ""
        name = layers[0].name if layers else frames.root.name if frames.root else "Images"
        place = {part: getattr(layers[0], part)[-2:] for part in ("scale", "translate") if layers}
        for layer in layers:
            if frames.root:
                viewer.layers.remove(layer)
            else:
                layer.visible = False
        self.layers = []
        for data, options, _ in layer_data(self._stack, name, frames.channel_names):
            options |= {part: (int(part == "scale"), *values) for part, values in place.items()}
            self.layers.append(viewer.add_image(data, metadata={IMAGES: frames.root and images}, **options))

    @property
    def image(self) -> Image:
        return self.layers[0]

    def pause(self) -> str | None:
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
            return index[0] if 0 <= index[0] < len(self._frames) else None
        return self._frames.frame_at(dict(zip(self._axes, index, strict=False)))

    def index_of(self, frame: int) -> list[int]:
        """Along the image layer's axes before y and x. One that does not tell frames apart stays as it is."""
        if self._stack is not None:
            return [frame]
        now, position = (
            np.round(self.image.world_to_data(self.viewer.dims.point)),
            self._frames.position(frame),
        )
        return [position.get(axis, int(at)) for axis, at in zip(self._axes, now, strict=False)]

    def show(self, frame: int) -> None:
        if index := self.index_of(frame):
            first = self.viewer.dims.ndim - self.image.ndim
            world = self.image.data_to_world([*index, 0, 0])
            self.viewer.dims.set_point(list(range(first, first + len(index))), list(world[: len(index)]))

    def make_room(self, frame: int) -> None:
        """In a collection of mixed sizes, a frame may be larger than those that were sampled."""
        if self._stack is not None and (stack := self._stack.holding(frame)) is not self._stack:
            self._stack = stack
            for layer, array in zip(self.layers, arrays_of(stack), strict=False):
                if array.ndim == layer.data.ndim:
                    layer.data = array

    def fit(self, frame: int | None) -> None:
        """Show the frame whole. In a collection of mixed sizes it is only a corner of the layer."""
        self.viewer.fit_to_view()
        if self._stack is not None and frame is not None:
            with suppress(UnreadableImageError):
                width, height = self._frames.info(frame)[:2]
                rows, columns = self.image.data.shape[1:3]
                self.viewer.scene.camera.zoom *= min(columns / width, rows / height)
                self.centre_on(width / 2, height / 2)

    def centre_on(self, x: float, y: float) -> None:
        point = [0] * (self.image.ndim - 2) + to_napari([x, y]).tolist()
        self.viewer.scene.camera.center = tuple(self.image.data_to_world(point)[-2:])

    def pixel_at(self, position: ArrayLike) -> tuple[float, float]:
        x, y = from_napari(self.image.world_to_data(position)).tolist()
        return x, y

    def align(self, layer: Layer) -> None:
        """Give a layer the image's transform, in as many axes as it has."""
        image, last = self.image, slice(-layer.ndim, None)
        with_offset = slice(-layer.ndim - 1, None)
        layer.scale, layer.translate, layer.units = (
            image.scale[last],
            image.translate[last],
            image.units[last],
        )
        layer.rotate = image.rotate[last, last]
        layer.shear = image.shear if layer.ndim == image.ndim else image.shear[-1:]
        layer.affine = image.affine.affine_matrix[with_offset, with_offset]
