"""Small pictures of boxes, for showing to people."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from napari_activeloc.boxes import Box
from napari_activeloc.images.base import Frames
from napari_activeloc.images.intensity import Levels, bands, levels_of, normalised

_CONTEXT = 1.8
"""A crop's side, in its box's longer sides."""
_CONTRAST_SIDE = 600
"""In pixels. A crop takes its contrast from so much around it, or empty ones would show only noise."""


class Crop(NamedTuple):
    """A square picture around one box."""

    picture: Image.Image
    edges: list[float]
    """Of the box, in the picture."""

    def outlined(self, colour: str) -> Image.Image:
        picture = self.picture.copy()
        ImageDraw.Draw(picture).rectangle(self.edges, outline=colour, width=1 + picture.width // 120)
        return picture


def as_picture(image: np.ndarray, levels: Sequence[Levels] | None = None) -> Image.Image:
    """For showing to people: with its contrast stretched, in grey or in its first three channels."""
    pixels = normalised(image, levels)
    return Image.fromarray(pixels[..., [min(n, pixels.shape[2] - 1) for n in range(3)]])


def crop(picture: Image.Image, box: Box, side: int) -> Crop:
    """A square around the box, `side` pixels wide."""
    half = min(round(_CONTEXT * max(box.width, box.height, 4) / 2), max(picture.size))
    left, top = (round(middle) - half for middle in box.centre)
    part = picture.crop((left, top, left + 2 * half, top + 2 * half))
    edges = (np.array(box.edges) - [left, top, left, top]) * side / (2 * half)
    return Crop(part.resize((side, side), Image.Resampling.BICUBIC), edges.tolist())


def read_crops(frames: Frames, numbers: Sequence[int], box: Box, side: int) -> list[Crop]:
    """The same place in several frames, all with the contrast of the first. Only that part is read.

    A volume is shown as its brightest pixels through the box's planes.
    """
    crops = []
    levels = None
    for frame in numbers:
        info = frames.info(frame)
        span = _CONTEXT * max(box.width, box.height)
        downsamples = frames.downsamples(frame)
        level = max(n for n, factor in enumerate(downsamples) if n == 0 or span / factor >= side)
        factor = downsamples[level]
        reach = max(span, _CONTRAST_SIDE * factor) / 2
        centre = np.clip(box.centre, 0, [info.width - 1, info.height - 1])
        region = np.concatenate([centre - reach, centre + reach]).clip(0, [info.width, info.height] * 2)
        planes = range(info.depth)[max(int(box.z_min or 0), 0) : math.ceil(box.z_max or info.depth)]
        pixels = np.max([frames.read_plane(frame, z, region.tolist(), level) for z in planes or [0]], 0)
        levels = levels or [levels_of(band) for band in bands(pixels)]
        x_min, y_min, x_max, y_max = np.divide(box.edges, factor) - np.tile(region[:2] // factor, 2)
        crops.append(crop(as_picture(pixels, levels), Box(x_min, y_min, x_max, y_max), side))
    return crops
