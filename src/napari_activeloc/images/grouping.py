"""Which files are the channels and planes of one picture, and which pictures follow each other in time."""

from __future__ import annotations

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images.layout import Layout
from napari_activeloc.images.name_parts import channel_label
from napari_activeloc.images.names import NamedFile, NamedIndex, NamePart, read_names
from napari_activeloc.images.source import Header, SourceSet

logger = logging.getLogger(__name__)

_CHECKED_GROUPS = 3
_CHECKED_FILES = 4
"""So many files of so many groups are opened, to see that what the names join does fit together."""
_LONGEST_STEP = 10
"""Time points that are uneven and all further apart than this are samples of a movie, not one. A guess."""


@dataclass(slots=True)
class FileGroup:
    """The files of one field at one time. Most groups are one file, which may hold times of its own."""

    planes: Sequence[Sequence[int | None]]
    """Source numbers by z and channel. None for a channel that was not taken."""
    first: int
    named: NamedFile
    channel_labels: tuple[str, ...] = ()
    run: Hashable | None = None
    """Neighbouring groups with the same run are a sequence."""
    intervals: int | None = None
    """How many frame intervals into its sequence it is, by its name."""
    clock_s: float | None = None
    """How many seconds into its sequence it is, by its name."""

    @property
    def is_joined(self) -> bool:
        return len(self.planes) > 1 or len(self.planes[0]) > 1


class Grouping(NamedTuple):
    """The groups in the order of their frames, and how the names were read."""

    groups: list[FileGroup]
    name_parts: list[NamePart]
    has_named_times: bool = False
    """Whether the names make some files the times of one field."""


def group_files(sources: SourceSet, layout: Layout) -> Grouping:
    if sources.lone:
        name = sources.title(0) if sources.root else ""
        return Grouping([FileGroup([[0]], 0, read_names([name], join=False).files[0])], [])
    is_ordered = bool(layout.ordered)
    files, parts = read_names(sources.names, layout.names, is_ordered)
    groups = _join(files, sources.headers, layout.axes)
    if layout.names is None and not _fit_together(groups, sources):
        logger.info("The files are named like channels or planes, but do not fit together.")
        files, parts = read_names(sources.names, None, is_ordered, join=False)
        groups = _join(files, sources.headers, layout.axes)
    _assign_runs(groups, layout)
    groups = _in_frame_order(groups, sources.keeps_order, is_ordered)
    assign_times(groups)
    return Grouping(groups, parts, any(len(run) > 1 and _is_timed(run[0]) for run in _runs(groups)))


def _is_timed(group: FileGroup) -> bool:
    return group.named.time is not None and group.named.time_is_tagged


def _join(files: Sequence[NamedFile], headers: Sequence[Header | None], axes: str | None) -> list[FileGroup]:
    """Groups in the order of their first files."""
    moments = _moments(files, headers, axes)
    # A channel is one that was taken together with another somewhere. A field that lacks it has it blank.
    together: dict[str | None, set[NamedIndex]] = defaultdict(set)
    for taken in {
        frozenset(files[number].channel for number in moment) for moment in moments if len(moment) > 1
    }:
        channels = {channel for channel in taken if channel}
        if len(channels) > 1:
            together[_channel_family(min(channels))] |= channels
    columns_with: dict[NamedIndex | None, tuple[Sequence[NamedIndex | None], tuple[str, ...]]] = {}
    for channels in together.values():
        in_order = sorted(channels)
        labels = tuple(channel_label(channel.token.text) for channel in in_order)
        columns_with |= dict.fromkeys(in_order, (in_order, labels))

    groups = []
    for moment in moments:
        named = files[moment[0]]
        if len(moment) == 1 and named.channel not in columns_with:
            groups.append(FileGroup((moment,), moment[0], named))
            continue
        columns, labels = columns_with.get(named.channel, ([named.channel], ()))
        cells = {(files[number].z, files[number].channel): number for number in moment}
        depths: Sequence[NamedIndex | None] = sorted({z for z, _ in cells if z}) if named.z else [None]
        planes = tuple([tuple([cells.get((z, channel)) for channel in columns]) for z in depths])
        first = first_file(planes[0])
        groups.append(FileGroup(planes, first, files[first], labels))
    return groups


def _moments(
    files: Sequence[NamedFile], headers: Sequence[Header | None], axes: str | None
) -> list[tuple[int, ...]]:
    """The numbers of the files of each field at each time, which differ only in plane and channel."""
    # Tuples, which the garbage collector soon stops visiting: a large plate has very many.
    numbers: dict[Hashable, tuple[int, ...]] = {}
    for number, (file, header) in enumerate(zip(files, headers, strict=True)):
        has_own_planes = header is not None and "Z" in header.axes + (axes or "")
        depth = file.z if has_own_planes else file.z is None
        key = file.field, file.time, header, depth, _channel_family(file.channel)
        numbers[key] = (*numbers.get(key, ()), number)
    moments = []
    for alike in numbers.values():
        if len(alike) == 1 or len({(files[number].z, files[number].channel) for number in alike}) == len(
            alike
        ):
            moments.append(alike)
        else:  # such as a.tif beside a.png
            moments += [(number,) for number in alike]
    return moments


def first_file(channels: Sequence[int | None]) -> int:
    """The source that stands for one plane of a group."""
    return next(number for number in channels if number is not None)


def _channel_family(channel: NamedIndex | None) -> str | None:
    """Files are joined only with those that name their channel in the same way."""
    return channel.token.tag if channel else None


def _fit_together(groups: Sequence[FileGroup], sources: SourceSet) -> bool:
    """False if the first joined groups are all pictures of several sizes, or photographs named `c1`, `c2`."""
    joined = [group for group in groups if group.is_joined][:_CHECKED_GROUPS]
    for group in joined:
        headers = []
        for number in [n for plane in group.planes for n in plane if n is not None][:_CHECKED_FILES]:
            with suppress(UnreadableImageError), sources.open(number) as source:
                headers.append(source.header)
        is_lettered = len(_channel_family(group.named.channel) or "") == 1 and not group.named.well
        are_photographs = is_lettered and len(group.planes[0]) > 1 and any("C" in h.axes for h in headers)
        if len({(header.size("Y"), header.size("X")) for header in headers}) <= 1 and not are_photographs:
            return True
    return not joined


def folders_apart(folders: list[str]) -> list[str]:
    """Each folder is a sequence, unless each holds one picture: then they are one together."""
    return [""] * len(folders) if len(set(folders)) == len(folders) else folders


def _assign_runs(groups: Sequence[FileGroup], layout: Layout) -> None:
    if layout.ordered is False:
        return
    timed = [group for group in groups if _is_timed(group)]
    if layout.ordered or layout.names or _are_time_lapses(timed):
        for group in timed:
            group.run = group.named.field, group.named.z is None
    if layout.ordered:
        others = [group for group in groups if group.run is None]
        for group, folder in zip(
            others, folders_apart([group.named.folder for group in others]), strict=True
        ):
            group.run = folder, group.named.plate, group.named.well, group.named.site


def _are_time_lapses(groups: Sequence[FileGroup]) -> bool:
    numbers = defaultdict(set)
    for group in groups:
        assert group.named.time is not None
        token = group.named.time.token
        if group.named.well or token.kind != "counter":
            return True
        numbers[group.named.field].add(token.number or 0)
    steps = {later - earlier for field in numbers.values() for earlier, later in pairwise(sorted(field))}
    return len(steps) == 1 or min(steps, default=math.inf) <= _LONGEST_STEP


def _in_frame_order(groups: list[FileGroup], keeps_order: bool, is_ordered: bool) -> list[FileGroup]:
    """Each sequence together and in time. A list of files stays as it is, unless an instrument wrote them."""
    if keeps_order and not any(group.is_joined or _is_well_at_a_time(group.named) for group in groups):
        if not is_ordered:
            for run in _runs(groups):
                if run != sorted(run, key=_time_order):
                    for group in run:
                        group.run = None
        return groups
    runs: dict[Hashable, list[FileGroup]] = defaultdict(list)
    for group in groups:
        runs[group.first if group.run is None else group.run].append(group)
    return [group for run in runs.values() for group in sorted(run, key=_time_order)]


def _is_well_at_a_time(named: NamedFile) -> bool:
    return bool(named.well and named.time and named.time_is_tagged)


def _time_order(group: FileGroup) -> tuple[tuple[float, str], ...]:
    named = group.named
    return named.time.order if named.time and named.time_is_tagged else ()


def _runs(groups: Sequence[FileGroup]) -> list[list[FileGroup]]:
    return [list(members) for run, members in groupby(groups, lambda group: group.run) if run is not None]


def assign_times(groups: Sequence[FileGroup]) -> None:
    """From the numbers in the names, so that a missing file leaves a gap and shifts nothing."""
    timed = []
    for run in _runs(groups):
        found = [group.named.time.token.number for group in run if group.named.time]
        numbers = [number for number in found if number is not None]
        if len(numbers) == len(run) and all(earlier < later for earlier, later in pairwise(numbers)):
            timed.append((run, numbers))
    # The wells of a plate share a start and a step, even those that lack some time points.
    starts: dict[str | None, float] = {}
    tagged_step = 0
    for run, numbers in timed:
        named = run[0].named
        if named.well:
            starts[named.plate] = min(starts.get(named.plate, math.inf), numbers[0])
        if named.time_is_tagged:
            tagged_step = math.gcd(tagged_step, *(int(b - a) for a, b in pairwise(numbers)))
    for run, numbers in timed:
        named = run[0].named
        assert named.time is not None
        start = starts[named.plate] if _is_well_at_a_time(named) else numbers[0]
        step = tagged_step if named.time_is_tagged else _counter_step(numbers)
        for group, number in zip(run, numbers, strict=True):
            if named.time.token.kind != "counter":
                group.clock_s = number - start
            if step:
                group.intervals = round((number - start) / step)


def _counter_step(numbers: Sequence[float]) -> float | None:
    """The step of numbers that count frames, with a few missing. None for other numbers."""
    steps = Counter(later - earlier for earlier, later in pairwise(numbers))
    step = min(steps, default=None)
    if step is None or any(other % step for other in steps) or 2 * steps[step] < len(numbers) - 1:
        return None
    # A time of day jumps from 1259 to 1300 with nothing missing.
    jumps = [(earlier, later) for earlier, later in pairwise(numbers) if later - earlier > step]
    is_time_of_day = any(later - earlier == step + 40 and later % 100 < step for earlier, later in jumps)
    return None if is_time_of_day else step
