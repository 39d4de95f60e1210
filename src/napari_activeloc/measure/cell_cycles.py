"""The time from one division to the next."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from napari_activeloc.images import Frames


class Branch(NamedTuple):
    """One cell of a lineage, from its first frame to the one before it divides or is lost."""

    first_frame: int
    last_frame: int
    mother: int | None


class CellCycle(NamedTuple):
    """From a cell's first frame to its daughters' first."""

    track: int
    first_frame: int
    frames: int
    duration_s: float | None


def cell_cycles(branches: Mapping[int, Branch], frames: Frames) -> list[CellCycle]:
    ends = {each.mother: each.first_frame for each in branches.values()}
    cycles = []
    for track, (first, _, mother) in branches.items():
        if mother is not None and track in ends:
            start_s, end_s = (frames.info(frame).time_s for frame in (first, ends[track]))
            duration_s = None if start_s is None or end_s is None else end_s - start_s
            cycles.append(
                CellCycle(track, first, (ends[track] - first) // frames.sequence(first).step, duration_s)
            )
    return cycles
