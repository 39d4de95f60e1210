"""One update: what to take from each lesson, and in which order the parts learn it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import centres, match, overlaps_any
from napari_activeloc.core.compute import parallel_map
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.common.background import likely_background
from napari_activeloc.detectors.common.cell_hog import block_length
from napari_activeloc.detectors.common.lessons import LoadedLesson
from napari_activeloc.detectors.common.orientation import allowed_transforms, anisotropy
from napari_activeloc.detectors.hough.clicks import around
from napari_activeloc.detectors.hough.crops import OWN_BOX, describe
from napari_activeloc.detectors.hough.examples import Examples
from napari_activeloc.detectors.hough.model import Findings, Model
from napari_activeloc.detectors.hough.patches import sample_patches
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.verifier import Verifier

PATCHES = 1500
"""Object patches taken from one lesson, at most."""
OBJECTS = 400
MISTAKES = 40
STEPS = 180
"""The second stage's steps for one lesson."""
_MOST_LESSONS = 320
_FULL_EFFORT = 48
"""More lessons than this share the effort that so many would get."""
_GROUP = 8
_CLICKED = 8
"""Missed objects on which a click is tried, to learn from the wrong boxes that it would give."""
_CROWDED, _EXTRA = 100, 3.0
"""A lesson with this many objects gets this share of extra steps."""
_SETTLING, _SLOWEST = 20, 0.3
"""After this many frames the second stage learns half as fast, and so forgets less."""


def taught(
    model: Model | None, lessons: Sequence[Lesson], settings: HoughSettings, seed: int, progress: Progress
) -> Model | None:
    """Many lessons are learned a few at a time, so that each group shows the mistakes of those before."""
    rng = np.random.default_rng([seed % 2**64, model.updates if model else 0])
    shuffled = [lessons[i] for i in rng.permutation(len(lessons))]
    first = next((i for i, lesson in enumerate(shuffled) if len(lesson.objects)), 0)
    shuffled = (shuffled[first:] + shuffled[:first])[:_MOST_LESSONS]
    size = min(_GROUP, len(shuffled) // 4 + 1)
    for start in range(0, len(shuffled), size):
        report = portion(progress, start / len(shuffled), min(1, (start + size) / len(shuffled)))
        report(0)
        scenes = [LoadedLesson.load(lesson) for lesson in shuffled[start : start + size]]
        if model or any(len(scene.objects) for scene in scenes):
            model = model or Model.blank(settings, scenes[0].image.shape[2])
            model = _updated(model, scenes, min(1, _FULL_EFFORT / len(shuffled)), rng, report)
    progress(1)
    return model


class _Study(NamedTuple):
    """What one scene has to teach."""

    patches: np.ndarray
    votes: np.ndarray
    examples: Examples
    clues: np.ndarray
    right: np.ndarray


def _updated(
    model: Model, scenes: list[LoadedLesson], effort: float, rng: np.random.Generator, progress: Progress
) -> Model:
    settings, is_first = model.settings, model.updates == 0
    scales = model.scales.including(np.vstack([scene.objects for scene in scenes]), rng)
    objects = [Examples.of(scene, rng.permutation(scene.objects)[:OBJECTS], True) for scene in scenes]
    grain = float(np.mean([anisotropy(scene.image) for scene in scenes]))
    model = replace(model, scales=scales, grain=model.grain + (grain - model.grain) / (model.updates + 1))
    model = replace(model, turns=_turns(model, objects, rng))
    backgrounds = [_background(model, scene, rng) for scene in scenes]

    for stage in range(1 + is_first):  # a first forest must exist before it can make mistakes
        jobs = list(zip(scenes, backgrounds, rng.spawn(len(scenes)), strict=True))
        budget = int(PATCHES * effort**0.5)
        studies = (
            [_study(model, *jobs[0], budget)]
            if len(jobs) == 1
            else parallel_map(lambda job: _study(model, *job, budget), jobs)  # noqa: B023
        )
        patches, votes = np.vstack([s.patches for s in studies]), np.vstack([s.votes for s in studies])
        model = replace(model, forest=model.forest.grown(patches, votes, settings, rng))
        progress(0.2 * (1 + stage))

    scorer = model.scorer
    for scene, study in zip(scenes, studies, strict=True):
        if scene.complete and (model.checked or not settings.second_stage):
            scorer = scorer.including(study.clues, study.right)
    new = objects + [study.examples for study in studies if settings.second_stage]
    examples, verifier = model.examples.followed_by(new, rng), model.verifier
    if settings.second_stage and len(examples.pixels):
        unit = float(np.median(np.sqrt(scales.sizes.prod(1))))
        verifier = verifier or Verifier.untrained(model.channels, unit, rng)
        shares = [0.45 + _EXTRA * min(len(scene.objects) / _CROWDED, 1) for scene in scenes]
        steps = int(STEPS * (effort * sum(shares) + is_first / 2))
        pace = max((1 + model.checked / _SETTLING) ** -1, _SLOWEST)
        verifier = verifier.trained(
            examples, sum(len(part.pixels) for part in new), model.turns, steps, pace, rng
        )
    checked = model.checked + sum(scene.complete for scene in scenes)
    return replace(
        model, examples=examples, verifier=verifier, scorer=scorer, updates=model.updates + 1, checked=checked
    )


def _turns(model: Model, new: list[Examples], rng: np.random.Generator) -> np.ndarray:
    if not model.settings.turn_examples:
        return model.turns
    parts = []
    for examples in (model.examples, *new):
        which = rng.permutation(np.flatnonzero(examples.is_object))[:100]
        parts.append(describe(examples.crops, which, np.tile(OWN_BOX, (len(which), 1)), 0 * which, 1))
    blocks = np.vstack(parts)[:, : block_length(model.channels)]
    if model.updates and len(blocks) < min(20, len(model.scales.sizes)):  # a shared model has no examples
        return model.turns
    return allowed_transforms(blocks, model.scales.sizes, model.grain)


def _background(model: Model, scene: LoadedLesson, rng: np.random.Generator) -> np.ndarray:
    """Windows to take background from. A draft has to supply some only until a frame is checked."""
    if scene.complete:
        return scene.random_windows(model.scales.sizes, PATCHES, rng)
    if model.checked or not len(scene.objects):
        return np.empty((0, 4))
    return likely_background(scene, model.turns, rng)


def _study(
    model: Model, scene: LoadedLesson, background: np.ndarray, rng: np.random.Generator, budget: int
) -> _Study:
    grids = model.grids(scene.image)
    found = model.find(scene.image, grids)
    partner = match(found.edges, scene.objects)
    right = partner >= 0
    known = right | (scene.complete & ~overlaps_any(found.edges, scene.unsure, 0.3))
    missed = ~np.isin(np.arange(len(scene.objects)), partner[found.scores > 0.5])
    wrong = known & ~right
    clear = wrong & ~overlaps_any(found.peaks, scene.objects, 0.3)
    loudest = found.peaks[clear][np.argsort(-found.clues[clear, 2], kind="stable")[:30]]
    mistakes = np.vstack([loudest, scene.rejected])
    patches, votes = sample_patches(scene, grids, background, mistakes, missed, model.turns, budget, rng)
    windows = [_instructive(found, wrong, rng), rng.permutation(scene.rejected)[:MISTAKES]]
    for edges in rng.permutation(scene.objects[missed])[: _CLICKED if model.verifier else 0]:
        offered = around(model, scene.image, centres(edges[None])[0]).edges[:3]
        windows.append(offered[~overlaps_any(offered, scene.objects)])
    windows.append(background[: MISTAKES // 4 if scene.complete else 8 * MISTAKES])
    return _Study(
        patches, votes, Examples.of(scene, np.vstack(windows), False), found.clues[known], right[known]
    )


def _instructive(found: Findings, wrong: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The most convincing wrong boxes, and some of the forest's other wrong peaks."""
    rows = np.flatnonzero(wrong)
    worst, others = rows[: MISTAKES // 2], rng.permutation(rows[MISTAKES // 2 :])[: MISTAKES // 2]
    return np.vstack([found.edges[worst], found.peaks[others]])
