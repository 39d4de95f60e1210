"""How the detector did on frames before it learned from them, with examples of its mistakes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, as_bounds, box_of_bounds, match, overlaps_any
from napari_activeloc.core.progress import Progress
from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.learning.class_trainer import TriedPart
from napari_activeloc.learning.model_manager import ModelManager
from napari_activeloc.store.project_store import ProjectStore

_RECENT_FRAMES = 10
"""Earlier frames were tried on a much weaker model. More give steadier figures, and understate it more."""


class HeldOutMistake(NamedTuple):
    """A proposal that the user did not keep, or an object that was not proposed."""

    frame: int
    box: Box
    kind: Literal["wrong", "missed"]


class Validation(NamedTuple):
    """One class's proposals in its latest held-out frames, at the present threshold."""

    frames: int
    right: int
    wrong: int
    missed: int
    detectors: tuple[str, ...]
    examples: list[HeldOutMistake]

    @property
    def precision(self) -> float | None:
        return self.right / (self.right + self.wrong) if self.right + self.wrong else None

    @property
    def recall(self) -> float | None:
        return self.right / (self.right + self.missed) if self.right + self.missed else None


def validate(store: ProjectStore, model_manager: ModelManager, progress: Progress) -> dict[str, Validation]:
    """By class, for those that have a model."""
    snapshot = model_manager.update(progress)
    validations = {}
    for label, calibration in snapshot.models.calibrations.items():
        ensemble = snapshot.models.models[label]
        validations[label] = Validation(
            *_outcomes(calibration),
            tuple(model.detector_name for model in ensemble.members),
            list(_mistakes(store, label, snapshot.classes[label].tried, calibration.threshold)),
        )
    return validations


def _outcomes(calibration: ScoreCalibration) -> tuple[int, int, int, int]:
    """The numbers of frames, and of right, wrong and missed boxes."""
    recent = calibration.outcomes[-_RECENT_FRAMES:]
    right, wrong, missed = np.reshape(recent, (-1, 3)).sum(0).astype(int).tolist()
    return len(recent), right, wrong, missed


def _mistakes(
    store: ProjectStore, label: str, tried: Sequence[TriedPart], threshold: float
) -> Iterator[HeldOutMistake]:
    for marks, found in tried[-_RECENT_FRAMES:]:
        frame = store.readable_frame(marks.frame_id)
        if frame is None:
            continue
        shown = found.bounds[(found.scores >= threshold) & marks.area.holds(found.edges)]
        objects = as_bounds(marks.objects)
        unsure = as_bounds(marks.unsure)
        wrong = shown[(match(shown, objects) < 0) & ~overlaps_any(shown, unsure)]
        missed = objects[match(objects, shown) < 0]
        yield from (HeldOutMistake(frame, box_of_bounds(bounds, label), "wrong") for bounds in wrong.tolist())
        yield from (
            HeldOutMistake(frame, box_of_bounds(bounds, label), "missed") for bounds in missed.tolist()
        )
