"""Units of length, as tables and their column titles spell them."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from napari_activeloc.images.units import MICROMETRES, convert


class LengthUnit(NamedTuple):
    """A unit of length."""

    um: float | None
    """Its length in micrometres, or None for a pixel."""


PIXEL = LengthUnit(None)

_LAST_WORD = re.compile(r"(.+?)[\s_/(\[]+(?:in\s+)?([^\s_/(\[\])]+)[)\]\s]*")


def parse_unit(text: object) -> LengthUnit | None:
    """None for anything but a unit of length, which may stand in brackets."""
    name = unicodedata.normalize("NFKC", str(text)).casefold().strip("()[] ")
    if name.removesuffix("s") in ("px", "pix", "pixel"):
        return PIXEL
    um = convert(1, name, MICROMETRES) if name != "ms" else None  # which is no plural of m
    return None if um is None else LengthUnit(um)


def split_title(title: str) -> tuple[str, LengthUnit | None]:
    """`X (µm)`, `x_um` and `X [micron]` are all the column x, in micrometres."""
    parts = _LAST_WORD.fullmatch(title) if len(title) < 100 else None
    unit = parse_unit(parts[2]) if parts else None
    return (parts[1], unit) if parts and unit else (title, None)
