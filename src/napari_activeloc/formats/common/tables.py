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

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.files import read_text, reading

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 50
MAX_COLUMNS = 2_000

_FORMULA = re.compile(r"'*(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPELLED = {
    ".": re.compile(r"[-+]?(?:\d*|\d{1,3}(?:[, '’]\d{3})+)(?:\.\d*)?(?:[eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?:\d*|\d{1,3}(?:[. '’]\d{3})+)(?:,\d*)?(?:[eE][-+]?\d+)?"),
}


def write_table(
    path: str | os.PathLike[str], columns: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Atomic. None and NaN are empty cells. Text that a spreadsheet would run gets a leading apostrophe."""
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    with (
        atomic_file(path) as temporary,
        temporary.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return "'" + value if _FORMULA.match(value) else value
    return None if value != value else value


def column_key(title: str) -> str:
    """`X min`, `x-min` and `x_min` are one column."""
    return re.sub(r"[\W_]+", "", title.casefold())


def read_table(
    path: str | os.PathLike[str],
    required_columns: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> Table:
    """The table under the first row that has the required columns.

    `aliases` gives other titles for a column, best first. A column that is required or has aliases is known
    by the caller's name for it; any other by its title in the file.
    """
    names = {**dict.fromkeys(required_columns, ()), **(aliases or {})}
    table = find_table(Path(path), names, lambda columns: set(required_columns) <= set(columns))
    if missing := [name for name in required_columns if name not in table.columns]:
        raise table.lacks(", ".join(missing))
    return table


def find_table(
    path: Path, names: Mapping[str, Sequence[str]], suffices: Callable[[list[str]], bool]
) -> Table:
    """The table whose header looks best. It may not suffice: the caller says what it lacks."""
    text = _table_text(path)
    best: tuple[tuple[bool, int, int], Table] | None = None
    for delimiter in DELIMITERS:
        for line, cells in islice(_records(text[:1_000_000], delimiter), MAX_TITLE_ROWS):
            columns = _named(cells[: MAX_COLUMNS + 1], names)
            filled = sum(map(bool, columns))
            rank = (
                suffices(columns),
                len(names.keys() & columns),
                filled if len(names) < 2 else min(filled, 2),
            )
            if best is None or rank > best[0]:
                best = rank, Table(path, text, delimiter, columns, line)
    if best is None:
        raise ActiveLocError(f"{path} is empty.")
    table = best[1]
    if len(table.columns) > MAX_COLUMNS:
        raise ActiveLocError(f"{path} has more columns than the limit of {MAX_COLUMNS:,}.")
    if twice := [name for name in names if table.columns.count(name) > 1]:
        raise ActiveLocError(f"{path} has two columns named {twice[0]}. Remove or rename one.")
    return table


def read_numbers(path: Path, columns: Sequence[str], least: int) -> Table:
    """A table without a header, from its first row of at least so many cells that starts with numbers."""
    text = unicodedata.normalize("NFKC", _table_text(path))
    for delimiter in DELIMITERS + " ":
        for line, cells in islice(_records(text[:1_000_000], delimiter), MAX_TITLE_ROWS):
            cells = [cell.strip() for cell in cells if cell.strip()]
            if len(cells) >= least and all(
                re.fullmatch(r"[-+−]?[\d.,]+([eE][-+]?\d+)?", cell) for cell in cells[:2]
            ):
                extra = [f"column {number + 1}" for number in range(len(columns), len(cells))]
                return Table(path, text, delimiter, [*columns[: len(cells)], *extra], line - 1)
    raise ActiveLocError(f"{path} has no row of {least} or more numbers.")


def _table_text(path: Path) -> str:
    with reading(path, "a table"):
        text = read_text(path)
    if "\0" in text[:4096]:
        raise ActiveLocError(f"{path} is not a text table. In Excel, save it as CSV.")
    return text


def _named(titles: list[str], names: Mapping[str, Sequence[str]]) -> list[str]:
    keys = [column_key(title) for title in titles]
    columns = [_text(title) for title in titles]
    for name, others in names.items():
        found = next((key for key in map(column_key, (name, *others)) if key in keys), None)
        columns = [name if key == found else column for key, column in zip(keys, columns, strict=True)]
    return columns


def _reader(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = (found.group() for found in _LINE.finditer(text))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not blank, as far as they can be parsed, with the line that each ends on."""
    reader = _reader(text, delimiter)
    try:
        yield from ((reader.line_num, cells) for cells in reader if "".join(cells).strip())  # type: ignore[attr-defined]
    except csv.Error:
        return


def _text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


class Table:
    """Iterating gives each row as a dict of trimmed text. Meanwhile `line` is that row's line in the file."""

    def __init__(self, path: Path, text: str, delimiter: str, columns: list[str], header_line: int) -> None:
        self.path = path
        self.columns = columns
        self.line = self._header_line = header_line
        self._content = text
        self._delimiter = delimiter

    @cached_property
    def lines(self) -> int:
        return max(self._content.count("\n"), self._content.count("\r")) + 1

    def __iter__(self) -> Iterator[dict[str, str]]:
        reader = _reader(self._content, self._delimiter)
        width, header = len(self.columns), None
        try:
            for cells in reader:
                self.line = reader.line_num  # type: ignore[attr-defined]
                if self.line == self._header_line:
                    header = cells
                if self.line <= self._header_line or cells == header or not "".join(cells).strip():
                    continue
                if len(cells) != width:
                    if "".join(cells[width:]).strip():
                        raise self.error(f"there are {len(cells)} cells under {width} column titles")
                    cells += [""] * (width - len(cells))
                yield dict(zip(self.columns, map(_text, cells), strict=False))
        except csv.Error as error:
            raise self.error(f"a quotation mark is not closed, or a cell is too long ({error})") from error

    def error(self, cause: str) -> ActiveLocError:
        return ActiveLocError(f"{self.path}, line {self.line}: {cause}.")

    def lacks(self, wanted: str) -> ActiveLocError:
        found = ", ".join(filter(None, self.columns))
        return ActiveLocError(f"{self.path} needs columns titled {wanted}. It has: {found[:200]}.")

    def number(self, row: Mapping[str, str], column: str) -> float:
        """With a decimal point or comma. `1,234` is refused unless other cells show which it is."""
        cell = row[column]
        try:
            if "_" in cell or (cell[-4:-3] == "." and _EITHER_WAY.fullmatch(cell)):
                raise ValueError
            value = float(cell)
        except ValueError:
            value = self._spelled_number(cell, column)
        if not math.isfinite(value):
            raise self.error(f"{column} is {cell[:60]!r}, not a number" if cell else f"{column} is empty")
        return value

    def whole_number(self, row: Mapping[str, str], column: str) -> int:
        value = self.number(row, column)
        if not value.is_integer():
            raise self.error(f"{column} is {row[column]!r}, not a whole number")
        return int(value)

    def _spelled_number(self, cell: str, column: str) -> float:
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
        marks = [mark for mark, spelling in _SPELLED.items() if spelling.fullmatch(cell)]
        if _EITHER_WAY.fullmatch(cell):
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
        for line, cells in _records(self._content, self._delimiter):
            for cell in map(str.strip, cells if line > self._header_line else ()):
                if found := re.fullmatch(r"[-+]?(?:\d[\d.,]*)?([.,])\d+", cell):
                    mark = found[1]
                    if not _EITHER_WAY.fullmatch(cell) and _SPELLED[mark].fullmatch(cell):
                        return mark
        return None
