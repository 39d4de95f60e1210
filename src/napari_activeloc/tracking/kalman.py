"""How a box moves: a Kalman filter, and the smoother of Rauch, Tung and Striebel (1965).

A centre moves at a velocity that drifts, and a size drifts. Variances are in units of the object's own size
(the root of its area), so that one `Motion` serves near and far objects. x and y share one covariance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.core.compute import inner_kernel, kernel

# The entries of a state.
X, Y, LOG_WIDTH, LOG_HEIGHT, VELOCITY_X, VELOCITY_Y = range(6)
PLACE_VARIANCE, COVARIANCE, VELOCITY_VARIANCE, SIZE_VARIANCE = range(6, 10)
STATE_SIZE = 10

SIZE_NOISE = 3.0
"""The variance of a box's log size, as a multiple of that of its centre. Each rests on the same two edges."""
UNSEEN = 1e9
"""The noise of a measurement that was not made."""
_UNKNOWN = 1e3
"""The variance of a place or size before the first measurement."""


class Motion(NamedTuple):
    """How the objects of a sequence behave. Each variance is that of one frame."""

    speed: float = 0.01
    """The variance of a new object's velocity."""
    turning: float = 1e-4
    """That of the change in velocity."""
    wandering: float = 1e-3
    """That of the steps that velocity does not explain."""
    growth: float = 1e-3
    """That of the change in log size."""
    hazard: float = 0.02
    """The rate at which tracks end, and new ones start."""
    density: float = 0.02
    """Objects in an area of one object's size."""


@inner_kernel
def start_state(state: np.ndarray, measured: np.ndarray, variance: float, motion: Motion) -> None:
    for entry in range(STATE_SIZE):
        state[entry] = measured[entry] if entry < 4 else 0.0
    state[PLACE_VARIANCE] = variance
    state[VELOCITY_VARIANCE] = motion.speed
    state[SIZE_VARIANCE] = SIZE_NOISE * variance


@inner_kernel
def advance(state: np.ndarray, frames: float, motion: Motion, later: np.ndarray) -> None:
    """Writes to `later` what is expected after so many frames. It may be `state` itself."""
    velocity_variance = state[VELOCITY_VARIANCE]
    covariance = state[COVARIANCE]
    for entry in range(STATE_SIZE):
        later[entry] = state[entry]
    later[X] += frames * state[VELOCITY_X]
    later[Y] += frames * state[VELOCITY_Y]
    later[PLACE_VARIANCE] += frames * (
        2 * covariance + motion.wandering + frames * (velocity_variance + frames * motion.turning / 3)
    )
    later[COVARIANCE] += frames * (velocity_variance + frames * motion.turning / 2)
    later[VELOCITY_VARIANCE] += frames * motion.turning
    later[SIZE_VARIANCE] += frames * motion.growth


@inner_kernel
def observe(state: np.ndarray, measured: np.ndarray, noise: float) -> None:
    total = state[PLACE_VARIANCE] + noise
    place_gain = state[PLACE_VARIANCE] / total
    velocity_gain = state[COVARIANCE] / total
    size_gain = state[SIZE_VARIANCE] / (state[SIZE_VARIANCE] + SIZE_NOISE * noise)
    for axis in range(2):
        surprise = measured[X + axis] - state[X + axis]
        state[X + axis] += place_gain * surprise
        state[VELOCITY_X + axis] += velocity_gain * surprise
        state[LOG_WIDTH + axis] += size_gain * (measured[LOG_WIDTH + axis] - state[LOG_WIDTH + axis])
    state[VELOCITY_VARIANCE] -= velocity_gain * state[COVARIANCE]
    state[COVARIANCE] *= 1 - place_gain
    state[PLACE_VARIANCE] *= 1 - place_gain
    state[SIZE_VARIANCE] *= 1 - size_gain


@inner_kernel
def aim(state: np.ndarray, goal: np.ndarray, later: np.ndarray, frames: float, noise: float) -> None:
    """Corrects the place and size, knowing that the box is at `goal` in so many frames.

    `later` is the state advanced that far.
    """
    shared = state[PLACE_VARIANCE] + frames * state[COVARIANCE]
    place_gain = shared / (later[PLACE_VARIANCE] + noise)
    size_gain = state[SIZE_VARIANCE] / (later[SIZE_VARIANCE] + SIZE_NOISE * noise)
    for axis in range(2):
        state[X + axis] += place_gain * (goal[X + axis] - later[X + axis])
        state[LOG_WIDTH + axis] += size_gain * (goal[LOG_WIDTH + axis] - later[LOG_WIDTH + axis])
    state[PLACE_VARIANCE] = max(state[PLACE_VARIANCE] - place_gain * shared, 0.0)
    state[SIZE_VARIANCE] *= 1 - size_gain


@kernel
def smooth(
    measured: np.ndarray, noise: np.ndarray, starts: np.ndarray, motion: Motion, states: np.ndarray
) -> None:
    """Writes to `states` (n, STATE_SIZE) the best estimates from all measurements, earlier and later.

    Rows are consecutive frames of one track after another. `starts` marks each track's first row.
    """
    for row in range(len(noise)):
        if starts[row]:
            start_state(states[row], measured[row], _UNKNOWN, motion)
        else:
            advance(states[row - 1], 1.0, motion, states[row])
        observe(states[row], measured[row], noise[row])
    expected = np.empty(STATE_SIZE)
    for row in range(len(noise) - 2, -1, -1):
        if not starts[row + 1]:
            advance(states[row], 1.0, motion, expected)
            _look_back(states[row], expected, states[row + 1])


@inner_kernel
def _look_back(state: np.ndarray, expected: np.ndarray, smoothed: np.ndarray) -> None:
    """One step of the smoother, from what `state` expected of the next frame and what proved true there."""
    # The gain is the 2×2 matrix P Fᵀ (F P Fᵀ + Q)⁻¹, whose rows are place and velocity.
    place = expected[PLACE_VARIANCE]
    both = expected[COVARIANCE]
    velocity = expected[VELOCITY_VARIANCE]
    determinant = place * velocity - both * both
    place_to_place = state[PLACE_VARIANCE] + state[COVARIANCE]
    velocity_to_place = state[COVARIANCE] + state[VELOCITY_VARIANCE]
    a = (place_to_place * velocity - state[COVARIANCE] * both) / determinant
    b = (state[COVARIANCE] * place - place_to_place * both) / determinant
    c = (velocity_to_place * velocity - state[VELOCITY_VARIANCE] * both) / determinant
    d = (state[VELOCITY_VARIANCE] * place - velocity_to_place * both) / determinant
    size_gain = state[SIZE_VARIANCE] / expected[SIZE_VARIANCE]
    for axis in range(2):
        moved = smoothed[X + axis] - expected[X + axis]
        turned = smoothed[VELOCITY_X + axis] - expected[VELOCITY_X + axis]
        state[X + axis] += a * moved + b * turned
        state[VELOCITY_X + axis] += c * moved + d * turned
        state[LOG_WIDTH + axis] += size_gain * (smoothed[LOG_WIDTH + axis] - expected[LOG_WIDTH + axis])
    place = smoothed[PLACE_VARIANCE] - place
    both = smoothed[COVARIANCE] - both
    velocity = smoothed[VELOCITY_VARIANCE] - velocity
    state[PLACE_VARIANCE] += a * a * place + 2 * a * b * both + b * b * velocity
    state[COVARIANCE] += a * c * place + (a * d + b * c) * both + b * d * velocity
    state[VELOCITY_VARIANCE] += c * c * place + 2 * c * d * both + d * d * velocity
    state[SIZE_VARIANCE] += size_gain**2 * (smoothed[SIZE_VARIANCE] - expected[SIZE_VARIANCE])
