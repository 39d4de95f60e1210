"""Query modes: which frame, or which window, to ask about next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy.special import logit

Item = TypeVar("Item")

CROWDED = 2.0
"""With more objects an image than this, its best window is always certain and tells nothing."""


def farthest(open_frames: np.ndarray, done: np.ndarray) -> int:
    """The open frame farthest from any that is done. Both are sorted."""
    if not len(done):
        return int(open_frames[0])
    after = np.searchsorted(done, open_frames)
    nearest = done[np.clip([after - 1, after], 0, len(done) - 1)]
    return int(open_frames[np.abs(nearest - open_frames).min(0).argmax()])


def novelty(frame: int, sequence: range, done: np.ndarray) -> float:
    """From 0 beside a frame that is done, which has taught much the same, to 1 at half their mean spacing."""
    gaps = [abs(other - frame) / sequence.step for other in done.tolist() if other in sequence]
    return min(1, 2 * min(gaps) * len(gaps) / len(sequence)) if gaps else 1


def drawn_at_random(open_frames: np.ndarray, count: int, seed: int, round_number: int) -> list[int]:
    """The same frames whenever the seed and the round are the same."""
    rng = np.random.default_rng([seed, round_number])
    return rng.choice(open_frames, min(count, len(open_frames)), replace=False).tolist()


def sliding_pool(open_frames: np.ndarray, frames: int, count: int, seed: int, round_number: int) -> list[int]:
    """Random frames, only a few of them new each round: reading a frame can cost more than scanning it."""
    order = np.roll(np.random.default_rng(seed).permutation(frames), -round_number * (count // 10 + 1))
    return order[np.isin(order, open_frames)][:count].tolist()


def evenly(frames: Sequence[Item], count: int) -> list[Item]:
    """One frame from the middle of each of `count` equal stretches."""
    count = min(count, len(frames))
    return [frames[(2 * part + 1) * len(frames) // (2 * count)] for part in range(count)]


def distance_to_boundary(scores: np.ndarray, boundary: float) -> np.ndarray:
    """Okuma et al. 2011, Eq. 6, up to a factor: log odds undo the map from an SVM's margin to its score."""
    return np.abs(logit(np.clip(scores, 1e-9, 1 - 1e-9)) - logit(np.clip(boundary, 1e-9, 1 - 1e-9)))
