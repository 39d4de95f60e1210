"""The second stage: two networks that rescore the forest's boxes and move their edges."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import repeat

import numpy as np

from napari_activeloc.boxes import inside
from napari_activeloc.core.compute import parallel_map
from napari_activeloc.detectors.hough import network
from napari_activeloc.detectors.hough.crops import (
    OWN_BOX,
    TIGHT_SIDE,
    cut,
    describe,
    descriptor_length,
    placed_in,
)
from napari_activeloc.detectors.hough.examples import Examples, practice

NETWORKS = 2
_STEPS_PER_BATCH = 12
_BATCHES_AT_ONCE = 4
_NEW_SHARE = 0.15
_HOPELESS = -4.0
"""A box with lower log odds gets no second look."""


@dataclass(frozen=True)
class Verifier:
    weights: np.ndarray
    """(NETWORKS, weight)"""
    unit: float
    """The size in pixels against which the networks measure boxes."""

    @classmethod
    def untrained(cls, channels: int, unit: float, rng: np.random.Generator) -> Verifier:
        inputs = descriptor_length(channels)
        return cls(np.array([network.untrained(inputs, rng) for _ in range(NETWORKS)]), unit)

    def trained(
        self,
        examples: Examples,
        new: int,
        turns: np.ndarray,
        steps: int,
        pace: float,
        rng: np.random.Generator,
    ) -> Verifier:
        """After about `steps` more steps on all `examples`, with extra attention to the last `new`."""
        kind = examples.is_object.astype(int)
        chances = 1 / np.bincount(kind)[kind]
        recent = chances * (np.arange(len(kind)) >= len(kind) - max(new, 1))
        chances = (1 - _NEW_SHARE) * chances / chances.sum() + _NEW_SHARE * recent / recent.sum()
        inputs, weights = descriptor_length(examples.pixels.shape[3]), [row.copy() for row in self.weights]
        moments = [network.no_moments(inputs) for _ in weights]
        count = NETWORKS * -(-steps // (NETWORKS * _STEPS_PER_BATCH))
        drawn = rng.choice(len(kind), (count, _STEPS_PER_BATCH * network.STEP_SIZE), p=chances)
        # Making the windows costs more than learning from them, so the networks share them.
        for start in range(0, count, _BATCHES_AT_ONCE):
            some = drawn[start : start + _BATCHES_AT_ONCE]
            jobs = zip(some, rng.spawn(len(some)), strict=True)
            batches = parallel_map(lambda job: practice(examples, job[0], turns, self.unit, job[1]), jobs)
            course = network.Course(start * _STEPS_PER_BATCH, count * _STEPS_PER_BATCH, pace)
            orders = [batches[n:] + batches[:n] for n in range(0, NETWORKS * 2, 2)]
            parallel_map(lambda job: network.train(*job), zip(weights, moments, orders, repeat(course)))
        return Verifier(np.array(weights), self.unit)

    def refine(self, image: np.ndarray, edges: np.ndarray, looks: int = 2) -> tuple[np.ndarray, np.ndarray]:
        """Better edges, and the log odds that they are right."""
        pieces = np.array_split(edges, 2 * -(-len(edges) // 512) if len(edges) > 16 else 1)
        refined, odds = zip(
            *parallel_map(lambda piece: self._refine(image, piece, looks), pieces), strict=True
        )
        return np.vstack(refined), np.concatenate(odds)

    def _refine(self, image: np.ndarray, edges: np.ndarray, looks: int) -> tuple[np.ndarray, np.ndarray]:
        edges, odds, hopeful = edges.copy(), np.zeros(len(edges)), np.arange(len(edges))
        for _ in range(looks):
            boxes, count = edges[hopeful], len(hopeful)
            windows = np.tile(OWN_BOX, (count, 1))
            descriptors = describe(
                cut(image, boxes, TIGHT_SIDE), np.arange(count), windows, np.zeros(count, int), self.unit
            )
            out = np.mean([network.predict(weights, descriptors) for weights in self.weights], axis=0)
            edges[hopeful] = inside(placed_in(OWN_BOX + out[:, 1:].clip(-0.4, 0.4), boxes), image)
            odds[hopeful] = out[:, 0]
            hopeful = hopeful[out[:, 0] > _HOPELESS]
        return edges, odds
