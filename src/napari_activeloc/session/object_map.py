"""Where the objects of a large frame are, while the view is too far out to draw their boxes."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely
from psygnal import Signal
from scipy.ndimage import gaussian_filter

from napari_activeloc.boxes import Edges, centres, edges_of
from napari_activeloc.core.progress import Progress

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

MOST_POINTS = 5000
"""More in view are shown as a density. More would hide the image, and slow each pan. A guess."""
_MOST_RINGS = 60
_DENSITY_SIDE = 512
_RENEWED_EVERY_S = 3.0
"""While tiles come in. Sooner would take the processor from the scan."""


class FrameObjects(NamedTuple):
    """The centres of all boxes and predictions of one frame."""

    frame: int
    points: np.ndarray
    """(n, 2) as (x, y), from the top."""
    density: np.ndarray
    """(y, x) from 0 to 1. It spans the frame."""
    own: np.ndarray
    """(n, 2) centres of the user's boxes."""
    tissue: list[np.ndarray]
    """The (n, 2) rings of its outline, if it has one."""

    def points_in(self, region: Edges) -> np.ndarray:
        first, last = np.searchsorted(self.points[:, 1], [region[1], region[3]])
        band = self.points[first:last]
        return band[(band[:, 0] >= region[0]) & (band[:, 0] < region[2])]


class ObjectMap:
    """Reads the centres in the background, and only while they are looked at."""

    changed = Signal()

    def __init__(self, controller: ProjectController) -> None:
        self._controller = controller
        self._project = controller.project
        self._state = controller.state
        self.objects: FrameObjects | None = None
        """Of the frame in view. They may lag a few seconds behind."""
        self._is_outdated = True
        self._runner = controller.tasks.runner()
        self._renew_soon = controller.tasks.timer(self._renew)
        self._state.frame_changed.connect(self._on_frame_changed)
        self._state.viewport_changed.connect(self._renew)
        controller.events.tiles.connect(self._on_tiles, max_args=0)
        controller.results_changed.connect(self._on_results_changed)

    def _on_frame_changed(self) -> None:
        self._runner.cancel()
        self.objects = None
        self._on_results_changed()

    def _on_results_changed(self) -> None:
        self._is_outdated = True
        self._renew_soon.start(0)
        self.changed.emit()

    def _on_tiles(self) -> None:
        self._is_outdated = True
        if not self._renew_soon.is_active:
            self._renew_soon.start(_RENEWED_EVERY_S)

    def _renew(self) -> None:
        frame = self._state.frame
        if frame is None or not self._is_outdated or not self._state.is_zoomed_out or self._runner.busy:
            return
        self._is_outdated = False
        self._runner.run(partial(self._read, frame, self._state.frame_size), self._show)

    def _read(self, frame: int, size: tuple[int, int], progress: Progress) -> FrameObjects:
        points = self._project.centres(frame, progress)
        points = np.asfortranarray(points[np.argsort(points[:, 1])])
        bins = np.ceil(np.array(size) / max(size) * _DENSITY_SIDE).astype(int)
        counts, _, _ = np.histogram2d(points[:, 0], points[:, 1], bins.tolist(), [(0, size[0]), (0, size[1])])
        density = gaussian_filter(counts.T.astype(np.float32), 1.5)
        own = centres(edges_of(self._project.boxes(frame) if len(points) <= MOST_POINTS else []))
        tissue = self._project.areas.tissue(frame)
        rings = [] if tissue is None else shapely.get_rings(shapely.get_parts(tissue))
        outline = [
            shapely.get_coordinates(ring)
            for ring in sorted(rings, key=lambda ring: -ring.length)[:_MOST_RINGS]
        ]
        return FrameObjects(frame, points, density / (density.max() or 1), own, outline)

    def _show(self, objects: FrameObjects) -> None:
        self.objects = objects
        if self._is_outdated:
            self._on_tiles()
        self.changed.emit()
