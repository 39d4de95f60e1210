"""What the user has said about one frame."""

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, Edges, as_edges, edges_of
from napari_activeloc.core.regions import common_regions
from napari_activeloc.core.working_area import EVERYWHERE, WorkingArea


class FrameWork(NamedTuple):
    """The boxes, rejections and checks of one frame."""

    boxes: list[Box]
    """The user's."""
    imported_predictions: list[Box]
    rejected: list[Box]
    checked: frozenset[str]
    """The classes for which every object in the frame is boxed."""
    regions: Mapping[str, list[Edges]]
    """By class, the checked regions, oldest first. Every object centred in one of them is boxed."""
    area: WorkingArea = EVERYWHERE
    """Checks say nothing about what lies outside it."""

    def objects(self, label: str) -> np.ndarray:
        """The edges of the user's boxes of one class, without those that are unsure or outside the area."""
        return edges_of(self.in_area(box for box in self.boxes if box.label == label and not box.unsure))

    def in_area(self, boxes: Iterable[Box]) -> list[Box]:
        boxes = list(boxes)
        return list(compress(boxes, self.area.holds(edges_of(boxes)))) if self.area.is_limited else boxes

    def checked_regions(self, label: str) -> np.ndarray:
        return as_edges(self.regions.get(label, []))

    def regions_checked_for(self, labels: Iterable[str]) -> list[Edges]:
        """What is checked for all these classes. Nothing, if the whole frame is."""
        regions = [self.regions.get(label, []) for label in labels if label not in self.checked]
        common = regions[0] if regions else []
        for other in regions[1:]:
            common = common if other == common else common_regions(common, other)
        return list(common)

    def has_marks(self, label: str) -> bool:
        """Whether the user has said anything about this class here."""
        if label in self.checked or label in self.regions:
            return True
        return any(box.label == label for box in self.boxes + self.rejected)


NO_WORK = FrameWork([], [], [], frozenset(), {})
