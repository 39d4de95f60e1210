"""What corrections cost, in seconds (Yao et al. 2012, Eq. 4 and 10 to 13, and §4)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Costs(NamedTuple):
    delete_s: float
    """To remove a wrong box."""
    draw_s: float
    """To add a missed one."""
    look_s: float
    """To look over a frame, whatever it needs: Eq. 4's constant."""

    @property
    def break_even(self) -> float:
        """A candidate is worth showing when its chance of being an object is above this."""
        return self.delete_s / (self.delete_s + self.draw_s)


# Table 1 gives no constant. Two seconds is about what its weights leave of the study's 12 s median frame.
STUDY = Costs(0.78, 1.69, 2.0)
EQUAL = Costs(1.0, 1.0, 2.0)

PAUSE_S = 15.0
"""A longer time without a sign of the user is a pause."""
_TIMED_FRAMES = 100
_TIMING_NOISE_S = 2.0
_SPREAD_BETWEEN_USERS = np.array([0.5, 1.0, 3.0])
_FASTEST_S = 0.1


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
        gap, self._last = now - self._last, now
        seconds, all_deleted, all_drawn = self._effort
        self._effort = Effort(
            seconds + (gap if gap <= PAUSE_S else 0), all_deleted + deleted, all_drawn + drawn
        )
        return self._effort


def measured(efforts: Sequence[tuple[float, int, int]]) -> Costs:
    """The user's own costs: §4's linear regression over recent frames, pulled toward the study's.

    The pull decides whatever the frames leave open, and a robust loss keeps one odd frame from mattering.
    """
    if not efforts:
        return STUDY
    from scipy.optimize import least_squares

    seconds, deleted, drawn = np.array(efforts[-_TIMED_FRAMES:], float).T
    counts = np.column_stack([deleted, drawn, np.ones_like(seconds)])
    noise = _TIMING_NOISE_S * np.sqrt(1 + (deleted + drawn) / 4)

    def misfit(costs: np.ndarray) -> np.ndarray:
        return np.concatenate([(counts @ costs - seconds) / noise, (costs - STUDY) / _SPREAD_BETWEEN_USERS])

    return Costs(*least_squares(misfit, STUDY, bounds=(_FASTEST_S, np.inf), loss="soft_l1").x.tolist())


def expected_cost(scores: np.ndarray, chances: np.ndarray, threshold: float, costs: Costs) -> float:
    """Eq. 10 to 13, which reduce to each candidate's cost times its chance of being on the wrong side."""
    return float(np.where(scores >= threshold, costs.delete_s * (1 - chances), costs.draw_s * chances).sum())
