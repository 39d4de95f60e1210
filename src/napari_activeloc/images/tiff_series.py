"""One image of a TIFF file, read a page or a few tiles at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.layout import UNKNOWN
from napari_activeloc.images.source import ALL, Header, Index, PixelSource

PLAIN_KINDS = ("generic", "uniform", "shaped")
"""Kinds of series that carry no instrument's metadata."""
_LETTERS = {"S": "C", "E": "C", "R": "P", "M": "P"} | {axis: axis for axis in "PTZCYX"}
_ALPHA = [(EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)]
_DECODED_TO_RGB = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG2000, 33003, 33005)
"""The last two are Aperio's JPEG 2000."""
_SMALL_PAGE_PIXELS = 4_000_000
"""A smaller page is decoded whole and kept, which beats decoding its tiles for each region. A guess."""
_ALPHA_SAMPLE = slice(0, 512)


class TiffSeries(PixelSource):
    """A series of pages, with its pyramid levels. The first axes count pages; the rest lie within a page.

    Its axes may hold `UNKNOWN`.
    """

    def __init__(self, file: tifffile.TiffFile, levels: Sequence[Any]) -> None:
        self._file = file
        series = levels[0]
        page = series.keyframe
        axes = self._axes_of(series)
        shape = tuple(series.shape)
        self._page_axis = min(axes.index("Y"), len(shape) - 2)
        while self._page_axis and math.prod(shape[self._page_axis :]) < page.size:
            self._page_axis -= 1
        self._page_axes = axes[self._page_axis :]
        self._outer_shape = shape[: self._page_axis]
        self._levels = [level for level in levels if level.shape[: self._page_axis] == self._outer_shape]
        self._tiles: dict[int, tuple[int, Any]] = {}
        is_split = page.is_tiled or page.is_final or len(page.dataoffsets) > 1
        is_large = page.imagelength * page.imagewidth > _SMALL_PAGE_PIXELS
        self.reads_regions = is_split and (is_large or len(self._levels) > 1)

        self.dtype = series.dtype
        self.is_rgb = page.axes.endswith("S") and page.photometric != PHOTOMETRIC.MINISBLACK
        self._colour_space = self._colour_space_of(page)
        self._palette = None
        self._drops_alpha = False
        # ImageJ stores its display colours as a palette too, but there the values are measurements.
        if page.photometric == PHOTOMETRIC.PALETTE and series.kind in PLAIN_KINDS:
            colours = np.asarray(page.colormap).T
            self._palette = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
            self.dtype = self._palette.dtype
            axes += "C"
            shape = (*shape, 3)
        elif self._colour_space == PHOTOMETRIC.SEPARATED:
            samples_axis = len(shape) - len(page.axes) + page.axes.index("S")
            shape = (*shape[:samples_axis], 3, *shape[samples_axis + 1 :])
        elif self._has_alpha():
            self._drops_alpha = True
            shape = (*shape[:-1], shape[-1] - 1)
        self.header = Header(axes, shape)

    def read(self, index: Index, level: int = 0) -> np.ndarray:
        outer_index = index[: self._page_axis]
        within = index[self._page_axis :]
        # Colours are converted from all of a pixel's samples, so only y and x are cut at first.
        letters = self.header.axes[self._page_axis :]
        is_cut = [axis in "YX" and isinstance(at, slice) for axis, at in zip(letters, within, strict=True)]
        window = tuple(at if cut else ALL for at, cut in zip(within, is_cut, strict=True))
        rest = tuple(ALL if cut else at for at, cut in zip(within, is_cut, strict=True))
        numbers = np.arange(math.prod(self._outer_shape)).reshape(self._outer_shape)[outer_index]
        pages = [
            self._convert_colours(self._read_page(level, int(number), window[: len(self._page_axes)]))[rest]
            for number in np.ravel(numbers)
        ]
        pixels = np.stack(pages) if len(pages) > 1 else pages[0]
        return pixels.reshape(np.shape(numbers) + pages[0].shape)

    def reduced_sizes(self, index: Index) -> list[tuple[int, int]]:
        y_axis = self.header.axes.index("Y")
        x_axis = self.header.axes.index("X")
        return [(level.shape[y_axis], level.shape[x_axis]) for level in self._levels[1:]]

    def _axes_of(self, series: Any) -> str:
        """ImageJ calls any stack's pages slices, unless it was told more. Most such stacks are movies."""
        axes = "".join(_LETTERS.get(axis, UNKNOWN) for axis in series.axes)
        if "Y" not in axes or "X" not in axes:
            image = "YXC" if series.keyframe.axes.endswith("S") else "YX"
            return image.rjust(len(axes), UNKNOWN)[-len(axes) :]
        imagej = self._file.imagej_metadata
        if axes.startswith("ZY") and imagej is not None and not imagej.get("hyperstack"):
            return self._axis_of_slices(imagej) + axes[1:]
        return axes

    def _axis_of_slices(self, imagej: dict[str, Any]) -> str:
        if "finterval" in imagej:
            return "T"
        return "Z" if "spacing" in imagej else UNKNOWN

    def _colour_space_of(self, page: Any) -> int | None:
        """The page's colour space, if its decoded values must still be converted."""
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            return PHOTOMETRIC.MINISWHITE
        if page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel >= 4 and page.dtype.kind == "u":
            return PHOTOMETRIC.SEPARATED
        is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _DECODED_TO_RGB
        return (
            PHOTOMETRIC.YCBCR if is_ycbcr and page.samplesperpixel == 3 and page.dtype == np.uint8 else None
        )

    def _is_marked_as_alpha(self) -> bool:
        """Deeper files than 8 bits are marked so when they merely have four channels."""
        page = self._levels[0].keyframe
        return page.axes.endswith("S") and page.dtype == np.uint8 and page.extrasamples in _ALPHA

    def _has_alpha(self) -> bool:
        if not self._is_marked_as_alpha():
            return False
        if self._levels[0].kind not in ("shaped", "ome"):
            return True
        # tifffile marks every array of four 8-bit channels so. Only its values can tell.
        corner = tuple(_ALPHA_SAMPLE if axis in "YX" else ALL for axis in self._page_axes)
        last = self._read_page(0, 0, corner)[..., -1]
        return bool(last.any() and np.isin(last, (0, 255)).all())

    def _convert_colours(self, pixels: np.ndarray) -> np.ndarray:
        if self._palette is not None:
            return self._palette[pixels]
        if self._drops_alpha:
            pixels = pixels[..., :-1]
        if self._colour_space is None:
            return pixels
        page = self._levels[0].keyframe
        if self._colour_space == PHOTOMETRIC.MINISWHITE:
            return (2**page.bitspersample - 1) - pixels if pixels.dtype.kind == "u" else _negative(pixels)
        samples_axis = page.axes.index("S") - len(page.axes)
        rgb = _to_rgb(np.moveaxis(pixels, samples_axis, -1), self._colour_space)
        return np.moveaxis(rgb, -1, samples_axis)

    def _read_page(self, level: int, number: int, window: Index) -> np.ndarray:
        """Stored values, from as little of the file as its layout allows."""
        series = self._levels[level]
        shape = tuple(series.shape[self._page_axis :])
        is_whole = all(
            isinstance(at, slice) and len(range(size)[at]) == size
            for at, size in zip(window, shape, strict=True)
        )
        if not series.is_multifile and series.dataoffset is not None and series.parent is self._file:
            # ImageJ describes only the first page of a file over 4 GB. The others follow it.
            offset = series.dataoffset + number * math.prod(shape) * series.dtype.itemsize
            return _read_uncompressed(self._file, offset, series.dtype, shape, None if is_whole else window)
        page = series[number]
        if page is None:
            raise ActiveLocError("This frame was never written, or is in a companion file that is missing.")
        with _kept_open(page.parent.filehandle):
            if is_whole or not self.reads_regions or tuple(page.shape) != shape:
                return page.asarray().reshape(shape)[window]
            if page.keyframe.is_final and page.is_contiguous:
                return _read_uncompressed(page.parent, page.dataoffsets[0], series.dtype, shape, window)
            return np.asarray(self._tiles_of(level, number, page)[window])

    def _tiles_of(self, level: int, number: int, page: Any) -> Any:
        from napari_activeloc.images.tiff_tiles import tiles_of  # zarr is slow to import

        if level not in self._tiles or self._tiles[level][0] != number:
            self._tiles[level] = number, tiles_of(page)
        return self._tiles[level][1]


def _negative(pixels: np.ndarray) -> np.ndarray:
    return 1 - pixels if pixels.dtype.kind == "f" else ~pixels


def _to_rgb(pixels: np.ndarray, colour_space: int) -> np.ndarray:
    """(..., 3) from YCbCr or CMYK samples along the last axis."""
    if colour_space == PHOTOMETRIC.YCBCR:
        picture = Image.frombytes("YCbCr", (pixels.shape[-2], math.prod(pixels.shape[:-2])), pixels.tobytes())
        return np.asarray(picture.convert("RGB")).reshape(pixels.shape)
    white = np.iinfo(pixels.dtype).max
    light = (white - pixels).astype(np.float32)
    return np.rint(light[..., :3] * light[..., 3:4] / white).astype(pixels.dtype)


def _read_uncompressed(
    file: tifffile.TiffFile, offset: int, dtype: np.dtype, shape: tuple[int, ...], window: Index | None
) -> np.ndarray:
    stored = file.byteorder + dtype.char
    if window is None:
        return file.filehandle.read_array(stored, math.prod(shape), offset).reshape(shape)
    return np.array(np.memmap(file.filehandle.path, stored, "r", offset, shape)[window], dtype)


@contextmanager
def _kept_open(handle: tifffile.FileHandle) -> Iterator[None]:
    """tifffile leaves the other files of a data set closed."""
    was_closed = handle.closed
    if was_closed:
        handle.open()
    try:
        yield
    finally:
        if was_closed:
            handle.close()
