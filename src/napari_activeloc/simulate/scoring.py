"""A project's models against the truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from napari_activeloc.boxes import Box, bounds_of
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.core.work import NO_WORK
from napari_activeloc.images import Frames
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.neighbours import CheckedFrames, nothing_checked
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.inference.proposals import filter_proposals
from napari_activeloc.measure.evaluation import Corrections, Curve, Truth
from napari_activeloc.scan.units import scan_units, units_of


class Evaluation(NamedTuple):
    """How well one class's model does."""

    curve: Curve
    corrections: Corrections
    """What the proposals need, at the model's own threshold."""
    threshold: float


def evaluate(
    models: ModelSet,
    frames: Frames,
    truth: Mapping[int, Sequence[Box]],
    progress: Progress = silent,
    checked: Mapping[str, CheckedFrames] = {},
) -> tuple[dict[str, Evaluation], list[str]]:
    """A result for each class over the frames in `truth`, and why any of them could not be read."""
    predictor = Predictor(frames, models.settings.channels)
    by_class = {label: checked.get(label, nothing_checked) for label in models.models}
    unreadable = []
    candidates: dict[str, list] = {label: [] for label in models.models}
    corrections: dict[str, list] = {label: [] for label in models.models}
    for done, (frame, boxes) in enumerate(truth.items()):
        progress(done / len(truth))
        try:
            scans = scan_units(predictor, models, units_of(predictor, models, frame), by_class)
        except UnreadableImageError as error:
            unreadable.append(str(error))
            continue
        proposals = filter_proposals(scans, NO_WORK, models.overlapping_classes)
        for label, scan in scans.items():
            true = Truth.of(boxes, label)
            candidates[label].append((scan.found, true))
            shown = bounds_of(box for box in proposals if box.label == label)
            corrections[label].append(Corrections.of(shown, true))
    results = {
        label: Evaluation(Curve.of(candidates[label]), Corrections.total(corrections[label]), each.threshold)
        for label, each in models.calibrations.items()
    }
    return results, unreadable
