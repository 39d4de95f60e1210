"""Writing an RGB image that is too large for memory as a tiled, pyramidal OME-TIFF."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import product

import numpy as np
import tifffile
from PIL import Image

from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.formats import atomic_file

PixelRegion = tuple[int, int, int, int]
"""(x_min, y_min, x_max, y_max) in whole pixels."""
ReadRegion = Callable[[PixelRegion], np.ndarray]

_TILE = 512
_FACTOR = 4
"""From one level to the next, as slide scanners write them."""


def write_pyramid(
    path: str | os.PathLike[str],
    read: ReadRegion,
    shape: tuple[int, int],
    pixel_um: float,
    progress: Progress,
) -> None:
    """Each pixel is read once: while one level is written, the next is gathered in a temporary file."""
    shapes = [shape]
    while max(shapes[-1]) > _TILE:
        shapes.append(_reduced_shape(shapes[-1]))
    with ExitStack() as resources:
        temporary = resources.enter_context(atomic_file(path))
        tiff = resources.enter_context(tifffile.TiffWriter(temporary, bigtiff=True, ome=True))
        for level, level_shape in enumerate(shapes):
            scratch = resources.enter_context(tempfile.TemporaryFile())
            reduced = np.memmap(scratch, np.uint8, "w+", shape=(*_reduced_shape(level_shape), 3))
            pixels_per_cm = 1e4 / (pixel_um * _FACTOR**level)
            tiff.write(
                _tiles(read, level_shape, reduced, progress if level == 0 else silent),
                shape=(*level_shape, 3),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                photometric="rgb",
                compression="zlib",
                compressionargs={"level": 1},
                maxworkers=1,  # with more, tifffile holds many tiles in memory
                resolution=(pixels_per_cm, pixels_per_cm),
                resolutionunit="CENTIMETER",
                subifds=len(shapes) - 1 if level == 0 else None,
                subfiletype=tifffile.FILETYPE.REDUCEDIMAGE if level else None,
                metadata={"axes": "YXS", "PhysicalSizeX": pixel_um, "PhysicalSizeY": pixel_um},
            )
            read = partial(_crop, reduced)


def _tiles(
    read: ReadRegion, shape: tuple[int, int], reduced: np.ndarray, progress: Progress
) -> Iterator[np.ndarray]:
    """A level's tiles, row by row. Each is also shrunk into its place in `reduced`."""
    height, width = shape
    for y, x in product(range(0, height, _TILE), range(0, width, _TILE)):
        progress(y / height)
        tile = read((x, y, min(x + _TILE, width), min(y + _TILE, height)))
        small = Image.fromarray(tile).reduce(_FACTOR)
        top = y // _FACTOR
        left = x // _FACTOR
        reduced[top : top + small.height, left : left + small.width] = np.asarray(small)
        yield tile


def _crop(pixels: np.ndarray, region: PixelRegion) -> np.ndarray:
    x_min, y_min, x_max, y_max = region
    return np.array(pixels[y_min:y_max, x_min:x_max])


def _reduced_shape(shape: tuple[int, int]) -> tuple[int, int]:
    height, width = shape
    return math.ceil(height / _FACTOR), math.ceil(width / _FACTOR)
