"""Steps of gradient descent, whose result does not depend on the number of threads."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from napari_activeloc.detectors.pretrained.backbones import load_backbone
from napari_activeloc.detectors.pretrained.model import CenterNet
from napari_activeloc.detectors.pretrained.mosaics import MosaicSampler
from napari_activeloc.detectors.pretrained.runtime import call_on, map_on
from napari_activeloc.detectors.pretrained.targets import object_mass, summed_loss

_MOSAICS_PER_STEP = 2
"""Each takes one core. More would use a larger machine better, and give a laptop fewer steps."""
_HEAD_RATE = 3e-3
_BACKBONE_RATE = 4e-4
_WEIGHT_DECAY = 0.05
_WARM_UP_STEPS = 6
_DECAY_SHARE = 0.7
"""The learning rate falls to 0 over this last share of the steps."""


class FineTuner:
    """A copy of a network's weights on their way through `total_steps` of AdamW."""

    def __init__(self, network: CenterNet, device: torch.device, total_steps: int) -> None:
        self._network = network
        self._device = device
        self._total_steps = total_steps
        self.steps_taken = 0
        self.weights = {name: tensor.to(device, copy=True) for name, tensor in network.weights.items()}
        in_backbone = load_backbone(network.backbone, device).tunable(network.levels)
        # Sorted, since the order of a sum must not depend on whether the network was stored on the way.
        in_head = sorted(name for name in self.weights if name not in in_backbone)
        in_head = [name for name in in_head if not name.startswith(("mean", "gain"))]
        self._learning = [self.weights[name].requires_grad_() for name in [*in_head, *in_backbone]]
        groups = [
            {"params": self._learning[: len(in_head)], "peak_rate": _HEAD_RATE},
            {"params": self._learning[len(in_head) :], "peak_rate": _BACKBONE_RATE},
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True)

    def step(self, sampler: MosaicSampler, rng: np.random.Generator) -> None:
        parts = map_on(self._device, lambda own: self._gradients(sampler, own), rng.spawn(_MOSAICS_PER_STEP))
        call_on(self._device, lambda: self._descend(parts))
        self.steps_taken += 1

    def _gradients(
        self, sampler: MosaicSampler, rng: np.random.Generator
    ) -> tuple[tuple[Tensor, ...], float]:
        """Those of one mosaic's summed loss, and its object mass."""
        mosaic = sampler.sample(rng)
        pixels = torch.tensor(mosaic.pixels[None], device=self._device)
        targets = torch.tensor(mosaic.targets[None], device=self._device)
        with torch.enable_grad():
            outputs = self._network.outputs(pixels, self.weights)
            loss = summed_loss(outputs, targets, self._network.typical_side)
        return torch.autograd.grad(loss, self._learning), object_mass(mosaic.targets)

    def _descend(self, parts: list[tuple[tuple[Tensor, ...], float]]) -> None:
        mass = sum(mass for _, mass in parts)
        for tensor, first, *others in zip(self._learning, *(each for each, _ in parts), strict=True):
            tensor.grad = torch.div(sum(others, first), mass, out=torch.empty_like(tensor))
        if not torch.nn.utils.clip_grad_norm_(self._learning, 1.0).isfinite():
            return
        warming = (self.steps_taken + 1) / _WARM_UP_STEPS
        cooling = (1 - self.steps_taken / self._total_steps) / _DECAY_SHARE
        for group in self._adam.param_groups:
            group["lr"] = group["peak_rate"] * min(warming, cooling, 1)
        self._adam.step()
