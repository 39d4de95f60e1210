"""Links between the rows of one sequence, the user's corrections to them, and divisions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from napari_activeloc.boxes import centres, holding, sizes_of
from napari_activeloc.tracking.association import LONGEST_GAP
from napari_activeloc.tracking.sightings import NOTHING, next_in_group, z_apart

_REACH = 1.0
"""How far a daughter may be from her mother, in the mother's widths and heights."""
_OFF_CENTRE = 0.35
"""How far the midpoint of two daughters may be from their mother."""


class Spot(NamedTuple):
    """Names the box at a place, so that what is said of it outlives small changes to the box."""

    time: int
    x: float
    y: float


Correction = Sequence[Spot]
"""A box and the one that it follows, or a box alone if it follows none."""


def chain_starts(previous: np.ndarray) -> np.ndarray:
    """For each row, the first row of its chain."""
    starts = np.where(previous == NOTHING, np.arange(len(previous)), previous)
    while not np.array_equal(further := starts[starts], starts):
        starts = further
    return starts


def row_at(rows: np.ndarray, spot: Spot) -> int | None:
    """The nearest of the boxes that contain the spot. `rows` are in order of time."""
    first, end = np.searchsorted(rows["time"], [spot.time, spot.time + 1])
    edges = rows["edges"][first:end]
    around = np.flatnonzero(holding(edges, spot[1:]))
    if not len(around):
        return None
    return int(first + around[np.hypot(*(centres(edges[around]) - spot[1:]).T).argmin()])


@dataclass
class Links:
    """For each row of a table in order of time, the one that it follows, or NOTHING."""

    previous: np.ndarray
    budded: np.ndarray
    """Whether it starts a track of its own, as a daughter of the row that it follows."""

    @classmethod
    def of_groups(cls, groups: np.ndarray) -> Self:
        following = next_in_group(groups, np.ones(len(groups), bool))
        previous = np.full(len(groups), NOTHING)
        previous[following[following != NOTHING]] = np.flatnonzero(following != NOTHING)
        return cls(previous, np.zeros(len(groups), bool))

    def correct(self, rows: np.ndarray, corrections: Sequence[Correction]) -> list[int]:
        """Returns the rows that the user has linked to an earlier one."""
        linked = []
        for ends in corrections:
            match [row_at(rows, spot) for spot in ends]:
                case [int(row)]:
                    self.previous[row] = NOTHING
                    self.budded[row] = False
                case [int(later), int(earlier)] if rows["time"][earlier] < rows["time"][later]:
                    self.previous[later] = NOTHING
                    self.budded[later] = ((self.previous == earlier) & ~self.budded).any()
                    self.previous[later] = earlier
                    linked.append(later)
        return linked

    def bud(self, mother: int, daughter: int) -> None:
        self.previous[daughter] = mother
        self.budded[daughter] = True

    def find_divisions(self, rows: np.ndarray, dividing: np.ndarray, made_up: np.ndarray) -> None:
        """Link each track that starts beside an earlier object. The masks are by row.

        It is a second daughter if that object is `dividing`, and the two lie on either side of her. If the
        object has no successor yet, it simply follows, since frames that were checked out of order may have
        given one object two numbers. But a number that is not `made_up` says that this is another object.
        """
        times = rows["time"].copy()
        places = centres(rows["edges"])
        sizes = sizes_of(rows["edges"])
        successors = np.full(len(rows), NOTHING)
        successors[self.previous[self.previous != NOTHING]] = np.flatnonzero(self.previous != NOTHING)
        has_divided = np.isin(np.arange(len(rows)), self.previous[self.budded])
        candidates = np.flatnonzero(dividing | (successors == NOTHING))
        candidate_times = times[candidates]
        starts = np.flatnonzero(self.previous == NOTHING)
        for row in starts.tolist():
            first, end = np.searchsorted(candidate_times, [times[row] - LONGEST_GAP - 1, times[row]])
            mothers = candidates[first:end]
            sisters = successors[mothers]
            is_alone = sisters == NOTHING
            distances = np.hypot(*((places[row] - places[mothers]) * 2 / (sizes[row] + sizes[mothers])).T)
            distances = np.hypot(distances, z_apart(rows["z"][row], rows["z"][mothers]))
            midpoints = (places[row] + places[sisters]) / 2
            off_centre = np.hypot(*((midpoints - places[mothers]) / sizes[mothers]).T)
            straddles = dividing[mothers] & (times[sisters] == times[row]) & (off_centre < _OFF_CENTRE)
            fits = (distances < _REACH) & ~has_divided[mothers] & (is_alone | straddles)
            if fits.any():
                mother = mothers[fits][distances[fits].argmin()]
                self.previous[row] = mother
                has_divided[mother] = successors[mother] != NOTHING
                self.budded[row] = has_divided[mother]
                successors[mother] = row
        self.previous[starts[~made_up[starts] & ~has_divided[self.previous[starts]]]] = NOTHING

    def objects(self) -> np.ndarray:
        """For each row, the first row of its object. At a division, one daughter carries the object on."""
        return chain_starts(np.where(self.budded, NOTHING, self.previous))

    def daughters(self) -> np.ndarray:
        """The rows at which a daughter starts."""
        return np.flatnonzero(np.isin(self.previous, self.previous[self.budded]))

    def unbranched(self) -> np.ndarray:
        """For each row, the first row of its chain, where every daughter starts a new one."""
        previous = self.previous.copy()
        previous[self.daughters()] = NOTHING
        return chain_starts(previous)

    def stays(self, rows: np.ndarray, kind: int, is_given: np.ndarray) -> list[list[int]]:
        """Runs of linked rows of one class, daughters included.

        `is_given` are the rows that the user has linked.
        """
        times = rows["time"].tolist()
        is_member = (rows["kind"] == kind).tolist()
        latest = [NOTHING] * len(rows)  # for each row, the nearest member in its past
        runs: dict[int, list[int]] = {}
        first: dict[int, int] = {}
        for row, before in enumerate(self.previous.tolist()):
            member = NOTHING if before == NOTHING else latest[before]
            if member not in (NOTHING, before) and times[row] - times[member] > LONGEST_GAP + 1:
                member = NOTHING
            latest[row] = row if is_member[row] else member
            if is_member[row]:
                first[row] = first.get(member, row)
                runs.setdefault(first[row], []).append(row)
        return [part for run in runs.values() for part in _parted_at_lapses(run, times, is_given)]


def _parted_at_lapses(run: list[int], times: list[int], is_given: np.ndarray) -> list[list[int]]:
    """A lapse is an oversight only if it is brief beside what lies around it.

    Otherwise a second event began.
    """
    pieces = [[run[0]]]
    for before, row in pairwise(run):
        if times[row] - times[before] > 1:
            pieces.append([])
        pieces[-1].append(row)
    parts = pieces[:1]
    for piece in pieces[1:]:
        lapse = times[piece[0]] - times[parts[-1][-1]] - 1
        longer = max(times[each[-1]] - times[each[0]] + 1 for each in (parts[-1], piece))
        if 2 * lapse < longer or is_given[piece[0]]:
            parts[-1] += piece
        else:
            parts.append(piece)
    return parts
