"""Steps of gradient descent, whose result does not depend on the number of threads.

The head's filters learn by Muon (Jordan et al. 2024), which orthogonalises each update. In a trial of 115
steps on irregular cells it left a sixth less work than AdamW. For the backbone it did not repay its time, so
AdamW moves all the other weights.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from napari_activeloc.detectors.pretrained.backbones import load_backbone
from napari_activeloc.detectors.pretrained.model import CenterNet
from napari_activeloc.detectors.pretrained.mosaics import MosaicSampler
from napari_activeloc.detectors.pretrained.runtime import Weights, call_on, map_on
from napari_activeloc.detectors.pretrained.targets import object_mass, summed_loss

_MOSAICS_PER_STEP = 2
"""Each takes one core. More would use a larger machine better, and give a laptop fewer steps."""
_HEAD_RATE = 3e-3
_BACKBONE_RATE = 7e-4
"""Higher rates learn sooner, and forget more of what the backbone knew. Both were set by hand."""
_OBJECTS_FOR_FULL_RATE = 300
"""With fewer examples the backbone learns more slowly, since it would learn them by heart."""
_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.05
_WARM_UP_STEPS = 6
_DECAY_SHARE = 0.7
"""The learning rate falls to 0 over this last share of the steps."""
_SETTLING_UPDATES = 8
_LEAST_SETTLED_RATE = 0.25
"""After so many updates the rates fall with the root of their number, down to this share, so that one more
frame does not undo what many have taught. A guess."""
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 4


class FineTuner:
    """A copy of a network's weights on their way through `total_steps` of training."""

    def __init__(self, network: CenterNet, device: torch.device, total_steps: int, objects: int) -> None:
        """`objects` is the number of examples in all the lessons so far."""
        self._network = network
        self._device = device
        self._total_steps = total_steps
        self.steps_taken = 0
        self.weights = {name: tensor.to(device, copy=True) for name, tensor in network.weights.items()}
        # Sorted, since the order of a sum must not depend on whether the network was stored on the way.
        learning = sorted(name for name in self.weights if not name.startswith(("mean", "gain")))
        self._learning = {name: self.weights[name].requires_grad_() for name in learning}

        in_backbone = load_backbone(network.backbone, device).tunable(network.levels)
        in_head = [name for name in learning if name not in in_backbone]
        by_muon = [name for name in in_head if self.weights[name].ndim > 1 and name != "out"]
        self._momenta = {name: torch.zeros_like(self.weights[name]) for name in by_muon}
        backbone_rate = _BACKBONE_RATE * min(objects / _OBJECTS_FOR_FULL_RATE, 1)
        groups = [
            {"params": [self.weights[name] for name in names if name not in by_muon], "peak_rate": rate}
            for names, rate in ((in_head, _HEAD_RATE), (in_backbone, backbone_rate))
        ]
        self._adam = torch.optim.AdamW(
            groups, betas=(_MOMENTUM, 0.99), weight_decay=_WEIGHT_DECAY, fused=True
        )

    def step(self, sampler: MosaicSampler, rng: np.random.Generator) -> None:
        parts = map_on(self._device, lambda own: self._gradients(sampler, own), rng.spawn(_MOSAICS_PER_STEP))
        call_on(self._device, lambda: self._descend(parts))
        self.steps_taken += 1

    def _gradients(self, sampler: MosaicSampler, rng: np.random.Generator) -> tuple[Weights, float]:
        """Those of one mosaic's summed loss, and its object mass."""
        mosaic = sampler.sample(rng)
        pixels = torch.tensor(mosaic.pixels[None], device=self._device)
        targets = torch.tensor(mosaic.targets[None], device=self._device)
        with torch.enable_grad():
            outputs = self._network.outputs(pixels, self.weights)
            loss = summed_loss(outputs, targets, self._network.typical_side)
        gradients = torch.autograd.grad(loss, list(self._learning.values()))
        return dict(zip(self._learning, gradients, strict=True)), object_mass(mosaic.targets)

    @torch.no_grad()
    def _descend(self, parts: list[tuple[Weights, float]]) -> None:
        total_mass = sum(mass for _, mass in parts)
        means = {name: torch.zeros_like(tensor) for name, tensor in self._learning.items()}
        for name, mean in means.items():
            for gradients, _ in parts:
                mean.add_(gradients[name], alpha=1 / total_mass)
            self._learning[name].grad = mean
        if not torch.nn.utils.clip_grad_norm_(self._learning.values(), 1.0).isfinite():
            return

        warming = (self.steps_taken + 1) / _WARM_UP_STEPS
        cooling = (1 - self.steps_taken / self._total_steps) / _DECAY_SHARE
        settling = np.clip((_SETTLING_UPDATES / (self._network.updates + 1)) ** 0.5, _LEAST_SETTLED_RATE, 1)
        schedule = min(warming, cooling, 1) * float(settling)
        for group in self._adam.param_groups:
            group["lr"] = schedule * group["peak_rate"]
        self._adam.step()
        for name, momentum in self._momenta.items():
            momentum.lerp_(means[name], 1 - _MOMENTUM)
            nesterov = means[name].lerp(momentum, _MOMENTUM)
            self.weights[name].sub_(_orthogonalised(nesterov), alpha=schedule * _HEAD_RATE)


def _orthogonalised(update: Tensor) -> Tensor:
    """With all its singular values near one another, and the size of a typical AdamW update."""
    matrix = update.flatten(1)
    tall = matrix.shape[0] > matrix.shape[1]
    if tall:
        matrix = matrix.T
    matrix = matrix / (matrix.norm() + 1e-12)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    matrix = matrix * (0.2 * matrix.shape[1] ** 0.5)
    return (matrix.T if tall else matrix).reshape(update.shape)
