"""Trying a model on marks before it learns from them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_activeloc.boxes import Detections, Edges, as_bounds, as_edges
from napari_activeloc.core.regions import centred_in
from napari_activeloc.detectors.common.fusion import FAINTEST
from napari_activeloc.inference.calibration import OLDEST, HeldOutScores, ages, score_answers, score_frame
from napari_activeloc.inference.model import Model
from napari_activeloc.inference.neighbours import CheckedFrames
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.learning.marks import Marks
from napari_activeloc.learning.plan import HeldOutFrame, Step

_MOST_TILES = 4
"""Answers that lie further apart in a large frame are not worth scanning for."""


def hold_out(
    predictor: Predictor, model: Model, frame: int, marks: Marks, checked: CheckedFrames
) -> HeldOutFrame | None:
    region = marks.region if marks.complete else _region_around(as_bounds(marks.objects + marks.rejected))
    if not marks.complete and len(predictor.tiles(model, frame, region)) > _MOST_TILES:
        return None
    found = predictor.candidates(model, frame, checked, region)
    found = found.take((found.scores > FAINTEST) & marks.area.holds(found.edges))
    if region is not None:
        found = found.take(centred_in(found.edges, as_edges(region)))
    rows = np.column_stack([found.bounds.round(1), found.scores.round(4)])
    return HeldOutFrame(score_marks(found, marks), marks.part, tuple(map(tuple, rows.tolist())))


def score_marks(found: Detections, marks: Marks) -> HeldOutScores:
    if marks.complete:
        return score_frame(found, as_bounds(marks.objects), as_bounds(marks.unsure))
    return score_answers(found, as_bounds(marks.objects), as_bounds(marks.rejected))


def settled_steps(steps: Sequence[Step]) -> Sequence[Step]:
    """Without the draft in hand. There the user rejects what is wrong but leaves what is right unmarked."""
    in_hand = steps and len(steps[-1].marks) == 1 and not steps[-1].marks[0].complete
    return steps[:-1] if in_hand else steps


def recent_scores(held_out: Sequence[HeldOutScores]) -> tuple[HeldOutScores, ...]:
    return tuple(each for each, age in zip(held_out, ages(held_out), strict=True) if age < OLDEST)


def _region_around(bounds: np.ndarray) -> Edges:
    return (*bounds[:, :2].min(0).tolist(), *bounds[:, 2:4].max(0).tolist())
