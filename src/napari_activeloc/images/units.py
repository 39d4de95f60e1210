"""Lengths in micrometres and times in seconds, from what files state and what users type."""

from __future__ import annotations

import math
import re
import unicodedata
from typing import Any

from napari_activeloc.core.errors import ActiveLocError

# Files use a handful of spellings. A table spares every worker the half second that pint takes to load.
MICROMETRES = {"nm": 1e-3, "nanometer": 1e-3, "um": 1.0, "micron": 1.0, "micrometer": 1.0, "micrometre": 1.0}
MICROMETRES |= {"mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6, "meter": 1e6}
SECONDS = {"us": 1e-6, "microsecond": 1e-6, "ms": 1e-3, "msec": 1e-3, "millisecond": 1e-3}
SECONDS |= {"s": 1.0, "sec": 1.0, "second": 1.0, "min": 60.0, "minute": 60.0}
SECONDS |= {"h": 3600.0, "hr": 3600.0, "hour": 3600.0, "d": 86400.0, "day": 86400.0}

_TERM = re.compile(r"\s*(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|[.,]\d+)\s*([^\W\d_]*)\.?\s*")
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2},\d{3}")
_LONGEST_TEXT = 100


def convert(value: Any, unit: object, units: dict[str, float]) -> float | None:
    """A file's value in the table's base unit. None for a value or unit that is absent or makes no sense."""
    name = str(unit).strip().lower()
    for micro in ("\\u00b5", "\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}"):  # ImageJ writes the escape
        name = name.replace(micro, "u")
    try:
        converted = float(value) * (units.get(name) or units[name.removesuffix("s")])
    except (KeyError, TypeError, ValueError):
        return None
    return converted if 0 <= converted < math.inf else None


def pixel_size(x: Any, y: Any, unit: object) -> tuple[float, float] | None:
    """(x, y) in micrometres, if both make sense."""
    width = convert(x, unit, MICROMETRES)
    height = convert(y, unit, MICROMETRES)
    return (width, height) if width and height else None


def parse_interval(text: str) -> float | None:
    """Seconds, from `45 min`, `1,5 h` or `1 h 30 min`. None for no text."""
    if re.fullmatch(r"\s*[\d.,]+\s*", text):
        raise ActiveLocError("Add the unit: s, min or h.")
    return _parse_quantity(text, "second", "a time such as 30 s, 45 min or 2 h")


def parse_length(text: str) -> float | None:
    """Micrometres, from `650 nm`, `0.65 µm` or a bare number of micrometres. None for no text."""
    return _parse_quantity(text, "micrometer", "a length such as 0.65 µm or 650 nm")


def format_interval(seconds: float | None) -> str:
    """In the largest unit that gives a whole number, for `parse_interval` to read back."""
    if seconds is None:
        return ""
    unit = next((unit for unit in ("h", "min") if seconds % SECONDS[unit] == 0), "s")
    return f"{seconds / SECONDS[unit]:.6g} {unit}"


def format_length(micrometres: float | tuple[float, float] | None) -> str:
    """One length, or a pixel's width and height if they differ."""
    if micrometres is None:
        return ""
    sizes = micrometres if isinstance(micrometres, tuple) else (micrometres,)
    return " × ".join(dict.fromkeys(f"{size:.5g}" for size in sizes)) + " µm"


def in_units(value: float, unit: object, wanted: str) -> float | None:
    """By pint. None if the unit is unknown, or measures something else."""
    import pint

    try:
        return float(pint.get_application_registry().Quantity(value, str(unit)).m_as(wanted))
    except (pint.PintError, ValueError):
        return None


def _parse_quantity(text: str, base_unit: str, example: str) -> float | None:
    """The text is split here, since pint would read `1,5 h` as 15 hours and `1 h 30 min` as a product."""
    rest = unicodedata.normalize("NFKC", text).strip().lower()
    if not rest:
        return None
    refusal = ActiveLocError(f"{text.strip()[:_LONGEST_TEXT]!r} is not {example}.")
    if len(rest) > _LONGEST_TEXT or _TERM.sub("", rest):
        raise refusal
    terms = _TERM.findall(rest)
    total = 0.0
    for number, unit in terms:
        if _THOUSANDS_OR_DECIMAL.fullmatch(number):
            raise ActiveLocError(
                f"The comma in {number} could mark decimals or thousands. Use a point or none."
            )
        value = in_units(float(number.replace(",", ".")), unit or base_unit, base_unit)
        if value is None or (not unit and len(terms) > 1):
            raise refusal
        total += value
    if not 0 < total < math.inf:
        raise refusal
    return total
