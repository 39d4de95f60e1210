"""Which well, and which condition, each frame belongs to."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats import read_table
from napari_activeloc.images import FramePlace, Frames, GridIndex, parse_well
from napari_activeloc.store.annotations import CONDITION
from napari_activeloc.store.project_store import ProjectStore

NO_CONDITION = "(no condition)"
_NOTE = "conditions"
_TYPED_NOTE = "typed conditions"
"""Conditions by the names of wells. Those of wells that hold a single field go with its picture instead."""
_PLATE_SHAPES = [(2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48)]
_TITLES = {
    "well": ("well_id", "well_name", "folder", "file", "image", "sample"),
    "condition": ("treatment", "group", "compound"),
    "plate": ("plate_id", "plate_name", "barcode"),
}


class Well(NamedTuple):
    """One repeat of a condition: a plate's well, a folder, a movie or an image."""

    name: str
    condition: str


class WellLocation(NamedTuple):
    """Where a well is drawn on a plate map. Row and column count from 0."""

    plate: str
    """Empty if the images have one plate, without a name."""
    row: int
    column: int


def plate_shape(locations: Collection[WellLocation]) -> tuple[int, int]:
    """(rows, columns) of the smallest usual plate that has these wells."""
    rows = max(each.row for each in locations) + 1
    columns = max(each.column for each in locations) + 1
    return next((each for each in _PLATE_SHAPES if each[0] >= rows and each[1] >= columns), (rows, columns))


def row_name(row: int) -> str:
    return "A" * (row // 26) + chr(ord("A") + row % 26)


class _ListedWell(NamedTuple):
    """A row of the user's table."""

    name: str
    condition: str
    plate: str = ""


class _FieldOfView(NamedTuple):
    """A field of view, all of whose frames are in one well."""

    place: FramePlace
    path: str
    plate: str
    """A name that tells its plate from the others. Empty if there is only one."""
    words: str
    """What a row of the table is looked for in."""


class Wells:
    """The wells of a project's frames, by `Frames.place` and the user's table of conditions.

    A well is a plate's well. Where there is none it is a folder, and where there are no folders an image, a
    movie or a position. Without a table its condition is the folder above it.
    """

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self._known: tuple[Frames, list[_FieldOfView]] | None = None

    def read_conditions(self, path: str | os.PathLike[str] | None, encoding: str | None = None) -> list[str]:
        """Use a table with the columns `well`, `condition` and perhaps `plate`. None drops the table.

        A well is a plate's well, or whole words in the images' paths. Returns the wells that have no image.
        """
        listed = [] if path is None else _read_listed_wells(path, encoding)
        found = set(_match_rows(self._fields(), listed))
        if path is not None and found <= {None}:
            example = self._store.frames.name(0)
            raise ActiveLocError(f"No well in {path} is part of an image's name, such as {example}.")
        with self._store.history.edit("set the conditions"):
            self._store.annotations.set_note(_NOTE, listed)
            self._store.annotations.set_note(_TYPED_NOTE, None)
            self._store.annotations.set_factor(CONDITION, {})
        return [f"{row.plate} {row.name}".strip() for row in listed if row not in found]

    def set_conditions(self, conditions: Mapping[str, str]) -> None:
        """Give some wells, by name, their conditions. The others keep theirs, and an empty one means none."""
        if self._store.settings.hide_names:
            raise ActiveLocError("Conditions cannot be changed while their names are hidden.")
        wells = self._of_fields()
        names = {_well_words(well.name): well.name for well in wells} | {w.name: w.name for w in wells}
        typed = {}
        # Wells that are each their own condition must not fix the spelling of what is typed.
        spellings = {well.condition.lower(): well.condition for well in wells if well.condition != well.name}
        for well, condition in conditions.items():
            name = names.get(str(well)) or names.get(_well_words(str(well)))
            if name is None:
                raise ActiveLocError(f"There is no well {well!r}. One of the wells is {wells[0].name}.")
            tidy = _tidy_condition(str(condition))
            typed[name] = spellings.setdefault(tidy.lower(), tidy)
        with self._store.history.edit("set the conditions"):
            self._store_typed(typed, wells)

    def listed(self) -> list[Well]:
        """Each well once."""
        return list(dict.fromkeys(self._shown_fields()))

    def conditions(self) -> list[str]:
        return sorted({well.condition for well in self._shown_fields()})

    def condition_named(self, name: str) -> str:
        """As it is spelt here, whatever the letter case."""
        conditions = self.conditions()
        spellings = {each.casefold(): each for each in conditions} | {each: each for each in conditions}
        tidy = _tidy_condition(str(name))
        found = spellings.get(tidy) or spellings.get(tidy.casefold())
        if found is None:
            raise ActiveLocError(f"There is no condition {name!r}. There are: {', '.join(conditions):.300}.")
        return found

    def plates(self) -> dict[str, str]:
        """The plate of each well, by `Well.name`."""
        return {
            well.name: field.plate for well, field in zip(self._shown_fields(), self._fields(), strict=True)
        }

    def of_frames(self) -> list[Well]:
        frames = self._store.frames
        wells = self._shown_fields()
        return [wells[frames.grid_index(frame).field] for frame in range(len(frames))]

    def locations(self) -> dict[str, WellLocation]:
        """By `Well.name`, for the wells that are on a plate. None is given while names are hidden."""
        if self._store.settings.hide_names:
            return {}
        return {
            well.name: WellLocation(field.plate or field.place.plate or "", *on_plate)
            for field, well in zip(self._fields(), self._of_fields(), strict=True)
            if (on_plate := parse_well(field.place.well or ""))
        }

    def _store_typed(self, typed: Mapping[str, str], wells: Sequence[Well]) -> None:
        """A well that is named after its one file must keep its condition when files are renamed."""
        store = self._store
        by_name = dict(store.annotations.note(_TYPED_NOTE) or {})
        by_frame = store.annotations.factor(CONDITION)
        for number, (field, well) in enumerate(zip(self._fields(), wells, strict=True)):
            if well.name not in typed:
                continue
            if field.place.well or field.place.folder:
                by_name[well.name] = typed[well.name]
            else:
                by_name.pop(well.name, None)
                by_frame[store.frame_index.register(_first_frame(store.frames, number))] = typed[well.name]
        store.annotations.set_note(_TYPED_NOTE, by_name)
        store.annotations.set_factor(CONDITION, by_frame)

    def _fields(self) -> list[_FieldOfView]:
        frames = self._store.frames
        if self._known is None or self._known[0] is not frames:
            self._known = frames, _fields_of(frames)
        return self._known[1]

    def _shown_fields(self) -> list[Well]:
        """With `hide_names`, under numbers that do not follow the names' order."""
        wells = self._of_fields()
        if not self._store.settings.hide_names:
            return wells
        names = _shuffled_numbers({well.name for well in wells})
        conditions = _shuffled_numbers({well.condition for well in wells})
        return [Well(f"well {names[w.name]}", f"condition {conditions[w.condition]}") for w in wells]

    def _of_fields(self) -> list[Well]:
        fields = self._fields()
        listed = [_ListedWell(*row) for row in self._store.annotations.note(_NOTE) or []]
        is_lone = self._store.frames.shape is not None
        wells = [_well_without_table(field, is_lone) for field in fields]
        if listed:
            rows = _match_rows(fields, listed)
            wells = [_well_with_table(*each) for each in zip(fields, wells, rows, strict=True)]
        typed = self._store.annotations.note(_TYPED_NOTE) or {}
        for id, condition in self._store.annotations.factor(CONDITION).items():
            if (frame := self._store.frame_index.number(id)) is not None:
                typed[wells[self._store.frames.grid_index(frame).field].name] = condition
        return [Well(well.name, typed.get(well.name, well.condition)) for well in wells]


def _tidy_condition(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split()) or NO_CONDITION


def _words(name: str) -> str:
    """`B-03`, `b03` and `B3` are one well. Spaces at the ends make a match cover whole words."""
    name = unicodedata.normalize("NFKC", name)
    words = " ".join(re.sub(r"(?<!\d)0+(?=\d)", "", word) for word in re.findall(r"[^\W_]+", name.casefold()))
    return " " + re.sub(r"\b([a-z]) (?=\d+\b)", r"\1", words) + " "


def _well_words(name: str) -> str:
    """As `_words`, and `r02c03` is `B3` too."""
    well = parse_well(name)
    return _words(well.name if well else name)


def _read_listed_wells(path: str | os.PathLike[str], encoding: str | None) -> list[_ListedWell]:
    table = read_table(path, ["well", "condition"], _TITLES, encoding=encoding)
    listed: dict[tuple[str, str], _ListedWell] = {}
    spellings: dict[str, str] = {}
    for row in table:
        if not _words(row["well"]).strip():
            raise table.error("the row names no well")
        condition = _tidy_condition(row["condition"])
        well = _ListedWell(
            row["well"], spellings.setdefault(condition.lower(), condition), row.get("plate", "")
        )
        if listed.setdefault((_words(well.plate), _well_words(well.name)), well).condition != well.condition:
            raise table.error(f"the well {well.name} has two conditions")
    return list(listed.values())


def _first_frame(frames: Frames, field: int) -> int:
    return frames.frame_in_grid(GridIndex(field, 0, 0)) or 0


def _fields_of(frames: Frames) -> list[_FieldOfView]:
    starts = [_first_frame(frames, field) for field in range(frames.grid_shape.field)]
    places = [frames.place(frame) for frame in starts]
    paths = [frames.key(frame).file or (frames.root.name if frames.root else "image") for frame in starts]

    # Two files that each hold a position in B3 are two plates, unless the plates' names already differ.
    holders = defaultdict(set)
    position_names = defaultdict(set)
    for place, path in zip(places, paths, strict=True):
        if place.position is not None:
            holders[place.plate, place.well].add(path)
            position_names[path].add(_words(place.position_name))
    files_are_plates = any(well and len(files) > 1 for (_, well), files in holders.items())
    plates = [
        path if files_are_plates and place.position is not None else place.plate or ""
        for place, path in zip(places, paths, strict=True)
    ]
    has_several_plates = len({plate for plate, place in zip(plates, places, strict=True) if place.well}) > 1

    fields = []
    for place, path, plate in zip(places, paths, plates, strict=True):
        words = _words(path)
        if place.position is not None:
            # A set of files is read through the first, which is named after only one of its positions.
            for name in position_names[path] - {_words("")}:
                words = words.replace(name, " ")
            words += _words(f"position {place.position + 1} {place.position_name}")
        words += _words(f"{place.plate or ''} {place.well or ''}")
        fields.append(_FieldOfView(place, path, plate if has_several_plates else "", words))
    return fields


def _match_rows(fields: Sequence[_FieldOfView], listed: Sequence[_ListedWell]) -> list[_ListedWell | None]:
    """For each field the row whose well is the longest run of its words."""
    rows_by_words = defaultdict(list)
    for row in listed:
        rows_by_words[_well_words(row.name)].append(row)
    longest = max((len(words.split()) for words in rows_by_words), default=0)
    # A table of one plate need not spell it as the files do.
    plates_matter = len({_words(row.plate) for row in listed}) > 1 or any(field.plate for field in fields)

    def fits(row: _ListedWell, field: _FieldOfView) -> bool:
        # A name may hold other parts that look like wells, such as the channel C01.
        on_plate = parse_well(row.name)
        if on_plate and field.place.well and on_plate.name != field.place.well:
            return False
        return not (row.plate and plates_matter) or _is_on_plate(field, row.plate)

    def row_of(field: _FieldOfView) -> _ListedWell | None:
        words = field.words.split()
        for length in range(longest, 0, -1):
            runs = (f" {' '.join(words[at : at + length])} " for at in range(len(words)))
            rows = {row for run in runs for row in rows_by_words.get(run, ()) if fits(row, field)}
            if len(rows) > 1:
                names = ", ".join(sorted(f"{row.plate} {row.name}".strip() for row in rows))
                raise ActiveLocError(f"{field.path} fits several wells: {names}.")
            if rows:
                return rows.pop()
        return None

    return [row_of(field) for field in fields]


def _is_on_plate(field: _FieldOfView, plate: str) -> bool:
    """`2`, `Plate 2` and `plate_02` all name the plate in `plate2/B03`."""

    def spelling(text: str) -> str:
        return _words(re.sub(r"(?<=[^\W\d])(?=\d)", " _ ", text.casefold().replace("plate", " ")))

    own = field.plate or field.place.plate or field.place.folder
    return spelling(plate) in spelling(own) or (plate.isdigit() and spelling(f"p{plate}") == spelling(own))


def _well_without_table(field: _FieldOfView, is_lone: bool) -> Well:
    place = field.place
    folders = place.folder.split("/") if place.folder else []
    if place.well:
        name = f"{field.plate}/{place.well}" if field.plate else place.well
        own = next(
            (at for at, folder in enumerate(folders) if _words(place.well) in _well_words(folder)), None
        )
        if own is None:
            return Well(name, place.folder or (name if is_lone else "all"))
        return Well("/".join(folders[: own + 1]) if not field.plate else name, "/".join(folders[: own or 1]))
    position = "" if place.position is None else f" position {place.position + 1}"
    if not folders:
        name = place.sample + position
        return Well(name, name if is_lone else "all")
    return Well(place.folder + position, "/".join(folders[:-1] or folders))


def _well_with_table(field: _FieldOfView, own: Well, row: _ListedWell | None) -> Well:
    """The row is the well, except that one row for `B3` serves that well of every plate."""
    if row is None:
        return Well(own.name, NO_CONDITION)
    return Well(f"{field.plate}/{row.name}" if field.plate else row.name, row.condition)


def _shuffled_numbers(names: set[str]) -> dict[str, int]:
    shuffled = sorted(names, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
    return {name: number for number, name in enumerate(shuffled, 1)}
