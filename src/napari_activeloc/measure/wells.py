"""Which well, and which condition, each frame belongs to."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats import read_table
from napari_activeloc.store.project_store import ProjectStore

NO_CONDITION = "(no condition)"
_NOTE = "conditions"
_TITLES = {
    "well": ("well_id", "well_name", "folder", "file", "image", "sample"),
    "condition": ("treatment", "group", "compound"),
}


class Well(NamedTuple):
    name: str
    condition: str


def _words(name: str) -> str:
    """`B-03`, `b03` and `B3` are one well. Spaces at the ends make a match cover whole words."""
    name = unicodedata.normalize("NFKC", name)
    words = " ".join(re.sub(r"(?<!\d)0+(?=\d)", "", word) for word in re.findall(r"[^\W_]+", name.casefold()))
    return " " + re.sub(r"\b([a-z]) (?=\d+\b)", r"\1", words) + " "


class Wells:
    """Without a table, a well is a folder, or a file where there are no folders. Its condition is the folder
    above it or, if there is none, the well itself."""

    def __init__(self, store: ProjectStore) -> None:
        self._store = store

    def read_conditions(self, path: str | os.PathLike[str] | None) -> list[str]:
        """Use a table with the columns `well` and `condition`, or with None the folders again.

        A well is found as whole words in the images' paths. Returns the wells that no image belongs to.
        """
        conditions: dict[str, Well] = {}
        if path is not None:
            table, spellings = read_table(path, list(_TITLES), _TITLES), dict[str, str]()
            for row in table:
                if not _words(row["well"]).strip():
                    raise table.error("the row names no well")
                condition = " ".join(unicodedata.normalize("NFC", row["condition"]).split()) or NO_CONDITION
                well = Well(row["well"], spellings.setdefault(condition.lower(), condition))
                if conditions.setdefault(_words(well.name), well).condition != well.condition:
                    raise table.error(f"the well {well.name} has two conditions")
        found = {well.name for well in self._of_frames(list(conditions.values()))}
        if path is not None and not any(well.name in found for well in conditions.values()):
            example = self._store.frames.name(0)
            raise ActiveLocError(f"No well in {path} is part of an image's name, such as {example}.")
        with self._store.history.edit("set the conditions"):
            self._store.annotations.set_note(_NOTE, list(conditions.values()))
        return [well.name for well in conditions.values() if well.name not in found]

    def of_frames(self) -> list[Well]:
        """With `hide_names`, under numbers that do not follow the names' order."""
        wells = self._of_frames([Well(*row) for row in self._store.annotations.note(_NOTE) or []])
        if not self._store.settings.hide_names:
            return wells
        names, conditions = (_numbered(set(column)) for column in zip(*wells, strict=True))
        return [
            Well(f"well {names[name]}", f"condition {conditions[condition]}") for name, condition in wells
        ]

    def _of_frames(self, listed: list[Well]) -> list[Well]:
        frames, by_words = self._store.frames, {_words(well.name): well for well in listed}
        longest = max((len(words.split()) for words in by_words), default=0)

        @cache
        def well_of(file: str, position: int | None) -> Well:
            path = PurePosixPath(file or (frames.root.name if frames.root else "image"))
            suffix = "" if position is None else f" position {position + 1}"
            if not listed:
                place = path.parent if path.parent.name else path
                alone = path.parent.name or (path.name + suffix if not file else "all")
                return Well(f"{place}{suffix}", place.parent.as_posix() if place.parent.name else alone)
            words = _words(f"{path}{suffix}").split()
            for length in range(longest, 0, -1):
                runs = (f" {' '.join(words[at : at + length])} " for at in range(len(words)))
                if len(wells := {by_words[run] for run in runs if run in by_words}) > 1:
                    raise ActiveLocError(
                        f"{path} fits several wells: {', '.join(sorted(w.name for w in wells))}."
                    )
                if wells:
                    return wells.pop()
            return Well(f"{path}{suffix}", NO_CONDITION)

        return [
            well_of(frames.key(frame).file, frames.position(frame).get("P")) for frame in range(len(frames))
        ]


def _numbered(names: set[str]) -> dict[str, int]:
    shuffled = sorted(names, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
    return {name: number for number, name in enumerate(shuffled, 1)}
