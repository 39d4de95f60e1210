"""One update: choosing the scale, the views to practise on, and the crops for each step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from napari_activeloc.boxes import areas, centres, clipped, sizes_of
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.pretrained import head
from napari_activeloc.detectors.pretrained.features import STRIDE, Features, device, features_of, side_by_side
from napari_activeloc.detectors.pretrained.model import HEADS, Model
from napari_activeloc.detectors.pretrained.targets import Targets, targets_of, unlike
from napari_activeloc.progress import Progress, portion

_SMALL_OBJECT = 32
"""The side, in the backbone's pixels, to which the smaller objects are brought."""
_CHEAP_PIXELS = 200_000
"""Images are not shrunk below this: more detail costs little."""
_STEPS = 100
_CELLS_A_STEP = 2048
_RATE = 2e-3
_REVISITED = 15
_VIEW_BYTES = 1400 * 2**20
_MOST_LESSONS = 2000
_DROPPED = 0.2


class View(NamedTuple):
    """A lesson's image one way round."""

    features: Features
    targets: Targets
    objects: np.ndarray
    """(n, 2) centres, in cells."""
    mistakes: np.ndarray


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
            earlier and len(earlier) >= model.updates / 4 and abs(np.log2(scale / model.scale)) > 0.5
        ):
            model, lessons, earlier = _untrained(backbone, image, scale, sides, rng), known, []
    if model is None:
        return None
    new = [lessons[n] for n in rng.permutation(len(lessons))[:_MOST_LESSONS]]
    old = [earlier[n] for n in rng.permutation(len(earlier))[:_REVISITED]]
    guess_background = not any(lesson.complete for lesson in known)
    views, fresh = _views(model, new, old, guess_background, portion(progress, 0, 0.3))
    shares = np.where(np.arange(len(views)) < fresh, 1 + (len(views) - fresh) / fresh / 4, 1)
    crop = int(np.clip(4 * round(np.percentile(np.r_[sides / model.cell, model.unit], 90) / 3), 12, 48))
    steps = max(round(effort * _STEPS * (len(new) ** 0.6 + (model.updates == 0))), 1)

    def train(job: tuple[head.Weights, np.random.Generator]) -> head.Weights:
        report = portion(progress, 0.3, 1)
        return _trained(job[0], Sampler(model, views, shares / shares.sum(), crop, job[1]), steps, report)

    heads = side_by_side(train, zip(model.heads, rng.spawn(HEADS), strict=True))
    return replace(model, heads=heads, updates=model.updates + 1)


def _scale_for(sides: np.ndarray, image: np.ndarray) -> float:
    cheap = min(1, (_CHEAP_PIXELS / image[..., 0].size) ** 0.5)
    return float(np.clip(_SMALL_OBJECT / max(np.percentile(sides, 25), 1), cheap, 2))


def _untrained(
    backbone: Path, image: np.ndarray, scale: float, sides: np.ndarray, rng: np.random.Generator
) -> Model:
    unit = max(float(np.median(sides)) * scale / STRIDE, 0.5)

    def measure(deep: bool) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        levels = features_of(backbone, image, scale, deep).whole()
        spreads = [level.std((0, 1), correction=0) for level in levels]
        gains = [
            1 / (spread + level.square().mean().sqrt() + 1e-3)
            for spread, level in zip(spreads, levels, strict=True)
        ]
        return [level.mean((0, 1)) for level in levels], gains

    ((means, gains),) = side_by_side(measure, [bool(np.percentile(sides, 90) * scale > 3 * _SMALL_OBJECT)])
    heads = [head.untrained([len(mean) for mean in means], rng) for _ in range(HEADS)]
    return Model(backbone, scale, unit, means, gains, heads)


def _views(
    model: Model, new: list[Lesson], old: list[Lesson], guess_background: bool, progress: Progress
) -> tuple[list[View], int]:
    """As many as fit in memory, and how many of them are of new lessons. Those come first."""
    views: list[View] = []
    for done, lesson in enumerate(new + old):
        progress(done / len(new + old))
        image = lesson.image()
        views += side_by_side(
            lambda mirrored: _view(model, lesson, image, mirrored, guess_background), (False, True)
        )
        if sum(view.features.nbytes for view in views) > _VIEW_BYTES:
            break
    return views, min(2 * len(new), len(views))


def _view(model: Model, lesson: Lesson, image: np.ndarray, mirrored: bool, guess_background: bool) -> View:
    height, width = image.shape[:2]

    def in_cells(edges: np.ndarray) -> np.ndarray:
        edges = clipped(edges, width, height)
        edges = edges[(sizes_of(edges) > 0).all(1)]
        return (
            edges[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0] if mirrored else edges
        ) / model.cell

    features = model.features(image[:, ::-1] if mirrored else image)
    objects, rejected = in_cells(lesson.objects), in_cells(lesson.rejected)
    background = np.full(features.shape, lesson.complete)
    if guess_background and len(objects):
        background = unlike(features, objects)
    targets = targets_of(background, objects, in_cells(lesson.unsure), rejected)
    mistakes = centres(rejected)
    if model.updates:
        wrong = model.maps(features)[0] * (targets.heat < 0.1) * (targets.weight > 0)
        mistakes = np.vstack(
            [mistakes, np.argwhere((wrong == ndimage.maximum_filter(wrong, 3)) & (wrong > 0.15))[:, ::-1]]
        )
    return View(features, targets, centres(objects), mistakes)


class Sampler:
    """Draws batches of square crops: around objects, around mistakes, and anywhere."""

    def __init__(
        self, model: Model, views: list[View], shares: np.ndarray, crop: int, rng: np.random.Generator
    ) -> None:
        self.model, self._views, self._shares, self._crop, self._rng = model, views, shares, crop, rng
        self._count = max(_CELLS_A_STEP // crop**2, 4)

    def batch(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """The levels, and the parts of the targets."""
        crop, count, model = self._crop, self._count, self.model
        levels = [torch.zeros(count, crop >> n, crop >> n, len(mean)) for n, mean in enumerate(model.means)]
        targets = [
            np.zeros((count, crop, crop, *part.shape[2:]), np.float32) for part in self._views[0].targets
        ]
        for row, chosen in enumerate(self._rng.choice(len(self._views), count, p=self._shares)):
            view = self._views[chosen]
            top, left = self._corner(view)
            for n, level in enumerate(levels):
                part = view.features.levels[n][top >> n : (top + crop) >> n, left >> n : (left + crop) >> n]
                # Whole channels are dropped, since frozen features allow no other disturbance.
                kept = torch.from_numpy(self._rng.random(part.shape[2], np.float32) > _DROPPED)
                gain = model.gains[n] * kept / (1 - _DROPPED)
                level[row, : part.shape[0], : part.shape[1]] = torch.addcmul(
                    -model.means[n] * gain, part.float(), view.features.steps[n] * gain
                )
            for target, whole in zip(targets, view.targets, strict=True):
                piece = whole[top : top + crop, left : left + crop]
                target[row, : piece.shape[0], : piece.shape[1]] = piece
        return [level.to(device()) for level in levels], [
            torch.from_numpy(part).to(device()) for part in targets
        ]

    def _corner(self, view: View) -> tuple[int, int]:
        shape, draw = np.array(view.features.shape), self._rng.random()
        points = view.objects if draw < 0.6 else view.mistakes if draw < 0.85 else view.objects[:0]
        centre = self._rng.choice(points)[::-1] if len(points) else self._rng.random(2) * shape
        corner = centre - self._crop * self._rng.uniform(0.3, 0.7, 2)
        grain = 2 ** (len(view.features.levels) - 1)
        top, left = (np.minimum(corner, shape - self._crop).clip(0) / grain).round().astype(int) * grain
        return top, left


def _trained(weights: head.Weights, sampler: Sampler, steps: int, progress: Progress) -> head.Weights:
    weights = {name: tensor.to(device(), copy=True).requires_grad_() for name, tensor in weights.items()}
    optimiser = torch.optim.AdamW(weights.values(), betas=(0.9, 0.99), weight_decay=0.05, fused=True)
    for step in range(steps):
        progress(step / steps)
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 10, 1 - step / steps)
        levels, (heat, weight, boxes) = sampler.batch()
        optimiser.zero_grad()
        head.loss(head.forward(weights, levels), heat, weight, boxes, sampler.model.unit).backward()
        optimiser.step()
    return {name: tensor.detach().cpu() for name, tensor in weights.items()}
