"""The geometry of pyramid levels and of regions within them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from napari_activeloc.core.errors import ActiveLocError

_LEAST_REDUCTION = 1.4
"""From one level to the next. Writers use 2 to 4; this leaves room for the rounding of small levels."""


class PyramidLevel(NamedTuple):
    """A frame's size at one resolution."""

    height: int
    width: int
    downsample: float


class PixelWindow(NamedTuple):
    """Whole pixels of one pyramid level."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def rows(self) -> slice:
        return slice(self.top, self.bottom)

    @property
    def columns(self) -> slice:
        return slice(self.left, self.right)


def pyramid_levels(height: int, width: int, reduced: Sequence[tuple[int, int]]) -> tuple[PyramidLevel, ...]:
    """The full-resolution level, and one for each reduced (height, width)."""
    levels = [PyramidLevel(height, width, 1.0)]
    for size in reduced:
        full_side = max(height, width)
        side = size[0] if height > width else size[1]
        factor = full_side / side
        # Writers round a level's size, so 1001 pixels become 500 or 501 at a factor of exactly 2.
        for exact in (2 ** round(math.log2(factor)), max(1, round(factor))):
            if abs(full_side / exact - side) < 1:
                factor = float(exact)
                break
        levels.append(PyramidLevel(*size, factor))
    return tuple(levels)


def window_of(region: Sequence[float] | None, levels: Sequence[PyramidLevel], level: int) -> PixelWindow:
    """The pixels of a level that cover a region given in full-resolution pixels."""
    if not hasattr(level, "__index__") or not 0 <= level < len(levels):
        raise ActiveLocError(f"There is no level {level!r}: levels are numbered 0 to {len(levels) - 1}.")
    height, width, factor = levels[level]
    if region is None:
        return PixelWindow(0, 0, height, width)
    try:
        x_min, y_min, x_max, y_max = map(float, region)
        top = min(max(math.floor(y_min / factor), 0), height - 1)
        left = min(max(math.floor(x_min / factor), 0), width - 1)
        bottom = min(math.ceil(y_max / factor), height)
        right = min(math.ceil(x_max / factor), width)
    except (TypeError, ValueError, OverflowError):
        raise ActiveLocError(f"A region is (x_min, y_min, x_max, y_max), not {region!r}.") from None
    full = levels[0]
    if max(x_min, 0) >= min(x_max, full.width) or max(y_min, 0) >= min(y_max, full.height):
        raise ActiveLocError(
            f"The region {x_min:g}, {y_min:g}, {x_max:g}, {y_max:g} holds no pixel of the frame, "
            f"which is {full.width:,} × {full.height:,}."
        )
    return PixelWindow(top, left, bottom, right)


def is_pyramid(shapes: Sequence[Sequence[int]]) -> bool:
    """Whether there are several shapes, each a reduction of the one before along two axes or more."""
    for larger, smaller in pairwise(shapes):
        if len(larger) != len(smaller) or not all(smaller):
            return False
        ratios = [a / b for a, b in zip(larger, smaller, strict=True) if a != b]
        if len(ratios) < 2 or min(ratios) < _LEAST_REDUCTION or not math.isclose(*ratios[-2:], rel_tol=0.1):
            return False
    return len(shapes) > 1
