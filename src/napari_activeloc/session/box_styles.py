"""How each box in view looks: its colour, and whether it is doubtful or singled out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_activeloc.boxes import Box
from napari_activeloc.session.sequence_review import SequenceReview

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

# From Okabe and Ito's palette, like the classes' colours
PROPOSED = "#e69f00"
ASKED = "#f0e442"
UNSURE = "#999999"

_DOUBTFUL = 0.65
"""A proposal with a lower probability is marked. Higher marks more of the wrong ones, and more of all."""


class StyledBox(NamedTuple):
    """A box, and how it is drawn."""

    box: Box
    colour: str
    is_doubtful: bool
    is_singled_out: bool


class BoxStyles:
    """The styles at one moment. Colour tells the class or the track. The user's boxes are thicker."""

    def __init__(self, controller: ProjectController) -> None:
        self._state = controller.state
        self._review = controller.review
        self._calibrations = controller.frame_review.calibrations
        self._class_colours = {each.name: each.colour for each in controller.project.classes}
        # Cells have their class's colour, since a crowd of them in all colours hides the image.
        is_followed = len(self._class_colours) == 1 and not controller.project.tracks.divides()
        self.shows_tracks = is_followed or controller.review is controller.track_review
        self._track_colours = controller.track_colours
        self._sequence = controller.project.frames.sequence(self._state.frame or 0)
        if self.shows_tracks:
            self._track_colours.note(self._sequence, self._state.boxes + self._state.proposals)

    @property
    def pen(self) -> str:
        """The colour of a box that is being drawn."""
        return self._class_colours[self._state.label]

    def of_own(self, boxes: Sequence[Box]) -> list[StyledBox]:
        chosen = self._state.stack.chosen
        return [
            StyledBox(
                box, self._colour(box), box.unsure or box.occluded, box is chosen or self._is_asked(box)
            )
            for box in boxes
        ]

    def of_proposals(self, boxes: Sequence[Box]) -> list[StyledBox]:
        doubts = (self._probabilities(boxes) < _DOUBTFUL).tolist()
        return [
            StyledBox(box, self._colour(box), is_doubtful, self._is_asked(box))
            for box, is_doubtful in zip(boxes, doubts, strict=True)
        ]

    def _colour(self, box: Box) -> str:
        if self._is_asked(box):
            return ASKED
        if box.unsure:
            return UNSURE
        if self.shows_tracks and (colour := self._track_colours.of(self._sequence, box.track)):
            return colour
        return self._class_colours.get(box.label, UNSURE)

    def _is_asked(self, box: Box) -> bool:
        if isinstance(self._review, SequenceReview):
            return self._review.is_marked(box)
        return self._state.highlight is not None and box == self._state.highlight

    def _probabilities(self, boxes: Sequence[Box]) -> np.ndarray:
        """Where a class has no calibration, as with imported predictions, its scores stand in."""
        probabilities = np.array([1 if box.score is None else box.score for box in boxes], float)
        labels = np.array([box.label for box in boxes], object)
        for label, calibration in self._calibrations.items():
            probabilities[labels == label] = calibration.probabilities(probabilities[labels == label])
        return probabilities
