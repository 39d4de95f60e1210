"""What the user chose to annotate, and the project file that goes with it."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.formats import safe_name
from napari_activeloc.images import Channels, Frames, Layout, open_frames
from napari_activeloc.project.places import SUFFIX, data_folder, default_path

IMAGES = "activeloc images"
"""In the metadata of a layer that this plugin made: the files that it shows."""
ORDERED = "activeloc ordered"


class Source(NamedTuple):
    images: Any
    """As `Project` takes them."""
    layers: list[Image]
    """Those that already show them."""
    frames: Frames
    project: Path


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


def of_files(
    images: Path | list[Path], layout: Layout, progress: Progress, layers: list[Image] | None = None
) -> Source:
    with open_frames(images, layout, progress) as frames:
        assert frames.root is not None
        return Source(images, layers or [], frames, default_path(frames.root))


def of_layers(layers: list[Image], layout: Layout, progress: Progress) -> Source:
    """Their files if those hold the same pixels, since a file has axes, a calibration and a lasting place."""
    first = layers[0]
    if first.metadata.get(ORDERED) and layout.ordered is None:
        layout = layout.model_copy(update={"ordered": True})
    if files := first.metadata.get(IMAGES):
        return of_files(files, layout, progress, layers)
    if first.source.path and first.source.reader_plugin == "napari" and len(layers) == 1:
        with suppress(ActiveLocError):
            source = of_files(Path(first.source.path), layout, progress, layers)
            if _shows(first, source.frames):
                return source
    images = (
        first.data
        if len(layers) == 1
        else Channels([each.data for each in layers], [each.name for each in layers])
    )
    with open_frames(images, layout, progress) as frames:
        if first.source.path and Path(first.source.path).exists():
            path = default_path(Path(first.source.path))
        else:
            path = data_folder() / f"{safe_name(first.name)}{SUFFIX}"
        # One file can give several layers, and unrelated layers can share a name.
        content = f"{frames.shape} {frames.fingerprint(0)} {frames.fingerprint(len(frames) - 1)}"
        mark = hashlib.sha256(content.encode()).hexdigest()[:8]
        return Source(images, layers, frames, path.with_stem(f"{path.stem}-{mark}"))


def _shows(layer: Image, frames: Frames) -> bool:
    """Whether the layer is the files as napari read them, not cropped or filtered since."""
    if frames.shape is None:
        return not isinstance(layer.data, np.ndarray) and layer.data.shape[0] == len(frames)
    with frames, open_frames(layer.data, frames.layout if frames.shape == layer.data.shape else None) as own:
        # napari ignores EXIF orientation and keeps alpha, so values are compared in any order.
        ours, theirs = np.atleast_3d(frames.read(0))[..., 0], np.atleast_3d(own.read(0))[..., 0]
        return (
            len(own) == len(frames)
            and ours.size == theirs.size
            and np.isclose(np.nansum(ours, dtype=float), np.nansum(theirs, dtype=float), rtol=1e-9)
        )
