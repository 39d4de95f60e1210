"""Looking for a division's daughters in the pixels, for movies in which only mitotic cells are boxed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.feature import peak_local_max

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images import Frames
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.view import FrameBox

_LATER_FRAMES = 2
_MOTHER = 20
"""Her width in the pictures that are compared, in pixels."""
_FIELD = 3.0
"""The width of what is searched, in hers."""
_DAUGHTER_SIZES = (0.6, 0.75)
"""In her width. Half a sphere's volume gives 0.79, and her box has a margin."""
_LIKENESS = 0.65
_OF_WHOLE = 0.8
"""The likeness to their mother that each daughter needs, and as a share of that at her full size."""
_APART = (0.3, 1.6)
_OFF_CENTRE = 0.4
"""In her width: the distance between the daughters, and how far their middle may be from hers."""


class DaughterFinder:
    """Daughters look like their mother, but smaller, and lie on opposite sides of where she was.

    Her own picture is the pattern, so no stain or contrast is assumed. Answers are remembered.
    """

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self._shows_two = lru_cache(2**16)(self._shows_two_anew)

    @property
    def _frames(self) -> Frames:
        return self._store.frames

    def are_seen(self, sightings: Sequence[FrameBox]) -> bool:
        """In an event's last frame, or just after it. `sightings` are in order of time."""
        last = sightings[-1]
        mother = sightings[max(len(sightings) - 2, 0)]  # the last box may hold both daughters already
        sequence = self._frames.sequence(last.frame)
        time = sequence.index(last.frame)
        later = [frame for frame in sequence[time : time + _LATER_FRAMES + 1] if frame != mother.frame]
        with suppress(UnreadableImageError):
            return any(self._shows_two(self._frames, mother, frame, last.box.centre) for frame in later)
        return False

    def _shows_two_anew(self, _: Frames, mother: FrameBox, frame: int, centre: tuple[float, float]) -> bool:
        """The images are an argument so that answers about replaced ones are not used again."""
        width = math.sqrt(mother.box.width * mother.box.height)
        field = self._square(frame, mother.box, centre, _FIELD * width, round(_FIELD * _MOTHER))

        def likeness(size: float) -> np.ndarray:
            side = round(size * _MOTHER) | 1
            pattern = self._square(mother.frame, mother.box, mother.box.centre, width, side)
            return _likeness(field, pattern)

        # The rim of a cell that is still whole also looks somewhat like two smaller ones.
        least = max(_LIKENESS, _OF_WHOLE * likeness(1)[_MOTHER:-_MOTHER, _MOTHER:-_MOTHER].max())
        smaller = np.max([likeness(size) for size in _DAUGHTER_SIZES], 0)
        peaks = peak_local_max(smaller, 3, threshold_abs=least, num_peaks=6)
        places = (peaks + 0.5) / _MOTHER - _FIELD / 2
        apart = np.linalg.norm(places[:, None] - places, axis=2)
        off_centre = np.linalg.norm(places[:, None] + places, axis=2) / 2
        return bool(((apart > _APART[0]) & (apart < _APART[1]) & (off_centre < _OFF_CENTRE)).any())

    def _square(
        self, frame: int, box: Box, centre: tuple[float, float], width: float, side: int
    ) -> np.ndarray:
        """In grey, `side` pixels wide. Of a z stack, the brightest pixels in the box's planes."""
        info = self._frames.info(frame)
        wanted = np.round(np.r_[np.subtract(centre, width / 2), np.add(centre, width / 2 + 1)]).astype(int)
        last_pixel = np.array([info.width, info.height]) - 1
        region = np.r_[wanted[:2].clip(0, last_pixel), wanted[2:].clip(1, last_pixel + 1)]
        planes = [z for z in range(info.depth) if box.spans(z)] or [0]
        pixels = np.max([self._frames.read_plane(frame, z, region.tolist()) for z in planes], 0)
        grey = np.nan_to_num(np.atleast_3d(pixels).mean(2, np.float32), posinf=0, neginf=0)
        left, top, right, bottom = np.abs(region - wanted)
        padded = np.pad(grey, [(top, bottom), (left, right)], "edge")
        return np.asarray(Image.fromarray(padded).resize((side, side), Image.Resampling.BILINEAR))


def _likeness(field: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """At each place, 1 for a perfect match, and 0 for one no better than the empty background.

    Correlation would not do: among flat cells, some faint pair always has the right shape.
    """
    background = np.median(field)
    field, pattern = field - background, pattern - background
    energy = ndimage.uniform_filter(field**2, len(pattern), mode="nearest") + np.mean(pattern**2)
    return 2 * ndimage.correlate(field, pattern, mode="nearest") / pattern.size / (energy + 1e-30)
