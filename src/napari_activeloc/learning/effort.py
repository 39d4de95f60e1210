"""Timing the user, and their own costs from those timings (Yao et al. 2012, §4)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_activeloc.core.costs import STUDY, Costs

PAUSE_S = 15.0
"""A longer time without a sign of the user is a pause."""
_TIMED_FRAMES = 100
"""More frames give steadier costs, but follow a user who speeds up more slowly."""
# These two are guesses. Together they set how many frames it takes to move away from the study's costs.
_TIMING_NOISE_S = 2.0
_SPREAD_BETWEEN_USERS_S = np.array([0.5, 1.0, 3.0])
_FASTEST_S = 0.1
_RECENT_FRAMES = 9
_QUICKEST_LOOK_S = 1.0


class Effort(NamedTuple):
    """What one frame took."""

    seconds: float
    deleted: int
    drawn: int


class Stopwatch:
    """Times the corrections on one frame, leaving out pauses. Times are readings of any steady clock."""

    def __init__(self, now: float) -> None:
        self._last = now
        self._effort = Effort(0.0, 0, 0)

    def tick(self, now: float, deleted: int = 0, drawn: int = 0) -> Effort:
        """Note a sign of the user, such as a moving pointer or a correction. Returns the effort so far."""
        gap = now - self._last
        self._last = now
        self._effort = Effort(
            self._effort.seconds + (gap if gap <= PAUSE_S else 0),
            self._effort.deleted + deleted,
            self._effort.drawn + drawn,
        )
        return self._effort


def measured_costs(efforts: Sequence[tuple[float, int, int]]) -> Costs:
    """The user's own costs: §4's linear regression over recent frames, pulled toward the study's.

    The pull decides whatever the frames leave open, and a robust loss keeps one odd frame from mattering.
    """
    return _fit_costs(tuple(efforts[-_TIMED_FRAMES:])) if efforts else STUDY


@lru_cache(1)
def _fit_costs(efforts: tuple[tuple[float, int, int], ...]) -> Costs:
    from scipy.optimize import least_squares

    seconds, deleted, drawn = np.array(efforts, float).T
    counts = np.column_stack([deleted, drawn, np.ones_like(seconds)])
    noise = _TIMING_NOISE_S * np.sqrt(1 + (deleted + drawn) / 4)

    def residuals(costs: np.ndarray) -> np.ndarray:
        return np.concatenate([(counts @ costs - seconds) / noise, (costs - STUDY) / _SPREAD_BETWEEN_USERS_S])

    return Costs(*least_squares(residuals, STUDY, bounds=(_FASTEST_S, np.inf), loss="soft_l1").x.tolist())


def looking_time(efforts: Sequence[tuple[float, int, int]], costs: Costs) -> float:
    """What recent frames have taken this user beyond their corrections. An H&E field takes far over 2 s."""
    if not efforts:
        return costs.look_s
    seconds, deleted, drawn = np.array(efforts[-_RECENT_FRAMES:], float).T
    return max(float(np.median(seconds - deleted * costs.delete_s - drawn * costs.draw_s)), _QUICKEST_LOOK_S)
