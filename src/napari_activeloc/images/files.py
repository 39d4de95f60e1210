"""Image files as sources: remembering their headers, and keeping a few of them open."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.images.base import PassedOver
from napari_activeloc.images.readers import explaining_errors, printable
from napari_activeloc.images.source import PixelSource, SourceSet, StagePosition
from napari_activeloc.images.source_spec import SourceKind, Stamp
from napari_activeloc.images.survey import Surveyor, stamp_of

_OPEN_FILES = 4
"""More spare reopening when work jumps between stacks or videos, and hold more decoders. A guess."""


class FileSelection(NamedTuple):
    """The files that the user chose, before any is opened."""

    kind: SourceKind
    root: Path
    listed: list[str]
    """Every image file, as the source spec stores them."""
    names: list[str]
    """Those that are not passed over."""
    passed_over: list[PassedOver]


@dataclass
class _Slot:
    """Room for one open file."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    holds: tuple[int, Stamp] | None = None
    source: PixelSource | None = None

    def empty(self) -> None:
        if self.source is not None:
            self.source.close()
        self.holds = None
        self.source = None


class FileSet(SourceSet):
    """A lone file, a folder's files or a list of files."""

    root: Path

    def __init__(self, selection: FileSelection, surveyor: Surveyor, progress: Progress) -> None:
        self.selection = selection
        self.root = selection.root
        self.passed_over = selection.passed_over
        self.keeps_order = selection.kind == "list"
        self._readers = surveyor.readers
        is_lone = selection.kind == "file"
        self._prefix = str(self.root) + ("" if is_lone else os.sep)
        self._slots = [_Slot() for _ in range(_OPEN_FILES)]
        self.names = surveyor.run(selection.names, progress)
        self.survey = surveyor.survey
        stacks = self.survey.stacks
        self.headers = [stacks[name].header if name in stacks else None for name in self.names]

    def title(self, number: int) -> str:
        return printable(self.names[number] or self.root.name)

    def positions(self, number: int) -> Sequence[StagePosition]:
        stack = self.survey.stacks.get(self.names[number])
        return stack.positions or () if stack else ()

    def has_companions(self, number: int) -> bool:
        stack = self.survey.stacks.get(self.names[number])
        return stack is not None and bool(stack.companions)

    def is_video(self, number: int) -> bool:
        stack = self.survey.stacks.get(self.names[number])
        return stack is not None and stack.video is not None

    def version(self, number: int) -> Stamp:
        path = self._prefix + self.names[number]
        with explaining_errors(path):
            return stamp_of(path)

    @contextmanager
    def open(self, number: int) -> Iterator[PixelSource]:
        name = self.names[number]
        slot = self._slots[number % _OPEN_FILES]
        with slot.lock, explaining_errors(self._prefix + name):
            stamp = stamp_of(self._prefix + name)
            if slot.source is None or slot.holds != (number, stamp):
                slot.empty()
                stack = self.survey.stacks.get(name) if self.survey.stamps.get(name) == stamp else None
                slot.source, _ = self._readers.open(self.root / name, stack.video if stack else None, silent)
                slot.holds = number, stamp
            try:
                yield slot.source
            except BaseException:
                slot.empty()  # a reader that failed midway may have lost its place
                raise

    def close(self) -> None:
        for slot in self._slots:
            with slot.lock:
                slot.empty()
