"""Guessing what each part of a set of like names means.

The names are the rows of a table whose columns are their parts. A column's role comes from its tag (`t`, `w`,
`Site`), from the values that it takes, and from the other columns. Where a part could mean two things, the
guess is the one that joins no files.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from napari_activeloc.images.layout import NameRole
from napari_activeloc.images.name_parts import REFERENCE_STAINS, NameToken
from napari_activeloc.images.plates import parse_well

_TAGS: dict[NameRole, tuple[str, ...]] = {
    "plate": ("plate",),
    "well": ("well",),
    "site": ("s", "site", "f", "fld", "field", "fov", "p", "pos", "position", "point", "xy", "tile", "scene"),
    "time": ("t", "time", "timepoint", "tp", "sk"),
    "z": ("z", "zstep", "slice", "plane"),
    "channel": ("c", "ch", "channel", "w", "wave", "wavelength"),
}
ROLE_OF_TAG = {tag: role for role, tags in _TAGS.items() for tag in tags}
_MOST_LETTERED_CHANNELS = 8
"""`c1` to `c40` count cells or clones. More would take in rare many-channel runs, and those too. A guess."""
_WAVELENGTHS_NM = range(340, 851)
_PLATE_ROWS = "abcdefghijklmnop"
_SERIAL_TAGS = ("", "img", "image")


class NameColumn:
    """The parts that stand at one place in a set of like names."""

    def __init__(self, texts: Sequence[str], in_folder: bool, classify: Callable[[str], NameToken]) -> None:
        self.texts = texts
        self.in_folder = in_folder
        self.tokens = [classify(text) for text in dict.fromkeys(texts)]
        """Each value once."""
        self.kind = self.tokens[0].kind
        self.tags = {token.tag for token in self.tokens}
        self.tag = self.tokens[0].tag if len(self.tags) == 1 else None
        self.varies = len(self.tokens) > 1

    @property
    def could_be_wells(self) -> bool:
        """`B3` and `b03` could be. `b3` is too often something else, and so is a lone row in lower case."""
        if self.kind != "counter" or not any(len(tag) == 1 and tag in _PLATE_ROWS for tag in self.tags):
            return False
        spelling = r"[A-Z]+\d\d?" if self.tag else r"[A-Z]+\d\d?|[a-z]+\d\d"
        return all(re.fullmatch(spelling, token.text) and parse_well(token.text) for token in self.tokens)

    @property
    def is_serial_number(self) -> bool:
        return self.kind == "counter" and self.tag in _SERIAL_TAGS and len(self.tokens) == len(self.texts) > 1

    def follows(self, other: NameColumn) -> bool:
        """Whether it varies, and only where the other does."""
        return self.varies and len(set(zip(other.texts, self.texts, strict=True))) == len(other.tokens)


class RoleGuess(NamedTuple):
    """A role for each column."""

    roles: Sequence[NameRole]
    time_is_tagged: bool = True
    """False if time is only a number that varies, in files that the user says are a time series."""


def guess_roles(columns: Sequence[NameColumn], example: str, ordered: bool) -> RoleGuess:
    """`example` is one of the files' names, without its folder."""
    well = _find_well(columns, example)
    roles = [_role_by_itself(column, len(columns)) for column in columns]
    if well is not None:
        roles[well] = "well"
        _refine_on_plate(columns, roles, well)
    _settle_dyes(columns, roles, has_well=well is not None)
    for at, column in enumerate(columns):
        if roles[at] != "time":
            continue
        if not column.varies:
            roles[at] = "ignore"
        elif column.in_folder and column.tag == "t" and well is None and "site" not in roles:
            roles[at] = "name"  # the folders T1 and T2 are as likely treatments
    if well is not None and "channel" in roles:
        _ignore_followers(columns, roles, "channel")
    if "time" in roles and (ordered or well is not None):
        _ignore_followers(columns, roles, "time")
    counter = _untagged_time(columns, roles) if ordered and "time" not in roles else None
    if counter is not None:
        roles[counter] = "time"
    if well is not None and well + 1 < len(columns) and "site" not in roles:
        following = columns[well + 1]
        is_number = following.kind == "counter" and following.tag == ""
        if roles[well + 1] == "name" and is_number and any(t.number in (0, 1) for t in following.tokens):
            roles[well + 1] = "site"  # B2_1, as Incucyte and plate readers write
    return RoleGuess(roles, time_is_tagged=counter is None)


def _role_by_itself(column: NameColumn, column_count: int) -> NameRole:
    if column.kind in ("channel", "dye"):
        return "channel"
    if column.kind == "timer":
        return "time"
    tag = column.tag or ""
    role = ROLE_OF_TAG.get(tag, "name")
    if role == "channel" and len(tag) == 1:
        numbers = [token.number or 0 for token in column.tokens]
        is_few = all(number <= _MOST_LETTERED_CHANNELS or number in _WAVELENGTHS_NM for number in numbers)
        is_well_number = tag == "w" and column.tokens[0].text[1:].startswith("0") and min(numbers) > 0
        return "channel" if is_few and not is_well_number and column_count > 1 else "name"
    return role


def _find_well(columns: Sequence[NameColumn], example: str) -> int | None:
    """The likeliest column. `C01` may also be a channel, `F01` a field and `P01` a plate or a position."""
    ranks = {}
    follows_tag = False
    for at, column in enumerate(columns):
        first = column.tokens[0].text
        if (
            (column.kind == "well" and parse_well(first))
            or column.tag == "well"
            or (column.tag == "w" and len(first) > 4 and at == 0)
        ):
            return at
        is_fiji_channel = len(first) == 2 and example.startswith(f"{first}-")
        is_channel = column.tag == "c" and (follows_tag or is_fiji_channel)
        if column.could_be_wells and not is_channel:
            ranks[at] = (column.tag is None, len(first) > 2, column.tag not in ROLE_OF_TAG, -at)
        elif not column.in_folder and ROLE_OF_TAG.get(column.tag or "") in ("time", "z", "site"):
            follows_tag = True
    return max(ranks, key=ranks.__getitem__, default=None)


def _refine_on_plate(columns: Sequence[NameColumn], roles: list[NameRole], well: int) -> None:
    """The conventions of plate imagers, which would be rash in other names."""
    is_opera = columns[well].tokens[0].text.startswith("r")
    wells = [parse_well(token.text) for token in columns[well].tokens]
    for at, column in enumerate(columns):
        if at == well:
            continue
        is_elsewhere = column.in_folder != columns[well].in_folder
        is_zero_based = any(token.number == 0 for token in column.tokens)
        if column.kind == "id" or column.tag == "seq":
            roles[at] = "ignore"
        elif is_elsewhere and all(wells) and [parse_well(token.text) for token in column.tokens] == wells:
            roles[at] = "name"  # the well again, in the name of a file in its folder
        elif column.tag == "p" and at < well:
            roles[at] = "plate"
        elif column.tag == "p" and is_opera:
            roles[at] = "z"
        elif column.tag == "d" and is_zero_based and "site" in roles[:at]:
            roles[at] = "channel"  # ArrayScan and EVOS: B02f00d0


def _settle_dyes(columns: Sequence[NameColumn], roles: list[NameRole], has_well: bool) -> None:
    """A dye's name is the channel only if nothing else is, and it cannot well be a condition."""
    counted = [column for column, role in zip(columns, roles, strict=True) if role == "channel"]
    counted = [column for column in counted if column.kind != "dye"]
    for at, column in enumerate(columns):
        if column.kind != "dye":
            continue
        if counted:
            roles[at] = "ignore" if column.follows(counted[0]) else "name"
        elif not has_well and not any(re.fullmatch(REFERENCE_STAINS, t.text, re.I) for t in column.tokens):
            roles[at] = "name"


def _ignore_followers(columns: Sequence[NameColumn], roles: list[NameRole], role: NameRole) -> None:
    """A part that only repeats the channel or the time, such as Yokogawa's action number, means nothing."""
    leader = columns[roles.index(role)]
    for at, column in enumerate(columns):
        if roles[at] == "name" and column.follows(leader):
            roles[at] = "ignore"


def _untagged_time(columns: Sequence[NameColumn], roles: Sequence[NameRole]) -> int | None:
    """The column that counts through a time series: the last that varies, if it is a number."""
    varying = [at for at, column in enumerate(columns) if column.varies]
    plain = [at for at in varying if roles[at] == "name"]
    if plain:
        is_number = all(token.number is not None for token in columns[plain[-1]].tokens)
        return plain[-1] if is_number else None
    # f001 or A01 may count frames too, unless the names have both a well and a site.
    lettered = [at for at in varying if roles[at] in ("well", "site") and len(columns[at].tag or "") == 1]
    return lettered[-1] if lettered and not {"well", "site"} <= set(roles) else None
