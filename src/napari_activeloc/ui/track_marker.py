"""The number that marks the track or event under review."""

from __future__ import annotations

from napari_activeloc.boxes import Box
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.sequence_review import SequenceReview
from napari_activeloc.ui.overlays import MARKED, Overlays


class TrackMarker:
    """Follows the active review of tracks or events."""

    def __init__(self, controller: ProjectController, overlays: Overlays) -> None:
        self._controller = controller
        self._overlays = overlays
        self._shown: tuple[Box, str] | None = None
        self._update_soon = controller.tasks.timer(self._update)
        for review in (controller.track_review, controller.event_review):
            review.changed.connect(self._update_soon.start, max_args=0)

    def _update(self) -> None:
        review = self._controller.review
        if not isinstance(review, SequenceReview):
            self._shown = None
            self._overlays.remove(MARKED)
            return
        box = review.marked_box
        wanted = None if box is None else (box, review.caption)
        if wanted != self._shown:
            self._shown = wanted
            self._overlays.mark(box, review.caption)
