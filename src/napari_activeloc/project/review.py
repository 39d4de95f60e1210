"""Every box of a project, least certain first."""

from __future__ import annotations

from napari_activeloc.core.progress import Progress
from napari_activeloc.learning.predictions import PredictionView
from napari_activeloc.measure.tracks import FrameBox
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.tracker import Tracker


def least_certain_first(
    store: ProjectStore, tracker: Tracker, predictions: PredictionView, progress: Progress
) -> list[FrameBox]:
    """Unsure boxes, then scored ones from the lowest score, then those drawn by hand."""
    frames = sorted({*store.worked_frames(), *predictions.frames()})
    boxes = []
    for done, frame in enumerate(frames):
        progress(done / len(frames))
        own = tracker.numbered(frame, store.work(frame).boxes)
        boxes += [FrameBox(frame, box) for box in own + tracker.predicted(frame, predictions)]
    return sorted(boxes, key=lambda each: (not each.box.unsure, each.box.score is None, each.box.score or 0))
