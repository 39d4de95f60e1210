"""Lessons made ready for cutting crops."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import areas, as_edges
from napari_activeloc.detectors.common.background import likely_background
from napari_activeloc.detectors.common.dihedral import TRANSFORM_COUNT
from napari_activeloc.detectors.common.lessons import LoadedLesson, visible_boxes
from napari_activeloc.detectors.common.sources import source_of
from napari_activeloc.detectors.pretrained.joint_lessons import JointLesson
from napari_activeloc.detectors.pretrained.model import CenterNet
from napari_activeloc.detectors.pretrained.pixels import CropSource


class ClassBoxes(NamedTuple):
    """What a lesson says about one class."""

    objects: np.ndarray
    """The smallest first."""
    unsure: np.ndarray
    rejected: np.ndarray
    complete: bool


@dataclass(frozen=True)
class TrainingImage:
    """A lesson's pixels at about the network's scale, and its boxes in the image's own coordinates."""

    key: int
    source: CropSource
    mean_level: float
    classes: dict[int, ClassBoxes]
    """By the place of their maps."""
    objects: np.ndarray
    rejected: np.ndarray
    """These two are of all classes."""
    guessed_background: np.ndarray
    """Windows of a draft that resemble none of its objects."""
    complete: bool

    @classmethod
    def load(
        cls, lesson: JointLesson, network: CenterNet, guess_background: bool, rng: np.random.Generator
    ) -> TrainingImage:
        loaded = LoadedLesson.load(lesson)
        guessed = as_edges([])
        if guess_background and len(loaded.objects):
            guessed = likely_background(loaded, range(2 if network.upright else TRANSFORM_COUNT), rng)
        source = CropSource.of(loaded.image, network.scale)
        classes = {}
        for part in (part for part in lesson.parts if part.kind in network.kinds):
            objects, unsure, rejected = (
                visible_boxes(each, loaded.image) for each in (part.objects, part.unsure, part.rejected)
            )
            objects = objects[np.argsort(areas(objects), kind="stable")]
            classes[network.kinds.index(part.kind)] = ClassBoxes(objects, unsure, rejected, part.complete)
        return cls(
            source_of(lesson.key),
            source,
            mean_level=float(source.pixels[::4, ::4].mean()),
            classes=classes,
            objects=np.vstack([as_edges([]), *(each.objects for each in classes.values())]),
            rejected=loaded.rejected,
            guessed_background=guessed,
            complete=loaded.complete,
        )
