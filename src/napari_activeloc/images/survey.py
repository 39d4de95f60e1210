"""Finding out which files hold more than one picture, while opening as few as is safe."""

from __future__ import annotations

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.images.folder_listing import TIFF_SUFFIXES, VENDOR_SUFFIXES, VIDEO_SUFFIXES
from napari_activeloc.images.readers import Readers, explaining_errors
from napari_activeloc.images.source_spec import StackHeader, Stamp, Survey, relative

logger = logging.getLogger(__name__)

_ANIMATION_SUFFIXES = (".png", ".apng", ".webp")
_ALWAYS_OPENED = (*VIDEO_SUFFIXES, *VENDOR_SUFFIXES, ".zarr")
_MANY_FILES = 500
"""Up to this many files of one kind are all opened, at about a millisecond each. More are sampled."""
_SAMPLED_FILES = 24
_SIZE_MARGIN = 1.5
"""A file this much larger than every sampled single picture may hold two, and is opened. A guess."""
_WITNESSES = 3
"""Among many files, so many stacks of one size in bytes and one header speak for the rest of that size."""


def stamp_of(path: str) -> Stamp:
    status = os.stat(path)  # noqa: PTH116  # making a Path takes longer than the call
    return status.st_size, status.st_mtime_ns


class Surveyor:
    """Reads the headers of files that may be stacks, unless an earlier survey of them still holds."""

    readers = Readers()
    stack_suffixes: tuple[str, ...] = TIFF_SUFFIXES + _ANIMATION_SUFFIXES
    """Of the files that may hold one picture or several."""

    def __init__(self, root: Path, is_lone: bool, earlier: Survey) -> None:
        self._root = root
        self._is_lone = is_lone
        self._prefix = str(root) + ("" if is_lone else os.sep)
        self._earlier = earlier
        self.survey = Survey({}, {})
        self._stacks_by_size: dict[int, list[StackHeader | None]] = defaultdict(list)

    def run(self, names: Sequence[str], progress: Progress) -> list[str]:
        """Fills `survey`. Returns the names without those that are read through another file."""
        suffixes = [name[name.rfind(".") :].lower() for name in names]
        single_up_to = {
            suffix: self._largest_single(
                [name for name, own in zip(names, suffixes, strict=True) if own == suffix]
            )
            for suffix, count in Counter(suffixes).items()
            if suffix in self.stack_suffixes and count > _MANY_FILES
        }
        kept = []
        companions: set[str] = set()
        for done, (name, suffix) in enumerate(zip(names, suffixes, strict=True)):
            if name in companions:
                continue
            kept.append(name)
            if self._is_lone or suffix in self.stack_suffixes or suffix in _ALWAYS_OPENED:
                if done % 1000 == 0:
                    progress(done / len(names))
                stack = self._stack_of(name, single_up_to.get(suffix), progress, done, len(names))
                if stack is not None:
                    self.survey.stacks[name] = stack
                    companions.update(stack.companions)
        return kept

    def _largest_single(self, names: list[str]) -> float | None:
        """The size in bytes up to which a file is taken for a single picture. 0 if a sample holds a stack."""
        # An odd step does not keep meeting the same channel of every field.
        step = (len(names) // _SAMPLED_FILES) | 1
        largest = 0
        for name in names[::step]:
            with suppress(UnreadableImageError), explaining_errors(name):
                if self._read_header(name, silent) is not None:
                    return 0
                largest = max(largest, stamp_of(self._prefix + name)[0])
        return _SIZE_MARGIN * largest

    def _stack_of(
        self, name: str, single_up_to: float | None, progress: Progress, done: int, total: int
    ) -> StackHeader | None:
        """A file that cannot be read now keeps the frames it had, each of which reports the cause."""
        stack = self._earlier.stacks.get(name)
        try:
            stamp = stamp_of(self._prefix + name)
        except OSError:
            if not self._is_lone:
                return stack
            with explaining_errors(self._prefix):
                raise
        lacks_positions = stack is not None and stack.positions is None and "P" in stack.axes
        if stamp == self._earlier.stamps.get(name) and not lacks_positions:
            self.survey.stamps[name] = stamp
            return stack
        size = stamp[0]
        if single_up_to is not None and stack is None and size <= single_up_to:
            return None
        alike = self._stacks_by_size[size] if single_up_to is not None else []
        if len(alike) == _WITNESSES and _all_alike(alike):
            stack = alike[0]
        else:
            progress(done / total)
            try:
                with explaining_errors(self._prefix + name):
                    stack = self._read_header(name, portion(progress, done / total, (done + 1) / total))
            except UnreadableImageError as error:
                if self._is_lone:
                    raise
                logger.info("%s", error)
                return stack
            alike.append(stack)
        self.survey.stamps[name] = stamp
        return stack

    def _read_header(self, name: str, progress: Progress) -> StackHeader | None:
        """None for a single picture that says nothing of its well."""
        path = self._root / name
        source, video = self.readers.open(path, None, progress)
        with closing(source):
            axes, shape, time_is_guessed = source.header
            positions = source.positions()
            companion_paths = source.companions()
        is_on_plate = any(position.plate for position in positions)
        if axes in ("YX", "YXC") and not self._is_lone and not is_on_plate:
            return None
        folder = name[: name.rfind("/") + 1]
        beside = (relative(other, path.resolve().parent) for other in companion_paths)
        return StackHeader(
            axes=axes,
            shape=shape,
            time_is_guessed=time_is_guessed,
            video=video,
            positions=positions,
            companions=sorted(folder + other for other in beside if other),
        )


def _all_alike(stacks: Sequence[StackHeader | None]) -> bool:
    """Whether the headers are equal, and hold nothing that belongs to one file alone."""
    first = stacks[0]
    if first is not None and (first.companions or any(position.well for position in first.positions or ())):
        return False
    return all(stack == first for stack in stacks)
