"""A project's models against the truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from napari_activeloc.boxes import Box, edges_of
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.images import Frames
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.neighbours import NOTHING_CHECKED, Checked
from napari_activeloc.inference.predictor import Predictor, judges_of
from napari_activeloc.measure.evaluation import Corrections, Curve, Truth


class Score(NamedTuple):
    curve: Curve
    corrections: Corrections
    """What the proposals need, at the model's own threshold."""
    threshold: float


def evaluate(
    models: ModelSet,
    frames: Frames,
    truth: Mapping[int, Sequence[Box]],
    progress: Progress = silent,
    checked: Mapping[str, Checked] = {},
) -> tuple[dict[str, Score], list[str]]:
    """A score for each class over the frames in `truth`, and why any of them could not be read."""
    scanner, judges, unreadable = Predictor(frames, models.settings.channels), judges_of(models), []
    candidates: dict[str, list] = {label: [] for label in judges}
    corrections: dict[str, list] = {label: [] for label in judges}
    for done, (frame, boxes) in enumerate(truth.items()):
        progress(done / len(truth))
        try:
            shown = scanner.predict(models, judges, frame, checked)
        except UnreadableImageError as error:
            unreadable.append(str(error))
            continue
        for label, model in models.models.items():
            true = Truth.of(boxes, label)
            found = scanner.candidates(model, frame, checked.get(label, NOTHING_CHECKED))
            candidates[label].append((found, true))
            corrections[label].append(Corrections.of(edges_of(b for b in shown if b.label == label), true))
    scores = {
        label: Score(Curve.of(candidates[label]), Corrections.total(corrections[label]), judge.threshold)
        for label, judge in judges.items()
    }
    return scores, unreadable
