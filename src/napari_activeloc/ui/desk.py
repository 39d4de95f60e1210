"""Everything that works on one open project in one viewer, put together and taken apart."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Any

from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import QTimer

from napari_activeloc.project import Project
from napari_activeloc.ui.box_layers import BoxLayers
from napari_activeloc.ui.frame_loop import FrameLoop
from napari_activeloc.ui.gestures import Gestures
from napari_activeloc.ui.overlays import Overlays
from napari_activeloc.ui.question_loop import QuestionLoop
from napari_activeloc.ui.session import Session
from napari_activeloc.ui.stage import Stage
from napari_activeloc.ui.timers import delayed


class Desk:
    def __init__(
        self, viewer: Viewer, project: Project, layers: list[Image], lost: Callable[[], None]
    ) -> None:
        """`lost` is called when the user removes a layer that the work needs."""
        self.project, self._lost = project, lost
        self.stage = Stage(viewer, project.frames, layers, project.images.source)
        self.session = Session(project, self.stage)
        self.layers = BoxLayers(self.session)
        self.frames, self.questions = FrameLoop(self.session, self.layers), QuestionLoop(self.session)
        self.overlays = Overlays(self.session)
        self._gestures = Gestures(self.session, self.layers, self.frames, self.questions)
        # Moving one slider fires several events, and so does editing a layer.
        self._view_settled = delayed(self.session, self._follow_view)
        self._connections = [
            (getattr(viewer.dims.events, e), self._on_view) for e in ("point", "order", "ndisplay")
        ]
        self._connections.append((viewer.layers.events.removed, self._on_removed))
        for emitter, slot in self._connections:
            emitter.connect(slot)
        self.session.outdated.connect(self._choose_loop)

    @property
    def hint(self) -> str:
        return (self.questions if self.questions.active else self.frames).hint

    def begin(self) -> None:
        """Where the user left off."""
        last = self.project.last_change()
        if last and len(last.frames) == 1:
            self.stage.show(last.frames[0])
        self.session.follow_view()
        self.stage.fit(self.session.frame)
        self._choose_loop()
        if self.frames.active and self.session.frame in self.frames.checked:
            self.frames.advance()
        gc.freeze()  # a search for garbage among all of napari's objects holds the window up for 0.2 s

    def stop(self) -> None:
        """Stop all work. The project stays open."""
        gc.unfreeze()
        self._view_settled.stop()
        self.frames.activate(False)
        self.questions.activate(False)
        self.session.close()
        self.layers.close()
        self._gestures.close()
        QTimer.singleShot(0, self.overlays.remove)  # napari may be in the middle of removing a layer
        for emitter, slot in self._connections:
            emitter.disconnect(slot)

    def _choose_loop(self) -> None:
        asking = self.project.settings.query == "uncertain"
        wanted, other = (self.questions, self.frames) if asking else (self.frames, self.questions)
        if not wanted.active:
            other.activate(False)
            wanted.activate(True)

    def _on_view(self, event: Any) -> None:
        self._view_settled.start()

    def _follow_view(self) -> None:
        self.layers.settle()
        self.session.follow_view()

    def _on_removed(self, event: Any) -> None:
        if event.value in (self.stage.image, self.layers.boxes, self.layers.proposals):
            self._lost()
