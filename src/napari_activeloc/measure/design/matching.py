"""Finding the row of the user's table that names each field of view."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images import FramePlace, Frames, GridIndex, parse_well

_WORD = re.compile(r"(?<![^\W_])\d+\.\d+(?= ?[^\W\d_]|%)[^\W_]*|[^\W_]+")
"""A decimal before a unit is one word. Any other point separates words, as it does in a file's name."""
_EXACT_PART = re.compile(r"^[-+]|[-+]$|\d\.\d")


class Listed(NamedTuple):
    """What a row of the table is matched by."""

    name: str
    scope: str
    """The plate or the experiment that it is in. Empty for any."""


class FieldOfView(NamedTuple):
    """A field of view, all of whose frames are in one well."""

    place: FramePlace
    path: str
    plate: str
    """A name that tells its plate from the others. Empty if there is only one."""
    words: str
    """What a row of the table is looked for in."""


def words(name: str) -> str:
    """`B-03`, `b03` and `B3` are one well, and `10 µM` is `10uM`. Spaces at the ends mark whole words."""
    found = (re.sub(r"(?<![\d.])0+(?=\d)", "", word) for word in _WORD.findall(_plain(name)))
    text = re.sub(r"\b([a-z]) (?=\d+\b)", r"\1", " ".join(found))
    return " " + re.sub(r"(?<=\d) (?=[pnum]m\b)", "", text) + " "


def well_words(name: str) -> str:
    """As `words`, and `r02c03` is `B3` too."""
    well = parse_well(name)
    return words(well.name if well else name)


def name_key(name: str) -> str:
    """Equal for two spellings of one name. Signs and decimals count, as in `+dox` and `-dox`."""
    return _plain(name).replace(" ", "") if _EXACT_PART.search(_plain(name)) else well_words(name)


def first_frame(frames: Frames, field: int) -> int:
    return frames.frame_in_grid(GridIndex(field, 0, 0)) or 0


def fields_of(frames: Frames) -> list[FieldOfView]:
    starts = [first_frame(frames, field) for field in range(frames.grid_shape.field)]
    places = [frames.place(frame) for frame in starts]
    paths = [frames.key(frame).file or (frames.root.name if frames.root else "image") for frame in starts]

    # Two files that each hold a position in B3 are two plates, unless the plates' names already differ.
    holders = defaultdict(set)
    position_names = defaultdict(set)
    for place, path in zip(places, paths, strict=True):
        if place.position is not None:
            holders[place.plate, place.well].add(path)
            position_names[path].add(words(place.position_name))
    files_are_plates = any(well and len(files) > 1 for (_, well), files in holders.items())
    plates = [
        path if files_are_plates and place.position is not None else place.plate or ""
        for place, path in zip(places, paths, strict=True)
    ]
    has_several_plates = len({plate for plate, place in zip(plates, places, strict=True) if place.well}) > 1

    fields = []
    for place, path, plate in zip(places, paths, plates, strict=True):
        text = words(path)
        if place.position is not None:
            # A set of files is read through the first, which is named after only one of its positions.
            for name in position_names[path] - {words("")}:
                text = text.replace(name, " ")
            text += words(f"position {place.position + 1} {place.position_name}")
        text += words(f"{place.plate or ''} {place.well or ''}")
        fields.append(FieldOfView(place, path, plate if has_several_plates else "", text))
    return fields


def match_rows(fields: Sequence[FieldOfView], listed: Sequence[Listed]) -> list[int | None]:
    """For each field, the number of the row whose name is the longest run of its words."""
    rows_by_words = defaultdict(list)
    for number, row in enumerate(listed):
        rows_by_words[well_words(row.name)].append(number)
    longest = max((len(each.split()) for each in rows_by_words), default=0)
    # A table of one plate need not spell it as the files do.
    scopes_matter = len({words(row.scope) for row in listed}) > 1 or any(field.plate for field in fields)
    uses = Counter(name_key(row.name) for row in listed)

    def fits(row: Listed, field: FieldOfView) -> bool:
        # A name may hold other parts that look like wells, such as the channel C01.
        on_plate = parse_well(row.name)
        if on_plate and field.place.well and on_plate.name != field.place.well:
            return False
        if _EXACT_PART.search(_plain(row.name)) and not _holds_exactly(field, row.name):
            return False
        needs_scope = row.scope and scopes_matter and (field.plate or uses[name_key(row.name)] > 1)
        return not needs_scope or _is_within(field, row.scope)

    def row_of(field: FieldOfView) -> int | None:
        own = field.words.split()
        for length in range(longest, 0, -1):
            runs = (f" {' '.join(own[at : at + length])} " for at in range(len(own)))
            rows = {row for run in runs for row in rows_by_words.get(run, ()) if fits(listed[row], field)}
            if len(rows) > 1:
                names = ", ".join(sorted(" ".join(listed[row][::-1]).strip() for row in rows))
                raise ActiveLocError(f"{field.path} fits several wells: {names}.")
            if rows:
                return rows.pop()
        return None

    return [row_of(field) for field in fields]


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).casefold().replace("μ", "u").replace("−", "-")
    return re.sub(r"(?<=\d),(?=\d)", ".", name.strip())


def _holds_exactly(field: FieldOfView, name: str) -> bool:
    def squeezed(text: str) -> str:
        return re.sub(r"[ _\\/]", "", _plain(text))

    return squeezed(name) in squeezed(f"{field.path} {field.place.position_name}")


def _is_within(field: FieldOfView, scope: str) -> bool:
    """`2`, `Plate 2` and `plate_02` all name the plate in `plate2/B03`."""

    def spelling(text: str) -> str:
        text = re.sub("plate|experiment|exp", " ", text.casefold())
        return words(re.sub(r"(?<=[^\W\d])(?=\d)", " _ ", text))

    own = field.plate or field.place.plate or field.place.folder
    return spelling(scope) in spelling(own) or (scope.isdigit() and spelling(f"p{scope}") == spelling(own))
