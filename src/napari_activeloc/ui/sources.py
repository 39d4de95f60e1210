"""The images behind napari's layers, and the project file that goes with them."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.formats import safe_name
from napari_activeloc.images import Channels, Frames, Layout, layout_of_layer, open_frames
from napari_activeloc.project.places import SUFFIX, data_folder, default_path
from napari_activeloc.session.opening import ChosenImages, images_of_files
from napari_activeloc.ui.conventions import IMAGES, ORDERED

_COMPARED_WHOLE = 100_000_000
"""In pixels. Of a larger image, only a corner is compared with its file."""


def channels_of(layer: Image, layers: list[Image]) -> list[Image]:
    """The layer and the other channels that were split from the same image."""
    alike = [
        other
        for other in layers
        if (other.source, other.data.shape, other.rgb) == (layer.source, layer.data.shape, False)
        and np.array_equal([other.scale, other.translate], [layer.scale, layer.translate])
    ]
    is_split = layer in alike and all(other.blending == "additive" for other in alike[1:])
    return alike if is_split else [layer]


def images_of_layers(layers: list[Image], layout: Layout, progress: Progress) -> ChosenImages:
    """Their files if those hold the same pixels, since a file has axes, a calibration and a lasting place."""
    first = layers[0]
    if first.metadata.get(ORDERED) and layout.ordered is None:
        layout = layout.model_copy(update={"ordered": True})
    stated = layout_of_layer(first, layout)
    # The axes of a layer that shows many files, or that the plugin made, are not those of any one file.
    calibrated = stated.model_copy(update={"axes": layout.axes})
    if files := first.metadata.get(IMAGES):
        return images_of_files(files, calibrated, progress, layers)
    if first.source.path and first.source.reader_plugin == "napari" and len(layers) == 1:
        with suppress(ActiveLocError):
            path = Path(first.source.path)
            chosen = images_of_files(path, stated if path.is_file() else calibrated, progress, layers)
            if _shows_same_pixels(first, chosen.frames):
                return chosen
    images: Any = first.data
    if len(layers) > 1:
        images = Channels([each.data for each in layers], [each.name for each in layers])
        if stated.axes and not layout.axes:
            stated = stated.model_copy(update={"axes": stated.axes + "C"})
    with open_frames(images, stated, progress) as frames:
        return ChosenImages(images, layers, frames, stated, _project_of_array(first, frames))


def _project_of_array(layer: Image, frames: Frames) -> Path:
    if layer.source.path and Path(layer.source.path).exists():
        path = default_path(Path(layer.source.path))
    else:
        path = data_folder() / f"{safe_name(layer.name)}{SUFFIX}"
    # One file can give several layers, and unrelated layers can share a name.
    content = f"{frames.shape} {frames.fingerprint(0)} {frames.fingerprint(len(frames) - 1)}"
    digest = hashlib.sha256(content.encode()).hexdigest()[:8]
    return path.with_stem(f"{path.stem}-{digest}")


def _shows_same_pixels(layer: Image, frames: Frames) -> bool:
    """Whether the layer is the files as napari read them, not cropped or filtered since."""
    if frames.shape is None:
        return not isinstance(layer.data, np.ndarray) and layer.data.shape[0] == len(frames)
    layout = frames.layout if frames.shape == layer.data.shape else None
    with frames, open_frames(layer.data, layout) as layer_frames:
        info = frames.info(0)
        corner = None if info.width * info.height <= _COMPARED_WHOLE else (0, 0, 2048, 2048)
        of_file = np.atleast_3d(frames.read(0, corner))[..., 0]
        of_layer = np.atleast_3d(layer_frames.read(0, corner))[..., 0]
        if len(layer_frames) != len(frames) or of_file.size != of_layer.size:
            return False
    # napari ignores EXIF orientation and keeps alpha, so values are compared in any order.
    return bool(np.isclose(np.nansum(of_file, dtype=float), np.nansum(of_layer, dtype=float), rtol=1e-9))
