"""Leading the user through a slide's hotspot: its candidates as crops, then its fields, then any rival."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from psygnal import Signal

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress
from napari_activeloc.measure.hotspots import Hotspot
from napari_activeloc.measure.wording import shown
from napari_activeloc.session.wording import counted

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

Stage = Literal["crops", "sweep", "rival", "done"]


class HotspotState(NamedTuple):
    """A frame's hotspot, and what is left to do about it."""

    frame: int
    hotspot: Hotspot
    stage: Stage
    open_fields: int


class HotspotCheck:
    """Follows the hotspot of the frame in view, once one is kept."""

    changed = Signal()

    def __init__(self, controller: ProjectController) -> None:
        self._controller = controller
        self._hotspots = controller.project.hotspots
        self._view = controller.state
        self._runner = controller.tasks.runner()
        self._state: HotspotState | None = None
        self._renew_soon = controller.tasks.timer(self._renew)
        for signal in (controller.results_changed, self._view.frame_changed):
            signal.connect(lambda: self._renew_soon.start(0))

    @property
    def state(self) -> HotspotState | None:
        return self._state if self._state and self._state.frame == self._view.frame else None

    @property
    def hotspot(self) -> Hotspot | None:
        return self.state.hotspot if self.state else None

    def find(self, area_mm2: float | None = None) -> None:
        """Of the class in hand. The frames are scanned first, where they have to be."""
        frame = self._view.frame
        label = self._view.label

        def keep(frame: int, progress: Progress) -> HotspotState:
            self._controller.project.counts.predict_rest(progress)
            self._hotspots.keep(frame, label, area_mm2, progress)
            return self._read(frame, label, progress)

        def done(state: HotspotState) -> None:
            self._take(state)
            self._view.go_to(state.frame, region=state.hotspot.region)

        if frame is not None:
            self._controller.commands.start("Finding the densest area", partial(keep, frame), done)

    def sweep(self) -> None:
        self._controller.page_requested.emit("frames")
        self._controller.activate(self._controller.frame_review)
        self._controller.frame_review.advance_afresh()

    def _renew(self) -> None:
        frame = self._view.frame
        label = self._view.label
        if frame is None or (frame, label) not in self._hotspots.kept():
            self._take(None)
            return

        def read(progress: Progress) -> HotspotState | None:
            try:
                return self._read(frame, label, progress)
            except ActiveLocError:  # such as when the pixel size has been taken away
                return None

        self._runner.run(read, self._take)

    def _read(self, frame: int, label: str, progress: Progress) -> HotspotState:
        hotspot = self._hotspots.find(frame, label, wait=False, progress=progress)
        stage: Stage = "done"
        if not self._hotspots.is_kept(frame, hotspot, label):
            stage = "done" if hotspot.checked else "rival"
        elif not hotspot.checked:
            stage = "crops" if self._hotspots.questions(1, progress) else "sweep"
        return HotspotState(frame, hotspot, stage, len(self._hotspots.open_fields()))

    def _take(self, state: HotspotState | None) -> None:
        if state != self._state:
            self._state = state
            self.changed.emit()


def describe_hotspot(hotspot: Hotspot) -> str:
    words = f"{counted(hotspot.count, 'object')} in the densest {hotspot.area_mm2:.3g} mm²"
    if hotspot.checked:
        return f"{words}, all checked by you."
    return f"{words}. Until you have checked it, that means {shown(hotspot.interval, 0)}."
