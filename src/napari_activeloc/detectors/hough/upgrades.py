"""The arrays of earlier releases, as today's. A model detects as it did, apart from the reranker."""

from __future__ import annotations

import numpy as np

from napari_activeloc.detectors.common.logistic import fit_logistic
from napari_activeloc.detectors.common.sources import unknown_sources
from napari_activeloc.detectors.common.stored import State, read_array, require
from napari_activeloc.detectors.hough.scoring import FEATURE_COUNT, LOG_VOTES

_RENAMED_SINCE_VERSION_1 = {"turns": "transforms", "grain": "anisotropy", "pool.patches": "pool.blocks"}
# The means and standard deviations of the prior under which those releases fitted the coefficients.
_PRIOR_FOREST_ALONE = np.array([[1.0, 0.0, 2.5, -5.0, -3.0], [3.0, 1.0, 1.0, 3.0, 2.0]])
_PRIOR_VERIFIED = np.array([[-0.5, 0.8, 0.5, -3.0, -2.0], [1.0, 0.25, 0.5, 2.0, 1.5]])


def upgrade(state: State, version: int) -> State:
    if "counters" not in state:  # untrained
        return state
    return _with_coefficients(_with_sources(state) if version == 1 else state)


def _with_sources(state: State) -> State:
    """Version 1 did not record which lesson each size, patch and crop came from, or how rare objects are."""
    upgraded = {_RENAMED_SINCE_VERSION_1.get(name, name): array for name, array in state.items()}
    for table, column in (("sizes", "sizes"), ("pool", "pool.votes"), ("examples", "examples.sizes")):
        upgraded[f"{table}.sources"] = unknown_sources(len(np.atleast_1d(state[column])))
    return upgraded | {"object_cover": np.ones(1)}


def _with_coefficients(state: State) -> State:
    """Versions 1 and 2 fitted them to records: a box's features, whether it was right, and a weight."""
    records = read_array(state, "records", np.float64, (None, None))
    require(records.shape[1] >= FEATURE_COUNT + 2 and (records[:, -2:] >= 0).all(), "records")
    is_right, weights = records[:, -2:].T
    means, spreads = _PRIOR_VERIFIED if "verifier.weights" in state else _PRIOR_FOREST_ALONE
    return {
        **state,
        "coefficients": fit_logistic(records[:, :FEATURE_COUNT], is_right, weights, means, spreads),
        "object_votes": np.exp(records[is_right > 0, LOG_VOTES].clip(max=20)),
    }
