"""Detection in a z stack, with a detector that knows only planes.

1. The stack is cut into slabs of a few planes each, and the detector looks at the mean of each slab.
2. Each of its boxes gets the z extent of the object under it (`extents`), and loses score if it was seen
   away from that object's middle.
3. Boxes from several slabs that now mark one object are averaged into one. An object that lies above another
   has another extent, and so stays apart.
4. Boxes that are much fainter than the others at their depth lose score (`DepthModel.faintness`).

Boxes are in the prepared image's pixels, like a detector's, unless a function says otherwise.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import (
    SAME_OBJECT,
    Detections,
    areas,
    boxes_around,
    depths,
    log_odds,
    overlapping_pairs,
    suppress,
    surviving,
)
from napari_activeloc.core.compute import parallel_map
from napari_activeloc.inference.depth_model import DepthModel
from napari_activeloc.inference.extents import find_extents, measure_extents
from napari_activeloc.inference.model import Model
from napari_activeloc.inference.preparation import FramePixels
from napari_activeloc.inference.tiling import Tile

_FAINTEST = 0.02
"""Weaker boxes in a slab are many, and not worth measuring."""
_DUPLICATE = 0.45
"""Boxes that overlap more are one object. Of 0.25, 0.35 and 0.45, it was best on stacks of nuclei."""
_NESTED = 0.6
"""So are boxes of which one has this share of its volume in the other. At 0.4 neighbours were lost."""
_CLICKED_SHARE = 0.7
"""A clicked object is first taken to be this share of the largest one. A guess."""


def detect_in_stack(model: Model, pixels: FramePixels, tile: Tile) -> Detections:
    """In one tile, through all planes, best first."""
    assert pixels.planes is not None
    depth = pixels.depth_model(model.preparation)

    def detect(slab: range) -> Detections:
        read = partial(pixels.prepared, model.preparation, planes=slab)
        found = model.tiling.detect_tile(model.detector, read, tile)
        found = found.take(found.scores > _FAINTEST)
        return replace(found, z_extents=np.full((len(found), 2), [slab.start, slab.stop], float))

    found = Detections.concatenate(parallel_map(detect, depth.slabs(pixels.planes)))
    return join_slabs(found, pixels, depth, pixels.zoom(model.preparation))


def join_slabs(found: Detections, pixels: FramePixels, depth: DepthModel, zoom: float) -> Detections:
    """One box for each object, from boxes whose z extents are those of the slabs they were seen in."""
    assert found.z_extents is not None
    assert pixels.planes is not None
    if not len(found):
        return found
    measured = measure_extents(pixels, found.edges / zoom, found.z_extents.mean(1), depth)
    bounds = np.hstack([found.edges, depth.as_marked(found.edges, measured.z_extents, pixels.planes)])
    scores = found.scores * measured.strengths
    kept = suppress(bounds, scores, _DUPLICATE)

    objects, voters, _ = overlapping_pairs(bounds[kept], bounds, SAME_OBJECT)
    weights = scores[voters] ** 2 + 1e-9
    sums = np.column_stack([np.bincount(objects, weights * column, len(kept)) for column in bounds[voters].T])
    joined = sums / np.bincount(objects, weights, len(kept))[:, None]
    joined[:, 4:] = np.floor(joined[:, 4:] + 0.5)

    odds = log_odds(scores[kept]) - depth.faintness(joined, measured.contrasts[kept], scores[kept])
    return _without_parts(Detections.of_bounds(joined, expit(odds).clip(1e-9)).best_first())


def _without_parts(found: Detections) -> Detections:
    """Of two boxes of which one lies mostly within the other, the better stays. They come best first."""
    bounds = found.bounds
    first, second, overlaps = overlapping_pairs(bounds, bounds, 0)
    volumes = areas(bounds) * depths(bounds)
    share_of_union = overlaps**1.5
    common = share_of_union / (1 + share_of_union) * (volumes[first] + volumes[second])
    is_nested = (first < second) & (common > _NESTED * np.minimum(volumes[first], volumes[second]))
    return found.take(surviving(len(found), first[is_nested], second[is_nested]))


def clicked_slab(
    model: Model, pixels: FramePixels, x: float, y: float, plane: int | None, taken: np.ndarray
) -> range:
    """The planes around the middle of a clicked object. The point and `taken` are in the frame's pixels.

    A click on the projection has no plane, and means the clearest object there that is not yet taken.
    """
    assert pixels.planes is not None
    depth = pixels.depth_model(model.preparation)
    zoom = pixels.zoom(model.preparation)
    edges = boxes_around(np.array([[x, y]]), np.full((1, 2), _CLICKED_SHARE * model.tiling.largest / zoom))
    middle = find_extents(pixels, edges, plane, model.preparation, taken).mean()
    return depth.slab_around(int(middle), pixels.planes)
