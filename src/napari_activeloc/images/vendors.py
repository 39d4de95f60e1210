"""Nikon ND2, Zeiss CZI and Leica LIF files, through bioio's readers."""

from __future__ import annotations

import importlib
import importlib.util
import logging
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.joined import JoinedImages
from napari_activeloc.images.mosaic import Mosaic
from napari_activeloc.images.source import RGB, Header, Index, PixelSource, SourceMetadata, StagePosition
from napari_activeloc.images.stage_positions import with_wells
from napari_activeloc.images.units import MICROMETRES, convert, pixel_size

logger = logging.getLogger(__name__)

_IMAGE_AXES = "TZCYXS"


def install_hint(suffix: str) -> str | None:
    """What to install for `.nd2`, `.czi` or `.lif` files. None if their reader is there."""
    kind = suffix.lower().lstrip(".")
    if importlib.util.find_spec(f"bioio_{kind}"):
        return None
    return f'{kind.upper()} files need a reader: pip install bioio-{kind} "xsdata<27"'  # see pyproject.toml


def open_vendor_file(path: Path, stitches: bool) -> PixelSource:
    """Each scene is a position, and so is each tile that is not stitched. Only CZI places its tiles."""
    suffix = path.suffix.lower()
    hint = install_hint(suffix)
    if hint:
        raise ActiveLocError(hint)
    options = {"chunk_dims": ["Y", "X", "S"]} if suffix == ".lif" else {}
    reader = importlib.import_module(f"bioio_{suffix[1:]}").Reader(path, **options)
    images: list[PixelSource] = []
    twin = None
    positions = []
    for number, name in enumerate(reader.scenes):
        reader.set_scene(number)
        sizes = dict(zip(reader.dims.order, reader.dims.shape, strict=True))
        other_axes = [axis for axis in sizes if axis not in _IMAGE_AXES]
        tiles = []
        for tile in np.ndindex(*(sizes[axis] for axis in other_axes)):
            tiles.append(_Scene(reader, path, number, dict(zip(other_axes, tile, strict=True)), twin))
            # An ND2 file has one set of channels, whose names take the reader long to find for each scene.
            twin = twin or (tiles[0] if suffix == ".nd2" else None)
        shown: Sequence[PixelSource] = tiles
        if stitches and suffix == ".czi" and len(tiles) == sizes.get("M", 0) > 1:
            first_plane = {axis: 0 for axis in "TCZ" if sizes.get(axis, 1) > 1}
            shown = [Mosaic(tiles, reader.get_mosaic_tile_positions(**first_plane))]
        images += shown
        positions += [StagePosition(str(name))] * len(shown)
    if not images:
        raise ActiveLocError("It holds no image.")
    return JoinedImages(images, with_wells(positions))


class _Scene(PixelSource):
    """One scene of a reader, which all the scenes of a file share. Axes of length 1 are left out."""

    def __init__(
        self, reader: Any, path: Path, number: int, tile: dict[str, int], twin: _Scene | None
    ) -> None:
        """`twin` is a scene that is known to have the same channels."""
        suffix = path.suffix.lower()
        self._path = path
        self._twin = twin
        self._reader = reader
        self._number = number
        sizes = dict(zip(reader.dims.order, map(int, reader.dims.shape), strict=True))
        self._axes = "".join(axis for axis in _IMAGE_AXES if axis in "YX" or sizes.get(axis, 1) > 1)
        self._fixed = {axis: tile.get(axis, 0) for axis in sizes if axis not in self._axes}
        self.header = Header(self._axes.replace("S", "C"), tuple(sizes[axis] for axis in self._axes))
        self.dtype = np.dtype(reader.dtype)
        self._suffix = suffix
        self.reads_regions = suffix == ".czi"

    def read(self, index: Index, level: int = 0) -> np.ndarray:
        self._reader.set_scene(self._number)
        chosen = {
            axis: slice(*at.indices(size)) if isinstance(at, slice) else at
            for axis, at, size in zip(self._axes, index, self.header.shape, strict=True)
        }
        kept = "".join(axis for axis, at in chosen.items() if isinstance(at, slice))
        # The Leica reader would load the whole scene to give one plane, except through dask.
        get = self._reader.get_image_dask_data if self._suffix == ".lif" else self._reader.get_image_data
        try:
            pixels = np.asarray(get(kept, **self._fixed, **chosen))
        except ValueError as error:
            if "frame dimension" in str(error):
                raise ActiveLocError(
                    "This series was scanned from the side, which is not supported."
                ) from error
            raise
        is_blue_first = self._suffix == ".czi" and kept.endswith("S")
        return pixels[..., ::-1] if is_blue_first else pixels

    def metadata(self, index: Index) -> SourceMetadata:
        return self._metadata

    @cached_property
    def _metadata(self) -> SourceMetadata:
        self._reader.set_scene(self._number)
        z_um, y_um, x_um = self._optional("physical_pixel_sizes") or (None, None, None)
        if self._suffix == ".nd2" and x_um == y_um == 1:  # what the reader gives for an uncalibrated file
            x_um = y_um = None
        return SourceMetadata(
            pixel_um=pixel_size(x_um, y_um, "um"),
            z_step_um=convert(z_um and abs(z_um), "um", MICROMETRES) or None,
            interval_s=self._interval_s() if "T" in self._axes else None,
            times_s=self._nd2_times_s() if "T" in self._axes and self._suffix == ".nd2" else (),
            channel_names=(self._twin or self)._channel_names,
        )

    @cached_property
    def _channel_names(self) -> tuple[str, ...]:
        return RGB if "S" in self._axes else tuple(map(str, self._optional("channel_names") or ()))

    def _interval_s(self) -> float | None:
        if self._suffix == ".lif":  # whose reader gives each scene's times only as coordinates
            times_s = self._reader.xarray_dask_data.coords.get("T")
            return None if times_s is None else float(times_s[1] - times_s[0]) or None
        interval = self._optional("time_interval")
        return interval.total_seconds() if isinstance(interval, timedelta) else None

    def _nd2_times_s(self) -> list[float]:
        """When each time point was really taken. The plan knows nothing of a pause."""
        import nd2

        try:
            with nd2.ND2File(self._path) as file:
                firsts: dict[int, int] = {}
                for number, loops in enumerate(file.loop_indices):
                    if loops.get("P", self._number) == self._number:
                        firsts.setdefault(loops["T"], number)
                stamps: Any = [file.frame_metadata(number) for number in firsts.values()]
                seconds = np.array([each.channels[0].time.relativeTimeMs for each in stamps]) / 1000
        except Exception as error:  # as in `_optional`
            logger.info("The file gives no times: %s", error)
            return []
        return (seconds - seconds[0]).tolist() if (np.diff(seconds) > 0).all() else []

    def _optional(self, name: str) -> Any:
        """A reader raises where a file lacks a piece of metadata. Its pixels are good all the same."""
        try:
            return getattr(self._reader, name, None)
        except Exception as error:
            logger.info("The reader gives no %s: %s", name, error)
            return None
