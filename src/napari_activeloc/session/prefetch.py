"""Choosing the next frame and finding its proposals. These functions run in the background."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.learning.query import farthest
from napari_activeloc.project import Project


class Upcoming(NamedTuple):
    """The frame that Enter will go to."""

    frame: int
    proposals: list[Box] | None
    """None if they must be found on arrival."""
    after: int | None
    """The frame that was in view when it was chosen."""
    is_reserve: bool = False
    """Whether it only stands in until the query mode has made its choice."""


def prefetch(project: Project, frame: int, after: int | None, progress: Progress) -> Upcoming:
    """With the last finished models."""
    project.frames.info(frame)  # remembered, so that the main thread need not read the file
    proposals = project.propose(frame, wait=False, progress=progress)
    has_model = any(project.judge(name, wait=False, progress=progress) for name in project.classes.names)
    return Upcoming(frame, proposals if has_model else None, after)


def choose_next(project: Project, after: int | None, auditing: bool, progress: Progress) -> Upcoming | None:
    """What the audit, or else the query mode, asks for. None when no other frame is left."""
    skip = [] if after is None else [after]
    frame = project.audit.next_frame(skip) if auditing else None
    if frame is None:
        frame = project.next_frame(skip, wait=False, progress=progress, after=after)
    return None if frame is None else prefetch(project, frame, after, progress)


def choose_quickly(
    project: Project, after: int | None, auditing: bool, progress: Progress
) -> Upcoming | None:
    """Finding the costliest frame takes many scans. Meanwhile, one far from those checked is the reserve."""
    if auditing or project.settings.query != "costliest":
        return choose_next(project, after, auditing, progress)
    done = np.array(project.checked_frames() + ([] if after is None else [after]), int)
    waiting = np.setdiff1d(np.arange(len(project)), done)
    if not len(waiting):
        return None
    try:
        return prefetch(project, farthest(waiting, np.unique(done)), after, progress)._replace(
            is_reserve=True
        )
    except UnreadableImageError:
        return None
