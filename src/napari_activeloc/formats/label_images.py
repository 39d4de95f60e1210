"""Label images, as Cellpose, StarDist and napari's Labels make them: each object's pixels hold its number."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import STRAY_CLICK, Mark, enclosing
from napari_activeloc.formats.common.matching import FrameRef
from napari_activeloc.formats.common.records import Imported
from napari_activeloc.formats.napari_layers import frame_ref_at, image_or_layer
from napari_activeloc.images import Frames

MAX_VOXELS = 2**29

_MASK_WORDS = r"(?:cp[-_])?masks?|labell?ed|labels?|lbl|seg(?:mentation|mented)?|stardist|instances?"
_MASK_IN_NAME = re.compile(rf"(?:[-_. ](?:{_MASK_WORDS}))+$|^(?:{_MASK_WORDS})[-_ ]", re.IGNORECASE)
_SCATTERED = 4
"""The pieces of one number are several objects if the box around them all is this many times the sum of
their own boxes. Less would split a cell that another lies across; more would join neighbours. A guess."""
_LEAST_PIXELS_A_PIECE = 20
"""A plane with more pieces than its size allows at this rate is a photograph. A guess."""

_Slices = tuple[slice, ...]


def from_labels(
    labels: Any, frames: Frames, label: str | None = None, progress: Progress = silent
) -> Imported:
    """From a Labels layer's `data`, which has the image's axes."""
    importer = Importer(frames, label=label)
    importer.progress = portion(progress, 0, 0.9)
    with files.reading("The layer", "labels"):
        _check_size(np.shape(labels))
        _add_objects(importer, FrameRef(), np.asarray(labels))
    return importer.finish("The layer", portion(progress, 0.9, 1))


def choose_masks(pictures: list[Path], frames: Frames) -> list[Path]:
    """Of a folder's pictures other than the project's own: those that are named as masks, or else all."""
    if frames.root is not None:
        own = {(frames.root / file).resolve() for frame in range(len(frames)) for file in frames.files(frame)}
        pictures = [path for path in pictures if path.resolve() not in own]
    return [path for path in pictures if _MASK_IN_NAME.search(path.stem)] or pictures


def read(path: Path, importer: Importer) -> None:
    image = path.with_name(_MASK_IN_NAME.sub("", path.stem) or path.stem)
    ref = FrameRef(image.as_posix(), is_hint=True, fallback=path.name)
    _add_objects(importer, image_or_layer(importer, ref), _read_array(path))


def _check_size(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or math.prod(shape) > MAX_VOXELS:
        raise ValueError(f"its shape is {shape}, and labels need two axes and at most {MAX_VOXELS:,} pixels")


def _read_array(path: Path) -> np.ndarray:
    """The numbers as stored, and not a palette's colours. In a colour picture, each colour is a number."""
    import tifffile

    try:
        with path.open("rb") as file:
            is_png = file.read(4) == b"\x89PNG"
        if is_png:
            with Image.open(path, formats=["PNG"]) as picture:
                _check_size(picture.size)
                array = np.asarray(picture)
            has_colour = array.ndim == 3
        else:
            with tifffile.TiffFile(path) as tiff:
                series = tiff.series[0]
                _check_size(series.shape)
                array = series.asarray()
                has_colour = series.axes.endswith("S")
    except (Image.DecompressionBombError, SyntaxError, RuntimeError) as error:
        raise ValueError(f"it is damaged or too large ({error})") from error
    if not has_colour:
        return array
    colours = array[..., :3] if array.shape[-1] >= 3 else array[..., :1]  # without alpha
    return colours.astype(np.int64) @ (2**16) ** np.arange(colours.shape[-1])


def _add_objects(importer: Importer, image: FrameRef, array: np.ndarray) -> None:
    """Plane by plane. The pieces of one number are joined again wherever they land on one frame."""
    from scipy import ndimage

    if array.dtype.kind == "f" and not np.array_equal(array, np.floor(array)):
        raise ValueError("its pixels are not whole numbers")
    is_binary = not np.any((array != 0) & (array != array.max()))
    if is_binary:
        # Touching pixels are one object: within a plane, and through z where frames join the planes.
        joins_planes = array.ndim > 2 and importer.frames.key(0).z < 0
        touching = np.zeros((3,) * array.ndim, bool)
        touching[(1,) * (array.ndim - 2 - joins_planes)] = True
        array, _ = ndimage.label(array, touching)
    height, width = array.shape[-2:]
    leading = array.shape[:-2]
    for done, index in enumerate(np.ndindex(leading)):
        importer.progress(done / math.prod(leading))
        ref = frame_ref_at(importer.frames, image, index)
        importer.add_frame(ref, size=(width, height))
        for number, (rows, columns) in _objects(importer, array[index]):
            group = None if number is None else (image, number)
            importer.add(ref, Mark((columns.start, rows.start, columns.stop, rows.stop), group=group))


def _objects(importer: Importer, plane: np.ndarray) -> Iterator[tuple[int | None, _Slices]]:
    """Each object's number, unless others share it, and its rows and columns."""
    from scipy.ndimage import find_objects
    from skimage.measure import label as connected_components

    pieces, count = connected_components(plane.astype(np.int64), return_num=True)
    if count > max(plane.size / _LEAST_PIXELS_A_PIECE, 100):
        raise ValueError("it looks like a picture, in which few neighbours share a number")
    numbers = np.zeros(count + 1, np.int64)
    numbers[pieces] = plane
    by_number = defaultdict(list)
    for number, piece in zip(numbers[1:].tolist(), find_objects(pieces), strict=True):
        if number > 0:
            by_number[number].append(piece)
    for number, its_pieces in by_number.items():
        whole = _around(its_pieces)
        if _area(whole) <= _SCATTERED * sum(map(_area, its_pieces)):
            yield number, whole
            continue
        large = [piece for piece in its_pieces if max(_sides(piece)) >= STRAY_CLICK]
        if len(large) > 1:
            importer.note("Some numbers are painted in several places far apart. Each place got its own box.")
        yield from ((number if len(large) == 1 else None, piece) for piece in large)


def _around(pieces: list[_Slices]) -> _Slices:
    starts = [(columns.start, rows.start) for rows, columns in pieces]
    stops = [(columns.stop, rows.stop) for rows, columns in pieces]
    x_min, y_min, x_max, y_max = enclosing(starts + stops)
    return slice(y_min, y_max), slice(x_min, x_max)


def _sides(piece: _Slices) -> list[int]:
    return [axis.stop - axis.start for axis in piece]


def _area(piece: _Slices) -> int:
    return math.prod(_sides(piece))
