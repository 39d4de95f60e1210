"""Objects as short vectors, in which those of one kind lie close together."""

from __future__ import annotations

import numpy as np

from napari_activeloc.boxes import sizes_of
from napari_activeloc.core.progress import Progress, step_of
from napari_activeloc.crops.embedder import Picture, Recipe, describe_together, network_problem
from napari_activeloc.crops.linear import Projection
from napari_activeloc.inference.preparation import FramePixels, Preparation
from napari_activeloc.store.project_store import ProjectStore

_FEATURE_WEIGHT = 1 / 3
"""Of each standardised feature. Weighting them alike did better than the scorer's weights."""


class Appearance:
    """It keeps each object's features, since describing them is the slow part."""

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self._recipe: Recipe | None = None
        self._features: dict[tuple[float, ...], np.ndarray] = {}
        self._projected: tuple[bytes, np.ndarray] | None = None
        for signal in (store.events.images, store.events.settings):
            signal.connect(self._forget)

    def vectors(self, frames: np.ndarray, edges: np.ndarray, progress: Progress) -> np.ndarray:
        """(object, component). The components are those of these objects."""
        name = frames.tobytes() + edges.tobytes()
        if self._projected is None or self._projected[0] != name:
            features = self._described(frames, edges, progress)
            weights = np.full(features.shape[1], _FEATURE_WEIGHT)
            self._projected = name, Projection.fit(features, weights)(features)
        return self._projected[1]

    def _described(self, frames: np.ndarray, edges: np.ndarray, progress: Progress) -> np.ndarray:
        known = self._features
        keys = [(frame, *box) for frame, box in zip(frames.tolist(), edges.tolist(), strict=True)]
        is_new = np.array([key not in known for key in keys])
        recipe = self._recipe = self._recipe or self._first_recipe(frames, edges, progress)
        waiting = np.unique(frames[is_new]).tolist()
        for done, frame in enumerate(waiting):
            rows = np.flatnonzero(is_new & (frames == frame))
            boxes = [(self._picture(frame, edges[rows]), edges[rows])]
            described = describe_together(recipe, boxes, step_of(progress, done, len(waiting)))
            described = np.hstack([described, np.log(sizes_of(edges[rows]))], dtype=np.float16)
            known |= {keys[row]: each for row, each in zip(rows.tolist(), described, strict=True)}
        return np.array([known[key] for key in keys], np.float32)

    def _first_recipe(self, frames: np.ndarray, edges: np.ndarray, progress: Progress) -> Recipe:
        some = np.unique(frames)[:4].tolist()
        examples = [(self._picture(frame, edges[frames == frame]), edges[frames == frame]) for frame in some]
        channels = examples[0][0].read((0, 0, 1, 1)).shape[2]
        return Recipe.for_objects(channels, examples, network_problem(step_of(progress, 0, 100)) is None)

    def _picture(self, frame: int, edges: np.ndarray) -> Picture:
        pixels = FramePixels.of_frame(self._store.frames, frame, self._store.settings.channels)
        return pixels.picture(Preparation(pixels.first_preparation(edges).channels), None)

    def _forget(self) -> None:
        self._recipe = self._projected = None
        self._features = {}
