"""A mixture of deformable components, and the search for its best windows in a pyramid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import parallel_map
from napari_activeloc.detectors.lsvm import hog, matching
from napari_activeloc.detectors.lsvm.layout import Layout
from napari_activeloc.detectors.lsvm.pyramid import Pyramid
from napari_activeloc.detectors.lsvm.svm import Svm

_AROUND = np.array([(0, y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)])

Allowed = Callable[[np.ndarray], np.ndarray]
"""Says which of (n, 4) edges a search may return."""


@dataclass(frozen=True)
class Component:
    layout: Layout
    stages: tuple[Svm, ...]
    """A root that scans every window, then (if there are parts) a root with parts for the best of them."""
    box_weights: np.ndarray
    """(features, 4): see `box_prediction`."""


@dataclass(frozen=True)
class Model:
    components: tuple[Component, ...]
    steps: range
    """The pyramid steps at which objects are sought."""
    built_from: int
    """How many objects there were when the components were laid out."""
    inherited: int = 0
    """Objects learned by the project that shared this model."""
    objects: int = 0
    """All that it has learned, those included."""

    @property
    def channels(self) -> int:
        return self.components[0].layout.depth - hog.BRIGHTNESS


class Windows(NamedTuple):
    """Scored placements of one component, facing one way."""

    component: int
    mirrored: bool
    places: np.ndarray
    scores: np.ndarray
    shifts: np.ndarray
    """(n, part, 2), with no parts where a root alone gave the scores."""

    @classmethod
    def of_roots(cls, component: int, mirrored: bool, places: np.ndarray, scores: np.ndarray) -> Windows:
        return cls(component, mirrored, places, scores, np.empty((len(places), 0, 2), np.int64))

    def take(self, which: np.ndarray) -> Windows:
        return self._replace(places=self.places[which], scores=self.scores[which], shifts=self.shifts[which])

    def rows(self, layout: Layout, pyramid: Pyramid) -> np.ndarray:
        return layout.rows(pyramid, self.places, self.mirrored, self.shifts)


def root_peaks(model: Model, pyramid: Pyramid) -> list[Windows]:
    """The local maxima of every root's score, for each component and each way that it can face."""
    found = []
    for index in range(len(model.components)):
        found += _peaks_of(model.components[index], index, pyramid)
    return found


def _peaks_of(component: Component, index: int, pyramid: Pyramid) -> list[Windows]:
    layout, weights = component.layout, component.stages[0].weights
    roots = np.stack([layout.filters(facing).root for facing in (weights, layout.mirror(weights))])

    def of_level(level: int) -> tuple[np.ndarray, np.ndarray]:
        responses = matching.root_responses(pyramid.coarse, pyramid.grids, level, roots)
        peaks = matching.local_maxima(responses)
        return peaks, responses[tuple(peaks.T)]

    peaks, responses = zip(*parallel_map(of_level, range(len(pyramid.steps))), strict=True)
    levels = np.repeat(np.arange(len(peaks)), [len(some) for some in peaks])
    sides, ys, xs = np.concatenate(peaks).T
    places = np.column_stack([levels, ys - layout.shape[0] // 2, xs - layout.shape[1] // 2])
    scores = np.concatenate(responses) + (layout.heads(pyramid) @ layout.filters(weights).head)[levels]
    return [
        Windows.of_roots(index, side == 1, places[sides == side], scores[sides == side]) for side in (0, 1)
    ]


def best(groups: list[Windows], count: int, least: float = -np.inf) -> list[Windows]:
    """The `count` best windows of all the groups together, among those that score over `least`."""
    scores = np.concatenate([group.scores for group in groups])
    chosen = np.zeros(len(scores), bool)
    chosen[np.argsort(-scores, kind="stable")[:count]] = True
    masks = np.split(chosen & (scores > least), np.cumsum([len(group.scores) for group in groups[:-1]]))
    return [group.take(mask) for group, mask in zip(groups, masks, strict=True)]


def with_parts(
    layout: Layout, weights: np.ndarray, pyramid: Pyramid, windows: Windows, allowed: Allowed | None = None
) -> Windows:
    """Each window moved by up to a cell, with its parts where the whole scores best.

    The windows themselves must be allowed.
    """
    head, root, parts, costs = layout.filters(layout.mirror(weights) if windows.mirrored else weights)
    anchors = layout.anchors_of(windows.mirrored)
    scores, shifts = matching.place_parts(
        pyramid.coarse, pyramid.fine, pyramid.grids, windows.places, root[None], parts, anchors, costs
    )
    places = (windows.places[:, None] + _AROUND).reshape(-1, 3)
    totals = scores.ravel() + (layout.heads(pyramid) @ head)[places[:, 0]]
    ranked = np.where(allowed(layout.edges(pyramid, places)), totals, -np.inf) if allowed else totals
    chosen = np.arange(0, len(places), len(_AROUND)) + ranked.reshape(-1, len(_AROUND)).argmax(1)
    shifts = shifts.reshape(len(places), len(anchors), 2)
    return windows._replace(places=places[chosen], scores=totals[chosen], shifts=shifts[chosen])


def rescored(
    model: Model, pyramid: Pyramid, groups: list[Windows], allowed: Allowed | None = None
) -> list[Windows]:
    """The roots' windows as the last stage places and scores them."""

    def rescore(windows: Windows) -> Windows:
        component = model.components[windows.component]
        if len(component.stages) == 1:
            return windows
        return with_parts(component.layout, component.stages[1].weights, pyramid, windows, allowed)

    return parallel_map(rescore, groups)
