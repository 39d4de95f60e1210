"""TIFF files, a page at a time: single pictures, plain stacks, ImageJ hyperstacks and OME-TIFF."""

from __future__ import annotations

import math
import struct
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.layout import UNKNOWN, complete_axes
from napari_activeloc.images.source import RGB, Header, Index, Source
from napari_activeloc.images.tiff_metadata import Calibration, calibrations

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LETTERS = {"S": "C", "E": "C", "R": "P", "M": "P"} | {axis: axis for axis in "PTZCYX"}
_ALPHA = [(tifffile.EXTRASAMPLE.ASSOCALPHA,), (tifffile.EXTRASAMPLE.UNASSALPHA,)]
_PLAIN = ("generic", "uniform", "shaped")
"""Kinds of series that carry no instrument's metadata."""


class Tiff(Source):
    """A file of several images (positions, or pages of several sizes) gets a first axis that picks one."""

    def __init__(self, path: Path) -> None:
        self._file = tifffile.TiffFile(path)
        try:
            self._images = _images(self._file)
            self.header = self._joint_header()
        except BaseException:
            self._file.close()
            raise
        self.dtype = np.result_type(*{image.dtype for image in self._images})

    @cached_property
    def _calibrations(self) -> list[Calibration]:
        return calibrations(self._file)

    def _calibration(self, index: Index) -> Calibration:
        one_each = len(self._calibrations) == len(self._images)
        return self._calibrations[self._split(index)[0] if one_each else 0]

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self._calibrations[0].channel_names or (RGB if self._images[0].is_rgb else ())

    def pixel_um(self, index: Index) -> tuple[float, float] | None:
        return self._calibration(index).pixel_um

    def time_s(self, index: Index, t: int) -> float | None:
        _, interval, times, _ = self._calibration(index)
        if len(times) > max(t, 1):
            return times[t]
        return interval and t * interval

    def header_at(self, index: Index) -> Header:
        shape = self._images[self._split(index)[0]].shape
        return Header(self.header.axes, self.header.shape[: -len(shape)] + shape)

    def read(self, index: Index) -> np.ndarray:
        if len(self._images) > 1 and isinstance(index[0], slice):
            return np.stack([image.read(index[1:]) for image in self._images])
        number, within = self._split(index)
        return self._images[number].read(within)

    def companions(self) -> set[Path]:
        """The other files of a data set that is spread over several."""
        spread = (page for series in self._file.series if series.is_multifile for page in series if page)
        paths = {page.parent.filehandle.path for page in spread} - {self._file.filehandle.path}
        return set(map(Path, paths))

    def close(self) -> None:
        self._file.close()

    def _split(self, index: Index) -> tuple[int, Index]:
        if len(self._images) == 1:
            return 0, index
        return 0 if isinstance(index[0], slice) else index[0], index[1:]

    def _joint_header(self) -> Header:
        axes, shape = self._images[0].axes, self._images[0].shape
        if len(self._images) > 1:
            if len({(image.axes, image.shape[: image.axes.index("Y")]) for image in self._images}) > 1:
                raise ActiveLocError(
                    "It holds several images with different axes. Save each as its own file."
                )
            pages = self._file.series[0].kind in _PLAIN and axes.startswith("Y")
            axes, shape = (UNKNOWN if pages or "P" in axes else "P") + axes, (len(self._images), *shape)
        return Header(complete_axes(axes, shape), shape)


class _Image:
    """One series of pages. Its first axes count the pages, and the rest lie within a page."""

    def __init__(self, file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> None:
        self._file, self._series = file, series
        page = series.keyframe
        self.axes = "".join(_LETTERS.get(axis, UNKNOWN) for axis in series.axes)
        self.shape, self.dtype = tuple(series.shape), series.dtype
        if "Y" not in self.axes or "X" not in self.axes:
            self.axes = (UNKNOWN * len(self.shape) + "YX" + "C" * page.axes.endswith("S"))[-len(self.shape) :]
        if self.axes.startswith("ZY") and _is_plain_imagej_stack(file):
            self.axes = UNKNOWN + self.axes[1:]
        self._outer = min(self.axes.index("Y"), len(self.shape) - 2)
        while self._outer and math.prod(self.shape[self._outer :]) < page.size:
            self._outer -= 1
        self._page_shape = self.shape[self._outer :]
        # ImageJ stores its display colours as a palette too, but there the values are measurements.
        self._palette = None
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and series.kind in _PLAIN:
            colours = np.asarray(page.colormap).T
            self._palette = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
            self.axes, self.shape, self.dtype = self.axes + "C", (*self.shape, 3), self._palette.dtype
        # Deeper files are marked as having alpha when they merely have four channels.
        elif page.axes.endswith("S") and self.dtype == np.uint8 and page.extrasamples in _ALPHA:
            self.shape = (*self.shape[:-1], self.shape[-1] - 1)
        self.is_rgb = page.axes.endswith("S") and page.photometric != tifffile.PHOTOMETRIC.MINISBLACK

    def read(self, index: Index) -> np.ndarray:
        outer = self.shape[: self._outer]
        numbers = np.arange(math.prod(outer)).reshape(outer)[index[: self._outer]]
        pages = [self._page(int(number))[index[self._outer :]] for number in np.ravel(numbers)]
        pixels = np.stack(pages) if len(pages) > 1 else pages[0]
        return pixels.reshape(np.shape(numbers) + pages[0].shape)

    def _page(self, number: int) -> np.ndarray:
        pixels = self._stored_page(number).reshape(self._page_shape)
        return pixels[..., : self.shape[-1]] if self._palette is None else self._palette[pixels]

    def _stored_page(self, number: int) -> np.ndarray:
        series = self._series
        if not series.is_multifile and series.dataoffset is not None:
            # ImageJ describes only the first page of a file over 4 GB. The others follow it.
            size, dtype = math.prod(self._page_shape), self._file.byteorder + series.dtype.char
            return self._file.filehandle.read_array(
                dtype, size, series.dataoffset + number * size * series.dtype.itemsize
            )
        page = series[number]
        if page is None:
            raise ActiveLocError("This frame was never written, or is in a companion file that is missing.")
        handle = page.parent.filehandle
        if not handle.closed:
            return page.asarray()
        handle.open()
        try:
            return page.asarray()
        finally:
            handle.close()


def _images(file: tifffile.TiffFile) -> list[_Image]:
    if not file.pages:
        raise ActiveLocError("It is cut short, or holds no image.")
    series: list[Any] = file.series
    _check_complete(file)
    if series[0].kind in _PLAIN:
        series = [one for one in series if not one.keyframe.is_reduced] or series
        if len(series) > 1 and series[0].kind != "shaped":
            # tifffile groups pages by size, which loses their order.
            numbers = sorted(page.index for one in series for page in one)
            series = [tifffile.TiffPageSeries([file.pages[number].aspage()]) for number in numbers]
    elif series[0].kind != "ome":
        series = series[:1]  # the rest are an instrument's thumbnails and slide labels
    return [_Image(file, one) for one in series]


def _check_complete(file: tifffile.TiffFile) -> None:
    """tifffile only logs that a stack is cut short, and returns what is left of it."""
    series, handle = file.series[0], file.filehandle
    if series.kind not in (*_PLAIN, "imagej"):
        return
    handle.seek(file.pages.next_page_offset or 0)
    (next_page,) = struct.unpack(file.tiff.offsetformat, handle.read(file.tiff.offsetsize))
    promised = (file.imagej_metadata or {}).get("images", 1) if series.kind != "imagej" else 1
    data_end = (series.dataoffset or 0) and series.dataoffset + series.nbytes
    if next_page >= handle.size or data_end > handle.size or promised > len(file.pages):
        raise ActiveLocError("It is cut short. Copy or export it again.")


def _is_plain_imagej_stack(file: tifffile.TiffFile) -> bool:
    """ImageJ calls the pages of any stack slices, unless it was told more. Most such stacks are movies."""
    imagej = file.imagej_metadata
    return imagej is not None and not imagej.get("hyperstack") and "spacing" not in imagej
