"""Scanning a frame that is too large to hold, one tile at a time and in any order.

A tile's result depends on nothing but the model and the tile, so the whole is the same however the tiles
are shared out or resumed. Neighbouring frames of a sequence are not drawn on.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import SAME_OBJECT, Detections, Edges, as_edges, centres, sizes_of, suppress
from napari_activeloc.core.scan import Scan
from napari_activeloc.detectors.common.fusion import fuse
from napari_activeloc.images import Frames
from napari_activeloc.inference.glass import detail_share
from napari_activeloc.inference.model import Ensemble, Model, ModelSet
from napari_activeloc.inference.predictor import Predictor

_SLIDE_PIXELS = 20_000_000
_SLIDE_PIXELS_IN_SEQUENCE = 100_000_000
"""A larger frame is scanned by tile. In a sequence that costs the help of its neighbours, so it starts
later. Guesses: the first is more than most cameras give, and takes about ten seconds to scan."""
_STEPS_ACROSS_OBJECT = 8
"""When looking for glass, the largest object spans so many shrunken pixels."""


class TileTask(NamedTuple):
    """One tile to scan for one class."""

    label: str
    core: Edges
    """The part of the frame that it answers for."""


def is_slide(frames: Frames, frame: int) -> bool:
    """Whether the frame is scanned and stored by tile."""
    info = frames.info(frame)
    limit = _SLIDE_PIXELS if len(frames.sequence(frame)) == 1 else _SLIDE_PIXELS_IN_SEQUENCE
    return info.width * info.height > limit and info.depth == 1


def tile_tasks(
    predictor: Predictor, models: ModelSet, frame: int, region: Edges | None = None
) -> list[TileTask]:
    """All, or those that may find an object in the region. They go row by row, all classes together."""
    tasks = []
    for label, ensemble in models.models.items():
        zoom = predictor.pixels(frame).zoom(ensemble.leader.preparation)
        for tile in predictor.tiles(ensemble.leader, frame, region):
            x_min, y_min, x_max, y_max = (edge / zoom for edge in tile.core)
            tasks.append(TileTask(label, (x_min, y_min, x_max, y_max)))
    return sorted(tasks, key=lambda task: (task.core[1], task.core[0]))


def is_glass(predictor: Predictor, model: Model, frame: int, core: Edges) -> bool:
    """Whether the tile around the core shows nothing that could be one of the model's objects."""
    return not detail_share(
        predictor.pixels(frame),
        model.preparation,
        predictor.tile_around(model, frame, core).window,
        model.tiling.largest / _STEPS_ACROSS_OBJECT,
        has_pyramid=len(predictor.frames.downsamples(frame)) > 1,
    )


def scan_tile(predictor: Predictor, ensemble: Ensemble, frame: int, core: Edges) -> Detections:
    """The candidates centred in the core or just beyond it, best first. Empty glass has none."""
    if is_glass(predictor, ensemble.leader, frame, core):
        return Detections.none()
    parts = [predictor.detections_around(model, frame, core) for model in ensemble.members]
    found = fuse(parts, ensemble.weights).suppressed(SAME_OBJECT)
    return replace(found, edges=found.edges.astype(float), scores=found.scores.astype(float))


def join_tiles(cores: Sequence[Edges], scans: Sequence[Scan], threshold: float) -> Scan:
    """One class's scans of several tiles as one. An object that two of them found at their seam is one."""
    found = Detections.concatenate([Detections.certain(as_edges([])), *(scan.found for scan in scans)])
    own_cores = np.repeat(as_edges(cores), [len(scan.found) for scan in scans], axis=0)
    points = centres(found.edges)
    depths = np.minimum(points - own_cores[:, :2], own_cores[:, 2:] - points).min(1)
    overshoot = -depths.min(initial=0)
    at_seam = np.flatnonzero(depths <= overshoot + sizes_of(found.edges).max(1) / 2)
    stays = np.ones(len(found), bool)
    stays[at_seam] = False
    stays[at_seam[suppress(found.edges[at_seam], found.scores[at_seam], SAME_OBJECT)]] = True

    objects = np.array([scan.probabilities.sum() for scan in scans])
    missed = objects @ np.array([scan.missed for scan in scans]) / (objects.sum() or 1)
    return Scan(found.take(stays).best_first(), threshold, float(missed))
