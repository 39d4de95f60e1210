"""Frames as the ordinary 8-bit pictures that trainers load."""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from napari_activeloc.formats.common.matching import source_file
from napari_activeloc.images.base import Frames
from napari_activeloc.images.intensity import normalised

_SUFFIXES = {"JPEG": ".jpg", "PNG": ".png"}


def save_picture(frames: Frames, frame: int, folder: Path, stem: str) -> None:
    """A copy of the frame's file if any trainer would see just what `frames.read` gives; otherwise a PNG."""
    pixels = frames.read(frame)
    source = source_file(frames, frame)
    if source is not None and (suffix := _plain_suffix(source, pixels)):
        shutil.copyfile(source, folder / f"{stem}{suffix}")
    else:
        Image.fromarray(_grey_or_colour(pixels)).save(folder / f"{stem}.png", compress_level=1)


def _plain_suffix(source: Path, pixels: np.ndarray) -> str | None:
    if pixels.dtype != np.uint8 or source.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        return None
    try:
        with Image.open(source) as picture:
            shape = {"L": picture.size[::-1], "RGB": (*picture.size[::-1], 3)}.get(picture.mode)
            # Trainers disagree on whether to follow an EXIF orientation.
            is_upright = picture.getexif().get(ExifTags.Base.Orientation, 1) == 1
            is_plain = shape == pixels.shape and is_upright and getattr(picture, "n_frames", 1) == 1
            return _SUFFIXES.get(picture.format or "") if is_plain else None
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
