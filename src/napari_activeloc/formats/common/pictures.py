"""Frames and tiles as the ordinary 8-bit pictures that trainers load, split into training and validation."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import portion
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.stacks import source_file
from napari_activeloc.formats.common.validation import Subset, split_for_validation
from napari_activeloc.images import Frames
from napari_activeloc.images.intensity import normalised

_SUFFIXES = {"png": ".png", "jpeg": ".jpg"}
_JPEG_QUALITY = 95
"""Trades size for faint detail. A guess, and OpenCV's default."""
_LISTING_SHARE = 0.05
"""Of an export's progress bar. The pictures take the rest."""


class TrainingPicture(NamedTuple):
    """A frame or tile in a training set."""

    item: ExportFrame
    subset: Subset
    stem: str
    file_name: str
    """Of the picture that was saved, or else the frame's name."""


def collect_items(exporter: Exporter, items: Iterable[ExportFrame]) -> list[ExportFrame]:
    """Runs through the frames, and leaves most of the progress bar for `save_pictures`."""
    whole = exporter.progress
    exporter.progress = portion(whole, 0, _LISTING_SHARE)
    listed = list(items)
    exporter.progress = portion(whole, _LISTING_SHARE, 1)
    return listed


def save_pictures(
    exporter: Exporter,
    items: list[ExportFrame],
    folder_for: Callable[[ExportFrame, Subset], Path],
    validation: float,
    always_jpeg: bool = False,
) -> Iterator[TrainingPicture]:
    """Saves each picture in turn. One that cannot be read is left out of the export."""
    subsets, notes = split_for_validation(items, validation)
    exporter.result.notes += notes
    wanted = exporter.options.pictures
    if wanted == "auto" and always_jpeg:
        wanted = "jpeg"
    for done, (item, subset) in enumerate(zip(items, subsets, strict=True)):
        exporter.progress(done / len(items))
        stem = exporter.picture_stem(item)
        if wanted == "none":
            yield TrainingPicture(item, subset, stem, item.name)
            continue
        try:
            file_name = _save_picture(exporter.frames, item, folder_for(item, subset), stem, wanted)
        except UnreadableImageError as error:
            exporter.leave_out(item, str(error))
        else:
            yield TrainingPicture(item, subset, stem, file_name)


def is_own_file(frames: Frames, item: ExportFrame) -> bool:
    """Whether the frame's name is that of a file which holds just this picture."""
    source = source_file(frames, item.frame)
    is_named_so = source is not None and source.as_posix().endswith(item.name)
    is_whole = item.region is None and frames.key(item.frame).z == 0 and len(frames.files(item.frame)) == 1
    return is_named_so and is_whole


def _save_picture(frames: Frames, item: ExportFrame, folder: Path, stem: str, wanted: str) -> str:
    """A copy of the frame's file, if any trainer would see in it just what `frames.read` gives."""
    pixels = _read_flat(frames, item)
    source = source_file(frames, item.frame) if is_own_file(frames, item) else None
    stored_as = _plain_format(source, pixels) if source else None
    format = (stored_as or "png") if wanted == "auto" else wanted
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / (stem + _SUFFIXES[format])
    if source and format == stored_as:
        shutil.copyfile(source, path)
    elif format == "png":
        Image.fromarray(_grey_or_colour(pixels)).save(path, compress_level=1)
    else:
        Image.fromarray(_grey_or_colour(pixels)).save(path, quality=_JPEG_QUALITY)
    return path.name


def _read_flat(frames: Frames, item: ExportFrame) -> np.ndarray:
    """Trainers take flat pictures, so a volume is given as its maximum projection."""
    planes = (frames.read_plane(item.frame, z, item.region) for z in range(item.info.depth))
    return reduce(np.fmax, planes)


def _plain_format(source: Path, pixels: np.ndarray) -> str | None:
    if pixels.dtype != np.uint8 or source.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        return None
    try:
        with Image.open(source) as picture:
            width, height = picture.size
            shape = {"L": (height, width), "RGB": (height, width, 3)}.get(picture.mode)
            # Trainers disagree on whether to follow an EXIF orientation.
            is_upright = picture.getexif().get(ExifTags.Base.Orientation, 1) == 1
            is_plain = shape == pixels.shape and is_upright and getattr(picture, "n_frames", 1) == 1
            format = (picture.format or "").lower()
            return format if is_plain and format in _SUFFIXES else None
    except (OSError, Image.DecompressionBombError):
        return None


def _grey_or_colour(pixels: np.ndarray) -> np.ndarray:
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    if pixels.dtype != np.uint8:
        pixels = normalised(pixels)
    channels = pixels.shape[2]
    if channels == 1:
        return pixels[..., 0]
    if channels == 3:
        return pixels
    # Channels are dealt out to red, green and blue in turn, so that none is lost.
    return np.stack([pixels[..., colour::3].max(2, initial=0) for colour in range(3)], 2)
