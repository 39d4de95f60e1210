"""The tiles of a scan as one image, so that an object in their overlap counts once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.source import Index, PixelSource, SourceMetadata


class Mosaic(PixelSource):
    """Tiles of one size, at the stage's positions. A later one covers an earlier, and gaps are black."""

    reads_regions = True

    def __init__(self, tiles: Sequence[PixelSource], corners: Sequence[tuple[int, int]]) -> None:
        """`corners` are (y, x) in pixels."""
        if len(corners) != len(tiles):
            raise ActiveLocError("It does not say where each of its tiles lies.")
        self._tiles = tiles
        self._corners = np.array(corners, int) - np.min(corners, 0)
        axes, shape, _ = tiles[0].header
        self._y = axes.index("Y")
        self._tile_size = np.array(shape[self._y : self._y + 2])
        size = (self._corners.max(0) + self._tile_size).tolist()
        self.header = tiles[0].header._replace(shape=(*shape[: self._y], *size, *shape[self._y + 2 :]))
        self.dtype = tiles[0].dtype

    def read(self, index: Index, level: int = 0) -> np.ndarray:
        """Only the tiles that the region touches are read."""
        spans = [
            range(size)[at if isinstance(at, slice) else slice(at, at + 1)]
            for at, size in zip(index, self.header.shape, strict=True)
        ]
        pixels = np.zeros([len(span) for span in spans], self.dtype)
        rows, columns = (np.array(span, int) for span in spans[self._y : self._y + 2])
        height, width = self._tile_size.tolist()
        whole = [slice(span.start, span.stop, span.step) for span in spans]
        whole[self._y : self._y + 2] = slice(None), slice(None)
        before = (slice(None),) * self._y
        for tile, (top, left) in zip(self._tiles, self._corners.tolist(), strict=True):
            down = np.flatnonzero((rows >= top) & (rows < top + height))
            across = np.flatnonzero((columns >= left) & (columns < left + width))
            if len(down) and len(across):
                part = tile.read(tuple(whole)).take(rows[down] - top, self._y)
                place = slice(down[0], down[-1] + 1), slice(across[0], across[-1] + 1)
                pixels[(*before, *place)] = part.take(columns[across] - left, self._y + 1)
        return pixels.squeeze(tuple(axis for axis, at in enumerate(index) if not isinstance(at, slice)))

    def metadata(self, index: Index) -> SourceMetadata:
        return self._tiles[0].metadata(index)
