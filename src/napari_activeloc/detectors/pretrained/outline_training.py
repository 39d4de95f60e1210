"""Training the outliner, from nothing or on a user's outlines. Importing this imports torch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_activeloc.core.progress import Progress
from napari_activeloc.detectors.outliner.crops import Example, random_crop
from napari_activeloc.detectors.outliner.network import Weights, log_odds


def train_outliner(
    start: Weights,
    examples: Sequence[Example],
    progress: Progress,
    steps: int,
    batch: int = 12,
    rate: float = 6e-4,
    inverted: float = 0,
) -> Weights:
    """The defaults suit a few dozen outlines, on top of the shipped weights."""
    rng = np.random.default_rng(0)
    weights = {name: torch.tensor(each, requires_grad=True) for name, each in start.items()}
    optimiser = torch.optim.AdamW(weights.values(), rate, (0.9, 0.98), weight_decay=0.03)
    for step in range(steps):
        progress(step / steps)
        done = (step + 1) / steps
        optimiser.param_groups[0]["lr"] = rate * min(done / 0.05, 1, 0.02 + (1 - done) / 0.6)
        drawn = [
            random_crop(examples[each], rng, inverted) for each in rng.integers(len(examples), size=batch)
        ]
        crops, masks = (torch.from_numpy(np.stack(each)) for each in zip(*drawn, strict=True))
        with torch.enable_grad():
            loss = _loss(log_odds(weights, crops, _convolve), masks)
            optimiser.zero_grad()
            loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimiser.step()
    return {name: each.detach().numpy() for name, each in weights.items()}


def _convolve(maps: Tensor, kernel: Tensor) -> Tensor:
    filters = kernel.reshape(3, 3, maps.shape[-1], -1).permute(3, 2, 0, 1)
    return functional.conv2d(maps.permute(0, 3, 1, 2), filters, padding=1).permute(0, 2, 3, 1)


def _loss(answers: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy, and what each object's overlap lacks."""
    chances = answers.sigmoid()
    shared = (chances * masks).sum((1, 2))
    overlaps = shared / ((chances + masks).sum((1, 2)) - shared + 1)
    return functional.binary_cross_entropy_with_logits(answers, masks) + 0.5 * (1 - overlaps).mean()
