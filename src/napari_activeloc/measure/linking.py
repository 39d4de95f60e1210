"""Linking the boxes of one sequence over time, and finding tracks and events among the links."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_activeloc.boxes import centres, sizes_of

NOTHING = -1
LONGEST_GAP = 3
"""Frames that an object may go unseen."""
_REACH = 1.0
"""How far a box may be from where it was expected, in its widths and heights."""
_CLASS_CHANGE, _GAP_COST = 0.3, 0.15
_INERTIA = 0.6
_OFF_CENTRE = 0.35
"""How far the midpoint of two daughters may be from their mother."""


class Spots(NamedTuple):
    """A sequence's boxes, in order of time."""

    times: np.ndarray
    edges: np.ndarray
    kinds: np.ndarray


@dataclass
class Links:
    """For each spot, the one that it follows, or NOTHING."""

    previous: np.ndarray
    budded: np.ndarray
    """Whether it is a second daughter: another spot follows the same one."""

    def cut(self, spot: int) -> None:
        self.previous[spot], self.budded[spot] = NOTHING, False

    def join(self, earlier: int, later: int) -> None:
        self.cut(later)
        self.budded[later], self.previous[later] = (self.previous == earlier).any(), earlier

    def identities(self) -> np.ndarray:
        """A number for each object, from 0. At a division, the nearer daughter keeps it."""
        return self._numbered((self.previous == NOTHING) | self.budded)

    def tracks(self) -> tuple[np.ndarray, dict[int, int]]:
        """Each spot's track, where both daughters start their own, and the mother of each such track."""
        daughters = np.isin(self.previous, self.previous[self.budded])
        tracks = self._numbered((self.previous == NOTHING) | daughters)
        return tracks, dict(
            zip(tracks[daughters].tolist(), tracks[self.previous[daughters]].tolist(), strict=True)
        )

    def events(self, spots: Spots, kind: int) -> list[list[int]]:
        """Runs of linked spots of one class, daughters included. A short lapse does not end a run."""
        anchor, first = np.full(len(self.previous), NOTHING), dict[int, int]()
        events = defaultdict(list)
        for spot, before in enumerate(self.previous.tolist()):
            last = NOTHING if before == NOTHING else int(anchor[before])
            if last not in (NOTHING, before) and spots.times[spot] - spots.times[last] > LONGEST_GAP + 1:
                last = NOTHING
            anchor[spot] = last
            if spots.kinds[spot] == kind:
                anchor[spot], first[spot] = spot, first.get(last, spot)
                events[first[spot]].append(spot)
        return list(events.values())

    def _numbered(self, starts: np.ndarray) -> np.ndarray:
        numbers = np.cumsum(starts) - 1
        for spot in np.flatnonzero(~starts).tolist():
            numbers[spot] = numbers[self.previous[spot]]
        return numbers


def link(spots: Spots) -> Links:
    """Each box continues the nearest track that was heading its way. The best fits are settled first."""
    count, places, sizes = len(spots.times), centres(spots.edges), sizes_of(spots.edges)
    links, velocity = Links(np.full(count, NOTHING), np.zeros(count, bool)), np.zeros((count, 2))
    ends = np.empty(0, int)
    for now in np.split(np.arange(count), np.flatnonzero(np.diff(spots.times)) + 1) if count else []:
        ends = ends[spots.times[now[0]] - spots.times[ends] <= LONGEST_GAP + 1]
        elapsed = spots.times[now[0]] - spots.times[ends]
        expected = places[ends] + velocity[ends] * elapsed[:, None]
        rows, new = _near(expected, _REACH * sizes[ends].max(1, initial=0), places, now)
        old = ends[rows]
        distance = np.hypot(*((expected[rows] - places[new]) * 2 / (sizes[old] + sizes[new])).T)
        costs = distance + np.abs(np.log(sizes[old] / sizes[new])).mean(1) / 2
        costs += _CLASS_CHANGE * (spots.kinds[old] != spots.kinds[new]) + _GAP_COST * (elapsed[rows] - 1)
        order = np.argsort(costs, kind="stable")
        pairs = list(zip(old[order].tolist(), new[order].tolist(), distance[order].tolist(), strict=True))
        heirs: dict[int, int] = {}
        for before, spot, apart in pairs:
            if apart < _REACH and before not in heirs and links.previous[spot] == NOTHING:
                heirs[before], links.previous[spot] = spot, before
                step = (places[spot] - places[before]) / (spots.times[spot] - spots.times[before])
                velocity[spot] = _INERTIA * velocity[before] + (1 - _INERTIA) * step
        ends = np.r_[ends[~np.isin(ends, list(heirs))], now]
        for before, spot, _ in pairs:
            if before in heirs and links.previous[spot] == NOTHING:
                midpoint = (places[spot] + places[heirs[before]]) / 2
                if np.hypot(*((midpoint - places[before]) / sizes[before])) < _OFF_CENTRE:
                    links.previous[spot], links.budded[spot] = before, True
                    del heirs[before]
    return links


def _near(
    points: np.ndarray, radii: np.ndarray, places: np.ndarray, among: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a row of `points` and one of the spots `among` that lies within its radius."""
    found = KDTree(places[among]).query_ball_point(points, radii, return_sorted=True)
    return np.repeat(np.arange(len(points)), [len(some) for some in found]), among[
        [n for some in found for n in some]
    ]
