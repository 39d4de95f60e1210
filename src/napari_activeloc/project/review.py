"""Every box of a project, least certain first."""

from __future__ import annotations

from napari_activeloc.core.progress import Progress
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.view import FrameBox


def least_certain_first(store: ProjectStore, objects: ObjectView, progress: Progress) -> list[FrameBox]:
    """Unsure boxes, then scored ones from the lowest score, then those drawn by hand."""
    frames = objects.frames()
    boxes = []
    for done, frame in enumerate(frames):
        progress(done / len(frames))
        boxes += [
            FrameBox(frame, box) for box in objects.own(frame, store.work(frame)) + objects.proposals(frame)
        ]
    return sorted(boxes, key=lambda each: (not each.box.unsure, each.box.score is None, each.box.score or 0))
