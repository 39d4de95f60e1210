"""What corrections cost, in seconds (Yao et al. 2012, Eq. 4 and 10 to 13)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Costs(NamedTuple):
    """The seconds that each kind of correction takes."""

    delete_s: float
    """To remove a wrong box."""
    draw_s: float
    """To add a missed one."""
    look_s: float
    """To look over a frame, whatever it needs: Eq. 4's constant."""

    @property
    def break_even(self) -> float:
        """A candidate is worth showing when its probability of being an object is above this."""
        return self.delete_s / (self.delete_s + self.draw_s)


# Table 1 gives no constant. Two seconds is about what its weights leave of the study's 12 s median frame.
STUDY = Costs(0.78, 1.69, 2.0)
EQUAL = Costs(1.0, 1.0, 2.0)


def expected_cost(scores: np.ndarray, probabilities: np.ndarray, threshold: float, costs: Costs) -> float:
    """Eq. 10 to 13: each candidate's cost times its probability of being on the wrong side."""
    if_shown = costs.delete_s * (1 - probabilities)
    if_hidden = costs.draw_s * probabilities
    return float(np.where(scores >= threshold, if_shown, if_hidden).sum())
