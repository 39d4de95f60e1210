"""Reading the user's table of conditions: a list or the grid of a plate, in a CSV file or a workbook."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats.common.sheets import Grid, Sheet, grids_of, read_sheets
from napari_activeloc.formats.common.tables import SUM_ROWS, TextTable, column_key, table_in
from napari_activeloc.measure.design.matching import Listed, name_key, words
from napari_activeloc.measure.design.roles import DOSE_TITLE, PLATE, SAMPLE_WORDS, role_by_title, title_words

_SAMPLE_TITLES = [
    word + ending
    for word in ("well", "file", "image", "folder", "position", *SAMPLE_WORDS)
    for ending in ("", "id", "name", "number", "no")
]
_TITLES = {
    "well": _SAMPLE_TITLES,
    PLATE: ("plate_id", "plate_name", "plate_number", "barcode"),
    "row": (),
    "column": ("col",),
}
_PLATE_NAME = re.compile(r"(?i)plate[ _-]*\w+")
_UNIT_IN_TITLE = re.compile(
    r"(?P<title>.+?)\s*"
    r"(?:[(\[](?:in )?(?P<bracketed>[^)\]]+)[)\]]|(?:[ _/]| in )(?P<last>[pnuµμm]M|h|min|Gy))"
)
_NUMBER_FIRST = re.compile(
    r"(?P<number>(?:\d+(?:[ '’.,]\d{3})*)?[.,]?\d+(?:[eE][-+]?\d+)?)\s*(?P<unit>[^\d.,]*)"
)
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
"""Full-width letters and brackets, as East Asian keyboards type them."""
_NOT_AVAILABLE = ("na", "n/a", "#n/a", "nan")


class ConditionTable(NamedTuple):
    """The table as a project keeps it. Numbers have one spelling, and carry their units."""

    sample_word: str
    """The user's word for what a row names, such as "well" or "mouse"."""
    titles: list[str]
    """Of the factors."""
    rows: list[list[str]]
    """The name, the plate or experiment in which to look for it, and a cell for each factor."""

    @property
    def listed(self) -> list[Listed]:
        return [Listed(*row[:2]) for row in self.rows]

    @property
    def cells(self) -> list[dict[str, str]]:
        return [dict(zip(self.titles, row[2:], strict=True)) for row in self.rows]


NO_TABLE = ConditionTable("well", [], [])


class _Row(NamedTuple):
    """A row as it was read."""

    name: str
    cells: dict[str, str]
    place: str
    """For messages."""


def read_condition_table(path: str | os.PathLike[str], encoding: str | None) -> ConditionTable:
    """A list on the first sheet that has one, or on each sheet that is named after a plate. Or else grids."""
    path = Path(path).expanduser()
    sheets = [sheet for sheet in read_sheets(path, encoding) if sheet.text.strip(",\r\n\t; ")]
    if not sheets:
        raise ActiveLocError(f"{path} is empty.")
    tables = {sheet: table_in(sheet.text, path, _TITLES, _names_samples) for sheet in sheets}
    grids = {sheet: grids_of(sheet) for sheet in sheets}
    lists = {
        sheet: table for sheet, table in tables.items() if _names_samples(table.columns) and not grids[sheet]
    }
    if lists:
        plates = [sheet for sheet in lists if _PLATE_NAME.fullmatch(sheet.name)]
        chosen = plates if len(plates) > 1 else list(lists)[:1]
        rows = [row for sheet in chosen for row in _list_rows(lists[sheet], sheet if plates[1:] else None)]
        title = lists[chosen[0]].titles.get("well", "well")
        word = re.sub(r" ?(id|name|number|no)$", "", title_words(title))
        return _tidied(path, word, rows)
    if any(grids.values()):
        return _tidied(path, "well", _grid_rows(path, [grid for each in grids.values() for grid in each]))
    raise tables[sheets[0]].lacks("well (or file, folder or sample) and condition, or the grid of a plate")


def tidy_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.translate(_NARROW)).split())


def _names_samples(columns: list[str]) -> bool:
    has_names = "well" in columns or {"row", "column"} <= set(columns)
    return has_names and any(column not in ("", *_TITLES) for column in columns)


def _list_rows(table: TextTable, plate: Sheet | None) -> list[_Row]:
    factors = [column for column in table.columns if column not in ("", "well", "row", "column")]
    if twice := {column for column in factors if factors.count(column) > 1}:
        raise ActiveLocError(f"{table.path} has two columns named {min(twice)}. Remove or rename one.")
    unit_column = next(
        (each for each in factors if re.fullmatch("(dose|conc.*)?units?", column_key(each))), ""
    )
    rows = []
    for row in table:
        name = row["well"] if "well" in row else row["row"] + row["column"]
        if name.casefold() in SUM_ROWS:
            continue
        if not words(name).strip():
            raise table.error("the row names no well")
        cells = {PLATE: plate.name} if plate else {}
        for column in factors:
            title, unit = _title_and_unit(column)
            if DOSE_TITLE.search(title_words(title)):
                unit = row.get(unit_column) or unit
            if column != unit_column:
                cells[title] = _cell(row[column], title, unit, partial(_number, table, title))
        rows.append(_Row(name, cells, f"{table.path}, line {table.line}"))
    return rows


def _number(table: TextTable, title: str, text: str) -> float:
    return table.number({title: text}, title)


def _grid_rows(path: Path, grids: Sequence[Grid]) -> list[_Row]:
    """Each grid gives one factor of one plate."""

    def error(cause: str) -> ActiveLocError:
        return ActiveLocError(f"{path}: {cause}.")

    def number(text: str) -> float:
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise error(f"in {text!r}, the comma could mark decimals or thousands")
        try:
            return float(re.sub("[ '’]", "", text).replace(",", "."))
        except ValueError as cause:
            raise error(f"{text!r} is not a number without thousands separators") from cause

    cells: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for grid in grids:
        plate = next((found[0] for title in grid.titles if (found := _PLATE_NAME.search(title))), "")
        plate = plate if any(map(str.isdigit, plate)) else ""
        names = [each for title in grid.titles if (each := title.replace(plate, "").strip(" :,-"))]
        known = [
            name
            for name in names
            if role_by_title(_title_and_unit(name)[0]) in ("treatment", "dose", "group")
        ]
        is_needed = len(grids) > 1 and not plate
        title, unit = _title_and_unit(next(iter(known or names * is_needed), "condition"))
        for well, text in grid.cells.items():
            if title in cells[plate, well]:
                raise error(
                    f"two grids give the {title} of {well}. Put a title above each, such as dose or plate 2"
                )
            cells[plate, well][title] = _cell(text, title, unit, number)
    return [
        _Row(well, ({PLATE: plate} if plate else {}) | each, str(path))
        for (plate, well), each in cells.items()
    ]


def _title_and_unit(title: str) -> tuple[str, str]:
    title = tidy_text(title)
    found = _UNIT_IN_TITLE.fullmatch(title)
    return (found["title"], found["bracketed"] or found["last"]) if found else (title, "")


def _cell(text: str, title: str, unit: str, number: Callable[[str], float]) -> str:
    """A quantity gets one spelling, so that `0,50` and `0.5` are one dose."""
    text = tidy_text(text)
    if text.lower() in _NOT_AVAILABLE:
        return ""
    is_quantity = bool(unit) or bool(DOSE_TITLE.search(title_words(title)))
    if is_quantity and text == "-":
        return ""
    found = _NUMBER_FIRST.fullmatch(text) if is_quantity else None
    return f"{number(found['number']):.12g} {found['unit'] or unit}".strip() if found else text


def _tidied(path: Path, sample_word: str, rows: Sequence[_Row]) -> ConditionTable:
    """Each sample once, with one letter case for each level of a factor."""
    titles = list(dict.fromkeys(title for row in rows for title in row.cells))
    scope = _scope_title(titles, rows)
    compared = [title for title in titles if role_by_title(title) != "ignored"]
    spellings: dict[tuple[str, str], str] = {}
    kept: dict[tuple[str, str], tuple[str, dict[str, str]]] = {}
    for row in rows:
        cells = {title: row.cells.get(title, "") for title in titles}
        cells = {title: spellings.setdefault((title, cell.lower()), cell) for title, cell in cells.items()}
        _, first = kept.setdefault((words(cells.get(scope, "")), name_key(row.name)), (row.name, cells))
        if any(first[title] != cells[title] for title in compared):
            raise ActiveLocError(f"{row.place}: the {sample_word} {row.name} has two conditions.")
    if not kept:
        raise ActiveLocError(f"{path} has no rows under its titles.")
    return ConditionTable(
        sample_word, titles, [[name, cells.get(scope, ""), *cells.values()] for name, cells in kept.values()]
    )


def _scope_title(titles: Sequence[str], rows: Sequence[_Row]) -> str:
    """The column that tells equal names apart: the plate or, failing that, an experiment."""
    if PLATE in titles or len({name_key(row.name) for row in rows}) == len(rows):
        return PLATE
    return next((title for title in titles if role_by_title(title) == "batch"), PLATE)
