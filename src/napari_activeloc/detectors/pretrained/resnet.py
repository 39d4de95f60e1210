"""A frozen ResNet (He et al. 2016), run straight from weights named as timm and torchvision name them."""

from __future__ import annotations

from itertools import count, takewhile

import torch
from torch import Tensor
from torch.nn import functional


class ResNet:
    """A backbone that does not learn: called with images, it gives their feature maps."""

    multiple = 32
    """An image's sides must be multiples of this."""
    zoom = 1.0
    """How much larger than a ResNet's its input must be for the same grid."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self._filters: dict[str, tuple[Tensor, Tensor]] = {}
        for name, kernel in weights.items():
            if kernel.ndim == 4:
                conv = name.removesuffix(".weight")
                norm = conv.replace("conv", "bn").replace("downsample.0", "downsample.1")
                gain = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + 1e-5).sqrt()
                folded = (kernel * gain[:, None, None, None]).contiguous(memory_format=torch.channels_last)
                self._filters[conv] = folded, weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]

    def __call__(self, image: Tensor, deep: bool) -> list[Tensor]:
        """Features at strides 8, 16 and, if `deep`, 32."""
        stages = self.stages(image, 3 + deep)
        # The first stage places edges finely, so a narrow one keeps all four of its cells.
        fine = stages[0]
        fine = functional.pixel_unshuffle(fine, 2) if fine.shape[1] <= 64 else functional.avg_pool2d(fine, 2)
        return [torch.cat([fine, stages[1]], 1), *stages[2:]]

    def stages(self, image: Tensor, wanted: int) -> list[Tensor]:
        """The outputs of the first so many stages, for an image of any size."""
        values = functional.max_pool2d(self._convolve(image, "conv1", 2).relu_(), 3, 2, 1)
        stages = []
        for stage in range(1, wanted + 1):
            for block in takewhile(lambda n: f"layer{stage}.{n}.conv1" in self._filters, count()):  # noqa: B023
                values = self._block(values, f"layer{stage}.{block}", 2 if stage > 1 and not block else 1)
            stages.append(values)
        return stages

    def _convolve(self, values: Tensor, name: str, stride: int = 1) -> Tensor:
        kernel, bias = self._filters[name]
        return functional.conv2d(values, kernel, bias, stride, kernel.shape[-1] // 2)

    def _block(self, values: Tensor, name: str, stride: int) -> Tensor:
        if f"{name}.conv3" in self._filters:
            inner = self._convolve(self._convolve(values, f"{name}.conv1").relu_(), f"{name}.conv2", stride)
            inner = self._convolve(inner.relu_(), f"{name}.conv3")
        else:
            inner = self._convolve(self._convolve(values, f"{name}.conv1", stride).relu_(), f"{name}.conv2")
        if f"{name}.downsample.0" in self._filters:
            values = self._convolve(values, f"{name}.downsample.0", stride)
        return inner.add_(values).relu_()
