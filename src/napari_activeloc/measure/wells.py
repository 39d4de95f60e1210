"""Which well, and which condition, each frame belongs to."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images import Frames, parse_well
from napari_activeloc.images.look import names_cases
from napari_activeloc.measure.design.design import PLATES, WELLS, Design
from napari_activeloc.measure.design.matching import (
    FieldOfView,
    fields_of,
    first_frame,
    match_rows,
    well_words,
)
from napari_activeloc.measure.design.roles import EXPERIMENT, PLATE, ROLES, Role, guess_roles, plural
from napari_activeloc.measure.design.samples import (
    ALL,
    FOLDER,
    NO_CONDITION,
    Condition,
    Sample,
    samples_by_path,
    samples_by_table,
    with_nesting,
    with_typed,
    without_false_plates,
)
from napari_activeloc.measure.design.table import NO_TABLE, ConditionTable, read_condition_table, tidy_text
from napari_activeloc.store.annotations import CONDITION
from napari_activeloc.store.project_store import ProjectStore

_TABLE = "conditions"
_TYPED = "typed conditions"
"""Conditions by the names of wells. Those of wells that hold a single field go with its picture instead."""
_ROLES = "roles"
_CONTROL = "control"
_REPEATS = "repeats"
_NOTES = (_TABLE, _TYPED, _ROLES, _CONTROL, _REPEATS)
_STORED_TABLE = TypeAdapter(ConditionTable)
_PLATE_SHAPES = [(2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48)]


class Well(NamedTuple):
    """One sample of a condition: a plate's well, a folder, a movie or an image."""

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


class _Understood(NamedTuple):
    """The design under one state of the user's notes."""

    state: tuple
    of_fields: list[Sample]
    design: Design


class Wells:
    """The wells of a project's frames, by `Frames.place` and the user's table of conditions.

    A well is a plate's well. Where there is none it is a folder, and where there are no folders an image, a
    movie or a position. Without a table its condition is the folder above it.
    """

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self._known: tuple[Frames, list[FieldOfView], list[Sample]] | None = None
        self._understood: _Understood | None = None

    @property
    def design(self) -> Design:
        """The factors, the control and the repeats. Its `sentence` says how they were understood."""
        return self._current().design

    def read_conditions(self, path: str | os.PathLike[str] | None, encoding: str | None = None) -> list[str]:
        """Use a CSV file or an Excel workbook, which holds a list or the grid of a plate. None drops it.

        A list has a column such as `well`, `file` or `mouse`, and every other column is a factor. A well is a
        plate's well, or whole words in the images' paths. Returns the wells that have no image.
        """
        table = NO_TABLE if path is None else read_condition_table(path, encoding)
        found = set(match_rows(self._fields(), table.listed))
        if path is not None and found <= {None}:
            example = self._store.frames.name(0)
            raise ActiveLocError(f"No well in {path} is part of an image's name, such as {example}.")
        with self._store.history.edit("set the conditions"):
            for name, value in {_TABLE: table, _TYPED: None, _ROLES: None}.items():
                self._store.annotations.set_note(name, value)
            self._store.annotations.set_factor(CONDITION, {})
        return [f"{row.scope} {row.name}".strip() for n, row in enumerate(table.listed) if n not in found]

    def set_conditions(self, conditions: Mapping[str, str]) -> None:
        """Give some wells, by name, their conditions. The others keep theirs, and an empty one means none."""
        self._require_names()
        samples = self._current().of_fields
        names = {well_words(each.name): each.name for each in samples} | {
            each.name: each.name for each in samples
        }
        typed = {}
        # Wells that are each their own condition must not fix the spelling of what is typed.
        named = [each.condition for each in samples if each.condition.name != each.name]
        spellings = {name.lower(): each.treatment for each in named for name in (each.name, each.treatment)}
        for well, condition in conditions.items():
            name = names.get(str(well)) or names.get(well_words(str(well)))
            if name is None:
                raise ActiveLocError(f"There is no well {well!r}. One of the wells is {samples[0].name}.")
            tidy = tidy_text(str(condition)) or NO_CONDITION
            typed[name] = spellings.setdefault(tidy.lower(), tidy)
        with self._store.history.edit("set the conditions"):
            self._store_typed(typed, samples)

    @property
    def columns(self) -> dict[str, Role]:
        """What each column of the table is taken for."""
        return {} if self._store.settings.hide_names else self._roles(self._table())

    def set_role(self, column: str, role: Role) -> None:
        """Correct what a column of the table means: one of "treatment", "dose", "group" (it has its own
        control), "batch" (it holds several conditions), "specimen" (it is in one) and "ignored".
        """
        self._require_names()
        titles = self._table().titles
        title = next((each for each in titles if each.casefold() == str(column).casefold()), None)
        if title is None:
            raise ActiveLocError(f"The table has no column {column!r}. It has: {', '.join(titles):.300}.")
        if role not in ROLES:
            raise ActiveLocError(f"A column's role is one of {', '.join(ROLES)}, not {role!r}.")
        with self._store.history.edit("set the meaning of a column"):
            self._store.annotations.set_note(
                _ROLES, {**(self._store.annotations.note(_ROLES) or {}), title: role}
            )

    def set_control(self, condition: str | None, repeats: str | None) -> None:
        """See `Counts.set_control`."""
        design = self.design
        notes = {_CONTROL: None if condition is None else self.condition_named(condition)}
        if repeats is not None:
            choices = {plural(design.sample_word): WELLS, PLATES: PLATES} | {
                n: n for n in design.repeat_choices
            }
            notes[_REPEATS] = choices.get(plural(str(repeats).casefold()))
            if notes[_REPEATS] is None:
                raise ActiveLocError(f"The repeats are one of {', '.join(choices)}, not {repeats!r}.")
        with self._store.history.edit("set the control"):
            for name, value in notes.items():
                self._store.annotations.set_note(name, value)

    def take_from(self, other: Wells) -> bool:
        """Use another experiment's conditions, unless the folders here name their own or a well has no match.

        Returns whether it did. The control and the repeats are taken in any case.
        """
        notes = {name: other._store.annotations.note(name) for name in _NOTES}
        by_path = self._by_path()
        table = other._table()
        has_own = any(
            each.condition.name not in (ALL, each.name) and PLATE not in each.condition.name.lower()
            for each in by_path
        )
        listed = (
            samples_by_table(self._fields(), by_path, table, other._roles(table)) if table.rows else by_path
        )
        typed = with_typed(listed, notes[_TYPED] or {})
        is_table_used = bool(table.rows) and any(each.condition.name != NO_CONDITION for each in listed)
        names_folders = is_table_used and not any(field.place.well for field in self._fields())
        fits = names_folders or (not has_own and (is_table_used or typed != listed))
        with self._store.history.edit("take the conditions"):
            for name in _NOTES if fits else (_CONTROL, _REPEATS):
                self._store.annotations.set_note(name, notes[name])
        return fits

    def listed(self) -> list[Well]:
        """Each well once."""
        return [Well(name, sample.condition.name) for name, sample in self.design.samples.items()]

    def conditions(self) -> list[str]:
        """With doses in order."""
        return list(self.design.conditions)

    def condition_named(self, name: str) -> str:
        """A condition or a treatment as it is spelt here, whatever the letter case."""
        names = [*self.design.conditions, *self.design.treatments]
        spellings = {each.casefold(): each for each in names} | {each: each for each in names}
        tidy = tidy_text(str(name)) or NO_CONDITION
        found = spellings.get(tidy) or spellings.get(tidy.casefold())
        if found is None:
            conditions = ", ".join(self.design.conditions)
            raise ActiveLocError(f"There is no condition {name!r}. There are: {conditions:.300}.")
        return found

    def plates(self) -> dict[str, str]:
        """The plate of each well, by `Well.name`."""
        return {
            each.name: field.plate
            for field, each in zip(self._fields(), self._current().of_fields, strict=True)
        }

    def of_frames(self) -> list[Well]:
        frames = self._store.frames
        wells = [Well(each.name, each.condition.name) for each in self._current().of_fields]
        return [wells[frames.grid_index(frame).field] for frame in range(len(frames))]

    def locations(self) -> dict[str, WellLocation]:
        """By `Well.name`, for the wells that are on a plate. None is given while names are hidden."""
        if self._store.settings.hide_names or self._has_cases():
            return {}
        return {
            sample.name: WellLocation(
                field.plate
                or sample.levels.get(EXPERIMENT)
                or sample.levels.get(FOLDER)
                or field.place.plate
                or "",
                *on_plate,
            )
            for field, sample in zip(self._fields(), self._current().of_fields, strict=True)
            if (on_plate := parse_well(field.place.well or ""))
        }

    def _require_names(self) -> None:
        if self._store.settings.hide_names:
            raise ActiveLocError("Conditions cannot be changed while their names are hidden.")

    def _store_typed(self, typed: Mapping[str, str], samples: Sequence[Sample]) -> None:
        """A well that is named after its one file must keep its condition when files are renamed."""
        store = self._store
        by_name = dict(store.annotations.note(_TYPED) or {})
        by_frame = store.annotations.factor(CONDITION)
        for number, (field, sample) in enumerate(zip(self._fields(), samples, strict=True)):
            if sample.name not in typed:
                continue
            if field.place.well or field.place.folder:
                by_name[sample.name] = typed[sample.name]
            else:
                by_name.pop(sample.name, None)
                by_frame[store.frame_index.register(first_frame(store.frames, number))] = typed[sample.name]
        store.annotations.set_note(_TYPED, by_name)
        store.annotations.set_factor(CONDITION, by_frame)

    def _fields(self) -> list[FieldOfView]:
        return self._of_paths()[1]

    def _by_path(self) -> list[Sample]:
        return self._of_paths()[2]

    def _of_paths(self) -> tuple[Frames, list[FieldOfView], list[Sample]]:
        frames = self._store.frames
        if self._known is None or self._known[0] is not frames:
            fields = fields_of(frames)
            self._known = frames, fields, samples_by_path(fields, is_lone=frames.shape is not None)
        return self._known

    def _table(self) -> ConditionTable:
        try:
            table = _STORED_TABLE.validate_python(self._store.annotations.note(_TABLE) or NO_TABLE)
        except ValidationError as error:
            raise self._store.database.damaged("its table of conditions cannot be read") from error
        if any(len(row) != 2 + len(table.titles) for row in table.rows):
            raise self._store.database.damaged("its table of conditions has rows of other lengths")
        return table

    def _roles(self, table: ConditionTable) -> dict[str, Role]:
        return guess_roles(table.titles, table.cells) | (self._store.annotations.note(_ROLES) or {})

    def _current(self) -> _Understood:
        store = self._store
        notes = {name: store.annotations.note(name) for name in _NOTES}
        by_frame = {
            store.frame_index.number(id): each for id, each in store.annotations.factor(CONDITION).items()
        }
        state = store.frames, store.settings.hide_names, notes, by_frame
        understood = self._understood
        if understood is not None and understood.state == state:
            return understood
        fields = self._fields()
        table = self._table()
        roles = self._roles(table)
        samples = samples_by_table(fields, self._by_path(), table, roles) if table.rows else self._by_path()
        typed = dict(notes[_TYPED] or {})
        for frame, condition in by_frame.items():
            if frame is not None:
                typed[samples[store.frames.grid_index(frame).field].name] = condition
        samples = with_nesting(fields, without_false_plates(with_typed(samples, typed)))
        if store.settings.hide_names:
            samples = _hidden(samples)
        of_paths: dict[str, Role] = {
            table.sample_word: "specimen",
            EXPERIMENT: "batch",
            FOLDER: "batch",
            PLATE: "batch",
        }
        design = Design(
            {sample.name: sample for sample in samples},
            self._sample_word(table),
            of_paths | roles,
            notes[_CONTROL],
            notes[_REPEATS],
        )
        understood = self._understood = _Understood(state, samples, design)
        return understood

    def _has_cases(self) -> bool:
        return names_cases((field.place for field in self._fields()), self._store.look)

    def _sample_word(self, table: ConditionTable) -> str:
        place = self._fields()[0].place
        if table.sample_word == "well" and place.well and self._has_cases():
            return "case"
        if place.well:
            return "well"
        if table.sample_word != "well":
            return table.sample_word
        if place.position is not None:
            return "position"
        if place.folder:
            return "folder"
        return "movie" if len(self._store.frames.sequence(0)) > 1 else "image"


def _hidden(samples: Sequence[Sample]) -> list[Sample]:
    """Under numbers that do not follow the names' order."""
    names = _shuffled_numbers({each.name for each in samples})
    conditions = _shuffled_numbers({each.condition.name for each in samples})
    return [
        replace(
            each,
            name=f"well {names[each.name]}",
            condition=Condition.of(f"condition {conditions[each.condition.name]}"),
        )
        for each in samples
    ]


def _shuffled_numbers(names: set[str]) -> dict[str, int]:
    shuffled = sorted(names, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
    return {name: number for number, name in enumerate(shuffled, 1)}
