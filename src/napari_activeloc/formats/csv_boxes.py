"""A table with a row for each box, in pixel edges from 0."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats.common.exporting import PROJECTED, Export, Page, short
from napari_activeloc.formats.common.importing import Edges, Import, around, from_corner, own_name
from napari_activeloc.formats.common.matching import Place
from napari_activeloc.formats.common.tables import Table, column_key, find_table, write_table

EDGES = ("x_min", "y_min", "x_max", "y_max")
COLUMNS = (
    *("image", "label", *EDGES, "score", "unsure", "origin", "frame_status", "frame", "t", "z", "time_s"),
    *("x_centre_um", "y_centre_um", "width_um", "height_um"),
)
_TITLES = {
    "image": ("image_name", "file_name", "file", "image_path", "file_path", "path", "image_id", "img"),
    "label": ("class_name", "label_name", "class", "category", "category_name", "classification"),
    "x_min": ("x1", "left", "xtl", "min_x", "x_min_px"),
    "y_min": ("y1", "top", "ytl", "min_y", "y_min_px"),
    "x_max": ("x2", "right", "xbr", "max_x", "x_max_px"),
    "y_max": ("y2", "bottom", "ybr", "max_y", "y_max_px"),
    "x_centre": ("x_center", "centre_x", "center_x", "cx"),
    "y_centre": ("y_center", "centre_y", "center_y", "cy"),
    "width": ("w",),
    "height": ("h",),
    "score": ("confidence", "conf"),
    "unsure": ("difficult", "maybe"),
    "frame": ("frame_index", "frame_number"),
    **dict.fromkeys(("x", "y", "t", "z", "origin", "frame_status"), ()),
}
_CORNER_AND_SIZE = ("x_min", "y_min", "width", "height")
_LAYOUTS = (
    EDGES,
    _CORNER_AND_SIZE,
    ("x_centre", "y_centre", "width", "height"),
    ("x_centre", "y_centre"),
    ("x", "y"),
)
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
# Excel saves TRUE and FALSE in its own language.
_YES = ("1", "true", "yes", "y", "x", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro", "истина")
_NO = ("0", "false", "no", "n", "falsch", "faux", "falso", "onwaar", "ложь", *_MISSING)


def write(path: Path, export: Export, pages: Iterable[Page]) -> None:
    write_table(path, COLUMNS, (row for page in pages for row in _rows(page)))


def _rows(page: Page) -> Iterator[tuple[object, ...]]:
    time_s = None if page.info.time_s is None else short(page.info.time_s)
    of_frame = (page.status, page.frame, page.key.t, None if page.key.z == PROJECTED else page.key.z, time_s)
    for box in page.boxes:
        in_um: Iterable[object] = [None] * 4
        if page.info.pixel_um:
            in_pixels = (*box.centre, box.width, box.height)
            in_um = [
                short(value * um) for value, um in zip(in_pixels, [*page.info.pixel_um] * 2, strict=True)
            ]
        edges = map(short, box.edges)
        yield page.name, box.label, *edges, box.score, int(box.unsure), box.origin, *of_frame, *in_um
    if not page.boxes:
        yield page.name, *[None] * 8, *of_frame, *[None] * 4


def has_boxes(path: Path, encoding: str | None) -> bool:
    try:
        return _layout(_open(path, encoding).columns) is not None
    except ActiveLocError:
        return False


def _open(path: Path, encoding: str | None) -> Table:
    return find_table(path, _TITLES, lambda columns: _layout(columns) is not None, encoding)


def read(path: Path, found: Import) -> None:
    table = _open(path, found.encoding)
    layout = _checked_layout(table)
    places: dict[tuple[str | None, ...], Place] = {}
    largest, fractional = 0.0, False
    spellings = {name.lower(): name for name in found.known_classes}
    for row in table.box_rows(found.progress):
        said = (row.get("image"), row.get("frame"), row.get("t"), row.get("z"), row.get("frame_status"))
        if (place := places.get(said)) is None:
            place = places[said] = _place(table, row)
            found.add_frame(place, row.get("frame_status"))
        if all(row[column].lower() in _MISSING for column in layout):
            if row.get("label") and "frame_status" not in row:
                raise table.error(f"the row has a class and no {layout[0]}")
            continue
        numbers = [table.number(row, column) for column in layout]
        label, unsure = row.get("label", ""), _unsure(table, row)
        if "frame_status" not in row and len(label) > 1:  # typed by hand, in any case
            label = spellings.setdefault(label.lower(), label)
        if len(numbers) == 2:
            found.add_point(place, numbers[0], numbers[1], label, unsure)
        else:
            score = None if row.get("score", "").lower() in _MISSING else table.number(row, "score")
            predicted = row.get("origin", "").lower() == "predicted"
            found.add_box(place, _edges(table, layout, numbers), label, score, unsure, predicted)
        if largest <= 1:
            largest, fractional = max(largest, *numbers), fractional or any(value % 1 for value in numbers)
    if largest <= 1 and fractional and "frame_status" not in table.columns:
        raise ActiveLocError(f"{path} seems to give fractions of the image's size. A table must give pixels.")


def _layout(columns: list[str]) -> tuple[str, ...] | None:
    return next((layout for layout in _LAYOUTS if set(layout) <= set(columns)), None)


def _checked_layout(table: Table) -> tuple[str, ...]:
    layout = _layout(table.columns)
    keys = set(map(column_key, table.columns))
    if {"bx", "by"} <= keys:
        raise ActiveLocError(
            f"{table.path} is an ImageJ Results table, which does not say whether it is in pixels or in "
            "calibrated units. Import the ROI Manager's RoiSet.zip instead. "
            "If the table is in pixels, you can also retitle BX and BY as x_min and y_min."
        )
    if layout is None:
        raise table.lacks("x_min, y_min, x_max and y_max")
    if layout == ("x", "y") and {"width", "height"} <= keys:
        raise ActiveLocError(
            f"In {table.path}, x and y could be a box's corner or its centre. "
            "Retitle them as x_min and y_min, or as x_centre and y_centre."
        )
    return layout


def _place(table: Table, row: dict[str, str]) -> Place:
    number, t, z = (table.whole_number(row, axis) if row.get(axis) else None for axis in ("frame", "t", "z"))
    if "image" not in row:
        place = own_name(table.path)
    elif not row["image"] and number is None and t is None:
        raise table.error("the row names no image")
    elif "frame_status" in row:
        return Place(
            row["image"]
        )  # Ours: the name says it all, and frame numbers change as files come and go.
    else:
        place = Place(row["image"])
    return (
        place._replace(number=number)
        if t is None and z is None
        else place._replace(t=number if t is None else t, z=z)
    )


def _edges(table: Table, layout: tuple[str, ...], numbers: list[float]) -> Edges:
    a, b, c, d = numbers
    edges = (
        (a, b, c, d)
        if layout == EDGES
        else (from_corner if layout == _CORNER_AND_SIZE else around)(a, b, c, d)
    )
    if edges[2] <= edges[0] or edges[3] <= edges[1]:
        raise table.error(
            "a box needs x_min < x_max and y_min < y_max, not {:g}, {:g}, {:g}, {:g}".format(*edges)
        )
    return edges


def _unsure(table: Table, row: dict[str, str]) -> bool:
    cell = row.get("unsure", "").lower()
    if cell in _NO or cell in _YES:
        return cell in _YES
    if not cell[0].isdigit():
        raise table.error(f"unsure is {cell[:60]!r}. Write 1 or 0")
    return table.number(row, "unsure") != 0
