"""The ways round in which an image is shown to the backbone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_activeloc.detectors.common.orientation import is_upright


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
have_an_up = is_upright
