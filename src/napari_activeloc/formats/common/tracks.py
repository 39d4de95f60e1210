"""Tracks in other tools' terms: numbers that are unique in a file, and links from one box to the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_activeloc.formats.common.exporter import ExportFrame

NO_TRACK = -1
"""What MOT files, and many tables after them, write for a box in no track."""


class TrackNumbers:
    """A number for every box, in a file where one number means one object.

    A track keeps its own number, unless an earlier sequence in the file has it or it is `NO_TRACK`.
    """

    def __init__(self, items: Sequence[ExportFrame]) -> None:
        own = [box.track for item in items for box in item.boxes if box.track is not None]
        reserved = set(own)
        self._unused = (number for number in count(1) if number not in reserved)
        self._numbers: dict[Hashable, int] = {}
        self._taken = {NO_TRACK}
        self.made_up: set[int] = set()
        """The numbers given to boxes that have no track."""

    def of_boxes(self, item: ExportFrame) -> list[int]:
        numbers = []
        for box in item.boxes:
            if box.track is not None:
                numbers.append(self.of_track(item.sequence.start, box.track))
            else:
                numbers.append(next(self._unused))
                self.made_up.add(numbers[-1])
        return numbers

    def of_track(self, sequence_start: int, track: int) -> int:
        if (sequence_start, track) not in self._numbers:
            self._numbers[sequence_start, track] = next(self._unused) if track in self._taken else track
            self._taken.add(track)
        return self._numbers[sequence_start, track]


def tracks_from_links(
    nodes: Sequence[Hashable], links: Iterable[tuple[Hashable, Hashable]], given: Mapping[Hashable, int]
) -> tuple[dict[Hashable, int], dict[int, int]]:
    """Cuts a lineage into tracks, at each division or merge, and wherever the `given` number changes.

    `nodes` are in order of time. A track has the number given to its first node, if that is still free.
    Returns each node's track, and each daughter track's mother. A lone node with no number is in no track.
    """
    order = {node: index for index, node in enumerate(nodes)}
    parents: dict[Hashable, list[Hashable]] = {}
    child_counts: Counter[Hashable] = Counter()
    for link in dict.fromkeys(links):
        if link[0] != link[1] and link[0] in order and link[1] in order:
            parent, child = sorted(link, key=order.__getitem__)
            parents.setdefault(child, []).append(parent)
            child_counts[parent] += 1

    free = set(given.values())
    unused = count(max(free, default=0) + 1)
    tracks: dict[Hashable, int] = {}
    mothers: dict[int, int] = {}
    for node in nodes:
        before = parents.get(node, [])
        has_one_parent = len(before) == 1
        if has_one_parent and child_counts[before[0]] == 1 and given.get(before[0]) == given.get(node):
            tracks[node] = tracks[before[0]]
        elif before or child_counts[node] or node in given:
            tracks[node] = given[node] if given.get(node) in free else next(unused)
            free.discard(tracks[node])
            if has_one_parent:
                mothers[tracks[node]] = tracks[before[0]]
    return tracks, mothers
