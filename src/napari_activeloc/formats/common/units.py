"""Units of length, as tables and their column titles spell them."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple


class Unit(NamedTuple):
    """A unit of length."""

    um: float | None
    """Its length in micrometres, or None for a pixel."""


PIXEL = Unit(None)

_SPELLINGS = {
    PIXEL: ("px", "pix", "pixel"),
    Unit(1e-3): ("nm", "nanometer", "nanometre"),
    Unit(1.0): ("um", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer", "micrometre"),
    Unit(1e3): ("mm", "millimeter", "millimetre"),
    Unit(1e4): ("cm", "centimeter", "centimetre"),
    Unit(25_400.0): ("inch", "inches"),
    Unit(1e6): ("meter", "metre"),
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings}
_LAST_WORD = re.compile(r"(.+?)[\s_/(\[]+(?:in\s+)?([^\s_/(\[\])]+)[)\]\s]*")


def parse_unit(text: object) -> Unit | None:
    """None for anything but a unit of length, which may stand in brackets."""
    # NFKC turns the micro sign into the Greek letter.
    name = unicodedata.normalize("NFKC", str(text)).casefold().strip("()[] ")
    return _UNITS.get(name) or _UNITS.get(name.removesuffix("s"))


def split_title(title: str) -> tuple[str, Unit | None]:
    """`X (µm)`, `x_um` and `X [micron]` are all the column x, in micrometres."""
    parts = _LAST_WORD.fullmatch(title) if len(title) < 100 else None
    unit = parse_unit(parts[2]) if parts else None
    return (parts[1], unit) if parts and unit else (title, None)
