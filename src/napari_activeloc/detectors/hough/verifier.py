"""The second stage: two networks that rescore the forest's boxes and move their edges."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_activeloc.boxes import inside
from napari_activeloc.core.compute import parallel_map
from napari_activeloc.detectors.common.crops import OWN_BOX
from napari_activeloc.detectors.common.dihedral import IDENTITY
from napari_activeloc.detectors.hough import mlp
from napari_activeloc.detectors.hough.augmentation import augmented_batch
from napari_activeloc.detectors.hough.descriptors import BoxCrops, describe, descriptor_length, from_relative
from napari_activeloc.detectors.hough.examples import CropExamples

NETWORKS = 2
"""Their mean is steadier than one, and on two cores they train in the time of one."""
_STEPS_PER_BATCH = 12
_BATCHES_AT_ONCE = 4
_NEWEST_SHARE = 0.15
"""Of the windows, that are kept for the newest examples. More adapts sooner, and forgets sooner."""
_TIGHT_CROP_SIDE = 40
"""In pixels: just enough to describe a box where it is."""
_LONGEST_MOVE = 0.4
"""Of an edge in one pass, in box sides."""
_LEAST_FOR_SECOND_PASS = -4.0
"""In log odds. Higher is quicker, and gives up on more boxes that were only badly placed."""
_BOXES_PER_JOB = 256
_FEW_BOXES = 16


@dataclass(frozen=True)
class Verifier:
    """An ensemble of networks that read a box's descriptor."""

    weights: np.ndarray
    """(NETWORKS, weight)"""
    size_unit: float
    """The size in pixels against which the networks measure boxes."""

    @classmethod
    def untrained(cls, channels: int, size_unit: float, rng: np.random.Generator) -> Verifier:
        inputs = descriptor_length(channels)
        return cls(np.array([mlp.initial_weights(inputs, rng) for _ in range(NETWORKS)]), size_unit)

    def train(
        self,
        examples: CropExamples,
        newest: int,
        transforms: np.ndarray,
        steps: int,
        rate_factor: float,
        rng: np.random.Generator,
    ) -> Verifier:
        """This verifier after about `steps` more steps on all `examples`, and above all the last `newest`."""
        batch_count = NETWORKS * math.ceil(steps / (NETWORKS * _STEPS_PER_BATCH))
        shape = batch_count, _STEPS_PER_BATCH * mlp.WINDOWS_PER_STEP
        drawn = rng.choice(len(examples.pixels), shape, p=_sampling_probabilities(examples, newest))
        inputs = descriptor_length(examples.pixels.shape[3])
        steps = batch_count * _STEPS_PER_BATCH
        optimisers = [mlp.MlpOptimiser(weights, inputs, steps, rate_factor) for weights in self.weights]

        def make_batch(job: tuple[np.ndarray, np.random.Generator]) -> mlp.WindowBatch:
            rows, own_rng = job
            return augmented_batch(examples, rows, transforms, self.size_unit, own_rng)

        for start in range(0, batch_count, _BATCHES_AT_ONCE):
            some = drawn[start : start + _BATCHES_AT_ONCE]
            batches = parallel_map(make_batch, zip(some, rng.spawn(len(some)), strict=True))
            # Making windows costs more than learning from them, so the networks share them, in two orders.
            orders = [batches[2 * n :] + batches[: 2 * n] for n in range(NETWORKS)]
            parallel_map(lambda job: job[0].train(job[1]), zip(optimisers, orders, strict=True))
        return replace(self, weights=np.array([optimiser.weights for optimiser in optimisers]))

    def refine(self, image: np.ndarray, edges: np.ndarray, passes: int = 2) -> tuple[np.ndarray, np.ndarray]:
        """Better edges, and the log odds that they are right."""
        job_count = 2 * math.ceil(len(edges) / (2 * _BOXES_PER_JOB)) if len(edges) > _FEW_BOXES else 1
        results = parallel_map(
            lambda part: self._refine(image, part, passes), np.array_split(edges, job_count)
        )
        refined, log_odds = zip(*results, strict=True)
        return np.vstack(refined), np.concatenate(log_odds)

    def _refine(self, image: np.ndarray, edges: np.ndarray, passes: int) -> tuple[np.ndarray, np.ndarray]:
        edges = edges.copy()
        log_odds = np.zeros(len(edges))
        rows = np.arange(len(edges))
        for _ in range(passes):
            outputs = self._predict(image, edges[rows])
            moved = OWN_BOX + outputs[:, 1:].clip(-_LONGEST_MOVE, _LONGEST_MOVE)
            edges[rows] = inside(from_relative(moved, edges[rows]), image)
            log_odds[rows] = outputs[:, 0]
            rows = rows[outputs[:, 0] > _LEAST_FOR_SECOND_PASS]
        return edges, log_odds

    def _predict(self, image: np.ndarray, edges: np.ndarray) -> np.ndarray:
        count = len(edges)
        descriptors = describe(
            BoxCrops.cut(image, edges, _TIGHT_CROP_SIDE),
            rows=np.arange(count),
            windows=np.tile(OWN_BOX, (count, 1)),
            transforms=np.full(count, IDENTITY),
            size_unit=self.size_unit,
            gains=np.ones(count),
        )
        return np.mean([mlp.predict(weights, descriptors) for weights in self.weights], axis=0)


def _sampling_probabilities(examples: CropExamples, newest: int) -> np.ndarray:
    """Objects and background are drawn equally often."""
    balanced = 1 / examples.class_sizes()
    recent = balanced.copy()
    recent[: -max(newest, 1)] = 0
    return (1 - _NEWEST_SHARE) * balanced / balanced.sum() + _NEWEST_SHARE * recent / recent.sum()
