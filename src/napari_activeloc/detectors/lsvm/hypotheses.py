"""Object hypotheses (section 3.1): where the root and each part lie in a pyramid, and what that scores."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import parallel_map
from napari_activeloc.detectors.lsvm import matching
from napari_activeloc.detectors.lsvm.geometry import ComponentGeometry
from napari_activeloc.detectors.lsvm.mixture import MixtureComponent, PartMixture
from napari_activeloc.detectors.lsvm.pyramid import HogPyramid

_NEIGHBOURS = np.array([(0, y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)])

WindowTest = Callable[[np.ndarray], np.ndarray]
"""Says which of (n, 4) edges a search may return."""


class Hypotheses(NamedTuple):
    """Scored placements of one component, facing one way."""

    component: int
    mirrored: bool
    positions: np.ndarray
    """(n, 3) of the roots: see `matching`."""
    scores: np.ndarray
    displacements: np.ndarray
    """(n, part, 2) from the anchors, with no parts where a root alone gave the scores."""

    @classmethod
    def of_roots(
        cls, component: int, mirrored: bool, positions: np.ndarray, scores: np.ndarray | None = None
    ) -> Hypotheses:
        if scores is None:
            scores = np.zeros(len(positions))
        return cls(component, mirrored, positions, scores, np.empty((len(positions), 0, 2), np.int64))

    def take(self, which: np.ndarray) -> Hypotheses:
        return self._replace(
            positions=self.positions[which],
            scores=self.scores[which],
            displacements=self.displacements[which],
        )

    def features(self, model: PartMixture, pyramid: HogPyramid) -> np.ndarray:
        geometry = model.components[self.component].geometry
        return geometry.features(pyramid, self.positions, self.mirrored, self.displacements)

    def windows(self, model: PartMixture, pyramid: HogPyramid) -> np.ndarray:
        return model.components[self.component].geometry.windows(pyramid, self.positions)


def root_peaks(model: PartMixture, pyramid: HogPyramid) -> list[Hypotheses]:
    """The local maxima of every root's score, for each component and each way that it can face."""
    groups = []
    for index, component in enumerate(model.components):
        groups += _component_peaks(component, index, pyramid)
    return groups


def _component_peaks(component: MixtureComponent, index: int, pyramid: HogPyramid) -> list[Hypotheses]:
    geometry = component.geometry
    weights = component.stages[0].weights
    filters = geometry.filters(weights)
    both_roots = np.stack([filters.root, geometry.filters(geometry.mirror(weights)).root])

    def level_peaks(level: int) -> tuple[np.ndarray, np.ndarray]:
        responses = matching.root_responses(pyramid.coarse, pyramid.grids, level, both_roots)
        peaks = matching.local_maxima(responses)
        return peaks, responses[tuple(peaks.T)]

    peaks, responses = zip(*parallel_map(level_peaks, range(len(pyramid.scales))), strict=True)
    levels = np.repeat(np.arange(len(peaks)), [len(in_level) for in_level in peaks])
    is_mirrored, ys, xs = np.concatenate(peaks).T
    rows, columns = geometry.root_shape
    positions = np.column_stack([levels, ys - rows // 2, xs - columns // 2])
    biases = geometry.bias_features(pyramid) @ filters.bias
    scores = np.concatenate(responses) + biases[levels]
    return [
        Hypotheses.of_roots(index, mirrored, positions, scores).take(is_mirrored == mirrored)
        for mirrored in (False, True)
    ]


def top_scoring(groups: list[Hypotheses], count: int, min_score: float = -np.inf) -> list[Hypotheses]:
    """The `count` best of all the groups together, among those over `min_score`. No group is empty."""
    if not groups:
        return []
    scores = np.concatenate([group.scores for group in groups])
    chosen = np.zeros(len(scores), bool)
    chosen[np.argsort(-scores, kind="stable")[:count]] = True
    chosen &= scores > min_score
    ends = np.cumsum([len(group.scores) for group in groups])
    masks = np.split(chosen, ends[:-1])
    return [group.take(mask) for group, mask in zip(groups, masks, strict=True) if mask.any()]


def place_parts(
    geometry: ComponentGeometry,
    weights: np.ndarray,
    pyramid: HogPyramid,
    roots: Hypotheses,
    allowed: WindowTest | None = None,
) -> Hypotheses:
    """Each root moved by up to a cell, with its parts where the whole scores best.

    The roots' own windows must be allowed.
    """
    filters = geometry.filters(geometry.mirror(weights) if roots.mirrored else weights)
    anchors = geometry.anchors_for(roots.mirrored)
    responses, displacements = matching.place_parts(
        pyramid.coarse,
        pyramid.fine,
        pyramid.grids,
        roots.positions,
        filters.root[None],
        filters.parts,
        anchors,
        filters.deformation,
    )
    positions = (roots.positions[:, None] + _NEIGHBOURS).reshape(-1, 3)
    displacements = displacements.reshape(len(positions), len(anchors), 2)
    biases = geometry.bias_features(pyramid) @ filters.bias
    scores = responses.ravel() + biases[positions[:, 0]]
    eligible = scores
    if allowed:
        eligible = np.where(allowed(geometry.windows(pyramid, positions)), scores, -np.inf)
    best_neighbours = eligible.reshape(-1, len(_NEIGHBOURS)).argmax(1)
    chosen = np.arange(0, len(positions), len(_NEIGHBOURS)) + best_neighbours
    return Hypotheses(roots.component, roots.mirrored, positions, scores, displacements).take(chosen)


def rescore_with_parts(
    model: PartMixture, pyramid: HogPyramid, groups: list[Hypotheses], allowed: WindowTest | None = None
) -> list[Hypotheses]:
    """The roots' hypotheses as the last stage places and scores them."""
    if not model.has_parts:
        return groups

    def rescore(roots: Hypotheses) -> Hypotheses:
        component = model.components[roots.component]
        return place_parts(component.geometry, component.stages[1].weights, pyramid, roots, allowed)

    return parallel_map(rescore, groups)
