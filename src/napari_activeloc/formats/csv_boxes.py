"""A table with a row for each box or point: in pixel edges from 0, unless it gives another unit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats import imagej_results
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import Coordinates, Mark, from_centre, from_corner, rounded
from napari_activeloc.formats.common.matching import FrameRef, named_after
from napari_activeloc.formats.common.tables import (
    MISSING,
    Row,
    TextTable,
    column_key,
    find_table,
    write_table,
)
from napari_activeloc.formats.common.tracks import NO_TRACK
from napari_activeloc.formats.common.units import PIXEL, LengthUnit, parse_unit, split_title

_EDGES = ("x_min", "y_min", "x_max", "y_max")
_IN_MICROMETRES = ("x_centre_um", "y_centre_um", "width_um", "height_um")
COLUMNS = (
    *("image", "label", *_EDGES, "score", "unsure", "origin", "frame_status", "frame", "t", "z", "time_s"),
    *(*_IN_MICROMETRES, "track", "mother_track", "z_min", "z_max"),
)

_ALIASES = {
    "image": ("image_name", "file_name", "file", "image_path", "file_path", "path", "image_id", "img"),
    "label": (),
    "class": ("class_name", "label_name", "category", "category_name", "classification"),
    "x_min": ("x1", "left", "xtl", "min_x", "bb_left"),
    "y_min": ("y1", "top", "ytl", "min_y", "bb_top"),
    "x_max": ("x2", "right", "xbr", "max_x"),
    "y_max": ("y2", "bottom", "ybr", "max_y"),
    "z_min": ("z1", "min_z"),
    "z_max": ("z2", "max_z"),
    "x_centre": ("x_center", "centre_x", "center_x", "cx", "centroid_x", "x_centroid"),
    "y_centre": ("y_center", "centre_y", "center_y", "cy", "centroid_y", "y_centroid"),
    "x": ("position_x",),
    "y": ("position_y",),
    "width": ("w", "bb_width"),
    "height": ("h", "bb_height"),
    "score": ("confidence", "conf"),
    "unsure": ("difficult", "maybe"),
    "frame": ("frame_index", "frame_number", "frame_id", "timepoint"),
    "time": (),
    "slice": ("slice_n", "slice_no"),
    "track": ("track_id", "tracklet_id", "tracker_id", "particle", "track_n", "track_no"),
    "mother_track": ("parent_track_id", "parent_track"),
    "unit": ("units",),
    "z": ("position_z", "centroid_z"),
    **dict.fromkeys(("t", "origin", "frame_status"), ()),
    **dict.fromkeys((f"bbox-{axis}" for axis in range(6)), ()),
}

# The columns that can place a mark, best first. The last two are scikit-image's, with y before x.
_CORNER_AND_SIZE = ("x_min", "y_min", "width", "height")
_CENTRE_AND_SIZE = ("x_centre", "y_centre", "width", "height")
_POINT = ("x", "y")
_REGIONPROPS_3D = ("bbox-2", "bbox-1", "bbox-5", "bbox-4", "bbox-0", "bbox-3")
_REGIONPROPS = ("bbox-1", "bbox-0", "bbox-3", "bbox-2")
_LAYOUTS = (
    *(_EDGES, _CORNER_AND_SIZE, _CENTRE_AND_SIZE, _REGIONPROPS_3D, _REGIONPROPS),
    *(("x_centre", "y_centre"), _POINT),
)
_MEASUREMENTS = {"area", "volume", "perimeter", "mean", "meanintensity", "intensitymean"}
"""Titles that show a table to be a measuring program's, with a row for each object of a segmentation."""
_MOST_NUMBERED_CLASSES = 9
"""More different numbers than this, each on one box of an image, are taken to number objects. A guess."""

# Excel saves TRUE and FALSE in its own language.
_YES = ("1", "true", "yes", "y", "x", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro", "истина")
_NO = ("0", "false", "no", "n", "falsch", "faux", "falso", "onwaar", "ложь", *MISSING)


def write(path: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    rows = (row for item in items for row in _rows(exporter, item))
    write_table(path, COLUMNS, (list(map(row.get, COLUMNS)) for row in rows))


def _rows(exporter: Exporter, item: ExportFrame) -> Iterator[dict[str, object]]:
    key = exporter.frames.key(item.frame)
    of_frame = {
        "image": item.name,
        "frame_status": item.status,
        "frame": item.frame,
        "t": key.t,
        "z": key.z if key.z >= 0 else None,  # A projection or a volume is in no one plane.
        "time_s": _optional(item.info.time_s),
    }
    if not item.boxes:
        yield of_frame
    for box in item.boxes:
        yield of_frame | _box_cells(box, item.info.pixel_um) | {"mother_track": exporter.mother_of(item, box)}


def _box_cells(box: Box, pixel_um: tuple[float, float] | None) -> dict[str, object]:
    cells: dict[str, object] = {
        "label": box.label,
        "score": box.score,
        "unsure": int(box.unsure),
        "origin": box.origin,
        "track": box.track,
        "z_min": _optional(box.z_min),
        "z_max": _optional(box.z_max),
    }
    cells.update(zip(_EDGES, map(rounded, box.edges), strict=True))
    if pixel_um:
        x_um, y_um = pixel_um
        x, y = box.centre
        lengths = x * x_um, y * y_um, box.width * x_um, box.height * y_um
        cells.update(zip(_IN_MICROMETRES, map(rounded, lengths), strict=True))
    return cells


def _optional(value: float | None) -> float | None:
    return None if value is None else rounded(value)


def has_boxes(path: Path, encoding: str | None) -> bool:
    try:
        return _suffices(_open(path, encoding).columns)
    except ActiveLocError:
        return False


def read(path: Path, importer: Importer) -> None:
    table = _open(path, importer.encoding)
    layout = _layout(table.columns)
    if layout in (None, _POINT) and imagej_results.is_results_table(table):
        imagej_results.read(path, importer)
    elif layout is None:
        raise table.lacks("x_min, y_min, x_max and y_max")
    elif layout == _POINT and {"width", "height"} <= set(table.columns):
        raise ActiveLocError(
            f"In {path}, x and y could be a box's corner or its centre. "
            "Retitle them as x_min and y_min, or as x_centre and y_centre."
        )
    else:
        _BoxTable(table, layout, importer).read()


def _open(path: Path, encoding: str | None) -> TextTable:
    return find_table(path, _ALIASES, _suffices, encoding, lambda title: column_key(split_title(title)[0]))


def _suffices(columns: list[str]) -> bool:
    return _layout(columns) is not None or imagej_results.has_positions(columns)


def _layout(columns: list[str]) -> tuple[str, ...] | None:
    return next((layout for layout in _LAYOUTS if set(layout) <= set(columns)), None)


class _BoxTable:
    """Reads the rows of a table whose `layout` columns place the marks."""

    def __init__(self, table: TextTable, layout: tuple[str, ...], importer: Importer) -> None:
        self._table = table
        self._layout = layout
        self._importer = importer
        self._is_ours = "frame_status" in table.columns
        keys = {column_key(split_title(title)[0]) for title in table.columns}
        self._is_measured = bool(keys & _MEASUREMENTS) or layout in (_REGIONPROPS, _REGIONPROPS_3D)
        self._spellings = {name.casefold(): name for name in importer.known_classes}

    def read(self) -> None:
        table = self._table
        refs: dict[tuple[str | None, ...], FrameRef] = {}
        placed: list[tuple[FrameRef, Mark]] = []
        unit = None
        for row in table.box_rows(self._importer.progress):
            if unit is None:
                unit = self._unit(row)
                if self._is_unit_row(row):
                    continue
            cells = tuple(map(row.get, ("image", "frame", "time", "slice", "t", "z", "unit", "frame_status")))
            if cells not in refs:
                refs[cells] = self._frame_ref(row)
                self._importer.add_frame(refs[cells], row.get("frame_status"))
            if any(row[column].lower() not in MISSING for column in self._layout):
                placed.append((refs[cells], self._mark(row, self._row_unit(row) or unit)))
            elif (row.get("label") or row.get("class")) and not self._is_ours:
                raise table.error(f"the row has a class and no {self._layout[0]}")
        if not self._is_ours and placed:
            self._refuse_fractions([mark for _, mark in placed])
            self._drop_object_numbers(placed)
        for ref, mark in placed:
            self._importer.add(ref, mark)

    def _is_unit_row(self, row: Row) -> bool:
        return all(parse_unit(row[column]) for column in self._layout)

    def _row_unit(self, row: Row) -> LengthUnit | None:
        if "unit" not in row or row["unit"].lower() in MISSING:
            return None
        unit = parse_unit(row["unit"])
        if unit is None:
            raise self._table.error(f"the unit is {row['unit'][:60]!r}, not pixels, µm, nm or mm")
        return unit

    def _unit(self, first_row: Row) -> LengthUnit:
        """From the titles, a row of units below them, a column of units, or the user."""
        table = self._table
        if self._is_unit_row(first_row):
            units = {parse_unit(first_row[column]) for column in self._layout}
        else:
            units = {split_title(table.titles[column])[1] for column in self._layout}
        if len(units) > 1 and not units <= {PIXEL, None}:
            titles = ", ".join(table.titles[column] for column in self._layout)
            raise ActiveLocError(f"In {table.path}, the columns {titles} must all give the same unit.")
        stated = next(filter(None, units), None) or self._row_unit(first_row)
        if stated or self._is_ours:
            return stated or PIXEL
        # Programs that measure give positions in the image's own unit, and ImageJ titles them in capitals.
        is_from_program = self._is_measured or table.titles[self._layout[0]] == "X"
        if len(self._layout) == 2 and is_from_program and self._importer.is_calibrated():
            reason = "does not say whether it is in pixels, and the images are calibrated"
            return self._importer.ask_unit(table.path, reason)
        return self._importer.unit or PIXEL

    def _frame_ref(self, row: Row) -> FrameRef:
        table = self._table
        number = table.optional_whole_number(row, "frame")
        if "frame" not in row and "t" not in row:
            number = self._other_frame_number(row)
        t = table.optional_whole_number(row, "t")
        # Beside a point, z may be a position and not a plane's number.
        z = None if self._has_z_position(row) else table.optional_whole_number(row, "z")
        if "image" not in row:
            ref = named_after(table.path)
        elif not row["image"] and number is None and t is None:
            raise table.error("the row names no image")
        elif self._is_ours and row["image"]:
            return self._exported_frame(row["image"], number, t, z)
        else:
            ref = FrameRef(row["image"])
        if t is None and z is None:
            return ref._replace(number=number)
        return ref._replace(t=number if t is None else t, z=z, project_axes=True)

    def _other_frame_number(self, row: Row) -> int | None:
        """ImageJ's slices and Imaris's times count from 1. A time with a unit is no frame's number."""
        table = self._table
        if self._importer.frames.grid_shape.time == 1:
            return None
        if "slice" in row:
            return table.whole_number(row, "slice") - 1
        if "time" not in row or "image" in row:
            return None
        if column_key(table.titles["time"]) != "time" or table.number(row, "time") % 1:
            raise table.error(
                "its times are no frame numbers. Add a column titled frame, which counts from 0"
            )
        return table.whole_number(row, "time") - ("collection" in map(column_key, table.columns))

    def _exported_frame(self, name: str, number: int | None, t: int | None, z: int | None) -> FrameRef:
        """The name counts, as frame numbers change when files come and go, unless t or z has been edited."""
        frames = self._importer.frames
        if number is not None and 0 <= number < len(frames) and frames.name(number) == name:
            key = frames.key(number)
            edited = key._replace(t=key.t if t is None else t, z=key.z if z is None else z)
            if edited == key:
                return FrameRef(name)
            frame = frames.find(edited)
            if frame is None:
                raise self._table.error(f"the image of {name} has no frame at t={edited.t}, z={edited.z}")
            name = frames.name(frame)
        return FrameRef(name)

    def _has_z_position(self, row: Row) -> bool:
        if len(self._layout) > 2 or row.get("z", "").lower() in MISSING:
            return False
        is_length = split_title(self._table.titles["z"])[1] not in (None, PIXEL)
        has_unit = (self._row_unit(row) or self._importer.unit) not in (None, PIXEL)
        return is_length or has_unit or bool(self._table.number(row, "z") % 1)

    def _mark(self, row: Row, unit: LengthUnit) -> Mark:
        table = self._table
        numbers = [table.number(row, column) for column in self._layout]
        is_point = len(numbers) == 2
        mark = Mark.point(numbers[0], numbers[1]) if is_point else Mark(self._edges(numbers[:4]))
        mark.coordinates = Coordinates(unit.um)
        mark.label = self._label(row)
        mark.score = table.optional_number(row, "score")
        mark.unsure = self._is_unsure(row)
        mark.predicted = row.get("origin", "").lower() == "predicted"
        mark.track = self._track(row, "track")
        mark.mother = self._track(row, "mother_track")
        mark.z_extent = (numbers[4], numbers[5]) if len(numbers) == 6 else self._z_extent(row)
        return mark

    def _edges(self, numbers: list[float]) -> Edges:
        x_min, y_min, x_max, y_max = numbers
        if self._layout == _CORNER_AND_SIZE:
            x_min, y_min, x_max, y_max = from_corner(*numbers)
        elif self._layout == _CENTRE_AND_SIZE:
            x_min, y_min, x_max, y_max = from_centre(*numbers)
        if x_max <= x_min or y_max <= y_min:
            raise self._table.error(
                f"a box needs x_min < x_max and y_min < y_max, not {x_min:g}, {y_min:g}, {x_max:g}, {y_max:g}"
            )
        return x_min, y_min, x_max, y_max

    def _z_extent(self, row: Row) -> tuple[float, float] | None:
        if self._has_z_position(row):
            z = self._table.number(row, "z")
            return z, z
        z_min = self._table.optional_number(row, "z_min")
        z_max = self._table.optional_number(row, "z_max")
        if z_min is None and z_max is None:
            return None
        if z_min is None or z_max is None or z_max <= z_min:
            raise self._table.error("a box needs z_min < z_max, or neither")
        return z_min, z_max

    def _label(self, row: Row) -> str:
        label = row.get("label", "")
        # Beside a column of classes, a number under `label` is the object's or the class's.
        if "class" in row and (not label or label.isdecimal()):
            label = row["class"]
        is_typed = not self._is_ours and len(label) > 1  # by hand, in any case
        return self._spellings.setdefault(" ".join(label.casefold().split()), label) if is_typed else label

    def _track(self, row: Row, column: str) -> int | None:
        track = self._table.optional_whole_number(row, column)
        return None if track == NO_TRACK and not self._is_ours else track

    def _is_unsure(self, row: Row) -> bool:
        cell = row.get("unsure", "").lower()
        if cell in _NO or cell in _YES:
            return cell in _YES
        if not cell[0].isdigit():
            raise self._table.error(f"unsure is {cell[:60]!r}. Write 1 or 0")
        return self._table.number(row, "unsure") != 0

    def _refuse_fractions(self, marks: list[Mark]) -> None:
        if any(mark.coordinates.unit_um or max(mark.edges) > 1.5 for mark in marks):
            return
        if any(edge % 1 for mark in marks for edge in mark.edges):
            raise ActiveLocError(
                f"{self._table.path} seems to give fractions of the image's size. A table must give pixels."
            )

    def _drop_object_numbers(self, placed: list[tuple[FrameRef, Mark]]) -> None:
        """In a table from a segmentation, `label` is each object's number and no class."""
        if "class" in self._table.columns or not all(mark.label.isdecimal() for _, mark in placed):
            return
        if len({(ref, mark.label) for ref, mark in placed}) < len(placed):
            return
        most_in_an_image = max(Counter(ref for ref, _ in placed).values())
        is_known = all(mark.label in self._importer.known_classes for _, mark in islice(placed, 100))
        is_likely = self._is_measured or self._importer.label or most_in_an_image > _MOST_NUMBERED_CLASSES
        if is_likely and not is_known:
            self._importer.note("The column of labels numbers the objects, and was not taken for classes.")
            for _, mark in placed:
                mark.label = None
