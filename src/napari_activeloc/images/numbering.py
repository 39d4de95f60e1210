"""Frame numbers for groups of files: by field of view, then time, then z."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.base import GridIndex
from napari_activeloc.images.grouping import FileGroup
from napari_activeloc.images.layout import Layout
from napari_activeloc.images.limits import check_frame_count
from napari_activeloc.images.source import Header


class Address(NamedTuple):
    """Where a frame's pixels are: a group of files, and the position, time and plane within it."""

    group: int
    p: int
    t: int
    z: int


class FrameBlock(NamedTuple):
    """How many frames one position of one group of files has. Their numbers are consecutive."""

    times: int
    planes: int
    """Frames at each time: 1 for a projection or a volume."""
    depth: int
    """Stored planes at each time."""


@dataclass(slots=True)
class _FieldFrames:
    """The frames of one field of view: one block, or a run of blocks of one time each."""

    start: int
    times: int
    planes: int


class Numbering:
    """Turns frame numbers into addresses and back, and knows which frames belong together."""

    def __init__(
        self, groups: Sequence[FileGroup], headers: Sequence[Sequence[Header]], layout: Layout
    ) -> None:
        """`headers` has one for each position of each group."""
        self._is_ordered = layout.ordered is not False
        check_frame_count(sum(map(len, headers)))
        self._first_blocks = [0, *accumulate(map(len, headers))]

        @cache
        def block_of(header: Header, file_planes: int) -> FrameBlock:
            depth = file_planes * header.size("Z")
            return FrameBlock(header.size("T"), depth if layout.z == "planes" else 1, depth)

        self._blocks: list[FrameBlock] = []
        self._fields: list[_FieldFrames] = []
        self._starts = [0]
        last_run = None
        for group, positions in zip(groups, headers, strict=True):
            for header in positions:
                block = block_of(header, len(group.planes))
                self._blocks.append(block)
                times, planes, depth = block
                is_one_moment = group.run is not None and len(positions) == times == 1
                run = (group.run, planes, layout.z == "max" and depth > 1) if is_one_moment else None
                if run is not None and run == last_run:
                    self._fields[-1].times += 1
                else:
                    self._fields.append(_FieldFrames(self._starts[-1], times, planes))
                last_run = run
                self._starts.append(self._starts[-1] + times * planes)
        check_frame_count(len(self))
        self._field_starts = [field.start for field in self._fields]
        self.grid_shape = GridIndex(
            len(self._fields),
            max(field.times for field in self._fields),
            max(block.depth for block in self._blocks),
        )

    def __len__(self) -> int:
        return self._starts[-1]

    def address(self, frame: int) -> Address:
        frame = self._checked(frame)
        number = bisect_right(self._starts, frame) - 1
        group = bisect_right(self._first_blocks, number) - 1
        t, z = divmod(frame - self._starts[number], self._blocks[number].planes)
        return Address(group, number - self._first_blocks[group], t, z)

    def frame(self, address: Address) -> int | None:
        number = self._first_blocks[address.group] + address.p
        if address.p < 0 or number >= self._first_blocks[address.group + 1]:
            return None
        block = self._blocks[number]
        if 0 <= address.t < block.times and 0 <= address.z < block.planes:
            return int(self._starts[number] + address.t * block.planes + address.z)
        return None

    def block(self, address: Address) -> FrameBlock:
        return self._blocks[self._first_blocks[address.group] + address.p]

    def grid_index(self, frame: int) -> GridIndex:
        frame = self._checked(frame)
        number = bisect_right(self._field_starts, frame) - 1
        field = self._fields[number]
        return GridIndex(number, *divmod(frame - field.start, field.planes))

    def frame_in_grid(self, index: GridIndex) -> int | None:
        if not 0 <= index.field < len(self._fields):
            return None
        field = self._fields[index.field]
        is_inside = 0 <= index.time < field.times and 0 <= index.z < field.planes
        return int(field.start + index.time * field.planes + index.z) if is_inside else None

    def planes(self, frame: int) -> range:
        number, _, z = self.grid_index(frame)
        return range(frame - z, frame - z + self._fields[number].planes)

    def times(self, frame: int) -> range:
        """The frames of this field and plane, whether or not they count as a sequence."""
        number, _, z = self.grid_index(frame)
        field = self._fields[number]
        first = field.start + z
        return range(first, first + (field.times - 1) * field.planes + 1, field.planes)

    def sequence(self, frame: int) -> range:
        times = self.times(frame)
        return times if self._is_ordered else range(frame, frame + 1)

    def _checked(self, frame: int) -> int:
        if not hasattr(frame, "__index__") or not 0 <= frame < len(self):
            raise ActiveLocError(f"There is no frame {frame!r}: frames are numbered 0 to {len(self) - 1}.")
        return operator.index(frame)
