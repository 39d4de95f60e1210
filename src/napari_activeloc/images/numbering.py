"""Frame numbers for the pictures in a row of sources: by file, then position, time and z."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.layout import Layout
from napari_activeloc.images.limits import check_frame_count
from napari_activeloc.images.source import Header


class Grid(NamedTuple):
    """How many frames one source has along each axis."""

    positions: int = 1
    times: int = 1
    planes: int = 1
    projected: bool = False

    @classmethod
    def of(cls, header: Header, layout: Layout) -> Grid:
        projected = layout.z == "max" and header.size("Z") > 1
        return cls(header.size("P"), header.size("T"), 1 if projected else header.size("Z"), projected)


class Address(NamedTuple):
    source: int
    p: int
    t: int
    z: int


class Numbering:
    def __init__(self, names: Sequence[str], headers: Sequence[Header | None], layout: Layout) -> None:
        self._names, self._ordered = names, layout.ordered
        grids = {header: Grid.of(header, layout) if header else Grid() for header in set(headers)}
        self.grids = [grids[header] for header in headers]
        self._starts = [0, *accumulate(p * t * z for p, t, z, _ in self.grids)]
        check_frame_count(self._starts[-1])

    def __len__(self) -> int:
        return self._starts[-1]

    def address(self, frame: int) -> Address:
        if not hasattr(frame, "__index__") or not 0 <= frame < len(self):
            raise ActiveLocError(f"There is no frame {frame!r}: frames are numbered 0 to {len(self) - 1}.")
        source = bisect_right(self._starts, frame) - 1
        grid = self.grids[source]
        moment, z = divmod(operator.index(frame) - self._starts[source], grid.planes)
        return Address(source, *divmod(moment, grid.times), z)

    def frame(self, address: Address) -> int | None:
        source, p, t, z = address
        positions, times, planes, _ = self.grids[source]
        if 0 <= p < positions and 0 <= t < times and 0 <= z < planes:
            return int(self._starts[source] + (p * times + t) * planes + z)
        return None

    def planes(self, frame: int) -> range:
        source, _, _, z = self.address(frame)
        return range(frame - z, frame - z + self.grids[source].planes)

    def sequence(self, frame: int) -> range:
        source, _, t, z = self.address(frame)
        positions, times, planes, _ = self.grids[source]
        if self._ordered and positions == times == 1:
            run = bisect_right(self._run_starts, source)
            first, end = self._run_starts[run - 1 : run + 1]
            return range(self._starts[first] + z, self._starts[end], planes)
        if self._ordered is False:
            return range(frame, frame + 1)
        return range(frame - t * planes, frame + (times - t - 1) * planes + 1, planes)

    @cached_property
    def _run_starts(self) -> list[int]:
        """Where each run of like files in one folder begins. One file to a folder is one run of them all."""
        folders = [name.rpartition("/")[0] for name in self._names]
        if len(set(folders)) == len(folders):
            folders = [""] * len(folders)
        runs = groupby(zip(folders, self.grids, strict=True))
        return [0, *accumulate(len(list(run)) for _, run in runs)]
