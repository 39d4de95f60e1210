"""Choosing the next frame or region, and finding its proposals. These functions run in the background."""

from __future__ import annotations

from typing import NamedTuple

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.core.regions import padded
from napari_activeloc.learning.region_grid import fits_a_screen
from napari_activeloc.project import Project
from napari_activeloc.project.frame_selector import FrameRegion
from napari_activeloc.settings import QueryMode

_AROUND_REGION = 0.15
"""As a share of a region's longer side: about what a square canvas shows above and below it."""


class Upcoming(NamedTuple):
    """The frame or region that Enter will go to."""

    frame: int
    region: Edges | None
    """None for a frame that is checked whole."""
    proposals: list[Box] | None
    """None if they must be found on arrival."""
    after: FrameRegion | None
    """What was in view when it was chosen."""
    is_reserve: bool = False
    """Whether it only stands in until the query mode has made its choice."""


def prefetch(
    project: Project, frame: int, region: Edges | None, after: FrameRegion | None, progress: Progress
) -> Upcoming:
    """With the last finished models."""
    size = project.frames.info(frame)[:2]  # remembered, so that the main thread need not read the file
    if not fits_a_screen(size, project.object_side()):
        # The canvas will show more than the region. Its proposals come at once from the tiles searched here.
        if region is not None:
            around = padded(region, _AROUND_REGION * max(region[2] - region[0], region[3] - region[1]))
            project.propose(frame, wait=False, progress=progress, region=around, ahead=True)
        return Upcoming(frame, region, None, after)
    proposals = project.propose(frame, wait=False, progress=progress, ahead=True)
    has_model = any(project.judge(name, wait=False, progress=progress) for name in project.classes.names)
    return Upcoming(frame, None, proposals if has_model else None, after)


def choose_next(
    project: Project,
    after: FrameRegion | None,
    auditing: bool,
    progress: Progress,
    query: QueryMode | None = None,
) -> Upcoming | None:
    """What the audit, or else the query mode, asks for. None when nothing else is left."""
    skip = [] if after is None else [after]
    chosen = project.audit.next_region(skip) if auditing else None
    chosen = chosen or project.next_region(skip, wait=False, progress=progress, after=after, query=query)
    return None if chosen is None else prefetch(project, *chosen, after, progress)


def choose_quickly(
    project: Project, after: FrameRegion | None, auditing: bool, progress: Progress
) -> Upcoming | None:
    """Finding the costliest takes many scans. Meanwhile, one far from all that is checked is the reserve."""
    if auditing or project.settings.query != "costliest":
        return choose_next(project, after, auditing, progress)
    try:
        reserve = choose_next(project, after, auditing, progress, "spaced")
    except UnreadableImageError:
        return None
    return reserve and reserve._replace(is_reserve=True)
