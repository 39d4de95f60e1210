"""Where the tissue of a stained slide is, from a coarse level. Densities are per mm² of it, not of glass."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy import ndimage

from napari_activeloc.core.masks import Mask
from napari_activeloc.images.base import Frames
from napari_activeloc.images.intensity import is_photograph
from napari_activeloc.images.sampling import sample_plane

_CELL_UM = 16
_MOST_CELLS = 4096
"""Along the longer side."""
_MOST_PIXELS_WITHOUT_PYRAMID = 400_000_000
_SMALLEST_FRAME_MM2 = 1.0
"""A smaller frame is a field that someone chose for its tissue."""
_LEAST_COLOUR = 14
"""In grey levels: how much more green light than the glass a stain takes, beside the least taken colour."""
_LARGEST_GAP_MM2 = 0.05
_SMALLEST_PIECE_MM2 = 0.005
"""Fat cells and the lumens of glands belong to the tissue. Dust does not."""
_LEAST_COHERENT = 0.5
"""With less of the stain than this in such pieces, it is a smear or a culture, which has no outline."""


@dataclass(frozen=True)
class Tissue:
    """A coarse picture of one frame."""

    mask: np.ndarray
    darkness: np.ndarray
    """From 0 to 1. It is high where nuclei are dense."""
    cell: float
    """In the frame's pixels."""

    @cached_property
    def _outline(self) -> bytes:
        cells = shapely.simplify(shapely.MultiPolygon(Mask((0, 0), self.mask).polygons()), 0.75)
        return shapely.to_wkb(shapely.transform(cells, lambda corners: corners * self.cell))

    @property
    def outline(self) -> shapely.Geometry:
        """Made anew for each use, since a shape that shapely has prepared must not be shared by threads."""
        return shapely.from_wkb(self._outline)

    def promise(self, regions: np.ndarray) -> np.ndarray:
        """For (n, 4) regions, about how much haematoxylin their tissue holds. It is 0 on glass."""
        table = np.pad((self.mask * (self.darkness**2 + 1e-3)).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
        cells = np.hstack([np.floor(regions[:, :2] / self.cell), np.ceil(regions[:, 2:] / self.cell)])
        left, top, right, bottom = cells.astype(int).clip(0, np.tile(self.mask.shape[::-1], 2)).T
        sums = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        return np.where(sums > 1e-4, sums, 0)


def find_tissue(frames: Frames, frame: int) -> Tissue | None:
    """None unless the frame is a large, calibrated colour picture of pieces of tissue on bright glass."""
    info = frames.info(frame)
    pixels = info.width * info.height
    if info.pixel_um is None or info.depth > 1 or pixels * np.prod(info.pixel_um) < _SMALLEST_FRAME_MM2 * 1e6:
        return None
    is_too_slow = len(frames.downsamples(frame)) == 1 and pixels > _MOST_PIXELS_WITHOUT_PYRAMID
    if is_too_slow or not is_photograph(frames.read(frame, (0, 0, 1, 1))):
        return None
    cell = max(_CELL_UM / min(info.pixel_um), max(info.width, info.height) / _MOST_CELLS, 1)
    rows, columns = (np.arange(max(round(side / cell), 1)) for side in (info.height, info.width))
    picture = sample_plane(frames, frame, [0], rows, columns, cell).astype(np.float32)
    if np.percentile(picture.max(2), 75) < 150:  # fluorescence
        return None
    smooth = ndimage.uniform_filter(picture, (3, 3, 1))
    colour = smooth.max(2) - smooth[..., 1]
    is_bright = smooth.min(2) > 200
    least = _LEAST_COLOUR + (np.median(colour[is_bright]) if is_bright.mean() > 0.05 else 0)
    is_stained = colour > least
    cell_mm2 = cell**2 * np.prod(info.pixel_um) / 1e6
    pieces = _without_small(is_stained, _SMALLEST_PIECE_MM2 / cell_mm2)
    if pieces.sum() <= _LEAST_COHERENT * is_stained.sum():
        return None
    closed = ndimage.minimum_filter(ndimage.maximum_filter(pieces, 3), 3)
    mask = ~_without_small(~closed, _LARGEST_GAP_MM2 / cell_mm2)
    # Smoothing has widened each piece by a cell, which on a needle core is 6% of its area.
    mask &= ndimage.minimum_filter(mask, 3) | (picture.max(2) - picture[..., 1] > least)
    return Tissue(mask, 1 - smooth[..., 0] / 255, cell)


def _without_small(mask: np.ndarray, cells: float) -> np.ndarray:
    parts, _ = ndimage.label(mask)
    return mask & (np.bincount(parts.ravel()) >= cells)[parts]
