"""ImageJ's Results table: bounding rectangles or centroids, in a unit that it does not give."""

from __future__ import annotations

from pathlib import Path

from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import Coordinates, Mark, from_corner
from napari_activeloc.formats.common.matching import FrameRef, named_after
from napari_activeloc.formats.common.tables import Row, TextTable, column_key, find_table

_RECTANGLE = ("bx", "by", "width", "height")
_LAYOUTS = (_RECTANGLE, ("x", "y"), ("xm", "ym"))
_COLUMNS = dict.fromkeys(("label", "ch", "slice", "frame", *_RECTANGLE, "x", "y", "xm", "ym"), ())
_OWN_TITLES = {"Area", "Mean", "StdDev", "Perim.", "IntDen", "Feret", "Circ.", "Slice", "Counter"}
_SUMMARY_ROWS = {"Mean", "SD", "Min", "Max"}
"""What Results > Summarize adds at the end."""


def has_positions(columns: list[str]) -> bool:
    keys = set(map(column_key, columns))
    return any(set(layout) <= keys for layout in _LAYOUTS)


def is_results_table(table: TextTable) -> bool:
    titles = set(table.titles.values())
    if "x" not in table.columns or "bx" in map(column_key, titles):
        return has_positions(table.columns)
    # A title with a unit in it is somebody's own, and so is read as any other table.
    return table.titles["x"] == "X" and (table.columns[0] == "" or bool(titles & _OWN_TITLES))


def read(path: Path, importer: Importer) -> None:
    table = find_table(path, _COLUMNS, has_positions, importer.encoding)
    layout = next(layout for layout in _LAYOUTS if set(layout) <= set(table.columns))
    reason = "is an ImageJ Results table, which does not say whether it is in pixels or in calibrated units"
    coordinates = Coordinates(importer.ask_unit(path, reason).um)
    for row in table.box_rows(importer.progress):
        if _SUMMARY_ROWS & {row.get("label"), row[table.columns[0]]}:
            continue
        numbers = [table.number(row, column) for column in layout]
        mark = Mark(from_corner(*numbers)) if layout == _RECTANGLE else Mark.point(numbers[0], numbers[1])
        mark.coordinates = coordinates
        importer.add(_frame_ref(table, row), mark)


def _frame_ref(table: TextTable, row: Row) -> FrameRef:
    # A label is the image's title, then the ROI's name and the slice's, with colons between.
    title = row.get("label", "").partition(":")[0]
    ref = FrameRef(title, is_hint=True) if title else named_after(table.path)
    numbers = (table.optional_whole_number(row, column) for column in ("ch", "slice", "frame"))
    c, z, t = (number - 1 if number else None for number in numbers)
    is_hyperstack = "ch" in row or "frame" in row
    return ref._replace(c=c, z=z, t=t) if is_hyperstack else ref._replace(slice=z)
