"""What the names of files say: plate, well, site, time, z plane and channel.

Each path is cut into parts (`name_parts`). Paths of one pattern form a table, whose columns get a role each,
from the user or by a guess (`name_roles`). The work is done a column at a time, so a large plate is quick.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.layout import NameRole
from napari_activeloc.images.name_parts import NameToken, classify, split_name
from napari_activeloc.images.name_roles import ROLE_OF_TAG, NameColumn, RoleGuess, guess_roles
from napari_activeloc.images.plates import parse_well, well_at, well_name

_EXAMPLES = 5
_FIELD_ROLES: tuple[NameRole, ...] = ("name", "plate", "well", "row", "column", "site")
_SAMPLE_ROLES: tuple[NameRole, ...] = ("name", "plate", "well", "row", "column")


class NamePart(NamedTuple):
    """One part of the files' names, for a form that asks what it means."""

    examples: tuple[str, ...]
    """The first few of its values."""
    distinct: int
    role: NameRole


@dataclass(frozen=True, eq=False, slots=True)
class NamedIndex:
    """A time, plane or channel, as a name gives it. There is one object for each spelling."""

    order: tuple[tuple[float, str], ...]
    token: NameToken

    def __lt__(self, other: NamedIndex) -> bool:
        return (self.order, self.token.text) < (other.order, other.token.text)


class NamedFile(NamedTuple):
    """What one file's name says."""

    field: tuple[str, ...]
    """Equal for the files of one field of view."""
    plate: str | None
    well: str | None
    site: str | None
    time: NamedIndex | None
    time_is_tagged: bool
    z: NamedIndex | None
    channel: NamedIndex | None
    folder: str
    """As `FramePlace.folder`."""
    sample: str
    """The parts of the file's own name that the sites of a specimen share."""


class NameReading(NamedTuple):
    """An entry for each file, and the parts of the commonest pattern."""

    files: list[NamedFile]
    parts: list[NamePart]


def read_names(
    paths: Sequence[str], roles: Sequence[NameRole] | None = None, ordered: bool = False, join: bool = True
) -> NameReading:
    """`roles` is the user's `Layout.names`. Without `join`, no part is guessed to be a plane or a channel."""
    classify_once = cache(classify)
    index_of = cache(_named_index)
    files: dict[int, NamedFile] = {}
    tables = sorted(_name_tables(paths, classify_once), key=lambda table: len(table.rows), reverse=True)
    parts: list[NamePart] = []
    prefixes: dict[int, str] = {}
    for table in tables:
        if roles is not None and len(roles) == len(table.columns):
            guess = RoleGuess(roles)
            describes_table = len(parts) != len(roles)
        else:
            guess = guess_roles(table.columns, paths[table.rows[0]].rpartition("/")[2], ordered)
            if not join:
                guess = guess._replace(roles=["name" if r in ("z", "channel") else r for r in guess.roles])
            describes_table = not parts
        if describes_table:
            parts = [
                _name_part(column, role) for column, role in zip(table.columns, guess.roles, strict=True)
            ]
        files.update(zip(table.rows, table.read(guess, index_of), strict=True))
        prefixes.update(zip(table.rows, table.before_well(guess.roles), strict=False))
    if roles is not None and len(parts) != len(roles):
        raise ActiveLocError(
            f"The layout gives a meaning to {len(roles)} parts of a name, but {paths[tables[0].rows[0]]} "
            f"has {len(parts)}: {', '.join(part.examples[0] for part in parts)}."
        )
    in_order = [files[number] for number in range(len(paths))]
    return NameReading(_with_plates(in_order, prefixes), parts)


_SplitPath = tuple[int, str, tuple[str, ...]]
"""A path's number among all, its folder, and the parts of its folders and file."""


class _NameTable:
    """Paths of one pattern, as columns of parts."""

    def __init__(
        self, paths: Sequence[_SplitPath], suffix: str, classify: Callable[[str], NameToken]
    ) -> None:
        self._paths = paths
        self._suffix = suffix
        self._classify = classify
        self.rows = [number for number, _, _ in paths]
        self._folders = [folder for _, folder, _ in paths]
        in_folder = sum(len(split_name(name)[0]) for name in self._folders[0].split("/"))
        columns = ([parts[at] for _, _, parts in paths] for at in range(len(paths[0][2])))
        self.columns = [NameColumn(texts, at < in_folder, classify) for at, texts in enumerate(columns)]

    def split_by_tag(self) -> Iterator[_NameTable]:
        """`a_t1` and `a_z1` have one pattern but not one meaning."""
        for column in self.columns:
            if len(column.tags) > 1 and column.tags & ROLE_OF_TAG.keys() and not column.could_be_wells:
                by_tag = defaultdict(list)
                for path, text in zip(self._paths, column.texts, strict=True):
                    by_tag[self._classify(text).tag].append(path)
                for paths in by_tag.values():
                    yield from _NameTable(paths, self._suffix, self._classify).split_by_tag()
                return
        yield self

    def read(
        self, guess: RoleGuess, index_of: Callable[[tuple[str, ...]], NamedIndex]
    ) -> Iterator[NamedFile]:
        roles = guess.roles

        def values(wanted: NameRole, value_of: Callable[[tuple[str, ...]], object]) -> Iterable:
            chosen = [
                column.texts for column, role in zip(self.columns, roles, strict=True) if role == wanted
            ]
            return map(cache(value_of), zip(*chosen, strict=True)) if chosen else repeat(None)

        with_roles = list(zip(self.columns, roles, strict=True))
        field_parts = [column.texts for column, role in with_roles if role in _FIELD_ROLES]
        sample_parts = [c.texts for c, role in with_roles if role in _SAMPLE_ROLES and not c.in_folder]
        wells = values("well", lambda texts: well_name(" ".join(texts)))
        if "well" not in roles and ("row" in roles or "column" in roles):
            wells = map(cache(self._well_at), values("row", "".join), values("column", "".join))
        folder_of = cache(lambda folder: _plain_folder(folder, roles))
        return map(
            NamedFile,
            zip(*field_parts, [self._suffix] * len(self.rows), strict=True),
            values("plate", " ".join),
            wells,
            values("site", self._site),
            values("time", index_of),
            repeat(guess.time_is_tagged),
            values("z", index_of),
            values("channel", index_of),
            map(folder_of, self._folders),
            map("_".join, zip(*sample_parts, strict=True)) if sample_parts else repeat(""),
        )

    def before_well(self, roles: Sequence[NameRole]) -> Iterable[str]:
        """For each path, the parts that could name its plate. Nothing if there is no well."""
        well = next((at for at, role in enumerate(roles) if role in ("well", "row", "column")), 0)
        chosen = [
            column.texts
            for at, (column, role) in enumerate(zip(self.columns, roles, strict=True))
            if role == "plate" or (role == "name" and at < well and not column.is_serial_number)
        ]
        return map(" ".join, zip(*chosen, strict=True))

    def _site(self, texts: tuple[str, ...]) -> str:
        tokens = map(self._classify, texts)
        return " ".join(dict.fromkeys(str(t.number) if t.kind == "counter" else t.text for t in tokens))

    def _well_at(self, row: str | None, column: str | None) -> str:
        row_number = self._classify(row or "").number
        column_number = self._classify(column or "").number
        if column_number is None:
            well = None
        elif row_number is None:
            well = parse_well(f"{row}{column_number}")
        else:
            well = well_at(int(row_number) - 1, int(column_number) - 1)
        return well.name if well else " ".join(filter(None, (row, column)))


def _name_tables(paths: Sequence[str], classify: Callable[[str], NameToken]) -> Iterator[_NameTable]:
    @cache
    def split_folder(folder: str) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
        names = [split_name(name) for name in folder.split("/")]
        return tuple(part for parts, _ in names for part in parts), tuple(kinds for _, kinds in names)

    patterns = defaultdict(list)
    for number, path in enumerate(paths):
        folder, _, file = path.rpartition("/")
        folder_parts, folder_kinds = split_folder(folder)
        stem, _, suffix = file.rpartition(".")
        parts, kinds = split_name((stem or file).removesuffix(".ome"))
        patterns[folder_kinds, kinds, suffix].append((number, folder, folder_parts + parts))
    for (_, _, suffix), alike in patterns.items():
        yield from _NameTable(alike, suffix.lower(), classify).split_by_tag()


def _named_index(texts: tuple[str, ...]) -> NamedIndex:
    tokens = [classify(text) for text in texts]
    order = tuple((token.number, "") if token.number is not None else (0, token.text) for token in tokens)
    return NamedIndex(order, tokens[0] if len(tokens) == 1 else NameToken(" ".join(texts), "word"))


def _name_part(column: NameColumn, role: NameRole) -> NamePart:
    return NamePart(tuple(token.text for token in column.tokens[:_EXAMPLES]), len(column.tokens), role)


def _plain_folder(folder: str, roles: Sequence[NameRole]) -> str:
    names = []
    start = 0
    for name in folder.split("/"):
        parts, _ = split_name(name)
        kept = [part for part, role in zip(parts, roles[start:], strict=False) if role in _SAMPLE_ROLES]
        names.append(name if len(kept) == len(parts) else "_".join(kept))
        start += len(parts)
    return "/".join(filter(None, names))


def _with_plates(files: list[NamedFile], prefixes: dict[int, str]) -> list[NamedFile]:
    """If one well comes after several prefixes, as in `run1/B03` and `run2/B03`, those are plates."""
    places = {(file.well, prefixes.get(number)) for number, file in enumerate(files) if file.well}
    if len(places) == len({(file.well, file.plate) for file in files if file.well}):
        return files
    return [
        file._replace(plate=prefixes.get(number)) if file.well else file for number, file in enumerate(files)
    ]
