"""A small multilayer perceptron: from a descriptor, a window's score and the moves of its four edges.

It has two hidden layers with ReLU, and is trained by AdamW. All its weights lie in one float32 vector.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import kernel

WINDOWS_PER_STEP = 64
OUTPUTS = 5
_LAYER_WIDTHS = (128, 64, OUTPUTS)
"""The first layer takes most of the time, in proportion to its width."""
_EDGE_UNIT = 0.2
"""In window sides. It brings the edge outputs to about the range of the score."""
_LEARNING_RATE = 2e-3
_WARM_UP_STEPS = 10
_WEIGHT_DECAY = 0.1


class WindowBatch(NamedTuple):
    """Training windows, one row for each."""

    descriptors: np.ndarray
    targets: np.ndarray
    """(n, 5): how right the window is, from 0 to 1, then how far each edge should move."""
    weights: np.ndarray
    """(n, 5): 0 where a target is unknown."""


def weight_count(inputs: int) -> int:
    return sum((before + 1) * after for before, after in pairwise((inputs, *_LAYER_WIDTHS)))


def initial_weights(inputs: int, rng: np.random.Generator) -> np.ndarray:
    """The last layer starts at 0, so an untrained network has no opinion and moves no edge."""
    weights = np.zeros(weight_count(inputs), np.float32)
    for layer in _layers(weights, inputs)[:-1]:
        layer[:-1] = rng.normal(0, len(layer) ** -0.5, layer[:-1].shape)
    return weights


def predict(weights: np.ndarray, descriptors: np.ndarray) -> np.ndarray:
    """(n, 5): log odds, and edge moves in window widths and heights."""
    outputs = _forward(_layers(weights, descriptors.shape[1]), descriptors)[-1]
    outputs[:, 1:] *= _EDGE_UNIT
    return outputs


class MlpOptimiser:
    """One run of training on a copy of `weights`.

    The learning rate rises to `rate_factor` times the usual one, then falls to 0 at the last of the `steps`.
    """

    def __init__(self, weights: np.ndarray, inputs: int, steps: int, rate_factor: float) -> None:
        self.weights = weights.copy()
        self._gradient = np.empty_like(self.weights)
        self._moments = np.zeros((2, len(weights)), np.float32)
        self._layers = _layers(self.weights, inputs)
        self._layer_gradients = _layers(self._gradient, inputs)
        self._steps = steps
        self._steps_done = 0
        self._peak_rate = rate_factor * _LEARNING_RATE

    def train(self, batches: Sequence[WindowBatch]) -> None:
        for batch in batches:
            for start in range(0, len(batch.targets), WINDOWS_PER_STEP):
                rows = slice(start, start + WINDOWS_PER_STEP)
                self._backpropagate(batch.descriptors[rows], batch.targets[rows], batch.weights[rows])
                share_left = 1 - self._steps_done / self._steps
                self._steps_done += 1
                rate = self._peak_rate * min(self._steps_done / _WARM_UP_STEPS, share_left)
                _adamw_step(self.weights, self._gradient, self._moments, rate, self._steps_done)

    def _backpropagate(self, descriptors: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        *activations, gradient = _forward(self._layers, descriptors)
        _loss_gradient(gradient, targets, weights)
        for depth in reversed(range(len(self._layers))):
            np.matmul(activations[depth].T, gradient, out=self._layer_gradients[depth][:-1])
            gradient.sum(0, out=self._layer_gradients[depth][-1])
            if depth:
                gradient = gradient @ self._layers[depth][:-1].T
                gradient *= activations[depth] > 0


def _layers(weights: np.ndarray, inputs: int) -> list[np.ndarray]:
    """Views of each layer's matrix. Its last row is the bias."""
    layers = []
    start = 0
    for before, after in pairwise((inputs, *_LAYER_WIDTHS)):
        end = start + (before + 1) * after
        layers.append(weights[start:end].reshape(before + 1, after))
        start = end
    return layers


def _forward(layers: list[np.ndarray], descriptors: np.ndarray) -> list[np.ndarray]:
    """The input, then each layer's output."""
    activations = [descriptors]
    for layer in layers:
        values = activations[-1] @ layer[:-1]
        values += layer[-1]
        if layer is not layers[-1]:
            np.maximum(values, 0, out=values)
        activations.append(values)
    return activations


@kernel
def _loss_gradient(outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
    """Replace outputs by the loss's derivative: cross-entropy for the score, Huber's for the edges."""
    for row in range(len(outputs)):
        probability = 1 / (1 + np.exp(-min(max(outputs[row, 0], -15), 15)))
        outputs[row, 0] = (probability - targets[row, 0]) * weights[row, 0]
        for edge in range(1, OUTPUTS):
            error = outputs[row, edge] - targets[row, edge] / _EDGE_UNIT
            outputs[row, edge] = min(max(2 * error, -0.5), 0.5) * weights[row, edge]


@kernel
def _adamw_step(
    weights: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float, step: int
) -> None:
    """Loshchilov and Hutter, ICLR 2019, with betas of 0.9 and 0.99."""
    mean = moments[0]
    square = moments[1]
    size = np.float32(rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    decay = np.float32(1 - rate * _WEIGHT_DECAY)
    tiny = np.float32(1e-12)  # keeps the moments from becoming subnormal numbers, which are slow
    for i in range(len(weights)):
        mean[i] += np.float32(0.1) * (gradient[i] + tiny - mean[i])
        square[i] += np.float32(0.01) * (gradient[i] * gradient[i] + tiny - square[i])
        weights[i] = decay * weights[i] - size * mean[i] / (np.sqrt(square[i]) + np.float32(1e-4))
