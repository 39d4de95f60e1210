"""One update: choosing the scale, the views to practise on, and the crops for each step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from napari_activeloc.boxes import areas
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.pretrained import head
from napari_activeloc.detectors.pretrained.features import Grid, device, features_of, side_by_side
from napari_activeloc.detectors.pretrained.flips import Flip, have_an_up
from napari_activeloc.detectors.pretrained.model import HEADS, Model
from napari_activeloc.detectors.pretrained.views import Sampler, View, view_of

_SMALL_OBJECT = 32
"""The side, in the backbone's pixels, to which the smaller objects are brought."""
_CHEAP_PIXELS = 200_000
"""Images are not shrunk below this: more detail costs little."""
_STEPS, _USUAL_CELLS = 80, 4000
"""Larger frames get up to twice the steps."""
_RATE = 3e-3
_REVISITED = 9
"""Earlier lessons that are practised with each new one."""
_VIEW_BYTES = 1300 * 2**20
_UNDECIDED = 8
"""Updates during which it is asked again whether the objects have an "up"."""
_ZOOMS = (0.6, 0.8, 1.2, 1.5)
_MATURE = 64
_MOST_LESSONS = 2000


def taught(
    model: Model | None,
    backbone: Path,
    lessons: Sequence[Lesson],
    earlier: Sequence[Lesson],
    effort: float,
    seed: int,
    progress: Progress,
) -> Model | None:
    rng = np.random.default_rng([seed, model.updates if model else 0])
    known = [*lessons, *earlier]
    sides = np.sqrt(np.concatenate([areas(lesson.objects) for lesson in known]))
    if len(sides):
        image = next(lesson for lesson in known if len(lesson.objects)).image()
        scale = _scale_for(sides, image)
        # A shared model has only its weights, so it is never begun again.
        if model is None or (
            earlier and len(earlier) >= model.updates / 4 and abs(np.log2(scale / model.grid.scale)) > 0.5
        ):
            model, lessons, earlier = _untrained(backbone, image, scale, sides, rng), known, []
    if model is None:
        return None
    if model.updates < _UNDECIDED:
        model = replace(model, upright=have_an_up(known))
    new = [lessons[n] for n in rng.permutation(len(lessons))[:_MOST_LESSONS]]
    old = [earlier[n] for n in rng.permutation(len(earlier))[: _REVISITED * len(new)]]
    guess_background = not any(lesson.complete for lesson in known)
    views, fresh = _views(model, new, old, guess_background, portion(progress, 0, 0.3))
    shares = np.where(np.arange(len(views)) < fresh, 1 + (len(views) - fresh) / fresh / 4, 1)
    crop = int(
        np.clip(
            4 * round(np.percentile(np.r_[sides / model.cell, model.unit], 90) / 3),
            12,
            384 // model.grid.stride,
        )
    )
    cells = np.mean([view.targets.heat.size for view in views])
    effort *= float(np.clip((cells / _USUAL_CELLS) ** 0.5, 1, 2))
    steps = max(round(effort * _STEPS * (len(new) ** 0.52 + (model.updates == 0))), 1)

    # A few new frames must not undo what many have taught.
    rate = _RATE * min(3 * len(new) / len(known), 1) ** (0.5 if len(known) < _MATURE else 1)

    def train(job: tuple[head.Weights, np.random.Generator]) -> head.Weights:
        report = portion(progress, 0.3, 1)
        return _trained(
            job[0], Sampler(model, views, shares / shares.sum(), crop, job[1]), steps, rate, report
        )

    heads = side_by_side(train, zip(model.heads, rng.spawn(HEADS), strict=True))
    return replace(model, heads=heads, updates=model.updates + 1)


def _scale_for(sides: np.ndarray, image: np.ndarray) -> float:
    cheap = min(1, (_CHEAP_PIXELS / image[..., 0].size) ** 0.5)
    return float(np.clip(_SMALL_OBJECT / max(np.percentile(sides, 25), 1), cheap, 2))


def _untrained(
    backbone: Path, image: np.ndarray, scale: float, sides: np.ndarray, rng: np.random.Generator
) -> Model:
    typical, large = np.percentile(sides, [50, 90]) * scale / _SMALL_OBJECT
    grid = Grid(scale, 16 if typical > 2 else 8, bool(typical > 2 or large > 3))

    def measure(grid: Grid) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        levels = features_of(backbone, image, grid).whole()
        spreads = [level.std((0, 1), correction=0) for level in levels]
        gains = [
            1 / (spread + level.square().mean().sqrt() + 1e-3)
            for spread, level in zip(spreads, levels, strict=True)
        ]
        return [level.mean((0, 1)) for level in levels], gains

    ((means, gains),) = side_by_side(measure, [grid])
    heads = [head.untrained([len(mean) for mean in means], grid.stride, rng) for _ in range(HEADS)]
    return Model(backbone, grid, max(float(np.median(sides)) / grid.cell, 0.5), means, gains, heads)


def _views(
    model: Model, new: list[Lesson], old: list[Lesson], guess_background: bool, progress: Progress
) -> tuple[list[View], int]:
    """As many as fit in memory, and how many of them are of new lessons. Those come first."""
    views: list[View] = []
    fresh = 0
    for done, lesson in enumerate(new + old):
        progress(done / len(new + old))
        look = partial(view_of, model, lesson, lesson.image(), guess_background)
        views += side_by_side(look, _poses(model, lesson))
        fresh = len(views) if done < len(new) else fresh
        if sum(view.features.nbytes for view in views) > _VIEW_BYTES:
            break
    return views, fresh


def _poses(model: Model, lesson: Lesson) -> list[tuple[Flip, float]]:
    """Flips and zooms. Objects in photographs come at any distance."""
    poses = [(flip, 1.0) for flip in model.flips]
    if model.photographic and len(lesson.objects):
        return poses + list(zip(cycle(model.flips), _ZOOMS))
    return poses


def _trained(
    weights: head.Weights, sampler: Sampler, steps: int, rate: float, progress: Progress
) -> head.Weights:
    weights = {name: tensor.to(device(), copy=True).requires_grad_() for name, tensor in weights.items()}
    optimiser = torch.optim.AdamW(weights.values(), betas=(0.9, 0.99), weight_decay=0.05, fused=True)
    for step in range(steps):
        progress(step / steps)
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 10, 1 - step / steps)
        levels, (heat, weight, boxes) = sampler.batch()
        optimiser.zero_grad()
        head.loss(head.forward(weights, levels), heat, weight, boxes, sampler.model.unit).backward()
        optimiser.step()
    return {name: tensor.detach().cpu() for name, tensor in weights.items()}
