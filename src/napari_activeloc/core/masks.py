"""The pixels of one object, and the way between those and polygons."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

MOST_PIXELS = 100_000_000
"""A larger shape is a region, and gets no mask."""


@dataclass(frozen=True, eq=False, slots=True)
class Mask:
    """Its axes are (y, x), or in a z stack (z, y, x)."""

    start: tuple[int, ...]
    """Where the first of `pixels` lies in the frame."""
    pixels: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, start: Sequence[int] | None = None) -> Mask | None:
        """Without empty margins. None if nothing is set."""
        if not pixels.any():
            return None
        axes = set(range(pixels.ndim))
        filled = [np.flatnonzero(pixels.any(tuple(axes - {axis}))) for axis in range(pixels.ndim)]
        corner = np.add([each[0] for each in filled], 0 if start is None else start)
        return cls(
            tuple(corner.tolist()), pixels[tuple(slice(each[0], each[-1] + 1) for each in filled)].copy()
        )

    @classmethod
    def of_rings(cls, rings: Iterable[np.ndarray], size: tuple[float, float]) -> Mask | None:
        """The pixels whose centres lie within an odd number of these (x, y) rings, so holes stay open."""
        rings = [np.clip(ring, -MOST_PIXELS, MOST_PIXELS) for ring in rings]
        tails = np.vstack(rings)
        heads = np.vstack([np.roll(ring, -1, 0) for ring in rings])
        left, top = np.floor(tails.min(0)).clip(0, size).astype(int).tolist()
        right, bottom = np.ceil(tails.max(0)).clip(0, size).astype(int).tolist()
        first, end = np.sort(np.ceil(np.array([tails[:, 1], heads[:, 1]]) - 0.5).clip(top, bottom), 0)
        crossings = (end - first).astype(int)
        if max((right - left) * (bottom - top), crossings.sum()) > MOST_PIXELS:
            return None
        sides = np.repeat(np.arange(len(tails)), crossings)
        ys = first[sides] + np.arange(len(sides)) - (crossings.cumsum() - crossings)[sides]
        (x, y), (across, down) = tails[sides].T, (heads - tails)[sides].T
        xs = np.ceil(x + (ys + 0.5 - y) * across / down - 0.5).clip(left, right)
        changes = np.zeros((bottom - top, right - left + 1), np.uint8)
        np.bitwise_xor.at(changes, (ys.astype(int) - top, xs.astype(int) - left), 1)
        return cls.of(np.bitwise_xor.accumulate(changes, 1)[:, :-1] > 0, (top, left))

    @property
    def end(self) -> tuple[int, ...]:
        return tuple(each + length for each, length in zip(self.start, self.pixels.shape, strict=True))

    @property
    def edges(self) -> tuple[int, int, int, int]:
        return self.start[-1], self.start[-2], self.end[-1], self.end[-2]

    @property
    def flat(self) -> Mask:
        """As seen from above."""
        return self if len(self.start) == 2 else Mask(self.start[1:], np.logical_or.reduce(self.pixels))

    def joined(self, other: Mask) -> Mask:
        """Flat, unless both have planes."""
        masks = (self, other) if len(self.start) == len(other.start) else (self.flat, other.flat)
        start = np.min([mask.start for mask in masks], 0).tolist()
        pixels = np.zeros(np.max([mask.end for mask in masks], 0) - start, np.bool_)
        for mask in masks:
            mask.paint(pixels, True, start)
        return Mask(tuple(start), pixels)

    def in_plane(self, plane: int | None) -> Mask | None:
        """Flat. None stands for the projection."""
        if plane is None or len(self.start) == 2:
            return self.flat
        return (
            Mask.of(self.pixels[plane - self.start[0]], self.start[1:])
            if self.start[0] <= plane < self.end[0]
            else None
        )

    def with_plane(self, plane: int | None, flat: Mask) -> Mask:
        """The inverse of `in_plane`. The other planes stay."""
        if plane is None or len(self.start) == 2:
            return flat
        others = self.pixels & (np.arange(self.start[0], self.end[0]) != plane)[:, None, None]
        new = Mask((plane, *flat.start), flat.pixels[None])
        return new if (kept := Mask.of(others, self.start)) is None else kept.joined(new)

    def shifted(self, x: int, y: int) -> Mask:
        return Mask((*self.start[:-2], self.start[-2] + y, self.start[-1] + x), self.pixels)

    def within(self, start: Sequence[int], shape: Sequence[int]) -> tuple[tuple[slice, ...], np.ndarray]:
        """For an array that begins at `start`: the part that the mask reaches, and its pixels there."""
        outer = []
        inner = []
        for own, own_end, other, length in zip(self.start, self.end, start, shape, strict=True):
            low = max(own, other)
            high = max(min(own_end, other + length), low)
            outer.append(slice(low - other, high - other))
            inner.append(slice(low - own, high - own))
        return tuple(outer), self.pixels[tuple(inner)]

    def paint(self, image: np.ndarray, value: Any, start: Sequence[int] | None = None) -> None:
        part, pixels = self.within((0,) * image.ndim if start is None else start, image.shape)
        image[part][pixels] = value

    def polygons(self) -> list[shapely.Polygon]:
        """Along the pixels' edges, as seen from above. The largest comes first."""
        flat = self.flat
        changes = np.diff(flat.pixels.astype(np.int8), axis=1, prepend=0, append=0)
        (rows, starts), (_, ends) = np.nonzero(changes > 0), np.nonzero(changes < 0)
        runs = np.column_stack([starts, rows, ends, rows + 1]) + flat.start[::-1] * 2
        pieces = shapely.get_parts(shapely.simplify(shapely.union_all(shapely.box(*runs.T)), 0))
        return sorted(pieces, key=lambda each: -each.area)


def label_image(
    masks: Mapping[int, Mask], shape: Sequence[int], start: Sequence[int] | None = None
) -> np.ndarray:
    """Each mask's pixels hold its key. Smaller ones lie on top."""
    image = np.zeros(shape, np.int32 if max(masks, default=0) < 2**31 else np.int64)
    for number, mask in sorted(masks.items(), key=lambda each: -each[1].pixels.size):
        mask.paint(image, number, start)
    return image
