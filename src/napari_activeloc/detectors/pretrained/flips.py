"""The ways round in which an image is shown to the backbone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import sizes_of
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.hough.drafts import blocks_at
from napari_activeloc.detectors.hough.scene import Scene
from napari_activeloc.detectors.hough.turns import allowed_turns, any_angle, grain_of

_LESSONS_ASKED = 8


class Flip(NamedTuple):
    across: bool
    down: bool

    def image(self, image: np.ndarray) -> np.ndarray:
        return image[:: -1 if self.down else 1, :: -1 if self.across else 1]

    def edges(self, edges: np.ndarray, size: Sequence[float]) -> np.ndarray:
        """`size` is the image's width and height."""
        opposite = np.tile(size, 2) - edges[..., [2, 3, 0, 1]]
        return np.where(np.tile(self, 2), opposite, edges)

    def cells(self, values: np.ndarray, size: Sequence[float]) -> np.ndarray:
        """(y, x, n) values flipped back. `size` is in cells, and seldom whole, so they are interpolated."""
        for axis, flipped, side in zip((1, 0), self, size, strict=True):
            places = np.arange(np.ceil(side))
            places = (side - 1 - places if flipped else places).clip(0, values.shape[axis] - 1)
            before, after = (values.take(whole(places).astype(int), axis) for whole in (np.floor, np.ceil))
            values = before + np.expand_dims(places % 1, (1 - axis, 2)) * (after - before)
        return values


FLIPS = Flip(False, False), Flip(True, False), Flip(False, True), Flip(True, True)


def have_an_up(lessons: Sequence[Lesson]) -> bool:
    """Whether the objects would look wrong upside down, as people would and cells would not."""
    scenes = map(Scene.of, [lesson for lesson in lessons if len(lesson.objects)][:_LESSONS_ASKED])
    parts = [
        (blocks_at(s.image, s.objects[:25]), sizes_of(s.objects), s.image.shape[2], grain_of(s.image))
        for s in scenes
    ]
    if not parts:
        return True
    blocks, sizes, channels, grains = zip(*parts, strict=True)
    return not any_angle(
        allowed_turns(np.vstack(blocks), np.vstack(sizes), channels[0], float(np.mean(grains)))
    )
