"""What the reviews of tracks and of events share: filled-in boxes on every frame, and a filmstrip."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_activeloc.boxes import Box
from napari_activeloc.session.filmstrip import Shot, Still, cut_stills
from napari_activeloc.session.review import Review
from napari_activeloc.tracking.view import TrackView

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

NOT_A_SEQUENCE = "Nothing is linked here. If these images are a time series, say so in Settings."


class SequenceReview(Review):
    """Keeps the tracks of the sequence in view ready in memory, so that playback waits for nothing."""

    stills_changed = Signal()

    def __init__(self, controller: ProjectController) -> None:
        super().__init__(controller)
        self._tracks = self._project.tracks
        self.view: TrackView | None = None
        self.stills: list[Still] = []
        self._shots: Sequence[Shot] = []
        self._loading = controller.tasks.runner()
        self._cutting = controller.tasks.runner()
        self._state.frame_changed.connect(self._on_frame_changed)
        controller.results_changed.connect(self.renew)

    @property
    def is_in_sequence(self) -> bool:
        return len(self._project.frames.sequence(self._state.frame or 0)) > 1

    @property
    def marked_box(self) -> Box | None:
        """The first box in view that the review is about, if any."""
        return next(filter(self.is_marked, self._state.boxes + self._state.proposals), None)

    def is_marked(self, box: Box) -> bool:
        """Whether the review is about this box of the frame in view."""
        raise NotImplementedError

    @property
    def caption(self) -> str:
        """To show beside the marked box."""
        raise NotImplementedError

    def start(self) -> None:
        super().start()
        self.view = None
        self._offer()
        self.renew()

    def stop(self) -> None:
        super().stop()
        self._loading.cancel()
        self._cutting.cancel()
        self._shots = []
        self.changed.emit()

    def renew(self) -> None:
        if self.is_active and self._state.frame is not None and self.is_in_sequence:
            self._loading.run(
                partial(self._tracks.view, self._state.frame, False), self._take_view, "Linking"
            )

    def _take_view(self, view: TrackView) -> None:
        self.view = view
        self._offer()

    def _is_shown(self, frame: int | None) -> bool:
        """Whether the tracks in hand are those of this frame."""
        return self.view is not None and frame is not None and frame in self.view.sequence

    def _on_frame_changed(self) -> None:
        if self.is_active:
            if not self._is_shown(self._state.frame) and not self._loading.busy:
                self.renew()
            self._offer()

    def _offer(self) -> None:
        frame = self._state.frame
        boxes = []
        if self.view is not None and frame is not None and frame in self.view.sequence:
            boxes = self.view.filled_in(frame)
        self._state.offer(boxes)
        self.changed.emit()

    def _show_stills(self, shots: Sequence[Shot]) -> None:
        if shots != self._shots:
            self._shots = shots
            self._cutting.run(partial(cut_stills, self._project, shots), self._take_stills)

    def _take_stills(self, stills: list[Still]) -> None:
        self.stills = stills
        self.stills_changed.emit()
