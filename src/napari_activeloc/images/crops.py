"""Small pictures of boxes, for showing to people."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from napari_activeloc.boxes import Box
from napari_activeloc.images.intensity import normalised

_CONTEXT = 1.8
"""A crop's side, in its box's longer sides."""


class Crop(NamedTuple):
    """A square picture around one box."""

    picture: Image.Image
    edges: list[float]
    """Of the box, in the picture."""

    def outlined(self, colour: str) -> Image.Image:
        picture = self.picture.copy()
        ImageDraw.Draw(picture).rectangle(self.edges, outline=colour, width=1 + picture.width // 120)
        return picture


def as_picture(image: np.ndarray) -> Image.Image:
    """For showing to people: with its contrast stretched, in grey or in its first three channels."""
    pixels = normalised(image)
    return Image.fromarray(pixels[..., [min(n, pixels.shape[2] - 1) for n in range(3)]])


def crop(picture: Image.Image, box: Box, side: int) -> Crop:
    """A square around the box, `side` pixels wide."""
    half = min(round(_CONTEXT * max(box.width, box.height, 4) / 2), max(picture.size))
    left, top = (round(middle) - half for middle in box.centre)
    part = picture.crop((left, top, left + 2 * half, top + 2 * half))
    edges = (np.array(box.edges) - [left, top, left, top]) * side / (2 * half)
    return Crop(part.resize((side, side), Image.Resampling.BICUBIC), edges.tolist())
