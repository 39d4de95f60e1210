"""Starting a project from a ready-made model."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from napari_activeloc.core.costs import STUDY
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, step_of
from napari_activeloc.detectors import STARTERS, Detector, DetectorSettings
from napari_activeloc.detectors.pretrained import Pretrained, download
from napari_activeloc.detectors.starters.dark_spots import PIXEL_UM
from napari_activeloc.detectors.starters.everyday import Everyday
from napari_activeloc.detectors.starters.mitoses import BOX_SIDE, Mitoses
from napari_activeloc.detectors.starters.vocabulary import matching_classes
from napari_activeloc.images import Frames
from napari_activeloc.images.look import Look
from napari_activeloc.inference.model import Ensemble, Model, ModelSet
from napari_activeloc.inference.preparation import FramePixels, Preparation
from napari_activeloc.inference.tiling import Tiling
from napari_activeloc.learning.query import evenly
from napari_activeloc.settings import FOREST, Settings

if TYPE_CHECKING:
    from napari_activeloc.project.project import Project

MITOTIC = "mitotic"
_COLOUR = Preparation(3, true_colours=True)
_WHOLE_PICTURE = 2000
"""As the side of the largest object, it keeps any photograph from being cut into tiles."""
_SAMPLED_FRAMES = 12
"""Of a video, they teach the forest. Of photographs, they show which classes there are."""
_SURE = 0.5


def is_starter(start_from: object) -> bool:
    return isinstance(start_from, str) and start_from in STARTERS


def suggested_starter(look: Look, class_names: Sequence[str]) -> str | None:
    if look == "stained" and (not class_names or any(map(_is_mitotic, class_names))):
        return "mitoses"
    if any(map(matching_classes, class_names)) or (look == "photograph" and not class_names):
        return "everyday"
    return None


def describe_starter(name: str, class_names: Sequence[str], frames: Frames, settings: Settings) -> str:
    """For the user, before they start: what it will find, and what it needs."""
    if reason := Pretrained.unavailable():
        return reason
    if name == "mitoses":
        return Mitoses.suits + (
            "" if frames.layout.pixel_um else " Type the pixel size above, which it needs."
        )
    matches = [f"{each}: {', '.join(matching_classes(each)) or 'you will teach it'}." for each in class_names]
    if settings.everyday_model != download.DETR:
        matches = []
    return " ".join([Everyday.suits, *matches, download.notice(settings.everyday_model) or ""]).strip()


def starter_models(
    name: str, class_names: Sequence[str], frames: Frames, settings: Settings, progress: Progress
) -> ModelSet:
    """For those of the classes that it knows or, if none is named, for those that it finds."""
    if frames.layout.z == "volume":
        raise ActiveLocError(f"The starter {name} is for flat pictures, and these are z stacks.")
    if name == "mitoses":
        if not frames.info(0).pixel_um:
            raise ActiveLocError(
                "The ready-made model for mitoses needs the pixel size. Type it under Pixel size."
            )
        Pretrained.load_torch()
        label = next(filter(_is_mitotic, class_names), class_names[0] if len(class_names) == 1 else MITOTIC)
        model = Model(
            name,
            name,
            Mitoses(DetectorSettings(), 0),
            replace(_COLOUR, pixel_um=PIXEL_UM),
            Tiling(BOX_SIDE),
            (),
        )
        return ModelSet(settings, STUDY, {label: Ensemble.of(model)})

    known = Everyday.fetch(settings.everyday_model, portion(progress, 0, 0.5))

    def detectors_of(labels: Sequence[str]) -> dict[str, Detector]:
        matches = {label: matching_classes(label, known) for label in labels}
        return {
            label: Everyday(DetectorSettings(), 0, settings.everyday_model, each)
            for label, each in matches.items()
            if each
        }

    detectors = detectors_of(class_names or known)
    if not detectors:
        raise ActiveLocError(
            f"The starter everyday knows none of these classes. It knows: {', '.join(known)}."
        )
    if not class_names:
        pictures = _sample(frames, settings)
        found = [
            {label for label, each in detectors.items() if (each.detect(p).scores > _SURE).any()}
            for p in pictures
        ]
        detectors = {
            label: each for label, each in detectors.items() if any(label in labels for labels in found)
        }
        if not detectors:
            raise ActiveLocError(
                "The starter everyday found nothing that it knows. Name the kinds of object."
            )
    models = {
        label: Model(name, name, each, _COLOUR, Tiling(_WHOLE_PICTURE), ())
        for label, each in detectors.items()
    }
    # It gives each box one class itself, and a rider does lie on a horse.
    overlapping = frozenset(permutations(models, 2))
    ensembles = {label: Ensemble.of(model) for label, model in models.items()}
    return ModelSet(settings, STUDY, ensembles, overlapping_classes=overlapping)


def taught_forests(
    project_type: type[Project], starters: ModelSet, frames: Frames, progress: Progress
) -> ModelSet:
    """Forests that have learned from a starter's boxes in some frames.

    It is too slow for all of a video's.
    """
    pictures = _sample(frames, starters.settings)
    with tempfile.TemporaryDirectory() as folder:
        (images := Path(folder, "images")).mkdir()
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(images / f"{number:03}.bmp")
        parameters = starters.settings.parameters.get(FOREST, {})
        with project_type.create(
            Path(folder, "p"),
            images,
            ordered=False,
            classes=list(starters.models),
            detector=FOREST,
            parameters=parameters,
            seed=starters.settings.seed,
        ) as project:
            for frame, picture in enumerate(pictures):
                boxes = [
                    replace(box, unsure=(box.score or 0) < _SURE)
                    for label, each in starters.models.items()
                    for box in each.leader.detector.detect(picture).boxes(label)
                    if (box.score or 0) > STUDY.break_even / 2
                ]
                project.commit(frame, boxes)
                project.learn(step_of(progress, frame, len(pictures)))
            if not project.has_model():
                return starters
            return replace(starters, models=project.models().models, overlapping_classes=frozenset())


def _is_mitotic(label: str) -> bool:
    return label.casefold().startswith("mito")


def _sample(frames: Frames, settings: Settings) -> list[np.ndarray]:
    pictures = []
    for frame in evenly(range(len(frames)), _SAMPLED_FRAMES):
        with suppress(UnreadableImageError):
            pixels = FramePixels.of_frame(frames, frame, settings.channels)
            pictures.append(pixels.prepared(_COLOUR, (0, 0, *pixels.size)))
    return pictures
