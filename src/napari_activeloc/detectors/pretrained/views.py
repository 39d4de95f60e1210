"""Lessons as features and targets, and the random crops of them that the heads practise on."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from napari_activeloc.boxes import centres, clipped, sizes_of
from napari_activeloc.detectors.base import Lesson
from napari_activeloc.detectors.pretrained.features import Features, device
from napari_activeloc.detectors.pretrained.flips import Flip
from napari_activeloc.detectors.pretrained.model import Model
from napari_activeloc.detectors.pretrained.targets import Targets, targets_of, unlike

_CELLS_A_STEP = 2048
_DROPPED = 0.1
_NARROW_HEAT, _WIDE_HEAT = 0.09, 0.25
"""Narrow heat parts cells that overlap. Wide heat suits a horse, whose middle is nowhere in particular."""


class View(NamedTuple):
    """A lesson's image one way round."""

    features: Features
    targets: Targets
    objects: np.ndarray
    """(n, 2) centres, in cells."""
    mistakes: np.ndarray


def view_of(
    model: Model, lesson: Lesson, image: np.ndarray, guess_background: bool, pose: tuple[Flip, float]
) -> View:
    flip, zoom = pose
    model = replace(model, grid=model.grid._replace(scale=zoom * model.grid.scale))
    height, width = image.shape[:2]

    def in_cells(edges: np.ndarray) -> np.ndarray:
        edges = clipped(edges, width, height)
        return flip.edges(edges[(sizes_of(edges) > 0).all(1)], (width, height)) / model.cell

    features = model.features(flip.image(image))
    objects, rejected = in_cells(lesson.objects), in_cells(lesson.rejected)
    background = np.full(features.shape, lesson.complete)
    if guess_background and len(objects):
        background = unlike(features, objects)
    heat = _WIDE_HEAT if model.photographic else _NARROW_HEAT
    targets = targets_of(background, objects, in_cells(lesson.unsure), rejected, heat)
    mistakes = centres(rejected)
    if model.updates:
        wrong = (
            replace(model, heads=model.heads[:1]).maps(features)[0]
            * (targets.heat < 0.1)
            * (targets.weight > 0)
        )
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
        self._count = max(_CELLS_A_STEP * 8 // model.grid.stride // crop**2, 5)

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
