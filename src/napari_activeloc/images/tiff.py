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
from napari_activeloc.images.joined import JoinedImages
from napari_activeloc.images.pyramids import is_pyramid
from napari_activeloc.images.source import RGB, Index, SourceMetadata, StagePosition
from napari_activeloc.images.tiff_metadata import read_metadata, read_positions
from napari_activeloc.images.tiff_series import PLAIN_KINDS, TiffSeries

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SLIDE_EXTRA = re.compile(r"(.* - )?(label|macro|overview|thumbnail|preview)([ _]?image)?", re.IGNORECASE)


class Tiff(JoinedImages):
    """The images of a TIFF file, with those of the other files that its metadata names."""

    def __init__(self, path: Path) -> None:
        self._file = tifffile.TiffFile(path)
        try:
            if not self._file.pages:
                raise ActiveLocError("It is cut short, or holds no image.")
            companion = self._companion_metadata(path)
            if companion:
                self._file.close()
                self._file = tifffile.TiffFile(path, omexml=companion)
            _check_complete(self._file)
            self._pyramids = self._find_pyramids()
            images = self._open_series()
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

    def _companion_metadata(self, path: Path) -> str | None:
        return ome_xml.read_companion(self._file.ome_metadata, path)

    def _find_pyramids(self) -> list[list[Any]]:
        """The levels of each image that shows the specimen."""
        series: list[Any] = self._file.series
        kind = series[0].kind
        if kind in PLAIN_KINDS:
            is_tiled = all(one.keyframe.is_tiled for one in series)
            if is_tiled and is_pyramid([one.shape for one in series]):
                return [series]  # its writer did not mark the levels as such
            series = in_page_order(self._file, _without_slide_extras(full_size(series)))
        elif kind == "ome":
            series = _without_slide_extras(series)
        elif kind == "scn":  # its first image is an overview of the glass, and each other a piece of tissue
            series = series[1:] or series
        else:  # the rest are an instrument's thumbnails and slide labels
            series = [max(series, key=lambda one: one.size)]
        return [list(one.levels) for one in series]

    def _open_series(self) -> list[TiffSeries]:
        return [TiffSeries(self._file, levels) for levels in self._pyramids]

    @property
    def _series(self) -> list[tifffile.TiffPageSeries]:
        return [levels[0] for levels in self._pyramids]

    @cached_property
    def _metadata(self) -> list[SourceMetadata]:
        return read_metadata(self._file, self._series)


def full_size(series: list[Any]) -> list[Any]:
    return [one for one in series if not one.keyframe.is_reduced] or series


def in_page_order(file: tifffile.TiffFile, series: list[Any]) -> list[Any]:
    """tifffile groups plain pages by size, which loses their order."""
    if len(series) == 1 or file.series[0].kind == "shaped":
        return series
    numbers = sorted(page.index for one in series for page in one)
    return [tifffile.TiffPageSeries([file.pages[number].aspage()]) for number in numbers]


def _without_slide_extras(series: list[Any]) -> list[Any]:
    """A slide's label, macro and thumbnail are named so, or are small colour pictures beside a pyramid."""
    named = [one for one in series if not _SLIDE_EXTRA.fullmatch(one.name.strip())] or series
    smallest_pyramid = min((one.size for one in named if one.is_pyramidal), default=0)
    return [one for one in named if one.axes != "YXS" or one.size >= smallest_pyramid]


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
