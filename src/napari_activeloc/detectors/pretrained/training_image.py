"""Lessons made ready for cutting crops."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_activeloc.boxes import areas, as_edges
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.background import likely_background
from napari_activeloc.detectors.common.dihedral import TRANSFORM_COUNT
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.common.sources import source_of
from napari_activeloc.detectors.pretrained.model import CenterNet
from napari_activeloc.detectors.pretrained.pixels import CropSource


@dataclass(frozen=True)
class TrainingImage:
    """A lesson's pixels at about the network's scale, and its boxes in the image's own coordinates."""

    key: int
    source: CropSource
    mean_level: float
    objects: np.ndarray
    """The smallest first."""
    unsure: np.ndarray
    rejected: np.ndarray
    guessed_background: np.ndarray
    """Windows of a draft that resemble none of its objects."""
    complete: bool

    @classmethod
    def load(
        cls, lesson: Lesson, network: CenterNet, guess_background: bool, rng: np.random.Generator
    ) -> TrainingImage:
        loaded = LoadedLesson.load(lesson)
        guessed = as_edges([])
        if guess_background and len(loaded.objects):
            guessed = likely_background(loaded, range(2 if network.upright else TRANSFORM_COUNT), rng)
        source = CropSource.of(loaded.image, network.scale)
        return cls(
            source_of(lesson.key),
            source,
            mean_level=float(source.pixels[::4, ::4].mean()),
            objects=loaded.objects[np.argsort(areas(loaded.objects), kind="stable")],
            unsure=loaded.unsure,
            rejected=loaded.rejected,
            guessed_background=guessed,
            complete=loaded.complete,
        )
