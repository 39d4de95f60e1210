"""TIFF files: single pictures, plain stacks, ImageJ hyperstacks, OME-TIFF and slides."""

from __future__ import annotations

import re
import struct
from functools import cached_property
from pathlib import Path
from typing import Any

import tifffile

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images import ome_xml
from napari_activeloc.images.joined import JoinedImages, unlike_images_error
from napari_activeloc.images.pyramids import is_pyramid
from napari_activeloc.images.source import RGB, Index, SourceMetadata, StagePosition
from napari_activeloc.images.tiff_metadata import read_metadata, read_positions
from napari_activeloc.images.tiff_series import PLAIN_KINDS, TiffSeries

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SLIDE_EXTRA = re.compile(r"(.* - )?(label|macro|overview|thumbnail|preview)([ _]?image)?", re.IGNORECASE)


class Tiff(JoinedImages):
    """The images of a TIFF file, with those of the other files that its metadata names."""

    def __init__(self, path: Path, format_1: bool) -> None:
        self._file = tifffile.TiffFile(path)
        try:
            if not self._file.pages:
                raise ActiveLocError("It is cut short, or holds no image.")
            companion = None if format_1 else ome_xml.read_companion(self._file.ome_metadata, path)
            if companion:
                self._file.close()
                self._file = tifffile.TiffFile(path, omexml=companion)
            _check_complete(self._file)
            self._pyramids = _pyramids(self._file, format_1)
            images = [TiffSeries(self._file, levels, format_1) for levels in self._pyramids]
            if format_1 and len({_outer_header(image) for image in images}) > 1:
                raise unlike_images_error()
            is_plain = self._file.series[0].kind in PLAIN_KINDS
            super().__init__(images, are_pages=is_plain and images[0].header.axes.startswith("Y"))
        except BaseException:
            self._file.close()
            raise
        self._is_rgb = images[0].is_rgb

    def metadata(self, index: Index) -> SourceMetadata:
        position = index[self.header.axes.index("P")] if "P" in self.header.axes else 0
        if isinstance(position, slice) or len(self._metadata) != self.header.size("P"):
            position = 0
        metadata = self._metadata[position]
        if self._is_rgb and len(metadata.channel_names) <= 1:
            return metadata._replace(channel_names=RGB)
        return metadata

    def positions(self) -> list[StagePosition]:
        self._positions = read_positions(self._file, self._series, self.header.size("P"))
        return super().positions()

    def companions(self) -> set[Path]:
        paths = {series.keyframe.parent.filehandle.path for series in self._file.series}
        for series in self._file.series:
            if series.is_multifile:
                paths |= {page.parent.filehandle.path for page in series if page}
        return set(map(Path, paths - {self._file.filehandle.path}))

    def close(self) -> None:
        self._file.close()

    @property
    def _series(self) -> list[tifffile.TiffPageSeries]:
        return [levels[0] for levels in self._pyramids]

    @cached_property
    def _metadata(self) -> list[SourceMetadata]:
        return read_metadata(self._file, self._series)


def _pyramids(file: tifffile.TiffFile, format_1: bool) -> list[list[Any]]:
    """The levels of each image that shows the specimen."""
    series: list[Any] = file.series
    kind = series[0].kind
    if kind in PLAIN_KINDS:
        is_tiled = all(one.keyframe.is_tiled for one in series)
        if not format_1 and is_tiled and is_pyramid([one.shape for one in series]):
            return [series]  # its writer did not mark the levels as such
        series = [one for one in series if not one.keyframe.is_reduced] or series
        if not format_1:
            series = _without_slide_extras(series)
        if len(series) > 1 and kind != "shaped":
            # tifffile groups pages by size, which loses their order.
            numbers = sorted(page.index for one in series for page in one)
            series = [tifffile.TiffPageSeries([file.pages[number].aspage()]) for number in numbers]
    elif kind != "ome":
        # The rest are an instrument's thumbnails and slide labels.
        series = [series[0] if format_1 else max(series, key=lambda one: one.size)]
    elif not format_1:
        series = _without_slide_extras(series)
    return [list(one.levels) for one in series]


def _without_slide_extras(series: list[Any]) -> list[Any]:
    """A slide's label, macro and thumbnail are named so, or are small colour pictures beside a pyramid."""
    named = [one for one in series if not _SLIDE_EXTRA.fullmatch(one.name.strip())] or series
    smallest_pyramid = min((one.size for one in named if one.is_pyramidal), default=0)
    return [one for one in named if one.axes != "YXS" or one.size >= smallest_pyramid]


def _outer_header(image: TiffSeries) -> tuple[str, tuple[int, ...]]:
    axes, shape, _ = image.header
    return axes, shape[: axes.index("Y")]


def _check_complete(file: tifffile.TiffFile) -> None:
    """tifffile only logs that a stack is cut short, and returns what is left of it."""
    series = file.series[0]
    if series.kind not in (*PLAIN_KINDS, "imagej"):
        return
    handle = file.filehandle
    handle.seek(file.pages.next_page_offset or 0)
    (next_page,) = struct.unpack(file.tiff.offsetformat, handle.read(file.tiff.offsetsize))
    promised = (file.imagej_metadata or {}).get("images", 1) if series.kind != "imagej" else 1
    data_end = series.dataoffset + series.nbytes if series.dataoffset else 0
    if next_page >= handle.size or data_end > handle.size or promised > len(file.pages):
        raise ActiveLocError("It is cut short. Copy or export it again.")
