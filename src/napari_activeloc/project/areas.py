"""Areas to work in or to ignore. They hold for proposals, learning, counts and exports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

import numpy as np
import shapely
from numpy.typing import ArrayLike

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.working_area import Outline, WorkingArea, has_area, part_within, polygon_of
from napari_activeloc.project.checks import check_if_covered, uncheck
from napari_activeloc.store.area_table import Area, Scope
from napari_activeloc.store.project_store import ProjectStore, working_area

MAX_CORNERS = 10_000


class Areas:
    """An object counts if its centre is in an area to work in, where there is any, and in no ignored one.

    The user's boxes elsewhere are kept, but are not learned from, counted or exported.
    """

    def __init__(self, store: ProjectStore) -> None:
        self._store = store

    def of(self, frame: int) -> list[Area]:
        """Those that hold for this frame, oldest first."""
        return [stored.area for stored in self._store.areas(self._store.frame(frame))]

    def working(self, frame: int) -> WorkingArea:
        """What they leave of this frame."""
        return working_area(self._store.areas(self._store.frame(frame)))

    def tissue(self, frame: int) -> shapely.Geometry | None:
        """The tissue that was found on a stained slide, within the areas. Densities are per mm² of it."""
        frame = self._store.frame(frame)
        return None if self._store.tissue(frame) is None else self._store.counted_shape(frame)

    def add(self, frame: int, outline: ArrayLike, *, ignore: bool = False, scope: Scope = "frame") -> Area:
        """The outline is a list of (x, y) corners, or a region. It is one step of undo."""
        frame = self._store.frame(frame)
        if scope not in get_args(Scope):
            raise ActiveLocError(f"An area's scope is one of {', '.join(get_args(Scope))}, not {scope!r}.")
        corners = _corners(outline)
        if not has_area(part_within(polygon_of(corners), self._store.whole_frame(frame))):
            raise ActiveLocError(f"The area encloses no part of frame {frame}.")
        with self._changing("ignore an area" if ignore else "add an area to work in", frame, scope):
            frame_id = self._store.frame_index.register(frame)
            return self._store.area_table.add(frame_id, corners, bool(ignore), scope)

    def all(self) -> list[Area]:
        """Whatever their scope, oldest first."""
        return self._store.area_table.all()

    def of_all_frames(self) -> list[Area]:
        """Those whose scope is "all", oldest first."""
        return self._store.area_table.of_all_frames()

    def work_only_in(self, outlines: Sequence[ArrayLike]) -> None:
        """Replace the areas to work in that hold for all frames. It is one step of undo."""
        all_corners = [_corners(outline) for outline in outlines]
        with self._changing("set the areas of all frames", 0, "all"):
            for area in self.of_all_frames():
                if not area.ignored:
                    self._store.area_table.delete(area)
            for corners in all_corners:
                self._store.area_table.add(self._store.frame_index.register(0), corners, False, "all")

    def remove(self, area: Area) -> None:
        """What was not looked at because of it is no longer checked."""
        stored = self._store.area_table.find(area.id) if isinstance(area, Area) else None
        if stored is None:
            raise ActiveLocError(f"There is no such area: {area!r:.80}.")
        frame = self._store.frame_index.number(stored.frame_id)
        with self._changing("remove an area", frame, stored.area.scope):
            self._store.area_table.delete(area)

    @contextmanager
    def _changing(self, description: str, drawn_in: int | None, scope: Scope) -> Iterator[None]:
        """An edit to the areas, after which the checks are made to fit them."""
        store = self._store
        with store.history.edit(description):
            frames = {*store.worked_frames(), drawn_in}
            if scope != "all" and drawn_in is not None:
                frames &= {drawn_in} if scope == "frame" else set(store.frames.sequence(drawn_in))
            yield
            for frame in sorted(each for each in frames if each is not None):
                with store.skipping_unreadable(frame):
                    frame_id = store.frame_index.register(frame)
                    store.history.touch([frame_id])
                    self._uncheck_unseen(frame, frame_id)
                    check_if_covered(store, frame)

    def _uncheck_unseen(self, frame: int, frame_id: int) -> None:
        """A check says nothing about what the areas of its time left out."""
        store = self._store
        whole = store.whole_frame(frame)
        now = self.working(frame).within(whole)
        for label, edits in store.annotations.check_edits(frame_id).items():
            seen = shapely.intersection_all(
                [working_area(store.areas(frame, edit)).within(whole) for edit in edits]
            )
            if has_area(shapely.difference(now, seen)):
                uncheck(store, frame, [label], shapely.difference(shapely.box(*whole), seen))


def _corners(outline: ArrayLike) -> Outline:
    try:
        points = np.array(outline, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.shape == (4,):
        points = points[[[0, 1], [2, 1], [2, 3], [0, 3]],]
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 3 or not (np.abs(points) < 1e8).all():
        raise ActiveLocError(
            "An area is a list of three or more (x, y) corners, or (x_min, y_min, x_max, y_max)."
        )
    if len(points) > MAX_CORNERS:
        raise ActiveLocError(f"An area can have {MAX_CORNERS:,} corners, and this one has {len(points):,}.")
    return tuple((x, y) for x, y in points.tolist())
