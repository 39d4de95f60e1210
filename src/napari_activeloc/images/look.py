"""What kind of pictures a collection holds, going by a few of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

import numpy as np

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images.base import FramePlace, Frames
from napari_activeloc.images.sampling import thumbnail

Look = Literal["photograph", "stained", "other"]
_FRAMES = 5
_SIDE = 128
_MOST_READ = 4096
_ALIKE = 0.25
"""The correlation of two images' edges. Unrelated ones have next to none."""


def look_of(frames: Frames) -> Look:
    """Stained means tissue or a smear in bright field. All that is not 8-bit colour is "other"."""
    looks: Counter[Look] = Counter()
    for frame in np.unique(np.linspace(0, len(frames) - 1, _FRAMES).astype(int)).tolist():
        with suppress(UnreadableImageError):
            info = frames.info(frame)
            corner = frames.read(frame, (0, 0, 1, 1))
            if corner.shape != (1, 1, 3) or corner.dtype != np.uint8:
                return "other"
            look = _look(_sample(frames, frame))
            is_microscopy = info.pixel_um is not None and max(info.pixel_um) < 20
            looks["other" if is_microscopy and look == "photograph" else look] += 1
    return looks.most_common(1)[0][0] if looks else "other"


def _sample(frames: Frames, frame: int) -> np.ndarray:
    """Stored colours from all over a frame. Of a huge one without a pyramid, from its middle."""
    info = frames.info(frame)
    downsamples = frames.downsamples(frame)
    half = np.minimum([info.width, info.height], _MOST_READ * downsamples[-1]).astype(int) / 2
    middle = np.array([info.width, info.height]) / 2
    left, top, right, bottom = np.r_[middle - half, middle + half].astype(int).tolist()
    pixels = frames.read_plane(frame, 0, (left, top, right, bottom), len(downsamples) - 1)
    step = max(pixels.shape) // _SIDE + 1
    return pixels[::step, ::step].astype(int)


def _look(pixels: np.ndarray) -> Look:
    """Photographs have shadows. Bright field has none, and fluorescence lies on black."""
    brightest = pixels.max(2)
    if (np.ptp(pixels, axis=2) > 10).mean() < 0.01 or np.median(brightest) < 25:
        return "other"
    return "stained" if (brightest < 60).mean() < 0.01 and np.median(brightest) > 100 else "photograph"


def names_cases(places: Iterable[FramePlace], look: Look) -> bool:
    """Whether the "wells" are cases. In stained tissue, H03 and H14 only look like a row of wells."""
    rows = {(place.well or "")[:1] for place in places}
    return look == "stained" and len(rows) == 1 and rows != {""}


def looks_like_a_movie(frames: Frames) -> bool:
    """Whether images that are taken for stills show one scene, each much like the next."""
    if len(frames) < _FRAMES or frames.grid_shape.field < len(frames):
        return False
    with suppress(UnreadableImageError):
        for frame in (0, len(frames) // 2):
            one, other = (np.asarray(thumbnail(frames, frame + step, _SIDE).convert("F")) for step in (0, 1))
            if one.shape != other.shape:
                return False
            edges, other_edges = np.diff(one).ravel(), np.diff(other).ravel()
            if edges @ other_edges <= _ALIKE * np.linalg.norm(edges) * np.linalg.norm(other_edges):
                return False
        return True
    return False
