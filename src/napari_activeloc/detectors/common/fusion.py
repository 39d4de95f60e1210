"""Two lists of candidates as one (weighted boxes fusion, after Solovyev et al. 2021)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from napari_activeloc.boxes import SAME_OBJECT, Detections, match, stack_bounds

FAINTEST = 0.02
"""The score that a detector is taken to give where it has no candidate."""
_SAME_CANDIDATE = 0.4
_SURE = 0.98
"""Scores are cut here, so that one overconfident detector cannot drown the other."""


def fuse(parts: Sequence[Detections], weights: Sequence[float]) -> Detections:
    """Boxes that agree are averaged, and so are their log odds. The weights add up to 1."""
    if len(parts) == 1:
        return parts[0]
    first, second = (part.take(part.scores > FAINTEST) for part in parts)
    partners = match(first.bounds, second.bounds, _SAME_CANDIDATE)
    paired = partners >= 0
    alone = np.setdiff1d(np.arange(len(second)), partners)

    # One row for each candidate of the first detector, then one for each that only the second has.
    bounds = np.stack([stack_bounds([first.bounds, second.bounds[alone]])] * 2)
    if paired.any():
        bounds[1, : len(first)][paired] = second.bounds[partners[paired]]
    scores = np.full(bounds.shape[:2], FAINTEST)
    scores[0, : len(first)] = first.scores
    scores[1, : len(first)][paired] = second.scores[partners[paired]]
    scores[1, len(first) :] = second.scores[alone]

    box_weights = (np.array(weights)[:, None] * scores)[..., None]
    fused_bounds = (box_weights * bounds).sum(0) / box_weights.sum(0)
    fused_scores = expit(np.array(weights) @ logit(scores.clip(max=_SURE)))
    return Detections.of_bounds(fused_bounds, fused_scores).suppressed(SAME_OBJECT)
