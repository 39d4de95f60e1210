"""A small fully connected network: from a descriptor, a window's score and the moves of its four edges.

All its weights lie in one float32 vector.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.hough.examples import Batch

STEP_SIZE = 64
"""Windows in one step of gradient descent."""
_WIDTHS = (128, 64, 5)
_EDGE_UNIT = 0.2
_RATE = 2e-3
_DECAY = 0.1


def weight_count(inputs: int) -> int:
    return sum((before + 1) * after for before, after in pairwise((inputs, *_WIDTHS)))


def _layers(weights: np.ndarray, inputs: int) -> list[np.ndarray]:
    """Views of each layer's matrix. Its last row is the bias."""
    layers, start = [], 0
    for before, after in pairwise((inputs, *_WIDTHS)):
        layers.append(weights[start : start + (before + 1) * after].reshape(before + 1, after))
        start += layers[-1].size
    return layers


def untrained(inputs: int, rng: np.random.Generator) -> np.ndarray:
    weights = np.zeros(weight_count(inputs), np.float32)
    for layer in _layers(weights, inputs)[:-1]:
        layer[:-1] = rng.normal(0, len(layer) ** -0.5, layer[:-1].shape)
    return weights


def _forward(layers: list[np.ndarray], descriptors: np.ndarray) -> list[np.ndarray]:
    values = [descriptors]
    for layer in layers:
        value = values[-1] @ layer[:-1]
        value += layer[-1]
        values.append(value if layer is layers[-1] else np.maximum(value, 0, out=value))
    return values


def predict(weights: np.ndarray, descriptors: np.ndarray) -> np.ndarray:
    """(n, 5): log odds, and edge moves in window widths and heights."""
    out = _forward(_layers(weights, descriptors.shape[1]), descriptors)[-1]
    out[:, 1:] *= _EDGE_UNIT
    return out


@kernel
def _loss_slope(out: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
    """Replace outputs by the loss's derivative: cross-entropy for the score, Huber's for the edges."""
    for row in range(len(out)):
        chance = 1 / (1 + np.exp(-min(max(out[row, 0], -15), 15)))
        out[row, 0] = (chance - targets[row, 0]) * weights[row, 0]
        for edge in range(1, 5):
            error = out[row, edge] - targets[row, edge] / _EDGE_UNIT
            out[row, edge] = min(max(2 * error, -0.5), 0.5) * weights[row, edge]


@kernel
def _adam(weights: np.ndarray, slopes: np.ndarray, moments: np.ndarray, rate: float, step: int) -> None:
    mean, square = moments[0], moments[1]
    size = np.float32(rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    keep, tiny = np.float32(1 - rate * _DECAY), np.float32(1e-12)  # subnormal numbers would be slow
    for i in range(len(weights)):
        mean[i] += np.float32(0.1) * (slopes[i] + tiny - mean[i])
        square[i] += np.float32(0.01) * (slopes[i] * slopes[i] + tiny - square[i])
        weights[i] = keep * weights[i] - size * mean[i] / (np.sqrt(square[i]) + np.float32(1e-4))


class Course(NamedTuple):
    """The rate rises to `pace` times the usual one, then falls to 0 at the last step."""

    steps_done: int
    steps: int
    pace: float


def no_moments(inputs: int) -> np.ndarray:
    return np.zeros((2, weight_count(inputs)), np.float32)


def train(weights: np.ndarray, moments: np.ndarray, batches: Sequence[Batch], course: Course) -> None:
    """Changes `weights` and `moments` in place."""
    (step, steps, pace), slopes, inputs = course, np.empty_like(weights), batches[0].descriptors.shape[1]
    layers, layer_slopes = _layers(weights, inputs), _layers(slopes, inputs)
    for batch in batches:
        for start in range(0, len(batch.targets), STEP_SIZE):
            rows = slice(start, start + STEP_SIZE)
            *values, slope = _forward(layers, batch.descriptors[rows])
            _loss_slope(slope, batch.targets[rows], batch.weights[rows])
            for depth in reversed(range(len(layers))):
                np.matmul(values[depth].T, slope, out=layer_slopes[depth][:-1])
                slope.sum(0, out=layer_slopes[depth][-1])
                if depth:
                    slope = slope @ layers[depth][:-1].T
                    slope *= values[depth] > 0
            step += 1
            _adam(weights, slopes, moments, pace * _RATE * min(step / 10, 1 - (step - 1) / steps), step)
