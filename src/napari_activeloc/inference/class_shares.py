"""Allowing for a frame in which a class is commoner, or rarer, than in the frames that taught the models.

An object that two classes could claim would otherwise go to the one that was common there, and a treatment
that raises the rare class would be measured too low. The frame's shares are estimated from its candidates by
expectation-maximisation (Saerens, Latinne and Decaestecker 2002).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from napari_activeloc.boxes import Detections, log_odds
from napari_activeloc.core.scan import Outcome, Scan
from napari_activeloc.inference.proposals import ClassPairs, rival_pairs

_PRIOR_OBJECTS = 5
"""The taught shares weigh as much as so many of the frame's objects. From 3 to 10 it did about as well."""
_ROUNDS = 20


def with_own_shares(
    scans: Mapping[str, Scan], outcomes: Mapping[str, Sequence[Outcome]], overlapping: ClassPairs
) -> dict[str, Scan]:
    """A whole frame's scans, with the doubt between rival classes settled by the frame's own shares."""
    if len(scans) < 2 or not all(outcomes.get(label) for label in scans):
        return dict(scans)
    taught = np.array([np.mean([each.right + each.missed for each in outcomes[label]]) for label in scans])
    if not taught.all():
        return dict(scans)
    taught /= taught.sum()
    classes = np.repeat(np.arange(len(scans)), [len(scan.found) for scan in scans.values()])
    before = np.concatenate([scan.probabilities for scan in scans.values()]).clip(1e-6, 1 - 1e-6)
    claims = np.zeros((len(classes), len(scans)))
    claims[np.arange(len(classes)), classes] = before
    ours, theirs = rival_pairs(scans, overlapping)
    np.maximum.at(claims, (ours, classes[theirs]), before[theirs])

    after = before
    for _ in range(_ROUNDS):
        counts = np.bincount(classes, after, len(scans)) + _PRIOR_OBJECTS * taught
        factors = counts / counts.sum() / taught
        after = (before * factors[classes] * claims.sum(1) / (claims @ factors)).clip(1e-6, 1 - 1e-6)
    has_rival = np.isin(np.arange(len(classes)), ours)
    shifts = np.where(has_rival, log_odds(after) - log_odds(before), 0)
    return {
        label: scan._replace(found=_shifted(scan, shifts[classes == n]))
        for n, (label, scan) in enumerate(scans.items())
    }


def _shifted(scan: Scan, shifts: np.ndarray) -> Detections:
    def moved(values: np.ndarray) -> np.ndarray:
        return np.where(shifts, expit(log_odds(values) + shifts), values)

    return replace(
        scan.found, scores=moved(scan.found.scores), probabilities=moved(scan.probabilities)
    ).best_first()
