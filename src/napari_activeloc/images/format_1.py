"""Images as format 1 read them, for the projects that it began. Nothing here is to be improved.

Their boxes, fingerprints and models belong to those pixels and frame numbers. Converting the project file
cannot carry them over: today one frame may be the files of several, or be mirrored.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import av

from napari_activeloc.core.progress import Progress
from napari_activeloc.images.base import PassedOver
from napari_activeloc.images.folder_listing import (
    PICTURE_SUFFIXES,
    STACK_SUFFIXES,
    TIFF_SUFFIXES,
    VIDEO_SUFFIXES,
)
from napari_activeloc.images.grouping import FileGroup, Grouping, assign_times, folders_apart
from napari_activeloc.images.joined import unlike_images_error
from napari_activeloc.images.layout import UNKNOWN
from napari_activeloc.images.names import read_names
from napari_activeloc.images.readers import Readers
from napari_activeloc.images.reading_rules import ReadingRules
from napari_activeloc.images.side_files import unknown_formats
from napari_activeloc.images.source_frames import SourceFrames
from napari_activeloc.images.source_spec import StackHeader
from napari_activeloc.images.still import StillImage
from napari_activeloc.images.survey import Surveyor
from napari_activeloc.images.tiff import Tiff, full_size, in_page_order
from napari_activeloc.images.tiff_series import PLAIN_KINDS, TiffSeries
from napari_activeloc.images.video import Video


class _StillImage(StillImage):
    """The first picture of an animation, with JPEG 2000 and PPM colour cut to 8 bits."""

    animated_formats = ()
    deep_formats = ("PNG",)


class _Video(Video):
    """Without mirroring or pixel shape, and with colour cut to 8 bits."""

    def _shown_width(self, picture: av.VideoFrame) -> int:
        return picture.width

    def _mirrors(self, picture: av.VideoFrame) -> bool:
        return False

    def _is_deep(self, picture: av.VideoFrame) -> bool:
        return picture.format.name.startswith("gray") and super()._is_deep(picture)


class _TiffSeries(TiffSeries):
    """Inverted, YCbCr and CMYK values as stored. The fourth of four 8-bit channels is alpha."""

    def _axis_of_slices(self, imagej: dict[str, Any]) -> str:
        return "Z" if "spacing" in imagej else UNKNOWN

    def _colour_space_of(self, page: Any) -> int | None:
        return None

    def _has_alpha(self) -> bool:
        return self._is_marked_as_alpha()


class _Tiff(Tiff):
    """A file by itself, with a slide's label among its images."""

    def _companion_metadata(self, path: Path) -> str | None:
        return None

    def _find_pyramids(self) -> list[list[Any]]:
        series: list[Any] = self._file.series
        if series[0].kind in PLAIN_KINDS:
            series = in_page_order(self._file, full_size(series))
        elif series[0].kind != "ome":
            series = series[:1]
        return [list(one.levels) for one in series]

    def _open_series(self) -> list[TiffSeries]:
        images: list[TiffSeries] = [_TiffSeries(self._file, levels) for levels in self._pyramids]
        headers = [image.header for image in images]
        if len({(axes, shape[: axes.index("Y")]) for axes, shape, _ in headers}) > 1:
            raise unlike_images_error()
        return images


class _Surveyor(Surveyor):
    """Every TIFF file is opened, and a single picture's well is not read."""

    readers = Readers(_Tiff, _Video, _StillImage, stitches_tiles=False)
    stack_suffixes = TIFF_SUFFIXES

    def _largest_single(self, names: list[str]) -> float | None:
        return None

    def _read_header(self, name: str, progress: Progress) -> StackHeader | None:
        stack = super()._read_header(name, progress)
        return None if stack and stack.axes in ("YX", "YXC") and not self._is_lone else stack


class _Frames(SourceFrames):
    """No files are joined, they keep their order, and only folders are sequences."""

    spec_version = 1
    most_hashed_pixels = math.inf

    def _group_files(self) -> Grouping:
        if self.sources.lone:
            return super()._group_files()
        names = self.sources.names
        files, parts = read_names(names, self._asked.names, bool(self._asked.ordered), join=False)
        groups = [FileGroup([[number]], number, file) for number, file in enumerate(files)]
        if self._asked.ordered:
            folders = folders_apart([name.rpartition("/")[0] for name in names])
            for group, folder in zip(groups, folders, strict=True):
                group.run = folder
        assign_times(groups)
        return Grouping(groups, parts)


class Format1Rules(ReadingRules):
    """Every image file gives frames, be it a mask or a thumbnail."""

    suffixes = (*PICTURE_SUFFIXES, *STACK_SUFFIXES, *VIDEO_SUFFIXES)
    surveyor = _Surveyor
    frames = _Frames

    def split(
        self, listed: list[str], others: Sequence[str], known: Collection[str]
    ) -> tuple[list[str], list[PassedOver]]:
        return listed, unknown_formats(others)
