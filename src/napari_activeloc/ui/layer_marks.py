"""The marks of a Shapes, Points or Labels layer, in the pixels of the image under them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from napari.layers import Image, Labels, Layer, Points

from napari_activeloc import formats
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images import Frames
from napari_activeloc.session.exchange import LayerReader

_SAME_PLACE = 0.5
"""In pixels."""


def reader_of_layer(
    layer: Layer, image: Image, frames: Frames, label: str | None, sliders: Sequence[float] | None = None
) -> LayerReader:
    """It looks at the layers now, so the reader may run in another thread.

    A layer with fewer axes than the image lies where the `sliders` are. Without those it is refused.
    """
    if isinstance(layer, Labels):
        return _reader_of_labels(layer, image, frames, label)
    missing_axes = image.data.shape[: max(image.ndim - layer.ndim, 0)]
    if sliders is None and any(size > 1 for size in missing_axes):
        raise ActiveLocError(
            f"{layer.name} has fewer axes than {image.name}, so it does not say which frame its marks are on."
        )
    before = [] if sliders is None else sliders[: -layer.ndim]
    column = next((name for name in ("label", "class") if name in layer.features), None)
    labels = None if column is None else list(layer.features[column])

    def in_image(vertex: np.ndarray) -> np.ndarray:
        return np.asarray(image.world_to_data([*before, *layer.data_to_world(vertex)]))

    if isinstance(layer, Points):
        points = np.array([in_image(point) for point in layer.data])
        return lambda size, _: formats.from_points(points, frames, size, labels, label)
    shapes = [np.array([in_image(vertex) for vertex in shape]) for shape in layer.data]
    kinds = layer.shape_type
    return lambda *_: formats.from_shapes(shapes, frames, kinds, labels, label)


def _reader_of_labels(layer: Labels, image: Image, frames: Frames, label: str | None) -> LayerReader:
    """Labels go pixel for pixel. Masks that were opened from a file lack the image's scale, and still do."""
    pixels = layer.data[0] if layer.multiscale else layer.data
    corners = np.array([[0] * layer.ndim, pixels.shape])
    in_world = np.array([layer.data_to_world(corner) for corner in corners])
    in_image = np.array([image.world_to_data(corner) for corner in in_world])
    is_in_place = any(
        np.allclose(places[:, -2:], corners[:, -2:], rtol=0, atol=_SAME_PLACE)
        for places in (in_image, in_world)
    )
    refusal = f"{layer.name} is moved or scaled against the image. Labels must match it pixel for pixel."

    def read(point_size: float | None, progress: Progress) -> formats.Imported:
        if not is_in_place:
            raise ActiveLocError(refusal)
        return formats.from_labels(pixels, frames, label, progress)

    return read
