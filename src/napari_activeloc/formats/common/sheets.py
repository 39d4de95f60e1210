"""The sheets of an Excel workbook or the one sheet of a CSV file, and the plate-shaped grids on them."""

from __future__ import annotations

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.tables import DELIMITERS, MAX_COLUMNS, records, unescape_cell
from napari_activeloc.images import parse_well

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

MAX_SHEET_BYTES = 50 * 2**20
"""Unpacked. A table of a hundred thousand wells takes less than half of this."""
_MAX_CELLS = 5_000_000
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


class Sheet(NamedTuple):
    """One sheet as CSV text. That of a CSV file has no name."""

    name: str
    text: str


class Grid(NamedTuple):
    """Cells that are laid out as a plate, with letters down and numbers across."""

    titles: list[str]
    """What may name it, nearest first: its corner, the line above, and its sheet."""
    cells: dict[str, str]
    """By the well's name, without the empty ones."""


def read_sheets(path: Path, encoding: str | None = None) -> list[Sheet]:
    suffix = path.suffix.lower()
    if suffix in _OTHER_WORKBOOKS:
        raise ActiveLocError(f"A {suffix} workbook cannot be read. Save {path.name} as .xlsx or as CSV.")
    with files.reading(path, "a table"):
        if suffix in _WORKBOOKS:
            return _read_workbook(path)
        _require_small(path, path.stat().st_size)
        return [Sheet("", files.read_text(path, encoding))]


def grids_of(sheet: Sheet) -> list[Grid]:
    """From top to bottom, and from left to right."""
    for delimiter in DELIMITERS:
        rows = [[unescape_cell(cell) for cell in cells] for _, cells in records(sheet.text, delimiter)]
        if grids := list(_grids_in(rows, sheet.name)):
            return grids
    return []


def _grids_in(rows: list[list[str]], sheet_name: str) -> Iterator[Grid]:
    for top, header in enumerate(rows[:-1]):
        for corner in range(len(header) - 1):
            numbers = [] if header[corner].isdecimal() else _column_numbers(header[corner + 1 :])
            if not numbers or _is_row_letter(header[corner]):
                continue
            below = (rows[at][corner:] for at in range(top + 1, len(rows)))
            body = list(takewhile(lambda row: row and _is_row_letter(row[0]), below))
            cells = {
                well.name: cell
                for letter, *values in body
                for number, cell in zip(numbers, values, strict=False)
                if cell and (well := parse_well(f"{letter}{number}"))
            }
            if cells:
                above = rows[top - 1][corner : corner + len(numbers) + 1] if top else []
                heading = "" if above and _is_row_letter(above[0]) else next(filter(None, above), "")
                yield Grid([title for title in (header[corner], heading, sheet_name) if title], cells)


def _column_numbers(cells: list[str]) -> list[int]:
    """The numbers with which a header goes on, if they count upwards."""
    numbers = [int(cell) for cell in takewhile(lambda cell: re.fullmatch(r"\d\d?", cell), cells)]
    return numbers if numbers == sorted(set(numbers)) else []


def _is_row_letter(cell: str) -> bool:
    return cell.isalpha() and parse_well(f"{cell}1") is not None


def _read_workbook(path: Path) -> list[Sheet]:
    import openpyxl  # it takes a fifth of a second

    try:
        with zipfile.ZipFile(path) as archive:
            _require_small(path, sum(each.file_size for each in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not needed
            workbook = openpyxl.load_workbook(path, data_only=True, keep_links=False)
    except zipfile.BadZipFile as error:
        raise ActiveLocError(f"{path} is damaged, or is a workbook with a password.") from error
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    return [Sheet(sheet.title, _as_csv(path, sheet)) for sheet in visible]


def _as_csv(path: Path, sheet: Worksheet) -> str:
    """Each of the cells that are merged gets their value."""
    if sheet.max_column > MAX_COLUMNS or sheet.max_row * sheet.max_column > _MAX_CELLS:
        raise ActiveLocError(f"The sheet {sheet.title} of {path} spans more than {_MAX_CELLS:,} cells.")
    rows = [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:
        for row, column in merged.cells:
            rows[row - 1][column - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{100 * value:.12g}%" if "%" in cell.number_format else f"{value:.12g}"
    return "" if value is None else str(value)


def _require_small(path: Path, size: int) -> None:
    if size > MAX_SHEET_BYTES:
        raise ActiveLocError(f"{path} holds more than the limit of {MAX_SHEET_BYTES >> 20} MB.")
