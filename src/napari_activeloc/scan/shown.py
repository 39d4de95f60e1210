"""The proposals that a frame was shown with. They stay as they are while the user corrects it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import (
    SAME_PLACE,
    Box,
    Edges,
    as_edges,
    bounds_of,
    box_of_bounds,
    edges_of,
    overlaps_any,
)
from napari_activeloc.core.regions import centred_in, covers
from napari_activeloc.store.scan_store import ShownRecord, ShownRow


class Shown(NamedTuple):
    """One frame's proposals, without the imported ones."""

    boxes: list[Box]
    regions: list[Edges]
    """The parts of the frame that were shown."""
    marked: Mapping[str, int]
    """For each class that had a model, how many boxes the user had in the frame."""
    frame_size: tuple[int, int]

    def covers(self, region: Edges) -> bool:
        return covers(region, as_edges(self.regions))

    def leaves_open(self, boxes: Sequence[Box]) -> list[Box]:
        """Those of other proposals that lie where nothing was shown, or are of a class that was not."""
        in_view = centred_in(edges_of(boxes), as_edges(self.regions), self.frame_size)
        is_open = ~(in_view & np.array([box.label in self.marked for box in boxes], bool))
        return self.apart(list(compress(boxes, is_open)))

    def apart(self, boxes: Sequence[Box]) -> list[Box]:
        """Those that lie on none of the shown boxes of their class."""
        kept: list[Box] = []
        for label in dict.fromkeys(box.label for box in boxes):
            theirs = [box for box in boxes if box.label == label]
            ours = bounds_of(box for box in self.boxes if box.label == label)
            kept += compress(theirs, ~overlaps_any(bounds_of(theirs), ours, SAME_PLACE))
        return kept

    def of_classes(self, labels: set[str]) -> Shown:
        marked = {label: count for label, count in self.marked.items() if label in labels}
        return self._replace(boxes=[box for box in self.boxes if box.label in labels], marked=marked)

    def record(self, settings: str, class_names: Mapping[int, str]) -> ShownRecord:
        ids = {name: id for id, name in class_names.items()}
        rows = [ShownRow(ids[b.label], b.bounds, b.score, b.probability, b.id, b.track) for b in self.boxes]
        return ShownRecord(settings, self.regions, {ids[label]: n for label, n in self.marked.items()}, rows)


def read_shown(record: ShownRecord, class_names: Mapping[int, str], frame_size: tuple[int, int]) -> Shown:
    boxes = [
        box_of_bounds(
            bounds,
            class_names[class_id],
            score,
            probability=probability,
            id=id,
            track=track,
            origin="predicted",
        )
        for class_id, bounds, score, probability, id, track in record.rows
        if class_id in class_names
    ]
    marked = {class_names[id]: count for id, count in record.marked.items() if id in class_names}
    return Shown(boxes, record.regions, marked, frame_size)
