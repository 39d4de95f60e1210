"""CSV tables that open right in Excel, and that read right however Excel saved them."""

from __future__ import annotations

import csv
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.atomic import atomic_file

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 50
MAX_COLUMNS = 2_000
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
"""How people and programs write an empty cell, in lower case."""

Row = dict[str, str]
Aliases = Mapping[str, Sequence[str]]
"""Other titles for each column, best first."""

SUM_ROWS = ("total", "totals", "grand total", "sum")
"""What the first cell says in a row that only adds up the others."""
_HEAD_CHARACTERS = 1_000_000
"""How far into a file its header is looked for."""
_FORMULA = re.compile(r"'*(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_WITH_DIGIT = re.compile(r"\d[^\r\n]*")
_PLAIN_NUMBER = re.compile(r"[-+−]?[\d.,]+([eE][-+]?\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""Such as 1,234, whose mark may stand before decimals or between thousands."""
_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(r"[-+]?(?:\d*|\d{1,3}(?:[, '’]\d{3})+)(?:\.\d*)?(?:[eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?:\d*|\d{1,3}(?:[. '’]\d{3})+)(?:,\d*)?(?:[eE][-+]?\d+)?"),
}


def write_table(
    path: str | os.PathLike[str],
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    for_excel: bool = True,
) -> None:
    """Atomic. None and NaN are empty cells. Text that a spreadsheet would run gets a leading apostrophe.

    Excel needs a byte-order mark to take the file for UTF-8. Some programs stumble over one.
    """
    encoding = "utf-8-sig" if for_excel else "utf-8"
    with (
        atomic_file(path) as temporary,
        temporary.open("w", encoding=encoding, errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_escape_cell, columns))
        writer.writerows(map(_escape_cell, row) for row in rows)


def _escape_cell(value: object) -> object:
    if isinstance(value, str):
        return "'" + value if _FORMULA.match(value) else value
    is_nan = value != value
    return None if is_nan else value


def unescape_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def column_key(title: str) -> str:
    """`X min`, `x-min` and `x_min` are one column."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", title).casefold())


def read_table(
    path: str | os.PathLike[str],
    required_columns: Sequence[str] = (),
    aliases: Aliases | None = None,
    *,
    encoding: str | None = None,
) -> TextTable:
    """The table under the first row that has the required columns.

    A column that is required or has aliases is known by the caller's name for it; any other by its title in
    the file. The text is UTF-8, unless a byte-order mark or `encoding` says otherwise.
    """
    names = {**dict.fromkeys(required_columns, ()), **(aliases or {})}
    table = find_table(Path(path), names, set(required_columns).issubset, encoding)
    missing = [name for name in required_columns if name not in table.columns]
    if missing:
        raise table.lacks(", ".join(missing))
    return table


def find_table(
    path: Path,
    names: Aliases,
    suffices: Callable[[list[str]], bool],
    encoding: str | None = None,
    key_of: Callable[[str], str] = column_key,
) -> TextTable:
    """The table whose header looks best. It may not suffice: the caller says what it lacks.

    Each delimiter is tried on each of the first rows. `key_of` reduces a title to what is compared.
    """
    return table_in(_read_table_text(path, encoding), path, names, suffices, key_of)


def table_in(
    text: str,
    path: Path,
    names: Aliases,
    suffices: Callable[[list[str]], bool],
    key_of: Callable[[str], str] = column_key,
) -> TextTable:
    """`find_table` for text that has been read from `path`."""
    wanted = {name: [column_key(title) for title in (name, *others)] for name, others in names.items()}
    best: tuple[tuple[bool, int, int], TextTable] | None = None
    for delimiter in DELIMITERS:
        for line, cells in _first_records(text, delimiter):
            titles = [unescape_cell(cell) for cell in cells[: MAX_COLUMNS + 1]]
            columns = _rename_columns(titles, wanted, key_of)
            filled = sum(map(bool, columns))
            # Where the names tell the header, a longer row below it must not outrank it.
            width = filled if len(names) < 2 else min(filled, 2)
            rank = suffices(columns), len(names.keys() & columns), width
            if best is None or rank > best[0]:
                best = rank, TextTable(path, text, delimiter, columns, line, titles)
    if best is None:
        raise ActiveLocError(f"{path} is empty.")
    _, table = best
    if len(table.columns) > MAX_COLUMNS:
        raise ActiveLocError(f"{path} has more columns than the limit of {MAX_COLUMNS:,}.")
    for name in names:
        if table.columns.count(name) > 1:
            raise ActiveLocError(f"{path} has two columns named {name}. Remove or rename one.")
    return table


def read_numbers(path: Path, columns: Sequence[str], least: int, encoding: str | None = None) -> TextTable:
    """A table without a header, from its first row of at least so many cells that starts with numbers."""
    text = unicodedata.normalize("NFKC", _read_table_text(path, encoding))
    for delimiter in DELIMITERS + " ":
        for line, cells in _first_records(text, delimiter):
            cells = [cell.strip() for cell in cells if cell.strip()]
            if len(cells) >= least and all(map(_PLAIN_NUMBER.fullmatch, cells[:2])):
                extra = [f"column {number + 1}" for number in range(len(columns), len(cells))]
                titles = [*columns[: len(cells)], *extra]
                return TextTable(path, text, delimiter, titles, line - 1, titles)
    raise ActiveLocError(f"{path} has no row of {least} or more numbers.")


def _read_table_text(path: Path, encoding: str | None) -> str:
    with files.reading(path, "a table"):
        return files.read_text(path, encoding)


def _rename_columns(titles: list[str], wanted: Aliases, key_of: Callable[[str], str]) -> list[str]:
    """The titles, with the caller's name in the place of the best title for each wanted column."""
    keys = [key_of(title) for title in titles]
    columns = list(titles)
    for name, candidates in wanted.items():
        best = next((key for key in candidates if key in keys), None)
        matching = [index for index, key in enumerate(keys) if key == best]
        # `key_of` may drop a part of the titles. One that fits whole is then the better.
        exact = [index for index in matching if column_key(titles[index]) == best]
        for index in exact or matching:
            columns[index] = name
    return columns


def _csv_reader(text: str, delimiter: str) -> Reader:
    lines = (found.group() for found in _LINE.finditer(text))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not blank, as far as they can be parsed, with the line that each ends on."""
    reader = _csv_reader(text, delimiter)
    try:
        for cells in reader:
            if not _is_blank(cells):
                yield reader.line_num, cells
    except csv.Error:
        return


def _first_records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    return islice(records(text[:_HEAD_CHARACTERS], delimiter), MAX_TITLE_ROWS)


def is_missing(cell: str | None) -> bool:
    return not cell or cell.lower() in MISSING


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


class TextTable:
    """Iterating gives each row as a dict of trimmed text. Meanwhile `line` is that row's line in the file."""

    def __init__(
        self, path: Path, text: str, delimiter: str, columns: list[str], header_line: int, titles: list[str]
    ) -> None:
        self.path = path
        self.columns = columns
        self.titles = dict(zip(columns, titles, strict=True))
        """Each column's title as the file has it."""
        self.line = header_line
        self._header_line = header_line
        self._text = text
        self._delimiter = delimiter

    def __iter__(self) -> Iterator[Row]:
        reader = _csv_reader(self._text, self._delimiter)
        width = len(self.columns)
        header = None
        tidy = unescape_cell if "'" in self._text else str.strip  # The same, but quicker.
        try:
            for cells in reader:
                self.line = reader.line_num
                if self.line == self._header_line:
                    header = cells
                # Tables that were pasted together repeat their header.
                if self.line <= self._header_line or cells == header or _is_blank(cells):
                    continue
                if len(cells) != width:
                    if not _is_blank(cells[width:]):
                        raise self.error(f"there are {len(cells)} cells under {width} column titles")
                    cells += [""] * (width - len(cells))
                yield dict(zip(self.columns, map(tidy, cells), strict=False))
        except csv.Error as error:
            raise self.error(f"a quotation mark is not closed, or a cell is too long ({error})") from error

    def box_rows(self, progress: Progress) -> Iterator[Row]:
        """The rows of a table with one for each box. Too many are refused before any is parsed."""
        line_count = max(self._text.count("\n"), self._text.count("\r")) + 1
        if line_count > files.MAX_BOXES:
            rows = sum(1 for _ in _LINE_WITH_DIGIT.finditer(self._text))
            header_has_digit = any(map(str.isdigit, "".join(self.titles.values())))
            files.check_box_count(self.path, rows - header_has_digit)
        for done, row in enumerate(self):
            if not done % 1024:
                progress(self.line / line_count)
            if row[self.columns[0]].casefold() not in SUM_ROWS:
                yield row

    def error(self, cause: str) -> ActiveLocError:
        return ActiveLocError(f"{self.path}, line {self.line}: {cause}.")

    def lacks(self, wanted: str) -> ActiveLocError:
        found = ", ".join(filter(None, self.titles.values()))
        return ActiveLocError(f"{self.path} needs columns titled {wanted}. It has: {found[:200]}.")

    def number(self, row: Mapping[str, str], column: str) -> float:
        """With a decimal point or comma. `1,234` is refused unless other cells show which it is."""
        cell = row[column]
        # Python would read both of these, and perhaps wrongly.
        needs_care = "_" in cell or (cell[-4:-3] == "." and _AMBIGUOUS_NUMBER.fullmatch(cell))
        try:
            value = self._parse_local_number(cell, column) if needs_care else float(cell)
        except ValueError:
            value = self._parse_local_number(cell, column)
        if not math.isfinite(value):
            raise self.error(f"{column} is {cell[:60]!r}, not a number" if cell else f"{column} is empty")
        return value

    def whole_number(self, row: Mapping[str, str], column: str) -> int:
        cell = row[column]
        if len(cell) <= 20 and cell.removeprefix("-").isdecimal():
            return int(cell)  # Ids may have more digits than a float holds.
        value = self.number(row, column)
        if not value.is_integer():
            raise self.error(f"{column} is {cell!r}, not a whole number")
        return int(value)

    def optional_number(self, row: Mapping[str, str], column: str) -> float | None:
        return None if is_missing(row.get(column)) else self.number(row, column)

    def optional_whole_number(self, row: Mapping[str, str], column: str) -> int | None:
        return None if is_missing(row.get(column)) else self.whole_number(row, column)

    def _parse_local_number(self, cell: str, column: str) -> float:
        """With either decimal mark, and perhaps marks between thousands. NaN if it is no number."""
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
        marks = [mark for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items() if pattern.fullmatch(cell)]
        if _AMBIGUOUS_NUMBER.fullmatch(cell):
            if not self._decimal_mark and ("," in cell or self._delimiter == ";"):
                raise self.error(
                    f"{column} is {cell!r}, where {cell[-4]!r} could mark decimals or thousands. "
                    "Save the numbers without thousands separators, and with other than three decimals"
                )
            marks = [self._decimal_mark or "."]
        elif cell.startswith(("0,", "-0,")):
            marks = marks[-1:]
        if not marks or not any(map(str.isdigit, cell)):
            return math.nan
        grouping = "[, '’]" if marks[0] == "." else "[. '’]"
        try:
            return float(re.sub(grouping, "", cell).replace(",", "."))
        except ValueError:
            return math.nan

    @cached_property
    def _decimal_mark(self) -> str | None:
        """From the first number that can be read in only one way."""
        for line, cells in records(self._text, self._delimiter):
            if line <= self._header_line:
                continue
            for cell in map(str.strip, cells):
                decimal = re.fullmatch(r"[-+]?(?:\d[\d.,]*)?([.,])\d+", cell)
                if decimal is None or _AMBIGUOUS_NUMBER.fullmatch(cell):
                    continue
                if _NUMBER_BY_DECIMAL_MARK[decimal[1]].fullmatch(cell):
                    return decimal[1]
        return None
