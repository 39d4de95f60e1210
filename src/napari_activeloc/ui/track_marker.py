"""The numbers beside the boxes of a sequence."""

from __future__ import annotations

from napari_activeloc.boxes import Box
from napari_activeloc.session.box_styles import BoxStyles
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.sequence_review import SequenceReview
from napari_activeloc.ui.overlays import Overlays

_MOST_NUMBERS = 60
"""In a larger crowd they would hide the objects, so only the one under review is shown."""


class TrackMarker:
    """Each track's number, in its colour. The event under review shows its id."""

    def __init__(self, controller: ProjectController, overlays: Overlays) -> None:
        self._controller = controller
        self._overlays = overlays
        self._shown: list[tuple[Box, str, str]] = []
        self._update_soon = controller.tasks.timer(self._update)
        for signal in (
            controller.track_review.changed,
            controller.event_review.changed,
            controller.state.boxes_changed,
        ):
            signal.connect(self._update_soon.start, max_args=0)

    def _update(self) -> None:
        state, review = self._controller.state, self._controller.review
        styles = BoxStyles(self._controller)
        styled = styles.of_own(state.shown(state.boxes)) + styles.of_proposals(state.shown(state.proposals))
        shows_all = len(styled) <= _MOST_NUMBERS and (
            styles.shows_tracks or self._controller.project.settings.job == "training"
        )
        wanted = []
        for box, colour, _, _ in styled:
            if isinstance(review, SequenceReview) and review.is_marked(box):
                wanted.append((box, review.caption, colour))
            elif shows_all and box.track is not None:
                wanted.append((box, str(box.track), colour))
        if wanted != self._shown:
            self._shown = wanted
            self._overlays.write_beside(wanted)
