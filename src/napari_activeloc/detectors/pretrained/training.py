"""One update of the network: a fixed amount of work, in rounds that each hold a few images in memory."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from napari_activeloc.boxes import areas, centres
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.orientation import is_upright
from napari_activeloc.detectors.common.sources import source_of
from napari_activeloc.detectors.pretrained import head
from napari_activeloc.detectors.pretrained.backbones import SIDE_MULTIPLE, FeatureLevels, load_backbone
from napari_activeloc.detectors.pretrained.joint_lessons import JointLesson, joined
from napari_activeloc.detectors.pretrained.mining import mine
from napari_activeloc.detectors.pretrained.model import LARGEST_SCALE, SMALLEST_SCALE, CenterNet, storable
from napari_activeloc.detectors.pretrained.mosaics import MosaicSampler
from napari_activeloc.detectors.pretrained.optimiser import FineTuner
from napari_activeloc.detectors.pretrained.pixels import TRUE_COLOURS, CropSource, cut_crop
from napari_activeloc.detectors.pretrained.runtime import CPU, call_on, on_best_device
from napari_activeloc.detectors.pretrained.training_image import TrainingImage

_log = logging.getLogger(__name__)

_OBJECT_SIDE = 28
"""In the network's pixels: images are resized so that the median object has this side. Larger shows more
detail, and fewer objects in the same time. On irregular cells 27 did better than 36."""
_LARGEST_FIRST_SCALE = 2.0
"""Enlarging more would show tiny objects no better, and detection slows with the square of the scale."""
_SCALE_DRIFT_OCTAVES = 0.2
"""The scale follows the objects' size once that has moved this far."""
_LARGE_OBJECT = 1.25
"""If a tenth of the objects are this many times the median's side, the backbone's last stage is used too. On
irregular cells that left 0.015 less work, and took a fifth longer."""
_STEPS = 120
_MINED_PIXELS = 3e6
"""The work of one round, which was measured at 12 to 20 seconds of one core."""
_MOSAIC_SIDE = 192
"""Smaller mosaics give more steps, each of which is noisier."""
_LIGHT_STEPS = 40
_LIGHT_MOSAIC_SIDE = 128
_PIXELS_PER_ROUND = 80_000
"""Lessons with fewer pixels than this in all hold little to learn, and get a light round."""
_MOST_ROUNDS = 40
_IMAGES_PER_ROUND = 24
_MOST_GUESSED_DRAFTS = 4
"""Guessing a draft's background takes about as long as two steps."""
_NEW_SHARE = 0.2
"""Of the crops, those that go to the new lessons over and above their equal part."""
_FEW_OBJECTS = 150
_UNAVERAGED_UPDATES = 4
_OLD_SHARE = 0.6
"""With few objects each update swings the scores. After the first few, the weights before and after it are
averaged (Lookahead, Zhang et al. 2019). With many objects that would only slow the learning."""
_UNDECIDED_UPDATES = 8
"""During so many updates it is asked anew whether the objects are upright."""


def untrained_network(backbone_path: Path, lessons: Sequence[Lesson], seed: int) -> CenterNet | None:
    """A network that suits the lessons' objects, or None if they have none."""
    sides = _object_sides(lessons)
    if not len(sides):
        return None
    backbone = load_backbone(backbone_path, CPU)
    median, large = np.percentile(sides, [50, 90]).tolist()
    scale = float(np.clip(_OBJECT_SIDE / median, SMALLEST_SCALE, _LARGEST_FIRST_SCALE))
    levels = FeatureLevels(backbone.strides[0], deep=large > _LARGE_OBJECT * median)

    lesson = next(lesson for lesson in lessons if len(lesson.objects))
    source = CropSource.of(lesson.image(), scale)
    width, height = (np.minimum(source.size * scale, 384) // SIDE_MULTIPLE).clip(2).astype(
        int
    ) * SIDE_MULTIPLE
    half = np.minimum(np.array([width, height]) / scale, source.size) / 2
    centre = centres(lesson.objects)[0].clip(half, source.size - half)
    sample = np.empty((height, width, 3), np.float32)
    cut_crop(source, centre, np.eye(2) / scale, TRUE_COLOURS, sample)
    pixels = torch.tensor(sample)[None].permute(0, 3, 1, 2)
    features = call_on(CPU, lambda: backbone.features(pixels, levels, {}))

    channels = [level.shape[1] for level in features]
    weights = backbone.tunable(levels) | call_on(CPU, lambda: head.standardisation_for(features))
    weights |= head.untrained_head(channels, levels.stride, np.random.default_rng(seed))
    return CenterNet(
        backbone_path, levels, scale, median * scale / levels.stride, weights, kinds=(lesson.kind,)
    )


def train(
    network: CenterNet,
    lessons: Sequence[Lesson],
    earlier: Sequence[Lesson],
    effort: float,
    seed: int,
    progress: Progress,
) -> CenterNet:
    """The network after `lessons`, with `earlier` ones mixed in. The work grows with the new lessons."""
    network = _with_new_classes(network, [*lessons, *earlier])
    latest, former = joined(lessons, earlier)
    known = [*latest, *former]
    network = _adapted(network, known, lambda _: progress(0))
    unchanged = {source_of(lesson.key) for lesson in former}
    hard = {key: rows for key, rows in network.hard_examples.items() if key in unchanged}
    network = replace(network, hard_examples=hard)

    # A lesson that only says "unsure" teaches nothing.
    new = [lesson for lesson in latest if _is_instructive(lesson)]
    old = [lesson for lesson in former if _is_instructive(lesson)]
    if not new and not old:
        return network
    # New lessons may be small regions of large frames, so an earlier one is asked too.
    typical_pixels = max(np.prod(lesson.image().shape[:2]) for lesson in new[:1] + old[:1])
    # An answer about a crop says far less than a checked frame.
    new_frames = sum(1 if lesson.complete else 0.1 for lesson in new)
    wanted_rounds = min(new_frames**0.85, new_frames * typical_pixels / _PIXELS_PER_ROUND)
    rounds = int(np.clip(round(wanted_rounds), 1, _MOST_ROUNDS))
    plentiful = typical_pixels * len(known) >= _PIXELS_PER_ROUND
    side = _MOSAIC_SIDE if plentiful else _LIGHT_MOSAIC_SIDE
    _log.debug("Training for %d rounds on %d new and %d earlier lessons.", rounds, len(new), len(old))

    objects = sum(len(lesson.objects) for lesson in known)

    def train_on(device: torch.device, progress: Progress) -> CenterNet:
        rng = np.random.default_rng([seed, network.updates])
        steps = max(round(effort * (_STEPS if plentiful else _LIGHT_STEPS)), 3)
        tuner = FineTuner(network, device, rounds * steps, objects)
        current = network
        for number, (fresh, revisited) in enumerate(_lessons_by_round(new, old, rounds, rng)):
            report = portion(progress, number / rounds, (number + 1) / rounds)
            images = _load([*fresh, *revisited], current, known, rng, portion(report, 0, 0.1))
            emphasis = np.ones(len(images))
            emphasis[: len(fresh)] += _NEW_SHARE * len(revisited) / max(len(fresh), 1)
            current = _train_round(
                current, tuner, images, emphasis, side, steps, rng, portion(report, 0.1, 1)
            )
        weights = storable(tuner.weights)
        if objects < _FEW_OBJECTS and rounds == 1 and network.updates >= _UNAVERAGED_UPDATES:
            weights = storable(
                {name: new.lerp(network.weights[name], _OLD_SHARE) for name, new in weights.items()}
            )
        return replace(current, weights=weights, updates=network.updates + rounds)

    return on_best_device(train_on, progress)


def _train_round(
    network: CenterNet,
    tuner: FineTuner,
    images: list[TrainingImage],
    emphasis: np.ndarray,
    side: int,
    steps: int,
    rng: np.random.Generator,
    progress: Progress,
) -> CenterNet:
    """Takes `steps` with `tuner`, and returns the network with its hard examples renewed."""
    # Before its first steps a network is wrong everywhere alike.
    mining_step = 0 if network.updates or tuner.steps_taken else steps // 3
    sampler = MosaicSampler(network, images, emphasis, side, rng)
    for step in range(steps):
        start = 0.8 * step / steps
        if step == mining_step:
            pixels = _MINED_PIXELS * (side / _MOSAIC_SIDE) ** 2
            hard = mine(network, tuner.weights, images, pixels, rng, portion(progress, start, start + 0.2))
            network = replace(network, hard_examples=hard)
            sampler = MosaicSampler(network, images, emphasis, side, rng)
        progress(start + 0.2 * (step >= mining_step))
        tuner.step(sampler, rng)
    return network


def _with_new_classes(network: CenterNet, lessons: Sequence[Lesson]) -> CenterNet:
    for kind in sorted({lesson.kind for lesson in lessons if len(lesson.objects)} - {*network.kinds}):
        side = np.median(_object_sides([lesson for lesson in lessons if lesson.kind == kind])) / network.cell
        weights = head.with_new_class(network.weights, float(np.log(side / network.typical_side)))
        network = replace(network, weights=weights, kinds=(*network.kinds, kind))
    return network


def _adapted(network: CenterNet, known: Sequence[Lesson], progress: Progress) -> CenterNet:
    """With the scale and the orientation that the lessons now show."""
    sides = _object_sides(known)
    # A shared network has learned from lessons that are not here, and a few new ones must not overrule them.
    if not len(sides) or len(known) < network.updates / 4:
        return network
    fitting = network.typical_side * network.levels.stride / np.median(sides)
    if abs(np.log2(fitting / network.scale)) > _SCALE_DRIFT_OCTAVES:
        network = replace(network, scale=float(np.clip(fitting, SMALLEST_SCALE, LARGEST_SCALE)))
    if network.updates < _UNDECIDED_UPDATES:
        network = replace(network, upright=is_upright(known, progress))
    return network


def _object_sides(lessons: Sequence[Lesson]) -> np.ndarray:
    return np.sqrt(np.concatenate([[], *(areas(lesson.objects) for lesson in lessons)])).clip(1)


def _is_instructive(lesson: Lesson) -> bool:
    return lesson.complete or len(lesson.objects) > 0 or len(lesson.rejected) > 0


def _lessons_by_round(
    new: list[JointLesson], old: list[JointLesson], rounds: int, rng: np.random.Generator
) -> list[tuple[list[JointLesson], list[JointLesson]]]:
    """For each round, its part of the new lessons, and a sample of the others.

    Lessons with objects are the likelier to be sampled, since in a search for rare ones most have none.
    """
    known = new + old
    odds = np.array([4.0 if len(lesson.objects) else 1.0 for lesson in known])
    plan = []
    for part in np.array_split(rng.permutation(len(new)), rounds):
        fresh = part[: 2 * _IMAGES_PER_ROUND].tolist()
        order = rng.choice(len(known), len(known), replace=False, p=odds / odds.sum())
        others = [place for place in order.tolist() if place not in fresh]
        count = max(_IMAGES_PER_ROUND - len(fresh), _IMAGES_PER_ROUND // 2)
        plan.append(([known[place] for place in fresh], [known[place] for place in others[:count]]))
    return plan


def _load(
    lessons: list[JointLesson],
    network: CenterNet,
    known: Sequence[Lesson],
    rng: np.random.Generator,
    progress: Progress,
) -> list[TrainingImage]:
    # A checked frame shows true background, which makes guesses needless.
    guesses_left = 0 if any(lesson.complete for lesson in known) else _MOST_GUESSED_DRAFTS
    images = []
    for done, lesson in enumerate(lessons):
        progress(done / len(lessons))
        images.append(TrainingImage.load(lesson, network, guesses_left > 0, rng))
        guesses_left -= len(lesson.objects) > 0
    return images
