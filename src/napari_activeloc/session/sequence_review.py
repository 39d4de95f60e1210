"""What the reviews of tracks and of events share: filled-in boxes on every frame, and a filmstrip."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_activeloc.boxes import Box
from napari_activeloc.core.progress import Progress
from napari_activeloc.session.filmstrip import Shot, Still, cut_stills
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.session.review import Review
from napari_activeloc.tracking.view import TrackView

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

_NOT_A_SEQUENCE = "This image is not part of a time series. If it should be, say so in Images."
_NOT_DETECTED = "Let the detector look at the frames that you have not checked."


class SequenceReview(Review):
    """Keeps the tracks of the sequence in view ready in memory, so that playback waits for nothing."""

    stills_changed = Signal()

    def __init__(self, controller: ProjectController) -> None:
        super().__init__(controller)
        self._tracks = self._project.tracks
        self.view: TrackView | None = None
        self.stills: list[Still] = []
        self._needs_detection = False
        self._shots: Sequence[Shot] = []
        self._loading = controller.tasks.runner()
        self._cutting = controller.tasks.runner()
        self._state.frame_changed.connect(self._on_frame_changed)
        controller.results_changed.connect(self.renew)

    @property
    def hint(self) -> str:
        if not self.is_in_sequence:
            return _NOT_A_SEQUENCE
        return _NOT_DETECTED if self._needs_detection else self._own_guidance()[0]

    @property
    def next_step(self) -> NextStep | None:
        if not self.is_in_sequence:
            return NextStep("Go to Images", partial(self._controller.page_requested.emit, "images"))
        if self._needs_detection:
            return NextStep("Detect in the remaining frames", self._controller.predict)
        return self._own_guidance()[1]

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
            self._loading.run(partial(self._load, self._state.frame), self._on_loaded, "Linking")

    def _own_guidance(self) -> tuple[str, NextStep | None]:
        """The hint and the next step, once there are tracks to review."""
        raise NotImplementedError

    def _load(self, frame: int, progress: Progress) -> tuple[TrackView, bool]:
        """The tracks, and whether the detector has yet to look at frames of their sequence."""
        project = self._project
        view = self._tracks.view(frame, False, progress)
        known = {*project.checked_frames(), *project.predicted_frames()}
        unseen = sum(each not in known for each in view.sequence)
        return view, unseen > len(project.images.unreadable()) and project.has_examples()

    def _on_loaded(self, loaded: tuple[TrackView, bool]) -> None:
        view, self._needs_detection = loaded
        self._take_view(view)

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
