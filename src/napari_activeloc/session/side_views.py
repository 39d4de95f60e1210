"""A z stack seen from the side, through the pointer, so that objects above one another can be told apart."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image
from psygnal import Signal

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import whole_pixels
from napari_activeloc.images.crops import as_picture
from napari_activeloc.images.intensity import Levels, bands, levels_of
from napari_activeloc.session.box_styles import BoxStyles

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

_THICKNESS = 0.2
"""Of a cut on each side of the pointer, in object sides. More shows less noise and more neighbours."""
_LENGTH = 12
"""Of a cut at most, in object sides."""


class Cut(NamedTuple):
    """A picture with planes from top to bottom."""

    picture: Image.Image
    axis: int
    """0 if x runs across it, and 1 if y does."""
    start: int
    """Where it begins along that axis."""


class Mark(NamedTuple):
    """A box on a cut."""

    edges: Edges
    """In the picture's pixels."""
    colour: str


class SideViews:
    """Two cuts through one point. They are read in the background."""

    changed = Signal()

    def __init__(self, controller: ProjectController) -> None:
        self._controller = controller
        self._frames = controller.project.frames
        self._state = controller.state
        self._runner = controller.tasks.runner()
        self._levels: tuple[int, list[Levels]] | None = None
        self.point = (0.0, 0.0)
        self.cuts: list[Cut] = []
        self._state.frame_changed.connect(self._start_in_the_middle)
        self._state.boxes_changed.connect(self.changed.emit)

    @property
    def plane(self) -> int | None:
        return self._state.stack.plane

    def go_to_plane(self, plane: int) -> None:
        self._state.stack.go_to_plane(min(max(plane, 0), (self._state.stack.planes or 1) - 1))

    def point_at(self, x: float, y: float) -> None:
        """A point off the image leaves the cuts as they are, so that the pointer can travel to them."""
        state = self._state
        width, height = state.frame_size
        if state.frame is not None and (state.stack.planes or 1) > 1 and 0 <= x < width and 0 <= y < height:
            self._runner.run(partial(self._cut, state.frame, (x, y), state.object_side), self._take)

    def marks(self, cut: Cut) -> list[Mark]:
        """The boxes that the cut passes through."""
        state = self._state
        along, across = cut.axis, 1 - cut.axis

        def crossed(boxes: list[Box]) -> list[Box]:
            shown = (box for box in boxes if box.z_extent and box.label not in state.hidden_classes)
            return [box for box in shown if box.edges[across] <= self.point[across] <= box.edges[across + 2]]

        styles = BoxStyles(self._controller)
        marks = []
        for box, colour, *_ in styles.of_own(crossed(state.boxes)) + styles.of_proposals(
            crossed(state.proposals)
        ):
            left, right = (edge - cut.start for edge in box.edges[along::2])
            marks.append(Mark((left, box.z_min or 0, right, box.z_max or 0), colour))
        return marks

    def _start_in_the_middle(self) -> None:
        self._runner.cancel()
        self.cuts = []
        self.changed.emit()
        width, height = self._state.frame_size
        self.point_at(width / 2, height / 2)

    def _cut(
        self, frame: int, point: tuple[float, float], side: float, _: Progress
    ) -> tuple[tuple[float, float], list[Cut]]:
        with suppress(UnreadableImageError):
            info = self._frames.info(frame)
            size = np.array([info.width, info.height])
            length = np.minimum(_LENGTH * side, size)
            corner = np.clip(np.subtract(point, length / 2), 0, size - length)
            region = whole_pixels((*corner.tolist(), *(corner + length).tolist()))
            volume = self._frames.read(frame, region)
            if self._levels is None or self._levels[0] != frame:
                self._levels = frame, [levels_of(band) for band in bands(volume.max(0))]
            cuts = []
            for axis in (0, 1):
                middle = point[1 - axis] - region[1 - axis]
                first = max(int(middle - _THICKNESS * side), 0)
                slab = np.moveaxis(volume, 1 + axis, 0)[first : int(middle + _THICKNESS * side) + 1]
                cuts.append(Cut(as_picture(slab.max(0), self._levels[1]), axis, region[axis]))
            return point, cuts
        return point, []

    def _take(self, result: tuple[tuple[float, float], list[Cut]]) -> None:
        self.point, self.cuts = result
        self.changed.emit()
