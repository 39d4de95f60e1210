"""The names of a plate's wells."""

from __future__ import annotations

import re
from string import ascii_uppercase
from typing import NamedTuple

# The largest standard plate, of 1,536 wells, has the rows A to AF and 48 columns.
_ROWS = [*ascii_uppercase, *(f"A{letter}" for letter in "ABCDEF")]
_COLUMNS = 48
_LETTER_AND_NUMBER = re.compile(r"(?:WELL)?[ _-]*([A-Z]{1,2})[ _/-]*(\d{1,3})")
_TWO_NUMBERS = re.compile(r"R(\d{1,3})[ _-]?C(\d{1,3})")


class PlateWell(NamedTuple):
    """A well's row and column, both from 0."""

    row: int
    column: int

    @property
    def name(self) -> str:
        return f"{_ROWS[self.row]}{self.column + 1:02}"


def parse_well(text: str) -> PlateWell | None:
    """`B3`, `b03`, `B - 3`, `Well B03` and `r02c03` are one well. None for any other text."""
    text = text.strip().upper()
    if match := _TWO_NUMBERS.fullmatch(text):
        row = int(match[1]) - 1
    elif (match := _LETTER_AND_NUMBER.fullmatch(text)) and match[1] in _ROWS:
        row = _ROWS.index(match[1])
    else:
        return None
    return well_at(row, int(match[2]) - 1)


def well_at(row: int, column: int) -> PlateWell | None:
    """None outside the largest plate."""
    return PlateWell(row, column) if 0 <= row < len(_ROWS) and 0 <= column < _COLUMNS else None


def well_name(text: str) -> str:
    """The one spelling of a well, or the text as it is."""
    well = parse_well(text)
    return well.name if well else text
