"""How far colour can be trusted to tell a sequence's objects apart.

It is read from the tracks that the user's keyframes vouch for: how much one object's colours change over
some frames, against how much neighbours in a frame differ.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from napari_activeloc.tracking.sightings import Source, is_users

_LAG = 5
"""In sightings. Adjacent frames are more alike than an object is to itself after a crossing."""
_FEWEST_PAIRS = 20
_MOST_ROWS = 20_000
_LEAST_CHANGE = 100.0
"""Squared, in grey levels. Even an object that has never changed may pass into a shadow."""
_TELLING = 3.0
"""Colour is used where neighbours differ so many times more than an object changes."""


class Appearance(NamedTuple):
    """Typical squared distances between colours. With the defaults, colour says nothing."""

    same: float = 1.0
    different: float = 1.0


def fit_appearance(rows: np.ndarray, chains: np.ndarray) -> Appearance:
    """`rows` are in order of time, and were linked into `chains` by motion alone."""
    is_keyed = np.bincount(chains, is_users(rows), len(rows))[chains] > 0
    usable = np.flatnonzero(is_keyed & (rows["source"] == Source.PROPOSED))[:_MOST_ROWS]
    usable = usable[rows["colours"][usable, 0] > 0]

    def distances(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> np.ndarray:
        differences = rows["colours"][first].astype(float) - rows["colours"][second]
        return np.square(differences).sum(1)[groups[first] == groups[second]]

    by_chain = usable[np.argsort(chains[usable], kind="stable")]
    same = distances(by_chain[:-_LAG], by_chain[_LAG:], chains)
    different = distances(usable[:-1], usable[1:], rows["time"])
    if min(len(same), len(different)) < _FEWEST_PAIRS:
        return Appearance()
    fitted = Appearance(float(same.mean()) + _LEAST_CHANGE, float(different.mean()))
    return fitted if fitted.different > _TELLING * fitted.same else Appearance()
