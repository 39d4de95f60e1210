"""OME-Zarr images, wells and plates of versions 0.1 to 0.5, and plain Zarr arrays."""

from __future__ import annotations

from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.arrays import ArraySource
from napari_activeloc.images.joined import JoinedImages
from napari_activeloc.images.layout import UNKNOWN, axis_letters
from napari_activeloc.images.plates import well_name
from napari_activeloc.images.source import Header, Index, PixelSource, SourceMetadata, StagePosition
from napari_activeloc.images.units import MICROMETRES, SECONDS, convert

_AXIS_OF_TYPE = {"time": "T", "channel": "C"}


def open_zarr(path: Path) -> PixelSource:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return ArraySource.of(root, None)
    attributes = _attributes(root)
    if "multiscales" in attributes:
        return _open_image(root)
    if "plate" in attributes or "well" in attributes:
        fields = _plate_fields(root)
        first = _open_image(root[next(iter(fields))])
        return JoinedImages([_PlateField(root, name, first) for name in fields], list(fields.values()))
    # bioformats2raw numbers the images of a file from 0.
    groups = [root[name] for name in takewhile(root.__contains__, map(str, count()))]
    images = [group for group in groups if "multiscales" in _attributes(group)]
    images = [group for group in images if not _is_slide_extra(group)]
    if not images:
        raise ActiveLocError("It holds no OME-Zarr image. Open the folder of one of its arrays.")
    return JoinedImages([_open_image(group) for group in images])


class _PlateField(PixelSource):
    """One of a plate's thousands of images. It is taken to be like the first until it is needed."""

    reads_regions = True

    def __init__(self, root: Any, name: str, first: PixelSource) -> None:
        self._root = root
        self._name = name
        self.header = first.header
        self.dtype = first.dtype

    def read(self, index: Index, level: int = 0) -> np.ndarray:
        return self._image.read(index, level)

    def header_at(self, index: Index) -> Header:
        return self._image.header

    def reduced_sizes(self, index: Index) -> list[tuple[int, int]]:
        return self._image.reduced_sizes(index)

    def metadata(self, index: Index) -> SourceMetadata:
        return self._image.metadata(index)

    @cached_property
    def _image(self) -> PixelSource:
        return _open_image(self._root[self._name])


def _attributes(node: Any) -> dict[str, Any]:
    """Version 0.5 moved them under one key."""
    attributes = dict(node.attrs)
    return attributes.get("ome", attributes)


def _is_slide_extra(group: Any) -> bool:
    return _attributes(group)["multiscales"][0].get("name") in ("label image", "macro image")


def _plate_fields(root: Any) -> dict[str, StagePosition]:
    """By the path of each image."""
    plate = _attributes(root).get("plate")
    if plate is None:
        images = _attributes(root)["well"]["images"]
        return {image["path"]: StagePosition(site=str(site)) for site, image in enumerate(images, 1)}
    fields = {}
    for well in plate["wells"]:
        if well["path"] not in root:  # planned, but not imaged
            continue
        for site, image in enumerate(_attributes(root[well["path"]])["well"]["images"], 1):
            path = f"{well['path']}/{image['path']}"
            fields[path] = StagePosition("", plate.get("name"), well_name(well["path"]), str(site))
    if not fields:
        raise ActiveLocError("Its plate holds no image.")
    return fields


def _open_image(group: Any) -> ArraySource:
    attributes = _attributes(group)
    multiscale = attributes["multiscales"][0]
    levels = [group[dataset["path"]] for dataset in multiscale["datasets"]]
    # Version 0.3 only names the axes, and earlier ones always have these five.
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", "tczyx")]
    letters = "".join(
        _AXIS_OF_TYPE.get(axis.get("type", "")) or axis_letters([axis["name"]]) for axis in axes
    )
    if letters.endswith(UNKNOWN * 2):
        letters = letters[:-2] + "YX"
    scale = np.ones(len(axes))
    for owner in (multiscale["datasets"][0], multiscale):
        for transform in owner.get("coordinateTransformations", ()):
            scale = scale * transform.get("scale", 1)
    steps = dict(zip(letters, scale, strict=True))
    units = {letter: axis.get("unit") for letter, axis in zip(letters, axes, strict=True)}
    x_um, y_um, z_um = (convert(steps.get(letter), units.get(letter), MICROMETRES) for letter in "XYZ")
    names = tuple(
        str(channel.get("label", "")) for channel in attributes.get("omero", {}).get("channels", ())
    )
    metadata = SourceMetadata(
        pixel_um=(x_um, y_um) if x_um and y_um else None,
        z_step_um=z_um or None,
        interval_s=convert(steps.get("T"), units.get("T"), SECONDS) or None,
        channel_names=names if all(names) else (),
    )
    return ArraySource(levels, letters, metadata)
